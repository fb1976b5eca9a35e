//! One submission on its way through the pool.
//!
//! A stage is a run of tasks with no barrier among them, cut into tiles. The thread that ends a
//! stage's last tile leads: it runs the tiny tasks that follow by itself, and opens the next
//! stage. So a barrier is one subtraction for each thread and a few stores for the leader.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use crossbeam_utils::CachePadded;
use halvik_base::fork::Mutex;
use halvik_driver_api::{Error, Result, Submission};

use super::costs;
use super::lanes::{Deal, Lanes, MAX_TILES};
use crate::plan::{Cost, CpuTypes, Extent, Plan, now};
use crate::scratch::Scratch;

// Times are in nanoseconds.

/// The least work for a tile or a lane. Taking a tile from another core costs about a tenth of it.
const SMALL_TILE: u64 = 2_000;
/// The most work for a tile that can be cut, so that threads soon notice other jobs and time-outs.
const LARGE_TILE: u64 = 200_000;
/// Between those, this many tiles for each lane. Threads then end within about 1% of each other.
const TILES_PER_LANE: u64 = 64;
/// How long tiny tasks may run on one thread before the job goes back to the pool.
const ALONE_LIMIT: u64 = 100_000;
/// The same for tiny tasks with no barrier between them, which other threads could be running.
const ALONE_STAGE_LIMIT: u64 = 20_000;
/// More tasks than this with no barrier are run as several stages, so that each gets enough tiles.
const MAX_STAGE_TASKS: usize = 256;

/// Runs tasks from `first` on for as long as each is known to take at most `tiny` nanoseconds,
/// and returns the first that it didn't run.
///
/// # Safety
/// The plan's submission is open, the tasks before `first` have ended, and no later one has begun.
pub(super) unsafe fn run_tiny(plan: &Plan, first: usize, tiny: u64) -> Result<usize> {
    if first == plan.len() {
        return Ok(first);
    }
    Scratch::enter(|scratch| {
        let (mut spent, mut spent_in_stage) = (0, 0);
        // The end of one dispatch serves as the start of the next, which halves the clock reads.
        let mut clock = None;
        for task in first..plan.len() {
            if plan.follows_barrier(task) {
                spent_in_stage = 0;
            }
            // SAFETY: the caller's promise, and the tasks since `first` ran whole on this thread.
            let extent = unsafe { plan.extent(task) }?;
            // SAFETY: as above.
            let cost = unsafe { plan.cost(task, &extent) };
            let estimate = if extent.units == 0 { Some(0) } else { costs::estimate(cost) };
            let has_time = spent < ALONE_LIMIT && spent_in_stage < ALONE_STAGE_LIMIT;
            let Some(mut took) = estimate.filter(|&it| it <= tiny && has_time) else {
                return Ok(task);
            };
            let began = matches!(cost, Cost::Like(_)).then(|| clock.unwrap_or_else(now));
            // SAFETY: as above.
            unsafe { plan.run(task, &extent, 0..extent.units, scratch) }?;
            clock = began.map(|began| {
                let ended = now();
                took = ended.saturating_sub(began);
                costs::record(cost, estimate, took);
                ended
            });
            // Even the smallest transfer counts for something.
            spent += took.max(20);
            spent_in_stage += took.max(20);
        }
        Ok(plan.len())
    })
}

/// A stage as the threads that run it see it. It doesn't change once it is open.
pub(super) struct Stage {
    tasks: Range<usize>,
    pub(super) deal: Deal,
    /// The nanoseconds that its longest tile should take; `u64::MAX` if that isn't known.
    pub(super) tile_cost: u64,
}

/// A task's part of its stage.
struct Share {
    extent: Extent,
    cost: Cost,
    estimate: Option<u64>,
    tiles: Range<u32>,
}

impl Share {
    /// The first unit of a tile, or the end of the last tile.
    fn unit(&self, tile: u32) -> u64 {
        let (index, count) = (u64::from(tile - self.tiles.start), self.tiles.len() as u64);
        let units = self.extent.units;
        units / count * index + units % count * index / count
    }
}

/// What is written about a task when its stage opens. Nothing is overwritten, so a thread that is
/// stages behind reads something stale but whole.
#[derive(Default)]
struct Slot {
    share: OnceLock<Share>,
    /// Set for the first task of a stage.
    stage: OnceLock<Stage>,
}

