//! Copies, for mappings, of memory that the host can't reach, kept alike with the device's.
//!
//! What the host changed is uploaded before work uses those bytes, and what work may have changed
//! is downloaded before it signals. Writes through an address can't be seen, so a writable mirror
//! finds them by comparing itself with what the device is known to hold.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use halvik_base::fork::{self, PerProcess};
use halvik_base::{Result, ensure, error};

use super::staging::in_pieces;
use super::{Block, HostBytes};
use crate::commands::{Bound, Direction};
use crate::{Fence, Semaphore, Timeout};

/// The bytes that are compared at a time.
const CHUNK: usize = 64 << 10;
/// The most uploads that are queued at a time.
const MOST_UPLOADS: usize = 256;

/// A device's mirrors.
#[derive(Default)]
pub(crate) struct Mirrors {
    count: AtomicUsize,
    /// By the address of the driver's buffer.
    by_buffer: PerProcess<BTreeMap<usize, Vec<Weak<Mirror>>>>,
}

impl Mirrors {
    pub(crate) fn any(&self) -> bool {
        self.count.load(SeqCst) > 0
    }

    /// Those that have part of a range of a driver's buffer, each with that part.
    fn over(&self, buffer: usize, range: &Range<u64>) -> Vec<(Arc<Mirror>, Range<u64>)> {
        let known = self.any().then(|| self.by_buffer.lock().get(&buffer).cloned()).flatten();
        let parts = known.into_iter().flatten().filter_map(|mirror| {
            let mirror = mirror.upgrade()?;
            let part = range.start.max(mirror.range.start)..range.end.min(mirror.range.end);
            (!part.is_empty()).then_some((mirror, part))
        });
        parts.collect()
    }

    /// Those that have bytes which these commands use, if there are any.
    pub(crate) fn of(&self, commands: &Bound) -> Option<Mirrored> {
        let mut uses = Vec::<Use>::new();
        for (buffer, range, may_write) in commands.uses() {
            for (mirror, part) in self.over(buffer, &range) {
                let written = if may_write { part.clone() } else { 0..0 };
                match uses.iter_mut().find(|known| Arc::ptr_eq(&known.mirror, &mirror)) {
                    Some(known) => {
                        known.touched = hull(&known.touched, &part);
                        known.written = hull(&known.written, &written);
                    }
                    None => uses.push(Use { mirror, touched: part, written }),
                }
            }
        }
        (!uses.is_empty()).then_some(Mirrored(uses))
    }
}

fn hull(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    match (a.is_empty(), b.is_empty()) {
        (true, _) => b.clone(),
        (_, true) => a.clone(),
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}

/// The mirrors of what one submission uses.
pub(crate) struct Mirrored(Vec<Use>);

struct Use {
    mirror: Arc<Mirror>,
    touched: Range<u64>,
    written: Range<u64>,
}

impl Mirrored {
    pub(crate) fn is_written(&self) -> bool {
        self.0.iter().any(|it| !it.written.is_empty())
    }

    /// Before the submission, which holds the result until it has been [refreshed](Self::refresh).
    pub(crate) fn flush(self) -> Result<Vec<Arc<()>>> {
        self.0.iter().try_for_each(|it| it.mirror.flush(it.touched.clone()))?;
        self.0.iter().map(|it| it.mirror.add_user()).collect()
    }

    /// After the submission.
    pub(crate) fn refresh(self) -> Result<()> {
        self.0.iter().try_for_each(|it| it.mirror.refresh(it.written.clone()))
    }
}

impl Block {
    fn mirrors(&self, range: &Range<u64>) -> Vec<(Arc<Mirror>, Range<u64>)> {
        self.core.mirrors.over(self.location().0.addr(), range)
    }

    /// Runs `transfers` on a range in the way that queued work is run.
    pub(crate) fn among_mirrors(
        &self,
        direction: Direction,
        range: Range<u64>,
        transfers: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let before = self.mirrors(&range);
        before.iter().try_for_each(|(mirror, part)| mirror.flush(part.clone()))?;
        let _users = before.iter().map(|it| it.0.add_user()).collect::<Result<Vec<_>>>()?;
        transfers()?;
        match direction {
            Direction::Upload => {
                self.mirrors(&range).into_iter().try_for_each(|(it, part)| it.refresh(part))
            }
            Direction::Download => Ok(()),
        }
    }
}

/// A mapping's part of a mirror. It is flushed when it is dropped.
pub(super) struct Window {
    mirror: Arc<Mirror>,
    /// In the block, as a mirror's own ranges are. The methods' ranges are within this one.
    range: Range<u64>,
    writable: bool,
}

impl Window {
    /// Mappings share a mirror where they can, so that each sees the other's writes at once.
    pub(super) fn open(block: &Arc<Block>, range: Range<u64>, writable: bool) -> Result<Self> {
        let others = block.mirrors(&range);
        others.iter().try_for_each(|(mirror, part)| mirror.flush(part.clone()))?;
        let mut covering = others.into_iter().filter(|(_, part)| *part == range).map(|it| it.0);
        let mirror = match covering.find(|it| it.known.is_some() || !writable) {
            Some(mirror) => mirror.refresh(range.clone()).map(|()| mirror)?,
            None => Mirror::new(block, range.clone(), writable)?,
        };
        Ok(Self { mirror, range, writable })
    }

    pub(super) fn bytes(&self) -> Result<HostBytes> {
        let Range { start, end } = self.range;
        let bytes = self.mirror.bytes.slice(start - self.mirror.range.start, end - start)?;
        Ok(if self.writable { bytes } else { bytes.into_read_only() })
    }

    pub(super) fn flush(&self, part: Range<u64>) -> Result<()> {
        self.mirror.flush(self.range.start + part.start..self.range.start + part.end)
    }

    pub(super) fn refresh(&self, part: Range<u64>) -> Result<()> {
        self.mirror.refresh(self.range.start + part.start..self.range.start + part.end)
    }

    pub(super) fn close(mut self) -> Result<()> {
        self.flush_once()
    }

    fn flush_once(&mut self) -> Result<()> {
        match std::mem::take(&mut self.writable) {
            true => self.mirror.flush(self.range.clone()),
            false => Ok(()),
        }
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        // Only a failing device refuses a flush, and its next work reports that.
        let _ = self.flush_once();
    }
}

struct Mirror {
    block: Arc<Block>,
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

struct Turn<'a>(&'a Semaphore, u64);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.advance(self.1 + 1);
    }
}

