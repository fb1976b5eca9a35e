//! The compiler's own form of a kernel: one invocation's work on scalars, in structured SSA.
//!
//! A value is visible from its statement to the end of the body that holds that statement, so
//! whatever leaves a block or a loop passes through a [`Join`]. A boolean is an `I32` that is all
//! zeros or all ones.

use smallvec::SmallVec;

/// The most invocations that run in step. A mask of them is one `I32`.
pub const MAX_LANES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    I32,
    I64,
    F32,
    F64,
}

impl Ty {
    pub fn bytes(self) -> u32 {
        match self {
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    /// Every bit of the type, set.
    pub fn ones(self) -> u64 {
        u64::MAX >> (64 - 8 * self.bytes())
    }
}

/// An operation that has no effect and can't trap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Add,
    Sub,
    Mul,
    /// A divisor of zero counts as one.
    UDiv,
    And,
    Or,
    Xor,
    /// Shifts take an `I32` amount, modulo the width.
    Shl,
    Shr,
    Sar,
    UMin,
    UMax,
    SMin,
    SMax,
    Eq,
    ULt,
    SLt,
    Select,
    FAdd,
    FSub,
    FMul,
    FDiv,
    /// Fused only where the processor can.
    Fma,
    FNeg,
    FAbs,
    /// `if a < b { a } else { b }`
    FMin,
    /// `if a > b { a } else { b }`
    FMax,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    Round,
    FEq,
    FLt,
    FLe,
    Bitcast,
    SToF,
    UToF,
    /// Any result when the operand is out of range.
    FToS,
    FToU,
    ZExt,
    SExt,
    Narrow,
    FResize,
    /// The first operand in the lane that the second names, modulo the number of lanes.
    Shuffle,
    /// The operand in the lane whose number is this one's XOR the constant.
    LaneXor(u8),
    /// The operand that many lanes lower, wrapping round.
    LaneUp(u8),
}

/// A value that is known everywhere in a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// The invocation's position in its gang.
    Lane,
    /// The gang's position in its workgroup.
    Gang,
    WorkgroupId(u8),
    WorkgroupCount(u8),
    /// The length of a region in bytes.
    Length(Region),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Def {
    Const(u64),
    Input(Input),
    Op(Op, SmallVec<[Value; 3]>),
    /// The result of a [`Join`] at this position.
    Joined(Label, usize),
    /// The result of a load, an atomic or a ballot.
    Effect,
}

/// The memory of one variable. No access leaves its region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Region {
    /// The dispatch's binding at `slot`; `fixed` if nothing changes it while the kernel runs.
    Binding { slot: u32, fixed: bool },
    /// The dispatch's constants.
    Constants,
    /// A part of [`Program::tables`].
    Table { start: u32, bytes: u32 },
    /// A part of the workgroup's memory.
    Workgroup { start: u32, bytes: u32 },
    /// A part of the gang's memory, in which the lanes' variables are interleaved.
    Gang { start: u32, bytes: u32 },
}

impl Region {
    pub fn is_fixed(self) -> bool {
        matches!(self, Self::Binding { fixed: true, .. } | Self::Constants | Self::Table { .. })
    }

    /// Whether other threads may be using it.
    pub fn is_shared(self) -> bool {
        matches!(self, Self::Binding { .. })
    }

    pub fn known_length(self) -> Option<u32> {
        match self {
            Self::Binding { .. } | Self::Constants => None,
            Self::Table { bytes, .. }
            | Self::Workgroup { bytes, .. }
            | Self::Gang { bytes, .. } => Some(bytes),
        }
    }
}

/// Where up to four adjacent scalars of `width` bytes are. Out of range, they read as zero and
/// are not written. Scalars narrower than an `I32` are zero-extended, in and out.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub region: Region,
    pub offset: Value,
    pub width: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtomicOp {
    Load,
    Exchange,
    /// Stores the operand where the old value equals this one.
    CompareExchange(Value),
    /// Stores `op(old, operand)`.
    Update(Op),
}

/// An index into [`Program::joins`].
pub type Label = usize;

/// Where paths meet: the end of a block or the head of a loop.
#[derive(Debug, Default)]
pub struct Join {
    pub results: Vec<Value>,
    /// What each path brings. A loop is entered by edge 0 and repeated by edge 1.
    pub edges: Vec<Vec<Value>>,
}

pub type Scalars = SmallVec<[Value; 4]>;

