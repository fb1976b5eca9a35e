//! Fills, copies, and arithmetic on each element of a matrix.

use halvik_base::{Result, error};
use halvik_vm::{Call, Word};

use crate::Builder;
use crate::matrix::Matrix;

/// How many elements of a row are in hand at once. The compiler's tiles are this wide.
const RUN: usize = 64;

const UNARY: &str = "0rIIIrIIIII_v";
const BINARY: &str = "0rIIIrIIIrIIIII_v";

pub(crate) fn add(module: Builder) -> Builder {
    module
        .function("fill.2d.x32", "0irIIII_v", |(), call| {
            let (value, result) = (call.u32(), Matrix::rows(call)?);
            map([], result, [call.u64(), call.u64()], |[]| Some(value))
        })
        .function("copy.2d.x8", UNARY, unary(|it: u8| it))
        .function("copy.2d.x16", UNARY, unary(|it: u16| it))
        .function("copy.2d.x32", UNARY, unary(|it: u32| it))
        .function("copy.2d.x64", UNARY, unary(|it: u64| it))
        .function("ctlz.2d.i32", UNARY, unary(u32::leading_zeros))
        .function("abs.2d.f32", UNARY, of_float(f32::abs))
        .function("ceil.2d.f32", UNARY, of_float(f32::ceil))
        .function("exp.2d.f32", UNARY, of_float(f32::exp))
        .function("floor.2d.f32", UNARY, of_float(f32::floor))
        .function("log.2d.f32", UNARY, of_float(f32::ln))
        .function("neg.2d.f32", UNARY, of_float(|a| -a))
        .function("rsqrt.2d.f32", UNARY, of_float(|a| 1.0 / a.sqrt()))
        .function("add.2d.f32", BINARY, of_floats(|a, b| a + b))
        .function("sub.2d.f32", BINARY, of_floats(|a, b| a - b))
        .function("mul.2d.f32", BINARY, of_floats(|a, b| a * b))
        .function("div.2d.f32", BINARY, of_floats(|a, b| a / b))
        .function("add.2d.i32", BINARY, binary(u32::wrapping_add))
        .function("sub.2d.i32", BINARY, binary(u32::wrapping_sub))
        .function("mul.2d.i32", BINARY, binary(u32::wrapping_mul))
        .function("and.2d.i32", BINARY, binary(|a, b| a & b))
        .function("or.2d.i32", BINARY, binary(|a, b| a | b))
        .function("xor.2d.i32", BINARY, binary(|a, b| a ^ b))
        .function("shl.2d.i32", BINARY, binary(u32::wrapping_shl))
        .function("shru.2d.i32", BINARY, binary(u32::wrapping_shr))
        .function("shrs.2d.i32", BINARY, binary(|a, b| (a as i32).wrapping_shr(b) as u32))
        .function("divu.2d.i32", BINARY, partial(u32::checked_div))
        .function(
            "divs.2d.i32",
            BINARY,
            partial(|a, b| Some((a as i32).checked_div(b as i32)? as u32)),
        )
}

/// An import of this module.
trait Import: Fn(&mut (), &mut Call<'_>) -> Result<()> + Send + Sync + 'static {}

impl<F: Fn(&mut (), &mut Call<'_>) -> Result<()> + Send + Sync + 'static> Import for F {}

fn unary<T: Word>(f: impl Fn(T) -> T + Send + Sync + 'static) -> impl Import {
    move |(): &mut (), call: &mut Call<'_>| {
        let (operand, result) = (Matrix::strided(call)?, Matrix::strided(call)?);
        map([operand], result, [call.u64(), call.u64()], |[a]| Some(f(a)))
    }
}

/// A binary operation that has no result for some operands.
fn partial(f: impl Fn(u32, u32) -> Option<u32> + Send + Sync + 'static) -> impl Import {
    move |(): &mut (), call: &mut Call<'_>| {
        let operands = [Matrix::strided(call)?, Matrix::strided(call)?];
        let result = Matrix::strided(call)?;
        map(operands, result, [call.u64(), call.u64()], |[a, b]| f(a, b))
    }
}

fn binary(f: impl Fn(u32, u32) -> u32 + Send + Sync + 'static) -> impl Import {
    partial(move |a, b| Some(f(a, b)))
}

fn of_float(f: impl Fn(f32) -> f32 + Send + Sync + 'static) -> impl Import {
    unary(move |a| f(f32::from_bits(a)).to_bits())
}

fn of_floats(f: impl Fn(f32, f32) -> f32 + Send + Sync + 'static) -> impl Import {
    binary(move |a, b| f(f32::from_bits(a), f32::from_bits(b)).to_bits())
}

fn map<T: Word, const N: usize>(
    operands: [Matrix<'_>; N],
    result: Matrix<'_>,
    shape @ [rows, columns]: [u64; 2],
    f: impl Fn([T; N]) -> Option<T>,
) -> Result<()> {
    operands.iter().try_for_each(|it| it.check::<T>(shape))?;
    result.check_result::<T>(shape)?;
    // A result that is also an operand, with a stride of 0, accumulates.
    let run = if result.strides[1] == 0 { 1 } else { RUN };
    let (mut inputs, mut outputs) = ([[T::zeroed(); RUN]; N], [T::zeroed(); RUN]);
    for row in 0..if columns == 0 { 0 } else { rows } {
        for column in (0..columns).step_by(run) {
            let length = (columns - column).min(run as u64) as usize;
            for (operand, input) in operands.iter().zip(&mut inputs) {
                operand.read(row, column, &mut input[..length])?;
            }
            for (at, output) in outputs[..length].iter_mut().enumerate() {
                *output =
                    f(std::array::from_fn(|operand| inputs[operand][at])).ok_or_else(|| {
                        error!(InvalidArgument, "an integer division is by zero, or overflows")
                    })?;
            }
            result.write(row, column, &outputs[..length])?;
        }
    }
    Ok(())
}
