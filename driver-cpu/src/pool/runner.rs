//! What a seated thread does, worker or helper: find a job, run its tiles, and spin for more.

use std::cell::Cell;
use std::sync::Arc;

use halvik_driver_api::Wait;

use super::board::Board;
use super::job::{Job, Stage};
use super::seats::KEPT;
use crate::float_state;
use crate::plan::now;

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
    /// The seat of this thread, while it has one.
    static SEAT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// The life of a seat's worker.
pub(super) fn work(board: &Arc<Board>, seat: usize) {
    // A thread inherits the mode of its parent, which may have been running kernels.
    float_state::reset();
    SEAT.set(Some(seat));
    // The guard has reported a panic as a lost device, and there is nobody else to tell.
    let _ = board.host.guard(|| {
        while board.seats.await_seat(seat) {
            let seen = Runner::new(board, seat, None).run();
            board.seats.stand(seat);
            if board.news() != seen {
                board.seats.sit_again(seat);
            }
        }
    });
}

/// Runs work on a thread that is waiting for it, if a seat is free.
pub(super) fn help(board: &Arc<Board>, wait: &Wait<'_>) {
    if board.open_jobs() == 0 || wait.is_over() {
        return;
    }
    if let Some(seat) = SEAT.get() {
        // A callback on a seated thread is waiting, and there may be no other thread to do the work.
        Runner { takes_any: true, ..Runner::new(board, seat, Some(wait)) }.run();
    } else if let Some(seat) = board.seats.seat_helper() {
        SEAT.set(Some(seat));
        // As for a worker, the guard has reported any panic.
        let _ = board.host.guard(|| Runner::new(board, seat, Some(wait)).run());
        SEAT.set(None);
        if wait.is_over() {
            // A caller that waits in slices will be right back.
            board.seats.expect_helper();
        }
        board.seats.stand(seat);
    } else {
        return;
    }
    if board.open_jobs() > 0 && board.find(&mut 0, |_| true).is_some() {
        board.recruit(|| true);
    }
}

struct Runner<'a> {
    board: &'a Arc<Board>,
    seat: usize,
    /// What a helper is waiting for.
    wait: Option<&'a Wait<'a>>,
    /// Whether it takes tiles however long they are.
    takes_any: bool,
    /// Whether it has seen several jobs at once, so that a helper can't tell which it waits for.
    saw_several: bool,
    /// When it moves on from its job, if there are others.
    turn_ends: u64,
}

impl<'a> Runner<'a> {
    fn new(board: &'a Arc<Board>, seat: usize, wait: Option<&'a Wait<'a>>) -> Self {
        Self { board, seat, wait, takes_any: wait.is_none(), saw_several: false, turn_ends: 0 }
    }

    /// Runs until there is nothing for this thread, and returns the last news that it acted on.
    fn run(mut self) -> u64 {
        let board = self.board;
        let (mut cursor, mut idle_since) = (self.seat, None);
        let mut job: Option<Arc<Job>> = None;
        loop {
            let seen = board.news();
            if self.is_called_away() {
                return seen;
            }
            let several = board.open_jobs() > 1;
            self.saw_several |= several;
            // A thread follows its job from stage to stage without taking the board's lock.
            let stays = job.as_ref().is_some_and(|job| match several {
                true => job.offer().is_some() && !self.is_turn_over(),
                false => !job.is_over(),
            });
            if !stays {
                let suitable = board.find(&mut cursor, |stage| self.suits(stage));
                job = suitable.or_else(|| board.find(&mut cursor, |_| true));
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
    fn run_stage(&self, job: &Job, stage: &Stage) -> bool {
        let board = self.board;
        let (width, mut ran) = (stage.deal.width, false);
        for step in 0..width {
            if step > 0 && job.is_drained(stage) {
                return ran;
            }
            let lane = (self.seat as u32 + step) % width;
            let steal = lane != self.seat as u32;
            let Some(first) = job.claim(stage, lane, steal) else { continue };
            ran = true;
            let (mut claimed, mut leaving) = (1, false);
            let more = std::iter::from_fn(|| {
                leaving = self.is_called_away() || board.open_jobs() > 1 && self.is_turn_over();
                if leaving {
                    return None;
                }
                job.claim(stage, lane, steal).inspect(|_| claimed += 1)
            });
            let tiles = std::iter::once(first).chain(more).inspect(|_| {
                // This thread can't come back to the kept seat during a long tile.
                board.recruit(|| stage.tile_cost > TURN || !board.seats.expects_helper());
            });
            // SAFETY: each tile was just claimed, and is retired below.
            if let Err(error) = board.host.guard(|| unsafe { job.run(stage, tiles) }).flatten() {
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
    fn lead(&self, job: &Job, ended: &Stage) {
        job.mark_drained(ended);
        // SAFETY: this thread retired the last tile.
        let next = self.board.host.guard(|| unsafe { job.lead(ended, TINY) }).flatten();
        match next.map_err(|error| job.fail(error)) {
            Ok(Some(next)) => self.board.open_stage(job, ended, next),
            Ok(None) | Err(()) => self.board.finish(job, ended),
        }
    }

    /// Waits for news after `seen`. False if this thread should give up its seat instead.
    fn spin(&self, seen: u64, idle_since: u64) -> bool {
        let board = self.board;
        let mut last_job_seen = idle_since;
        loop {
            let time = now();
            let give_up_at = match board.open_jobs() {
                // The caller is about to go on with its own work, and needs the kept core for it.
                0 if self.wait.is_some() || self.seat == KEPT => return false,
                0 => last_job_seen + SPIN_IDLE,
                _ => {
                    last_job_seen = time;
                    idle_since + SPIN_BUSY
                }
            };
            if time >= give_up_at || self.is_called_away() || board.seats.is_closed() {
                return false;
            }
            if board.crowded || time >= idle_since + YIELD_AFTER {
                std::thread::yield_now();
            }
            for _ in 0..8 {
                if board.news() != seen {
                    return true;
                }
                std::hint::spin_loop();
            }
        }
    }
}
