//! The calls on the plugin, its client, and the devices and their memories.
//!
//! A device is its own description.

use std::ffi::c_int;

use halvik_base::ensure;

use crate::abi::foreign::{Ids, NamedIntegers};
use crate::abi::{Given, Lent, Out, Unused};
use crate::device::{Client, Device, MEMORY_KINDS, Memory};

/// The newest StableHLO that the compiler's rules were written for. An older JAX writes its own.
static ATTRIBUTES: [NamedIntegers; 1] =
    [NamedIntegers::new("stablehlo_current_version", &[1, 27, 4])];

calls! {
    fn Plugin_Initialize() {}
    fn Plugin_Attributes(attributes: Out<Lent<NamedIntegers>>) { attributes.lend(&ATTRIBUTES); }

    fn Client_Create(options_and_store: Unused<[usize; 6]>, client: Out<&'static Client>) {
        client.set(Client::create()?);
    }
    /// It lasts as long as the process, and so may its arrays.
    fn Client_Destroy() {}
    fn Client_PlatformName(client: Unused, name: Out<Lent<u8>>) { name.lend("halvik"); }
    fn Client_ProcessIndex(client: Unused, index: Out<c_int>) { index.set(0); }
    fn Client_PlatformVersion(client: Unused, version: Out<Lent<u8>>) {
        version.lend(concat!("Halvik ", env!("CARGO_PKG_VERSION")));
    }
    fn Client_Devices(client: &'a Client, devices: Out<Lent<&'static Device>>) {
        devices.lend(&client.devices);
    }
    fn Client_LookupDevice(client: &'a Client, id: c_int, device: Out<&'static Device>) {
        device.set(client.device((*id).into())?);
    }
    fn Client_AddressableMemories(client: &'a Client, memories: Out<Lent<&'static Memory>>) {
        memories.lend(&client.memories);
    }
    fn Client_DefaultDeviceAssignment(client: &'a Client, replicas: c_int, partitions: c_int, ids: Ids) {
        let (wanted, count) = (i64::from(*replicas) * i64::from(*partitions), client.devices.len());
        ensure!(wanted as usize <= count, InvalidArgument, "there are {count} devices, not {wanted}");
        ids.number(wanted as usize)?;
    }

    fn DeviceDescription_Id(device: &'a Device, id: Out<c_int>) { id.set(device.id); }
    fn DeviceDescription_Attributes(device: Unused, count: Out<usize>, first: Out<usize>) {
        count.set(0);
        first.set(0);
    }
    fn DeviceDescription_Kind(device: &'a Device, kind: Out<Lent<u8>>) { kind.lend(&device.kind); }
    fn DeviceDescription_ToString(device: &'a Device, text: Out<Lent<u8>>) {
        text.lend(&device.text);
    }

    fn Device_GetDescription(device: &'a Device, description: Out<&'a Device>) {
        description.set(device);
    }
    fn Device_GetAttributes(device: Unused, attributes: Out<Given>) {
        attributes.set(Given::new(Vec::new()));
    }
    fn Device_IsAddressable(device: Unused, is_addressable: Out<bool>) { is_addressable.set(true); }
    fn Device_AddressableMemories(device: &'a Device, memories: Out<Lent<&'static Memory>>) {
        memories.lend(device.memories());
    }
    fn Device_DefaultMemory(device: &'a Device, memory: Out<&'static Memory>) {
        memory.set(device.memories()[0]);
    }

    fn Memory_Id(memory: &'a Memory, id: Out<c_int>) { id.set(memory.id); }
    fn Memory_Kind(memory: &'a Memory, kind: Out<Lent<u8>>) {
        kind.lend(MEMORY_KINDS[memory.kind()]);
    }
    fn Memory_Kind_Id(memory: &'a Memory, id: Out<c_int>) { id.set(memory.kind() as c_int); }
    fn Memory_ToString(memory: &'a Memory, text: Out<Lent<u8>>) { text.lend(&memory.text); }
    fn Memory_AddressableByDevices(memory: &'a Memory, devices: Out<Lent<&'static Device>>) {
        devices.lend(&memory.device);
    }
}
