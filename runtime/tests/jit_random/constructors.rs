//! Writes a kernel of random constructors and constant expressions, and computes its result here.
//!
//! Every driver reads WGSL with naga, so they can all agree on a wrong answer. All numbers are small
//! and whole, and so the same in any of the three scalar types.

use std::fmt::Write;
use std::iter::zip;

use crate::generator::Random;
use crate::layouts::{KINDS, Type};

/// What a buffer holds where it has no scalar, before the kernel and after it.
pub const PADDING: u32 = 0x7bad_7bad;

pub struct Case {
    pub source: String,
    pub given: Vec<u32>,
    pub expected: Vec<u32>,
}

/// An expression, and its scalars.
type Value = (String, Vec<u32>);

struct Writer {
    random: Random,
    declarations: String,
    /// Every part of the input buffer.
    given: Vec<(Type, Value)>,
    is_constant: bool,
}

impl Case {
    pub fn new(random: Random) -> Self {
        let (declarations, given) = Default::default();
        let mut w = Writer { random, declarations, given, is_constant: false };
        let [input, output] = [4, 8].map(|count| {
            let parts = (0..count).map(|_| Type::any(&mut w.random, 2, &mut w.declarations));
            let parts = parts.collect();
            Type::struct_of(parts, &mut w.random, &mut w.declarations)
        });
        let numbers: Vec<_> = input.scalars().iter().map(|_| w.random.below(100)).collect();
        w.offer(input.clone(), ("given".into(), numbers.clone()));

        let (mut body, mut expected) = (String::new(), Vec::new());
        for (index, (ty, _)) in output.parts().iter().enumerate() {
            let (text, values) = w.value(ty, 3);
            let keyword = w.random.pick(&["let", "var"]);
            writeln!(body, "{keyword} v{index} = {text};\nfound.m{index} = v{index};").unwrap();
            expected.extend(values);
        }
        let source = format!(
            "{}@group(0) @binding(0) var<storage> given: {};\n\
             @group(0) @binding(1) var<storage, read_write> found: {};\n\
             @compute @workgroup_size(1) fn main() {{\n{body}}}",
            w.declarations,
            input.name(),
            output.name()
        );
        let (given, expected) = (input.words(&numbers, PADDING), output.words(&expected, PADDING));
        Self { source, given, expected }
    }
}

/// One part of a value of the type `whole`.
fn part(whole: &Type, (text, values): &Value, index: usize) -> Value {
    let counts: Vec<_> = whole.parts().iter().map(|it| it.0.scalars().len()).collect();
    let values = values[counts[..index].iter().sum()..][..counts[index]].to_vec();
    match whole {
        Type::Struct(..) => (format!("{text}.m{index}"), values),
        Type::Vector(..) if index % 2 == 1 => {
            (format!("{text}.{}", &"xyzw"[index..=index]), values)
        }
        _ => (format!("{text}[{index}]"), values),
    }
}

impl Writer {
    fn offer(&mut self, ty: Type, value: Value) {
        for (index, (inner, _)) in ty.parts().into_iter().enumerate() {
            self.offer(inner, part(&ty, &value, index));
        }
        self.given.push((ty, value));
    }

    fn value(&mut self, ty: &Type, depth: u32) -> Value {
        let choice = if depth == 0 { self.random.below(4) } else { self.random.below(14) };
        let depth = depth.saturating_sub(1);
        match (choice, ty) {
            (0, _) => (format!("{}()", ty.name()), vec![0; ty.scalars().len()]),
            (1, _) if !self.is_constant => {
                let known = self.given.iter().filter(|it| it.0 == *ty).map(|it| it.1.clone());
                match &known.collect::<Vec<_>>()[..] {
                    [] => self.built(ty, depth),
                    known => self.random.pick(known),
                }
            }
            (4 | 5, _) => self.named(ty, depth),
            (6 | 7, _) => self.taken_out(ty, depth),
            (8..=10, Type::Scalar(kind) | Type::Vector(_, kind)) => self.computed(ty, kind, depth),
            (11, Type::Vector(rows, "f32")) => self.product(*rows, depth),
            _ => self.built(ty, depth),
        }
    }

