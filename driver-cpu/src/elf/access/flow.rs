//! Follows addresses through a kernel's registers and stack, until nothing more changes.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::offset_of;
use std::rc::Rc;

use super::step::{Decoder, Exit, Operation, Place, Registers, Run, Step, each};
use crate::elf::abi::Dispatch;

/// What an address can be derived from. Each lower bit is a binding.
const TABLE: u64 = 1 << 61;
const DISPATCH: u64 = 1 << 62;
const STACK: u64 = 1 << 63;
const BINDINGS: u64 = TABLE - 1;

/// The slot that stands for every place on the stack whose offset isn't known.
const ANYWHERE: i64 = i64::MIN;
/// Where offsets go on from once the stack has been aligned, by an unknown distance.
const REALIGNED: i64 = 1 << 32;
/// A kernel may take this many steps for each one that is decoded, which bounds the time to load.
const PASSES: usize = 256;
const DEEPEST_CALL: usize = 16;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Value {
    origins: u64,
    /// How far it is from its one origin, if that is known and is not a binding.
    offset: Option<i64>,
}

impl Value {
    fn start_of(origin: u64) -> Self {
        Self { origins: origin, offset: Some(0) }
    }

    fn within(origins: u64) -> Self {
        Self { origins, offset: None }
    }

    fn plus(self, distance: i64) -> Self {
        Self { offset: self.offset.and_then(|it| it.checked_add(distance)), ..self }
    }

    fn or(self, other: Self) -> Self {
        if self == other { self } else { Self::within(self.origins | other.origins) }
    }
}

/// One is kept for each place that is jumped to, of which a kernel can have thousands.
#[derive(Clone, Default)]
struct State {
    /// The registers that have any origin.
    live: Registers,
    /// What those hold, in order.
    values: Vec<Value>,
    /// The 8-byte words on the stack that may hold an address, by offset.
    slots: Rc<BTreeMap<i64, Value>>,
}

impl State {
    /// Adds the states of another path, and says whether that changed anything.
    fn merge(&mut self, other: &Self) -> bool {
        let mut changed = false;
        let is_same = (self.live, &self.values) == (other.live, &other.values);
        for at in each(if is_same { 0 } else { self.live | other.live }) {
            let (own, theirs) = (self.get(at), other.get(at));
            if own.or(theirs) != own {
                self.set(1 << at, own.or(theirs));
                changed = true;
            }
        }
        if self.slots != other.slots {
            let slot = |state: &Self, at| state.slots.get(at).copied().unwrap_or_default();
            let own = self.slots.iter().map(|(at, it)| (*at, *it, it.or(slot(other, at))));
            let new = other.slots.iter().filter(|(at, _)| !self.slots.contains_key(at));
            let new = new.map(|(at, it)| (*at, Value::default(), Value::within(it.origins)));
            for (at, _, now) in Vec::from_iter(own.chain(new).filter(|it| it.1 != it.2)) {
                Rc::make_mut(&mut self.slots).insert(at, now);
                changed = true;
            }
        }
        changed
    }

    /// Where a register is among the values, or would be.
    fn rank(&self, register: usize) -> usize {
        (self.live & ((1 << register) - 1)).count_ones() as usize
    }

    fn get(&self, register: usize) -> Value {
        match self.live >> register & 1 {
            0 => Value::default(),
            _ => self.values[self.rank(register)],
        }
    }

    fn set(&mut self, registers: Registers, value: Value) {
        for at in each(registers & self.live) {
            self.values.remove(self.rank(at));
            self.live ^= 1 << at;
        }
        for at in each(if value.origins == 0 { 0 } else { registers }) {
            self.values.insert(self.rank(at), value);
            self.live ^= 1 << at;
        }
    }

    fn origins(&self, registers: Registers) -> u64 {
        each(registers & self.live).fold(0, |all, at| all | self.get(at).origins)
    }

    fn address(&self, place: Place) -> Value {
        match each(place.base).next() {
            Some(base) if place.index == 0 && place.size != 0 => {
                self.get(base).plus(place.displacement)
            }
            _ => Value::within(self.origins(place.base | place.index)),
        }
    }

