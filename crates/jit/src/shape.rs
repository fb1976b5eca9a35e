//! What is known about how a value differs between the lanes of a gang.
//!
//! Lanes fall into classes. A class has one scalar, the value of its first lane (its leader), and
//! each other lane is a known constant away from that. So `gid.x` is one class with offsets 0, 1,
//! 2…, and `gid.y * width + gid.x` in an 8 × 8 workgroup is one class a row.

use std::rc::Rc;

use smallvec::SmallVec;

use crate::builder::fold;
use crate::ir::{MAX_LANES, Op, Ty};

/// The most low zero bits that are tracked. More would only slow the analysis down.
const MAX_ZEROS: u32 = 10;
/// The most classes. Each takes a scalar register, and with more a vector is cheaper.
const MAX_CLASSES: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    /// The same in every lane, with this many low bits known to be zero.
    Uniform(u32),
    Classes(Rc<Classes>),
    /// Nothing is known: every lane is its own class.
    Varying,
}

#[derive(Debug, PartialEq)]
pub struct Classes {
    leaders: SmallVec<[u8; MAX_CLASSES]>,
    class: [u8; MAX_LANES],
    offset: [u32; MAX_LANES],
    /// Low bits that are zero in every leader.
    zeros: u32,
}

impl Shape {
    pub fn constant(bits: u64) -> Self {
        Self::Uniform(bits.trailing_zeros().min(MAX_ZEROS))
    }

    /// The shape of the lane numbers.
    pub fn lane_numbers(lanes: usize) -> Self {
        Self::group(lanes, |from, to| Some((to - from) as u32), |_| MAX_ZEROS)
    }

    pub fn varying(lanes: usize) -> Self {
        if lanes == 1 { Self::Uniform(0) } else { Self::Varying }
    }

    pub fn is_uniform(&self) -> bool {
        matches!(self, Self::Uniform(_))
    }

    /// The first lane of each class.
    pub fn leaders(&self, lanes: usize) -> SmallVec<[usize; MAX_CLASSES]> {
        match self {
            Self::Uniform(_) => (0..1).collect(),
            Self::Classes(classes) => classes.leaders.iter().map(|lane| *lane as usize).collect(),
            Self::Varying => (0..lanes).collect(),
        }
    }

    pub fn class(&self, lane: usize) -> usize {
        match self {
            Self::Uniform(_) => 0,
            Self::Classes(classes) => classes.class[lane].into(),
            Self::Varying => lane,
        }
    }

    /// What a lane adds to its leader, wrapping.
    pub fn offset(&self, lane: usize) -> u32 {
        match self {
            Self::Classes(classes) => classes.offset[lane],
            _ => 0,
        }
    }

    fn step(&self, from: usize, to: usize) -> Option<u32> {
        (self.class(from) == self.class(to))
            .then(|| self.offset(to).wrapping_sub(self.offset(from)))
    }

    fn zeros(&self, lane: usize) -> u32 {
        match self {
            Self::Uniform(zeros) => *zeros,
            Self::Classes(classes) => classes.zeros.min(classes.offset[lane].trailing_zeros()),
            Self::Varying => 0,
        }
    }

    /// Whether the offsets fit in the leaders' zero bits, so that adding one never carries.
    fn never_carries(&self) -> bool {
        matches!(self, Self::Classes(it) if it.offset.iter().all(|offset| offset >> it.zeros == 0))
    }

    /// The length of the run of consecutive numbers that the lanes repeat, if it can't wrap round.
    pub fn run_length(&self, lanes: usize) -> Option<usize> {
        let length = (1..lanes).find(|lane| self.offset(*lane) == 0).unwrap_or(lanes);
        let is_in_run = |lane| self.class(lane) == 0 && self.offset(lane) as usize == lane % length;
        (self.never_carries() && (0..lanes).all(is_in_run)).then_some(length)
    }

