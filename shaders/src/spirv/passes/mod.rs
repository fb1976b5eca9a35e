//! The rewrites of a SPIR-V module, one to a file. Each leaves a valid module valid.

mod isolate;
mod push_constants;
mod slots;
mod specialise;
mod workgroup_base;

pub(super) use isolate::{isolate, prune};
pub(super) use push_constants::push_constants;
pub(super) use slots::slots;
pub(super) use specialise::specialise;
pub(super) use workgroup_base::workgroup_base;
