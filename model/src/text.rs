//! Makes text from cluster objects safe to show.

use std::borrow::Cow;

/// Escapes what could move a cursor, start a line or reorder text.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_unprintable) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unprintable(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    Cow::Owned(escaped)
}

/// [`printable`], cut to `limit` characters and then marked with `...`.
pub fn excerpt(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}...", printable(&text[..end])),
        None => printable(text).into_owned(),
    }
}

/// The first `limit` items joined by commas, and how many more there are.
pub fn first_few(items: &[impl AsRef<str>], limit: usize) -> String {
    let shown: Vec<&str> = items.iter().take(limit).map(AsRef::as_ref).collect();
    match items.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// ORed terms of ANDed parts, cut short where there are many.
pub fn describe_terms<T: ToString>(terms: &[impl AsRef<[T]>]) -> String {
    const SHOWN: usize = 4;
    let describe = |term: &[T]| first_few(&term.iter().map(T::to_string).collect::<Vec<_>>(), SHOWN);
    let mut parts: Vec<String> = terms.iter().take(SHOWN).map(|term| describe(term.as_ref())).collect();
    if terms.len() > SHOWN {
        parts.push(format!("{} more", terms.len() - SHOWN));
    }
    excerpt(&parts.join(" or "), 300)
}

pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{061c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
                | '\u{fffe}' | '\u{ffff}'
        )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_terminal_and_direction_controls_only() {
        assert_eq!(printable("Zürich\x1b[2J\n\u{202e}"), r"Zürich\u{1b}[2J\n\u{202e}");
    }

    #[test]
    fn cuts_between_characters() {
        assert_eq!(excerpt("üüü", 2), "üü...");
        assert_eq!(excerpt("üüü", 3), "üüü");
    }

    #[test]
    fn counts_the_items_left_out() {
        assert_eq!(first_few(&["a", "b", "c"], 2), "a, b and 1 more");
        assert_eq!(first_few(&["a", "b"], 2), "a, b");
    }
}
