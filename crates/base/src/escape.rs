//! Makes text from a file safe to print.

/// Whether a terminal would obey it, or reorder the text around it.
pub fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes [such characters](is_unprintable) as Rust does.
pub fn escape(text: &str) -> String {
    escape_with(text, &[], |character| character.escape_default().collect())
}

/// Escapes those that aren't in `kept` as JSON does, so JSON stays valid.
pub fn escape_as_json(text: &str, kept: &[char]) -> String {
    escape_with(text, kept, |character| format!("\\u{:04x}", u32::from(character)))
}

fn escape_with(text: &str, kept: &[char], form: fn(char) -> String) -> String {
    let mut result = String::with_capacity(text.len());
    for character in text.chars() {
        match is_unprintable(character) && !kept.contains(&character) {
            true => result += &form(character),
            false => result.push(character),
        }
    }
    result
}
