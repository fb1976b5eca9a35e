//! naga IR to a [`Program`]: calls are inlined, vectors and structs fall apart into scalars, and
//! variables become values wherever their indices are known.

mod arithmetic;
mod bits;
mod builtin;
mod elementary;
mod expression;
mod flow;
mod place;
mod reduction;
mod subgroup;
mod types;
mod unroll;

use std::rc::Rc;

use halvik_base::{Result, bail, ensure};
use naga::{BuiltIn, FastHashMap, FastHashSet, Handle, Module, Scalar};

use self::flow::Target;
use self::place::{Place, Variable};
pub use self::subgroup::sees_subgroups;
use self::types::{Kind, Types};
use self::unroll::Trial;
use crate::builder::Builder;
use crate::ir::{Input, Program, Value};

/// The most steps of translation. Inlining can make a short source exponentially long.
const MAX_STEPS: usize = 4_000_000;
/// The most operations of one kernel, which keeps its compilation to seconds.
const MAX_SIZE: usize = 200_000;
/// The deepest nesting of statements and calls, which keeps the compiler within its stack.
const MAX_DEPTH: usize = 160;

/// A scalar and its type in the source. Types narrower than 32 bits are held widened.
#[derive(Clone, Copy)]
struct Num {
    value: Value,
    scalar: Scalar,
}

/// What an expression gives.
#[derive(Clone)]
enum Val {
    Num(Num),
    /// A vector, matrix, array or struct.
    List(Rc<[Val]>),
    Place(Rc<Place>),
}

impl Val {
    fn new(value: Value, scalar: Scalar) -> Self {
        Self::Num(Num { value, scalar })
    }

    fn vector(values: impl IntoIterator<Item = Value>, scalar: Scalar) -> Self {
        Self::List(values.into_iter().map(|value| Self::new(value, scalar)).collect())
    }

    /// The members of a list, or else the value alone.
    fn items(&self) -> &[Val] {
        match self {
            Self::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    fn num(&self) -> Num {
        match self {
            Self::Num(num) => *num,
            _ => unreachable!("the validator admits only a scalar here"),
        }
    }

    /// Its first scalar.
    fn first(&self) -> Num {
        match self {
            Self::List(items) => items[0].first(),
            _ => self.num(),
        }
    }

    fn is_matrix(&self) -> bool {
        matches!(self.items()[0], Self::List(_))
    }

    /// Its scalars, in order.
    fn values(&self) -> Vec<Value> {
        match self {
            Self::List(items) => items.iter().flat_map(Self::values).collect(),
            _ => vec![self.num().value],
        }
    }
}

/// One inlined call.
struct Frame<'a> {
    function: &'a naga::Function,
    arguments: Vec<Val>,
    locals: Vec<Val>,
    expressions: Vec<Option<Val>>,
    /// The expressions that have a value, in the order in which they got it.
    evaluated: Vec<Handle<naga::Expression>>,
    /// Where `return` puts its value.
    result: Option<Val>,
}

struct Lowering<'a> {
    module: &'a Module,
    types: &'a Types<'a>,
    b: Builder,
    frame: Frame<'a>,
    globals: FastHashMap<Handle<naga::GlobalVariable>, Val>,
    /// The current value of each scalar of the variables that aren't in memory.
    slots: Vec<Value>,
    /// How many of the slots belong to `private` variables.
    private_slots: usize,
    /// Variables that are indexed at run time, and so live in memory.
    in_memory: FastHashSet<Variable>,
    /// The enclosing blocks, the innermost last.
    targets: Vec<Target>,
    /// Whether the statement at hand can be reached.
    reachable: bool,
    trial: Trial,
    steps: usize,
    depth: usize,
}

/// Translates an entry point for gangs of `lanes` invocations.
pub fn lower(
    module: &Module,
    entry: &naga::EntryPoint,
    info: &naga::valid::FunctionInfo,
    lanes: usize,
) -> Result<Program> {
    let types = Types::new(module);
    let mut in_memory = FastHashSet::default();
    // A pass that finds a variable to need memory is thrown away, and the next starts out knowing.
    loop {
        let known = in_memory.len();
        let mut lowering = Lowering {
            module,
            types: &types,
            b: Builder::new(lanes, entry.workgroup_size.iter().product()),
            frame: Frame::new(&entry.function, Vec::new()),
            globals: FastHashMap::default(),
            slots: Vec::new(),
            private_slots: 0,
            in_memory,
            targets: Vec::new(),
            reachable: true,
            trial: Trial::None,
            steps: 0,
            depth: 0,
        };
        lowering.entry_point(entry, info)?;
        if lowering.in_memory.len() == known {
            return Ok(lowering.b.program);
        }
        in_memory = lowering.in_memory;
    }
}

impl<'a> Frame<'a> {
    fn new(function: &'a naga::Function, arguments: Vec<Val>) -> Self {
        let expressions = vec![None; function.expressions.len()];
        let (locals, evaluated) = (Vec::new(), Vec::new());
        Self { function, arguments, locals, expressions, evaluated, result: None }
    }
}

