//! Gives back the weights that a context was made with, so that it can be made again elsewhere.
//!
//! Most stay on the device as they were read, and cost nothing to keep. Of one that the initialisers
//! rearranged or made a variable of, only its source is kept, with a checksum that notices a change.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use halvik_base::{Result, bail, ensure, parallel};
use halvik_hal::{Buffer, BufferUsage, HostBytes, WeakBuffer};
use halvik_params::{Entry, Storage, TensorType};

use super::transfer::Memory;
use crate::analysis::requests::Span;
use crate::array::zeroed;

/// One of a context's parameters.
pub struct Weight {
    /// `None` is every scope.
    pub scope: Option<String>,
    /// Its key in that scope.
    pub key: String,
    /// Its length in bytes.
    pub length: u64,
    /// Its type and shape, if its source had them.
    pub tensor: Option<TensorType>,
    /// Its bytes.
    pub content: Content,
}

/// The bytes of a [`Weight`].
pub enum Content {
    /// All of them, which nothing may write. They are not a copy where the host can reach them.
    Bytes(HostBytes),
    /// A pattern that repeats.
    Splat(Arc<[u8]>),
}

impl Weight {
    /// The entry as it is now.
    pub(super) fn of(scope: Option<&str>, entry: &Entry) -> Result<Self> {
        let content = match entry.storage()? {
            Storage::Splat(pattern) => Content::Splat(pattern.clone()),
            Storage::File { handle, offset } if handle.memory().is_some() => Content::Bytes(
                HostBytes::read_only(Memory(handle.clone())).slice(*offset, entry.len())?,
            ),
            _ => Content::Bytes(HostBytes::read_only(entry.to_vec()?)),
        };
        let (scope, key) = (scope.map(str::to_owned), entry.key().to_owned());
        Ok(Self { scope, key, length: entry.len(), tensor: entry.tensor(), content })
    }
}

/// What the initialisers have read so far, by scope and key.
#[derive(Default)]
pub(super) struct Reads(BTreeMap<(String, String), (Entry, Vec<Read>)>);

/// A range of an entry, and the buffer that got it.
struct Read {
    range: Range<u64>,
    target: Option<WeakBuffer>,
}

impl Reads {
    pub(super) fn note(&mut self, scope: &str, span: &Span, entry: &Entry, buffer: &Buffer) {
        let target = buffer.subspan(span.buffer_offset, span.length).ok();
        let target = target.filter(|it| it.usage().contains(BufferUsage::SHARING_IMMUTABLE));
        let range = span.offset..span.offset + span.length;
        let known = self.0.entry((scope.to_owned(), span.key.clone()));
        let (_, reads) = known.or_insert_with(|| (entry.clone(), Vec::new()));
        reads.push(Read { range, target: target.as_ref().map(Buffer::downgrade) });
    }

    /// Decides what to keep, once the initialisers have let go of what they don't need.
    pub(super) fn finish(self) -> Result<Vec<Kept>> {
        let keep = |((scope, key), (entry, reads)): (_, (Entry, Vec<Read>))| {
            let parts = |from_source| {
                let part = |Read { range, target }: &Read| {
                    let target = target.as_ref().and_then(WeakBuffer::upgrade);
                    // Nothing writes to the memory that a copy-on-write buffer shares.
                    let (buffer, is_fixed) = match target {
                        _ if from_source => (None, entry.memory().is_some()),
                        Some(it) if it.is_copy_on_write() => (Some(it.shared_source()?), true),
                        target => (Some(target?), false),
                    };
                    Some((Part { range: range.clone(), buffer, checksum: None }, is_fixed))
                };
                reads.iter().map(part).collect::<Option<Vec<_>>>()
            };
            let (parts, source) = match (entry.storage()?, parts(false)) {
                (Storage::Splat(_), _) => (None, Some(entry.clone())),
                (_, None) => (parts(true), Some(entry.clone())),
                (_, parts) => (parts, None),
            };
            let sum = |(part, is_fixed): (Part, bool)| {
                let read = &|at, piece: &mut _| entry.read(part.range.start + at, piece);
                let checksum = (!is_fixed).then(|| checksum(part.len(), read)).transpose()?;
                Ok(Part { checksum, ..part })
            };
            let parts = parts.into_iter().flatten().map(sum).collect::<Result<_>>()?;
            // There an open file can't be replaced, which is how most programs save one.
            let source = if cfg!(windows) { source.map(Entry::with_file_closed) } else { source };
            Ok(Kept { scope, key, length: entry.len(), tensor: entry.tensor(), source, parts })
        };
        // Only checksums are worth a thread.
        let is_shared = |it: &Read| {
            it.target.as_ref().and_then(WeakBuffer::upgrade).is_some_and(|it| it.is_copy_on_write())
        };
        let reads = self.0.values().flat_map(|it| &it.1).filter(|it| !is_shared(it));
        let bytes = reads.map(|it| it.range.end - it.range.start).fold(0, u64::saturating_add);
        let threads = if bytes > 4 * PIECE { parallel::cores().min(MOST_THREADS) } else { 1 };
        parallel::map(self.0.into_iter(), threads, None, keep)
    }
}

