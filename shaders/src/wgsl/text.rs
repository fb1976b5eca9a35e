//! WGSL text: decoding it, bounding it, parsing it, and pointing into it in errors.

use std::fmt::{Display, Write};
use std::ops::Range;

use halvik_base::{Code, Error, Result, ensure};
use naga::{Module, Span};

use super::constructors::{self, Inferred, Rewritten, ZEROS};
use super::outline::Outline;
use super::tokens::tokens;
use super::{alignment, declarations, expansion};
use crate::kernel::Source;

const MAX_BYTES: usize = 1 << 20;
/// The most operators above one operand. naga's parser bounds brackets, but not chains.
const MAX_CHAIN: usize = 2048;
/// The most `else` branches. Each one in a chain is another level to naga.
const MAX_ELSES: usize = 4096;
/// The characters shown on each side of a fault in a long line.
const SHOWN: usize = 60;

pub(super) struct Text {
    label: String,
    text: String,
    /// What naga was last given, which its spans point into.
    parsed: Option<Rewritten>,
}

impl Text {
    pub(super) fn new(source: &Source<'_>) -> Result<Self> {
        let label = printable(if source.label.is_empty() { "wgsl" } else { source.label });
        ensure!(
            source.data.len() <= MAX_BYTES,
            ResourceExhausted,
            "{label} has {} bytes, over the limit of {MAX_BYTES} for WGSL",
            source.data.len()
        );
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(source.data);
        ensure!(!is_malformed, InvalidArgument, "{label} isn't WGSL: expected UTF-8 text");
        let text = Self { label, text: text.replace("\r\n", "\n"), parsed: None };
        text.check_depth()?;
        match declarations::excess(&text.text) {
            Some((place, message)) => {
                Err(text.error(Code::ResourceExhausted, place.into(), message))
            }
            None => Ok(text),
        }
    }

    pub(super) fn label(&self) -> &str {
        &self.label
    }

    /// Bounds the constants, and adapts the text for naga. Also says whether it has an `@align`.
    fn rewrite(&self, inferred: Inferred) -> Result<(Rewritten, bool)> {
        let added = alignment::constants(&Outline::new(&self.text));
        let text = self.text.clone() + &added;
        let outline = Outline::new(&text);
        let zeros = expansion::check(&outline).map_err(|(place, message)| {
            self.error(Code::ResourceExhausted, place.into(), message)
        })?;
        Ok((constructors::rewrite(&outline, zeros, inferred), !added.is_empty()))
    }

    /// The bytes of the source that one of naga's spans stands for.
    fn range(&self, span: Span) -> Option<Range<usize>> {
        let origin = |offset| self.parsed.as_ref().map_or(offset, |parsed| parsed.origin(offset));
        let [start, end] = span.to_range().map(|it| [it.start, it.end].map(origin))?;
        Some(start.min(self.text.len())..end.min(self.text.len()))
    }

    pub(super) fn parse(&mut self, inferred: Inferred) -> Result<Module> {
        // Once for each time that a sane source would repeat the directive.
        let mut retries = 0..4;
        loop {
            self.parsed = None;
            let (rewritten, has_align) = self.rewrite(inferred)?;
            let Rewritten { text, zero_bytes, .. } = self.parsed.insert(rewritten);
            let zero_bytes = *zero_bytes;
            let fault = match naga::front::wgsl::parse_str(text) {
                Ok(mut module) if has_align => {
                    alignment::correct(&mut module).map_err(|error| error.context(&self.label))?;
                    return Ok(module);
                }
                Ok(module) => return Ok(module),
                Err(fault) => fault,
            };
            let first = fault.labels().next().and_then(|(span, _)| self.range(span));
            if let Some(range) =
                retries.next().and(first).and_then(|word| self.enable_subgroups(word))
            {
                let blank =
                    self.text[range.clone()].bytes().map(|b| if b == b'\n' { '\n' } else { ' ' });
                self.text.replace_range(range, &blank.collect::<String>());
                continue;
            }
            let mut message = self.report(&fault.message().replace(ZEROS, ""), fault.labels());
            for note in fault.notes() {
                let _ = write!(message, "\n  note: {}", printable(note));
            }
            if let Some(bytes) = zero_bytes.filter(|_| fault.message().contains("too large")) {
                let _ = write!(
                    message,
                    "\n  note: the zero value of an array or a struct may have {bytes} bytes in \
                     this source"
                );
            }
            return Err(Error::new(Code::InvalidArgument, message));
        }
    }

