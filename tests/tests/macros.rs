//! `#[dataflow]`, `#[main]`, `#[test]` and `match_type!`.
#![cfg(not(loom))]
// Generated code must not set off lints in its users' crates.
#![deny(warnings)]

use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use asyncrt::{AnyAsyncValueRef, AsyncValueRef, DeviceRef, ErrorKind, Result};
use asyncrt::{dataflow, match_type};
use asyncrt_tests::{DropToken, Drops, error_kind, panic_message, watchdog};

#[test]
fn misuse_is_one_clear_error() {
    trybuild::TestCases::new().compile_fail("tests/ui/macros/*.rs");
}

fn ready<T: Send + Sync + 'static>(device: DeviceRef, value: T) -> AsyncValueRef<T> {
    AsyncValueRef::create_ready(device, value)
}

#[dataflow]
fn area(&(width, height): &(f64, f64), scale: &f64, mut label: String) -> Result<f64> {
    if *scale < 0.0 {
        label += " is inside out";
        return Err(label.into());
    }
    assert!(scale.is_finite(), "an endless scale");
    Ok(width * height * scale)
}

#[asyncrt::test(seeds = 10)]
fn dataflow_waits_for_its_inputs(device: DeviceRef) -> Result<()> {
    let scale = AsyncValueRef::allocate(device);
    let result = area(&device.spawn(|| (3.0, 4.0)), &scale, "door".into());
    assert!(!result.is_ready());
    scale.emplace(0.5);
    assert_eq!(*device.wait(&result)?, 6.0);
    Ok(())
}

#[asyncrt::test(seeds = 2)]
fn dataflow_turns_failures_into_errors(device: DeviceRef) {
    let sides = ready(device, (1.0, 1.0));
    let error = |scale| {
        device
            .wait_owned(area(&sides, &scale, "door".into()))
            .unwrap_err()
    };
    assert_eq!(error(ready(device, -1.0)).message(), "door is inside out");
    assert_eq!(
        error(ready(device, f64::INFINITY)).kind(),
        ErrorKind::Panicked
    );
    assert_eq!(
        error(AsyncValueRef::create_error(device, "no scale")).message(),
        "no scale"
    );
}

#[asyncrt::test]
fn dataflow_takes_other_results(device: DeviceRef) {
    #[dataflow]
    fn read(_: &u8) -> std::io::Result<u8> {
        Err(std::io::Error::other("gone"))?
    }
    #[dataflow]
    fn check(n: &u8) -> std::result::Result<u8, &'static str> {
        n.checked_sub(1).ok_or("zero")
    }
    let error = device.wait_owned(read(&ready(device, 0))).unwrap_err();
    assert!(error.downcast_ref::<std::io::Error>().is_some());
    assert_eq!(device.wait_owned(check(&ready(device, 1))).unwrap(), 0);
    assert_eq!(
        error_kind(device.wait_owned(check(&ready(device, 0)))),
        ErrorKind::Failed
    );
}

#[asyncrt::test]
fn dataflow_runs_on_the_first_inputs_device(device: DeviceRef) -> Result<()> {
    #[dataflow]
    fn place(_tag: u8, _first: &(), _second: &()) -> Option<DeviceRef> {
        DeviceRef::current()
    }
    let other = asyncrt_tests::pool(1);
    let result = place(0, &ready(other.handle(), ()), &ready(device, ()));
    assert_eq!(*device.wait(&result)?, Some(other.handle()));
    Ok(())
}

#[asyncrt::test(seeds = 2)]
fn dataflow_keeps_unused_captures_until_it_runs(device: DeviceRef) -> Result<()> {
    #[dataflow]
    fn hold(_: &(), _unused: DropToken, _: DropToken, (_part, _): (u8, DropToken)) {}
    let (drops, start) = (Drops::new(), AsyncValueRef::allocate(device));
    let done = hold(&start, drops.token(), drops.token(), (0, drops.token()));
    assert_eq!(drops.count(), 0);
    start.emplace(());
    device.wait(&done)?;
    assert_eq!(drops.count(), 3);
    Ok(())
}

