//! WGSL's numeric built-in functions.

use halvik_base::{Result, bail};
use naga::BinaryOperator::{Add, Divide, Less, Multiply, Subtract};
use naga::{MathFunction as F, Scalar, ScalarKind, UnaryOperator};

use super::arithmetic::{extreme, fit, from_bits, magnitude, round_to_f16, to_bits, unary};
use super::types::held_as;
use super::{Lowering, Num, Val, bits, elementary};
use crate::builder::Builder;
use crate::ir::{Op, Ty, Value};

impl Lowering<'_> {
    pub(super) fn builtin(&mut self, fun: F, arguments: &[Val]) -> Result<Val> {
        let (x, y) = (&arguments[0], &arguments[arguments.len().min(2) - 1]);
        if let Some(val) = packing(&mut self.b, fun, x, y) {
            return Ok(val);
        }
        match fun {
            F::Dot => self.dot(x, y),
            F::Length => self.length(x),
            F::Distance => {
                let difference = self.binary(Subtract, x, y)?;
                self.length(&difference)
            }
            F::Normalize => {
                let length = self.length(x)?;
                self.binary(Divide, x, &length)
            }
            F::Cross => {
                let (x, y) = (x.items(), y.items());
                let minors = [(1, 2), (2, 0), (0, 1)].into_iter().map(|(i, j)| {
                    self.determinant(&[
                        vec![x[i].clone(), x[j].clone()],
                        vec![y[i].clone(), y[j].clone()],
                    ])
                });
                Ok(Val::List(minors.collect::<Result<_>>()?))
            }
            F::Outer => {
                let columns = y.items().iter().map(|weight| self.binary(Multiply, x, weight));
                Ok(Val::List(columns.collect::<Result<_>>()?))
            }
            F::FaceForward => {
                let (dot, zero) = (self.dot(y, &arguments[2])?, self.like(x, 0.0));
                let (faces, opposite) = (self.binary(Less, &dot, &zero)?, self.negate(x)?);
                self.select([&faces, x, &opposite])
            }
            F::Reflect => {
                let dot = self.dot(y, x)?;
                let twice = self.binary(Add, &dot, &dot)?;
                let change = self.binary(Multiply, y, &twice)?;
                self.binary(Subtract, x, &change)
            }
            F::Refract => self.refract(x, y, &arguments[2]),
            F::Transpose => {
                let row = |row: usize| x.items().iter().map(|it| it.items()[row].clone()).collect();
                Ok(Val::List((0..x.items()[0].items().len()).map(row).map(Val::List).collect()))
            }
            F::Determinant => self.determinant(&columns(x)),
            F::Inverse => self.inverse(&columns(x)),
            F::Modf => {
                let whole = self.builtin(F::Trunc, arguments)?;
                Ok(Val::List([self.binary(Subtract, x, &whole)?, whole].into()))
            }
            F::Frexp => {
                let fraction = self.zip(&[x], &mut |b, nums| Ok(frexp(b, nums[0]).0))?;
                let exponent = self.zip(&[x], &mut |b, nums| Ok(frexp(b, nums[0]).1))?;
                Ok(Val::List([fraction, exponent].into()))
            }
            _ => self.zip(&arguments.iter().collect::<Vec<_>>(), &mut |b, nums| each(b, fun, nums)),
        }
    }

    /// A number of the same scalar type as `val`.
    fn like(&mut self, val: &Val, number: f64) -> Val {
        let scalar = val.first().scalar;
        Val::new(self.b.float(held_as(scalar), number), scalar)
    }

    fn negate(&mut self, val: &Val) -> Result<Val> {
        self.zip(&[val], &mut |b, nums| Ok(unary(b, UnaryOperator::Negate, nums[0])))
    }

    fn length(&mut self, x: &Val) -> Result<Val> {
        if let Val::Num(_) = x {
            return self.builtin(F::Abs, std::slice::from_ref(x));
        }
        let square = self.dot(x, x)?;
        self.builtin(F::Sqrt, &[square])
    }

    fn refract(&mut self, ray: &Val, normal: &Val, ratio: &Val) -> Result<Val> {
        let (zero, one, cosine) =
            (self.like(ray, 0.0), self.like(ray, 1.0), self.dot(normal, ray)?);
        let square = self.binary(Multiply, &cosine, &cosine)?;
        let sine_square = self.binary(Subtract, &one, &square)?;
        let ratio_square = self.binary(Multiply, ratio, ratio)?;
        let bent = self.binary(Multiply, &ratio_square, &sine_square)?;
        let k = self.binary(Subtract, &one, &bent)?;
        let is_reflected = self.binary(Less, &k, &zero)?;
        let (along, root) = (self.binary(Multiply, ratio, &cosine)?, self.builtin(F::Sqrt, &[k])?);
        let along = self.binary(Add, &along, &root)?;
        let (scaled, change) =
            (self.binary(Multiply, ray, ratio)?, self.binary(Multiply, normal, &along)?);
        let refracted = self.binary(Subtract, &scaled, &change)?;
        self.select([&is_reflected, &zero, &refracted])
    }

    fn determinant(&mut self, matrix: &[Vec<Val>]) -> Result<Val> {
        if matrix.len() == 1 {
            return Ok(matrix[0][0].clone());
        }
        let cofactors = (0..matrix.len()).map(|row| self.cofactor(matrix, 0, row));
        let cofactors = Val::List(cofactors.collect::<Result<_>>()?);
        self.dot(&Val::List(matrix[0][..].into()), &cofactors)
    }

    fn cofactor(&mut self, matrix: &[Vec<Val>], column: usize, row: usize) -> Result<Val> {
        let mut minor = matrix.to_vec();
        minor.remove(column);
        minor.iter_mut().for_each(|column| drop(column.remove(row)));
        let minor = self.determinant(&minor)?;
        if (column + row).is_multiple_of(2) { Ok(minor) } else { self.negate(&minor) }
    }

    fn inverse(&mut self, matrix: &[Vec<Val>]) -> Result<Val> {
        let adjugate = (0..matrix.len()).map(|column| {
            let items = (0..matrix.len()).map(|row| self.cofactor(matrix, row, column));
            Ok(Val::List(items.collect::<Result<_>>()?))
        });
        let adjugate = Val::List(adjugate.collect::<Result<_>>()?);
        let determinant = self.determinant(matrix)?;
        self.binary(Divide, &adjugate, &determinant)
    }
}

