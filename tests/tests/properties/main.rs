//! Random programs agree with a serial evaluation, and leak nothing. `PROPTEST_CASES` and
//! `PROPTEST_RNG_SEED` choose more programs, or others.
#![cfg(not(loom))]

use asyncrt::live_values;
use asyncrt_tests::program::Program;
use asyncrt_tests::{eventually, watchdog};
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::sync::{Mutex, PoisonError};

fn check(programs: impl Strategy<Value = Program>) {
    // The count of live values is the whole process's.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);

    let mut config = Config {
        failure_persistence: None,
        max_shrink_time: 30_000,
        ..Config::default()
    };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    let result = TestRunner::new(config).run(&programs, |program| {
        let before = live_values();
        watchdog(move || program.check(None));
        eventually("every value is freed", || live_values() <= before);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn programs_on_one_device() {
    check(Program::strategy(1));
}

#[test]
fn programs_across_devices() {
    check(Program::strategy(2..=4));
}
