//! The `.npy` and `.npz` files that inputs name, and how far each has been read.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use halvik::{Array, Error, NpzReader, Result};
use halvik_base::{bail, did_you_mean, ensure, error};
use os_str_bytes::OsStrBytesExt;

enum Source {
    /// Arrays that follow each other.
    Npy(BufReader<File>),
    Npz(Archive),
}

trait Seekable: Read + Seek {}

impl<T: Read + Seek> Seekable for T {}

struct Archive {
    arrays: NpzReader<Box<dyn Seekable>>,
    /// The one that is taken next by position.
    next: usize,
}

#[derive(Default)]
pub struct ArrayFiles(BTreeMap<PathBuf, Source>);

impl ArrayFiles {
    /// The first or next array of a file, or the one that `FILE.npz:NAME` names.
    pub fn one(&mut self, text: &Path, first: bool) -> Result<Array> {
        let (path, name) = split(text);
        let is_new = !self.0.contains_key(path);
        match (self.open(path)?, name) {
            (Source::Npz(archive), Some(name)) => archive.named(name),
            (Source::Npz(archive), None) => archive.by_position(first),
            (Source::Npy(_), Some(_)) => {
                let path = path.display();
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

    /// The arrays of a file that haven't been taken, of which there must be one. Each has its name,
    /// unless NumPy made that up.
    pub fn rest(&mut self, path: &Path) -> Result<Vec<(Option<String>, Array)>> {
        let mut all = vec![self.next(path)?];
        while match self.open(split(path).0)? {
            Source::Npy(reader) => !reader.fill_buf()?.is_empty(),
            Source::Npz(archive) => split(path).1.is_none() && archive.next < archive.len(),
        } {
            all.push(self.next(path)?);
        }
        Ok(all)
    }

    fn next(&mut self, path: &Path) -> Result<(Option<String>, Array)> {
        let name = match (self.open(split(path).0)?, split(path).1) {
            (Source::Npz(archive), None) => archive.arrays.names().nth(archive.next),
            _ => None,
        };
        let name = name.filter(|it| !it.starts_with("arr_")).map(str::to_owned);
        Ok((name, self.one(path, false)?))
    }

    /// Taking some of an archive's arrays by position leaves it open which were meant.
    pub fn check_used_up(&self) -> Result<()> {
        for (path, source) in &self.0 {
            if let Source::Npz(archive) = source
                && (1..archive.len()).contains(&archive.next)
            {
                let path = path.display();
                bail!(
                    InvalidArgument,
                    "{path} has {} arrays, {}; name one, as in @{path}:NAME, or take all with *{path}",
                    archive.len(),
                    archive.names()
                );
            }
        }
        Ok(())
    }

    fn open(&mut self, path: &Path) -> Result<&mut Source> {
        if !self.0.contains_key(path) {
            let mut reader = reader_of(path)?;
            let source = if reader.fill_buf()?.starts_with(b"PK") {
                let source: Box<dyn Seekable> = if reader.get_ref().metadata()?.is_file() {
                    Box::new(reader)
                } else {
                    // An archive's table is at its end, and a pipe can't go back from there.
                    let mut bytes = Vec::new();
                    reader.read_to_end(&mut bytes)?;
                    Box::new(Cursor::new(bytes))
                };
                Source::Npz(Archive { arrays: NpzReader::new(source)?, next: 0 })
            } else {
                Source::Npy(reader)
            };
            self.0.insert(path.to_owned(), source);
        }
        Ok(self.0.get_mut(path).expect("it was there, or has just been put there"))
    }
}

impl Archive {
    fn len(&self) -> usize {
        self.arrays.names().len()
    }

    fn named(&self, name: &str) -> Result<Array> {
        let Some(at) = self.arrays.names().position(|known| known == name) else {
            let hint = did_you_mean(name, self.arrays.names());
            bail!(NotFound, "it has no array {name:?}; it has {}{hint}", self.names())
        };
        self.arrays.read(at)
    }

    fn by_position(&mut self, first: bool) -> Result<Array> {
        let at = if first { 0 } else { self.next };
        ensure!(at < self.len(), OutOfRange, "it has no more arrays; it has {}", self.names());
        self.next = at + 1;
        self.arrays.read(at)
    }

    fn names(&self) -> String {
        const SHOWN: usize = 20;
        let names: Vec<_> = self.arrays.names().take(SHOWN).collect();
        format!("{names:?}{}", if self.len() > SHOWN { " and more" } else { "" })
    }
}

/// A path may have `:` in it, so it ends at the first that follows a file, unless the whole is one.
fn split(text: &Path) -> (&Path, Option<&str>) {
    let colons = text.as_os_str().as_encoded_bytes().iter().enumerate().filter(|it| *it.1 == b':');
    let named = colons.map(|(at, _)| text.as_os_str().split_at(at)).find_map(|(path, rest)| {
        Some((Path::new(path), Some(&rest.to_str()?[1..]))).filter(|it| it.0.is_file())
    });
    named.filter(|_| !text.exists()).unwrap_or((text, None))
}

pub fn reader_of(path: &Path) -> Result<BufReader<File>> {
    let file = File::open(path).map_err(|error| Error::from(error).context("can't open it"))?;
    Ok(BufReader::new(file))
}

fn read_npy(reader: &mut BufReader<File>, path: &Path) -> Result<Array> {
    Array::read_npy(reader).map_err(|error| {
        match error.message().contains("data that starts with") {
            true => {
                let path = path.display();
                error!(InvalidArgument, "{error}; for raw bytes, give their type: 4xf32=@{path}")
            }
            false => error,
        }
    })
}
