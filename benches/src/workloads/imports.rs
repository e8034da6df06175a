//! The import graph of `google/cloud`: one node a schema file, after the files that it imports.
//!
//! It is repeated to reach a size, and one last node follows every file that nobody imports.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::WalkDir;

use super::programs;
use crate::flow::borrowed::{self, Planning};
use crate::flow::{self, Build, Flow, Graph, fixed};
use crate::measure::{Contestant, Field};
use crate::work::Work;

#[derive(Clone)]
pub struct Imports {
    /// For each file, the earlier files that it imports.
    imports: Vec<Vec<usize>>,
    importers: Vec<Vec<usize>>,
    copies: usize,
}

impl Imports {
    pub fn new(imports: Vec<Vec<usize>>) -> Self {
        let mut importers = vec![Vec::new(); imports.len()];
        for (file, imports) in imports.iter().enumerate() {
            for &import in imports {
                importers[import].push(file);
            }
        }
        Self {
            imports,
            importers,
            copies: 1,
        }
    }

    /// Reads `google/cloud` and all that it imports.
    pub fn load() -> Result<Self, String> {
        let root = programs::input(programs::SCHEMAS)?;
        let mut reader = Reader {
            root: &root,
            numbers: HashMap::new(),
            imports: Vec::new(),
        };
        for entry in WalkDir::new(root.join("google/cloud")).sort_by_file_name() {
            let path = entry.map_err(|error| error.to_string())?.into_path();
            if path
                .extension()
                .is_some_and(|extension| extension == "proto")
            {
                reader.number(path)?;
            }
        }
        Ok(Self::new(reader.imports))
    }

    /// Enters the contestants of every graph, and the two ways to run one on borrowed data.
    pub fn enter(self, field: &mut Field, work: Work) {
        borrowed::enter_plan(field, Contestant::Plan, &self, work, Planning::Timed);
        borrowed::enter_scoped(field, Contestant::Scoped, Arc::new(self.clone()), work);
        flow::enter(field, self, work);
    }

    /// As many whole copies as come nearest to `nodes`, and at least one.
    pub fn with_nodes(&self, nodes: usize) -> Self {
        let files = self.imports.len();
        Self {
            copies: ((nodes + files / 2) / files).max(1),
            ..self.clone()
        }
    }
}

struct Reader<'a> {
    root: &'a Path,
    /// `None` while a file's imports are being read.
    numbers: HashMap<PathBuf, Option<usize>>,
    imports: Vec<Vec<usize>>,
}

impl Reader<'_> {
    /// Numbers a file after its imports. In this package an import always has a line to itself.
    fn number(&mut self, path: PathBuf) -> Result<usize, String> {
        if let Some(number) = self.numbers.get(&path) {
            return number.ok_or_else(|| format!("{} imports itself", path.display()));
        }
        self.numbers.insert(path.clone(), None);
        let text =
            fs::read_to_string(&path).map_err(|error| format!("{}: {error}", path.display()))?;
        let imports = text
            .lines()
            .filter_map(|line| line.strip_prefix("import ")?.split('"').nth(1))
            .map(|name| self.number(self.root.join(name)))
            .collect::<Result<_, _>>()?;
        self.imports.push(imports);
        let number = self.imports.len() - 1;
        self.numbers.insert(path, Some(number));
        Ok(number)
    }
}

impl<F: Flow<Node: Clone>> Build<F> for Imports {
    fn build(&self, flow: &F) -> F::Node {
        let mut files: Vec<F::Node> = Vec::with_capacity(self.imports.len());
        let mut ends = Vec::new();
        for _ in 0..self.copies {
            for imports in &self.imports {
                files.push(match imports.as_slice() {
                    [] => flow.leaf(),
                    imports => flow.after_all(imports.iter().map(|&file| files[file].clone())),
                });
            }
            let files = files.drain(..).zip(&self.importers);
            ends.extend(files.filter_map(|(file, importers)| importers.is_empty().then_some(file)));
        }
        flow.after_all(ends.into_iter())
    }
}

impl Graph for Imports {
    type Link = flow::tokio::Shared;

    fn nodes(&self) -> usize {
        self.copies * self.imports.len() + 1
    }

    fn start_fixed(&self, work: Work, last: Arc<fixed::Node>) {
        let end = fixed::node(work, [last]);
        let count = self.importers.len();
        let mut backwards: Vec<Arc<fixed::Node>> = Vec::with_capacity(count);
        for _ in 0..self.copies {
            for importers in self.importers.iter().rev() {
                let node = |&file: &usize| Arc::clone(&backwards[count - 1 - file]);
                backwards.push(match importers.as_slice() {
                    [] => fixed::node(work, [Arc::clone(&end)]),
                    importers => fixed::node(work, importers.iter().map(node)),
                });
            }
            backwards.drain(..).for_each(fixed::release);
        }
        fixed::release(end);
    }
}
