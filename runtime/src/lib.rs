//! Runs the `.vmfb` modules that `iree-compile` emits, and WGSL kernels, on any device.
//!
//! ```no_run
//! use halvik::{Context, Module, Tensor};
//!
//! let module = Module::open("model.vmfb")?;
//! let device = halvik::best_device(&halvik::drivers(), &module)?;
//! let context = Context::new(&module, &device)?;
//! let input = Tensor::from_slice(&device, &[2, 2], &[1.0_f32, 2.0, 3.0, 4.0])?;
//! let results = context.function("main")?.call(&[input.into()])?;
//! println!("{:?}", results[0].as_tensor()?.to_vec::<f32>()?);
//! # Ok::<(), halvik::Error>(())
//! ```
//!
//! - [`drivers`] gives the [`Registry`] that opens a [`Device`] by name and loads plugins.
//! - A [`Context`] is a [`Module`] set up on its devices; its [`Function`]s take and return
//!   [`Value`]s.
//! - A [`Tensor`] lives on a device. An [`Array`] lives on the host, and reads and writes text and
//!   `.npy` files.
//! - A [`Kernel`] is your own WGSL, dispatched on tensors.
//! - [`parameters`] holds the weights that a program loads by name.
//! - [`hal`] is the layer below: buffers, command buffers, semaphores and queues.
//!
//! # Trust
//!
//! A module for the CPU holds native code, and is as trusted as a shared library; so is a plugin.
//! Bytecode, WGSL and arrays are not trusted: they are verified or bounds-checked.

#![forbid(unsafe_code)]

mod array;
pub mod channel;
mod check_module;
mod context;
mod drivers;
mod function;
mod hal_module;
mod imports;
mod kernel;
pub mod parameters;
mod requirements;
mod survey;
mod tensor;
mod value;

pub use array::{Array, Element, Tolerance};
pub use context::{Context, ContextBuilder};
pub use drivers::{best_device, best_device_for_format, best_devices, drivers};
pub use function::{Function, entry_points};
pub use halvik_hal as hal;
pub use halvik_hal::{Device, ElementType};
pub use halvik_loader::{DeviceUri, Origin, Registered, Registry};
pub use halvik_status::{Code, Error, Result};
pub use halvik_vm as vm;
pub use halvik_vm::{Module, ValueType};
pub use imports::check_imports;
pub use kernel::{Kernel, KernelBuilder};
pub use requirements::{Requirements, Target};
pub use survey::declaration;
pub use tensor::Tensor;
pub use value::Value;
