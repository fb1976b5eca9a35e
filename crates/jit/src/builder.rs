//! Appends to a [`Program`], folding constants and sharing equal values as it goes.

use std::mem;

use naga::FastHashMap;

use crate::ir::{Access, Def, Input, Op, Program, Region, Stmt, Ty, Value, ValueInfo};

pub struct Builder {
    pub program: Program,
    known: FastHashMap<(Def, Ty), Value>,
    /// The entries of `known` that go out of sight when their body ends.
    scoped: Vec<Value>,
    /// The statements so far that aren't pure operations.
    effects: usize,
}

/// A body that is set aside while one nested in it is built.
pub struct Scope {
    outer: Vec<Stmt>,
    scoped: usize,
}

macro_rules! operations {
    ($($name:ident($($operand:ident),+) = $op:ident;)+) => {$(
        pub fn $name(&mut self, $($operand: impl Operand),+) -> Value {
            let ty = None$(.or($operand.ty(self)))+.unwrap_or(Ty::I32);
            $(let $operand = $operand.value(self, ty);)+
            self.op(Op::$op, &[$($operand),+])
        }
    )+};
}

/// A value, or a number that takes the type of the operands beside it.
pub trait Operand: Copy {
    fn ty(self, _builder: &Builder) -> Option<Ty> {
        None
    }
    fn value(self, builder: &mut Builder, ty: Ty) -> Value;
}

impl Operand for Value {
    fn ty(self, builder: &Builder) -> Option<Ty> {
        Some(builder.program.ty(self))
    }
    fn value(self, _: &mut Builder, _: Ty) -> Value {
        self
    }
}

impl Operand for u64 {
    fn value(self, builder: &mut Builder, ty: Ty) -> Value {
        builder.bits(ty, self)
    }
}

impl Operand for f64 {
    fn value(self, builder: &mut Builder, ty: Ty) -> Value {
        builder.float(ty, self)
    }
}

impl Builder {
    pub fn new(lanes: usize, invocations: u32) -> Self {
        let program = Program { lanes, invocations, ..Program::default() };
        Self { program, known: FastHashMap::default(), scoped: Vec::new(), effects: 0 }
    }

    pub fn open(&mut self) -> Scope {
        Scope { outer: mem::take(&mut self.program.body), scoped: self.scoped.len() }
    }

    pub fn close(&mut self, scope: Scope) -> Vec<Stmt> {
        for value in self.scoped.drain(scope.scoped..) {
            self.known.remove(&(self.program.def(value).clone(), self.program.ty(value)));
        }
        mem::replace(&mut self.program.body, scope.outer)
    }

    pub fn push(&mut self, statement: Stmt) {
        self.effects += usize::from(!matches!(statement, Stmt::Let(_)));
        self.program.body.push(statement);
    }

    /// How much has been built, in operations. An access or a branch is worth several.
    pub fn size(&self) -> usize {
        self.program.values.len() + 8 * self.effects
    }

    pub fn extend(&mut self, body: Vec<Stmt>) {
        self.program.body.extend(body);
    }

    /// The value that will be made next. Values are numbered in order.
    pub fn next(&self) -> Value {
        Value(self.program.values.len() as u32)
    }

    pub fn ty(&self, value: Value) -> Ty {
        self.program.ty(value)
    }

    /// A new value, equal to no other.
    pub fn fresh(&mut self, def: Def, ty: Ty) -> Value {
        let most = if ty == Ty::I32 { self.most(&def) } else { None };
        let value = self.next();
        self.program.values.push(ValueInfo { def, ty, most: most.unwrap_or(u32::MAX) });
        value
    }

    fn shared(&mut self, def: Def, ty: Ty) -> Value {
        let key = (def, ty);
        if let Some(value) = self.known.get(&key) {
            return *value;
        }
        let value = self.fresh(key.0.clone(), ty);
        if matches!(key.0, Def::Op(..)) {
            self.scoped.push(value);
            self.push(Stmt::Let(value));
        }
        self.known.insert(key, value);
        value
    }

