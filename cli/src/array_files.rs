//! The `.npy` and `.npz` files that inputs name, and how far each has been read.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use halvik::{Array, Error, Result};
use halvik_status::{bail, did_you_mean, error};

enum Source {
    /// Arrays that follow each other.
    Npy(BufReader<File>),
    Npz(Archive),
}

struct Archive {
    arrays: Vec<(String, Array)>,
    /// The one that is taken next by position.
    next: usize,
}

#[derive(Default)]
pub struct ArrayFiles(BTreeMap<String, Source>);

impl ArrayFiles {
    /// The first or next array of a file, or the one that `FILE.npz:NAME` names.
    pub fn one(&mut self, text: &str, first: bool) -> Result<Array> {
        let (path, name) = split(text);
        let is_new = !self.0.contains_key(path);
        match (self.open(path)?, name) {
            (Source::Npz(archive), Some(name)) => archive.named(name),
            (Source::Npz(archive), None) => archive.by_position(first),
            (Source::Npy(_), Some(_)) => {
                bail!(InvalidArgument, "{path} is not an .npz archive, so its arrays have no names")
            }
            (Source::Npy(reader), None) => {
                if first && !is_new {
                    *reader = reader_of(path)?;
                }
                read_npy(reader, path)
            }
        }
    }

    /// The arrays of a file that haven't been taken, of which there must be one.
    pub fn rest(&mut self, path: &str) -> Result<Vec<Array>> {
        let mut all = vec![self.one(path, false)?];
        while match self.open(split(path).0)? {
            Source::Npy(reader) => !reader.fill_buf()?.is_empty(),
            Source::Npz(archive) => split(path).1.is_none() && archive.next < archive.arrays.len(),
        } {
            all.push(self.one(path, false)?);
        }
        Ok(all)
    }

    /// Taking some of an archive's arrays by position leaves it open which were meant.
    pub fn check_used_up(&self) -> Result<()> {
        for (path, source) in &self.0 {
            if let Source::Npz(archive) = source
                && (1..archive.arrays.len()).contains(&archive.next)
            {
                bail!(
                    InvalidArgument,
                    "{path} has {} arrays, {}; name one, as in @{path}:NAME, or take all with *{path}",
                    archive.arrays.len(),
                    archive.names()
                );
            }
        }
        Ok(())
    }

    fn open(&mut self, path: &str) -> Result<&mut Source> {
        if !self.0.contains_key(path) {
            let mut reader = reader_of(path)?;
            let source = if reader.fill_buf()?.starts_with(b"PK") {
                let mut bytes = Vec::new();
                reader.read_to_end(&mut bytes)?;
                Source::Npz(Archive { arrays: Array::read_npz(&bytes)?, next: 0 })
            } else {
                Source::Npy(reader)
            };
            self.0.insert(path.to_owned(), source);
        }
        Ok(self.0.get_mut(path).expect("it was there, or has just been put there"))
    }
}

impl Archive {
    fn named(&self, name: &str) -> Result<Array> {
        let found = self.arrays.iter().find(|(known, _)| known == name);
        found.map(|(_, array)| array.clone()).ok_or_else(|| {
            let hint = did_you_mean(name, self.arrays.iter().map(|(known, _)| known.as_str()));
            error!(NotFound, "it has no array {name:?}; it has {}{hint}", self.names())
        })
    }

    fn by_position(&mut self, first: bool) -> Result<Array> {
        let at = if first { 0 } else { self.next };
        let Some((_, array)) = self.arrays.get(at) else {
            bail!(OutOfRange, "it has no more arrays; it has {}", self.names())
        };
        self.next = at + 1;
        Ok(array.clone())
    }

    fn names(&self) -> String {
        const SHOWN: usize = 20;
        let names: Vec<_> = self.arrays.iter().take(SHOWN).map(|(name, _)| name).collect();
        format!("{names:?}{}", if self.arrays.len() > SHOWN { " and more" } else { "" })
    }
}

/// A path may have `:` in it, so it ends at the first that follows a file, unless the whole is one.
fn split(text: &str) -> (&str, Option<&str>) {
    let mut splits = text.match_indices(':').map(|(at, _)| (&text[..at], Some(&text[at + 1..])));
    let named = splits.find(|(path, _)| Path::new(path).is_file());
    named.filter(|_| !Path::new(text).exists()).unwrap_or((text, None))
}

pub fn reader_of(path: &str) -> Result<BufReader<File>> {
    let file = File::open(path).map_err(|error| Error::from(error).context("can't open it"))?;
    Ok(BufReader::new(file))
}

fn read_npy(reader: &mut BufReader<File>, path: &str) -> Result<Array> {
    Array::read_npy(reader).map_err(|error| {
        match error.message().contains("data that starts with") {
            true => {
                error!(InvalidArgument, "{error}; for raw bytes, give their type: 4xf32=@{path}")
            }
            false => error,
        }
    })
}
