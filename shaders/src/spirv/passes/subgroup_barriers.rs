//! Keeps a subgroup's barrier from becoming the whole workgroup's. naga drops a barrier's scope, and
//! goes by the memory that it orders; GLSL's `subgroupBarrier` names that of buffers and workgroups.

use halvik_base::Result;
use rspirv::dr::Operand;
use rspirv::spirv::{MemorySemantics, Op, Scope};

use crate::spirv::module::{Module, Parts};

pub(in crate::spirv) fn run(m: &mut Module) -> Result<()> {
    m.rewrite(|m, inst| {
        if inst.op() == Op::ControlBarrier && m.bits_of(inst.id(0)?) == Some(Scope::Subgroup as u64)
        {
            let semantics = MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::SUBGROUP_MEMORY;
            inst.operands[2] = Operand::IdMemorySemantics(m.u32(semantics.bits()));
        }
        Ok(false)
    })
}
