//! Control flow. Where all lanes agree it is a jump. Where they don't, some run while the others
//! wait: after the `If` that parted them, or at the end of the block that they left.

use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{self as cl, InstBuilder};
use cranelift_frontend::Variable;
use smallvec::SmallVec;

use super::{Emitter, FINISHED, VALID};
use crate::ir::{Label, Stmt, Value};

/// The end of a block, or the head of a loop.
#[derive(Clone)]
pub struct Meeting {
    block: cl::Block,
    /// The parts of each result.
    results: Vec<SmallVec<[Variable; 4]>>,
    /// For a divergent block, the mask of the lanes that have arrived.
    arrived: Option<Variable>,
    /// Whether no exit has been emitted yet.
    is_empty: bool,
    loop_depth: usize,
}

impl Emitter<'_> {
    pub(super) fn body(&mut self, body: &[Stmt]) {
        for statement in body {
            match statement {
                Stmt::Block { label, body } => self.block(*label, body),
                Stmt::Loop { label, body } => self.repeat(*label, body),
                Stmt::If { condition, body } => self.branch(*condition, body),
                _ => self.simple(statement),
            }
        }
        // Only the kernel's own body has an end to reach.
        if !matches!(body.last(), Some(Stmt::Exit { .. } | Stmt::Repeat { .. } | Stmt::Loop { .. }))
        {
            let finished = self.f.ins().iconst(I32, FINISHED);
            self.f.ins().jump(self.give_way, &[finished.into()]);
        }
    }

    fn simple(&mut self, statement: &Stmt) {
        match statement {
            Stmt::Let(value) => {
                let parts = self.operation(*value);
                self.define(*value, parts);
                self.note_mask(*value);
            }
            Stmt::Load { access, results } => self.load(access, results),
            Stmt::Store { access, values } => self.store(access, values),
            Stmt::Atomic { access, op, operand, result } => {
                self.atomic(access, *op, *operand, *result)
            }
            Stmt::Ballot { condition, result } => {
                let mask = self.running_where(*condition);
                self.define(*result, [mask][..].into());
            }
            Stmt::Barrier => self.barrier(),
            Stmt::Exit { label, edge } => self.go_to(*label, *edge),
            Stmt::Repeat { label } => self.go_to(*label, 1),
            Stmt::Block { .. } | Stmt::Loop { .. } | Stmt::If { .. } => unreachable!("see `body`"),
        }
    }

    /// A variable to define before its first use. Cranelift keeps a table of all blocks for each
    /// one, so a new one for every branch would take memory in the square of their number.
    fn variable(&mut self, ty: cl::Type) -> Variable {
        let spare = self.spare.get_mut(&ty).and_then(Vec::pop);
        spare.unwrap_or_else(|| self.f.declare_var(ty))
    }

    fn release(&mut self, ty: cl::Type, variables: impl IntoIterator<Item = Variable>) {
        self.spare.entry(ty).or_default().extend(variables);
    }

    fn end_meeting(&mut self, label: Label, meeting: Meeting) {
        for (result, variables) in self.program.joins[label].results.iter().zip(meeting.results) {
            self.release(self.form(*result).0, variables);
        }
        self.release(I32, meeting.arrived);
    }

    fn meeting(&mut self, label: Label) -> Meeting {
        let results = self.program.joins[label].results.iter().map(|result| {
            let (ty, count) = self.form(*result);
            (0..count).map(|_| self.variable(ty)).collect()
        });
        let meeting = Meeting {
            results: results.collect(),
            block: self.f.create_block(),
            arrived: self.analysis.divergent[label].then(|| self.variable(I32)),
            is_empty: true,
            loop_depth: self.loop_depth,
        };
        self.meetings[label] = Some(meeting.clone());
        meeting
    }

    fn meet(&mut self, label: Label, meeting: &Meeting) {
        for (result, variables) in self.program.joins[label].results.iter().zip(&meeting.results) {
            let parts = variables.iter().map(|variable| self.f.use_var(*variable)).collect();
            self.define(*result, parts);
        }
    }

    /// Goes on with the lanes in `mask`, or with the nearest waiting ones if it is empty.
    fn go_on_with(&mut self, mask: cl::Value) {
        self.f.def_var(self.mask, mask);
        self.is_full = false;
        let (next, waiting) = (self.f.create_block(), self.nearest_waiting());
        self.f.ins().brif(mask, next, &[], waiting, &[]);
        self.f.seal_block(next);
        self.f.switch_to_block(next);
    }

    fn nearest_waiting(&self) -> cl::Block {
        *self.waiting.last().expect("lanes part only inside a divergent block")
    }

    fn block(&mut self, label: Label, body: &[Stmt]) {
        let (meeting, was_full) = (self.meeting(label), self.is_full);
        let (waiting, left_behind) = (self.waiting.len(), self.left_behind.len());
        if let Some(arrived) = meeting.arrived {
            let none = self.int(0);
            self.f.def_var(arrived, none);
            self.left_behind.push(arrived);
            for (result, variables) in
                self.program.joins[label].results.iter().zip(&meeting.results)
            {
                let zero = self.zero(self.form(*result).0);
                variables.iter().for_each(|variable| self.f.def_var(*variable, zero));
                self.left_behind.extend(variables);
            }
            self.waiting.push(meeting.block);
        }
        self.body(body);
        self.waiting.truncate(waiting);
        self.left_behind.truncate(left_behind);
        self.f.seal_block(meeting.block);
        self.f.switch_to_block(meeting.block);
        self.is_full = was_full && !self.analysis.leaky[label];
        if let Some(arrived) = meeting.arrived {
            let arrived = if self.is_full { self.all_lanes() } else { self.f.use_var(arrived) };
            if self.analysis.leaky[label] {
                self.go_on_with(arrived);
            } else {
                self.f.def_var(self.mask, arrived);
            }
        }
        self.meet(label, &meeting);
        self.end_meeting(label, meeting);
    }

    fn repeat(&mut self, label: Label, body: &[Stmt]) {
        let meeting = self.meeting(label);
        self.go_to(label, 0);
        self.f.switch_to_block(meeting.block);
        self.is_full &= !self.analysis.leaky[label];
        self.phase += u32::from(Stmt::any_barrier(body));
        self.meet(label, &meeting);
        self.loop_depth += 1;
        self.body(body);
        self.loop_depth -= 1;
        self.f.seal_block(meeting.block);
        self.end_meeting(label, meeting);
    }

    fn go_to(&mut self, label: Label, edge: usize) {
        let meeting = self.meetings[label].as_mut().expect("an exit is inside its block");
        // The first lanes to arrive have no others' results to spare.
        let is_first =
            std::mem::take(&mut meeting.is_empty) && meeting.loop_depth == self.loop_depth;
        let (meeting, join) = (meeting.clone(), &self.program.joins[label]);
        let brought = join.edges[edge].iter().zip(&join.results).zip(&meeting.results);
        for ((value, result), variables) in brought {
            for (index, mut part) in self.formed(*value, *result).into_iter().enumerate() {
                if meeting.arrived.is_some() && !is_first {
                    let old = self.f.use_var(variables[index]);
                    part = self.merge(index, part, old);
                }
                self.f.def_var(variables[index], part);
            }
        }
        let mut target = meeting.block;
        if let Some(arrived) = meeting.arrived {
            let (earlier, running) = (self.f.use_var(arrived), self.running());
            let all = self.f.ins().bor(earlier, running);
            self.f.def_var(arrived, all);
            target = self.nearest_waiting();
        }
        self.f.ins().jump(target, &[]);
    }

    fn branch(&mut self, condition: Value, body: &[Stmt]) {
        let [taken, after] = [(); 2].map(|()| self.f.create_block());
        if self.analysis.shape(condition).is_uniform() {
            let holds = self.part(condition, 0);
            let ((flag, is_swapped), was_full) = (self.flag(holds), self.is_full);
            let (yes, no) = if is_swapped { (after, taken) } else { (taken, after) };
            self.f.ins().brif(flag, yes, &[], no, &[]);
            self.f.seal_block(taken);
            self.f.seal_block(after);
            self.f.switch_to_block(taken);
            self.body(body);
            self.f.switch_to_block(after);
            self.is_full = was_full;
            return;
        }
        let (chosen, running) = (self.running_where(condition), self.running());
        let (others, other_lanes) = (self.variable(I32), self.f.ins().bxor(running, chosen));
        self.f.def_var(others, other_lanes);
        self.f.def_var(self.mask, chosen);
        // When no lane takes the branch, all of them go on, with no need to ask again.
        let rest = self.f.create_block();
        let skipped = self.f.create_block();
        self.f.ins().brif(chosen, taken, &[], skipped, &[]);
        self.f.seal_block(skipped);
        self.f.switch_to_block(skipped);
        self.f.def_var(self.mask, running);
        self.f.ins().jump(rest, &[]);

        self.f.seal_block(taken);
        self.f.switch_to_block(taken);
        self.is_full = false;
        self.waiting.push(after);
        self.left_behind.push(others);
        self.body(body);
        self.waiting.pop();
        self.left_behind.pop();

        self.f.seal_block(after);
        self.f.switch_to_block(after);
        let waited = self.f.use_var(others);
        self.release(I32, [others]);
        self.go_on_with(waited);
        self.f.ins().jump(rest, &[]);
        self.f.seal_block(rest);
        self.f.switch_to_block(rest);
    }

    /// Gives way to the other gangs. A barrier that only some invocations reach is no danger: it
    /// merely doesn't hold the rest back.
    fn barrier(&mut self) {
        let mask = (!self.is_full).then_some(self.mask);
        let variables: Vec<Variable> = self.left_behind.iter().copied().chain(mask).collect();
        let saved = variables.into_iter().map(|variable| {
            let value = self.f.use_var(variable);
            let ty = self.type_of(value);
            let home = self.reserve(ty.bytes());
            self.f.ins().store(VALID, value, self.frame, home);
            (variable, ty, home)
        });
        let saved: Vec<_> = saved.collect();
        let resumption = self.f.create_block();
        self.resumptions.push(resumption);
        let next = self.f.ins().iconst(I32, FINISHED + self.resumptions.len() as i64);
        self.f.ins().jump(self.give_way, &[next.into()]);
        self.f.switch_to_block(resumption);
        self.phase += 1;
        let all = self.all_lanes();
        self.f.def_var(self.mask, all);
        for (variable, ty, home) in saved {
            let value = self.f.ins().load(ty, VALID, self.frame, home);
            self.f.def_var(variable, value);
        }
    }
}
