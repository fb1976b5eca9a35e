//! Parameters by key, and providers that give them to programs.

use std::collections::HashMap;
use std::ffi::CString;
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, process};

use halvik::hal::HostBytes;
use halvik::parameters::{self, Entry, Index, Mode, Provider, Storage};
use halvik::{ContextBuilder, LoadOptions, bindings};
use halvik_base::Replacement;
use parking_lot::Mutex;
use pyo3::exceptions::PyUserWarning;
use pyo3::prelude::*;

use super::entry::{Source, check_readable};
use super::{FileHandle, ParameterIndexEntry};
use crate::array::bytes_or_copy;
use crate::error::{Result, raise};
use crate::interpreter::{Borrowed, Lock, blocking, poller};

/// What an index shares with its providers, which see entries that are added later.
#[derive(Clone)]
struct Shared(Arc<Lock<Index>>);

impl Default for Shared {
    fn default() -> Self {
        Self(Arc::new(Lock::new("parameter index", Index::new())))
    }
}

impl Provider for Shared {
    fn find(&self, key: &str) -> halvik::Result<Option<Entry>> {
        self.0.lock()?.find(key)
    }

    fn sources(&self) -> Vec<String> {
        self.0.lock().map(|index| index.sources()).unwrap_or_default()
    }

    fn keys(&self) -> Vec<String> {
        self.0.lock().map(|index| index.keys()).unwrap_or_default()
    }
}

/// An index's parameters in a scope, for `create_io_parameters_module`.
#[pyclass(frozen, module = "halvik")]
#[derive(Clone)]
pub struct ParameterProvider {
    /// None is every scope.
    scope: Option<String>,
    index: Shared,
}

impl ParameterProvider {
    pub fn add_to_options(&self, options: LoadOptions) -> LoadOptions {
        options.provider(self.scope.as_deref(), self.index.clone())
    }

    pub fn add_to(&self, builder: ContextBuilder) -> ContextBuilder {
        match &self.scope {
            Some(scope) => builder.parameters(scope, self.index.clone()),
            None => bindings::parameters_for_all(builder, self.index.clone()),
        }
    }
}

/// Parameters by key, from files and from memory. Of two with one key the first stays, with a
/// warning.
#[pyclass(frozen, weakref, module = "halvik")]
#[derive(Default)]
pub struct ParameterIndex {
    index: Shared,
    /// By key, the whole memory of each entry that is in a Python object.
    views: Mutex<HashMap<String, HostBytes>>,
}

pub fn warn(py: Python<'_>, text: &str) -> PyResult<()> {
    PyErr::warn(py, &py.get_type::<PyUserWarning>(), &CString::new(text)?, 1)
}

impl ParameterIndex {
    fn add(
        &self,
        py: Python<'_>,
        entry: Entry,
        metadata: Option<&Bound<'_, PyAny>>,
        view: Option<HostBytes>,
    ) -> Result<()> {
        let entry = match metadata.map(|it| it.extract::<String>().map_err(|_| it)) {
            Some(Ok(text)) => entry.with_metadata(text.as_bytes()),
            Some(Err(bytes)) => entry.with_metadata(Borrowed::new(bytes)?.as_ref()),
            None => entry,
        };
        // A refused entry is dropped after the lock, since that can run Python.
        let added = self.index.0.with(py, |index| index.add(entry.clone()))?;
        match added {
            Ok(()) => self.views.lock().extend(view.map(|it| (entry.key().to_owned(), it))),
            Err(taken) => warn(py, &format!("{taken}; the first is used"))?,
        }
        Ok(())
    }

    fn add_range(
        &self,
        py: Python<'_>,
        key: &str,
        source: &Source,
        [offset, length]: [u64; 2],
        metadata: Option<&Bound<'_, PyAny>>,
    ) -> Result<()> {
        self.add(
            py,
            Entry::from_handle(key, &source.handle, offset, length)?,
            metadata,
            source.view.clone(),
        )
    }

    fn merge(
        &self,
        py: Python<'_>,
        load: impl FnOnce(&mut Index) -> halvik::Result<()> + Send,
    ) -> Result<()> {
        let warnings = blocking(py, || {
            let mut index = self.index.0.lock()?;
            let known = index.warnings().len();
            load(&mut index).map(|()| index.warnings()[known..].to_vec())
        })?;
        Ok(warnings.iter().try_for_each(|text| warn(py, text))?)
    }

