//! Shadow copies, for mappings, of memory that the host can't reach, kept alike with the device's.
//!
//! What the host changed is uploaded before work uses those bytes, and what work may have changed
//! is downloaded before it signals. Writes through an address can't be seen, so a writable shadow
//! finds them by comparing itself with what the device is known to hold.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use halvik_base::fork::{self, PerProcess};
use halvik_base::{Result, ensure, error};

use super::{Direction, HostBytes, in_pieces, runs};
use crate::sync::{Executor, Fence, Semaphore, Timeout};

/// The bytes that are compared at a time.
const CHUNK: usize = 64 << 10;
/// The most uploads that are queued at a time.
const MOST_UPLOADS: usize = 256;

/// The memory that a shadow is a copy of.
pub(crate) trait DeviceMemory: Send + Sync {
    /// Its device's shadows, and the address of the driver's buffer.
    fn registry(&self) -> (&Shadows, usize);
    fn executor(&self) -> &Arc<Executor>;
    /// Starts a copy between `host` and itself, of which shadows learn nothing. Nothing writes the
    /// source of an upload until the fence is reached.
    fn transfer(&self, direction: Direction, offset: u64, host: &HostBytes) -> Result<Fence>;
}

type Memory = Box<dyn DeviceMemory>;
/// The address of a driver's buffer, bytes of that, and whether they may be written.
pub(crate) type RangeUse = (usize, Range<u64>, bool);

/// A device's shadows.
#[derive(Default)]
pub(crate) struct Shadows {
    count: AtomicUsize,
    /// By the address of the driver's buffer.
    by_buffer: PerProcess<BTreeMap<usize, Vec<Weak<Shadow>>>>,
}

impl Shadows {
    pub(crate) fn any(&self) -> bool {
        self.count.load(SeqCst) > 0
    }

    /// Those that have part of a range of a driver's buffer, each with that part.
    fn over(&self, buffer: usize, range: &Range<u64>) -> Vec<(Arc<Shadow>, Range<u64>)> {
        let known = self.any().then(|| self.by_buffer.lock().get(&buffer).cloned()).flatten();
        let parts = known.into_iter().flatten().filter_map(|shadow| {
            let shadow = shadow.upgrade()?;
            let part = range.start.max(shadow.range.start)..range.end.min(shadow.range.end);
            (!part.is_empty()).then_some((shadow, part))
        });
        parts.collect()
    }

    /// Those that have bytes which a submission uses, if there are any.
    pub(crate) fn of(&self, ranges: impl Iterator<Item = RangeUse>) -> Option<ShadowUses> {
        let mut uses = Vec::<Use>::new();
        for (buffer, range, may_write) in ranges {
            for (shadow, part) in self.over(buffer, &range) {
                let written = if may_write { part.clone() } else { 0..0 };
                match uses.iter_mut().find(|known| Arc::ptr_eq(&known.shadow, &shadow)) {
                    Some(known) => {
                        known.touched = hull(&known.touched, &part);
                        known.written = hull(&known.written, &written);
                    }
                    None => uses.push(Use { shadow, touched: part, written }),
                }
            }
        }
        (!uses.is_empty()).then_some(ShadowUses(uses))
    }
}

