//! What can be learnt of a module with no device.

pub(crate) mod dry_run;
pub(crate) mod half_floats;
pub(crate) mod requests;
