//! Lists the libraries that may be plugins.

use std::env::{self, consts};
use std::path::{Path, PathBuf};

use halvik_base::{Error, Result, error};

const VARIABLE: &str = "HALVIK_DRIVER_PATH";

/// The candidates in search order, and an error for each entry of the path that can't be searched.
pub(crate) fn candidates() -> Vec<Result<PathBuf>> {
    let mut found = Vec::new();
    let entries = env::var_os(VARIABLE).unwrap_or_default();
    // To a shell an empty entry means the working directory, which is never searched.
    for entry in env::split_paths(&entries).filter(|entry| !entry.as_os_str().is_empty()) {
        if entry.is_file() {
            found.push(Ok(entry));
            continue;
        }
        match libraries_in(&entry, "") {
            Ok(libraries) => found.extend(libraries.into_iter().map(Ok)),
            Err(cause) => found.push(Err(error!(NotFound, "{VARIABLE} lists {entry:?}: {cause}"))),
        }
    }
    if let Some(folder) = env::current_exe().ok().as_deref().and_then(Path::parent) {
        let prefix = format!("{}halvik_driver_", consts::DLL_PREFIX);
        found.extend(libraries_in(folder, &prefix).into_iter().flatten().map(Ok));
    }
    found
}

fn libraries_in(folder: &Path, prefix: &str) -> Result<Vec<PathBuf>, Error> {
    let mut libraries: Vec<_> = std::fs::read_dir(folder)?
        .flatten()
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
        .filter(|it| {
            it.extension().is_some_and(|it| it.eq_ignore_ascii_case(consts::DLL_EXTENSION))
        })
        .collect();
    libraries.sort();
    Ok(libraries)
}
