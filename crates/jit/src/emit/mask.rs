//! Masks: one bit for each lane, in a scalar register, which leaves the vector registers to data.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I32X4, I64};
use cranelift_codegen::ir::{self as cl, InstBuilder, Opcode};

use super::{Emitter, Parts};
use crate::ir::{Def, Op, Value};

impl Emitter<'_> {
    fn lane_bits(&self) -> u32 {
        u32::MAX >> (32 - self.program.lanes)
    }

    pub(super) fn all_lanes(&mut self) -> cl::Value {
        self.int(self.lane_bits())
    }

    /// The mask of the running lanes.
    pub(super) fn running(&mut self) -> cl::Value {
        if self.is_full { self.all_lanes() } else { self.f.use_var(self.mask) }
    }

    /// The mask of the running lanes in which a boolean holds.
    pub(super) fn running_where(&mut self, condition: Value) -> cl::Value {
        let (bits, running) = (self.mask_of(condition), self.running());
        self.f.ins().band(bits, running)
    }

    /// The lanes in which a boolean holds. The bits past the last lane are undefined.
    fn mask_of(&mut self, condition: Value) -> cl::Value {
        if let Some(mask) = self.noted(condition) {
            return mask;
        }
        if self.analysis.shape(condition).is_uniform() {
            return self.part(condition, 0);
        }
        let mut bits = self.int(0);
        if self.is_vector(condition) {
            let quads = self.quads(condition);
            let opposite: Option<Parts> =
                quads.iter().map(|it| self.made_by(Opcode::Bnot, *it)).collect();
            bits = self.high_bits(opposite.as_ref().unwrap_or(&quads));
            if opposite.is_some() {
                bits = self.f.ins().bnot(bits);
            }
        } else {
            let shape = self.analysis.shape(condition);
            for class in 0..self.form(condition).1 {
                let members = (0..self.program.lanes).filter(|lane| shape.class(*lane) == class);
                let members: i64 = members.map(|lane| 1 << lane).sum();
                let holds = self.part(condition, class);
                let holds = self.f.ins().band_imm_u(holds, members);
                bits = self.f.ins().bor(bits, holds);
            }
        }
        bits
    }

    /// One bit for each lane of boolean vectors.
    fn high_bits(&mut self, quads: &[cl::Value]) -> cl::Value {
        let packed = match *quads {
            [quad] => quad,
            [a, b, c, d] => {
                let (low, high) = (self.f.ins().snarrow(a, b), self.f.ins().snarrow(c, d));
                self.f.ins().snarrow(low, high)
            }
            _ => {
                let (low, high) = quads.split_at(quads.len() / 2);
                let (low, high) = (self.high_bits(low), self.high_bits(high));
                let high = self.f.ins().ishl_imm_u(high, 2 * quads.len() as i64);
                return self.f.ins().bor(low, high);
            }
        };
        self.f.ins().vhigh_bits(I32, packed)
    }

    /// `new` in the running lanes and `old` in the others, for the vector or the lane at `index`.
    pub(super) fn merge(&mut self, index: usize, new: cl::Value, old: cl::Value) -> cl::Value {
        let mask = self.running();
        if !self.type_of(new).is_vector() {
            let runs = self.f.ins().band_imm_u(mask, 1 << index);
            return self.f.ins().select(runs, new, old);
        }
        let masks = self.f.ins().splat(I32X4, mask);
        let bits = self.vector_constant(I32X4, [1, 2, 4, 8].map(|bit| bit << (4 * index)));
        let own = self.f.ins().band(masks, bits);
        let runs = self.f.ins().icmp(IntCC::Equal, own, bits);
        self.blend(runs, new, old)
    }

    /// Notes the mask of an operation's result, where scalar instructions can give it. If it is
    /// only branched on, its vectors are then never computed.
    pub(super) fn note_mask(&mut self, value: Value) {
        let program = self.program;
        let Def::Op(op, operands) = program.def(value) else { return };
        let mask = match (op, &operands[..]) {
            _ if !self.is_vector(value) => None,
            (Op::ULt | Op::SLt | Op::Eq, &[a, b]) => self.compare_run(*op, a, b),
            (Op::And | Op::Or | Op::Xor, &[a, b]) if self.noted(a).or(self.noted(b)).is_some() => {
                let masks = [self.mask_of(a), self.mask_of(b)];
                Some(self.apply(*op, I32, &masks))
            }
            _ => None,
        };
        self.masks[value.index()] = mask.map(|mask| (self.phase, mask));
    }

    fn noted(&self, value: Value) -> Option<cl::Value> {
        self.masks[value.index()].filter(|(phase, _)| *phase == self.phase).map(|(_, mask)| mask)
    }

    /// Compares a run of consecutive numbers, which may repeat, with a uniform one.
    fn compare_run(&mut self, op: Op, a: Value, b: Value) -> Option<cl::Value> {
        let is_reversed = self.analysis.shape(a).is_uniform();
        let (run, limit) = if is_reversed { (b, a) } else { (a, b) };
        let length = self.analysis.shape(run).run_length(self.program.lanes)?;
        if !self.analysis.shape(limit).is_uniform() {
            return None;
        }
        let [first, limit] = [run, limit].map(|value| {
            let value = self.part(value, 0);
            self.widen(value, op == Op::SLt)
        });
        let distance = self.f.ins().isub(limit, first);
        let [zero, one, most] =
            [0, 1, length as i64].map(|number| self.f.ins().iconst(I64, number));
        let lowest = |this: &mut Self, count| {
            let count = this.f.ins().smax(count, zero);
            let count = this.f.ins().smin(count, most);
            let above = this.f.ins().ishl(one, count);
            let below = this.f.ins().isub(above, one);
            this.f.ins().ireduce(I32, below)
        };
        let inclusive = self.f.ins().iadd(distance, one);
        let (less, not_more) = (lowest(self, distance), lowest(self, inclusive));
        let bits = match op {
            Op::Eq => self.f.ins().bxor(less, not_more),
            _ if is_reversed => self.f.ins().bxor_imm_u(not_more, (1 << length) - 1),
            _ => less,
        };
        let starts: i64 = (0..self.program.lanes).step_by(length).map(|lane| 1 << lane).sum();
        Some(if starts == 1 { bits } else { self.f.ins().imul_imm_u(bits, starts) })
    }
}
