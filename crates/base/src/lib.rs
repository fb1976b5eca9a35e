//! The error type, and the few things that several of Halvik's crates need and no kept crate gives.
//!
//! **This crate is internal to Halvik**, apart from [`Error`], [`Code`] and [`Result`], which the
//! other crates hand on. Anything else in it may change in any release.

mod error;
mod escape;
pub mod flatbuffer;
pub mod fork;
pub mod machine_code;
pub mod parallel;
pub mod positional;
mod replace;
pub mod shared;
mod snapshot;
mod weak_table;

pub use error::{Code, Error, Result, did_you_mean};
pub use escape::{escape, escape_as_json, is_unprintable};
pub use replace::Replacement;
pub use snapshot::{FileVersion, Reader, Snapshot, same_bytes};
pub use weak_table::WeakTable;
