//! Calling-convention strings such as `0riCID_r`.

use std::fmt;

use halvik_base::{Result, error};

use crate::ValueType;

/// What a function takes and returns.
///
/// Its text is `0`, the parameters, `_` and the results. `i`, `I`, `f`, `F` and `r` are the
/// [`ValueType`]s, `v` is nothing, and `C…D` is a span: a group that repeats any number of times.
#[derive(Clone, Debug)]
pub struct Signature {
    text: String,
    parameters: Vec<Parameter>,
    results: Vec<ValueType>,
}

/// One parameter of a [`Signature`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Parameter {
    /// One value.
    Value(ValueType),
    /// A count, then that many groups of these values.
    Span(Vec<ValueType>),
}

impl Signature {
    /// Reads a calling-convention string.
    pub fn parse(text: &str) -> Result<Self> {
        Self::try_parse(text).ok_or_else(|| {
            error!(
                InvalidArgument,
                "expected a calling convention such as `0riCID_r`, found {text:?}"
            )
        })
    }

    fn try_parse(text: &str) -> Option<Self> {
        let body = if text.is_empty() { text } else { text.strip_prefix('0')? };
        let (mut rest, results) = body.split_once('_').unwrap_or((body, ""));
        let mut parameters = Vec::new();
        loop {
            let (plain, span) = rest.split_once('C').map_or((rest, None), |(a, b)| (a, Some(b)));
            parameters.extend(value_types(plain)?.into_iter().map(Parameter::Value));
            let Some(span) = span else { break };
            let (group, after) = span.split_once('D')?;
            parameters.push(Parameter::Span(value_types(group).filter(|group| !group.is_empty())?));
            rest = after;
        }
        Some(Self { text: text.to_owned(), parameters, results: value_types(results)? })
    }

    /// The calling-convention string.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// What the function takes.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// What the function returns.
    pub fn results(&self) -> &[ValueType] {
        &self.results
    }

    /// Whether any parameter is a span.
    pub fn is_variadic(&self) -> bool {
        self.parameters.iter().any(|parameter| matches!(parameter, Parameter::Span(_)))
    }
}

fn value_types(letters: &str) -> Option<Vec<ValueType>> {
    let value_type = |letter| match letter {
        b'i' => Some(ValueType::I32),
        b'I' => Some(ValueType::I64),
        b'f' => Some(ValueType::F32),
        b'F' => Some(ValueType::F64),
        b'r' => Some(ValueType::Ref),
        _ => None,
    };
    letters.bytes().filter(|&letter| letter != b'v').map(value_type).collect()
}

impl PartialEq for Signature {
    fn eq(&self, other: &Self) -> bool {
        self.parameters == other.parameters && self.results == other.results
    }
}

impl Eq for Signature {}

/// Writes the types in full: `(ref, i32, (i64)...) -> (ref)`.
impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {}", Tuple(&self.parameters), Tuple(&self.results))
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(value_type) => value_type.fmt(f),
            Self::Span(group) => write!(f, "{}...", Tuple(group)),
        }
    }
}

/// Writes its items in parentheses, with commas between them.
pub(crate) struct Tuple<'a, T>(pub &'a [T]);

impl<T: fmt::Display> fmt::Display for Tuple<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(")?;
        for (index, item) in self.0.iter().enumerate() {
            write!(f, "{}{item}", if index == 0 { "" } else { ", " })?;
        }
        f.write_str(")")
    }
}
