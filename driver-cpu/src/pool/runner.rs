//! What a thread with a slot does, worker or helper: find a job, run its tiles, and spin for more.

use std::cell::Cell;
use std::sync::Arc;

use halvik_driver_api::Wait;

use super::job::{Job, Stage};
use super::scheduler::Scheduler;
use super::slots::RESERVED;
use crate::float_state;
use crate::plan::{CpuTypes, now};

// Times are in nanoseconds.

/// Tasks up to this long stay on the leader: sharing them would save less than it costs.
const TINY: u64 = 4_000;
/// How long a thread stays with one job while there are others.
const TURN: u64 = 200_000;
/// A tile longer than this keeps its thread from noticing anything else for too long.
const LONG_TILE: u64 = 2_000_000;
/// How long a worker spins when there is no job: enough to bridge back-to-back calls.
const SPIN_IDLE: u64 = 100_000;
/// How long a thread spins while others end a stage.
const SPIN_BUSY: u64 = 1_000_000;
/// After this long, a spinning thread offers its core to any other thread that wants it.
const YIELD_AFTER: u64 = 20_000;

thread_local! {
    /// The slot of this thread, while it has one.
    static SLOT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// The life of a slot's worker.
pub(super) fn work<D: CpuTypes>(scheduler: &Arc<Scheduler<D>>, slot: usize) {
    // A thread inherits the mode of its parent, which may have been running kernels.
    float_state::reset();
    SLOT.set(Some(slot));
    // The guard has reported a panic as a lost device, and there is nobody else to tell.
    let _ = scheduler.host.guard(|| {
        while scheduler.slots.await_slot(slot) {
            let seen = Runner::new(scheduler, slot, None).run();
            scheduler.slots.release(slot);
            if scheduler.epoch() != seen {
                scheduler.slots.reacquire(slot);
            }
        }
    });
}

/// Runs work on a thread that is waiting for it, if a slot is free.
pub(super) fn help<D: CpuTypes>(scheduler: &Arc<Scheduler<D>>, wait: &Wait<'_>) {
    if scheduler.open_jobs() == 0 || wait.is_over() {
        return;
    }
    if let Some(slot) = SLOT.get() {
        // A callback on a thread with a slot is waiting, and there may be no other thread to do the work.
        Runner { takes_any: true, ..Runner::new(scheduler, slot, Some(wait)) }.run();
    } else if let Some(slot) = scheduler.slots.acquire_for_helper() {
        SLOT.set(Some(slot));
        // As for a worker, the guard has reported any panic.
        let _ = scheduler.host.guard(|| Runner::new(scheduler, slot, Some(wait)).run());
        SLOT.set(None);
        if wait.is_over() {
            // A caller that waits in slices will be right back.
            scheduler.slots.expect_helper();
        }
        scheduler.slots.release(slot);
    } else {
        return;
    }
    if scheduler.open_jobs() > 0 && scheduler.find(&mut 0, |_| true).is_some() {
        scheduler.recruit(|| true);
    }
}

struct Runner<'a, D: CpuTypes> {
    scheduler: &'a Arc<Scheduler<D>>,
    slot: usize,
    /// What a helper is waiting for.
    wait: Option<&'a Wait<'a>>,
    /// Whether it takes tiles however long they are.
    takes_any: bool,
    /// Whether it has seen several jobs at once, so that a helper can't tell which it waits for.
    saw_several: bool,
    /// When it moves on from its job, if there are others.
    turn_ends: u64,
}

impl<'a, D: CpuTypes> Runner<'a, D> {
    fn new(scheduler: &'a Arc<Scheduler<D>>, slot: usize, wait: Option<&'a Wait<'a>>) -> Self {
        Self { scheduler, slot, wait, takes_any: wait.is_none(), saw_several: false, turn_ends: 0 }
    }

