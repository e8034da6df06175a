//! The global and the ambient device, and where stray panics go.

use asyncrt::{AsyncValueRef, CpuDevice, DeviceError, DeviceRef, ErrorKind};
use asyncrt_tests::{
    Gate, Log, alone, alone_output, builders, in_task, panic_message, pool, watchdog,
};
use std::panic::resume_unwind;
use std::time::Duration;

/// Only for a test that is alone in its process.
fn set_environment(variables: &[(&str, &str)]) {
    let names = [
        "ASYNCRT_THREADS",
        "RAYON_NUM_THREADS",
        "ASYNCRT_SEED",
        "CARGO_MAKEFLAGS",
    ];
    // SAFETY: the process's other threads are blocked until this test ends.
    unsafe {
        names.iter().for_each(|name| std::env::remove_var(name));
        variables
            .iter()
            .for_each(|(name, value)| std::env::set_var(name, value));
    }
}

#[test]
fn outside_work_starts_beside_a_loop_or_a_scope_but_rayon_s_calls_keep_to_the_workers() {
    alone(|| {
        set_environment(&[("ASYNCRT_THREADS", "1")]);
        let device = DeviceRef::global();
        type Item<'a> = &'a (dyn Fn() + Sync);
        // Returns where an outside task ran that was queued while `load` ran its slow items.
        let beside = |items: usize, load: &(dyn Fn(usize, Item<'_>) + Sync)| {
            let (began, ran, index) = (Gate::new(), Gate::new(), Log::new());
            let item = || {
                began.open();
                if !ran.is_open() {
                    std::thread::sleep(Duration::from_millis(2));
                }
            };
            std::thread::scope(|threads| {
                threads.spawn(|| device.install(|| load(items, &item)));
                began.wait();
                let (ran, index) = (ran.clone(), index.clone());
                device.add_task(move || {
                    index.push(device.worker_index());
                    ran.open();
                });
            });
            index.wait_for(1)[0]
        };
        let in_place = |items, item: Item<'_>| {
            device.scope_in_place(asyncrt::SpawnOrder::Lifo, |spawner| {
                (0..items).for_each(|_| spawner.spawn(|_| item()));
            });
        };
        assert_eq!(beside(30, &in_place), Some(0));
        let a_loop = |items, item: Item<'_>| device.parallel_for(0..items, |_| item());
        assert_eq!(beside(10_000, &a_loop), None);
        let a_scope = |items, item: Item<'_>| {
            device.scope(|scope| (0..items).for_each(|_| scope.spawn(item)));
        };
        assert_eq!(beside(10_000, &a_scope), None);
    });
}

#[test]
fn the_ambient_device_is_the_tasks_then_the_block_ons_then_the_global_one() {
    watchdog(|| {
        let (first, second) = (pool(1), pool(1));
        let (a, b) = (first.handle(), second.handle());
        assert_eq!(in_task(a, DeviceRef::ambient), a);
        let nested = a.block_on(async {
            (
                b.block_on(async { DeviceRef::ambient() }),
                DeviceRef::ambient(),
            )
        });
        assert_eq!(nested, (b, a));
        assert_eq!(
            in_task(a, move || b.block_on(async { DeviceRef::ambient() })),
            a
        );
        assert_eq!(DeviceRef::ambient(), DeviceRef::global());
    });
}

#[test]
fn the_programs_size_comes_first_and_the_device_is_built_once() {
    alone(|| {
        set_environment(&[("ASYNCRT_THREADS", "5")]);
        let zero = CpuDevice::builder().threads(0).build_global();
        assert!(matches!(zero, Err(DeviceError::ZeroThreads)));
        CpuDevice::builder().threads(3).build_global().unwrap();
        assert_eq!(DeviceRef::global().parallelism(), 3);
        let again = CpuDevice::builder().build_global();
        assert!(matches!(again, Err(DeviceError::GlobalExists)));
    });
}

#[test]
fn our_variable_comes_before_rayons() {
    alone(|| {
        set_environment(&[("ASYNCRT_THREADS", "5"), ("RAYON_NUM_THREADS", "7")]);
        assert_eq!(DeviceRef::global().parallelism(), 5);
    });
}