    fn wrap(&self, entry: Entry) -> ParameterIndexEntry {
        ParameterIndexEntry { view: self.views.lock().get(entry.key()).cloned(), entry }
    }

    fn entries(&self, py: Python<'_>) -> Result<Vec<Entry>> {
        self.index.0.with(py, |index| index.entries().to_vec())
    }
}

/// Saves `index`, `offset` bytes into a new file, and gives its entries as they are there.
fn save(index: &Index, path: &Path, offset: u64) -> halvik::Result<Vec<Entry>> {
    let write =
        |path: &Path| index.save_with_progress(path, |_, _| poller().map_or(Ok(()), |poll| poll()));
    let mut saved = Index::new();
    if offset == 0 {
        write(path)?;
        saved.load_handle(&parameters::FileHandle::open(path, Mode::Copy)?)?;
        return Ok(saved.entries().to_vec());
    }
    // An archive is only written at the start of a file, so it is moved from one beside `path`.
    let scratch = path.with_added_extension(format!("{}.partial", process::id()));
    write(&scratch)?;
    let archive = parameters::FileHandle::open(&scratch, Mode::Preload);
    fs::remove_file(&scratch)?;
    let (archive, new) = (archive?, Replacement::new(path)?);
    saved.load_handle(&archive)?;
    new.file().seek(SeekFrom::Start(offset))?;
    new.file().write_all(archive.memory().unwrap_or_default())?;
    new.file().sync_all()?;
    new.commit()?;
    let moved = parameters::FileHandle::open(path, Mode::Copy)?;
    let shift = |entry: &Entry| match entry.storage()? {
        Storage::File { offset: start, .. } => {
            Entry::from_handle(entry.key(), &moved, start + offset, entry.len())
                .map(|it| it.with_metadata(entry.metadata()))
        }
        _ => Ok(entry.clone()),
    };
    saved.entries().iter().map(shift).collect()
}

#[pymethods]
impl ParameterIndex {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn __len__(&self, py: Python<'_>) -> Result<usize> {
        self.index.0.with(py, |index| index.len())
    }

    fn __getitem__(&self, py: Python<'_>, i: isize) -> Result<ParameterIndexEntry> {
        let count = self.__len__(py)?;
        let place = if i < 0 { count.wrapping_add_signed(i) } else { i as usize };
        let entry = self.index.0.with(py, |index| index.entries().get(place).cloned())?;
        match entry {
            Some(entry) => Ok(self.wrap(entry)),
            None => raise!(PyIndexError, "index {i} is outside {count} parameters"),
        }
    }

    /// Each entry with its key, in the order in which they were added.
    fn items(&self, py: Python<'_>) -> Result<Vec<(String, ParameterIndexEntry)>> {
        let item = |entry: Entry| (entry.key().to_owned(), self.wrap(entry));
        Ok(self.entries(py)?.into_iter().map(item).collect())
    }

    /// Has no effect: an index grows as needed.
    fn reserve(&self, new_capacity: usize) {
        let _ = new_capacity;
    }

    /// Adds a pattern of 1, 2, 4, 8 or 16 bytes, repeated to make `total_length` bytes.
    #[pyo3(signature = (key, pattern, total_length, metadata=None))]
    fn add_splat(
        &self,
        key: &str,
        pattern: &Bound<'_, PyAny>,
        total_length: u64,
        metadata: Option<&Bound<'_, PyAny>>,
    ) -> Result<()> {
        let entry = Entry::splat(key, bytes_or_copy(pattern)?.as_ref(), total_length)?;
        self.add(pattern.py(), entry, metadata, None)
    }

    /// Adds a range of a file.
    #[pyo3(signature = (key, file_handle, length, offset=0, metadata=None))]
    fn add_from_file_handle(
        &self,
        key: &str,
        file_handle: &Bound<'_, FileHandle>,
        length: u64,
        offset: u64,
        metadata: Option<&Bound<'_, PyAny>>,
    ) -> Result<()> {
        self.add_range(file_handle.py(), key, &file_handle.get().0, [offset, length], metadata)
    }

