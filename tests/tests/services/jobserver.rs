use crate::{SOON, on_a_spare, spawn_on};
use asyncrt::{AsyncValueRef, CpuDevice};
use asyncrt_tests::{Counter, Gate, alone, eventually, in_task, watchdog};
use jobserver::Client;
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::IntoRawFd;
use std::path::Path;
use std::process::{self, Command};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::{env, io, thread};

fn sharing(client: &Client, threads: usize) -> CpuDevice {
    let builder = CpuDevice::builder().threads(threads);
    builder.jobserver(client.clone()).build().unwrap()
}

/// Returns only if `parties` tasks run at the same time.
fn run_together(device: &CpuDevice, parties: usize) {
    let met = Counter::new();
    let meet = |met: Counter| device.spawn(move || met.meet(parties));
    let tasks: Vec<_> = (0..parties).map(|_| meet(met.clone())).collect();
    device.wait(&tasks).unwrap();
}

#[test]
fn one_more_task_runs_than_there_are_tokens_and_idle_workers_give_them_back() {
    for tokens in [0, 1, 3] {
        watchdog(move || {
            let client = Client::new(tokens).unwrap();
            let device = sharing(&client, 6);
            run_together(&device, tokens + 1);

            let running = Arc::new(AtomicUsize::new(0));
            let count = |running: Arc<AtomicUsize>| {
                let seen = running.fetch_add(1, SeqCst) + 1;
                thread::sleep(SOON);
                running.fetch_sub(1, SeqCst);
                seen
            };
            let tasks = std::iter::repeat_n(running, 40).map(|r| device.spawn(move || count(r)));
            let tasks: Vec<_> = tasks.collect();
            assert!(
                device
                    .wait(&tasks)
                    .unwrap()
                    .iter()
                    .all(|&seen| seen <= tokens + 1)
            );
            eventually("the tokens are back", || {
                client.available().unwrap() == tokens
            });
        });
    }
}

#[test]
fn a_token_that_comes_later_is_put_to_work() {
    watchdog(|| {
        let client = Client::new(1).unwrap();
        let elsewhere = client.acquire().unwrap();
        let (device, met) = (sharing(&client, 2), Counter::new());
        let both = [met.clone(), met.clone()].map(|met| device.spawn(move || met.meet(2)));
        met.wait_for(1);
        thread::sleep(10 * SOON);
        assert_eq!(met.get(), 1);
        drop(elsewhere);
        device.wait(&both).unwrap();
    });
}

#[test]
fn with_no_token_waits_forks_and_pinned_tasks_all_finish() {
    watchdog(|| {
        let client = Client::new(0).unwrap();
        let owner = sharing(&client, 3);
        let device = owner.handle();
        assert_eq!(on_a_spare(&owner, || 1), 1);
        assert_eq!(in_task(device, move || device.join(|| 1, || 2)), (1, 2));
        let pinned =
            [0, 1, 2].map(|worker| spawn_on(device, worker, move || device.worker_index()));
        assert_eq!(
            device.wait(&pinned).unwrap(),
            [&Some(0), &Some(1), &Some(2)]
        );
        owner.shutdown().unwrap();
        assert_eq!(client.available().unwrap(), 0);
    });
}

#[test]
fn every_token_is_back_when_the_drop_returns() {
    watchdog(|| {
        let client = Client::new(3).unwrap();
        for tasks in 0..50 {
            let device = sharing(&client, 4);
            (0..tasks).for_each(|_| device.add_task(thread::yield_now));
            drop(device);
            assert_eq!(client.available().unwrap(), 3);
        }
    });
}

#[test]
fn a_device_that_its_own_task_drops_gives_its_tokens_back() {
    watchdog(|| {
        let (client, dropped) = (Client::new(2).unwrap(), Gate::new());
        let (device, gate) = (sharing(&client, 3), dropped.clone());
        run_together(&device, 3);
        device.handle().add_task(move || {
            drop(device);
            gate.open();
        });
        dropped.wait();
        eventually("the tokens are back", || client.available().unwrap() == 2);
    });
}

