//! Chooses how many invocations make a gang.
//!
//! Wider gangs spread the cost of checks, branches and barriers, and hide the latency of
//! arithmetic. Narrower ones spill fewer registers and compile sooner.

use halvik_status::Result;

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
    if size > LARGE_KERNEL {
        let lanes = if size > 4 * LARGE_KERNEL { 4 } else { 8 };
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
    /// Whether it does little with its data but move whole vectors, and so needs few registers.
    fn mostly_moves(&self) -> bool {
        self.excess_of_moves(&self.program.body) >= 0.0
    }

    fn excess_of_moves(&self, body: &[Stmt]) -> f64 {
        let varies = |value: Value| *self.analysis.shape(value) == Shape::Varying;
        let each = body.iter().map(|statement| match statement {
            Stmt::Let(value) if varies(*value) => -1.0,
            Stmt::Load { access, results: values } | Stmt::Store { access, values } => {
                let is_scattered = varies(access.offset) || values.len() > 1;
                match values.iter().any(|value| varies(*value)) {
                    true if is_scattered => -SCATTERED,
                    true => 0.5,
                    false => 0.0,
                }
            }
            Stmt::Barrier => 2.0,
            Stmt::Block { body, .. } | Stmt::If { body, .. } => self.excess_of_moves(body),
            Stmt::Loop { body, .. } => TRIPS * self.excess_of_moves(body),
            _ => 0.0,
        });
        each.sum()
    }
}