pub(super) struct Job<D: CpuTypes> {
    plan: Box<Plan>,
    slots: Vec<Slot>,
    lanes: Lanes,
    /// The number of the latest stage: one more than the index of its first task.
    current: AtomicU32,
    /// The number of the latest stage whose tiles are known to be all taken; `u32::MAX` once
    /// the job is over.
    drained: AtomicU32,
    /// The tiles of the latest stage that haven't ended.
    remaining: CachePadded<AtomicU32>,
    failure: OnceLock<Error>,
    submission: Mutex<Option<Submission<D>>>,
    /// Where it is in the pool's list, which changes it under its lock.
    pub(super) position: AtomicUsize,
}

impl<D: CpuTypes> Job<D> {
    pub(super) fn new(lanes: usize) -> Self {
        Self {
            plan: Box::default(),
            slots: Vec::new(),
            lanes: Lanes::new(lanes),
            current: AtomicU32::new(0),
            drained: AtomicU32::new(0),
            remaining: CachePadded::default(),
            failure: OnceLock::new(),
            submission: Mutex::new(None),
            position: AtomicUsize::new(0),
        }
    }

    /// Takes on a submission and its plan, with no stage open.
    pub(super) fn reset(&mut self, plan: Box<Plan>, submission: Submission<D>) {
        std::mem::replace(&mut self.plan, plan).recycle();
        self.slots.clear();
        self.slots.resize_with(self.plan.len(), Slot::default);
        self.lanes.reset();
        *self.current.get_mut() = 0;
        *self.drained.get_mut() = 0;
        self.failure.take();
        *self.submission.lock() = Some(submission);
    }

    /// The stage that may still have tiles to take.
    pub(super) fn offer(&self) -> Option<&Stage> {
        let number = self.current.load(Acquire);
        if number <= self.drained.load(Relaxed) {
            return None;
        }
        self.slots[number as usize - 1].stage.get()
    }

    /// Notes that every lane of a stage was found empty, which spares other threads the search.
    pub(super) fn mark_drained(&self, stage: &Stage) {
        self.drained.fetch_max(stage.deal.number, Relaxed);
    }

    /// Whether its last stage has ended.
    pub(super) fn is_over(&self) -> bool {
        self.drained.load(Relaxed) == u32::MAX
    }

    pub(super) fn is_drained(&self, stage: &Stage) -> bool {
        self.drained.load(Relaxed).max(self.current.load(Relaxed) - 1) >= stage.deal.number
    }

    /// Cuts the tasks from `first` to the next barrier into tiles, for [`open`](Self::open).
    ///
    /// # Safety
    /// The submission is open, the tasks before `first` have ended, and no later one has begun.
    pub(super) unsafe fn prepare(&self, first: usize) -> Result<&Stage> {
        let plan = &self.plan;
        let limit = plan.len().min(first + MAX_STAGE_TASKS);
        let end = (first + 1..limit).find(|&task| plan.follows_barrier(task)).unwrap_or(limit);
        let most_tiles = u64::from(MAX_TILES) / (end - first) as u64;
        let lanes = self.lanes.count();
        let balanced = u64::from(lanes) * TILES_PER_LANE;
        let (mut tiles, mut tile_cost, mut total_cost) = (0, 0, 0u64);
        for task in first..end {
            // SAFETY: the caller's promise.
            let extent = unsafe { plan.extent(task) }?;
            // SAFETY: as above.
            let cost = unsafe { plan.cost(task, &extent) };
            let estimate = costs::estimate(cost);
            let wanted = match estimate {
                Some(time) => (time / SMALL_TILE).min(balanced).max(time / LARGE_TILE),
                None => balanced * 16,
            };
            // Even a task with no units gets a tile, so that a stage always has a last one.
            let count = wanted.min(extent.units).clamp(1, most_tiles);
            tile_cost = tile_cost.max(estimate.map_or(u64::MAX, |time| time / count));
            total_cost = total_cost.saturating_add(estimate.unwrap_or(u64::MAX));
            let own = tiles..tiles + count as u32;
            tiles = own.end;
            self.slots[task].share.get_or_init(|| Share { extent, cost, estimate, tiles: own });
        }
        let width = (total_cost / SMALL_TILE).clamp(1, lanes.min(tiles).into()) as u32;
        let deal = Deal { number: first as u32 + 1, tiles, width };
        Ok(self.slots[first].stage.get_or_init(|| Stage { tasks: first..end, deal, tile_cost }))
    }

