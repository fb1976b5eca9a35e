//! A frame's registers, and how values move in and out of them.

use std::mem;

use crate::interrupt::Interrupts;
use crate::isa::{Instruction, Slot, SlotKind};
use crate::scalar::Scalar;
use crate::{Call, Ref, Value};

pub(super) struct Registers<'a> {
    pub words: &'a mut [u32],
    pub refs: &'a mut [Ref],
}

impl Registers<'_> {
    /// The number in the register that part `at` of an instruction names.
    #[inline(always)]
    pub fn get<T: Scalar>(&self, instruction: &Instruction, at: usize) -> T {
        T::load(self.words, instruction.parts[at])
    }

    #[inline(always)]
    pub fn set<T: Scalar>(&mut self, instruction: &Instruction, at: usize, value: T) {
        value.store(self.words, instruction.parts[at]);
    }

    #[inline]
    pub fn peek(&self, slot: Slot) -> &Ref {
        &self.refs[usize::from(slot.index)]
    }

    /// The ref in `slot`, which is emptied if this use moves it.
    #[inline]
    pub fn take(&mut self, slot: Slot) -> Ref {
        let register = &mut self.refs[usize::from(slot.index)];
        if slot.moves { mem::take(register) } else { register.clone() }
    }

    #[inline]
    pub fn put(&mut self, slot: Slot, reference: Ref) {
        self.refs[usize::from(slot.index)] = reference;
    }

    /// Empties those of `slots` that are moved.
    #[inline]
    pub fn release_moved(&mut self, slots: &[Slot]) {
        for &slot in slots.iter().filter(|slot| slot.moves) {
            self.put(slot, Ref::NULL);
        }
    }

    pub fn take_value(&mut self, slot: Slot) -> Value {
        match slot.kind {
            SlotKind::I32 => Value::I32(Scalar::load(self.words, slot.index)),
            SlotKind::I64 => Value::I64(Scalar::load(self.words, slot.index)),
            SlotKind::F32 => Value::F32(Scalar::load(self.words, slot.index)),
            SlotKind::F64 => Value::F64(Scalar::load(self.words, slot.index)),
            SlotKind::Ref => Value::Ref(self.take(slot)),
            SlotKind::Count => Value::I32(slot.index.into()),
        }
    }

    /// Stores a value that has the slot's type.
    #[inline]
    pub fn set_value(&mut self, slot: Slot, value: Value) {
        match value {
            _ if slot.kind == SlotKind::Count => {}
            Value::I32(number) => number.store(self.words, slot.index),
            Value::I64(number) => number.store(self.words, slot.index),
            Value::F32(number) => number.store(self.words, slot.index),
            Value::F64(number) => number.store(self.words, slot.index),
            Value::Ref(reference) => self.put(slot, reference),
        }
    }

    /// Passes arguments or results to another frame. The two lists have the same types.
    #[inline]
    pub fn send(&mut self, sources: &[Slot], to: &mut Registers<'_>, destinations: &[Slot]) {
        for (&source, &destination) in sources.iter().zip(destinations) {
            let (from, at) = (source.index, destination.index);
            match source.kind {
                SlotKind::Ref => to.put(destination, self.take(source)),
                SlotKind::I64 | SlotKind::F64 => u64::load(self.words, from).store(to.words, at),
                _ => u32::load(self.words, from).store(to.words, at),
            }
        }
    }

    /// Lends the registers in `slots` to a native function.
    #[inline]
    pub fn call<'a>(
        &'a self,
        slots: &'a [Slot],
        results: &'a mut Vec<Value>,
        interrupts: &'a Interrupts,
    ) -> Call<'a> {
        Call {
            slots: slots.iter(),
            words: self.words,
            refs: self.refs,
            results,
            interrupts,
            misread: false,
        }
    }
}
