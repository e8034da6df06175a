//! Many small tasks at once, which fill the queues and wake every worker.

use asyncrt::{AsyncValueRef, DeviceRef, Promise};
use asyncrt_tests::pool;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// One mark for each task. Its value is ready when the last task has let go of it.
struct Marks {
    marks: Vec<AtomicU8>,
    done: Option<Promise<Vec<u8>>>,
}

impl Marks {
    fn set(&self, task: usize) {
        self.marks[task].fetch_add(1, Relaxed);
    }
}

impl Drop for Marks {
    fn drop(&mut self) {
        let counts = self.marks.drain(..).map(AtomicU8::into_inner).collect();
        self.done.take().expect("dropped once").emplace(counts);
    }
}

type Burst = fn(DeviceRef, usize, Arc<Marks>);

const BURSTS: [Burst; 8] = [
    flood,
    flood_from_a_worker,
    tree,
    chain,
    fan_out,
    pinned,
    big_loop,
    closing,
];

pub fn run(device: DeviceRef, seed: u64) {
    let burst = BURSTS[seed as usize % BURSTS.len()];
    let len = 1 + (seed.wrapping_mul(7919) % 20_000) as usize;
    let (done, counts) = AsyncValueRef::promise(device);
    let marks = (0..len).map(|_| AtomicU8::new(0)).collect();
    let done = Some(done);
    burst(device, len, Arc::new(Marks { marks, done }));
    let counts = device.wait_owned(counts).expect("the burst ends");
    for (task, count) in counts.into_iter().enumerate() {
        assert_eq!(count, 1, "the runs of task {task}");
    }
}

fn flood(device: DeviceRef, len: usize, marks: Arc<Marks>) {
    for task in 0..len {
        let marks = marks.clone();
        device.add_task(move || marks.set(task));
    }
}

fn flood_from_a_worker(device: DeviceRef, len: usize, marks: Arc<Marks>) {
    device.add_task(move || flood(device, len, marks));
}

fn tree(device: DeviceRef, len: usize, marks: Arc<Marks>) {
    fn grow(device: DeviceRef, task: usize, len: usize, marks: Arc<Marks>) {
        device.add_local_task(move || {
            marks.set(task);
            for child in (2 * task + 1..len).take(2) {
                grow(device, child, len, marks.clone());
            }
        });
    }
    grow(device, 0, len, marks);
}

/// The workers run after the thread that adds the links.
fn chain(device: DeviceRef, len: usize, marks: Arc<Marks>) {
    let link = |&task: &usize, marks: Arc<Marks>| {
        marks.set(task);
        task + 1
    };
    let mut last = device.spawn(|| 0);
    for i in 0..len {
        let marks = marks.clone();
        last = match i % 3 {
            0 => last.map(move |task| link(task, marks)),
            1 => device.spawn_after(last, move |task| link(task, marks)),
            _ => device.spawn_future(async move { Ok(link(&*last.await?, marks)) }),
        };
    }
    assert_eq!(device.wait_owned(last).expect("the end is unique"), len);
}

/// The root is completed while waiters are still being added.
fn fan_out(device: DeviceRef, len: usize, marks: Arc<Marks>) {
    let root = AsyncValueRef::allocate(device);
    for task in 0..len {
        if task == len / 2 {
            let root = root.clone();
            device.add_task(|| root.emplace(()));
        }
        let marks = marks.clone();
        root.and_then_sync(move |_| marks.set(task));
    }
}

fn pinned(device: DeviceRef, len: usize, marks: Arc<Marks>) {
    for task in 0..len {
        let (worker, marks) = (task % device.parallelism(), marks.clone());
        device.add_task_on(worker, move || {
            assert_eq!(device.worker_index(), Some(worker));
            marks.set(task);
        });
    }
}

fn big_loop(device: DeviceRef, len: usize, marks: Arc<Marks>) {
    device.parallel_for(0..len, |task| marks.set(task));
}

/// A second pool closes while the first floods it.
fn closing(device: DeviceRef, len: usize, marks: Arc<Marks>) {
    let owner = pool(4);
    let other = owner.handle();
    let (start, started) = AsyncValueRef::promise(device);
    device.add_task(move || {
        start.emplace(());
        flood(other, len, marks);
    });
    device.wait(&started).expect("the flood starts");
    owner.shutdown().expect("no task panicked");
}