    /// Sorts lanes into classes, given the known differences between them.
    fn group(
        lanes: usize,
        step: impl Fn(usize, usize) -> Option<u32>,
        zeros: impl Fn(usize) -> u32,
    ) -> Self {
        let mut classes = Classes {
            leaders: SmallVec::new(),
            class: [0; MAX_LANES],
            offset: [0; MAX_LANES],
            zeros: MAX_ZEROS,
        };
        for lane in 0..lanes {
            let mut leaders = classes.leaders.iter().enumerate();
            match leaders.find_map(|(class, leader)| Some((class, step(*leader as usize, lane)?))) {
                Some((class, offset)) => {
                    (classes.class[lane], classes.offset[lane]) = (class as u8, offset);
                }
                None if classes.leaders.len() == (lanes / 4).clamp(1, MAX_CLASSES) => {
                    return Self::Varying;
                }
                None => {
                    classes.class[lane] = classes.leaders.len() as u8;
                    classes.leaders.push(lane as u8);
                    classes.zeros = classes.zeros.min(zeros(lane));
                }
            }
        }
        if classes.leaders.len() == 1 && classes.offset == [0; MAX_LANES] {
            Self::Uniform(classes.zeros)
        } else {
            Self::Classes(Rc::new(classes))
        }
    }

    /// What holds of a value that has one of the two shapes, the same one in all lanes.
    pub fn either(&self, other: &Self, lanes: usize) -> Self {
        match (self, other) {
            (Self::Varying, _) | (_, Self::Varying) => Self::Varying,
            (Self::Uniform(a), Self::Uniform(b)) => Self::Uniform(*a.min(b)),
            _ if self == other => self.clone(),
            _ => Self::group(
                lanes,
                |from, to| self.step(from, to).filter(|step| other.step(from, to) == Some(*step)),
                |lane| self.zeros(lane).min(other.zeros(lane)),
            ),
        }
    }

    /// The shape of any function of values that have these shapes.
    pub fn function_of(operands: &[&Self], lanes: usize) -> Self {
        if operands.iter().all(|shape| shape.is_uniform()) {
            return Self::Uniform(0);
        }
        let equal = |from, to| operands.iter().all(|shape| shape.step(from, to) == Some(0));
        Self::group(lanes, |from, to| equal(from, to).then_some(0), |_| 0)
    }

    /// The shape of an operation on two `I32`s, of which the second may be a known constant.
    pub fn arithmetic(op: Op, a: &Self, b: &Self, constant: Option<u32>, lanes: usize) -> Self {
        let zeros = |lane| match (op, constant) {
            (Op::Add | Op::Sub | Op::Or | Op::Xor, _) => a.zeros(lane).min(b.zeros(lane)),
            (Op::Mul, _) => a.zeros(lane) + b.zeros(lane),
            (Op::And, _) => a.zeros(lane).max(b.zeros(lane)),
            (Op::Shl, _) => a.zeros(lane) + constant.unwrap_or(0) % 32,
            (Op::Shr | Op::Sar, Some(amount)) => a.zeros(lane).saturating_sub(amount % 32),
            _ => 0,
        };
        if a.is_uniform() && b.is_uniform() {
            return Self::Uniform(zeros(0).min(MAX_ZEROS));
        }
        let apply = |x: u32, y: u32| fold(op, Ty::I32, x.into(), y.into()).map(|bits| bits as u32);
        let never_carries = a.never_carries();
        let step = |from, to| {
            let steps = (a.step(from, to)?, b.step(from, to)?);
            match (op, constant) {
                (Op::Add | Op::Sub, _) => apply(steps.0, steps.1),
                (Op::Mul | Op::Shl, Some(constant)) => apply(steps.0, constant),
                (Op::Shr | Op::Sar | Op::And | Op::Or | Op::Xor, Some(constant))
                    if never_carries =>
                {
                    Some(
                        apply(a.offset(to), constant)?
                            .wrapping_sub(apply(a.offset(from), constant)?),
                    )
                }
                _ => (steps == (0, 0)).then_some(0),
            }
        };
        Self::group(lanes, step, zeros)
    }
}
