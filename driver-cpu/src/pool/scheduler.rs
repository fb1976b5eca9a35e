//! The open jobs of a pool, and the waking of as many workers as they can use.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64, AtomicUsize};
use std::sync::{Arc, PoisonError, RwLock};

use crossbeam_utils::CachePadded;
use halvik_base::fork::Mutex;
use halvik_driver_api::{Host, Result, Submission, error};

use super::job::{Job, Stage};
use super::runner;
use super::slots::{RESERVED, Slots};
use crate::plan::{CpuTypes, Plan};

/// How many finished jobs are kept for their storage.
const SPARE_JOBS: usize = 16;
/// How many workers one thread wakes at a time. Each wakes more, so that all are up in a few
/// rounds and no thread spends long in system calls.
const WAKE_FAN_OUT: usize = 2;

pub(super) struct Scheduler<D: CpuTypes> {
    pub(super) host: Host,
    pub(super) slots: Slots,
    /// There are more slots than cores, so spinning takes time from a thread that has work.
    pub(super) crowded: bool,
    /// Changes whenever a stage opens. Idle threads spin on it.
    epoch: CachePadded<AtomicU64>,
    /// The jobs whose completion hasn't returned.
    open: AtomicUsize,
    /// The threads that those jobs could use: the sum of their stages' widths.
    demand: AtomicIsize,
    /// Whether the worker that is always tried first exists, so that a job is sure to be run.
    started: AtomicBool,
    jobs: CachePadded<RwLock<Vec<Arc<Job<D>>>>>,
    spare: Mutex<Vec<Arc<Job<D>>>>,
}

impl<D: CpuTypes> Scheduler<D> {
    pub(super) fn new(slots: usize, crowded: bool, host: Host) -> Self {
        Self {
            host,
            slots: Slots::new(slots),
            crowded,
            epoch: CachePadded::default(),
            open: AtomicUsize::new(0),
            demand: AtomicIsize::new(0),
            started: AtomicBool::new(false),
            jobs: CachePadded::default(),
            spare: Mutex::default(),
        }
    }

    pub(super) fn epoch(&self) -> u64 {
        self.epoch.load(SeqCst)
    }

    pub(super) fn open_jobs(&self) -> usize {
        self.open.load(SeqCst)
    }

    /// Hands the tasks from `first` on to the pool's threads.
    ///
    /// # Safety
    /// `plan` is that of `submission`; its tasks before `first` have ended, and no other has begun.
    pub(super) unsafe fn post(
        self: &Arc<Self>,
        plan: Box<Plan>,
        first: usize,
        submission: Submission<D>,
    ) {
        if let Err(error) = self.start() {
            return submission.complete(Err(error));
        }
        let mut job = self.unused_job();
        Arc::get_mut(&mut job).expect("an unused job isn't shared").reset(plan, submission);
        // SAFETY: the caller's promise.
        let stage = match unsafe { job.prepare(first) } {
            Ok(stage) => stage,
            Err(error) => {
                job.fail(error);
                return job.complete();
            }
        };
        self.slots.expect_helper();
        let others = self.open.fetch_add(1, SeqCst);
        self.demand.fetch_add(stage.deal.width as isize, SeqCst);
        job.open(stage);
        {
            let mut jobs = self.jobs.write().unwrap_or_else(PoisonError::into_inner);
            job.position.store(jobs.len(), Relaxed);
            jobs.push(job);
        }
        self.epoch.fetch_add(1, SeqCst);
        // With no other job, the threads with slots are idle and will see to the reserved slot in time.
        self.recruit(|| others > 0 || self.slots.count() == 1);
    }

    fn start(self: &Arc<Self>) -> Result<()> {
        if !self.started.load(Relaxed) {
            self.wake((RESERVED + 1) % self.slots.count()).map_err(|cause| {
                error!(ResourceExhausted, "can't start a thread ({cause}); local-sync needs none")
            })?;
            self.started.store(true, Relaxed);
        }
        Ok(())
    }

    fn unused_job(&self) -> Arc<Job<D>> {
        let mut spare = self.spare.lock();
        // A thread may still be looking at a job that has finished.
        match spare.iter_mut().rposition(|job| Arc::get_mut(job).is_some()) {
            Some(index) => spare.swap_remove(index),
            None => Arc::new(Job::new(self.slots.count())),
        }
    }

    /// The next job after `cursor`, going round, whose stage has tiles and suits the caller.
    pub(super) fn find(
        &self,
        cursor: &mut usize,
        suits: impl Fn(&Stage) -> bool,
    ) -> Option<Arc<Job<D>>> {
        let jobs = self.jobs.read().unwrap_or_else(PoisonError::into_inner);
        let mut order = (1..=jobs.len()).map(|step| (*cursor + step) % jobs.len());
        *cursor = order.find(|&index| jobs[index].offer().is_some_and(&suits))?;
        Some(jobs[*cursor].clone())
    }

    /// Opens the stage that follows `ended`. The caller goes on to run it, or to recruit for it.
    pub(super) fn open_stage(&self, job: &Job<D>, ended: &Stage, next: &Stage) {
        let change = next.deal.width as isize - ended.deal.width as isize;
        if change != 0 {
            self.demand.fetch_add(change, SeqCst);
        }
        job.open(next);
        self.epoch.fetch_add(1, SeqCst);
    }

    /// Completes a job whose last stage was `ended`.
    pub(super) fn finish(&self, job: &Job<D>, ended: &Stage) {
        let listed = {
            let mut jobs = self.jobs.write().unwrap_or_else(PoisonError::into_inner);
            let position = job.position.load(Relaxed);
            let listed = jobs.swap_remove(position);
            if let Some(moved) = jobs.get(position) {
                moved.position.store(position, Relaxed);
            }
            listed
        };
        // The host's callbacks may keep this thread for long, so it counts as wanted until then.
        self.demand.fetch_sub(ended.deal.width as isize - 1, SeqCst);
        job.complete();
        self.demand.fetch_sub(1, SeqCst);
        self.open.fetch_sub(1, SeqCst);
        let mut spare = self.spare.lock();
        if spare.len() < SPARE_JOBS {
            spare.push(listed);
        }
    }

    /// Wakes workers if the jobs could use more threads. The worker of the reserved slot comes last,
    /// and only if `even_the_last` agrees.
    pub(super) fn recruit(self: &Arc<Self>, even_the_last: impl FnOnce() -> bool) {
        let mut woken = 0;
        while self.slots.lack(self.demand.load(SeqCst)) {
            let Some(slot) = self.slots.assign() else {
                if woken == 0 && even_the_last() && self.slots.offer_reserved() {
                    self.wake_or_abandon(RESERVED);
                }
                return;
            };
            woken += usize::from(self.wake_or_abandon(slot));
            if woken == WAKE_FAN_OUT {
                return;
            }
        }
    }

    /// A pool that can't have all of its threads carries on with those that it has.
    fn wake_or_abandon(self: &Arc<Self>, slot: usize) -> bool {
        self.wake(slot).inspect_err(|_| self.slots.abandon(slot)).is_ok()
    }

    fn wake(self: &Arc<Self>, slot: usize) -> std::io::Result<()> {
        self.slots.wake(slot, || {
            let scheduler = self.clone();
            move || runner::work(&scheduler, slot)
        })
    }

    pub(super) fn trim(&self) {
        self.spare.lock().clear();
    }
}
