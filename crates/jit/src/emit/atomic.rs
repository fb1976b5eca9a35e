//! Atomic operations, one running lane after another. In workgroup memory, which only this thread
//! uses, they are plain loads and stores.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{self as cl, AtomicRmwOp, InstBuilder, Type};

use super::values::scalar_type;
use super::{Emitter, OFFSET_ROW, VALID, WASTE_ROW};
use crate::ir::{Access, AtomicOp, Op, Value};

const OPERAND_ROW: i32 = 0;
const EXPECTED_ROW: i32 = 1;

impl Emitter<'_> {
    pub(super) fn atomic(&mut self, access: &Access, op: AtomicOp, operand: Value, result: Value) {
        let ty = scalar_type(self.program.ty(operand));
        let is_used = self.uses[result.index()] > 0;
        let (waste, zero) = (self.row(WASTE_ROW), self.zero(ty));
        self.f.ins().store(VALID, zero, waste, 0);
        self.write_row(OPERAND_ROW, operand);
        let running = self.running();
        // Updates of one place whose old values nobody wants are combined into one.
        if let AtomicOp::Update(update) = op
            && let Some(identity) = identity(update, ty)
            && self.analysis.shape(access.offset).is_uniform()
            && !is_used
        {
            let (total, identity) = (self.f.declare_var(ty), self.f.ins().iconst(ty, identity));
            self.f.def_var(total, identity);
            self.for_each_lane(running, false, |this, lane| {
                let operands = [this.f.use_var(total), this.read_cell(OPERAND_ROW, ty, lane)];
                let combined = this.apply(update, ty, &operands);
                this.f.def_var(total, combined);
            });
            let (total, offset) = (self.f.use_var(total), self.part(access.offset, 0));
            let address = self.address_or(access, offset, access.width, waste);
            self.update(access, op, address, total, total);
            return;
        }
        self.write_row(OFFSET_ROW, access.offset);
        if let AtomicOp::CompareExchange(expected) = op {
            self.write_row(EXPECTED_ROW, expected);
        }
        let constant = self.program.constant(operand).map(|_| self.part(operand, 0));
        self.for_each_lane(running, false, |this, lane| {
            let offset = this.read_cell(OFFSET_ROW, I32, lane);
            let address = this.address_or(access, offset, access.width, waste);
            let operand = constant.unwrap_or_else(|| this.read_cell(OPERAND_ROW, ty, lane));
            let expected = match op {
                AtomicOp::CompareExchange(_) => this.read_cell(EXPECTED_ROW, ty, lane),
                _ => operand,
            };
            let old = this.update(access, op, address, operand, expected);
            if is_used {
                let cell = this.cell(OPERAND_ROW, ty, lane);
                this.f.ins().store(VALID, old, cell, 0);
            }
        });
        if is_used {
            let parts = self.read_row(OPERAND_ROW, result);
            self.define(result, parts);
        }
    }

    /// Does one lane's operation, and returns the old value.
    fn update(
        &mut self,
        access: &Access,
        op: AtomicOp,
        address: cl::Value,
        operand: cl::Value,
        expected: cl::Value,
    ) -> cl::Value {
        let ty = self.type_of(operand);
        if !access.region.is_shared() {
            let old = self.f.ins().load(ty, VALID, address, 0);
            let new = self.updated(op, old, operand, expected);
            self.f.ins().store(VALID, new, address, 0);
            return old;
        }
        let instruction = match op {
            AtomicOp::Load => return self.f.ins().atomic_load(ty, VALID, address),
            AtomicOp::CompareExchange(_) => {
                return self.f.ins().atomic_cas(VALID, address, expected, operand);
            }
            AtomicOp::Exchange => AtomicRmwOp::Xchg,
            AtomicOp::Update(Op::Add) => AtomicRmwOp::Add,
            AtomicOp::Update(Op::And) => AtomicRmwOp::And,
            AtomicOp::Update(Op::Or) => AtomicRmwOp::Or,
            AtomicOp::Update(Op::Xor) => AtomicRmwOp::Xor,
            AtomicOp::Update(Op::UMin) => AtomicRmwOp::Umin,
            AtomicOp::Update(Op::UMax) => AtomicRmwOp::Umax,
            AtomicOp::Update(Op::SMin) => AtomicRmwOp::Smin,
            AtomicOp::Update(Op::SMax) => AtomicRmwOp::Smax,
            AtomicOp::Update(_) => {
                let [again, done] = [(); 2].map(|()| self.f.create_block());
                self.f.ins().jump(again, &[]);
                self.f.switch_to_block(again);
                let old = self.f.ins().atomic_load(ty, VALID, address);
                let new = self.updated(op, old, operand, expected);
                let found = self.f.ins().atomic_cas(VALID, address, old, new);
                let is_stored = self.f.ins().icmp(IntCC::Equal, found, old);
                self.f.ins().brif(is_stored, done, &[], again, &[]);
                self.f.switch_to_block(done);
                return old;
            }
        };
        self.f.ins().atomic_rmw(ty, VALID, instruction, address, operand)
    }

    fn updated(
        &mut self,
        op: AtomicOp,
        old: cl::Value,
        operand: cl::Value,
        expected: cl::Value,
    ) -> cl::Value {
        let ty = self.type_of(old);
        match op {
            AtomicOp::Load => old,
            AtomicOp::Exchange => operand,
            AtomicOp::CompareExchange(_) => {
                let matches = self.f.ins().icmp(IntCC::Equal, old, expected);
                self.f.ins().select(matches, operand, old)
            }
            AtomicOp::Update(Op::FAdd) => {
                let float = if ty == I32 { cl::types::F32 } else { cl::types::F64 };
                let terms = [old, operand].map(|bits| self.cast(float, bits));
                let sum = self.apply(Op::FAdd, float, &terms);
                self.cast(ty, sum)
            }
            AtomicOp::Update(op) => self.apply(op, ty, &[old, operand]),
        }
    }
}

/// The integer that `op` leaves any other unchanged with.
fn identity(op: Op, ty: Type) -> Option<i64> {
    let ones = u64::MAX >> (64 - ty.bits());
    let bits = match op {
        Op::Add | Op::Or | Op::Xor | Op::UMax => 0,
        Op::And | Op::UMin => ones,
        Op::SMin => ones >> 1,
        Op::SMax => ones ^ (ones >> 1),
        _ => return None,
    };
    Some(bits as i64)
}
