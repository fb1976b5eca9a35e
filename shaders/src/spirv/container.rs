//! Reads `vulkan-spirv-fb`: a 64-byte header, then a FlatBuffer of pipelines, their layouts and
//! their SPIR-V modules. `vulkan-spirv-bda-v1` is the same, with pipelines that take addresses.

use halvik_base::flatbuffer::{Table, u32_in};
use halvik_base::{Result, bail, ensure, error};

use super::module::{Module, NO_ADDRESSES};
use super::passes;
use super::reflect::{self, Interface};
use crate::kernel::{
    Binding, BufferKind, Kernel, MAX_BINDINGS, MAX_BYTES, MAX_CONSTANTS, MAX_KERNELS, Source,
};

// The positions of fields in their tables.
const PIPELINES: usize = 0;
const SET_LAYOUTS: usize = 1;
const PIPELINE_LAYOUTS: usize = 2;
const MODULES: usize = 3;

const PIPELINE_MODULE: usize = 0;
const PIPELINE_ENTRY_POINT: usize = 1;
const PIPELINE_LAYOUT: usize = 2;
const PIPELINE_SUBGROUP_SIZE: usize = 3;
const PIPELINE_ABI: usize = 5;
const PIPELINE_ADDRESSES: usize = 6;

const ADDRESSES_CONSTANT_COUNT: usize = 4;
const ADDRESSES_ENTRY_TYPE: usize = 5;
const ADDRESSES_BINDING_COUNT: usize = 6;
/// The push constants before a kernel's own, in version 1 of that ABI.
const ROOT_WORDS: u32 = 8;

const LAYOUT_SETS: usize = 0;
const LAYOUT_PUSH_RANGES: usize = 1;
const SET_BINDINGS: usize = 0;
const BINDING_NUMBER: usize = 0;
const BINDING_TYPE: usize = 1;
const BINDING_COUNT: usize = 2;
const MODULE_CODE: usize = 0;

pub(crate) fn load(source: &Source<'_>) -> Result<Vec<Kernel>> {
    let root = Table::of_executable(source.data, "vulkan-spirv-fb", "VKE1")?;
    let pipelines = root.tables(PIPELINES)?;
    ensure!(
        pipelines.len() <= MAX_KERNELS,
        ResourceExhausted,
        "the executable has {} kernels, over the limit of {MAX_KERNELS}",
        pipelines.len()
    );
    // Pipelines can share a module, so the file's size alone doesn't bound the work.
    let mut budget = 4 * MAX_BYTES;
    pipelines
        .map(|pipeline| {
            let pipeline = pipeline?;
            let name = &*String::from_utf8_lossy(pipeline.bytes(PIPELINE_ENTRY_POINT)?);
            kernel(root, pipeline, name, source.constants, &mut budget)
                .map_err(|error| error.context(format_args!("kernel `{}`", name.escape_debug())))
        })
        .collect()
}

fn kernel(
    root: Table<'_>,
    pipeline: Table<'_>,
    name: &str,
    constants: &[u32],
    budget: &mut usize,
) -> Result<Kernel> {
    let module = nth(root, MODULES, pipeline.u32(PIPELINE_MODULE)?, "shader module")?;
    let code = module.structs::<4>(MODULE_CODE)?.as_flattened();
    *budget = budget.checked_sub(code.len() + name.len()).ok_or_else(|| {
        error!(ResourceExhausted, "the kernels have over {} bytes of code", 4 * MAX_BYTES)
    })?;
    let mut module = Module::parse(code)?;
    let (bindings, constant_count) = match pipeline.u8(PIPELINE_ABI)? {
        0 => {
            let layout =
                nth(root, PIPELINE_LAYOUTS, pipeline.u32(PIPELINE_LAYOUT)?, "pipeline layout")?;
            (bindings(root, layout)?, constant_count(layout)?)
        }
        abi => bind_addresses(abi, pipeline, &mut module)?,
    };
    let subgroup_size = pipeline.u32(PIPELINE_SUBGROUP_SIZE)?;
    reflect::kernel(
        module,
        name,
        constants,
        Some(Interface { bindings, constant_count, subgroup_size }),
    )
}

/// Gives bindings to a pipeline that takes addresses; with them comes its number of constants.
fn bind_addresses(
    abi: u8,
    pipeline: Table<'_>,
    module: &mut Module,
) -> Result<(Vec<Binding>, u32)> {
    ensure!(abi == 1 && pipeline.has(PIPELINE_ADDRESSES), Unimplemented, "{}", NO_ADDRESSES);
    let layout = pipeline.table(PIPELINE_ADDRESSES)?;
    ensure!(layout.u8(ADDRESSES_ENTRY_TYPE)? == 0, Unimplemented, "{}", NO_ADDRESSES);
    let (count, constants) =
        (layout.u32(ADDRESSES_BINDING_COUNT)?, layout.u32(ADDRESSES_CONSTANT_COUNT)?);
    ensure!(
        count as usize <= MAX_BINDINGS && constants <= MAX_CONSTANTS,
        ResourceExhausted,
        "it has over {MAX_BINDINGS} bindings or {MAX_CONSTANTS} constants"
    );
    passes::addresses::run(module, ROOT_WORDS, constants)?;
    let kind = BufferKind::Storage;
    let binding = |binding| Binding { group: 0, binding, kind, writable: false, min_length: 0 };
    Ok(((0..count).map(binding).collect(), constants))
}

/// The bindings of every set, in dispatch order. The code says how each is used.
fn bindings(root: Table<'_>, layout: Table<'_>) -> Result<Vec<Binding>> {
    let too_many = || error!(ResourceExhausted, "it has over {MAX_BINDINGS} bindings or sets");
    let mut bindings = Vec::new();
    let sets = layout.structs::<4>(LAYOUT_SETS)?;
    if sets.len() > MAX_BINDINGS {
        return Err(too_many());
    }
    for (group, ordinal) in (0..).zip(sets) {
        let set =
            nth(root, SET_LAYOUTS, u32_in(ordinal, 0), "descriptor set")?.tables(SET_BINDINGS)?;
        if bindings.len() + set.len() > MAX_BINDINGS {
            return Err(too_many());
        }
        for entry in set {
            let entry = entry?;
            let binding = entry.u32(BINDING_NUMBER)?;
            let kind = match (entry.u32(BINDING_TYPE)?, entry.u32(BINDING_COUNT)?) {
                (6, 1) => BufferKind::Uniform,
                (7, 1) => BufferKind::Storage,
                (kind, count) => bail!(
                    Unimplemented,
                    "binding {binding} is {count} descriptors of type {kind}; expected one buffer"
                ),
            };
            bindings.push(Binding { group, binding, kind, writable: false, min_length: 0 });
        }
    }
    Ok(bindings)
}

fn constant_count(layout: Table<'_>) -> Result<u32> {
    // Each range is three words: stages, offset, size.
    let ranges = layout.structs::<12>(LAYOUT_PUSH_RANGES)?.iter().take(MAX_CONSTANTS as usize);
    let end = ranges.map(|it| u64::from(u32_in(it, 4)) + u64::from(u32_in(it, 8))).max();
    Ok(u32::try_from(end.unwrap_or(0).div_ceil(4)).unwrap_or(u32::MAX))
}

/// One of the root's tables, which another names by its number.
fn nth<'a>(root: Table<'a>, field: usize, index: u32, what: &str) -> Result<Table<'a>> {
    root.table_at(field, index as usize)?.ok_or_else(|| {
        error!(InvalidArgument, "the executable is damaged: it has no {what} number {index}")
    })
}