impl<'a> Lowering<'a> {
    fn entry_point(
        &mut self,
        entry: &'a naga::EntryPoint,
        info: &naga::valid::FunctionInfo,
    ) -> Result<()> {
        for (handle, global) in self.module.global_variables.iter() {
            if !info[handle].is_empty() {
                self.global(handle, global)?;
            }
        }
        self.private_slots = self.slots.len();
        let arguments = entry.function.arguments.iter();
        let arguments = arguments.map(|it| self.argument(it.binding.as_ref(), it.ty, entry));
        let arguments = arguments.collect::<Result<_>>()?;
        self.call(&entry.function, arguments).map(drop)
    }

    fn argument(
        &mut self,
        binding: Option<&naga::Binding>,
        ty: Handle<naga::Type>,
        entry: &naga::EntryPoint,
    ) -> Result<Val> {
        match (binding, self.types.kind(ty)?) {
            (Some(naga::Binding::BuiltIn(built_in)), _) => {
                self.built_in(*built_in, entry.workgroup_size)
            }
            (None, Kind::Struct(..)) => {
                let members = self
                    .types
                    .fields(ty)
                    .iter()
                    .map(|it| self.argument(it.binding.as_ref(), it.ty, entry));
                Ok(Val::List(members.collect::<Result<_>>()?))
            }
            _ => bail!(Unimplemented, "an entry point's arguments must be built-in values"),
        }
    }

    fn built_in(&mut self, built_in: BuiltIn, size: [u32; 3]) -> Result<Val> {
        let b = &mut self.b;
        let (lanes, gangs) = (b.program.lanes as u32, b.program.gangs());
        let (gang, lane) = (b.input(Input::Gang), b.input(Input::Lane));
        let first = b.mul(gang, u64::from(lanes));
        let index = b.add(first, lane);
        let local = |b: &mut Builder, axis: usize| {
            let row = b.udiv(index, u64::from(size[..axis].iter().product::<u32>()));
            // Only idle lanes can pass the end of the last axis that is longer than one.
            let is_last = size[axis] > 1 && size[axis + 1..].iter().all(|length| *length == 1);
            if is_last { row } else { b.urem(row, u64::from(size[axis])) }
        };
        let scalar = |value| Ok(Val::new(value, Scalar::U32));
        let axes = [0, 1, 2];
        let vector = match built_in {
            BuiltIn::LocalInvocationIndex => return scalar(index),
            BuiltIn::SubgroupInvocationId => return scalar(lane),
            BuiltIn::SubgroupId => return scalar(gang),
            BuiltIn::SubgroupSize => return scalar(b.int(lanes)),
            BuiltIn::NumSubgroups => return scalar(b.int(gangs)),
            BuiltIn::LocalInvocationId => axes.map(|axis| local(b, axis)),
            BuiltIn::WorkGroupSize => size.map(|length| b.int(length)),
            BuiltIn::WorkGroupId => axes.map(|axis| b.input(Input::WorkgroupId(axis as u8))),
            BuiltIn::NumWorkGroups => axes.map(|axis| b.input(Input::WorkgroupCount(axis as u8))),
            BuiltIn::GlobalInvocationId => axes.map(|axis| {
                let workgroup = b.input(Input::WorkgroupId(axis as u8));
                let (first, local) = (b.mul(workgroup, u64::from(size[axis])), local(b, axis));
                b.add(first, local)
            }),
            other => {
                bail!(Unimplemented, "the built-in value {other:?} isn't supported on the CPU")
            }
        };
        Ok(Val::vector(vector, Scalar::U32))
    }

    /// Counts work that is about to be done, and refuses a kernel that takes too much.
    fn spend(&mut self, steps: usize) -> Result<()> {
        self.steps = self.steps.saturating_add(steps);
        ensure!(
            self.steps <= MAX_STEPS && self.b.size() <= MAX_SIZE,
            ResourceExhausted,
            "it is too large: with calls inlined and copies of arrays written out, the limit is \
             {MAX_SIZE} operations; use loops in place of repeated calls and whole-array copies"
        );
        Ok(())
    }

    /// Runs `work` one level deeper.
    fn deeper<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        ensure!(
            self.depth < MAX_DEPTH,
            ResourceExhausted,
            "its blocks, calls and types nest more than {MAX_DEPTH} deep"
        );
        self.spend(1)?;
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    /// Applies `each` to the corresponding scalars of `operands`. A scalar goes with every member
    /// of a list.
    fn zip(
        &mut self,
        operands: &[&Val],
        each: &mut impl FnMut(&mut Builder, &[Num]) -> Result<Num>,
    ) -> Result<Val> {
        let Some(list) = operands.iter().find(|operand| matches!(operand, Val::List(_))) else {
            let nums: smallvec::SmallVec<[Num; 4]> = operands.iter().map(|it| it.num()).collect();
            self.spend(1)?;
            return each(&mut self.b, &nums).map(Val::Num);
        };
        let items = (0..list.items().len()).map(|index| {
            let members = operands.iter().map(|it| it.items().get(index).unwrap_or(it));
            self.zip(&members.collect::<smallvec::SmallVec<[_; 4]>>(), each)
        });
        Ok(Val::List(items.collect::<Result<_>>()?))
    }
}