/// Small enough to stay in the cache between being read and being summed.
const PIECE: u64 = 256 << 10;
/// More threads than this don't read a cached file any faster.
const MOST_THREADS: usize = 8;

/// The means to get one parameter back.
pub(super) struct Kept {
    scope: String,
    key: String,
    length: u64,
    tensor: Option<TensorType>,
    /// Unless each of the parts has a buffer.
    source: Option<Entry>,
    parts: Vec<Part>,
}

struct Part {
    range: Range<u64>,
    buffer: Option<Buffer>,
    /// Unless its bytes can't change.
    checksum: Option<u32>,
}

impl Part {
    fn len(&self) -> u64 {
        self.range.end - self.range.start
    }
}

impl Kept {
    /// The parameter as it was read. Any of its bytes that were not read may be zeros.
    pub(super) fn recall(&self) -> Result<Weight> {
        let (key, length) = (self.key.clone(), self.length);
        let content = match &self.source {
            Some(entry) => self.read_source(entry).map_err(|cause| {
                cause.context(format_args!(
                    "the module has rearranged the parameter {key:?}, or made a variable of it, \
                     so that must be read again"
                ))
            })?,
            None => {
                let bytes = self.read_buffers()?;
                ensure!(
                    self.is_unchanged(&bytes)?,
                    FailedPrecondition,
                    "the module has written over the parameter {key:?}"
                );
                Content::Bytes(bytes)
            }
        };
        let (scope, tensor) = (Some(self.scope.clone()), self.tensor.clone());
        Ok(Weight { scope, key, length, tensor, content })
    }

    fn read_source(&self, entry: &Entry) -> Result<Content> {
        match (Weight::of(None, entry)?.content, entry.storage()?) {
            (Content::Bytes(bytes), Storage::File { handle, .. })
                if !self.is_unchanged(&bytes)? =>
            {
                let name = if handle.name() == "memory" { "its array" } else { handle.name() };
                bail!(DataLoss, "{name} has changed since the model was loaded")
            }
            (content, _) => Ok(content),
        }
    }

    fn read_buffers(&self) -> Result<HostBytes> {
        if let [Part { range, buffer: Some(buffer), .. }] = &self.parts[..]
            && *range == (0..self.length)
            && let Some(bytes) = buffer.export()?
        {
            return Ok(bytes.into_read_only());
        }
        let mut bytes = zeroed::<u8>(self.length)?;
        for Part { range, buffer, .. } in &self.parts {
            let target = &mut bytes[range.start as usize..range.end as usize];
            buffer.iter().try_for_each(|it| it.read(0, target))?;
        }
        Ok(HostBytes::read_only(bytes))
    }

    fn is_unchanged(&self, bytes: &HostBytes) -> Result<bool> {
        for part in &self.parts {
            let read = &|at, piece: &mut _| bytes.read(part.range.start + at, piece);
            if let Some(known) = part.checksum
                && checksum(part.len(), read)? != known
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn checksum(length: u64, read: &dyn Fn(u64, &mut [u8]) -> Result<()>) -> Result<u32> {
    let (mut sum, mut scratch) = (crc32fast::Hasher::new(), vec![0; length.min(PIECE) as usize]);
    for at in (0..length).step_by(PIECE as usize) {
        let piece = &mut scratch[..PIECE.min(length - at) as usize];
        read(at, piece).map(|()| sum.update(piece))?;
    }
    Ok(sum.finalize())
}