/// Every body ends in `Exit`, `Repeat` or `Loop`: nothing falls off an end.
#[derive(Debug)]
pub enum Stmt {
    Let(Value),
    Load {
        access: Access,
        results: Scalars,
    },
    Store {
        access: Access,
        values: Scalars,
    },
    Atomic {
        access: Access,
        op: AtomicOp,
        operand: Value,
        result: Value,
    },
    /// The mask of the running lanes in which `condition` holds.
    Ballot {
        condition: Value,
        result: Value,
    },
    Barrier,
    Block {
        label: Label,
        body: Vec<Stmt>,
    },
    Loop {
        label: Label,
        body: Vec<Stmt>,
    },
    If {
        condition: Value,
        body: Vec<Stmt>,
    },
    /// Goes to the end of an enclosing block.
    Exit {
        label: Label,
        edge: usize,
    },
    /// Goes to the head of the loop whose body it ends.
    Repeat {
        label: Label,
    },
}

impl Stmt {
    /// Whether a barrier is among `body`, at any depth.
    pub fn any_barrier(body: &[Self]) -> bool {
        body.iter().any(|statement| match statement {
            Self::Barrier => true,
            Self::Block { body, .. } | Self::Loop { body, .. } | Self::If { body, .. } => {
                Self::any_barrier(body)
            }
            _ => false,
        })
    }
}

#[derive(Debug)]
pub struct ValueInfo {
    pub def: Def,
    pub ty: Ty,
    /// No lane, running or not, holds more than this in an `I32`. Bounds checks rely on it.
    pub most: u32,
}

#[derive(Debug, Default)]
pub struct Program {
    pub values: Vec<ValueInfo>,
    pub joins: Vec<Join>,
    pub body: Vec<Stmt>,
    /// Invocations in a gang: 1, or a power of two from 4 to [`MAX_LANES`].
    pub lanes: usize,
    /// Invocations in a workgroup.
    pub invocations: u32,
    /// Constant arrays that are indexed at run time.
    pub tables: Vec<u8>,
    pub workgroup_bytes: u32,
    pub gang_bytes: u32,
    /// One more than the highest binding slot in use.
    pub binding_count: usize,
}

impl Program {
    pub fn def(&self, value: Value) -> &Def {
        &self.values[value.index()].def
    }

    pub fn ty(&self, value: Value) -> Ty {
        self.values[value.index()].ty
    }

    pub fn most(&self, value: Value) -> u32 {
        self.values[value.index()].most
    }

    pub fn constant(&self, value: Value) -> Option<u64> {
        match self.def(value) {
            Def::Const(bits) => Some(*bits),
            _ => None,
        }
    }

    /// The operands of `value`, if `op` makes it.
    pub fn operands(&self, value: Value, op: Op) -> Option<&[Value]> {
        match self.def(value) {
            Def::Op(found, operands) if *found == op => Some(operands),
            _ => None,
        }
    }

    /// The value that `value` is the complement of.
    pub fn complemented(&self, value: Value) -> Option<Value> {
        let operands = self.operands(value, Op::Xor)?;
        (self.constant(operands[1]) == Some(self.ty(value).ones())).then_some(operands[0])
    }

    /// Gangs in a workgroup.
    pub fn gangs(&self) -> u32 {
        self.invocations.div_ceil(self.lanes as u32)
    }

    /// Calls `visit` with each value that a statement itself reads.
    pub fn for_each_use(&self, statement: &Stmt, mut visit: impl FnMut(Value)) {
        let mut edge = |label: Label, edge: usize| {
            self.joins[label].edges[edge].iter().copied().for_each(&mut visit);
        };
        match statement {
            Stmt::Loop { label, .. } => edge(*label, 0),
            Stmt::Repeat { label } => edge(*label, 1),
            Stmt::Exit { label, edge: index } => edge(*label, *index),
            Stmt::Let(value) => {
                if let Def::Op(_, operands) = self.def(*value) {
                    operands.iter().copied().for_each(visit);
                }
            }
            Stmt::Load { access, .. } => visit(access.offset),
            Stmt::Store { access, values } => {
                visit(access.offset);
                values.iter().copied().for_each(visit);
            }
            Stmt::Atomic { access, op, operand, .. } => {
                visit(access.offset);
                visit(*operand);
                if let AtomicOp::CompareExchange(expected) = op {
                    visit(*expected);
                }
            }
            Stmt::Ballot { condition, .. } | Stmt::If { condition, .. } => visit(*condition),
            Stmt::Barrier | Stmt::Block { .. } => {}
        }
    }
}
