//! Finds the entries that a program asks for, and reports all those that can't be had.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use halvik_base::{Code, Error, Result, did_you_mean};
use halvik_params::{Entry, Index};

use super::fit::Fit;
use crate::analysis::requests::Span;

/// A source of parameters. [`Index`] is one; implement it to make or fetch entries on demand.
pub trait Provider: Send + Sync + 'static {
    /// The entry with this key, or `None` to have the scope's next provider asked.
    fn find(&self, key: &str) -> Result<Option<Entry>>;

    /// The files or other places that it looks in, for the error about missing parameters.
    fn sources(&self) -> Vec<String> {
        vec!["a custom provider".into()]
    }

    /// The keys that it can list, for a suggestion in that error. For a program that loads
    /// parameters in its calls, these are also looked up when its context is made.
    fn keys(&self) -> Vec<String> {
        Vec::new()
    }
}

impl Provider for Index {
    fn find(&self, key: &str) -> Result<Option<Entry>> {
        Ok(self.get(key).cloned())
    }

    fn sources(&self) -> Vec<String> {
        match self.files() {
            [] => vec!["an index in memory".into()],
            files => files.to_vec(),
        }
    }

    fn keys(&self) -> Vec<String> {
        self.entries().iter().map(|entry| entry.key().to_owned()).collect()
    }
}

impl<P: Provider + ?Sized> Provider for Arc<P> {
    fn find(&self, key: &str) -> Result<Option<Entry>> {
        (**self).find(key)
    }

    fn sources(&self) -> Vec<String> {
        (**self).sources()
    }

    fn keys(&self) -> Vec<String> {
        (**self).keys()
    }
}

/// A provider with copies of some of its entries, which take their place.
struct Snapshots {
    copies: Index,
    source: Box<dyn Provider>,
}

impl Provider for Snapshots {
    fn find(&self, key: &str) -> Result<Option<Entry>> {
        self.copies.get(key).map_or_else(|| self.source.find(key), |it| Ok(Some(it.clone())))
    }

    fn sources(&self) -> Vec<String> {
        self.source.sources()
    }

    fn keys(&self) -> Vec<String> {
        self.source.keys()
    }
}

/// What a program asked for and can't have.
#[derive(Default)]
pub(super) struct Shortfall {
    /// The keys, by scope.
    missing: BTreeMap<String, BTreeSet<String>>,
    /// Of entries that don't fit or can't be read.
    unusable: Vec<Error>,
}

impl Shortfall {
    pub(super) fn is_empty(&self) -> bool {
        self.missing.is_empty() && self.unusable.is_empty()
    }
}

/// Providers with their scopes, in the order in which they are searched. `None` is every scope.
#[derive(Default)]
pub(crate) struct Scopes(Vec<(Option<String>, Box<dyn Provider>)>);

impl Scopes {
    /// A scope's own providers come before those for every scope.
    pub(crate) fn add(&mut self, scope: Option<&str>, provider: impl Provider) {
        let at = self.0.partition_point(|it| scope.is_none() || it.0.is_some());
        self.0.insert(at, (scope.map(str::to_owned), Box::new(provider)));
    }

    /// Copies now the entries whose files or arrays could change, for a program that reads them
    /// in its calls.
    pub(super) fn take_snapshots(&mut self) -> Result<()> {
        for (_, provider) in &mut self.0 {
            let mut copies = Index::new();
            for key in BTreeSet::from_iter(provider.keys()) {
                if let Some(copy) = provider.find(&key)?.map_or(Ok(None), |it| it.snapshot())? {
                    copies.add(copy.with_key(&key))?;
                }
            }
            let source = std::mem::replace(provider, Box::new(Index::new()));
            *provider = Box::new(Snapshots { copies, source });
        }
        Ok(())
    }

    /// Each readable entry that a provider lists and no earlier one hides, with its scope.
    pub(super) fn entries(&self) -> Result<Vec<(Option<&str>, Entry)>> {
        let (mut entries, mut seen) = (Vec::new(), BTreeSet::new());
        for (scope, provider) in &self.0 {
            for key in provider.keys().into_iter().filter(|it| seen.insert((scope, it.clone()))) {
                let entry = provider.find(&key)?.filter(|it| it.storage().is_ok());
                entries.extend(entry.map(|it| (scope.as_deref(), it.with_key(&key))));
            }
        }
        Ok(entries)
    }

