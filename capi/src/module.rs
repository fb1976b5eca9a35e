//! Compiled modules.

use std::ffi::{CString, c_char, c_void};

use halvik::Module;

use crate::device::nth;
use crate::handles::{Object, get};
use crate::pointers::{self, c_string, create, items, place};
use crate::status::{guard, halvik_status_t};

/// A verified .vmfb file. One for the CPU holds native code, and is as trusted as a shared library.
pub struct halvik_module_t {
    pub(crate) module: Module,
    functions: Vec<CString>,
}

impl Object for halvik_module_t {
    const KIND: &str = "module";
}

impl From<Module> for halvik_module_t {
    fn from(module: Module) -> Self {
        let functions = halvik::entry_points(&module).map(|it| c_string(it.name())).collect();
        Self { module, functions }
    }
}

/// Reads a file, which may change or go afterwards. The caller owns *out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_module_open(
    path: *const c_char,
    out: *mut *mut halvik_module_t,
) -> halvik_status_t {
    guard(|| create(out, || Module::open(pointers::path(path)?).map(Into::into)))
}

/// Maps a file, which starts sooner, but trusts that nothing changes or shortens the file while
/// anything uses the module. The caller owns *out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_module_map(
    path: *const c_char,
    out: *mut *mut halvik_module_t,
) -> halvik_status_t {
    guard(|| create(out, || Module::map(pointers::path(path)?).map(Into::into)))
}

/// Gets the same module, to be run with no native code and no unchecked SPIR-V. A context that has
/// it runs only kernels whose every access is checked, or is refused. The caller owns *out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_module_untrusted(
    module: *const halvik_module_t,
    out: *mut *mut halvik_module_t,
) -> halvik_status_t {
    guard(|| create(out, || Ok(get(module)?.module.clone().untrusted().into())))
}

/// Reads a module from bytes, which are copied now. The caller owns *out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_module_from_memory(
    data: *const c_void,
    size: usize,
    out: *mut *mut halvik_module_t,
) -> halvik_status_t {
    let load = || Module::from_slice(items(data.cast(), size, "data")?);
    guard(|| create(out, || load().map(Into::into)))
}

/// Counts the functions that are meant to be called. The module is borrowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_module_function_count(
    module: *const halvik_module_t,
    count: *mut usize,
) -> halvik_status_t {
    guard(|| {
        let count = place(count, "count")?;
        get(module).map(|module| *count = module.functions.len())
    })
}

/// Gets the name of one of them. The module's handle owns the text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_module_function_name(
    module: *const halvik_module_t,
    index: usize,
    name: *mut *const c_char,
) -> halvik_status_t {
    guard(|| {
        let name = place(name, "name")?;
        nth(&get(module)?.functions, index, "function").map(|found| *name = found.as_ptr())
    })
}
