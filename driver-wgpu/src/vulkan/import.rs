//! Imports host memory, through `VK_EXT_external_memory_host`.

use ash::{ext, vk};
use halvik_driver_api::{Error, HostMemory, Result, bail, ensure, error};
use wgpu::hal::api::Vulkan;
use wgpu::hal::vulkan as hal;

use super::Properties;

const HOST_ALLOCATION: vk::ExternalMemoryHandleTypeFlags =
    vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;

/// A buffer over the pages that hold `memory`, and the offset of `memory` in it. wgpu counts such a
/// buffer as initialised, so it never zeroes it.
pub(crate) fn import(
    device: &wgpu::Device,
    properties: &Properties,
    memory: HostMemory,
    usage: wgpu::BufferUsages,
) -> Result<(wgpu::Buffer, u64)> {
    // SAFETY: only objects that are made here are destroyed through the handle.
    let native = unsafe { device.as_hal::<Vulkan>() };
    let (Some(native), Some(page)) = (native, properties.import_alignment) else {
        bail!(Unimplemented, "this adapter can't import host memory");
    };
    let offset = memory.address().as_ptr().addr() % page;
    let size = (offset + memory.size()).next_multiple_of(page) as u64;
    let most = device.limits().max_buffer_size;
    ensure!(
        size <= most,
        ResourceExhausted,
        "can't import {} bytes: a buffer on this adapter holds at most {most}",
        memory.size()
    );
    let pages = memory.address().as_ptr().wrapping_sub(offset).cast();
    // SAFETY: a page is mapped as a whole, and the host keeps `memory` valid until the buffer is
    // dropped.
    let buffer = unsafe { wrap(&native, pages, size) }.map_err(|why| refusal(why, memory))?;
    drop(native);
    let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
    // SAFETY: the buffer belongs to this device, and has this size and at least this usage.
    Ok((unsafe { device.create_buffer_from_hal::<Vulkan>(buffer, &descriptor) }, offset as u64))
}

/// # Safety
/// The device has the extension, and `pages` is `size` bytes of whole pages that outlive the result.
unsafe fn wrap(
    native: &hal::Device,
    pages: *mut std::ffi::c_void,
    size: u64,
) -> Result<hal::Buffer, vk::Result> {
    let (instance, device) = (native.shared_instance().raw_instance(), native.raw_device());
    let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(HOST_ALLOCATION);
    let usage = vk::BufferUsageFlags::STORAGE_BUFFER
        | vk::BufferUsageFlags::TRANSFER_SRC
        | vk::BufferUsageFlags::TRANSFER_DST;
    let info = vk::BufferCreateInfo::default().size(size).usage(usage).push_next(&mut external);
    // SAFETY: the caller's promise. Each object is destroyed on failure, or else owned by the result.
    unsafe {
        let mut allowed = vk::MemoryHostPointerPropertiesEXT::default();
        let extension = ext::external_memory_host::Device::new(instance, device);
        let query = extension.fp().get_memory_host_pointer_properties_ext;
        query(device.handle(), HOST_ALLOCATION, pages, &mut allowed).result()?;

        let buffer = device.create_buffer(&info, None)?;
        let bind = || {
            let needs = device.get_buffer_memory_requirements(buffer);
            let usable = needs.memory_type_bits & allowed.memory_type_bits;
            let types =
                instance.get_physical_device_memory_properties(native.raw_physical_device());
            let coherent = (0..types.memory_type_count).find(|&index| {
                let flags = types.memory_types[index as usize].property_flags;
                usable >> index & 1 == 1 && flags.contains(vk::MemoryPropertyFlags::HOST_COHERENT)
            });
            let index = coherent.filter(|_| needs.size <= size);
            let mut import = vk::ImportMemoryHostPointerInfoEXT::default()
                .handle_type(HOST_ALLOCATION)
                .host_pointer(pages);
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(size)
                .memory_type_index(index.ok_or(vk::Result::ERROR_INVALID_EXTERNAL_HANDLE)?)
                .push_next(&mut import);
            let memory = device.allocate_memory(&info, None)?;
            let bound = device.bind_buffer_memory(buffer, memory, 0);
            bound.inspect_err(|_| device.free_memory(memory, None)).map(|()| memory)
        };
        let memory = bind().inspect_err(|_| device.destroy_buffer(buffer, None))?;
        Ok(hal::Buffer::from_raw_managed(buffer, memory, 0, size))
    }
}

fn refusal(why: vk::Result, memory: HostMemory) -> Error {
    let size = memory.size();
    match why {
        vk::Result::ERROR_OUT_OF_HOST_MEMORY
        | vk::Result::ERROR_OUT_OF_DEVICE_MEMORY
        | vk::Result::ERROR_TOO_MANY_OBJECTS => {
            error!(ResourceExhausted, "the adapter has no room to import {size} bytes ({why:?})")
        }
        _ => error!(
            Unavailable,
            "the adapter refused to import these {size} bytes ({why:?}); copy them instead"
        ),
    }
}
