//! Pins ABI 1 on 64-bit machines. Plugins that are already built depend on every number here: a
//! struct that begins with `size` may gain fields past its pinned size (never in its padding, which
//! older writers leave unset), and nothing else may change.

#![cfg(target_pointer_width = "64")]

use std::mem::offset_of;

use halvik_driver_api::abi::*;
use halvik_driver_api::raw::read_sized;

macro_rules! pin {
    ($type:ty, $size:literal: $($field:ident $offset:literal),+) => {
        assert_eq!(size_of::<$type>(), $size, stringify!($type));
        $(assert_eq!(offset_of!($type, $field), $offset, stringify!($type.$field));)+
    };
}

#[test]
fn fixed_structs_never_change() {
    pin!(HalvikBytes, 16: data 0, size 8);
    pin!(HalvikOption, 32: key 0, value 16);
    pin!(HalvikBinding, 24: min_length 0, max_length 8, alignment 16, access 20);
    pin!(HalvikRange, 24: buffer 0, offset 8, length 16);
}

#[test]
fn sized_structs_keep_their_fields() {
    pin!(HalvikHost, 32: size 0, make_error 8, complete 16, lose_device 24);
    pin!(HalvikPlugin, 16: size 0, driver_count 4, drivers 8);
    pin!(HalvikDeviceListing, 24: size 0, kind 4, name 8);
    pin!(HalvikOpenRequest, 32: size 0, ordinal 4, owner 8, options 16, option_count 24);
    pin!(HalvikDeviceInfo, 56: size 0, kind 4, name 8, features 24, max_buffer_size 32, formats 40);
    pin!(HalvikExecutableSource, 80: size 0, constant_count 4, constants 8, format 16, data 32,
        label 48, overrides 64, override_count 72);
    pin!(HalvikKernel, 48: size 0, constant_count 4, name 8, bindings 24, binding_count 32,
        workgroup_size 36);
    pin!(HalvikCommand, 56: size 0, kind 4, first_range 8, range_count 12, data 16, data_size 24,
        executable 32, kernel 40, workgroups 44);
    pin!(HalvikSubmission, 40: size 0, command_count 4, ticket 8, commands 16, ranges 24,
        timestamps 32);
    pin!(HalvikDriver, 176: size 0, name 8, description 24, formats 40, context 56,
        list_devices 64, open_device 72, close_device 80, allocate 88, free_buffer 96, submit 104,
        load_executable 112, describe_kernel 120, free_executable 128, query 136, flush 144,
        wait 152, trim 160, extension 168);
    pin!(HalvikImportHostMemory, 16: size 0, import 8);
    pin!(HalvikExecutableImports, 24: size 0, add_function 8, add_plugin 16);
    pin!(HalvikDeviceMemory, 56: size 0, dlpack_device 4, stream 16, import 24, export_buffer 32,
        wait_for_stream 40, signal_stream 48);
    pin!(HalvikPinnedMemory, 16: size 0, allocate 8);
}

#[test]
fn constants_keep_their_values() {
    let kinds = [
        HALVIK_DEVICE_OTHER,
        HALVIK_DEVICE_CPU,
        HALVIK_DEVICE_SOFTWARE_GPU,
        HALVIK_DEVICE_INTEGRATED_GPU,
        HALVIK_DEVICE_DISCRETE_GPU,
    ];
    let features = [
        HALVIK_FEATURE_IN_ORDER,
        HALVIK_FEATURE_HOST_MEMORY,
        HALVIK_FEATURE_INDIRECT_DISPATCH,
        HALVIK_FEATURE_TIMESTAMPS,
        HALVIK_FEATURE_REENTRANT_WAIT,
    ];
    let commands = [
        HALVIK_COMMAND_BARRIER,
        HALVIK_COMMAND_FILL,
        HALVIK_COMMAND_UPLOAD,
        HALVIK_COMMAND_DOWNLOAD,
        HALVIK_COMMAND_COPY,
        HALVIK_COMMAND_DISPATCH,
        HALVIK_COMMAND_DISPATCH_INDIRECT,
    ];
    assert_eq!(HALVIK_ABI_MAJOR, 1);
    assert_eq!(kinds, [0, 1, 2, 3, 4]);
    assert_eq!(features, [1, 2, 4, 8, 16]);
    assert_eq!(commands, [0, 1, 2, 3, 4, 5, 6]);
    assert_eq!([HALVIK_BINDING_UNKNOWN, HALVIK_BINDING_READ, HALVIK_BINDING_WRITE], [0, 1, 2]);
    assert_eq!([HALVIK_MEMORY_DEVICE, HALVIK_MEMORY_PINNED, HALVIK_MEMORY_MANAGED], [0, 1, 2]);
}

#[test]
fn a_reader_takes_only_the_fields_that_both_sides_know() {
    let read = |written: [u32; 4]| {
        // SAFETY: each array begins with a size that is at most its own.
        unsafe { read_sized(written.as_ptr().cast::<[u32; 3]>()) }
    };
    assert_eq!(read([8, 1, 2, 3]), [8, 1, 0]);
    assert_eq!(read([16, 1, 2, 3]), [16, 1, 2]);
}
