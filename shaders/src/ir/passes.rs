//! Rewrites of naga IR that steer its MSL, HLSL and GLSL back ends clear of their faults.

use naga::{BinaryOperator, Block, Expression, Function, Handle, Span, Statement};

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

/// Moves a loop's `continuing` block to the end of its body, if the body computes a value that
/// `is_shared` accepts, and only continues at its end.
///
/// The back ends write that block first, and there compute the body's values again, from variables
/// that may have changed since. All of an IREE loop is in that block, and reads the body's phis.
pub(super) fn inline_continuing(block: &mut Block, is_shared: &dyn Fn(Handle<Expression>) -> bool) {
    for statement in block.iter_mut() {
        inner_blocks(statement).into_iter().for_each(|inner| inline_continuing(inner, is_shared));
        let Statement::Loop { body, continuing, break_if } = statement else { continue };
        let shares =
            body.iter().any(|s| matches!(s, Statement::Emit(all) if all.clone().any(is_shared)));
        if !shares {
            continue;
        }
        drop_last_continues(body);
        if !continues(body) {
            body.append(continuing);
            if let Some(condition) = break_if.take() {
                let (accept, reject) = (Block::from_vec(vec![Statement::Break]), Block::new());
                body.push(Statement::If { condition, accept, reject }, Span::UNDEFINED);
            }
        }
    }
}

fn inner_blocks(statement: &mut Statement) -> Vec<&mut Block> {
    match statement {
        Statement::Block(block) => vec![block],
        Statement::If { accept, reject, .. } => vec![accept, reject],
        Statement::Loop { body, continuing, .. } => vec![body, continuing],
        Statement::Switch { cases, .. } => cases.iter_mut().map(|case| &mut case.body).collect(),
        _ => Vec::new(),
    }
}

/// Removes each `continue` that has nothing after it in its loop's body.
fn drop_last_continues(block: &mut Block) {
    match block.last_mut() {
        Some(Statement::Continue) => block.cull(block.len() - 1..),
        Some(last @ (Statement::Block(_) | Statement::If { .. })) => {
            inner_blocks(last).into_iter().for_each(drop_last_continues);
        }
        _ => {}
    }
}

fn continues(block: &mut Block) -> bool {
    block.iter_mut().any(|statement| match statement {
        Statement::Continue => true,
        Statement::Loop { .. } => false,
        other => inner_blocks(other).into_iter().any(continues),
    })
}
