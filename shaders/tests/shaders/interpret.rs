//! Runs one invocation of naga IR that has only 32-bit types. Values are lists of words.
//!
//! It has the faults of the GPU compilers at their worst: it loses the values of a loop's body
//! before the `continuing` block, it is wrong about NaN in comparisons, `min` and `max`, and it
//! panics on `isNan` and on `&&` of vectors.

use std::collections::HashMap;

use halvik_shaders::naga::{
    AddressSpace, AtomicFunction, BinaryOperator as B, Binding, Block, BuiltIn, Expression as E,
    Function, Handle, Literal, MathFunction as M, Module, ScalarKind as K, Statement as S, Type,
    TypeInner as T, UnaryOperator as U, valid::FunctionInfo,
};
use halvik_shaders::{Ir, Prepared};

/// What the device tells an invocation.
#[derive(Clone, Copy, Default)]
pub struct Ids {
    pub workgroup: [u32; 3],
    pub local: [u32; 3],
    pub count: [u32; 3],
}

/// Runs the kernel on `bindings`, which its slots share as they would on a device.
pub fn run(prepared: &Prepared<Ir>, immediates: &[u32], bindings: &mut [Vec<u32>], ids: Ids) {
    let ir = &prepared.code;
    assert_eq!(immediates.len(), prepared.layout.immediate_words as usize);
    let mut machine = Machine { ir, memory: bindings.to_vec(), globals: Vec::new() };
    for (_, variable) in ir.module.global_variables.iter() {
        let pointer = match (variable.binding, variable.space) {
            (Some(place), _) => {
                let slot = prepared.layout.slots[place.binding as usize];
                let range = slot.range(4 * bindings[slot.binding].len() as u64);
                vec![slot.binding as u32, range.start as u32 / 4, range.end as u32 / 4]
            }
            (_, AddressSpace::Immediate) => machine.allocate(immediates.to_vec()),
            _ => machine.allocate(vec![0; words(&ir.module, &ir.module.types[variable.ty].inner)]),
        };
        machine.globals.push(pointer);
    }
    let entry = &ir.module.entry_points[0];
    let arguments = entry.function.arguments.iter();
    let arguments = arguments.map(|a| input(&ir.module, a.ty, a.binding.as_ref(), ids)).collect();
    machine.call(&entry.function, ir.info.get_entry_point(0), arguments);
    bindings.clone_from_slice(&machine.memory[..bindings.len()]);
}

fn input(module: &Module, ty: Handle<Type>, binding: Option<&Binding>, ids: Ids) -> Vec<u32> {
    let size = module.entry_points[0].workgroup_size;
    match (binding, &module.types[ty].inner) {
        (Some(Binding::BuiltIn(BuiltIn::WorkGroupId)), _) => ids.workgroup.to_vec(),
        (Some(Binding::BuiltIn(BuiltIn::LocalInvocationId)), _) => ids.local.to_vec(),
        (Some(Binding::BuiltIn(BuiltIn::NumWorkGroups)), _) => ids.count.to_vec(),
        (Some(Binding::BuiltIn(BuiltIn::GlobalInvocationId)), _) => {
            (0..3).map(|axis| ids.workgroup[axis] * size[axis] + ids.local[axis]).collect()
        }
        (None, T::Struct { members, .. }) => (members.iter())
            .flat_map(|member| [input(module, member.ty, member.binding.as_ref(), ids), vec![0]])
            .flatten()
            .collect(),
        other => panic!("no input for {other:?}"),
    }
}

fn words(module: &Module, ty: &T) -> usize {
    match *ty {
        T::Vector { size, .. } => size as usize,
        T::Struct { .. } | T::Array { .. } => ty.size(module.to_ctx()) as usize / 4,
        _ => 1,
    }
}

/// The word at which a part of a composite starts.
fn start(ty: &T, index: u32) -> u32 {
    match ty {
        T::Struct { members, .. } => members[index as usize].offset / 4,
        T::Array { stride, .. } => index.checked_mul(stride / 4).unwrap(),
        _ => index,
    }
}

