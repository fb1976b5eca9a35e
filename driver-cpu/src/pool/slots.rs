//! Keeps a pool to one busy thread for each core: a thread runs or spins only while it holds a slot.
//!
//! Each slot has a worker thread, started when first needed and parked while it doesn't hold the
//! slot. A thread that waits for the device can take any free slot as a helper. Slot 0 is reserved
//! for such a helper: its worker is only offered it, and leaves a short time for a helper to come.
//!
//! No wake-up is lost. Whoever adds work announces it and then counts the slots that are held, while
//! whoever frees a slot lowers that count and then looks for work, in sequentially consistent order.
#![forbid(unsafe_code)]

use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU8, AtomicU64};
use std::thread::{self, JoinHandle};

use halvik_base::fork::{self, Mutex};

use crate::plan::now;

/// The slot that is reserved for a helper.
pub(super) const RESERVED: usize = 0;
/// How long it is reserved, in nanoseconds. A caller that is going to wait does so well within this.
const GRACE: u64 = 50_000;
/// Workers run the host's callbacks, which may be written for a main thread's stack.
const STACK_SIZE: usize = 8 << 20;

const FREE: u8 = 0;
const OFFERED: u8 = 1;
const WORKER: u8 = 2;
const HELPER: u8 = 3;

#[derive(Default)]
struct Slot {
    state: AtomicU8,
    worker: Mutex<Option<JoinHandle<()>>>,
}

pub(super) struct Slots {
    slots: Box<[Slot]>,
    /// How many aren't free. It trails the slots themselves, so it can dip below 0.
    taken: AtomicIsize,
    reserved_until: AtomicU64,
    closed: AtomicBool,
}

impl Slots {
    pub(super) fn new(count: usize) -> Self {
        Self {
            slots: (0..count).map(|_| Slot::default()).collect(),
            taken: AtomicIsize::new(0),
            reserved_until: AtomicU64::new(0),
            closed: AtomicBool::new(false),
        }
    }

    pub(super) fn count(&self) -> usize {
        self.slots.len()
    }

    /// Whether a slot is free while fewer than `wanted` are taken.
    pub(super) fn lack(&self, wanted: isize) -> bool {
        self.taken.load(SeqCst) < wanted.min(self.count() as isize)
    }

    fn change(&self, slot: usize, from: u8, to: u8) -> bool {
        let state = &self.slots[slot].state;
        let won =
            state.load(SeqCst) == from && state.compare_exchange(from, to, SeqCst, SeqCst).is_ok();
        if won && from == FREE {
            self.taken.fetch_add(1, SeqCst);
        }
        won
    }

    /// Gives a free slot, not the reserved one, to its worker, which must then be [woken](Self::wake).
    pub(super) fn assign(&self) -> Option<usize> {
        (RESERVED + 1..self.count()).find(|&slot| self.change(slot, FREE, WORKER))
    }

    /// Offers the reserved slot, if it is free, to its worker, which must then be woken.
    pub(super) fn offer_reserved(&self) -> bool {
        self.change(RESERVED, FREE, OFFERED)
    }

    /// Starts the time in which only a helper may take the reserved slot.
    pub(super) fn expect_helper(&self) {
        self.reserved_until.store(now() + GRACE, Relaxed);
    }

    pub(super) fn expects_helper(&self) -> bool {
        now() < self.reserved_until.load(Relaxed)
    }

    pub(super) fn acquire_for_helper(&self) -> Option<usize> {
        if self.change(RESERVED, OFFERED, HELPER) {
            return Some(RESERVED);
        }
        (0..self.count()).find(|&slot| self.change(slot, FREE, HELPER))
    }

    /// Frees a slot. The caller must then look for work that counted on it.
    pub(super) fn release(&self, slot: usize) {
        self.slots[slot].state.store(FREE, SeqCst);
        self.taken.fetch_sub(1, SeqCst);
    }

    /// Gives a worker its slot back, unless someone has taken it or assigned it meanwhile.
    pub(super) fn reacquire(&self, slot: usize) {
        self.change(slot, FREE, if slot == RESERVED { OFFERED } else { WORKER });
    }

    /// Blocks a slot's worker until it has that slot. False if the pool has closed instead.
    pub(super) fn await_slot(&self, slot: usize) -> bool {
        while !self.is_closed() {
            match self.slots[slot].state.load(SeqCst) {
                WORKER => return true,
                OFFERED => {
                    // Later submissions move the time on, and mustn't put this off for ever.
                    let until = self.reserved_until.load(Relaxed);
                    while now() < until && self.slots[slot].state.load(Relaxed) == OFFERED {
                        thread::yield_now();
                    }
                    self.change(slot, OFFERED, WORKER);
                }
                _ => thread::park(),
            }
        }
        false
    }

    /// Unparks a slot's worker, or starts it with the function that `body` makes.
    pub(super) fn wake<F>(&self, slot: usize, body: impl FnOnce() -> F) -> io::Result<()>
    where
        F: FnOnce() + Send + 'static,
    {
        let mut worker = self.slots[slot].worker.lock();
        match &*worker {
            Some(worker) => worker.thread().unpark(),
            None if self.is_closed() => {}
            None => {
                let builder = thread::Builder::new().name(format!("halvik-cpu-{slot}"));
                *worker = Some(builder.stack_size(STACK_SIZE).spawn(fork::thread_body(body()))?);
            }
        }
        Ok(())
    }

    /// Takes a slot whose worker couldn't be started out of the count. It isn't assigned again.
    pub(super) fn abandon(&self, slot: usize) {
        if slot != RESERVED || self.change(RESERVED, OFFERED, WORKER) {
            self.taken.fetch_sub(1, SeqCst);
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    /// Ends the workers, and waits for them.
    pub(super) fn close(&self) {
        self.closed.store(true, SeqCst);
        let workers: Vec<_> = self.slots.iter().filter_map(|it| it.worker.lock().take()).collect();
        workers.iter().for_each(|worker| worker.thread().unpark());
        for worker in workers {
            // A worker's panic was reported as a lost device when it happened.
            let _ = worker.join();
        }
    }
}
