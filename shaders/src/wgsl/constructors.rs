//! Rewrites constructors, in the text, so that naga's constant evaluator gets them right.
//!
//! It keeps a vector that is built from shorter ones as a tree, and then takes each branch for one
//! component: always if that branch is a zero value, and whatever it is in `select` and in matrix
//! products. That happens while it parses, so the IR is too late to mend. A conversion writes zero
//! values out, and a swizzle then makes the tree flat:
//!
//! | Written | Parsed |
//! |---|---|
//! | `vec3i(a, b)` | `vec3i(vec3i(a, b)).xyz` |
//! | `vec2i()`, `vec2i(a)` | `vec2i(vec2i())`, `vec2i(vec2i(a))` |
//! | `vec2()` | `vec2(0)` |
//! | `vec3(a, b)` | `vec3(a, b).xyz`; see [`Inferred`] |
//! | `S()`, of an array or a struct | `array<array<S, N>, 1>()[0][0]` |
//!
//! The last is the same value, but naga refuses its type if `S` has over 2 GiB / `N`. Otherwise it
//! would write out a zero value of any size as soon as an operator was applied to it.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::outline::{Builds, Outline};

/// The most bytes of the zero values of arrays and structs, counted again at each use.
const MAX_ZERO_BYTES: u64 = 16 << 20;
/// Starts the name of an alias for the array around a zero value. A local name could hide `array`.
pub(super) const ZEROS: &str = "halvik_zeros_of_";
/// What naga says when a swizzle finds that a zero value was taken for one component.
pub(super) const SHORT_VECTOR: &str = "swizzle component not present in source expression";

/// What to do with a vector whose component type isn't named, and so can't be converted to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Inferred {
    /// Only the swizzle. It fails with [`SHORT_VECTOR`] if an argument is part of a larger zero
    /// value, as in `vec3(S().pair, 1)`.
    Swizzled,
    /// `select(vec3(), …, true)` first, which writes zero values out, but takes no booleans.
    Selected,
}

/// A text, and what was inserted into another to make it.
pub(super) struct Rewritten {
    pub(super) text: String,
    /// Each insertion's offset in `text`, and the offset in the other at which it was made.
    insertions: Vec<(std::ops::Range<usize>, usize)>,
    /// The most bytes of one zero value of an array or a struct, if there is any.
    pub(super) zero_bytes: Option<u64>,
}

impl Rewritten {
    /// Where an offset of the text was before.
    pub(super) fn origin(&self, offset: usize) -> usize {
        let passed = self.insertions.partition_point(|(place, _)| place.start <= offset);
        match self.insertions[..passed].last() {
            Some((place, origin)) => origin + offset.saturating_sub(place.end),
            None => offset,
        }
    }
}

/// `zeros` is how often a zero value of an array or a struct may be written out.
pub(super) fn rewrite(outline: &Outline<'_>, zeros: u64, inferred: Inferred) -> Rewritten {
    let zero_bytes = MAX_ZERO_BYTES.checked_div(zeros).map(|bytes| bytes.max(1));
    let copies = u64::from(naga::valid::MAX_TYPE_SIZE) / zero_bytes.unwrap_or(1);
    let (mut edits, mut named) = (Vec::new(), BTreeSet::new());
    for call in (0..outline.len()).filter_map(|at| outline.call(at)) {
        let name = outline.token(call.name);
        let Some(builds) = outline.builds(name) else { continue };
        let (start, open) = (outline.place(call.name).start, outline.place(call.open).start);
        let end = outline.place(call.close).end;
        let head = || (call.name..call.open).map(|at| outline.token(at)).collect::<String>();
        let (is_word, is_declared) = (call.open == call.name + 1, outline.declared(name).is_some());
        let is_inferred = is_word && !is_declared && name.len() == "vecN".len();
        match (builds, outline.arguments(call).len()) {
            (Builds::Aggregate, 0) if is_declared => {
                named.insert(name);
                edits.extend([(start, ZEROS.to_owned()), (end, "[0][0]".to_owned())]);
            }
            (Builds::Aggregate, 0) if !is_word => edits.extend([
                (start, "array<array<".to_owned()),
                (open, format!(", {copies}>, 1>")),
                (end, "[0][0]".to_owned()),
            ]),
            // No scalar type has a template list of its own, so naga will refuse a longer one.
            (Builds::Vector(_), _)
                if call.open - call.name > ["vec2", "<", "T", ",", ">"].len() => {}
            (Builds::Vector(_), 0) if is_inferred => edits.push((open + 1, "0".to_owned())),
            (Builds::Vector(_), 0 | 1) if !is_inferred => {
                edits.extend([(start, head() + "("), (end, ")".to_owned())])
            }
            (Builds::Vector(size), count) if (2..size).contains(&count) => {
                let (before, after) = match (is_inferred, inferred) {
                    (false, _) => (head() + "(", ")"),
                    (true, Inferred::Selected) if outline.declared("select").is_none() => {
                        (format!("select({name}(0), "), ", true)")
                    }
                    (true, _) => (String::new(), ""),
                };
                edits.extend([(start, before), (end, format!("{after}.{}", &"xyzw"[..size]))]);
            }
            _ => {}
        }
    }
    let mut aliases = String::new();
    for name in named {
        let _ = write!(aliases, "\nalias {ZEROS}{name} = array<array<{name}, {copies}>, 1>;");
    }
    edits.push((outline.text.len(), aliases));
    edits.sort_by_key(|edit| edit.0);

    let (mut text, mut insertions, mut copied) = (String::new(), Vec::new(), 0);
    for (origin, added) in edits {
        text.push_str(&outline.text[std::mem::replace(&mut copied, origin)..origin]);
        insertions.push((text.len()..text.len() + added.len(), origin));
        text.push_str(&added);
    }
    Rewritten { text, insertions, zero_bytes }
}
