//! Finds the MPI library that goes with the process and its launcher.

#![allow(unsafe_code)]

use std::env;
use std::path::{Path, PathBuf};

use halvik_base::{Result, bail};
use libloading::Library;

use crate::abi::{Implementation, has_mpi};
use crate::launch::{Family, Launch};
use crate::processes::Launcher;

const VARIABLE: &str = "HALVIK_MPI_LIBRARY";
const SEARCH_PATH: &str =
    if cfg!(target_os = "macos") { "DYLD_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };

/// Each library's name and major version. Debian calls MPICH's `libmpich`.
const NAMES: [(&str, u32, Option<Family>); 4] = [
    ("mpi", 40, Some(Family::OpenMpi)),
    ("mpi", 12, Some(Family::Mpich)),
    ("mpich", 12, Some(Family::Mpich)),
    ("mpi_abi", 1, None),
];

fn file_name(name: &str, version: u32) -> PathBuf {
    match cfg!(target_os = "macos") {
        true => format!("lib{name}.{version}.dylib").into(),
        false => format!("lib{name}.so.{version}").into(),
    }
}

/// The library that the process has already. Two can't share a launcher, so this comes first.
pub(crate) fn loaded() -> Result<Option<Implementation>> {
    let by_name = NAMES.iter().map(|&(name, version, _)| Some(file_name(name, version)));
    // The program comes first. If it is linked with Open MPI, it has its own copies of the
    // predefined objects, and the library's are unused.
    let mut open = [None].into_iter().chain(by_name).filter_map(|it| if_loaded(it.as_deref()));
    let found = open.find(has_mpi).map(Implementation::of).transpose();
    found.map_err(|error| error.context("can't use the MPI library that the process has loaded"))
}

/// Loads the library that the user names, or else the launcher's.
pub(crate) fn load(launch: &Launch, launcher: Option<&Launcher>) -> Result<Implementation> {
    if cfg!(not(unix)) {
        bail!(Unimplemented, "the process was started as {launch}, but MPI needs Linux or macOS")
    }
    let implementation = |path: &Path, opened: Result<Library>| {
        tracing::info!(?path, "loading MPI");
        let found = opened.and_then(Implementation::of);
        found.map_err(|error| error.context(format_args!("can't use {} for MPI", path.display())))
    };
    if let Some(path) = env::var_os(VARIABLE).filter(|it| !it.is_empty()).map(PathBuf::from) {
        return implementation(&path, open(&path)).map_err(|error| error.context(VARIABLE));
    }

    let suits = |family: Option<Family>| family.is_some() && launch.family.or(family) == family;
    let names = NAMES.iter().filter(|it| suits(it.2));
    let names: Vec<_> = names.map(|&(name, version, _)| file_name(name, version)).collect();
    let mut folders = folders_in(SEARCH_PATH);
    let program = launcher.map(Launcher::program).or_else(mpiexec_on_path);
    if let Some(prefix) = program.as_deref().and_then(|it| it.parent()?.parent()) {
        folders.extend(["lib", "lib64"].map(|it| prefix.join(it)));
    }
    let mut paths = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    if let Some(path) = paths.find(|it| it.is_file()) {
        return implementation(&path, open(&path));
    }
    if let Some((name, library)) = names.iter().find_map(|it| Some((it, open(it).ok()?))) {
        return implementation(name, Ok(library));
    }
    let names: Vec<_> = names.iter().map(|it| it.display().to_string()).collect();
    bail!(
        Unavailable,
        "the process was started as {launch}, but {}'s library ({}) is not on {SEARCH_PATH}, beside \
         the launcher or in the system's folders; name it in {VARIABLE}, or set HALVIK_MPI=off to \
         run each process alone",
        launch.family.map_or("MPI".into(), |it| it.to_string()),
        names.join(" or ")
    )
}

/// The folders of a search path, apart from the working one that an empty entry stands for.
fn folders_in(variable: &str) -> Vec<PathBuf> {
    let all = env::var_os(variable).unwrap_or_default();
    env::split_paths(&all).filter(|it| !it.as_os_str().is_empty()).collect()
}

fn mpiexec_on_path() -> Option<PathBuf> {
    folders_in("PATH").iter().find_map(|folder| folder.join("mpiexec").canonicalize().ok())
}

/// The library of this name if it is loaded, or with no name, the program's own scope.
#[cfg(unix)]
fn if_loaded(name: Option<&Path>) -> Option<Library> {
    use libloading::os::unix;
    let Some(name) = name else { return Some(unix::Library::this().into()) };
    // SAFETY: nothing is loaded, so no code runs.
    unsafe { unix::Library::open(Some(name), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }
        .ok()
        .map(Into::into)
}

/// Its symbols are global, since Open MPI's components and other users of MPI look there.
#[cfg(unix)]
fn open(path: &Path) -> Result<Library> {
    use std::error::Error;
    let flags = libc::RTLD_NOW | libc::RTLD_GLOBAL;
    // SAFETY: the system's MPI is trusted as any of its libraries is.
    let opened = unsafe { libloading::os::unix::Library::open(Some(path), flags) };
    opened
        .map(Into::into)
        .map_err(|it| halvik_base::error!(Unavailable, "{}", it.source().unwrap_or(&it)))
}

#[cfg(not(unix))]
fn if_loaded(_: Option<&Path>) -> Option<Library> {
    None
}

#[cfg(not(unix))]
fn open(_: &Path) -> Result<Library> {
    bail!(Unimplemented, "this system has no `dlopen`")
}