    /// Adds an object's own bytes, which it keeps alive. A context copies them as it is made, unless
    /// they are `writable`.
    #[pyo3(signature = (key, buffer, readable=true, writable=false, metadata=None))]
    fn add_buffer(
        &self,
        key: &str,
        buffer: &Bound<'_, PyAny>,
        readable: bool,
        writable: bool,
        metadata: Option<&Bound<'_, PyAny>>,
    ) -> Result<()> {
        let source = Source::of_memory(buffer, readable, writable)?;
        self.add_range(buffer.py(), key, &source, [0, source.handle.len()], metadata)
    }

    /// Adds the entries of an open IRPA, GGUF or safetensors file. Its content tells its format.
    fn load_from_file_handle(
        &self,
        py: Python<'_>,
        file_handle: &FileHandle,
        format: &str,
    ) -> Result<()> {
        let _ = format;
        self.merge(py, |index| index.load_handle(&file_handle.0.handle))
    }

    /// Adds the entries of an IRPA, GGUF or safetensors file, or of a set of shards.
    ///
    /// A context copies what it needs from the file. With `mmap=True` it is mapped, and with
    /// `mmap=False` read whole. `mode` may instead be `"copy"`, `"mmap"`, `"preload"`, `"file"` or
    /// `"file_async"`. With `writable`, programs can store into it.
    #[pyo3(signature = (file_path, format=None, readable=true, writable=false, mmap=None, *, mode=None))]
    fn load(
        this: &Bound<'_, Self>,
        file_path: PathBuf,
        format: Option<&str>,
        readable: bool,
        writable: bool,
        mmap: Option<bool>,
        mode: Option<&str>,
    ) -> Result<()> {
        let (mode, _) = match (mode, mmap) {
            (Some(_), Some(_)) => raise!(PyValueError, "mode and mmap can't both be given"),
            (Some(name), _) => (name.parse()?, format),
            (_, Some(false)) => (Mode::Preload, format),
            (_, Some(true)) => (Mode::Map, format),
            (None, None) => (Mode::Copy, format),
        };
        if mode == Mode::Async && (writable || !readable) {
            raise!(PyValueError, "the mode {mode} requires read-only access")
        }
        check_readable(readable)?;
        this.get().merge(this.py(), |index| {
            index.load(file_path, if writable { Mode::Writable } else { mode })
        })
    }

    /// Offers its parameters in a scope: `""` is the unnamed one, and None is every scope.
    #[pyo3(signature = (scope=Some(String::new()), max_concurrent_operations=None))]
    fn create_provider(
        &self,
        scope: Option<String>,
        max_concurrent_operations: Option<usize>,
    ) -> ParameterProvider {
        let _ = max_concurrent_operations;
        ParameterProvider { scope, index: self.index.clone() }
    }

    /// Writes an IRPA file, which replaces an older one only once it is whole. Returns an index of
    /// the new file: `target_index`, if one is given.
    #[pyo3(signature = (file_path, file_offset=0, target_index=None))]
    fn create_archive_file<'py>(
        &self,
        py: Python<'py>,
        file_path: PathBuf,
        file_offset: u64,
        target_index: Option<Bound<'py, Self>>,
    ) -> Result<Bound<'py, Self>> {
        let index = self.index.0.with(py, |index| index.clone())?;
        let saved = blocking(py, || save(&index, &file_path, file_offset))?;
        let target = target_index.map_or_else(|| Bound::new(py, Self::default()), Ok)?;
        saved.into_iter().try_for_each(|entry| target.get().add(py, entry, None, None))?;
        Ok(target)
    }

    fn __repr__(&self, py: Python<'_>) -> Result<String> {
        let entries = self.entries(py)?;
        let total: u128 = entries.iter().map(|entry| u128::from(entry.len())).sum();
        let line = |entry: &Entry| format!("\n{:>16} | {:?}", entry.len(), entry.key());
        let lines: String = entries.iter().map(line).collect();
        let count = entries.len();
        Ok(format!("Parameter scope <global> ({count} entries, {total} total bytes){lines}"))
    }
}
