//! Adds expressions to a function. One has to come after its operands, so adding any in the middle
//! means renumbering them all.

use std::mem::take;

use halvik_base::{Result, bail};
use naga::{
    Arena, AtomicFunction, BinaryOperator, Block, Expression, Function, GatherMode, Handle,
    Literal, Range, Span, Statement,
};

pub(crate) type Value = Handle<Expression>;

/// What to change. Each method gets what was there, and a copy whose operands are the new ones.
pub(super) trait Pass {
    /// Gives the expression to put in the place of `old`, after adding any that it needs.
    fn expression(&mut self, to: &mut Rewriter, old: Value, new: Expression) -> Expression;

    /// Adds to `block` what is to stand for a store whose pointer was `old`.
    fn store(&mut self, _to: &mut Rewriter, _old: Value, new: [Value; 2], block: &mut Block) {
        let [pointer, value] = new;
        block.push(Statement::Store { pointer, value }, Span::UNDEFINED);
    }
}

#[derive(Default)]
pub(crate) struct Rewriter {
    pub(crate) expressions: Arena<Expression>,
    /// Where each old expression went. What was added for it comes just before.
    moved: Vec<Value>,
}

pub(super) fn rewrite(function: &mut Function, pass: &mut impl Pass) -> Result<()> {
    let mut rewriter = Rewriter::default();
    for (old, mut expression, span) in function.expressions.drain() {
        rewriter.renumber_expression(&mut expression)?;
        let expression = pass.expression(&mut rewriter, old, expression);
        rewriter.moved.push(rewriter.expressions.append(expression, span));
    }
    rewriter.block(&mut function.body, pass)?;
    for (_, variable) in function.local_variables.iter_mut() {
        rewriter.renumber(&mut variable.init);
    }
    let names = take(&mut function.named_expressions).into_iter();
    function.named_expressions =
        names.map(|(at, name)| (rewriter.moved[at.index()], name)).collect();
    function.expressions = rewriter.expressions;
    Ok(())
}

impl Rewriter {
    pub(crate) fn add(&mut self, expression: Expression) -> Value {
        self.expressions.append(expression, Span::UNDEFINED)
    }

    /// Adds an expression that is evaluated at the end of `block`.
    pub(crate) fn emit(&mut self, expression: Expression, block: &mut Block) -> Value {
        let value = self.add(expression);
        self.evaluate(value, block, Span::UNDEFINED);
        value
    }

    fn evaluate(&self, value: Value, block: &mut Block, span: Span) {
        if !self.expressions[value].needs_pre_emit() {
            block.push(Statement::Emit(Range::new_from_bounds(value, value)), span);
        }
    }

    pub(crate) fn literal(&mut self, value: u32) -> Value {
        self.add(Expression::Literal(Literal::U32(value)))
    }

    pub(super) fn binary(&mut self, op: BinaryOperator, left: Value, right: Value) -> Value {
        self.add(Expression::Binary { op, left, right })
    }

    fn renumber<'a>(&self, values: impl IntoIterator<Item = &'a mut Value>) {
        values.into_iter().for_each(|value| *value = self.moved[value.index()]);
    }

    fn renumber_expression(&self, expression: &mut Expression) -> Result<()> {
        use Expression as E;
        match expression {
            E::Compose { components, .. } => self.renumber(components),
            E::Access { base: a, index: b } | E::Binary { left: a, right: b, .. } => {
                self.renumber([a, b]);
            }
            E::AccessIndex { base: value, .. }
            | E::Splat { value, .. }
            | E::Swizzle { vector: value, .. }
            | E::Load { pointer: value }
            | E::Unary { expr: value, .. }
            | E::Relational { argument: value, .. }
            | E::As { expr: value, .. }
            | E::Bitcast { expr: value, .. }
            | E::ArrayLength(value) => self.renumber([value]),
            E::Select { condition, accept, reject } => self.renumber([condition, accept, reject]),
            E::Math { arg, arg1, arg2, arg3, .. } => {
                self.renumber([arg1, arg2, arg3].into_iter().flatten().chain([arg]));
            }
            E::CallResult(_)
            | E::AtomicResult { .. }
            | E::WorkGroupUniformLoadResult { .. }
            | E::SubgroupBallotResult
            | E::SubgroupOperationResult { .. } => {}
            other if other.needs_pre_emit() => {}
            other => {
                bail!(Unimplemented, "it can't be rewritten for this device, as it uses {other:?}")
            }
        }
        Ok(())
    }

    fn block(&mut self, block: &mut Block, pass: &mut impl Pass) -> Result<()> {
        for (mut statement, span) in take(block).span_into_iter() {
            match statement {
                Statement::Emit(range) => {
                    let start_of = |old: u32| match old.checked_sub(1) {
                        Some(before) => self.moved[before as usize].index() as u32 + 1,
                        None => 0,
                    };
                    let old = range.index_range();
                    let new = start_of(old.start)..start_of(old.end);
                    for value in Range::from_index_range(new, &self.expressions) {
                        self.evaluate(value, block, span);
                    }
                }
                Statement::Store { pointer, value } => {
                    let new = [pointer, value].map(|old| self.moved[old.index()]);
                    pass.store(self, pointer, new, block);
                }
                _ => {
                    let inner = super::inner_blocks(&mut statement);
                    inner.into_iter().try_for_each(|inner| self.block(inner, pass))?;
                    self.renumber_statement(&mut statement)?;
                    block.push(statement, span);
                }
            }
        }
        Ok(())
    }

    fn renumber_statement(&self, statement: &mut Statement) -> Result<()> {
        use Statement as S;
        match statement {
            S::If { condition: value, .. } | S::Switch { selector: value, .. } => {
                self.renumber([value]);
            }
            S::Loop { break_if: value, .. } | S::Return { value } => self.renumber(value),
            S::WorkGroupUniformLoad { pointer: a, result: b }
            | S::SubgroupCollectiveOperation { argument: a, result: b, .. }
            | S::SubgroupBallotFindBit { argument: a, result: b, .. } => self.renumber([a, b]),
            S::Atomic { pointer, fun, value, result } => {
                self.renumber([pointer, value].into_iter().chain(result));
                if let AtomicFunction::Exchange { compare } = fun {
                    self.renumber(compare);
                }
            }
            S::Call { arguments, result, .. } => self.renumber(arguments.iter_mut().chain(result)),
            S::SubgroupBallot { result, predicate } => {
                self.renumber(predicate.iter_mut().chain([result]));
            }
            S::SubgroupGather { mode, argument, result } => {
                self.renumber([argument, result]);
                match mode {
                    GatherMode::BroadcastFirst | GatherMode::QuadSwap(_) => {}
                    GatherMode::Broadcast(lane)
                    | GatherMode::Shuffle(lane)
                    | GatherMode::ShuffleDown(lane)
                    | GatherMode::ShuffleUp(lane)
                    | GatherMode::ShuffleXor(lane)
                    | GatherMode::QuadBroadcast(lane) => self.renumber([lane]),
                }
            }
            S::Block(_) | S::Break | S::Continue | S::ControlBarrier(_) | S::MemoryBarrier(_) => {}
            other => {
                bail!(Unimplemented, "it can't be rewritten for this device, as it uses {other:?}")
            }
        }
        Ok(())
    }
}
