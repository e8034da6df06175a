//! Random programs under random edits, cancellations and collections, against a plain evaluator.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` choose more programs, or others.

mod engine;
mod language;
mod plain;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use asyncrt::query::{Database, Db};
use asyncrt::{DeviceRef, ErrorKind, Result, TaskGroup};
use asyncrt_tests::{pool, seeded, single_threaded, watchdog};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use engine::{INPUT, Run, Source, WORLD, World, query};
use language::{FUNCTIONS, INPUTS, Kind, Program, program};
use plain::{Answer, Plain};

#[derive(Clone, Debug)]
struct Round {
    inputs: BTreeMap<u8, Option<u8>>,
    invalidate: Option<u8>,
    collect: Option<u64>,
    /// Each is a read of its own, and all run at once.
    reads: Vec<u8>,
    /// The first read is cancelled after this many `get`s.
    cancel_after: Option<u8>,
    /// Whether the next edit comes without waiting for the reads.
    interrupt: bool,
}

fn round() -> impl Strategy<Value = Round> {
    use prop::{collection, option};
    (
        collection::btree_map(0..INPUTS, option::weighted(0.8, 0..3u8), 0..3),
        option::weighted(0.2, 0..FUNCTIONS),
        option::weighted(0.15, 0..3u64),
        collection::vec(prop_oneof![0..3u8, 0..FUNCTIONS], 1..4),
        option::weighted(0.25, 0..12u8),
        prop::bool::weighted(0.15),
    )
        .prop_map(
            |(inputs, invalidate, collect, reads, cancel_after, interrupt)| Round {
                inputs,
                invalidate,
                collect,
                reads,
                cancel_after,
                interrupt,
            },
        )
}

/// What each function's last run read, and how often each source has changed.
#[derive(Default)]
struct Ledger {
    versions: BTreeMap<Source, usize>,
    reads: BTreeMap<u8, Vec<(Source, usize)>>,
    results: BTreeMap<u8, Option<Answer>>,
}

impl Ledger {
    fn version(&self, source: Source) -> usize {
        self.versions.get(&source).copied().unwrap_or(0)
    }

    fn change(&mut self, source: Source) {
        *self.versions.entry(source).or_default() += 1;
    }

    /// Takes in the runs between two edits of a program with no cycles. Each needs a reason.
    fn justify(&mut self, runs: &[Run]) {
        let finished = || runs.iter().filter(|run| !run.cancelled);
        for run in finished() {
            let is_same = self
                .results
                .insert(run.function, run.result.clone())
                .as_ref()
                == Some(&run.result);
            if !is_same
                || run.result.is_none()
                || matches!(Kind::of(run.function), Kind::KeepOne | Kind::Uncompared)
            {
                self.change(Source::Function(run.function));
            }
        }
        for run in runs
            .iter()
            .filter(|run| Kind::of(run.function) != Kind::KeepOne)
        {
            let is_valid = |reads: &Vec<_>| {
                reads
                    .iter()
                    .all(|&(source, version)| self.version(source) == version)
            };
            assert!(
                !self.reads.get(&run.function).is_some_and(is_valid),
                "{run:?} was needless"
            );
        }
        for run in finished() {
            let reads = run
                .reads
                .iter()
                .map(|&source| (source, self.version(source)));
            self.reads.insert(run.function, reads.collect());
        }
    }
}

fn ask(db: &Db<'_>, function: u8) -> Result<(Answer, Vec<String>)> {
    let answer = match db.get(query(function), &function) {
        Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
        result => result.copied().map_err(|error| error.to_string()),
    };
    let reports = db.reports(query(function), &function)?;
    Ok((answer, reports.iter().map(ToString::to_string).collect()))
}

struct Story {
    database: Database,
    world: Arc<World>,
    inputs: BTreeMap<u8, u8>,
    ledger: Ledger,
}

impl Story {
    fn edit(&mut self, round: &Round) {
        self.database.edit(|edit| {
            for (&input, &value) in &round.inputs {
                let old = match value {
                    Some(value) => {
                        edit.set(&INPUT, input, value);
                        self.inputs.insert(input, value)
                    }
                    None => {
                        edit.remove(&INPUT, &input);
                        self.inputs.remove(&input)
                    }
                };
                if old != value {
                    self.ledger.change(Source::Input(input));
                }
            }
            if let Some(function) = round.invalidate {
                edit.invalidate(query(function), &function);
                self.ledger.reads.remove(&function);
            }
            if let Some(edits) = round.collect {
                edit.collect(edits);
                self.ledger = Ledger::default();
            }
        });
    }

