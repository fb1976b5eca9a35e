//! Pads the types of buffers for GLSL, in which naga writes no offsets or strides: each member is
//! where the `std430` rules put it.
//!
//! A buffer gets a padded twin of its type, and values keep the plain one. A load or a store of a
//! whole struct is done member by member, so that it never touches the padding.

use std::num::NonZero;

use halvik_base::{Result, error};
use naga::proc::Layouter;
use naga::valid::FunctionInfo;
use naga::{
    AddressSpace, ArraySize, Block, Expression, Function, Handle, Module, Scalar, Span, Statement,
    StructMember, Type, TypeInner,
};

use super::rewrite::{Pass, Rewriter, Value, rewrite};
use super::{Ir, intern};

/// What stands for a type in a buffer.
#[derive(Clone)]
struct Twin {
    ty: Handle<Type>,
    /// By the `std430` rules.
    size: u32,
    /// For a struct, the index that each member has among the padding.
    members: Vec<u32>,
    /// For an array, whether each element is the first member of a struct that fills its stride.
    is_wrapped: bool,
}

struct Twins<'a> {
    plain: &'a Module,
    layouter: Layouter,
    /// For each type that is in a buffer.
    known: Vec<Option<Twin>>,
}

fn is_buffer(space: AddressSpace) -> bool {
    matches!(space, AddressSpace::Storage { .. })
}

/// Pads the storage buffers, which is what all are on OpenGL.
pub(super) fn add(ir: Ir) -> Result<Ir> {
    let (plain, mut layouter) = (&ir.module, Layouter::default());
    layouter.update(plain.to_ctx()).map_err(|cause| error!(InvalidArgument, "{cause}"))?;
    let mut twins = Twins { plain, layouter, known: vec![None; plain.types.len()] };
    let (mut module, mut is_changed) = (plain.clone(), false);
    for (handle, variable) in plain.global_variables.iter().filter(|(_, it)| is_buffer(it.space)) {
        let twin = twins.make(variable.ty, &mut module)?;
        module.global_variables[handle].ty = twin.ty;
        is_changed |= twin.ty != variable.ty;
    }
    if !is_changed {
        return Ok(ir);
    }
    for (function, (old, info)) in super::functions(&mut module).zip(ir.functions()) {
        rewrite(function, &mut Accesses { twins: &twins, old, info })?;
    }
    Ir::new(module)
}

/// Adds a member that fills a struct from `start` to `end`.
fn pad(module: &mut Module, members: &mut Vec<StructMember>, start: u32, end: u32) -> Result<()> {
    let words = end.checked_sub(start).filter(|_| (start | end).is_multiple_of(4));
    let words = words.ok_or_else(|| {
        error!(Unimplemented, "OpenGL can't lay out a member at byte {end}, after {start} bytes")
    })?;
    if let Some(words) = NonZero::new(words / 4) {
        let base = intern(module, TypeInner::Scalar(Scalar::U32));
        let size = ArraySize::Constant(words);
        let ty = intern(module, TypeInner::Array { base, size, stride: 4 });
        members.push(StructMember { name: None, ty, binding: None, offset: start });
    }
    Ok(())
}

