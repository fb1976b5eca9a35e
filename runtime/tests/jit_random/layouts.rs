//! Random WGSL types, and where the specification puts their scalars in memory.

use std::fmt::Write;
use std::rc::Rc;

use crate::generator::Random;

pub const KINDS: [&str; 3] = ["i32", "u32", "f32"];

#[derive(Clone, PartialEq)]
pub enum Type {
    Scalar(&'static str),
    Vector(u32, &'static str),
    /// Columns and rows.
    Matrix(u32, u32),
    Array(Rc<Type>, u32),
    Struct(String, Vec<Member>),
}

#[derive(Clone, PartialEq)]
pub struct Member {
    ty: Type,
    align: u32,
    size: u32,
}

impl Type {
    /// Any type. Its structs are added to `declarations`.
    pub fn any(random: &mut Random, depth: u32, declarations: &mut String) -> Self {
        match random.below(if depth == 0 { 4 } else { 7 }) {
            0 => Self::Scalar(random.pick(&KINDS)),
            1 | 2 => Self::Vector(2 + random.below(3), random.pick(&KINDS)),
            3 => Self::Matrix(2 + random.below(3), 2 + random.below(3)),
            4 => {
                Self::Array(Self::any(random, depth - 1, declarations).into(), 1 + random.below(3))
            }
            _ => {
                let parts =
                    (0..=random.below(3)).map(|_| Self::any(random, depth - 1, declarations));
                let parts = parts.collect();
                Self::struct_of(parts, random, declarations)
            }
        }
    }

    /// A struct of these, some with a `@size` or an `@align`.
    pub fn struct_of(parts: Vec<Self>, random: &mut Random, declarations: &mut String) -> Self {
        let (name, mut members) = (format!("S{}", declarations.len()), Vec::new());
        write!(declarations, "struct {name} {{").unwrap();
        for (index, ty) in parts.into_iter().enumerate() {
            let (mut align, mut size) = (ty.align(), ty.size());
            if random.below(4) == 0 {
                align <<= random.below(3);
                write!(declarations, " @align({align})").unwrap();
            }
            if random.below(4) == 0 {
                size += 4 * random.below(6);
                write!(declarations, " @size({size})").unwrap();
            }
            write!(declarations, " m{index}: {},", ty.name()).unwrap();
            members.push(Member { ty, align, size });
        }
        declarations.push_str(" }\n");
        Self::Struct(name, members)
    }

    pub fn name(&self) -> String {
        match self {
            Self::Scalar(kind) => (*kind).to_owned(),
            Self::Vector(length, kind) if length % 2 == 0 => format!("vec{length}<{kind}>"),
            Self::Vector(length, kind) => format!("vec{length}{}", &kind[..1]),
            Self::Matrix(columns, rows) => format!("mat{columns}x{rows}f"),
            Self::Array(element, count) => format!("array<{}, {count}>", element.name()),
            Self::Struct(name, _) => name.clone(),
        }
    }

    fn align(&self) -> u32 {
        match self {
            Self::Scalar(_) => 4,
            Self::Vector(length, _) | Self::Matrix(_, length) => 4 * length.next_power_of_two(),
            Self::Array(element, _) => element.align(),
            Self::Struct(_, members) => members.iter().map(|it| it.align).max().unwrap(),
        }
    }

    pub fn size(&self) -> u32 {
        match self {
            Self::Scalar(_) => 4,
            Self::Vector(length, _) => 4 * length,
            Self::Struct(_, members) => {
                let end = self.parts().last().unwrap().1 + members.last().unwrap().size;
                end.next_multiple_of(self.align())
            }
            _ => self.parts().iter().map(|it| it.0.size().next_multiple_of(self.align())).sum(),
        }
    }

    /// Each component, column, element or member, with its offset.
    pub fn parts(&self) -> Vec<(Self, u32)> {
        let repeated = |part: Self, count: u32| {
            let stride = part.size().next_multiple_of(part.align());
            (0..count).map(|index| (part.clone(), index * stride)).collect()
        };
        match self {
            Self::Scalar(_) => Vec::new(),
            Self::Vector(length, kind) => repeated(Self::Scalar(kind), *length),
            Self::Matrix(columns, rows) => repeated(Self::Vector(*rows, "f32"), *columns),
            Self::Array(element, count) => repeated((**element).clone(), *count),
            Self::Struct(_, members) => {
                let mut end = 0_u32;
                let place = |member: &Member| {
                    let offset = end.next_multiple_of(member.align);
                    end = offset + member.size;
                    (member.ty.clone(), offset)
                };
                members.iter().map(place).collect()
            }
        }
    }

    /// The kind and offset of each scalar, in order.
    pub fn scalars(&self) -> Vec<(&'static str, u32)> {
        if let Self::Scalar(kind) = self {
            return vec![(kind, 0)];
        }
        let moved = |(part, start): (Self, u32)| {
            part.scalars().into_iter().map(move |(kind, offset)| (kind, start + offset))
        };
        self.parts().into_iter().flat_map(moved).collect()
    }

    /// The words of a buffer that holds these scalars, with `padding` between them.
    pub fn words(&self, values: &[u32], padding: u32) -> Vec<u32> {
        let mut words = vec![padding; self.size() as usize / 4];
        for ((kind, offset), &value) in self.scalars().into_iter().zip(values) {
            words[offset as usize / 4] =
                if kind == "f32" { (value as f32).to_bits() } else { value };
        }
        words
    }
}
