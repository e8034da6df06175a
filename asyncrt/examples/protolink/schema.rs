//! One parsed file, cut down to what linking needs: what it imports, defines and refers to.

use std::collections::HashMap;
use std::iter;
use std::ops::Range;
use std::sync::Arc;

use asyncrt::{Diagnostic, Location};
use miette::Diagnostic as Labelled;

use crate::reader;

/// A line and a column in bytes, both from 1.
pub type Place = (u32, u32);

#[derive(Default)]
pub struct Schema {
    pub interface: Arc<Interface>,
    /// Each file once.
    pub imports: Vec<Import>,
    pub references: Vec<Reference>,
    /// Where each of the interface's `top_level` names is defined.
    pub top_level: Vec<Place>,
    /// What is wrong with the file, whatever the others hold.
    pub errors: Vec<Diagnostic>,
}

/// What other files can see of a file. It holds no places, so a new comment leaves it equal.
#[derive(Default, PartialEq)]
pub struct Interface {
    pub name: String,
    /// It has a syntax error, so nothing else is known.
    pub broken: bool,
    pub proto3: bool,
    /// It has `optimize_for = LITE_RUNTIME`.
    pub lite: bool,
    pub public_imports: Vec<String>,
    /// This and the names below are full ones, with a leading dot.
    pub package: String,
    pub symbols: HashMap<String, Kind>,
    /// The symbols that are directly in the package.
    pub top_level: Vec<String>,
}

pub struct Import {
    pub name: String,
    pub place: Place,
}

#[derive(PartialEq)]
pub enum Kind {
    Package,
    Message {
        extension_numbers: Vec<Range<i32>>,
    },
    /// The message that a `map` field is a list of.
    MapEntry,
    Enum {
        starts_at_zero: bool,
    },
    /// It is in the scope around its enum, and `of` is the enum's own name.
    EnumValue {
        of: String,
    },
    Service,
    /// `of` is its extendee's name within `google.protobuf`, if it is there.
    Extension {
        of: Option<String>,
    },
    /// A field, a oneof or a method.
    Member,
}

pub struct Reference {
    /// The full name of what uses the name.
    pub user: String,
    pub written: String,
    pub role: Role,
    pub place: Place,
}

pub enum Role {
    /// The type of a field.
    Type { of: Field, default: Option<String> },
    /// What an extension with this number extends.
    Extendee(i32),
    /// What a method takes or returns.
    Payload,
    /// A custom option, which must extend the message of this name in `descriptor.proto`.
    Option(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Plain,
    Map,
    MapValue,
    Extension,
}

impl Schema {
    pub fn parse(name: &str, text: &str) -> Self {
        let first = match protox::file::File::from_source(name, text) {
            Ok(file) => return reader::read(file.file_descriptor_proto()),
            Err(error) => error,
        };
        let all = iter::once(&first as &dyn Labelled).chain(first.related().into_iter().flatten());
        let all: Vec<_> = all.collect();
        if let Some(reworded) = reworded(text, &all) {
            let mut schema = Self::parse(name, &reworded);
            for reference in schema.references.iter_mut().filter(|it| it.written == MAP) {
                reference.written = "map".into();
            }
            return schema;
        }
        let lines = text.match_indices('\n').map(|(at, _)| at + 1);
        let line_starts: Vec<usize> = iter::once(0).chain(lines).collect();
        let errors = all.iter().map(|error| {
            let label = error.labels().and_then(Iterator::last);
            let (offset, len) =
                label.map_or((text.trim_end().len(), 0), |it| (it.offset(), it.len()));
            // The parser calls a bad import path an invalid group name. Only its help tells them apart.
            let message = match error.help().map(|help| help.to_string()) {
                Some(help) if help.starts_with("imports") => format!(
                    "cannot import {}: a path is relative to an include directory (-I), \
                     with no `.`, `..`, empty part or backslash",
                    &text[offset..][..len]
                ),
                _ => error.to_string(),
            };
            let line = line_starts.partition_point(|&start| start <= offset);
            let column = offset - line_starts[line - 1] + 1;
            Diagnostic::new(message).at(Location::new(name, line as u32, column as u32))
        });
        Self {
            interface: Arc::new(Interface {
                name: name.to_owned(),
                broken: true,
                ..Interface::default()
            }),
            errors: errors.collect(),
            ..Self::default()
        }
    }

    pub fn name(&self) -> &String {
        &self.interface.name
    }

    pub fn locate(&self, (line, column): Place) -> Location {
        Location::new(self.name().as_str(), line, column)
    }
}

/// Stands for a type named `map` while the parser reads a file. It is as long, so no column moves.
const MAP: &str = "_m_";

/// The parser refuses two things that `protoc` accepts: a field whose type is named `map`, and
/// `extensions 5 [...]`, which newer copies of `descriptor.proto` have. If either is among the
/// `errors`, this gives the text with [`MAP`] or `5 to 5` in its place.
fn reworded(text: &str, errors: &[&dyn Labelled]) -> Option<String> {
    let mut reworded = text.to_owned();
    for error in errors.iter().rev() {
        let Some(label) = error.labels().and_then(Iterator::last) else {
            continue;
        };
        let (message, before) = (
            error.to_string(),
            without_last_comments(&text[..label.offset()]),
        );
        let word = &before[before.trim_end_matches(char::is_alphanumeric).len()..];
        let place = before.len() - word.len()..before.len();
        if message == "expected 'to', ',' or ';', but found '['"
            && word.starts_with(char::is_numeric)
        {
            reworded.replace_range(place, &format!("{word} to {word}"));
        } else if message.starts_with("expected '<'")
            && word == "map"
            && text[label.offset()..].starts_with(|c: char| c.is_alphabetic() || c == '_')
        {
            reworded.replace_range(place, MAP);
        }
    }
    (reworded != text).then_some(reworded)
}

/// `text`, less the comments and white space that it ends with.
fn without_last_comments(mut text: &str) -> &str {
    loop {
        let trimmed = text.trim_end();
        let last_line = trimmed.rfind('\n').map_or(0, |end| end + 1);
        let line_comment = (trimmed[last_line..].find("//"))
            .filter(|_| text[trimmed.len()..].contains('\n'))
            .map(|start| last_line + start);
        match line_comment.or_else(|| trimmed.strip_suffix("*/")?.rfind("/*")) {
            Some(start) => text = &trimmed[..start],
            None => return trimmed,
        }
    }
}

impl Kind {
    pub fn is_message(&self) -> bool {
        matches!(self, Self::Message { .. } | Self::MapEntry)
    }

    pub fn is_type(&self) -> bool {
        self.is_message() || matches!(self, Self::Enum { .. })
    }

    /// Whether a dotted name can go on from here.
    pub fn is_scope(&self) -> bool {
        self.is_type() || matches!(self, Self::Package | Self::Service)
    }
}
