//! A source's tokens, with its brackets paired and its constructors recognised. That is enough to
//! bound and to mend it before naga parses it.

use std::collections::HashMap;
use std::ops::Range;

use super::tokens::tokens;

/// What a call builds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Builds {
    /// A vector of this many components.
    Vector(usize),
    Matrix,
    /// An array or a struct.
    Aggregate,
}

/// A word, perhaps a template list, and arguments in brackets. Its fields are positions of tokens.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub(super) name: usize,
    pub(super) open: usize,
    pub(super) close: usize,
}

/// A declaration at module scope.
pub(super) struct Declaration<'a> {
    pub(super) keyword: &'a str,
    pub(super) name: &'a str,
    /// Its tokens after the name.
    pub(super) rest: Range<usize>,
}

pub(super) struct Outline<'a> {
    pub(super) text: &'a str,
    tokens: Vec<(usize, &'a str)>,
    /// For a token that opens a bracket or a template list, the one that closes it.
    closers: Vec<Option<usize>>,
    pub(super) declarations: Vec<Declaration<'a>>,
    by_name: HashMap<&'a str, usize>,
}

pub(super) fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| c == '_' || c.is_ascii_alphabetic() || !c.is_ascii())
}

impl<'a> Outline<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let tokens: Vec<_> = tokens(text).collect();
        let closers = pair(text, &tokens);
        let (declarations, by_name) = Default::default();
        let mut outline = Self { text, tokens, closers, declarations, by_name };
        outline.find_declarations();
        outline
    }

    fn find_declarations(&mut self) {
        let (mut depth, mut open) = (0_usize, None);
        for at in 0..self.len() {
            let token = self.token(at);
            match token {
                "{" => depth += 1,
                "}" => depth = depth.saturating_sub(1),
                "const" | "override" | "var" | "fn" | "struct" | "alias" if depth == 0 => {
                    open = open.or(Some((token, self.after_template(at))));
                }
                _ => {}
            }
            if depth == 0
                && matches!(token, ";" | "}")
                && let Some((keyword, name)) = open.take()
            {
                let (name, rest) = (self.token(name), at.min(name + 1)..at);
                self.by_name.insert(name, self.declarations.len());
                self.declarations.push(Declaration { keyword, name, rest });
            }
        }
    }

    pub(super) fn len(&self) -> usize {
        self.tokens.len()
    }

    /// Empty past the end.
    pub(super) fn token(&self, at: usize) -> &'a str {
        self.tokens.get(at).map_or("", |token| token.1)
    }

    /// The bytes of a token.
    pub(super) fn place(&self, at: usize) -> Range<usize> {
        let (start, token) = self.tokens[at];
        start..start + token.len()
    }

    pub(super) fn closer(&self, at: usize) -> Option<usize> {
        self.closers.get(at).copied().flatten()
    }

    /// The token after a word and its template list, if it has one.
    pub(super) fn after_template(&self, word: usize) -> usize {
        self.closer(word + 1).filter(|_| self.token(word + 1) == "<").unwrap_or(word) + 1
    }

    /// The position of a name's declaration at module scope.
    pub(super) fn declared(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub(super) fn call(&self, name: usize) -> Option<Call> {
        let open = self.after_template(name);
        let is_call = is_name(self.token(name)) && self.token(open) == "(";
        Some(Call { name, open, close: self.closer(open).filter(|_| is_call)? })
    }

    pub(super) fn arguments(&self, call: Call) -> Vec<Range<usize>> {
        let (mut found, mut start, mut at) = (Vec::new(), call.open + 1, call.open + 1);
        while at <= call.close {
            if at > start && (at == call.close || self.token(at) == ",") {
                found.push(start..at);
                start = at + 1;
            }
            at = self.closer(at).unwrap_or(at) + 1;
        }
        found
    }

    /// What a call of this name builds, if it is a constructor of anything but a scalar.
    pub(super) fn builds(&self, mut name: &'a str) -> Option<Builds> {
        // A longer chain of aliases has been refused, unless it is a circle.
        for _ in 0..=super::declarations::MAX_TYPE_DEPTH {
            let Some(declared) = self.declared(name) else {
                return match name.as_bytes() {
                    b"array" => Some(Builds::Aggregate),
                    [b'v', b'e', b'c', size @ b'2'..=b'4', suffix @ ..] if suffix.len() <= 1 => {
                        Some(Builds::Vector(usize::from(size - b'0')))
                    }
                    [b'm', b'a', b't', _, b'x', ..] => Some(Builds::Matrix),
                    _ => None,
                };
            };
            let Declaration { keyword, rest, .. } = &self.declarations[declared];
            match *keyword {
                "struct" => return Some(Builds::Aggregate),
                "alias" => name = self.token(rest.start + 1),
                _ => return None,
            }
        }
        None
    }
}

/// Pairs brackets, and template lists as WGSL tells them from comparisons.
fn pair(text: &str, tokens: &[(usize, &str)]) -> Vec<Option<usize>> {
    let (mut closers, mut open) = (vec![None; tokens.len()], Vec::new());
    for (at, &(offset, token)) in tokens.iter().enumerate() {
        let rest = &text[offset..];
        let is_template = |opener: &mut usize| tokens[*opener].1 == "<";
        let closed = match token {
            ">" => open.pop_if(is_template),
            ")" | "]" => {
                while open.pop_if(is_template).is_some() {}
                open.pop()
            }
            _ => None,
        };
        if let Some(opener) = closed {
            closers[opener] = Some(at);
        }
        match token {
            "(" | "[" => open.push(at),
            "<" if rest[1..].starts_with(['<', '=']) => {}
            "<" if at > 0 && is_name(tokens[at - 1].1) => open.push(at),
            "&" | "|" if rest[1..].starts_with(token) => {
                while open.pop_if(is_template).is_some() {}
            }
            ";" | "{" | "}" => open.clear(),
            _ => {}
        }
    }
    closers
}
