//! Work from outside starts while forks keep every worker busy.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use asyncrt::{Balancer, DeviceRef, Plan, Schedule, Scope};
use asyncrt_tests::{Gate, pool, watchdog};

const ITEMS: usize = 100_000;

type Item<'a> = &'a (dyn Fn() + Sync);
type Load = fn(DeviceRef, Item<'_>);

fn respawn<'s>(scope: &'s Scope<'s, '_>, left: usize, item: Item<'s>) {
    item();
    if left > 0 {
        scope.spawn(move || respawn(scope, left - 1, item));
    }
}

fn chain() -> Plan {
    let inputs = (0..ITEMS).map(|node| Vec::from_iter(node.checked_sub(2)));
    Plan::new(&Vec::from_iter(inputs)).unwrap()
}

const LOADS: [(&str, Load); 11] = [
    ("loop", |d, item| d.parallel_for(0..ITEMS, |_| item())),
    ("static", |d, item| {
        d.parallel_for_with(Schedule::Static, 0..ITEMS, |_| item())
    }),
    ("dynamic", |d, item| {
        d.parallel_for_with(Schedule::Dynamic { grain: 5000 }, 0..ITEMS, |_| item());
    }),
    ("balancer", |d, item| {
        Balancer::new(d).run(0..ITEMS, |_| item())
    }),
    ("costs", |d, item| {
        d.parallel(0..ITEMS).costs(|_| 1).for_each(|_| item())
    }),
    ("reduce", |d, item| {
        d.parallel_reduce(0..10 * ITEMS, || (), |_| item(), |(), ()| ())
    }),
    ("flat scope", |d, item| {
        d.scope(|s| (0..ITEMS).for_each(|_| s.spawn(item)))
    }),
    ("chains", |d, item| {
        d.scope(|s| (0..2).for_each(|_| respawn(s, ITEMS, item)))
    }),
    ("plan", |d, item| _ = chain().run(d, |_, _| item())),
    ("ranked plan", |d, item| {
        _ = chain().with_costs(|_| 1).run(d, |_, _| item())
    }),
    ("values", |d, item| {
        d.scope(|s| {
            let (open, gate) = s.promise();
            let chain = || (0..ITEMS / 4).fold(gate, |last, _| s.compute_after(last, |()| item()));
            let ends = [chain(), chain()];
            open.emplace(());
            s.wait(ends).unwrap();
        });
    }),
];

/// Items take 2 ms until the outside task has run, so their count is a clock that a busy machine
/// slows down with everything else.
#[test]
fn an_outside_task_starts_within_a_few_items_and_on_no_waiting_stack() {
    for threads in [1, 2] {
        for (name, load) in LOADS {
            watchdog(move || {
                let owner = pool(threads);
                let device = owner.handle();
                let (busy, items, over) =
                    (Gate::new(), AtomicUsize::new(0), AtomicBool::new(false));
                let item = || {
                    if !over.load(Relaxed) {
                        match items.fetch_add(1, Relaxed) {
                            20 => busy.open(),
                            1000 => over.store(true, Relaxed),
                            _ => {}
                        }
                        thread::sleep(Duration::from_millis(2));
                    }
                };
                thread::scope(|s| {
                    let frame = s.spawn(|| {
                        device.install(|| (load(device, &item), thread::current().id()).1)
                    });
                    busy.wait();
                    let ran_on = device.wait_owned(device.spawn(|| thread::current().id()));
                    let passed = items.load(Relaxed);
                    over.store(true, Relaxed);
                    assert!(passed < 200, "{name} on {threads}: {passed} items");
                    assert_ne!(ran_on.unwrap(), frame.join().unwrap(), "{name}");
                });
            });
        }
    }
}

/// Only the thief can run a second half here, since the first waits for it.
#[test]
fn a_thief_starts_an_outside_task_before_its_victims_next_fork() {
    watchdog(|| {
        let owner = pool(2);
        let device = owner.handle();
        device.install(|| {
            let stolen = |half: &(dyn Fn() + Sync)| {
                let ran = AtomicBool::new(false);
                let first = || {
                    while !ran.load(Relaxed) {
                        thread::yield_now();
                    }
                };
                device.join(first, || (half(), ran.store(true, Relaxed)));
            };
            let started = Arc::new(AtomicUsize::new(0));
            for round in 1..=50 {
                stolen(&|| {
                    let started = started.clone();
                    let task = move || _ = started.fetch_add(1, Relaxed);
                    thread::spawn(move || device.add_task(task)).join().unwrap();
                });
                stolen(&|| ());
                assert_eq!(started.load(Relaxed), round);
            }
        });
    });
}
