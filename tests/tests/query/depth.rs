//! Chains that no stack would hold.

use asyncrt::query::{Database, Db, Input};
use asyncrt::{ErrorKind, Result};
use asyncrt_tests::{DEEP, on_small_stack, pool, single_threaded};

static BASE: Input<(), u32> = Input::new("base");

#[asyncrt::query]
fn chain(db: &Db, n: u32) -> Result<u32> {
    match n {
        0 => Ok(db.input(&BASE, &()).map_or(0, |base| base / 2)),
        _ => Ok(chain(db, n - 1)? + 1),
    }
}

fn compute_check_and_drop(database: Database, length: u32) {
    let top = || database.read(|db| chain(db, length).copied()).unwrap();
    assert_eq!(top(), length);
    database.edit(|edit| edit.set(&BASE, (), 1));
    assert_eq!(top(), length);
    let stats = database.stats_of(&CHAIN);
    assert_eq!(
        (stats.runs, stats.reuses),
        (u64::from(length) + 2, length.into())
    );
}

#[test]
fn a_long_chain_needs_no_stack_of_the_callers() {
    on_small_stack(|| compute_check_and_drop(Database::new(&single_threaded()), DEEP / 5));
}

#[test]
#[ignore = "takes gigabytes of stack without optimisation"]
fn a_million_deep_with_the_limit_raised() {
    on_small_stack(|| {
        let device = single_threaded();
        compute_check_and_drop(
            Database::builder(&device).max_depth(2_000_000).build(),
            DEEP,
        );
    });
}

#[asyncrt::query]
fn forever(db: &Db, n: u64) -> u64 {
    let branches = [n.wrapping_mul(2), n.wrapping_mul(2) + 1]
        .map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 1);
    db.map(&branches, |db, &n| forever(db, n).copied().unwrap_or(0))
        .len() as u64
}

#[test]
fn branching_recursion_without_end_is_a_limit_even_if_it_is_swallowed() {
    on_small_stack(|| {
        for device in [single_threaded(), pool(4)] {
            let database = Database::builder(&device).max_depth(2_000).build();
            let ask = || database.read(|db| forever(db, 1).copied()).unwrap_err();
            let error = ask();
            assert_eq!(error.kind(), ErrorKind::Limit);
            assert!(error.message().starts_with("forever("), "{error}");
            let runs = database.stats_of(&FOREVER).runs;
            assert_eq!(ask().message(), error.message());
            assert!(
                database.stats_of(&FOREVER).runs >= runs + 2_000,
                "it is not remembered"
            );
        }
    });
}

#[asyncrt::query(on_cycle = |_, cycle| cycle.message().len())]
fn around(db: &Db, n: u32) -> Result<usize> {
    around(db, (n + 1) % 20_000).copied()
}

#[test]
fn a_long_cycle_needs_no_stack_either() {
    on_small_stack(|| {
        let device = single_threaded();
        let text: usize = (0..20_000).map(|n| format!("around({n}) -> ").len()).sum();
        let length = Database::new(&device).read(|db| around(db, 5).copied());
        assert_eq!(length.unwrap(), "dependency cycle: around(0)".len() + text);
    });
}

#[cfg(all(
    target_os = "linux",
    target_pointer_width = "64",
    not(asyncrt_no_cache)
))]
#[test]
fn a_refused_stack_segment_is_a_limit_error_that_is_not_remembered() {
    #[asyncrt::query]
    fn ladder(db: &Db, n: u32, forks: bool) -> Result<u32> {
        let below = |db: &Db<'_>| ladder(db, n - 1, forks).copied();
        match (n, forks) {
            (0, _) => Ok(*db.input(&BASE, &()).unwrap()),
            (_, true) => db.join(below, |_| ()).0,
            (_, false) => below(db),
        }
    }

    asyncrt_tests::alone(|| {
        on_small_stack(|| {
            let device = single_threaded();
            let (checked, empty) = (Database::new(&device), Database::new(&device));
            let top =
                |database: &Database, forks| database.read(|db| ladder(db, 2_000, forks).copied());
            let set = |base| [&checked, &empty].map(|it| it.edit(|edit| edit.set(&BASE, (), base)));
            set(1);
            assert_eq!(
                [false, true].map(|forks| top(&checked, forks).unwrap()),
                [1, 1]
            );
            set(2);

            asyncrt_tests::usage::limit_address_space_growth(3 << 20);
            let cases = [
                (&checked, false),
                (&checked, true),
                (&empty, false),
                (&empty, true),
            ];
            let refused = cases.map(|(database, forks)| top(database, forks));
            asyncrt_tests::usage::limit_address_space_growth(1 << 30);

            assert_eq!(
                refused.map(asyncrt_tests::error_kind),
                [ErrorKind::Limit; 4]
            );
            assert_eq!(
                cases.map(|(database, forks)| top(database, forks).unwrap()),
                [2; 4]
            );
        });
    });
}

#[test]
fn deep_forks_in_one_query_are_checked_in_linear_time() {
    use crate::common::{Sheet, cell, number};
    fn fold(db: &asyncrt::query::Db<'_>, depth: u32) -> asyncrt::Result<i64> {
        if depth == 0 {
            return cell(db, "parity");
        }
        let (one, rest) = db.join(|db| number(db, "one"), |db| fold(db, depth - 1));
        Ok(one? + rest?)
    }
    asyncrt_tests::watchdog(|| {
        let (device, depth) = (asyncrt_tests::single_threaded(), asyncrt_tests::DEEP / 10);
        let sheet = Sheet::new(&device);
        sheet.set("one", 1);
        sheet.define("parity", |db| Ok(number(db, "x")? % 2));
        sheet.define("sum", move |db| fold(db, depth));
        for (x, ran) in [(0, "parity sum"), (2, "parity"), (3, "parity sum")] {
            sheet.set("x", x);
            assert_eq!(sheet.get("sum").unwrap(), i64::from(depth) + x % 2);
            assert_eq!(sheet.ran(), ran);
        }
    });
}
