//! What this core promises beyond rayon's own tests.

use std::cell::RefCell;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Barrier, Mutex, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Duration;
use std::{env, fs};

use asyncrt::{CpuDevice, DeviceRef};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder, Yield};

fn watchdog(test: impl FnOnce() + Send + 'static) {
    let (alive, ended) = channel::<()>();
    let runner = thread::spawn(move || (test(), drop(alive)).0);
    let waited = ended.recv_timeout(Duration::from_secs(60));
    assert_ne!(waited, Err(RecvTimeoutError::Timeout), "the test hung");
    runner.join().unwrap_or_else(|panic| resume_unwind(panic));
}

fn pool(threads: usize) -> ThreadPool {
    ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()
        .unwrap()
}

/// A loop that is slow enough to be shared.
fn slow_sum() -> usize {
    let slow = |_: &usize| thread::sleep(Duration::from_micros(20));
    (0..8).into_par_iter().inspect(slow).sum()
}

/// Checks that each index is one thread.
#[derive(Default)]
struct Indices(Mutex<HashMap<usize, ThreadId>>);

impl Indices {
    fn check(&self) {
        let (index, me) = (
            rayon::current_thread_index().unwrap(),
            thread::current().id(),
        );
        assert!(index < rayon::current_num_threads());
        assert_eq!(*self.0.lock().unwrap().entry(index).or_insert(me), me);
    }
}

#[test]
fn every_job_has_an_index_while_outsiders_crowd_the_global_pool() {
    watchdog(|| {
        let (indices, other) = (Arc::new(Indices::default()), pool(1));
        let caller = || {
            for _ in 0..10 {
                (0..8).into_par_iter().for_each(|_| {
                    indices.check();
                    assert_eq!(other.install(slow_sum), 28);
                    rayon::scope(|scope| scope.spawn(|_| indices.check()));
                });
                rayon::in_place_scope(|scope| scope.spawn(|_| indices.check()));
                let ((send, checked), indices) = (channel(), indices.clone());
                rayon::spawn(move || _ = send.send(catch_unwind(|| indices.check()).is_ok()));
                assert!(checked.recv().unwrap());
            }
        };
        thread::scope(|threads| (0..6).for_each(|_| _ = threads.spawn(caller)));
    });
}

#[test]
fn a_loop_finishes_under_a_lock_a_borrow_or_an_initialiser() {
    thread_local!(static SCRATCH: RefCell<usize> = const { RefCell::new(0) });
    watchdog(|| {
        let (mutex, cells) = (Mutex::new(0), [const { OnceLock::new() }; 8]);
        pool(4).install(|| {
            (0..64_usize).into_par_iter().with_max_len(1).for_each(|n| {
                SCRATCH.with_borrow_mut(|scratch| *scratch = slow_sum());
                assert_eq!(*cells[n % 8].get_or_init(slow_sum), 28);
                let mut total = mutex.lock().unwrap();
                *total += slow_sum();
            });
        });
        assert_eq!(mutex.into_inner().unwrap(), 64 * 28);
    });
}

#[test]
fn an_inner_scope_runs_only_its_own_jobs() {
    watchdog(|| {
        let order = Mutex::new(Vec::new());
        let note = |n| order.lock().unwrap().push(n);
        pool(1).scope(|outer| {
            rayon::scope_fifo(|inner| {
                inner.spawn_fifo(|_| note(1));
                outer.spawn(|_| note(4));
                inner.spawn_fifo(|_| note(2));
                outer.spawn(|_| note(3));
            });
        });
        assert_eq!(*order.lock().unwrap(), [1, 2, 3, 4]);
    });
}

#[test]
fn loops_may_broadcast_and_install_back_from_stolen_pieces() {
    watchdog(|| {
        let (first, second) = (pool(2), pool(3));
        let pieces = || (0..12).into_par_iter().with_max_len(1);
        let broadcasts = first.install(|| {
            pieces()
                .map(|_| rayon::broadcast(|_| slow_sum()).len())
                .sum::<usize>()
        });
        assert_eq!(broadcasts, 24);
        let back = |_| second.install(|| pieces().map(|_| first.install(slow_sum)).sum::<usize>());
        assert_eq!(
            first.install(|| pieces().map(back).sum::<usize>()),
            12 * 12 * 28
        );
    });
}

