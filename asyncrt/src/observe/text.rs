//! Keeping users' text from being read as anything else.

use std::fmt::{self, Display, Write};

/// Displays text on one line, with an escape such as `\n` for each character that would steer a
/// terminal, reorder the line or be refused by XML.
pub(super) struct Plain<'a>(pub(super) &'a str);

impl Display for Plain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '\0'..='\x1f'
            | '\x7f'..='\u{9f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}'
            | '\u{fffe}'..='\u{ffff}' => c.escape_default().fmt(f),
            _ => f.write_char(c),
        })
    }
}
