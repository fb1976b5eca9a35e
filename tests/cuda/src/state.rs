//! All that the library knows, under one lock; its contexts; and what every call goes through.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard};
use std::{env, process};

use serde_json::{Value, json};

use crate::kernels::Function;
use crate::memory::Memory;
use crate::status::{self, Failure, Outcome, Status, require, violation};
use crate::streams::{Event, Stream};

pub const GPUS: usize = 2;

/// A handle of any sort. No two are equal, and the lowest are those of the default streams.
pub type Handle = usize;
/// That of GPU 0's primary context. The other's follows it.
const FIRST_CONTEXT: Handle = 0x100;

thread_local! {
    /// The GPU of each context on the thread's stack. Destructors make calls, so it has none.
    static STACK: ManuallyDrop<RefCell<Vec<usize>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

pub fn with_stack<T>(work: impl FnOnce(&mut Vec<usize>) -> T) -> T {
    STACK.with(|it| work(&mut it.borrow_mut()))
}

#[derive(Default)]
pub struct Context {
    pub references: u32,
    pub sticky: Option<Status>,
}

pub struct Fault {
    /// A call's name; `*` for any; or `kernel` for a kernel as it runs.
    pub call: String,
    pub skipped: u64,
    /// With 0 the call does nothing, and succeeds.
    pub status: Status,
}

#[derive(Default)]
pub struct State {
    /// The process that called `cuInit`.
    pub process: Option<u32>,
    pub capability: i32,
    pub contexts: [Context; GPUS],
    pub memory: Memory,
    pub streams: HashMap<Handle, Stream>,
    pub events: HashMap<Handle, Event>,
    /// Each with its GPU.
    pub modules: HashMap<Handle, usize>,
    pub functions: HashMap<Handle, Function>,
    pub fault: Option<Fault>,
    handles: usize,
    log: Option<File>,
}

/// Notified when a stream is no longer held.
pub static RELEASED: Condvar = Condvar::new();

pub fn lock() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| Mutex::new(State::from_environment()));
    STATE.lock().unwrap()
}

/// Runs a call, unless a fault strikes it.
pub fn call(name: &str, body: impl FnOnce() -> Outcome) -> Status {
    let struck = lock().strike(name);
    match struck.map_or_else(body, |status| Err(Failure::Status(status))) {
        Ok(()) => 0,
        Err(failure) => {
            let (mut state, gpu) = (lock(), with_stack(|it| it.last().copied()));
            state.fail(name, gpu, failure)
        }
    }
}

impl State {
    fn from_environment() -> Self {
        let setting = |name: &str| env::var(format!("CUDA_STAND_IN_{name}")).ok();
        let fault = setting("FAIL").map(|text| match text.split(':').collect::<Vec<_>>()[..] {
            [call, skipped, status] => Fault {
                call: call.into(),
                skipped: skipped.parse().unwrap(),
                status: status.parse().unwrap(),
            },
            _ => panic!("CUDA_STAND_IN_FAIL must be CALL:SKIPPED:STATUS"),
        });
        let open = |path| File::options().create(true).append(true).open(path).unwrap();
        let capability = setting("CAPABILITY").map_or(86, |it| it.parse().unwrap());
        Self { fault, capability, log: setting("LOG").map(open), ..Self::default() }
    }

    pub fn log(&mut self, entry: Value) {
        if let Some(file) = &mut self.log {
            file.write_all(format!("{entry}\n").as_bytes()).unwrap();
        }
    }

    pub fn strike(&mut self, name: &str) -> Option<Status> {
        let fault = self.fault.as_mut().filter(|it| it.call == name || it.call == "*")?;
        if fault.skipped > 0 {
            fault.skipped -= 1;
            return None;
        }
        self.log(json!({"struck": name}));
        self.fault.take().map(|it| it.status)
    }

    /// Records a failure in `gpu`'s context.
    pub fn fail(&mut self, name: &str, gpu: Option<usize>, failure: Failure) -> Status {
        let status = match failure {
            Failure::Status(status) => status,
            Failure::Violation(status, what) => {
                eprintln!("CUDA stand-in: violation in {name}: {what}");
                self.log(json!({"violation": format!("{name}: {what}")}));
                status
            }
        };
        if let Some(gpu) = gpu.filter(|_| status::is_sticky(status)) {
            self.contexts[gpu].sticky.get_or_insert(status);
        }
        status
    }

    pub fn new_handle(&mut self) -> Handle {
        self.handles += 1;
        0x1000 + self.handles * 16
    }

    pub fn check_started(&self) -> Outcome {
        require!(self.process == Some(process::id()), NOT_INITIALIZED, "no cuInit in this process");
        Ok(())
    }

    pub fn gpu(&self, device: i32) -> Outcome<usize> {
        self.check_started()?;
        require!((0..GPUS as i32).contains(&device), INVALID_DEVICE, "there is no GPU {device}");
        Ok(device as usize)
    }

    pub fn retain(&mut self, gpu: usize) -> Handle {
        self.contexts[gpu].references += 1;
        FIRST_CONTEXT + gpu
    }

    pub fn release(&mut self, gpu: usize) -> Outcome {
        let context = &mut self.contexts[gpu];
        require!(context.references > 0, INVALID_CONTEXT, "the context isn't retained");
        context.references -= 1;
        if context.references > 0 {
            return Ok(());
        }
        let is_broken = context.sticky.take().is_some();
        let streams = self.streams.extract_if(|_, it| it.gpu == gpu);
        let left = [
            self.memory.free_all(gpu),
            streams.filter(|(_, it)| it.is_owned).count(),
            self.events.extract_if(|_, it| it.gpu == gpu).count(),
            self.modules.extract_if(|_, it| *it == gpu).count(),
        ];
        require!(
            is_broken || left == [0; 4],
            INVALID_VALUE,
            "leaked allocations, streams, events and modules: {left:?}"
        );
        Ok(())
    }

    pub fn context(&self, handle: Handle) -> Outcome<usize> {
        self.check_started()?;
        let gpu = handle.wrapping_sub(FIRST_CONTEXT);
        let is_live = self.contexts.get(gpu).is_some_and(|it| it.references > 0);
        require!(is_live, INVALID_CONTEXT, "{handle:#x} is no live context");
        Ok(gpu)
    }

    pub fn context_handle(gpu: Option<usize>) -> Handle {
        gpu.map_or(0, |gpu| FIRST_CONTEXT + gpu)
    }

    /// The GPU of the thread's context, unless that has had a sticky error.
    pub fn current(&self) -> Outcome<usize> {
        let gpu = with_stack(|it| it.last().copied());
        let gpu = gpu.ok_or_else(|| violation!(INVALID_CONTEXT, "the thread has no context"))?;
        self.context(FIRST_CONTEXT + gpu)?;
        self.contexts[gpu].sticky.map_or(Ok(gpu), |status| Err(Failure::Status(status)))
    }

    /// Refuses a handle unless it was found, and belongs to the thread's context.
    pub fn check_owner(&self, what: &str, handle: Handle, gpu: Option<usize>) -> Outcome {
        let current = self.current()?;
        require!(gpu.is_some(), INVALID_HANDLE, "{handle:#x} is no live {what}");
        require!(gpu == Some(current), INVALID_CONTEXT, "the {what} is of another context");
        Ok(())
    }
}
