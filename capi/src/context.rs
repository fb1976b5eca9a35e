//! Modules set up on their devices.

use std::ffi::c_char;

use halvik::{Context, LoadOptions};
use halvik_base::ensure;

use crate::device::halvik_device_t;
use crate::handles::{Object, get};
use crate::module::halvik_module_t;
use crate::parameters::halvik_parameters_t;
use crate::pointers::{create, items, optional_text, read_sized};
use crate::status::{guard, halvik_status_t};

/// Modules with their kernels and constants on their devices, and their own globals. Calls into one
/// context take turns; separate contexts run side by side.
pub struct halvik_context_t(pub(crate) Context);

impl Object for halvik_context_t {
    const KIND: &str = "context";
}

/// Parameters for one scope of a module.
#[repr(C)]
pub struct halvik_scope_t {
    /// The scope; "" is the unnamed one, and null is every scope.
    pub name: *const c_char,
    /// The context takes the set as it is now.
    pub parameters: *mut halvik_parameters_t,
}

/// What a context is made of.
#[repr(C)]
pub struct halvik_context_desc_t {
    /// Set by the caller.
    pub size: usize,
    /// Each of a module's devices becomes the first of these that suits it.
    pub devices: *const *mut halvik_device_t,
    /// At least 1.
    pub device_count: usize,
    /// Each may call those before it.
    pub modules: *const *mut halvik_module_t,
    /// At least 1.
    pub module_count: usize,
    /// Those with a scope's name are searched in order, and then those for every scope.
    pub scopes: *const halvik_scope_t,
    /// How many there are.
    pub scope_count: usize,
}

/// Sets a module up on a device, and runs its initialiser. The caller owns *out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_context_create(
    device: *const halvik_device_t,
    module: *const halvik_module_t,
    out: *mut *mut halvik_context_t,
) -> halvik_status_t {
    let build = || LoadOptions::new().on(&get(device)?.device).load_module(&get(module)?.module);
    guard(|| create(out, || build().map(halvik_context_t)))
}

/// The same, with parameters or with several modules or devices. The caller owns *out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_context_create_with(
    desc: *const halvik_context_desc_t,
    out: *mut *mut halvik_context_t,
) -> halvik_status_t {
    guard(|| {
        create(out, || {
            let (desc, mut options) = (read_sized(desc, "desc")?, LoadOptions::new());
            ensure!(desc.module_count > 0, InvalidArgument, "a context needs at least one module");
            ensure!(desc.device_count > 0, InvalidArgument, "a context needs at least one device");
            for &device in items(desc.devices, desc.device_count, "devices")? {
                options = options.on(&get(device)?.device);
            }
            let mut modules = Vec::new();
            for &module in items(desc.modules, desc.module_count, "modules")? {
                modules.push(get(module)?.module.clone());
            }
            for scope in items(desc.scopes, desc.scope_count, "scopes")? {
                let index = get(scope.parameters)?.index().clone();
                options = options.provider(optional_text(scope.name, "name")?, index);
            }
            options.prepare(&modules)?.builder().build().map(halvik_context_t)
        })
    })
}