/// A pointer is three words: the piece of memory, the position, and the end of its variable.
struct Machine<'a> {
    ir: &'a Ir,
    memory: Vec<Vec<u32>>,
    globals: Vec<Vec<u32>>,
}

struct Frame<'a> {
    function: &'a Function,
    info: &'a FunctionInfo,
    arguments: Vec<Vec<u32>>,
    locals: Vec<Vec<u32>>,
    values: HashMap<Handle<E>, Vec<u32>>,
}

enum Exit {
    Break,
    Continue,
    Return(Vec<u32>),
}

impl<'a> Machine<'a> {
    fn allocate(&mut self, contents: Vec<u32>) -> Vec<u32> {
        let pointer = vec![self.memory.len() as u32, 0, contents.len() as u32];
        self.memory.push(contents);
        pointer
    }

    fn at(&mut self, pointer: &[u32], words: usize) -> &mut [u32] {
        &mut self.memory[pointer[0] as usize][pointer[1] as usize..pointer[2] as usize][..words]
    }

    fn call(
        &mut self,
        function: &'a Function,
        info: &'a FunctionInfo,
        arguments: Vec<Vec<u32>>,
    ) -> Vec<u32> {
        let module = &self.ir.module;
        let mut frame =
            Frame { function, info, arguments, locals: Vec::new(), values: HashMap::new() };
        for (_, local) in function.local_variables.iter() {
            let zeros = vec![0; words(module, &module.types[local.ty].inner)];
            let contents = local.init.map_or(zeros, |init| self.value(&frame, init));
            frame.locals.push(self.allocate(contents));
        }
        match self.block(&mut frame, &function.body) {
            Err(Exit::Return(value)) => value,
            _ => Vec::new(),
        }
    }

    fn block(&mut self, f: &mut Frame<'a>, block: &'a Block) -> Result<(), Exit> {
        block.iter().try_for_each(|statement| self.statement(f, statement))
    }

    fn statement(&mut self, f: &mut Frame<'a>, statement: &'a S) -> Result<(), Exit> {
        match statement {
            S::Emit(range) => {
                for handle in range.clone() {
                    f.values.remove(&handle);
                    let value = self.value(f, handle);
                    f.values.insert(handle, value);
                }
            }
            S::Block(block) => self.block(f, block)?,
            S::If { condition, accept, reject } => {
                let taken = if self.value(f, *condition) == [1] { accept } else { reject };
                self.block(f, taken)?;
            }
            S::Loop { body, continuing, break_if } => loop {
                match self.block(f, body) {
                    Err(Exit::Break) => break,
                    Ok(()) | Err(Exit::Continue) => {
                        for statement in body {
                            let S::Emit(range) = statement else { continue };
                            range.clone().for_each(|handle| drop(f.values.remove(&handle)));
                        }
                        self.block(f, continuing)?;
                    }
                    exit => return exit,
                }
                if break_if.is_some_and(|condition| self.value(f, condition) == [1]) {
                    break;
                }
            },
            S::Break => return Err(Exit::Break),
            S::Continue => return Err(Exit::Continue),
            S::Return { value } => {
                return Err(Exit::Return(value.map(|v| self.value(f, v)).unwrap_or_default()));
            }
            S::Store { pointer, value } => {
                let (pointer, value) = (self.value(f, *pointer), self.value(f, *value));
                self.at(&pointer, value.len()).copy_from_slice(&value);
            }
            S::Atomic { pointer, fun, value, result } => {
                let (kind, pointer) = (self.kind(f, *value), self.value(f, *pointer));
                let (old, value) = (self.at(&pointer, 1)[0], self.value(f, *value)[0]);
                let mut gives = vec![old];
                self.at(&pointer, 1)[0] = match fun {
                    AtomicFunction::Add => old.wrapping_add(value),
                    AtomicFunction::Min => math(M::Min, kind, old, value, 0),
                    AtomicFunction::Max => math(M::Max, kind, old, value, 0),
                    AtomicFunction::Exchange { compare: Some(compare) } => {
                        gives.push(u32::from(self.value(f, *compare) == [old]));
                        if gives[1] == 1 { value } else { old }
                    }
                    other => panic!("can't run {other:?}"),
                };
                f.values.extend(result.map(|result| (result, gives)));
            }
            S::Call { function, arguments, result } => {
                let arguments = arguments.iter().map(|argument| self.value(f, *argument)).collect();
                let value = self.call(
                    &self.ir.module.functions[*function],
                    &self.ir.info[*function],
                    arguments,
                );
                f.values.extend(result.map(|result| (result, value)));
            }
            other => panic!("can't run {other:?}"),
        }
        Ok(())
    }

