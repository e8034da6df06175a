//! Turns the parser's descriptor of a file into a [`Schema`].
//!
//! The numbers in a `path` are field numbers of `descriptor.proto`, each followed by an index if it
//! repeats: that is how a descriptor says where its parts were written.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use asyncrt::{Diagnostic, Location};
use protox::prost_reflect::prost_types::field_descriptor_proto::Label;
use protox::prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto,
    ServiceDescriptorProto, UninterpretedOption,
};

use crate::schema::{Field, Import, Interface, Kind, Place, Reference, Role, Schema};

pub fn read(file: &FileDescriptorProto) -> Schema {
    let spans = file.source_code_info.iter().flat_map(|info| &info.location);
    let mut reader = Reader {
        schema: Schema::default(),
        interface: Interface::default(),
        spans: spans.map(|at| (&at.path[..], &at.span[..])).collect(),
    };
    reader.file(file);
    Schema {
        interface: Arc::new(reader.interface),
        ..reader.schema
    }
}

/// The options written on any kind of element. Their types share no trait.
macro_rules! options {
    ($element:expr) => {
        ($element.options.as_ref()).map_or(&[][..], |options| &options.uninterpreted_option)
    };
}

struct Reader<'a> {
    schema: Schema,
    interface: Interface,
    spans: HashMap<&'a [i32], &'a [i32]>,
}

