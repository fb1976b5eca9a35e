//! The operations from numbers to numbers.
//!
//! Where IREE's meaning is not the obvious one, it is kept: a float's remainder is IEEE's, which
//! rounds the quotient; `fma` rounds twice; a cast to an integer rounds half away from zero; and
//! an ordered `cmp.ne` is true for NaN. Integers wrap, and shift amounts wrap at the width.
//!
//! The compiler emits those operations for MLIR's `remf`, `fptosi`, `cmpf one`, `minimumf` and
//! `maximumf`, which mean something else. In kernels they have MLIR's meaning, so that a tensor
//! program has the results that it has when it is compiled to machine code.

use std::cmp::Ordering;
use std::fmt::Display;
use std::ops::{Div, Mul};

use halvik_base::{Error, error};

use super::registers::Registers;
use crate::isa::{Instruction, Op};
use crate::scalar::Scalar;

/// One operation. It does nothing, and gives `None`, if it has no answer.
pub(super) trait Operation:
    Fn(&mut Registers<'_>, &Instruction) -> Option<()> + Copy
{
}

impl<F: Fn(&mut Registers<'_>, &Instruction) -> Option<()> + Copy> Operation for F {}

/// Runs an operation at once, or keeps it for later.
pub(super) trait Runner: Sized {
    type Outcome;

    fn take(self, operation: impl Operation) -> Self::Outcome;

    /// An operation whose result, if it has one, goes to the register in part `AT`.
    #[inline(always)]
    fn giving<const AT: usize, R: Scalar>(
        self,
        f: impl Fn(&Registers<'_>, &Instruction) -> Option<R> + Copy,
    ) -> Self::Outcome {
        self.take(move |r: &mut Registers<'_>, i: &Instruction| f(r, i).map(|it| r.set(i, AT, it)))
    }

    #[inline(always)]
    fn unary<A: Scalar, R: Scalar>(self, f: impl Fn(A) -> R + Copy) -> Self::Outcome {
        self.giving::<1, _>(move |r, i| Some(f(r.get(i, 0))))
    }

    #[inline(always)]
    fn binary<A: Scalar, B: Scalar, R: Scalar>(
        self,
        f: impl Fn(A, B) -> R + Copy,
    ) -> Self::Outcome {
        self.giving::<2, _>(move |r, i| Some(f(r.get(i, 0), r.get(i, 1))))
    }

    #[inline(always)]
    fn ternary<T: Scalar>(self, f: impl Fn(T, T, T) -> T + Copy) -> Self::Outcome {
        self.giving::<3, _>(move |r, i| Some(f(r.get(i, 0), r.get(i, 1), r.get(i, 2))))
    }

    #[inline(always)]
    fn select<T: Scalar>(self) -> Self::Outcome {
        self.giving::<3, T>(|r, i| {
            Some(std::hint::select_unpredictable(r.get(i, 0), r.get(i, 1), r.get(i, 2)))
        })
    }

    #[inline(always)]
    fn divide<T: Scalar>(self, f: impl Fn(T, T) -> Option<T> + Copy) -> Self::Outcome {
        self.giving::<2, _>(move |r, i| f(r.get(i, 0), r.get(i, 1)))
    }
}

impl Runner for (&mut Registers<'_>, &Instruction) {
    type Outcome = Option<()>;

    #[inline(always)]
    fn take(self, operation: impl Operation) -> Option<()> {
        operation(self.0, self.1)
    }
}

/// Gives `on` the operation. One that isn't arithmetic never has an answer.
#[inline(always)]
pub(super) fn choose<R: Runner>(op: Op, in_kernel: bool, on: R) -> R::Outcome {
    use Op::*;
    match op {
        ConstI32Zero | ConstF32Zero => on.giving::<0, _>(|_, _| Some(0_u32)),
        ConstI64Zero | ConstF64Zero => on.giving::<0, _>(|_, _| Some(0_u64)),
        ConstI32 | ConstF32 => on.giving::<2, _>(|_, i| Some(i.u32(0))),
        ConstI64 | ConstF64 => on.giving::<4, _>(|_, i| Some(i.u64(0))),
        SelectI32 | SelectF32 => on.select::<u32>(),
        SelectI64 | SelectF64 => on.select::<u64>(),

        AddI32 => on.binary(i32::wrapping_add),
        SubI32 => on.binary(i32::wrapping_sub),
        MulI32 => on.binary(i32::wrapping_mul),
        DivI32S => on.divide(i32::checked_div),
        DivI32U => on.divide(u32::checked_div),
        RemI32S => on.divide(|a: i32, b| (b != 0).then(|| a.wrapping_rem(b))),
        RemI32U => on.divide(u32::checked_rem),
        FmaI32 => on.ternary(|a: i32, b, c| a.wrapping_mul(b).wrapping_add(c)),
        AbsI32 => on.unary(i32::wrapping_abs),
        MinI32S => on.binary(i32::min),
        MinI32U => on.binary(u32::min),
        MaxI32S => on.binary(i32::max),
        MaxI32U => on.binary(u32::max),
        NotI32 => on.unary(|a: u32| !a),
        AndI32 => on.binary(|a: u32, b: u32| a & b),
        OrI32 => on.binary(|a: u32, b: u32| a | b),
        XorI32 => on.binary(|a: u32, b: u32| a ^ b),
        CtlzI32 => on.unary(u32::leading_zeros),
        ShlI32 => on.binary(u32::wrapping_shl),
        ShrI32S => on.binary(i32::wrapping_shr),
        ShrI32U => on.binary(u32::wrapping_shr),
        CmpEqI32 => on.binary(|a: i32, b: i32| a == b),
        CmpNeI32 => on.binary(|a: i32, b: i32| a != b),
        CmpLtI32S => on.binary(|a: i32, b: i32| a < b),
        CmpLtI32U => on.binary(|a: u32, b: u32| a < b),
        CmpNzI32 => on.unary(|a: i32| a != 0),

        AddI64 => on.binary(i64::wrapping_add),
        SubI64 => on.binary(i64::wrapping_sub),
        MulI64 => on.binary(i64::wrapping_mul),
        DivI64S => {
            on.divide(
                |a: i64, b| {
                    if is_shift(a, b) { Some(a >> b.trailing_zeros()) } else { a.checked_div(b) }
                },
            )
        }
        DivI64U => on.divide(u64::checked_div),
        RemI64S => on.divide(|a: i64, b| {
            if is_shift(a, b) { Some(a & (b - 1)) } else { (b != 0).then(|| a.wrapping_rem(b)) }
        }),
        RemI64U => on.divide(u64::checked_rem),
        FmaI64 => on.ternary(|a: i64, b, c| a.wrapping_mul(b).wrapping_add(c)),
        AbsI64 => on.unary(i64::wrapping_abs),
        MinI64S => on.binary(i64::min),
        MinI64U => on.binary(u64::min),
        MaxI64S => on.binary(i64::max),
        MaxI64U => on.binary(u64::max),
        NotI64 => on.unary(|a: u64| !a),
        AndI64 => on.binary(|a: u64, b: u64| a & b),
        OrI64 => on.binary(|a: u64, b: u64| a | b),
        XorI64 => on.binary(|a: u64, b: u64| a ^ b),
        CtlzI64 => on.unary(|a: u64| u64::from(a.leading_zeros())),
        ShlI64 => on.binary(u64::wrapping_shl),
        ShrI64S => on.binary(i64::wrapping_shr),
        ShrI64U => on.binary(u64::wrapping_shr),
        CmpEqI64 => on.binary(|a: i64, b: i64| a == b),
        CmpNeI64 => on.binary(|a: i64, b: i64| a != b),
        CmpLtI64S => on.binary(|a: i64, b: i64| a < b),
        CmpLtI64U => on.binary(|a: u64, b: u64| a < b),
        CmpNzI64 => on.unary(|a: i64| a != 0),

        AddF32 => on.binary(|a: f32, b: f32| a + b),
        SubF32 => on.binary(|a: f32, b: f32| a - b),
        MulF32 => on.binary(|a: f32, b: f32| a * b),
        DivF32 => on.binary(|a: f32, b: f32| a / b),
        RemF32 if in_kernel => on.binary(|a: f32, b: f32| a % b),
        RemF32 => on.binary(libm::remainderf),
        FmaF32 => on.ternary(|a: f32, b, c| a * b + c),
        NegF32 => on.unary(|a: f32| -a),
        MinF32 if in_kernel => on.binary(libm::fminimumf),
        MaxF32 if in_kernel => on.binary(libm::fmaximumf),
        MinF32 => on.binary(|a: f32, b| if b < a { b } else { a }),
        MaxF32 => on.binary(|a: f32, b| if a < b { b } else { a }),
        AbsF32 => on.unary(f32::abs),
        CeilF32 => on.unary(f32::ceil),
        FloorF32 => on.unary(f32::floor),
        RoundF32 => on.unary(f32::round),
        AtanF32 => on.unary(f32::atan),
        CosF32 => on.unary(f32::cos),
        SinF32 => on.unary(f32::sin),
        TanhF32 => on.unary(f32::tanh),
        ExpF32 => on.unary(f32::exp),
        Exp2F32 => on.unary(f32::exp2),
        Log2F32 => on.unary(f32::log2),
        Log10F32 => on.unary(f32::log10),
        SqrtF32 => on.unary(f32::sqrt),
        Expm1F32 => on.unary(f32::exp_m1),
        LogF32 => on.unary(f32::ln),
        Log1pF32 => on.unary(f32::ln_1p),
        RoundF32Even => on.unary(f32::round_ties_even),
        RsqrtF32 => on.unary(|a: f32| 1.0 / a.sqrt()),
        ErfF32 => on.unary(libm::erff),
        Atan2F32 => on.binary(f32::atan2),
        PowF32 => on.binary(f32::powf),
        FpowiF32 => on.binary(integer_power::<f32>),
        CmpEqF32O => on.binary(|a: f32, b: f32| a == b),
        CmpEqF32U => on.binary(|a: f32, b: f32| a.partial_cmp(&b).is_none_or(Ordering::is_eq)),
        CmpNeF32O if in_kernel => {
            on.binary(|a: f32, b: f32| a.partial_cmp(&b).is_some_and(Ordering::is_ne))
        }
        CmpNeF32O | CmpNeF32U => on.binary(|a: f32, b: f32| a != b),
        CmpLtF32O => on.binary(|a: f32, b: f32| a < b),
        CmpLtF32U => on.binary(|a: f32, b: f32| a.partial_cmp(&b).is_none_or(Ordering::is_lt)),
        CmpLteF32O => on.binary(|a: f32, b: f32| a <= b),
        CmpLteF32U => on.binary(|a: f32, b: f32| a.partial_cmp(&b).is_none_or(Ordering::is_le)),
        CmpNanF32 => on.unary(f32::is_nan),
        CastSi32F32 => on.unary(|a: i32| a as f32),
        CastUi32F32 => on.unary(|a: u32| a as f32),
        CastSi64F32 => on.unary(|a: i64| a as f32),
        CastUi64F32 => on.unary(|a: u64| a as f32),
        CastF32Si32 | CastF32Ui32 if in_kernel => on.unary(|a: f32| a as i64 as u32),
        CastF32Si64 if in_kernel => on.unary(|a: f32| a as i64),
        CastF32Ui64 if in_kernel => on.unary(|a: f32| to_u64(a.into())),
        CastF32Si32 | CastF32Ui32 => on.unary(|a: f32| a.round() as i64 as u32),
        CastF32Si64 => on.unary(|a: f32| a.round() as i64),
        CastF32Ui64 => on.unary(|a: f32| to_u64(a.round().into())),

        AddF64 => on.binary(|a: f64, b: f64| a + b),
        SubF64 => on.binary(|a: f64, b: f64| a - b),
        MulF64 => on.binary(|a: f64, b: f64| a * b),
        DivF64 => on.binary(|a: f64, b: f64| a / b),
        RemF64 if in_kernel => on.binary(|a: f64, b: f64| a % b),
        RemF64 => on.binary(libm::remainder),
        FmaF64 => on.ternary(|a: f64, b, c| a * b + c),
        NegF64 => on.unary(|a: f64| -a),
        MinF64 if in_kernel => on.binary(libm::fminimum),
        MaxF64 if in_kernel => on.binary(libm::fmaximum),
        MinF64 => on.binary(|a: f64, b| if b < a { b } else { a }),
        MaxF64 => on.binary(|a: f64, b| if a < b { b } else { a }),
        AbsF64 => on.unary(f64::abs),
        CeilF64 => on.unary(f64::ceil),
        FloorF64 => on.unary(f64::floor),
        RoundF64 => on.unary(f64::round),
        AtanF64 => on.unary(f64::atan),
        CosF64 => on.unary(f64::cos),
        SinF64 => on.unary(f64::sin),
        TanhF64 => on.unary(f64::tanh),
        ExpF64 => on.unary(f64::exp),
        Exp2F64 => on.unary(f64::exp2),
        Log2F64 => on.unary(f64::log2),
        Log10F64 => on.unary(f64::log10),
        SqrtF64 => on.unary(f64::sqrt),
        Expm1F64 => on.unary(f64::exp_m1),
        LogF64 => on.unary(f64::ln),
        Log1pF64 => on.unary(f64::ln_1p),
        RoundF64Even => on.unary(f64::round_ties_even),
        RsqrtF64 => on.unary(|a: f64| 1.0 / a.sqrt()),
        ErfF64 => on.unary(libm::erf),
        Atan2F64 => on.binary(f64::atan2),
        PowF64 => on.binary(f64::powf),
        FpowiF64 => on.binary(integer_power::<f64>),
        CmpEqF64O => on.binary(|a: f64, b: f64| a == b),
        CmpEqF64U => on.binary(|a: f64, b: f64| a.partial_cmp(&b).is_none_or(Ordering::is_eq)),
        CmpNeF64O if in_kernel => {
            on.binary(|a: f64, b: f64| a.partial_cmp(&b).is_some_and(Ordering::is_ne))
        }
        CmpNeF64O | CmpNeF64U => on.binary(|a: f64, b: f64| a != b),
        CmpLtF64O => on.binary(|a: f64, b: f64| a < b),
        CmpLtF64U => on.binary(|a: f64, b: f64| a.partial_cmp(&b).is_none_or(Ordering::is_lt)),
        CmpLteF64O => on.binary(|a: f64, b: f64| a <= b),
        CmpLteF64U => on.binary(|a: f64, b: f64| a.partial_cmp(&b).is_none_or(Ordering::is_le)),
        CmpNanF64 => on.unary(f64::is_nan),
        CastSi32F64 => on.unary(|a: i32| f64::from(a)),
        CastUi32F64 => on.unary(|a: u32| f64::from(a)),
        CastSi64F64 => on.unary(|a: i64| a as f64),
        CastUi64F64 => on.unary(|a: u64| a as f64),
        CastF64Si32 | CastF64Ui32 if in_kernel => on.unary(|a: f64| a as i64 as u32),
        CastF64Si64 if in_kernel => on.unary(|a: f64| a as i64),
        CastF64Ui64 if in_kernel => on.unary(to_u64),
        CastF64Si32 | CastF64Ui32 => on.unary(|a: f64| a.round() as i64 as u32),
        CastF64Si64 => on.unary(|a: f64| a.round() as i64),
        CastF64Ui64 => on.unary(|a: f64| to_u64(a.round())),

        TruncI32I8 | ExtI8I32U => on.unary(|a: u32| a & 0xFF),
        TruncI32I16 | ExtI16I32U => on.unary(|a: u32| a & 0xFFFF),
        TruncI64I32 => on.unary(|a: u64| a as u32),
        ExtI8I32S => on.unary(|a: i32| i32::from(a as i8)),
        ExtI16I32S => on.unary(|a: i32| i32::from(a as i16)),
        ExtI32I64S => on.unary(|a: i32| i64::from(a)),
        ExtI32I64U => on.unary(|a: u32| u64::from(a)),
        TruncF64F32 => on.unary(|a: f64| a as f32),
        ExtF32F64 => on.unary(|a: f32| f64::from(a)),
        BitcastI32F32 | BitcastF32I32 => on.unary(|a: u32| a),
        BitcastI64F64 | BitcastF64I64 => on.unary(|a: u64| a),

        _ => on.giving::<0, u32>(|_, _| None),
    }
}

impl Registers<'_> {
    /// Why an operation had no answer.
    #[cold]
    pub(super) fn failure(&self, i: &Instruction) -> Error {
        use Op::*;
        match i.op {
            DivI32S | RemI32S => no_quotient::<i32>(self.get(i, 0), self.get(i, 1)),
            DivI32U | RemI32U => no_quotient::<u32>(self.get(i, 0), self.get(i, 1)),
            DivI64S | RemI64S => no_quotient::<i64>(self.get(i, 0), self.get(i, 1)),
            DivI64U | RemI64U => no_quotient::<u64>(self.get(i, 0), self.get(i, 1)),
            op => error!(Internal, "the interpreter has no case for vm.{}", op.row().name),
        }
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

/// Whether a division is one. Most of a kernel's divide an index by the size of a tile.
#[inline(always)]
fn is_shift(a: i64, b: i64) -> bool {
    (a | b) >= 0 && b.cast_unsigned().is_power_of_two()
}

/// A negative number wraps, as it does in the cast to 32 bits.
fn to_u64(value: f64) -> u64 {
    if value < 0.0 { value as i64 as u64 } else { value as u64 }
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
