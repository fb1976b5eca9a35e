//! Just enough of WGSL's tokens to bound a source before it is parsed.

/// Each word, number or string, and each other character, with its offset. Comments and spaces are
/// left out.
pub(super) fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_blank = |c: char| c.is_whitespace() || matches!(c, '\u{200e}' | '\u{200f}');
    let in_word =
        move |c: char| c == '_' || c.is_ascii_alphanumeric() || !c.is_ascii() && !is_blank(c);
    let ends_line = |c| matches!(c, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}');
    let (mut rest, mut comments) = (text, 0_usize);
    std::iter::from_fn(move || {
        loop {
            let first = rest.chars().next()?;
            let (length, is_token) = match rest.as_bytes() {
                [b'/', b'*', ..] => {
                    comments += 1;
                    (2, false)
                }
                [b'*', b'/', ..] if comments > 0 => {
                    comments -= 1;
                    (2, false)
                }
                _ if comments > 0 || is_blank(first) => (first.len_utf8(), false),
                [b'/', b'/', ..] => (rest.find(ends_line).unwrap_or(rest.len()), false),
                [b'"', ..] => (string_length(rest), true),
                _ if in_word(first) => (rest.find(|c| !in_word(c)).unwrap_or(rest.len()), true),
                _ => (1, true),
            };
            let (at, token) = (text.len() - rest.len(), &rest[..length]);
            rest = &rest[length..];
            if is_token {
                return Some((at, token));
            }
        }
    })
}

/// Of the string that starts `text`, with its quotes. One that isn't closed takes all of it.
fn string_length(text: &str) -> usize {
    let mut is_escaped = false;
    let last = text.bytes().skip(1).position(|byte| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    });
    last.map_or(text.len(), |last| last + 2)
}
