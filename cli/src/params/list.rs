//! `halvik params list`.

use std::fmt::Write;

use clap::Args;
use halvik::Result;
use halvik::parameters::{Entry, Index, Storage, TensorType};
use indicatif::BinaryBytes;
use serde_json::json;

use super::{Files, count};
use crate::print::{self, Format};

#[derive(Args)]
#[command(after_help = "Example:
  halvik params list model.gguf --format=json")]
pub struct Flags {
    #[command(flatten)]
    files: Files,
    /// How to print the list
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

pub fn run(flags: &Flags) -> Result<()> {
    let index = flags.files.open()?;
    print::line(match flags.format {
        Format::Text => text(&index),
        Format::Json => json(&index),
    })
}

fn text(index: &Index) -> String {
    // A longer cell would widen every row.
    const WIDEST: usize = 200;
    let cell = |text: String| match text.char_indices().nth(WIDEST) {
        Some((end, _)) => format!("{}...", text[..end].escape_debug()),
        None => text.escape_debug().to_string(),
    };
    let row = |entry: &Entry| {
        let place = match entry.storage() {
            Ok(Storage::File { offset, .. }) if index.files().len() == 1 => format!("at {offset}"),
            Ok(Storage::File { handle, offset }) => format!("at {offset} in {}", handle.name()),
            Ok(Storage::Splat(pattern)) => format!("splat of {}", hexadecimal(pattern)),
            Ok(_) => String::new(),
            Err(why) => why.to_string(),
        };
        let [dtype, shape] = match entry.tensor() {
            Some(tensor) => [cell(tensor.dtype().into()), cell(format!("{:?}", tensor.shape()))],
            None => ["-".into(), "-".into()],
        };
        [cell(entry.key().into()), dtype, shape, entry.len().to_string(), place]
    };
    let mut rows = vec![["KEY", "TYPE", "SHAPE", "BYTES", "STORED"].map(String::from)];
    rows.extend(index.entries().iter().map(row));
    let total = index.entries().iter().map(Entry::len).fold(0, u64::saturating_add);
    format!("{}\n{}, {}", print::table(&rows), count(index.len()), BinaryBytes(total))
}

/// One parameter on each line.
fn json(index: &Index) -> String {
    let record = |entry: &Entry| {
        let (tensor, metadata) = (entry.tensor(), entry.metadata());
        let mut record = json!({
            "key": entry.key(), "length": entry.len(), "file": index.file_of(entry.key()),
            "dtype": tensor.as_ref().map(TensorType::dtype),
            "shape": tensor.as_ref().map(TensorType::shape),
        });
        match entry.storage() {
            Ok(Storage::File { offset, .. }) => record["offset"] = json!(offset),
            Ok(Storage::Splat(pattern)) => record["splat"] = json!(hexadecimal(pattern)),
            Ok(_) => {}
            Err(why) => record["problem"] = json!(why.message()),
        }
        if !metadata.is_empty() {
            record["metadata"] = json!(String::from_utf8_lossy(metadata));
        }
        format!("\n  {}", ascii(&record.to_string()))
    };
    let records: Vec<_> = index.entries().iter().map(record).collect();
    let files = ascii(&json!(index.files()).to_string());
    format!("{{\"files\":{files},\"parameters\":[{}\n]}}", records.join(","))
}

/// JSON lets through characters that a terminal obeys, so all but plain ASCII is escaped.
fn ascii(json: &str) -> String {
    json.encode_utf16().fold(String::new(), |mut text, unit| {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => text.push(byte.into()),
            _ => write!(text, "\\u{unit:04x}").expect("a string takes any text"),
        }
        text
    })
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
