//! A loaded bytecode module.

mod container;
mod flatbuffer;
mod locations;
mod program;
mod reflection;
mod sniff;

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use halvik_status::{Result, ensure, error};

pub(crate) use self::program::{Definition, Program};
pub use self::reflection::{Attributes, Dependency, Export, Import};
use crate::{SharedBytes, isa};

/// A verified `.vmfb` module. It is cheap to clone, and serves any number of contexts.
///
/// Control characters in the names that it gives are written as escapes. Attributes are unchanged.
#[derive(Clone)]
pub struct Module(Arc<Program>);

impl Module {
    /// Maps and verifies a file. Its constants are not read until something uses them.
    ///
    /// As with any mapped file, nothing may write to it or shorten it while the module or one of
    /// its constants lives. Renaming another file over it is fine.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = crate::text::printable(path.as_os_str().as_encoded_bytes());
        map(path).and_then(|bytes| Self::load(bytes, &name)).map_err(|error| error.context(&name))
    }

    /// Verifies a module that is in memory, at any alignment, and keeps `bytes` without a copy.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self> {
        Self::load(SharedBytes::new(bytes), "model.mlir")
    }

    /// `source` is the file's name in the command that an error suggests for compiling it.
    fn load(bytes: SharedBytes, source: &str) -> Result<Self> {
        Ok(Self(Arc::new(Program::read(container::Container::open(bytes, source)?)?)))
    }

    /// The name that other modules put before a function's.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The version that other modules check.
    pub fn version(&self) -> u32 {
        self.0.version
    }

    /// The major and minor version of the bytecode format.
    pub fn bytecode_version(&self) -> (u16, u16) {
        self.0.bytecode_version
    }

    /// The module's own attributes.
    pub fn attributes(&self) -> &Attributes {
        &self.0.attributes
    }

    /// The modules that must, or may, be in a context before this one.
    pub fn dependencies(&self) -> &[Dependency] {
        &self.0.dependencies
    }

    /// The functions of other modules that this one calls.
    pub fn imports(&self) -> &[Import] {
        &self.0.imports
    }

    /// The functions that can be called from outside, `__init` and `__deinit` among them.
    pub fn exports(&self) -> &[Export] {
        &self.0.exports
    }

    /// The exported function of this name.
    pub fn export(&self, name: &str) -> Option<&Export> {
        self.exports().iter().find(|export| export.name() == name)
    }

    /// The constants: strings, executables and weights. Asking for a length reads no page.
    #[doc(hidden)]
    pub fn rodata(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.0.rodata.iter().map(|bytes| &**bytes)
    }

    /// The text that is written into its instructions, such as the messages that it can fail with.
    #[doc(hidden)]
    pub fn messages(&self) -> impl Iterator<Item = &[u8]> {
        self.0.bodies.iter().flat_map(|body| &body.texts).map(|text| &**text)
    }

    /// The whole file.
    #[doc(hidden)]
    pub fn bytes(&self) -> &SharedBytes {
        &self.0.container.file
    }

    /// The size of all the functions' bytecode, in bytes.
    #[doc(hidden)]
    pub fn bytecode_size(&self) -> usize {
        self.0.functions.iter().map(|function| function.code.len()).sum()
    }

    /// The bytecode as text for people to read.
    pub fn disassemble(&self) -> impl fmt::Display + '_ {
        fmt::from_fn(|f| isa::disassemble(&self.0, f))
    }

    pub(crate) fn program(&self) -> &Program {
        &self.0
    }
}

fn map(path: &Path) -> Result<SharedBytes> {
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
    if metadata.len() == 0 {
        return Ok(SharedBytes::new([]));
    }
    Ok(SharedBytes::map(&File::open(path)?)?)
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module({}, version {})", self.name(), self.version())
    }
}
