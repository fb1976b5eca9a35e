//! Messages among the ranks of an MPI job, over the system's library, which is loaded at run time.
//! It knows nothing of tensors or collectives.
//!
//! **This crate is internal to Halvik.** Anything in it may change in any release.
//!
//! Only MPI's nonblocking point-to-point calls are used, on a communicator of our own. A wait can
//! then end when its peer does, which a blocking collective's can't.
//!
//! Each module imports only those before it.
//!
//! 1. `launch` reads the launcher's variables, and `processes` finds the launcher itself.
//! 2. `abi` declares MPI's functions, and `library` finds them. `exit` hooks the process's end.
//! 3. `envelope` is what travels, and `mailbox` is the state of all messages.
//! 4. `job` waits on the mailbox and leaves it, `start` joins the job, and `group` is the interface.

#![deny(unsafe_code)]

mod abi;
mod envelope;
mod exit;
mod group;
mod job;
mod launch;
mod library;
mod mailbox;
mod processes;
mod start;

pub use group::{Group, Transfer};
pub use job::Job;
pub use launch::Launch;
pub use start::{join, report_failure};
