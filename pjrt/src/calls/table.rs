//! `PJRT_Api`, as of version 0.104. A later JAX calls nothing that is newer than a plugin's version.

use std::ffi::{c_int, c_void};

use halvik_base::error;

use super::buffers::*;
use super::devices::*;
use super::events::*;
use super::executables::*;
use crate::abi::{Header, Status};

/// The two that return nothing in C return a null here, which their caller never looks at.
type Call = unsafe extern "C" fn(*mut c_void) -> Status;

#[repr(C)]
struct Version(Header, c_int, c_int);

/// `PJRT_Api`
#[repr(C)]
pub struct Table(Header, Version, [Call; 135]);

/// The plugin's table, which lasts as long as the process.
#[unsafe(no_mangle)]
#[allow(non_snake_case)]
pub extern "C" fn GetPjrtApi() -> &'static Table {
    &TABLE
}

/// `A as B` has the arguments and the answer of `B`, and `A?` is not implemented.
macro_rules! table {
    ($($name:ident $(as $same:ident)? $(? $($never:lifetime)?)?,)*) => {
        [$(table!(@ $name $(as $same)? $(? $($never)?)?)),*]
    };
    (@ $name:ident) => { $name };
    (@ $name:ident as $same:ident) => { $same };
    (@ $name:ident?) => {{
        extern "C" fn refuse(_: *mut c_void) -> Status {
            Some(error!(Unimplemented, "Halvik doesn't implement PJRT_{}", stringify!($name)).into())
        }
        refuse
    }};
}

static TABLE: Table = Table(Header::of::<Table>(), Version(Header::of::<Version>(), 0, 104), CALLS);

const CALLS: [Call; 135] = table! {
    Error_Destroy,
    Error_Message,
    Error_GetCode,
    Plugin_Initialize,
    Plugin_Attributes,
    Event_Destroy,
    Event_IsReady,
    Event_Error,
    Event_Await,
    Event_OnReady,
    Client_Create,
    Client_Destroy,
    Client_PlatformName,
    Client_ProcessIndex,
    Client_PlatformVersion,
    Client_Devices,
    Client_AddressableDevices as Client_Devices,
    Client_LookupDevice,
    Client_LookupAddressableDevice as Client_LookupDevice,
    Client_AddressableMemories,
    Client_Compile,
    Client_DefaultDeviceAssignment,
    Client_BufferFromHostBuffer,
    DeviceDescription_Id,
    DeviceDescription_ProcessIndex as Client_ProcessIndex,
    DeviceDescription_Attributes,
    DeviceDescription_Kind,
    DeviceDescription_DebugString as DeviceDescription_ToString,
    DeviceDescription_ToString,
    Device_GetDescription,
    Device_IsAddressable,
    Device_LocalHardwareId as DeviceDescription_Id,
    Device_AddressableMemories,
    Device_DefaultMemory,
    Device_MemoryStats?,
    Memory_Id,
    Memory_Kind,
    Memory_DebugString as Memory_ToString,
    Memory_ToString,
    Memory_AddressableByDevices,
    Executable_Destroy,
    Executable_Name,
    Executable_NumReplicas,
    Executable_NumPartitions,
    Executable_NumOutputs,
    Executable_SizeOfGeneratedCodeInBytes,
    Executable_GetCostAnalysis?,
    Executable_OutputMemoryKinds,
    Executable_OptimizedProgram,
    Executable_Serialize,
    LoadedExecutable_Destroy,
    LoadedExecutable_GetExecutable,
    LoadedExecutable_AddressableDevices,
    LoadedExecutable_Delete,
    LoadedExecutable_IsDeleted,
    LoadedExecutable_Execute,
    Executable_DeserializeAndLoad,
    LoadedExecutable_Fingerprint?,
    Buffer_Destroy,
    Buffer_ElementType,
    Buffer_Dimensions,
    Buffer_UnpaddedDimensions as Buffer_Dimensions,
    Buffer_DynamicDimensionIndices,
    Buffer_GetMemoryLayout?,
    Buffer_OnDeviceSizeInBytes,
    Buffer_Device,
    Buffer_Memory,
    Buffer_Delete,
    Buffer_IsDeleted,
    Buffer_CopyToDevice,
    Buffer_ToHostBuffer,
    Buffer_IsOnCpu,
    Buffer_ReadyEvent,
    Buffer_UnsafePointer as Buffer_OpaqueDeviceMemoryDataPointer,
    Buffer_IncreaseExternalReferenceCount,
    Buffer_DecreaseExternalReferenceCount,
    Buffer_OpaqueDeviceMemoryDataPointer,
    CopyToDeviceStream_Destroy?,
    CopyToDeviceStream_AddChunk?,
    CopyToDeviceStream_TotalBytes?,
    CopyToDeviceStream_GranuleSize?,
    CopyToDeviceStream_CurrentBytes?,
    TopologyDescription_Create?,
    TopologyDescription_Destroy?,
    TopologyDescription_PlatformName?,
    TopologyDescription_PlatformVersion?,
    TopologyDescription_GetDeviceDescriptions?,
    TopologyDescription_Serialize?,
    TopologyDescription_Attributes?,
    Compile?,
    Executable_OutputElementTypes,
    Executable_OutputDimensions,
    Buffer_CopyToMemory,
    Client_CreateViewOfDeviceBuffer?,
    Executable_Fingerprint?,
    Client_TopologyDescription?,
    Executable_GetCompiledMemoryStats?,
    Memory_Kind_Id,
    ExecuteContext_Create?,
    ExecuteContext_Destroy?,
    Buffer_CopyRawToHost?,
    AsyncHostToDeviceTransferManager_Destroy?,
    AsyncHostToDeviceTransferManager_TransferData?,
    Client_CreateBuffersForAsyncHostToDevice?,
    AsyncHostToDeviceTransferManager_RetrieveBuffer?,
    AsyncHostToDeviceTransferManager_Device?,
    AsyncHostToDeviceTransferManager_BufferCount?,
    AsyncHostToDeviceTransferManager_BufferSize?,
    AsyncHostToDeviceTransferManager_SetBufferError?,
    AsyncHostToDeviceTransferManager_AddMetadata?,
    Client_DmaMap?,
    Client_DmaUnmap?,
    Client_CreateUninitializedBuffer?,
    Client_UpdateGlobalProcessInfo?,
    TopologyDescription_Deserialize?,
    Client_CreateAliasBuffer?,
    Client_FulfillAliasBuffer?,
    LoadedExecutable_GetDeviceAssignment,
    Client_CreateErrorBuffer?,
    AsyncHostToDeviceTransferManager_TransferLiteral?,
    Buffer_CopyRawToHostFuture?,
    Device_PoisonExecution?,
    Device_CreateAsyncTrackingEvent?,
    AsyncTrackingEvent_Destroy?,
    Executable_GetCompileOptions,
    Buffer_DonateWithControlDependency?,
    Event_Create?,
    Event_Set?,
    Device_GetAttributes,
    Client_Load?,
    LoadedExecutable_AddressableDeviceLogicalIds,
    Buffer_Bitcast?,
    Error_ForEachPayload,
    TopologyDescription_Fingerprint?,
    Executable_ParameterMemoryKinds,
};
