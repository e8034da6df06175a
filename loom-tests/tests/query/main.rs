//! Loom models of the query engine. In a loom build all keys collide, a page has two slots, and an
//! index first grows at its second page.
//!
//! Most models use a closed device, on which nothing forks. A query's first key makes its table through std's
//! `OnceLock`, which loom cannot see, so each model asks for one before its race.

#![cfg(loom)]

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use asyncrt::internals::closed_device;
use asyncrt::query::internals::Directory;
use asyncrt::query::{Database, Db, Input, Query};
use asyncrt::{CpuDevice, Diagnostic, ErrorKind, Result, Task, WorkQueue};
use asyncrt_loom_tests::{
    Data, Latch, bounded, exhaustive, note, race, race3, start_exploring, stop_exploring,
};
use loom::thread;

static NUMBER: Input<(), u8> = Input::new("number");
static RUNS: Input<(), Arc<AtomicUsize>> = Input::uncompared("runs");

static SUM: Query<u8, Data> = Query::uncompared("sum", |db, key| {
    db.input(&RUNS, &()).unwrap().fetch_add(1, Relaxed);
    db.report(format!("from {key}"));
    Ok(Data::new(key + db.input(&NUMBER, &()).unwrap()))
});

fn sum(db: &Db<'_>, key: u8) -> Result<u8> {
    db.get(&SUM, &key).map(Data::get)
}

/// A database that has computed `sum(0)`, and the count of runs since.
fn database() -> (Database, Arc<AtomicUsize>) {
    let (database, runs) = (
        Database::new(closed_device()),
        Arc::new(AtomicUsize::new(0)),
    );
    database.edit(|edit| {
        edit.set(&NUMBER, (), 10);
        edit.set(&RUNS, (), runs.clone());
    });
    assert_eq!(database.read(|db| sum(db, 0)).unwrap(), 10);
    runs.store(0, Relaxed);
    (database, runs)
}

/// Both add the key, one claims it, and the other sees the value and the trace.
#[test]
fn query_two_threads_claim_a_new_key() {
    bounded(1, || {
        let (database, runs) = database();
        let ask = || {
            database.read(|db| {
                assert_eq!(sum(db, 1).unwrap(), 11);
                assert_eq!(db.reports(&SUM, &1).unwrap().len(), 1);
            });
        };
        race(ask, ask);
        stop_exploring();
        assert_eq!(runs.load(Relaxed), 1);
    });
}

/// The old value is replaced in place, while the other thread is about to read it.
#[test]
fn query_two_threads_claim_a_stale_key() {
    bounded(2, || {
        let (database, runs) = database();
        database.edit(|edit| edit.set(&NUMBER, (), 20));
        let ask = || assert_eq!(database.read(|db| sum(db, 0)).unwrap(), 20);
        race(ask, ask);
        stop_exploring();
        assert_eq!(runs.load(Relaxed), 1);
    });
}

static GIVES_UP: Query<u8, Data> = Query::uncompared("gives_up", |db, &key| {
    let tries = db.input(&TRIES, &()).unwrap();
    tries.set(tries.get() + 1);
    if key == 0 {
        Ok(Data::new(0))
    } else {
        Err(asyncrt::Diagnostic::cancelled())
    }
});
static TRIES: Input<(), Data> = Input::uncompared("tries");

/// A run that is not remembered leaves the state as it found it. The next claim must still come after it.
#[test]
fn query_a_claim_follows_one_that_was_given_up() {
    bounded(2, || {
        let database = Database::new(closed_device());
        database.edit(|edit| edit.set(&TRIES, (), Data::new(0)));
        let ask = |key| database.read(|db| db.get(&GIVES_UP, &key).is_ok());
        assert_eq!([ask(0), ask(1)], [true, false]);
        assert_eq!(race(|| ask(1), || ask(1)), (false, false));
        stop_exploring();
        assert_eq!(database.read(|db| db.input(&TRIES, &()).unwrap().get()), 4);
    });
}

/// One thread's new keys make the index grow. The other hits an old key, and then one of the new.
#[test]
fn query_a_hit_races_a_growing_table() {
    bounded(1, || {
        let (database, runs) = database();
        let ask = |keys: [u8; 2]| {
            let sums = database.read(|db| keys.map(|key| sum(db, key).unwrap()));
            assert_eq!(sums, keys.map(|key| 10 + key));
        };
        race(|| ask([1, 2]), || ask([0, 1]));
        stop_exploring();
        ask([1, 2]);
        assert_eq!(runs.load(Relaxed), 2);
    });
}

/// An insertion is either copied by the growth or made again after it.
#[test]
fn query_an_insertion_races_a_growing_table() {
    bounded(1, || {
        let (database, runs) = database();
        let ask = |key| assert_eq!(database.read(|db| sum(db, key)).unwrap(), 10 + key);
        race(|| [1, 2].map(ask), || [2, 1].map(ask));
        stop_exploring();
        _ = [0, 1, 2].map(ask);
        assert_eq!(runs.load(Relaxed), 2);
    });
}

static PAIR: Query<u8, Data> = Query::uncompared("pair", |db, &key| {
    if key > 0 {
        db.report(format!("from {key}"));
        _ = db.get(&PAIR, &(key ^ 1));
    }
    Ok(Data::new(0))
})
.on_cycle(|_, cycle| Data::new(cycle.cycle_keys::<u8>().sum()));