fn columns(matrix: &Val) -> Vec<Vec<Val>> {
    matrix.items().iter().map(|column| column.items().to_vec()).collect()
}

/// The functions that pack a vector into a word or take one apart. `None` for any other.
fn packing(b: &mut Builder, fun: F, x: &Val, y: &Val) -> Option<Val> {
    let (values, word) = (x.values(), x.first().value);
    let floats = |values: Vec<Value>| Val::vector(values, Scalar::F32);
    let mut pack_each = |field: fn(&mut Builder, Value) -> Value| {
        let fields: Vec<_> = values.iter().map(|value| field(b, *value)).collect();
        Val::Num(bits::pack(b, &fields))
    };
    Some(match fun {
        F::Pack4xI8 | F::Pack4xU8 => pack_each(|_, x| x),
        F::Pack4xU8Clamp => pack_each(|b, x| b.umin(x, 255)),
        F::Pack4xI8Clamp => pack_each(|b, x| {
            let x = b.smax(x, -128i64 as u64);
            b.smin(x, 127)
        }),
        F::Pack2x16float => pack_each(|b, x| {
            let half = fit(b, x, Scalar::F16);
            to_bits(b, half)
        }),
        F::Pack4x8snorm | F::Pack2x16snorm => Val::Num(bits::pack_normalised(b, &values, true)),
        F::Pack4x8unorm | F::Pack2x16unorm => Val::Num(bits::pack_normalised(b, &values, false)),
        F::Unpack4x8snorm => floats(bits::unpack_normalised(b, word, 4, true)),
        F::Unpack4x8unorm => floats(bits::unpack_normalised(b, word, 4, false)),
        F::Unpack2x16snorm => floats(bits::unpack_normalised(b, word, 2, true)),
        F::Unpack2x16unorm => floats(bits::unpack_normalised(b, word, 2, false)),
        F::Unpack2x16float => {
            let halves = bits::unpack(b, word, 2, false).into_iter();
            floats(halves.map(|half| from_bits(b, half, Scalar::F16)).collect())
        }
        F::Unpack4xI8 => Val::vector(bits::unpack(b, word, 4, true), Scalar::I32),
        F::Unpack4xU8 => Val::vector(bits::unpack(b, word, 4, false), Scalar::U32),
        F::Dot4I8Packed | F::Dot4U8Packed => {
            let is_signed = fun == F::Dot4I8Packed;
            let left = bits::unpack(b, word, 4, is_signed);
            let right = bits::unpack(b, y.num().value, 4, is_signed);
            let sum = left.into_iter().zip(right).fold(b.int(0), |sum, (left, right)| {
                let product = b.mul(left, right);
                b.add(sum, product)
            });
            Val::new(sum, if is_signed { Scalar::I32 } else { Scalar::U32 })
        }
        _ => return None,
    })
}

/// The bits of a float's fraction, and its exponent's bias.
fn float_format(ty: Ty) -> (u64, u64) {
    if ty == Ty::F64 { (52, 1023) } else { (23, 127) }
}

