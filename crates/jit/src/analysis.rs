//! Finds the shape of every value, where lanes part ways, and what outlives a barrier.

use smallvec::SmallVec;

use crate::ir::{Def, Input, Label, Op, Program, Stmt, Ty, Value};
use crate::shape::Shape;

pub struct Analysis {
    shapes: Vec<Option<Shape>>,
    /// By label: whether lanes can reach the end of the block at different times.
    pub divergent: Vec<bool>,
    /// By label: whether some lanes can leave the block or loop for a farther place while others
    /// stay.
    pub leaky: Vec<bool>,
    /// By value: whether a barrier can come between its making and a use.
    pub kept: Vec<bool>,
}

impl Analysis {
    pub fn of(program: &Program) -> Self {
        let shapes = program.values.iter().map(|value| match value.def {
            Def::Const(bits) => Some(Shape::constant(bits)),
            Def::Input(Input::Lane) => Some(Shape::lane_numbers(program.lanes)),
            Def::Input(_) => Some(Shape::Uniform(0)),
            _ => None,
        });
        let found = Self {
            shapes: shapes.collect(),
            divergent: vec![false; program.joins.len()],
            leaky: vec![false; program.joins.len()],
            kept: vec![false; program.values.len()],
        };
        // Starts from the best case and weakens it until a pass changes nothing.
        let mut pass = Pass { program, found, around: Vec::new(), changed: true };
        while std::mem::take(&mut pass.changed) {
            pass.body(&program.body);
        }
        let mut found = pass.found;
        let mut phases = Phases { program, made_in: vec![None; program.values.len()], phase: 0 };
        phases.body(&program.body, &mut found.kept);
        found
    }

    pub fn shape(&self, value: Value) -> &Shape {
        self.shapes[value.index()].as_ref().expect("a value is made before it is used")
    }
}

/// What a statement is inside of.
#[derive(Clone, Copy, PartialEq)]
enum Around {
    Block(Label),
    Loop(Label),
    DivergentIf,
}

struct Pass<'a> {
    program: &'a Program,
    found: Analysis,
    around: Vec<Around>,
    changed: bool,
}

