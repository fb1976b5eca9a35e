//! A second form of a function, in which a kernel's loops take fewer steps.
//!
//! A branch becomes moves and a jump, a comparison joins the branch that tests it, and a loop
//! repeats its test at its end. Every other instruction is as it was.

use super::edges::halves;
use super::{Body, Instruction, Op, SlotKind};

/// One step in this many is a `Pause`, at which whoever runs them gets control back.
const STRETCH: usize = 128;

/// A jump's target is in parts 0 and 1. One that compares has its operands and its result after that.
#[derive(Default)]
pub(crate) struct Loops {
    pub steps: Vec<Instruction>,
    /// For each step, the instruction that it came from.
    pub origins: Vec<u32>,
    /// For each instruction, the step at which it starts.
    pub starts: Vec<u32>,
}

impl Loops {
    pub(crate) fn of(body: &Body) -> Self {
        let mut writer = Writer { body, loops: Self::default(), origin: 0, jumps: Vec::new() };
        for (at, instruction) in body.instructions.iter().enumerate() {
            writer.origin = at;
            writer.loops.starts.push(writer.loops.steps.len() as u32);
            match instruction.op {
                Op::Br if writer.is_plain(instruction.index(0)) => {
                    writer.branch(instruction.index(0))
                }
                Op::CondBr if at > 0 && writer.test_at(at - 1).is_some_and(|it| it.next > at) => {}
                _ => match writer.test_at(at) {
                    Some(test) => writer.conditional(&test),
                    None => writer.loops.push(*instruction, at),
                },
            }
        }
        let Writer { mut loops, jumps, .. } = writer;
        for (step, target) in jumps {
            let target = loops.starts[target] as usize;
            loops.aim(step, target);
        }
        loops
    }

    fn push(&mut self, step: Instruction, origin: usize) {
        if self.steps.len() % STRETCH == STRETCH - 1 {
            self.steps.push(Instruction { op: Op::Pause, parts: [0; 7] });
            self.origins.push(origin as u32);
        }
        self.steps.push(step);
        self.origins.push(origin as u32);
    }

    fn aim(&mut self, jump: usize, target: usize) {
        self.steps[jump].parts[..2].copy_from_slice(&[target as u16, (target >> 16) as u16]);
    }
}

/// A conditional branch, with the comparison before it if that gives its condition.
struct Test {
    /// The jumps that are taken if it holds, and if it doesn't.
    ops: [Op; 2],
    registers: [u16; 3],
    /// The edges for the same two cases.
    edges: [usize; 2],
    /// The instruction after it.
    next: usize,
}

struct Writer<'a> {
    body: &'a Body,
    loops: Loops,
    origin: usize,
    /// Each jump whose target is still an instruction.
    jumps: Vec<(usize, usize)>,
}

impl Writer<'_> {
    /// Whether an edge copies only numbers.
    fn is_plain(&self, edge: usize) -> bool {
        self.body.slots(&self.body.edges[edge].copies).iter().all(|it| it.kind != SlotKind::Ref)
    }

    fn is_bare(&self, edge: usize) -> bool {
        self.body.edges[edge].copies.is_empty()
    }

    /// The test that starts at an instruction, if there is one and its edges are plain.
    fn test_at(&self, at: usize) -> Option<Test> {
        let first = &self.body.instructions[at];
        let [a, b, result, ..] = first.parts;
        let (ops, registers, next) = match first.op {
            Op::CondBr => ([Op::JumpIf, Op::JumpUnless], [0, 0, a], at + 1),
            Op::CmpLtI64S => ([Op::JumpIfLess64, Op::JumpUnlessLess64], [a, b, result], at + 2),
            Op::CmpLtI32S => ([Op::JumpIfLess32, Op::JumpUnlessLess32], [a, b, result], at + 2),
            _ => return None,
        };
        let branch = self.body.instructions.get(next - 1).filter(|it| it.op == Op::CondBr)?;
        let edges = [branch.index(1), branch.index(3)];
        let fits = branch.parts[0] == registers[2] && edges.iter().all(|&it| self.is_plain(it));
        fits.then_some(Test { ops, registers, edges, next })
    }

    fn step(&mut self, op: Op, [a, b, c]: [u16; 3]) -> usize {
        self.loops.push(Instruction { op, parts: [0, 0, a, b, c, 0, 0] }, self.origin);
        self.loops.steps.len() - 1
    }

    fn jump(&mut self, op: Op, registers: [u16; 3], edge: usize) {
        let step = self.step(op, registers);
        self.jumps.push((step, self.body.edges[edge].target));
    }

    fn moves(&mut self, edge: usize) {
        let mut copies = self.body.slots(&self.body.edges[edge].copies).as_chunks().0;
        while let [first @ [from, to], rest @ ..] = copies {
            // A wide load after two narrow stores would stall.
            let is_wide =
                rest.first().is_some_and(|it| halves(first, it) && it[0].index != to.index);
            let op = if is_wide { Op::Move64 } else { Op::Move32 };
            self.loops.push(
                Instruction { op, parts: [from.index, to.index, 0, 0, 0, 0, 0] },
                self.origin,
            );
            copies = &rest[usize::from(is_wide)..];
        }
    }

    /// Follows an edge, with no jump if its target is the instruction `next`.
    fn follow(&mut self, edge: usize, next: Option<usize>) {
        self.moves(edge);
        if next != Some(self.body.edges[edge].target) {
            self.jump(Op::Jump, [0; 3], edge);
        }
    }

    fn branch(&mut self, edge: usize) {
        let (target, next) = (self.body.edges[edge].target, self.origin + 1);
        let head = self
            .test_at(target)
            .filter(|it| target < next && it.edges.iter().all(|&it| self.is_bare(it)));
        let Some(test) = head else { return self.follow(edge, Some(next)) };
        self.moves(edge);
        self.jump(test.ops[0], test.registers, test.edges[0]);
        self.follow(test.edges[1], Some(next));
    }

    fn conditional(&mut self, &Test { ops, registers, edges: [yes, no], next }: &Test) {
        if self.is_bare(no) && (self.body.edges[yes].target == next || !self.is_bare(yes)) {
            self.jump(ops[1], registers, no);
            self.follow(yes, Some(next));
        } else if self.is_bare(yes) {
            self.jump(ops[0], registers, yes);
            self.follow(no, Some(next));
        } else {
            let skip = self.step(ops[1], registers);
            self.follow(yes, None);
            self.loops.aim(skip, self.loops.steps.len());
            self.follow(no, Some(next));
        }
    }
}