    pub fn bits(&mut self, ty: Ty, bits: u64) -> Value {
        self.shared(Def::Const(bits & ty.ones()), ty)
    }

    pub fn int(&mut self, number: u32) -> Value {
        self.bits(Ty::I32, number.into())
    }

    pub fn bool(&mut self, holds: bool) -> Value {
        self.int(if holds { u32::MAX } else { 0 })
    }

    pub fn float(&mut self, ty: Ty, number: f64) -> Value {
        let bits = if ty == Ty::F64 { number.to_bits() } else { (number as f32).to_bits().into() };
        self.bits(ty, bits)
    }

    pub fn input(&mut self, input: Input) -> Value {
        match input {
            Input::Lane if self.program.lanes == 1 => self.int(0),
            Input::Gang if self.program.gangs() == 1 => self.int(0),
            _ => self.shared(Def::Input(input), Ty::I32),
        }
    }

    /// An operation whose result type follows from its operands.
    pub fn op(&mut self, op: Op, operands: &[Value]) -> Value {
        let ty = match op {
            Op::Eq | Op::ULt | Op::SLt | Op::FEq | Op::FLt | Op::FLe => Ty::I32,
            Op::Select => self.ty(operands[1]),
            _ => self.ty(operands[0]),
        };
        let simpler = match *operands {
            [a, b] => self.simplify(op, ty, a, b),
            [condition, yes, no] if op == Op::Select => self.simplify_select(condition, yes, no),
            _ => None,
        };
        simpler.unwrap_or_else(|| self.shared(Def::Op(op, operands.into()), ty))
    }

    pub fn convert(&mut self, op: Op, value: Value, ty: Ty) -> Value {
        if self.ty(value) == ty {
            return value;
        }
        match (op, self.program.constant(value), self.program.operands(value, op)) {
            (Op::Bitcast | Op::ZExt | Op::Narrow, Some(bits), _) => self.bits(ty, bits),
            (Op::Bitcast, _, Some(&[original])) => original,
            (Op::UToF, ..) if self.is_small(value) => self.convert(Op::SToF, value, ty),
            _ => self.shared(Def::Op(op, [value][..].into()), ty),
        }
    }

    /// Whether an integer is known to be the same signed as unsigned.
    pub fn is_small(&self, value: Value) -> bool {
        self.program.most(value) <= i32::MAX as u32
    }

    /// The integer that has a float's bits.
    pub fn float_bits(&mut self, value: Value) -> Value {
        let ty = if self.ty(value).bytes() == 8 { Ty::I64 } else { Ty::I32 };
        self.convert(Op::Bitcast, value, ty)
    }

    /// The float that has an integer's bits.
    pub fn float_from(&mut self, value: Value) -> Value {
        let ty = if self.ty(value).bytes() == 8 { Ty::F64 } else { Ty::F32 };
        self.convert(Op::Bitcast, value, ty)
    }

    operations! {
        add(a, b) = Add; sub(a, b) = Sub; mul(a, b) = Mul; udiv(a, b) = UDiv;
        and(a, b) = And; or(a, b) = Or; xor(a, b) = Xor;
        umin(a, b) = UMin; umax(a, b) = UMax; smin(a, b) = SMin; smax(a, b) = SMax;
        eq(a, b) = Eq; ult(a, b) = ULt; slt(a, b) = SLt;
        fadd(a, b) = FAdd; fsub(a, b) = FSub; fmul(a, b) = FMul; fdiv(a, b) = FDiv;
        fma(a, b, c) = Fma; fneg(a) = FNeg; fabs(a) = FAbs; sqrt(a) = Sqrt;
        fmin(a, b) = FMin; fmax(a, b) = FMax; feq(a, b) = FEq; flt(a, b) = FLt; fle(a, b) = FLe;
    }

    pub fn not(&mut self, value: Value) -> Value {
        self.xor(value, u64::MAX)
    }

    pub fn shl(&mut self, value: Value, amount: impl Operand) -> Value {
        let amount = amount.value(self, Ty::I32);
        self.op(Op::Shl, &[value, amount])
    }

