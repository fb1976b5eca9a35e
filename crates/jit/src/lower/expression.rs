//! Expressions, down to the operations on their scalars.

use halvik_base::{Result, bail};
use naga::{BinaryOperator, Expression, Handle, Literal, RelationalFunction, Scalar};

use super::arithmetic::{binary, convert, from_bits, to_bits, unary};
use super::types::{Kind, held_as};
use super::{Lowering, Num, Val};
use crate::ir::{Op, Ty};

impl Lowering<'_> {
    pub(super) fn define(&mut self, handle: Handle<Expression>, val: Val) {
        self.frame.expressions[handle.index()] = Some(val);
        self.frame.evaluated.push(handle);
    }

    /// The value that an expression was given, or else a constant's or a variable's.
    pub(super) fn expression(&mut self, handle: Handle<Expression>) -> Result<Val> {
        match &self.frame.expressions[handle.index()] {
            Some(val) => Ok(val.clone()),
            None => self.deeper(|this| this.evaluate(handle)),
        }
    }

    pub(super) fn evaluate(&mut self, handle: Handle<Expression>) -> Result<Val> {
        let function = self.frame.function;
        self.compute(&function.expressions[handle], Self::expression)
    }

    /// The value of one of the module's own expressions.
    pub(super) fn constant(&mut self, handle: Handle<Expression>) -> Result<Val> {
        self.deeper(|this| this.compute(&this.module.global_expressions[handle], Self::constant))
    }

    fn compute(
        &mut self,
        expression: &Expression,
        operand: fn(&mut Self, Handle<Expression>) -> Result<Val>,
    ) -> Result<Val> {
        match *expression {
            Expression::Literal(literal) => self.literal(literal),
            Expression::Constant(constant) => self.constant(self.module.constants[constant].init),
            Expression::ZeroValue(ty) => self.zero(self.types.kind(ty)?),
            Expression::FunctionArgument(index) => Ok(self.frame.arguments[index as usize].clone()),
            Expression::LocalVariable(local) => Ok(self.frame.locals[local.index()].clone()),
            Expression::GlobalVariable(global) => match self.globals.get(&global) {
                Some(variable) => Ok(variable.clone()),
                None => self.unused_global(global),
            },
            Expression::Compose { ty, ref components } => {
                let items =
                    components.iter().map(|it| operand(self, *it)).collect::<Result<Vec<_>>>()?;
                let kind = self.types.kind(ty)?;
                // Members are shared, so a short source can make a value of any size.
                self.spend(self.types.census(kind).count as usize)?;
                Ok(Val::List(match kind {
                    Kind::Vector(..) => items.iter().flat_map(Val::items).cloned().collect(),
                    _ => items.into(),
                }))
            }
            Expression::Splat { size, value } => {
                Ok(Val::List(vec![operand(self, value)?; size as usize].into()))
            }
            Expression::Swizzle { size, vector, pattern } => {
                let vector = operand(self, vector)?;
                let picked =
                    pattern[..size as usize].iter().map(|it| vector.items()[*it as usize].clone());
                Ok(Val::List(picked.collect()))
            }
            Expression::Access { base, index } => {
                let (base, index) = (operand(self, base)?, operand(self, index)?);
                self.element(&base, index.num())
            }
            Expression::AccessIndex { base, index } => {
                let base = operand(self, base)?;
                self.member(&base, index)
            }
            Expression::Load { pointer } => {
                let pointer = operand(self, pointer)?;
                self.load(pointer.place())
            }
            Expression::ArrayLength(pointer) => {
                let pointer = operand(self, pointer)?;
                Ok(self.array_length(pointer.place()))
            }
            Expression::Unary { op, expr } => {
                let val = operand(self, expr)?;
                self.zip(&[&val], &mut |b, nums| Ok(unary(b, op, nums[0])))
            }
            Expression::Binary { op, left, right } => {
                let (left, right) = (operand(self, left)?, operand(self, right)?);
                self.binary(op, &left, &right)
            }
            Expression::Select { condition, accept, reject } => {
                let operands =
                    [&operand(self, condition)?, &operand(self, accept)?, &operand(self, reject)?];
                self.select(operands)
            }
            Expression::Relational { fun, argument } => {
                let argument = operand(self, argument)?;
                self.relational(fun, &argument)
            }
            Expression::Math { fun, arg, arg1, arg2, arg3 } => {
                let arguments = [Some(arg), arg1, arg2, arg3].into_iter().flatten();
                let arguments =
                    arguments.map(|it| operand(self, it)).collect::<Result<Vec<_>>>()?;
                self.builtin(fun, &arguments)
            }
            Expression::As { expr, target } => {
                let val = operand(self, expr)?;
                self.convert(&val, target)
            }
            Expression::Bitcast { expr, ty } => {
                let val = operand(self, expr)?;
                Ok(self.bitcast(&val, self.types.kind(ty)?))
            }
            _ => refuse(expression),
        }
    }

    fn literal(&mut self, literal: Literal) -> Result<Val> {
        let bits = match literal {
            Literal::F64(number) | Literal::AbstractFloat(number) => number.to_bits(),
            Literal::F32(number) => number.to_bits().into(),
            Literal::F16(number) => number.to_f32().to_bits().into(),
            Literal::U16(number) => number.into(),
            Literal::I16(number) => number as u64,
            Literal::U32(number) => number.into(),
            Literal::I32(number) => number as u64,
            Literal::U64(number) => number,
            Literal::I64(number) | Literal::AbstractInt(number) => number as u64,
            Literal::Bool(holds) => u64::from(holds).wrapping_neg(),
        };
        Ok(Val::new(self.b.bits(held_as(literal.scalar()), bits), literal.scalar()))
    }

    pub(super) fn binary(&mut self, op: BinaryOperator, left: &Val, right: &Val) -> Result<Val> {
        let are_lists = matches!((left, right), (Val::List(_), Val::List(_)));
        if op != BinaryOperator::Multiply || !are_lists || !(left.is_matrix() || right.is_matrix())
        {
            return self.zip(&[left, right], &mut |b, nums| Ok(binary(b, op, nums[0], nums[1])));
        }
        if right.is_matrix() {
            let columns = right.items().iter().map(|column| self.dot(left, column));
            return Ok(Val::List(columns.collect::<Result<_>>()?));
        }
        self.dot(left, right)
    }

    /// The sum of the members of `left`, a vector or a matrix, weighted by the vector `right`.
    pub(super) fn dot(&mut self, left: &Val, right: &Val) -> Result<Val> {
        let mut sum = self.binary(BinaryOperator::Multiply, &left.items()[0], &right.items()[0])?;
        for (left, right) in left.items().iter().zip(right.items()).skip(1) {
            let product = self.binary(BinaryOperator::Multiply, left, right)?;
            sum = self.binary(BinaryOperator::Add, &sum, &product)?;
        }
        Ok(sum)
    }

    /// Takes a condition, and the values for when it holds and when it doesn't.
    pub(super) fn select(&mut self, operands: [&Val; 3]) -> Result<Val> {
        self.zip(&operands, &mut |b, nums| {
            Ok(Num { value: b.select(nums[0].value, nums[1].value, nums[2].value), ..nums[1] })
        })
    }

    pub(super) fn convert(&mut self, val: &Val, target: Scalar) -> Result<Val> {
        self.zip(&[val], &mut |b, nums| Ok(convert(b, nums[0], target)))
    }

    fn relational(&mut self, fun: RelationalFunction, argument: &Val) -> Result<Val> {
        let op = match fun {
            RelationalFunction::All => Op::And,
            RelationalFunction::Any => Op::Or,
            RelationalFunction::IsNan | RelationalFunction::IsInf => {
                return self.zip(&[argument], &mut |b, nums| {
                    let x = nums[0].value;
                    let value = if fun == RelationalFunction::IsNan {
                        let ordered = b.feq(x, x);
                        b.not(ordered)
                    } else {
                        let size = b.fabs(x);
                        b.feq(size, f64::INFINITY)
                    };
                    Ok(Num { value, scalar: Scalar::BOOL })
                });
            }
        };
        let values = argument.values();
        let value = values[1..].iter().fold(values[0], |all, one| self.b.op(op, &[all, *one]));
        Ok(Val::new(value, Scalar::BOOL))
    }

    pub(super) fn bitcast(&mut self, val: &Val, kind: Kind) -> Val {
        let (Kind::Scalar(scalar) | Kind::Vector(_, scalar)) = kind else {
            unreachable!("the validator admits only scalars and vectors here");
        };
        let b = &mut self.b;
        let (from, to) = (8 * u64::from(val.first().scalar.width), 8 * u64::from(scalar.width));
        let parts: Vec<_> = val.items().iter().map(|item| to_bits(b, item.num())).collect();
        let ty = if to == 64 { Ty::I64 } else { Ty::I32 };
        let mut results = (0..u64::from(kind.member_count().max(1))).map(|index| {
            let first = (index * to / from) as usize;
            let bits = if to < from {
                let shifted = b.shr(parts[first], index * to % from);
                let part = b.convert(Op::Narrow, shifted, ty);
                b.and(part, (1 << to) - 1)
            } else {
                (0..to / from).fold(b.bits(ty, 0), |whole, position| {
                    let part = b.convert(Op::ZExt, parts[first + position as usize], ty);
                    let part = b.shl(part, position * from);
                    b.or(whole, part)
                })
            };
            Val::new(from_bits(b, bits, scalar), scalar)
        });
        match kind {
            Kind::Vector(..) => Val::List(results.collect()),
            _ => results.next().expect("there is at least one"),
        }
    }
}

fn refuse(expression: &Expression) -> Result<Val> {
    use Expression as E;
    let what = match expression {
        E::CallResult(_)
        | E::AtomicResult { .. }
        | E::WorkGroupUniformLoadResult { .. }
        | E::SubgroupBallotResult
        | E::SubgroupOperationResult { .. } => {
            bail!(InvalidArgument, "a `continue` skips a declaration that `continuing` uses");
        }
        E::Override(_) => bail!(InvalidArgument, "its overrides haven't been given values"),
        E::ImageSample { .. } | E::ImageLoad { .. } | E::ImageQuery { .. } => "textures",
        E::Derivative { .. } => "derivatives",
        E::CooperativeLoad { .. } | E::CooperativeMultiplyAdd { .. } => "cooperative matrices",
        _ => "ray queries",
    };
    bail!(Unimplemented, "{what} aren't supported on the CPU")
}