fn hull(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    match (a.is_empty(), b.is_empty()) {
        (true, _) => b.clone(),
        (_, true) => a.clone(),
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}

/// The shadows of what one submission uses.
pub(crate) struct ShadowUses(Vec<Use>);

struct Use {
    shadow: Arc<Shadow>,
    touched: Range<u64>,
    written: Range<u64>,
}

impl ShadowUses {
    pub(crate) fn is_written(&self) -> bool {
        self.0.iter().any(|it| !it.written.is_empty())
    }

    /// Before the submission, which holds the result until it has been [refreshed](Self::refresh).
    pub(crate) fn flush(self) -> Result<Vec<Arc<()>>> {
        self.0.iter().try_for_each(|it| it.shadow.flush(it.touched.clone()))?;
        self.0.iter().map(|it| it.shadow.add_user()).collect()
    }

    /// After the submission.
    pub(crate) fn refresh(self) -> Result<()> {
        self.0.iter().try_for_each(|it| it.shadow.refresh(it.written.clone()))
    }
}

/// Runs `transfers` on a range, and keeps its shadows current as for queued work.
pub(crate) fn keep_shadows_current(
    memory: &dyn DeviceMemory,
    direction: Direction,
    range: Range<u64>,
    transfers: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (shadows, buffer) = memory.registry();
    let is_written = matches!(direction, Direction::Upload);
    let uses = || shadows.of(std::iter::once((buffer, range.clone(), is_written)));
    let _users = uses().map(ShadowUses::flush).transpose()?;
    transfers()?;
    is_written.then(uses).flatten().map_or(Ok(()), ShadowUses::refresh)
}

/// A mapping's part of a shadow. It is flushed when it is dropped.
pub(crate) struct ShadowView {
    shadow: Arc<Shadow>,
    /// In the memory, as a shadow's own ranges are. The methods' ranges are within this one.
    range: Range<u64>,
    writable: bool,
}

impl ShadowView {
    /// Mappings share a shadow where they can, so that each sees the other's writes at once.
    pub(crate) fn open(memory: Memory, range: Range<u64>, writable: bool) -> Result<Self> {
        let (shadows, buffer) = memory.registry();
        let others = shadows.over(buffer, &range);
        others.iter().try_for_each(|(shadow, part)| shadow.flush(part.clone()))?;
        let mut covering = others.into_iter().filter(|(_, part)| *part == range).map(|it| it.0);
        let shadow = match covering.find(|it| it.known.is_some() || !writable) {
            Some(shadow) => shadow.refresh(range.clone()).map(|()| shadow)?,
            None => Shadow::new(memory, range.clone(), writable)?,
        };
        Ok(Self { shadow, range, writable })
    }

    pub(crate) fn bytes(&self) -> Result<HostBytes> {
        let Range { start, end } = self.range;
        let bytes = self.shadow.bytes.slice(start - self.shadow.range.start, end - start)?;
        Ok(if self.writable { bytes } else { bytes.into_read_only() })
    }

    pub(crate) fn flush(&self, part: Range<u64>) -> Result<()> {
        self.shadow.flush(self.range.start + part.start..self.range.start + part.end)
    }

    pub(crate) fn refresh(&self, part: Range<u64>) -> Result<()> {
        self.shadow.refresh(self.range.start + part.start..self.range.start + part.end)
    }

    /// Flushes it for the last time.
    pub(crate) fn close(&mut self) -> Result<()> {
        match std::mem::take(&mut self.writable) {
            true => self.shadow.flush(self.range.clone()),
            false => Ok(()),
        }
    }
}

impl Drop for ShadowView {
    fn drop(&mut self) {
        // Only a failing device refuses a flush, and its next work reports that.
        let _ = self.close();
    }
}

struct Shadow {
    memory: Memory,
    range: Range<u64>,
    bytes: HostBytes,
    /// What the device last had from it, or gave it. `None` if the host can't write it.
    known: Option<HostBytes>,
    /// Each submission that may make `known` out of date holds a clone.
    users: Arc<()>,
    /// A ticket lock. A semaphore's waiter lends its thread to the device, which the holder is
    /// waiting for.
    tickets: AtomicU64,
    served: Semaphore,
    generation: u32,
}

struct Guard<'a>(&'a Semaphore, u64);

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        self.0.advance(self.1 + 1);
    }
}

impl Shadow {
    fn new(memory: Memory, range: Range<u64>, writable: bool) -> Result<Arc<Self>> {
        let length = range.end - range.start;
        let too_long = |_| error!(ResourceExhausted, "can't map {length} bytes on this host");
        let length = length.try_into().map_err(too_long)?;
        let shadow = Arc::new(Self {
            memory,
            range,
            bytes: HostBytes::zeroed(length)?,
            known: writable.then(|| HostBytes::zeroed(length)).transpose()?,
            users: Arc::default(),
            tickets: AtomicU64::new(0),
            served: Semaphore::new(0),
            generation: fork::generation(),
        });
        let (shadows, buffer) = shadow.memory.registry();
        shadows.count.fetch_add(1, SeqCst);
        shadow.served.set_signaller(shadow.memory.executor());
        let guard = shadow.lock()?;
        // Work that ends before this is in the download, and work that ends after refreshes it.
        shadows.by_buffer.lock().entry(buffer).or_default().push(Arc::downgrade(&shadow));
        shadow.download_whole(&shadow.range)?;
        shadow.known.iter().try_for_each(|known| known.copy_from(&shadow.bytes, 0))?;
        drop(guard);
        Ok(shadow)
    }

