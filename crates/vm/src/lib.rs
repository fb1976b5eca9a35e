//! Reads, verifies and interprets the bytecode of IREE's `.vmfb` modules. It knows nothing of
//! devices: those reach a program through a [`NativeModule`].
//!
//! - A [`Module`] is a loaded file. Loading verifies every function and decodes it into a compact
//!   form; it leaves the constants untouched. A module is immutable and shared between threads.
//! - A [`Value`] is a number or a [`Ref`] to an [`Object`]. [`Buffer`] and [`List`] are the VM's
//!   own objects; other crates define theirs.
//!
//! ```
//! let counter = halvik_vm::NativeModule::<i64>::builder("counter", 0)
//!     .function("add", "0I_I", |total, call| {
//!         *total += call.i64();
//!         call.push(*total);
//!         Ok(())
//!     })
//!     .build()?;
//! assert_eq!(counter.exports()[0].name(), "add");
//! # Ok::<(), halvik_base::Error>(())
//! ```
//!
//! Modules are linked and called through the crate `halvik`, which has this one as `halvik::vm`.
//!
//! # Trust
//!
//! Bytecode is not trusted. Whatever a file holds, loading and running it gives a result or an
//! error: the only `unsafe` in this crate maps the file, reaches a buffer's bytes after a check of
//! bounds, and takes the address of a closure's code. A loop that never ends stops when its call is
//! cancelled or passes its deadline. [`limits`] bounds the size of each thing that a program makes,
//! though not how many it makes.
//!
//! # Yields
//!
//! A native function that has to wait blocks its thread, so a call always runs to its end and
//! `vm.yield` is an ordinary branch.

#![deny(unsafe_code)]

mod buffer;
mod bytes;
mod call;
mod context;
mod interpreter;
mod interrupt;
mod isa;
pub mod limits;
mod link;
mod list;
mod module;
mod native;
mod object;
mod scalar;
mod signature;
mod text;
mod value;

pub use buffer::Buffer;
#[doc(hidden)]
pub use buffer::{Mappable, Word};
#[doc(hidden)]
pub use bytes::SharedBytes;
pub use call::Call;
pub use context::{Context, Function};
#[doc(hidden)]
pub use interrupt::Canceller;
pub use list::List;
#[doc(hidden)]
pub use module::sniff;
pub use module::{Attributes, Dependency, Export, Import, Module};
pub use native::{NativeModule, NativeModuleBuilder};
pub use object::{Object, Ref};
pub use signature::{Parameter, Signature};
pub use value::{Value, ValueType};
