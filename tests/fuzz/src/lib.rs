//! What the fuzz targets share: a bound on allocations, a mutator, and the checks on weight files.

mod allocator;
mod mutate;
mod weights;

pub use allocator::Capped;
pub use mutate::{mutate_in_place, mutate_words};
pub use weights::check_weights;

/// Fails on an error that says nothing, or that could steer a terminal.
pub fn check_error(error: &halvik::Error) {
    assert!(!error.message().is_empty());
    assert!(!error.message().contains(|c: char| c.is_control() && c != '\n'), "{error:?}");
}
