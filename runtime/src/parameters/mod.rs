//! Weights that a program loads by name, from IRPA, GGUF and safetensors files or from memory.
//!
//! ```no_run
//! use halvik::parameters::{Index, Mode};
//! # let module = halvik::Module::open("model.vmfb")?;
//! # let device = halvik::drivers().open("local-task")?;
//!
//! let weights = Index::open("model.safetensors", Mode::default())?;
//! let builder = halvik::Context::builder().device(&device).module(&module);
//! let context = builder.parameters("model", weights).build()?;
//! # Ok::<(), halvik::Error>(())
//! ```
//!
//! A context copies what it needs as it is made, and contexts share equal copies. Where a device's
//! memory is the host's, a constant that lies in [memory](Entry::memory) at an address that 64
//! divides is used in place.

mod fit;
mod module;
mod recall;
mod scopes;
#[cfg(all(test, feature = "cpu"))]
mod tests;
mod transfer;

pub use halvik_params::{Entry, FileHandle, Index, Mode, Storage, TensorType};
pub(crate) use module::{MODULE, Parameters, add};
#[doc(hidden)]
pub use recall::{Content, Weight};
pub use scopes::Provider;
pub(crate) use scopes::Scopes;

pub use crate::analysis::dry_run::{Needed, needed_by};
