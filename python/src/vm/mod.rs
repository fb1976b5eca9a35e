//! Modules, contexts, and the values that programs take and return.

#[allow(unsafe_code)]
mod buffer;
mod callbacks;
mod context;
mod list;
mod module;
mod values;

pub use buffer::VmBuffer;
pub use context::{Linked, VmContext, VmInstance};
pub use list::VmVariantList;
pub use module::{
    Kind, VmFunction, VmModule, hal_module, misalignment, parameters_module, python_module,
};
pub use values::{lower, lower_settled};
