//! Turns the file watcher's events into the names of the schemas that changed.
//!
//! An event is only taken as a hint of where to look, since systems differ in what they report, and
//! a directory that moves brings no event for its files.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use asyncrt::{Diagnostic, Result};
use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};
use walkdir::WalkDir;

use crate::sources::{Search, is_schema, name_below, path_error};

/// An editor saves in several steps, such as writing a new file and renaming it. They are one edit
/// if no gap between them is this long.
const QUIET: Duration = Duration::from_millis(50);

pub struct Changes {
    watcher: RecommendedWatcher,
    events: Receiver<notify::Result<Event>>,
    roots: BTreeSet<PathBuf>,
    /// The schemas under the roots.
    files: BTreeSet<PathBuf>,
    /// Each schema that changed since the last batch, and whether it existed then.
    changed: HashMap<PathBuf, bool>,
}

pub struct Batch {
    pub names: Vec<String>,
    pub added_or_removed: bool,
}

impl Changes {
    pub fn new() -> Result<Self> {
        let (sender, events) = mpsc::channel();
        Ok(Self {
            watcher: notify::recommended_watcher(sender).map_err(Diagnostic::from_error)?,
            events,
            roots: BTreeSet::new(),
            files: BTreeSet::new(),
            changed: HashMap::new(),
        })
    }

    /// Adds the include directories that are not watched yet.
    pub fn watch(&mut self, search: &Search) -> Result<()> {
        for root in &search.roots {
            if self.roots.insert(root.clone()) {
                // Its parent shows when it is replaced. One that cannot be read only loses that.
                let covered = |dir: &&Path| self.roots.iter().any(|root| dir.starts_with(root));
                if let Some(parent) = root.parent().filter(|dir| !covered(dir)) {
                    _ = self.watcher.watch(parent, RecursiveMode::NonRecursive);
                }
                let watched = self.watcher.watch(root, RecursiveMode::Recursive);
                watched.map_err(|error| path_error(root, error))?;
                self.files.extend(schemas_under(root));
            }
        }
        Ok(())
    }

    /// Blocks until a schema changes.
    pub fn wait(&mut self) {
        while self.changed.is_empty() {
            let event = self.events.recv().expect("the watcher holds the sender");
            self.note(event);
        }
    }

    /// Blocks until no more schemas change, and gives all that did.
    pub fn settle(&mut self) -> Batch {
        let mut last = Instant::now();
        while let Ok(event) = self
            .events
            .recv_timeout(QUIET.saturating_sub(last.elapsed()))
        {
            if self.note(event) {
                last = Instant::now();
            }
        }
        let changed = std::mem::take(&mut self.changed);
        let names = (changed.keys())
            .flat_map(|path| self.roots.iter().filter_map(|root| name_below(root, path)));
        Batch {
            names: names.collect(),
            added_or_removed: (changed.iter()).any(|(path, &was)| was != self.files.contains(path)),
        }
    }

    /// Returns whether `event` was about a schema.
    fn note(&mut self, event: notify::Result<Event>) -> bool {
        let paths = match event {
            Ok(event) if event.kind.is_access() => return false,
            Ok(event) if !event.need_rescan() => event.paths,
            // Events were lost.
            _ => self.roots.iter().cloned().collect(),
        };
        let mut any = false;
        for path in paths
            .iter()
            .filter(|path| self.roots.iter().any(|root| path.starts_with(root)))
        {
            if self.roots.contains(path) {
                // If it is gone, its parent will tell of its return.
                _ = self.watcher.watch(path, RecursiveMode::Recursive);
            }
            let from_here = self.files.range(path.clone()..);
            let before = from_here.take_while(|file| file.starts_with(path));
            for file in Vec::from_iter(before.cloned()) {
                self.files.remove(&file);
                self.changed.entry(file).or_insert(true);
                any = true;
            }
            for file in schemas_under(path) {
                self.files.insert(file.clone());
                self.changed.entry(file).or_insert(false);
                any = true;
            }
        }
        any
    }
}

fn schemas_under(path: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(path).follow_links(true).into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file() && is_schema(entry.path()));
    files.map(walkdir::DirEntry::into_path)
}
