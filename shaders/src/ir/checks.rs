//! Adds the checks that WGSL promises and that wgpu leaves out on OpenGL: indices are clamped, and
//! integer division and shifts are defined for all operands.
//!
//! Without them, a stray index into a private array overwrites the process's memory on a software
//! adapter.

use halvik_base::Result;
use naga::proc::IndexableLength;
use naga::valid::FunctionInfo;
use naga::{
    BinaryOperator, Expression, Function, Literal, MathFunction, Module, Scalar, ScalarKind,
    TypeInner, VectorSize,
};

use super::Ir;
use super::rewrite::{Pass, Rewriter, Value, rewrite};

pub(super) fn add(ir: &Ir) -> Result<Ir> {
    let mut module = ir.module.clone();
    for (function, (old, info)) in super::functions(&mut module).zip(ir.functions()) {
        rewrite(function, &mut Checks { module: &ir.module, old, info })?;
    }
    Ir::new(module)
}

struct Checks<'a> {
    module: &'a Module,
    old: &'a Function,
    info: &'a FunctionInfo,
}

impl Pass for Checks<'_> {
    fn expression(&mut self, to: &mut Rewriter, old: Value, new: Expression) -> Expression {
        let type_of = |value: Value| self.info[value].ty.inner_with(&self.module.types);
        match (&self.old.expressions[old], &new) {
            (&Expression::Binary { right: old, .. }, &Expression::Binary { op, left, right }) => {
                let right = defined_operand(to, op, left, right, type_of(old));
                Expression::Binary { op, left, right }
            }
            (&(Expression::Access { base, .. } | Expression::AccessIndex { base, .. }), _) => {
                match type_of(base).indexable_length_resolved(self.module) {
                    Ok(length) => clamped(to, new, length),
                    Err(_) => new,
                }
            }
            _ => new,
        }
    }
}

/// An integer of this kind, in each lane if there are several. OpenGL has only 32-bit ones.
fn integer(to: &mut Rewriter, value: i32, (lanes, scalar): (Option<VectorSize>, Scalar)) -> Value {
    let value = match scalar.kind {
        ScalarKind::Sint => to.add(Expression::Literal(Literal::I32(value))),
        _ => to.literal(value.cast_unsigned()),
    };
    lanes.map_or(value, |size| to.add(Expression::Splat { size, value }))
}

/// What to put in the place of `right`, of type `ty`, so that GLSL gives WGSL's result.
fn defined_operand(
    to: &mut Rewriter,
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
            let mask = integer(to, 31, shape);
            to.binary(Op::And, right, mask)
        }
        // Dividing by 1 instead gives both the quotient and the remainder that WGSL defines.
        Op::Divide | Op::Modulo => {
            let mut is = |value, number| {
                let number = integer(to, number, shape);
                to.binary(Op::Equal, value, number)
            };
            let mut condition = is(right, 0);
            if shape.1 == Scalar::I32 {
                let (least, negated) = (is(left, i32::MIN), is(right, -1));
                let overflows = to.binary(Op::And, least, negated);
                condition = to.binary(Op::InclusiveOr, condition, overflows);
            }
            let accept = integer(to, 1, shape);
            to.add(Expression::Select { condition, accept, reject: right })
        }
        _ => right,
    }
}

fn clamped(to: &mut Rewriter, access: Expression, length: IndexableLength) -> Expression {
    let (base, index) = match (&access, &length) {
        (&Expression::Access { base, index }, _) => {
            (base, to.add(Expression::As { expr: index, target: Scalar::U32 }))
        }
        (&Expression::AccessIndex { base, index }, IndexableLength::Dynamic) => {
            (base, to.literal(index))
        }
        // Validation has compared a constant index with a constant length.
        _ => return access,
    };
    let last = match length {
        IndexableLength::Known(length) => to.literal(length.saturating_sub(1)),
        // A binding always holds at least one element.
        IndexableLength::Dynamic => {
            let (left, right) = (to.add(Expression::ArrayLength(base)), to.literal(1));
            to.binary(BinaryOperator::Subtract, left, right)
        }
    };
    let fun = MathFunction::Min;
    let least = Expression::Math { fun, arg: index, arg1: Some(last), arg2: None, arg3: None };
    Expression::Access { base, index: to.add(least) }
}
