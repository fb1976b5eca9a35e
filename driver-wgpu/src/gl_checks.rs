//! Adds the checks that WGSL promises and that wgpu leaves out on OpenGL: indices are clamped, and
//! integer division and shifts are defined for all operands.
//!
//! Without them, a stray index into a private array overwrites the process's memory on a software
//! adapter.

use halvik_driver_api::{Result, bail};
use halvik_shaders::Ir;
use halvik_shaders::naga::proc::IndexableLength;
use halvik_shaders::naga::valid::FunctionInfo;
use halvik_shaders::naga::{
    Arena, AtomicFunction, BinaryOperator, Block, Expression, Function, GatherMode, Handle,
    Literal, MathFunction, Module, Range, Scalar, ScalarKind, Span, Statement, TypeInner,
    VectorSize,
};

type Value = Handle<Expression>;

pub(crate) fn add(ir: &Ir) -> Result<Module> {
    let mut module = ir.module.clone();
    for (handle, function) in module.functions.iter_mut() {
        rewrite(function, &ir.module, &ir.info[handle])?;
    }
    for (index, entry) in module.entry_points.iter_mut().enumerate() {
        rewrite(&mut entry.function, &ir.module, ir.info.get_entry_point(index))?;
    }
    Ok(module)
}

/// An expression has to come after its operands, so adding any means renumbering them all.
#[derive(Default)]
struct Rewriter {
    expressions: Arena<Expression>,
    /// Where each old expression went. What was added for it comes just before.
    moved: Vec<Value>,
}

fn rewrite(function: &mut Function, module: &Module, info: &FunctionInfo) -> Result<()> {
    let mut rewriter = Rewriter::default();
    for (_, mut expression, span) in function.expressions.drain() {
        let type_of = |value: Value| info[value].ty.inner_with(&module.types);
        let subject = match expression {
            Expression::Access { base, .. } | Expression::AccessIndex { base, .. } => Some(base),
            Expression::Binary { right, .. } => Some(right),
            _ => None,
        };
        rewriter.renumber_expression(&mut expression)?;
        match (&mut expression, subject.map(type_of)) {
            (Expression::Binary { op, left, right }, Some(ty)) => {
                *right = rewriter.defined_operand(*op, *left, *right, ty);
            }
            (_, Some(ty)) => {
                if let Ok(length) = ty.indexable_length_resolved(module) {
                    expression = rewriter.clamped(expression, length);
                }
            }
            (_, None) => {}
        }
        rewriter.moved.push(rewriter.expressions.append(expression, span));
    }
    function.body = rewriter.block(std::mem::take(&mut function.body))?;
    for (_, variable) in function.local_variables.iter_mut() {
        rewriter.renumber(&mut variable.init);
    }
    let names = std::mem::take(&mut function.named_expressions).into_iter();
    function.named_expressions =
        names.map(|(at, name)| (rewriter.moved[at.index()], name)).collect();
    function.expressions = rewriter.expressions;
    Ok(())
}

impl Rewriter {
    fn add(&mut self, expression: Expression) -> Value {
        self.expressions.append(expression, Span::UNDEFINED)
    }

    fn literal(&mut self, value: u32) -> Value {
        self.add(Expression::Literal(Literal::U32(value)))
    }

    fn binary(&mut self, op: BinaryOperator, left: Value, right: Value) -> Value {
        self.add(Expression::Binary { op, left, right })
    }

    /// An integer of this kind, in each lane if there are several. OpenGL has only 32-bit ones.
    fn integer(&mut self, value: i32, (lanes, scalar): (Option<VectorSize>, Scalar)) -> Value {
        let value = match scalar.kind {
            ScalarKind::Sint => self.add(Expression::Literal(Literal::I32(value))),
            _ => self.literal(value.cast_unsigned()),
        };
        lanes.map_or(value, |size| self.add(Expression::Splat { size, value }))
    }