#[test]
fn pools_that_install_into_each_other_at_once_both_finish() {
    watchdog(|| {
        let (pools, both_inside) = ([pool(1), pool(1)], Barrier::new(2));
        let cross = |own: usize| {
            pools[own].install(|| {
                both_inside.wait();
                pools[1 - own].install(rayon::current_thread_index)
            })
        };
        let seen = thread::scope(|threads| {
            [0, 1]
                .map(|own| threads.spawn(move || cross(own)))
                .map(|thread| thread.join().unwrap())
        });
        assert_eq!(seen, [Some(0); 2]);
    });
}

#[test]
fn calls_in_a_task_stay_on_its_device() {
    watchdog(|| {
        let builder = CpuDevice::builder;
        for builder in [
            builder().threads(3),
            builder().single_threaded(),
            builder().seeded(1),
        ] {
            let owner = builder.build().unwrap();
            let device = owner.handle();
            let here = move || DeviceRef::current() == Some(device);
            let all_here = device.spawn(move || {
                (0..100).into_par_iter().all(|_| here())
                    && rayon::broadcast(|_| here()) == vec![true; device.parallelism()]
            });
            assert!(device.wait_owned(all_here).unwrap());
        }
        let pool = pool(3);
        let device = pool.install(DeviceRef::current).unwrap();
        assert_eq!(
            (device.parallelism(), device == DeviceRef::global()),
            (3, false)
        );
    });
}

#[test]
fn a_yield_runs_the_other_half_of_a_join() {
    watchdog(|| {
        assert_eq!(rayon::yield_now(), None);
        pool(1).install(|| {
            let ran = AtomicUsize::new(0);
            let wait = || {
                assert_eq!(rayon_core::current_thread_has_pending_tasks(), Some(true));
                while ran.load(SeqCst) == 0 {
                    rayon::yield_local();
                }
            };
            rayon::join(wait, || ran.store(1, SeqCst));
            assert_eq!(rayon::yield_now(), Some(Yield::Idle));
        });
    });
}

#[test]
fn a_pool_of_only_the_current_thread_does_everything_there() {
    watchdog(|| {
        let builder = || ThreadPoolBuilder::new().num_threads(1).use_current_thread();
        let (pool, me) = (builder().build().unwrap(), thread::current().id());
        assert!(
            (0..100)
                .into_par_iter()
                .all(|_| thread::current().id() == me)
        );
        assert_eq!(pool.broadcast(|_| thread::current().id()), [me]);
        assert_eq!(
            rayon::join_context(|a| a.migrated(), |b| b.migrated()),
            (false, false)
        );
        let (send, ran) = channel();
        rayon::spawn(move || send.send(()).unwrap());
        assert_eq!(rayon::yield_local(), Some(Yield::Executed));
        ran.try_recv().unwrap();
        drop(pool);
        assert_eq!(rayon::current_thread_index(), None);
        builder().build().unwrap();
    });
}

#[test]
fn a_payload_crosses_pools_unchanged() {
    let (first, second) = (pool(1), pool(2));
    let fail = || {
        (0..9)
            .into_par_iter()
            .for_each(|_| resume_unwind(Box::new(7_u8)))
    };
    let payload = catch_unwind(AssertUnwindSafe(|| first.install(|| second.install(fail))));
    assert_eq!(payload.unwrap_err().downcast_ref(), Some(&7_u8));
}

/// Runs one of the ignored tests below in a process of its own.
fn child(test: &str, variables: &[(&str, &str)]) -> std::process::Output {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([test, "--exact", "--ignored", "--nocapture"]);
    command.envs(variables.iter().copied()).output().unwrap()
}