    fn built(&mut self, ty: &Type, depth: u32) -> Value {
        let mut name = ty.name();
        let parts = match (ty, self.random.below(4)) {
            (Type::Scalar(kind), _) => {
                let number = self.random.below(10);
                return (format!("{number}{}", &kind[..1]), vec![number]);
            }
            (Type::Vector(length, kind), 0) => {
                let (text, value) = self.value(&Type::Scalar(kind), depth);
                return (format!("{name}({text})"), value.repeat(*length as usize));
            }
            (Type::Vector(length, kind), choice) => {
                if choice == 1 {
                    name = format!("vec{length}");
                }
                let (mut parts, mut left) = (Vec::new(), *length);
                while left > 0 {
                    let taken = 1 + self.random.below(left.min(length - 1));
                    parts.push(if taken == 1 {
                        Type::Scalar(kind)
                    } else {
                        Type::Vector(taken, kind)
                    });
                    left -= taken;
                }
                parts
            }
            (Type::Matrix(..), 0) => vec![Type::Scalar("f32"); ty.scalars().len()],
            _ => ty.parts().into_iter().map(|it| it.0).collect(),
        };
        let (texts, values): (Vec<_>, Vec<_>) =
            parts.iter().map(|it| self.value(it, depth)).unzip();
        (format!("{name}({})", texts.join(", ")), values.concat())
    }

    fn named(&mut self, ty: &Type, depth: u32) -> Value {
        let was_constant = std::mem::replace(&mut self.is_constant, true);
        let (text, values) = self.value(ty, depth);
        self.is_constant = was_constant;
        let name = format!("c{}", self.declarations.len());
        writeln!(self.declarations, "const {name} = {text};").unwrap();
        (name, values)
    }

    /// A part of something larger.
    fn taken_out(&mut self, ty: &Type, depth: u32) -> Value {
        let (length, index) = (2 + self.random.below(3), self.random.below(2) as usize);
        let whole = match (ty, self.random.below(4)) {
            (Type::Scalar(kind), 0 | 1) => Type::Vector(length, kind),
            (Type::Vector(rows, "f32"), 0) => Type::Matrix(length, *rows),
            (Type::Vector(count, kind), 0 | 1) => {
                let (text, values) = self.value(&Type::Vector(length, kind), depth);
                let lanes: Vec<_> =
                    (0..*count).map(|_| self.random.below(length) as usize).collect();
                let letters: String = lanes.iter().map(|&lane| &"xyzw"[lane..=lane]).collect();
                return (format!("{text}.{letters}"), lanes.iter().map(|&it| values[it]).collect());
            }
            (_, 2) => Type::Array(ty.clone().into(), 2),
            _ => Type::struct_of(vec![ty.clone(); 2], &mut self.random, &mut self.declarations),
        };
        part(&whole, &self.value(&whole, depth), index)
    }

    fn computed(&mut self, ty: &Type, kind: &str, depth: u32) -> Value {
        let ((a, left), (b, right)) = (self.value(ty, depth), self.value(ty, depth));
        let each = |op: fn(u32, u32) -> u32| zip(&left, &right).map(|(a, b)| op(*a, *b)).collect();
        let is_small = left.iter().chain(&right).all(|it| *it < 1000);
        match self.random.below(7) {
            0 => (format!("({a} + {b})"), each(|a, b| a + b)),
            1 if is_small => (format!("({a} * {b})"), each(|a, b| a * b)),
            2 => (format!("max({a}, {b})"), each(u32::max)),
            3 => (format!("select({a}, {b}, {b} < {a})"), each(u32::min)),
            4 if kind != "f32" => (format!("({a} ^ {b})"), each(|a, b| a ^ b)),
            5 => (format!("select({a}, {b}, true)"), right),
            _ => {
                let other = match (ty, self.random.pick(&KINDS)) {
                    (Type::Vector(length, _), kind) => Type::Vector(*length, kind),
                    (_, kind) => Type::Scalar(kind),
                };
                let (text, values) = self.value(&other, depth);
                (format!("{}({text})", ty.name()), values)
            }
        }
    }

    /// A matrix times a vector.
    fn product(&mut self, rows: u32, depth: u32) -> Value {
        let columns = 2 + self.random.below(3);
        let (m, matrix) = self.value(&Type::Matrix(columns, rows), depth);
        let (v, vector) = self.value(&Type::Vector(columns, "f32"), depth);
        if matrix.iter().chain(&vector).any(|it| *it > 500) {
            return self.built(&Type::Vector(rows, "f32"), depth);
        }
        let row = |at| zip(matrix.chunks(rows as usize), &vector).map(|(it, x)| it[at] * x).sum();
        (format!("({m} * {v})"), (0..rows as usize).map(row).collect())
    }
}
