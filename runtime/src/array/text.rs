//! Arrays as text, in the syntax of IREE's tools: `2x2xf32=[1 2][3 4]`.

use std::fmt;
use std::str::FromStr;

use halvik_base::{Error, Result, ensure, error};
use halvik_hal::ElementType;

use super::Array;
use super::number::Number;

impl Array {
    /// Reads the part of an array's text before the `=`: `2x2xf32`, or `f32` for a scalar.
    #[doc(hidden)]
    pub fn parse_type(text: &str) -> Result<(Vec<u64>, ElementType)> {
        let mlir = text.trim().strip_prefix("tensor<").and_then(|it| it.strip_suffix('>'));
        let (mut shape, mut rest) = (Vec::new(), mlir.unwrap_or(text).trim());
        while rest.starts_with(|c: char| c.is_ascii_digit() || "-?".contains(c)) {
            let dim = rest.split_once(['x', 'X', '×']).and_then(|(dim, after)| {
                rest = after.trim_start();
                dim.trim_end().parse().ok()
            });
            shape.push(dim.ok_or_else(|| {
                error!(
                    InvalidArgument,
                    "{text:?} is not a tensor type; expected dimensions and an element type, such as 2x3xf32"
                )
            })?);
        }
        Ok((shape, rest.parse()?))
    }

    /// The text of each element, in row-major order.
    #[doc(hidden)]
    pub fn element_texts(&self) -> impl Iterator<Item = String> + '_ {
        (0..self.count()).map(|index| self.get(index).to_string())
    }

    /// Its text, cut off with `...` after `most` elements.
    pub fn abridged(&self, most: usize) -> impl fmt::Display + '_ {
        fmt::from_fn(move |f| {
            write!(f, "{}=", self.type_name())?;
            // How many elements each bracket holds; the outermost dimension has none.
            let mut spans: Vec<usize> = Vec::new();
            for &dim in self.shape.iter().skip(1).rev().filter(|_| self.count() > 0) {
                spans.push(spans.last().unwrap_or(&1) * dim as usize);
            }
            let edges = |at: usize| spans.iter().filter(|&&span| at.is_multiple_of(span)).count();
            for index in 0..self.count().min(most) {
                let gap = if index > 0 && edges(index) == 0 { " " } else { "" };
                let (open, close) = ("[".repeat(edges(index)), "]".repeat(edges(index + 1)));
                write!(f, "{gap}{open}{}{close}", self.get(index))?;
            }
            if self.count() > most { f.write_str("...") } else { Ok(()) }
        })
    }
}

impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.abridged(usize::MAX).fmt(f)
    }
}

/// Elements are separated by spaces, commas, semicolons or brackets. One element stands for all of
/// them, and with none they are zero.
impl FromStr for Array {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').trim().trim_matches(['"', '\'']);
        let (type_text, elements) = text.split_once('=').unwrap_or((text, ""));
        let (shape, element_type) = Self::parse_type(type_text)?;
        let is_separator = |c: char| c.is_whitespace() || ",;[]{}\"'".contains(c);
        let tokens = || elements.split(is_separator).filter(|token| !token.is_empty());

        let mut array = Self::zeros(&shape, element_type)?;
        let (given, count) = (tokens().count(), array.count());
        ensure!(
            given == count || given <= 1,
            InvalidArgument,
            "a {} tensor has {count} element{}, but {given} were given",
            array.type_name(),
            if count == 1 { "" } else { "s" }
        );
        for (index, token) in tokens().enumerate() {
            let number = Number::parse(&token.replace('−', "-"), element_type)
                .map_err(|error| error.context(format_args!("element {index}")))?;
            let places = if given == 1 { 0..count } else { index..index + 1 };
            places.for_each(|place| array.set(place, number.bits));
        }
        Ok(array)
    }
}
