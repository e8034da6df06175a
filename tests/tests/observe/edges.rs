//! Each way in which one task can depend on another gives an edge.

use asyncrt::{AsyncValueRef, DeviceRef, Limiter, Memo, TaskGroup, name_task};
use asyncrt_tests::{Counter, on_each_device, pool, watchdog};

use crate::common::{Trace, dot, path, record};

fn expect(run: fn(DeviceRef), edges: &'static [&'static str]) {
    on_each_device(move |device| {
        let profile = record(device, || run(device));
        assert_eq!(Trace::of(&profile).edges(), edges);
        assert_eq!(dot(&profile).matches(" -> ").count(), edges.len());
    });
}

#[test]
fn inputs() {
    expect(
        |device| {
            let top = device.spawn(|| 1).named("top");
            let left = top.map(|n| n + 1).named("left");
            let right = top.map(|n| n + 2).named("right");
            let right = right.map_owned(|n| n).named("moved");
            let bottom = device.spawn_after((left, right), |(a, b)| a + b);
            assert_eq!(device.wait_owned(bottom.named("bottom")).unwrap(), 5);
        },
        &[
            "left>bottom",
            "moved>bottom",
            "right>moved",
            "top>left",
            "top>right",
        ],
    );
}

#[test]
fn a_failed_input() {
    expect(
        |device| {
            let failed = device.spawn(|| panic!("on purpose")).named("panics");
            device
                .wait(&failed.map(|()| ()).named("skipped"))
                .unwrap_err();
        },
        &["panics>skipped"],
    );
}

#[test]
fn a_spawn_and_the_wait_for_it() {
    expect(
        |device| {
            let parent =
                device.spawn(move || device.wait_owned(device.spawn(|| ()).named("child")));
            device.wait(&parent.named("parent")).unwrap();
        },
        &["child>parent", "parent>child"],
    );
}

#[test]
fn plain_values_promises_and_waiters() {
    expect(
        |device| {
            let plain = AsyncValueRef::<u8>::allocate(device);
            let (promise, promised) = AsyncValueRef::<u8>::promise(device);
            plain.and_then_sync(|_| {
                name_task("waiter");
                promise.emplace(2);
            });
            let last = promised.map(|_| ()).named("last");
            device.add_task(|| {
                name_task("bare");
                plain.emplace(1);
            });
            device.wait(&last).unwrap();
        },
        &["bare>waiter", "waiter>last"],
    );
}

#[test]
fn a_chain_of_indirect_values_leads_to_the_producer() {
    expect(
        |device| {
            let [outer, inner] = [(); 2].map(|()| AsyncValueRef::<u8>::create_indirect(device));
            let consumer = outer.map(|_| ()).named("consumer");
            outer.resolve_indirect(inner.clone());
            inner.resolve_indirect(device.spawn(|| 1).named("producer"));
            device.wait(&consumer).unwrap();
        },
        &["producer>consumer"],
    );
}

#[test]
fn flat_map_depends_on_the_chooser_and_the_target() {
    expect(
        |device| {
            let chosen = device.spawn(|| ()).named("input").flat_map(move |()| {
                name_task("choose");
                device.spawn(|| ()).named("target")
            });
            device.wait(&chosen.map(|()| ()).named("use")).unwrap();
        },
        &["choose>target", "choose>use", "input>choose", "target>use"],
    );
}

#[test]
fn awaits() {
    expect(
        |device| {
            let [a, b] = ["a", "b"].map(|name| device.spawn(|| 1).named(name));
            let sum = device.spawn_future(async { Ok(*a.await? + b.take().await?) });
            device.block_on(sum.named("sum")).unwrap();
        },
        &["a>sum", "b>sum"],
    );
}

#[test]
fn a_waiter_that_runs_at_once() {
    expect(
        |device| {
            let value = device.spawn(|| ()).named("value");
            let ready = value.map(|()| ()).named("ready");
            let reader = ready.map(move |()| value.and_then_sync(|_| ()));
            device.wait(&reader.named("reader")).unwrap();
        },
        &["ready>reader", "value>reader", "value>ready"],
    );
}

#[test]
fn phases_that_an_outside_thread_orders_are_one_path() {
    on_each_device(|device| {
        let profile = record(device, || {
            device.wait(&device.spawn(|| ()).named("parse")).unwrap();
            device.block_on(device.spawn(|| ()).named("check")).unwrap();
            device
                .wait_owned(device.spawn(|| ()).named("emit"))
                .unwrap();
        });
        assert_eq!(path(&profile), ["parse", "check", "emit"]);
    });
}

#[test]
fn the_kit_and_blocking_tasks() {
    expect(
        |device| {
            let read = device.spawn_blocking(|| ()).named("read");
            let limited = Limiter::new(device, 1).spawn(1, || ()).named("limited");
            let member = TaskGroup::new(device).spawn_after((read, limited), |_| ());
            let member = member.named("member");
            let memo = Memo::<String, ()>::new(device, "link");
            let linked = memo.get_or_spawn("a.o", || member.take());
            device.wait(&linked).unwrap();
        },
        &["limited>member", "member>link(\"a.o\")", "read>member"],
    );
}

#[test]
fn a_scope() {
    expect(
        |device| {
            let owner = device.spawn(move || {
                device.scope(|scope| {
                    scope.spawn(|| {
                        name_task("outer");
                        scope.spawn(|| name_task("inner"));
                    });
                });
            });
            device.wait(&owner.named("owner")).unwrap();
        },
        &["inner>owner", "outer>inner", "outer>owner", "owner>outer"],
    );
}

#[test]
fn a_stolen_fork_is_a_task_of_its_thief() {
    watchdog(|| {
        let pool = pool(2);
        let device = pool.handle();
        let profile = record(device, || {
            let owner = device.spawn(move || {
                let both = Counter::new();
                let stolen = || {
                    name_task("stolen");
                    both.meet(2);
                };
                device.join(|| both.meet(2), stolen);
            });
            device.wait(&owner.named("owner")).unwrap();
        });
        let trace = Trace::of(&profile);
        assert_eq!(trace.edges(), ["owner>stolen", "stolen>owner"]);
        assert!(trace.arrows.iter().all(|(from, to)| from.track != to.track));
        let report = profile.report();
        assert!(report.workers().iter().all(|worker| worker.busy > 0.0));
    });
}

#[test]
fn a_reused_address_has_no_history() {
    expect(
        |device| {
            let (promise, old) = AsyncValueRef::<u8>::promise(device);
            let consumer = device.spawn(|| promise.emplace(1)).named("old");
            let consumer = consumer.map(move |()| {
                drop(old);
                AsyncValueRef::create_ready(device, 2_u8)
                    .map(|_| ())
                    .named("new")
            });
            let new = device.wait_owned(consumer.named("frees")).unwrap();
            device.wait(&new).unwrap();
        },
        &["frees>new", "old>frees"],
    );
}
