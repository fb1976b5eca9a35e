//! Makes text from a file safe to print.

/// Decodes `bytes`, and escapes what could drive a terminal.
pub(crate) fn printable(bytes: &[u8]) -> String {
    halvik_base::escape(&String::from_utf8_lossy(bytes))
}

/// Like [`printable`], for a message that may have several lines.
pub(crate) fn printable_lines(bytes: &[u8]) -> String {
    bytes.split(|&byte| byte == b'\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// Joins the first few names with commas, and counts the rest.
pub(crate) fn some_of<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 20;
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(SHOWN).map(|name| name.as_ref().to_owned()).collect();
    match names.count() {
        _ if shown.is_empty() => "none".to_owned(),
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}
