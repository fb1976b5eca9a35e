//! Runs an executable: on its devices' threads, or on the caller's if that is quicker.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use halvik::channel::LocalRank;
use halvik::hal::{BufferParams, BufferUsage, Fence};
use halvik::{Canceller, Context, Function, Tensor, Value};
use halvik_base::{Result, ensure, error};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::buffer::{Buffer, Contents};
use crate::device::{Client, Device};
use crate::event;
use crate::executable::{Executable, FUNCTION};
use crate::queue::Job;

/// Handing a call to another thread, and waiting for it there, costs about this much.
const QUICK: Duration = Duration::from_micros(50);

type Arguments = SmallVec<[Contents; 4]>;
pub(crate) type Results = SmallVec<[Contents; 4]>;

/// The program as it is set up on one device.
struct Partition {
    device: &'static Device,
    /// It is dropped if a call fails among several partitions, which ends their waits for this one.
    function: Mutex<Option<Function>>,
}

pub(crate) struct Loaded {
    pub(crate) executable: Arc<Executable>,
    /// Empty once it is deleted.
    partitions: Mutex<Vec<Arc<Partition>>>,
    /// Whether the last call that was queued took less than [`QUICK`].
    is_quick: Arc<AtomicBool>,
}

impl Loaded {
    pub(crate) fn new(executable: Executable) -> Result<Self> {
        let partitions = set_up(&executable)?.into();
        Ok(Self { executable: executable.into(), partitions, is_quick: Arc::default() })
    }

    pub(crate) fn delete(&self) {
        self.partitions.lock().clear();
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.partitions.lock().is_empty()
    }

    /// Takes a list of arguments for each partition, and gives each one's results and their end.
    /// An error in the program, or one that spoiled an argument, spoils the results.
    pub(crate) fn launch<'a>(
        &self,
        lists: impl ExactSizeIterator<Item = &'a [&'a Buffer]>,
        not_donated: &[i64],
    ) -> Result<SmallVec<[(Results, Fence); 1]>> {
        let (partitions, lists) = (self.partitions()?, SmallVec::<[_; 1]>::from_iter(lists));
        let (count, given) = (partitions.len(), lists.len());
        ensure!(given == count, InvalidArgument, "it runs on {count} devices, and not on {given}");
        let arguments = partitions.iter().zip(&lists).map(|(it, list)| self.check(it.device, list));
        let mut arguments = arguments.collect::<Result<SmallVec<[Arguments; 1]>>>()?;
        for list in lists {
            let pairs = (0..).zip(list).zip(&self.executable.arguments.all);
            let donated = pairs.filter(|((at, _), it)| it.is_donated && !not_donated.contains(at));
            donated.for_each(|((_, buffer), _)| buffer.delete());
        }

        if self.is_quick.load(Ordering::Relaxed) && arguments[0].iter().all(Contents::is_present) {
            let call = (&self.executable, &*partitions[0], &*self.is_quick);
            let outcome = match run(call, arguments.swap_remove(0), None) {
                Ok(results) => (results.into_iter().map(Contents::Present).collect(), Fence::new()),
                Err(cause) => {
                    let spoiled = Contents::spoiled(cause);
                    let end = spoiled.ready();
                    (SmallVec::from_elem(spoiled, self.executable.results.all.len()), end)
                }
            };
            return Ok([outcome].into());
        }
        let (jobs, outcomes): (Vec<_>, _) =
            partitions.into_iter().zip(arguments).map(|(it, list)| self.job(it, list)).unzip();
        Client::get().push(jobs).map(|()| outcomes)
    }

    /// Those of the last call, or new ones if that has failed.
    fn partitions(&self) -> Result<SmallVec<[Arc<Partition>; 1]>> {
        let mut partitions = self.partitions.lock();
        ensure!(!partitions.is_empty(), InvalidArgument, "the executable has been deleted");
        if partitions.len() > 1 && partitions.iter().any(|it| it.function.lock().is_none()) {
            *partitions = set_up(&self.executable)?;
        }
        Ok(partitions.iter().cloned().collect())
    }

    fn check(&self, device: &Device, given: &[&Buffer]) -> Result<Arguments> {
        let (wanted, count) = (&self.executable.arguments.all, given.len());
        ensure!(
            count == wanted.len(),
            InvalidArgument,
            "it takes {} arguments, not {count}",
            wanted.len()
        );
        let check = |(at, buffer): (usize, &&Buffer)| {
            let (found, shape, holder) =
                (&buffer.shape, &wanted[at].shape, buffer.memory.device[0]);
            ensure!(found == shape, InvalidArgument, "argument {at} is {found}, and not {shape}");
            ensure!(holder.id == device.id, InvalidArgument, "argument {at} is on {}", holder.text);
            buffer.contents().map_err(|error| error.context(format_args!("argument {at}")))
        };
        given.iter().enumerate().map(check).collect()
    }

    fn job(
        &self,
        partition: Arc<Partition>,
        arguments: Arguments,
    ) -> ((&'static Device, Job), (Results, Fence)) {
        let (executable, is_quick, done) =
            (self.executable.clone(), self.is_quick.clone(), event::pending());
        let slots: Vec<Arc<OnceLock<_>>> =
            executable.results.all.iter().map(|_| Arc::default()).collect();
        let results = slots.iter().map(|it| Contents::Promised(done.clone(), it.clone())).collect();
        let (device, end) = (partition.device, done.clone());
        let job = move || {
            let canceller = Some(&Client::get().canceller);
            let outcome =
                event::guarded(|| run((&executable, &partition, &is_quick), arguments, canceller));
            if outcome.is_err() && executable.devices.len() > 1 {
                partition.function.lock().take();
            }
            let keep = |results: SmallVec<_>| {
                slots.into_iter().zip(results).for_each(|(slot, it)| drop(slot.set(it)))
            };
            event::settle(&done, outcome.map(keep));
        };
        ((device, Box::new(job)), (results, end))
    }
}

