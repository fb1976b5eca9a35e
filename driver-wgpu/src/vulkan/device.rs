//! Opens a Vulkan device with the extensions and features that wgpu leaves off.

use ash::{ext, khr, vk};
use wgpu::hal::api::Vulkan;
use wgpu::hal::vulkan as hal;

use super::{Opened, Properties};

/// Opens a Vulkan adapter, or says why it can't. `None` for an adapter of another API.
pub(crate) fn open(
    adapter: &wgpu::Adapter,
    descriptor: &wgpu::DeviceDescriptor<'_>,
) -> Option<Opened> {
    // SAFETY: nothing is destroyed through the handle.
    let native = unsafe { adapter.as_hal::<Vulkan>() }?;
    let Supported { found, uniform_8bit, subgroup_types, matrices } = supported(&native);
    let mut bytes = vk::PhysicalDevice8BitStorageFeatures::default()
        .storage_buffer8_bit_access(found.storage_8bit)
        .uniform_and_storage_buffer8_bit_access(uniform_8bit);
    let mut pointers = vk::PhysicalDeviceVariablePointersFeatures::default()
        .variable_pointers_storage_buffer(true)
        .variable_pointers(true);
    let mut types = vk::PhysicalDeviceShaderSubgroupExtendedTypesFeatures::default()
        .shader_subgroup_extended_types(true);
    let (bytes, pointers, types) = (&mut bytes, &mut pointers, &mut types);
    let Properties { import_alignment, storage_8bit, variable_pointers, .. } = found;
    let enable: Box<hal::CreateDeviceCallback<'_>> = Box::new(move |arguments| {
        if import_alignment.is_some() {
            arguments.extensions.push(ext::external_memory_host::NAME);
        }
        if storage_8bit {
            *arguments.create_info = arguments.create_info.push_next(bytes);
        }
        if subgroup_types {
            *arguments.create_info = arguments.create_info.push_next(types);
        }
        if variable_pointers {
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
    let opened = unsafe {
        native
            .open_with_callback(features, limits, &descriptor.memory_hints, Some(enable))
            .map_err(|why| why.to_string())
            .and_then(|it| {
                adapter.create_device_from_hal(it, &descriptor).map_err(|why| why.to_string())
            })
    };
    Some(opened.map(|(device, queue)| (device, queue, found)))
}

/// What an adapter has that wgpu doesn't report.
struct Supported {
    found: Properties,
    uniform_8bit: bool,
    /// Subgroup operations on 8-, 16- and 64-bit values.
    subgroup_types: bool,
    /// Cooperative matrices. wgpu reports them wherever their extension is, and lavapipe with
    /// 128-bit vectors has only that.
    matrices: bool,
}

/// What a device that another has opened is sure to have.
pub(crate) fn describe(device: &wgpu::Device) -> Properties {
    // SAFETY: nothing is destroyed through the handle.
    let Some(native) = (unsafe { device.as_hal::<Vulkan>() }) else { return Properties::default() };
    let (instance, adapter) = (native.shared_instance(), native.raw_physical_device());
    let mut found = basics(instance, adapter);
    if native.enabled_device_extensions().contains(&khr::cooperative_matrix::NAME) {
        // SAFETY: both handles are the device's, which has the extension.
        found.matrix_products = unsafe { super::matrices::products(instance, adapter) };
    }
    found
}

fn basics(shared: &hal::InstanceShared, adapter: vk::PhysicalDevice) -> Properties {
    let instance = shared.raw_instance();
    // SAFETY: the physical device belongs to the instance.
    let (properties, memory) = unsafe {
        let memory = instance.get_physical_device_memory_properties(adapter);
        (instance.get_physical_device_properties(adapter), memory)
    };
    let version = properties.api_version.min(shared.instance_api_version());
    let mut floats = vk::PhysicalDeviceFloatControlsProperties::default();
    if version >= vk::API_VERSION_1_2 {
        let mut all = vk::PhysicalDeviceProperties2::default().push_next(&mut floats);
        // SAFETY: the call and the chained struct are part of that version.
        unsafe { instance.get_physical_device_properties2(adapter, &mut all) };
    }
    Properties {
        version,
        special_floats: [
            floats.shader_signed_zero_inf_nan_preserve_float16,
            floats.shader_signed_zero_inf_nan_preserve_float32,
            floats.shader_signed_zero_inf_nan_preserve_float64,
        ]
        .map(|it| it != 0),
        memory_size: Some(memory.memory_heaps_as_slice().iter().map(|heap| heap.size).sum()),
        ..Properties::default()
    }
}

fn supported(adapter: &hal::Adapter) -> Supported {
    let mut found = basics(adapter.shared_instance(), adapter.raw_physical_device());
    let (version, instance) = (found.version, adapter.shared_instance().raw_instance());
    if version < vk::API_VERSION_1_1 {
        return Supported { found, uniform_8bit: false, subgroup_types: false, matrices: false };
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
    found.int8 = arithmetic.shader_int8 != 0;
    found.storage_8bit = bytes.storage_buffer8_bit_access != 0;
    found.dot_product = dot.shader_integer_dot_product != 0;
    found.variable_pointers = pointers.variable_pointers != 0;
    if matrices.cooperative_matrix != 0 {
        let (instance, adapter) = (adapter.shared_instance(), adapter.raw_physical_device());
        // SAFETY: both handles are the adapter's, and only its extension can have set the flag.
        found.matrix_products = unsafe { super::matrices::products(instance, adapter) };
    }
    // Rounding out to more than a page could reach memory that isn't mapped.
    let (alignment, page) = (host.min_imported_host_pointer_alignment, page_size());
    found.import_alignment = (imports && alignment <= page as u64).then_some(page);
    Supported {
        found,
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