#[asyncrt::test]
fn dataflow_may_be_generic(device: DeviceRef) -> Result<()> {
    #[dataflow]
    fn apply<T, U, const N: usize>(items: &[T; N], f: impl Fn(&T) -> U) -> Vec<U>
    where
        T: Copy,
    {
        items.iter().map(f).collect()
    }
    #[dataflow]
    fn show(value: &impl Display, unit: &'static str) -> String {
        format!("{value} {unit}")
    }
    #[dataflow]
    fn size<T>(count: &usize) -> usize {
        count * size_of::<T>()
    }
    struct Boxed<T>(T);
    impl<T: Clone> Boxed<T> {
        #[dataflow]
        fn open(this: &Self) -> T {
            this.0.clone()
        }
    }
    assert_eq!(
        device.wait_owned(apply(&ready(device, [1, 2]), |n| n * 2))?,
        [2, 4]
    );
    assert_eq!(device.wait_owned(show(&ready(device, 3), "kg"))?, "3 kg");
    assert_eq!(device.wait_owned(size::<u32>(&ready(device, 3)))?, 12);
    assert_eq!(
        device.wait_owned(Boxed::open(&ready(device, Boxed('x'))))?,
        'x'
    );
    Ok(())
}

#[asyncrt::test]
fn dataflow_takes_many_inputs_and_comes_from_macros(device: DeviceRef) -> Result<()> {
    macro_rules! digits {
        ($input:ty, $output:ty, $($name:ident)*) => {
            #[dataflow]
            #[allow(clippy::too_many_arguments)]
            fn digits($($name: $input),*) -> $output {
                Ok([$($name),*].map(u8::to_string).concat())
            }
        };
    }
    digits!(&u8, Result<String>, a b c d e f g h i);
    let [a, b, c, d, e, f, g, h, i] = &std::array::from_fn(|n| ready(device, n as u8));
    assert_eq!(
        device.wait_owned(digits(a, b, c, d, e, f, g, h, i))?,
        "012345678"
    );
    Ok(())
}

#[asyncrt::test]
fn match_type_picks_the_first_arm_that_fits(device: DeviceRef) {
    fn describe(value: &AnyAsyncValueRef) -> &str {
        match_type!(value, {
            n: i32 if *n < 0 => "negative",
            _: i32 => { "number" }
            None: Option<u8> => "nothing",
            &Some(7): Option<u8> => "seven",
            text: String => text,
            _ => "other",
        })
    }
    assert_eq!(describe(ready(device, -1).as_any()), "negative");
    assert_eq!(describe(ready(device, 1).as_any()), "number");
    assert_eq!(describe(ready(device, None::<u8>).as_any()), "nothing");
    assert_eq!(describe(ready(device, Some(7u8)).as_any()), "seven");
    assert_eq!(describe(ready(device, Some(8u8)).as_any()), "other");
    assert_eq!(describe(ready(device, "text".to_owned()).as_any()), "text");
    assert_eq!(
        describe(&AnyAsyncValueRef::allocate::<i32>(device)),
        "other"
    );
    assert_eq!(
        describe(&AnyAsyncValueRef::create_error(device, "failed")),
        "other"
    );
}

#[asyncrt::test]
fn match_type_borrows_its_value_and_evaluates_it_once(device: DeviceRef) {
    let value = AnyAsyncValueRef::create_ready(device, 2u8);
    assert_eq!(match_type!(value, { n: u8 => *n, _ => 0 }) + 1, 3);
    assert_eq!(match_type!(&value, { _ => 4 }), 4);
    let mut calls = 0;
    let mut fetch = || {
        calls += 1;
        value.clone()
    };
    let found = match_type!(fetch(), { _: i8 => 1, _: u16 => 1, &n: u8 => n, _ => 0 });
    assert_eq!((found, calls), (2, 1));
}

#[asyncrt::main(threads = 1 + 2)]
fn count_workers(device: DeviceRef) -> (DeviceRef, usize) {
    (device, device.parallelism())
}

#[asyncrt::main]
async fn make_default<T: Default + Send + Sync + 'static>(device: DeviceRef) -> Result<T> {
    device.spawn(T::default).take().await
}

#[asyncrt::main(threads = 1)]
fn lose_a_panic(device: DeviceRef) {
    device.add_task(|| panic!("unseen"));
}

