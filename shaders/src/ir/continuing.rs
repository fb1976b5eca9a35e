//! Moves `continuing` blocks to the ends of their loops' bodies.
//!
//! naga's MSL, HLSL and GLSL back ends write that block first. There they compute the body's values
//! again, from variables that may have changed since, and panic on the result of a call or an
//! atomic. All of an IREE loop is in that block, and reads the body's phis.

use std::mem::take;

use naga::{
    Block, Expression, Function, Handle, Literal, LocalVariable, Module, Scalar, Span, Statement,
    Type, TypeInner,
};

use super::rewrite::Value;
use super::{inner_blocks, intern};

/// Whether a `continuing` block may use a value of its loop's body.
type IsShared = fn(&Function, Value) -> bool;

/// Rewrites each loop whose body makes, before any `continue`, a value that `is_shared` accepts.
pub(super) fn inline_continuing(module: &mut Module, is_shared: IsShared) {
    let boolean = intern(module, TypeInner::Scalar(Scalar::BOOL));
    for function in super::functions(module) {
        let mut body = take(&mut function.body);
        Inliner { function, is_shared, boolean }.block(&mut body);
        function.body = body;
    }
}

struct Inliner<'a> {
    function: &'a mut Function,
    is_shared: IsShared,
    boolean: Handle<Type>,
}

impl Inliner<'_> {
    fn block(&mut self, block: &mut Block) {
        for statement in block.iter_mut() {
            inner_blocks(statement).into_iter().for_each(|inner| self.block(inner));
            let Statement::Loop { body, continuing, break_if } = statement else { continue };
            drop_last_continues(body);
            let head = body.iter_mut().position(continues).unwrap_or(body.len());
            let is_plain = continuing.is_empty() && break_if.is_none();
            if is_plain || !body[..head].iter().any(|statement| self.shares(statement)) {
                continue;
            }
            if head < body.len() {
                self.catch_continues(body, head);
            }
            body.append(continuing);
            body.extend(break_if.take().map(|condition| (break_when(condition), Span::UNDEFINED)));
        }
    }

    fn shares(&self, statement: &Statement) -> bool {
        use Statement as S;
        let is_shared = |value| (self.is_shared)(self.function, value);
        match *statement {
            S::Emit(ref values) => values.clone().any(is_shared),
            S::Call { result, .. } | S::Atomic { result, .. } => result.is_some_and(is_shared),
            S::WorkGroupUniformLoad { result, .. }
            | S::SubgroupBallot { result, .. }
            | S::SubgroupBallotFindBit { result, .. }
            | S::SubgroupGather { result, .. }
            | S::SubgroupCollectiveOperation { result, .. } => is_shared(result),
            _ => false,
        }
    }

    /// Puts the statements of a loop's body after the first `head` in a loop that runs once, so that
    /// a `continue` leads to the end of the body:
    ///
    /// ```wgsl
    /// broke = true;
    /// loop { … continuing { broke = false; break if true; } }
    /// if broke { break; }
    /// ```
    fn catch_continues(&mut self, body: &mut Block, head: usize) {
        let Function { local_variables, expressions, .. } = &mut *self.function;
        let broke = LocalVariable { name: None, ty: self.boolean, init: None };
        let broke = local_variables.append(broke, Span::UNDEFINED);
        let mut add = |expression| expressions.append(expression, Span::UNDEFINED);
        let [yes, no] = [true, false].map(|holds| add(Expression::Literal(Literal::Bool(holds))));
        let pointer = add(Expression::LocalVariable(broke));
        let has_broken = add(Expression::Load { pointer });

        let mut rest = Block::new();
        for (position, (statement, span)) in take(body).span_into_iter().enumerate() {
            let part = if position < head { &mut *body } else { &mut rest };
            part.push(statement, span);
        }
        let continuing = Block::from_vec(vec![Statement::Store { pointer, value: no }]);
        body.extend_block(Block::from_vec(vec![
            Statement::Store { pointer, value: yes },
            Statement::Loop { body: rest, continuing, break_if: Some(yes) },
            Statement::Emit(expressions.range_from(has_broken.index())),
            break_when(has_broken),
        ]));
    }
}

fn break_when(condition: Value) -> Statement {
    let accept = Block::from_vec(vec![Statement::Break]);
    Statement::If { condition, accept, reject: Block::new() }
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

/// Whether a statement holds a `continue` of the loop around it.
fn continues(statement: &mut Statement) -> bool {
    match statement {
        Statement::Continue => true,
        Statement::Loop { .. } => false,
        other => inner_blocks(other).into_iter().any(|block| block.iter_mut().any(continues)),
    }
}
