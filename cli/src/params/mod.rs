//! `halvik params`: listing, converting and extracting weights.

mod convert;
mod extract;
mod list;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use halvik::Result;
use halvik::parameters::{Entry, Index, Mode};
use halvik_base::{did_you_mean, error};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::print;

#[derive(Args)]
#[command(after_help = "Examples:
  halvik params list model.safetensors
  halvik params convert model.gguf --output=model.irpa
  halvik params extract model.irpa --key=output.weight --output=weights")]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the parameters in weight files
    List(list::Flags),
    /// Write the parameters of weight files to one IRPA archive
    Convert(convert::Flags),
    /// Write parameters' bytes to a folder, one file each
    Extract(extract::Flags),
}

pub fn run(flags: &Flags) -> Result<()> {
    match &flags.command {
        Command::List(flags) => list::run(flags),
        Command::Convert(flags) => convert::run(flags),
        Command::Extract(flags) => extract::run(flags),
    }
}

#[derive(Args)]
struct Files {
    /// IRPA, GGUF or safetensors files, or a safetensors *.index.json
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

impl Files {
    fn open(&self) -> Result<Index> {
        let mut index = Index::new();
        self.files.iter().try_for_each(|path| index.load(path, Mode::Copy))?;
        index.warnings().iter().for_each(|it| print::note(format_args!("warning: {it}")));
        Ok(index)
    }
}

/// The entry that the user named.
fn find<'a>(index: &'a Index, key: &str) -> Result<&'a Entry> {
    index.get(key).ok_or_else(|| {
        let files = index.files().join(", ");
        let hint = did_you_mean(key, index.entries().iter().map(Entry::key));
        error!(NotFound, "there is no parameter {key:?} in {files}; see `halvik params list`{hint}")
    })
}

/// A bar on standard error, which appears only on a terminal and once the work has taken a while.
struct Progress(ProgressBar);

impl Progress {
    const PATIENCE_MS: u128 = 200;

    fn new() -> Self {
        let template = "{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        Self(ProgressBar::hidden().with_style(style).with_finish(ProgressFinish::AndClear))
    }

    fn set(&self, done: u64, total: u64) {
        if self.0.is_hidden() && self.0.elapsed().as_millis() >= Self::PATIENCE_MS {
            self.0.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.0.set_length(total);
        self.0.set_position(done);
    }
}

fn count(parameters: usize) -> String {
    format!("{parameters} parameter{}", if parameters == 1 { "" } else { "s" })
}
