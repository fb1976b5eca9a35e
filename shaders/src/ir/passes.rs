//! Rewrites of expressions that steer naga's back ends clear of their faults.

use halvik_base::Result;
use naga::{BinaryOperator, Expression, Function, Handle, Module, TypeInner};

use super::rewrite::{Pass, Rewriter, Value, rewrite};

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

/// Takes apart each zero value or named constant that is part of a longer vector. The SPIR-V back
/// end would count it as one component, and write a module that can crash a Vulkan driver.
pub(super) fn split_constant_vectors(module: &mut Module) -> Result<()> {
    let length = |ty: &naga::Type| match ty.inner {
        TypeInner::Vector { size, .. } => Some(size as u32),
        _ => None,
    };
    let types: Vec<_> = module.types.iter().map(|(_, ty)| length(ty)).collect();
    let constants = module.constants.iter().map(|(_, it)| types[it.ty.index()]).collect();
    let mut lengths = VectorLengths { types, constants };
    for function in super::functions(module) {
        let all = &function.expressions;
        let mut parts = all.iter().flat_map(|(_, expression)| lengths.parts(expression));
        if parts.any(|part| lengths.of_constant(&all[*part]).is_some()) {
            drop(parts);
            rewrite(function, &mut lengths)?;
        }
    }
    Ok(())
}

/// The length of each type and constant that is a vector.
struct VectorLengths {
    types: Vec<Option<u32>>,
    constants: Vec<Option<u32>>,
}

impl VectorLengths {
    /// What an expression builds a vector from.
    fn parts<'a>(&self, expression: &'a Expression) -> &'a [Value] {
        match expression {
            Expression::Compose { ty, components } if self.types[ty.index()].is_some() => {
                components
            }
            _ => &[],
        }
    }

    fn of_constant(&self, expression: &Expression) -> Option<u32> {
        match expression {
            Expression::ZeroValue(ty) => self.types[ty.index()],
            Expression::Constant(constant) => self.constants[constant.index()],
            _ => None,
        }
    }
}

impl Pass for VectorLengths {
    fn expression(&mut self, to: &mut Rewriter, _: Value, new: Expression) -> Expression {
        let (&Expression::Compose { ty, .. }, parts @ [_, ..]) = (&new, self.parts(&new)) else {
            return new;
        };
        let mut components = Vec::new();
        for &base in parts {
            match self.of_constant(&to.expressions[base]) {
                Some(length) => components.extend(
                    (0..length).map(|index| to.add(Expression::AccessIndex { base, index })),
                ),
                None => components.push(base),
            }
        }
        Expression::Compose { ty, components }
    }
}
