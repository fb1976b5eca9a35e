//! The source's types, as far as finding a member needs them.

use halvik_base::{Result, bail, error};
use naga::proc::IndexableLength;
use naga::{Handle, Module, Scalar, ScalarKind, StructMember, Type, TypeInner};

use crate::ir::Ty;

#[derive(Clone, Copy)]
pub enum Kind {
    Scalar(Scalar),
    Atomic(Scalar),
    Vector(u32, Scalar),
    Matrix {
        columns: u32,
        rows: u32,
        scalar: Scalar,
    },
    /// `length` is `None` for a runtime-sized array.
    Array {
        element: Handle<Type>,
        length: Option<u32>,
        stride: u32,
    },
    /// The type, and its number of members.
    Struct(Handle<Type>, u32),
}

/// A member of a type, and where it starts.
pub struct Member {
    pub kind: Kind,
    pub bytes: u32,
    pub scalars: u32,
}

/// The scalars of a type.
#[derive(Clone, Copy, Default)]
pub struct Census {
    pub count: u32,
    pub has_64_bits: bool,
}

pub struct Types<'a> {
    module: &'a Module,
    census: Vec<Census>,
}

/// How a scalar is held.
pub fn held_as(scalar: Scalar) -> Ty {
    match (scalar.kind == ScalarKind::Float, scalar.width == 8) {
        (false, false) => Ty::I32,
        (false, true) => Ty::I64,
        (true, false) => Ty::F32,
        (true, true) => Ty::F64,
    }
}

impl<'a> Types<'a> {
    pub fn new(module: &'a Module) -> Self {
        let mut types = Self { module, census: Vec::new() };
        // A type comes after its members.
        for (handle, _) in module.types.iter() {
            let census = match types.kind(handle) {
                Ok(Kind::Struct(..)) => {
                    let members =
                        types.fields(handle).iter().map(|member| types.census[member.ty.index()]);
                    members.fold(Census::default(), |sum, member| Census {
                        count: sum.count.saturating_add(member.count),
                        has_64_bits: sum.has_64_bits || member.has_64_bits,
                    })
                }
                Ok(kind) => types.census(kind),
                Err(_) => Census::default(),
            };
            types.census.push(census);
        }
        types
    }

    pub fn kind(&self, ty: Handle<Type>) -> Result<Kind> {
        Ok(match self.module.types[ty].inner {
            TypeInner::Scalar(scalar) => Kind::Scalar(scalar),
            TypeInner::Atomic(scalar) => Kind::Atomic(scalar),
            TypeInner::Vector { size, scalar } => Kind::Vector(size as u32, scalar),
            TypeInner::Matrix { columns, rows, scalar } => {
                Kind::Matrix { columns: columns as u32, rows: rows as u32, scalar }
            }
            TypeInner::Array { base, size, stride } => {
                let length = size.resolve(self.module.to_ctx());
                let length = match length.map_err(|e| error!(InvalidArgument, "{e}"))? {
                    IndexableLength::Known(length) => Some(length),
                    IndexableLength::Dynamic => None,
                };
                Kind::Array { element: base, length, stride }
            }
            TypeInner::Struct { ref members, .. } => Kind::Struct(ty, members.len() as u32),
            ref other => {
                let what = match other {
                    TypeInner::Image { .. } | TypeInner::Sampler { .. } => "textures and samplers",
                    TypeInner::CooperativeMatrix { .. } => "cooperative matrices",
                    TypeInner::BindingArray { .. } => "binding arrays",
                    TypeInner::Pointer { .. } | TypeInner::ValuePointer { .. } => "stored pointers",
                    _ => "ray queries",
                };
                bail!(Unimplemented, "{what} aren't supported on the CPU");
            }
        })
    }

    pub fn fields(&self, ty: Handle<Type>) -> &'a [StructMember] {
        match &self.module.types[ty].inner {
            TypeInner::Struct { members, .. } => members,
            _ => &[],
        }
    }

    pub fn census(&self, kind: Kind) -> Census {
        let of = |count, scalar: Scalar| Census { count, has_64_bits: scalar.width == 8 };
        match kind {
            Kind::Scalar(scalar) | Kind::Atomic(scalar) => of(1, scalar),
            Kind::Vector(size, scalar) => of(size, scalar),
            Kind::Matrix { columns, rows, scalar } => of(columns * rows, scalar),
            Kind::Array { element, length, .. } => {
                let element = self.census[element.index()];
                Census { count: element.count.saturating_mul(length.unwrap_or(0)), ..element }
            }
            Kind::Struct(ty, _) => self.census[ty.index()],
        }
    }

    /// A member of `kind`. Where all members are alike, member 1 starts one stride in.
    pub fn member(&self, kind: Kind, index: u32) -> Result<Member> {
        let (kind, stride) = match kind {
            Kind::Vector(_, scalar) => (Kind::Scalar(scalar), scalar.width.into()),
            Kind::Matrix { rows, scalar, .. } => {
                (Kind::Vector(rows, scalar), rows.next_power_of_two() * u32::from(scalar.width))
            }
            Kind::Array { element, stride, .. } => (self.kind(element)?, stride),
            Kind::Struct(ty, _) => {
                let members = self.fields(ty);
                let (before, member) = (&members[..index as usize], &members[index as usize]);
                let scalars = before.iter().map(|member| self.census[member.ty.index()].count);
                let scalars = scalars.fold(0, u32::saturating_add);
                return Ok(Member { kind: self.kind(member.ty)?, bytes: member.offset, scalars });
            }
            Kind::Scalar(_) | Kind::Atomic(_) => unreachable!("a scalar has no members"),
        };
        let scalars = self.census(kind).count.saturating_mul(index);
        Ok(Member { kind, bytes: stride.saturating_mul(index), scalars })
    }
}

impl Kind {
    pub fn member_count(self) -> u32 {
        match self {
            Self::Scalar(_) | Self::Atomic(_) => 0,
            Self::Vector(count, _) | Self::Matrix { columns: count, .. } => count,
            Self::Array { length, .. } => length.unwrap_or(0),
            Self::Struct(_, count) => count,
        }
    }
}
