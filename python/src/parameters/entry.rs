//! A parameter, and the file or memory that holds it.

use std::fs::File;

use halvik::hal::HostBytes;
use halvik::parameters::{self, Entry, Mode, Storage};
use halvik::vm::SharedBytes;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView};

use crate::array::bytes_or_copy;
use crate::error::{Result, raise};
use crate::interpreter::{Borrowed, Memory, memoryview};

/// A handle, with its bytes if they are a Python object's: a handle alone only lends those that can't
/// change.
#[derive(Clone)]
pub struct Source {
    pub handle: parameters::FileHandle,
    pub view: Option<HostBytes>,
}

struct InMemory(parameters::FileHandle);

impl AsRef<[u8]> for InMemory {
    fn as_ref(&self) -> &[u8] {
        self.0.memory().unwrap_or_default()
    }
}

impl Source {
    pub fn of_memory(object: &Bound<'_, PyAny>, readable: bool, writable: bool) -> Result<Self> {
        check_readable(readable)?;
        let borrowed = if writable { Borrowed::new(object) } else { bytes_or_copy(object) }?;
        if writable && !borrowed.is_writable() {
            raise!(PyValueError, "the buffer is read-only, but writable is set")
        }
        let (bytes, _) = borrowed.hold(object.py())?;
        Ok(if writable {
            let view = Borrowed::new(object)?.hold(object.py())?.0.into_host_bytes();
            Self { handle: parameters::FileHandle::from_writable_memory(bytes), view: Some(view) }
        } else {
            let bytes = SharedBytes::new(bytes);
            let view = Some(HostBytes::read_only(bytes.clone()));
            Self { handle: parameters::FileHandle::from_shared_memory(bytes), view }
        })
    }

    fn bytes(&self) -> Option<HostBytes> {
        let fixed =
            self.handle.memory().map(|_| HostBytes::read_only(InMemory(self.handle.clone())));
        fixed.or_else(|| self.view.clone())
    }

    fn wrap(self, py: Python<'_>) -> PyResult<Bound<'_, FileHandle>> {
        Bound::new(
            py,
            PyClassInitializer::from(Memory::new(self.bytes())).add_subclass(FileHandle(self)),
        )
    }
}

pub fn check_readable(readable: bool) -> Result<()> {
    if !readable {
        raise!(PyValueError, "parameters are read, so readable must be set")
    }
    Ok(())
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn duplicate(py: Python<'_>, fd: i32) -> PyResult<File> {
    let own = py.import("os")?.call_method1("dup", (fd,))?.extract()?;
    // SAFETY: `dup` has just made it, so nothing else owns it.
    Ok(unsafe { std::os::fd::FromRawFd::from_raw_fd(own) })
}

#[cfg(not(unix))]
fn duplicate(_: Python<'_>, _: i32) -> PyResult<File> {
    raise!(PyNotImplementedError, "this system has no file descriptors; load the file by its path")
}

/// A file, or memory that stands for one.
#[pyclass(frozen, extends = Memory, module = "halvik")]
pub struct FileHandle(pub Source);

#[pymethods]
impl FileHandle {
    /// An object's own bytes, which it keeps alive.
    #[staticmethod]
    #[pyo3(signature = (host_buffer, readable=true, writable=false))]
    fn wrap_memory<'py>(
        host_buffer: &Bound<'py, PyAny>,
        readable: bool,
        writable: bool,
    ) -> Result<Bound<'py, Self>> {
        Ok(Source::of_memory(host_buffer, readable, writable)?.wrap(host_buffer.py())?)
    }

