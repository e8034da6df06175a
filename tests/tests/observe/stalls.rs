//! Stall reports.

use std::sync::Mutex;
use std::thread::{self, sleep};
use std::time::Duration;

use asyncrt::{AsyncValueRef, CpuDevice, DeviceBuilder, DeviceRef, StallKind, StallReport};
use asyncrt_tests::{Log, eventually, on_small_stack, pool, watchdog};

const SOON: Duration = Duration::from_millis(10);

fn watched(builder: DeviceBuilder) -> (CpuDevice, Log<StallReport>) {
    let reports = Log::new();
    let log = reports.clone();
    let builder = builder.on_stall(SOON, move |report| log.push(report));
    (builder.build().unwrap(), reports)
}

/// On each kind of device: `build` is given an unresolved value, and returns one to wait for. Once
/// a report satisfies `wanted`, the first is completed if it can be, and the wait must end.
fn stall(
    build: fn(DeviceRef, AsyncValueRef<()>) -> AsyncValueRef<()>,
    wanted: fn(&StallReport) -> bool,
) {
    let new = CpuDevice::builder;
    for builder in [
        new().threads(1),
        new().threads(3),
        new().single_threaded(),
        new().seeded(1),
    ] {
        watchdog(move || {
            let (device, reports) = watched(builder);
            let stuck = AsyncValueRef::allocate(&device).named("stuck");
            let last = build(device.handle(), stuck.clone());
            thread::scope(|scope| {
                scope.spawn(|| device.wait(&last).unwrap());
                // On a busy machine, a task that is only slow to start causes a report too.
                eventually("the stall is reported", || {
                    reports
                        .take()
                        .iter()
                        .inspect(|report| println!("{report}"))
                        .any(wanted)
                });
                stuck.emplace(());
            });
        });
    }
}

/// A name, or for an entry without one, its kind.
fn name(report: &StallReport, index: usize) -> String {
    let entry = &report.entries()[index];
    assert_eq!(entry.location.file(), file!());
    match entry.label.starts_with(file!()) {
        true => format!("{:?}", entry.kind),
        false => entry.label.clone(),
    }
}

/// Each as `waiter>awaited`, sorted.
fn edges(report: &StallReport) -> Vec<String> {
    let mut edges = Vec::new();
    for (from, entry) in report.entries().iter().enumerate() {
        let edge = |&to| format!("{}>{}", name(report, from), name(report, to));
        edges.extend(entry.waits_on.iter().map(edge));
    }
    edges.sort();
    edges
}

fn rings(report: &StallReport) -> Vec<String> {
    let ring = |ring: &Vec<_>| Vec::from_iter(ring.iter().map(|&at| name(report, at))).join(">");
    report.rings().iter().map(ring).collect()
}

#[test]
fn a_report_leads_from_the_wait_to_the_forgotten_value() {
    stall(
        |device, stuck| {
            let mapped = stuck.map(|()| ()).named("map");
            let flat = mapped.flat_map(move |()| device.spawn(|| ())).named("flat");
            let future = device.spawn_future(flat.take()).named("future");
            let done = device.spawn(|| ()).named("done");
            device.spawn_after((done, future), |_| ()).named("join")
        },
        |report| {
            let expected = [
                "Task>map",
                "Wait>join",
                "flat>Task",
                "future>flat",
                "join>future",
                "map>stuck",
            ];
            let first = &report.entries()[0];
            edges(report) == expected
                && report.rings().is_empty()
                && (first.kind, first.type_name) == (StallKind::Value, Some("()"))
        },
    );
}

#[test]
fn a_report_leads_through_scopes_and_block_on() {
    stall(
        |device, stuck| {
            let part = move || {
                asyncrt::name_task("part");
                device.block_on(stuck).unwrap();
            };
            device
                .spawn(move || device.scope(|scope| scope.spawn(part)))
                .named("owner")
        },
        // The inner call may cause the report before the outer `wait` has begun.
        |report| {
            edges(report).ends_with(&["Wait>stuck", "owner>part", "part>Wait"].map(Into::into))
        },
    );
}

#[test]
fn a_ring_through_map_spawn_after_and_wait_is_named() {
    watchdog(|| {
        let (owner, reports) = watched(CpuDevice::builder().threads(2));
        let device = owner.handle();
        let start = AsyncValueRef::<()>::create_indirect(device).named("start");
        let mapped = start.map(|()| ()).named("map\n");
        let joined = device.spawn_after(mapped, |()| ()).named("join");
        let waits = device.try_spawn(move || device.wait(&joined).copied());
        start.resolve_indirect(waits.named("waits"));

        eventually("the ring is reported", || {
            reports.take().iter().any(|report| {
                let text = report.to_string();
                rings(report) == ["start>waits>Wait>join>map\n"]
                    && text.contains("a ring")
                    && text.contains("task `map\\n` (()) at tests/")
            })
        });
    });
}

