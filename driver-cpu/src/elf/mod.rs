//! The `embedded-elf-*` executables of `iree-compile`: shared objects that need no system loader.
//! Those of `system-elf-*` have the same tables and kernels, and `system` opens them.
//!
//! Every offset in the file is checked, so damaged headers are an error. The machine code can't
//! be checked, and is trusted.

mod abi;
mod access;
mod dynamic;
mod embedded_plugin;
mod fat;
mod file;
mod image;
mod import_table;
mod library;
mod machine;
#[cfg(target_os = "linux")]
mod system;
mod tables;

pub(crate) use embedded_plugin::EmbeddedPlugin;
pub(crate) use import_table::ImportTable;
pub(crate) use library::Library;

/// The formats of the executables for this processor and system, if the compiler has any that we load.
pub(crate) fn native_formats() -> impl Iterator<Item = &'static str> {
    let system = machine::HOST.filter(|_| cfg!(target_os = "linux")).map(|it| it.system_format);
    machine::HOST.map(|machine| machine.format).into_iter().chain(system)
}