    /// An open file, through a descriptor of its own.
    #[staticmethod]
    #[pyo3(signature = (fd, readable=true, writable=false))]
    fn wrap_fd(py: Python<'_>, fd: i32, readable: bool, writable: bool) -> Result<Bound<'_, Self>> {
        check_readable(readable)?;
        let mode = if writable { Mode::Writable } else { Mode::Copy };
        let handle = parameters::FileHandle::from_file(duplicate(py, fd)?, mode)?;
        Ok(Source { handle, view: None }.wrap(py)?)
    }

    /// Whether its bytes are in memory, or mapped.
    #[getter]
    fn is_host_allocation(&self) -> bool {
        self.0.bytes().is_some()
    }

    /// Its bytes, if `is_host_allocation`.
    #[getter]
    fn host_allocation<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyMemoryView>> {
        PyMemoryView::from(this)
    }

    /// Whether it is read through a descriptor.
    #[getter]
    fn is_fd(&self) -> bool {
        !self.is_host_allocation()
    }

    /// Whether several ranges of it are read at a time.
    #[getter]
    fn is_async(&self) -> bool {
        self.0.handle.mode() == Mode::Async
    }

    /// Its descriptor, if `is_fd`.
    #[getter]
    fn fd(&self) -> PyResult<i32> {
        #[cfg(unix)]
        if let Some(file) = self.0.handle.file() {
            return Ok(std::os::fd::AsRawFd::as_raw_fd(file));
        }
        raise!(PyValueError, "the handle has no file descriptor")
    }

    fn __repr__(this: &Bound<'_, Self>) -> String {
        match (Self::host_allocation(this), this.get().fd()) {
            (Ok(view), _) => format!("FileHandle<host_allocation({view})>"),
            (_, Ok(fd)) => format!("FileHandle<fd({fd})>"),
            _ => format!("FileHandle<{}>", this.get().0.handle.name()),
        }
    }
}

/// One parameter: a range of a `FileHandle`, or a repeated pattern.
#[pyclass(frozen, module = "halvik")]
pub struct ParameterIndexEntry {
    pub entry: Entry,
    pub view: Option<HostBytes>,
}

impl ParameterIndexEntry {
    fn source(&self) -> Result<(Source, u64)> {
        match self.entry.storage()? {
            Storage::File { handle, offset } => {
                Ok((Source { handle: handle.clone(), view: self.view.clone() }, *offset))
            }
            _ => raise!(PyValueError, "Entry is not file storage based"),
        }
    }
}

#[pymethods]
impl ParameterIndexEntry {
    /// Its name.
    #[getter]
    fn key(&self) -> &str {
        self.entry.key()
    }

    /// Its length in bytes.
    #[getter]
    fn length(&self) -> u64 {
        self.entry.len()
    }

    /// The bytes that an archive stores beside it.
    #[getter]
    fn metadata(&self) -> &[u8] {
        self.entry.metadata()
    }

    /// The name of its dtype and its shape, if its file or its metadata has them.
    #[getter]
    fn _tensor_type(&self) -> Option<(String, Vec<u64>)> {
        self.entry.tensor().map(|tensor| (tensor.dtype().to_owned(), tensor.shape().to_vec()))
    }

    /// Whether it is a range of a `FileHandle`.
    #[getter]
    fn is_file(&self) -> bool {
        matches!(self.entry.storage(), Ok(Storage::File { .. }))
    }

    /// Whether it is a repeated pattern.
    #[getter]
    fn is_splat(&self) -> bool {
        matches!(self.entry.storage(), Ok(Storage::Splat(_)))
    }

    /// Its handle and its offset in that, if `is_file`. A file in the default mode is read whole
    /// the first time, since programs for IREE expect its bytes to be in memory.
    #[getter]
    fn file_storage<'py>(&self, py: Python<'py>) -> Result<(Bound<'py, FileHandle>, u64)> {
        let (mut source, offset) = self.source()?;
        if source.view.is_none() && source.handle.mode() == Mode::Copy {
            source.handle = py.detach(|| source.handle.preloaded().cloned())?;
        }
        Ok((source.wrap(py)?, offset))
    }

    /// Its bytes, if `is_file`: where they lie if that is in memory, and otherwise a copy.
    #[getter]
    fn file_view<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyMemoryView>> {
        let (source, offset) = self.source()?;
        let bytes = match source.bytes() {
            Some(bytes) => bytes.slice(offset, self.length())?,
            None => HostBytes::read_only(py.detach(|| self.entry.to_vec())?),
        };
        Ok(memoryview(py, bytes)?)
    }

    /// Its pattern, if `is_splat`.
    #[getter]
    fn splat_pattern<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyBytes>> {
        match self.entry.storage()? {
            Storage::Splat(pattern) => Ok(PyBytes::new(py, pattern)),
            _ => raise!(PyValueError, "Entry is not splat"),
        }
    }

    fn __repr__(&self, py: Python<'_>) -> String {
        let (key, length) = (self.key().escape_debug(), self.length());
        let storage = self.source().and_then(|(source, at)| Ok((source.wrap(py)?, at)));
        match (self.splat_pattern(py), storage) {
            (Ok(pattern), _) => format!("<ParameterIndexEntry '{key}' splat {pattern:?}:{length}>"),
            (_, Ok((file, offset))) => {
                format!("<ParameterIndexEntry '{key}' {:?}:{offset}:{length}>", file.as_any())
            }
            _ => format!("<ParameterIndexEntry '{key}' of an unknown type>"),
        }
    }
}
