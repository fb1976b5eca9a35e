//! One parameter: its key, and where its bytes are.

use std::sync::Arc;

use halvik_base::Snapshot;
use halvik_base::{Error, Result, bail, ensure, error};

use crate::{FileHandle, Mode, TensorType};

/// Where an entry's bytes are.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Storage {
    /// In a file or in memory.
    File {
        /// What holds them.
        handle: FileHandle,
        /// Where they begin in it.
        offset: u64,
    },
    /// Nowhere: they are this pattern, repeated.
    Splat(Arc<[u8]>),
}

/// A parameter. Cheap to clone, and it keeps its file open.
#[derive(Clone, Debug)]
pub struct Entry {
    key: Arc<str>,
    length: u64,
    storage: Result<Storage>,
    metadata: Option<Arc<[u8]>>,
    tensor: Option<Arc<TensorType>>,
}

impl Entry {
    /// `length` bytes of `handle`, from `offset` on.
    pub fn from_handle(key: &str, handle: &FileHandle, offset: u64, length: u64) -> Result<Self> {
        handle.check(offset, length).map_err(|it| it.context(format_args!("parameter {key:?}")))?;
        Ok(Self::new(key, length, Ok(Storage::File { handle: handle.clone(), offset })))
    }

    /// All of `bytes`, which are not copied.
    pub fn from_memory(key: &str, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        let handle = FileHandle::from_memory(bytes);
        Self::new(key, handle.len(), Ok(Storage::File { handle, offset: 0 }))
    }

    /// A copy of `bytes`.
    pub fn from_slice(key: &str, bytes: &[u8]) -> Result<Self> {
        let handle = FileHandle::from_snapshot("memory", Snapshot::of_memory(key, bytes)?);
        Self::from_handle(key, &handle, 0, handle.len())
    }

    /// A pattern of 1, 2, 4, 8 or 16 bytes, repeated to make `length` bytes.
    pub fn splat(key: &str, pattern: &[u8], length: u64) -> Result<Self> {
        let entry = Self::stored_splat(key, pattern, length);
        entry.storage()?;
        Ok(entry)
    }

    /// A splat that is in a file. If it isn't valid, it fails only whoever uses it.
    pub(crate) fn stored_splat(key: &str, pattern: &[u8], length: u64) -> Self {
        let period = pattern.len() as u64;
        let why = if !period.is_power_of_two() || period > 16 {
            error!(
                InvalidArgument,
                "a splat's pattern has 1, 2, 4, 8 or 16 bytes, but this has {period}"
            )
        } else if !length.is_multiple_of(period) {
            error!(
                InvalidArgument,
                "a pattern of {period} bytes doesn't divide its length, {length}"
            )
        } else {
            return Self::new(key, length, Ok(Storage::Splat(pattern.into())));
        };
        Self::unreadable(key, why)
    }

    /// An entry that fails only whoever uses it.
    pub(crate) fn unreadable(key: &str, why: Error) -> Self {
        Self::new(key, 0, Err(why))
    }

    fn new(key: &str, length: u64, storage: Result<Storage>) -> Self {
        Self { key: key.into(), length, storage, metadata: None, tensor: None }
    }

    /// The same bytes under another key.
    #[must_use]
    pub fn with_key(self, key: &str) -> Self {
        Self { key: key.into(), ..self }
    }

    /// The same, without keeping its file open where that can be opened again.
    #[doc(hidden)]
    #[must_use]
    pub fn with_file_closed(mut self) -> Self {
        if let Ok(Storage::File { handle, .. }) = &mut self.storage
            && let Some(closed) = handle.closed()
        {
            *handle = closed;
        }
        self
    }

    /// The same, with bytes that an archive stores beside it.
    #[must_use]
    pub fn with_metadata(self, metadata: &[u8]) -> Self {
        Self { metadata: (!metadata.is_empty()).then(|| metadata.into()), ..self }
    }

    /// The same, with a type and shape. An archive stores them if there is no other metadata.
    #[must_use]
    pub fn with_tensor(self, tensor: TensorType) -> Self {
        Self { tensor: Some(Arc::new(tensor)), ..self }
    }

    /// Its key. That is any text, so escape it before printing it or making a path of it.
    pub fn key(&self) -> &str {
        &self.key
    }

    pub(crate) fn shared_key(&self) -> Arc<str> {
        self.key.clone()
    }

