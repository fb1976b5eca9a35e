//! The names and types of a function's inputs and outputs, which `halvik compile` records.
//!
//! They are attributes of the function: `halvik.input.0` is a name, and `halvik.input_type.0` a
//! type such as `int64[batch, 128]`.

use halvik_base::{Result, did_you_mean, ensure, error, escape};
use halvik_vm::Export;

/// A function's inputs, or its outputs.
#[derive(Clone, Copy)]
pub enum Side {
    /// Its arguments.
    Input,
    /// Its results.
    Output,
}

impl Side {
    fn word(self) -> &'static str {
        match self {
            Self::Input => "input",
            Self::Output => "output",
        }
    }

    fn records<'a>(self, export: &'a Export, suffix: &str) -> Vec<&'a str> {
        let prefix = format!("halvik.{}{suffix}.", self.word());
        let numbered =
            |(key, text): (&str, _)| Some((key.strip_prefix(&prefix)?.parse().ok()?, text));
        let mut found: Vec<(usize, _)> = export.attributes().iter().filter_map(numbered).collect();
        found.sort();
        let signature = export.signature();
        let count = [signature.parameters().len(), signature.results().len()][self as usize];
        let is_whole = found.iter().map(|it| it.0).eq(0..count);
        found.into_iter().filter(|_| is_whole).map(|it| it.1).collect()
    }

    /// A name for each, or none at all.
    pub fn names(self, export: &Export) -> Vec<&str> {
        self.records(export, "")
    }

    /// A type for each, or none at all.
    pub fn types(self, export: &Export) -> Vec<&str> {
        self.records(export, "_type")
    }

    pub(crate) fn index(self, export: &Export, name: &str) -> Result<usize> {
        let (names, function, word) = (self.names(export), export.name(), self.word());
        ensure!(
            !names.is_empty(),
            NotFound,
            "`{function}` has no names for its {word}s, so none is `{name}`"
        );
        names.iter().position(|it| *it == name).ok_or_else(|| {
            let (known, hint) = (list(&names), did_you_mean(name, names.iter().copied()));
            error!(NotFound, "`{function}` has no {word} named `{name}`; it has {known}{hint}")
        })
    }
}

fn list(names: &[&str]) -> String {
    const SHOWN: usize = 12;
    let shown: Vec<_> = names.iter().take(SHOWN).map(|it| format!("`{it}`")).collect();
    shown.join(", ") + if names.len() > SHOWN { " and more" } else { "" }
}

/// `main(x: float32[batch, 3]) -> (y: float32[batch, 2])`, if all of that is recorded.
pub(crate) fn declaration(export: &Export) -> Option<String> {
    let [inputs, outputs] = [Side::Input, Side::Output].map(|side| {
        let pairs = side.names(export).into_iter().zip(side.types(export));
        pairs.map(|(name, kind)| format!("{name}: {kind}")).collect::<Vec<_>>().join(", ")
    });
    (!outputs.is_empty()).then(|| escape(&format!("{}({inputs}) -> ({outputs})", export.name())))
}

/// Puts arguments in the function's order. Those with no name fill the places that are left.
pub fn arrange<T>(export: &Export, given: Vec<(Option<impl AsRef<str>>, T)>) -> Result<Vec<T>> {
    let names = Side::Input.names(export);
    let (mut places, mut unnamed) = (Vec::from_iter(names.iter().map(|_| None)), Vec::new());
    for (name, value) in given {
        let Some(name) = name.as_ref().map(AsRef::as_ref) else {
            unnamed.push(value);
            continue;
        };
        let index = names.iter().position(|it| *it == name);
        let place = &mut places[index.map_or_else(|| Side::Input.index(export, name), Ok)?];
        ensure!(
            place.replace(value).is_none(),
            InvalidArgument,
            "the input `{name}` is given twice"
        );
    }
    let mut unnamed = unnamed.into_iter();
    places.iter_mut().filter(|it| it.is_none()).for_each(|place| *place = unnamed.next());
    let missing: Vec<_> =
        names.iter().zip(&places).filter(|it| it.1.is_none()).map(|it| *it.0).collect();
    ensure!(
        missing.is_empty(),
        InvalidArgument,
        "`{}` lacks a value for {}",
        export.name(),
        list(&missing)
    );
    Ok(places.into_iter().flatten().chain(unnamed).collect())
}
