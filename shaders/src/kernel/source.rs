//! An executable as it is given, and the limits on any.

/// Its `constants` are SPIR-V's specialisation constants, by id. Its `overrides` are values for
/// WGSL's `override` declarations, each under its name or its `@id`.
pub use halvik_driver_api::ExecutableSource as Source;

/// The most bytes in an executable. The largest in the models that were measured has 21 KiB.
pub(crate) const MAX_BYTES: usize = 64 << 20;
/// The most kernels in an executable.
pub(crate) const MAX_KERNELS: usize = 16384;
/// The most bindings of a kernel.
pub(crate) const MAX_BINDINGS: usize = 256;
/// The most 32-bit constants of a kernel.
pub(crate) const MAX_CONSTANTS: u32 = 1024;
/// The deepest nesting of branches and loops, which every later stage walks by recursion.
pub(crate) const MAX_NESTING: usize = 256;
