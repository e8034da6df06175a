//! Running a model.

use std::backtrace::Backtrace;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::Once;
use std::{panic, process, thread};

use crate::{probes, threads};

// These are for the whole model, whose threads share one real thread.
thread_local! {
    static RUNS: Cell<u64> = const { Cell::new(0) };
    static EXPLORING: Cell<bool> = const { Cell::new(false) };
    static NOTES: RefCell<BTreeSet<&'static str>> = const { RefCell::new(BTreeSet::new()) };
}

/// Runs `model` in every order that loom can tell apart.
pub fn exhaustive(model: impl Fn() + Send + Sync + 'static) -> Outcomes {
    check(None, model)
}

/// Runs `model` in the orders that take a running thread off the CPU at most `preemptions` times.
/// `LOOM_MAX_PREEMPTIONS` overrides the number.
pub fn bounded(preemptions: usize, model: impl Fn() + Send + Sync + 'static) -> Outcomes {
    check(Some(preemptions), model)
}

/// Ends the set-up, which runs in one order only. A [`race`](crate::race) does this itself.
pub fn start_exploring() {
    if !EXPLORING.replace(true) {
        loom::explore();
    }
}

/// Starts the clean-up, which is checked but runs in one order only.
pub fn stop_exploring() {
    loom::skip_branch();
}

/// Records that this run had an outcome, for [`Outcomes::reaches`].
pub fn note(outcome: &'static str) {
    NOTES.with_borrow_mut(|notes| notes.insert(outcome));
}

/// All that a model's runs have [noted](note).
#[derive(Debug)]
pub struct Outcomes(BTreeSet<&'static str>);

impl Outcomes {
    /// Checks that the model had just these outcomes, and so did stage the race that it is for.
    #[track_caller]
    pub fn reaches<const N: usize>(self, outcomes: [&'static str; N]) {
        assert_eq!(self.0, BTreeSet::from(outcomes));
    }
}

fn check(preemptions: Option<usize>, model: impl Fn() + Send + Sync + 'static) -> Outcomes {
    exit_on_panic();
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = preemptions.map(|bound| builder.preemption_bound.unwrap_or(bound));
    builder.max_branches = 10_000;
    builder.expect_explicit_explore = true;
    builder.check(move || {
        RUNS.set(RUNS.get() + 1);
        EXPLORING.set(false);
        // The stack of loom's first thread is too small for an unoptimised build.
        threads::on_new_thread(&model, || ());
        probes::check_all_dropped();
    });
    println!("{} runs", RUNS.take());
    Outcomes(NOTES.take())
}

/// The library catches its tasks' panics, which would hide what loom finds inside one, and loom
/// cannot unwind through destructors that use atomics. So a panic in a model ends the process.
fn exit_on_panic() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let outside_a_model = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if RUNS.get() == 0 {
                return outside_a_model(panic);
            }
            let (thread, run, trace) = (thread::current(), RUNS.get(), Backtrace::capture());
            let model = thread.name().unwrap_or("a model");
            // Not `eprintln`, whose output the test harness would hold back.
            _ = writeln!(io::stderr(), "\n{model}, in run {run}, {panic}\n{trace}");
            process::exit(101);
        }));
    });
}
