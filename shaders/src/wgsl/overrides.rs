//! Gives `override` declarations their values, and removes them from the module.

use halvik_base::{Result, bail, error};
use naga::back::PipelineConstants;
use naga::back::pipeline_constants::{PipelineConstantError, process_overrides};
use naga::compact::{KeepUnused, compact};
use naga::proc::IndexableLength;
use naga::valid::ModuleInfo;
use naga::{ArraySize, Module, Override, Scalar, ScalarKind, ShaderStage, TypeInner};

use crate::ir::{causes, change_types};

/// What naga calls an override: its id if it has one.
fn key(declared: &Override) -> Option<String> {
    declared.id.map(|id| id.to_string()).or_else(|| declared.name.clone())
}

/// Reads the values. Of two for one override, the later counts.
pub(super) fn parse(module: &Module, given: &[(String, String)]) -> Result<PipelineConstants> {
    let all = || module.overrides.iter().map(|(_, declared)| declared);
    let mut values = PipelineConstants::default();
    for (name, text) in given {
        let id = name.parse().ok();
        let found = all().find(|o| o.name.as_ref() == Some(name) || id.is_some() && o.id == id);
        let found = found.and_then(|o| key(o).zip(module.types[o.ty].inner.scalar()));
        let Some((key, scalar)) = found else {
            let names: Vec<_> = all().filter_map(|declared| declared.name.as_deref()).collect();
            bail!(
                InvalidArgument,
                "unknown override `{}`; the source declares {}{}",
                name.escape_debug(),
                if names.is_empty() { "none".to_owned() } else { names.join(", ") },
                halvik_base::did_you_mean(name, names.iter().copied())
            );
        };
        let value = value(text.trim(), scalar).map_err(|expected| {
            let text = text.escape_debug();
            error!(InvalidArgument, "the override `{name}` takes {expected}, not `{text}`")
        })?;
        values.insert(key, value);
    }
    Ok(values)
}

/// A value of this type, written plainly or as a WGSL literal; or what was expected.
fn value(text: &str, scalar: Scalar) -> Result<f64, String> {
    let bits = u32::from(scalar.width) * 8;
    let (least, most, suffix) = match scalar.kind {
        ScalarKind::Bool => {
            return match text.to_ascii_lowercase().as_str() {
                "true" | "1" => Ok(1.0),
                "false" | "0" => Ok(0.0),
                _ => Err("`true` or `false`".to_owned()),
            };
        }
        ScalarKind::Sint => (-(1i128 << (bits - 1)), (1 << (bits - 1)) - 1, 'i'),
        ScalarKind::Uint => (0, (1 << bits) - 1, 'u'),
        _ => {
            let most = match bits {
                16 => 65504.0,
                32 => f64::from(f32::MAX).next_up() * (1.0 + 1e-8),
                _ => f64::MAX,
            };
            let number = text.strip_suffix(['f', 'h']).unwrap_or(text).parse::<f64>().ok();
            return number.filter(|x| x.abs() <= most).ok_or_else(|| format!("a finite f{bits}"));
        }
    };
    let digits = text.strip_suffix(suffix).unwrap_or(text);
    let number = match digits.strip_prefix("0x") {
        Some(digits) => i128::from_str_radix(digits, 16),
        None => digits.parse(),
    };
    let number = number.ok().filter(|number| (least..=most).contains(number));
    number.map(|number| number as f64).ok_or_else(|| format!("an integer from {least} to {most}"))
}

/// The module cut down to one entry point, with constants where it had overrides.
pub(super) fn apply(
    module: &Module,
    info: &ModuleInfo,
    entry: &str,
    values: &PipelineConstants,
) -> Result<Module> {
    let processed = process_overrides(module, info, Some((ShaderStage::Compute, entry)), values);
    let (processed, _) = processed.map_err(|fault| match fault {
        PipelineConstantError::MissingValue(missing) => {
            let declared = module.overrides.iter().find(|(_, o)| key(o).as_ref() == Some(&missing));
            let name = declared.and_then(|(_, o)| o.name.as_ref()).unwrap_or(&missing);
            error!(InvalidArgument, "the override `{name}` has no default; give it a value")
        }
        other => error!(InvalidArgument, "with these overrides: {}", causes(&other)),
    })?;
    let mut module = processed.into_owned();
    change_types(&mut module, |module, inner| {
        let TypeInner::Array { base, size: size @ ArraySize::Pending(_), stride } = *inner else {
            return None;
        };
        let Ok(IndexableLength::Known(length)) = size.resolve(module.to_ctx()) else { return None };
        Some(TypeInner::Array { base, size: ArraySize::Constant(length.try_into().ok()?), stride })
    });
    compact(&mut module, KeepUnused::No);
    Ok(module)
}
