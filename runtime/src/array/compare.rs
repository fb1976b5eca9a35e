//! Checks an array against the one that was expected.

use halvik_base::{Result, bail, ensure};
use halvik_hal::ElementType;

use super::Array;
use super::number::Number;

/// How far a floating-point element may be from the expected one: `absolute + relative * |expected|`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tolerance {
    /// The part that is the same for every element.
    pub absolute: f64,
    /// The part that grows with the expected element.
    pub relative: f64,
}

impl Tolerance {
    /// No difference at all.
    pub const EXACT: Self = Self { absolute: 0.0, relative: 0.0 };

    /// The usual tolerance for a type, which is that of IREE's tools.
    pub fn of(element_type: ElementType) -> Self {
        let absolute = match element_type {
            ElementType::F16 => 1e-3,
            ElementType::BF16 => 1e-2,
            _ => 1e-4,
        };
        Self { absolute, relative: 1e-5 }
    }

    fn admits(self, found: Number, expected: Number) -> bool {
        let close = |(a, b): (f64, f64)| {
            let near = b.is_finite() && (a - b).abs() <= self.absolute + self.relative * b.abs();
            near || a == b || a.is_nan() && b.is_nan()
        };
        match (found.as_floats(), expected.as_floats()) {
            (Some(found), Some(expected)) => found.into_iter().zip(expected).all(close),
            _ => found.bits == expected.bits,
        }
    }
}

impl Array {
    pub(crate) fn has_zero(&self) -> bool {
        (0..self.count()).any(|index| self.get(index).bits == 0)
    }

    /// Succeeds if it has the shape, type and elements of `expected`. NaN matches NaN, and integers
    /// must be equal. The error counts the elements that differ, and gives the first.
    pub fn check_matches(&self, expected: &Self, tolerance: Tolerance) -> Result<()> {
        ensure!(
            self.shape == expected.shape && self.element_type.accepts(expected.element_type),
            FailedPrecondition,
            "expected {}, found {}",
            expected.type_name(),
            self.type_name()
        );
        // Opaque bits, which is how NumPy stores bf16, are read as this array's type.
        let wanted = |index| Number { element_type: self.element_type, ..expected.get(index) };
        let mut wrong = (0..self.count()).filter(|&at| !tolerance.admits(self.get(at), wanted(at)));
        let Some(first) = wrong.next() else { return Ok(()) };
        let (mut position, mut rest) = (self.shape.clone(), first as u64);
        for place in position.iter_mut().rev() {
            (*place, rest) = (rest % *place, rest / *place);
        }
        bail!(
            FailedPrecondition,
            "{} of {} elements differ; the first is at {position:?}: expected {}, found {}",
            wrong.count() + 1,
            self.count(),
            wanted(first),
            self.get(first)
        )
    }
}
