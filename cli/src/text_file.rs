//! Reads files that people write.

use std::path::Path;

use halvik::Result;

/// The text of a file in UTF-8, or in the encoding that its byte-order mark names.
pub fn read(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
