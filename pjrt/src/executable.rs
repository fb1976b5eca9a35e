//! A program that is compiled for each of its devices, and what its modules say of it.

use std::ffi::c_int;
use std::sync::Arc;

use halvik::Module;
use halvik_base::{Result, ensure, error};
use prost::Message;
use serde_json::Value;

use crate::device::{Client, Device, MEMORY_KINDS};
use crate::options::Assignment;
use crate::shape::Shape;

/// The function's attribute that `python/halvik/_compiler/from_pjrt.py` writes.
const SIGNATURE: &str = "halvik.pjrt";
pub(crate) const FUNCTION: &str = "main";

/// An argument or a result, as one device has it.
pub(crate) struct Operand {
    pub(crate) shape: Arc<Shape>,
    /// Its place in [`MEMORY_KINDS`].
    pub(crate) memory: usize,
    pub(crate) is_donated: bool,
    /// Whether the function takes a buffer for it, after its arguments.
    pub(crate) takes_storage: bool,
}

/// Some operands, and the lists in which PJRT asks for their properties.
#[derive(Default)]
pub(crate) struct Operands {
    pub(crate) all: Vec<Operand>,
    pub(crate) types: Vec<c_int>,
    pub(crate) dims: Vec<i64>,
    pub(crate) ranks: Vec<usize>,
    pub(crate) memories: Vec<&'static u8>,
    pub(crate) memory_lengths: Vec<usize>,
}

impl Operands {
    fn read(list: &Value) -> Option<Self> {
        let mut operands = Self::default();
        for it in list.as_array()? {
            let dims =
                it["dims"].as_array()?.iter().map(Value::as_i64).collect::<Option<Vec<_>>>()?;
            let shape = Shape::named(it["type"].as_str()?, &dims).ok()?;
            let memory = MEMORY_KINDS.iter().position(|kind| it["memory"] == *kind)?;
            operands.types.push(shape.element_type);
            operands.ranks.push(dims.len());
            operands.dims.extend(dims);
            operands.memories.push(&MEMORY_KINDS[memory].as_bytes()[0]);
            operands.memory_lengths.push(MEMORY_KINDS[memory].len());
            let [is_donated, takes_storage] =
                ["is_donated", "takes_storage"].map(|key| it[key] == true);
            operands.all.push(Operand { shape: shape.into(), memory, is_donated, takes_storage });
        }
        Some(operands)
    }
}

/// What JAX keeps in its persistent cache.
#[derive(Message)]
struct Serialised {
    #[prost(string, tag = "1")]
    version: String,
    #[prost(bytes, tag = "2")]
    options: Vec<u8>,
    #[prost(bytes, repeated, tag = "3")]
    modules: Vec<Vec<u8>>,
}

pub(crate) struct Executable {
    pub(crate) name: String,
    pub(crate) options: Vec<u8>,
    pub(crate) assignment: Assignment,
    /// For each partition.
    pub(crate) devices: Vec<&'static Device>,
    pub(crate) modules: Vec<Module>,
    /// The replica and the partition of each.
    pub(crate) logical_ids: Vec<[c_int; 2]>,
    pub(crate) arguments: Operands,
    pub(crate) results: Operands,
    /// Whether the time of one call says how long the next will take.
    pub(crate) is_predictable: bool,
    /// StableHLO with its signature, from which JAX learns how its results are sharded.
    pub(crate) outline: String,
}

impl Executable {
    pub(crate) fn compile(program: &[u8], options: &[u8]) -> Result<Self> {
        Self::new(options, |devices| {
            // Devices of one URI have one target, so the first of them compiles for all.
            let mut modules = Vec::<Module>::new();
            for device in devices {
                let is_alike = |it: &&Device| {
                    it.open().ok().map(|it| it.uri()) == device.open().ok().map(|it| it.uri())
                };
                let earlier = devices.iter().position(is_alike).and_then(|it| modules.get(it));
                modules.push(earlier.cloned().map_or_else(|| device.compile(program), Ok)?);
            }
            Ok(modules)
        })
    }

    pub(crate) fn serialise(&self) -> Vec<u8> {
        let modules = self.modules.iter().map(|it| it.bytes().to_vec()).collect();
        let version = env!("CARGO_PKG_VERSION").to_owned();
        Serialised { version, options: self.options.clone(), modules }.encode_to_vec()
    }

    /// With other `options`, if there are any.
    pub(crate) fn deserialise(bytes: &[u8], options: &[u8]) -> Result<Self> {
        let kept = Serialised::decode(bytes)
            .map_err(|cause| error!(DataLoss, "it is no executable of Halvik's: {cause}"))?;
        let (found, ours) = (&kept.version, env!("CARGO_PKG_VERSION"));
        ensure!(
            found == ours,
            Incompatible,
            "the executable is of Halvik {found:?}, and not {ours}"
        );
        let options = if options.is_empty() { &kept.options } else { options };
        Self::new(options, |_| kept.modules.iter().map(|it| Module::from_slice(it)).collect())
    }

    fn new(
        options: &[u8],
        modules: impl FnOnce(&[&'static Device]) -> Result<Vec<Module>>,
    ) -> Result<Self> {
        let assignment = Assignment::of(options)?;
        let devices = assignment.devices().map(|it| Client::get().device(it));
        let devices = devices.collect::<Result<Vec<_>>>()?;
        let (modules, count) = (modules(&devices)?, devices.len());
        let read = || {
            let text = modules.first()?.export(FUNCTION)?.attributes().get(SIGNATURE)?;
            let signature: Value = serde_json::from_str(text).ok()?;
            let operands = |side| Operands::read(&signature[side]);
            let text = |key| signature[key].as_str().map(str::to_owned);
            let fits = modules.len() == count && signature["partitions"] == count;
            fits.then_some(Self {
                name: text("name")?,
                options: options.to_vec(),
                assignment,
                devices,
                modules: modules.clone(),
                logical_ids: (0..count as c_int).map(|it| [0, it]).collect(),
                arguments: operands("arguments")?,
                results: operands("results")?,
                is_predictable: signature["is_predictable"] == true,
                outline: text("outline")?,
            })
        };
        read()
            .ok_or_else(|| error!(InvalidArgument, "it is no program of JAX's for {count} devices"))
    }
}
