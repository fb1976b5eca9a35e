//! The WGSL types of a kernel's bindings and constants, for a host that checks its arguments.

use halvik_base::Result;
use naga::common::wgsl::TypeContext;
use naga::compact::{KeepUnused, compact};
use naga::{AddressSpace, ArraySize, Handle, Module, Scalar, Type, TypeInner, VectorSize};

use super::constructors::Inferred;
use super::text::Text;
use crate::ir;
use crate::kernel::{MAX_CONSTANTS, Source};

/// What a dispatch of one entry point passes.
#[derive(Debug, Default)]
pub struct Signature {
    /// Its buffers, in the order in which a dispatch passes them.
    pub bindings: Vec<Variable>,
    /// The scalars of its `var<immediate>`, in order.
    pub constants: Vec<Field>,
}

/// A buffer's variable.
#[derive(Debug)]
pub struct Variable {
    /// Its name and type: `x: array<f32>`.
    pub declaration: String,
    /// What its type is made of.
    pub contents: Contents,
    place: (u32, u32),
}

/// What a type is made of.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    /// Each scalar type in it, once.
    pub scalars: Vec<Scalar>,
    /// Whether there is a struct in it.
    pub has_struct: bool,
    /// Whether it is an array or a matrix of three-element vectors, which take the room of four.
    pub has_padded_rows: bool,
}

/// One scalar of a variable.
#[derive(Debug)]
pub struct Field {
    /// How the source would name it: `settings.scale[1]`.
    pub path: String,
    /// Its place in bytes.
    pub offset: u32,
    /// Its type.
    pub scalar: Scalar,
}

impl Signature {
    /// Reads the declarations of WGSL that a driver has accepted.
    pub fn of(source: &Source<'_>, entry_point: &str) -> Result<Self> {
        let mut text = Text::new(source)?;
        ir::on_large_stack(|| {
            let mut module = text.parse(Inferred::Swizzled)?;
            // A lone entry point takes all that is declared, and one of several what it uses.
            let declared =
                if module.entry_points.len() == 1 { Self::all(&module) } else { Self::default() };
            module.entry_points.retain(|entry| entry.name == entry_point);
            compact(&mut module, KeepUnused::No);
            let mut used = Self::all(&module);
            used.bindings.extend(declared.bindings);
            used.bindings.sort_by_key(|variable| variable.place);
            used.bindings.dedup_by_key(|variable| variable.place);
            if used.constants.is_empty() {
                used.constants = declared.constants;
            }
            Ok(used)
        })
    }

    fn all(module: &Module) -> Self {
        let (contents, mut found) = (contents(module), Self::default());
        for (_, variable) in module.global_variables.iter() {
            let name = variable.name.as_deref().unwrap_or("");
            if let Some(place) = &variable.binding {
                let ty = module.to_ctx().type_to_string(variable.ty);
                found.bindings.push(Variable {
                    declaration: format!("{}: {}", short(name), short(&ty)),
                    contents: contents[variable.ty.index()].clone(),
                    place: (place.group, place.binding),
                });
            } else if variable.space == AddressSpace::Immediate
                && found.constants.is_empty()
                && module.types[variable.ty].inner.size(module.to_ctx()) <= 4 * MAX_CONSTANTS
            {
                flatten(module, variable.ty, short(name), 0, &mut found.constants);
            }
        }
        found
    }
}

/// A name that is cheap to copy for each of many variables or fields.
fn short(name: &str) -> String {
    name.chars().take(100).collect()
}

/// For each type. One comes after those that it is made of.
fn contents(module: &Module) -> Vec<Contents> {
    let mut all: Vec<Contents> = Vec::new();
    for (_, ty) in module.types.iter() {
        let mut found = Contents::default();
        match ty.inner {
            TypeInner::Struct { ref members, .. } => {
                found.has_struct = true;
                found.scalars.extend(members.iter().flat_map(|it| &all[it.ty.index()].scalars));
                found.scalars.sort();
                found.scalars.dedup();
            }
            TypeInner::Array { base, .. } => {
                found = all[base.index()].clone();
                found.has_padded_rows |= matches!(
                    module.types[base].inner,
                    TypeInner::Vector { size: VectorSize::Tri, .. }
                );
            }
            TypeInner::Matrix { rows, scalar, .. } => {
                (found.scalars, found.has_padded_rows) = (vec![scalar], rows == VectorSize::Tri);
            }
            TypeInner::Scalar(scalar)
            | TypeInner::Atomic(scalar)
            | TypeInner::Vector { scalar, .. } => found.scalars.push(scalar),
            _ => {}
        }
        all.push(found);
    }
    all
}

fn flatten(module: &Module, ty: Handle<Type>, path: String, offset: u32, fields: &mut Vec<Field>) {
    let mut vector = |path: &str, offset: u32, size: VectorSize, scalar: Scalar| {
        fields.extend((0..size as u32).map(|index| Field {
            path: format!("{path}[{index}]"),
            offset: offset + index * u32::from(scalar.width),
            scalar,
        }));
    };
    match module.types[ty].inner {
        TypeInner::Scalar(scalar) => fields.push(Field { path, offset, scalar }),
        TypeInner::Vector { size, scalar } => vector(&path, offset, size, scalar),
        TypeInner::Matrix { columns, rows, scalar } => {
            let stride = (rows as u32).next_power_of_two() * u32::from(scalar.width);
            for column in 0..columns as u32 {
                vector(&format!("{path}[{column}]"), offset + column * stride, rows, scalar);
            }
        }
        TypeInner::Array { base, size: ArraySize::Constant(length), stride } => {
            for index in 0..length.get() {
                flatten(module, base, format!("{path}[{index}]"), offset + index * stride, fields);
            }
        }
        TypeInner::Struct { ref members, .. } => {
            for member in members {
                let path = format!("{path}.{}", short(member.name.as_deref().unwrap_or("")));
                flatten(module, member.ty, path, offset + member.offset, fields);
            }
        }
        _ => {}
    }
}
