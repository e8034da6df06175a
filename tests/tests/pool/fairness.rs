//! Outside work starts after a bounded time. The tests count the slow tasks that go before it, which
//! a busy machine can only make fewer.

use asyncrt::{AsyncValueRef, DeviceRef};
use asyncrt_tests::{Counter, Gate, Log, in_task, pool, watchdog};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

const SLOW: Duration = Duration::from_millis(5);
/// As many slow tasks as fit in 20 ms, and two more.
const BOUND: usize = 6;

/// Slow tasks, which turn quick once the test has seen enough.
#[derive(Clone, Default)]
struct Load {
    started: Counter,
    stop: Gate,
}

impl Load {
    fn tasks(&self) -> impl Iterator<Item = impl FnOnce() + Send + use<>> + use<> {
        let loads = vec![self.clone(); 2000].into_iter();
        loads.map(|load| move || load.run_one())
    }

    fn run_one(&self) {
        self.started.bump();
        if !self.stop.is_open() {
            thread::sleep(SLOW);
        }
    }

    /// Submits 20 tasks, and returns how many slow ones started after that and before the last.
    fn delay_of_backlog(&self, submit: impl Fn(Box<dyn FnOnce() + Send>)) -> usize {
        self.started.wait_for(3);
        let seen = Log::new();
        for (seen, started) in vec![(seen.clone(), self.started.clone()); 20] {
            submit(Box::new(move || seen.push(started.get())));
        }
        let before = self.started.get();
        let last = seen.wait_for(20).into_iter().max().unwrap();
        self.stop.open();
        last.saturating_sub(before)
    }
}

fn fan_out(device: DeviceRef) -> Load {
    let load = Load::default();
    let tasks = load.tasks();
    device.add_task(move || tasks.for_each(|task| device.add_task(task)));
    load
}

#[test]
fn a_whole_backlog_of_outside_tasks_overtakes_a_fan_out() {
    watchdog(|| {
        let device = pool(1);
        let delay = fan_out(*device).delay_of_backlog(|task| device.add_task(task));
        assert!(delay <= BOUND, "{delay}");
    });
}

#[test]
fn a_worker_s_mail_overtakes_a_fan_out() {
    watchdog(|| {
        let device = pool(1);
        let delay = fan_out(*device).delay_of_backlog(|task| device.add_task_on(0, task));
        assert!(delay <= BOUND, "{delay}");
    });
}

#[test]
fn the_waiters_of_a_fired_timer_overtake_a_fan_out() {
    watchdog(|| {
        let device = pool(1);
        let delay = fan_out(*device).delay_of_backlog(|task| {
            let timer = device.timer(Duration::from_micros(100)).value();
            timer.clone().and_then_sync(|_| task());
            device.wait(&timer).unwrap();
        });
        assert!(delay <= BOUND, "{delay}");
    });
}

#[test]
fn outside_tasks_start_while_a_wait_runs_a_fan_out_in_place() {
    watchdog(|| {
        let (owner, load) = (pool(1), Load::default());
        let (device, tasks) = (owner.handle(), load.tasks());
        device.add_task(move || {
            let children: Vec<_> = tasks.map(|task| device.spawn(task)).collect();
            device.wait(&children).unwrap();
        });
        // They need another thread, and the system decides how soon that runs.
        let delay = load.delay_of_backlog(|task| device.add_task(task));
        assert!(delay <= 50 * BOUND, "{delay}");
        owner.shutdown().unwrap();
    });
}

#[test]
fn an_outside_task_that_keeps_coming_back_leaves_the_worker_time_for_its_own() {
    watchdog(|| {
        let (device, load) = (pool(1), Load::default());
        let (handle, tasks, polls) = (device.handle(), load.tasks(), Counter::new());
        let (started, counted) = (load.started.clone(), polls.clone());
        let yielding = in_task(handle, move || {
            tasks.for_each(|task| handle.add_task(task));
            handle.spawn_future(std::future::poll_fn(move |context| {
                if started.get() >= 10 {
                    return std::task::Poll::Ready(Ok(()));
                }
                counted.bump();
                context.waker().wake_by_ref();
                std::task::Poll::Pending
            }))
        });
        device.wait(&yielding).unwrap();
        load.stop.open();
        assert!(polls.get() <= 20, "{}", polls.get());
    });
}

#[test]
fn a_long_backlog_is_not_run_breadth_first() {
    watchdog(|| {
        let owner = pool(1);
        let (device, go) = (owner.handle(), Gate::new());
        let (open, peak) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
        let gate = go.clone();
        device.add_task(move || gate.wait());
        let request = |_| {
            let (open, peak) = (open.clone(), peak.clone());
            let (promise, done) = AsyncValueRef::promise(device);
            device.add_task(move || {
                peak.fetch_max(open.fetch_add(1, SeqCst), SeqCst);
                device.add_local_task(move || {
                    device.add_local_task(move || promise.emplace(open.fetch_sub(1, SeqCst)));
                });
            });
            done
        };
        device.add_task(move || (0..4).for_each(|_| device.add_task(|| thread::sleep(SLOW))));
        let requests: Vec<_> = (0..5000).map(request).collect();
        go.open();
        device.wait(&requests).unwrap();
        assert!(peak.load(SeqCst) <= 600, "{peak:?}");
    });
}

