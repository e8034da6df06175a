//! Places in a file.

use std::borrow::Cow;
use std::fmt;

/// A place in a file: a line and column in text, or a byte offset in a binary.
///
/// Locations sort by file name, then by position. Within one file, lines come before offsets.
///
/// ```
/// use asyncrt::Location;
///
/// assert_eq!(Location::new("shop.proto", 12, 5).to_string(), "shop.proto:12:5");
/// assert_eq!(Location::offset("app.wasm", 26).to_string(), "app.wasm:0x1a");
/// assert!(Location::new("shop.proto", 9, 1) < Location::new("shop.proto", 10, 1));
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    file: Cow<'static, str>,
    position: Position,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Position {
    Text { line: u32, column: u32 },
    Byte(usize),
}

impl Location {
    /// A place in a text file. The numbers are printed as given; editors count both from 1.
    #[must_use]
    pub fn new(file: impl AsRef<str>, line: u32, column: u32) -> Self {
        Self {
            file: Cow::Owned(file.as_ref().to_owned()),
            position: Position::Text { line, column },
        }
    }

    /// A place in a binary file. The offset is printed in hexadecimal.
    #[must_use]
    pub fn offset(file: impl AsRef<str>, byte_offset: usize) -> Self {
        Self {
            file: Cow::Owned(file.as_ref().to_owned()),
            position: Position::Byte(byte_offset),
        }
    }

    /// The Rust call site, as `#[track_caller]` passes it down.
    #[track_caller]
    pub(super) fn caller() -> Self {
        let caller = std::panic::Location::caller();
        Self {
            file: Cow::Borrowed(caller.file()),
            position: Position::Text {
                line: caller.line(),
                column: caller.column(),
            },
        }
    }

    /// The file's name.
    #[must_use]
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The line, or `None` for a byte offset.
    #[must_use]
    pub fn line(&self) -> Option<u32> {
        match self.position {
            Position::Text { line, .. } => Some(line),
            Position::Byte(_) => None,
        }
    }

    /// The column, or `None` for a byte offset.
    #[must_use]
    pub fn column(&self) -> Option<u32> {
        match self.position {
            Position::Text { column, .. } => Some(column),
            Position::Byte(_) => None,
        }
    }

    /// The byte offset, or `None` for a line and column.
    #[must_use]
    pub fn byte_offset(&self) -> Option<usize> {
        match self.position {
            Position::Text { .. } => None,
            Position::Byte(offset) => Some(offset),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            Position::Text { line, column } => write!(f, "{}:{line}:{column}", self.file),
            Position::Byte(offset) => write!(f, "{}:{offset:#x}", self.file),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Location({self})")
    }
}
