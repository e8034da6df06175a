//! The build as incremental queries, for `--watch`. After an edit only what it touches runs again.
//!
//! The small queries stop an edit from spreading. A new comment changes a file's `text`, so the file
//! is parsed and linked again. But its `interface` and `imports` come out equal, and other files read
//! only those.

use std::collections::BTreeSet;
use std::sync::Arc;

use asyncrt::query::{Db, Input};
use asyncrt::{Result, query};

use crate::Outcome;
use crate::clashes::Packages;
use crate::link::{self, Linked, Linker};
use crate::schema::{Interface, Schema};
use crate::sources::{self, Search};

pub static SEARCH: Input<(), Search> = Input::new("search");
pub static LISTING: Input<(), Vec<Result<String>>> = Input::uncompared("listing");

/// It reads the disk, so whoever sees the file change must invalidate it.
#[query]
pub fn text(db: &Db, name: &str) -> Result<Option<String>> {
    db.input(&SEARCH, &()).ok_or("no search path")?.read(name)
}

#[query(uncompared)]
pub fn parse(db: &Db, name: &str) -> Result<Schema> {
    sources::parse(name, text(db, name)?.as_deref())
}

#[query]
fn interface(db: &Db, name: &str) -> Result<Arc<Interface>> {
    Ok(parse(db, name)?.interface.clone())
}

#[query]
fn imports(db: &Db, name: &str) -> Result<Vec<String>> {
    Ok((parse(db, name)?.imports.iter().map(|it| it.name.clone())).collect())
}

/// The number of files in the longest import chain from this one, or a `Cycle` error.
#[query]
fn depth(db: &Db, name: &str) -> Result<usize> {
    let depths = imports(db, name)?.iter().flat_map(|it| depth(db, it));
    Ok(depths.max().unwrap_or(&0) + 1)
}

#[query]
fn linked(db: &Db, name: &str) -> Result<Linked> {
    let mut linker = Linker::new(parse(db, name)?);
    while let Some(name) = linker.wanted() {
        linker.add(interface(db, name).cloned());
    }
    let mut linked = linker.link(|error| db.report(error));
    match depth(db, name) {
        Ok(&depth) => linked.depth = depth,
        Err(error) => {
            if let Some((first, cycle)) = link::cycle_to_report(name, &error) {
                db.report(link::cycle_error(parse(db, first)?, &cycle));
            }
        }
    }
    Ok(linked)
}

/// The input files, each once.
#[query]
fn inputs(db: &Db) -> Result<Vec<String>> {
    let inputs = db.input(&LISTING, &()).ok_or("no listing")?.iter().cloned();
    let names = inputs.filter_map(|name| name.map_err(|error| db.report(error)).ok());
    Ok(BTreeSet::from_iter(names).into_iter().collect())
}

/// The inputs and all that they import.
#[query]
fn files(db: &Db) -> Result<Vec<String>> {
    let mut level = Vec::from_iter(inputs(db)?);
    let mut all = BTreeSet::from_iter(level.iter().copied());
    while !level.is_empty() {
        let imported = db.map(&level, |db, name| imports(db, name));
        level = (imported.into_iter().flatten().flatten())
            .filter(|name| all.insert(name))
            .collect();
    }
    Ok(all.into_iter().cloned().collect())
}

#[query]
fn clashes(db: &Db) -> Result<()> {
    let interfaces = files(db)?.iter().flat_map(|name| interface(db, name));
    let packages = Packages::new(interfaces.map(|it| &**it));
    let clashes = db.map(&packages.each(), |_, package| packages.clashes(package));
    for clash in clashes.iter().flatten() {
        db.report(clash.error(parse(db, &clash.file.name)?));
    }
    Ok(())
}

/// Its reports are the build's errors.
#[query]
fn check(db: &Db) -> Result<()> {
    db.map(files(db)?, |db, name| linked(db, name).is_ok());
    // Importers report a file that cannot be read, but an input may have none.
    for error in inputs(db)?.iter().filter_map(|name| text(db, name).err()) {
        db.report(error);
    }
    clashes(db).copied()
}

pub fn build<'db>(db: &Db<'db>) -> Result<Outcome<'db>> {
    check(db)?;
    let outcome = Outcome {
        inputs: inputs(db)?
            .iter()
            .flat_map(|name| linked(db, name))
            .collect(),
        files_parsed: files(db)?.len(),
        errors: db.reports(&CHECK, &())?,
    };
    db.check_cancelled().map(|()| outcome)
}
