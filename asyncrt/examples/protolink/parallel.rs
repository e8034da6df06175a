//! The build as three memoised queries. Each runs once per file, whoever asks first, and awaiting
//! one suspends the asker without blocking its thread.
//!
//! | Query | Awaits |
//! |---|---|
//! | `parse(file)` | nothing |
//! | `depth(file)` | `parse(file)`, then `depth` of each import |
//! | `link(file)` | `parse` of the file and of all it can see, then `depth(file)` |

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use asyncrt::{
    AsyncValueRef, Available, Diagnostic, DiagnosticSink, ErrorKind, Memo, Result, TaskGroup,
};

use crate::clashes::Packages;
use crate::link::{self, Linked, Linker};
use crate::schema::Schema;
use crate::sources::Sources;
use crate::{Options, Outcome};

struct Build {
    sources: Sources,
    parsed: Memo<String, Schema>,
    depths: Memo<String, usize>,
    linked: Memo<String, Linked>,
    /// Those that have been linked.
    files: Mutex<Vec<Available<Schema>>>,
    /// Every query joins this group, so that they can be counted, waited for and cancelled.
    group: TaskGroup,
    /// Sorts and deduplicates, so the output does not show which thread got there first.
    errors: DiagnosticSink,
    fail_fast: bool,
}

impl Build {
    fn parse(self: &Arc<Self>, name: &str) -> AsyncValueRef<Schema> {
        self.parsed.get_or_spawn_in(&self.group, name, || {
            let (build, name) = (self.clone(), name.to_owned());
            async move { build.sources.load(&name) }
        })
    }

    /// The number of files in the longest import chain from this one.
    ///
    /// On an import cycle these queries await each other, which the memo ends with a
    /// `Cycle` error. Each awaits one import at a time, in source order, so the same cycles are
    /// found on any schedule, even where cycles overlap.
    fn depth(self: &Arc<Self>, name: &str) -> AsyncValueRef<usize> {
        self.depths.get_or_spawn_in(&self.group, name, || {
            let (build, file) = (self.clone(), self.parse(name));
            async move {
                let mut deepest = 0;
                for import in &file.await?.imports {
                    // Go on past a bad import: a later one may close a cycle of its own.
                    if let Ok(depth) = build.depth(&import.name).await {
                        deepest = deepest.max(*depth);
                    }
                }
                Ok(deepest + 1)
            }
        })
    }

    fn link(self: &Arc<Self>, name: &str) -> AsyncValueRef<Linked> {
        self.linked.get_or_spawn_in(&self.group, name, || {
            self.clone().link_file(self.parse(name))
        })
    }

    async fn link_file(self: Arc<Self>, file: AsyncValueRef<Schema>) -> Result<Linked> {
        let file = file.await?;
        // Start every import before awaiting any, so that they are parsed side by side.
        for import in &file.imports {
            let _ = self.link(&import.name);
        }

        let mut linker = Linker::new(&file);
        while let Some(name) = linker.wanted() {
            let found = self.parse(name).await;
            linker.add(found.map(|found| found.interface.clone()));
        }
        let mut linked = linker.link(|error| self.report(error));
        self.files.lock().unwrap().push(file.clone());

        match self.depth(file.name()).await {
            Ok(depth) => linked.depth = *depth,
            Err(error) => {
                if let Some((first, cycle)) = link::cycle_to_report(file.name(), &error) {
                    let first = self.parse(first).await?;
                    self.report(link::cycle_error(&first, &cycle));
                }
            }
        }
        Ok(linked)
    }

    fn report(&self, error: Diagnostic) {
        if error.kind() != ErrorKind::Cancelled {
            self.errors.push(error);
            if self.fail_fast {
                self.group.cancel();
            }
        }
    }
}

pub fn build<T>(
    sources: Sources,
    options: &Options,
    progress: impl Fn(usize, usize),
    finish: impl FnOnce(Outcome<'_>) -> T,
) -> Result<T> {
    let device = options.device()?;
    #[cfg(feature = "profile")]
    let trace = (options.trace.as_ref()).map(|path| (path, device.record()));

    let build = Arc::new(Build {
        sources,
        parsed: Memo::new(&device, "parse"),
        depths: Memo::new(&device, "depth"),
        linked: Memo::new(&device, "link"),
        files: Mutex::default(),
        group: TaskGroup::new(&device),
        errors: DiagnosticSink::new(),
        fail_fast: options.fail_fast,
    });

    // The workers start on the first files while this thread is still listing the rest.
    let mut inputs = BTreeMap::new();
    for input in build.sources.inputs() {
        match input {
            Ok(name) => drop(inputs.insert(name.clone(), build.link(&name))),
            Err(error) => build.report(error),
        }
    }

    let drained = build.group.drained();
    while let Err(error) = device.wait_timeout(&drained, Duration::from_millis(100)) {
        if error.kind() != ErrorKind::TimedOut {
            return Err(error);
        }
        let queries = build.group.progress();
        progress(queries.done, queries.total);
    }

    let files = std::mem::take(&mut *build.files.lock().unwrap());
    let packages = Packages::new(files.iter().map(|file| &*file.interface));
    let clashes = device.parallel_map(&packages.each(), |package| packages.clashes(package));
    for clash in clashes.iter().flatten() {
        build.report(clash.error(device.wait(&build.parse(&clash.file.name))?));
    }

    #[cfg(feature = "profile")]
    if let Some((path, recorder)) = trace {
        let profile = recorder.finish();
        let mut json = Vec::new();
        profile.write_chrome_trace(&mut json)?;
        std::fs::write(path, json).map_err(|error| crate::sources::path_error(path, error))?;
        eprintln!("{}", profile.report());
    }

    let inputs = (inputs.values())
        .filter_map(|input| device.wait(input).map_err(|error| build.report(error)).ok())
        .collect();
    Ok(finish(Outcome {
        inputs,
        files_parsed: build.parsed.len(),
        errors: build.errors.take(),
    }))
}
