//! Resolves one file's type names by protobuf's scoping rules. Options, field numbers and duplicate
//! definitions are not checked.

use std::ops::Deref;

use asyncrt::Diagnostic;

use crate::schema::{Kind, Reference, Role, Schema};

#[derive(Default)]
pub struct Linked {
    /// `full.field.name full.TypeName` for each field of a message or enum type, sorted.
    pub fields: Vec<String>,
    pub types: usize,
    pub resolved: usize,
    /// The number of files in the longest import chain from this one.
    pub depth: usize,
}

/// Links `visible[0]` against all of `visible`.
pub fn link(
    visible: &[impl Deref<Target = Schema>],
    all_found: bool,
    report: impl Fn(Diagnostic),
) -> Linked {
    let file = &visible[0];
    let mut linked = Linked::default();
    file.syntax_errors.iter().cloned().for_each(&report);
    // Any name might be defined by the file that is missing or broken, so none is blamed.
    if !all_found || visible.iter().any(|file| !file.syntax_errors.is_empty()) {
        return linked;
    }

    let lookup = |name: &str| (visible.iter()).find_map(|file| file.symbols.get(name).copied());
    for reference in &file.references {
        let (written, role) = (&reference.written, reference.role);
        let problem = match resolve(reference, lookup) {
            Some((name, kind))
                if kind == Kind::Message || is_type(kind) && role != Role::Message =>
            {
                linked.resolved += 1;
                if role == Role::Field {
                    (linked.fields).push([&reference.user[1..], &name[1..]].join(" "));
                }
                continue;
            }
            Some(_) if role == Role::Message => format!("`{written}` is not a message"),
            Some(_) => format!("`{written}` is not a type"),
            None => format!("unknown type `{written}`"),
        };
        report(Diagnostic::new(problem).at(file.locate(reference.place)));
    }
    linked.fields.sort_unstable();
    linked.types = file.symbols.values().filter(|&&kind| is_type(kind)).count();
    linked
}

/// Looks for the name's first part from the innermost scope outwards. The rest of the name must then
/// be inside the first match: an outer scope gets no second chance.
fn resolve(reference: &Reference, lookup: impl Fn(&str) -> Option<Kind>) -> Option<(String, Kind)> {
    let written = &reference.written;
    if written.starts_with('.') {
        return Some((written.clone(), lookup(written)?));
    }
    let (first, rest) = written.split_at(written.find('.').unwrap_or(written.len()));
    let mut name = String::new();
    for (dot, _) in reference.user.rmatch_indices('.') {
        name.clear();
        name.extend([&reference.user[..=dot], first]);
        match lookup(&name) {
            Some(kind) if rest.is_empty() && (is_type(kind) || reference.role == Role::Message) => {
                return Some((name, kind));
            }
            Some(kind) if !rest.is_empty() && kind != Kind::Method => {
                name.push_str(rest);
                return lookup(&name).map(|kind| (name, kind));
            }
            _ => {}
        }
    }
    None
}

fn is_type(kind: Kind) -> bool {
    matches!(kind, Kind::Message | Kind::Enum)
}

/// Blames `file`'s import of the next file in `ring`, where each imports the one after it.
pub fn cycle_error(file: &Schema, ring: &[&str]) -> Diagnostic {
    let from_file = ring.iter().cycle().skip_while(|&&name| name != file.name);
    let chain: Vec<&str> = from_file.take(ring.len() + 1).copied().collect();
    let import = file.imports.iter().find(|import| import.name == chain[1]);
    let place = import.expect("a ring follows imports").place;
    Diagnostic::new(format!("import cycle: {}", chain.join(" -> "))).at(file.locate(place))
}
