//! The check, in naga's IR.

use std::num::NonZero;

use halvik_base::Result;
use naga::{
    AddressSpace, ArraySize, BinaryOperator as Op, Block, Expression as E, Function,
    GlobalVariable, LocalVariable, MemoryDecorations, ResourceBinding, Scalar, Span, Statement,
    StorageAccess, TypeInner,
};

use super::STEPS;
use crate::ir::rewrite::Rewriter;
use crate::ir::{Ir, blocks, intern};

pub(super) fn has_loop(block: &Block) -> bool {
    let is_loop = |statement: &Statement| matches!(statement, Statement::Loop { .. });
    block.iter().any(|statement| is_loop(statement) || blocks(statement).into_iter().any(has_loop))
}

pub(super) fn add(ir: &Ir, binding: u32) -> Result<Ir> {
    let mut module = ir.module.clone();
    let word = intern(&mut module, TypeInner::Scalar(Scalar::U32));
    let size = ArraySize::Constant(const { NonZero::new(2).unwrap() });
    let report = GlobalVariable {
        name: None,
        space: AddressSpace::Storage { access: StorageAccess::LOAD | StorageAccess::STORE },
        binding: Some(ResourceBinding { group: 0, binding }),
        ty: intern(&mut module, TypeInner::Array { base: word, size, stride: 4 }),
        init: None,
        memory_decorations: MemoryDecorations::empty(),
    };
    let report = module.global_variables.append(report, Span::UNDEFINED);
    let (mut function, kernel) = crate::ir::demote_entry_point(&mut module);
    let count = LocalVariable { name: None, ty: word, init: None };
    let count = function.local_variables.append(count, Span::UNDEFINED);

    let mut to = Rewriter::default();
    let arguments = (0..function.arguments.len() as u32).map(|at| to.add(E::FunctionArgument(at)));
    let call = Statement::Call { function: kernel, arguments: arguments.collect(), result: None };
    let (base, count) = (to.add(E::GlobalVariable(report)), to.add(E::LocalVariable(count)));
    let [one, further, steps] = [1, STEPS - 1, STEPS].map(|number| to.literal(number));
    let only_if = |condition, statement| Statement::If {
        condition,
        accept: Block::from_vec(vec![statement]),
        reject: Block::new(),
    };

    let mut outer = Block::from_vec(vec![call]);
    let [flag, zero] = [0, 1].map(|index| to.emit(E::AccessIndex { base, index }, &mut outer));
    let first = to.emit(E::Load { pointer: zero }, &mut outer);
    let last = to.emit(E::Binary { op: Op::Add, left: first, right: further }, &mut outer);
    outer.push(Statement::Store { pointer: count, value: first }, Span::UNDEFINED);

    let mut body = Block::new();
    let old = to.emit(E::Load { pointer: count }, &mut body);
    let new = to.emit(E::Binary { op: Op::Add, left: old, right: one }, &mut body);
    body.push(Statement::Store { pointer: count, value: new }, Span::UNDEFINED);
    let is_done = to.emit(E::Binary { op: Op::Greater, left: new, right: last }, &mut body);
    body.push(only_if(is_done, Statement::Break), Span::UNDEFINED);
    outer.push(Statement::Loop { body, continuing: Block::new(), break_if: None }, Span::UNDEFINED);

    let reached = to.emit(E::Load { pointer: count }, &mut outer);
    let is_cut = to.emit(E::Binary { op: Op::NotEqual, left: reached, right: steps }, &mut outer);
    outer.push(only_if(is_cut, Statement::Store { pointer: flag, value: one }), Span::UNDEFINED);
    module.entry_points[0].function =
        Function { expressions: to.expressions, body: outer, ..function };
    Ir::new(module)
}