#[test]
#[ignore = "run by `there_may_be_more_pools_than_devices`"]
fn many_pools() {
    watchdog(|| {
        let starts = Arc::new(AtomicUsize::new(0));
        let build = |_| {
            let starts = starts.clone();
            let builder = ThreadPoolBuilder::new().num_threads(1);
            builder
                .start_handler(move |_| _ = starts.fetch_add(1, SeqCst))
                .build()
                .unwrap()
        };
        let pools = Vec::from_iter((0..400).map(build));
        let thread_of = |pool: &ThreadPool| pool.install(|| thread::current().id());
        let threads = Vec::from_iter(pools.iter().map(thread_of));
        assert!(pools.iter().map(thread_of).eq(threads));
        assert_eq!(starts.load(SeqCst), 400);
        (0..600).for_each(|_| assert_eq!(pool(1).install(|| 7), 7));
    });
}

#[test]
fn there_may_be_more_pools_than_devices() {
    let output = child("many_pools", &[]);
    assert!(output.status.success(), "{output:?}");
}

#[test]
#[ignore = "run by `a_detached_panic_without_a_handler_aborts`"]
fn detached_panic() {
    rayon::spawn(|| panic!("nobody handles this"));
    thread::sleep(Duration::from_secs(30));
}

#[test]
fn a_detached_panic_without_a_handler_aborts() {
    let output = child("detached_panic", &[]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("has no `panic_handler`"));
    assert!(!output.status.success());
}

#[test]
#[ignore = "run by the tests of the environment"]
fn print_a_schedule() {
    watchdog(|| {
        let order = Mutex::new(Vec::new());
        let items = (0..32).into_par_iter().with_max_len(1);
        items.for_each(|n| {
            order
                .lock()
                .unwrap()
                .push((n, rayon::current_thread_index().unwrap()))
        });
        println!("order {:?}", order.lock().unwrap());
    });
}

#[test]
fn a_seed_repeats_a_schedule() {
    let order = |seed| {
        let stdout = child("print_a_schedule", &[("ASYNCRT_SEED", seed)]).stdout;
        let stdout = String::from_utf8(stdout).unwrap();
        let (_, order) = stdout.split_once("order ").unwrap();
        order.lines().next().unwrap().to_owned()
    };
    assert_eq!(order("1"), order("1"));
    assert_ne!(order("1"), order("2"));
}

#[test]
#[cfg_attr(not(feature = "profile"), ignore = "needs the `profile` feature")]
fn a_trace_names_the_function_that_a_loop_is_in() {
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/loop-trace.json");
    assert!(
        child("print_a_schedule", &[("ASYNCRT_TRACE", path)])
            .status
            .success()
    );
    assert!(
        fs::read_to_string(path)
            .unwrap()
            .contains("loop in rules::print_a_schedule")
    );
}

fn nap(millis: u64) {
    thread::sleep(Duration::from_millis(millis));
}

/// Runs `half` on another thread, as the second half of a `join` that this one waits for.
fn stolen(half: impl FnOnce() + Send) {
    let started = Barrier::new(2);
    rayon::join(|| started.wait(), || (started.wait(), half()));
}

#[test]
#[ignore = "run by the test below"]
fn deep_joins() {
    fn deep(levels: u32) {
        if levels > 0 {
            rayon::join(|| deep(levels - 1), || nap(1));
        }
    }
    let busy = thread::spawn(|| deep(900));
    nap(50);
    assert_eq!(rayon::scope(|_| rayon::current_thread_index()), Some(0));
    busy.join().unwrap();
}

#[test]
fn outside_work_has_an_index_while_deep_joins_keep_the_global_pool_busy() {
    for variable in ["RAYON_NUM_THREADS", "RAYON_RS_NUM_CPUS"] {
        let output = child("deep_joins", &[(variable, "1")]);
        assert!(output.status.success(), "{output:?}");
    }
}

