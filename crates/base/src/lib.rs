//! The few things that several of Halvik's crates need, and that no kept crate gives.
//!
//! **This crate is internal to Halvik.** Anything in it may change in any release.

#![deny(unsafe_code)]

pub mod positional;
mod snapshot;
mod weak_table;

pub use snapshot::{FileVersion, Reader, Snapshot, same_bytes};
pub use weak_table::WeakTable;
