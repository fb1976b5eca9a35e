//! Keeps a kernel's results under fast math. wgpu compiles MSL with Metal's default, which has it,
//! and HLSL without IEEE strictness, and has no option for either.
//!
//! Such a compiler folds a test for NaN or infinity to false, even one of the bits, and `(x + c) - c`
//! to `x`. A GPU still computes with those values, so it is enough to hide from the compiler what it
//! would reason about: the bits pass through an operation with a zero that it can't know.

mod floats;
mod functions;

use std::mem::take;

use halvik_base::Result;
use naga::valid::FunctionInfo;
use naga::{
    Arena, BinaryOperator as Op, Binding, Block, BuiltIn, Expression, Function, FunctionArgument,
    GlobalVariable, Handle, Literal, Module, Scalar, Span, Statement, TypeInner, VectorSize,
};

use self::floats::{Floats, Shape, Shared};
use super::rewrite::{Pass, Rewriter, Value, rewrite};
use super::{Ir, intern};

/// The greatest finite `f16`. Comparing with this or more is a way to test for infinity.
const HUGE: f64 = 65504.0;

pub(super) fn guard(ir: &Ir, is_wgsl: bool) -> Result<Ir> {
    apply(ir, is_wgsl, false)
}

/// Hides only the infinite and NaN constants, which reach naga as bitcasts.
pub(super) fn hide_special_constants(ir: Ir) -> Result<Ir> {
    let has_one = |(function, _): (&Function, _)| {
        function.expressions.iter().any(|(at, _)| is_special(&ir.module, function, at))
    };
    if ir.functions().any(has_one) { apply(&ir, false, true) } else { Ok(ir) }
}

fn is_special(module: &Module, function: &Function, value: Value) -> bool {
    let Expression::Bitcast { expr, .. } = function.expressions[value] else { return false };
    let bits = match &function.expressions[expr] {
        Expression::Constant(it) => &module.global_expressions[module.constants[*it].init],
        other => other,
    };
    matches!(*bits, Expression::Literal(Literal::U32(bits)) if !f32::from_bits(bits).is_finite())
}

fn apply(ir: &Ir, is_wgsl: bool, only_constants: bool) -> Result<Ir> {
    let mut module = ir.module.clone();
    let shared = &Shared::declare(&mut module);
    for (function, (old, info)) in super::functions(&mut module).zip(ir.functions()) {
        rewrite(
            function,
            &mut Guards { module: &ir.module, old, info, shared, is_wgsl, only_constants },
        )?;
    }
    set_zero(&mut module, shared.zero);
    Ir::new(module)
}

/// Starts the kernel by storing the sign of its workgroup's x in every bit of `zero`.
fn set_zero(module: &mut Module, zero: Handle<GlobalVariable>) {
    const ID: Option<Binding> = Some(Binding::BuiltIn(BuiltIn::WorkGroupId));
    let ty = intern(module, TypeInner::Vector { size: VectorSize::Tri, scalar: Scalar::U32 });
    let (types, function) = (&module.types, &mut module.entry_points[0].function);
    let mut found = function.arguments.iter().enumerate().filter_map(|(at, argument)| match &types
        [argument.ty]
        .inner
    {
        TypeInner::Struct { members, .. } => {
            Some((at, Some(members.iter().position(|it| it.binding == ID)?)))
        }
        _ => (argument.binding == ID).then_some((at, None)),
    });
    let (argument, member) = found.next().unwrap_or_else(|| {
        function.arguments.push(FunctionArgument { name: None, ty, binding: ID });
        (function.arguments.len() - 1, None)
    });

    let (mut to, mut body) = (Rewriter::default(), Block::new());
    to.expressions = take(&mut function.expressions);
    let mut x = to.add(Expression::FunctionArgument(argument as u32));
    for index in member.into_iter().chain([0]) {
        x = to.emit(Expression::AccessIndex { base: x, index: index as u32 }, &mut body);
    }
    let left = to.emit(Expression::As { expr: x, target: Scalar::I32 }, &mut body);
    let right = to.literal(31);
    let sign = to.emit(Expression::Binary { op: Op::ShiftRight, left, right }, &mut body);
    let value = to.emit(Expression::As { expr: sign, target: Scalar::U32 }, &mut body);
    let pointer = to.add(Expression::GlobalVariable(zero));
    body.push(Statement::Store { pointer, value }, Span::UNDEFINED);
    body.extend_block(take(&mut function.body));
    (function.expressions, function.body) = (to.expressions, body);
}

struct Guards<'a> {
    module: &'a Module,
    old: &'a Function,
    info: &'a FunctionInfo,
    shared: &'a Shared,
    is_wgsl: bool,
    only_constants: bool,
}

