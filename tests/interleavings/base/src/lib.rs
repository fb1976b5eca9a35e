//! `halvik-base`, with its locks built again on the model's standard library.

pub use real::*;

#[path = "../../../../crates/base/src/fork/mod.rs"]
pub mod fork;

pub mod parallel {
    pub fn cores() -> usize {
        2
    }
}
