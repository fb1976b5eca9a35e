//! Statements: branches, loops and calls become blocks and exits, and variables become joins.

use std::mem;

use halvik_base::{Result, bail};
use naga::{Expression, Handle, Statement, SwitchCase, SwitchValue};

use super::place::Variable;
use super::unroll::Trial;
use super::{Frame, Lowering, Val};
use crate::builder::Scope;
use crate::ir::{Def, Join, Label, Op, Stmt, Value};

/// The most operations in the arms of a branch that is replaced by doing both and selecting.
const MAX_SPECULATED: usize = 16;

/// Which statement leaves a block.
#[derive(Clone, Copy, PartialEq)]
pub enum Leaves {
    Break,
    Continue,
    Return,
    /// The end of an arm of a branch.
    Arm,
}

/// A block that is being built.
pub struct Target {
    leaves: Leaves,
    pub label: Label,
    scope: Scope,
    /// The first value that is made inside.
    first: Value,
    /// How many slots there were at its start.
    slots: usize,
}

/// One arm of a branch.
struct Arm {
    body: Vec<Stmt>,
    /// The slots at its end, if it reaches its end.
    slots: Option<Vec<Value>>,
}

impl<'a> Lowering<'a> {
    fn label(&mut self) -> Label {
        self.b.program.joins.push(Join::default());
        self.b.program.joins.len() - 1
    }

    pub(super) fn open(&mut self, leaves: Leaves) -> Label {
        let (label, scope) = (self.label(), self.b.open());
        self.targets.push(Target {
            leaves,
            label,
            scope,
            first: self.b.next(),
            slots: self.slots.len(),
        });
        label
    }

    /// Forgets the innermost block and all that is in it.
    pub(super) fn abandon(&mut self) {
        let target = self.targets.pop().expect("a block is open");
        self.b.close(target.scope);
    }

    fn exit(&mut self, leaves: Leaves) -> Result<()> {
        let Some(target) = self.targets.iter().rfind(|target| target.leaves == leaves) else {
            unreachable!("the validator admits `break` and `continue` only in what they leave");
        };
        let (label, slots) = (target.label, target.slots);
        let edges = &mut self.b.program.joins[label].edges;
        edges.push(self.slots[..slots].to_vec());
        let edge = edges.len() - 1;
        self.b.push(Stmt::Exit { label, edge });
        self.reachable = false;
        self.spend(slots / 8)
    }

    /// Ends the innermost block. Returns whether its values are still in sight.
    pub(super) fn close(&mut self) -> Result<bool> {
        if self.reachable {
            self.exit(self.targets[self.targets.len() - 1].leaves)?;
        }
        let Target { label, scope, first, slots, .. } =
            self.targets.pop().expect("a block is open");
        let mut body = self.b.close(scope);
        let mut edges = mem::take(&mut self.b.program.joins[label].edges);
        self.reachable = !edges.is_empty();
        let ends_here = matches!(body.last(), Some(Stmt::Exit { label: it, .. }) if *it == label);
        // With no way out but its end, it needn't be a block.
        if edges.len() == usize::from(ends_here) {
            if let Some(edge) = edges.pop() {
                body.pop();
                self.slots = edge;
            }
            self.b.extend(body);
            return Ok(true);
        }
        self.slots = edges[0].clone();
        let mut join = Join { results: Vec::new(), edges: vec![Vec::new(); edges.len()] };
        for slot in 0..slots {
            let value = edges[0][slot];
            let in_sight = value < first || self.b.program.constant(value).is_some();
            if !in_sight || edges.iter().any(|edge| edge[slot] != value) {
                self.slots[slot] =
                    self.b.fresh(Def::Joined(label, join.results.len()), self.b.ty(value));
                join.results.push(self.slots[slot]);
                join.edges.iter_mut().zip(&edges).for_each(|(kept, edge)| kept.push(edge[slot]));
            }
        }
        self.b.program.joins[label] = join;
        self.b.push(Stmt::Block { label, body });
        Ok(false)
    }

    fn arm(&mut self, build: impl FnOnce(&mut Self) -> Result<()>) -> Result<Arm> {
        self.spend(self.slots.len() / 8)?;
        let (before, scope) = (self.slots.clone(), self.b.open());
        build(self)?;
        let slots = mem::replace(&mut self.slots, before);
        let reached = mem::replace(&mut self.reachable, true);
        Ok(Arm { body: self.b.close(scope), slots: reached.then_some(slots) })
    }