/// Whichever thread finds the cycle, both members get its result, and keep their reports.
#[test]
fn query_two_threads_close_a_cycle() {
    bounded(1, || {
        let database = Database::new(closed_device());
        database.read(|db| db.get(&PAIR, &0).map(drop)).unwrap();
        let ask = |key| {
            database.read(|db| {
                assert_eq!(db.get(&PAIR, &key).unwrap().get(), 5);
                assert_eq!(db.reports(&PAIR, &key).unwrap().len(), 2);
            });
        };
        race(|| ask(2), || ask(3));
        stop_exploring();
        assert_eq!(database.stats_of(&PAIR).runs, 3);
    });
}

/// A read sees the inputs from before the edit or from after it, or is cancelled.
#[test]
fn query_an_edit_races_a_read() {
    bounded(2, || {
        let (database, _) = database();
        let read = || database.read(|db| Ok::<_, asyncrt::Diagnostic>([sum(db, 0)?, sum(db, 1)?]));
        let edit = || {
            database.edit(|edit| {
                edit.set(&NUMBER, (), 20);
                edit.collect(0);
            });
        };
        match race(read, edit).0.map_err(|error| error.kind()) {
            Ok([10, 11]) => note("before"),
            Ok([20, 21]) => note("after"),
            Err(ErrorKind::Cancelled) => note("cancelled"),
            other => panic!("the read saw {other:?}"),
        }
        stop_exploring();
        assert_eq!(read().unwrap(), [20, 21]);
    })
    .reaches(["before", "after", "cancelled"]);
}

/// An edit must get through while one read is blocked on another.
#[test]
fn query_an_edit_races_two_reads_of_one_key() {
    bounded(1, || {
        let (database, _) = database();
        let read = || {
            let result = database.read(|db| sum(db, 1)).map_err(|error| error.kind());
            assert!(matches!(result, Ok(11 | 21) | Err(ErrorKind::Cancelled)));
        };
        race3(read, read, || {
            database.edit(|edit| edit.set(&NUMBER, (), 20))
        });
        stop_exploring();
        assert_eq!(database.read(|db| sum(db, 1)).unwrap(), 21);
    });
}

/// An old entry is found in either copy, and a new one comes with its word and what it stands for.
#[test]
fn query_a_lookup_races_a_growing_directory() {
    exhaustive(|| {
        let (directory, page) = (Directory::default(), Data::new(0));
        directory.set(0, 10);
        let add = || {
            page.set(1);
            directory.set(2, 12);
        };
        let look = || {
            assert_eq!(directory.get(0), Some(10));
            let found = directory.get(2);
            found.inspect(|&word| assert_eq!((word, page.get()), (12, 1)));
            note(if found.is_some() { "found" } else { "missed" });
        };
        race(add, look);
    })
    .reaches(["found", "missed"]);
}

/// The pointer is all that publishes an entry of a copy that the reader has already.
#[test]
fn query_a_lookup_races_a_new_entry() {
    exhaustive(|| {
        let (directory, page) = (Directory::default(), Data::new(0));
        directory.set(0, 10);
        let add = || {
            page.set(1);
            directory.set(1, 11);
        };
        race(add, || {
            directory
                .get(1)
                .inspect(|&word| assert_eq!((word, page.get()), (11, 1)))
        });
    });
}

/// If the reason for an alarm is missed, this never ends, and the model runs out of steps.
fn run_until_stopped(db: &Db<'_>) {
    while db.check_cancelled().is_ok() {
        thread::yield_now();
    }
}

#[test]
fn query_a_long_read_sees_the_edit_behind_the_alarm() {
    bounded(2, || {
        let (database, reading) = (Database::new(closed_device()), Latch::default());
        let edit = || {
            reading.wait();
            database.edit(|_| ());
        };
        let read = || {
            database.read(|db| {
                reading.open();
                run_until_stopped(db);
            });
        };
        race(edit, read);
    });
}

fn spawn<R: Send + 'static>(body: impl FnOnce() -> R + Send + 'static) -> thread::JoinHandle<R> {
    let builder = thread::Builder::new().stack_size(1 << 16);
    builder.spawn(body).unwrap()
}

/// A host that starts each task at once, on a thread of its own.
struct Eager;

impl WorkQueue for Eager {
    fn add_task(&self, task: Task) {
        spawn(|| task.run());
    }

    fn parallelism(&self) -> usize {
        2
    }
}

static ITSELF: Input<(), Database> = Input::uncompared("itself");
static FAILS: Query<(), ()> = Query::new("fails", |_, ()| Err(Diagnostic::cancelled()));

/// Its first half fails while its second, which has been stolen, is running.
static FORKS: Query<bool, ()> = Query::new("forks", |db, &is_explored| {
    if is_explored {
        // Another read raises the alarm, so that the second half has a reason to look early.
        let database = db.input(&ITSELF, &()).unwrap().clone();
        let other = move || database.read(|db| db.get(&FORKS, &false).is_err());
        assert!(spawn(other).join().unwrap());
    }
    let stolen = Latch::default();
    let first = |db: &Db<'_>| {
        stolen.wait();
        _ = db.get(&FAILS, &());
    };
    let second = |db: &Db<'_>| {
        if is_explored {
            start_exploring();
        }
        stolen.open();
        run_until_stopped(db);
        if is_explored {
            stop_exploring();
        }
    };
    db.join(first, second);
    Ok(())
});

/// A half that sees the count of doomed parts go up also sees that it is the one.
#[test]
fn query_a_stolen_half_stops_when_the_first_has_failed() {
    bounded(1, || {
        let device = CpuDevice::builder().work_queue(Eager).build().unwrap();
        let database = Database::new(&device);
        database.edit(|edit| edit.set(&ITSELF, (), database.clone()));
        let error = database.read(|db| db.get(&FORKS, &true).unwrap_err());
        assert_eq!(error.kind(), ErrorKind::Cancelled);
        database.edit(|edit| edit.remove(&ITSELF, &()));
    });
}
