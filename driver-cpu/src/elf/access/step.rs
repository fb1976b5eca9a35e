//! Machine code, reduced to how it moves addresses about.

/// A bit for each register. General ones come first.
pub(super) type Registers = u64;

/// What the analysis needs to know of a processor.
pub(super) trait Decoder {
    const GENERAL: Registers;
    const STACK_POINTER: usize;
    /// Holds a kernel's second argument, the state of its dispatch.
    const DISPATCH_ARGUMENT: usize;
    /// What a call pushes on the stack.
    const RETURN_ADDRESS_SIZE: i64;

    fn run(&mut self, address: usize) -> Run;
}

/// A memory operand.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) base: Registers,
    pub(super) index: Registers,
    pub(super) displacement: i64,
    /// In bytes; 0 if it isn't fixed.
    pub(super) size: i64,
}

/// How a step's result follows from what it reads.
#[derive(Clone, Copy, Default)]
pub(super) enum Operation {
    /// It is the one thing that is read, plus this.
    Add(i64),
    /// One register less another.
    Subtract,
    /// The stack pointer, rounded down.
    AlignStack,
    /// Anything may have gone into it.
    #[default]
    Other,
}

/// One instruction. Values narrower than an address are left out of `reads`.
#[derive(Default)]
pub(super) struct Step {
    pub(super) operation: Operation,
    pub(super) reads: Registers,
    pub(super) writes: Registers,
    /// Registers that it fills with something that can't be an address.
    pub(super) clears: Registers,
    pub(super) load: Option<Place>,
    pub(super) store: Option<Place>,
    /// Whether the store may leave some of its place as it was.
    pub(super) is_masked: bool,
    pub(super) stack_change: i64,
}

/// How a run of steps ends. The numbers are addresses of code.
#[derive(Clone, Copy)]
pub(super) enum Exit {
    Jump(usize),
    Branch(usize, usize),
    Call {
        callee: usize,
        next: usize,
    },
    /// Which is how a kernel reaches an import.
    IndirectCall,
    Return,
    Trap,
    /// Such as a jump to a computed address.
    Unknown,
}

/// The instructions from some address to the next transfer of control.
pub(super) struct Run {
    pub(super) steps: Vec<Step>,
    /// The address of each step, and then that of the exit.
    pub(super) starts: Vec<usize>,
    pub(super) exit: Exit,
    /// A feature that one of them needs, and that this processor lacks.
    pub(super) lacks: Option<&'static str>,
}

/// A run that is being decoded.
#[derive(Default)]
pub(super) struct Steps {
    steps: Vec<Step>,
    starts: Vec<usize>,
}

impl Steps {
    /// Most of a kernel is unrolled arithmetic, of which each stretch becomes one step.
    pub(super) fn push(&mut self, address: usize, step: Step) {
        let only_clears = |it: &Step| {
            it.writes == 0 && it.load.is_none() && it.store.is_none() && it.stack_change == 0
        };
        match self.steps.last_mut() {
            Some(last) if only_clears(last) && only_clears(&step) => last.clears |= step.clears,
            _ => {
                self.steps.push(step);
                self.starts.push(address);
            }
        }
    }

    pub(super) fn end(mut self, address: usize, exit: Exit) -> Run {
        self.starts.push(address);
        self.steps.shrink_to_fit();
        Run { steps: self.steps, starts: self.starts, exit, lacks: None }
    }
}

pub(super) fn each(mut set: Registers) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}