    pub fn shr(&mut self, value: Value, amount: impl Operand) -> Value {
        let amount = amount.value(self, Ty::I32);
        self.op(Op::Shr, &[value, amount])
    }

    pub fn sar(&mut self, value: Value, amount: impl Operand) -> Value {
        let amount = amount.value(self, Ty::I32);
        self.op(Op::Sar, &[value, amount])
    }

    pub fn select(&mut self, condition: Value, yes: impl Operand, no: impl Operand) -> Value {
        let ty = yes.ty(self).or(no.ty(self)).unwrap_or(Ty::I32);
        let operands = [condition, yes.value(self, ty), no.value(self, ty)];
        self.op(Op::Select, &operands)
    }

    /// The remainder, which is zero for a divisor of zero.
    pub fn urem(&mut self, value: Value, divisor: impl Operand) -> Value {
        let divisor = divisor.value(self, self.ty(value));
        let divisor = self.umax(divisor, 1);
        if let Some(power) = self.program.constant(divisor).filter(|d| d.is_power_of_two()) {
            return self.and(value, power - 1);
        }
        let quotient = self.udiv(value, divisor);
        let whole = self.mul(quotient, divisor);
        self.sub(value, whole)
    }

    fn simplify_select(&mut self, condition: Value, yes: Value, no: Value) -> Option<Value> {
        if let Some(opposite) = self.program.complemented(condition) {
            return Some(self.select(opposite, no, yes));
        }
        if let Some(bits) = self.program.constant(condition) {
            return Some(if bits != 0 { yes } else { no });
        }
        const TRUE: u64 = u32::MAX as u64;
        match (self.program.constant(yes), self.program.constant(no)) {
            _ if yes == no => Some(yes),
            _ if self.ty(yes) != Ty::I32 => None,
            (_, Some(0)) => Some(self.and(condition, yes)),
            (Some(TRUE), _) => Some(self.or(condition, no)),
            _ => None,
        }
    }

    fn simplify(&mut self, op: Op, ty: Ty, a: Value, b: Value) -> Option<Value> {
        use Op::*;
        let right = match (self.program.constant(a), self.program.constant(b)) {
            (Some(x), Some(y)) => {
                return fold(op, self.ty(a), x, y).map(|bits| self.bits(ty, bits));
            }
            (Some(_), None) => {
                let commutes =
                    matches!(op, Add | Mul | And | Or | Xor | UMin | UMax | SMin | SMax | Eq);
                return commutes.then(|| self.op(op, &[b, a]));
            }
            (None, Some(right)) => right,
            // Constants move to the outside of sums, where they can join the address.
            (None, None) if op == Add => {
                let ((base, constant), other) = match (self.displaced(a), self.displaced(b)) {
                    (Some(split), _) => (split, b),
                    (None, split) => (split?, a),
                };
                let sum = self.add(base, other);
                return Some(self.add(sum, constant));
            }
            (None, None) => return None,
        };
        let most = if self.ty(a) == Ty::I32 { self.program.most(a).into() } else { u64::MAX };
        let inner = self
            .program
            .operands(a, op)
            .and_then(|operands| Some((operands[0], self.program.constant(*operands.get(1)?)?)));
        Some(match (op, right, inner) {
            (Add | Sub | Or | Xor | Shl | Shr | Sar, 0, _) | (Mul, 1, _) | (UDiv, 0 | 1, _) => a,
            (Mul | And, 0, _) => b,
            (Sub, ..) => self.add(a, right.wrapping_neg()),
            (Add, _, Some((base, first))) => self.add(base, first.wrapping_add(right)),
            (Xor, _, Some((base, first))) => self.xor(base, first ^ right),
            (And, ..) if smear(most) & !right == 0 => a,
            (UMin, ..) if most <= right => a,
            (ULt, ..) if most < right => self.bool(true),
            (UDiv, ..) if most < right => self.bits(ty, 0),
            // Shifting first keeps runs of lanes that share a quotient in sight of the analysis.
            (UDiv, ..) if right % 2 == 0 => {
                let shifted = self.shr(a, u64::from(right.trailing_zeros()));
                self.udiv(shifted, right >> right.trailing_zeros())
            }
            (Mul, ..) if right.is_power_of_two() => self.shl(a, u64::from(right.trailing_zeros())),
            (Mul | Shl, ..) => {
                let (base, constant) = self.displaced(a)?;
                let scaled = self.op(op, &[base, b]);
                self.add(scaled, fold(op, ty, constant, right)?)
            }
            _ => return None,
        })
    }

