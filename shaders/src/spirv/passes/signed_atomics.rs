//! Atomic minimum and maximum of the other sign than the memory's type. No bitcast can change a
//! pointer's type, so they become compare-and-exchange loops.

use halvik_base::{Result, bail};
use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{LoopControl, Op};

use crate::spirv::module::access::{Accesses, Place};
use crate::spirv::module::types::Kind;
use crate::spirv::module::{Module, Parts, refs};

pub(in crate::spirv) fn run(m: &mut Module) -> Result<()> {
    let mut accesses = Accesses::new(m, |_| true)?;
    m.rewrite(|m, inst| {
        accesses.follow(m, inst)?;
        let (kind, improves) = match inst.op() {
            Op::AtomicSMin => (Kind::Signed, Op::SLessThan),
            Op::AtomicSMax => (Kind::Signed, Op::SGreaterThan),
            Op::AtomicUMin => (Kind::Unsigned, Op::ULessThan),
            Op::AtomicUMax => (Kind::Unsigned, Op::UGreaterThan),
            _ => return Ok(false),
        };
        if m.numeric(inst.result()?.0)?.kind == kind {
            return Ok(false);
        }
        let Some(place) = accesses.place(inst.id(0)?).cloned() else {
            bail!(Unimplemented, "its Op{:?} takes a pointer that was passed around", inst.op());
        };
        accesses
            .outline(m, inst, place, |m, place, atomic| exchange_loop(m, &place, &atomic, improves))
    })
}

fn exchange_loop(m: &mut Module, place: &Place, atomic: &Instruction, improves: Op) -> Result<()> {
    let (ty, scope, value) = (atomic.result()?.0, atomic.id(1)?, atomic.id(3)?);
    let (relaxed, bools) = (m.u32(0), m.bools_for(value)?);
    let [header, body, again, done] = [(); 4].map(|()| m.fresh_id());
    let pointer = place.pointer(m);
    m.statement(Op::Branch, refs(&[header]));

    m.label(header);
    let control = Operand::LoopControl(LoopControl::NONE);
    m.statement(Op::LoopMerge, vec![Operand::IdRef(done), Operand::IdRef(again), control]);
    m.statement(Op::Branch, refs(&[body]));

    m.label(body);
    let seen = m.emit(Op::AtomicLoad, ty, &[pointer, scope, relaxed]);
    let better = m.emit(improves, bools, &[value, seen]);
    let wanted = m.emit(Op::Select, ty, &[better, value, seen]);
    let operands = [pointer, scope, atomic.id(2)?, relaxed, wanted, seen];
    let found = m.emit(Op::AtomicCompareExchange, ty, &operands);
    let exchanged = m.emit(Op::IEqual, bools, &[found, seen]);
    m.statement(Op::BranchConditional, refs(&[exchanged, done, again]));

    m.label(again);
    m.statement(Op::Branch, refs(&[header]));

    m.label(done);
    m.statement(Op::ReturnValue, refs(&[found]));
    Ok(())
}