    fn branch(
        &mut self,
        mut condition: Value,
        accept: impl FnOnce(&mut Self) -> Result<()>,
        reject: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if let Some(bits) = self.b.program.constant(condition) {
            return if bits != 0 { accept(self) } else { reject(self) };
        }
        let first = self.b.next();
        let (mut yes, mut no) = (self.arm(accept)?, self.arm(reject)?);
        // The arm that goes farthest is the one to guard; the other simply follows.
        let reach = |arm: &Arm| match (&arm.slots, arm.body.last()) {
            (None, Some(Stmt::Exit { label, .. })) => *label,
            (None, _) => 0,
            (Some(_), _) => usize::MAX,
        };
        if reach(&no) < reach(&yes) {
            mem::swap(&mut yes, &mut no);
            condition = self.b.not(condition);
        }
        let (Some(yes_slots), Some(no_slots)) = (yes.slots, &no.slots) else {
            self.b.push(Stmt::If { condition, body: yes.body });
            self.b.extend(no.body);
            self.reachable = no.slots.map(|slots| self.slots = slots).is_some();
            return Ok(());
        };
        let is_cheap = |statement: &Stmt| match statement {
            Stmt::Let(value) => {
                !matches!(self.b.program.def(*value), Def::Op(Op::UDiv | Op::FDiv | Op::Sqrt, _))
            }
            Stmt::Load { access, .. } => access.region.is_fixed(),
            _ => false,
        };
        if yes.body.len() + no.body.len() <= MAX_SPECULATED
            && yes.body.iter().chain(&no.body).all(is_cheap)
        {
            self.b.extend(yes.body);
            self.b.extend(no.body);
            let pairs = yes_slots.iter().zip(no_slots);
            self.slots = pairs.map(|(yes, no)| self.b.select(condition, *yes, *no)).collect();
            return Ok(());
        }
        self.open(Leaves::Arm);
        self.targets.last_mut().expect("a block is open").first = first;
        let guarded = self.arm(|this| {
            this.b.extend(yes.body);
            this.slots = yes_slots;
            this.exit(Leaves::Arm)
        })?;
        self.b.push(Stmt::If { condition, body: guarded.body });
        self.b.extend(no.body);
        self.slots.clone_from(no_slots);
        self.close().map(drop)
    }

    fn break_if(&mut self, condition: Value) -> Result<()> {
        self.branch(condition, |this| this.exit(Leaves::Break), |_| Ok(()))
    }

    /// Builds a loop in which only the slots in `changed` change.
    fn repeat(
        &mut self,
        changed: &[usize],
        body: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.open(Leaves::Break);
        let (label, scope) = (self.label(), self.b.open());
        let current = |slots: &[Value]| changed.iter().map(|slot| slots[*slot]).collect::<Vec<_>>();
        let mut join = Join { results: Vec::new(), edges: vec![current(&self.slots)] };
        for (position, slot) in changed.iter().enumerate() {
            self.slots[*slot] =
                self.b.fresh(Def::Joined(label, position), self.b.ty(self.slots[*slot]));
        }
        join.results = current(&self.slots);
        body(self)?;
        if mem::take(&mut self.reachable) {
            join.edges.push(current(&self.slots));
            self.b.push(Stmt::Repeat { label });
        }
        self.b.program.joins[label] = join;
        let body = self.b.close(scope);
        self.b.push(Stmt::Loop { label, body });
        self.close().map(drop)
    }

    /// Runs `body`, which changes no slot, for each number below `count`, and at least once.
    pub(super) fn count_to(
        &mut self,
        count: u32,
        body: impl FnOnce(&mut Self, Value) -> Result<()>,
    ) -> Result<()> {
        let counter = self.slots.len();
        self.slots.push(self.b.int(0));
        self.repeat(&[counter], |this| {
            body(this, this.slots[counter])?;
            this.slots[counter] = this.b.add(this.slots[counter], 1);
            let more = this.b.ult(this.slots[counter], u64::from(count));
            let done = this.b.not(more);
            this.break_if(done)
        })?;
        self.slots.truncate(counter);
        Ok(())
    }

    fn source_loop(
        &mut self,
        body: &'a [Statement],
        continuing: &'a [Statement],
        break_if: Option<Handle<Expression>>,
    ) -> Result<()> {
        // What precedes the first `continue` stays in sight of the continuing block.
        let (head, rest) = body.split_at(body.iter().position(continues).unwrap_or(body.len()));
        let iteration = |this: &mut Self| {
            this.block(head)?;
            if this.reachable && !rest.is_empty() {
                let evaluated = this.frame.evaluated.len();
                this.open(Leaves::Continue);
                this.block(rest)?;
                if !this.close()? {
                    for handle in this.frame.evaluated.drain(evaluated..) {
                        this.frame.expressions[handle.index()] = None;
                    }
                }
            }
            this.block(continuing)?;
            if let Some(condition) =
                break_if.filter(|_| this.reachable && this.trial != Trial::Lost)
            {
                let condition = this.expression(condition)?.num().value;
                this.break_if(condition)?;
            }
            Ok(())
        };
        let mut changed = vec![false; self.slots.len()];
        self.find_changes(body, &mut changed)?;
        self.find_changes(continuing, &mut changed)?;
        let changed: Vec<_> = (0..changed.len()).filter(|slot| changed[*slot]).collect();
        if self.unroll(iteration)? { self.repeat(&changed, iteration) } else { Ok(()) }
    }

