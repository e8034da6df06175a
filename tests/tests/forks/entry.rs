//! Calls from outside a pool, and from one pool into another.

use std::rc::Rc;
use std::thread;

use asyncrt::{Balancer, DeviceRef, Plan, Schedule, SpawnOrder};
use asyncrt_tests::{Counter, Gate, on_each_device, panic_message, pool, watchdog};

use crate::{everywhere, hosted, occupy, without_spares};

#[test]
fn install_runs_on_a_numbered_worker_and_resumes_a_panic() {
    on_each_device(|device| {
        let seen = device.install(|| (DeviceRef::current(), device.worker_index().is_some()));
        assert_eq!(seen, (Some(device), true));
        assert_eq!(
            panic_message(|| device.install(|| panic!("in it"))),
            "in it"
        );
    });
}

#[test]
fn a_body_in_place_stays_on_the_caller() {
    everywhere(|device| {
        let (ran, caller) = (Counter::new(), Rc::new(thread::current().id()));
        let seen = device.scope_in_place(SpawnOrder::Lifo, |spawner| {
            spawner.spawn(|spawner| spawner.spawn(|_| _ = ran.bump()));
            Rc::new(thread::current().id())
        });
        assert_eq!((seen, ran.get()), (caller, 1));
    });
}

#[test]
fn a_join_from_outside_does_not_queue_behind_busy_workers() {
    watchdog(|| {
        let device = pool(2);
        let (release, caller) = (occupy(device.handle()), thread::current().id());
        let before = device
            .stats()
            .workers
            .iter()
            .map(|w| w.tasks)
            .sum::<usize>();
        for _ in 0..500 {
            let here = || thread::current().id();
            assert_eq!(device.join(here, here), (caller, caller));
        }
        release.open();
        device.broadcast(|_| ());
        // Each call that had waited would have left a task behind.
        let after = device
            .stats()
            .workers
            .iter()
            .map(|w| w.tasks)
            .sum::<usize>();
        assert!(after - before < 50, "{} tasks", after - before);
    });
}

#[test]
fn a_half_knows_whether_it_has_moved() {
    watchdog(|| {
        let (device, stolen) = (pool(2), Gate::new());
        let moved = device.install(|| {
            device.join_context(
                |a| (stolen.wait(), a.migrated()).1,
                |b| (stolen.open(), b.migrated()).1,
            )
        });
        assert_eq!(moved, (false, true));
    });
}

#[test]
fn broadcasts_from_every_worker_at_once_reach_every_worker() {
    watchdog(|| {
        let (device, all) = (without_spares(3), Counter::new());
        let seen = device.broadcast(|_| {
            all.meet(3);
            device.broadcast(|_| device.worker_index())
        });
        assert_eq!(seen, [[Some(0), Some(1), Some(2)]; 3]);
        let message = panic_message(|| {
            device.scope_in_place(SpawnOrder::Lifo, |spawner| spawner.spawn_on(3, |_| ()));
        });
        assert!(message.contains("worker 3"), "{message}");
    });
}

#[test]
fn a_call_back_into_a_pool_runs_on_the_worker_that_waits() {
    watchdog(|| {
        let (a, b) = (without_spares(1), without_spares(2));
        let stolen = Gate::new();
        let half = || (stolen.open(), a.install(|| a.worker_index())).1;
        let seen = a.install(|| b.install(|| b.join(|| stolen.wait(), half).1));
        assert_eq!(seen, Some(0));
    });
}

#[test]
fn full_pools_may_install_into_one_another_in_a_cycle() {
    watchdog(|| {
        for count in [2, 3] {
            let pools = Vec::from_iter((0..count).map(|_| without_spares(1)));
            let (all, ran) = (Counter::new(), Counter::new());
            let cross = |at: usize| {
                pools[at].install(|| {
                    all.meet(count);
                    pools[(at + 1) % count].install(|| ran.bump());
                });
            };
            thread::scope(|s| (0..count).for_each(|at| _ = s.spawn(move || cross(at))));
            assert_eq!(ran.get(), count);
        }
    });
}

#[test]
fn a_host_s_absurd_parallelism_sizes_nothing() {
    watchdog(|| {
        for claimed in [u32::MAX as usize, usize::MAX] {
            let (device, ran) = (hosted(claimed).build().unwrap(), Counter::new());
            let body = |_| _ = ran.bump();
            assert!(Balancer::new(&device).pieces(0..10).len() <= 4096);
            device.parallel_for(0..10, body);
            device.parallel_for_with(Schedule::Static, 0..10, body);
            device.parallel(0..10).grain(usize::MAX).for_each(body);
            device
                .parallel(0..10)
                .costs(|_| 1)
                .grain(usize::MAX)
                .for_each(body);
            let plan = Plan::new(&[[0; 0]; 10]).unwrap().with_costs(|_| u64::MAX);
            plan.run(&device, |node, _| body(node));
            device.scope(|s| s.spawn(|| _ = s.compute(|| body(0))));
            assert_eq!(ran.get(), 51);
        }
    });
}
