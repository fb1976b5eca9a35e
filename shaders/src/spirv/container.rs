//! Reads `vulkan-spirv-fb`: a 64-byte header, then a FlatBuffer of pipelines, their layouts and
//! their SPIR-V modules.

use halvik_base::flatbuffer::{Table, u32_in};
use halvik_base::{Result, bail, ensure, error};

use super::module::{Module, NO_ADDRESSES};
use super::reflect::{self, Interface};
use crate::kernel::{
    Binding, BufferKind, Kernel, MAX_BINDINGS, MAX_BYTES, MAX_CONSTANTS, MAX_KERNELS, Source,
};

const MAGIC: &[u8] = b"VKE1";
const HEADER_BYTES: usize = 64;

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

const LAYOUT_SETS: usize = 0;
const LAYOUT_PUSH_RANGES: usize = 1;
const SET_BINDINGS: usize = 0;
const BINDING_NUMBER: usize = 0;
const BINDING_TYPE: usize = 1;
const BINDING_COUNT: usize = 2;
const MODULE_CODE: usize = 0;

pub(crate) fn load(source: &Source<'_>) -> Result<Vec<Kernel>> {
    let root = Table::root(contents(source.data)?)?;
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

/// The FlatBuffer after the header.
fn contents(data: &[u8]) -> Result<&[u8]> {
    ensure!(
        data.starts_with(MAGIC),
        InvalidArgument,
        "not a `vulkan-spirv-fb` executable: expected it to start with `VKE1`, found `{}`",
        data[..data.len().min(4)].escape_ascii()
    );
    let Some((header, rest)) = data.split_first_chunk::<HEADER_BYTES>() else {
        bail!(InvalidArgument, "the executable is cut off inside its {HEADER_BYTES}-byte header");
    };
    let number = |bytes: &[u8]| bytes.iter().rfold(0, |high, low| high << 8 | u64::from(*low));
    let (version, size) = (number(&header[4..8]), number(&header[8..16]));
    ensure!(
        version == 0,
        Unimplemented,
        "the executable's container has version {version}, expected 0; compile with IREE 3.14"
    );
    usize::try_from(size).ok().and_then(|size| rest.get(..size)).ok_or_else(|| {
        error!(
            InvalidArgument,
            "the executable is cut off: expected {size} bytes, found {}",
            rest.len()
        )
    })
}

fn kernel(
    root: Table<'_>,
    pipeline: Table<'_>,
    name: &str,
    constants: &[u32],
    budget: &mut usize,
) -> Result<Kernel> {
    ensure!(pipeline.u8(PIPELINE_ABI)? == 0, Unimplemented, "{}", NO_ADDRESSES);
    let module = nth(root, MODULES, pipeline.u32(PIPELINE_MODULE)?, "shader module")?;
    let code = module.structs::<4>(MODULE_CODE)?.as_flattened();
    *budget = budget.checked_sub(code.len() + name.len()).ok_or_else(|| {
        error!(ResourceExhausted, "the kernels have over {} bytes of code", 4 * MAX_BYTES)
    })?;
    let layout = nth(root, PIPELINE_LAYOUTS, pipeline.u32(PIPELINE_LAYOUT)?, "pipeline layout")?;
    let interface = Interface {
        bindings: bindings(root, layout)?,
        constant_count: constant_count(layout)?,
        subgroup_size: pipeline.u32(PIPELINE_SUBGROUP_SIZE)?,
    };
    reflect::kernel(Module::parse(code)?, name, constants, Some(interface))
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