#[test]
fn the_jobs_of_a_broadcast_from_a_stolen_half_can_meet() {
    watchdog(|| {
        let (two, three) = (Barrier::new(2), Barrier::new(3));
        pool(2).install(|| stolen(|| _ = rayon::broadcast(|_| two.wait())));
        pool(3).install(|| stolen(|| stolen(|| _ = rayon::broadcast(|_| three.wait()))));
    });
}

#[test]
fn a_running_call_into_another_pool_does_not_let_a_stranger_under_its_lock() {
    watchdog(|| {
        let (a, b, lock, running) = (pool(1), pool(2), Mutex::new(0), Barrier::new(2));
        let holder = || {
            let mut held = lock.lock().unwrap();
            b.install(|| (running.wait(), nap(200)));
            *held += 1;
        };
        thread::scope(|threads| {
            threads.spawn(|| a.install(holder));
            running.wait();
            assert_eq!(b.install(|| a.install(|| *lock.lock().unwrap())), 1);
        });
    });
}

#[test]
fn a_scope_s_own_part_of_a_broadcast_runs_in_a_yield_or_an_inner_wait() {
    watchdog(|| {
        let (done, both) = (AtomicUsize::new(0), Barrier::new(2));
        pool(1).scope(|scope| {
            scope.spawn_broadcast(|_, _| done.store(1, SeqCst));
            assert_eq!(rayon::yield_now(), Some(Yield::Executed));
            assert_eq!(done.load(SeqCst), 1);
        });
        pool(2).scope(|scope| {
            scope.spawn_broadcast(|_, _| _ = both.wait());
            assert_eq!(rayon::broadcast(|context| context.index()), [0, 1]);
        });
    });
}

#[test]
fn a_yield_runs_one_job_of_a_scope() {
    watchdog(|| {
        let ran = AtomicUsize::new(0);
        pool(1).scope(|scope| {
            (0..3).for_each(|_| scope.spawn(|_| _ = ran.fetch_add(1, SeqCst)));
            for expected in 1..=3 {
                assert_eq!(rayon::yield_now(), Some(Yield::Executed));
                assert_eq!(ran.load(SeqCst), expected);
            }
        });
    });
}

#[test]
fn jobs_have_indices_after_the_thread_that_built_the_pool_has_ended() {
    watchdog(|| {
        let build = || {
            ThreadPoolBuilder::new()
                .num_threads(2)
                .use_current_thread()
                .build()
        };
        let (pool, indices) = (thread::spawn(build).join().unwrap(), Indices::default());
        let check = |_| (nap(1), indices.check()).1;
        pool.unwrap()
            .install(|| (0..100).into_par_iter().for_each(check));
    });
}

#[test]
fn a_scoped_pool_ends_after_its_builder_ran_a_broadcast_while_it_waited() {
    watchdog(|| {
        let builder = ThreadPoolBuilder::new().num_threads(2).use_current_thread();
        let ran = AtomicUsize::new(0);
        let count = || _ = rayon::broadcast(|_| ran.fetch_add(1, SeqCst));
        let ended =
            builder.build_scoped(|thread| thread.run(), |pool| pool.install(|| stolen(count)));
        assert!(ended.is_ok() && ran.load(SeqCst) == 2);
    });
}

#[test]
fn a_panic_handler_may_spawn_after_the_pool_s_handle_has_gone() {
    watchdog(|| {
        let ((send, handled), (release, released)) = (channel(), channel::<()>());
        let handler = move |panic: Box<dyn std::any::Any + Send>| {
            let attempt = *panic.downcast::<u8>().unwrap();
            if attempt == 1 {
                rayon::spawn(|| resume_unwind(Box::new(2_u8)));
            }
            send.send(attempt).unwrap();
        };
        let builder = ThreadPoolBuilder::new().num_threads(1);
        builder
            .panic_handler(handler)
            .build()
            .unwrap()
            .spawn(move || {
                _ = released.recv();
                resume_unwind(Box::new(1_u8));
            });
        drop(release);
        assert_eq!(Vec::from_iter(handled.iter().take(2)), [1, 2]);
    });
}
