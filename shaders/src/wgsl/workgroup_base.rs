//! The workgroup base for WGSL: a new entry point moves the built-in ids and calls the old one. The
//! immediates become plain words on the way.

use halvik_base::{Result, bail};
use naga::{
    AddressSpace, BinaryOperator, Binding, Block, BuiltIn, Expression, Function, GlobalVariable,
    Handle, Module, Scalar, Span, Statement, StructMember, Type, TypeInner, VectorSize,
};

use crate::ir::rewrite::{Rewriter, Value};
use crate::ir::{demote_entry_point, intern};
use crate::kernel::GRID_WORDS;

/// Makes the module's immediates `constant_count` words, then the grid's if it `has_grid`.
pub(super) fn add(module: &mut Module, constant_count: u32, has_grid: bool) -> Result<()> {
    let words = constant_count + if has_grid { GRID_WORDS } else { 0 };
    let own = (module.global_variables.iter())
        .find(|(_, variable)| variable.space == AddressSpace::Immediate)
        .map(|(handle, variable)| (handle, variable.ty));
    let extended = own.and_then(|(variable, _)| extend(module, variable, constant_count..words));
    // Otherwise the kernel's variable becomes a private copy, as a module has only one of these.
    let own = own.filter(|_| extended.is_none());
    if let Some((variable, _)) = own {
        module.global_variables[variable].space = AddressSpace::Private;
    }
    let immediates = extended.unwrap_or_else(|| declare_words(module, words));

    let workgroup_size = module.entry_points[0].workgroup_size;
    let (function, kernel) = demote_entry_point(module);

    let (mut to, body) = (Rewriter::default(), Block::new());
    let immediates = to.add(Expression::GlobalVariable(immediates));
    let mut b = Builder { module, to, body, immediates, grid: constant_count, workgroup_size };
    if let Some((variable, ty)) = own {
        let (pointer, value) = (b.add(Expression::GlobalVariable(variable)), b.value_at(ty, 0)?);
        b.body.push(Statement::Store { pointer, value }, Span::UNDEFINED);
    }
    let arguments = (0..).zip(&function.arguments).map(|(index, argument)| {
        let value = b.add(Expression::FunctionArgument(index));
        if has_grid { b.moved(value, argument.ty, argument.binding.as_ref()) } else { value }
    });
    let call = Statement::Call { function: kernel, arguments: arguments.collect(), result: None };
    b.body.push(call, Span::UNDEFINED);
    let (expressions, body) = (b.to.expressions, b.body);
    module.entry_points[0].function = Function { expressions, body, ..function };
    Ok(())
}

/// Adds the grid's words to a struct of 32-bit scalars that has no padding and is only read a
/// member at a time. That spares it a private copy, whose explicit layout in naga's SPIR-V Vulkan's
/// validation layer objects to.
fn extend(
    module: &mut Module,
    variable: Handle<GlobalVariable>,
    grid: std::ops::Range<u32>,
) -> Option<Handle<GlobalVariable>> {
    let TypeInner::Struct { members, .. } =
        &module.types[module.global_variables[variable].ty].inner
    else {
        return None;
    };
    let is_word = |member: &StructMember| {
        matches!(module.types[member.ty].inner, TypeInner::Scalar(Scalar { width: 4, .. }))
    };
    let loads_whole = |function: &Function| {
        function.expressions.iter().any(|(_, expression)| match *expression {
            Expression::Load { pointer } => {
                function.expressions[pointer] == Expression::GlobalVariable(variable)
            }
            _ => false,
        })
    };
    let called = module.functions.iter().map(|(_, function)| function);
    let is_loaded_whole = called.chain([&module.entry_points[0].function]).any(loads_whole);
    if is_loaded_whole || !members.iter().all(is_word) || members.len() != grid.start as usize {
        return None;
    }
    module.global_variables[variable].ty = with_words(module, members.clone(), grid.end);
    Some(variable)
}

/// A struct of `count` words, of which `members` are the first.
fn with_words(module: &mut Module, mut members: Vec<StructMember>, count: u32) -> Handle<Type> {
    let ty = intern(module, TypeInner::Scalar(Scalar::U32));
    let member = |index| StructMember { name: None, ty, binding: None, offset: 4 * index };
    members.extend((members.len() as u32..count).map(member));
    intern(module, TypeInner::Struct { members, span: 4 * count })
}

fn declare_words(module: &mut Module, count: u32) -> Handle<GlobalVariable> {
    let variable = GlobalVariable {
        name: None,
        space: AddressSpace::Immediate,
        binding: None,
        ty: with_words(module, Vec::new(), count),
        init: None,
        memory_decorations: naga::MemoryDecorations::empty(),
    };
    module.global_variables.append(variable, Span::UNDEFINED)
}

