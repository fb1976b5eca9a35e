//! Opens a Vulkan device with extensions that wgpu leaves off, and imports host memory.

use ash::{ext, khr, vk};
use halvik_driver_api::{Error, HostMemory, Result, bail, ensure, error};
use wgpu::hal::api::Vulkan;
use wgpu::hal::vulkan as hal;

use super::{Extras, Opened};
use crate::gpu::Gpu;

const HOST_ALLOCATION: vk::ExternalMemoryHandleTypeFlags =
    vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;

/// Opens an adapter of any API; one of Vulkan gets the extras that it has.
pub(crate) fn open(adapter: &wgpu::Adapter, descriptor: &wgpu::DeviceDescriptor<'_>) -> Opened {
    // SAFETY: nothing is destroyed through the handle.
    let Some(native) = (unsafe { adapter.as_hal::<Vulkan>() }) else {
        return super::open_plainly(adapter, descriptor);
    };
    let Survey { extras, uniform_8bit, subgroup_types, matrices } = survey(&native);
    let mut bytes = vk::PhysicalDevice8BitStorageFeatures::default()
        .storage_buffer8_bit_access(extras.storage_8bit)
        .uniform_and_storage_buffer8_bit_access(uniform_8bit);
    let mut pointers = vk::PhysicalDeviceVariablePointersFeatures::default()
        .variable_pointers_storage_buffer(true)
        .variable_pointers(true);
    let mut types = vk::PhysicalDeviceShaderSubgroupExtendedTypesFeatures::default()
        .shader_subgroup_extended_types(true);
    let (bytes, pointers, types) = (&mut bytes, &mut pointers, &mut types);
    let add_extras: Box<hal::CreateDeviceCallback<'_>> = Box::new(move |arguments| {
        if extras.import_alignment.is_some() {
            arguments.extensions.push(ext::external_memory_host::NAME);
        }
        if extras.storage_8bit {
            *arguments.create_info = arguments.create_info.push_next(bytes);
        }
        if subgroup_types {
            *arguments.create_info = arguments.create_info.push_next(types);
        }
        if extras.variable_pointers {
            *arguments.create_info = arguments.create_info.push_next(pointers);
        }
    });
    let mut descriptor = descriptor.clone();
    if !matrices {
        descriptor.required_features.remove(wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX);
    }
    let (features, limits) = (descriptor.required_features, &descriptor.required_limits);
    // SAFETY: the features and limits are the adapter's own, the callback only adds what the
    // adapter has, and the device is handed to the adapter that made it.
    let (device, queue) = unsafe {
        let opened = native
            .open_with_callback(features, limits, &descriptor.memory_hints, Some(add_extras))
            .map_err(|why| why.to_string())?;
        adapter.create_device_from_hal(opened, &descriptor).map_err(|why| why.to_string())?
    };
    Ok((device, queue, extras))
}

/// What an adapter has that wgpu doesn't report.
struct Survey {
    extras: Extras,
    uniform_8bit: bool,
    /// Subgroup operations on 8-, 16- and 64-bit values.
    subgroup_types: bool,
    /// Cooperative matrices. wgpu reports them wherever their extension is, and lavapipe with
    /// 128-bit vectors has only that.
    matrices: bool,
}

/// What a device that another has opened is sure to have.
pub(crate) fn describe(device: &wgpu::Device) -> Extras {
    // SAFETY: nothing is destroyed through the handle.
    let native = unsafe { device.as_hal::<Vulkan>() };
    native.map(|it| basics(it.shared_instance(), it.raw_physical_device())).unwrap_or_default()
}

fn basics(shared: &hal::InstanceShared, adapter: vk::PhysicalDevice) -> Extras {
    let instance = shared.raw_instance();
    // SAFETY: the physical device belongs to the instance.
    let (properties, memory) = unsafe {
        let memory = instance.get_physical_device_memory_properties(adapter);
        (instance.get_physical_device_properties(adapter), memory)
    };
    Extras {
        vulkan_version: properties.api_version.min(shared.instance_api_version()),
        memory_size: Some(memory.memory_heaps_as_slice().iter().map(|heap| heap.size).sum()),
        ..Extras::default()
    }
}

