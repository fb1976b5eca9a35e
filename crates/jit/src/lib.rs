//! Compiles a compute shader, as [`naga`] IR, to vectorised machine code for this processor.
//!
//! **This crate is internal to Halvik.** Anything in it may change in any release.
//!
//! The invocations of a workgroup run in *gangs*, usually of 16: each is a lane of a few 128-bit
//! vectors, and a mask says which lanes are running. The passes, in order:
//!
//! | Module | Its job |
//! |---|---|
//! | `lower` | Inlines calls and takes values apart into scalars, giving the structured SSA of `ir` |
//! | `prune` | Drops unused work and fuses multiplies with adds |
//! | `analysis` | Finds the `shape` of each value across a gang, and where lanes part ways |
//! | `width` | Chooses the lanes of a gang from what those three find |
//! | `emit` | Writes Cranelift IR: scalars where the shape allows, vectors elsewhere |
//! | `tidy` | Shares equal instructions and takes invariant ones out of loops |
//! | `code` | Maps the machine code and calls it |
//!
//! A kernel isn't trusted. It can't trap, and it can't touch memory outside its bindings and its
//! own variables. What the compiler doesn't support, [`Kernel::compile`] refuses by name.
//!
//! ```
//! use halvik_jit::{Binding, Dispatch, Kernel};
//! use naga::valid::{Capabilities, ValidationFlags, Validator};
//!
//! let module = naga::front::wgsl::parse_str(
//!     "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
//!      @compute @workgroup_size(64)
//!      fn main(@builtin(global_invocation_id) id: vec3u) { data[id.x] = id.x * id.x; }",
//! )?;
//! let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module)?;
//! let kernel = Kernel::compile(&module, &info)?;
//!
//! let mut data = [0u32; 5];
//! let bindings = [Binding::new(data.as_mut_ptr().cast(), size_of_val(&data))];
//! // SAFETY: `data` is writable, and nothing else uses it during the call.
//! unsafe { kernel.run(&Dispatch::new(&bindings, &[], [1, 1, 1]), 0..1)? };
//! assert_eq!(data, [0, 1, 4, 9, 16]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![deny(unsafe_code)]

mod analysis;
mod builder;
#[allow(unsafe_code)]
mod code;
mod compile;
mod emit;
mod ir;
mod lower;
mod prune;
mod shape;
mod tidy;
mod width;

pub use code::{Binding, Dispatch, Kernel};

/// The invocations of a subgroup, for every kernel that can tell.
pub const SUBGROUP_SIZE: u32 = ir::MAX_LANES as u32;

/// The most invocations of a workgroup.
pub const MAX_INVOCATIONS: u32 = 1024;
