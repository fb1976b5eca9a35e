//! The safe host side of every driver.
//!
//! A [`Driver`] opens a [`Device`], whose [`Allocator`] makes [`Buffer`]s and whose [`Queue`] runs
//! transfers and [`CommandBuffer`]s. All validation happens here, and drivers rely on it.
//!
//! # Ordering
//!
//! Queue operations are ordered by [`Semaphore`]s and by nothing else. Each takes a [`Fence`] to
//! wait for and one to signal. The host holds an operation until its waits are met, so submitting
//! never waits for a semaphore, a held operation never delays a ready one, and any device can wait
//! for any other. A failure is sticky, keeps its first cause, and reaches everything downstream.
//!
//! An operation that is refused returns an error and touches no semaphore. One that is accepted
//! ends by signalling its fence or by failing it. Accesses to the same bytes that no semaphore or
//! barrier orders, one of them a write, are a race, and leave those bytes unspecified.
//!
//! A thread that queues work faster than it runs is held up until the device has caught up, so the
//! queue's memory is bounded. Work that waits for a signal of the host never holds a thread up.
//!
//! # Lifetimes
//!
//! Work keeps what it uses alive, so no order of drops is wrong. Dropping the last handle to a
//! [`Device`] lets running work finish and cancels work that is still blocked.
//!
//! # Layout
//!
//! Each layer uses only those before it. What it needs of a later one is a small trait of its own.
//!
//! 1. `affinity`, and `worklist`: the loop in which a thread runs the work that it has released.
//! 2. `table`: the calls into a driver and back.
//! 3. `sync`: semaphores, fences, and the threads that wait for them.
//! 4. `host`: host memory, file I/O on it, and shadow copies of a device's memory.
//! 5. `profile`: when work ran.
//! 6. `device`: an open device's state: its pool, its unfinished operations, its executables.
//! 7. `memory`: blocks of a device's memory, and the buffers over them.
//! 8. `commands`: validating and recording commands, and binding them to memory.
//! 9. `scheduler`: holding an operation until its waits are met, running it, and signalling.
//! 10. `transfer`: what moves bytes by queueing commands of its own.
//! 11. `api`: the handles through which a program makes buffers and queues work.

mod affinity;
mod api;
mod commands;
mod device;
mod host;
mod memory;
mod profile;
mod scheduler;
mod sync;
mod table;
mod transfer;
mod worklist;

pub use affinity::QueueAffinity;
pub use api::{Allocator, CommandBuffer, CommandBufferMode, Device, DevicePointer, Queue};
pub use commands::{BufferRef, Workgroups};
pub use device::{Executable, Kernel, MemoryCounters, Statistics};
pub use halvik_base::{Code, Error, Result};
pub use halvik_driver_api::{
    BindingAccess, BindingInfo, DeviceInfo, DeviceKind, DeviceListing, ExecutableSource, Features,
    HostMemory, KernelInfo, MemoryKind, Plugin, Stream,
};
pub use host::{HostBytes, WHOLE_BUFFER};
pub use memory::{
    Buffer, BufferCompatibility, BufferParams, BufferUsage, BufferView, ElementKind, ElementType,
    MemoryAccess, MemoryType,
};
pub use profile::{KernelTime, Profile, ProfileMode};
pub use sync::{Fence, FenceFuture, Semaphore, Timeout};
pub use table::Driver;
pub use transfer::{File, Mapping, MappingMode};
#[doc(hidden)]
pub use {
    device::backlog::interruptible, memory::CopyWhen, memory::WeakBuffer, sync::HostThreads,
    transfer::ReadAhead,
};
