//! The end of a scope, after which no task may touch what it borrowed.

use std::sync::Mutex;

use asyncrt::internals::closed_device;
use asyncrt::{CpuDevice, Scope, ScopedPromise, ScopedValue, SpawnOrder, Task, WorkQueue};
use asyncrt_loom_tests::{
    Data, Duty, Latch, bounded, note, race, race3, start_exploring, stop_exploring,
};
use loom::thread::{self, JoinHandle, ThreadId};

use crate::fixtures::{Shelf, idle_pool, spawn_thread};

/// Runs `model` on a host that gives each task a new thread.
fn with_thread_per_task(model: impl FnOnce(&CpuDevice)) {
    #[derive(Clone, Default)]
    struct Threads(std::sync::Arc<Mutex<Vec<JoinHandle<()>>>>);
    impl WorkQueue for Threads {
        fn add_task(&self, task: Task) {
            let thread = spawn_thread(|| task.run());
            self.0.lock().unwrap().push(thread);
        }

        fn parallelism(&self) -> usize {
            2
        }
    }

    let threads = Threads::default();
    let builder = CpuDevice::builder().work_queue(threads.clone());
    let device = builder.build().unwrap();
    start_exploring();
    model(&device);
    stop_exploring();
    let next = || threads.0.lock().unwrap().pop();
    std::iter::from_fn(next).for_each(|thread| thread.join().unwrap());
}

/// A task that must run once, and that writes 7 to what it borrows.
fn fill(borrowed: &Data) -> impl FnOnce() + Send {
    let (duty, owner) = (Duty::new(), thread::current().id());
    move || {
        let helped = thread::current().id() != owner;
        note(if helped { "helped" } else { "alone" });
        borrowed.set(7);
        duty.done();
    }
}

#[test]
fn end_against_ticket() {
    bounded(3, || {
        with_thread_per_task(|device| {
            let data = Data::new(0);
            device.scope(|scope| scope.spawn(fill(&data)));
            assert_eq!(data.get(), 7);
        });
    })
    .reaches(["alone", "helped"]);
}

#[test]
fn end_against_a_task_that_spawns() {
    bounded(2, || {
        with_thread_per_task(|device| {
            let data = Data::new(0);
            device.scope(|scope| scope.spawn(|| scope.spawn(fill(&data))));
            assert_eq!(data.get(), 7);
        });
    })
    .reaches(["alone", "helped"]);
}

/// The owner runs nothing, so a push that misses the ticket's return would strand the second task.
#[test]
fn push_against_the_ticket_s_return() {
    bounded(2, || {
        with_thread_per_task(|device| {
            let (data, ran) = (Data::new(0), Latch::default());
            device.scope(|scope| {
                let task = fill(&data);
                scope.spawn(|| ());
                scope.spawn(|| {
                    task();
                    ran.open();
                });
                ran.wait();
            });
            assert_eq!(data.get(), 7);
        });
    })
    .reaches(["helped"]);
}

/// The owner has emptied its queue with the ticket still on offer. Either the thread that redeems
/// that finds the next task, or the push offers another.
#[test]
fn push_against_a_ticket_that_finds_nothing() {
    bounded(3, || {
        let ((device, shelf), data) = (Shelf::device(), Data::new(0));
        device.scope(|scope| {
            scope.spawn(|| {
                let (ticket, task) = (shelf.take(), fill(&data));
                race(|| scope.spawn(task), || ticket.run());
                stop_exploring();
                shelf.run_the_rest();
                assert_eq!(data.get(), 7, "a queued task has no ticket");
            });
        });
    })
    .reaches(["alone", "helped"]);
}

/// The host runs only the first ticket, so the owner must wake for the task that the helper awaits.
#[test]
fn push_against_the_owner_s_sleep() {
    bounded(2, || {
        let (device, shelf) = Shelf::device();
        let (data, started, ran) = (Data::new(0), Latch::default(), Latch::default());
        let helper = device.scope(|scope| {
            scope.spawn(|| {
                started.open();
                scope.spawn(|| {
                    fill(&data)();
                    ran.open();
                });
                ran.wait();
            });
            let ticket = shelf.take();
            start_exploring();
            let helper = spawn_thread(|| ticket.run());
            started.wait();
            helper
        });
        stop_exploring();
        helper.join().unwrap();
        shelf.run_the_rest();
        assert_eq!(data.get(), 7);
    });
}

/// Under loom three tasks make a queue long, so the helper moves one to its own.
#[test]
fn end_against_a_stolen_batch() {
    bounded(1, || {
        let (device, shelf) = Shelf::device();
        let data = [0, 0, 0].map(Data::new);
        let helper = device.scope(|scope| {
            data.iter().for_each(|data| scope.spawn(fill(data)));
            let ticket = shelf.take();
            start_exploring();
            spawn_thread(|| ticket.run())
        });
        assert_eq!(data.each_ref().map(Data::get), [7; 3]);
        stop_exploring();
        helper.join().unwrap();
        shelf.run_the_rest();
    })
    .reaches(["alone", "helped"]);
}

