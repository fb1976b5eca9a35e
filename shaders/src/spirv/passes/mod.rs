//! The rewrites of a SPIR-V module, a kind to a file. After the last, `prune`, a module that
//! was valid is valid again.

pub(super) mod addresses;
pub(super) mod constants;
pub(super) mod extended_arithmetic;
pub(super) mod float_controls;
pub(super) mod isolate;
pub(super) mod nan;
pub(super) mod narrow_integers;
mod narrow_storage;
pub(super) mod narrow_types;
pub(super) mod open_arrays;
pub(super) mod push_constants;
pub(super) mod signed_atomics;
pub(super) mod signedness;
pub(super) mod slots;
pub(super) mod specialise;
pub(super) mod subgroup_barriers;
pub(super) mod subgroups;
pub(super) mod windows;
pub(super) mod workgroup_base;
