//! A stand-in for `libcuda.so`, with two GPUs. It is stricter than the real one:
//!
//! - Device memory has addresses at which the host faults, and no address is used twice.
//! - Work runs only when something waits for it, and then only what that wait covers.
//! - Contexts, ranges, alignments and lifetimes are checked. A broken rule is a *violation*, which
//!   is printed and logged. So is anything that is left when a context is released.
//! - Any call can be made to fail, or to do nothing.
//!
//! **It can't run PTX.** It logs each launch, and that is all, except that the conformance suite's
//! kernels have `twins` that run on the host.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `CUDA_STAND_IN_LOG` | A file that gets a line of JSON for each launch, violation and fault |
//! | `CUDA_STAND_IN_FAIL` | `CALL:SKIPPED:STATUS`, as for `stand_in_fail` |
//! | `CUDA_STAND_IN_CAPABILITY` | The compute capability, times ten. The default is 86. |

#![cfg(all(target_os = "linux", target_pointer_width = "64"))]

mod api;
mod kernels;
mod memory;
mod state;
mod status;
mod streams;
mod twins;