#[test]
fn each_senseless_value_gets_one_message_and_is_ignored() {
    let output = alone_output(|| {
        set_environment(&[
            ("ASYNCRT_THREADS", "99999999"),
            ("RAYON_NUM_THREADS", "7"),
            ("ASYNCRT_SEED", "-1"),
            ("ASYNCRT_TRACE", "no/such/folder/trace.json"),
        ]);
        assert_eq!([DeviceRef::global(); 2].map(DeviceRef::parallelism), [7; 2]);
    });
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{stderr}");
    for name in ["ASYNCRT_THREADS=", "ASYNCRT_SEED=", "ASYNCRT_TRACE="] {
        assert_eq!(stderr.matches(name).count(), 1, "{stderr}");
    }
}

#[test]
fn a_seed_gives_that_seeds_order_and_a_detached_task_still_runs() {
    fn order(device: DeviceRef) -> Vec<usize> {
        let log = Log::new();
        let push = |n| {
            let log = log.clone();
            device.spawn(move || log.push(n))
        };
        device.wait(&Vec::from_iter((0..20).map(push))).unwrap();
        log.take()
    }
    alone(|| {
        set_environment(&[("ASYNCRT_SEED", "7")]);
        let expected = order(asyncrt_tests::seeded(7).handle());
        CpuDevice::builder().threads(3).build_global().unwrap();
        assert_eq!(order(DeviceRef::global()), expected);
        let (ran, opener) = {
            let gate = Gate::new();
            (gate.clone(), gate)
        };
        DeviceRef::global().add_task(move || opener.open());
        ran.wait();
    });
}

#[test]
#[cfg(feature = "profile")]
#[cfg_attr(windows, ignore = "`process::exit` runs no exit handlers there")]
fn the_trace_is_written_at_exit() {
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/global-trace.json");
    let report = concat!(env!("CARGO_TARGET_TMPDIR"), "/global-report.txt");
    _ = [path, report].map(std::fs::remove_file);
    alone(move || {
        set_environment(&[("ASYNCRT_TRACE", path), ("ASYNCRT_REPORT", report)]);
        let own = pool(1);
        own.record_until_exit();
        // As a child process with the same variables would.
        std::fs::write(path, [b'x'; 1 << 16]).unwrap();
        own.wait(&own.spawn(|| ()).named("on a pool")).unwrap();
        drop(own);
        let device = DeviceRef::global();
        device
            .wait(&device.spawn(|| ()).named("the one task"))
            .unwrap();
    });
    let trace: serde_json::Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    for text in [trace.to_string(), std::fs::read_to_string(report).unwrap()] {
        assert!(
            text.contains("the one task") && text.contains("on a pool"),
            "{text}"
        );
    }
}

#[test]
#[cfg(all(feature = "jobserver", unix))]
fn the_global_device_joins_the_jobserver_of_its_environment() {
    use std::io::{Read, Write};
    use std::os::fd::AsRawFd;
    alone(|| {
        let (mut read, mut write) = std::io::pipe().unwrap();
        for descriptor in [read.as_raw_fd(), write.as_raw_fd()] {
            // SAFETY: the descriptor is open, and this only makes it look inherited.
            assert_eq!(unsafe { libc::fcntl(descriptor, libc::F_SETFD, 0) }, 0);
        }
        write.write_all(b"+").unwrap();
        let flags = format!(
            "--jobserver-auth={},{}",
            read.as_raw_fd(),
            write.as_raw_fd()
        );
        set_environment(&[("CARGO_MAKEFLAGS", &flags), ("ASYNCRT_THREADS", "2")]);
        let (started, end) = (asyncrt_tests::Counter::new(), Gate::new());
        for (started, end) in vec![(started.clone(), end.clone()); 2] {
            DeviceRef::global().add_task(move || {
                started.bump();
                end.wait();
            });
        }
        started.wait_for(2);
        // The one token is out, so the next byte in the pipe is ours.
        write.write_all(b"!").unwrap();
        let mut next = [0];
        read.read_exact(&mut next).unwrap();
        assert_eq!(&next, b"!");
        end.open();
    });
}

#[test]
fn a_strangers_panic_fails_no_wait_on_the_global_device() {
    watchdog(|| {
        let device = DeviceRef::global();
        device.add_task(|| resume_unwind(Box::new("a stranger's")));
        let (_promise, never) = AsyncValueRef::<()>::promise(device);
        let error = device.wait_timeout(&never, Duration::from_millis(50));
        assert_eq!(error.unwrap_err().kind(), ErrorKind::TimedOut);
    });
}