fn survey(adapter: &hal::Adapter) -> Survey {
    let mut extras = basics(adapter.shared_instance(), adapter.raw_physical_device());
    let (version, instance) = (extras.vulkan_version, adapter.shared_instance().raw_instance());
    if version < vk::API_VERSION_1_1 {
        return Survey { extras, uniform_8bit: false, subgroup_types: false, matrices: false };
    }
    let capabilities = adapter.physical_device_capabilities();
    let imports = capabilities.supports_extension(ext::external_memory_host::NAME);

    let mut bytes = vk::PhysicalDevice8BitStorageFeatures::default();
    let mut arithmetic = vk::PhysicalDeviceShaderFloat16Int8Features::default();
    let mut dot = vk::PhysicalDeviceShaderIntegerDotProductFeatures::default();
    let mut pointers = vk::PhysicalDeviceVariablePointersFeatures::default();
    let mut types = vk::PhysicalDeviceShaderSubgroupExtendedTypesFeatures::default();
    let mut matrices = vk::PhysicalDeviceCooperativeMatrixFeaturesKHR::default();
    let mut features = vk::PhysicalDeviceFeatures2::default().push_next(&mut pointers);
    if capabilities.supports_extension(khr::cooperative_matrix::NAME) {
        features = features.push_next(&mut matrices);
    }
    if version >= vk::API_VERSION_1_2 {
        features = features.push_next(&mut bytes).push_next(&mut arithmetic).push_next(&mut types);
    }
    if version >= vk::API_VERSION_1_3 {
        features = features.push_next(&mut dot);
    }
    let mut host = vk::PhysicalDeviceExternalMemoryHostPropertiesEXT::default();
    let mut properties = vk::PhysicalDeviceProperties2::default();
    if imports {
        properties = properties.push_next(&mut host);
    }
    // SAFETY: both calls are part of Vulkan 1.1, and each chained struct is one that the device's
    // version or extensions define.
    unsafe {
        instance.get_physical_device_features2(adapter.raw_physical_device(), &mut features);
        instance.get_physical_device_properties2(adapter.raw_physical_device(), &mut properties);
    }
    extras.int8 = arithmetic.shader_int8 != 0;
    extras.storage_8bit = bytes.storage_buffer8_bit_access != 0;
    extras.dot_product = dot.shader_integer_dot_product != 0;
    extras.variable_pointers = pointers.variable_pointers != 0;
    // Rounding out to more than a page could reach memory that isn't mapped.
    let (alignment, page) = (host.min_imported_host_pointer_alignment, page_size());
    extras.import_alignment = (imports && alignment <= page as u64).then_some(page);
    Survey {
        extras,
        uniform_8bit: bytes.uniform_and_storage_buffer8_bit_access != 0,
        subgroup_types: types.shader_subgroup_extended_types != 0,
        matrices: matrices.cooperative_matrix != 0,
    }
}

fn page_size() -> usize {
    #[cfg(unix)]
    // SAFETY: it only reads a setting.
    return usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).unwrap_or(4096);
    #[cfg(not(unix))]
    return 4096;
}

/// A buffer over the pages that hold `memory`, and the offset of `memory` in it. wgpu counts such a
/// buffer as initialised, so it never zeroes it.
pub(crate) fn import(
    gpu: &Gpu,
    memory: HostMemory,
    usage: wgpu::BufferUsages,
) -> Result<(wgpu::Buffer, u64)> {
    // SAFETY: only objects that are made here are destroyed through the handle.
    let native = unsafe { gpu.device.as_hal::<Vulkan>() };
    let (Some(native), Some(page)) = (native, gpu.extras.import_alignment) else {
        bail!(Unimplemented, "this adapter can't import host memory");
    };
    let offset = memory.address().as_ptr().addr() % page;
    let size = (offset + memory.size()).next_multiple_of(page) as u64;
    ensure!(
        size <= gpu.limits.max_buffer_size,
        ResourceExhausted,
        "can't import {} bytes: a buffer on this adapter holds at most {}",
        memory.size(),
        gpu.limits.max_buffer_size
    );
    gpu.check_alive()?;
    let pages = memory.address().as_ptr().wrapping_sub(offset).cast();
    // SAFETY: a page is mapped as a whole, and the host keeps `memory` valid until the buffer is
    // dropped.
    let buffer = unsafe { wrap(&native, pages, size) }.map_err(|why| refusal(why, memory))?;
    drop(native);
    let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
    // SAFETY: the buffer belongs to this device, and has this size and at least this usage.
    let adopt = || unsafe { gpu.device.create_buffer_from_hal::<Vulkan>(buffer, &descriptor) };
    Ok((gpu.checked(adopt)?, offset as u64))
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