#[test]
fn main_opens_and_closes_a_device() {
    watchdog(|| {
        let (device, workers) = count_workers();
        assert_eq!((workers, device.is_open()), (3, false));
        assert_eq!(make_default::<u8>().unwrap(), 0);
        assert!(panic_message(lose_a_panic).contains("unseen"));
    });
}

#[asyncrt::test(threads = 3)]
async fn a_test_may_be_async(device: DeviceRef) -> Result<()> {
    assert_eq!(*device.spawn(move || device.parallelism()).await?, 3);
    Ok(())
}

/// Tests that fail on purpose, in the run with seed 2. `failures_name_their_seed` runs them.
mod failing {
    use super::*;

    fn is_fourth_run() -> bool {
        static RUNS: AtomicUsize = AtomicUsize::new(0);
        RUNS.fetch_add(1, SeqCst) == 3
    }

    #[asyncrt::test(seeds = 5)]
    #[ignore = "fails on purpose"]
    fn panics() {
        assert!(!is_fourth_run(), "out of order");
    }

    #[asyncrt::test(seeds = 5)]
    #[ignore = "fails on purpose"]
    fn errs() -> Result<(), u8> {
        if is_fourth_run() { Err(42) } else { Ok(()) }
    }

    #[asyncrt::test(seeds = 5)]
    #[ignore = "fails on purpose"]
    fn keeps_a_panic(device: DeviceRef) {
        device.add_task(|| assert!(!is_fourth_run(), "unseen"));
    }

    #[asyncrt::test(seeds = 5, timeout_secs = 3)]
    #[ignore = "fails on purpose"]
    fn hangs(device: DeviceRef) -> Result<()> {
        let value = AsyncValueRef::allocate(device);
        if !is_fourth_run() {
            value.clone().emplace(());
        }
        device.wait(&value).copied()
    }

    #[asyncrt::test(seeds = 5)]
    #[ignore = "fails on purpose"]
    fn always() {
        panic!("always");
    }
}

#[test]
fn failures_name_their_seed() {
    let seed_2 = "on seed 2 (repeat with ASYNCRT_SEED=2), the test";
    for (name, chosen, expected) in [
        ("panics", None, format!("{seed_2} panicked: out of order")),
        ("errs", None, format!("{seed_2} returned an error: 42")),
        ("keeps_a_panic", None, format!("{seed_2} left a panic")),
        ("hangs", None, format!("{seed_2} hung")),
        (
            "always",
            None,
            "on a pool (threads = 4), the test panicked".to_owned(),
        ),
        ("always", Some("2"), format!("{seed_2} panicked: always")),
        ("always", Some("two"), "set it to a whole number".to_owned()),
    ] {
        let mut child = asyncrt_tests::this_binary();
        child.args([
            &format!("failing::{name}"),
            "--exact",
            "--ignored",
            "--nocapture",
        ]);
        child
            .env_remove("ASYNCRT_SEED")
            .envs(chosen.map(|seed| ("ASYNCRT_SEED", seed)));
        let output = watchdog(move || child.output().unwrap());
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && stderr.contains(&expected),
            "{name}: {stderr}"
        );
    }
}

/// No prelude, and the names that an expansion might be tempted to use mean something else.
#[no_implicit_prelude]
#[allow(dead_code, non_camel_case_types)]
mod hostile {
    struct Some;
    struct None;
    struct Ok;
    struct Option;
    struct Clone;
    struct AsyncValueRef;
    struct argument0;
    trait Send {}
    trait Sync {}
    mod asyncrt {}
    mod core {}

    #[::asyncrt::dataflow]
    fn sum(_: &u8, device: &u8, inputs: &u8, r#fn: u8, sum: u8) -> ::asyncrt::Result<u8> {
        ::asyncrt::Result::Ok(device + inputs + r#fn + sum)
    }

    #[::asyncrt::main(threads = 1)]
    async fn device() -> u8 {
        5
    }

    #[::asyncrt::test(seeds = 1)]
    fn expansions_stand_alone(runtime: ::asyncrt::DeviceRef) {
        let one = ::asyncrt::AsyncValueRef::create_ready(runtime, 1);
        let total = sum(&one, &one, &one, 3, device());
        runtime.wait(&total).unwrap();
        let value = 1;
        let found = ::asyncrt::match_type!(total.as_any(), { n: u8 => n + value, _ => value });
        ::std::assert_eq!(found, 11);
    }
}