/// Writes the new entry point.
struct Builder<'a> {
    module: &'a mut Module,
    to: Rewriter,
    body: Block,
    immediates: Value,
    /// The member of `immediates` at which the base starts.
    grid: u32,
    workgroup_size: [u32; 3],
}

impl Builder<'_> {
    fn add(&mut self, expression: Expression) -> Value {
        self.to.emit(expression, &mut self.body)
    }

    fn binary(&mut self, op: BinaryOperator, left: Value, right: Value) -> Value {
        self.add(Expression::Binary { op, left, right })
    }

    fn word(&mut self, index: u32) -> Value {
        let pointer = self.add(Expression::AccessIndex { base: self.immediates, index });
        self.add(Expression::Load { pointer })
    }

    /// The value of type `ty` that the immediates hold at a byte offset.
    fn value_at(&mut self, ty: Handle<Type>, offset: u32) -> Result<Value> {
        let parts: Vec<_> = match self.module.types[ty].inner.clone() {
            TypeInner::Scalar(scalar) => return Ok(self.scalar_at(scalar, offset)),
            TypeInner::Vector { size, scalar } => {
                let lane = intern(self.module, TypeInner::Scalar(scalar));
                (0..size as u32).map(|index| (lane, index * u32::from(scalar.width))).collect()
            }
            TypeInner::Matrix { columns, rows, scalar } => {
                let column = intern(self.module, TypeInner::Vector { size: rows, scalar });
                let stride = (rows as u32).next_power_of_two() * u32::from(scalar.width);
                (0..columns as u32).map(|index| (column, index * stride)).collect()
            }
            TypeInner::Array { base, size: naga::ArraySize::Constant(length), stride } => {
                (0..length.get()).map(|index| (base, index * stride)).collect()
            }
            TypeInner::Struct { members, .. } => members.iter().map(|m| (m.ty, m.offset)).collect(),
            _ => bail!(Unimplemented, "its immediates must be made of numbers"),
        };
        let components = parts.into_iter().map(|(part, start)| self.value_at(part, offset + start));
        let components = components.collect::<Result<_>>()?;
        Ok(self.add(Expression::Compose { ty, components }))
    }

    fn scalar_at(&mut self, scalar: Scalar, offset: u32) -> Value {
        let pair = |scalar| TypeInner::Vector { size: VectorSize::Bi, scalar };
        let mut expr = self.word(offset / 4);
        if scalar.width == 8 {
            let components = vec![expr, self.word(offset / 4 + 1)];
            let ty = intern(self.module, pair(Scalar::U32));
            expr = self.add(Expression::Compose { ty, components });
        }
        let halves = scalar.width == 2;
        let ty = intern(self.module, if halves { pair(scalar) } else { TypeInner::Scalar(scalar) });
        let base =
            if scalar == Scalar::U32 { expr } else { self.add(Expression::Bitcast { expr, ty }) };
        if halves {
            self.add(Expression::AccessIndex { base, index: offset / 2 % 2 })
        } else {
            base
        }
    }

    /// An argument of the entry point, as the kernel is to see it.
    fn moved(&mut self, real: Value, ty: Handle<Type>, binding: Option<&Binding>) -> Value {
        if let TypeInner::Struct { members, .. } = self.module.types[ty].inner.clone() {
            let components = (0..).zip(members).map(|(index, member)| {
                let value = self.add(Expression::AccessIndex { base: real, index });
                self.moved(value, member.ty, member.binding.as_ref())
            });
            let components = components.collect();
            return self.add(Expression::Compose { ty, components });
        }
        let triple = |b: &mut Self, part: &dyn Fn(&mut Self, u32) -> Value| {
            let components = (0..3).map(|axis| part(b, axis)).collect();
            b.add(Expression::Compose { ty, components })
        };
        match binding {
            Some(Binding::BuiltIn(BuiltIn::WorkGroupId)) => {
                let base = triple(self, &|b, axis| b.word(b.grid + axis));
                self.binary(BinaryOperator::Add, real, base)
            }
            Some(Binding::BuiltIn(BuiltIn::GlobalInvocationId)) => {
                let base = triple(self, &|b, axis| b.word(b.grid + axis));
                let size = triple(self, &|b, axis| b.to.literal(b.workgroup_size[axis as usize]));
                let first = self.binary(BinaryOperator::Multiply, base, size);
                self.binary(BinaryOperator::Add, real, first)
            }
            Some(Binding::BuiltIn(BuiltIn::NumWorkGroups)) => {
                let given = triple(self, &|b, axis| b.word(b.grid + 3 + axis));
                let zero = triple(self, &|b, _| b.to.literal(0));
                let condition = self.binary(BinaryOperator::Equal, given, zero);
                self.add(Expression::Select { condition, accept: real, reject: given })
            }
            _ => real,
        }
    }
}
