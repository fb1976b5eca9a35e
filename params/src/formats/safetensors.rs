//! Reads safetensors files, as strictly as that format's own reader, and their shard maps.
//!
//! A file is the length of a JSON header, the header, and tensors that cover the rest exactly. The
//! `safetensors` crate wants the whole file in memory, and its errors don't name the tensor.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::marker::PhantomData;

use halvik_status::{Result, bail, ensure, error};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;

use super::cursor::Cursor;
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

/// A JSON object with every member, where a map would hide a repeated one.
struct Members<V>(Vec<(String, V)>);

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Members<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Collector(PhantomData))
    }
}

struct Collector<V>(PhantomData<V>);

impl<'de, V: Deserialize<'de>> Visitor<'de> for Collector<V> {
    type Value = Members<V>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Members<V>, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Members)
    }
}

impl Members<Value> {
    fn only(&self, name: &str) -> Result<&Value> {
        let mut found = self.0.iter().filter(|it| it.0 == name);
        match (found.next(), found.next()) {
            (Some((_, value)), None) => Ok(value),
            (None, _) => bail!(InvalidArgument, "it has no `{name}`"),
            _ => bail!(InvalidArgument, "it has `{name}` twice"),
        }
    }

    fn numbers(&self, name: &str) -> Result<Vec<u64>> {
        let numbers =
            self.only(name)?.as_array().and_then(|it| it.iter().map(Value::as_u64).collect());
        numbers
            .ok_or_else(|| error!(InvalidArgument, "its `{name}` is not a list of whole numbers"))
    }
}

/// A member of the header, as metadata and as a tensor, so that its JSON need not be kept.
struct Member {
    is_text: bool,
    tensor: Result<([u64; 2], TensorType)>,
}

impl<'de> Deserialize<'de> for Member {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Option::deserialize(deserializer)?.unwrap_or(Members(Vec::new()));
        let tensor = read_tensor(&fields);
        Ok(Self { is_text: fields.0.iter().all(|it| it.1.is_string()), tensor })
    }
}

fn json<'a>(cursor: &'a mut Cursor<'_>, length: u64) -> Result<&'a [u8]> {
    limits::check(length, limits::JSON_BYTES, "bytes of JSON")?;
    cursor.take(length)
}

fn parse<T: for<'de> Deserialize<'de>>(text: &[u8], what: &str) -> Result<T> {
    serde_json::from_slice(text)
        .map_err(|cause| error!(InvalidArgument, "the {what} is not valid: {cause}"))
}

pub(super) fn read(file: &FileHandle) -> Result<Vec<Entry>> {
    let cursor = &mut Cursor::new(file);
    let length = cursor.u64()?;
    let Members::<Member>(header) = parse(json(cursor, length)?, "safetensors header")?;
    limits::check(header.len() as u64, limits::ENTRIES, "tensors")?;
    let data = cursor.position;

    let (mut tensors, mut seen) = (Vec::new(), HashSet::with_capacity(header.len()));
    let (keys, members): (Vec<_>, Vec<_>) = header.into_iter().unzip();
    for (key, Member { is_text, tensor }) in keys.iter().zip(members) {
        ensure!(seen.insert(key), InvalidArgument, "the header has {key:?} twice");
        if key == METADATA {
            ensure!(is_text, InvalidArgument, "the values of {METADATA} must be strings");
        } else {
            limits::check(key.len() as u64, limits::NAME_BYTES, "bytes in a name")?;
            let (range, tensor) =
                tensor.map_err(|it| it.context(format_args!("tensor {key:?}")))?;
            tensors.push((range, key, tensor));
        }
    }
    tensors.sort_by_key(|it| it.0);

    let (mut entries, mut covered) = (Vec::new(), 0);
    for ([start, end], key, tensor) in tensors {
        ensure!(
            start == covered,
            InvalidArgument,
            "tensor {key:?} begins at {start}, but those before it end at {covered}; safetensors \
             allows no gap or overlap"
        );
        entries.push(Entry::from_handle(key, file, data + start, end - start)?.with_tensor(tensor));
        covered = end;
    }
    let spare = file.len() - data - covered;
    ensure!(spare == 0, InvalidArgument, "it has {spare} bytes after its last tensor");
    Ok(entries)
}

fn read_tensor(fields: &Members<Value>) -> Result<([u64; 2], TensorType)> {
    let (name, shape) = (fields.only("dtype")?.as_str(), fields.numbers("shape")?);
    limits::check(shape.len() as u64, limits::RANK, "dimensions")?;
    let Some(&(_, dtype, bits)) = TYPES.iter().find(|it| Some(it.0) == name) else {
        bail!(Unimplemented, "its dtype, {:?}, is unknown", name.unwrap_or("not a string"))
    };
    let [start, end] = fields.numbers("data_offsets")?[..] else {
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

/// Text without the byte-order mark that editors and shells on Windows add, and as UTF-8 if that
/// says that it is UTF-16.
pub(super) fn as_utf8(text: &[u8]) -> Cow<'_, [u8]> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units).into_bytes().into()
    };
    match text {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => rest.into(),
    }
}

/// Reads a `*.index.json`: for each key, the name of its shard.
pub(super) fn read_shard_map(file: &FileHandle) -> Result<BTreeMap<String, String>> {
    let cursor = &mut Cursor::new(file);
    let mut index: Value = parse(&as_utf8(json(cursor, file.len())?), "JSON shard index")?;
    let map = index.get_mut("weight_map").and_then(|it| serde_json::from_value(it.take()).ok());
    map.ok_or_else(|| {
        error!(InvalidArgument, "it is JSON, but has no `weight_map` from keys to shard files")
    })
}
