//! Weights that a module loads by name.

use std::ffi::{c_char, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError};

use halvik::parameters::{Entry, Index, Mode};

use crate::handles::{Object, get};
use crate::pointers::{self, create, items, optional_text, text};
use crate::status::{guard, halvik_status_t};

/// Weights by name, from files or memory.
pub struct halvik_parameters_t(Mutex<Index>);

impl Object for halvik_parameters_t {
    const KIND: &str = "set of parameters";
}

impl halvik_parameters_t {
    pub(crate) fn index(&self) -> MutexGuard<'_, Index> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Makes an empty set. The caller owns *out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_parameters_create(
    out: *mut *mut halvik_parameters_t,
) -> halvik_status_t {
    guard(|| create(out, || Ok(halvik_parameters_t(Mutex::default()))))
}

/// Adds those of an IRPA, GGUF or safetensors file, or of a safetensors index. A key that the set
/// has already stays as it is. `mode` is "copy" (or null), "mmap", "preload", "file", "file_async"
/// or "writable". With "copy", a context copies what it needs as it is made, and the file may then
/// change or go. "mmap" trusts that it doesn't. The arguments are borrowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_parameters_load(
    parameters: *mut halvik_parameters_t,
    path: *const c_char,
    mode: *const c_char,
) -> halvik_status_t {
    guard(|| {
        let mode = optional_text(mode, "mode")?.map_or(Ok(Mode::default()), str::parse)?;
        get(parameters)?.index().load(pointers::path(path)?, mode)
    })
}

/// Adds one whose key is new. The key and the bytes are copied now.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_parameters_add(
    parameters: *mut halvik_parameters_t,
    key: *const c_char,
    data: *const c_void,
    size: usize,
) -> halvik_status_t {
    guard(|| {
        let (parameters, key) = (get(parameters)?, text(key, "key")?);
        parameters.index().add(Entry::from_slice(key, items(data.cast(), size, "data")?)?)
    })
}

/// Writes them as an IRPA archive. A failure leaves an old file whole. The arguments are borrowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_parameters_save(
    parameters: *const halvik_parameters_t,
    path: *const c_char,
) -> halvik_status_t {
    guard(|| get(parameters)?.index().save(pointers::path(path)?))
}
