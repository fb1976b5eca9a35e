//! A submission with its handles resolved to addresses, in a form that several threads can run.
//!
//! Each command but a barrier becomes a task. A task is a number of units that may run in any
//! order: a dispatch's workgroups, or a transfer's blocks.

use std::cell::{Cell, UnsafeCell};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use halvik_base::fork::Lazy;
use halvik_driver_api::{Command, Result, Submission, Workgroups, bail, shared};

use crate::buffer::Buffer;
use crate::executable::{Call, Executable};
use crate::scratch::Scratch;
use crate::transfer::Transfer;

/// A device with this driver's buffers and executables, which is all that running its work needs.
pub(crate) trait CpuTypes:
    halvik_driver_api::Device<Buffer = Buffer, Executable = Executable>
{
}

impl<D: halvik_driver_api::Device<Buffer = Buffer, Executable = Executable>> CpuTypes for D {}

/// The largest plan whose storage a thread keeps: about 12 MB, which no trim can reach.
const MOST_KEPT_TASKS: usize = 1 << 17;

thread_local! {
    /// The storage of this thread's last plan, so that the next needs no allocation.
    static SPARE: Cell<Option<Box<Plan>>> = const { Cell::new(None) };
}

/// Nanoseconds since a moment that is fixed for the process.
pub(crate) fn now() -> u64 {
    static ORIGIN: Lazy<Instant> = Lazy::new(Instant::now);
    let elapsed = ORIGIN.elapsed();
    elapsed.as_secs() * 1_000_000_000 + u64::from(elapsed.subsec_nanos())
}

/// What an empty binding points to.
#[repr(align(64))]
struct Nothing(UnsafeCell<[u8; 64]>);
// SAFETY: the driver only takes its address.
unsafe impl Sync for Nothing {}
static NOTHING: Nothing = Nothing(UnsafeCell::new([0; 64]));

#[derive(Default)]
pub(crate) struct Plan {
    tasks: Vec<Task>,
    addresses: Vec<*mut u8>,
    lengths: Vec<usize>,
    /// When each task began and ended. Empty unless the host wants to know.
    times: Vec<[AtomicU64; 2]>,
}

// SAFETY: its pointers are into a submission, which any thread may use until it is completed, and
// they are only followed by functions whose callers vouch for that.
unsafe impl Send for Plan {}
// SAFETY: as above.
unsafe impl Sync for Plan {}

struct Task {
    action: Action,
    /// Its position in the submission.
    command: u32,
    after_barrier: bool,
}

enum Action {
    Transfer(Transfer),
    Dispatch(Dispatch),
}

struct Dispatch {
    executable: *const Executable,
    kernel: usize,
    grid: Grid,
    constants: *const [u32],
    /// Its part of the plan's addresses and lengths.
    bindings: Range<usize>,
}

enum Grid {
    Direct([u32; 3]),
    Indirect(*const u8),
}

/// How large a task is, which for an indirect dispatch isn't known until its turn comes.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub(crate) units: u64,
    grid: [u32; 3],
}

/// What a task's running time can be told from.
#[derive(Clone, Copy)]
pub(crate) enum Cost {
    /// About this many nanoseconds on one core.
    Known(u64),
    /// As long as the last dispatch with this hash of kernel, grid, constants and binding lengths.
    Like(u64),
}

impl Plan {
    pub(crate) fn new<D: CpuTypes>(submission: &Submission<D>) -> Box<Self> {
        let mut plan = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        plan.tasks.clear();
        plan.addresses.clear();
        plan.lengths.clear();
        plan.times.clear();
        let mut after_barrier = false;
        for (index, command) in submission.commands().enumerate() {
            let action = plan.resolve(command);
            let is_barrier = action.is_none();
            if let Some(action) = action {
                plan.tasks.push(Task { action, command: index as u32, after_barrier });
            }
            after_barrier = is_barrier;
        }
        if submission.wants_timestamps() {
            plan.times.resize_with(plan.tasks.len(), || [u64::MAX, 0].map(AtomicU64::new));
        }
        plan
    }

    /// `None` for a barrier.
    fn resolve<D: CpuTypes>(&mut self, command: Command<'_, D>) -> Option<Action> {
        let at = |range: halvik_driver_api::Range<'_, D>| range.buffer.at(range.offset);
        Some(Action::Transfer(match command {
            Command::Barrier => return None,
            Command::Fill { target, pattern } => Transfer::fill(pattern, at(target), target.length),
            Command::Upload { source, target } => {
                Transfer::copy(source.as_ptr(), at(target), target.length)
            }
            Command::Download { source, target } => {
                Transfer::copy(at(source), target.address(), source.length)
            }
            Command::Copy { source, target } => {
                Transfer::copy(at(source), at(target), target.length)
            }
            Command::Dispatch(dispatch) => {
                let first = self.addresses.len();
                for binding in dispatch.bindings() {
                    self.addresses.push(binding.map_or(NOTHING.0.get().cast(), at));
                    self.lengths.push(binding.map_or(0, |range| range.length as usize));
                }
                return Some(Action::Dispatch(Dispatch {
                    executable: dispatch.executable,
                    kernel: dispatch.kernel,
                    grid: match dispatch.workgroups {
                        Workgroups::Direct(counts) => Grid::Direct(counts),
                        Workgroups::Indirect(range) => Grid::Indirect(at(range)),
                    },
                    constants: dispatch.constants,
                    bindings: first..self.addresses.len(),
                }));
            }
            _ => unreachable!("the host sent a kind of command that the device didn't ask for"),
        }))
    }

