//! Where files come from. A file's name is its path below an include directory, as an `import`
//! spells it.

use std::fmt::Display;
use std::fs;
use std::path::{self, MAIN_SEPARATOR, Path, PathBuf};

use asyncrt::{Diagnostic, Location, Result};
use protox::file::{FileResolver, GoogleFileResolver};
use walkdir::WalkDir;

use crate::reader;
use crate::schema::Schema;

pub const SAMPLE: [(&str, &str); 3] = [
    ("catalog.proto", include_str!("sample/catalog.proto")),
    ("money.proto", include_str!("sample/money.proto")),
    ("orders.proto", include_str!("sample/orders.proto")),
];

pub struct Sources {
    pub search: Search,
    /// Each input, with the index of the root that it is under.
    inputs: Vec<Result<(PathBuf, usize)>>,
}

/// Where a name is looked for.
#[derive(PartialEq)]
pub struct Search {
    pub roots: Vec<PathBuf>,
    sample: &'static [(&'static str, &'static str)],
}

impl Sources {
    /// An input is a path, or a name below one of `includes`. One that lies outside them all makes
    /// its own directory an include directory.
    pub fn new(includes: &[PathBuf], inputs: &[PathBuf]) -> Result<Self> {
        let real = |path: &Path| fs::canonicalize(path).map_err(|error| path_error(path, error));
        let mut roots: Vec<_> = (includes.iter().map(|dir| real(dir))).collect::<Result<_>>()?;
        if roots.is_empty() {
            roots.push(real(Path::new("."))?);
        }
        let sample = if inputs.is_empty() { &SAMPLE[..] } else { &[] };
        let inputs = inputs.iter().map(|input| {
            let below_a_root = || {
                roots
                    .iter()
                    .map(|root| root.join(input))
                    .find(|it| it.exists())
            };
            let given = Some(input.clone())
                .filter(|it| it.exists())
                .or_else(below_a_root);
            let given = given.as_ref().unwrap_or(input);
            // Links below an include directory stay, since imports know a file by the link's name.
            let absolute = path::absolute(given).map_err(|error| path_error(given, error))?;
            let through_a_root = absolute.ancestors().find_map(|dir| {
                let name = absolute.strip_prefix(dir).ok()?;
                let root = real(dir).ok().filter(|dir| roots.contains(dir))?;
                (name.iter().all(|part| part != ".."))
                    .then(|| root.join(name).components().collect())
            });
            let resolved = real(given)?;
            let path: PathBuf = through_a_root.unwrap_or(resolved);
            let root = roots.iter().position(|root| path.starts_with(root));
            let root = root.unwrap_or_else(|| {
                let dir = path.parent().filter(|_| !path.is_dir());
                roots.push(dir.unwrap_or(&path).to_owned());
                roots.len() - 1
            });
            Ok((path, root))
        });
        Ok(Self {
            inputs: inputs.collect(),
            search: Search { roots, sample },
        })
    }

    /// The names of the input files. Directories are read as the iterator advances.
    pub fn inputs(&self) -> impl Iterator<Item = Result<String>> {
        let sample = self
            .search
            .sample
            .iter()
            .map(|&(name, _)| Ok(name.to_owned()));
        sample.chain(self.inputs.iter().flat_map(|input| {
            let found = input.as_ref().map(|(path, root)| self.walk(path, *root));
            let mut found = found.into_iter().flatten().peekable();
            let error = match input {
                Err(error) => Some(error.clone()),
                Ok((path, _)) => (found.peek().is_none())
                    .then(|| path_error(path, "there are no .proto files here")),
            };
            found.chain(error.map(Err))
        }))
    }

    fn walk(&self, path: &Path, root: usize) -> impl Iterator<Item = Result<String>> {
        let entries = WalkDir::new(path).follow_links(true).into_iter();
        entries.filter_map(move |entry| match entry {
            Err(error) => Some(Err(error.to_string().into())),
            Ok(entry) => {
                let named = entry.depth() == 0;
                (entry.file_type().is_file() && (named || is_schema(entry.path())))
                    .then(|| self.name(entry.path(), root))
            }
        })
    }

    fn name(&self, path: &Path, root: usize) -> Result<String> {
        let name = path.strip_prefix(&self.search.roots[root]).unwrap_or(path);
        let mut earlier = self.search.roots[..root].iter().map(|root| root.join(name));
        if let Some(other) = earlier.find(|other| other.is_file()) {
            let reason = format!("hidden by {}, which has the same name", other.display());
            return Err(path_error(path, reason));
        }
        name_below(&self.search.roots[root], path)
            .ok_or_else(|| path_error(path, "the name is not UTF-8"))
    }

    pub fn load(&self, name: &str) -> Result<Schema> {
        parse(name, self.search.read(name)?.as_deref())
    }
}

impl Search {
    /// The text of the first file that has this name, if any has.
    pub fn read(&self, name: &str) -> Result<Option<String>> {
        if let Some((_, text)) = self.sample.iter().find(|(sample, _)| *sample == name) {
            return Ok(Some((*text).to_owned()));
        }
        let mut paths = self.roots.iter().map(|root| root.join(name));
        let Some(path) = paths.find(|path| path.is_file()) else {
            return Ok(None);
        };
        let bytes = fs::read(&path)
            .map_err(|error| path_error(&path, error).at(Location::new(name, 1, 1)))?;
        Ok(Some(String::from_utf8(bytes).unwrap_or_else(|error| {
            String::from_utf8_lossy(error.as_bytes()).into_owned()
        })))
    }
}

/// Parses what [`Search::read`] gave. The error for a missing file has no place: its importers give
/// it one.
pub fn parse(name: &str, text: Option<&str>) -> Result<Schema> {
    if let Some(text) = text {
        return Ok(Schema::parse(
            name,
            text.strip_prefix('\u{feff}').unwrap_or(text),
        ));
    }
    // The well-known files come last, as those beside `protoc` do.
    let file = (GoogleFileResolver::new().open_file(name))
        .map_err(|_| format!("cannot find {name:?} in any include directory (-I)"))?;
    Ok(reader::read(file.file_descriptor_proto()))
}

pub fn is_schema(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "proto")
}

pub fn name_below(root: &Path, path: &Path) -> Option<String> {
    let name = path.strip_prefix(root).ok()?.to_str()?;
    Some(name.replace(MAIN_SEPARATOR, "/"))
}

pub fn path_error(path: &Path, reason: impl Display) -> Diagnostic {
    Diagnostic::new(format!("{}: {reason}", path.display()))
}
