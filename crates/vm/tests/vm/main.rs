//! The VM's tests, in one program so that they link once.

mod allocations;
mod contexts;
mod damage;
mod faults;
mod files;
mod natives;
mod opcodes;
mod tools;
mod verifier;
