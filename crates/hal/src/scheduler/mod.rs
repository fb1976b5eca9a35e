//! Holds each operation until its waits are met, runs it, and signals its end.

mod operation;
mod work;

pub(crate) use operation::{enqueue, launch};
pub(crate) use work::Work;
