//! Runs verified functions: the stack of frames, and the calls and returns between them.
//!
//! Frames live on the heap and no Rust function recurses, so a program can't overflow the thread's
//! stack. Indexing can't fail here, because the verifier has sized each frame and checked each
//! index.

mod arithmetic;
mod control;
mod memory;
mod registers;
mod threaded;

use std::collections::BTreeMap;

use halvik_base::{Error, Result, ensure};

use self::control::{Activation, Exit};
pub(crate) use self::memory::Globals;
use self::registers::Registers;
use self::threaded::Threaded;
use crate::interrupt::Interrupts;
use crate::isa::{Body, Callee, FrameSize, Slot};
use crate::link::{Modules, Target};
use crate::{Ref, Value, limits};

/// Everything that a context's calls read and write.
#[derive(Default)]
pub(crate) struct Machine {
    pub modules: Modules,
    /// One for each of the bytecode modules.
    pub globals: Vec<Globals>,
    pub interrupts: Interrupts,
    stack: Stack,
    /// Each function that has run as a kernel, by its module and its place there.
    threaded: BTreeMap<(usize, usize), Threaded>,
}

/// The registers of all frames. They keep their greatest size, so a call that has been made
/// before allocates nothing. Between calls every ref is null.
#[derive(Default)]
struct Stack {
    words: Vec<u32>,
    refs: Vec<Ref>,
    frames: Vec<Frame>,
    /// Where native functions push their results.
    results: Vec<Value>,
    /// Set during a call, and so still set after a native function has panicked.
    in_use: bool,
    runs_kernels: bool,
}

#[derive(Clone, Copy)]
struct Frame {
    module: usize,
    function: usize,
    /// The instruction after the one that is running.
    next: usize,
    /// Where the frame's registers start.
    base: FrameSize,
}

impl Stack {
    /// Makes zeroed registers from `base` on.
    #[inline]
    fn reserve(&mut self, base: FrameSize, size: FrameSize) -> Result<()> {
        let (words, refs) = (base.words + size.words, base.refs + size.refs);
        ensure!(
            self.frames.len() < limits::CALL_DEPTH && words + refs <= limits::STACK_REGISTERS,
            ResourceExhausted,
            "calls are nested {} deep, which fills the stack; the program may recurse without end",
            self.frames.len()
        );
        let room = if self.runs_kernels { base.words + threaded::WORDS } else { words };
        if self.words.len() < room {
            // The system zeroes the pages of a new vector, and only those that are used.
            let smaller = std::mem::replace(&mut self.words, vec![0; room.next_power_of_two()]);
            self.words[..base.words].copy_from_slice(&smaller[..base.words]);
        }
        if self.refs.len() < refs {
            self.refs.resize(refs, Ref::NULL);
        }
        self.words[base.words..words].fill(0);
        Ok(())
    }

    #[inline]
    fn registers(&mut self, base: FrameSize) -> Registers<'_> {
        Registers { words: &mut self.words[base.words..], refs: &mut self.refs[base.refs..] }
    }

    /// The registers of a frame, and of the one that it called.
    #[inline]
    fn split(&mut self, caller: FrameSize, callee: FrameSize) -> (Registers<'_>, Registers<'_>) {
        let (words, callee_words) = self.words.split_at_mut(callee.words);
        let (refs, callee_refs) = self.refs.split_at_mut(callee.refs);
        (
            Registers { words: &mut words[caller.words..], refs: &mut refs[caller.refs..] },
            Registers { words: callee_words, refs: callee_refs },
        )
    }

    /// Releases whatever a call that did not return has left.
    #[cold]
    fn unwind(&mut self) {
        self.frames.clear();
        self.results.clear();
        self.refs.fill(Ref::NULL);
    }
}

impl Machine {
    pub fn expect_kernels(&mut self) {
        self.stack.runs_kernels = true;
    }

    /// Removes the module added last with its state, if there is one.
    pub fn pop_module(&mut self) -> bool {
        let popped = self.modules.pop();
        self.globals.truncate(self.modules.programs.len());
        self.threaded.split_off(&(self.modules.programs.len(), 0));
        popped
    }

    /// Calls a function. `slots` gives each of the checked `arguments` its register.
    pub fn run(
        &mut self,
        target: Target,
        slots: &[Slot],
        arguments: &[Value],
        results: &mut Vec<Value>,
    ) -> Result<()> {
        if std::mem::replace(&mut self.stack.in_use, true) {
            self.stack.unwind();
        }
        let outcome = self.enter(target, slots, arguments, results);
        if outcome.is_err() {
            self.stack.unwind();
        }
        self.stack.in_use = false;
        outcome
    }