impl Pass for Guards<'_> {
    fn expression(&mut self, to: &mut Rewriter, old: Value, new: Expression) -> Expression {
        if self.only_constants && !is_special(self.module, self.old, old) {
            return new;
        }
        let mut to = Floats { to, shared: self.shared };
        let guarded = match (&self.old.expressions[old], &new) {
            (&Expression::Bitcast { expr: from, .. }, &Expression::Bitcast { expr, ty }) => {
                match (self.shape(from), self.shape(old)) {
                    (Some(bits), Some(float)) if float.is_float() && bits.is_word() => {
                        // An exclusive or would cancel with that of an operation on the float.
                        let hidden = to.with_zero(Op::InclusiveOr, expr, bits);
                        Some(Expression::Bitcast { expr: to.add(hidden), ty })
                    }
                    (Some(float), Some(bits)) if float.is_float() && bits.is_word() => {
                        let value = to.add(new.clone());
                        Some(to.with_zero(Op::ExclusiveOr, value, bits))
                    }
                    _ => None,
                }
            }
            (
                &Expression::Binary { left: a, right: b, .. },
                &Expression::Binary { op, left, right },
            ) => self.binary(&mut to, op, [a, b], [left, right]),
            (Expression::Math { .. }, _) => {
                let shape = self.shape(old).filter(|it| it.is_float());
                shape.and_then(|shape| functions::guard(&mut to, &new, shape, self.is_wgsl))
            }
            _ => None,
        };
        guarded.unwrap_or(new)
    }
}

impl Guards<'_> {
    fn shape(&self, old: Value) -> Option<Shape> {
        let (lanes, scalar) =
            self.info[old].ty.inner_with(&self.module.types).vector_size_and_scalar()?;
        Some(Shape { lanes, scalar })
    }

    fn binary(
        &self,
        to: &mut Floats<'_>,
        op: Op,
        old: [Value; 2],
        new: [Value; 2],
    ) -> Option<Expression> {
        let float = |value| self.shape(value).filter(|it| it.is_float());
        let shapes = [float(old[0])?, float(old[1])?];
        let constants = old.map(|value| magnitudes(self.module, &self.old.expressions, value));
        if constants.iter().all(Option::is_some) {
            return None;
        }
        let is = |side: usize, ops: &[Op]| matches!(self.old.expressions[old[side]], Expression::Binary { op, .. } if ops.contains(&op));
        let compares = matches!(
            op,
            Op::Equal | Op::NotEqual | Op::Less | Op::LessEqual | Op::Greater | Op::GreaterEqual
        );
        let hides = |side: usize| match (op, constants[side]) {
            // What cancels, as in compensated sums. A product is left to be fused.
            (Op::Subtract, None) => !is(side, &[Op::Multiply]),
            (Op::Add, None) => constants[1 - side].is_some() && is(side, &[Op::Add, Op::Subtract]),
            // `x * 0` and `x / x` are NaN where `x` isn't finite.
            (Op::Multiply, Some([least, _])) => least == 0.0,
            (Op::Divide, None) => side == 1 && old[0] == old[1],
            (_, Some([_, greatest])) => compares && greatest >= HUGE,
            _ => false,
        };
        // Each side is hidden in its own way, or else `x - x` would still be zero.
        let [left, right] = [(0, Op::ExclusiveOr), (1, Op::InclusiveOr)].map(|(side, way)| {
            if hides(side) { to.hidden(way, new[side], shapes[side]) } else { new[side] }
        });
        let mut result = Expression::Binary { op, left, right };
        for side in (0..2).filter(|&side| compares && self.is_wgsl && constants[side].is_none()) {
            let (left, nan) = (to.add(result), to.is_nan(new[side], shapes[side]));
            result = match op {
                Op::NotEqual => Expression::Binary { op: Op::InclusiveOr, left, right: nan },
                _ => Expression::Binary { op: Op::And, left, right: to.not(nan) },
            };
        }
        Some(result)
    }
}

/// The least and the greatest magnitude in a float or a vector, if it is constant.
fn magnitudes(module: &Module, all: &Arena<Expression>, value: Value) -> Option<[f64; 2]> {
    let number = match all[value] {
        Expression::Literal(Literal::F32(number)) => number.into(),
        Expression::Literal(Literal::F16(number)) => number.to_f64(),
        Expression::ZeroValue(_) => 0.0,
        Expression::Constant(constant) => {
            return magnitudes(module, &module.global_expressions, module.constants[constant].init);
        }
        Expression::Splat { value, .. } => return magnitudes(module, all, value),
        Expression::Compose { ref components, .. } => {
            return components.iter().try_fold([f64::INFINITY, 0.0], |[least, greatest], &part| {
                let [low, high] = magnitudes(module, all, part)?;
                Some([least.min(low), greatest.max(high)])
            });
        }
        _ => return None,
    };
    Some([number.abs(); 2])
}
