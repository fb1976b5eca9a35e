//! Removes what nothing uses, and fuses each product that has one use into the sum that uses it.

use std::mem;

use crate::ir::{Def, Op, Program, Stmt, Value, ValueInfo};

/// Returns how often each value is used.
pub fn prune(program: &mut Program) -> Vec<u32> {
    let mut marker = Marker {
        uses: vec![0; program.values.len()],
        source: vec![None; program.values.len()],
        pending: Vec::new(),
    };
    marker.roots(program, &program.body);
    while let Some(value) = marker.pending.pop() {
        match program.def(value) {
            Def::Op(_, operands) => operands.iter().for_each(|operand| marker.mark(*operand)),
            Def::Joined(label, at) => {
                program.joins[*label].edges.iter().for_each(|edge| marker.mark(edge[*at]));
            }
            _ => marker.source[value.index()].into_iter().for_each(|source| marker.mark(source)),
        }
    }
    let mut uses = marker.uses;
    for join in &mut program.joins {
        for edge in &mut join.edges {
            let mut results = join.results.iter();
            edge.retain(|_| results.next().is_some_and(|result| uses[result.index()] > 0));
        }
        join.results.retain(|result| uses[result.index()] > 0);
    }
    let mut body = mem::take(&mut program.body);
    sweep(program, &mut body, &mut uses);
    program.body = body;
    uses
}

struct Marker {
    uses: Vec<u32>,
    /// The operand of the load or ballot that makes a value.
    source: Vec<Option<Value>>,
    pending: Vec<Value>,
}

impl Marker {
    fn mark(&mut self, value: Value) {
        self.uses[value.index()] += 1;
        if self.uses[value.index()] == 1 {
            self.pending.push(value);
        }
    }

    fn roots(&mut self, program: &Program, body: &[Stmt]) {
        for statement in body {
            if let Stmt::Store { .. } | Stmt::Atomic { .. } | Stmt::If { .. } = statement {
                program.for_each_use(statement, |value| self.mark(value));
            }
            match statement {
                Stmt::Load { access, results } => {
                    results.iter().for_each(|at| self.source[at.index()] = Some(access.offset));
                }
                Stmt::Ballot { condition, result } => {
                    self.source[result.index()] = Some(*condition)
                }
                Stmt::Block { body, .. } | Stmt::Loop { body, .. } | Stmt::If { body, .. } => {
                    self.roots(program, body);
                }
                _ => {}
            }
        }
    }
}

/// Goes backwards, so that a sum has taken its product before the product's turn comes.
fn sweep(program: &mut Program, body: &mut Vec<Stmt>, uses: &mut Vec<u32>) {
    for mut statement in mem::take(body).into_iter().rev() {
        let mut negation = None;
        let keep = match &mut statement {
            Stmt::Let(value) if uses[value.index()] > 0 => {
                negation = fuse(program, *value, uses);
                true
            }
            Stmt::Let(_) => false,
            Stmt::Ballot { result, .. } => uses[result.index()] > 0,
            Stmt::Load { results, .. } => results.iter().any(|result| uses[result.index()] > 0),
            Stmt::Block { body, .. } | Stmt::Loop { body, .. } | Stmt::If { body, .. } => {
                sweep(program, body, uses);
                true
            }
            _ => true,
        };
        if keep {
            body.push(statement);
            body.extend(negation.map(Stmt::Let));
        }
    }
    body.reverse();
}

/// Makes `sum` a fused multiply-add if it can be one. Returns a negation that must precede it.
fn fuse(program: &mut Program, sum: Value, uses: &mut Vec<u32>) -> Option<Value> {
    let Def::Op(op @ (Op::FAdd | Op::FSub), terms) = program.def(sum) else { return None };
    let (side, factors) = (0..2).rev().find_map(|side| {
        let factors = program.operands(terms[side], Op::FMul)?;
        (uses[terms[side].index()] == 1).then_some((side, factors))
    })?;
    uses[terms[side].index()] = 0;
    let mut operands = [factors[0], factors[1], terms[1 - side]];
    let negation = (*op == Op::FSub).then(|| {
        let negated = &mut operands[if side == 0 { 2 } else { 0 }];
        let def = Def::Op(Op::FNeg, [*negated][..].into());
        *negated = Value(program.values.len() as u32);
        program.values.push(ValueInfo { def, ty: program.ty(sum), most: u32::MAX });
        uses.push(1);
        *negated
    });
    program.values[sum.index()].def = Def::Op(Op::Fma, operands.into());
    negation
}
