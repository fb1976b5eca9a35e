//! Keeps compiled modules between runs.
//!
//! `KEY.json` lists the digests of a module and of its model's other files, and `DIGEST.vmfb` is
//! that module. Both appear by a rename, and all the digests are compared before a module is used.
//! The cache only saves time: if it can't be written, a model is compiled each time.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, thread};

use etcetera::base_strategy::{BaseStrategy, choose_native_strategy};
use halvik_base::{Code, Replacement, Result, error};
use halvik_vm::Module;
use serde_json::{Value, json};
use tempfile::TempDir;
use twox_hash::XxHash3_128;

use crate::Compiled;
use crate::build::Built;
use crate::progress::{PERIOD, Progress};
use crate::source::{Digests, Source};
use crate::worker::strings;

const DEFAULT_MEBIBYTES: u64 = 8 << 10;
/// A folder of work that is this old was left by a machine that lost power.
const ABANDONED: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct Cache {
    /// `None` if there is no folder for it.
    folder: Option<PathBuf>,
    most_bytes: u64,
}

/// The right to compile one model. Whoever else wants it meanwhile waits, and then finds it.
pub(crate) struct Turn(PathBuf, #[expect(dead_code, reason = "it holds the lock")] File);

impl Drop for Turn {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Cache {
    pub(crate) fn open() -> Result<Self> {
        let setting = |name| env::var_os(name).filter(|it| !it.is_empty());
        let mebibytes = setting("HALVIK_CACHE_MIB").map_or(Ok(DEFAULT_MEBIBYTES), |text| {
            let number = text.to_str().and_then(|it| it.trim().parse().ok());
            number.ok_or_else(|| {
                error!(InvalidArgument, "HALVIK_CACHE_MIB is {text:?}, and not a whole number")
            })
        })?;
        let root = setting("HALVIK_CACHE_DIR").map(PathBuf::from);
        let root = root.or_else(|| Some(choose_native_strategy().ok()?.cache_dir().join("halvik")));
        let mut builder = fs::DirBuilder::new();
        // Modules hold weights, and code that will be run.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let folder = root.and_then(|it| std::path::absolute(it.join("modules")).ok());
        let folder =
            folder.filter(|it| mebibytes > 0 && builder.recursive(true).create(it).is_ok());
        Ok(Self { folder, most_bytes: mebibytes.saturating_mul(1 << 20) })
    }

    pub(crate) fn wait_for_turn(&self, key: &str, progress: &mut Progress) -> Result<Option<Turn>> {
        let Some(path) = self.folder.as_ref().map(|it| it.join(format!("{key}.lock"))) else {
            return Ok(None);
        };
        let Ok(file) = File::create(&path) else { return Ok(None) };
        if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            progress.enter("waiting for another process that is compiling it");
            while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
                progress.tick()?;
                thread::sleep(PERIOD);
            }
        }
        Ok(Some(Turn(path, file)))
    }

    /// The only error is the host's wish to stop.
    pub(crate) fn find(
        &self,
        key: &str,
        source: &Source,
        progress: &mut Progress,
    ) -> Result<Option<Compiled>> {
        let Some(folder) = &self.folder else { return Ok(None) };
        let mut read = || {
            let path = folder.join(format!("{key}.json"));
            let entry: Value =
                serde_json::from_slice(&fs::read(&path)?).map_err(io::Error::from)?;
            let files: Vec<_> =
                entry["files"].as_object().into_iter().flatten().map(|it| it.0.clone()).collect();
            let digests = source.digests_of(&files, progress)?;
            let name = entry["module"].as_str().unwrap_or_default();
            let file = folder.join(format!("{name}.vmfb"));
            let module = Module::open(&file)?;
            let checks = strings(&entry["checks"]);
            halvik_base::ensure!(
                entry == record(key, &digest(&module), &digests, &checks),
                DataLoss,
                "it is stale or damaged"
            );
            for used in [path, file] {
                let _ = File::options()
                    .append(true)
                    .open(used)
                    .and_then(|it| it.set_modified(SystemTime::now()));
            }
            Ok(Compiled { module, weights: None, checks })
        };
        match read() {
            Err(error) if error.code() != Code::Cancelled => {
                tracing::debug!(%error, key, "the cache has no module");
                Ok(None)
            }
            found => found.map(Some),
        }
    }

    /// The file for the choice of kernels that was timed on some devices.
    pub(crate) fn tuning_file(&self, devices: &Value) -> Option<PathBuf> {
        let key = blake3::hash(devices.to_string().as_bytes());
        Some(self.folder.as_ref()?.join(format!("{key}.json")))
    }

    /// A folder for one compile. The system's own is often memory, and too small for a model.
    pub(crate) fn scratch(&self) -> Result<TempDir> {
        let inside = |folder: &Path| tempfile::Builder::new().prefix("halvik-").tempdir_in(folder);
        let beside = self.folder.as_ref().and_then(|it| inside(it).ok());
        Ok(beside.map_or_else(|| inside(&env::temp_dir()), Ok)?)
    }

    /// `unchecked` is what the caller has added since the folder was last held to its limit, if it
    /// makes many small modules. Listing the folder can take longer than compiling one of those.
    pub(crate) fn keep(
        &self,
        key: &str,
        module: &Module,
        built: &Built,
        digests: &Digests,
        unchecked: &mut Option<u64>,
    ) {
        let fits = module.bytes().len() as u64 <= self.most_bytes;
        let Some(folder) = self.folder.as_ref().filter(|_| fits) else { return };
        let mut write = || {
            let digest = digest(module);
            fs::rename(&built.module, folder.join(format!("{digest}.vmfb")))?;
            let entry = Replacement::of_name(&folder.join(format!("{key}.json")))?;
            entry
                .file()
                .write_all(record(key, &digest, digests, &built.checks).to_string().as_bytes())?;
            entry.commit()?;
            let added = unchecked.map(|it| it + module.bytes().len() as u64);
            let is_due = added.is_none_or(|it| it > self.most_bytes / 1024);
            *unchecked = if is_due { Some(0) } else { added };
            if is_due { evict(folder, self.most_bytes) } else { Ok(()) }
        };
        let outcome = write();
        tracing::debug!(key, ?outcome, "wrote to the cache");
    }
}

