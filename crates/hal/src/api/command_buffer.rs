//! Command buffers, and the rules on when they may be recorded and executed.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use halvik_base::{Error, Result, ensure, error};

use super::Device;
use crate::commands::{Batch, BufferRef, CommandList, Recorder, Workgroups};
use crate::device::{Core, Kernel};
use crate::memory::Buffer;

/// How often a command buffer may be executed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CommandBufferMode {
    /// Once.
    OneShot,
    /// Any number of times, also at once.
    Reusable,
}

enum State {
    Initial,
    Recording(Box<CommandList>),
    Ended(Arc<CommandList>),
}

/// A list of transfers and dispatches: [`begin`](Self::begin) it, record, [`end`](Self::end) it,
/// and give it to [`Queue::execute`](crate::Queue::execute).
///
/// Commands with no [`barrier`](Self::barrier) between them may run in any order, or at once. A
/// command that is refused leaves the list as it was. The list keeps its buffers alive.
pub struct CommandBuffer {
    core: Arc<Core>,
    mode: CommandBufferMode,
    binding_capacity: u32,
    state: State,
    executed: AtomicBool,
}

impl CommandBuffer {
    /// An empty command buffer, whose commands may use the slots below `binding_capacity`.
    pub fn new(device: &Device, mode: CommandBufferMode, binding_capacity: u32) -> Self {
        let (core, executed) = (device.core().clone(), AtomicBool::new(false));
        Self { core, mode, binding_capacity, state: State::Initial, executed }
    }

    /// How often it may be executed.
    pub fn mode(&self) -> CommandBufferMode {
        self.mode
    }

    /// Starts recording. A command buffer is recorded only once.
    pub fn begin(&mut self) -> Result<()> {
        let State::Initial = self.state else { return Err(self.wrong_state("begin", "new")) };
        self.state = State::Recording(Box::default());
        Ok(())
    }

    /// Ends recording, after which it can be executed.
    pub fn end(&mut self) -> Result<()> {
        self.state = State::Ended(self.recorder("end")?.finish()?);
        Ok(())
    }

    /// Makes later commands start after earlier ones end, and see their writes.
    pub fn barrier(&mut self) -> Result<()> {
        self.recorder("record into").map(|mut recorder| recorder.barrier())
    }

    /// Repeats a pattern of 1, 2, 4 or 8 bytes over a range that is aligned to it.
    pub fn fill<'a>(&mut self, target: impl Into<BufferRef<'a>>, pattern: &[u8]) -> Result<()> {
        self.recorder("record into")?.fill(target.into(), pattern)
    }

    /// Writes `source`, which is copied now, to a range that is as long or open-ended.
    pub fn update<'a>(&mut self, source: &[u8], target: impl Into<BufferRef<'a>>) -> Result<()> {
        self.recorder("record into")?.update(source, target.into())
    }

    /// Copies a range to one that is as long or open-ended, and doesn't overlap it.
    pub fn copy<'a>(
        &mut self,
        source: impl Into<BufferRef<'a>>,
        target: impl Into<BufferRef<'a>>,
    ) -> Result<()> {
        self.recorder("record into")?.copy(source.into(), target.into())
    }

    /// Runs a kernel, with the constants and bindings that its [`info`](Kernel::info) asks for.
    pub fn dispatch<'a>(
        &mut self,
        kernel: &Kernel,
        workgroups: impl Into<Workgroups<'a>>,
        constants: &[u32],
        bindings: &[BufferRef<'_>],
    ) -> Result<()> {
        self.recorder("record into")?.dispatch(kernel, workgroups.into(), constants, bindings)
    }

    /// Opens a group, whose label the dispatches in it carry in a profile. Groups nest.
    pub fn begin_debug_group(&mut self, label: &str) -> Result<()> {
        self.recorder("record into").map(|mut recorder| recorder.begin_group(label))
    }

    /// Closes the innermost group.
    pub fn end_debug_group(&mut self) -> Result<()> {
        self.recorder("record into")?.end_group()
    }

    /// Validates an execution on `core` and hands it to `submit`. Only one that `submit` accepts
    /// uses up a one-shot command buffer.
    pub(super) fn execute(
        &self,
        core: &Core,
        table: &[Option<Buffer>],
        submit: impl FnOnce(Batch) -> Result<()>,
    ) -> Result<()> {
        core.check_owns(&self.core, "the command buffer")?;
        let State::Ended(list) = &self.state else {
            return Err(self.wrong_state("execute", "ended"));
        };
        let batch = Batch::new(core, list.clone(), table)?;
        ensure!(
            self.mode != CommandBufferMode::OneShot || !self.executed.swap(true, Ordering::Relaxed),
            FailedPrecondition,
            "a one-shot command buffer was executed already; make a reusable one to run it again"
        );
        submit(batch).inspect_err(|_| self.executed.store(false, Ordering::Relaxed))
    }

    fn recorder(&mut self, action: &str) -> Result<Recorder<'_>> {
        let (core, binding_capacity) = (&*self.core, self.binding_capacity);
        match self.state {
            State::Recording(ref mut list) => Ok(Recorder { core, list, binding_capacity }),
            _ => Err(self.wrong_state(action, "recording")),
        }
    }

    fn state_name(&self) -> &'static str {
        match self.state {
            State::Initial => "new",
            State::Recording(_) => "recording",
            State::Ended(_) => "ended",
        }
    }

    fn wrong_state(&self, action: &str, needed: &str) -> Error {
        let state = self.state_name();
        error!(
            FailedPrecondition,
            "can't {action} a command buffer that is {state}: it must be {needed}"
        )
    }
}

impl fmt::Debug for CommandBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CommandBuffer({:?}, {})", self.mode, self.state_name())
    }
}
