//! Resolves one file's names against the files that it can see, by `protoc`'s rules.

use std::collections::HashSet;
use std::sync::Arc;

use asyncrt::{Diagnostic, Result};

use crate::schema::{Field, Interface, Kind, Reference, Role, Schema};

#[derive(Default, PartialEq)]
pub struct Linked {
    /// `full.field.name full.TypeName` for each field of a message or enum type, sorted.
    pub fields: Vec<String>,
    pub types: usize,
    /// The number of references to types.
    pub resolved: usize,
    /// The number of files in the longest import chain from this one.
    pub depth: usize,
}

/// A file sees itself, its imports, and what those import publicly. The caller finds them: it
/// answers each [`wanted`](Self::wanted) with an [`add`](Self::add), and then calls `link`.
pub struct Linker<'a> {
    file: &'a Schema,
    /// Starts with the file's own imports, in order.
    names: Vec<String>,
    named: HashSet<String>,
    /// One for each of the first `names`.
    found: Vec<Result<Arc<Interface>>>,
}

impl<'a> Linker<'a> {
    pub fn new(file: &'a Schema) -> Self {
        let names: Vec<_> = file.imports.iter().map(|it| it.name.clone()).collect();
        Self {
            file,
            named: names.iter().cloned().collect(),
            names,
            found: Vec::new(),
        }
    }

    pub fn wanted(&self) -> Option<&String> {
        self.names.get(self.found.len())
    }

    pub fn add(&mut self, found: Result<Arc<Interface>>) {
        let public = found.iter().flat_map(|found| &found.public_imports);
        (self.names).extend(
            public
                .filter(|&name| self.named.insert(name.clone()))
                .cloned(),
        );
        self.found.push(found);
    }

    pub fn link(self, report: impl Fn(Diagnostic)) -> Linked {
        let (file, own) = (self.file, &*self.file.interface);
        file.errors.iter().cloned().for_each(&report);
        for (import, found) in file.imports.iter().zip(&self.found) {
            let error = match found {
                Err(error) => error.clone(),
                Ok(found) if found.lite && !own.lite => Diagnostic::new(format!(
                    "only a file with `optimize_for = LITE_RUNTIME` can import {:?}, which has it",
                    found.name
                )),
                Ok(_) => continue,
            };
            report(error.or_at(file.locate(import.place)));
        }

        let mut visible = vec![own];
        visible.extend(self.found.iter().flatten().map(|found| &**found));
        // Any name might be defined by the file that is missing or broken, so none is blamed.
        if visible.len() <= self.found.len() || visible.iter().any(|file| file.broken) {
            return Linked::default();
        }

        let mut linked = Linked::default();
        let mut extensions = HashSet::new();
        for reference in &file.references {
            let checked = check(reference, &visible).and_then(|name| match reference.role {
                Role::Extendee(number) if !extensions.insert((name.clone(), number)) => Err(
                    format!("`{}` has two extensions numbered {number}", &name[1..]),
                ),
                _ => Ok(name),
            });
            match (checked, &reference.role) {
                (Err(problem), _) => {
                    report(Diagnostic::new(problem).at(file.locate(reference.place)));
                }
                (Ok(_), Role::Option(_)) => {}
                (Ok(name), role) => {
                    linked.resolved += 1;
                    if matches!(role, Role::Type { of, .. } if *of != Field::Extension) {
                        (linked.fields).push([&reference.user[1..], &name[1..]].join(" "));
                    }
                }
            }
        }
        linked.fields.sort_unstable();
        linked.types = own.symbols.values().filter(|kind| kind.is_type()).count();
        linked
    }
}

