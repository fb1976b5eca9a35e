//! Learns what a module doesn't declare, with no device and without running any native code: the
//! parameters that it loads, and the types of its functions' tensors.
//!
//! Its bytecode is interpreted against stand-ins for its imports, which agree to everything and
//! take notes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use halvik_base::Result;
use halvik_hal::ElementType;
use halvik_vm::{
    Call, Context, Export, Import, List, Module, NativeModule, Object, Parameter, Ref, Value,
    ValueType,
};
use parking_lot::Mutex;

use super::requests::{scope, spans};
use crate::hal_module::objects::Arguments;

/// Far longer than a program takes when its imports do nothing, unless it loops on their results.
const PATIENCE: Duration = Duration::from_millis(500);
/// Enough for any module's choice of devices by ordinal.
const DEVICES: i32 = 64;
/// What every dynamic dimension is in each of two runs. A dimension that differs is dynamic.
const TRIAL_DIMS: [i64; 2] = [96, 192];

/// The functions of a module that are meant for a user to call: not its initialisers, nor the
/// `f$async` twin of a function `f`.
pub fn entry_points(module: &Module) -> impl Iterator<Item = &Export> {
    module.exports().iter().filter(|export| {
        let twin = export.name().strip_suffix("$async").and_then(|name| module.export(name));
        !export.name().starts_with("__") && twin.is_none()
    })
}

/// A parameter that a module loads.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Needed {
    /// Its scope, of which `""` is the unnamed one.
    pub scope: String,
    /// Its name.
    pub key: String,
    /// Its length in bytes; for one that is read in slices, the least that it can have.
    pub size: u64,
}

/// The parameters that `module` loads when a context is made, in the order of scope and key.
pub fn needed_by(module: &Module) -> Result<Vec<Needed>> {
    if !module.imports().iter().any(|import| import.name().starts_with("io_parameters.")) {
        return Ok(Vec::new());
    }
    let extents = std::mem::take(&mut DryRun::start(module)?.notes.lock().extents);
    let needed = |((scope, key), extent): (_, Extent)| Needed { scope, key, size: extent.end };
    Ok(extents.into_iter().map(needed).collect())
}

/// How much of a parameter a program asks for.
pub(crate) struct Extent {
    end: u64,
    /// Whether it asks for any range but the one from 0 to that end.
    pub(crate) is_sliced: bool,
}

/// By scope and key.
pub(crate) type Extents = BTreeMap<(String, String), Extent>;

/// What the module's initialiser and functions ask for, as far as they run.
pub(crate) fn extents(module: &Module) -> Extents {
    let notes = Arc::<Mutex<Notes>>::default();
    if let Ok(mut run) = DryRun::start_with(module, notes.clone()) {
        let is_ours = |import: &Import| import.name().starts_with("io_parameters.");
        if module.calls_after_init(is_ours) {
            entry_points(module).for_each(|export| drop(run.types(module, export)));
        }
    }
    std::mem::take(&mut notes.lock().extents)
}

/// A function's name and type, with the shapes of its tensors as far as they can be found.
pub fn declaration(module: &Module, export: &Export) -> String {
    if let Some(text) = declared(export) {
        return text;
    }
    let types = DryRun::start(module).ok().and_then(|mut run| run.types(module, export));
    format!("{}{}", export.name(), types.unwrap_or_else(|| export.signature().to_string()))
}

/// Our record of that, or the compiler's. What its importers make of ONNX or PyTorch has neither.
pub(crate) fn declared(export: &Export) -> Option<String> {
    if let Some(text) = crate::names::declaration(export) {
        return Some(text);
    }
    let (_, text) = export.attributes().get("iree.abi.declaration")?.split_once('@')?;
    Some(text.replace(halvik_base::is_unprintable, " "))
}

type TensorType = (Vec<i64>, ElementType);

#[derive(Default)]
struct Notes {
    extents: Extents,
    dim: i64,
}

struct DryRun {
    context: Context,
    notes: Arc<Mutex<Notes>>,
}

impl DryRun {
    /// Runs the module's initialiser.
    fn start(module: &Module) -> Result<Self> {
        Self::start_with(module, Arc::default())
    }

    fn start_with(module: &Module, notes: Arc<Mutex<Notes>>) -> Result<Self> {
        let mut providers = BTreeMap::<&str, Vec<(&str, &Import)>>::new();
        for import in module.imports() {
            let (provider, local) = import.name().split_once('.').unwrap_or_default();
            providers.entry(provider).or_default().push((local, import));
        }
        let mut context = Context::new();
        for (provider, imports) in providers {
            let mut stand_in = NativeModule::<Arc<Mutex<Notes>>>::builder(provider, u32::MAX);
            for (local, import) in imports {
                let (name, signature) =
                    (import.name().replace("hal_inline.", "hal."), import.signature().clone());
                stand_in =
                    stand_in.function(local, import.signature().as_str(), move |notes, call| {
                        answer(&name, signature.results(), &mut notes.lock(), call)
                    });
            }
            context.add_native(&stand_in.build()?, notes.clone());
        }
        context.set_deadline(Some(Instant::now() + PATIENCE));
        context.add_module(module)?;
        Ok(Self { context, notes })
    }

