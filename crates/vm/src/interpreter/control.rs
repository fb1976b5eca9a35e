//! The loop that runs one frame: branches, native calls and failures.

use halvik_base::{Code, Error, Result, bail, error};

use super::Globals;
use super::registers::Registers;
use super::threaded::Threaded;
use crate::Value;
use crate::interrupt::Interrupts;
use crate::isa::{Body, CallSite, Callee, Op, Slot, SlotKind};
use crate::link::Target;
use crate::module::Program;
use crate::native::NativeInstance;
use crate::text::printable_lines;

/// A frame while it runs.
pub(super) struct Activation<'a, 'code> {
    pub registers: Registers<'a>,
    pub module: usize,
    pub program: &'code Program,
    pub imports: &'code [Option<Target>],
    pub body: &'code Body,
    pub globals: &'a mut Globals,
    pub natives: &'a mut [Box<dyn NativeInstance>],
    pub results: &'a mut Vec<Value>,
    pub interrupts: &'a Interrupts,
    /// The same function, if it runs as a kernel.
    pub threaded: Option<&'a Threaded>,
}

/// Why a frame stopped running.
pub(super) enum Exit<'code> {
    Call { site: &'code CallSite, module: usize, function: usize },
    Return(&'code [Slot]),
}

impl<'code> Activation<'_, 'code> {
    /// Runs from instruction `next` on, and leaves that just past the last one that ran.
    pub fn run(&mut self, next: &mut usize) -> Result<Exit<'code>> {
        // A local copy can stay in a machine register.
        let mut position = *next;
        let exit = self.run_from(&mut position);
        *next = position;
        exit
    }

    #[inline(always)]
    fn run_from(&mut self, next: &mut usize) -> Result<Exit<'code>> {
        let body = self.body;
        let instructions = &body.instructions[..];
        loop {
            if let Some(threaded) = self.threaded
                && let Some(words) = self.registers.words.first_chunk_mut()
            {
                // A copy, since `next` stays in a machine register only if no call is given it.
                let mut reached = *next;
                let outcome =
                    threaded.run(&mut reached, words, self.registers.refs, self.interrupts);
                *next = reached;
                outcome?;
            }
            let Some(instruction) = instructions.get(*next) else { break };
            *next += 1;
            let registers = &mut self.registers;
            match instruction.op {
                // There is no scheduler to yield to, and no debugger to stop for.
                Op::Br | Op::Yield | Op::Break => self.follow(instruction.index(0), next)?,
                Op::CondBreak => self.follow(instruction.index(1), next)?,
                Op::CondBr => {
                    let edge = if registers.get(instruction, 0) {
                        instruction.index(1)
                    } else {
                        instruction.index(3)
                    };
                    self.follow(edge, next)?;
                }
                Op::BrTable => {
                    let case = registers.get::<u32>(instruction, 0) as usize;
                    let edge = body.runs[instruction.index(3)].clone().nth(case);
                    self.follow(edge.unwrap_or(instruction.index(1)), next)?;
                }
                Op::Call | Op::CallVariadic | Op::CallYieldable | Op::CallVariadicYieldable => {
                    self.interrupts.check()?;
                    let site = &body.calls[instruction.index(0)];
                    match self.target(site.callee)? {
                        Target::Bytecode { module, function } => {
                            return Ok(Exit::Call { site, module, function });
                        }
                        Target::Native { module, function } => {
                            self.call_native(site, module, function)?
                        }
                    }
                    if let Some(edge) = site.resume {
                        *next = body.edges[edge].target;
                    }
                }
                Op::Return => return Ok(Exit::Return(body.run(instruction.index(0)))),
                Op::Fail => match registers.get(instruction, 0) {
                    0_u32 => {}
                    status => return Err(failure(status, &body.texts[instruction.index(1)])),
                },
                Op::ImportResolved => {
                    registers.set(instruction, 2, self.imports[instruction.index(0)].is_some())
                }
                // As in IREE, these write nothing.
                Op::Trace | Op::Print => registers.release_moved(body.run(instruction.index(2))),
                _ => self.execute_memory(instruction)?,
            }
        }
        bail!(
            FailedPrecondition,
            "the function ran past its end, after a vm.fail whose status was 0"
        )
    }

    #[inline(always)]
    fn follow(&mut self, edge: usize, next: &mut usize) -> Result<()> {
        let edge = &self.body.edges[edge];
        if edge.target < *next {
            self.interrupts.check()?;
        }
        let registers = &mut self.registers;
        for &[source, destination] in self.body.slots(&edge.copies).as_chunks().0 {
            if source.kind == SlotKind::Ref {
                let reference = registers.take(source);
                registers.put(destination, reference);
            } else {
                registers.words[usize::from(destination.index)] =
                    registers.words[usize::from(source.index)];
            }
        }
        *next = edge.target;
        Ok(())
    }

    #[inline]
    fn target(&self, callee: Callee) -> Result<Target> {
        match callee {
            Callee::Internal(function) => Ok(Target::Bytecode { module: self.module, function }),
            Callee::Import(index) => self.imports[index].ok_or_else(|| {
                let name = self.program.imports[index].name();
                error!(NotFound, "the optional import {name} was called, but no module provides it")
            }),
        }
    }

    #[inline]
    fn call_native(&mut self, site: &CallSite, module: usize, function: usize) -> Result<()> {
        let mut call =
            self.registers.call(self.body.slots(&site.arguments), self.results, self.interrupts);
        self.natives[module].call(function, &mut call)?;
        self.registers.release_moved(self.body.slots(&site.moved));
        if !site.results.is_empty() {
            for (&slot, value) in self.body.slots(&site.results).iter().zip(self.results.drain(..))
            {
                self.registers.set_value(slot, value);
            }
        }
        Ok(())
    }
}

#[cold]
fn failure(status: u32, message: &[u8]) -> Error {
    let code = Code::from_number(status);
    if message.is_empty() {
        Error::new(code, format!("the program failed with {code}"))
    } else {
        Error::new(code, printable_lines(message))
    }
}
