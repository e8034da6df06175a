//! Finds the names that two files of a build both define, whether or not either sees the other.
//!
//! If two nested names are the same, so are the names around them, so only the top level matters.

use std::collections::{HashMap, HashSet};

use asyncrt::Diagnostic;

use crate::link::scope_of;
use crate::schema::{Interface, Schema};

pub struct Packages<'a> {
    /// Sorted by package, and then by name.
    files: Vec<&'a Interface>,
    /// Every package, and every package around one.
    names: HashSet<&'a str>,
}

pub struct Clash<'a> {
    /// The file to blame.
    pub file: &'a Interface,
    symbol: usize,
    /// The file that has the name already, unless a package has.
    other: Option<&'a str>,
}

impl<'a> Packages<'a> {
    pub fn new(files: impl IntoIterator<Item = &'a Interface>) -> Self {
        let mut files = Vec::from_iter(files);
        files.sort_unstable_by_key(|file| (&file.package, &file.name));
        let mut names = HashSet::new();
        for file in &files {
            let mut name = &*file.package;
            while names.insert(name) {
                name = scope_of(name);
            }
        }
        Self { files, names }
    }

    /// The files of each package, which can be checked apart.
    pub fn each(&self) -> Vec<&[&'a Interface]> {
        self.files.chunk_by(|a, b| a.package == b.package).collect()
    }

    pub fn clashes(&self, package: &[&'a Interface]) -> Vec<Clash<'a>> {
        let mut homes = HashMap::with_capacity(package.iter().map(|it| it.top_level.len()).sum());
        let mut clashes = Vec::new();
        for &file in package {
            for (symbol, name) in file.top_level.iter().enumerate() {
                let home = *homes.entry(name).or_insert(&*file.name);
                let other = (home != file.name).then_some(home);
                if other.is_some() || self.names.contains(&**name) {
                    clashes.push(Clash {
                        file,
                        symbol,
                        other,
                    });
                }
            }
        }
        clashes
    }
}

impl Clash<'_> {
    /// `schema` is that of the file to blame.
    pub fn error(&self, schema: &Schema) -> Diagnostic {
        let name = &self.file.top_level[self.symbol][1..];
        let message = match self.other {
            Some(other) => format!("`{name}` is also defined in {other:?}"),
            None => format!("`{name}` is also the name of a package"),
        };
        Diagnostic::new(message).at(schema.locate(schema.top_level[self.symbol]))
    }
}
