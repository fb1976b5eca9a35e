//! Redeclares the push constants as a struct of `u32`. naga refuses the array that IREE declares,
//! and the workgroup base needs more members.

use foldhash::{HashMap, HashSet};
use halvik_base::{Result, bail, ensure};
use rspirv::spirv::{Decoration, Op, StorageClass};

use crate::kernel::IMMEDIATES_GROUP;
use crate::spirv::module::types::Numeric;
use crate::spirv::module::{Id, Module, Parts, malformed, refs};

/// The new push constant variable.
#[derive(Clone, Copy)]
pub(in crate::spirv) struct Immediates {
    variable: Id,
    words: u32,
}

impl Immediates {
    /// Emits a load of the word at `index`.
    pub(super) fn word(self, m: &mut Module, index: u32) -> Id {
        let ty = m.numeric_type(Numeric::U32);
        let (pointer, index) = (m.pointer(StorageClass::PushConstant, ty), m.u32(index));
        let pointer = m.emit(Op::AccessChain, pointer, &[self.variable, index]);
        m.emit(Op::Load, ty, &[pointer])
    }

    /// Emits the loads that make up a `ty` at a byte offset.
    fn value(self, m: &mut Module, ty: Id, offset: u64) -> Result<Id> {
        if offset / 4 >= self.words.into() {
            return Err(malformed("it reads past its push constants"));
        }
        if matches!(m.declaration(ty)?.op(), Op::TypeStruct | Op::TypeArray | Op::TypeVector) {
            if m.size_of(ty)? / 4 < m.part_count(ty)? {
                return Err(malformed("its push constants overlap, or aren't whole words"));
            }
            let parts = (0..m.part_count(ty)?).map(|index| {
                let (part, start) = m.part(ty, index)?;
                self.value(m, part, offset.saturating_add(start))
            });
            let parts = parts.collect::<Result<Vec<_>>>()?;
            return Ok(m.emit(Op::CompositeConstruct, ty, &parts));
        }
        ensure!(
            m.numeric(ty).is_ok_and(|numeric| numeric.bits == 32) && offset.is_multiple_of(4),
            Unimplemented,
            "its push constants must be made of 32-bit numbers, and hold no matrix"
        );
        let word = self.word(m, (offset / 4) as u32);
        Ok(if m.type_of(word)? == ty { word } else { m.emit(Op::Bitcast, ty, &[word]) })
    }
}

/// Makes the variable `words` long. With no words there is none.
pub(in crate::spirv) fn run(m: &mut Module, words: u32) -> Result<Option<Immediates>> {
    without_first(m, 0, words)
}

/// The same for the words after the first `dropped`, which then read as zeros.
pub(super) fn without_first(
    m: &mut Module,
    dropped: u32,
    words: u32,
) -> Result<Option<Immediates>> {
    if words == 0 {
        return Ok(None);
    }
    let old = m.variables().into_iter().filter(|(_, class)| *class == StorageClass::PushConstant);
    let mut offsets: HashMap<Id, u64> = old.map(|(variable, _)| (variable, 0)).collect();

    let word = m.numeric_type(Numeric::U32);
    let block = m.declare(Op::TypeStruct, None, refs(&vec![word; words as usize]));
    m.decorate(block, None, Decoration::Block, None);
    for member in 0..words {
        m.decorate(block, Some(member), Decoration::Offset, Some(4 * member));
    }
    let immediates = Immediates { variable: m.variable(StorageClass::PushConstant, block), words };

    m.rewrite(|m, inst| {
        let Some(mut offset) = inst.ids().find_map(|id| offsets.get(&id).copied()) else {
            return Ok(false);
        };
        match inst.op() {
            Op::AccessChain | Op::InBoundsAccessChain => {
                let mut ty = m.pointee(inst.id(0)?)?;
                for index in inst.ids().skip(1) {
                    let Some(index) = m.bits_of(index) else {
                        bail!(Unimplemented, "it indexes its push constants with a variable");
                    };
                    let (part, start) = m.part(ty, index)?;
                    (ty, offset) = (part, offset.saturating_add(start));
                }
                offsets.insert(inst.result()?.1, offset);
                Ok(true)
            }
            Op::Load => {
                let value = match offset.checked_sub(4 * u64::from(dropped)) {
                    Some(offset) => immediates.value(m, inst.result()?.0, offset)?,
                    None => m.u32(0),
                };
                m.replace(inst, value)
            }
            other => bail!(Unimplemented, "it gives a push constant's address to Op{other:?}"),
        }
    })?;
    Ok(Some(immediates))
}

/// Makes the struct that [`run`] declared a uniform buffer, if the code uses it.
pub(in crate::spirv) fn move_to_buffer(m: &mut Module) -> Result<()> {
    let used = m.variables().into_iter().filter(|(_, class)| *class == StorageClass::PushConstant);
    let variables: HashSet<_> = used.map(|(variable, _)| variable).collect();
    for &variable in &variables {
        m.decorate(variable, None, Decoration::DescriptorSet, Some(IMMEDIATES_GROUP));
        m.decorate(variable, None, Decoration::Binding, Some(0));
    }
    super::slots::move_to_class(m, variables, StorageClass::Uniform)
}
