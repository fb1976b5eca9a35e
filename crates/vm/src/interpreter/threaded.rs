//! Runs a kernel's arithmetic, loads, stores and jumps as threaded code.
//!
//! Each step ends by calling the next, which an optimised build makes a jump, so the processor
//! predicts each step's successor apart. Any other instruction, and one that fails, is left to the
//! loop in `control`.

use halvik_base::Result;

use super::arithmetic::{self, Operation, Runner};
use super::registers::Registers;
use crate::interrupt::Interrupts;
use crate::isa::{Body, Instruction, Loops, Op};
use crate::scalar::Scalar;
use crate::{Buffer, Ref, Word};

/// Enough words for any 64-bit register that 16 bits can name, so that no index needs a check.
pub(super) const WORDS: usize = (1 << 16) + 1;

/// The jumps that a chain of steps makes before it returns. With the pauses in [`Loops`], this
/// bounds the stack where calls stay calls.
const JUMPS: u32 = if cfg!(debug_assertions) { 1 } else { 16 };

type Words = [u32; WORDS];

/// Takes the steps from its own on, and gives how many there are from the one to go on at.
type Handler = fn(&[Step], &mut Words, &mut Chain<'_>) -> usize;

struct Step {
    instruction: Instruction,
    handler: Handler,
}

/// What the steps of one chain share.
struct Chain<'a> {
    steps: &'a [Step],
    refs: &'a [Ref],
    jumps_left: u32,
    /// Whether it ended at a step that it can't run.
    is_stuck: bool,
}

/// One function's steps.
pub(super) struct Threaded {
    steps: Vec<Step>,
    origins: Vec<u32>,
    starts: Vec<u32>,
}

impl Threaded {
    pub(super) fn of(body: &Body) -> Self {
        let Loops { steps, origins, starts } = Loops::of(body);
        let step =
            |instruction: Instruction| Step { instruction, handler: handler(instruction.op) };
        Self { steps: steps.into_iter().map(step).collect(), origins, starts }
    }

    /// Runs from instruction `next` on, and leaves that at the first one that it doesn't run.
    #[inline(never)]
    pub(super) fn run(
        &self,
        next: &mut usize,
        words: &mut Words,
        refs: &[Ref],
        interrupts: &Interrupts,
    ) -> Result<()> {
        let Some(&start) = self.starts.get(*next) else { return Ok(()) };
        let (steps, mut at) = (&self.steps[..], start as usize);
        loop {
            let mut chain = Chain { steps, refs, jumps_left: JUMPS, is_stuck: false };
            at = steps.len() - enter(&steps[at..], words, &mut chain);
            *next = self.origins[at] as usize;
            if chain.is_stuck {
                return Ok(());
            }
            interrupts.check().inspect_err(|_| *next += 1)?;
        }
    }
}

#[inline(always)]
fn enter(steps: &[Step], words: &mut Words, chain: &mut Chain<'_>) -> usize {
    match steps.first() {
        Some(step) => (step.handler)(steps, words, chain),
        None => 0,
    }
}

#[inline(always)]
fn stuck(steps: &[Step], chain: &mut Chain<'_>) -> usize {
    chain.is_stuck = true;
    steps.len()
}

/// A closure that holds nothing, as a plain function. A box would cost each step two more loads.
#[allow(unsafe_code)]
fn pointer_to<F: Fn(&[Step], &mut Words, &mut Chain<'_>) -> usize + Copy>(_: F) -> Handler {
    const { assert!(size_of::<F>() == 0) };
    // SAFETY: an `F` has no bytes, so this is a copy of the one that was given.
    |steps, words, chain| unsafe { std::mem::zeroed::<F>() }(steps, words, chain)
}

/// A step that goes on to the next, unless `run` gives `None`.
fn step(run: impl Fn(&mut Registers<'_>, &Instruction, &[Ref]) -> Option<()> + Copy) -> Handler {
    pointer_to(move |steps, words, chain| {
        let [this, _, ..] = steps else { return stuck(steps, chain) };
        match run(&mut Registers { words, refs: &mut [] }, &this.instruction, chain.refs) {
            Some(()) => enter(&steps[1..], words, chain),
            None => stuck(steps, chain),
        }
    })
}

fn jump(when: impl Fn(&mut Registers<'_>, &Instruction) -> bool + Copy) -> Handler {
    pointer_to(move |steps, words, chain| {
        let [this, rest @ ..] = steps else { return 0 };
        if !when(&mut Registers { words, refs: &mut [] }, &this.instruction) {
            return enter(rest, words, chain);
        }
        let target = chain.steps.get(this.instruction.index(0)..).unwrap_or_default();
        chain.jumps_left -= 1;
        if chain.jumps_left == 0 { target.len() } else { enter(target, words, chain) }
    })
}

fn jump_if_less<T: Scalar + Ord, const WANTED: bool>() -> Handler {
    jump(|r, i| {
        let is_less = r.get::<T>(i, 2) < r.get(i, 3);
        r.set(i, 4, is_less);
        is_less == WANTED
    })
}

#[inline(always)]
fn buffer<'a>(refs: &'a [Ref], i: &Instruction) -> Option<&'a Buffer> {
    refs.get(usize::from(i.reference(0).index))?.downcast()
}

fn load<W: Word, T: Scalar>(widen: impl Fn(W) -> T + Copy) -> Handler {
    step(move |r, i, refs| {
        buffer(refs, i)?.window.load(r.get(i, 1)).map(|it| r.set(i, 2, widen(it)))
    })
}

fn store<W: Word, T: Scalar>(narrow: impl Fn(T) -> W + Copy) -> Handler {
    step(move |r, i, refs| buffer(refs, i)?.window.store(r.get(i, 1), narrow(r.get(i, 2))))
}

/// Makes a step of an operation.
struct Later;

impl Runner for Later {
    type Outcome = Handler;

    fn take(self, operation: impl Operation) -> Handler {
        step(move |r, i, _| operation(r, i))
    }
}

fn handler(op: Op) -> Handler {
    use Op::*;
    match op {
        Pause => |steps, _, _| steps.len() - 1,
        Jump => jump(|_, _| true),
        JumpIf => jump(|r, i| r.get(i, 4)),
        JumpUnless => jump(|r, i| !r.get::<bool>(i, 4)),
        JumpIfLess32 => jump_if_less::<i32, true>(),
        JumpIfLess64 => jump_if_less::<i64, true>(),
        JumpUnlessLess32 => jump_if_less::<i32, false>(),
        JumpUnlessLess64 => jump_if_less::<i64, false>(),
        Move32 => Later.unary(|it: u32| it),
        Move64 => Later.unary(|it: u64| it),
        BufferLoadI8U => load(|it: u8| u32::from(it)),
        BufferLoadI8S => load(|it: u8| i32::from(it as i8)),
        BufferLoadI16U => load(|it: u16| u32::from(it)),
        BufferLoadI16S => load(|it: u16| i32::from(it as i16)),
        BufferLoadI32 | BufferLoadF32 => load(|it: u32| it),
        BufferLoadI64 | BufferLoadF64 => load(|it: u64| it),
        BufferStoreI8 => store(|it: u32| it as u8),
        BufferStoreI16 => store(|it: u32| it as u16),
        BufferStoreI32 | BufferStoreF32 => store(|it: u32| it),
        BufferStoreI64 | BufferStoreF64 => store(|it: u64| it),
        _ => arithmetic::choose(op, true, Later),
    }
}