    /// Marks the slots that `statements` may change.
    fn find_changes(&mut self, statements: &[Statement], changed: &mut [bool]) -> Result<()> {
        self.deeper(|this| {
            this.spend(statements.len())?;
            for statement in statements {
                match statement {
                    Statement::Store { pointer, .. } => {
                        changed[this.slots_under(*pointer)].fill(true)
                    }
                    Statement::Call { arguments, .. } => {
                        changed[..this.private_slots].fill(true);
                        arguments.iter().for_each(|it| changed[this.slots_under(*it)].fill(true));
                    }
                    _ => {
                        nested(statement).try_for_each(|block| this.find_changes(block, changed))?
                    }
                }
            }
            Ok(())
        })
    }

    /// The slots of the variable that an expression points into.
    fn slots_under(&self, mut pointer: Handle<Expression>) -> std::ops::Range<usize> {
        loop {
            let root = match self.frame.function.expressions[pointer] {
                Expression::Access { base, .. } | Expression::AccessIndex { base, .. } => {
                    pointer = base;
                    continue;
                }
                Expression::LocalVariable(local) => self.frame.locals.get(local.index()),
                Expression::GlobalVariable(global) => self.globals.get(&global),
                Expression::FunctionArgument(index) => self.frame.arguments.get(index as usize),
                _ => None,
            };
            return if let Some(Val::Place(place)) = root { place.slots() } else { 0..0 };
        }
    }

    fn switch(&mut self, selector: Value, cases: &'a [SwitchCase]) -> Result<()> {
        self.open(Leaves::Break);
        // Each run of cases that fall through, with the default's last. A case is then compared
        // only when its turn comes, so few comparisons are alive at once.
        let mut runs: Vec<_> = cases.split_inclusive(|case| !case.fall_through).collect();
        runs.sort_by_key(|run| run.iter().any(|case| case.value == SwitchValue::Default));
        let matches = |this: &mut Self, case: &SwitchCase| match case.value {
            SwitchValue::I32(number) => Some(this.b.eq(selector, u64::from(number as u32))),
            SwitchValue::U32(number) => Some(this.b.eq(selector, u64::from(number))),
            SwitchValue::Default => None,
        };
        let mut any = self.b.bool(false);
        for run in runs {
            let mut enters = self.b.bool(false);
            for (position, case) in run.iter().enumerate() {
                let matched = matches(self, case).unwrap_or_else(|| {
                    let later = run[position..].iter().fold(any, |any, case| {
                        matches(self, case).map_or(any, |one| self.b.or(any, one))
                    });
                    self.b.not(later)
                });
                enters = self.b.or(enters, matched);
                if self.reachable {
                    self.branch(enters, |this| this.block(&case.body), |_| Ok(()))?;
                }
            }
            any = self.b.or(any, enters);
        }
        self.close().map(drop)
    }

    /// Inlines a call, and gives what it returns.
    pub(super) fn call(
        &mut self,
        function: &'a naga::Function,
        arguments: Vec<Val>,
    ) -> Result<Option<Val>> {
        self.spend(function.expressions.len())?;
        let caller = mem::replace(&mut self.frame, Frame::new(function, arguments));
        let slots = self.slots.len();
        if let Some(result) = &function.result {
            let kind = self.types.kind(result.ty)?;
            self.frame.result = Some(self.declare(Variable::of(result), kind, None)?);
        }
        self.open(Leaves::Return);
        for (_, local) in function.local_variables.iter() {
            let initial = local.init.map(|init| self.expression(init)).transpose()?;
            let variable =
                self.declare(Variable::of(local), self.types.kind(local.ty)?, initial)?;
            self.frame.locals.push(variable);
        }
        self.block(&function.body)?;
        self.close()?;
        let result = mem::replace(&mut self.frame, caller).result.filter(|_| self.reachable);
        let result = result.map(|result| self.load(result.place())).transpose()?;
        self.slots.truncate(slots);
        Ok(result)
    }

    fn block(&mut self, statements: &'a [Statement]) -> Result<()> {
        self.deeper(|this| {
            for statement in statements {
                if this.reachable && this.trial != Trial::Lost {
                    this.statement(statement)?;
                }
            }
            Ok(())
        })
    }

