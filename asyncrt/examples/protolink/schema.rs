//! One parsed file, cut down to what linking needs: what it imports, defines and refers to.

use std::collections::HashMap;
use std::iter;

use asyncrt::{Diagnostic, Location};
use miette::Diagnostic as Labelled;
use protox::prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto,
};

/// A line and a column in bytes, both from 1.
pub type Place = (u32, u32);

#[derive(Default)]
pub struct Schema {
    pub name: String,
    pub imports: Vec<Import>,
    /// By full name, with a leading dot.
    pub symbols: HashMap<String, Kind>,
    pub references: Vec<Reference>,
    /// If there are any, the other lists are empty.
    pub syntax_errors: Vec<Diagnostic>,
}

pub struct Import {
    pub name: String,
    pub public: bool,
    pub place: Place,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Package,
    Message,
    Enum,
    Service,
    Method,
}

pub struct Reference {
    /// The full name of the field or method that uses the type.
    pub user: String,
    pub written: String,
    pub role: Role,
    pub place: Place,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Field,
    Extension,
    /// What an extension extends, or a method takes or returns. It must be a message.
    Message,
}

impl Schema {
    pub fn parse(name: &str, text: &str) -> Self {
        let first = match protox::file::File::from_source(name, text) {
            Ok(file) => return Self::new(file.file_descriptor_proto()),
            Err(error) => error,
        };
        let lines = text.match_indices('\n').map(|(at, _)| at + 1);
        let line_starts: Vec<usize> = iter::once(0).chain(lines).collect();
        let all = iter::once(&first as &dyn Labelled).chain(first.related().into_iter().flatten());
        let errors = all.map(|error| {
            let label = error.labels().and_then(Iterator::last);
            let offset = label.map_or(text.trim_end().len(), |label| label.offset());
            let line = line_starts.partition_point(|&start| start <= offset);
            let column = offset - line_starts[line - 1] + 1;
            Diagnostic::new(error.to_string()).at(Location::new(name, line as u32, column as u32))
        });
        Self {
            name: name.to_owned(),
            syntax_errors: errors.collect(),
            ..Self::default()
        }
    }

    pub fn new(file: &FileDescriptorProto) -> Self {
        let spans = file.source_code_info.iter().flat_map(|info| &info.location);
        let mut reader = Reader {
            schema: Self::default(),
            spans: spans.map(|at| (&at.path[..], &at.span[..])).collect(),
        };
        reader.file(file);
        reader.schema
    }

    pub fn locate(&self, (line, column): Place) -> Location {
        Location::new(self.name.as_str(), line, column)
    }
}

/// Walks a descriptor. The numbers in a `path` are field numbers of `descriptor.proto`, each followed
/// by an index if it repeats: that is how a descriptor says where its parts were written.
struct Reader<'a> {
    schema: Schema,
    spans: HashMap<&'a [i32], &'a [i32]>,
}

impl Reader<'_> {
    fn file(&mut self, file: &FileDescriptorProto) {
        self.schema.name = file.name().to_owned();
        for (path, name) in children(&[], 3, &file.dependency) {
            self.schema.imports.push(Import {
                name: name.clone(),
                public: file.public_dependency.contains(&path[1]),
                place: self.place(&path),
            });
        }
        let mut scope = String::new();
        for part in file.package().split_terminator('.') {
            scope = self.define(&scope, part, Kind::Package);
        }
        for (path, message) in children(&[], 4, &file.message_type) {
            self.message(&scope, &path, message, None);
        }
        self.enums(&scope, &file.enum_type);
        for (path, service) in children(&[], 6, &file.service) {
            let scope = self.define(&scope, service.name(), Kind::Service);
            for (path, method) in children(&path, 2, &service.method) {
                let user = self.define(&scope, method.name(), Kind::Method);
                for (tag, written) in [(2, method.input_type()), (3, method.output_type())] {
                    self.refer(&user, written, Role::Message, self.part(&path, tag));
                }
            }
        }
        self.extensions(&scope, children(&[], 7, &file.extension));
    }

    /// A map's entry type is written nowhere, so `map` gives the place of the field that made it.
    fn message(&mut self, scope: &str, path: &[i32], of: &DescriptorProto, map: Option<Place>) {
        let scope = self.define(scope, of.name(), Kind::Message);
        let mut maps = HashMap::new();
        for (path, field) in children(path, 2, &of.field) {
            if let Some(written) = &field.type_name {
                let place = map.unwrap_or_else(|| self.part(&path, 6));
                let user = format!("{scope}.{}", field.name());
                self.refer(&user, written, Role::Field, place);
                maps.insert(written.as_str(), place);
            }
        }
        for (path, nested) in children(path, 3, &of.nested_type) {
            let unwritten = !self.spans.contains_key(&path[..]);
            let map = maps.get(nested.name()).filter(|_| unwritten);
            self.message(&scope, &path, nested, map.copied());
        }
        self.enums(&scope, &of.enum_type);
        self.extensions(&scope, children(path, 6, &of.extension));
    }

    fn enums(&mut self, scope: &str, enums: &[EnumDescriptorProto]) {
        for item in enums {
            self.define(scope, item.name(), Kind::Enum);
        }
    }

    fn extensions<'f>(
        &mut self,
        scope: &str,
        fields: impl Iterator<Item = (Vec<i32>, &'f FieldDescriptorProto)>,
    ) {
        for (path, field) in fields {
            let user = format!("{scope}.{}", field.name());
            self.refer(&user, field.extendee(), Role::Message, self.part(&path, 2));
            if let Some(written) = &field.type_name {
                self.refer(&user, written, Role::Extension, self.part(&path, 6));
            }
        }
    }

    fn define(&mut self, scope: &str, name: &str, kind: Kind) -> String {
        let full = format!("{scope}.{name}");
        self.schema.symbols.insert(full.clone(), kind);
        full
    }

    fn refer(&mut self, user: &str, written: &str, role: Role, place: Place) {
        self.schema.references.push(Reference {
            user: user.to_owned(),
            written: written.to_owned(),
            role,
            place,
        });
    }

    fn part(&self, path: &[i32], tag: i32) -> Place {
        self.place(&[path, &[tag]].concat())
    }

    fn place(&self, path: &[i32]) -> Place {
        let span = self.spans.get(path);
        span.map_or((1, 1), |span| (span[0] as u32 + 1, span[1] as u32 + 1))
    }
}

fn children<'a, T>(
    path: &[i32],
    tag: i32,
    items: &'a [T],
) -> impl Iterator<Item = (Vec<i32>, &'a T)> {
    let paths = (0..).map(move |index| [path, &[tag, index]].concat());
    items.iter().zip(paths).map(|(item, path)| (path, item))
}
