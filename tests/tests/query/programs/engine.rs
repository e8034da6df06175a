//! A random program as queries, which log their runs.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use asyncrt::query::{Db, Input, Query};
use asyncrt::{Diagnostic, ErrorKind, Result, TaskGroup};

use super::language::{Engine, Kind, Part, Program, Step, fallback};

pub static WORLD: Input<(), Arc<World>> = Input::uncompared("world");
pub static INPUT: Input<u8, u8> = Input::new("input");

static PLAIN: Query<u8, u8> = Query::new("plain", run);
static ON_CYCLE: Query<u8, u8> =
    Query::new("on_cycle", run).on_cycle(|&key, cycle| fallback(key, cycle.message()));
static KEEP_ONE: Query<u8, u8> = Query::new("keep_one", run).keep_at_most(1);
static UNCOMPARED: Query<u8, u8> = Query::uncompared("uncompared", run);

pub fn query(function: u8) -> &'static Query<u8, u8> {
    [&PLAIN, &ON_CYCLE, &KEEP_ONE, &UNCOMPARED][Kind::of(function) as usize]
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Input(u8),
    Function(u8),
}

#[derive(Debug, Default)]
pub struct Run {
    pub function: u8,
    pub reads: Vec<Source>,
    pub cancelled: bool,
    /// `None` for a panic.
    pub result: Option<Result<u8, String>>,
}

pub struct World {
    pub program: Program,
    pub runs: Mutex<Vec<Run>>,
    /// The group to cancel, and after how many more `get`s.
    pub fuse: Mutex<Option<(TaskGroup, u8)>>,
    gets: AtomicUsize,
}

impl World {
    pub fn new(program: Program) -> Arc<Self> {
        Arc::new(Self {
            program,
            runs: Mutex::default(),
            fuse: Mutex::default(),
            gets: AtomicUsize::new(0),
        })
    }

    fn before_get(&self) {
        match &mut *self.fuse.lock().unwrap() {
            Some((group, 0)) => group.cancel(),
            Some((_, left)) => *left -= 1,
            None => {}
        }
        // Runs are so short that another thread would seldom get a turn.
        if self.gets.fetch_add(1, Relaxed).is_multiple_of(3) {
            std::thread::yield_now();
        }
    }
}

/// Logs the run when it ends, which may be by a panic.
struct Logged<'a>(&'a World, Mutex<Run>);

impl Drop for Logged<'_> {
    fn drop(&mut self) {
        let run = std::mem::take(self.1.get_mut().unwrap());
        self.0.runs.lock().unwrap().push(run);
    }
}

fn run(db: &Db<'_>, &function: &u8) -> Result<u8> {
    let world = db.input(&WORLD, &()).unwrap();
    let log = Logged(
        world,
        Mutex::new(Run {
            function,
            ..Run::default()
        }),
    );
    let result = world.program.run(&Queries(db, &log), function);
    log.1.lock().unwrap().result = Some(result.clone().map_err(|error| error.to_string()));
    result
}

struct Queries<'a, 'db>(&'a Db<'db>, &'a Logged<'a>);

impl Engine for Queries<'_, '_> {
    fn input(&self, input: u8) -> Option<u8> {
        self.1.1.lock().unwrap().reads.push(Source::Input(input));
        self.0.input(&INPUT, &input).copied()
    }

    fn get(&self, function: u8) -> Result<u8> {
        let Self(db, Logged(world, run)) = self;
        world.before_get();
        let result = db.get(query(function), &function).copied();
        let mut run = run.lock().unwrap();
        run.reads.push(Source::Function(function));
        run.cancelled |= result
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::Cancelled);
        result
    }

    fn report(&self, report: Diagnostic) {
        self.0.report(report);
    }

    fn map(&self, parts: &[Vec<Step>], run: Part<'_>) -> Vec<Result<u8>> {
        let Self(db, log) = *self;
        db.map(parts, |db, part| run(&Queries(db, log), part))
    }

    fn join(&self, a: &[Step], b: &[Step], run: Part<'_>) -> Vec<Result<u8>> {
        let Self(db, log) = *self;
        let (a, b) = db.join(
            |db| run(&Queries(db, log), a),
            |db| run(&Queries(db, log), b),
        );
        vec![a, b]
    }
}
