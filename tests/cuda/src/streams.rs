//! Streams and events. Work stays in its stream until a wait needs it to have run.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use crate::kernels::Launch;
use crate::state::{Handle, RELEASED, State, lock};
use crate::status::{Failure, Outcome, require};

/// How late work runs, so that another thread's work has the chance to overtake it.
const LATENCY: Duration = Duration::from_micros(50);

pub enum Operation {
    Copy {
        target: u64,
        source: u64,
        length: u64,
    },
    /// Repeats a pattern. A copy from pageable memory is one, since it takes its bytes at once.
    Set {
        target: u64,
        pattern: Vec<u8>,
        count: u64,
    },
    Launch(Launch),
    Record(Arc<OnceLock<Instant>>),
    Wait(Place),
}

impl Operation {
    fn addresses(&self) -> Vec<u64> {
        match self {
            Self::Copy { target, source, .. } => vec![*target, *source],
            Self::Set { target, .. } => vec![*target],
            Self::Launch(launch) => launch.pointers().collect(),
            Self::Record(_) | Self::Wait(_) => Vec::new(),
        }
    }
}

/// A stream, and a number of its operations.
#[derive(Clone, Copy)]
pub struct Place(pub Handle, pub u64);

#[derive(Default)]
pub struct Stream {
    pub gpu: usize,
    /// Whether the program has made it, and not yet destroyed it.
    pub is_owned: bool,
    /// Whether a test keeps its work from running.
    pub is_held: bool,
    pub waiting: VecDeque<Operation>,
    has_run: u64,
}

pub struct Event {
    pub gpu: usize,
    pub keeps_time: bool,
    pub recorded: Option<(Place, Arc<OnceLock<Instant>>)>,
}

impl State {
    pub fn new_stream(&mut self) -> Outcome<Handle> {
        let (gpu, handle) = (self.current()?, self.new_handle());
        self.streams.insert(handle, Stream { gpu, is_owned: true, ..Stream::default() });
        Ok(handle)
    }

    /// The key of one of the current context's streams, which may be a default one.
    pub fn stream(&mut self, handle: Handle) -> Outcome<Handle> {
        let gpu = self.current()?;
        let key = match handle {
            0 | 1 => 1 + gpu,
            // SAFETY: it only reads the thread's id.
            2 => (unsafe { libc::gettid() } as usize) << 32 | gpu,
            _ => {
                let owner = self.streams.get(&handle).filter(|it| it.is_owned).map(|it| it.gpu);
                return self.check_owner("stream", handle, owner).map(|()| handle);
            }
        };
        self.streams.entry(key).or_insert_with(|| Stream { gpu, ..Stream::default() });
        Ok(key)
    }

    pub fn event(&mut self, handle: Handle) -> Outcome<&mut Event> {
        self.check_owner("event", handle, self.events.get(&handle).map(|it| it.gpu))?;
        Ok(self.events.get_mut(&handle).unwrap())
    }

    pub fn end_of(&self, key: Handle) -> Place {
        let stream = &self.streams[&key];
        Place(key, stream.has_run + stream.waiting.len() as u64)
    }

    /// Gives the place after it.
    pub fn enqueue(&mut self, stream: Handle, operation: Operation) -> Outcome<Place> {
        let key = self.stream(stream)?;
        self.streams.get_mut(&key).unwrap().waiting.push_back(operation);
        Ok(self.end_of(key))
    }

    pub fn check_unused(&self, span: &Range<u64>) -> Outcome {
        let mut used =
            self.streams.values().flat_map(|it| &it.waiting).flat_map(|it| it.addresses());
        require!(!used.any(|it| span.contains(&it)), INVALID_VALUE, "queued work uses the memory");
        Ok(())
    }

    /// Runs what comes before `place`. False if some of that is in a stream that is held.
    pub fn run(&mut self, Place(key, count): Place) -> bool {
        while let Some(stream) = self.streams.get(&key).filter(|it| it.has_run < count) {
            let (gpu, is_held) = (stream.gpu, stream.is_held);
            let awaited = if let Operation::Wait(it) = stream.waiting[0] { Some(it) } else { None };
            if is_held || awaited.is_some_and(|it| !self.run(it)) {
                return false;
            }
            let stream = self.streams.get_mut(&key).unwrap();
            let operation = stream.waiting.pop_front().unwrap();
            stream.has_run += 1;
            if self.contexts[gpu].sticky.is_none()
                && let Err(failure) = self.perform(gpu, operation)
            {
                self.fail("a stream", Some(gpu), failure);
            }
        }
        true
    }

    fn perform(&mut self, gpu: usize, operation: Operation) -> Outcome {
        match operation {
            Operation::Copy { target, source, length } => {
                let source = self.memory.reach(gpu, source, length)?;
                // SAFETY: both have that many bytes.
                unsafe { self.memory.reach(gpu, target, length)?.copy_from(source, length as _) };
            }
            Operation::Set { target, pattern, count } => {
                let bytes = pattern.repeat(count as usize);
                let target = self.memory.reach(gpu, target, bytes.len() as u64)?;
                // SAFETY: it has that many bytes.
                unsafe { target.copy_from(bytes.as_ptr(), bytes.len()) };
            }
            Operation::Launch(launch) => match self.strike("kernel") {
                Some(status) => return Err(Failure::Status(status)),
                None => self.run_kernel(gpu, &launch)?,
            },
            Operation::Record(time) => _ = time.set(Instant::now()),
            Operation::Wait(_) => {}
        }
        Ok(())
    }
}

/// Returns when all that comes before each place has run.
pub fn wait_for(places: &[Place]) {
    thread::sleep(LATENCY);
    let is_held = |state: &mut State| !places.iter().all(|&it| state.run(it));
    drop(RELEASED.wait_while(lock(), is_held).unwrap());
}
