//! The contract between Halvik and its drivers.
//!
//! Rust has no stable ABI, so the stable thing is a C table, [`abi`]. A driver in Rust never sees
//! it: it implements [`Driver`] and [`Device`], and calls [`export_plugin!`].
//!
//! The table's structs grow as C's do: a plugin that is built keeps working, but Rust code that
//! names all their fields has to add the new ones.
//!
//! Drivers are small because the host does the hard parts once. It validates every range and
//! dispatch, owns the semaphores, holds work until its waits are met, pools memory, and keeps what
//! work uses alive. A device allocates memory, loads executables and runs [`Submission`]s.

pub mod abi;
mod describe;
mod driver;
mod export;
mod foreign;
mod host;
mod loaded;
#[doc(hidden)]
pub mod raw;
mod submission;

pub use describe::{
    BindingAccess, BindingInfo, DeviceInfo, DeviceKind, DeviceListing, Features, KernelInfo,
};
pub use driver::{
    Device, Driver, ExecutablePluginSource, ExecutableSource, HostMemory, ImportFn, OpenRequest,
    PluginQueryFn, Wait,
};
pub use export::Plugin;
#[doc(hidden)]
pub use export::Tables;
pub use foreign::{ForeignMemory, MemoryKind, Stream};
#[doc(hidden)]
pub use halvik_base::shared;
pub use halvik_base::{Code, Error, Result, bail, ensure, error};
pub use host::Host;
pub use submission::{Command, Dispatch, DownloadTarget, Range, Submission, Workgroups};
