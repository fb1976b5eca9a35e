//! Variables and pointers: where each lives, and how it is read and written.

use std::rc::Rc;

use halvik_base::{Result, bail, ensure};
use naga::{AddressSpace, AtomicFunction, Handle, Scalar, ScalarKind};

use super::arithmetic::{from_bits, to_bits};
use super::types::{Kind, Member, held_as};
use super::{Lowering, Num, Val};
use crate::builder::Builder;
use crate::ir::{Access, AtomicOp, Def, Input, Op, Region, Scalars, Stmt, Ty, Value};

/// The most scalars of a variable that is held as values.
const MAX_SLOTS: u32 = 128;
/// The most members of a value that are searched, not looked up, for an index known at run time.
const MAX_SEARCHED: usize = 4;
/// The most memory of a workgroup's variables, and that of all its invocations' variables.
const MAX_MEMORY: u64 = 16 << 20;

/// A declaration, by its address in the module.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Variable(usize);

impl Variable {
    pub fn of<T>(declaration: &T) -> Self {
        Self(std::ptr::from_ref(declaration).addr())
    }
}

#[derive(Clone)]
enum Root {
    /// Values in [`Lowering::slots`]. The offset is a slot, one of `candidates`.
    Slots { variable: Variable, first: usize, count: usize, candidates: Vec<u32> },
    /// Memory in which each scalar takes `width` bytes a lane. The offset counts scalars.
    Interleaved { region: Region, width: u32 },
    /// Memory laid out as the source says. The offset counts bytes.
    Declared(Region),
}

/// What a pointer points to.
#[derive(Clone)]
pub struct Place {
    root: Root,
    kind: Kind,
    offset: Value,
}

impl Place {
    /// The slots of the variable that it is a part of.
    pub fn slots(&self) -> std::ops::Range<usize> {
        match self.root {
            Root::Slots { first, count, .. } => first..first + count,
            _ => 0..0,
        }
    }
}

impl Val {
    pub fn place(&self) -> &Place {
        match self {
            Self::Place(place) => place,
            _ => unreachable!("the validator admits only a pointer here"),
        }
    }
}

impl From<Place> for Val {
    fn from(place: Place) -> Self {
        Self::Place(Rc::new(place))
    }
}

/// Takes `bytes` more of a memory of which there are `copies`, and returns where they start.
fn reserve(used: &mut u32, bytes: u64, copies: u32, what: &str) -> Result<u32> {
    let end = u64::from(*used) + bytes.next_multiple_of(64);
    let total = end * u64::from(copies);
    ensure!(
        total <= MAX_MEMORY,
        ResourceExhausted,
        "its {what} variables take at least {total} bytes a workgroup; the limit is {MAX_MEMORY}"
    );
    Ok(std::mem::replace(used, end as u32))
}