    fn ty(&self, f: &Frame<'a>, value: Handle<E>) -> &'a T {
        f.info[value].ty.inner_with(&self.ir.module.types)
    }

    fn kind(&self, f: &Frame<'a>, value: Handle<E>) -> K {
        self.ty(f, value).scalar_kind().unwrap()
    }

    fn constant(&self, expression: &E) -> Vec<u32> {
        let module = &self.ir.module;
        match expression {
            E::Literal(Literal::U32(value)) => vec![*value],
            E::Literal(Literal::I32(value)) => vec![*value as u32],
            E::Literal(Literal::F32(value)) => vec![value.to_bits()],
            E::Literal(Literal::Bool(value)) => vec![u32::from(*value)],
            E::Constant(named) => {
                self.constant(&module.global_expressions[module.constants[*named].init])
            }
            E::ZeroValue(ty) => vec![0; words(module, &module.types[*ty].inner)],
            E::Compose { components, .. } => components
                .iter()
                .flat_map(|part| self.constant(&module.global_expressions[*part]))
                .collect(),
            other => panic!("can't evaluate {other:?}"),
        }
    }

    fn part(&mut self, f: &Frame<'a>, base: Handle<E>, index: u32, words: usize) -> Vec<u32> {
        let mut value = self.value(f, base);
        match self.ty(f, base) {
            T::Pointer { base, .. } => value[1] += start(&self.ir.module.types[*base].inner, index),
            T::ValuePointer { .. } => value[1] += index,
            ty => value = value[start(ty, index) as usize..][..words].to_vec(),
        }
        value
    }

    fn value(&mut self, f: &Frame<'a>, handle: Handle<E>) -> Vec<u32> {
        if let Some(value) = f.values.get(&handle) {
            return value.clone();
        }
        let (module, ty) = (&self.ir.module, self.ty(f, handle));
        let size = words(module, ty);
        // Applies `op` lane by lane, repeating an operand that is a scalar.
        let lanes = |machine: &mut Self,
                     operands: &[Handle<E>],
                     op: &dyn Fn(K, [u32; 3]) -> u32| {
            let values: Vec<_> =
                operands.iter().map(|operand| machine.value(f, *operand)).collect();
            let lane = |i: usize| [0, 1, 2].map(|n| values.get(n).map_or(0, |v| v[i % v.len()]));
            (0..size).map(|i| op(machine.kind(f, operands[0]), lane(i))).collect()
        };
        match f.function.expressions[handle] {
            E::FunctionArgument(index) => f.arguments[index as usize].clone(),
            E::GlobalVariable(variable) => self.globals[variable.index()].clone(),
            E::LocalVariable(variable) => f.locals[variable.index()].clone(),
            E::Compose { ref components, .. } => {
                let mut whole = Vec::new();
                for (index, part) in (0..).zip(components) {
                    whole.resize(whole.len().max(start(ty, index) as usize), 0);
                    whole.extend(self.value(f, *part));
                }
                whole.resize(size, 0);
                whole
            }
            E::AccessIndex { base, index } => self.part(f, base, index, size),
            E::Access { base, index } => {
                let index = self.value(f, index)[0];
                self.part(f, base, index, size)
            }
            E::Load { pointer } => {
                let pointer = self.value(f, pointer);
                self.at(&pointer, size).to_vec()
            }
            E::ArrayLength(array) => {
                let T::Pointer { base, .. } = self.ty(f, array) else { unreachable!() };
                let pointer = self.value(f, array);
                vec![(pointer[2] - pointer[1]) / start(&module.types[*base].inner, 1)]
            }
            E::Splat { value: expr, .. } | E::Bitcast { expr, .. } => {
                lanes(self, &[expr], &|_, x| x[0])
            }
            E::As { expr, target } => {
                lanes(self, &[expr], &|from, x| convert(from, target.kind, x[0]))
            }
            E::Unary { op, expr } => lanes(self, &[expr], &|kind, [x, ..]| match (op, kind) {
                (U::Negate, K::Sint) => x.wrapping_neg(),
                (U::LogicalNot, _) => x ^ 1,
                other => panic!("can't run {other:?}"),
            }),
            E::Binary { op, left, right } => {
                assert!(size == 1 || !matches!(op, B::LogicalAnd | B::LogicalOr));
                lanes(self, &[left, right], &|kind, [a, b, _]| binary(op, kind, a, b))
            }
            E::Select { condition, accept, reject } => {
                lanes(self, &[condition, accept, reject], &|_, [c, a, b]| {
                    if c == 1 { a } else { b }
                })
            }
            E::Math { fun, arg, arg1, arg2, .. } => {
                let operands: Vec<_> = [Some(arg), arg1, arg2].into_iter().flatten().collect();
                lanes(self, &operands, &|kind, [a, b, c]| math(fun, kind, a, b, c))
            }
            ref other => self.constant(other),
        }
    }
}

/// The number that a word stands for, exactly.
fn number(kind: K, word: u32) -> f64 {
    match kind {
        K::Float => f32::from_bits(word).into(),
        K::Sint => (word as i32).into(),
        _ => word.into(),
    }
}

fn convert(from: K, to: K, word: u32) -> u32 {
    match (from, to) {
        (_, K::Float) => (number(from, word) as f32).to_bits(),
        (K::Float, K::Sint) => f32::from_bits(word) as i32 as u32,
        (K::Float, _) => f32::from_bits(word) as u32,
        _ => word,
    }
}

fn binary(op: B, kind: K, a: u32, b: u32) -> u32 {
    let (x, y) = (number(kind, a), number(kind, b));
    match (op, kind) {
        _ if x.is_nan() || y.is_nan() => u32::from(x.is_nan()),
        (B::NotEqual, _) => u32::from(x != y),
        (B::Equal, _) => u32::from(x == y),
        (B::Less, _) => u32::from(x < y),
        (B::LessEqual, _) => u32::from(x <= y),
        (B::Greater, _) => u32::from(x > y),
        (B::GreaterEqual, _) => u32::from(x >= y),
        (_, K::Float) => panic!("can't run {op:?} on floats"),
        (B::Add, _) => a.wrapping_add(b),
        (B::Subtract, _) => a.wrapping_sub(b),
        (B::Multiply, _) => a.wrapping_mul(b),
        (B::Divide, _) => (x as i64 / y as i64) as u32,
        (B::Modulo, _) => (x as i64 % y as i64) as u32,
        (B::And | B::LogicalAnd, _) => a & b,
        (B::InclusiveOr | B::LogicalOr, _) => a | b,
        (B::ExclusiveOr, _) => a ^ b,
        (B::ShiftLeft, _) => a << b,
        (B::ShiftRight, _) => (x as i64 >> b) as u32,
    }
}

fn math(fun: M, kind: K, a: u32, b: u32, c: u32) -> u32 {
    let (x, y) = (number(kind, a), number(kind, b));
    match fun {
        M::Min | M::Max if x.is_nan() || y.is_nan() => 0xdead_beef,
        M::Min if x < y => a,
        M::Max if x > y => a,
        M::Min | M::Max => b,
        M::Clamp => math(M::Min, kind, math(M::Max, kind, a, b, 0), c, 0),
        M::Abs => x.abs() as u32,
        M::Sign => (x as i64).signum() as u32,
        M::FirstLeadingBit => (if x < 0.0 { !a } else { a }).checked_ilog2().unwrap_or(u32::MAX),
        M::ExtractBits => (number(kind, a << (32 - b - c)) as i64 >> (32 - c)) as u32,
        other => panic!("can't run {other:?}"),
    }
}