    fn providers<'a>(&'a self, scope: &'a str) -> impl Iterator<Item = &'a dyn Provider> {
        self.0.iter().filter(move |it| it.0.as_ref().is_none_or(|it| it == scope)).map(|it| &*it.1)
    }

    /// An entry for each span, or else `None` and the reasons in `shortfall`.
    pub(super) fn find(
        &self,
        scope: &str,
        spans: &[Span],
        fit: &Fit,
        shortfall: &mut Shortfall,
    ) -> Result<Option<Vec<Entry>>> {
        let mut entries = Vec::with_capacity(spans.len());
        for span @ Span { key, .. } in spans {
            let found = self.providers(scope).find_map(|provider| {
                provider.find(key).map(|entry| Some((provider, entry?))).transpose()
            });
            let Some((provider, entry)) = found.transpose()? else {
                shortfall.missing.entry(scope.to_owned()).or_default().insert(key.clone());
                continue;
            };
            match fit.check(scope, span, &entry) {
                Ok(()) => entries.push(entry),
                Err(why) => shortfall.unusable.push(why.context(match entry.storage() {
                    Ok(halvik_params::Storage::File { handle, .. }) => handle.name().to_owned(),
                    _ => provider.sources().join(", "),
                })),
            }
        }
        Ok((entries.len() == spans.len()).then_some(entries))
    }

    pub(super) fn report(&self, shortfall: &Shortfall) -> Error {
        let mut lines = Vec::new();
        for (scope, keys) in &shortfall.missing {
            let sources: Vec<_> = self.providers(scope).flat_map(Provider::sources).collect();
            let searched = match &sources[..] {
                [] => "for which no file was given".to_owned(),
                sources => format!("after searching {}", sources.join(", ")),
            };
            let count = match keys.len() {
                1 => "1 parameter is".to_owned(),
                count => format!("{count} parameters are"),
            };
            lines.push(format!("{count} missing from {}, {searched}:", named(scope)));
            lines.extend(keys.iter().map(|key| format!("  {key:?}")));
            lines.extend(self.elsewhere(scope, keys).or_else(|| self.misspelt(scope, keys)));
            if sources.is_empty() {
                let prefix = if scope.is_empty() { "" } else { "=" };
                let scope = scope.escape_debug();
                lines.push(format!("on the command line, give --parameters={scope}{prefix}FILE"));
            }
        }
        lines.extend(shortfall.unusable.iter().map(Error::to_string));
        let first = shortfall.unusable.first().filter(|_| shortfall.missing.is_empty());
        Error::new(first.map_or(Code::NotFound, Error::code), lines.join("\n"))
    }

    /// A near match for the first key. One with other digits is another layer's, and no mistake.
    fn misspelt(&self, scope: &str, keys: &BTreeSet<String>) -> Option<String> {
        let digits = |key: &str| key.matches(char::is_numeric).collect::<String>();
        let (key, known) = (keys.first()?, self.providers(scope).flat_map(Provider::keys));
        let known: Vec<_> = known.filter(|it| digits(it) == digits(key)).collect();
        let hint = did_you_mean(key, known.iter().map(String::as_str));
        (!hint.is_empty()).then(|| format!("the module asks for {key:?}{hint}"))
    }

    /// The usual mistake is the right file under the wrong scope.
    fn elsewhere(&self, scope: &str, keys: &BTreeSet<String>) -> Option<String> {
        self.0.iter().find_map(|(other, provider)| {
            let other = other.as_ref().filter(|&other| other != scope)?;
            let count = keys.iter().filter(|key| matches!(provider.find(key), Ok(Some(_)))).count();
            let files = provider.sources().join(", ");
            (count > 0).then(|| format!("{files} has {count} of them, but is in {}", named(other)))
        })
    }
}

fn named(scope: &str) -> String {
    match scope {
        "" => "the unnamed scope".into(),
        _ => format!("the scope {scope:?}"),
    }
}
