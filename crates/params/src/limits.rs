//! The most that a weight file may hold. `docs/limits.md` lists these for users.

use halvik_base::{Result, ensure};

/// Entries in a file, or in a set of shards; and keys of GGUF metadata.
pub(crate) const ENTRIES: u64 = 1 << 21;
/// Bytes that are read to open one file. What is only skipped, such as a GGUF string, is free.
pub(crate) const TABLE_BYTES: u64 = 512 << 20;
/// Bytes of a safetensors header or a shard index. It is that format's own limit.
pub(crate) const JSON_BYTES: u64 = 100_000_000;
/// Bytes of IRPA metadata that are parsed for a type and shape. Parsed JSON is many times larger.
pub(crate) const TENSOR_TYPE_BYTES: u64 = 64 << 10;
/// Bytes in a name.
pub(crate) const NAME_BYTES: u64 = 1 << 20;
/// Dimensions of a tensor.
pub(crate) const RANK: u64 = 128;
/// Arrays around a value of GGUF metadata. `serde_json` allows JSON as many levels.
pub(crate) const NESTING: u64 = 128;

/// Refuses `count` of `what` if that is over `most`.
pub(crate) fn check(count: u64, most: u64, what: &str) -> Result<()> {
    ensure!(count <= most, ResourceExhausted, "it has {count} {what}; the limit is {most}");
    Ok(())
}
