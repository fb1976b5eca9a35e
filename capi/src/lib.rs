//! `libhalvik`: the C API, a thin layer over the crate `halvik`.
//!
//! The public items, with their comments, become `include/halvik.h`; see `tests/header.rs`.
//!
//! # Safety
//!
//! Every function has one contract, which the header states: a pointer that is not a handle is null
//! or is valid for what the function says that it does with it. The only unsafe operations in the
//! functions are calls to the `pointers` module and to the caller's own callbacks, which rest on
//! that contract alone, so they are not marked one by one.

// The comments are plain text for the C header, not Markdown.
#![allow(rustdoc::all)]
#![allow(non_camel_case_types, unsafe_op_in_unsafe_fn, clippy::missing_safety_doc)]

#[deny(unsafe_op_in_unsafe_fn)]
mod handles;
#[deny(unsafe_op_in_unsafe_fn)]
mod pointers;

// In the header's order.
pub mod status;

pub mod device;

pub mod buffer;

pub mod semaphore;

pub mod queue;

pub mod imports;

pub mod tensor;

pub mod module;

pub mod parameters;

pub mod context;

pub mod call;

pub mod kernel;

pub mod mpi;