    fn load(&self, place: Place, to_general: bool) -> Value {
        const ADDRESSES: i64 = offset_of!(Dispatch, addresses) as i64;
        let (address, size) = (self.address(place), place.size);
        match (address.origins, address.offset) {
            _ if (1..8).contains(&size) => Value::default(),
            (DISPATCH, Some(ADDRESSES)) if size == 8 => Value::start_of(TABLE),
            (DISPATCH, Some(at)) if at > ADDRESSES || at.saturating_add(size) <= ADDRESSES => {
                Value::default()
            }
            (TABLE, Some(at @ 0..480)) => {
                let words = at / 8..((at + size + 7) / 8).min(61);
                Value::within(words.fold(0, |all, binding| all | 1 << binding))
            }
            (STACK, Some(at)) => match self.slots.get(&at) {
                Some(&value) if size == 8 => value,
                _ => {
                    let words = self.slots.range(at.saturating_sub(7)..at.saturating_add(size));
                    Value::within(words.fold(0, |all, (_, it)| all | it.origins))
                }
            },
            (origins, _) => {
                let mut found = 0;
                if origins & DISPATCH != 0 {
                    found |= TABLE;
                }
                if origins & TABLE != 0 {
                    found |= BINDINGS;
                }
                // Vectors at such places are arrays of numbers.
                if origins & STACK != 0 && to_general {
                    found |= self.slots.values().fold(0, |all, it| all | it.origins);
                }
                Value::within(found)
            }
        }
    }

    /// Gives the bindings that the store may reach.
    fn store(&mut self, place: Place, value: Value, is_masked: bool) -> u64 {
        let address = self.address(place);
        match (address.origins, address.offset) {
            (STACK, Some(at)) if place.size >= 8 => {
                for word in (at..at.saturating_add(place.size - 7)).step_by(8) {
                    let old = self.slots.get(&word).copied();
                    let new = old.filter(|_| is_masked).map_or(value, |old| old.or(value));
                    match Some(new).filter(|it| it.origins != 0) {
                        same if same == old => None,
                        Some(new) => Rc::make_mut(&mut self.slots).insert(word, new),
                        None => Rc::make_mut(&mut self.slots).remove(&word),
                    };
                }
            }
            (origins, None) if origins & STACK != 0 && value.origins != 0 => {
                Rc::make_mut(&mut self.slots).entry(ANYWHERE).or_default().origins |= value.origins;
            }
            _ => {}
        }
        address.origins & BINDINGS
    }

    /// Gives the bindings that the step may write.
    fn apply<D: Decoder>(&mut self, step: &Step) -> u64 {
        if step.reads & self.live == 0 && step.load.is_none() && step.store.is_none() {
            self.set(step.writes | step.clears, Value::default());
            return 0;
        }
        let loaded = step.load.map(|place| self.load(place, step.writes & D::GENERAL != 0));
        let mut inputs = each(step.reads).map(|at| self.get(at)).chain(loaded);
        let result = match (step.operation, inputs.next(), inputs.next()) {
            (Operation::Add(distance), Some(only), None) => only.plus(distance),
            (Operation::AlignStack, Some(only), None) => only.plus(-REALIGNED),
            // The distance between two addresses in one binding leads nowhere.
            (Operation::Subtract, Some(one), Some(other))
                if one.origins == other.origins && one.origins.is_power_of_two() =>
            {
                Value::default()
            }
            (_, one, other) => {
                let all = one.into_iter().chain(other).chain(inputs);
                Value::within(all.fold(0, |all, it| all | it.origins))
            }
        };
        let written = step.store.map_or(0, |place| self.store(place, result, step.is_masked));
        self.move_stack::<D>(step.stack_change);
        self.set(step.writes, result);
        self.set(step.clears, Value::default());
        written
    }

    fn move_stack<D: Decoder>(&mut self, distance: i64) {
        if distance != 0 {
            self.set(1 << D::STACK_POINTER, self.get(D::STACK_POINTER).plus(distance));
        }
    }
}