fn frexp(b: &mut Builder, x: Num) -> (Num, Num) {
    let (fraction_bits, bias) = float_format(b.ty(x.value));
    let size = b.fabs(x.value);
    let is_tiny = b.flt(size, 0.5f64.powi(bias as i32 - 1));
    let raised = b.fmul(x.value, 2f64.powi(64));
    let normal = b.select(is_tiny, raised, x.value);
    let bits = b.float_bits(normal);
    let field = (2 * bias + 1) << fraction_bits;
    let (exponent, fraction) = (b.and(bits, field), b.and(bits, !field));
    let fraction = b.or(fraction, (bias - 1) << fraction_bits);
    let fraction = b.float_from(fraction);
    let exponent = b.shr(exponent, fraction_bits);
    let exponent = b.convert(Op::Narrow, exponent, Ty::I32);
    let excess = b.select(is_tiny, bias - 1 + 64, bias - 1);
    let exponent = b.sub(exponent, excess);
    let (is_some, is_finite) = (b.flt(0.0, size), b.flt(size, f64::INFINITY));
    let is_usual = b.and(is_some, is_finite);
    let fraction = Num { value: b.select(is_usual, fraction, x.value), ..x };
    (fraction, Num { value: b.and(exponent, is_usual), scalar: Scalar::I32 })
}

/// Scales in three steps, which is enough to get from any finite number to any other.
fn ldexp(b: &mut Builder, mut x: Value, mut exponent: Value) -> Value {
    let (fraction_bits, bias) = float_format(b.ty(x));
    for _ in 0..3 {
        let step = b.smax(exponent, 1u64.wrapping_sub(bias));
        let step = b.smin(step, bias);
        exponent = b.sub(exponent, step);
        let field = b.add(step, bias);
        let field = b.convert(Op::ZExt, field, if b.ty(x) == Ty::F64 { Ty::I64 } else { Ty::I32 });
        let power = b.shl(field, fraction_bits);
        let power = b.float_from(power);
        x = b.fmul(x, power);
    }
    x
}

fn saturate(b: &mut Builder, x: Value) -> Value {
    let x = b.fmax(x, 0.0);
    b.fmin(x, 1.0)
}

/// A function that treats each member of a vector alone.
fn each(b: &mut Builder, fun: F, arguments: &[Num]) -> Result<Num> {
    if let Some(result) = bits::function(b, fun, arguments) {
        return Ok(result);
    }
    let argument = |index: usize| arguments[index.min(arguments.len() - 1)].value;
    let (x, y, z, scalar) = (argument(0), argument(1), argument(2), arguments[0].scalar);
    let ty = held_as(scalar);
    let value = match (fun, scalar.kind) {
        (F::Min | F::Max, _) => return Ok(extreme(b, fun == F::Max, arguments[0], arguments[1])),
        (F::Clamp, _) => {
            let raised = extreme(b, true, arguments[0], arguments[1]);
            return Ok(extreme(b, false, raised, arguments[2]));
        }
        (F::Abs, ScalarKind::Float) => b.fabs(x),
        (F::Abs, ScalarKind::Sint) => magnitude(b, x),
        (F::Abs, _) => x,
        (F::Sign, ScalarKind::Float) => {
            let (is_negative, is_positive) = (b.flt(x, 0.0), b.flt(0.0, x));
            let sign = b.select(is_negative, -1.0, x);
            b.select(is_positive, 1.0, sign)
        }
        (F::Sign, ScalarKind::Sint) => {
            let sign = b.smax(x, u64::MAX);
            b.smin(sign, 1)
        }
        (F::Sign, _) => b.umin(x, 1),
        (F::Saturate, _) => saturate(b, x),
        (F::Radians, _) => b.fmul(x, 1f64.to_radians()),
        (F::Degrees, _) => b.fmul(x, 1f64.to_degrees()),
        (F::Ceil, _) => b.op(Op::Ceil, &[x]),
        (F::Floor, _) => b.op(Op::Floor, &[x]),
        (F::Round, _) => b.op(Op::Round, &[x]),
        (F::Trunc, _) => b.op(Op::Trunc, &[x]),
        (F::Fract, _) => {
            let floor = b.op(Op::Floor, &[x]);
            b.fsub(x, floor)
        }
        (F::Ldexp, _) => ldexp(b, x, y),
        (F::Fma, _) => b.fma(x, y, z),
        (F::Mix, _) => {
            let rest = b.fsub(1.0, z);
            let first = b.fmul(x, rest);
            b.fma(y, z, first)
        }
        (F::Step, _) => {
            let (is_past, one) = (b.fle(x, y), b.float(ty, 1.0));
            b.select(is_past, one, 0.0)
        }
        (F::SmoothStep, _) => {
            let (gone, width) = (b.fsub(z, x), b.fsub(y, x));
            let t = b.fdiv(gone, width);
            let t = saturate(b, t);
            let (square, slope) = (b.fmul(t, t), b.fma(t, -2.0, 3.0));
            b.fmul(square, slope)
        }
        (F::Sqrt, _) => b.sqrt(x),
        (F::InverseSqrt, _) => {
            let root = b.sqrt(x);
            b.fdiv(1.0, root)
        }
        (F::QuantizeToF16, _) => round_to_f16(b, x),
        _ if elementary::covers(fun) && ty == Ty::F32 => elementary::function(b, fun, x, y),
        _ if elementary::covers(fun) => {
            bail!(Unimplemented, "the function {fun:?} isn't supported for f64 on the CPU")
        }
        _ => bail!(Unimplemented, "the function {fun:?} isn't supported on the CPU"),
    };
    Ok(fit(b, value, scalar))
}
