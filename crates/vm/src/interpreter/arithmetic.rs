//! The operations from numbers to numbers.
//!
//! Where IREE's meaning is not the obvious one, it is kept: a float's remainder is IEEE's, which
//! rounds the quotient; `fma` rounds twice; a cast to an integer rounds half away from zero; and
//! an ordered `cmp.ne` is true for NaN. Integers wrap, and shift amounts wrap at the width.

use std::cmp::Ordering;
use std::fmt::Display;
use std::ops::{Div, Mul};

use halvik_base::{Error, Result, bail, error};

use super::registers::Registers;
use crate::isa::{Instruction, Op};
use crate::scalar::Scalar;

impl Registers<'_> {
    #[inline(always)]
    pub(super) fn execute_arithmetic(&mut self, i: &Instruction) -> Result<()> {
        use Op::*;
        match i.op {
            ConstI32Zero | ConstF32Zero => self.set(i, 0, 0_u32),
            ConstI64Zero | ConstF64Zero => self.set(i, 0, 0_u64),
            ConstI32 | ConstF32 => self.set(i, 2, i.u32(0)),
            ConstI64 | ConstF64 => self.set(i, 4, i.u64(0)),
            SelectI32 | SelectF32 => self.select::<u32>(i),
            SelectI64 | SelectF64 => self.select::<u64>(i),

            AddI32 => self.binary(i, i32::wrapping_add),
            SubI32 => self.binary(i, i32::wrapping_sub),
            MulI32 => self.binary(i, i32::wrapping_mul),
            DivI32S => self.divide(i, i32::checked_div)?,
            DivI32U => self.divide(i, u32::checked_div)?,
            RemI32S => self.divide(i, |a: i32, b| (b != 0).then(|| a.wrapping_rem(b)))?,
            RemI32U => self.divide(i, u32::checked_rem)?,
            FmaI32 => self.ternary(i, |a: i32, b, c| a.wrapping_mul(b).wrapping_add(c)),
            AbsI32 => self.unary(i, i32::wrapping_abs),
            MinI32S => self.binary(i, i32::min),
            MinI32U => self.binary(i, u32::min),
            MaxI32S => self.binary(i, i32::max),
            MaxI32U => self.binary(i, u32::max),
            NotI32 => self.unary(i, |a: u32| !a),
            AndI32 => self.binary(i, |a: u32, b: u32| a & b),
            OrI32 => self.binary(i, |a: u32, b: u32| a | b),
            XorI32 => self.binary(i, |a: u32, b: u32| a ^ b),
            CtlzI32 => self.unary(i, u32::leading_zeros),
            ShlI32 => self.binary(i, u32::wrapping_shl),
            ShrI32S => self.binary(i, i32::wrapping_shr),
            ShrI32U => self.binary(i, u32::wrapping_shr),
            CmpEqI32 => self.binary(i, |a: i32, b: i32| a == b),
            CmpNeI32 => self.binary(i, |a: i32, b: i32| a != b),
            CmpLtI32S => self.binary(i, |a: i32, b: i32| a < b),
            CmpLtI32U => self.binary(i, |a: u32, b: u32| a < b),
            CmpNzI32 => self.unary(i, |a: i32| a != 0),

            AddI64 => self.binary(i, i64::wrapping_add),
            SubI64 => self.binary(i, i64::wrapping_sub),
            MulI64 => self.binary(i, i64::wrapping_mul),
            DivI64S => self.divide(i, i64::checked_div)?,
            DivI64U => self.divide(i, u64::checked_div)?,
            RemI64S => self.divide(i, |a: i64, b| (b != 0).then(|| a.wrapping_rem(b)))?,
            RemI64U => self.divide(i, u64::checked_rem)?,
            FmaI64 => self.ternary(i, |a: i64, b, c| a.wrapping_mul(b).wrapping_add(c)),
            AbsI64 => self.unary(i, i64::wrapping_abs),
            MinI64S => self.binary(i, i64::min),
            MinI64U => self.binary(i, u64::min),
            MaxI64S => self.binary(i, i64::max),
            MaxI64U => self.binary(i, u64::max),
            NotI64 => self.unary(i, |a: u64| !a),
            AndI64 => self.binary(i, |a: u64, b: u64| a & b),
            OrI64 => self.binary(i, |a: u64, b: u64| a | b),
            XorI64 => self.binary(i, |a: u64, b: u64| a ^ b),
            CtlzI64 => self.unary(i, |a: u64| u64::from(a.leading_zeros())),
            ShlI64 => self.binary(i, u64::wrapping_shl),
            ShrI64S => self.binary(i, i64::wrapping_shr),
            ShrI64U => self.binary(i, u64::wrapping_shr),
            CmpEqI64 => self.binary(i, |a: i64, b: i64| a == b),
            CmpNeI64 => self.binary(i, |a: i64, b: i64| a != b),
            CmpLtI64S => self.binary(i, |a: i64, b: i64| a < b),
            CmpLtI64U => self.binary(i, |a: u64, b: u64| a < b),
            CmpNzI64 => self.unary(i, |a: i64| a != 0),

            AddF32 => self.binary(i, |a: f32, b: f32| a + b),
            SubF32 => self.binary(i, |a: f32, b: f32| a - b),
            MulF32 => self.binary(i, |a: f32, b: f32| a * b),
            DivF32 => self.binary(i, |a: f32, b: f32| a / b),
            RemF32 => self.binary(i, libm::remainderf),
            FmaF32 => self.ternary(i, |a: f32, b, c| a * b + c),
            NegF32 => self.unary(i, |a: f32| -a),
            MinF32 => self.binary(i, |a: f32, b| if b < a { b } else { a }),
            MaxF32 => self.binary(i, |a: f32, b| if a < b { b } else { a }),
            AbsF32 => self.unary(i, f32::abs),
            CeilF32 => self.unary(i, f32::ceil),
            FloorF32 => self.unary(i, f32::floor),
            RoundF32 => self.unary(i, f32::round),
            AtanF32 => self.unary(i, f32::atan),
            CosF32 => self.unary(i, f32::cos),
            SinF32 => self.unary(i, f32::sin),
            TanhF32 => self.unary(i, f32::tanh),
            ExpF32 => self.unary(i, f32::exp),
            Exp2F32 => self.unary(i, f32::exp2),
            Log2F32 => self.unary(i, f32::log2),
            Log10F32 => self.unary(i, f32::log10),
            SqrtF32 => self.unary(i, f32::sqrt),
            Expm1F32 => self.unary(i, f32::exp_m1),
            LogF32 => self.unary(i, f32::ln),
            Log1pF32 => self.unary(i, f32::ln_1p),
            RoundF32Even => self.unary(i, f32::round_ties_even),
            RsqrtF32 => self.unary(i, |a: f32| 1.0 / a.sqrt()),
            ErfF32 => self.unary(i, libm::erff),
            Atan2F32 => self.binary(i, f32::atan2),
            PowF32 => self.binary(i, f32::powf),
            FpowiF32 => self.binary(i, integer_power::<f32>),
            CmpEqF32O => self.binary(i, |a: f32, b: f32| a == b),
            CmpEqF32U => {
                self.binary(i, |a: f32, b: f32| a.partial_cmp(&b).is_none_or(Ordering::is_eq))
            }
            CmpNeF32O | CmpNeF32U => self.binary(i, |a: f32, b: f32| a != b),
            CmpLtF32O => self.binary(i, |a: f32, b: f32| a < b),
            CmpLtF32U => {
                self.binary(i, |a: f32, b: f32| a.partial_cmp(&b).is_none_or(Ordering::is_lt))
            }
            CmpLteF32O => self.binary(i, |a: f32, b: f32| a <= b),
            CmpLteF32U => {
                self.binary(i, |a: f32, b: f32| a.partial_cmp(&b).is_none_or(Ordering::is_le))
            }
            CmpNanF32 => self.unary(i, f32::is_nan),
            CastSi32F32 => self.unary(i, |a: i32| a as f32),
            CastUi32F32 => self.unary(i, |a: u32| a as f32),
            CastSi64F32 => self.unary(i, |a: i64| a as f32),
            CastUi64F32 => self.unary(i, |a: u64| a as f32),
            CastF32Si32 | CastF32Ui32 => self.unary(i, |a: f32| a.round() as i64 as u32),
            CastF32Si64 => self.unary(i, |a: f32| a.round() as i64),
            CastF32Ui64 => self.unary(i, |a: f32| round_to_u64(a.into())),

            AddF64 => self.binary(i, |a: f64, b: f64| a + b),
            SubF64 => self.binary(i, |a: f64, b: f64| a - b),
            MulF64 => self.binary(i, |a: f64, b: f64| a * b),
            DivF64 => self.binary(i, |a: f64, b: f64| a / b),
            RemF64 => self.binary(i, libm::remainder),
            FmaF64 => self.ternary(i, |a: f64, b, c| a * b + c),
            NegF64 => self.unary(i, |a: f64| -a),
            MinF64 => self.binary(i, |a: f64, b| if b < a { b } else { a }),
            MaxF64 => self.binary(i, |a: f64, b| if a < b { b } else { a }),
            AbsF64 => self.unary(i, f64::abs),
            CeilF64 => self.unary(i, f64::ceil),
            FloorF64 => self.unary(i, f64::floor),
            RoundF64 => self.unary(i, f64::round),
            AtanF64 => self.unary(i, f64::atan),
            CosF64 => self.unary(i, f64::cos),
            SinF64 => self.unary(i, f64::sin),
            TanhF64 => self.unary(i, f64::tanh),
            ExpF64 => self.unary(i, f64::exp),
            Exp2F64 => self.unary(i, f64::exp2),
            Log2F64 => self.unary(i, f64::log2),
            Log10F64 => self.unary(i, f64::log10),
            SqrtF64 => self.unary(i, f64::sqrt),
            Expm1F64 => self.unary(i, f64::exp_m1),
            LogF64 => self.unary(i, f64::ln),
            Log1pF64 => self.unary(i, f64::ln_1p),
            RoundF64Even => self.unary(i, f64::round_ties_even),
            RsqrtF64 => self.unary(i, |a: f64| 1.0 / a.sqrt()),
            ErfF64 => self.unary(i, libm::erf),
            Atan2F64 => self.binary(i, f64::atan2),
            PowF64 => self.binary(i, f64::powf),
            FpowiF64 => self.binary(i, integer_power::<f64>),
            CmpEqF64O => self.binary(i, |a: f64, b: f64| a == b),
            CmpEqF64U => {
                self.binary(i, |a: f64, b: f64| a.partial_cmp(&b).is_none_or(Ordering::is_eq))
            }
            CmpNeF64O | CmpNeF64U => self.binary(i, |a: f64, b: f64| a != b),
            CmpLtF64O => self.binary(i, |a: f64, b: f64| a < b),
            CmpLtF64U => {
                self.binary(i, |a: f64, b: f64| a.partial_cmp(&b).is_none_or(Ordering::is_lt))
            }
            CmpLteF64O => self.binary(i, |a: f64, b: f64| a <= b),
            CmpLteF64U => {
                self.binary(i, |a: f64, b: f64| a.partial_cmp(&b).is_none_or(Ordering::is_le))
            }
            CmpNanF64 => self.unary(i, f64::is_nan),
            CastSi32F64 => self.unary(i, |a: i32| f64::from(a)),
            CastUi32F64 => self.unary(i, |a: u32| f64::from(a)),
            CastSi64F64 => self.unary(i, |a: i64| a as f64),
            CastUi64F64 => self.unary(i, |a: u64| a as f64),
            CastF64Si32 | CastF64Ui32 => self.unary(i, |a: f64| a.round() as i64 as u32),
            CastF64Si64 => self.unary(i, |a: f64| a.round() as i64),
            CastF64Ui64 => self.unary(i, round_to_u64),

            TruncI32I8 | ExtI8I32U => self.unary(i, |a: u32| a & 0xFF),
            TruncI32I16 | ExtI16I32U => self.unary(i, |a: u32| a & 0xFFFF),
            TruncI64I32 => self.unary(i, |a: u64| a as u32),
            ExtI8I32S => self.unary(i, |a: i32| i32::from(a as i8)),
            ExtI16I32S => self.unary(i, |a: i32| i32::from(a as i16)),
            ExtI32I64S => self.unary(i, |a: i32| i64::from(a)),
            ExtI32I64U => self.unary(i, |a: u32| u64::from(a)),
            TruncF64F32 => self.unary(i, |a: f64| a as f32),
            ExtF32F64 => self.unary(i, |a: f32| f64::from(a)),
            BitcastI32F32 | BitcastF32I32 => self.unary(i, |a: u32| a),
            BitcastI64F64 | BitcastF64I64 => self.unary(i, |a: u64| a),

            op => bail!(Internal, "the interpreter has no case for vm.{}", op.row().name),
        }
        Ok(())
    }

    #[inline(always)]
    fn unary<A: Scalar, R: Scalar>(&mut self, i: &Instruction, f: impl Fn(A) -> R) {
        self.set(i, 1, f(self.get(i, 0)));
    }

    #[inline(always)]
    fn binary<A: Scalar, B: Scalar, R: Scalar>(&mut self, i: &Instruction, f: impl Fn(A, B) -> R) {
        self.set(i, 2, f(self.get(i, 0), self.get(i, 1)));
    }

    #[inline(always)]
    fn ternary<T: Scalar>(&mut self, i: &Instruction, f: impl Fn(T, T, T) -> T) {
        self.set(i, 3, f(self.get(i, 0), self.get(i, 1), self.get(i, 2)));
    }

    #[inline(always)]
    fn select<T: Scalar>(&mut self, i: &Instruction) {
        let chosen: T = if self.get(i, 0) { self.get(i, 1) } else { self.get(i, 2) };
        self.set(i, 3, chosen);
    }

    #[inline(always)]
    fn divide<T>(&mut self, i: &Instruction, f: impl Fn(T, T) -> Option<T>) -> Result<()>
    where
        T: Scalar + Default + PartialEq + Display,
    {
        let (a, b) = (self.get(i, 0), self.get(i, 1));
        self.set(i, 2, f(a, b).ok_or_else(|| no_quotient(a, b))?);
        Ok(())
    }
}

#[cold]
fn no_quotient<T: Default + PartialEq + Display>(a: T, b: T) -> Error {
    if b == T::default() {
        error!(InvalidArgument, "integer division of {a} by zero")
    } else {
        error!(OutOfRange, "integer division of {a} by {b} overflows")
    }
}

/// A negative number wraps, as it does in the cast to 32 bits.
fn round_to_u64(value: f64) -> u64 {
    if value < 0.0 { value.round() as i64 as u64 } else { value.round() as u64 }
}

/// Squares and multiplies, which rounds as IREE does and `powf` does not.
fn integer_power<T>(mut base: T, exponent: i64) -> T
where
    T: Copy + From<u8> + Mul<Output = T> + Div<Output = T>,
{
    let (mut power, mut bits) = (T::from(1), exponent.unsigned_abs());
    while bits != 0 {
        if bits & 1 != 0 {
            power = power * base;
        }
        base = base * base;
        bits >>= 1;
    }
    if exponent < 0 { T::from(1) / power } else { power }
}