#[test]
fn a_broken_jobserver_leaves_one_worker_and_is_reported_at_shutdown() {
    alone(|| {
        let (ended, _) = io::pipe().unwrap();
        let (_reader, writer) = io::pipe().unwrap();
        let (read, write) = (ended.into_raw_fd(), writer.into_raw_fd());
        // SAFETY: this process's other threads only wait for this one, and the descriptors stay open.
        let client = unsafe {
            env::set_var(
                "CARGO_MAKEFLAGS",
                format!("--jobserver-auth={read},{write}"),
            );
            Client::from_env().unwrap()
        };
        // Nothing shows when the request has failed, so try until it was before the shutdown.
        eventually("the failure is reported", || {
            let device = sharing(&client, 2);
            let tasks = [(); 4].map(|()| device.spawn(|| thread::sleep(SOON)));
            device.wait(&tasks).unwrap();
            device
                .shutdown()
                .is_err_and(|error| error.message().contains("jobserver"))
        });
    });
}

const LOG: &str = "ASYNCRT_TEST_JOB_LOG";

/// Runs the calling test as each of `jobs` jobs of `make -j4`, where it does `job` on a device of 8
/// workers. Returns what they appended to the file that they share.
fn under_make(jobs: usize, job: fn(&CpuDevice, &File)) -> String {
    if let Some(log) = env::var_os(LOG) {
        // SAFETY: `make` opened the descriptors that it names, and this process has closed none.
        let client = unsafe { Client::from_env() }.expect("make passes its jobserver on");
        let log = File::options().append(true).open(log).unwrap();
        watchdog(move || job(&sharing(&client, 8), &log));
        process::exit(0);
    }
    let test = thread::current().name().unwrap().to_owned();
    let directory =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("make-{}-{jobs}", process::id()));
    fs::create_dir_all(&directory).unwrap();
    let targets = Vec::from_iter((0..jobs).map(|n| format!("job{n}"))).join(" ");
    let makefile =
        format!("all: {targets}\n{targets}:\n\t+@$$ASYNCRT_TEST_RUNNER \"$$JOB\" {test} --exact\n");
    fs::write(directory.join("Makefile"), makefile).unwrap();
    fs::write(directory.join("log"), "").unwrap();
    let output = Command::new("make")
        .arg("-j4")
        .current_dir(&directory)
        .env("JOB", env::current_exe().unwrap())
        .env(LOG, "log")
        .env_remove("CARGO_MAKEFLAGS")
        .env_remove("MAKEFLAGS")
        .env_remove("MFLAGS")
        .output()
        .expect("this test needs GNU make");
    // `make` complains there if it ends with tokens missing.
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    let log = fs::read_to_string(directory.join("log")).unwrap();
    fs::remove_dir_all(directory).unwrap();
    log
}

#[test]
fn eight_compilers_under_make_j4_run_at_most_four_tasks() {
    let log = under_make(8, |device, log| {
        let tasks = (0..24).map(|_| {
            let mut log = log.try_clone().unwrap();
            device.spawn(move || {
                log.write_all(b"(").unwrap();
                thread::sleep(SOON);
                log.write_all(b")").unwrap();
            })
        });
        device.wait(&tasks.collect::<Vec<_>>()).unwrap();
    });
    assert_eq!(log.len(), 8 * 24 * 2);
    let depths = log.chars().scan(0, |depth, bracket| {
        *depth += if bracket == '(' { 1 } else { -1 };
        Some(*depth)
    });
    assert!(depths.max() <= Some(4), "{log}");
}

#[test]
fn a_lone_compiler_under_make_j4_gets_all_four() {
    let log = under_make(1, |device, mut log| {
        run_together(device, 4);
        log.write_all(b"met").unwrap();
    });
    assert_eq!(log, "met");
}

#[test]
fn a_pool_that_went_idle_while_waiting_for_a_token_still_takes_work() {
    watchdog(|| {
        let device = sharing(&Client::new(0).unwrap(), 2);
        for _ in 0..20 {
            let (handle, ran) = (device.handle(), Counter::new());
            let counters = [ran.clone(), ran.clone(), ran.clone()];
            device.add_task(move || {
                for ran in counters {
                    handle.add_task(move || _ = ran.bump());
                }
            });
            // Not `wait`, which would wake a worker itself.
            ran.wait_for(3);
            thread::sleep(SOON);
        }
    });
}