    fn read(&mut self, round: &Round) {
        let (database, device) = (&self.database, self.database.device());
        let group = TaskGroup::new(device);
        *self.world.fuse.lock().unwrap() = round.cancel_after.map(|gets| (group.clone(), gets));
        let reads = round
            .reads
            .iter()
            .enumerate()
            .map(|(index, &function)| match index {
                0 => database.spawn_read_in(&group, move |db| ask(db, function)),
                _ => database.spawn_read(move |db| ask(db, function)),
            });
        let reads: Vec<_> = reads.collect();
        let plain = Plain::new(&self.world.program, &self.inputs);
        let expected = |function| (plain.answer(function), plain.reports(function));
        if round.interrupt {
            std::thread::yield_now();
            database.edit(|_| ());
        } else {
            let last = round.reads[round.reads.len() - 1];
            assert_eq!(database.read(|db| ask(db, last)).unwrap(), expected(last));
        }
        for (index, (read, &function)) in reads.iter().zip(&round.reads).enumerate() {
            let expected = expected(function);
            match device.wait(read) {
                Ok(answer) => assert_eq!(*answer, expected, "function {function}"),
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::Cancelled, "{error:?}");
                    assert!(
                        round.interrupt || (index == 0 && group.is_cancelled()),
                        "{error:?}"
                    );
                }
            }
        }

        let runs = std::mem::take(&mut *self.world.runs.lock().unwrap());
        let mut finished = BTreeSet::new();
        for run in runs.iter().filter(|run| !run.cancelled) {
            let was_evicted = round.interrupt && Kind::of(run.function) == Kind::KeepOne;
            assert!(
                finished.insert(run.function) || was_evicted,
                "{run:?} ran twice"
            );
        }
        if !self.world.program.may_cycle {
            let may_cancel = round.interrupt || group.is_cancelled();
            assert!(
                runs.iter()
                    .all(|run| plain.has_run(run.function) && (may_cancel || !run.cancelled)),
                "{runs:?}"
            );
            self.ledger.justify(&runs);
        }
    }
}

fn tell(device: DeviceRef, program: Program, rounds: &[Round]) {
    let (database, world) = (Database::new(device), World::new(program));
    database.edit(|edit| edit.set(&WORLD, (), world.clone()));
    let mut story = Story {
        database,
        world,
        inputs: BTreeMap::new(),
        ledger: Ledger::default(),
    };
    for round in rounds {
        story.edit(round);
        story.read(round);
    }
}

/// Gives `test` a seed, a program and its rounds.
fn check(seed: u64, test: impl Fn(u64, Program, &[Round]) + Send + 'static) {
    watchdog(move || {
        let defaults = Config::default();
        let is_set = |name| std::env::var_os(name).is_some();
        let mut runner = TestRunner::new(Config {
            cases: if is_set("PROPTEST_CASES") {
                defaults.cases
            } else {
                100
            },
            rng_seed: if is_set("PROPTEST_RNG_SEED") {
                defaults.rng_seed
            } else {
                RngSeed::Fixed(seed)
            },
            failure_persistence: None,
            max_shrink_iters: 500,
            ..defaults
        });
        let cases = (
            any::<u64>(),
            program(),
            prop::collection::vec(round(), 1..10),
        );
        let outcome = runner.run(&cases, |(seed, program, rounds)| {
            test(seed, program, &rounds);
            Ok(())
        });
        outcome.unwrap();
    });
}

#[test]
fn programs_agree_on_one_thread() {
    let device = single_threaded();
    check(1, move |_, program, rounds| {
        tell(device.handle(), program, rounds)
    });
}

#[test]
fn programs_agree_on_pools() {
    let devices = [1, 2, 4, 64].map(pool);
    check(2, move |seed, program, rounds| {
        tell(devices[seed as usize % 4].handle(), program, rounds)
    });
}

#[test]
fn programs_agree_on_seeded_devices() {
    check(3, |seed, program, rounds| {
        tell(seeded(seed).handle(), program, rounds)
    });
}
