//! Chooses how many invocations make a gang.
//!
//! Wider gangs spread the cost of checks, branches and barriers, and hide the latency of
//! arithmetic. Narrower ones spill fewer registers and compile sooner.

use halvik_base::Result;

use crate::analysis::Analysis;
use crate::ir::{MAX_LANES, Program, Stmt, Value};
use crate::shape::Shape;

/// A kernel with more operations than this has enough work in flight with two vectors.
const LARGE_KERNEL: usize = 1500;
/// How often a loop is taken to repeat.
const TRIPS: f64 = 16.0;
/// The operations on vectors that a gather or a scatter is worth.
const SCATTERED: f64 = 4.0;

/// A kernel for one width.
pub struct Translation {
    pub program: Program,
    pub analysis: Analysis,
    /// How often each value is used.
    pub uses: Vec<u32>,
}

pub fn choose(
    invocations: u32,
    translate: impl Fn(usize) -> Result<Translation>,
) -> Result<Translation> {
    // A small workgroup takes the width that leaves few lanes idle.
    let usual = match invocations {
        1 => 1,
        2..=4 | 12 | 20 => 4,
        5..=8 | 24 | 40 | 56 => 8,
        _ => 16,
    };
    let first = translate(usual)?;
    let size = first.uses.iter().filter(|uses| **uses > 0).count();
    let is_scalar = first.is_mostly_scalar();
    if size > LARGE_KERNEL || is_scalar {
        let lanes = if size > 4 * LARGE_KERNEL || is_scalar { 4 } else { 8 };
        return if lanes < usual { translate(lanes) } else { Ok(first) };
    }
    if invocations.is_multiple_of(MAX_LANES as u32) && first.mostly_moves() {
        let wide = translate(MAX_LANES)?;
        if wide.mostly_moves() {
            return Ok(wide);
        }
    }
    Ok(first)
}

impl Translation {
    fn varies(&self, value: Value) -> bool {
        *self.analysis.shape(value) == Shape::Varying
    }

    /// Whether it does little with its data but move whole vectors, and so needs few registers.
    fn mostly_moves(&self) -> bool {
        let excess_of_moves = |statement: &Stmt| match statement {
            Stmt::Let(value) if self.varies(*value) => -1.0,
            Stmt::Load { access, results: values } | Stmt::Store { access, values } => {
                let is_scattered = self.varies(access.offset) || values.len() > 1;
                match values.iter().any(|value| self.varies(*value)) {
                    true if is_scattered => -SCATTERED,
                    true => 0.5,
                    false => 0.0,
                }
            }
            Stmt::Barrier => 2.0,
            _ => 0.0,
        };
        total(&self.program.body, &excess_of_moves) >= 0.0
    }

    /// Whether its work is largely on 64-bit numbers, which take a scalar register for each lane.
    fn is_mostly_scalar(&self) -> bool {
        let excess_of_scalars = |statement: &Stmt| match *statement {
            Stmt::Let(value) if self.varies(value) && self.program.ty(value).bytes() == 8 => 4.0,
            Stmt::Let(value) if self.varies(value) => -1.0,
            _ => 0.0,
        };
        total(&self.program.body, &excess_of_scalars) > 0.0
    }
}

/// The sum of a score over the statements that run, with a guess for each loop.
fn total(body: &[Stmt], score: &impl Fn(&Stmt) -> f64) -> f64 {
    let scores = body.iter().map(|statement| match statement {
        Stmt::Block { body, .. } | Stmt::If { body, .. } => total(body, score),
        Stmt::Loop { body, .. } => TRIPS * total(body, score),
        _ => score(statement),
    });
    scores.sum()
}
