//! The server's incremental queries: a project whose files are replaced, one by one, by new ones.

use asyncrt::query::{Database, Db, Input};
use asyncrt::{DeviceRef, ErrorKind, Result, TaskGroup, query};

const FILES: u64 = 64;

/// The files are the next [`FILES`] numbers from this one.
static OLDEST: Input<(), u64> = Input::new("oldest");
static TEXT: Input<u64, String> = Input::new("text");

#[query(keep_at_most = 16)]
fn parse(db: &Db, file: u64) -> Result<u64> {
    let text = db.input(&TEXT, &file).ok_or("no such file")?;
    Ok(text.parse().expect("the text is a number"))
}

/// The sum of this file and all older ones. The oldest reports that it has none before it.
#[query]
fn running_sum(db: &Db, file: u64) -> Result<u64> {
    let own = *parse(db, file)?;
    let older = running_sum(db, file - 1).unwrap_or_else(|error| {
        db.report(error);
        &0
    });
    Ok(own + older)
}

#[query]
fn total(db: &Db, oldest: u64) -> Result<u64> {
    let files = Vec::from_iter(oldest..oldest + FILES);
    let sums = db.map(&files, |db, &file| running_sum(db, file).copied());
    sums.into_iter().sum()
}

pub struct Project(Database);

impl Project {
    pub fn new(device: DeviceRef) -> Self {
        let database = Database::new(device);
        database.edit(|edit| {
            edit.set(&OLDEST, (), 1);
            (1..=FILES).for_each(|file| edit.set(&TEXT, file, file.to_string()));
        });
        Self(database)
    }

    pub fn edit(&self) {
        self.0.edit(|edit| {
            let oldest = *edit.get(&OLDEST, &()).expect("it is always set");
            edit.remove(&TEXT, &oldest);
            edit.set(&TEXT, oldest + FILES, (oldest + FILES).to_string());
            edit.set(&OLDEST, (), oldest + 1);
            edit.collect(4);
        });
    }

    /// Only an edit or `group` may stop a read, and then the read itself knows.
    pub fn read(&self, group: &TaskGroup) {
        self.0.read_in(group, |db| {
            let oldest = *db.input(&OLDEST, &()).expect("it is always set");
            let sums = (oldest..oldest + FILES).map(|file| (oldest..=file).sum::<u64>());
            let answer =
                total(db, oldest).and_then(|&sum| Ok((sum, db.reports(&TOTAL, &oldest)?.len())));
            match answer {
                Ok(answer) => assert_eq!(answer, (sums.sum(), 1), "the total from {oldest}"),
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::Cancelled, "{error}");
                    assert!(db.check_cancelled().is_err(), "a live read was cancelled");
                }
            }
        });
    }
}
