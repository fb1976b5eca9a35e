//! PJRT's functions, by the object that each is of. Their names are PJRT's, without its prefix.

mod buffers;
mod devices;
mod events;
mod executables;
#[allow(unsafe_code)]
pub(crate) mod table;
