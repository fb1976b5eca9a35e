//! Reads `vulkan-spirv-fb`: a 64-byte header, then a FlatBuffer of pipelines, their layouts and
//! their SPIR-V modules.

use halvik_status::{Error, Result, bail, ensure, error};
use planus::table_reader::Table;
use planus::{SliceWithStartOffset, TableRead};

use crate::source::{MAX_BINDINGS, MAX_BYTES, MAX_CONSTANTS, MAX_KERNELS};
use crate::spirv::{self, Interface};
use crate::{Binding, BufferKind, Kernel, Source};

const MAGIC: &[u8] = b"VKE1";
const HEADER_BYTES: usize = 64;

/// A table's field: its position in the table, and its name for errors.
type Field = (usize, &'static str);

const PIPELINES: Field = (0, "pipelines");
const SET_LAYOUTS: Field = (1, "descriptor set layouts");
const PIPELINE_LAYOUTS: Field = (2, "pipeline layouts");
const MODULES: Field = (3, "shader modules");

const PIPELINE_MODULE: Field = (0, "shader module ordinal");
const PIPELINE_ENTRY_POINT: Field = (1, "entry point");
const PIPELINE_LAYOUT: Field = (2, "pipeline layout ordinal");
const PIPELINE_SUBGROUP_SIZE: Field = (3, "subgroup size");
const PIPELINE_ABI: Field = (5, "dispatch ABI");

const LAYOUT_SETS: Field = (0, "descriptor set ordinals");
const LAYOUT_PUSH_RANGES: Field = (1, "push constant ranges");
const SET_BINDINGS: Field = (0, "bindings");
const BINDING_NUMBER: Field = (0, "binding number");
const BINDING_TYPE: Field = (1, "descriptor type");
const BINDING_COUNT: Field = (2, "descriptor count");
const MODULE_CODE: Field = (0, "SPIR-V code");

pub(crate) fn load(source: &Source<'_>) -> Result<Vec<Kernel>> {
    let buffer = SliceWithStartOffset { buffer: contents(source.data)?, offset_from_start: 0 };
    let root = Node::at(buffer, 0, "root")?;
    let pipelines = root.list(PIPELINES, 4)?;
    ensure!(
        pipelines.len <= MAX_KERNELS,
        ResourceExhausted,
        "the executable has {} kernels, over the limit of {MAX_KERNELS}",
        pipelines.len
    );
    // Pipelines can share a module, so the file's size alone doesn't bound the work.
    let mut budget = 4 * MAX_BYTES;
    (0..pipelines.len)
        .map(|ordinal| {
            let pipeline = pipelines.table(ordinal)?;
            let name: &str = pipeline.get(PIPELINE_ENTRY_POINT)?;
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
    root: Node<'_>,
    pipeline: Node<'_>,
    name: &str,
    constants: &[u32],
    budget: &mut usize,
) -> Result<Kernel> {
    ensure!(pipeline.get::<u8>(PIPELINE_ABI)? == 0, Unimplemented, "{}", spirv::NO_ADDRESSES);
    let module = root.list(MODULES, 4)?.table(pipeline.get::<u32>(PIPELINE_MODULE)? as usize)?;
    let code = module.list(MODULE_CODE, 4)?.bytes();
    *budget = budget.checked_sub(code.len() + name.len()).ok_or_else(|| {
        error!(ResourceExhausted, "the kernels have over {} bytes of code", 4 * MAX_BYTES)
    })?;
    let layout = pipeline.get::<u32>(PIPELINE_LAYOUT)? as usize;
    let layout = root.list(PIPELINE_LAYOUTS, 4)?.table(layout)?;
    let interface = Interface {
        bindings: bindings(root, layout)?,
        constant_count: constant_count(layout)?,
        subgroup_size: pipeline.get(PIPELINE_SUBGROUP_SIZE)?,
    };
    spirv::kernel(spirv::Module::parse(code)?, name, constants, Some(interface))
}

/// The bindings of every set, in dispatch order. The code says how each is used.
fn bindings(root: Node<'_>, layout: Node<'_>) -> Result<Vec<Binding>> {
    let too_many = || error!(ResourceExhausted, "it has over {MAX_BINDINGS} bindings or sets");
    let mut bindings = Vec::new();
    let sets = layout.list(LAYOUT_SETS, 4)?;
    if sets.len > MAX_BINDINGS {
        return Err(too_many());
    }
    for (group, ordinal) in (0..).zip(sets.words()) {
        let set = root.list(SET_LAYOUTS, 4)?.table(ordinal as usize)?.list(SET_BINDINGS, 4)?;
        if bindings.len() + set.len > MAX_BINDINGS {
            return Err(too_many());
        }
        for index in 0..set.len {
            let entry = set.table(index)?;
            let binding = entry.get(BINDING_NUMBER)?;
            let kind = match (entry.get::<u32>(BINDING_TYPE)?, entry.get::<u32>(BINDING_COUNT)?) {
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

fn constant_count(layout: Node<'_>) -> Result<u32> {
    // Each range is three words: stages, offset, size.
    let ranges = layout.list(LAYOUT_PUSH_RANGES, 12)?;
    let words: Vec<_> = ranges.words().take(3 * MAX_CONSTANTS as usize).map(u64::from).collect();
    let end = words.chunks_exact(3).map(|range| range[1] + range[2]).max().unwrap_or(0);
    Ok(u32::try_from(end.div_ceil(4)).unwrap_or(u32::MAX))
}

fn damaged(what: &str) -> Error {
    error!(InvalidArgument, "the executable is damaged: can't read its {what}")
}

/// A table of the FlatBuffer.
#[derive(Clone, Copy)]
struct Node<'a> {
    table: Table<'a>,
    buffer: SliceWithStartOffset<'a>,
}

/// Where a field lies in the FlatBuffer.
struct Position(usize);

impl<'a> TableRead<'a> for Position {
    fn from_buffer(
        table: SliceWithStartOffset<'a>,
        offset: usize,
    ) -> Result<Self, planus::errors::ErrorKind> {
        let distance = u32::from_buffer(table, offset)? as usize;
        Ok(Self(table.advance(offset)?.advance(distance)?.offset_from_start))
    }
}

impl<'a> Node<'a> {
    fn at(buffer: SliceWithStartOffset<'a>, offset: usize, what: &str) -> Result<Self> {
        Ok(Self { table: Table::from_buffer(buffer, offset).map_err(|_| damaged(what))?, buffer })
    }

    /// A field's value; an absent one is zero or empty.
    fn get<T: TableRead<'a> + Default>(self, (index, what): Field) -> Result<T> {
        Ok(self.table.access(index, "", "").map_err(|_| damaged(what))?.unwrap_or_default())
    }

    /// A vector whose elements have `stride` bytes; an absent one is empty.
    fn list(self, (index, what): Field, stride: usize) -> Result<List<'a>> {
        let mut list = List { buffer: self.buffer, start: 0, len: 0, stride, what };
        if let Some(Position(at)) = self.table.access(index, "", "").map_err(|_| damaged(what))? {
            list.len = u32::from_buffer(self.buffer, at).map_err(|_| damaged(what))? as usize;
            list.start = at + 4;
            if list.len > (self.buffer.len() - list.start) / stride {
                return Err(damaged(what));
            }
        }
        Ok(list)
    }
}

/// A vector that lies inside the FlatBuffer.
struct List<'a> {
    buffer: SliceWithStartOffset<'a>,
    start: usize,
    len: usize,
    stride: usize,
    what: &'static str,
}

impl<'a> List<'a> {
    fn bytes(&self) -> &'a [u8] {
        &self.buffer.as_slice()[self.start..][..self.len * self.stride]
    }

    fn words(&self) -> impl Iterator<Item = u32> + 'a {
        self.bytes().as_chunks().0.iter().map(|word| u32::from_le_bytes(*word))
    }

    fn table(&self, index: usize) -> Result<Node<'a>> {
        ensure!(
            index < self.len,
            InvalidArgument,
            "the executable is damaged: it asks for number {index} of its {} {}",
            self.len,
            self.what
        );
        Node::at(self.buffer, self.start + 4 * index, self.what)
    }
}
