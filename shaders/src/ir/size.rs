//! How large a kernel is to a GPU's compiler, which inlines every call and takes every value apart.

use halvik_base::{Result, ensure};
use naga::valid::FunctionInfo;
use naga::{
    AddressSpace, ArraySize, Block, Expression, Function, Handle, Module, Statement, TypeInner,
};

use super::{Ir, blocks};

/// Counts with every call inlined. Each stops at `u64::MAX`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// Expressions and statements. One on an array or a struct counts for each element.
    pub operations: u64,
    /// `if` statements, and the bodies of `switch` statements.
    pub branches: u64,
    /// Loops.
    pub loops: u64,
    /// Loads, stores and atomics on buffers and workgroup memory, for each element.
    pub accesses: u64,
    /// The elements of function and private variables.
    pub variables: u64,
}

impl Size {
    /// The most that a GPU's compiler is given. Its time grows faster than each of these counts.
    pub const GPU: Self = Self {
        operations: 400_000,
        branches: 8192,
        loops: 2048,
        accesses: 32_768,
        variables: 1 << 20,
    };
    /// The same for a software adapter, which takes seconds for a kernel of this size.
    pub const SOFTWARE: Self =
        Self { operations: 50_000, branches: 512, loops: 256, accesses: 4096, ..Self::GPU };

    /// Refuses a kernel of this size if any count is over that of `most`.
    pub fn check(self, most: Self) -> Result<()> {
        let counts = [
            (self.operations, most.operations, "operations"),
            (self.branches, most.branches, "branches"),
            (self.loops, most.loops, "loops"),
            (self.accesses, most.accesses, "loads and stores"),
            (self.variables, most.variables, "elements of variables"),
        ];
        for (count, most, what) in counts {
            ensure!(
                count <= most,
                ResourceExhausted,
                "with its calls inlined it has {count} {what}, and the limit on this device is {most}"
            );
        }
        Ok(())
    }

    fn add(&mut self, other: Self) {
        self.operations = self.operations.saturating_add(other.operations);
        self.branches = self.branches.saturating_add(other.branches);
        self.loops = self.loops.saturating_add(other.loops);
        self.accesses = self.accesses.saturating_add(other.accesses);
        self.variables = self.variables.saturating_add(other.variables);
    }
}

/// The expressions of a module as it is, with nothing inlined.
pub(crate) fn of_module(module: &Module) -> usize {
    let called = module.functions.iter().map(|(_, function)| function);
    let functions = called.chain(module.entry_points.iter().map(|entry| &entry.function));
    let of_function = |it: &Function| 1 + it.expressions.len() + statements(&it.body);
    let members = module.types.iter().map(|(_, ty)| match &ty.inner {
        TypeInner::Struct { members, .. } => members.len(),
        _ => 1,
    });
    let globals = module.global_expressions.len() + module.global_variables.len();
    globals + members.chain(functions.map(of_function)).sum::<usize>()
}

fn statements(block: &Block) -> usize {
    block.len() + block.iter().flat_map(blocks).map(statements).sum::<usize>()
}

struct Counter<'a> {
    module: &'a Module,
    /// The scalars, vectors and matrices in each type.
    elements: Vec<u64>,
    /// The size of each function so far.
    functions: Vec<Size>,
}

pub(crate) fn of_kernel(ir: &Ir) -> Size {
    let mut counter = Counter { module: &ir.module, elements: Vec::new(), functions: Vec::new() };
    for (_, ty) in ir.module.types.iter() {
        counter.elements.push(counter.elements_of(&ty.inner));
    }
    for (function, info) in ir.functions() {
        let mut size = counter.block(&function.body, info);
        for (value, expression) in function.expressions.iter() {
            let elements = counter.elements_of(info[value].ty.inner_with(&ir.module.types));
            let accesses = match *expression {
                Expression::Load { pointer } => counter.accesses(pointer, info),
                _ => 0,
            };
            // A constant is written once, however often it is named.
            let is_named = matches!(expression, Expression::Constant(_));
            let operations = if is_named { 1 } else { elements };
            size.add(Size { operations, accesses, ..Size::default() });
        }
        for (_, variable) in function.local_variables.iter() {
            size.add(Size { variables: counter.elements[variable.ty.index()], ..Size::default() });
        }
        counter.functions.push(size);
    }
    let mut size = counter.functions.pop().unwrap_or_default();
    for (_, variable) in ir.module.global_variables.iter() {
        if variable.space == AddressSpace::Private {
            size.add(Size { variables: counter.elements[variable.ty.index()], ..Size::default() });
        }
    }
    for (_, constant) in ir.module.constants.iter() {
        size.add(Size { operations: counter.elements[constant.ty.index()], ..Size::default() });
    }
    size
}

impl Counter<'_> {
    fn elements_of(&self, ty: &TypeInner) -> u64 {
        match ty {
            TypeInner::Array { base, size: ArraySize::Constant(count), .. } => {
                self.elements[base.index()].saturating_mul(count.get().into())
            }
            TypeInner::Struct { members, .. } => {
                members.iter().map(|it| self.elements[it.ty.index()]).fold(0, u64::saturating_add)
            }
            _ => 1,
        }
    }

    /// The elements that a pointer points to, and whether other invocations can reach them.
    fn pointee(&self, pointer: Handle<Expression>, info: &FunctionInfo) -> (u64, bool) {
        let ty = info[pointer].ty.inner_with(&self.module.types);
        let is_own =
            matches!(ty.pointer_space(), Some(AddressSpace::Function | AddressSpace::Private));
        match *ty {
            TypeInner::Pointer { base, .. } => (self.elements[base.index()], !is_own),
            _ => (1, !is_own),
        }
    }

    fn accesses(&self, pointer: Handle<Expression>, info: &FunctionInfo) -> u64 {
        let (elements, is_shared) = self.pointee(pointer, info);
        if is_shared { elements } else { 0 }
    }

    fn block(&self, block: &Block, info: &FunctionInfo) -> Size {
        let mut size = Size::default();
        for statement in block {
            let mut own = Size { operations: 1, ..Size::default() };
            match *statement {
                Statement::Emit(_) => continue,
                Statement::If { .. } => own.branches = 1,
                Statement::Loop { .. } => own.loops = 1,
                Statement::Switch { ref cases, .. } => {
                    own.operations = cases.len() as u64;
                    own.branches = cases.iter().filter(|case| !case.fall_through).count() as u64;
                }
                Statement::Store { pointer, .. } | Statement::Atomic { pointer, .. } => {
                    own.operations = self.pointee(pointer, info).0;
                    own.accesses = self.accesses(pointer, info);
                }
                Statement::Call { function, .. } => own.add(self.functions[function.index()]),
                _ => {}
            }
            size.add(own);
            blocks(statement).into_iter().for_each(|inner| size.add(self.block(inner, info)));
        }
        size
    }
}