    /// Its length in bytes; 0 if it has no [`storage`](Self::storage).
    pub fn len(&self) -> u64 {
        self.length
    }

    /// Whether its length is 0.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Where its bytes are. The error is for an entry of a kind that can't be read, such as a GGUF
    /// tensor of an unknown type.
    pub fn storage(&self) -> Result<&Storage> {
        let key = self.key();
        self.storage.as_ref().map_err(|why| why.context(format_args!("parameter {key:?}")))
    }

    /// The bytes that an archive stores beside it.
    pub fn metadata(&self) -> &[u8] {
        self.metadata.as_deref().unwrap_or_default()
    }

    /// Its type and shape, if its file or its metadata has them.
    pub fn tensor(&self) -> Option<TensorType> {
        self.tensor.as_deref().cloned().or_else(|| TensorType::from_metadata(self.metadata()))
    }

    /// Its bytes where they lie, if that is in [memory](FileHandle::memory), at any alignment.
    pub fn memory(&self) -> Option<&[u8]> {
        let Ok(Storage::File { handle, offset }) = &self.storage else { return None };
        handle.memory()?.get(*offset as usize..)?.get(..self.length as usize)
    }

    /// Copies its bytes from `offset` on to `target`.
    pub fn read(&self, offset: u64, target: &mut [u8]) -> Result<()> {
        match self.storage_of(offset, target.len() as u64)? {
            Storage::File { handle, offset: start } => handle.read(start + offset, target),
            Storage::Splat(pattern) => {
                let phase = (offset % pattern.len() as u64) as usize;
                let turn: Vec<u8> = pattern.iter().cycle().skip(phase).take(256).copied().collect();
                target.chunks_mut(256).for_each(|it| it.copy_from_slice(&turn[..it.len()]));
                Ok(())
            }
        }
    }

    /// Copies `source` over its bytes from `offset` on. Its file must be writable.
    pub fn write(&self, offset: u64, source: &[u8]) -> Result<()> {
        match self.storage_of(offset, source.len() as u64)? {
            Storage::File { handle, offset: start } => handle.write(start + offset, source),
            Storage::Splat(_) => {
                bail!(
                    PermissionDenied,
                    "parameter {:?} is a splat, with no bytes to write",
                    self.key
                )
            }
        }
    }

    /// A copy of all its bytes.
    pub fn to_vec(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let length = usize::try_from(self.length).unwrap_or(usize::MAX);
        bytes.try_reserve_exact(length).map_err(|_| {
            error!(ResourceExhausted, "no memory for the {} bytes of {:?}", self.length, self.key)
        })?;
        bytes.resize(length, 0);
        self.read(0, &mut bytes).map(|()| bytes)
    }

    /// The same entry, over a copy of its bytes, if it is held in [`Mode::Copy`].
    #[doc(hidden)]
    pub fn snapshot(&self) -> Result<Option<Self>> {
        let Ok(Storage::File { handle, .. }) = &self.storage else { return Ok(None) };
        if handle.mode() != Mode::Copy {
            return Ok(None);
        }
        let copy = Snapshot::take(&self.key, self.length, false, &|at, it| self.read(at, it))?;
        let handle = FileHandle::from_snapshot(handle.name(), copy);
        Ok(Some(Self { storage: Ok(Storage::File { handle, offset: 0 }), ..self.clone() }))
    }

    /// Hands its bytes to `consume` in order, a bounded piece at a time.
    #[doc(hidden)]
    pub fn read_in_pieces(&self, mut consume: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        // Small enough to stay in the cache between being read and being used.
        const PIECE: u64 = 512 << 10;
        self.storage()?;
        let mut buffer = vec![0; self.length.min(PIECE) as usize];
        (0..self.length).step_by(PIECE as usize).try_for_each(|at| {
            let piece = &mut buffer[..PIECE.min(self.length - at) as usize];
            self.read(at, piece).and_then(|()| consume(piece))
        })
    }

    /// Its [`storage`](Self::storage), provided that it has `length` bytes at `offset`.
    #[doc(hidden)]
    pub fn storage_of(&self, offset: u64, length: u64) -> Result<&Storage> {
        let storage = self.storage()?;
        ensure!(
            offset.checked_add(length).is_some_and(|end| end <= self.length),
            OutOfRange,
            "parameter {:?} has {} bytes, but {length} are needed at offset {offset}",
            self.key,
            self.length
        );
        Ok(storage)
    }
}
