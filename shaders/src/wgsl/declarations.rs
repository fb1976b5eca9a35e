//! Bounds a source's functions and types before naga sees it.
//!
//! While it parses, naga walks a type as a tree at each use, so thirty short structs that each hold
//! two of the next take it hours. Long chains of types or calls take time in their square.

use std::collections::HashMap;
use std::ops::Range;

use super::tokens::tokens;

const MAX_FUNCTIONS: usize = 4096;
/// WGSL asks for 15.
pub(super) const MAX_TYPE_DEPTH: usize = 64;
/// Of a type written out as a tree, in which an array has one element.
const MAX_TYPE_PARTS: usize = 16_384;

/// A `struct` or an `alias`.
struct Declaration<'a> {
    /// Of its name.
    place: Range<usize>,
    /// The words in it that may name types.
    words: Vec<&'a str>,
    members: usize,
}

/// The place of the first declaration that is past a limit, and what to say about it.
pub(super) fn excess(text: &str) -> Option<(Range<usize>, String)> {
    let mut tokens = tokens(text).peekable();
    let (mut types, mut functions) = (HashMap::new(), 0);
    let mut names = Vec::new();
    while let Some((at, token)) = tokens.next() {
        let end = match token {
            "struct" => "}",
            "alias" => ";",
            "fn" if functions == MAX_FUNCTIONS => {
                return Some((
                    at..at + 2,
                    format!("the source has over {MAX_FUNCTIONS} functions"),
                ));
            }
            _ => {
                functions += usize::from(token == "fn");
                continue;
            }
        };
        let (at, name) = tokens.next()?;
        let mut found = Declaration { place: at..at + name.len(), words: Vec::new(), members: 0 };
        while let Some((_, word)) = tokens.next().filter(|(_, token)| *token != end) {
            match tokens.peek() {
                Some((_, ":")) => found.members += 1,
                _ => found.words.push(word),
            }
        }
        types.insert(name, found);
        names.push(name);
    }
    let mut walk = Walk { types: &types, known: HashMap::new() };
    let name = names.into_iter().find(|name| walk.extent(name, 0).is_none())?;
    let limits = format!("{MAX_TYPE_PARTS} parts or {MAX_TYPE_DEPTH} levels");
    Some((types[name].place.clone(), format!("this type has over {limits}")))
}

struct Walk<'a> {
    types: &'a HashMap<&'a str, Declaration<'a>>,
    known: HashMap<&'a str, (usize, usize)>,
}

impl<'a> Walk<'a> {
    /// The parts and levels that a name stands for, `above` levels down; `None` past a limit.
    fn extent(&mut self, name: &'a str, above: usize) -> Option<(usize, usize)> {
        let Some(declaration) = self.types.get(name) else { return Some((0, 0)) };
        if let Some(&known) = self.known.get(name) {
            return Some(known);
        }
        if above == MAX_TYPE_DEPTH {
            return None;
        }
        // For a type that holds itself, which naga refuses in better words.
        self.known.insert(name, (0, 0));
        let (mut parts, mut levels) = (declaration.members, 1);
        for word in &declaration.words {
            let (inner_parts, inner_levels) = self.extent(word, above + 1)?;
            (parts, levels) = (parts + inner_parts, levels.max(inner_levels + 1));
            if parts > MAX_TYPE_PARTS || levels > MAX_TYPE_DEPTH {
                return None;
            }
        }
        self.known.insert(name, (parts, levels));
        Some((parts, levels))
    }
}