#[test]
fn a_fired_timer_overtakes_a_backlog_of_outside_tasks() {
    watchdog(|| {
        let (device, load) = (pool(1), Load::default());
        load.tasks().for_each(|task| device.add_task(task));
        // A waiter that comes after the timer has fired is one more outside task, so try again then.
        let (timer, seen) = loop {
            let (timer, started) = (device.timer(4 * SLOW).value(), load.started.clone());
            let seen = timer.map(move |()| started.get());
            if !timer.is_ready() {
                break (timer, seen);
            }
        };
        asyncrt_tests::eventually("the timer fires", || timer.is_ready());
        let before = load.started.get();
        let delay = device.wait(&seen).unwrap().saturating_sub(before);
        load.stop.open();
        assert!(delay <= BOUND, "{delay}");
    });
}

#[test]
fn an_outside_task_overtakes_a_backlog_of_mail() {
    watchdog(|| {
        let (device, load) = (pool(1), Load::default());
        load.tasks().for_each(|task| device.add_task_on(0, task));
        let started = load.started.clone();
        let seen = device.spawn(move || started.get());
        let before = load.started.get();
        let delay = device.wait(&seen).unwrap().saturating_sub(before);
        load.stop.open();
        assert!(delay <= BOUND, "{delay}");
    });
}

/// Queues `count` waiters of timers that have all fired by the time it returns.
fn fired_together<R: Send + Sync + 'static>(
    device: DeviceRef,
    count: usize,
    waiter: impl Fn() -> R + Clone + Send + 'static,
) -> Vec<AsyncValueRef<R>> {
    let mut waiters = Vec::new();
    while waiters.len() < count {
        let (timer, waiter) = (device.timer(4 * SLOW).value(), waiter.clone());
        let result = timer.map(move |()| waiter());
        if !timer.is_ready() {
            waiters.push(result);
        }
    }
    // Timers fire in order, so this one is after the others' waiters have been queued.
    device.wait(&device.timer(4 * SLOW).value()).unwrap();
    waiters
}

/// Keeps the only worker busy until the gate opens.
fn hold(device: DeviceRef) -> Gate {
    let gate = Gate::new();
    let held = gate.clone();
    device.add_task(move || held.wait());
    gate
}

#[test]
fn timers_that_fire_together_all_overtake_a_backlog_of_outside_tasks() {
    watchdog(|| {
        let (device, load) = (pool(1), Load::default());
        let busy = hold(*device);
        load.tasks().for_each(|task| device.add_task(task));
        let started = load.started.clone();
        let waiters = fired_together(*device, 200, move || started.get());
        busy.open();
        let delay = *device.wait(&waiters).unwrap().into_iter().max().unwrap();
        load.stop.open();
        assert!(delay <= BOUND, "{delay}");
    });
}

#[test]
fn an_outside_task_overtakes_the_slow_waiters_of_timers() {
    watchdog(|| {
        let (device, load) = (pool(1), Load::default());
        let (busy, slow) = (hold(*device), load.clone());
        let _waiters = fired_together(*device, 60, move || slow.run_one());
        let started = load.started.clone();
        let seen = device.spawn(move || started.get());
        busy.open();
        let delay = *device.wait(&seen).unwrap();
        load.stop.open();
        assert!(delay <= BOUND, "{delay}");
    });
}

#[test]
fn timers_that_keep_firing_leave_the_worker_time_for_its_own_tasks() {
    fn tick(device: DeviceRef, load: Load) {
        let timer = device.timer(SLOW / 5).value();
        timer.and_then_async(move |_| {
            if !load.stop.is_open() {
                load.run_one();
                tick(device, load);
            }
        });
    }
    watchdog(|| {
        let (owner, own, ticks) = (pool(1), Load::default(), Load::default());
        let (device, tasks, ticking) = (owner.handle(), own.tasks(), ticks.clone());
        device.add_task(move || {
            tasks.for_each(|task| device.add_task(task));
            (0..3).for_each(|_| tick(device, ticking.clone()));
        });
        own.started.wait_for(20);
        let between = ticks.started.get();
        [own.stop, ticks.stop].iter().for_each(Gate::open);
        // A turn has the three that are queued as it starts. By count, 20 would wait for 2,000.
        assert!(between <= 20 * 10, "{between}");
    });
}

#[test]
fn a_fired_timer_overtakes_a_long_backlog_whose_tasks_leave_work_behind() {
    watchdog(|| {
        let (owner, load, opened) = (pool(1), Load::default(), Counter::new());
        let (device, busy) = (owner.handle(), hold(*owner));
        for (load, opened) in vec![(load.clone(), opened.clone()); 1000] {
            device.add_task(move || {
                opened.bump();
                for load in vec![load; 10] {
                    device.add_task(move || load.run_one());
                }
            });
        }
        busy.open();
        opened.wait_for(256);
        for _ in 0..5 {
            let started = load.started.clone();
            let seen = fired_together(device, 1, move || started.get());
            let before = load.started.get();
            let delay = device.wait(&seen).unwrap()[0].saturating_sub(before);
            assert!(delay <= BOUND, "{delay}");
        }
        load.stop.open();
    });
}
