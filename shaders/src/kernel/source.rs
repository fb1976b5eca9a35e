//! An executable as it is given, and the limits on any.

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

/// An executable to load.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Source<'a> {
    /// One of [`FORMATS`](crate::FORMATS).
    pub format: &'a str,
    /// The contents, at any alignment.
    pub data: &'a [u8],
    /// SPIR-V only: `constants[n]` is the value of the specialisation constant with id `n`.
    pub constants: &'a [u32],
    /// What to call it in errors, such as a file name. May be empty.
    pub label: &'a str,
    /// WGSL only: values of `override` declarations, as text, each under its name or its `@id`.
    pub overrides: &'a [(String, String)],
}

impl<'a> Source<'a> {
    /// A source with no constants, label or overrides.
    pub fn new(format: &'a str, data: &'a [u8]) -> Self {
        Self { format, data, constants: &[], label: "", overrides: &[] }
    }
}
