//! Lays structs out as WGSL says. naga forgets a member's `@align` once its struct is made, so
//! inside another struct that one starts too early.
//!
//! The IR doesn't keep the attributes either. So each is copied into a constant for naga to
//! evaluate, and the offsets are then worked out again.

use std::collections::HashMap;
use std::fmt::Write;

use halvik_base::{Result, error};
use naga::proc::Layouter;
use naga::valid::MAX_TYPE_SIZE;
use naga::{ArraySize, Expression, Literal, Module, Type, TypeInner};

use super::outline::Outline;

fn constant_name(attribute: &str, member: usize, structure: &str) -> String {
    format!("halvik_{attribute}_{member}_{structure}")
}

/// The constants to add to a source. There are none unless it has an `@align`.
pub(super) fn constants(outline: &Outline<'_>) -> String {
    let (mut text, mut is_needed) = (String::new(), false);
    for structure in outline.declarations.iter().filter(|it| it.keyword == "struct") {
        let (mut member, mut at) = (0, structure.rest.start);
        while at < structure.rest.end {
            match (outline.token(at), outline.call(at + 1)) {
                (":", _) => member += 1,
                ("@", Some(call)) => {
                    let attribute = outline.token(call.name);
                    if matches!(attribute, "align" | "size") {
                        let name = constant_name(attribute, member, structure.name);
                        let value = outline.place(call.open).start..outline.place(call.close).end;
                        let _ = write!(text, "\nconst {name} = u32{};", &outline.text[value]);
                        is_needed |= attribute == "align";
                    }
                    at = call.close;
                }
                _ => {}
            }
            at += 1;
        }
    }
    if is_needed { text } else { String::new() }
}

/// Corrects the offsets, sizes and strides of a module whose source had the [`constants`].
pub(super) fn correct(module: &mut Module) -> Result<()> {
    let constants = module.constants.iter().filter_map(|(_, constant)| {
        let Expression::Literal(Literal::U32(value)) = module.global_expressions[constant.init]
        else {
            return None;
        };
        Some((constant.name.clone()?, u64::from(value)))
    });
    let constants: HashMap<_, _> = constants.collect();
    let too_large = || error!(InvalidArgument, "a type has over {MAX_TYPE_SIZE} bytes");
    let narrow = |bytes: u64| {
        u32::try_from(bytes).ok().filter(|bytes| *bytes <= MAX_TYPE_SIZE).ok_or_else(too_large)
    };
    let mut natural = Layouter::default();
    natural.update(module.to_ctx()).map_err(|_| too_large())?;

    // The alignment and size of each type. A type comes after its parts.
    let mut layouts: Vec<(u64, u64)> = Vec::new();
    for handle in module.types.iter().map(|(handle, _)| handle).collect::<Vec<_>>() {
        let Type { name, mut inner } = module.types[handle].clone();
        layouts.push(match &mut inner {
            TypeInner::Struct { members, span } => {
                let (mut end, mut most) = (0_u64, 1);
                for (index, member) in members.iter_mut().enumerate() {
                    let given = |attribute| {
                        constants.get(&constant_name(attribute, index, name.as_ref()?)).copied()
                    };
                    let (alignment, size) = layouts[member.ty.index()];
                    let alignment = given("align").unwrap_or(alignment).max(1);
                    if let Some(given) = given("size").filter(|given| *given < size) {
                        let name = member.name.as_deref().unwrap_or("");
                        let fault =
                            format!("`{name}` has `@size({given})`, but needs {size} bytes");
                        return Err(error!(InvalidArgument, "{fault}"));
                    }
                    member.offset = narrow(end.next_multiple_of(alignment))?;
                    end = u64::from(member.offset) + given("size").unwrap_or(size);
                    most = alignment.max(most);
                }
                *span = narrow(end.next_multiple_of(most))?;
                (most, u64::from(*span))
            }
            TypeInner::Array { base, size, stride } => {
                let (alignment, element) = layouts[base.index()];
                *stride = narrow(element.next_multiple_of(alignment))?;
                let count = if let ArraySize::Constant(count) = size { count.get() } else { 1 };
                (alignment, u64::from(*stride) * u64::from(count))
            }
            _ => (natural[handle].alignment.round_up(1).into(), natural[handle].size.into()),
        });
        if inner != module.types[handle].inner {
            module.types.replace(handle, Type { name, inner });
        }
    }
    Ok(())
}