    /// `(arguments) -> (results)`.
    fn types(&mut self, module: &Module, export: &Export) -> Option<String> {
        let kind = |parameter: &Parameter| match parameter {
            Parameter::Value(kind) => Some(*kind),
            Parameter::Span(_) => None,
        };
        let (signature, name) =
            (export.signature(), format!("{}.{}", module.name(), export.name()));
        let parameters: Vec<_> = signature.parameters().iter().map(kind).collect::<Option<_>>()?;
        let function = self.context.function(&name).ok()?;
        let [first, second] = TRIAL_DIMS.map(|dim| {
            self.notes.lock().dim = dim;
            let argument = |&kind: &ValueType| agreeable("hal.buffer_view.create", kind, dim);
            let mut values: Vec<_> = parameters.iter().map(argument).collect();
            self.context.set_deadline(Some(Instant::now() + PATIENCE));
            // Arguments are checked first, so even a call that fails has told their types.
            values.extend(self.context.call(&function, &values).unwrap_or_default());
            values.iter().map(|it| it.downcast::<View>()?.0.lock().clone()).collect::<Vec<_>>()
        });
        let describe =
            |(index, kind): (usize, &ValueType)| match (first.get(index), second.get(index)) {
                (Some(Some((dims, element_type))), Some(Some((other, _)))) => {
                    let dim =
                        |(a, b): (&i64, &i64)| if a == b { format!("{a}x") } else { "?x".into() };
                    format!(
                        "tensor<{}{element_type}>",
                        dims.iter().zip(other).map(dim).collect::<String>()
                    )
                }
                _ => kind.to_string(),
            };
        let all: Vec<_> =
            parameters.iter().chain(signature.results()).enumerate().map(describe).collect();
        let (arguments, results) = all.split_at(parameters.len());
        Some(format!("({}) -> ({})", arguments.join(", "), results.join(", ")))
    }
}

fn answer(name: &str, results: &[ValueType], notes: &mut Notes, call: &mut Call<'_>) -> Result<()> {
    let skip = |call: &mut Call<'_>, count: usize| (0..count).for_each(|_| drop(call.value()));
    let tensor_type = |call: &mut Call<'_>| {
        let (element_type, _encoding) = (call.element_type(), call.u32());
        Some(((0..call.count()).map(|_| call.i64()).collect(), element_type))
    };
    match name {
        "hal.buffer_view.assert" => {
            let (View(known), _message) = (call.get()?, call.reference());
            *known.lock() = tensor_type(call);
        }
        "hal.buffer_view.create" => {
            skip(call, 3);
            let view = View(Mutex::new(tensor_type(call)));
            call.push(view);
        }
        "io_parameters.load" | "io_parameters.gather" | "io_parameters.scatter" => {
            // How many arguments come before the scope, and how many between it and the tables.
            let (before, between) = match name {
                "io_parameters.load" => (4, 3),
                "io_parameters.gather" => (4, 1),
                _ => (5, 0),
            };
            skip(call, before);
            let scope = scope(call)?;
            skip(call, between);
            let spans = spans(call)?;
            if !results.is_empty() {
                call.push(List::from(vec![Value::from(Nothing::<0>); spans.len()]));
            }
            for span in spans {
                let end = span.offset.saturating_add(span.length);
                let extent = notes.extents.entry((scope.clone(), span.key));
                let extent = extent.or_insert(Extent { end, is_sliced: false });
                extent.is_sliced |= span.offset != 0 || end != extent.end;
                extent.end = end.max(extent.end);
            }
        }
        _ => results.iter().for_each(|&kind| call.push(agreeable(name, kind, notes.dim))),
    }
    Ok(())
}

/// The result that lets a program go on. What would depend on its data is `dim`.
fn agreeable(name: &str, kind: ValueType, dim: i64) -> Value {
    let number = match name {
        "hal.devices.count" => DEVICES.into(),
        "hal.device.query.i64" => 1,
        "hal.buffer_view.dim" | "hal.buffer_view.create" | "hal.buffer.load" => dim,
        _ => 0,
    };
    match kind {
        ValueType::I32 => (number as i32).into(),
        ValueType::I64 => number.into(),
        ValueType::F32 => 0_f32.into(),
        ValueType::F64 => 0_f64.into(),
        ValueType::Ref => match name.split('.').collect::<Vec<_>>()[..] {
            ["hal", "buffer_view", "create"] => Ref::new(View::default()),
            ["hal", "devices", _] | ["hal", "allocator", "select"] => Ref::new(Nothing::<1>),
            ["hal", "device", "allocator"] => Ref::new(Nothing::<2>),
            ["hal", "command_buffer", _] => Ref::new(Nothing::<3>),
            ["hal", "executable", _] => Ref::new(Nothing::<4>),
            ["hal", "fence", _] => Ref::new(Nothing::<5>),
            ["hal", "ex", "file", _] => Ref::new(Nothing::<6>),
            ["hal", "channel", _] => Ref::new(Nothing::<7>),
            ["hal", ..] => Ref::new(Nothing::<0>),
            _ => Ref::NULL,
        }
        .into(),
    }
}

/// A tensor that has only the type that the program gave it or demanded of it.
#[derive(Default)]
struct View(Mutex<Option<TensorType>>);

impl Object for View {
    const TYPE_NAME: &'static str = "hal.buffer_view";
}

/// An object that has only a type's name, since the VM checks that when it stores one.
struct Nothing<const TYPE: usize>;

impl<const TYPE: usize> Object for Nothing<TYPE> {
    const TYPE_NAME: &'static str = [
        "hal.buffer",
        "hal.device",
        "hal.allocator",
        "hal.command_buffer",
        "hal.executable",
        "hal.fence",
        "hal.file",
        "hal.channel",
    ][TYPE];
}
