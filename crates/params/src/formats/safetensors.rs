//! Reads safetensors files, as strictly as that format's own reader, and their shard maps.
//!
//! A file is the length of a JSON header, the header, and tensors that cover the rest exactly. The
//! `safetensors` crate wants the whole file in memory, and its errors don't name the tensor.

use std::collections::{BTreeMap, HashSet};

use halvik_base::{Error, Result, bail, ensure, error};
use serde::de::MapAccess;

use super::cursor::Cursor;
use super::json::{Field, Members, Object, parse};
use crate::{Entry, FileHandle, TensorType, limits};

const METADATA: &str = "__metadata__";

/// Each type's name in the file, its name here, and its bits.
const TYPES: &[(&str, &str, u64)] = &[
    ("F32", "float32", 32),
    ("F16", "float16", 16),
    ("BF16", "bfloat16", 16),
    ("F64", "float64", 64),
    ("C64", "complex64", 64),
    ("BOOL", "bool", 8),
    ("I8", "int8", 8),
    ("I16", "int16", 16),
    ("I32", "int32", 32),
    ("I64", "int64", 64),
    ("U8", "uint8", 8),
    ("U16", "uint16", 16),
    ("U32", "uint32", 32),
    ("U64", "uint64", 64),
    ("F4", "float4_e2m1fn", 4),
    ("F6_E2M3", "float6_e2m3fn", 6),
    ("F6_E3M2", "float6_e3m2fn", 6),
    ("F8_E4M3", "float8_e4m3fn", 8),
    ("F8_E4M3FNUZ", "float8_e4m3fnuz", 8),
    ("F8_E5M2", "float8_e5m2", 8),
    ("F8_E5M2FNUZ", "float8_e5m2fnuz", 8),
    ("F8_E8M0", "float8_e8m0fnu", 8),
];

/// The tensors of a header, each with its range of the data.
#[derive(Default)]
struct Header {
    tensors: Vec<([u64; 2], String, TensorType)>,
    has_metadata: bool,
}

impl Members for Header {
    fn add<'de, A: MapAccess<'de>>(
        &mut self,
        key: String,
        map: &mut A,
    ) -> Result<Result<()>, A::Error> {
        let fields: Option<Object<Fields>> = map.next_value()?;
        Ok(fields.map_or(Ok(Fields::default()), |it| it.0).and_then(|it| self.push(key, &it)))
    }
}

impl Header {
    fn push(&mut self, key: String, fields: &Fields) -> Result<()> {
        if key == METADATA {
            ensure!(!self.has_metadata, InvalidArgument, "the header has {key:?} twice");
            ensure!(
                !fields.has_non_text,
                InvalidArgument,
                "the values of {METADATA} must be strings"
            );
            self.has_metadata = true;
            return Ok(());
        }
        limits::check(self.tensors.len() as u64 + 1, limits::ENTRIES, "tensors or more")?;
        limits::check(key.len() as u64, limits::NAME_BYTES, "bytes in a name")?;
        let (range, tensor) =
            read_tensor(fields).map_err(|it| it.context(format_args!("tensor {key:?}")))?;
        self.tensors.push((range, key, tensor));
        Ok(())
    }
}

/// A member of the header, as metadata and as a tensor.
#[derive(Default)]
struct Fields {
    /// Those that describe a tensor. A second of one name is kept, to be refused.
    known: Vec<(String, Field)>,
    has_non_text: bool,
}

impl Members for Fields {
    fn add<'de, A: MapAccess<'de>>(
        &mut self,
        key: String,
        map: &mut A,
    ) -> Result<Result<()>, A::Error> {
        let value = map.next_value()?;
        self.has_non_text |= !matches!(value, Field::Text(_));
        let earlier = self.known.iter().filter(|it| it.0 == key).count();
        if matches!(&*key, "dtype" | "shape" | "data_offsets") && earlier < 2 {
            self.known.push((key, value));
        }
        Ok(Ok(()))
    }
}

impl Fields {
    fn only(&self, name: &str) -> Result<&Field> {
        let mut found = self.known.iter().filter(|it| it.0 == name);
        match (found.next(), found.next()) {
            (Some((_, value)), None) => Ok(value),
            (None, _) => bail!(InvalidArgument, "it has no `{name}`"),
            _ => bail!(InvalidArgument, "it has `{name}` twice"),
        }
    }

    /// A list's length, and its first numbers.
    fn numbers(&self, name: &str) -> Result<(u64, &[u64])> {
        match self.only(name)? {
            Field::Wholes(length, numbers) => Ok((*length, numbers)),
            _ => bail!(InvalidArgument, "its `{name}` is not a list of whole numbers"),
        }
    }
}

