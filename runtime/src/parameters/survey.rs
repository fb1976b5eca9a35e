//! Finds which parameters a module loads, with no device and without running any native code.
//!
//! The module's initialiser is interpreted against stand-ins for its imports, which agree to
//! everything and note what `io_parameters` is asked for.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use halvik_status::Result;
use halvik_vm::{Call, Context, Import, List, Module, NativeModule, Object, Ref, Value, ValueType};

use super::module::{scope, spans};

/// Far longer than any initialiser takes when its imports do nothing.
const PATIENCE: Duration = Duration::from_secs(5);
/// Enough for any module's choice of devices by ordinal.
const DEVICES: i32 = 64;

/// A parameter that a module loads.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Needed {
    /// Its scope, of which `""` is the unnamed one.
    pub scope: String,
    /// Its name.
    pub key: String,
    /// The least length that it must have, in bytes.
    pub size: u64,
}

/// The greatest size that was asked of each scope and key.
type Sizes = BTreeMap<(String, String), u64>;

/// The parameters that `module` loads when a context is made, in the order of scope and key.
pub fn needed_by(module: &Module) -> Result<Vec<Needed>> {
    let mut providers = BTreeMap::<&str, Vec<&Import>>::new();
    for import in module.imports() {
        providers
            .entry(import.name().split('.').next().unwrap_or_default())
            .or_default()
            .push(import);
    }
    let Some(parameters) = providers.remove("io_parameters") else { return Ok(Vec::new()) };

    let mut context = Context::new();
    // The one that takes notes goes last, which is the one whose state is read back.
    for (provider, imports) in providers.into_iter().chain([("io_parameters", parameters)]) {
        let stand_in =
            imports.iter().fold(NativeModule::builder(provider, u32::MAX), |it, import| {
                let (name, results) =
                    (import.name().to_owned(), import.signature().results().to_vec());
                let local = import.name().split_once('.').map_or("", |(_, local)| local);
                it.function(local, import.signature().as_str(), move |sizes, call| {
                    answer(&name, &results, sizes, call)
                })
            });
        context.add_native(&stand_in.build()?, Sizes::new());
    }
    context.set_deadline(Some(Instant::now() + PATIENCE));
    context.add_module(module)?;
    let sizes = context.state_mut::<Sizes>().map(std::mem::take).unwrap_or_default();
    Ok(sizes.into_iter().map(|((scope, key), size)| Needed { scope, key, size }).collect())
}

fn answer(name: &str, results: &[ValueType], sizes: &mut Sizes, call: &mut Call<'_>) -> Result<()> {
    // How many arguments come before the scope, and how many between it and the tables.
    let (before, between) = match name {
        "io_parameters.load" => (4, 3),
        "io_parameters.gather" => (4, 1),
        "io_parameters.scatter" => (5, 0),
        _ => {
            results.iter().for_each(|&kind| call.push(agreeable(name, kind)));
            return Ok(());
        }
    };
    (0..before).for_each(|_| drop(call.value()));
    let scope = scope(call)?;
    (0..between).for_each(|_| drop(call.value()));
    let spans = spans(call)?;
    if !results.is_empty() {
        call.push(List::from(vec![Value::from(Nothing::<0>); spans.len()]));
    }
    for span in spans {
        let size = sizes.entry((scope.clone(), span.key)).or_default();
        *size = span.offset.saturating_add(span.length).max(*size);
    }
    Ok(())
}

/// The result that lets an initialiser go on.
fn agreeable(name: &str, kind: ValueType) -> Value {
    let is_query = name == "hal.device.query.i64";
    match kind {
        ValueType::I32 if name == "hal.devices.count" => DEVICES.into(),
        ValueType::I32 => i32::from(is_query).into(),
        ValueType::I64 => i64::from(is_query).into(),
        ValueType::F32 => 0_f32.into(),
        ValueType::F64 => 0_f64.into(),
        ValueType::Ref => match name.split('.').collect::<Vec<_>>()[..] {
            ["hal", "devices", _] | ["hal", "allocator", "select"] => Ref::new(Nothing::<1>),
            ["hal", "device", "allocator"] => Ref::new(Nothing::<2>),
            ["hal", "buffer_view", "create"] => Ref::new(Nothing::<3>),
            ["hal", "command_buffer", _] => Ref::new(Nothing::<4>),
            ["hal", "executable", _] => Ref::new(Nothing::<5>),
            ["hal", "fence", _] => Ref::new(Nothing::<6>),
            ["hal", "ex", "file", _] => Ref::new(Nothing::<7>),
            ["hal", "channel", _] => Ref::new(Nothing::<8>),
            ["hal", ..] => Ref::new(Nothing::<0>),
            _ => Ref::NULL,
        }
        .into(),
    }
}

/// An object that has only a type's name, since the VM checks that when it stores one.
struct Nothing<const TYPE: usize>;

impl<const TYPE: usize> Object for Nothing<TYPE> {
    const TYPE_NAME: &'static str = [
        "hal.buffer",
        "hal.device",
        "hal.allocator",
        "hal.buffer_view",
        "hal.command_buffer",
        "hal.executable",
        "hal.fence",
        "hal.file",
        "hal.channel",
    ][TYPE];
}
