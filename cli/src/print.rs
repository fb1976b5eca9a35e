//! Writes to the terminal. `println!` would panic when the reader goes away.

use std::fmt::Display;
use std::io::{self, Write};

use halvik::{Error, Result};

/// Writes a line of the command's result to standard output. A reader that has seen enough, as
/// `head` does, is no error.
pub fn line(text: impl Display) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match writeln!(out, "{text}").and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::from(error).context("can't write to standard output"))
        }
        _ => Ok(()),
    }
}

/// Writes a line to standard error.
pub fn note(text: impl Display) {
    // With standard error gone, there is nowhere left to say so.
    let _ = writeln!(io::stderr(), "{text}");
}

/// Lines rows up in columns.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().replace(char::is_control, " ")
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
