//! Reads the arguments with which a program asks for parameters.

use halvik_base::{Result, bail, ensure};
use halvik_vm::{self as vm, Call};

/// Part of a parameter that a program wants, and its place in a buffer.
pub(crate) struct Span {
    pub(crate) key: String,
    pub(crate) offset: u64,
    pub(crate) buffer_offset: u64,
    pub(crate) length: u64,
    /// Whether it starts at 0 in every call, as a request for the whole parameter does.
    pub(crate) may_be_whole: bool,
}

pub(crate) fn scope(call: &mut Call<'_>) -> Result<String> {
    let scope = call.optional::<vm::Buffer>()?;
    Ok(scope.map(|it| String::from_utf8_lossy(&it.read()).into_owned()).unwrap_or_default())
}

/// Reads three tables: each key's offset and length, the keys' text, and each span's three numbers.
pub(crate) fn spans(call: &mut Call<'_>) -> Result<Vec<Span>> {
    // Copied, because one buffer may be passed as two of them, and can't be locked twice.
    let mut table =
        || call.get::<vm::Buffer>().map(|it| (it.read().to_vec(), it.constant().is_some()));
    let ((keys, _), (text, _), (spans, is_fixed)) = (table()?, table()?, table()?);
    let ((keys, _), (spans, rest)) = (keys.as_chunks::<8>(), spans.as_chunks::<24>());
    ensure!(
        rest.is_empty() && keys.len() >= spans.len(),
        InvalidArgument,
        "the program's parameter tables have {} keys for {} spans, and {} bytes over",
        keys.len(),
        spans.len(),
        rest.len()
    );
    let number = |bytes: &[u8]| bytes.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte));
    // Keys can overlap, so the size of their text doesn't bound that of their copies.
    const MOST_KEY_BYTES: u64 = 256 << 20;
    let total: u64 = keys.iter().take(spans.len()).map(|key| number(&key[4..])).sum();
    ensure!(
        total <= MOST_KEY_BYTES,
        ResourceExhausted,
        "the program's parameter keys have {total} bytes; the limit is {MOST_KEY_BYTES}"
    );
    let span = |(key, span): (&[u8; 8], &[u8; 24])| {
        let (start, length) = (number(&key[..4]) as usize, number(&key[4..]) as usize);
        let Some(key) = text.get(start..).and_then(|it| it.get(..length)) else {
            bail!(
                OutOfRange,
                "a parameter's key lies outside the program's {} bytes of keys",
                text.len()
            )
        };
        Ok(Span {
            key: String::from_utf8_lossy(key).into_owned(),
            offset: number(&span[..8]),
            buffer_offset: number(&span[8..16]),
            length: number(&span[16..]),
            may_be_whole: is_fixed && number(&span[..8]) == 0,
        })
    };
    keys.iter().zip(spans).map(span).collect()
}
