//! Places in a file.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

/// A place in a file: a line and column in text, or a byte offset. It may have an end, which makes it
/// a range to underline. Only the start is printed.
///
/// Locations sort by file name, then by start, then by end. Within one file, lines come before offsets.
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
    Text {
        line: u32,
        column: u32,
        end: Option<(u32, u32)>,
    },
    Byte {
        offset: usize,
        end: Option<usize>,
    },
}

impl Location {
    /// A place in a text file. The numbers are printed as given; editors count both from 1.
    #[must_use]
    pub fn new(file: impl AsRef<str>, line: u32, column: u32) -> Self {
        Self {
            file: Cow::Owned(file.as_ref().to_owned()),
            position: Position::Text {
                line,
                column,
                end: None,
            },
        }
    }

    /// A place in a binary file. The offset is printed in hexadecimal.
    #[must_use]
    pub fn offset(file: impl AsRef<str>, byte_offset: usize) -> Self {
        Self {
            file: Cow::Owned(file.as_ref().to_owned()),
            position: Position::Byte {
                offset: byte_offset,
                end: None,
            },
        }
    }

    /// A range of bytes, as most parsers give and most renderers take. One that ends before it
    /// starts is empty.
    ///
    /// ```
    /// let name = asyncrt::Location::bytes("a.proto", 8..13);
    /// assert_eq!((name.byte_offset(), name.byte_range()), (Some(8), Some(8..13)));
    /// ```
    #[must_use]
    pub fn bytes(file: impl AsRef<str>, range: Range<usize>) -> Self {
        let (offset, end) = (range.start, Some(range.end.max(range.start)));
        Self {
            position: Position::Byte { offset, end },
            ..Self::offset(file, offset)
        }
    }

    /// Makes a line and column the start of a range, which ends just before the given ones. One that
    /// ends before it starts is empty.
    ///
    /// ```
    /// let name = asyncrt::Location::new("a.proto", 3, 9).to(3, 14);
    /// assert_eq!((name.end_line(), name.end_column()), (Some(3), Some(14)));
    /// ```
    ///
    /// # Panics
    /// If this is a byte offset. Use [`bytes`](Self::bytes) for those.
    #[must_use]
    #[track_caller]
    pub fn to(mut self, end_line: u32, end_column: u32) -> Self {
        let Position::Text { line, column, end } = &mut self.position else {
            panic!("a byte offset cannot end at a line and column; use `Location::bytes`");
        };
        *end = Some((end_line, end_column).max((*line, *column)));
        self
    }

    /// The Rust call site, as `#[track_caller]` passes it down.
    #[track_caller]
    pub(super) fn caller() -> Self {
        Self::of_site(std::panic::Location::caller())
    }

    pub(super) fn of_site(caller: &'static std::panic::Location<'static>) -> Self {
        Self {
            file: Cow::Borrowed(caller.file()),
            position: Position::Text {
                line: caller.line(),
                column: caller.column(),
                end: None,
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
            Position::Byte { .. } => None,
        }
    }

    /// The column, or `None` for a byte offset.
    #[must_use]
    pub fn column(&self) -> Option<u32> {
        match self.position {
            Position::Text { column, .. } => Some(column),
            Position::Byte { .. } => None,
        }
    }

    /// The byte offset, or `None` for a line and column.
    #[must_use]
    pub fn byte_offset(&self) -> Option<usize> {
        match self.position {
            Position::Text { .. } => None,
            Position::Byte { offset, .. } => Some(offset),
        }
    }

    /// The bytes from the offset to the end, which are none if no end was given. `None` for a line
    /// and column.
    #[must_use]
    pub fn byte_range(&self) -> Option<Range<usize>> {
        match self.position {
            Position::Text { .. } => None,
            Position::Byte { offset, end } => Some(offset..end.unwrap_or(offset)),
        }
    }

    /// The line that was given to [`to`](Self::to).
    #[must_use]
    pub fn end_line(&self) -> Option<u32> {
        Some(self.text_end()?.0)
    }

    /// The column that was given to [`to`](Self::to).
    #[must_use]
    pub fn end_column(&self) -> Option<u32> {
        Some(self.text_end()?.1)
    }

    fn text_end(&self) -> Option<(u32, u32)> {
        match self.position {
            Position::Text { end, .. } => end,
            Position::Byte { .. } => None,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            Position::Text { line, column, .. } => write!(f, "{}:{line}:{column}", self.file),
            Position::Byte { offset, .. } => write!(f, "{}:{offset:#x}", self.file),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Location({self}")?;
        match self.position {
            Position::Text {
                end: Some((line, column)),
                ..
            } => write!(f, "..{line}:{column})"),
            Position::Byte { end: Some(end), .. } => write!(f, "..{end:#x})"),
            _ => f.write_str(")"),
        }
    }
}
