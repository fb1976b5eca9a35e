//! Reads GGUF 2 and 3: a header, typed metadata, a table of tensors, and their aligned data.

use halvik_base::{Result, bail, ensure, error};

use super::Contents;
use super::cursor::Cursor;
use crate::{Entry, FileHandle, TensorType, limits};

type Type = (u32, &'static str, u64, u64);

/// Each tensor type's number, name, elements in a block, and bytes in a block. Writers disagree on a
/// type that has two rows; the first is ggml's.
const TYPES: &[Type] = &[
    (0, "float32", 1, 4),
    (1, "float16", 1, 2),
    (2, "Q4_0", 32, 18),
    (3, "Q4_1", 32, 20),
    (6, "Q5_0", 32, 22),
    (7, "Q5_1", 32, 24),
    (8, "Q8_0", 32, 34),
    (9, "Q8_1", 32, 36),
    // As in the `gguf` package, which has two f32 scales where ggml has two of f16.
    (9, "Q8_1", 32, 40),
    (10, "Q2_K", 256, 84),
    (11, "Q3_K", 256, 110),
    (12, "Q4_K", 256, 144),
    (13, "Q5_K", 256, 176),
    (14, "Q6_K", 256, 210),
    (15, "Q8_K", 256, 292),
    (16, "IQ2_XXS", 256, 66),
    (17, "IQ2_XS", 256, 74),
    (18, "IQ3_XXS", 256, 98),
    (19, "IQ1_S", 256, 50),
    (20, "IQ4_NL", 32, 18),
    (21, "IQ3_S", 256, 110),
    (22, "IQ2_S", 256, 82),
    (23, "IQ4_XS", 256, 136),
    (24, "int8", 1, 1),
    (25, "int16", 1, 2),
    (26, "int32", 1, 4),
    (27, "int64", 1, 8),
    (28, "float64", 1, 8),
    (29, "IQ1_M", 256, 56),
    (30, "bfloat16", 1, 2),
    (34, "TQ1_0", 256, 54),
    (35, "TQ2_0", 256, 66),
    (39, "MXFP4", 32, 17),
    (40, "NVFP4", 64, 36),
    (41, "Q1_0", 128, 18),
    (42, "Q2_0", 64, 18),
    // As in the fork of ggml that brought the type in.
    (42, "Q2_0", 128, 34),
];

const STRING: u32 = 8;
const ARRAY: u32 = 9;

/// The metadata that says where tensors are. The rest is skipped.
const SETTINGS: [&str; 4] = ["general.alignment", "split.no", "split.count", "split.tensors.count"];
const DEFAULT_ALIGNMENT: u64 = 32;

/// A file's place in a split model.
#[derive(Clone, Copy)]
pub(crate) struct Split {
    /// From 0, and below `count`.
    pub(super) number: u64,
    pub(super) count: u64,
    /// In all the parts together.
    pub(super) tensors: Option<u64>,
}

struct Tensor {
    key: String,
    shape: Vec<u64>,
    kind: u32,
    offset: u64,
}

pub(super) fn read(file: &FileHandle) -> Result<Contents> {
    let cursor = &mut Cursor::new(file);
    match cursor.at(4).u32()? {
        2 | 3 => {}
        version if matches!(version.swap_bytes(), 2 | 3) => bail!(
            Unimplemented,
            "it is a big-endian GGUF file; convert it with `gguf-convert-endian FILE little`"
        ),
        version => {
            bail!(Unimplemented, "it is GGUF version {version}, but only 2 and 3 can be read")
        }
    }
    let (tensor_count, metadata_count) = (cursor.u64()?, cursor.u64()?);
    limits::check(tensor_count, limits::ENTRIES, "tensors")?;
    limits::check(metadata_count, limits::ENTRIES, "keys of metadata")?;

    let mut settings = [None; SETTINGS.len()];
    for number in 0..metadata_count {
        read_metadata(cursor, &mut settings)
            .map_err(|it| it.context(format_args!("metadata {number} of {metadata_count}")))?;
    }
    let [alignment, number, count, total] = settings;
    let alignment = alignment.unwrap_or(DEFAULT_ALIGNMENT);
    ensure!(alignment != 0, InvalidArgument, "its general.alignment is 0");

    let tensors = (0..tensor_count).map(|number| {
        read_tensor(cursor)
            .map_err(|it| it.context(format_args!("tensor {number} of {tensor_count}")))
    });
    let tensors = tensors.collect::<Result<Vec<_>>>()?;
    let data = cursor.position.checked_next_multiple_of(alignment).unwrap_or(u64::MAX);
    let types = types_of(file, data, alignment, &tensors)?;
    let entries = tensors.into_iter().map(|it| entry(file, data, &types, it));
    let entries = entries.collect::<Result<_>>()?;

    let Some(count @ 2..) = count else { return Ok(Contents::Whole(entries)) };
    let number = number.unwrap_or(0);
    ensure!(
        number < count,
        InvalidArgument,
        "its split.no is {number}, but there are {count} parts"
    );
    Ok(Contents::Split(entries, Split { number, count, tensors: total }))
}

fn read_metadata(cursor: &mut Cursor<'_>, settings: &mut [Option<u64>]) -> Result<()> {
    let length = cursor.u64()?;
    let setting = if length <= 32 {
        let key = cursor.take(length)?;
        SETTINGS.iter().position(|it| it.as_bytes() == key)
    } else {
        cursor.skip(length).map(|()| None)?
    };
    let kind = cursor.u32()?;
    let Some(setting) = setting else { return skip_value(cursor, kind) };
    let is_integer = matches!(kind, 0..=5 | 10 | 11);
    ensure!(is_integer, InvalidArgument, "{} is not an integer", SETTINGS[setting]);
    settings[setting] = Some(cursor.number(scalar_size(kind)?)?);
    Ok(())
}

fn scalar_size(kind: u32) -> Result<u64> {
    Ok(match kind {
        0 | 1 | 7 => 1,
        2 | 3 => 2,
        4..=6 => 4,
        10..=12 => 8,
        _ => bail!(InvalidArgument, "its value's type, {kind}, is unknown"),
    })
}

/// Arrays nest, so this keeps a stack: a type, and how many values of it remain.
fn skip_value(cursor: &mut Cursor<'_>, kind: u32) -> Result<()> {
    let mut pending = vec![(kind, 1_u64)];
    while let Some((kind, count)) = pending.pop() {
        match kind {
            _ if count == 0 => {}
            STRING => {
                limits::check(count, limits::TABLE_BYTES / 8, "strings")?;
                (0..count).try_for_each(|_| cursor.u64().and_then(|it| cursor.skip(it)))?;
            }
            ARRAY => {
                limits::check(pending.len() as u64 + 1, limits::NESTING, "levels of arrays")?;
                pending.extend([(ARRAY, count - 1), (cursor.u32()?, cursor.u64()?)]);
            }
            _ => cursor.skip(scalar_size(kind)?.saturating_mul(count))?,
        }
    }
    Ok(())
}

fn read_tensor(cursor: &mut Cursor<'_>) -> Result<Tensor> {
    let length = cursor.u64()?;
    let (key, rank) = (cursor.name(length)?.to_owned(), cursor.u32()?);
    limits::check(rank.into(), limits::RANK, "dimensions")
        .map_err(|it| it.context(format_args!("{key:?}")))?;
    let mut shape = (0..rank).map(|_| cursor.u64()).collect::<Result<Vec<_>>>()?;
    // The file has the innermost dimension first.
    shape.reverse();
    Ok(Tensor { key, shape, kind: cursor.u32()?, offset: cursor.u64()? })
}

impl Tensor {
    /// Its bytes, if its rows are whole blocks of this type and the size is possible.
    fn length(&self, &(_, _, block, block_size): &Type) -> Option<u64> {
        let (&row, outer) = self.shape.split_last().unwrap_or((&1, &[]));
        let blocks = row.is_multiple_of(block).then_some(row / block)?;
        outer.iter().chain([&block_size]).try_fold(blocks, |a, &b| a.checked_mul(b))
    }
}

/// One row of [`TYPES`] for each type. Of two, it is the one with which the tensors fill the room
/// that they have, each up to the next one's offset.
fn types_of(file: &FileHandle, data: u64, alignment: u64, tensors: &[Tensor]) -> Result<Vec<Type>> {
    let mut starts = Vec::new();
    let mut choose = |first: Type, second: Type| {
        let own = || tensors.iter().filter(|it| it.kind == first.0);
        if own().next().is_some() && starts.is_empty() {
            starts.extend(tensors.iter().map(|it| it.offset));
            starts.sort_unstable();
        }
        let room = |tensor: &Tensor| {
            let next = starts.get(starts.partition_point(|&it| it <= tensor.offset));
            next.copied().unwrap_or(file.len().saturating_sub(data)).saturating_sub(tensor.offset)
        };
        // The most that is left over after a tensor, or `None` if one doesn't fit.
        let slack = |kind| {
            own().try_fold(0, |most, it| match it.length(&kind)? {
                0 => Some(most),
                length => Some(room(it).checked_sub(length)?.max(most)),
            })
        };
        match (slack(first), slack(second)) {
            (_, None) => return Ok(first),
            (None, _) => return Ok(second),
            (Some(one), Some(other)) if one.max(other) >= alignment => {
                return Ok(if other < one { second } else { first });
            }
            _ => {}
        }
        // The tensors are so small that padding hides the difference. But padding is zeros.
        let mut both = [first, second];
        both.sort_by_key(|&(_, _, block, block_size)| (block_size << 16) / block);
        for tensor in own() {
            let [short, long] = both.map(|it| tensor.length(&it).unwrap_or(0));
            let mut difference = vec![0; long.saturating_sub(short).min(64) as usize];
            if !difference.is_empty() {
                file.read(data.saturating_add(tensor.offset + short), &mut difference)?;
            }
            if difference.iter().any(|&byte| byte != 0) {
                return Ok(both[1]);
            }
        }
        Ok(both[0])
    };
    let one_of = |rows: &[Type]| match *rows {
        [first, second] => choose(first, second),
        _ => Ok(rows[0]),
    };
    TYPES.chunk_by(|a, b| a.0 == b.0).map(one_of).collect()
}

fn entry(file: &FileHandle, data: u64, types: &[Type], tensor: Tensor) -> Result<Entry> {
    let Tensor { key, shape, kind, offset } = &tensor;
    let Some(layout @ &(_, dtype, block, _)) = types.iter().find(|it| it.0 == *kind) else {
        let why = error!(Unimplemented, "its GGUF type, {kind}, is unknown, and so is its length");
        return Ok(Entry::unreadable(key, why));
    };
    let row = shape.last().copied().unwrap_or(1);
    ensure!(
        row.is_multiple_of(block),
        InvalidArgument,
        "{key:?} has rows of {row} elements, but {dtype} needs a multiple of {block}"
    );
    let Some(length) = tensor.length(layout) else {
        bail!(OutOfRange, "{key:?} has an impossible shape, {shape:?}")
    };
    // A file need not be padded for the sake of a last tensor that is empty.
    let offset = data.saturating_add(*offset).min(if length == 0 { file.len() } else { u64::MAX });
    let entry = Entry::from_handle(key, file, offset, length)?;
    Ok(entry.with_tensor(TensorType::new(dtype, tensor.shape)))
}