    /// The number of tasks.
    pub(crate) fn len(&self) -> usize {
        self.tasks.len()
    }

    /// Whether a task must wait for all of those before it.
    pub(crate) fn follows_barrier(&self, task: usize) -> bool {
        self.tasks[task].after_barrier
    }

    /// # Safety
    /// The submission is open, and the tasks before this one's barrier have ended.
    pub(crate) unsafe fn extent(&self, task: usize) -> Result<Extent> {
        let grid = match &self.tasks[task].action {
            Action::Transfer(it) => return Ok(Extent { units: it.blocks(), grid: [0; 3] }),
            Action::Dispatch(dispatch) => match dispatch.grid {
                Grid::Direct(counts) => counts,
                Grid::Indirect(address) => {
                    let mut counts = [0; 3];
                    // SAFETY: the caller's promise, and the range has 12 bytes.
                    unsafe { shared::copy(address, counts.as_mut_ptr().cast(), 12) };
                    counts
                }
            },
        };
        let [x, y, z] = grid.map(u64::from);
        let Some(units) = (x * y).checked_mul(z) else {
            bail!(OutOfRange, "a dispatch of {x} x {y} x {z} workgroups has more than 2^64");
        };
        Ok(Extent { units, grid })
    }

    /// # Safety
    /// The submission is open.
    pub(crate) unsafe fn cost(&self, task: usize, extent: &Extent) -> Cost {
        let dispatch = match &self.tasks[task].action {
            Action::Transfer(transfer) => return Cost::Known(transfer.cost()),
            Action::Dispatch(dispatch) => dispatch,
        };
        // SAFETY: the caller's promise.
        let (id, constants) = unsafe { ((*dispatch.executable).id, &*dispatch.constants) };
        let mix = |hash: u64, word: u64| {
            let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
            (product >> 64) as u64 ^ product as u64
        };
        let mut hash = mix(mix(u64::MAX, id), dispatch.kernel as u64);
        for &word in extent.grid.iter().chain(constants) {
            hash = mix(hash, word.into());
        }
        for &length in &self.lengths[dispatch.bindings.clone()] {
            hash = mix(hash, length as u64);
        }
        Cost::Like(hash)
    }

    /// Runs some units of a task.
    ///
    /// # Safety
    /// As for [`extent`](Self::extent), which gave `extent`; `units` lies inside it, and no unit
    /// is run twice.
    pub(crate) unsafe fn run(
        &self,
        task: usize,
        extent: &Extent,
        units: Range<u64>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let times = self.times.get(task);
        if let Some([begin, _]) = times {
            begin.fetch_min(now(), Relaxed);
        }
        match &self.tasks[task].action {
            _ if units.is_empty() => {}
            // SAFETY: the caller's promise, and the host has validated the command.
            Action::Transfer(transfer) => unsafe { transfer.run(units) },
            // SAFETY: as above.
            Action::Dispatch(dispatch) => unsafe {
                let call = Call {
                    kernel: dispatch.kernel,
                    grid: extent.grid,
                    constants: &*dispatch.constants,
                    addresses: &self.addresses[dispatch.bindings.clone()],
                    lengths: &self.lengths[dispatch.bindings.clone()],
                };
                (*dispatch.executable).run(&call, units, scratch)?;
            },
        }
        if let Some([_, end]) = times {
            end.fetch_max(now(), Relaxed);
        }
        Ok(())
    }

    /// Runs a submission from start to end on this thread, and completes it.
    pub(crate) fn run_here<D: CpuTypes>(submission: Submission<D>) {
        let plan = Self::new(&submission);
        let result = Scratch::enter(|scratch| {
            // SAFETY: the submission is held open here, and its tasks run whole and in order.
            (0..plan.len()).try_for_each(|task| unsafe {
                let extent = plan.extent(task)?;
                plan.run(task, &extent, 0..extent.units, scratch)
            })
        });
        plan.report_times(&submission);
        plan.recycle();
        submission.complete(result);
    }

    /// Gives the host the times of the dispatches that ran, if it wants them.
    pub(crate) fn report_times<D: CpuTypes>(&self, submission: &Submission<D>) {
        for (task, [begin, end]) in self.tasks.iter().zip(&self.times) {
            let (begin, end) = (begin.load(Relaxed), end.load(Relaxed));
            if matches!(task.action, Action::Dispatch(_)) && begin <= end {
                submission.set_timestamps(task.command as usize, begin, end);
            }
        }
    }

    /// Keeps the storage for this thread's next plan.
    pub(crate) fn recycle(self: Box<Self>) {
        if self.tasks.capacity() <= MOST_KEPT_TASKS {
            let _ = SPARE.try_with(|spare| spare.set(Some(self)));
        }
    }
}
