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

mod commands;
mod device;
mod executable;
mod memory;
mod profile;
mod queue;
mod sync;
mod table;

pub use commands::{BufferRef, CommandBuffer, CommandBufferMode, Workgroups};
pub use device::Device;
pub use executable::{Executable, Kernel};
pub use halvik_base::{Code, Error, Result};
pub use halvik_driver_api::{
    BindingAccess, BindingInfo, DeviceInfo, DeviceKind, DeviceListing, ExecutableSource, Features,
    HostMemory, KernelInfo, Plugin,
};
pub use memory::{
    Allocator, Buffer, BufferCompatibility, BufferParams, BufferUsage, BufferView, ElementKind,
    ElementType, HostBytes, Mapping, MappingMode, MemoryAccess, MemoryCounters, MemoryType,
    Statistics, WHOLE_BUFFER,
};
#[doc(hidden)]
pub use memory::{CopyWhen, WeakBuffer};
pub use profile::{KernelTime, Profile, ProfileMode};
pub use queue::{File, Queue, QueueAffinity};
#[doc(hidden)]
pub use queue::{HostThreads, interruptible};
pub use sync::{Fence, FenceFuture, Semaphore, Timeout};
pub use table::Driver;
