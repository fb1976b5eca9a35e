//! Kernels that were linked as a library of the system's, and that its own loader opens, so that a
//! debugger or a profiler knows their names and lines.

use std::io::Write;
use std::path::PathBuf;

use halvik_driver_api::{Result, error};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LOCAL, RTLD_NOW};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol};

use super::file::damaged;

/// IREE's name for it. A profiler reads symbols once the process has ended, so it needs the file.
const KEEP_FILES: &str = "IREE_PRESERVE_DYLIB_TEMP_FILES";

/// An open library.
pub(super) struct SystemLibrary {
    /// The address that its segments' places are counted from.
    pub(super) base: *const u8,
    _libraries: (Library, Option<Library>),
}

// SAFETY: the pointer is into the library, which any thread may use.
unsafe impl Send for SystemLibrary {}
// SAFETY: as above.
unsafe impl Sync for SystemLibrary {}

impl SystemLibrary {
    /// Opens `data`, whose segments lie inside it, and gives the address of `export`. This runs the
    /// library's initializers.
    pub(super) fn open(data: &[u8], export: &str) -> Result<(Self, usize)> {
        let file = ElfFile64::<LittleEndian>::parse(data).map_err(damaged)?;
        let symbol =
            file.dynamic_symbols().find(|it| it.is_definition() && it.name() == Ok(export));
        let place = symbol.ok_or_else(|| damaged(format!("it doesn't export {export}")))?.address();

        let keep = std::env::var_os(KEEP_FILES).filter(|it| !it.is_empty() && it != "0");
        let folder =
            keep.clone().filter(|it| it != "1").map_or_else(std::env::temp_dir, PathBuf::from);
        let unwritten = |cause| {
            error!(Unavailable, "can't write the kernels' library in {}: {cause}", folder.display())
        };
        let mut builder = tempfile::Builder::new();
        let builder =
            builder.prefix("halvik-kernels-").suffix(".so").disable_cleanup(keep.is_some());
        let mut copy = builder.tempfile_in(&folder).map_err(unwritten)?;
        copy.write_all(data).map_err(unwritten)?;

        let unopened = |cause: libloading::Error| {
            let cause =
                std::error::Error::source(&cause).map_or(cause.to_string(), ToString::to_string);
            error!(FailedPrecondition, "the system can't load the kernels' library: {cause}")
        };
        // SAFETY: a module's native code is trusted, and so is the C library.
        unsafe {
            // The compiler leaves `expf` and its like for the process to have.
            let math = Library::open(Some("libm.so.6"), RTLD_NOW | RTLD_GLOBAL).ok();
            let library =
                Library::open(Some(copy.path()), RTLD_NOW | RTLD_LOCAL).map_err(unopened)?;
            let address = *library.get::<*const u8>(export).map_err(unopened)?;
            let base = address.wrapping_sub(place as usize);
            Ok((Self { base, _libraries: (library, math) }, address.addr()))
        }
    }
}
