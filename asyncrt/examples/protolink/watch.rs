//! `--watch`: builds, waits for a schema to change, tells the database, and builds again.

use std::convert::Infallible;
use std::thread;
use std::time::{Duration, Instant};

use asyncrt::query::{Database, Edit};
use asyncrt::{ErrorKind, Result, TaskGroup};

use crate::changes::Changes;
use crate::queries::{self, LISTING, PARSE, SEARCH, TEXT};
use crate::sources::Sources;
use crate::{Options, Outcome};

/// How many edits a removed file's results are kept for.
const KEPT_EDITS: u64 = 8;

/// Shows each build's outcome to `finish`, and then a line about the build to `status`.
pub fn run(
    options: &Options,
    finish: impl Fn(Outcome<'_>) + Sync,
    status: impl Fn(String) + Sync,
) -> Result<Infallible> {
    let device = options.device()?;
    let database = Database::new(&device);
    let mut changes = Changes::new()?;
    // Watching comes before listing, so that no change falls between the two.
    let search = Sources::new(&options.include, &options.inputs)?.search;
    changes.watch(&search)?;
    database.edit(|edit| list(options, &mut changes, edit))?;
    status("watching for changes".into());

    let mut editing = Duration::ZERO;
    loop {
        let group = TaskGroup::new(&device);
        let build = || {
            let (start, before) = (Instant::now(), database.stats_of(&PARSE).runs);
            let built = database.read_in(&group, |db| {
                let outcome = queries::build(db)?;
                let took = editing + start.elapsed();
                finish(outcome);
                Ok::<_, asyncrt::Diagnostic>(took)
            });
            let parsed = database.stats_of(&PARSE).runs - before;
            status(match built {
                Ok(took) => format!(
                    "built in {:.2} ms, files parsed: {parsed}",
                    took.as_secs_f64() * 1e3
                ),
                Err(error) if error.kind() == ErrorKind::Cancelled => {
                    format!("cancelled by an edit, files parsed: {parsed}")
                }
                Err(error) => format!("the build failed: {error}"),
            });
        };
        thread::scope(|scope| {
            scope.spawn(build);
            changes.wait();
            group.cancel();
        });

        let batch = changes.settle();
        let start = Instant::now();
        database.edit(|edit| {
            (batch.names.iter()).for_each(|name| edit.invalidate(&TEXT, name));
            if batch.added_or_removed {
                edit.collect(KEPT_EDITS);
                list(options, &mut changes, edit)?;
            }
            Ok::<_, asyncrt::Diagnostic>(())
        })?;
        editing = start.elapsed();
    }
}

/// Finds the input files, as a new run would.
fn list(options: &Options, changes: &mut Changes, edit: &mut Edit<'_>) -> Result<()> {
    match Sources::new(&options.include, &options.inputs) {
        Ok(sources) => {
            changes.watch(&sources.search)?;
            edit.set(&LISTING, (), sources.inputs().collect());
            edit.set(&SEARCH, (), sources.search);
        }
        // An include directory is gone, and may come back.
        Err(error) => edit.set(&LISTING, (), vec![Err(error)]),
    }
    Ok(())
}