impl Reader<'_> {
    fn file(&mut self, file: &FileDescriptorProto) {
        self.interface.name = file.name().to_owned();
        self.interface.proto3 = file.syntax() == "proto3";
        self.interface.lite = is_set(options!(file), "optimize_for", "LITE_RUNTIME");
        self.imports(file);
        self.empty_extends(file);
        let mut scope = String::new();
        for part in file.package().split_terminator('.') {
            scope = format!("{scope}.{part}");
            self.interface.symbols.insert(scope.clone(), Kind::Package);
        }
        self.interface.package = scope.clone();
        self.options(&format!("{scope}."), &[], 8, "FileOptions", options!(file));
        for (path, message) in children(&[], 4, &file.message_type) {
            self.message(&scope, &path, message, None);
        }
        for (path, item) in children(&[], 5, &file.enum_type) {
            self.enumeration(&scope, &path, item);
        }
        for (path, service) in children(&[], 6, &file.service) {
            self.service(&scope, &path, service);
        }
        for (path, field) in children(&[], 7, &file.extension) {
            self.extension(&scope, &path, field);
        }
    }

    fn imports(&mut self, file: &FileDescriptorProto) {
        let mut seen = HashSet::new();
        for (path, name) in children(&[], 3, &file.dependency) {
            let place = self.place(&path);
            if file.public_dependency.contains(&path[1]) {
                self.interface.public_imports.push(name.clone());
            }
            if seen.insert(name) {
                let name = name.clone();
                self.schema.imports.push(Import { name, place });
            } else {
                self.error(format!("{name:?} is imported twice"), place);
            }
        }
    }

    /// An `extend` with no fields leaves only its span in the descriptor, and not its extendee.
    fn empty_extends(&mut self, file: &FileDescriptorProto) {
        let all = || file.source_code_info.iter().flat_map(|info| &info.location);
        for block in all() {
            let is_extend = match &block.path[..] {
                [4, _, nested @ .., 6] => nested.chunks(2).all(|step| matches!(step, [3, _])),
                path => path == [7],
            };
            // A span is a line and a column, then the last line if that differs, then a column.
            let span = &block.span;
            let end = [
                span[if span.len() == 4 { 2 } else { 0 }],
                span[span.len() - 1],
            ];
            let inside = |at: &[i32]| (&span[..2]..&end[..]).contains(&&at[..2]);
            if is_extend && !all().any(|it| it.path.len() > block.path.len() && inside(&it.span)) {
                self.error("an `extend` needs a field".into(), start(span));
            }
        }
    }

    /// A map's entry type is written nowhere, so `map` gives the place of the field that made it.
    fn message(&mut self, scope: &str, path: &[i32], of: &DescriptorProto, map: Option<Place>) {
        let ranges = of.extension_range.iter();
        let kind = match map.is_some() || is_set(options!(of), "map_entry", "true") {
            true => Kind::MapEntry,
            false => Kind::Message {
                extension_numbers: ranges.map(|range| range.start()..range.end()).collect(),
            },
        };
        let scope = self.define(scope, of.name(), kind, |it| {
            map.unwrap_or_else(|| it.part(path, 1))
        });
        self.options(&scope, path, 7, "MessageOptions", options!(of));
        for (path, range) in children(path, 5, &of.extension_range) {
            self.options(&scope, &path, 3, "ExtensionRangeOptions", options!(range));
        }
        for (path, oneof) in children(path, 8, &of.oneof_decl) {
            // The oneof that stands for a proto3 `optional` gives way to a written one, or a field.
            let earlier = of.oneof_decl[..path[path.len() - 1] as usize].iter();
            let mut names = (earlier.map(|it| &it.name)).chain(of.field.iter().map(|it| &it.name));
            if !self.spans.contains_key(&path[..]) && names.any(|name| *name == oneof.name) {
                continue;
            }
            let user = self.define(&scope, oneof.name(), Kind::Member, |it| it.part(&path, 1));
            self.options(&user, &path, 2, "OneofOptions", options!(oneof));
        }
        let mut maps = HashMap::new();
        for (path, field) in children(path, 2, &of.field) {
            let user = self.define(&scope, field.name(), Kind::Member, |it| it.part(&path, 1));
            let of = match map {
                Some(_) => Field::MapValue,
                None if looks_like_a_map(field) => Field::Map,
                None => Field::Plain,
            };
            if of == Field::Map {
                maps.insert(last_part(field.type_name()), self.part(&path, 6));
            }
            self.field(&user, &path, field, of, map);
        }
        for (path, nested) in children(path, 3, &of.nested_type) {
            let is_entry = nested.options.as_ref().is_some_and(|it| it.map_entry());
            let map = maps.get(nested.name()).filter(|_| is_entry);
            self.message(&scope, &path, nested, map.copied());
        }
        for (path, item) in children(path, 4, &of.enum_type) {
            self.enumeration(&scope, &path, item);
        }
        for (path, field) in children(path, 6, &of.extension) {
            self.extension(&scope, &path, field);
        }
    }

    fn field(
        &mut self,
        user: &str,
        path: &[i32],
        field: &FieldDescriptorProto,
        of: Field,
        place: Option<Place>,
    ) {
        if let Some(written) = &field.type_name {
            let default = field.default_value.clone();
            let place = place.unwrap_or_else(|| self.part(path, 6));
            self.refer(user, written, Role::Type { of, default }, place);
        }
        self.options(user, path, 8, "FieldOptions", options!(field));
    }

    fn extension(&mut self, scope: &str, path: &[i32], field: &FieldDescriptorProto) {
        let is_inside = |package| format!("{scope}.").starts_with(package);
        let of = match field.extendee().rsplit_once("protobuf.") {
            Some(("google." | ".google.", name)) => Some(name.to_owned()),
            Some(("", name)) => is_inside(".google.").then(|| name.to_owned()),
            Some(_) => None,
            None => is_inside(".google.protobuf.").then(|| field.extendee().to_owned()),
        };
        let user = self.define(scope, field.name(), Kind::Extension { of }, |it| {
            it.part(path, 1)
        });
        let role = Role::Extendee(field.number());
        self.refer(&user, field.extendee(), role, self.part(path, 2));
        self.field(&user, path, field, Field::Extension, None);
    }

    fn enumeration(&mut self, scope: &str, path: &[i32], item: &EnumDescriptorProto) {
        let starts_at_zero = item.value.first().is_some_and(|value| value.number() == 0);
        let kind = Kind::Enum { starts_at_zero };
        let user = self.define(scope, item.name(), kind, |it| it.part(path, 1));
        self.options(&user, path, 3, "EnumOptions", options!(item));
        for (path, value) in children(path, 2, &item.value) {
            let of = item.name().to_owned();
            let user = self.define(scope, value.name(), Kind::EnumValue { of }, |it| {
                it.part(&path, 1)
            });
            self.options(&user, &path, 3, "EnumValueOptions", options!(value));
        }
    }

    fn service(&mut self, scope: &str, path: &[i32], service: &ServiceDescriptorProto) {
        let scope = self.define(scope, service.name(), Kind::Service, |it| it.part(path, 1));
        self.options(&scope, path, 3, "ServiceOptions", options!(service));
        for (path, method) in children(path, 2, &service.method) {
            let user = self.define(&scope, method.name(), Kind::Member, |it| it.part(&path, 1));
            for (tag, written) in [(2, method.input_type()), (3, method.output_type())] {
                self.refer(&user, written, Role::Payload, self.part(&path, tag));
            }
            self.options(&user, &path, 4, "MethodOptions", options!(method));
        }
    }

    /// Refers to the name that each custom option starts with, such as `a.b` in `(a.b).c = 1`.
    fn options(
        &mut self,
        user: &str,
        path: &[i32],
        tag: i32,
        extendee: &'static str,
        options: &[UninterpretedOption],
    ) {
        for (option, index) in options.iter().zip(0..) {
            if let Some(name) = option.name.first().filter(|name| name.is_extension) {
                let place = self.place(&[path, &[tag, 999, index]].concat());
                self.refer(user, &name.name_part, Role::Option(extendee), place);
            }
        }
    }

    /// Few definitions need their `place`, so it is found only for those.
    fn define(
        &mut self,
        scope: &str,
        name: &str,
        kind: Kind,
        place: impl Fn(&Self) -> Place,
    ) -> String {
        let full = [scope, name].join(".");
        if self.interface.symbols.contains_key(&full) {
            self.error(format!("`{}` is defined twice", &full[1..]), place(self));
        } else {
            self.interface.symbols.insert(full.clone(), kind);
            if scope == self.interface.package {
                self.interface.top_level.push(full.clone());
                self.schema.top_level.push(place(self));
            }
        }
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

    fn error(&mut self, message: String, (line, column): Place) {
        let location = Location::new(self.interface.name.as_str(), line, column);
        self.schema
            .errors
            .push(Diagnostic::new(message).at(location));
    }

    fn part(&self, path: &[i32], tag: i32) -> Place {
        self.place(&[path, &[tag]].concat())
    }

    fn place(&self, path: &[i32]) -> Place {
        self.spans.get(path).map_or((1, 1), |span| start(span))
    }
}

fn start(span: &[i32]) -> Place {
    (span[0] as u32 + 1, span[1] as u32 + 1)
}

/// The parser turns `map<K, V> by_name` into `repeated ByNameEntry by_name`.
fn looks_like_a_map(field: &FieldDescriptorProto) -> bool {
    let stem = last_part(field.type_name()).strip_suffix("Entry");
    let capitalised = field.name().split('_').flat_map(|word| {
        let mut letters = word.chars();
        (letters.next().map(|it| it.to_ascii_uppercase()).into_iter()).chain(letters)
    });
    field.label() == Label::Repeated && stem.is_some_and(|stem| stem.chars().eq(capitalised))
}

fn is_set(options: &[UninterpretedOption], option: &str, value: &str) -> bool {
    options.iter().any(|it| {
        matches!(&it.name[..], [name] if !name.is_extension && name.name_part == option)
            && it.identifier_value() == value
    })
}

fn last_part(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(_, last)| last)
}

fn children<'a, T>(
    path: &[i32],
    tag: i32,
    items: &'a [T],
) -> impl Iterator<Item = (Vec<i32>, &'a T)> {
    let paths = (0..).map(move |index| [path, &[tag, index]].concat());
    items.iter().zip(paths).map(|(item, path)| (path, item))
}