fn json<'a>(cursor: &'a mut Cursor<'_>, length: u64) -> Result<&'a [u8]> {
    limits::check(length, limits::JSON_BYTES, "bytes of JSON")?;
    cursor.take(length)
}

pub(super) fn read(file: &FileHandle) -> Result<Vec<Entry>> {
    let mut cursor = Cursor::new(file);
    let length = cursor.u64()?;
    let Header { mut tensors, .. } = parse(json(&mut cursor, length)?, "safetensors header")?;
    let data = cursor.position;
    drop(cursor);

    let mut seen = HashSet::with_capacity(tensors.len());
    for (_, key, _) in &tensors {
        ensure!(seen.insert(key), InvalidArgument, "the header has {key:?} twice");
    }
    drop(seen);
    tensors.sort_by_key(|it| it.0);

    let (mut entries, mut covered) = (Vec::with_capacity(tensors.len()), 0);
    for ([start, end], key, tensor) in tensors {
        ensure!(
            start == covered,
            InvalidArgument,
            "tensor {key:?} begins at {start}, but those before it end at {covered}; safetensors \
             allows no gap or overlap"
        );
        entries
            .push(Entry::from_handle(&key, file, data + start, end - start)?.with_tensor(tensor));
        covered = end;
    }
    let spare = file.len() - data - covered;
    ensure!(spare == 0, InvalidArgument, "it has {spare} bytes after its last tensor");
    Ok(entries)
}

fn read_tensor(fields: &Fields) -> Result<([u64; 2], TensorType)> {
    let (name, (rank, shape)) = (fields.only("dtype")?, fields.numbers("shape")?);
    limits::check(rank, limits::RANK, "dimensions")?;
    let name = if let Field::Text(name) = name { name } else { "not a string" };
    let Some(&(_, dtype, bits)) = TYPES.iter().find(|it| it.0 == name) else {
        bail!(Unimplemented, "its dtype, {:?}, is unknown", format!("{name:.64}"))
    };
    let (_, &[start, end]) = fields.numbers("data_offsets")? else {
        bail!(InvalidArgument, "its `data_offsets` is not a pair")
    };
    let bits = shape.iter().chain([&bits]).try_fold(1_u64, |a, &b| a.checked_mul(b));
    let Some(length) = bits.filter(|it| it.is_multiple_of(8)).map(|it| it / 8) else {
        bail!(InvalidArgument, "{shape:?} of {dtype} is too large, or not a whole number of bytes")
    };
    ensure!(
        end.checked_sub(start) == Some(length),
        InvalidArgument,
        "{shape:?} of {dtype} takes {length} bytes, but its offsets are {start} and {end}"
    );
    Ok(([start, end], TensorType::new(dtype, shape)))
}

/// Reads a `*.index.json`: for each key, the name of its shard.
pub(super) fn read_shard_map(file: &FileHandle) -> Result<BTreeMap<String, String>> {
    let cursor = &mut Cursor::new(file);
    let text = encoding_rs::UTF_8.decode(json(cursor, file.len())?).0;
    let ShardIndex(map) = parse(text.as_bytes(), "JSON shard index")?;
    map.map(|it| it.shards).ok_or_else(no_weight_map)
}

fn no_weight_map() -> Error {
    error!(InvalidArgument, "it is JSON, but has no `weight_map` from keys to shard files")
}

#[derive(Default)]
struct ShardIndex(Option<WeightMap>);

impl Members for ShardIndex {
    fn add<'de, A: MapAccess<'de>>(
        &mut self,
        key: String,
        map: &mut A,
    ) -> Result<Result<()>, A::Error> {
        if key != "weight_map" {
            return map.next_value::<Field>().map(|_| Ok(()));
        }
        // The last one counts, and two need not be held at once.
        self.0 = None;
        Ok(map.next_value::<Object<_>>()?.0.map(|it| self.0 = Some(it)))
    }
}

#[derive(Default)]
struct WeightMap {
    shards: BTreeMap<String, String>,
}

impl Members for WeightMap {
    fn add<'de, A: MapAccess<'de>>(
        &mut self,
        key: String,
        map: &mut A,
    ) -> Result<Result<()>, A::Error> {
        let Field::Text(shard) = map.next_value()? else { return Ok(Err(no_weight_map())) };
        let longest = key.len().max(shard.len()) as u64;
        self.shards.insert(key, shard);
        Ok(limits::check(longest, limits::NAME_BYTES, "bytes in a name").and_then(|()| {
            limits::check(self.shards.len() as u64, limits::ENTRIES, "tensors or more")
        }))
    }
}