fn set_up(executable: &Executable) -> Result<Vec<Arc<Partition>>> {
    let ranks = LocalRank::group(executable.devices.len() as u32);
    let one = |((device, module), rank): ((&&'static Device, _), _)| {
        let context = Context::builder().device(device.open()?).module(module).channels(rank);
        let function = Some(context.build()?.function(FUNCTION)?).into();
        Ok(Arc::new(Partition { device, function }))
    };
    executable.devices.iter().zip(&executable.modules).zip(ranks).map(one).collect()
}

fn run(
    (executable, partition, is_quick): (&Arc<Executable>, &Partition, &AtomicBool),
    arguments: Arguments,
    canceller: Option<&Canceller>,
) -> Result<SmallVec<[Tensor; 4]>> {
    let (device, function) = (partition.device.open()?, partition.function.lock().clone());
    let function = function.ok_or_else(|| error!(Aborted, "an earlier call of it has failed"))?;
    let arguments = arguments.into_iter().map(|it| it.into_argument(device));
    let mut params = BufferParams::default();
    params.usage |= BufferUsage::DISPATCH;
    let storage = executable.results.all.iter().filter(|it| it.takes_storage);
    let storage =
        storage.map(|it| Ok(device.allocator().allocate(params, it.shape.size() as u64)?.into()));
    let arguments = arguments.chain(storage).collect::<Result<SmallVec<[Value; 4]>>>()?;
    let results = match canceller {
        None => function.call(&arguments)?,
        Some(canceller) => {
            let began = Instant::now();
            let results: Vec<Value> =
                function.prepare().inputs(arguments).canceller(canceller).run()?;
            let may_be_quick = executable.is_predictable && executable.devices.len() == 1;
            is_quick.store(may_be_quick && began.elapsed() < QUICK, Ordering::Relaxed);
            results
        }
    };
    let place = |(value, memory): (Value, usize)| match value {
        Value::Tensor(tensor) if memory == 0 => Ok(tensor),
        other => other.as_tensor()?.to_device(partition.device.memories()[memory].holder()?),
    };
    results.into_iter().zip(executable.results.all.iter().map(|it| it.memory)).map(place).collect()
}