#[test]
fn a_task_for_one_worker_against_the_end() {
    bounded(1, || {
        let (device, data) = (idle_pool(1), Data::new(0));
        start_exploring();
        device.scope_in_place(SpawnOrder::Lifo, |spawner| {
            let task = fill(&data);
            spawner.spawn_on(0, |_| task());
        });
        stop_exploring();
        assert_eq!(data.get(), 7);
    })
    .reaches(["helped"]);
}

/// Runs a scope on a host that runs no ticket, so that only the model's own threads race.
fn in_a_scope(body: impl for<'s> FnOnce(&'s Scope<'s, 'static>) + Send) {
    let (device, shelf) = Shelf::device();
    device.scope(|scope| {
        body(scope);
        stop_exploring();
    });
    shelf.run_the_rest();
}

#[test]
fn a_scoped_consumer_against_its_input() {
    bounded(2, || {
        in_a_scope(|s| {
            let (promise, value) = s.promise();
            let (next, ()) = race(
                || s.compute_after(value, |input: &Data| Data::new(input.get() + 1)),
                || promise.emplace(Data::new(1)),
            );
            assert_eq!(s.wait(next).unwrap().get(), 2);
        });
    });
}

/// Whichever thread finds both ready queues the node, and a reader polls an input meanwhile.
#[test]
fn two_inputs_of_a_scoped_value() {
    bounded(1, || {
        in_a_scope(|s| {
            let [(set_a, a), (set_b, b)] = [(); 2].map(|()| s.promise::<Data>());
            let sum = s.compute_after([a, b], |[a, b]| Data::new(a.get() + b.get()));
            let mut second = None;
            race(
                || {
                    set_a.emplace(Data::new(1));
                    if b.is_ready() {
                        second = b.result().map(|b| b.unwrap().get());
                    }
                },
                || set_b.emplace(Data::new(2)),
            );
            assert!(second.is_none_or(|b| b == 2));
            assert_eq!(s.wait(sum).unwrap().get(), 3);
        });
    });
}

/// A host that keeps each task for the thread that queued it, so that it orders no two threads.
#[derive(Clone, Default)]
struct OwnTasks(std::sync::Arc<Mutex<Vec<(ThreadId, Task)>>>);

impl OwnTasks {
    fn device() -> (CpuDevice, Self) {
        let host = Self::default();
        let builder = CpuDevice::builder().work_queue(host.clone());
        (builder.build().unwrap(), host)
    }

    fn run(&self) {
        let thread = thread::current().id();
        let next = || {
            let mut tasks = self.0.lock().unwrap();
            let index = tasks.iter().position(|(by, _)| *by == thread)?;
            Some(tasks.remove(index))
        };
        std::iter::from_fn(next).for_each(|(_, task)| task.run());
    }

    /// Writes 7 to `effect`, keeps the promise, and runs what that makes ready.
    fn keep(&self, promise: ScopedPromise<'_, ()>, effect: &Data) {
        effect.set(7);
        promise.emplace(());
        self.run();
    }
}

impl WorkQueue for OwnTasks {
    fn add_task(&self, task: Task) {
        self.0.lock().unwrap().push((thread::current().id(), task));
    }

    fn parallelism(&self) -> usize {
        2
    }
}

/// Must find 7 in each when it is dropped. It notes whether that is on the thread that made it.
struct Reader<'a>(&'a [Data], ThreadId);

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        assert!(self.0.iter().all(|effect| effect.get() == 7));
        note(["helped", "alone"][usize::from(thread::current().id() == self.1)]);
    }
}

/// A value whose closure is dropped unrun, and then reads `effects`. Its first input is `failed`, so
/// nobody loads the states of the others again, which would make up for a missing ordering.
fn read_after<'s, const N: usize>(
    s: &'s Scope<'s, '_>,
    failed: ScopedValue<'s, ()>,
    inputs: [ScopedValue<'s, ()>; N],
    effects: &'s [Data; N],
) -> ScopedValue<'s, ()> {
    let reader = Reader(effects, thread::current().id());
    s.compute_after((failed, inputs), move |_| drop(reader))
}

/// Whichever of the three finds no input left to watch sees what was done before each input became ready.
#[test]
fn a_scoped_consumer_against_two_inputs() {
    bounded(2, || {
        let ((device, host), effects) = (OwnTasks::device(), [0, 0].map(Data::new));
        device.scope(|s| {
            let [(lost, failed), (set_a, a), (set_b, b)] = [(); 3].map(|()| s.promise());
            drop(lost);
            race3(
                || {
                    read_after(s, failed, [a, b], &effects);
                    host.run();
                },
                || host.keep(set_a, &effects[0]),
                || host.keep(set_b, &effects[1]),
            );
            stop_exploring();
        });
    })
    .reaches(["alone", "helped"]);
}