impl Lowering<'_> {
    pub(super) fn global(
        &mut self,
        handle: Handle<naga::GlobalVariable>,
        global: &naga::GlobalVariable,
    ) -> Result<()> {
        let kind = self.types.kind(global.ty)?;
        let region = match (global.space, &global.binding) {
            (AddressSpace::Private, _) => {
                let initial = global.init.map(|init| self.constant(init)).transpose()?;
                let variable = self.declare(Variable::of(global), kind, initial)?;
                self.globals.insert(handle, variable);
                return Ok(());
            }
            (AddressSpace::WorkGroup, _) => {
                let bytes = self.module.types[global.ty].inner.try_size(self.module.to_ctx());
                let bytes = bytes.unwrap_or(u32::MAX);
                let used = &mut self.b.program.workgroup_bytes;
                Region::Workgroup { start: reserve(used, bytes.into(), 1, "workgroup")?, bytes }
            }
            (AddressSpace::Immediate, _) => Region::Constants,
            (AddressSpace::Uniform | AddressSpace::Storage { .. }, Some(binding)) => {
                let naga::ResourceBinding { group, binding: slot } = *binding;
                ensure!(
                    group == 0 && slot <= u16::MAX.into(),
                    InvalidArgument,
                    "a buffer is at @group({group}) @binding({slot}); buffers must be numbered \
                     from 0 in group 0"
                );
                let count = &mut self.b.program.binding_count;
                *count = (*count).max(slot as usize + 1);
                Region::Binding { slot, fixed: global.space == AddressSpace::Uniform }
            }
            (space, _) => bail!(Unimplemented, "{space:?} variables aren't supported on the CPU"),
        };
        let place = Place { root: Root::Declared(region), kind, offset: self.b.int(0) };
        self.globals.insert(handle, place.into());
        Ok(())
    }

    /// A variable that the kernel points at but never reads or writes.
    pub(super) fn unused_global(&mut self, handle: Handle<naga::GlobalVariable>) -> Result<Val> {
        let kind = self.types.kind(self.module.global_variables[handle].ty)?;
        let root = Root::Declared(Region::Workgroup { start: 0, bytes: 0 });
        Ok(Place { root, kind, offset: self.b.int(0) }.into())
    }

    /// Makes a variable of each invocation's own, which starts as `initial` or as zero.
    pub(super) fn declare(
        &mut self,
        variable: Variable,
        kind: Kind,
        initial: Option<Val>,
    ) -> Result<Val> {
        let census = self.types.census(kind);
        if census.count <= MAX_SLOTS && !self.in_memory.contains(&variable) {
            let (first, count) = (self.slots.len(), census.count as usize);
            let initial = initial.map_or_else(|| self.zero(kind), Ok)?;
            self.slots.extend(initial.values());
            let root = Root::Slots { variable, first, count, candidates: vec![first as u32] };
            return Ok(Place { root, kind, offset: self.b.int(first as u32) }.into());
        }
        let place = self.interleaved(kind, census.count, census.has_64_bits)?;
        match initial {
            Some(initial) => self.store(&place, &initial)?,
            None => self.clear(&place)?,
        }
        Ok(place.into())
    }

    fn interleaved(&mut self, kind: Kind, scalars: u32, has_64_bits: bool) -> Result<Place> {
        let program = &mut self.b.program;
        let (width, gangs) = (if has_64_bits { 8 } else { 4 }, program.gangs());
        let bytes = u64::from(scalars) * u64::from(width) * program.lanes as u64;
        let start = reserve(&mut program.gang_bytes, bytes, gangs, "function and private")?;
        let root = Root::Interleaved { region: Region::Gang { start, bytes: bytes as u32 }, width };
        Ok(Place { root, kind, offset: self.b.int(0) })
    }

    /// Stores zero, with a loop if the place is in an invocation's memory.
    pub(super) fn clear(&mut self, place: &Place) -> Result<()> {
        let Root::Interleaved { width, .. } = place.root else {
            let zero = self.zero(place.kind)?;
            return self.store(place, &zero);
        };
        let scalar = Scalar { kind: ScalarKind::Uint, width: width as u8 };
        let zero = Val::new(self.b.bits(held_as(scalar), 0), scalar);
        self.count_to(self.types.census(place.kind).count, |this, index| {
            let offset = this.b.add(place.offset, index);
            this.store(
                &Place { root: place.root.clone(), kind: Kind::Scalar(scalar), offset },
                &zero,
            )
        })
    }

    pub(super) fn zero(&mut self, kind: Kind) -> Result<Val> {
        if let Kind::Scalar(scalar) | Kind::Atomic(scalar) = kind {
            return Ok(Val::new(self.b.bits(held_as(scalar), 0), scalar));
        }
        let members = (0..kind.member_count())
            .map(|index| self.deeper(|this| this.zero(this.types.member(kind, index)?.kind)));
        Ok(Val::List(members.collect::<Result<_>>()?))
    }

    /// The place `times` strides in, where `member` starts one stride in.
    fn step(&mut self, place: &Place, member: Member, times: Value) -> Place {
        let mut root = place.root.clone();
        let stride = if let Root::Declared(_) = root { member.bytes } else { member.scalars };
        if let Root::Slots { variable, candidates, .. } = &mut root {
            let choices = match (self.b.program.constant(times), place.kind) {
                (Some(times), _) => times as u32..(times as u32).saturating_add(1),
                (None, Kind::Array { .. }) => {
                    self.in_memory.insert(*variable);
                    0..1
                }
                (None, kind) => 0..kind.member_count(),
            };
            let moved = |slot: u32| choices.clone().map(move |choice| slot + choice * stride);
            *candidates = candidates.iter().copied().flat_map(moved).collect();
        }
        let distance = self.b.mul(times, u64::from(stride));
        Place { root, kind: member.kind, offset: self.b.add(place.offset, distance) }
    }

    fn field(&mut self, place: &Place, index: u32) -> Result<Place> {
        let (member, once) = (self.types.member(place.kind, index)?, self.b.int(1));
        Ok(self.step(place, member, once))
    }

    /// A member of a value or of what a pointer points to, by a number from the source text.
    pub(super) fn member(&mut self, base: &Val, index: u32) -> Result<Val> {
        match base {
            Val::Place(place) if matches!(place.kind, Kind::Struct(..)) => {
                Ok(self.field(place, index)?.into())
            }
            _ => {
                let index = Num { value: self.b.int(index), scalar: Scalar::U32 };
                self.element(base, index)
            }
        }
    }

    /// An element of a value or of what a pointer points to.
    pub(super) fn element(&mut self, base: &Val, index: Num) -> Result<Val> {
        let mut index = index.value;
        if self.b.ty(index) == Ty::I64 {
            let limited = self.b.umin(index, u64::from(u32::MAX));
            index = self.b.convert(Op::Narrow, limited, Ty::I32);
        }
        let constant = self.b.program.constant(index);
        if let Val::Place(place) = base {
            if let (Root::Slots { .. }, Some(_)) = (&place.root, constant) {
                index = self.b.umin(index, u64::from(place.kind.member_count() - 1));
            }
            let member = self.types.member(place.kind, 1)?;
            return Ok(self.step(place, member, index).into());
        }
        let items = base.items();
        if let Some(index) = constant {
            return Ok(items[(index as usize).min(items.len() - 1)].clone());
        }
        if items.len() > MAX_SEARCHED {
            return self.look_up(base, index);
        }
        let mut found = items[0].clone();
        for (position, item) in items.iter().enumerate().skip(1) {
            let here = self.b.eq(index, position as u64);
            found = self.zip(&[item, &found], &mut |b, nums| {
                Ok(Num { value: b.select(here, nums[0].value, nums[1].value), ..nums[0] })
            })?;
        }
        Ok(found)
    }

    /// Puts an array in memory and reads one element back.
    fn look_up(&mut self, array: &Val, index: Value) -> Result<Val> {
        let values = array.values();
        self.spend(values.len())?;
        let first = self.b.mul(index, (values.len() / array.items().len()) as u64);
        let has_64_bits = values.iter().any(|value| self.b.ty(*value).bytes() == 8);
        let width = if has_64_bits { 8 } else { 4 };
        let program = &mut self.b.program;
        let constants = values.iter().map(|value| program.constant(*value));
        let region = if let Some(constants) = constants.collect::<Option<Vec<_>>>() {
            let bytes =
                constants.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(width));
            let bytes: Vec<u8> = bytes.collect();
            let start = program.tables.len().saturating_sub(bytes.len());
            // Repeated look-ups in one table share it.
            if program.tables[start..] != bytes {
                program.tables.extend(&bytes);
            }
            let start = program.tables.len() - bytes.len();
            Region::Table { start: start as u32, bytes: bytes.len() as u32 }
        } else {
            let place =
                self.interleaved(Kind::Scalar(Scalar::U32), values.len() as u32, has_64_bits)?;
            let Root::Interleaved { region, .. } = place.root else { unreachable!() };
            for (position, value) in values.iter().enumerate() {
                let (position, ty) = (self.b.int(position as u32), self.b.ty(*value));
                let access = word(&mut self.b, region, width as u32, position, ty);
                self.b.push(Stmt::Store { access, values: [*value][..].into() });
            }
            region
        };
        let mut position = 0;
        self.zip(&[&array.items()[0]], &mut |b, nums| {
            let (at, ty) = (b.add(first, position), held_as(nums[0].scalar));
            position += 1;
            let access = word(b, region, width as u32, at, ty);
            Ok(Num { value: read_word(b, access, nums[0].scalar), ..nums[0] })
        })
    }

    pub(super) fn array_length(&mut self, place: &Place) -> Val {
        let (Root::Declared(region), Kind::Array { stride, .. }) = (&place.root, place.kind) else {
            unreachable!("only a buffer holds a runtime-sized array");
        };
        let bytes = self.b.input(Input::Length(*region));
        let bytes = self.b.umax(bytes, place.offset);
        let bytes = self.b.sub(bytes, place.offset);
        Val::new(self.b.udiv(bytes, u64::from(stride)), Scalar::U32)
    }

    pub(super) fn load(&mut self, place: &Place) -> Result<Val> {
        self.spend(1)?;
        match (&place.root, place.kind) {
            (Root::Declared(region), Kind::Atomic(scalar)) if region.is_shared() => {
                let unused = Num { value: self.b.bits(held_as(scalar), 0), scalar };
                Ok(Val::new(self.atomic_op(place, AtomicOp::Load, unused), scalar))
            }
            (Root::Declared(region), Kind::Scalar(scalar) | Kind::Atomic(scalar)) => {
                Ok(Val::new(self.read(*region, place.offset, scalar, 1)[0], scalar))
            }
            (Root::Declared(region), Kind::Vector(size, scalar)) => {
                Ok(Val::vector(self.read(*region, place.offset, scalar, size), scalar))
            }
            (Root::Interleaved { region, width }, Kind::Scalar(scalar)) => {
                let access = word(&mut self.b, *region, *width, place.offset, held_as(scalar));
                Ok(Val::new(read_word(&mut self.b, access, scalar), scalar))
            }
            (Root::Slots { candidates, .. }, Kind::Scalar(scalar)) => {
                let mut value = self.slots[candidates[0] as usize];
                for slot in &candidates[1..] {
                    let here = self.b.eq(place.offset, u64::from(*slot));
                    value = self.b.select(here, self.slots[*slot as usize], value);
                }
                Ok(Val::new(value, scalar))
            }
            (_, kind) => {
                let members = (0..kind.member_count()).map(|index| {
                    let member = self.field(place, index)?;
                    self.deeper(|this| this.load(&member))
                });
                Ok(Val::List(members.collect::<Result<_>>()?))
            }
        }
    }

    fn read(&mut self, region: Region, offset: Value, scalar: Scalar, count: u32) -> Scalars {
        let is_narrow = scalar.width < 4;
        let ty = if is_narrow { Ty::I32 } else { held_as(scalar) };
        let results: Scalars = (0..count).map(|_| self.b.fresh(Def::Effect, ty)).collect();
        let access = self.b.access(region, offset, scalar.width.into(), count);
        self.b.push(Stmt::Load { access, results: results.clone() });
        results.into_iter().map(|bits| from_bits(&mut self.b, bits, scalar)).collect()
    }

    pub(super) fn store(&mut self, place: &Place, val: &Val) -> Result<()> {
        self.spend(1)?;
        match (&place.root, place.kind) {
            (Root::Declared(region), Kind::Scalar(it) | Kind::Atomic(it) | Kind::Vector(_, it)) => {
                let values = val.items().iter().map(Val::num);
                let values = values
                    .map(|num| if it.width < 4 { to_bits(&mut self.b, num) } else { num.value });
                let values: Scalars = values.collect();
                let access =
                    self.b.access(*region, place.offset, it.width.into(), values.len() as u32);
                self.b.push(Stmt::Store { access, values });
            }
            (Root::Interleaved { region, width }, Kind::Scalar(scalar)) => {
                let access = word(&mut self.b, *region, *width, place.offset, held_as(scalar));
                self.b.push(Stmt::Store { access, values: [val.num().value][..].into() });
            }
            (Root::Slots { candidates, .. }, Kind::Scalar(_)) => {
                for slot in candidates {
                    let here = self.b.eq(place.offset, u64::from(*slot));
                    let slot = &mut self.slots[*slot as usize];
                    *slot = self.b.select(here, val.num().value, *slot);
                }
            }
            _ => {
                for (index, item) in val.items().iter().enumerate() {
                    let member = self.field(place, index as u32)?;
                    self.deeper(|this| this.store(&member, item))?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn atomic(
        &mut self,
        place: &Place,
        fun: AtomicFunction,
        mut operand: Num,
    ) -> Result<Val> {
        let by_kind = |signed, unsigned| match operand.scalar.kind {
            ScalarKind::Sint => AtomicOp::Update(signed),
            _ => AtomicOp::Update(unsigned),
        };
        let is_float = operand.scalar.kind == ScalarKind::Float;
        let op = match fun {
            AtomicFunction::Exchange { compare: None } => AtomicOp::Exchange,
            AtomicFunction::Add if is_float => AtomicOp::Update(Op::FAdd),
            AtomicFunction::Subtract if is_float => {
                operand.value = self.b.fneg(operand.value);
                AtomicOp::Update(Op::FAdd)
            }
            _ if is_float => {
                bail!(Unimplemented, "atomic {fun:?} of floats isn't supported on the CPU")
            }
            AtomicFunction::Add => AtomicOp::Update(Op::Add),
            AtomicFunction::Subtract => {
                operand.value = self.b.sub(0, operand.value);
                AtomicOp::Update(Op::Add)
            }
            AtomicFunction::And => AtomicOp::Update(Op::And),
            AtomicFunction::InclusiveOr => AtomicOp::Update(Op::Or),
            AtomicFunction::ExclusiveOr => AtomicOp::Update(Op::Xor),
            AtomicFunction::Min => by_kind(Op::SMin, Op::UMin),
            AtomicFunction::Max => by_kind(Op::SMax, Op::UMax),
            AtomicFunction::Exchange { compare: Some(expected) } => {
                let expected = self.expression(expected)?.num().value;
                let old = self.atomic_op(place, AtomicOp::CompareExchange(expected), operand);
                let exchanged = Val::new(self.b.eq(old, expected), Scalar::BOOL);
                return Ok(Val::List([Val::new(old, operand.scalar), exchanged].into()));
            }
        };
        Ok(Val::new(self.atomic_op(place, op, operand), operand.scalar))
    }

    fn atomic_op(&mut self, place: &Place, op: AtomicOp, operand: Num) -> Value {
        let Root::Declared(region) = place.root else {
            unreachable!("atomics are in buffers or workgroup memory");
        };
        let access = Access { region, offset: place.offset, width: operand.scalar.width.into() };
        let operand = self.b.float_bits(operand.value);
        let result = self.b.fresh(Def::Effect, self.b.ty(operand));
        self.b.push(Stmt::Atomic { access, op, operand, result });
        match place.kind {
            Kind::Atomic(scalar) => from_bits(&mut self.b, result, scalar),
            _ => result,
        }
    }
}

/// The scalar at `position` of a table or of an invocation's own memory.
fn word(b: &mut Builder, region: Region, width: u32, position: Value, ty: Ty) -> Access {
    let mut index = position;
    if let Region::Gang { .. } = region {
        let (row, lane) = (b.mul(position, b.program.lanes as u64), b.input(Input::Lane));
        index = b.add(row, lane);
    }
    let offset = b.mul(index, u64::from(width));
    b.access(region, offset, ty.bytes(), 1)
}

fn read_word(b: &mut Builder, access: Access, scalar: Scalar) -> Value {
    let value = b.fresh(Def::Effect, held_as(scalar));
    b.push(Stmt::Load { access, results: [value][..].into() });
    // An index out of range can find a number where a boolean was meant.
    if scalar == Scalar::BOOL { from_bits(b, value, scalar) } else { value }
}
