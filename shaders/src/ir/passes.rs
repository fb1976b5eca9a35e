//! Rewrites of expressions that steer naga's MSL, HLSL and GLSL back ends clear of their faults.

use naga::{BinaryOperator, Expression, Function, Handle};

/// The depth at which an expression is given a name.
const NAMED_DEPTH: u32 = 24;

/// Turns `&&` and `||` into `&` and `|`. SPIR-V applies them to vectors, which GLSL doesn't allow.
pub(super) fn eager_logic(function: &mut Function) {
    for (_, expression) in function.expressions.iter_mut() {
        if let Expression::Binary { op, .. } = expression {
            match op {
                BinaryOperator::LogicalAnd => *op = BinaryOperator::And,
                BinaryOperator::LogicalOr => *op = BinaryOperator::InclusiveOr,
                _ => {}
            }
        }
    }
}

/// Names expressions along long chains, such as an unrolled sum. The text back ends would write one
/// as a single expression, by recursion, and shader compilers limit its nesting too.
pub(super) fn name_deep_expressions(function: &mut Function) {
    use Expression as E;
    let mut depths = Vec::with_capacity(function.expressions.len());
    for (handle, expression) in function.expressions.iter() {
        let of = |operand: &Handle<E>| depths.get(operand.index()).copied().unwrap_or(0);
        let mut depth = match expression {
            E::Unary { expr, .. } | E::As { expr, .. } | E::Bitcast { expr, .. } => of(expr) + 1,
            E::Splat { value: operand, .. }
            | E::Swizzle { vector: operand, .. }
            | E::Relational { argument: operand, .. } => of(operand) + 1,
            E::Binary { left, right, .. } => of(left).max(of(right)) + 1,
            E::Select { condition, accept, reject } => {
                of(condition).max(of(accept)).max(of(reject)) + 1
            }
            E::Math { arg, arg1, arg2, arg3, .. } => {
                [arg1, arg2, arg3].into_iter().flatten().map(of).fold(of(arg), u32::max) + 1
            }
            E::Compose { components, .. } => components.iter().map(of).max().unwrap_or(0) + 1,
            // These may be pointers, which can't be named, so they never add to the depth.
            E::AccessIndex { base, .. } => of(base),
            E::Access { base, index } => of(base).max(of(index)),
            _ => 0,
        };
        if depth >= NAMED_DEPTH {
            function.named_expressions.entry(handle).or_insert_with(|| "part".to_owned());
            depth = 0;
        }
        depths.push(depth);
    }
}