impl Pass<'_> {
    /// Returns whether a shape that was already known has changed.
    fn weaken(&mut self, value: Value, shape: Shape) -> bool {
        let known = &mut self.found.shapes[value.index()];
        let weaker =
            known.as_ref().map_or(shape.clone(), |it| it.either(&shape, self.program.lanes));
        let changed = known.as_ref().is_some_and(|known| *known != weaker);
        *known = Some(weaker);
        changed
    }

    fn edge(&mut self, label: Label, edge: usize) -> bool {
        let join = &self.program.joins[label];
        let mut changed = false;
        for (result, value) in join.results.iter().zip(&join.edges[edge]) {
            changed |= self.weaken(*result, self.found.shape(*value).clone());
        }
        changed
    }

    fn nested(&mut self, around: Around, body: &[Stmt]) {
        self.around.push(around);
        self.body(body);
        self.around.pop();
    }

    fn body(&mut self, body: &[Stmt]) {
        let lanes = self.program.lanes;
        for statement in body {
            match statement {
                Stmt::Let(value) => _ = self.weaken(*value, self.operation(*value)),
                Stmt::Load { access, results } => {
                    let shape = Shape::function_of(&[self.found.shape(access.offset)], lanes);
                    results.iter().for_each(|result| _ = self.weaken(*result, shape.clone()));
                }
                Stmt::Atomic { result, .. } => _ = self.weaken(*result, Shape::varying(lanes)),
                Stmt::Ballot { result, .. } => _ = self.weaken(*result, Shape::Uniform(0)),
                Stmt::Store { .. } | Stmt::Barrier => {}
                Stmt::Block { label, body } => {
                    self.nested(Around::Block(*label), body);
                    if self.found.divergent[*label] {
                        for result in &self.program.joins[*label].results {
                            self.weaken(*result, Shape::Varying);
                        }
                    }
                }
                Stmt::Loop { label, body } => {
                    self.edge(*label, 0);
                    self.nested(Around::Loop(*label), body);
                }
                Stmt::If { condition, body } if self.found.shape(*condition).is_uniform() => {
                    self.body(body);
                }
                Stmt::If { body, .. } => self.nested(Around::DivergentIf, body),
                Stmt::Exit { label, edge } => {
                    self.edge(*label, *edge);
                    self.exit(*label);
                }
                Stmt::Repeat { label } => self.changed |= self.edge(*label, 1),
            }
        }
    }

    /// An exit is divergent when lanes may be waiting at a place that it would jump over.
    fn exit(&mut self, label: Label) {
        let passed = self.around.iter().rev().take_while(|it| **it != Around::Block(label));
        let divergent = passed.clone().any(|around| match around {
            Around::Block(inner) => self.found.divergent[*inner],
            Around::Loop(_) => false,
            Around::DivergentIf => true,
        });
        if divergent {
            self.changed |= !std::mem::replace(&mut self.found.divergent[label], true);
            for around in passed {
                if let Around::Block(inner) | Around::Loop(inner) = around {
                    self.found.leaky[*inner] = true;
                }
            }
        }
    }

    fn operation(&self, value: Value) -> Shape {
        let Def::Op(op, operands) = self.program.def(value) else {
            unreachable!("only operations are let");
        };
        let lanes = self.program.lanes;
        let shapes: SmallVec<[_; 3]> = operands.iter().map(|it| self.found.shape(*it)).collect();
        match (op, &shapes[..]) {
            (Op::Shuffle, [_, lane]) if lane.is_uniform() => Shape::Uniform(0),
            (Op::Shuffle | Op::LaneXor(_) | Op::LaneUp(_), _) => Shape::Varying,
            _ if shapes.contains(&&Shape::Varying) => Shape::Varying,
            (Op::Select, [condition, yes, no]) if condition.is_uniform() => yes.either(no, lanes),
            (_, [a, b]) if self.program.ty(operands[0]) == Ty::I32 => {
                let constant = self.program.constant(operands[1]).map(|bits| bits as u32);
                Shape::arithmetic(*op, a, b, constant, lanes)
            }
            _ => Shape::function_of(&shapes, lanes),
        }
    }
}

/// Numbers the stretches of code between barriers. A phase starts after each barrier and at the
/// head of each loop that holds one; the emitter counts in the same way.
struct Phases<'a> {
    program: &'a Program,
    made_in: Vec<Option<u32>>,
    phase: u32,
}

impl Phases<'_> {
    fn make(&mut self, values: &[Value]) {
        values.iter().for_each(|value| self.made_in[value.index()] = Some(self.phase));
    }

    fn body(&mut self, body: &[Stmt], kept: &mut [bool]) {
        let program = self.program;
        for statement in body {
            program.for_each_use(statement, |value| {
                kept[value.index()] |=
                    self.made_in[value.index()].is_some_and(|it| it != self.phase);
            });
            match statement {
                Stmt::Let(result) | Stmt::Atomic { result, .. } | Stmt::Ballot { result, .. } => {
                    self.make(&[*result]);
                }
                Stmt::Load { results, .. } => self.make(results),
                Stmt::Barrier => self.phase += 1,
                Stmt::Block { label, body } => {
                    self.body(body, kept);
                    self.make(&program.joins[*label].results);
                }
                Stmt::Loop { label, body } => {
                    self.phase += u32::from(Stmt::any_barrier(body));
                    self.make(&program.joins[*label].results);
                    self.body(body, kept);
                }
                Stmt::If { body, .. } => self.body(body, kept),
                Stmt::Store { .. } | Stmt::Exit { .. } | Stmt::Repeat { .. } => {}
            }
        }
    }
}
