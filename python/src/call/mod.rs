//! A call from Python: packing its arguments, running it, and wrapping its results.

mod form;
mod invoker;
mod names;
mod pack;
mod unpack;

pub use invoker::FunctionInvoker;
pub use pack::Packer;