/// Measures how many tasks are running at once.
#[derive(Clone, Default)]
struct Crowd(Arc<(AtomicUsize, AtomicUsize)>);

impl Crowd {
    fn work(&self) {
        let (now, peak) = &*self.0;
        peak.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        thread::sleep(SOON);
        now.fetch_sub(1, SeqCst);
    }

    fn peak(&self) -> usize {
        self.0.1.load(SeqCst)
    }
}

#[test]
fn tasks_that_resume_together_keep_to_the_tokens() {
    alone(|| {
        let client = Client::new(1).unwrap();
        let owner = sharing(&client, 4);
        let (device, crowd, blocked) = (owner.handle(), Crowd::default(), Counter::new());
        let (promise, value) = AsyncValueRef::promise(device);
        let tasks = [(); 64].map(|()| {
            let (value, crowd, blocked) = (value.clone(), crowd.clone(), blocked.clone());
            device.spawn(move || {
                blocked.bump();
                device.wait(&value).unwrap();
                crowd.work();
            })
        });
        blocked.wait_for(64);
        promise.emplace(());
        device.wait(&tasks).unwrap();
        assert!(crowd.peak() <= 2, "{}", crowd.peak());
        owner.shutdown().unwrap();
        assert_eq!(client.available().unwrap(), 1);
    });
}

#[test]
fn the_devices_of_a_process_share_one_implicit_token() {
    alone(|| {
        for tokens in [0, 2] {
            let (client, crowd) = (Client::new(tokens).unwrap(), Crowd::default());
            let devices = [(); 3].map(|()| sharing(&client, 4));
            let start = |n: usize| {
                let crowd = crowd.clone();
                devices[n % 3].spawn(move || crowd.work())
            };
            devices[0]
                .wait(&Vec::from_iter((0..90).map(start)))
                .unwrap();
            assert!(crowd.peak() <= tokens + 1, "{}", crowd.peak());
        }
    });
}

#[test]
fn a_device_that_is_always_busy_hands_the_implicit_token_to_another() {
    fn respawn(device: asyncrt::DeviceRef, crowd: Crowd, stop: Gate) {
        crowd.work();
        if !stop.is_open() {
            device.add_local_task(move || respawn(device, crowd, stop));
        }
    }
    alone(|| {
        let (client, crowd, stop) = (Client::new(0).unwrap(), Crowd::default(), Gate::new());
        let [busy, other] = [(); 2].map(|()| sharing(&client, 2));
        respawn(*busy, crowd.clone(), stop.clone());
        for crowd in vec![crowd.clone(); 5] {
            in_task(&other, move || crowd.work());
        }
        stop.open();
        assert_eq!(crowd.peak(), 1);
    });
}

#[test]
fn a_token_is_overdrawn_when_its_holder_needs_a_lock_of_a_resumed_task() {
    alone(|| {
        let owner = sharing(&Client::new(0).unwrap(), 1);
        let (device, lock) = (owner.handle(), Arc::new(Mutex::new(0)));
        let other = in_task(device, move || {
            let mut guard = lock.lock().unwrap();
            let (lock, (promise, started)) = (lock.clone(), AsyncValueRef::promise(device));
            let other = device.spawn(move || {
                promise.emplace(());
                *lock.lock().unwrap()
            });
            device.wait(&started).unwrap();
            *guard = 1;
            other
        });
        assert_eq!(*device.wait(&other).unwrap(), 1);
    });
}

#[test]
fn a_token_is_overdrawn_when_its_holder_blocks_unseen_on_another_device() {
    alone(|| {
        let client = Client::new(0).unwrap();
        let [first, second] = [(); 2].map(|()| sharing(&client, 2));
        let (second, ran) = (second.handle(), Counter::new());
        let ran = in_task(&first, move || {
            for ran in vec![ran.clone(); 100] {
                second.add_task(move || _ = ran.bump());
            }
            ran.wait_for(100);
            ran.get()
        });
        assert_eq!(ran, 100);
    });
}
