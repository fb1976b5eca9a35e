//! `halvik params convert`.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use clap::Args;
use halvik::Result;
use halvik::parameters::{Entry, Index, Storage};
use halvik_base::{did_you_mean, ensure, error};

use super::{Files, Progress, count, find};
use crate::print;

#[derive(Args)]
#[command(after_help = "Example:
  halvik params convert model.safetensors.index.json --output=model.irpa")]
pub struct Flags {
    #[command(flatten)]
    files: Files,
    /// The IRPA archive to write, which may be one of the files that are read
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Leave a parameter out [repeatable]
    #[arg(long, value_name = "KEY")]
    exclude: Vec<String>,
    /// Give a parameter another key [repeatable]
    #[arg(long, value_name = "OLD=NEW")]
    rename: Vec<String>,
    /// Replace all data with splats of zeros, which take no space: for benchmarks
    #[arg(long)]
    strip: bool,
}

pub fn run(flags: &Flags) -> Result<()> {
    let extension = flags.output.extension().unwrap_or_default();
    ensure!(
        !["gguf", "safetensors"].iter().any(|it| extension.eq_ignore_ascii_case(it)),
        Unimplemented,
        "only IRPA can be written, so the output can't end in .{}; use .irpa",
        extension.display()
    );
    let source = flags.files.open()?;
    let excluded = flags.exclude.iter().map(|key| find(&source, key).map(Entry::key));
    let excluded = excluded.collect::<Result<HashSet<_>>>()?;
    let renamed = flags.rename.iter().map(|rule| rename(&source, rule));
    let renamed = renamed.collect::<Result<HashMap<_, _>>>()?;

    let mut archive = Index::new();
    for old in source.entries().iter().filter(|entry| !excluded.contains(entry.key())) {
        let storage = old.storage().map_err(|why| why.context("leave it out with --exclude"))?;
        let mut entry = old.clone();
        if flags.strip && !matches!(storage, Storage::Splat(_)) {
            entry = Entry::splat(old.key(), &[0], old.len())?.with_metadata(old.metadata());
            entry = old.tensor().into_iter().fold(entry, Entry::with_tensor);
        }
        archive.add(entry.with_key(renamed.get(old.key()).unwrap_or(&old.key())))?;
    }
    let progress = Progress::new();
    archive.save_with_progress(&flags.output, |done, total| {
        progress.set(done, total);
        Ok(())
    })?;
    drop(progress);
    print::note(format_args!("wrote {} to {}", count(archive.len()), flags.output.display()));
    Ok(())
}

/// A key may have `=` in it, so the rule is split where that leaves a key that exists.
fn rename<'a>(index: &Index, rule: &'a str) -> Result<(&'a str, &'a str)> {
    let mut splits = rule.match_indices('=').map(|(at, _)| (&rule[..at], &rule[at + 1..]));
    splits.find(|(old, _)| index.get(old).is_some()).ok_or_else(|| {
        let old = rule.split_once('=').map_or(rule, |(old, _)| old);
        let hint = did_you_mean(old, index.entries().iter().map(Entry::key));
        error!(
            NotFound,
            "--rename takes OLD=NEW, but {rule:?} doesn't begin with a key and `=`{hint}"
        )
    })
}
