//! Writes out short loops whose trip count is constant. Their indices become constants, so arrays
//! stay in registers and bounds checks go.

use halvik_base::Result;

use super::Lowering;
use super::flow::Leaves;
use crate::ir::Stmt;

/// The most iterations that are written out.
const MAX_TRIPS: usize = 32;
/// The most code that one nest of loops may become, by [`weight`].
const MAX_WEIGHT: usize = 600;

/// Whether a loop is being written out on trial.
#[derive(Clone, Copy, PartialEq)]
pub enum Trial {
    None,
    Going,
    /// It holds a loop that must stay one, so the rest of the trial is a waste.
    Lost,
}

/// About how much machine code statements become.
fn weight(body: &[Stmt]) -> usize {
    let weights = body.iter().map(|statement| match statement {
        Stmt::Let(_) => 1,
        Stmt::Load { access, .. } | Stmt::Store { access, .. } if !access.region.is_shared() => 6,
        Stmt::Load { .. } | Stmt::Store { .. } | Stmt::Atomic { .. } => 24,
        Stmt::Block { body, .. } | Stmt::Loop { body, .. } | Stmt::If { body, .. } => {
            4 + weight(body)
        }
        _ => 2,
    });
    weights.sum()
}

impl Lowering<'_> {
    /// Repeats `iteration` until it breaks, if that is soon and certain. Otherwise it undoes all,
    /// and returns whether the caller must build a real loop.
    pub(super) fn unroll(&mut self, iteration: impl Fn(&mut Self) -> Result<()>) -> Result<bool> {
        let outer = self.trial;
        if outer == Trial::Lost {
            return Ok(false);
        }
        self.spend(self.slots.len() / 8)?;
        let (slots, gang_bytes) = (self.slots.clone(), self.b.program.gang_bytes);
        let joins = &self.b.program.joins;
        let exits: Vec<_> =
            self.targets.iter().map(|it| (it.label, joins[it.label].edges.len())).collect();
        self.trial = Trial::Going;
        let label = self.open(Leaves::Break);
        for _ in 0..=MAX_TRIPS {
            iteration(self)?;
            let program = &self.b.program;
            let ends_here = usize::from(!self.reachable);
            let is_certain = program.joins[label].edges.len() <= ends_here;
            if self.trial == Trial::Lost || !is_certain || weight(&program.body) > MAX_WEIGHT {
                break;
            }
            if !self.reachable {
                self.trial = outer;
                return self.close().map(|_| false);
            }
        }
        self.abandon();
        exits
            .into_iter()
            .for_each(|(label, count)| self.b.program.joins[label].edges.truncate(count));
        (self.slots, self.b.program.gang_bytes, self.reachable) = (slots, gang_bytes, true);
        self.trial = if outer == Trial::None { Trial::None } else { Trial::Lost };
        Ok(outer == Trial::None)
    }
}
