//! Runs commands that use other devices' buffers, as programs for several devices do.
//!
//! A driver only ever sees its own memory. So a host thread gives each foreign allocation a
//! stand-in on the device, runs the commands, and carries their changes back.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use halvik_driver_api::{BindingAccess, Features};
use halvik_status::Result;
use parking_lot::Mutex;

use super::{Batch, Direction, Role};
use crate::device::Core;
use crate::memory::{Allocation, Block};
use crate::queue::{QueueId, Work, enqueue};
use crate::{Fence, HostBytes, QueueAffinity, Semaphore};

/// Past this many runs of changed bytes, a transfer for each would be too slow.
const MOST_EXACT_RUNS: usize = 1024;
/// The compiler aligns tensors to at least this, so a narrower gap between changes holds no other.
const NARROWEST_TENSOR: usize = 16;

/// The devices whose buffers a device accepts.
#[derive(Default)]
pub(crate) struct Peers {
    any: AtomicBool,
    queues: Mutex<Vec<QueueId>>,
}

impl Peers {
    pub(crate) fn insert(&self, peer: &Core) {
        let mut queues = self.queues.lock();
        if !queues.contains(&peer.ledger().queue) {
            queues.push(peer.ledger().queue);
        }
        self.any.store(true, Ordering::Release);
    }

    pub(super) fn contains(&self, peer: &Core) -> bool {
        self.queues.lock().contains(&peer.ledger().queue)
    }

    /// The work of running `batch` on `core`, whose peers these are.
    pub(crate) fn work_for(&self, core: &Arc<Core>, batch: Batch) -> Work {
        if !self.any.load(Ordering::Acquire) || batch.foreign_ranges(core).next().is_none() {
            return Work::Commands(batch);
        }
        let core = core.clone();
        Work::Host(Box::new(move || run(&core, batch)))
    }
}

/// How a batch uses one foreign allocation.
struct Use {
    allocation: Arc<Allocation>,
    /// From the first byte that it touches to the last.
    span: Range<u64>,
    may_write: bool,
}

/// A stand-in that is a copy, and that the commands may change.
struct Duplicate {
    original: Arc<Block>,
    stand_in: Arc<Block>,
    offset: u64,
    before: HostBytes,
}

fn run(core: &Arc<Core>, mut batch: Batch) -> Result<()> {
    let mut copies = Vec::new();
    for Use { allocation, span, may_write } in uses(core, &batch) {
        let original = allocation.block()?;
        let stand_in = match share(core, &original) {
            Some(shared) => shared,
            None => {
                core.check_size(allocation.size)?;
                let stand_in = Block::allocate(core, allocation.size, false)?;
                let before = contents(&original, span.start, (span.end - span.start) as usize)?;
                before.with_slice(|bytes| stand_in.write(span.start, bytes))?;
                let copy =
                    Duplicate { original, stand_in: stand_in.clone(), offset: span.start, before };
                copies.extend(may_write.then_some(copy));
                stand_in
            }
        };
        batch.stand_ins.push((allocation, stand_in));
    }
    let (done, work) = (Semaphore::new(0).at(1), Work::Commands(batch));
    enqueue(core, "commands on stand-ins", QueueAffinity::ANY, &Fence::new(), &done, work)?;
    done.wait_for_driver()?;
    copies.iter().try_for_each(Duplicate::carry_back)
}

fn uses(core: &Core, batch: &Batch) -> Vec<Use> {
    let mut uses = Vec::<Use>::new();
    for (allocation, span, role) in batch.foreign_ranges(core) {
        let may_write = match role {
            Role::Source | Role::WorkgroupCounts => false,
            Role::Binding(binding) => binding.access != BindingAccess::Read,
            Role::Target | Role::Fill(_) => true,
        };
        match uses.iter_mut().find(|known| Arc::ptr_eq(&known.allocation, allocation)) {
            Some(known) => {
                known.span = known.span.start.min(span.start)..known.span.end.max(span.end);
                known.may_write |= may_write;
            }
            None => uses.push(Use { allocation: allocation.clone(), span, may_write }),
        }
    }
    uses
}

/// The same memory as `original`, where `core` works on host memory and that is some.
fn share(core: &Arc<Core>, original: &Arc<Block>) -> Option<Arc<Block>> {
    let bytes = original.host_bytes().filter(|_| core.has(Features::HOST_MEMORY))?;
    let suits = !bytes.is_empty() && bytes.address().addr().is_multiple_of(64);
    suits.then(|| Block::import(core, bytes).ok()).flatten()
}

fn contents(block: &Arc<Block>, offset: u64, length: usize) -> Result<HostBytes> {
    let bytes = HostBytes::zeroed(length)?;
    bytes.with_slice_mut(|bytes| block.read(offset, bytes))?;
    Ok(bytes)
}

impl Duplicate {
    /// Writes back only the bytes that changed. A program binds a whole buffer to touch a part of
    /// it, and another device may be writing the rest meanwhile.
    fn carry_back(&self) -> Result<()> {
        let after = contents(&self.stand_in, self.offset, self.before.len())?;
        self.before.with_slice(|before| after.with_slice(|after| self.merge(before, after)))
    }

    fn merge(&self, before: &[u8], after: &[u8]) -> Result<()> {
        let changed = |at: &usize| before[*at] != after[*at];
        let Some(first) = (0..before.len()).find(changed) else { return Ok(()) };
        let end = (first..before.len()).rfind(changed).unwrap_or(first) + 1;
        let start = self.offset + first as u64;
        let apply = |target: &mut [u8]| {
            (first..end).filter(changed).for_each(|at| target[at - first] = after[at]);
            Ok(())
        };
        if let Some(bytes) = self.original.host_bytes() {
            return bytes.slice(start, (end - first) as u64)?.with_slice_mut(apply);
        }
        // Writing the bytes between changes could undo the owner's own work, so each run of changes
        // is a transfer. Where narrow gaps are bridged, merges take turns so that two can't clash.
        static MERGING: Mutex<()> = Mutex::new(());
        let _turn = MERGING.lock();
        let merged = contents(&self.original, start, end - first)?;
        merged.with_slice_mut(apply)?;
        let runs = |gap| runs((first..end).filter(changed), gap);
        let is_few = runs(1).nth(MOST_EXACT_RUNS).is_none();
        let mut all = Fence::new();
        for run in runs(if is_few { 1 } else { NARROWEST_TENSOR }) {
            let bytes = merged.slice((run.start - first) as u64, run.len() as u64)?;
            let (block, offset) = (self.original.clone(), self.offset + run.start as u64);
            let work = Work::Commands(Batch::of_block(Direction::Upload, block, offset, bytes));
            let (core, done) = (&self.original.core, Semaphore::new(0).at(1));
            enqueue(core, "host transfer", QueueAffinity::ANY, &Fence::new(), &done, work)?;
            all.extend(&done);
        }
        all.wait_for_driver()
    }
}

/// Groups rising positions into ranges, which at least `gap` other positions lie between.
fn runs(positions: impl Iterator<Item = usize>, gap: usize) -> impl Iterator<Item = Range<usize>> {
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