    /// Lets other threads take the tiles of a stage that was just prepared.
    pub(super) fn open(&self, stage: &Stage) {
        self.remaining.store(stage.deal.tiles, Relaxed);
        self.current.store(stage.deal.number, Release);
    }

    /// Runs the tiny tasks after a stage, and prepares the next one unless the job is over.
    ///
    /// # Safety
    /// [`retire`](Self::retire) made this thread the leader after `ended`.
    pub(super) unsafe fn lead(&self, ended: &Stage, tiny: u64) -> Result<Option<&Stage>> {
        if self.has_failed() {
            return Ok(None);
        }
        // SAFETY: every tile so far has ended, and only the leader opens or finishes anything.
        unsafe {
            let next = run_tiny(&self.plan, ended.tasks.end, tiny)?;
            (next < self.plan.len()).then(|| self.prepare(next)).transpose()
        }
    }

    /// Takes a tile, which must then be given to [`run`](Self::run) and counted in
    /// [`retire`](Self::retire).
    pub(super) fn claim(&self, stage: &Stage, lane: u32, steal: bool) -> Option<u32> {
        self.lanes.claim(stage.deal, lane, steal)
    }

    /// Runs `tiles`, and measures each task whose first tile is among them.
    ///
    /// # Safety
    /// This thread claimed each of them from `stage`, and hasn't retired or run it.
    pub(super) unsafe fn run(&self, stage: &Stage, tiles: impl Iterator<Item = u32>) -> Result<()> {
        let slots = &self.slots[stage.tasks.clone()];
        fn share_of(slot: &Slot) -> &Share {
            slot.share.get().expect("the tasks of an open stage have their shares")
        }
        Scratch::enter(|scratch| {
            let mut sample: Option<Sample<'_>> = None;
            for tile in tiles.filter(|_| !self.has_failed()) {
                let index = slots.partition_point(|slot| share_of(slot).tiles.end <= tile);
                let share = share_of(&slots[index]);
                if let Some(done) = sample.take_if(|it| !std::ptr::eq(it.share, share)) {
                    done.record();
                }
                if tile == share.tiles.start && sample.is_none() {
                    sample = Some(Sample { share, began: now(), units: 0 });
                }
                let units = share.unit(tile)..share.unit(tile + 1);
                if let Some(sample) = &mut sample {
                    sample.units += units.end - units.start;
                }
                let task = stage.tasks.start + index;
                // SAFETY: an unretired tile keeps the submission open, and tiles don't overlap.
                unsafe { self.plan.run(task, &share.extent, units, scratch) }?;
            }
            if let Some(done) = sample {
                done.record();
            }
            Ok(())
        })
    }

    /// Counts tiles as ended. True if they were the stage's last, so that this thread must lead.
    pub(super) fn retire(&self, tiles: u32) -> bool {
        self.remaining.fetch_sub(tiles, AcqRel) == tiles
    }

    /// Makes the job skip its remaining work, and end with its first error.
    pub(super) fn fail(&self, error: Error) {
        self.failure.get_or_init(|| error);
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    /// Completes the submission. Only the leader may, and the host may call back from inside.
    pub(super) fn complete(&self) {
        self.drained.store(u32::MAX, Relaxed);
        let submission = self.submission.lock().take().expect("a job is completed once");
        self.plan.report_times(&submission);
        submission.complete(self.failure.get().cloned().map_or(Ok(()), Err));
    }
}

/// One thread's run of tiles of one task, from which the whole task's cost is estimated.
struct Sample<'a> {
    share: &'a Share,
    began: u64,
    units: u64,
}

impl Sample<'_> {
    fn record(self) {
        let Share { cost, estimate, extent, .. } = *self.share;
        let whole = now().saturating_sub(self.began).saturating_mul(extent.units);
        costs::record(cost, estimate, whole / self.units.max(1));
    }
}