/// In the form of a key, by which the cache's own files are known.
fn digest(module: &Module) -> String {
    blake3::hash(&XxHash3_128::oneshot(module.bytes()).to_le_bytes()).to_string()
}

/// It has a digest of itself, so that no damage can make it another entry that is valid.
fn record(key: &str, module: &str, files: &Digests, checks: &[String]) -> Value {
    let mut entry = json!({"key": key, "module": module, "files": files, "checks": checks});
    entry["digest"] = blake3::hash(entry.to_string().as_bytes()).to_string().into();
    entry
}

/// Removes what has gone unused longest, until the rest fits.
fn evict(folder: &Path, most_bytes: u64) -> io::Result<()> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)?.flatten() {
        let (path, Ok(about)) = (entry.path(), entry.metadata()) else { continue };
        let (used, name) = (about.modified()?, entry.file_name().to_string_lossy().into_owned());
        let is_abandoned = used.elapsed().is_ok_and(|it| it > ABANDONED);
        // The folder may be one that the user keeps other things in.
        match name.split_once('.').filter(|it| it.0.parse::<blake3::Hash>().is_ok()) {
            Some((_, "vmfb" | "json")) => files.push((used, about.len(), path)),
            Some((_, "lock")) if is_abandoned => drop(fs::remove_file(path)),
            _ if is_abandoned
                && path.join("model.mlir").exists()
                && name.starts_with("halvik-") =>
            {
                drop(fs::remove_dir_all(path))
            }
            _ => {}
        }
    }
    files.sort();
    let mut total: u64 = files.iter().map(|it| it.1).sum();
    for (_, size, path) in files {
        if total > most_bytes && fs::remove_file(path).is_ok() {
            total -= size;
        }
    }
    Ok(())
}