    /// If `word` is `subgroups` in an `enable` directive, what to remove to be rid of it. WGSL
    /// requires that directive; naga has the built-ins and refuses it.
    fn enable_subgroups(&self, word: Range<usize>) -> Option<Range<usize>> {
        self.text.get(word.clone()).filter(|word| *word == "subgroups")?;
        let (before, after) =
            (self.text[..word.start].trim_end(), self.text[word.end..].trim_start());
        let start_of = |rest: &str| self.text.len() - rest.len();
        let directive = before.rfind("enable").filter(|at| !before[*at..].contains(';'))?;
        let others = after.strip_prefix(',').map_or(after, str::trim_start);
        Some(match (before.strip_suffix(','), others.strip_prefix(';')) {
            (Some(earlier), _) => earlier.len()..word.end,
            (None, Some(rest)) => directive..start_of(rest),
            (None, None) => word.start..start_of(others),
        })
    }

    /// An error about the source at `span`.
    pub(super) fn error(&self, code: Code, span: Span, message: impl Display) -> Error {
        Error::new(code, self.report(&message.to_string(), [(span, "")].into_iter()))
    }

    /// `file:line:column: message`, then each marked place with its line of source.
    pub(super) fn report<'a>(
        &self,
        message: &str,
        marks: impl Iterator<Item = (Span, &'a str)>,
    ) -> String {
        let (mut place, mut excerpts) = (String::new(), String::new());
        for (span, remark) in marks.take(4) {
            let Some(range) = self.range(span) else { continue };
            let Some((before, rest)) = self.text.split_at_checked(range.start) else { continue };
            let line = before.matches('\n').count() + 1;
            let before: Vec<_> = before.rsplit('\n').next().unwrap_or("").chars().collect();
            if place.is_empty() {
                place = format!(":{line}:{}", before.len() + 1);
            }
            let before: String = before[before.len().saturating_sub(SHOWN)..].iter().collect();
            let rest: String = rest.chars().take_while(|c| *c != '\n').take(2 * SHOWN).collect();
            let marked = rest.char_indices().take_while(|(at, _)| *at < range.len()).count();
            let indent = before.chars().count();
            let underline = format!("{:indent$}{} {remark}", "", "^".repeat(marked.max(1)));
            let (source, underline) =
                (printable(&(before + &rest)), printable(underline.trim_end()));
            let _ = write!(excerpts, "\n{line:>5} | {source}\n      | {underline}");
        }
        format!("{}{place}: {}{excerpts}", self.label, printable(message))
    }

    /// Refuses text that would make naga recurse too deeply, from an upper bound on that depth.
    fn check_depth(&self) -> Result<()> {
        // The operators of the current operand, its list, and the lists around that.
        let (mut chain, mut list, mut outer) = (0, List::default(), Vec::new());
        let mut elses = 0;
        for (at, token) in tokens(&self.text) {
            match token.as_bytes() {
                b"else" => elses += 1,
                [b';' | b'{' | b'}'] => (chain, list, outer) = (0, List::default(), Vec::new()),
                [b'(' | b'['] => {
                    chain += 1;
                    outer.push(list);
                    list = List { before: chain, most: chain, templates: 0 };
                }
                b"," if list.templates == 0 => {
                    (chain, list.most) = (list.before, chain.max(list.most));
                }
                [b')' | b']'] => {
                    (chain, list) = (chain.max(list.most), outer.pop().unwrap_or_default());
                }
                b"<" => {
                    let is_operator = self.text[..at].ends_with('<')
                        || self.text[at + 1..].starts_with(['<', '=']);
                    (chain, list.templates) =
                        (chain + 1, list.templates + usize::from(!is_operator));
                }
                b">" => (chain, list.templates) = (chain + 1, list.templates.saturating_sub(1)),
                [byte] if b"+-*/%&|^.!~".contains(byte) => chain += 1,
                _ => {}
            }
            if chain > MAX_CHAIN || elses > MAX_ELSES {
                let message = match chain > MAX_CHAIN {
                    true => format!(
                        "this expression has over {MAX_CHAIN} operators; split it with `let`"
                    ),
                    false => format!("the source has over {MAX_ELSES} `else` branches"),
                };
                return Err(self.error(Code::ResourceExhausted, Span::from(at..at + 1), message));
            }
        }
        Ok(())
    }
}

/// What commas separate: the arguments in a bracket, or outside any, members or cases.
#[derive(Clone, Copy, Default)]
struct List {
    /// The operators above it.
    before: usize,
    /// The most operators above any operand of its finished items.
    most: usize,
    /// The `<` that may have opened a template list, whose commas don't end an item.
    templates: usize,
}

/// Text that can't steer a terminal, with as many characters as before.
fn printable(text: &str) -> String {
    text.replace(halvik_base::is_unprintable, " ")
}
