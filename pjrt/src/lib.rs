//! Halvik as a [PJRT](https://openxla.org/xla/pjrt) plugin, through which JAX runs on any device.
//!
//! **This crate is internal to Halvik.** The Python package's library holds it, and exports its
//! `GetPjrtApi`.
//!
//! Each layer imports only those before it.
//!
//! 1. `abi/` has C's types, and `shape`, `event`, `options` and `queue` stand alone.
//! 2. `device` opens the devices and compiles for them, and `buffer` holds arrays on them.
//! 3. `executable` is a compiled program, and `launch` runs one.
//! 4. `calls/` has PJRT's functions, and their table.

#![deny(unsafe_code)]

#[allow(unsafe_code)]
#[macro_use]
mod abi;
mod buffer;
mod calls;
mod device;
mod event;
mod executable;
mod launch;
mod options;
mod queue;
mod shape;

pub use calls::table::{GetPjrtApi, Table};
pub use device::{Host, configure, finish};
