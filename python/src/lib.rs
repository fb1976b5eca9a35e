//! `halvik._native`: the classes of the Python package that hold Rust objects, and everything on
//! the path of a call. What is neither is in Python, in `../halvik`.
//!
//! Four rules keep the interpreter safe:
//!
//! - Whatever may block or run a kernel goes through `interpreter::blocking`.
//! - A call into Python that may release the GIL goes through `interpreter::call_python`.
//! - No lock that Python code could want is held while Python code runs.
//! - A driver's thread never takes the GIL. Python's memory is in an `interpreter::Owner` so that
//!   any thread can let go of it.
//!
//! `interpreter/`, `error` and `object` come first. On them stand `array/` and `hal/`, then `vm/`,
//! `call/` and `parameters/`, and last `compile`, `load`, `pjrt` and `sending`.

#![deny(unsafe_code)]

mod array;
mod call;
mod compile;
mod drivers;
mod error;
mod hal;
mod interpreter;
mod kernel;
mod load;
mod mpi;
mod object;
mod parameters;
mod pjrt;
mod sending;
mod vm;

use pyo3::prelude::*;

/// The native part of Halvik. Import its names from `halvik`.
#[pymodule(gil_used = true)]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        array::{
            DeviceArrayBase, copy_to_device, dtype_of, element_type_of, import_dlpack,
            prepare_calls,
        },
        call::FunctionInvoker,
        compile::{Compiler, best_device, is_source, save_module, wgsl_to_spirv},
        drivers::{add_plugin, driver_names, list_devices, open_device},
        hal::{
            HalAllocator, HalBuffer, HalBufferView, HalCommandBuffer, HalDevice, HalFence,
            HalSemaphore, MappedMemory, Notifier, Watch,
        },
        interpreter::{Memory, at_exit, set_main_thread},
        kernel::KernelBase,
        load::load_context,
        mpi::mpi_world,
        object::{VmObject, VmRef},
        parameters::{FileHandle, ParameterIndex, ParameterIndexEntry, ParameterProvider},
        pjrt::{pjrt_configure, pjrt_finish, pjrt_table},
        sending::{kind_of, link_again, links_of, module_of, open_program},
        vm::{
            VmBuffer, VmContext, VmFunction, VmInstance, VmModule, VmVariantList, hal_module,
            parameters_module, python_module,
        },
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `halvik` program, whose command is `program`, and returns its exit status.
    #[pyfunction]
    fn run_program(
        py: Python<'_>,
        program: Vec<OsString>,
        interpreter: crate::compile::Interpreter,
        args: Vec<OsString>,
    ) -> u8 {
        py.detach(|| halvik_cli::main(&program, Some(&interpreter.into()), args))
    }
}
