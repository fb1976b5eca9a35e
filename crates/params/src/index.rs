//! Entries by key, gathered from any number of files.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs};

use halvik_base::{Result, bail};
use hashbrown::hash_table::{self, HashTable};

use crate::formats::{self, Contents, Part};
use crate::{Entry, FileHandle, Mode};

/// The parameters of one scope, in the order in which they were added.
#[derive(Clone, Default)]
pub struct Index {
    /// For each key's hash, its place in `entries`. So small a table stays in the caches.
    places: HashTable<usize>,
    hasher: RandomState,
    entries: Vec<Entry>,
    /// For each entry, the place of its file in `files`.
    origins: Vec<Option<usize>>,
    files: Vec<String>,
    /// Shards that came in with their set, so that naming each of a set loads it once.
    shards: HashSet<PathBuf>,
    warnings: Vec<String>,
}

impl Index {
    /// An empty index.
    pub fn new() -> Self {
        Self::default()
    }

    /// The index of one file. See [`load`](Self::load).
    pub fn open(path: impl AsRef<Path>, mode: Mode) -> Result<Self> {
        let mut index = Self::new();
        index.load(path, mode).map(|()| index)
    }

    /// Adds the entries of an IRPA, GGUF or safetensors file, whose format is told by its content.
    /// A safetensors `*.index.json`, or any part of a split GGUF, brings in the whole set.
    ///
    /// A key that is here already stays as it is, with a [warning](Self::warnings). After an error
    /// the index is unchanged.
    pub fn load(&mut self, path: impl AsRef<Path>, mode: Mode) -> Result<()> {
        let path = path.as_ref();
        if fs::canonicalize(path).is_ok_and(|it| self.shards.contains(&it)) {
            return Ok(());
        }
        let parts = formats::read_path(path, mode)?;
        let is_set = parts.len() > 1;
        // Kept apart until the end: two names in one set can lead to one file, each for its keys.
        let mut new_shards = Vec::new();
        for Part { path, name, entries } in parts {
            if is_set {
                let shard = fs::canonicalize(&path).unwrap_or(path);
                if self.shards.contains(&shard) {
                    continue;
                }
                new_shards.push(shard);
            }
            self.merge(name, entries);
        }
        self.shards.extend(new_shards);
        Ok(())
    }

    /// As [`load`](Self::load), for a file that is open or in memory. With no folder to look in,
    /// it takes one shard at a time.
    pub fn load_handle(&mut self, handle: &FileHandle) -> Result<()> {
        match formats::read(handle)? {
            Contents::Whole(entries) | Contents::Split(entries, _) => {
                self.merge(handle.name().to_owned(), entries);
                Ok(())
            }
            Contents::ShardMap(_) => bail!(
                InvalidArgument,
                "{}: it only lists other files; load it by its path, or load each of them",
                handle.name()
            ),
        }
    }

    /// Adds an entry, whose key must be new.
    pub fn add(&mut self, entry: Entry) -> Result<()> {
        match self.insert(entry, None) {
            None => Ok(()),
            Some((key, _)) => bail!(AlreadyExists, "there is a parameter {key:?} already"),
        }
    }

    /// The entry with this key.
    pub fn get(&self, key: &str) -> Option<&Entry> {
        self.place(key).map(|place| &self.entries[place])
    }

    /// Every entry.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether it has no entry.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The [names](FileHandle::name) of the files that were loaded.
    pub fn files(&self) -> &[String] {
        &self.files
    }

    /// The name of the file that the entry with this key was loaded from.
    pub fn file_of(&self, key: &str) -> Option<&str> {
        Some(&self.files[self.origins[self.place(key)?]?])
    }

    /// What the user should be told, the oldest first: which keys were in two files.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn place(&self, key: &str) -> Option<usize> {
        self.places.find(self.hasher.hash_one(key), |&at| self.entries[at].key() == key).copied()
    }

    fn merge(&mut self, name: String, entries: Vec<Entry>) {
        let file = self.files.len();
        self.files.push(name);
        self.entries.reserve(entries.len());
        self.origins.reserve(entries.len());
        self.places.reserve(entries.len(), |&at| self.hasher.hash_one(self.entries[at].key()));
        let mut repeated = BTreeMap::<_, Vec<_>>::new();
        for entry in entries {
            if let Some((key, first)) = self.insert(entry, Some(file)) {
                repeated.entry(first).or_default().push(key);
            }
        }
        for (first, keys) in repeated {
            const SHOWN: usize = 5;
            let mut names: Vec<_> = keys.iter().take(SHOWN).map(|it| format!("{it:?}")).collect();
            names.extend((keys.len() > SHOWN).then(|| format!("and {} more", keys.len() - SHOWN)));
            self.warnings.push(format!(
                "both {} and {} have {}; the first is used",
                first.map_or("memory", |it| &self.files[it]),
                self.files[file],
                names.join(", ")
            ));
        }
    }

    /// Where the key is taken, returns it with the file that has it.
    fn insert(&mut self, entry: Entry, file: Option<usize>) -> Option<(Arc<str>, Option<usize>)> {
        let Self { places, hasher, entries, origins, .. } = self;
        let is_it = |&at: &usize| entries[at].key() == entry.key();
        let hash_at = |&at: &usize| hasher.hash_one(entries[at].key());
        match places.entry(hasher.hash_one(entry.key()), is_it, hash_at) {
            hash_table::Entry::Occupied(taken) => Some((entry.shared_key(), origins[*taken.get()])),
            hash_table::Entry::Vacant(free) => {
                free.insert(entries.len());
                entries.push(entry);
                origins.push(file);
                None
            }
        }
    }
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Index({} entries from {:?})", self.len(), self.files)
    }
}