    /// What to put in the place of `right`, of type `ty`, so that GLSL gives WGSL's result.
    fn defined_operand(
        &mut self,
        op: BinaryOperator,
        left: Value,
        right: Value,
        ty: &TypeInner,
    ) -> Value {
        use BinaryOperator as Op;
        let is_integer = |shape: &(_, Scalar)| [Scalar::I32, Scalar::U32].contains(&shape.1);
        let Some(shape) = ty.vector_size_and_scalar().filter(is_integer) else { return right };
        match op {
            Op::ShiftLeft | Op::ShiftRight => {
                let mask = self.integer(31, shape);
                self.binary(Op::And, right, mask)
            }
            // Dividing by 1 instead gives both the quotient and the remainder that WGSL defines.
            Op::Divide | Op::Modulo => {
                let mut is = |value, number| {
                    let number = self.integer(number, shape);
                    self.binary(Op::Equal, value, number)
                };
                let mut condition = is(right, 0);
                if shape.1 == Scalar::I32 {
                    let (least, negated) = (is(left, i32::MIN), is(right, -1));
                    let overflows = self.binary(Op::And, least, negated);
                    condition = self.binary(Op::InclusiveOr, condition, overflows);
                }
                let accept = self.integer(1, shape);
                self.add(Expression::Select { condition, accept, reject: right })
            }
            _ => right,
        }
    }

    fn clamped(&mut self, access: Expression, length: IndexableLength) -> Expression {
        let (base, index) = match (&access, &length) {
            (&Expression::Access { base, index }, _) => {
                (base, self.add(Expression::As { expr: index, target: Scalar::U32 }))
            }
            (&Expression::AccessIndex { base, index }, IndexableLength::Dynamic) => {
                (base, self.literal(index))
            }
            // Validation has compared a constant index with a constant length.
            _ => return access,
        };
        let last = match length {
            IndexableLength::Known(length) => self.literal(length.saturating_sub(1)),
            // A binding always holds at least one element.
            IndexableLength::Dynamic => {
                let (left, right) = (self.add(Expression::ArrayLength(base)), self.literal(1));
                self.binary(BinaryOperator::Subtract, left, right)
            }
        };
        let fun = MathFunction::Min;
        let least = Expression::Math { fun, arg: index, arg1: Some(last), arg2: None, arg3: None };
        Expression::Access { base, index: self.add(least) }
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
            other => bail!(Unimplemented, "OpenGL kernels can't use {other:?}"),
        }
        Ok(())
    }

    fn block(&self, old: Block) -> Result<Block> {
        let mut new = Block::with_capacity(old.len());
        for (mut statement, span) in old.span_into_iter() {
            let Statement::Emit(range) = statement else {
                self.renumber_statement(&mut statement)?;
                new.push(statement, span);
                continue;
            };
            let start_of = |old: u32| match old.checked_sub(1) {
                Some(before) => self.moved[before as usize].index() as u32 + 1,
                None => 0,
            };
            let indices = start_of(range.index_range().start)..start_of(range.index_range().end);
            // The added literals must not be emitted.
            for value in Range::from_index_range(indices, &self.expressions) {
                if !self.expressions[value].needs_pre_emit() {
                    new.push(Statement::Emit(Range::new_from_bounds(value, value)), span);
                }
            }
        }
        Ok(new)
    }

    fn renumber_statement(&self, statement: &mut Statement) -> Result<()> {
        use Statement as S;
        let inner = |block: &mut Block| self.block(std::mem::take(block)).map(|new| *block = new);
        match statement {
            S::Block(block) => inner(block)?,
            S::If { condition, accept, reject } => {
                self.renumber([condition]);
                [accept, reject].into_iter().try_for_each(inner)?;
            }
            S::Switch { selector, cases } => {
                self.renumber([selector]);
                cases.iter_mut().try_for_each(|case| inner(&mut case.body))?;
            }
            S::Loop { body, continuing, break_if } => {
                self.renumber(break_if);
                [body, continuing].into_iter().try_for_each(inner)?;
            }
            S::Return { value } => self.renumber(value),
            S::Store { pointer: a, value: b }
            | S::WorkGroupUniformLoad { pointer: a, result: b }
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
            S::Break | S::Continue | S::ControlBarrier(_) | S::MemoryBarrier(_) => {}
            other => bail!(Unimplemented, "OpenGL kernels can't use {other:?}"),
        }
        Ok(())
    }
}
