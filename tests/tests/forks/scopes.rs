//! The order of a scope's tasks, and who runs them.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use asyncrt::{Scope, SpawnOrder};
use asyncrt_tests::{Counter, Drops, Gate, Log, panic_message, pool, watchdog};

use crate::{everywhere, without_spares};

fn tree<'s>(scope: &'s Scope<'s, '_>, depth: u32, ran: &'s AtomicUsize) {
    ran.fetch_add(1, Relaxed);
    for _ in 0..if depth == 0 { 0 } else { 2 } {
        scope.spawn(move || tree(scope, depth - 1, ran));
    }
}

#[test]
fn every_task_of_a_tree_runs_once() {
    fn check(device: asyncrt::DeviceRef) {
        let ran = AtomicUsize::new(0);
        device.scope(|scope| tree(scope, 10, &ran));
        assert_eq!(ran.into_inner(), 2047);
    }
    everywhere(check);
    watchdog(|| {
        let device = pool(64);
        (0..20).for_each(|_| check(device.handle()));
    });
}

#[test]
fn closures_of_any_size_and_alignment_run_and_are_dropped_once() {
    #[repr(align(256))]
    struct Aligned(u8);
    fn spawn<'s, T: Send + 's>(scope: &'s Scope<'s, '_>, drops: &Drops, data: T, check: fn(&T)) {
        let token = drops.token();
        scope.spawn(move || {
            check(&data);
            drop(token);
        });
    }
    everywhere(|device| {
        let drops = Drops::new();
        device.scope(|s| {
            spawn(s, &drops, (), |()| ());
            spawn(s, &drops, [7_u8; 100], |data| assert_eq!(data, &[7; 100]));
            spawn(s, &drops, [7_u8; 700], |data| assert_eq!(data, &[7; 700]));
            spawn(s, &drops, [7_u8; 5000], |data| assert_eq!(data, &[7; 5000]));
            spawn(s, &drops, Aligned(7), |data| {
                assert_eq!((data.0, std::ptr::from_ref(data).addr() % 256), (7, 0));
            });
        });
        assert_eq!(drops.count(), 5);
    });
}

#[test]
fn one_worker_runs_tasks_in_exactly_the_order_asked() {
    watchdog(|| {
        let device = pool(1);
        let order = |order| {
            let log = Log::new();
            device.install(|| {
                device.scope_in_place(order, |spawner| {
                    let log = &log;
                    (0..500).for_each(|n| spawner.spawn(move |_| log.push(n)));
                });
            });
            log.take()
        };
        assert!(order(SpawnOrder::Fifo).into_iter().eq(0..500));
        assert!(order(SpawnOrder::Lifo).into_iter().eq((0..500).rev()));
    });
}

#[test]
fn the_panic_of_the_task_that_was_spawned_first_resumes() {
    everywhere(|device| {
        let message = panic_message(|| {
            device.scope(|s| {
                for n in 0..200 {
                    s.spawn(move || {
                        if n == 60 {
                            s.spawn(|| panic!("a child"));
                        }
                        assert!(n < 60 || n % 60 != 0, "task {n}");
                    });
                }
            });
        });
        assert_eq!(message, "task 60");
    });
}

#[test]
fn a_scope_s_owner_helps_with_what_its_tasks_fork() {
    watchdog(|| {
        let device = without_spares(2);
        let (stolen, both) = (Gate::new(), Counter::new());
        device.scope(|s| {
            s.spawn(|| {
                stolen.open();
                device.join(|| both.meet(2), || both.meet(2));
            });
            stolen.wait();
        });
    });
}

#[test]
fn a_join_s_owner_helps_with_the_scope_of_its_stolen_half() {
    watchdog(|| {
        let device = without_spares(2);
        let (stolen, both) = (Gate::new(), Counter::new());
        let half = || {
            stolen.open();
            device.scope(|s| (0..2).for_each(|_| s.spawn(|| both.meet(2))));
        };
        device.install(|| device.join(|| stolen.wait(), half));
    });
}

#[test]
fn a_waiting_frame_never_runs_a_task_of_the_scope_around_it() {
    watchdog(|| {
        let device = pool(3);
        let holder = Mutex::new(None);
        let check = || assert_ne!(*holder.lock().unwrap(), Some(thread::current().id()));
        for _ in 0..100 {
            device.scope(|outer| {
                *holder.lock().unwrap() = Some(thread::current().id());
                device.parallel_for(0..20, |_| outer.spawn(check));
                device.scope(|inner| (0..20).for_each(|_| inner.spawn(|| outer.spawn(check))));
                *holder.lock().unwrap() = None;
            });
        }
    });
}

#[test]
fn a_waiting_frame_that_runs_a_pinned_task_runs_none_of_its_scope_s_others() {
    asyncrt_tests::watchdog(|| {
        let (device, stolen) = (asyncrt_tests::pool(2), asyncrt_tests::Gate::new());
        let (promise, pinned_ran) = asyncrt::AsyncValueRef::promise(&device);
        let (lock, owner) = (std::sync::Mutex::new(0), std::sync::OnceLock::new());
        let count = || {
            assert!(owner.get() != Some(&std::thread::current().id()) || lock.try_lock().is_ok());
        };
        device.install(|| {
            device.scope_in_place(asyncrt::SpawnOrder::Lifo, |spawner| {
                let _held = lock.lock().unwrap();
                owner.get_or_init(|| std::thread::current().id());
                let spawn = || {
                    stolen.wait();
                    spawner.spawn_on(device.worker_index().unwrap(), |_| promise.emplace(()));
                    (0..50).for_each(|_| spawner.spawn(|_| count()));
                };
                let block = || {
                    stolen.open();
                    device.wait(&pinned_ran).unwrap();
                };
                device.join(spawn, block);
            });
        });
    });
}

#[test]
fn a_chain_of_pinned_tasks_starves_neither_its_scope_nor_outside_work() {
    use asyncrt_tests::Gate;
    fn again<'env>(spawner: &asyncrt::Spawner<'env>, gates: &'env [Gate; 3]) {
        if !gates[0].is_open() {
            gates[0].open();
            spawner.spawn(|_| gates[1].open());
        }
        if !gates.iter().all(Gate::is_open) {
            spawner.spawn_on(0, |spawner| again(spawner, gates));
        }
    }
    asyncrt_tests::watchdog(|| {
        let (owner, gates) = (asyncrt_tests::pool(1), [(); 3].map(|()| Gate::new()));
        let (device, outside) = (owner.handle(), gates.clone());
        std::thread::spawn(move || {
            outside[0].wait();
            device.add_task(move || outside[2].open());
        });
        device.install(|| {
            device.scope_in_place(asyncrt::SpawnOrder::Lifo, |spawner| {
                spawner.spawn_on(0, |spawner| again(spawner, &gates));
            });
        });
        assert!(gates.iter().all(Gate::is_open));
    });
}