    /// Runs until there is nothing for this thread, and returns the last epoch that it acted on.
    fn run(mut self) -> u64 {
        let scheduler = self.scheduler;
        let (mut cursor, mut idle_since) = (self.slot, None);
        let mut job: Option<Arc<Job<D>>> = None;
        loop {
            let seen = scheduler.epoch();
            if self.is_called_away() {
                return seen;
            }
            let several = scheduler.open_jobs() > 1;
            self.saw_several |= several;
            // A thread follows its job from stage to stage without taking the scheduler's lock.
            let stays = job.as_ref().is_some_and(|job| match several {
                true => job.offer().is_some() && !self.is_turn_over(),
                false => !job.is_over(),
            });
            if !stays {
                let suitable = scheduler.find(&mut cursor, |stage| self.suits(stage));
                job = suitable.or_else(|| scheduler.find(&mut cursor, |_| true));
                self.turn_ends = now() + TURN;
            }
            match job.as_deref().and_then(|job| Some((job, job.offer()?))) {
                Some((_, stage)) if !self.suits(stage) => return seen,
                Some((job, stage)) => {
                    if self.run_stage(job, stage) {
                        idle_since = None;
                    }
                }
                // Its tiles went to others just now, but another job may have some.
                None if several && job.is_some() => {}
                None if self.spin(seen, *idle_since.get_or_insert_with(now)) => {}
                None => return seen,
            }
        }
    }

    fn is_turn_over(&self) -> bool {
        now() >= self.turn_ends
    }

    fn is_called_away(&self) -> bool {
        self.wait.is_some_and(Wait::is_over)
    }

    /// A helper must get back to its caller in time. It only risks a long tile when it waits with
    /// no deadline for what must be that tile's own job.
    fn suits(&self, stage: &Stage) -> bool {
        self.takes_any
            || stage.tile_cost <= LONG_TILE
            || !self.saw_several && self.wait.is_none_or(|wait| wait.remaining().is_none())
    }

    /// Runs tiles of a stage until none is left or the turn is over. True if it ran any.
    fn run_stage(&self, job: &Job<D>, stage: &Stage) -> bool {
        let scheduler = self.scheduler;
        let (width, mut ran) = (stage.deal.width, false);
        for step in 0..width {
            if step > 0 && job.is_drained(stage) {
                return ran;
            }
            let lane = (self.slot as u32 + step) % width;
            let steal = lane != self.slot as u32;
            let Some(first) = job.claim(stage, lane, steal) else { continue };
            ran = true;
            let (mut claimed, mut leaving) = (1, false);
            let more = std::iter::from_fn(|| {
                leaving = self.is_called_away() || scheduler.open_jobs() > 1 && self.is_turn_over();
                if leaving {
                    return None;
                }
                job.claim(stage, lane, steal).inspect(|_| claimed += 1)
            });
            let tiles = std::iter::once(first).chain(more).inspect(|_| {
                // This thread can't come back to the reserved slot during a long tile.
                scheduler.recruit(|| stage.tile_cost > TURN || !scheduler.slots.expects_helper());
            });
            // SAFETY: each tile was just claimed, and is retired below.
            if let Err(error) = scheduler.host.guard(|| unsafe { job.run(stage, tiles) }).flatten()
            {
                job.fail(error);
            }
            if job.retire(claimed) {
                self.lead(job, stage);
                return true;
            }
            if leaving || job.has_failed() {
                return true;
            }
        }
        job.mark_drained(stage);
        ran
    }

    /// Moves a job past the stage whose last tile this thread retired.
    fn lead(&self, job: &Job<D>, ended: &Stage) {
        job.mark_drained(ended);
        // SAFETY: this thread retired the last tile.
        let next = self.scheduler.host.guard(|| unsafe { job.lead(ended, TINY) }).flatten();
        match next.map_err(|error| job.fail(error)) {
            Ok(Some(next)) => self.scheduler.open_stage(job, ended, next),
            Ok(None) | Err(()) => self.scheduler.finish(job, ended),
        }
    }

    /// Waits for a change of epoch after `seen`. False if this thread should give up its slot instead.
    fn spin(&self, seen: u64, idle_since: u64) -> bool {
        let scheduler = self.scheduler;
        let mut last_job_seen = idle_since;
        loop {
            let time = now();
            let give_up_at = match scheduler.open_jobs() {
                // The caller is about to go on with its own work, and needs the reserved core for it.
                0 if self.wait.is_some() || self.slot == RESERVED => return false,
                0 => last_job_seen + SPIN_IDLE,
                _ => {
                    last_job_seen = time;
                    idle_since + SPIN_BUSY
                }
            };
            if time >= give_up_at || self.is_called_away() || scheduler.slots.is_closed() {
                return false;
            }
            if scheduler.crowded || time >= idle_since + YIELD_AFTER {
                std::thread::yield_now();
            }
            for _ in 0..8 {
                if scheduler.epoch() != seen {
                    return true;
                }
                std::hint::spin_loop();
            }
        }
    }
}
