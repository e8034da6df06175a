//! A spreadsheet whose cells are closures, so that a story can write its queries where it tells them.

use std::sync::Arc;

use asyncrt::query::{Database, Db, Input, Query};
use asyncrt::{DeviceRef, Result};
use asyncrt_tests::Log;

pub type Name = &'static str;
type Formula = Arc<dyn Fn(&Db<'_>) -> Result<i64> + Send + Sync>;

pub static NUMBER: Input<Name, i64> = Input::new("number");
static FORMULA: Input<Name, Formula> = Input::uncompared("formula");
static RUNS: Input<(), Log<Name>> = Input::uncompared("runs");

pub static CELL: Query<Name, i64> = Query::new("cell", evaluate);
/// The same cells, with each of a query's options.
pub static LENIENT: Query<Name, i64> = Query::new("lenient", evaluate).on_cycle(|_, _| -1);
pub static UNCOMPARED: Query<Name, i64> = Query::uncompared("uncompared", evaluate);
pub static LAST_TWO: Query<Name, i64> = Query::new("last_two", evaluate).keep_at_most(2);

fn evaluate(db: &Db<'_>, name: &Name) -> Result<i64> {
    db.input(&RUNS, &()).unwrap().push(name);
    db.input(&FORMULA, name).ok_or("no such cell")?(db)
}

pub fn cell(db: &Db<'_>, name: Name) -> Result<i64> {
    db.get(&CELL, &name).copied()
}

pub fn number(db: &Db<'_>, name: Name) -> Result<i64> {
    Ok(*db.input(&NUMBER, &name).ok_or("no such number")?)
}

pub fn sum(db: &Db<'_>, names: &[Name]) -> Result<i64> {
    db.map(names, |db, name| cell(db, name)).into_iter().sum()
}

#[derive(Clone)]
pub struct Sheet {
    pub database: Database,
    runs: Log<Name>,
}

impl Sheet {
    pub fn new(device: impl Into<DeviceRef>) -> Self {
        Self::of(Database::new(device))
    }

    pub fn of(database: Database) -> Self {
        let runs = Log::new();
        database.edit(|edit| edit.set(&RUNS, (), runs.clone()));
        Self { database, runs }
    }

    pub fn define(
        &self,
        name: Name,
        formula: impl Fn(&Db<'_>) -> Result<i64> + Send + Sync + 'static,
    ) {
        self.database
            .edit(|edit| edit.set(&FORMULA, name, Arc::new(formula)));
    }

    pub fn set(&self, name: Name, number: i64) {
        self.database.edit(|edit| edit.set(&NUMBER, name, number));
    }

    pub fn get(&self, name: Name) -> Result<i64> {
        self.database.read(|db| cell(db, name))
    }

    /// The value, or else the error's text.
    pub fn show(&self, name: Name) -> String {
        self.get(name)
            .map_or_else(|error| error.to_string(), |value| value.to_string())
    }

    pub fn reports(&self, name: Name) -> Vec<String> {
        let reports = self.database.read(|db| db.reports(&CELL, &name)).unwrap();
        reports.iter().map(ToString::to_string).collect()
    }

    /// The cells that have started since the last call, in alphabetical order.
    pub fn ran(&self) -> String {
        let mut names = self.runs.take();
        names.sort_unstable();
        names.join(" ")
    }

    /// Asks for a cell, and checks its value and what ran.
    #[track_caller]
    pub fn expect(&self, name: Name, shown: &str, ran: &str) {
        assert_eq!(
            (self.show(name).as_str(), self.ran().as_str()),
            (shown, ran)
        );
    }
}
