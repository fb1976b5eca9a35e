//! Subgroup operations. A subgroup is a gang, so they are moves between the lanes of vectors.

use halvik_base::Result;
use naga::{
    BallotFindBitOrder, BinaryOperator, BuiltIn, CollectiveOperation, Direction, GatherMode,
    Module, Scalar, ScalarKind, Statement, SubgroupOperation,
};

use super::arithmetic::{binary, extreme};
use super::flow::nested;
use super::types::held_as;
use super::{Lowering, Num, Val, bits};
use crate::builder::Builder;
use crate::ir::{Def, Input, Op, Stmt, Ty, Value};

/// Whether any code of the module can tell how large a subgroup is.
pub fn sees_subgroups(module: &Module, entry: &naga::EntryPoint) -> bool {
    let tells = |binding: &Option<naga::Binding>| {
        use BuiltIn::{NumSubgroups, SubgroupId, SubgroupInvocationId, SubgroupSize};
        matches!(
            binding,
            Some(naga::Binding::BuiltIn(
                NumSubgroups | SubgroupId | SubgroupInvocationId | SubgroupSize
            ))
        )
    };
    let has_built_in = entry.function.arguments.iter().any(|argument| {
        tells(&argument.binding)
            || matches!(&module.types[argument.ty].inner, naga::TypeInner::Struct { members, .. }
                if members.iter().any(|member| tells(&member.binding)))
    });
    let functions = module.functions.iter().map(|(_, function)| function).chain([&entry.function]);
    let mut pending: Vec<&Statement> = functions.flat_map(|function| &function.body).collect();
    while let Some(statement) = pending.pop() {
        if let Statement::SubgroupBallot { .. }
        | Statement::SubgroupGather { .. }
        | Statement::SubgroupCollectiveOperation { .. }
        | Statement::ControlBarrier(naga::Barrier::SUB_GROUP) = statement
        {
            return true;
        }
        pending.extend(nested(statement).flatten());
    }
    has_built_in
}

fn ballot(b: &mut Builder, condition: Value) -> Value {
    let result = b.fresh(Def::Effect, Ty::I32);
    b.push(Stmt::Ballot { condition, result });
    result
}

fn running(b: &mut Builder) -> Value {
    let always = b.bool(true);
    ballot(b, always)
}

impl Lowering<'_> {
    pub(super) fn subgroup(&mut self, statement: &Statement) -> Result<Val> {
        match *statement {
            Statement::SubgroupBallot { predicate, .. } => {
                let condition = match predicate {
                    Some(predicate) => self.expression(predicate)?.num().value,
                    None => self.b.bool(true),
                };
                let (mask, zero) = (ballot(&mut self.b, condition), self.b.int(0));
                Ok(Val::vector([mask, zero, zero, zero], Scalar::U32))
            }
            Statement::SubgroupBallotFindBit { order, argument, .. } => {
                let mask = self.expression(argument)?.first().value;
                let lane = match order {
                    BallotFindBitOrder::Lsb => bits::trailing_zeros(&mut self.b, mask),
                    BallotFindBitOrder::Msb => {
                        let length = bits::bit_length(&mut self.b, mask);
                        self.b.sub(length, 1)
                    }
                };
                Ok(Val::new(lane, Scalar::U32))
            }
            Statement::SubgroupGather { mode, argument, .. } => {
                let (val, (op, source)) = (self.expression(argument)?, self.source_lane(mode)?);
                self.zip(&[&val], &mut |b, nums| {
                    let operands: Vec<_> = [nums[0].value].into_iter().chain(source).collect();
                    Ok(Num { value: b.op(op, &operands), ..nums[0] })
                })
            }
            Statement::SubgroupCollectiveOperation { op, collective_op, argument, .. } => {
                let val = self.expression(argument)?;
                self.zip(&[&val], &mut |b, nums| Ok(collective(b, op, collective_op, nums[0])))
            }
            _ => unreachable!("it is a subgroup statement"),
        }
    }

    /// The operation that does a gather, and its second operand if it has one.
    fn source_lane(&mut self, mode: GatherMode) -> Result<(Op, Option<Value>)> {
        use GatherMode as G;
        let operand = match mode {
            G::BroadcastFirst => running(&mut self.b),
            G::QuadSwap(Direction::X) => self.b.int(1),
            G::QuadSwap(Direction::Y) => self.b.int(2),
            G::QuadSwap(Direction::Diagonal) => self.b.int(3),
            G::Broadcast(it)
            | G::Shuffle(it)
            | G::ShuffleDown(it)
            | G::ShuffleUp(it)
            | G::ShuffleXor(it)
            | G::QuadBroadcast(it) => self.expression(it)?.num().value,
        };
        let b = &mut self.b;
        let (lane, lanes) = (b.input(Input::Lane), b.program.lanes as u64);
        let source = match (mode, b.program.constant(operand).map(|it| (it % lanes) as u8)) {
            (G::ShuffleXor(_) | G::QuadSwap(_), Some(it)) => return Ok((Op::LaneXor(it), None)),
            (G::ShuffleUp(_), Some(it)) => return Ok((Op::LaneUp(it), None)),
            (G::ShuffleDown(_), Some(it)) => return Ok((Op::LaneUp(lanes as u8 - it), None)),
            (G::ShuffleXor(_) | G::QuadSwap(_), None) => b.xor(lane, operand),
            (G::ShuffleUp(_), None) => b.sub(lane, operand),
            (G::ShuffleDown(_), None) => b.add(lane, operand),
            (G::BroadcastFirst, _) => bits::trailing_zeros(b, operand),
            (G::Broadcast(_) | G::Shuffle(_), _) => operand,
            (G::QuadBroadcast(_), _) => {
                let quad = b.and(lane, !3);
                b.add(quad, operand)
            }
        };
        Ok((Op::Shuffle, Some(source)))
    }
}