#[test]
fn separate_rings_are_all_named_however_long() {
    // Such rings are never freed. In here, a leak checker can tell that they are meant.
    static RINGS: Mutex<Vec<AsyncValueRef<()>>> = Mutex::new(Vec::new());
    on_small_stack(|| {
        let (device, _) = watched(CpuDevice::builder().single_threaded());
        for length in [1, 100_000, 2] {
            let start = AsyncValueRef::<()>::create_indirect(&device);
            let end = (0..length).fold(start.clone(), |last, _| last.map(|()| ()));
            RINGS.lock().unwrap().push(start.clone());
            start.resolve_indirect(end);
        }
        let report = device.stall_report().unwrap();
        assert_eq!(
            Vec::from_iter(report.rings().iter().map(Vec::len)),
            [2, 100_001, 3]
        );
        assert!(report.to_string().lines().count() < 100);
    });
}

#[test]
fn a_running_task_is_no_stall() {
    watchdog(|| {
        let (device, reports) = watched(CpuDevice::builder().threads(2));
        let started = asyncrt_tests::Gate::new();
        let (promise, value) = AsyncValueRef::promise(&device);
        let (log, opened) = (reports.clone(), started.clone());
        device.add_task(move || {
            opened.open();
            sleep(10 * SOON);
            promise.emplace(log.take().len());
        });
        started.wait();
        assert_eq!(device.wait_owned(value).unwrap(), 0);
    });
}

#[test]
fn a_stall_is_reported_once_and_the_next_one_again() {
    watchdog(|| {
        let reports = Log::new();
        let log = reports.clone();
        let builder = CpuDevice::builder()
            .threads(1)
            .on_stall(SOON, move |report| {
                // On a busy machine, a waiter that is only slow to wake causes a report too.
                if report.entries()[0].kind == StallKind::Value {
                    log.push(());
                }
                std::panic::resume_unwind(Box::new("the next stall must still be reported"));
            });
        let device = builder.build().unwrap();
        for count in 1..=2 {
            let (promise, value) = AsyncValueRef::promise(&device);
            thread::scope(|scope| {
                scope.spawn(|| device.wait(&value).unwrap());
                assert_eq!(reports.wait_for(count).len(), 1);
                sleep(10 * SOON);
                assert!(reports.take().is_empty());
                promise.emplace(());
            });
        }
    });
}

#[test]
fn a_value_that_is_dropped_is_forgotten() {
    let (device, _) = watched(CpuDevice::builder().single_threaded());
    let pending = || device.stall_report().unwrap().entries().len();
    let value = AsyncValueRef::<u8>::allocate(&device);
    assert_eq!((pending(), value.ref_count()), (1, 1));
    drop(value);
    assert_eq!(pending(), 0);
    assert!(pool(1).stall_report().is_none());
}

#[cfg(target_os = "linux")]
#[test]
#[cfg_attr(asyncrt_no_cache, ignore = "a sanitizer's own thread wakes")]
fn with_no_wait_no_thread_wakes_and_the_drop_ends_them_all() {
    use asyncrt_tests::usage::{sleeps, thread_count};
    asyncrt_tests::alone(|| {
        let before = thread_count();
        let (device, _) = watched(CpuDevice::builder().threads(2));
        let _pending = AsyncValueRef::<()>::allocate(&device);
        device.wait(&device.spawn(|| ())).unwrap();
        eventually("only this thread wakes", || {
            let start = sleeps();
            sleep(20 * SOON);
            sleeps() - start <= 2
        });
        drop(device);
        eventually("the threads have ended", || thread_count() == before);
    });
}

#[asyncrt::test(timeout_secs = 1)]
#[ignore = "hangs on purpose, for `a_hung_test_prints_the_report`"]
fn hangs(device: DeviceRef) {
    let forgotten = AsyncValueRef::<u8>::allocate(device).named("forgotten");
    device.wait(&forgotten).unwrap();
}

#[test]
fn a_hung_test_prints_the_report() {
    let mut child = asyncrt_tests::this_binary();
    child.args(["stalls::hangs", "--exact", "--ignored", "--nocapture"]);
    let output = watchdog(move || child.output().unwrap());
    let stderr = String::from_utf8_lossy(&output.stderr);
    let expected = concat!("value `forgotten` (u8) at ", file!());
    assert!(
        !output.status.success() && stderr.contains(expected),
        "{stderr}"
    );
}

#[test]
fn a_report_leads_through_a_join_that_fails_fast() {
    stall(
        |device, stuck| device.spawn_after_fail_fast(stuck, |()| ()).named("join"),
        |report| edges(report) == ["Wait>join", "join>stuck"],
    );
}
