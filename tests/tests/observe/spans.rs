//! A task runs inside the span that was current when it was made.

use std::cell::RefCell;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use asyncrt::{AsyncValueRef, CpuDevice, Limiter, Memo, TaskGroup};
use asyncrt_tests::{Counter, Log, pool, watchdog};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Span, Subscriber, info_span};
use tracing_core::span::Current;

thread_local!(static ENTERED: RefCell<Vec<Id>> = const { RefCell::new(Vec::new()) });

/// Keeps each thread's stack of spans, and nothing else.
#[derive(Default)]
struct Stacks {
    ids: AtomicU64,
    metadata: std::sync::OnceLock<&'static Metadata<'static>>,
}

impl Subscriber for Stacks {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        self.metadata.get_or_init(|| span.metadata());
        Id::from_u64(self.ids.fetch_add(1, SeqCst) + 1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, _: &Event<'_>) {}

    fn enter(&self, span: &Id) {
        ENTERED.with_borrow_mut(|stack| stack.push(span.clone()));
    }

    fn exit(&self, _: &Id) {
        ENTERED.with_borrow_mut(Vec::pop);
    }

    fn current_span(&self) -> Current {
        let known = |id| Current::new(id, self.metadata.get().unwrap());
        current().map_or_else(Current::none, known)
    }
}

fn current() -> Option<Id> {
    ENTERED.with_borrow(|stack| stack.last().cloned())
}

fn new_span() -> Span {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| tracing::subscriber::set_global_default(Stacks::default()).unwrap());
    info_span!("span")
}

fn propagating(threads: usize) -> CpuDevice {
    let builder = CpuDevice::builder().threads(threads);
    builder.propagate_spans(true).build().unwrap()
}

#[test]
fn every_kind_of_task_has_its_makers_span() {
    watchdog(|| {
        let (device, span, log) = (propagating(2), new_span(), Log::new());
        let note = |kind: &'static str| {
            let log = log.clone();
            move || log.push((kind, current()))
        };
        let input = AsyncValueRef::<()>::allocate(&device);
        span.in_scope(|| {
            device.add_task(note("add_task"));
            device.add_local_task(note("add_local_task"));
            device.add_task_on(1, note("add_task_on"));
            device.spawn(note("spawn"));
            device.spawn_blocking(note("spawn_blocking"));
            Limiter::new(&device, 1).spawn(1, note("limiter"));
            device.scope(|scope| scope.spawn(note("scope")));
            let [map, waiter, join, member, query] =
                ["map", "waiter", "join", "member", "query"].map(note);
            input.map(move |()| map());
            input.and_then_sync(move |_| waiter());
            device.spawn_after(input.clone(), move |()| join());
            TaskGroup::new(&device).spawn_after(input.clone(), move |()| member());
            Memo::new(&device, "memo").get_or_spawn(&0, || async move {
                query();
                Ok(())
            });
        });
        new_span().in_scope(|| input.emplace(()));
        for (kind, seen) in log.wait_for(12) {
            assert_eq!(seen, span.id(), "{kind}");
        }
    });
}

#[test]
fn a_future_is_in_its_span_only_while_it_is_polled() {
    watchdog(|| {
        let (device, span) = (propagating(1), new_span());
        let input = AsyncValueRef::<()>::allocate(&device);
        let (awaited, polled) = (input.clone(), Log::new());
        let log = polled.clone();
        span.in_scope(|| {
            device.spawn_future(async move {
                log.push(current());
                awaited.await?;
                log.push(current());
                Ok(())
            })
        });
        assert_eq!(polled.wait_for(1), [span.id()]);
        assert_eq!(device.wait_owned(device.spawn(current)).unwrap(), None);
        input.emplace(());
        assert_eq!(polled.wait_for(2), [span.id()]);
    });
}

#[test]
fn a_stolen_fork_has_the_span_of_its_join() {
    watchdog(|| {
        let (device, span, both) = (propagating(2), new_span(), Counter::new());
        let half = || {
            both.meet(2);
            current()
        };
        let seen = device.scope(|_| span.in_scope(|| device.join(half, half)));
        assert_eq!(seen, (span.id(), span.id()));
    });
}

#[test]
fn a_panic_leaves_the_span() {
    watchdog(|| {
        let device = propagating(1);
        let failed = new_span().in_scope(|| device.spawn::<()>(|| panic!("on purpose")));
        device.wait(&failed).unwrap_err();
        assert_eq!(device.wait_owned(device.spawn(current)).unwrap(), None);
    });
}

#[test]
fn the_feature_alone_carries_nothing() {
    watchdog(|| {
        let device = pool(1);
        let _recorder = device.record();
        let seen = new_span().in_scope(|| device.spawn(current));
        assert_eq!(device.wait_owned(seen).unwrap(), None);
    });
}

#[test]
fn a_task_that_a_wait_runs_sees_only_its_makers_span() {
    fn name() -> Option<&'static str> {
        Span::current().metadata().map(Metadata::name)
    }
    asyncrt_tests::alone(|| {
        tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
        let owner = propagating(1);
        let device = owner.handle();
        asyncrt_tests::in_task(device, move || {
            let in_none = device.spawn(name);
            let outer = info_span!("outer");
            let _outer = outer.enter();
            let in_outer = device.spawn(name);
            let panics = device.spawn(|| -> u8 { std::panic::resume_unwind(Box::new(())) });
            info_span!("inner").in_scope(|| {
                let _again = outer.enter();
                assert_eq!(
                    device.wait(&(&in_none, &in_outer)).unwrap(),
                    (&None, &Some("outer"))
                );
                assert!(device.wait(&panics).is_err());
                assert_eq!(name(), Some("inner"));
            });
            assert_eq!(name(), Some("outer"));
        });
    });
}

#[test]
fn a_closed_device_s_work_has_its_makers_span() {
    // No other test may take the device's slot.
    asyncrt_tests::alone(|| {
        let (device, maker) = (propagating(1).handle(), new_span());
        let input = AsyncValueRef::<()>::allocate(device);
        let seen = maker.in_scope(|| input.map(|()| current()));
        new_span().in_scope(|| input.emplace(()));
        assert_eq!(device.wait_owned(seen).unwrap(), maker.id());
    });
}
