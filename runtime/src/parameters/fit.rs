//! Whether an entry is the parameter that a program was compiled for.
//!
//! A program asks only for ranges of bytes. One that reads a parameter from its start, and never any
//! other part of it, takes that range to be all of it. A module can also record a parameter's type
//! and shape, in an attribute such as `"halvik.parameter.SCOPE::KEY" = "float32[4,8]"`.

use std::collections::HashMap;
use std::sync::OnceLock;

use halvik_base::{Result, ensure};
use halvik_params::Entry;
use halvik_vm::Module;

use crate::analysis::dry_run::{Extents, extents};
use crate::analysis::requests::Span;

const RECORD: &str = "halvik.parameter.";

/// What a context's modules expect of their parameters.
pub(super) struct Fit {
    modules: Vec<Module>,
    /// By `SCOPE::KEY`.
    types: HashMap<String, String>,
    /// Found only once an entry is longer than a request, since it runs every function.
    extents: OnceLock<Vec<Extents>>,
}

impl Fit {
    pub(super) fn of(modules: &[Module]) -> Self {
        let attributes = modules.iter().flat_map(|module| module.attributes().iter());
        let record = |(name, text): (&str, &str)| {
            Some((name.strip_prefix(RECORD)?.to_owned(), text.replace(' ', "")))
        };
        let types = attributes.filter_map(record).collect();
        Self { modules: modules.to_vec(), types, extents: OnceLock::new() }
    }

    pub(super) fn check(&self, scope: &str, span: &Span, entry: &Entry) -> Result<()> {
        let key = &span.key;
        entry.storage()?;
        if !self.types.is_empty()
            && let Some(expected) = self.types.get(&format!("{scope}::{key}"))
            && let Some(found) = entry.tensor()
        {
            ensure!(
                found.to_string() == *expected,
                InvalidArgument,
                "parameter {key:?} is {found}, but the module was compiled for {expected}"
            );
        }
        ensure!(
            !span.may_be_whole || span.length == entry.len() || self.is_read_in_slices(scope, key),
            InvalidArgument,
            "parameter {key:?} has {} bytes{}, but the module was compiled for {}",
            entry.len(),
            entry.tensor().map(|it| format!(", as {it}")).unwrap_or_default(),
            span.length
        );
        entry.storage_of(span.offset, span.length).map(drop)
    }

    fn is_read_in_slices(&self, scope: &str, key: &str) -> bool {
        let all = self.extents.get_or_init(|| self.modules.iter().map(extents).collect());
        let name = (scope.to_owned(), key.to_owned());
        all.iter().filter_map(|it| it.get(&name)).any(|extent| extent.is_sliced)
    }
}