/// Gives the full name that `reference` means, if that can play its role. It is in `visible[0]`.
fn check(reference: &Reference, visible: &[&Interface]) -> Result<String, String> {
    let (own, written) = (visible[0], &reference.written);
    let Some((name, (home, kind))) = resolve(reference, visible) else {
        return Err(match reference.role {
            Role::Option(_) => format!("unknown option `({written})`"),
            _ => format!("unknown type `{written}`"),
        });
    };
    let problem = match (&reference.role, kind) {
        (Role::Option(wanted), Kind::Extension { of }) if of.as_deref() == Some(wanted) => {
            return Ok(name);
        }
        (Role::Option(wanted), Kind::Member)
            if scope_of(&name) == format!(".google.protobuf.{wanted}") =>
        {
            return Ok(name);
        }
        (Role::Option(wanted), _) => &format!("does not extend `google.protobuf.{wanted}`"),

        (Role::Type { .. }, _) if !kind.is_type() => "is not a type",
        (
            Role::Type {
                of: Field::MapValue,
                ..
            },
            _,
        ) if is_keyword(written) => "is a keyword here",
        (Role::Type { of, .. }, Kind::MapEntry)
            if *of != Field::Map || scope_of(&name) != scope_of(&reference.user) =>
        {
            "belongs to a map field"
        }
        (Role::Type { .. }, Kind::Enum { .. }) if own.proto3 && !home.proto3 => {
            "is a proto2 enum, which a proto3 file cannot use"
        }
        (Role::Type { of, .. }, Kind::Enum { starts_at_zero })
            if *of == Field::MapValue && !starts_at_zero =>
        {
            "must start at 0 to be a map's value"
        }
        (Role::Type { default, .. }, _) => match default {
            Some(value) if !has_value(home, &name, value) => &format!("has no value `{value}`"),
            _ => return Ok(name),
        },

        _ if !kind.is_message() || is_keyword(written) => "is not a message",
        (Role::Payload, _) => return Ok(name),
        (Role::Extendee(_), _) if own.proto3 && !is_options(&name) => {
            "cannot be extended in proto3, which extends only options"
        }
        (Role::Extendee(_), _) if own.lite && !home.lite => {
            "cannot be extended by a file with `optimize_for = LITE_RUNTIME`, which its own lacks"
        }
        (Role::Extendee(number), Kind::Message { extension_numbers })
            if extension_numbers.iter().any(|range| range.contains(number)) =>
        {
            return Ok(name);
        }
        (Role::Extendee(number), _) => &format!("does not declare {number} as an extension number"),
    };
    Err(format!("`{written}` {problem}"))
}

/// Looks for the name's first part from the innermost scope outwards. The rest of the name must then
/// be inside the first match: an outer scope gets no second chance. Only a field's type passes over
/// what is not a type, so a field or an enum value can hide an extendee or an option.
fn resolve<'a>(
    reference: &Reference,
    visible: &[&'a Interface],
) -> Option<(String, (&'a Interface, &'a Kind))> {
    let lookup =
        |name: &str| (visible.iter()).find_map(|&file| Some((file, file.symbols.get(name)?)));
    let written = &reference.written;
    if written.starts_with('.') {
        return Some((written.clone(), lookup(written)?));
    }
    let wants_a_type = matches!(reference.role, Role::Type { .. });
    let (first, rest) = written.split_at(written.find('.').unwrap_or(written.len()));
    let mut name = String::new();
    for (dot, _) in reference.user.rmatch_indices('.') {
        name.clear();
        name.extend([&reference.user[..=dot], first]);
        match lookup(&name) {
            Some(found @ (_, kind)) if rest.is_empty() && (kind.is_type() || !wants_a_type) => {
                return Some((name, found));
            }
            Some((_, kind)) if !rest.is_empty() && kind.is_scope() => {
                name.push_str(rest);
                return lookup(&name).map(|found| (name, found));
            }
            _ => {}
        }
    }
    None
}

pub fn scope_of(name: &str) -> &str {
    name.rsplit_once('.').map_or("", |(scope, _)| scope)
}

fn has_value(home: &Interface, enumeration: &str, value: &str) -> bool {
    let (scope, name) = enumeration.rsplit_once('.').expect("a full name has a dot");
    matches!(home.symbols.get(&[scope, value].join(".")), Some(Kind::EnumValue { of }) if of == name)
}

/// A message may have such a name, but a reference that starts with it means the built-in type.
fn is_keyword(written: &str) -> bool {
    let keywords = "bool bytes double fixed32 fixed64 float group int32 int64 sfixed32 sfixed64 \
        sint32 sint64 string uint32 uint64";
    let first = written.split('.').next();
    keywords.split(' ').any(|keyword| Some(keyword) == first)
}

fn is_options(name: &str) -> bool {
    let elements = "Enum EnumValue ExtensionRange Field File Message Method Oneof Service";
    let name = (name.strip_prefix(".google.protobuf.")).or_else(|| name.strip_prefix(".proto2."));
    let element = name.and_then(|it| it.strip_suffix("Options"));
    elements.split(' ').any(|known| Some(known) == element)
}

/// The file to blame and the whole cycle, if `error` is a cycle that the file `name` should report.
/// Every member gets the same error, so only the one that it lists first does.
pub fn cycle_to_report<'a>(name: &str, error: &'a Diagnostic) -> Option<(&'a str, Vec<&'a str>)> {
    let keys = || error.cycle_keys().map(String::as_str);
    keys().next().filter(|&first| first == name)?;
    Some((keys().min()?, keys().collect()))
}

/// Blames `file`'s import of the next file in `cycle`, where each imports the one after it.
pub fn cycle_error(file: &Schema, cycle: &[&str]) -> Diagnostic {
    let from_file = cycle
        .iter()
        .cycle()
        .skip_while(|&&name| name != file.name());
    let chain: Vec<&str> = from_file.take(cycle.len() + 1).copied().collect();
    let import = file.imports.iter().find(|import| import.name == chain[1]);
    let place = import.expect("a cycle follows imports").place;
    Diagnostic::new(format!("import cycle: {}", chain.join(" -> "))).at(file.locate(place))
}
