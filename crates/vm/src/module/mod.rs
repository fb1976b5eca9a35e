//! A loaded bytecode module.

mod container;
mod locations;
mod program;
mod reflection;
pub mod sniff;

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use halvik_base::Snapshot;
use halvik_base::{Result, ensure, error};

pub(crate) use self::program::{Definition, Program};
pub use self::reflection::{Attributes, Dependency, Export, Import};
use crate::SharedBytes;
use crate::isa::{self, Callee};

/// A verified `.vmfb` module. It is cheap to clone, and serves any number of contexts.
///
/// Unprintable characters in the names that it gives are written as escapes. Attributes are unchanged.
#[derive(Clone)]
pub struct Module {
    program: Arc<Program>,
    is_trusted: bool,
}

impl Module {
    /// Reads and verifies a file. Nothing that happens to the file afterwards reaches the module.
    /// Modules with the same bytes share one copy of them.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_file(path.as_ref(), |file, length, name| {
            // So that a large file of another kind is refused before it is read.
            container::Container::check_start(file, length, name)?;
            Snapshot::of_file(file).map(SharedBytes::of_snapshot)
        })
    }

    /// Maps and verifies a file, whose constants are then not read until something uses them.
    ///
    /// This trusts that nothing writes to the file or shortens it while the module or one of its
    /// constants lives. Renaming another file over it is fine.
    pub fn map(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_file(path.as_ref(), |file, _, _| Ok(SharedBytes::map(file)?))
    }

    /// Verifies a module that is in memory, at any alignment, and keeps `bytes` without a copy.
    /// They are never written.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self> {
        Self::from_shared(SharedBytes::new(bytes))
    }

    /// Verifies a copy of a module that is in memory.
    pub fn from_slice(bytes: &[u8]) -> Result<Self> {
        Self::from_shared(SharedBytes::of_snapshot(Snapshot::of_memory("", bytes)?))
    }

    /// Verifies a module in bytes that may be another module's own.
    #[doc(hidden)]
    pub fn from_shared(bytes: SharedBytes) -> Result<Self> {
        Self::load(bytes, "model.mlir")
    }

    fn from_file(path: &Path, read: fn(&File, u64, &str) -> Result<SharedBytes>) -> Result<Self> {
        let name = crate::text::printable(path.as_os_str().as_encoded_bytes());
        let load = || match regular_length(path)? {
            0 => Self::load(SharedBytes::new([]), &name),
            length => Self::load(read(&File::open(path)?, length, &name)?, &name),
        };
        load().map_err(|error| error.context(&name))
    }

    /// `source` is the file's name in the command that an error suggests for compiling it.
    fn load(bytes: SharedBytes, source: &str) -> Result<Self> {
        let program = Arc::new(Program::read(container::Container::open(bytes, source)?)?);
        Ok(Self { program, is_trusted: true })
    }

    /// The same module, to be run with no native code and no unchecked SPIR-V. A context that has
    /// it runs only kernels whose every access is checked, or is refused.
    #[must_use]
    pub fn untrusted(self) -> Self {
        Self { is_trusted: false, ..self }
    }

    /// Whether its native code may run, as it may unless it is [`untrusted`](Self::untrusted).
    pub fn is_trusted(&self) -> bool {
        self.is_trusted
    }

    /// Whether an export other than its initialiser can reach an import that `is_wanted` picks.
    #[doc(hidden)]
    pub fn calls_after_init(&self, is_wanted: impl Fn(&Import) -> bool) -> bool {
        let exports = self.exports().iter().filter(|export| export.name() != "__init");
        let mut pending: Vec<_> = exports.map(Export::function).collect();
        let mut seen = vec![false; self.program.bodies.len()];
        while let Some(function) = pending.pop() {
            if std::mem::replace(&mut seen[function], true) {
                continue;
            }
            for site in &self.program.bodies[function].calls {
                match site.callee {
                    Callee::Internal(callee) => pending.push(callee),
                    Callee::Import(import) if is_wanted(&self.imports()[import]) => return true,
                    Callee::Import(_) => {}
                }
            }
        }
        false
    }

    /// Which buffers one of its exports may write, of the list that is its ref argument `list`: a
    /// bit for each, of which the last stands for all from there on.
    #[doc(hidden)]
    pub fn written_elements(&self, export: &Export, list: usize) -> u64 {
        isa::written_elements(&self.program.bodies[export.function()], list)
    }

    /// The name that other modules put before a function's.
    pub fn name(&self) -> &str {
        &self.program.name
    }

    /// The version that other modules check.
    pub fn version(&self) -> u32 {
        self.program.version
    }

    /// The major and minor version of the bytecode format.
    pub fn bytecode_version(&self) -> (u16, u16) {
        self.program.bytecode_version
    }

    /// The module's own attributes.
    pub fn attributes(&self) -> &Attributes {
        &self.program.attributes
    }

    /// The modules that must, or may, be in a context before this one.
    pub fn dependencies(&self) -> &[Dependency] {
        &self.program.dependencies
    }

    /// The functions of other modules that this one calls.
    pub fn imports(&self) -> &[Import] {
        &self.program.imports
    }

    /// The functions that can be called from outside, `__init` and `__deinit` among them.
    pub fn exports(&self) -> &[Export] {
        &self.program.exports
    }

    /// The exported function of this name.
    pub fn export(&self, name: &str) -> Option<&Export> {
        self.exports().iter().find(|export| export.name() == name)
    }

    /// The constants: strings, executables and weights. Asking for a length reads no page.
    #[doc(hidden)]
    pub fn rodata(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.program.rodata.iter().map(|bytes| &**bytes)
    }

    /// The text that is written into its instructions, such as the messages that it can fail with.
    #[doc(hidden)]
    pub fn messages(&self) -> impl Iterator<Item = &[u8]> {
        self.program.bodies.iter().flat_map(|body| &body.texts).map(|text| &**text)
    }

    /// The whole file.
    #[doc(hidden)]
    pub fn bytes(&self) -> &SharedBytes {
        &self.program.container.file
    }

    /// The size of all the functions' bytecode, in bytes.
    #[doc(hidden)]
    pub fn bytecode_size(&self) -> usize {
        self.program.functions.iter().map(|function| function.code.len()).sum()
    }

    /// The bytecode of each function.
    #[doc(hidden)]
    pub fn bytecode(&self) -> impl Iterator<Item = &[u8]> {
        self.program.functions.iter().map(|function| &*function.code)
    }

    /// The bytecode as text for people to read.
    pub fn disassemble(&self) -> impl fmt::Display + '_ {
        fmt::from_fn(|f| isa::disassemble(&self.program, f))
    }

    pub(crate) fn program(&self) -> &Program {
        &self.program
    }
}

fn regular_length(path: &Path) -> Result<u64> {
    let metadata = fs::metadata(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => error!(NotFound, "there is no such file"),
        _ => error.into(),
    })?;
    // Checked before the file is opened, because opening a pipe can block for ever.
    let found = if metadata.is_dir() { "a directory" } else { "a pipe or a device" };
    ensure!(
        metadata.is_file(),
        InvalidArgument,
        "expected a compiled module (.vmfb), found {found}"
    );
    Ok(metadata.len())
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module({}, version {})", self.name(), self.version())
    }
}
