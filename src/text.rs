//! Names from the input are data. They must not steer the terminal that shows them.

use std::borrow::Cow;

/// `text` with its control characters, and those that reorder or hide others, spelled as escapes.
///
/// ```
/// assert_eq!(hotswap::printable("k\x1b[2J\n"), r"k\u{1b}[2J\n");
/// assert_eq!(hotswap::printable("größe<'a'>"), "größe<'a'>");
/// ```
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_unsafe(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}