#[test]
fn a_handler_gets_every_stray_panic_even_if_it_panics_itself() {
    watchdog(|| {
        for builder in builders() {
            let (seen, log) = {
                let log = Log::new();
                (log.clone(), log)
            };
            let handler = move |panic: asyncrt::Diagnostic| {
                log.push(panic.with_panic_payload(|n: &u8| *n));
                panic.resume_panic()
            };
            let device = builder.on_panic(handler).build().unwrap();
            assert!(device.has_panic_handler());
            (0..3).for_each(|_| device.add_task(|| resume_unwind(Box::new(7_u8))));
            device.shutdown().unwrap();
            assert_eq!(seen.take(), [Some(7); 3]);
        }
    });
}

#[test]
fn a_spawner_that_uses_the_global_device_gets_a_panic_and_not_a_hang() {
    alone(|| {
        set_environment(&[]);
        let message = panic_message(|| {
            CpuDevice::builder().build_global_with(|_| {
                _ = DeviceRef::global();
                Ok(())
            })
        });
        assert!(message.contains("that is opening it"), "{message}");
        assert_eq!(in_task(DeviceRef::global(), || 7), 7);
    });
}

#[test]
#[cfg(all(feature = "jobserver", unix))]
fn the_programs_own_pipe_is_not_taken_for_a_jobserver() {
    use std::os::fd::AsRawFd;
    alone(|| {
        let (read, write) = std::io::pipe().unwrap();
        let flags = format!(
            "--jobserver-auth={},{}",
            read.as_raw_fd(),
            write.as_raw_fd()
        );
        set_environment(&[("CARGO_MAKEFLAGS", &flags), ("ASYNCRT_THREADS", "3")]);
        // The pipe is empty, so as a jobserver it would never let three tasks run at once.
        let started = asyncrt_tests::Counter::new();
        DeviceRef::global().broadcast(|_| started.meet(3));
    });
}

#[test]
fn a_failed_open_does_not_wait_for_a_hook_that_wants_the_global_device() {
    alone(|| {
        set_environment(&[]);
        let (in_hook, got_one) = (Gate::new(), Gate::new());
        let (entering, leaving) = (in_hook.clone(), got_one.clone());
        let builder = CpuDevice::builder().threads(2).on_thread_start(move || {
            entering.open();
            _ = DeviceRef::global();
            leaving.open();
        });
        let built = builder.build_global_with(|worker| {
            if worker.index() == 0 {
                return std::thread::Builder::new().spawn(|| worker.run()).map(drop);
            }
            in_hook.wait();
            Err(std::io::Error::other("no more"))
        });
        assert!(matches!(built, Err(DeviceError::ThreadStart { .. })));
        got_one.wait();
    });
}

#[test]
#[cfg(all(feature = "jobserver", unix))]
fn the_global_device_gives_its_tokens_back_at_exit() {
    use std::io::{Read, Write};
    use std::os::fd::AsRawFd;
    use std::sync::Mutex;
    static PIPE: Mutex<Option<(std::io::PipeReader, std::io::PipeWriter)>> = Mutex::new(None);
    extern "C" fn print_tokens() {
        let (mut read, mut write) = PIPE.lock().unwrap().take().unwrap();
        let mut tokens = [0; 8];
        write.write_all(b"!").unwrap();
        let count = read.read(&mut tokens).unwrap();
        eprint!("left {}", String::from_utf8_lossy(&tokens[..count]));
    }
    let output = alone_output(|| {
        let (read, mut write) = std::io::pipe().unwrap();
        let descriptors = [read.as_raw_fd(), write.as_raw_fd()];
        for descriptor in descriptors {
            // SAFETY: the descriptor is open, and this only makes it look inherited.
            assert_eq!(unsafe { libc::fcntl(descriptor, libc::F_SETFD, 0) }, 0);
        }
        write.write_all(b"++").unwrap();
        *PIPE.lock().unwrap() = Some((read, write));
        // SAFETY: any safe function may run at exit. This one runs after the device's, which is newer.
        assert_eq!(unsafe { libc::atexit(print_tokens) }, 0);
        let flags = format!("--jobserver-auth={},{}", descriptors[0], descriptors[1]);
        set_environment(&[("CARGO_MAKEFLAGS", &flags), ("ASYNCRT_THREADS", "4")]);
        let started = asyncrt_tests::Counter::new();
        for started in vec![started.clone(); 4] {
            DeviceRef::global().add_task(move || {
                started.bump();
                std::thread::sleep(Duration::from_secs(3600));
            });
        }
        started.wait_for(3);
    });
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(stderr.ends_with("left ++!"), "{stderr}");
}