/// A wait that fails still sees what was done before each input became ready. Nothing is queued here,
/// so the fence after a push cannot stand in for an Acquire.
#[test]
fn a_failing_wait_against_two_inputs() {
    bounded(1, || {
        let ((device, host), effects) = (OwnTasks::device(), [0, 0].map(Data::new));
        device.scope(|s| {
            let [(lost, failed), (set_a, a), (set_b, b)] = [(); 3].map(|()| s.promise());
            drop(lost);
            race3(
                || {
                    assert!(s.wait([failed, a, b]).is_err());
                    assert_eq!(effects.each_ref().map(Data::get), [7; 2]);
                },
                || host.keep(set_a, &effects[0]),
                || host.keep(set_b, &effects[1]),
            );
            stop_exploring();
        });
    });
}

/// The input may become ready at any step of listing the waiter with it.
#[test]
fn a_failing_wait_against_one_input() {
    bounded(2, || {
        let effect = Data::new(0);
        let (device, host) = OwnTasks::device();
        device.scope(|s| {
            let [(lost, failed), (promise, input)] = [(); 2].map(|()| s.promise());
            drop(lost);
            race(
                || {
                    assert!(s.wait([failed, input]).is_err());
                    assert_eq!(effect.get(), 7);
                },
                || host.keep(promise, &effect),
            );
            stop_exploring();
        });
    });
}

/// The waiter takes the node without the lock of the queue that it is in.
#[test]
fn a_wait_claims_what_another_thread_offers() {
    bounded(2, || {
        let ((device, host), effects) = (OwnTasks::device(), [Data::new(0)]);
        device.scope(|s| {
            let [(lost, failed), (promise, input)] = [(); 2].map(|()| s.promise());
            drop(lost);
            let value = read_after(s, failed, [input], &effects);
            race(
                || assert!(s.wait(value).is_err()),
                || host.keep(promise, &effects[0]),
            );
            stop_exploring();
        });
    })
    .reaches(["alone", "helped"]);
}

#[test]
fn a_wait_against_a_helper_for_one_value() {
    bounded(2, || {
        with_thread_per_task(|device| {
            let data = Data::new(0);
            device.scope(|s| {
                let task = fill(&data);
                let value = s.compute(|| (task(), Data::new(1)).1);
                assert_eq!((s.wait(value).unwrap().get(), data.get()), (1, 7));
            });
        });
    })
    .reaches(["alone", "helped"]);
}

#[test]
fn an_ordinary_input_against_the_end() {
    bounded(1, || {
        let (producer, value) = crate::fixtures::pending();
        let data = Data::new(0);
        let consume = || {
            closed_device().scope(|s| _ = s.compute_after(value, |input| data.set(input.get())));
            assert_eq!(data.get(), 7);
        };
        race(consume, || producer.emplace(Data::new(7)));
    });
}

/// The completer may wake the scope's waker before the scope has stored its receiver.
#[test]
fn an_ordinary_input_against_its_admission() {
    bounded(3, || {
        let (producer, value) = crate::fixtures::pending();
        let consume = || closed_device().scope(|s| s.wait(value).map(Data::get).unwrap());
        assert_eq!(race(consume, || producer.emplace(Data::new(7))).0, 7);
    });
}

#[test]
fn scope_on_two_workers() {
    bounded(1, || {
        let (device, data) = (idle_pool(2), Data::new(0));
        device.scope(|scope| {
            start_exploring();
            scope.spawn(fill(&data));
        });
        stop_exploring();
        assert_eq!(data.get(), 7);
    })
    .reaches(["alone", "helped"]);
}

#[test]
fn join_on_two_workers() {
    bounded(1, || {
        let (device, data) = (idle_pool(2), Data::new(0));
        device.scope(|_| {
            start_exploring();
            device.join(|| (), fill(&data));
            assert_eq!(data.get(), 7);
            stop_exploring();
        });
    })
    .reaches(["alone", "helped"]);
}

/// Whichever input ends last goes on to the node, and must see what both have written.
#[test]
fn two_inputs_of_a_graph_node() {
    bounded(2, || {
        with_thread_per_task(|device| {
            let (inputs, duty) = ([&[][..], &[], &[0, 1]], Mutex::new(Some(Duty::new())));
            let results = device.parallel_dag(&inputs, |node, done| {
                if node == 2 {
                    duty.lock().unwrap().take().expect("one run").done();
                }
                Data::new(1 + done.map(Data::get).sum::<u8>())
            });
            assert_eq!(results.unwrap()[2].get(), 3);
        });
    });
}
