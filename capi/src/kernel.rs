//! The caller's own WGSL.

use std::ffi::{CString, c_char};

use halvik::Kernel;
use halvik_base::Result;

use crate::buffer::halvik_buffer_t;
use crate::device::halvik_device_t;
use crate::handles::{Object, get};
use crate::pointers::{c_string, create, items, optional_text, read_optional, text, write_sized};
use crate::queue::submit;
use crate::semaphore::halvik_sync_t;
use crate::status::{guard, halvik_status_t};
use crate::tensor::halvik_tensor_t;

/// A WGSL compute entry point, compiled for a device.
pub struct halvik_kernel_t {
    kernel: Kernel,
    name: CString,
}

impl Object for halvik_kernel_t {
    const KIND: &str = "kernel";
}

/// The value of a WGSL `override`.
#[repr(C)]
pub struct halvik_override_t {
    /// Its name or @id.
    pub name: *const c_char,
    /// A number or a boolean, as text.
    pub value: *const c_char,
}

/// Settings for compiling a kernel. A field that is zero does nothing.
#[repr(C)]
pub struct halvik_kernel_options_t {
    /// Set by the caller.
    pub size: usize,
    /// Needed where the source has several.
    pub entry_point: *const c_char,
    /// Names the source in errors, as its file's name would.
    pub label: *const c_char,
    /// Values for its overrides.
    pub overrides: *const halvik_override_t,
    /// How many there are.
    pub override_count: usize,
}

/// Describes a kernel.
#[repr(C)]
pub struct halvik_kernel_info_t {
    /// Set by the caller.
    pub size: usize,
    /// Its entry point.
    pub name: *const c_char,
    /// How many bindings a dispatch passes.
    pub binding_count: usize,
    /// How many 32-bit words its var<immediate> has.
    pub constant_count: u32,
    /// The invocations of one workgroup, in x, y and z.
    pub workgroup_size: [u32; 3],
}

unsafe fn counts(workgroups: *const u32) -> Result<[u32; 3]> {
    let counts = items(workgroups, 3, "workgroups")?;
    Ok([counts[0], counts[1], counts[2]])
}

/// Compiles WGSL, which is not trusted: it can't reach outside its bindings. `options` may be null.
/// The caller owns *out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_kernel_create(
    device: *const halvik_device_t,
    wgsl: *const c_char,
    options: *const halvik_kernel_options_t,
    out: *mut *mut halvik_kernel_t,
) -> halvik_status_t {
    guard(|| {
        create(out, || {
            let mut builder = Kernel::builder(text(wgsl, "wgsl")?);
            if let Some(options) = read_optional(options, "options")? {
                builder = builder.label(optional_text(options.label, "label")?.unwrap_or_default());
                if let Some(name) = optional_text(options.entry_point, "entry_point")? {
                    builder = builder.entry_point(name);
                }
                for it in items(options.overrides, options.override_count, "overrides")? {
                    builder =
                        builder.set_override(text(it.name, "name")?, text(it.value, "value")?);
                }
            }
            let kernel = builder.build(&get(device)?.device)?;
            Ok(halvik_kernel_t { name: c_string(&kernel.info().name), kernel })
        })
    })
}

/// Describes a kernel. Its handle owns the text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_kernel_info(
    kernel: *const halvik_kernel_t,
    info: *mut halvik_kernel_info_t,
) -> halvik_status_t {
    guard(|| {
        let kernel = get(kernel)?;
        let known = kernel.kernel.info();
        let found = halvik_kernel_info_t {
            size: 0,
            name: kernel.name.as_ptr(),
            binding_count: known.bindings.len(),
            constant_count: known.constant_count,
            workgroup_size: known.workgroup_size,
        };
        write_sized(info, found)
    })
}

/// Queues a run on tensors, which are its bindings in the order of group and then binding, and
/// returns at once. `workgroups` is three counts: x, y and z. If the run fails, so does every later
/// use of the tensors. The arguments are borrowed.
///
/// A tensor whose elements are not the scalars of its binding is refused, unless they are narrower
/// ones for u32, or bytes or 32-bit words for a struct. `constants` are the var<immediate>'s bits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_kernel_dispatch(
    kernel: *const halvik_kernel_t,
    workgroups: *const u32,
    constants: *const u32,
    constant_count: usize,
    tensors: *const *mut halvik_tensor_t,
    tensor_count: usize,
) -> halvik_status_t {
    guard(|| {
        let held = items(tensors, tensor_count, "tensors")?.iter().map(|&it| get(it));
        let held = held.collect::<Result<Vec<_>>>()?;
        let tensors: Vec<_> = held.iter().map(|it| &it.0).collect();
        let constants = items(constants, constant_count, "constants")?;
        get(kernel)?.kernel.dispatch(counts(workgroups)?, constants, &tensors).map(drop)
    })
}

/// Queues a run on whole buffers, in the order that `sync` gives it. The arguments are borrowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_queue_dispatch(
    device: *mut halvik_device_t,
    sync: *const halvik_sync_t,
    kernel: *const halvik_kernel_t,
    workgroups: *const u32,
    constants: *const u32,
    constant_count: usize,
    buffers: *const *mut halvik_buffer_t,
    buffer_count: usize,
) -> halvik_status_t {
    guard(|| {
        let held = items(buffers, buffer_count, "buffers")?.iter().map(|&it| get(it));
        let held = held.collect::<Result<Vec<_>>>()?;
        let bindings: Vec<_> = held.iter().map(|it| (&it.0).into()).collect();
        let (kernel, constants) = (get(kernel)?, items(constants, constant_count, "constants")?);
        submit(device, sync, |queue, wait, signal| {
            queue.dispatch(
                wait,
                signal,
                kernel.kernel.as_ref(),
                counts(workgroups)?,
                constants,
                &bindings,
            )
        })
    })
}
