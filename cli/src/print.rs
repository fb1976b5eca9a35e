//! Writes to the terminal. `println!` would panic when the reader goes away.
//!
//! Names come from files, so whatever a terminal would obey is escaped here, on its way out.

use std::fmt::Display;
use std::io::{self, Write};

use clap::ValueEnum;
use halvik::{Error, Result};
use halvik_base::escape_as_json;

/// For people, or for programs.
#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Writes a line of the command's result to standard output. A reader that has seen enough, as
/// `head` does, is no error.
pub fn line(text: impl Display) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(whole_line(text).as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::from(error).context("can't write to standard output"))
        }
        _ => Ok(()),
    }
}

/// Writes a line to standard error.
pub fn note(text: impl Display) {
    // With standard error gone, there is nowhere left to say so.
    let _ = io::stderr().write_all(whole_line(text).as_bytes());
}

/// For one write, so that the lines of ranks that share a terminal stay whole.
fn whole_line(text: impl Display) -> String {
    escape_as_json(&text.to_string(), KEPT) + "\n"
}

/// Replaces the terminal's last line, with text that is cut so that it doesn't wrap.
pub fn redraw(text: &str) {
    let _ = write!(io::stderr(), "\r{:79.79}\r", one_line(text));
}

/// Writes the command's result as JSON.
pub fn json(value: &serde_json::Value) -> Result<()> {
    line(format_args!("{value:#}"))
}

/// A name, which can't pass for a line of its own.
pub fn one_line(text: &str) -> String {
    escape_as_json(text, &[])
}

const KEPT: &[char] = &['\n', '\t'];

/// Lines rows up in columns.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let rows: Vec<_> = rows.iter().map(|row| row.each_ref().map(|cell| one_line(cell))).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        // `format!` panics on a width over 65,535, which a name can have.
        let gap = |column: usize| match column + 1 < N {
            true => " ".repeat(widths[column] - row[column].chars().count() + 2),
            false => String::new(),
        };
        let cells = row.iter().enumerate().map(|(column, cell)| cell.clone() + &gap(column));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