impl Mirror {
    fn new(block: &Arc<Block>, range: Range<u64>, writable: bool) -> Result<Arc<Self>> {
        let length = range.end - range.start;
        let too_long = |_| error!(ResourceExhausted, "can't map {length} bytes on this host");
        let length = length.try_into().map_err(too_long)?;
        let mirror = Arc::new(Self {
            block: block.clone(),
            range,
            bytes: HostBytes::zeroed(length)?,
            known: writable.then(|| HostBytes::zeroed(length)).transpose()?,
            users: Arc::default(),
            tickets: AtomicU64::new(0),
            served: Semaphore::new(0),
            generation: fork::generation(),
        });
        let (mirrors, buffer) = (&block.core.mirrors, block.location().0.addr());
        mirrors.count.fetch_add(1, SeqCst);
        mirror.served.set_signaller(&block.core);
        let turn = mirror.turn()?;
        // Work that ends before this is in the download, and work that ends after refreshes it.
        mirrors.by_buffer.lock().entry(buffer).or_default().push(Arc::downgrade(&mirror));
        mirror.download_whole(&mirror.range)?;
        mirror.known.iter().try_for_each(|known| known.copy_from(&mirror.bytes, 0))?;
        drop(turn);
        Ok(mirror)
    }

    fn turn(&self) -> Result<Turn<'_>> {
        ensure!(
            self.generation == fork::generation(),
            FailedPrecondition,
            "the buffer was mapped before the process forked"
        );
        let ticket = self.tickets.fetch_add(1, SeqCst);
        self.served.wait(ticket, Timeout::Never).map(|()| Turn(&self.served, ticket))
    }

    fn add_user(&self) -> Result<Arc<()>> {
        self.turn().map(|_turn| self.users.clone())
    }

    fn download_whole(&self, range: &Range<u64>) -> Result<()> {
        let bytes = self.bytes.slice(range.start - self.range.start, range.end - range.start)?;
        self.block.transfer(Direction::Download, range.start, &bytes)?.wait_for_driver()
    }

    /// Uploads what the host has changed, and shows it to the other mirrors of those bytes.
    fn flush(self: &Arc<Self>, range: Range<u64>) -> Result<()> {
        let Some(known) = &self.known else { return Ok(()) };
        let turn = self.turn()?;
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
                uploads.extend(&self.block.transfer(Direction::Upload, offset, &bytes)?);
                if uploads.len() == MOST_UPLOADS {
                    std::mem::take(&mut uploads).wait_for_driver()?;
                }
            }
            changed = hull(&changed, &(start..start + length as u64));
        }
        uploads.wait_for_driver()?;
        drop(turn);
        let others =
            self.block.mirrors(&changed).into_iter().filter(|it| !Arc::ptr_eq(&it.0, self));
        others.into_iter().try_for_each(|(mirror, part)| mirror.refresh(part))
    }

    /// Takes what the device has changed, and leaves the host's own changes to other bytes.
    fn refresh(&self, range: Range<u64>) -> Result<()> {
        let _turn = self.turn()?;
        let Some(known) = &self.known else { return self.download_whole(&range) };
        in_pieces(range.end - range.start, |done, piece| {
            let offset = range.start + done;
            self.block.transfer(Direction::Download, offset, piece)?.wait_for_driver()?;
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

impl Drop for Mirror {
    fn drop(&mut self) {
        let (mirrors, buffer) = (&self.block.core.mirrors, self.block.location().0.addr());
        let mut by_buffer = mirrors.by_buffer.lock();
        let list = by_buffer.entry(buffer).or_default();
        list.retain(|mirror| mirror.strong_count() > 0);
        if list.is_empty() {
            by_buffer.remove(&buffer);
        }
        mirrors.count.fetch_sub(1, SeqCst);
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

/// Groups rising positions into ranges, which at least `gap` other positions lie between.
pub(crate) fn runs(
    positions: impl Iterator<Item = usize>,
    gap: usize,
) -> impl Iterator<Item = Range<usize>> {
    let mut positions = positions.peekable();
    std::iter::from_fn(move || {
        let start = positions.next()?;
        let mut end = start + 1;
        while let Some(next) = positions.next_if(|&next| next - end < gap) {
            end = next + 1;
        }
        Some(start..end)
    })
}