/// Why a kernel can't be followed to its end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Obstacle {
    IndirectCall,
    /// An instruction that needs this feature, which the processor lacks.
    Lacks(&'static str),
    Other,
}

/// Analyses one kernel, and the functions that it calls.
pub(super) struct Analysis<D> {
    decoder: D,
    runs: BTreeMap<usize, Rc<Run>>,
    steps_left: usize,
    written: u64,
}

impl<D: Decoder> Analysis<D> {
    pub(super) fn new(decoder: D) -> Self {
        Self { decoder, runs: BTreeMap::new(), steps_left: 1 << 16, written: 0 }
    }

    /// A bit for each binding that the kernel at `entry` may write.
    pub(super) fn written(mut self, entry: usize, binding_count: usize) -> Result<u64, Obstacle> {
        let mut state = State::default();
        state.set(1 << D::STACK_POINTER, Value::start_of(STACK));
        state.set(1 << D::DISPATCH_ARGUMENT, Value::start_of(DISPATCH));
        self.function(entry, state, 0)?;
        let has_a_bit_for_each = binding_count <= BINDINGS.count_ones() as usize;
        has_a_bit_for_each.then_some(self.written).ok_or(Obstacle::Other)
    }

    /// The state in which it returns, if it does.
    fn function(
        &mut self,
        entry: usize,
        state: State,
        depth: usize,
    ) -> Result<Option<State>, Obstacle> {
        let (mut states, mut pending) = (BTreeMap::from([(entry, state)]), BTreeSet::from([entry]));
        let mut returned = None::<State>;
        while let Some(address) = pending.pop_first() {
            let ((run, first), mut state) = (self.run(address), states[&address].clone());
            // A function that the kernel calls may be one of several, chosen for the processor.
            if let Some(feature) = run.lacks.filter(|_| depth == 0) {
                return Err(Obstacle::Lacks(feature));
            }
            let steps = &run.steps[first..];
            self.steps_left =
                self.steps_left.checked_sub(steps.len() + 8).ok_or(Obstacle::Other)?;
            self.written |= steps.iter().fold(0, |all, step| all | state.apply::<D>(step));
            let next = match run.exit {
                Exit::Jump(target) => [Some(target), None],
                Exit::Branch(target, next) => [Some(target), Some(next)],
                Exit::Call { callee, next } => {
                    let top = state.get(D::STACK_POINTER);
                    let limit =
                        top.offset.filter(|_| depth < DEEPEST_CALL).ok_or(Obstacle::Other)?;
                    state.move_stack::<D>(-D::RETURN_ADDRESS_SIZE);
                    let Some(after) = self.function(callee, state, depth + 1)? else { continue };
                    state = after;
                    state.set(1 << D::STACK_POINTER, top);
                    Rc::make_mut(&mut state.slots).retain(|&at, _| at >= limit || at == ANYWHERE);
                    [Some(next), None]
                }
                Exit::Return => {
                    returned.get_or_insert_with(|| state.clone()).merge(&state);
                    continue;
                }
                Exit::Trap => continue,
                Exit::IndirectCall => return Err(Obstacle::IndirectCall),
                Exit::Unknown => return Err(Obstacle::Other),
            };
            for target in next.into_iter().flatten() {
                if states.get_mut(&target).is_none_or(|known| known.merge(&state)) {
                    states.entry(target).or_insert_with(|| state.clone());
                    pending.insert(target);
                }
            }
        }
        Ok(returned)
    }

    /// A run that has the instruction at `address`, and its place there. A loop's head is usually
    /// in the run that leads into the loop.
    fn run(&mut self, address: usize) -> (Rc<Run>, usize) {
        if let Some((_, run)) = self.runs.range(..=address).next_back()
            && let Ok(first) = run.starts.binary_search(&address)
        {
            return (run.clone(), first);
        }
        let run = Rc::new(self.decoder.run(address));
        self.steps_left += PASSES * (run.steps.len() + 8);
        self.runs.insert(address, run.clone());
        (run, 0)
    }
}
