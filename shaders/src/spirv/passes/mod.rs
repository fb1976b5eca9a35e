//! The rewrites of a SPIR-V module, a kind to a file. After the last, `prune`, a module that
//! was valid is valid again.

mod constants;
mod extended_arithmetic;
mod isolate;
mod nan;
mod narrow_integers;
mod narrow_storage;
mod narrow_types;
mod open_arrays;
mod push_constants;
mod signed_atomics;
mod signedness;
mod slots;
mod specialise;
mod subgroup_barriers;
mod windows;
mod workgroup_base;

pub(super) use constants::{constant_operands, run_time_constants};
pub(super) use extended_arithmetic::extended_arithmetic;
pub(super) use isolate::{isolate, prune};
pub(super) use nan::{float_classes, float_comparisons, nan_min_max};
pub(super) use narrow_integers::narrow_integers;
pub(super) use narrow_types::narrow_types;
pub(super) use open_arrays::open_arrays;
pub(super) use push_constants::push_constants;
pub(super) use signed_atomics::signed_atomics;
pub(super) use signedness::{signed_modulo, signedness};
pub(super) use slots::slots;
pub(super) use specialise::specialise;
pub(super) use subgroup_barriers::subgroup_barriers;
pub(super) use windows::windows;
pub(super) use workgroup_base::workgroup_base;