fn collective(b: &mut Builder, op: SubgroupOperation, kind: CollectiveOperation, x: Num) -> Num {
    use SubgroupOperation as S;
    if let S::All | S::Any = op {
        let sought = if op == S::All { b.not(x.value) } else { x.value };
        let found = ballot(b, sought);
        let is_none = b.eq(found, 0);
        return Num { value: if op == S::All { is_none } else { b.not(is_none) }, ..x };
    }
    let combine = |b: &mut Builder, left: Value, right: Value| {
        let (left, right) = (Num { value: left, ..x }, Num { value: right, ..x });
        let operator = match op {
            S::Min | S::Max => return extreme(b, op == S::Max, left, right).value,
            S::Add => BinaryOperator::Add,
            S::Mul => BinaryOperator::Multiply,
            S::And | S::All => BinaryOperator::And,
            S::Or | S::Any => BinaryOperator::InclusiveOr,
            S::Xor => BinaryOperator::ExclusiveOr,
        };
        binary(b, operator, left, right).value
    };
    let (identity, lane, mask) = (identity(b, op, x.scalar), b.input(Input::Lane), running(b));
    let mine = b.shr(mask, lane);
    let mine = b.and(mine, 1);
    let is_idle = b.eq(mine, 0);
    let mut value = b.select(is_idle, identity, x.value);
    let below = |b: &mut Builder, value: Value, distance: u8| {
        let (moved, wraps) =
            (b.op(Op::LaneUp(distance), &[value]), b.slt(lane, u64::from(distance)));
        b.select(wraps, identity, moved)
    };
    let distances = (0..b.program.lanes.ilog2()).map(|step| 1u8 << step);
    if kind == CollectiveOperation::Reduce {
        for distance in distances.rev() {
            let other = b.op(Op::LaneXor(distance), &[value]);
            value = combine(b, value, other);
        }
        let first = b.int(0);
        return Num { value: b.op(Op::Shuffle, &[value, first]), ..x };
    }
    if kind == CollectiveOperation::ExclusiveScan {
        value = below(b, value, 1);
    }
    for distance in distances {
        let other = below(b, value, distance);
        value = combine(b, other, value);
    }
    Num { value, ..x }
}

/// The number that `op` leaves any other unchanged with.
fn identity(b: &mut Builder, op: SubgroupOperation, scalar: Scalar) -> Value {
    use SubgroupOperation as S;
    let (ty, ones) = (held_as(scalar), u64::MAX >> (64 - 8 * scalar.width));
    match (op, scalar.kind) {
        (S::Mul, ScalarKind::Float) => b.float(ty, 1.0),
        (S::Min, ScalarKind::Float) => b.float(ty, f64::INFINITY),
        (S::Max, ScalarKind::Float) => b.float(ty, f64::NEG_INFINITY),
        (S::Mul, _) => b.bits(ty, 1),
        (S::Min, ScalarKind::Sint) => b.bits(ty, ones >> 1),
        (S::Max, ScalarKind::Sint) => b.bits(ty, !(ones >> 1)),
        (S::Min | S::And, ScalarKind::Uint) => b.bits(ty, ones),
        (S::And, _) => b.bits(ty, u64::MAX),
        _ => b.bits(ty, 0),
    }
}