    fn enter(
        &mut self,
        target: Target,
        slots: &[Slot],
        arguments: &[Value],
        results: &mut Vec<Value>,
    ) -> Result<()> {
        self.interrupts.check()?;
        let base = FrameSize::default();
        let mut size = base;
        match target {
            Target::Bytecode { module, function } => {
                size = self.modules.body(module, function).frame
            }
            Target::Native { .. } => slots.iter().for_each(|&slot| size.include(slot)),
        }
        self.stack.reserve(base, size)?;
        let mut registers = self.stack.registers(base);
        for (&slot, argument) in slots.iter().zip(arguments) {
            registers.set_value(slot, argument.clone());
        }
        match target {
            Target::Bytecode { module, function } => {
                self.stack.frames.push(Frame { module, function, next: 0, base });
                self.run_frames(results).map_err(|error| self.locate(&error))
            }
            Target::Native { module, function } => {
                let mut call = registers.call(slots, results, &self.interrupts);
                let outcome = self.modules.natives[module].call(function, &mut call);
                registers.refs[..size.refs].fill(Ref::NULL);
                outcome.inspect_err(|_| results.clear())
            }
        }
    }

    /// Runs until the outermost frame returns. After an error, the frames say where it happened.
    fn run_frames(&mut self, results: &mut Vec<Value>) -> Result<()> {
        let Self {
            modules: Modules { natives, programs, .. },
            globals,
            interrupts,
            stack,
            threaded,
        } = self;
        let body_of =
            |module: usize, function: usize| &programs[module].module.program().bodies[function];
        while let Some(frame) = stack.frames.last_mut() {
            let Frame { module, function, base, .. } = *frame;
            let body = body_of(module, function);
            let mut activation = Activation {
                registers: Registers {
                    words: &mut stack.words[base.words..],
                    refs: &mut stack.refs[base.refs..],
                },
                module,
                program: programs[module].module.program(),
                imports: &programs[module].imports,
                body,
                globals: &mut globals[module],
                natives,
                results: &mut stack.results,
                interrupts,
                threaded: stack.runs_kernels.then(|| {
                    &*threaded.entry((module, function)).or_insert_with(|| Threaded::of(body))
                }),
            };
            match activation.run(&mut frame.next)? {
                Exit::Call { site, module, function } => {
                    let callee = body_of(module, function);
                    let above = FrameSize {
                        words: base.words + body.frame.words,
                        refs: base.refs + body.frame.refs,
                    };
                    stack.reserve(above, callee.frame)?;
                    let (mut from, mut to) = stack.split(base, above);
                    from.send(body.slots(&site.arguments), &mut to, &callee.parameters);
                    stack.frames.push(Frame { module, function, next: 0, base: above });
                }
                Exit::Return(values) => {
                    stack.frames.pop();
                    if let Some(caller) = stack.frames.last_mut() {
                        let caller_body = body_of(caller.module, caller.function);
                        let site =
                            &caller_body.calls[caller_body.instructions[caller.next - 1].index(0)];
                        if let Some(edge) = site.resume {
                            caller.next = caller_body.edges[edge].target;
                        }
                        let below = caller.base;
                        let (mut to, mut from) = stack.split(below, base);
                        from.send(values, &mut to, caller_body.slots(&site.results));
                    } else {
                        let mut registers = stack.registers(base);
                        results.extend(values.iter().map(|&slot| registers.take_value(slot)));
                    }
                    stack.refs[base.refs..][..body.frame.refs].fill(Ref::NULL);
                }
            }
        }
        Ok(())
    }

    /// Adds to an error the import that was being called, the innermost function that has a name,
    /// and the innermost source location.
    #[cold]
    fn locate(&self, error: &Error) -> Error {
        // A runaway recursion has thousands of frames, and each answer takes a search.
        let frames = || self.stack.frames.iter().rev().take(32).chain(self.stack.frames.first());
        let program = |frame: &Frame| self.modules.programs[frame.module].module.program();
        let name = frames().find_map(|frame| {
            Some(format!("{}.{}", program(frame).name, program(frame).known_name(frame.function)?))
        });
        let location = frames().find_map(|frame| {
            let offsets = &self.modules.body(frame.module, frame.function).offsets;
            program(frame).location(frame.function, *offsets.get(frame.next.checked_sub(1)?)?)
        });
        let Some(name) = name else { return error.clone() };
        let import = self.stack.frames.last().and_then(|frame| {
            let body = self.modules.body(frame.module, frame.function);
            let site = body.call_site(frame.next.checked_sub(1)?)?;
            let Callee::Import(index) = site.callee else { return None };
            Some(format!("{} from ", program(frame).imports[index].name()))
        });
        let location = location.map(|location| format!(" at {location}"));
        let (import, location) = (import.unwrap_or_default(), location.unwrap_or_default());
        Error::new(error.code(), format!("{error} (in {import}{name}{location})"))
    }
}

impl Modules {
    fn body(&self, module: usize, function: usize) -> &Body {
        &self.programs[module].module.program().bodies[function]
    }
}