    /// The terms of the sum of a value and a constant.
    pub fn displaced(&self, value: Value) -> Option<(Value, u64)> {
        let terms = self.program.operands(value, Op::Add)?;
        Some((terms[0], self.program.constant(terms[1])?))
    }

    /// An access of `count` scalars. A constant term of an offset that is known to be in range moves
    /// the region instead, so that neighbouring accesses share an address.
    pub fn access(&self, mut region: Region, mut offset: Value, width: u32, count: u32) -> Access {
        if let Region::Workgroup { start, bytes } | Region::Gang { start, bytes } = &mut region
            && self.program.most(offset).saturating_add(width * count) <= *bytes
            && let Some((base, constant)) = self.displaced(offset)
        {
            (*start, *bytes, offset) = (*start + constant as u32, *bytes - constant as u32, base);
        }
        Access { region, offset, width }
    }

    /// An upper bound of an `I32`.
    fn most(&self, def: &Def) -> Option<u32> {
        let (op, operands) = match def {
            Def::Const(bits) => return Some(*bits as u32),
            Def::Input(Input::Lane) => return Some(self.program.lanes as u32 - 1),
            Def::Input(Input::Gang) => return Some(self.program.gangs() - 1),
            Def::Op(op, operands) if operands.len() > 1 => (op, operands),
            _ => return None,
        };
        let most = |index: usize| self.program.most(operands[index]);
        let constant = self.program.constant(operands[1]).map(|bits| bits as u32);
        match op {
            Op::Add => most(0).checked_add(most(1)),
            Op::Mul => most(0).checked_mul(most(1)),
            Op::Shl => most(0).checked_mul(1 << (constant? % 32)),
            Op::Shr => Some(most(0) >> (constant.unwrap_or(0) % 32)),
            Op::UDiv => Some(most(0) / constant.unwrap_or(1).max(1)),
            Op::And | Op::UMin => Some(most(0).min(most(1))),
            Op::Or | Op::Xor => Some(smear(most(0).max(most(1)).into()) as u32),
            Op::Select => Some(most(1).max(most(2))),
            _ => None,
        }
    }
}

/// Sets every bit below the highest that is set.
fn smear(bits: u64) -> u64 {
    u64::MAX.checked_shr(bits.leading_zeros()).unwrap_or(0)
}

/// An integer operation on constants of type `ty`. The caller drops the excess bits.
pub fn fold(op: Op, ty: Ty, a: u64, b: u64) -> Option<u64> {
    let width = 8 * ty.bytes();
    let signed = |bits: u64| (bits << (64 - width)) as i64 >> (64 - width);
    let truth = |holds: bool| if holds { u64::MAX } else { 0 };
    let amount = b as u32 % width;
    Some(match op {
        Op::Add => a.wrapping_add(b),
        Op::Sub => a.wrapping_sub(b),
        Op::Mul => a.wrapping_mul(b),
        Op::UDiv => a / b.max(1),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Shl => a << amount,
        Op::Shr => a >> amount,
        Op::Sar => (signed(a) >> amount) as u64,
        Op::UMin => a.min(b),
        Op::UMax => a.max(b),
        Op::SMin => signed(a).min(signed(b)) as u64,
        Op::SMax => signed(a).max(signed(b)) as u64,
        Op::Eq => truth(a == b),
        Op::ULt => truth(a < b),
        Op::SLt => truth(signed(a) < signed(b)),
        _ => return None,
    })
}
