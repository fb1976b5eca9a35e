//! The operations on globals, refs, lists and buffers.

use std::mem;

use halvik_base::{Result, bail, error};
use siphasher::sip::SipHasher24;

use super::arithmetic;
use super::control::Activation;
use crate::isa::{Instruction, Op, Slot};
use crate::module::Program;
use crate::object::Type;
use crate::scalar::Scalar;
use crate::{Buffer, List, Ref, Value, Word};

/// `vm.buffer.hash` is SipHash-2-4 with the bytes 0 to 15 as its key.
const HASH_KEY: [u8; 16] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

/// One module's globals in one context.
pub(crate) struct Globals {
    bytes: Vec<u8>,
    refs: Vec<Ref>,
}

impl Globals {
    pub fn new(program: &Program) -> Self {
        Self { bytes: vec![0; program.global_bytes], refs: vec![Ref::NULL; program.global_refs] }
    }

    pub fn values(&self) -> (&[u8], &[Ref]) {
        (&self.bytes, &self.refs)
    }

    #[inline]
    fn number<const N: usize>(&mut self, offset: u32) -> Result<&mut [u8; N]> {
        let size = self.bytes.len();
        self.bytes.get_mut(offset as usize..).and_then(<[u8]>::first_chunk_mut).ok_or_else(|| {
            error!(
                OutOfRange,
                "{N} bytes at offset {offset} are outside the module's {size} bytes of globals"
            )
        })
    }

    #[inline]
    fn reference(&mut self, index: u32) -> Result<&mut Ref> {
        let count = self.refs.len();
        let global = self.refs.get_mut(index as usize);
        global
            .ok_or_else(|| error!(OutOfRange, "ref global {index} is outside the module's {count}"))
    }
}

