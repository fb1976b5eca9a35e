//! Who may be busy: a pool has one seat for each core, and a thread runs or spins only in a seat.
//!
//! Each seat has a worker thread, started when first needed and parked while it isn't seated. A
//! thread that waits for the device can take any free seat as a helper. Seat 0 is kept for such a
//! helper: its worker is only offered it, and leaves a short time for a helper to come first.
//!
//! No wake-up is lost, because whoever adds work announces it and then counts the seated, while
//! whoever stands up uncounts itself and then looks for work, all in sequentially consistent order.
#![forbid(unsafe_code)]

use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU8, AtomicU64};
use std::thread::{self, JoinHandle};

use halvik_base::fork::{self, Mutex};

use crate::plan::now;

/// The seat that is kept for a helper.
pub(super) const KEPT: usize = 0;
/// How long it is kept, in nanoseconds. A caller that is going to wait does so well within this.
const GRACE: u64 = 50_000;
/// Workers run the host's callbacks, which may be written for a main thread's stack.
const STACK_SIZE: usize = 8 << 20;

const FREE: u8 = 0;
const OFFERED: u8 = 1;
const WORKER: u8 = 2;
const HELPER: u8 = 3;

#[derive(Default)]
struct Seat {
    state: AtomicU8,
    worker: Mutex<Option<JoinHandle<()>>>,
}

pub(super) struct Seats {
    seats: Box<[Seat]>,
    /// How many aren't free. It trails the seats themselves, so it can dip below 0.
    taken: AtomicIsize,
    kept_until: AtomicU64,
    closed: AtomicBool,
}

impl Seats {
    pub(super) fn new(count: usize) -> Self {
        Self {
            seats: (0..count).map(|_| Seat::default()).collect(),
            taken: AtomicIsize::new(0),
            kept_until: AtomicU64::new(0),
            closed: AtomicBool::new(false),
        }
    }

    pub(super) fn count(&self) -> usize {
        self.seats.len()
    }

    /// Whether a seat is free while fewer than `wanted` are taken.
    pub(super) fn lack(&self, wanted: isize) -> bool {
        self.taken.load(SeqCst) < wanted.min(self.count() as isize)
    }

    fn change(&self, seat: usize, from: u8, to: u8) -> bool {
        let state = &self.seats[seat].state;
        let won =
            state.load(SeqCst) == from && state.compare_exchange(from, to, SeqCst, SeqCst).is_ok();
        if won && from == FREE {
            self.taken.fetch_add(1, SeqCst);
        }
        won
    }

    /// Gives a free seat, not the kept one, to its worker, which must then be [woken](Self::wake).
    pub(super) fn assign(&self) -> Option<usize> {
        (KEPT + 1..self.count()).find(|&seat| self.change(seat, FREE, WORKER))
    }

    /// Offers the kept seat, if it is free, to its worker, which must then be woken.
    pub(super) fn offer_kept(&self) -> bool {
        self.change(KEPT, FREE, OFFERED)
    }

    /// Starts the time in which only a helper may take the kept seat.
    pub(super) fn expect_helper(&self) {
        self.kept_until.store(now() + GRACE, Relaxed);
    }

    pub(super) fn expects_helper(&self) -> bool {
        now() < self.kept_until.load(Relaxed)
    }

    pub(super) fn seat_helper(&self) -> Option<usize> {
        if self.change(KEPT, OFFERED, HELPER) {
            return Some(KEPT);
        }
        (0..self.count()).find(|&seat| self.change(seat, FREE, HELPER))
    }

    /// Frees a seat. The caller must then look for work that counted on it.
    pub(super) fn stand(&self, seat: usize) {
        self.seats[seat].state.store(FREE, SeqCst);
        self.taken.fetch_sub(1, SeqCst);
    }

    /// Gives a worker its seat back, unless someone has taken it or assigned it meanwhile.
    pub(super) fn sit_again(&self, seat: usize) {
        self.change(seat, FREE, if seat == KEPT { OFFERED } else { WORKER });
    }

    /// Blocks a seat's worker until it is seated. False if the pool has closed instead.
    pub(super) fn await_seat(&self, seat: usize) -> bool {
        while !self.is_closed() {
            match self.seats[seat].state.load(SeqCst) {
                WORKER => return true,
                OFFERED => {
                    // Later submissions move the time on, and mustn't put this off for ever.
                    let until = self.kept_until.load(Relaxed);
                    while now() < until && self.seats[seat].state.load(Relaxed) == OFFERED {
                        thread::yield_now();
                    }
                    self.change(seat, OFFERED, WORKER);
                }
                _ => thread::park(),
            }
        }
        false
    }

    /// Unparks a seat's worker, or starts it with the function that `body` makes.
    pub(super) fn wake<F>(&self, seat: usize, body: impl FnOnce() -> F) -> io::Result<()>
    where
        F: FnOnce() + Send + 'static,
    {
        let mut worker = self.seats[seat].worker.lock();
        match &*worker {
            Some(worker) => worker.thread().unpark(),
            None if self.is_closed() => {}
            None => {
                let builder = thread::Builder::new().name(format!("halvik-cpu-{seat}"));
                *worker = Some(builder.stack_size(STACK_SIZE).spawn(fork::thread_body(body()))?);
            }
        }
        Ok(())
    }

    /// Takes a seat whose worker couldn't be started out of the count. It isn't assigned again.
    pub(super) fn abandon(&self, seat: usize) {
        if seat != KEPT || self.change(KEPT, OFFERED, WORKER) {
            self.taken.fetch_sub(1, SeqCst);
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    /// Ends the workers, and waits for them.
    pub(super) fn close(&self) {
        self.closed.store(true, SeqCst);
        let workers: Vec<_> = self.seats.iter().filter_map(|it| it.worker.lock().take()).collect();
        workers.iter().for_each(|worker| worker.thread().unpark());
        for worker in workers {
            // A worker's panic was reported as a lost device when it happened.
            let _ = worker.join();
        }
    }
}