    fn statement(&mut self, statement: &'a Statement) -> Result<()> {
        match statement {
            Statement::Block(block) => self.block(block),
            Statement::If { condition, accept, reject } => {
                let condition = self.expression(*condition)?.num().value;
                self.branch(condition, |this| this.block(accept), |this| this.block(reject))
            }
            Statement::Switch { selector, cases } => {
                let selector = self.expression(*selector)?.num().value;
                self.switch(selector, cases)
            }
            Statement::Loop { body, continuing, break_if } => {
                self.source_loop(body, continuing, *break_if)
            }
            Statement::Break => self.exit(Leaves::Break),
            Statement::Continue => self.exit(Leaves::Continue),
            Statement::Call { function, arguments, result } => {
                let arguments =
                    arguments.iter().map(|it| self.expression(*it)).collect::<Result<_>>()?;
                let returned = self.call(&self.module.functions[*function], arguments)?;
                result.zip(returned).into_iter().for_each(|(result, val)| self.define(result, val));
                Ok(())
            }
            _ => self.simple_statement(statement),
        }
    }

    /// A statement that holds no other. Apart, so that deep nesting takes little stack.
    fn simple_statement(&mut self, statement: &Statement) -> Result<()> {
        match *statement {
            Statement::Emit(ref range) => {
                for handle in range.clone() {
                    let val = self.evaluate(handle)?;
                    self.define(handle, val);
                }
            }
            Statement::Return { value } => {
                if let Some((value, result)) = value.zip(self.frame.result.clone()) {
                    let val = self.expression(value)?;
                    self.store(result.place(), &val)?;
                }
                self.exit(Leaves::Return)?;
            }
            Statement::Store { pointer, value } => {
                let pointer = self.expression(pointer)?;
                if let Expression::ZeroValue(_) = self.frame.function.expressions[value] {
                    return self.clear(pointer.place());
                }
                let val = self.expression(value)?;
                self.store(pointer.place(), &val)?;
            }
            Statement::Atomic { pointer, fun, value, result } => {
                let (pointer, operand) = (self.expression(pointer)?, self.expression(value)?);
                let old = self.atomic(pointer.place(), fun, operand.num())?;
                result.into_iter().for_each(|result| self.define(result, old.clone()));
            }
            // A subgroup is a gang, which is always in step.
            Statement::ControlBarrier(naga::Barrier::SUB_GROUP) => {}
            Statement::ControlBarrier(_) => self.barrier(),
            // One thread runs a whole workgroup, and atomics on buffers are ordered anyway.
            Statement::MemoryBarrier(_) => {}
            Statement::WorkGroupUniformLoad { pointer, result } => {
                let pointer = self.expression(pointer)?;
                self.barrier();
                let val = self.load(pointer.place())?;
                self.barrier();
                self.define(result, val);
            }
            Statement::SubgroupBallot { result, .. }
            | Statement::SubgroupGather { result, .. }
            | Statement::SubgroupCollectiveOperation { result, .. }
            | Statement::SubgroupBallotFindBit { result, .. } => {
                let val = self.subgroup(statement)?;
                self.define(result, val);
            }
            _ => {
                let what = match statement {
                    Statement::Kill => "`discard` isn't",
                    Statement::ImageStore { .. } | Statement::ImageAtomic { .. } => {
                        "textures aren't"
                    }
                    Statement::CooperativeStore { .. } => "cooperative matrices aren't",
                    Statement::DebugPrintf { .. } => "`debugPrintf` isn't",
                    _ => "ray tracing isn't",
                };
                bail!(Unimplemented, "{what} supported on the CPU");
            }
        }
        Ok(())
    }

    fn barrier(&mut self) {
        if self.b.program.gangs() > 1 {
            self.b.push(Stmt::Barrier);
        }
    }
}

/// The blocks directly inside a statement.
pub fn nested(statement: &Statement) -> impl Iterator<Item = &naga::Block> {
    let (blocks, cases): (_, &[SwitchCase]) = match statement {
        Statement::Block(block) => ([Some(block), None], &[]),
        Statement::If { accept, reject, .. } => ([Some(accept), Some(reject)], &[]),
        Statement::Loop { body, continuing, .. } => ([Some(body), Some(continuing)], &[]),
        Statement::Switch { cases, .. } => ([None, None], cases),
        _ => ([None, None], &[]),
    };
    blocks.into_iter().flatten().chain(cases.iter().map(|case| &case.body))
}

/// Whether a statement holds a `continue` of the loop around it.
fn continues(statement: &Statement) -> bool {
    match statement {
        Statement::Continue => true,
        Statement::Loop { .. } => false,
        _ => nested(statement).flatten().any(continues),
    }
}