impl<'code> Activation<'_, 'code> {
    /// Runs an operation that is not control flow.
    #[inline(always)]
    pub(super) fn execute_memory(&mut self, i: &Instruction) -> Result<()> {
        use Op::*;
        let (r, globals) = (&mut self.registers, &mut *self.globals);
        match i.op {
            GlobalLoadI32 | GlobalLoadF32 => {
                r.set(i, 2, u32::from_le_bytes(*globals.number(i.u32(0))?))
            }
            GlobalLoadI64 | GlobalLoadF64 => {
                r.set(i, 2, u64::from_le_bytes(*globals.number(i.u32(0))?))
            }
            GlobalStoreI32 | GlobalStoreF32 => {
                *globals.number(i.u32(0))? = r.get::<u32>(i, 2).to_le_bytes()
            }
            GlobalStoreI64 | GlobalStoreF64 => {
                *globals.number(i.u32(0))? = r.get::<u64>(i, 2).to_le_bytes()
            }
            GlobalLoadIndirectI32 | GlobalLoadIndirectF32 => {
                r.set(i, 1, u32::from_le_bytes(*globals.number(r.get(i, 0))?))
            }
            GlobalLoadIndirectI64 | GlobalLoadIndirectF64 => {
                r.set(i, 1, u64::from_le_bytes(*globals.number(r.get(i, 0))?))
            }
            GlobalStoreIndirectI32 | GlobalStoreIndirectF32 => {
                *globals.number(r.get(i, 0))? = r.get::<u32>(i, 1).to_le_bytes()
            }
            GlobalStoreIndirectI64 | GlobalStoreIndirectF64 => {
                *globals.number(r.get(i, 0))? = r.get::<u64>(i, 1).to_le_bytes()
            }
            GlobalLoadRef => self.load_global(i.u32(0), self.type_at(i, 2), i.reference(3))?,
            GlobalStoreRef => self.store_global(i.u32(0), self.type_at(i, 2), i.reference(3))?,
            GlobalLoadIndirectRef => {
                self.load_global(self.registers.get(i, 0), self.type_at(i, 1), i.reference(2))?
            }
            GlobalStoreIndirectRef => {
                self.store_global(self.registers.get(i, 0), self.type_at(i, 1), i.reference(2))?
            }

            ConstRefZero => r.put(i.reference(0), Ref::NULL),
            ConstRefRodata => r.put(i.reference(2), self.program.constants[i.index(0)].clone()),
            DiscardRefs => {
                self.body.run(i.index(0)).iter().for_each(|&slot| r.put(slot, Ref::NULL))
            }
            AssignRef => self.choose(i.reference(0), &[], &Type::Any, i.reference(1))?,
            CastAnyRef => self.choose(i.reference(0), &[], self.type_at(i, 1), i.reference(2))?,
            SelectRef => {
                let both = [i.reference(2), i.reference(3)];
                let chosen = both[usize::from(!r.get::<bool>(i, 0))];
                self.choose(chosen, &both, self.type_at(i, 1), i.reference(4))?;
            }
            SwitchRef => {
                let chosen = self.case(i, 3).unwrap_or(i.reference(2));
                self.choose(chosen, &[], self.type_at(i, 1), i.reference(5))?;
            }
            SwitchI32 | SwitchF32 => self.switch::<u32>(i),
            SwitchI64 | SwitchF64 => self.switch::<u64>(i),
            CmpEqRef => r.set(i, 2, r.peek(i.reference(0)) == r.peek(i.reference(1))),
            CmpNeRef => r.set(i, 2, r.peek(i.reference(0)) != r.peek(i.reference(1))),
            CmpNzRef => r.set(i, 1, !r.peek(i.reference(0)).is_null()),

            ListAlloc => {
                let list = List::of(self.type_at(i, 0).clone());
                list.reserve(self.index(i, 1))?;
                self.registers.put(i.reference(2), list.into());
            }
            ListReserve => self.list(i)?.reserve(self.index(i, 1))?,
            ListResize => {
                // As for a whole buffer: a run of these can take minutes, with no loop in it.
                self.interrupts.check()?;
                self.list(i)?.resize(self.index(i, 1))?;
            }
            ListSize => {
                let length = self.list(i)?.len() as u32;
                self.registers.set(i, 1, length);
            }
            ListGetI32 => self.get_number(i, &Type::Integer { bits: 32 })?,
            ListGetI64 => self.get_number(i, &Type::Integer { bits: 64 })?,
            ListGetF32 => self.get_number(i, &Type::F32)?,
            ListGetF64 => self.get_number(i, &Type::F64)?,
            ListGetRef => self.get_reference(i)?,
            ListSetI32 => self.set_number::<i32>(i)?,
            ListSetI64 => self.set_number::<i64>(i)?,
            ListSetF32 => self.set_number::<f32>(i)?,
            ListSetF64 => self.set_number::<f64>(i)?,
            ListSetRef => {
                let element = self.registers.peek(i.reference(2)).clone();
                self.list(i)?.set(self.index(i, 1), element)?;
                self.registers.release_moved(&[i.reference(2)]);
            }

            BufferAlloc | BufferClone | BufferLength | BufferCopy | BufferCompare | BufferHash => {
                self.whole_buffer(i)?
            }
            BufferLoadI8U => self.load(i, |it: u8| u32::from(it))?,
            BufferLoadI8S => self.load(i, |it: u8| i32::from(it as i8))?,
            BufferLoadI16U => self.load(i, |it: u16| u32::from(it))?,
            BufferLoadI16S => self.load(i, |it: u16| i32::from(it as i16))?,
            BufferLoadI32 | BufferLoadF32 => self.load(i, |it: u32| it)?,
            BufferLoadI64 | BufferLoadF64 => self.load(i, |it: u64| it)?,
            BufferStoreI8 => self.store(i, |it: u32| it as u8)?,
            BufferStoreI16 => self.store(i, |it: u32| it as u16)?,
            BufferStoreI32 | BufferStoreF32 => self.store(i, |it: u32| it)?,
            BufferStoreI64 | BufferStoreF64 => self.store(i, |it: u64| it)?,
            BufferFillI8 => self.fill(i, |it: u32| it as u8)?,
            BufferFillI16 => self.fill(i, |it: u32| it as u16)?,
            BufferFillI32 | BufferFillF32 => self.fill(i, |it: u32| it)?,
            BufferFillI64 | BufferFillF64 => self.fill(i, |it: u64| it)?,

            _ => arithmetic::choose(i.op, self.threaded.is_some(), (&mut *r, i))
                .ok_or_else(|| r.failure(i))?,
        }
        Ok(())
    }

    #[inline]
    fn type_at(&self, i: &Instruction, at: usize) -> &'code Type {
        &self.program.types[usize::from(i.parts[at])]
    }

    fn index(&self, i: &Instruction, at: usize) -> usize {
        self.registers.get::<u32>(i, at) as usize
    }

    /// The move bit on the result of a load empties the place that it came from.
    #[inline]
    fn load_global(&mut self, index: u32, expected: &Type, result: Slot) -> Result<()> {
        let global = self.globals.reference(index)?;
        expected.check(global)?;
        self.registers.put(result, if result.moves { mem::take(global) } else { global.clone() });
        Ok(())
    }

    fn store_global(&mut self, index: u32, expected: &Type, source: Slot) -> Result<()> {
        let global = self.globals.reference(index)?;
        expected.check(self.registers.peek(source))?;
        *global = self.registers.take(source);
        Ok(())
    }

    /// Assigns `chosen` to `result`, and ends the `candidates` for which this was the last use.
    fn choose(
        &mut self,
        chosen: Slot,
        candidates: &[Slot],
        expected: &Type,
        result: Slot,
    ) -> Result<()> {
        expected.check(self.registers.peek(chosen))?;
        let reference = self.registers.take(chosen);
        self.registers.release_moved(candidates);
        self.registers.put(result, reference);
        Ok(())
    }

    /// The register that a switch picks from its list at part `at`.
    fn case(&self, i: &Instruction, at: usize) -> Option<Slot> {
        self.body.run(i.index(at)).get(self.index(i, 0)).copied()
    }

    fn switch<T: Scalar>(&mut self, i: &Instruction) {
        let register = self.case(i, 2).map_or(i.parts[1], |slot| slot.index);
        self.registers.set(i, 4, T::load(self.registers.words, register));
    }

    fn list(&self, i: &Instruction) -> Result<&List> {
        self.registers.peek(i.reference(0)).get()
    }

    fn get_number(&mut self, i: &Instruction, wanted: &Type) -> Result<()> {
        let value = self.list(i)?.number(self.index(i, 1), wanted)?;
        self.registers.set_value(
            Slot { kind: value.value_type().into(), moves: false, index: i.parts[2] },
            value,
        );
        Ok(())
    }

    fn set_number<T: Scalar + Into<Value>>(&self, i: &Instruction) -> Result<()> {
        self.list(i)?.set(self.index(i, 1), self.registers.get::<T>(i, 2))
    }

    fn get_reference(&mut self, i: &Instruction) -> Result<()> {
        let (list, index, result) = (self.list(i)?, self.index(i, 1), i.reference(3));
        let reference = match list.get(index)? {
            Value::Ref(reference) => reference,
            other => bail!(
                FailedPrecondition,
                "expected a ref at index {index} of a vm.list, found an {}",
                other.value_type()
            ),
        };
        if result.moves {
            list.set(index, Ref::NULL)?;
        }
        // An object of another type reads as null, which is how a program asks for its type.
        self.registers
            .put(result, if self.type_at(i, 2).admits(&reference) { reference } else { Ref::NULL });
        Ok(())
    }

    #[inline(always)]
    fn buffer(&self, i: &Instruction, at: usize) -> Result<&Buffer> {
        self.registers.peek(i.reference(at)).get()
    }

    /// The operations that count in bytes. Programs can't see addresses, so alignment is ignored.
    fn whole_buffer(&mut self, i: &Instruction) -> Result<()> {
        self.interrupts.check()?;
        let number = |at| self.registers.get::<u64>(i, at);
        let allocate = if self.threaded.is_some() { Buffer::unlocked } else { Buffer::zeroed };
        if i.op == Op::BufferAlloc {
            let buffer = allocate(number(0))?;
            self.registers.put(i.reference(2), buffer.into());
            return Ok(());
        }
        let buffer = self.buffer(i, 0)?;
        match i.op {
            Op::BufferClone => {
                buffer.range(number(1), number(2))?;
                let clone = allocate(number(2))?;
                buffer.copy_to(number(1), &clone, 0, number(2))?;
                self.registers.put(i.reference(4), clone.into());
            }
            Op::BufferCopy => {
                buffer.copy_to(number(1), self.buffer(i, 2)?, number(3), number(4))?
            }
            Op::BufferCompare => {
                let other = self.buffer(i, 2)?;
                let (left, right) =
                    (buffer.range(number(1), number(4))?, other.range(number(3), number(4))?);
                let equal = buffer.read()[left] == other.read()[right];
                self.registers.set(i, 5, equal);
            }
            Op::BufferHash => {
                let range = buffer.range(number(1), number(2))?;
                let hash = SipHasher24::new_with_key(&HASH_KEY).hash(&buffer.read()[range]);
                self.registers.set(i, 3, hash);
            }
            _ => {
                let length = buffer.len() as u64;
                self.registers.set(i, 1, length);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn load<W: Word, T: Scalar>(&mut self, i: &Instruction, widen: impl Fn(W) -> T) -> Result<()> {
        let element = self.buffer(i, 0)?.load(self.registers.get(i, 1))?;
        self.registers.set(i, 2, widen(element));
        Ok(())
    }

    #[inline(always)]
    fn store<W: Word, T: Scalar>(&self, i: &Instruction, narrow: impl Fn(T) -> W) -> Result<()> {
        self.buffer(i, 0)?.store(self.registers.get(i, 1), narrow(self.registers.get(i, 2)))
    }

    fn fill<W: Word, T: Scalar>(&self, i: &Instruction, narrow: impl Fn(T) -> W) -> Result<()> {
        self.interrupts.check()?;
        let r = &self.registers;
        self.buffer(i, 0)?.fill(r.get(i, 1), r.get(i, 2), narrow(r.get(i, 3)))
    }
}
