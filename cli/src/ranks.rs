//! What differs when the program is one of several ranks that `mpirun` started with the same flags.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::Path;

use halvik::channel::Launch;
use halvik::{Error, Registry, Result};
use halvik_base::{FileVersion, Replacement, ensure, positional, same_bytes};
use os_str_bytes::OsStrBytesExt;

const PLACEHOLDER: &str = "{rank}";

/// This process's place, if there may be other ranks.
pub fn among_others() -> Result<Option<Launch>> {
    Ok(Launch::detect()?.filter(|it| it.count != Some(1)))
}

/// `args` with this process's rank for each `{rank}`.
pub fn substitute(args: &[OsString]) -> Result<Vec<OsString>> {
    let substitute = |arg: &OsString| {
        let (mut text, mut rest) = (OsString::new(), arg.as_os_str());
        while let Some((before, after)) = rest.split_once(PLACEHOLDER) {
            text.push(before);
            text.push(Launch::detect()?.map_or(0, |it| it.rank).to_string());
            rest = after;
        }
        text.push(rest);
        Ok(text)
    };
    args.iter().map(substitute).collect()
}

/// `uri`, unless that is just `cuda`. As in IREE, a machine's ranks then get a GPU each, in turn.
pub fn own_device(uri: &str, registry: &Registry) -> Result<String> {
    let Some(launch) = among_others()?.filter(|_| uri.eq_ignore_ascii_case("cuda")) else {
        return Ok(uri.into());
    };
    let count = registry.driver(uri)?.devices()?.len().max(1);
    Ok(format!("{uri}://{}", launch.local_rank as usize % count))
}

/// Says which rank an error is of.
pub fn blame(error: Error) -> Error {
    match among_others() {
        Ok(Some(launch)) => error.context(launch),
        _ => error,
    }
}

/// A file that other ranks may be about to write too, as it was before any of them did.
pub struct SharedFile(Option<FileVersion>);

impl SharedFile {
    pub fn new(path: &Path) -> Self {
        Self(version(path))
    }

    /// Puts `new` in its place, unless another rank was first. Their bytes must then be the same,
    /// since one rank's result would be lost.
    pub fn commit(self, new: Replacement) -> Result<()> {
        // A file system that has no locks still gets a whole file, but may miss a difference.
        let folder = new.path().parent().and_then(|it| File::open(it).ok());
        let _lock = folder.filter(|it| it.lock().is_ok());
        if version(new.path()).is_none_or(|now| Some(now) == self.0) {
            return Ok(new.commit()?);
        }
        ensure!(
            has_same_contents(&File::open(new.path())?, new.file())?,
            AlreadyExists,
            "another rank has written different results there; put {PLACEHOLDER} in its name"
        );
        Ok(())
    }
}

fn version(path: &Path) -> Option<FileVersion> {
    fs::metadata(path).ok().map(|it| FileVersion::of(&it))
}

fn has_same_contents(first: &File, second: &File) -> Result<bool> {
    let length = first.metadata()?.len();
    let reader = |file| move |at, bytes: &mut [u8]| Ok(positional::read(file, bytes, at)?);
    Ok(length == second.metadata()?.len() && same_bytes(length, &reader(first), &reader(second))?)
}
