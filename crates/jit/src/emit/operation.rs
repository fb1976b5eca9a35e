//! The pure operations: once for each class of lanes, or once for each vector.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F64X2, I32, I32X4, I64};
use cranelift_codegen::ir::{self as cl, InstBuilder, Type};
use smallvec::SmallVec;

use super::values::{four, scalar_type};
use super::{Emitter, Parts};
use crate::ir::{Def, Op, Value};

/// The high half of 2⁵² as an `f64`, whose low half is then an integer that is added to it.
const TWO_52_HIGH: u32 = 0x4330_0000;

impl Emitter<'_> {
    pub(super) fn operation(&mut self, value: Value) -> Parts {
        let program = self.program;
        let Def::Op(op, operands) = program.def(value) else {
            unreachable!("only operations are let")
        };
        let (op, ty) = (*op, scalar_type(program.ty(value)));
        if let Op::Shuffle | Op::LaneXor(_) | Op::LaneUp(_) = op {
            return self.move_lanes(value, op, operands);
        }
        let is_shift = matches!(op, Op::Shl | Op::Shr | Op::Sar);
        let is_not = program.complemented(value).is_some();
        let apply = |this: &mut Self, ty, operands: &[cl::Value]| {
            if is_not { this.f.ins().bnot(operands[0]) } else { this.apply(op, ty, operands) }
        };
        // Vector units shift all lanes by the same amount.
        let has_vector_form = self.is_vector(value)
            && operands.iter().all(|operand| program.ty(*operand).bytes() == 4)
            && (!is_shift || self.analysis.shape(operands[1]).is_uniform());
        if !has_vector_form {
            return self.by_lane(value, |this, lane| {
                let scalars: Parts = operands.iter().map(|it| this.lane(*it, lane)).collect();
                apply(this, ty, &scalars)
            });
        }
        let count = self.quad_count();
        let operands = operands.iter().enumerate().map(|(position, operand)| match position {
            1 if is_shift => Parts::from_elem(self.part(*operand, 0), count),
            _ => self.quads(*operand),
        });
        let operands: SmallVec<[Parts; 3]> = operands.collect();
        let quads = (0..count).map(|index| {
            apply(self, four(ty), &operands.iter().map(|quads| quads[index]).collect::<Parts>())
        });
        quads.collect()
    }

    /// An operation on scalars or on vectors, whose result is of type `ty`.
    pub(super) fn apply(&mut self, op: Op, ty: Type, operands: &[cl::Value]) -> cl::Value {
        let [a, b, c] = [0, 1, 2].map(|index| operands[index.min(operands.len() - 1)]);
        let ins = self.f.ins();
        let truth = match op {
            Op::Eq => ins.icmp(IntCC::Equal, a, b),
            Op::ULt => ins.icmp(IntCC::UnsignedLessThan, a, b),
            Op::SLt => ins.icmp(IntCC::SignedLessThan, a, b),
            Op::FEq => ins.fcmp(FloatCC::Equal, a, b),
            Op::FLt => ins.fcmp(FloatCC::LessThan, a, b),
            Op::FLe => ins.fcmp(FloatCC::LessThanOrEqual, a, b),
            _ => return self.calculate(op, ty, a, b, c),
        };
        if ty.is_vector() { truth } else { self.f.ins().bmask(I32, truth) }
    }

    fn calculate(
        &mut self,
        op: Op,
        ty: Type,
        a: cl::Value,
        b: cl::Value,
        c: cl::Value,
    ) -> cl::Value {
        let ins = self.f.ins();
        match op {
            Op::Add => ins.iadd(a, b),
            Op::Sub => ins.isub(a, b),
            Op::Mul => ins.imul(a, b),
            Op::UDiv => self.divide(ty, a, b),
            Op::And => ins.band(a, b),
            Op::Or => ins.bor(a, b),
            Op::Xor => ins.bxor(a, b),
            Op::Shl => ins.ishl(a, b),
            Op::Shr => ins.ushr(a, b),
            Op::Sar => ins.sshr(a, b),
            Op::UMin => ins.umin(a, b),
            Op::UMax => ins.umax(a, b),
            Op::SMin => ins.smin(a, b),
            Op::SMax => ins.smax(a, b),
            Op::Select if ty.is_vector() => self.blend(a, b, c),
            Op::Select => {
                let (flag, is_swapped) = self.flag(a);
                let (yes, no) = if is_swapped { (c, b) } else { (b, c) };
                self.f.ins().select(flag, yes, no)
            }
            Op::FAdd => ins.fadd(a, b),
            Op::FSub => ins.fsub(a, b),
            Op::FMul => ins.fmul(a, b),
            Op::FDiv => ins.fdiv(a, b),
            Op::Fma if self.has_fma => ins.fma(a, b, c),
            Op::Fma => {
                let product = ins.fmul(a, b);
                self.f.ins().fadd(product, c)
            }
            Op::FNeg => ins.fneg(a),
            Op::FAbs => ins.fabs(a),
            // Cranelift makes one x86 instruction of exactly this pattern.
            Op::FMin | Op::FMax => {
                let (less, more) = if op == Op::FMin { (a, b) } else { (b, a) };
                let is_first = ins.fcmp(FloatCC::LessThan, less, more);
                if !ty.is_vector() {
                    return self.f.ins().select(is_first, a, b);
                }
                let is_first = self.cast(ty, is_first);
                self.f.ins().bitselect(is_first, a, b)
            }
            Op::Sqrt => ins.sqrt(a),
            Op::Floor => ins.floor(a),
            Op::Ceil => ins.ceil(a),
            Op::Trunc => ins.trunc(a),
            Op::Round => ins.nearest(a),
            Op::Bitcast => self.cast(ty, a),
            Op::SToF => ins.fcvt_from_sint(ty, a),
            Op::UToF => ins.fcvt_from_uint(ty, a),
            Op::FToS if ty.is_vector() && cfg!(target_arch = "x86_64") => ins.x86_cvtt2dq(ty, a),
            Op::FToS => ins.fcvt_to_sint_sat(ty, a),
            Op::FToU => ins.fcvt_to_uint_sat(ty, a),
            Op::ZExt => ins.uextend(ty, a),
            Op::SExt => ins.sextend(ty, a),
            Op::Narrow => ins.ireduce(ty, a),
            Op::FResize if ty.bytes() == 8 => ins.fpromote(ty, a),
            Op::FResize => ins.fdemote(ty, a),
            Op::Eq | Op::ULt | Op::SLt | Op::FEq | Op::FLt | Op::FLe => unreachable!("see `apply`"),
            Op::Shuffle | Op::LaneXor(_) | Op::LaneUp(_) => unreachable!("see `move_lanes`"),
        }
    }

    /// Vectors are divided as `f64`s: (a + ½) × (1 / b) is never within a rounding error of an
    /// integer, and the reciprocal of a fixed divisor leaves the loop.
    fn divide(&mut self, ty: Type, a: cl::Value, b: cl::Value) -> cl::Value {
        if ty == I32
            && let Some(divisor @ 2..) = self.integer_constant(b)
        {
            let a = self.f.ins().uextend(I64, a);
            let reciprocal =
                self.f.ins().iconst(I64, (u64::MAX / u64::from(divisor as u32) + 1) as i64);
            let quotient = self.f.ins().umulhi(a, reciprocal);
            return self.f.ins().ireduce(I32, quotient);
        }
        let one = if ty.is_vector() {
            self.vector_constant(ty, [1; 4])
        } else {
            self.f.ins().iconst(ty, 1)
        };
        let b = self.f.ins().umax(b, one);
        if !ty.is_vector() {
            return self.f.ins().udiv(a, b);
        }
        let high = self.vector_constant(I32X4, [TWO_52_HIGH; 4]);
        let two_52 = f64::from_bits(u64::from(TWO_52_HIGH) << 32);
        let [two_52, half_less, one] = [two_52, two_52 - 0.5, 1.0].map(|number| {
            let (low, high) = (number.to_bits() as u32, (number.to_bits() >> 32) as u32);
            self.vector_constant(F64X2, [low, high, low, high])
        });
        let [low, high] = [[0, 4, 1, 5], [2, 6, 3, 7]].map(|lanes| {
            let [a, b] = [(a, half_less), (b, two_52)].map(|(integers, excess)| {
                let raised = self.pick(integers, high, lanes);
                let raised = self.cast(F64X2, raised);
                self.f.ins().fsub(raised, excess)
            });
            let reciprocal = self.f.ins().fdiv(one, b);
            let quotient = self.f.ins().fmul(a, reciprocal);
            let quotient = self.f.ins().floor(quotient);
            let raised = self.f.ins().fadd(quotient, two_52);
            self.cast(I32X4, raised)
        });
        self.pick(low, high, [0, 2, 4, 6])
    }

    fn move_lanes(&mut self, value: Value, op: Op, operands: &[Value]) -> Parts {
        let (moved, lanes) = (operands[0], self.program.lanes);
        let source = |lane: usize| match op {
            Op::LaneXor(bits) => (lane ^ usize::from(bits)) % lanes,
            Op::LaneUp(distance) => (lane + lanes - usize::from(distance)) % lanes,
            _ => self.program.constant(operands[1]).unwrap_or(0) as usize % lanes,
        };
        let sources: Vec<usize> = (0..lanes).map(source).collect();
        if op == Op::Shuffle && self.program.constant(operands[1]).is_none() {
            self.write_row(0, moved);
            return self.by_lane(value, |this, lane| {
                let source = this.lane(operands[1], lane);
                let source = this.f.ins().band_imm_u(source, lanes as i64 - 1);
                let source = this.f.ins().uextend(I64, source);
                this.read_cell(0, scalar_type(this.program.ty(moved)), source)
            });
        }
        if !self.is_vector(value) {
            return self.by_lane(value, |this, lane| this.lane(moved, sources[lane]));
        }
        let quads = self.quads(moved);
        let picked = sources.chunks(4).map(|lanes| {
            let (first, second) = (lanes[0] / 4, lanes[3] / 4);
            let picks =
                [0, 1, 2, 3].map(|at| (lanes[at] % 4) as u8 + 4 * u8::from(lanes[at] / 4 != first));
            if picks == [0, 1, 2, 3] {
                quads[first]
            } else {
                self.pick(quads[first], quads[second], picks)
            }
        });
        picked.collect()
    }
}
