//! The calls on buffers.

use std::ffi::c_int;

use halvik::dlpack::Copying;
use halvik::hal::Fence;
use halvik_base::error;

use crate::abi::foreign::{Destination, HostArray, MemoryLayout};
use crate::abi::{Lent, Out, Unused};
use crate::buffer::Buffer;
use crate::device::{Device, Memory, has_host_memory};
use crate::event::{self, Release};
use crate::shape::Shape;

/// From this `PJRT_HostBufferSemantics` on, the caller lends its memory for as long as it is wanted.
const ZERO_COPY: c_int = 2;

calls! {
    fn Client_BufferFromHostBuffer(
        client: Unused,
        array: HostArray<'a>,
        semantics: c_int,
        device: Option<&'static Device>,
        memory: Option<&'static Memory>,
        layout: Option<&'a MemoryLayout<'a>>,
        done_with_array: Out<Box<Fence>>,
        buffer: Out<Box<Buffer>>,
    ) {
        MemoryLayout::require_row_major(*layout)?;
        let memory = memory.or_else(|| Some(device.as_ref()?.memories()[0]));
        let memory = memory.ok_or_else(|| error!(InvalidArgument, "an array needs a device"))?;
        let (shape, done) = (Shape::new(array.element_type, &array.dims)?, event::pending());
        let bytes = array.bytes(shape.element_size(), Box::new(Release(done.clone())))?;
        let copying = if *semantics >= ZERO_COPY { Copying::IfNeeded } else { Copying::Always };
        buffer.set(Buffer::from_host(shape, memory, bytes, copying)?.into());
        done_with_array.set(done.into());
    }

    fn Buffer_Destroy(buffer: Option<Box<Buffer>>) { *buffer = None; }
    fn Buffer_Delete(buffer: &'a Buffer) { buffer.delete(); }
    fn Buffer_IsDeleted(buffer: &'a Buffer, is_deleted: Out<bool>) {
        is_deleted.set(buffer.is_deleted());
    }
    fn Buffer_ElementType(buffer: &'a Buffer, kind: Out<c_int>) {
        kind.set(buffer.shape.element_type);
    }
    fn Buffer_Dimensions(buffer: &'a Buffer, dims: Out<Lent<i64>>) {
        dims.lend(&buffer.shape.dims);
    }
    fn Buffer_DynamicDimensionIndices(buffer: Unused, indices: Out<Lent<usize>>) {
        indices.lend(&[]);
    }
    fn Buffer_OnDeviceSizeInBytes(buffer: &'a Buffer, size: Out<usize>) {
        size.set(buffer.shape.size());
    }
    fn Buffer_Device(buffer: &'a Buffer, device: Out<&'static Device>) {
        device.set(buffer.memory.device[0]);
    }
    fn Buffer_Memory(buffer: &'a Buffer, memory: Out<&'static Memory>) {
        memory.set(buffer.memory);
    }
    fn Buffer_IsOnCpu(buffer: &'a Buffer, is_on_cpu: Out<bool>) {
        is_on_cpu.set(has_host_memory(buffer.memory.holder()?));
    }
    fn Buffer_ReadyEvent(buffer: &'a Buffer, event: Out<Box<Fence>>) {
        let contents = buffer.contents().unwrap_or_else(crate::buffer::Contents::spoiled);
        event.set(contents.ready().into());
    }

    fn Buffer_CopyToDevice(buffer: &'a Buffer, device: &'static Device, copy: Out<Box<Buffer>>) {
        copy.set(buffer.copy_to(device.memories()[0])?.into());
    }
    fn Buffer_CopyToMemory(buffer: &'a Buffer, memory: &'static Memory, copy: Out<Box<Buffer>>) {
        copy.set(buffer.copy_to(memory)?.into());
    }
    fn Buffer_ToHostBuffer(
        buffer: &'a Buffer,
        layout: Option<&'a MemoryLayout<'a>>,
        destination: Destination,
        event: Out<Box<Fence>>,
    ) {
        MemoryLayout::require_row_major(*layout)?;
        if let Some(mut destination) = destination.take(buffer.shape.size())? {
            event.set(buffer.read(move |it| it.read(0, destination.bytes()))?.into());
        }
    }

    fn Buffer_IncreaseExternalReferenceCount(buffer: &'a Buffer) { buffer.lend()?; }
    fn Buffer_DecreaseExternalReferenceCount(buffer: &'a Buffer) { buffer.take_back()?; }
    fn Buffer_OpaqueDeviceMemoryDataPointer(buffer: &'a Buffer, address: Out<*mut u8>) {
        address.set(buffer.host_bytes()?.address());
    }
}
