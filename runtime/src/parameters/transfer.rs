//! Moves parameters' bytes to and from buffers, or lends them to the device where they lie.

use halvik_base::{Result, ensure};
use halvik_hal::{
    Buffer, BufferParams, CopyWhen, Device, Fence, File, HostBytes, MemoryAccess, Queue, Semaphore,
};
use halvik_params::{Entry, FileHandle, Mode, Storage};

use crate::analysis::requests::Span;
use crate::constants::{self, Constant};

/// How many pieces can be under way at once: enough to overlap reading with uploading.
const LANES: usize = 4;
/// With [`LANES`], this bounds the staging memory of one request, however large.
const PIECE: u64 = 8 << 20;
/// The queue needs a descriptor of its own for each file. Models come in hundreds of shards, and a
/// process on macOS has 256 descriptors.
const MOST_DESCRIPTORS: usize = 32;

/// A handle's [`memory`](FileHandle::memory), as something that owns it.
pub(super) struct Memory(pub(super) FileHandle);

impl AsRef<[u8]> for Memory {
    fn as_ref(&self) -> &[u8] {
        self.0.memory().unwrap_or_default()
    }
}

/// A buffer over the entry's own bytes, if they are in memory that the device can use.
pub(super) fn in_place(
    device: &Device,
    params: BufferParams,
    entry: &Entry,
    span: &Span,
) -> Option<Buffer> {
    let Ok(Storage::File { handle, offset }) = entry.storage() else { return None };
    let whole = handle.memory().map(|_| HostBytes::read_only(Memory(handle.clone())))?;
    let bytes = whole.slice(offset + span.offset, span.length).ok()?;
    constants::in_place(device, params, bytes, CopyWhen::Written)
}

/// A buffer with a copy of the entry's bytes, which other contexts share. `None` for a splat, and
/// for a file that programs can write.
pub(super) fn shared(
    device: &Device,
    params: BufferParams,
    entry: &Entry,
    span: &Span,
) -> Option<Result<Buffer>> {
    let Ok(Storage::File { handle, .. }) = entry.storage() else { return None };
    let (name, length, in_order) = (entry.key(), span.length, handle.mode() == Mode::File);
    let read = &|at, piece: &mut _| entry.read(span.offset + at, piece);
    let constant = Constant { name, length, in_order, read };
    (handle.mode() != Mode::Writable).then(|| constant.load(device, params))
}

/// The queue operations of one request. They are dealt out to lanes, each of which runs in order.
pub(super) struct Transfers<'a> {
    queue: &'a Queue,
    wait: &'a Fence,
    /// Each lane's semaphore, and the number of its operations.
    lanes: [(Semaphore, u64); LANES],
    turn: usize,
    files: Vec<(FileHandle, File)>,
}

impl<'a> Transfers<'a> {
    pub(super) fn new(queue: &'a Queue, wait: &'a Fence) -> Self {
        let lanes = std::array::from_fn(|_| (Semaphore::new(0), 0));
        Self { queue, wait, lanes, turn: 0, files: Vec::new() }
    }

    /// Copies a span, which lies inside `entry`, to its place in `target`.
    pub(super) fn read(&mut self, entry: &Entry, span: &Span, target: &Buffer) -> Result<()> {
        let (queue, target) = (self.queue, target.subspan(span.buffer_offset, span.length)?);
        ensure!(target.len() == span.length, OutOfRange, "its length is larger than the buffer's");
        // What the queue can't do itself goes through a host call, which reaches any device.
        let (file, in_turn) = match entry.storage()? {
            _ if !queue.device().allocator().owns(&target) => (None, false),
            Storage::File { handle, offset } => (
                self.file(handle)?.map(|file| (file, *offset)),
                matches!(handle.mode(), Mode::File | Mode::Writable),
            ),
            Storage::Splat(pattern) => match fill_pattern(pattern, span.offset, &target) {
                Some(word) => return self.next(false, |a, b| queue.fill(a, b, &target, word)),
                None => (None, false),
            },
            _ => (None, false),
        };
        in_pieces(&target, span.offset, |piece, at| {
            self.next(in_turn, |wait, signal| match &file {
                Some((file, start)) => queue.read(wait, signal, file, start + at, &piece),
                None => {
                    let entry = entry.clone();
                    queue.host_call(wait, signal, move || {
                        let mut bytes = vec![0; piece.len() as usize];
                        entry.read(at, &mut bytes).and_then(|()| piece.write(0, &bytes))
                    })
                }
            })
        })
    }

    /// Copies all of `source` to `offset` in `entry`.
    pub(super) fn write(&mut self, source: &Buffer, entry: &Entry, offset: u64) -> Result<()> {
        let queue = self.queue;
        in_pieces(source, offset, |piece, at| {
            let entry = entry.clone();
            self.next(true, |wait, signal| {
                queue.host_call(wait, signal, move || entry.write(at, &piece.to_vec()?))
            })
        })
    }

    /// Has `signal` follow everything that was queued.
    pub(super) fn finish(self, signal: &Fence) -> Result<()> {
        let mut all = self.wait.clone();
        let used = self.lanes.iter().filter(|lane| lane.1 > 0);
        used.for_each(|(semaphore, count)| all.insert(semaphore, *count));
        self.queue.barrier(&all, signal)
    }

    /// Queues an operation on the next lane, or on the first if it must go `in_turn`.
    fn next(
        &mut self,
        in_turn: bool,
        operation: impl FnOnce(&Fence, &Fence) -> Result<()>,
    ) -> Result<()> {
        self.turn = if in_turn { 0 } else { (self.turn + 1) % LANES };
        let (semaphore, count) = &mut self.lanes[self.turn];
        let wait = if *count == 0 { self.wait.clone() } else { semaphore.at(*count) };
        *count += 1;
        operation(&wait, &semaphore.at(*count))
    }

    /// The handle as the queue can read it, which saves a copy.
    fn file(&mut self, handle: &FileHandle) -> Result<Option<File>> {
        // Only the handle's own reads notice that a file has changed.
        let Some(descriptor) = handle.file().filter(|_| handle.mode() != Mode::Copy) else {
            let bytes = handle.memory().map(|_| HostBytes::read_only(Memory(handle.clone())));
            return Ok(bytes.map(File::from_memory));
        };
        if let Some((_, file)) = self.files.iter().rfind(|it| it.0 == *handle) {
            return Ok(Some(file.clone()));
        }
        if self.files.len() == MOST_DESCRIPTORS {
            return Ok(None);
        }
        let file = File::from_std(descriptor.try_clone()?, MemoryAccess::READ);
        self.files.push((handle.clone(), file.clone()));
        Ok(Some(file))
    }
}

/// The word with which the device can fill `target` from `offset` in a splat, if there is one.
fn fill_pattern<'a>(pattern: &'a [u8], offset: u64, target: &Buffer) -> Option<&'a [u8]> {
    let words = [1, 2, 4, 8].into_iter().filter_map(|length| pattern.get(..length));
    let word = words.into_iter().find(|word| pattern.chunks(word.len()).all(|it| it == *word))?;
    let edges = offset | target.offset() | target.len();
    edges.is_multiple_of(word.len() as u64).then_some(word)
}

/// Hands `each` the pieces of `buffer`, with their offsets in an entry where it is at `offset`.
fn in_pieces(
    buffer: &Buffer,
    offset: u64,
    mut each: impl FnMut(Buffer, u64) -> Result<()>,
) -> Result<()> {
    (0..buffer.len())
        .step_by(PIECE as usize)
        .try_for_each(|at| each(buffer.subspan(at, PIECE.min(buffer.len() - at))?, offset + at))
}
