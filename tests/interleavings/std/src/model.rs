//! Runs a scenario many times, each with its threads in another order.

use std::cell::Cell;
use std::time::Duration;

use shuttle::rand::{Rng, thread_rng};
use shuttle::scheduler::{PctScheduler, RandomScheduler, Schedule, Scheduler, Task, TaskId};
use shuttle::{Config, FailurePersistence, MaxSteps, Runner};

/// The longest scenario takes a few thousand steps, so one that takes this many will never end.
const MOST_STEPS: usize = 200_000;
/// The microseconds that a spin takes in a run. At one end a spinning thread outlasts any work,
/// and at the other it gives up at once.
const TICKS: [u64; 4] = [4, 30, 300, 300];

// All threads of a model share one real thread, and so these.
std::thread_local! {
    static CLOCK: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static TICK: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static IS_SPINNING: Cell<bool> = const { Cell::new(false) };
    static HAS_PANICKED: Cell<bool> = const { Cell::new(false) };
}

/// Runs `scenario` `runs` times. A quarter of them switch threads at random; the rest keep to
/// priorities that change at one, two or four random steps, which finds deeper faults.
///
/// # Panics
/// If a thread does, or a run deadlocks, never ends or leaves a thread behind.
pub fn check(seed: u64, runs: usize, scenario: impl Fn() + Clone + Send + Sync + 'static) {
    let runs = runs.div_ceil(4);
    explore(RandomScheduler::new_from_seed(seed, runs), scenario.clone());
    for depth in [2, 3, 5] {
        let seed = seed.wrapping_mul(8).wrapping_add(depth as u64);
        explore(PctScheduler::new_from_seed(seed, depth, runs), scenario.clone());
    }
}

fn explore(scheduler: impl Scheduler + 'static, scenario: impl Fn() + Send + Sync + 'static) {
    let mut config = Config::new();
    config.stack_size = 1 << 20;
    config.max_steps = MaxSteps::FailAfter(MOST_STEPS);
    config.failure_persistence = FailurePersistence::None;
    Runner::new(NoSpuriousWakes(scheduler), config).run(move || {
        CLOCK.set(Duration::ZERO);
        TICK.set(Duration::from_micros(TICKS[pick(TICKS.len())]));
        IS_SPINNING.set(false);
        scenario();
    });
    assert!(!HAS_PANICKED.take(), "a panic was caught; its message is above");
}

/// Shuttle wakes parked threads for no reason so often that it would hide a lost wake-up.
struct NoSpuriousWakes<S>(S);

impl<S: Scheduler> Scheduler for NoSpuriousWakes<S> {
    fn new_execution(&mut self) -> Option<Schedule> {
        self.0.new_execution()
    }

    fn next_task(&mut self, all: &[&Task], last: Option<TaskId>, yields: bool) -> Option<TaskId> {
        let awake: Vec<_> = all.iter().copied().filter(|task| !task.blocked()).collect();
        self.0.next_task(&awake, last, yields)
    }

    fn next_u64(&mut self) -> u64 {
        self.0.next_u64()
    }
}

/// A number below `count`, which differs from run to run.
pub fn pick(count: usize) -> usize {
    thread_rng().gen_range(0..count)
}

/// Stands for computing that takes `duration`, during which other threads may run.
pub fn work(duration: Duration) {
    advance(duration);
    switch();
}

/// A spin and the look that follows it are one step. Otherwise a thread that spins before it parks
/// would nearly always see its signal, and parking would go unchecked.
pub fn spin() {
    advance(tick());
    IS_SPINNING.set(true);
}

pub(crate) fn switch() {
    if !IS_SPINNING.take() {
        // Shuttle has no clock, so this only offers a switch.
        shuttle::thread::sleep(Duration::ZERO);
    }
}

pub(crate) fn clock() -> Duration {
    CLOCK.get()
}

pub(crate) fn tick() -> Duration {
    TICK.get()
}

pub(crate) fn advance(duration: Duration) {
    CLOCK.set(CLOCK.get() + duration);
}

pub(crate) fn note_panic() {
    HAS_PANICKED.set(true);
}