impl Twins<'_> {
    fn make(&mut self, ty: Handle<Type>, module: &mut Module) -> Result<Twin> {
        if let Some(known) = &self.known[ty.index()] {
            return Ok(known.clone());
        }
        let layout = self.layouter[ty];
        let mut twin = Twin { ty, size: layout.size, members: Vec::new(), is_wrapped: false };
        let plain = &self.plain.types[ty].inner;
        let inner = match *plain {
            TypeInner::Struct { ref members, span } => {
                let (mut padded, mut end) = (Vec::new(), 0);
                for member in members {
                    let inner = self.make(member.ty, module)?;
                    if self.layouter[member.ty].alignment.round_up(end) != member.offset {
                        pad(module, &mut padded, end, member.offset)?;
                    }
                    twin.members.push(padded.len() as u32);
                    padded.push(StructMember { ty: inner.ty, ..member.clone() });
                    end = member.offset + inner.size;
                }
                twin.size = layout.alignment.round_up(end);
                if twin.size < span && !plain.is_dynamically_sized(&self.plain.types) {
                    pad(module, &mut padded, end, span)?;
                    twin.size = layout.alignment.round_up(span);
                }
                TypeInner::Struct { members: padded, span }
            }
            TypeInner::Array { base, size, stride } => {
                let element = self.make(base, module)?;
                let mut base = element.ty;
                twin.is_wrapped = layout.alignment.round_up(element.size) != stride;
                if twin.is_wrapped {
                    let first = StructMember { name: None, ty: base, binding: None, offset: 0 };
                    let mut members = vec![first];
                    pad(module, &mut members, element.size, stride)?;
                    base = intern(module, TypeInner::Struct { members, span: stride });
                }
                TypeInner::Array { base, size, stride }
            }
            _ => plain.clone(),
        };
        if inner != *plain {
            twin.ty = intern(module, inner);
        }
        Ok(self.known[ty.index()].insert(twin).clone())
    }

    /// The twin of a type in a buffer, if that is another type.
    fn of(&self, ty: Handle<Type>) -> Option<&Twin> {
        self.known[ty.index()].as_ref().filter(|twin| twin.ty != ty)
    }

    /// The type of each member or element.
    fn parts(&self, ty: Handle<Type>) -> Vec<Handle<Type>> {
        match self.plain.types[ty].inner {
            TypeInner::Struct { ref members, .. } => members.iter().map(|it| it.ty).collect(),
            TypeInner::Array { base, size: ArraySize::Constant(count), .. } => {
                vec![base; count.get() as usize]
            }
            _ => unreachable!("no other type with a twin can be loaded or stored"),
        }
    }

    /// What loads a value of the type `ty`.
    fn load(&self, to: &mut Rewriter, ty: Handle<Type>, pointer: Value) -> Expression {
        let Some(twin) = self.of(ty) else { return Expression::Load { pointer } };
        let components = (0..).zip(self.parts(ty)).map(|(index, part)| {
            let access = Expression::AccessIndex { base: pointer, index };
            let access = twin.access(access, |element| to.add(element));
            let pointer = to.add(access);
            let load = self.load(to, part, pointer);
            to.add(load)
        });
        Expression::Compose { ty, components: components.collect() }
    }

    fn store(&self, to: &mut Rewriter, ty: Handle<Type>, operands: [Value; 2], block: &mut Block) {
        let [pointer, value] = operands;
        let Some(twin) = self.of(ty) else {
            return block.push(Statement::Store { pointer, value }, Span::UNDEFINED);
        };
        for (index, part) in (0..).zip(self.parts(ty)) {
            let access = Expression::AccessIndex { base: pointer, index };
            let access = twin.access(access, |element| to.emit(element, block));
            let operands = [access, Expression::AccessIndex { base: value, index }];
            let operands = operands.map(|expression| to.emit(expression, block));
            self.store(to, part, operands, block);
        }
    }
}

impl Twin {
    /// What reaches the same part of the twin as `access` does of the plain type.
    fn access(&self, access: Expression, add: impl FnOnce(Expression) -> Value) -> Expression {
        match access {
            _ if self.is_wrapped => Expression::AccessIndex { base: add(access), index: 0 },
            Expression::AccessIndex { base, index } if !self.members.is_empty() => {
                Expression::AccessIndex { base, index: self.members[index as usize] }
            }
            _ => access,
        }
    }
}

struct Accesses<'a> {
    twins: &'a Twins<'a>,
    old: &'a Function,
    info: &'a FunctionInfo,
}

impl Accesses<'_> {
    /// The type that a pointer into a buffer points to.
    fn pointee(&self, pointer: Value) -> Option<Handle<Type>> {
        match *self.info[pointer].ty.inner_with(&self.twins.plain.types) {
            TypeInner::Pointer { base, space } if is_buffer(space) => Some(base),
            _ => None,
        }
    }
}

impl Pass for Accesses<'_> {
    fn expression(&mut self, to: &mut Rewriter, old: Value, new: Expression) -> Expression {
        match (&self.old.expressions[old], &new) {
            (&(Expression::Access { base, .. } | Expression::AccessIndex { base, .. }), _) => {
                match self.pointee(base).and_then(|ty| self.twins.of(ty)) {
                    Some(twin) => twin.access(new, |element| to.add(element)),
                    None => new,
                }
            }
            (&Expression::Load { pointer: old }, &Expression::Load { pointer }) => {
                self.pointee(old).map_or(new, |ty| self.twins.load(to, ty, pointer))
            }
            _ => new,
        }
    }

    fn store(&mut self, to: &mut Rewriter, old: Value, new: [Value; 2], block: &mut Block) {
        let [pointer, value] = new;
        match self.pointee(old) {
            Some(ty) => self.twins.store(to, ty, new, block),
            None => block.push(Statement::Store { pointer, value }, Span::UNDEFINED),
        }
    }
}