    fn lock(&self) -> Result<Guard<'_>> {
        ensure!(
            self.generation == fork::generation(),
            FailedPrecondition,
            "the buffer was mapped before the process forked"
        );
        let ticket = self.tickets.fetch_add(1, SeqCst);
        self.served.wait(ticket, Timeout::Never).map(|()| Guard(&self.served, ticket))
    }

    fn add_user(&self) -> Result<Arc<()>> {
        self.lock().map(|_guard| self.users.clone())
    }

    fn download_whole(&self, range: &Range<u64>) -> Result<()> {
        let bytes = self.bytes.slice(range.start - self.range.start, range.end - range.start)?;
        self.memory.transfer(Direction::Download, range.start, &bytes)?.wait_for_driver()
    }

    /// Uploads what the host has changed, and shows it to the other shadows of those bytes.
    fn flush(self: &Arc<Self>, range: Range<u64>) -> Result<()> {
        let Some(known) = &self.known else { return Ok(()) };
        let guard = self.lock()?;
        // The bytes between changes can go along, unless running work may be writing them.
        let gap = if Arc::strong_count(&self.users) == 1 { CHUNK } else { 1 };
        let (mut uploads, mut changed) = (Fence::new(), 0..0);
        for (start, length) in chunks(range) {
            let at = start - self.range.start;
            let (old, new) = (copy_of(known, at, length)?, copy_of(&self.bytes, at, length)?);
            if old == new {
                continue;
            }
            let runs: Vec<_> = runs((0..length).filter(|&at| old[at] != new[at]), gap).collect();
            known.write(at, &new)?;
            let new = HostBytes::read_only(new);
            for run in runs {
                let bytes = new.slice(run.start as u64, run.len() as u64)?;
                let offset = start + run.start as u64;
                uploads.extend(&self.memory.transfer(Direction::Upload, offset, &bytes)?);
                if uploads.len() == MOST_UPLOADS {
                    std::mem::take(&mut uploads).wait_for_driver()?;
                }
            }
            changed = hull(&changed, &(start..start + length as u64));
        }
        uploads.wait_for_driver()?;
        drop(guard);
        let (shadows, buffer) = self.memory.registry();
        let others = shadows.over(buffer, &changed).into_iter();
        others.filter(|it| !Arc::ptr_eq(&it.0, self)).try_for_each(|(it, part)| it.refresh(part))
    }

    /// Takes what the device has changed, and leaves the host's own changes to other bytes.
    fn refresh(&self, range: Range<u64>) -> Result<()> {
        let _guard = self.lock()?;
        let Some(known) = &self.known else { return self.download_whole(&range) };
        in_pieces(range.end - range.start, |done, piece| {
            let offset = range.start + done;
            self.memory.transfer(Direction::Download, offset, piece)?.wait_for_driver()?;
            for (start, length) in chunks(0..piece.len() as u64) {
                let at = offset - self.range.start + start;
                let (old, new) = (copy_of(known, at, length)?, copy_of(piece, start, length)?);
                if old != new {
                    for run in runs((0..length).filter(|&at| old[at] != new[at]), 1) {
                        self.bytes.write(at + run.start as u64, &new[run])?;
                    }
                    known.write(at, &new)?;
                }
            }
            Ok(())
        })
    }
}

impl Drop for Shadow {
    fn drop(&mut self) {
        let (shadows, buffer) = self.memory.registry();
        let mut by_buffer = shadows.by_buffer.lock();
        let list = by_buffer.entry(buffer).or_default();
        list.retain(|shadow| shadow.strong_count() > 0);
        if list.is_empty() {
            by_buffer.remove(&buffer);
        }
        shadows.count.fetch_sub(1, SeqCst);
    }
}

/// The start and length of each chunk of a range.
fn chunks(range: Range<u64>) -> impl Iterator<Item = (u64, usize)> {
    let end = range.end;
    range.step_by(CHUNK).map(move |start| (start, (end - start).min(CHUNK as u64) as usize))
}

fn copy_of(bytes: &HostBytes, offset: u64, length: usize) -> Result<Vec<u8>> {
    let mut copy = vec![0; length];
    bytes.read(offset, &mut copy).map(|()| copy)
}
