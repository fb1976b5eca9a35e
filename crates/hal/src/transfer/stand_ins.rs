//! Runs commands that use other devices' buffers, as programs for several devices do.
//!
//! A driver only ever sees its own memory. So a host thread gives each foreign allocation a
//! stand-in on the device, runs the commands, and carries their changes back. So it does for
//! imported memory that ends inside a word which a shader would read or write whole.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use halvik_base::Result;
use halvik_base::fork::{Lazy, PerProcess};
use halvik_driver_api::Features;

use crate::commands::{Batch, Located};
use crate::device::Core;
use crate::host::{DeviceMemory, Direction, HostBytes, keep_shadows_current, runs, zeroed_vec};
use crate::memory::{Allocation, Block};
use crate::scheduler::launch;
use crate::sync::{Fence, Timeout};

/// Past this many runs of changed bytes, a transfer for each would be too slow.
const MOST_EXACT_RUNS: usize = 1024;
/// The compiler aligns tensors to at least this, so a narrower gap between changes holds no other.
const NARROWEST_TENSOR: usize = 16;

pub(super) fn are_needed(core: &Core, batch: &Batch) -> bool {
    core.stand_ins.load(Ordering::Acquire) && batch.ranges().any(|it| needs_stand_in(core, &it))
}

fn needs_stand_in(core: &Core, (allocation, span, role): &Located) -> bool {
    !std::ptr::eq(&*allocation.core, core)
        || role.overruns(allocation, span.start, span.end - span.start)
}

/// How a batch uses one allocation that needs a stand-in.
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
    before: Vec<u8>,
}

/// Runs `batch`, on stand-ins where it needs them, and waits for it.
pub(super) fn run(core: &Arc<Core>, name: &'static str, mut batch: Batch) -> Result<()> {
    let mut copies = Vec::new();
    for Use { allocation, span, may_write } in uses(core, &batch) {
        let original = allocation.block()?;
        let stand_in = match share(core, &original) {
            Some(shared) => shared,
            None => {
                core.check_size(allocation.size)?;
                let stand_in = Block::allocate(core, allocation.size, false)?;
                let before = contents(&original, span.start, (span.end - span.start) as usize)?;
                stand_in.write(span.start, &before)?;
                let copy =
                    Duplicate { original, stand_in: stand_in.clone(), offset: span.start, before };
                copies.extend(may_write.then_some(copy));
                stand_in
            }
        };
        batch.stand_ins.push((allocation, stand_in));
    }
    let name = if batch.stand_ins.is_empty() { name } else { "commands on stand-ins" };
    launch(core, name, batch)?.wait(Timeout::Never)?;
    copies.iter().try_for_each(Duplicate::carry_back)
}

fn uses(core: &Core, batch: &Batch) -> Vec<Use> {
    let mut uses = Vec::<Use>::new();
    for (allocation, span, _) in batch.ranges().filter(|it| needs_stand_in(core, it)) {
        if !uses.iter().any(|known| Arc::ptr_eq(&known.allocation, allocation)) {
            uses.push(Use { allocation: allocation.clone(), span, may_write: false });
        }
    }
    // A stand-in takes the place of its allocation in every command.
    for (allocation, span, role) in batch.ranges() {
        if let Some(known) = uses.iter_mut().find(|it| Arc::ptr_eq(&it.allocation, allocation)) {
            known.span = known.span.start.min(span.start)..known.span.end.max(span.end);
            known.may_write |= role.may_write();
        }
    }
    uses
}

/// The same memory as `original`, where `core` works on host memory and that is some.
fn share(core: &Arc<Core>, original: &Arc<Block>) -> Option<Arc<Block>> {
    let bytes = original.host_bytes().filter(|_| core.has(Features::HOST_MEMORY))?;
    let suits = !bytes.is_empty()
        && !original.ends_inside_a_word()
        && bytes.address().addr().is_multiple_of(64);
    suits.then(|| Block::import(core, bytes).ok()).flatten()
}

fn contents(block: &Arc<Block>, offset: u64, length: usize) -> Result<Vec<u8>> {
    let mut bytes = zeroed_vec(length as u64)?;
    block.read(offset, &mut bytes).map(|()| bytes)
}

impl Duplicate {
    /// Writes back only the bytes that changed. A program binds a whole buffer to touch a part of
    /// it, and another device may be writing the rest meanwhile.
    fn carry_back(&self) -> Result<()> {
        let after = contents(&self.stand_in, self.offset, self.before.len())?;
        let changed = |at: &usize| self.before[*at] != after[*at];
        let Some(first) = (0..after.len()).find(changed) else { return Ok(()) };
        let end = (first..after.len()).rfind(changed).unwrap_or(first) + 1;
        let runs = |gap| runs((first..end).filter(changed), gap);
        let place = |at: usize| self.offset + at as u64;
        if let Some(bytes) = self.original.host_bytes() {
            return runs(1).try_for_each(|run| bytes.write(place(run.start), &after[run]));
        }
        // Writing the bytes between changes could undo the owner's own work, so each run of changes
        // is a transfer. Where narrow gaps are bridged, merges take turns so that two can't clash.
        static MERGING: Lazy<PerProcess<()>> = Lazy::new(PerProcess::default);
        let transfer = |way, at, host: &_| self.original.transfer(way, place(at), host);
        keep_shadows_current(&self.original, Direction::Upload, place(first)..place(end), || {
            let _turn = MERGING.lock();
            let merged = HostBytes::zeroed(end - first)?;
            transfer(Direction::Download, first, &merged)?.wait_for_driver()?;
            runs(1).try_for_each(|run| merged.write((run.start - first) as u64, &after[run]))?;
            let is_few = runs(1).nth(MOST_EXACT_RUNS).is_none();
            let mut all = Fence::new();
            for run in runs(if is_few { 1 } else { NARROWEST_TENSOR }) {
                let bytes = merged.slice((run.start - first) as u64, run.len() as u64)?;
                all.extend(&transfer(Direction::Upload, run.start, &bytes)?);
            }
            all.wait_for_driver()
        })
    }
}
