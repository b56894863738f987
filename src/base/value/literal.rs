//! Quoted text, as Puppet's language and its types write it.

/// Splits a literal's text at the first `end` that no backslash escapes.
pub fn split_at_unescaped(text: &str, end: char) -> Option<(&str, &str)> {
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        if character == end {
            return Some((&text[..at], &text[at + end.len_utf8()..]));
        } else if character == '\\' {
            characters.next();
        }
    }
    None
}

/// A text as Puppet writes it in single quotes.
pub fn single_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}
