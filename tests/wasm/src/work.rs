//! Every way to run work, none of which may read a clock.

use std::future::poll_fn;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Poll;

use asyncrt::query::{Database, Db, Input};
use asyncrt::{
    AsyncValueRef, Balancer, CpuDevice, DeviceRef, ErrorKind, Limiter, Memo, OnceMap, Plan, Result,
    Schedule, TaskGroup,
};
use rayon::prelude::*;

static TEXT: Input<u32, String> = Input::new("text");

#[asyncrt::query]
fn words(db: &Db, file: &u32) -> Result<usize> {
    Ok(db.input(&TEXT, file).ok_or("no file")?.split(' ').count())
}

#[asyncrt::query]
fn total(db: &Db, files: &u32) -> Result<usize> {
    let files: Vec<u32> = (0..*files).collect();
    let counts = db.map(&files, |db, file| words(db, file).copied());
    counts.into_iter().sum()
}

pub fn a_small_program_with_queries_and_an_edit() {
    let device = CpuDevice::new().unwrap();
    let database = Database::new(&device);
    let ask = || database.read(|db| total(db, &100).copied()).unwrap();
    database.edit(|edit| (0..100).for_each(|file| edit.set(&TEXT, file, "two words".into())));
    assert_eq!(ask(), 200);
    database.edit(|edit| edit.set(&TEXT, 7, "now three words".into()));
    assert_eq!(ask(), 201);
    assert_eq!(database.stats_of(&WORDS).runs, 101);
    assert_eq!(device.wait_owned(device.spawn(|| 6 * 7)).unwrap(), 42);
    assert_eq!((0..10).into_par_iter().sum::<u32>(), 45);
}

pub fn the_default_devices_are_single_threaded() {
    let device = CpuDevice::new().unwrap();
    for device in [device.handle(), DeviceRef::global()] {
        assert_eq!(device.parallelism(), 1);
        let index = device.spawn(move || device.worker_index());
        assert_eq!(device.wait_owned(index).unwrap(), Some(0));
    }
    device.shutdown().unwrap();
}

pub fn values_and_long_chains() {
    let device = CpuDevice::new().unwrap();
    let (promise, first) = AsyncValueRef::promise(&device);
    let last = (0..100_000).fold(first, |value, _| value.map(|n: &u32| n + 1));
    let sum = device.spawn_after((last, device.spawn(|| 1)), |(a, b)| a + b);
    device.add_task(move || promise.emplace(0));
    assert_eq!(*device.wait(&sum).unwrap(), 100_001);

    let (promise, forgotten) = AsyncValueRef::<u8>::promise(&device);
    drop(promise);
    let error = device.wait(&forgotten).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Abandoned);
}

pub fn forks_loops_and_plans() {
    fn fib(device: DeviceRef, n: u32) -> u32 {
        if n < 2 {
            return n;
        }
        let (a, b) = device.join(|| fib(device, n - 1), || fib(device, n - 2));
        a + b
    }
    let device = CpuDevice::new().unwrap();
    assert_eq!(fib(*device, 20), 6765);
    assert_eq!(device.parallel_map(&[1, 2, 3], |n| n * 2), [2, 4, 6]);

    let count = AtomicUsize::new(0);
    let bump = |_| _ = count.fetch_add(1, Relaxed);
    device.parallel_for(0..10_000, bump);
    device.parallel_for_with(Schedule::Dynamic { grain: 100 }, 0..10_000, bump);
    let mut balancer = Balancer::new(&device);
    (0..2).for_each(|_| balancer.run(0..10_000, bump));
    device.scope(|scope| (0..10_000).for_each(|i| scope.spawn(move || bump(i))));
    assert_eq!(count.into_inner(), 50_000);

    let plan = Plan::new(&[vec![], vec![0], vec![0, 1]]).unwrap();
    assert_eq!(plan.run(&device, |node, _| node * 10), [0, 10, 20]);
}

pub fn scoped_values() {
    let (device, text) = (CpuDevice::new().unwrap(), String::from("a b c"));
    let outside = device.spawn(|| 4);
    let sum = device.scope(|scope| {
        let words = scope.compute(|| text.split(' ').count());
        let sum = scope.compute_after((words, outside), |(a, b)| a + b);
        let (_forgotten, never) = scope.promise::<u8>();
        scope.compute_after(never, |_| unreachable!("its input is abandoned"));
        scope.wait(sum).copied()
    });
    assert_eq!(sum.unwrap(), 7);
}

async fn yield_now() {
    let mut yielded = false;
    poll_fn(|context| {
        context.waker().wake_by_ref();
        match std::mem::replace(&mut yielded, true) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    })
    .await;
}

pub fn futures_and_memo_tables() {
    fn depth(memo: &Memo<u32, u32>, n: u32) -> AsyncValueRef<u32> {
        let own = memo.clone();
        memo.get_or_spawn(&n, || async move {
            yield_now().await;
            Ok(if n == 0 {
                0
            } else {
                *depth(&own, n - 1).await? + 1
            })
        })
    }
    let device = CpuDevice::new().unwrap();
    let memo = Memo::new(&device, "depth");
    assert_eq!(*device.block_on(depth(&memo, 10_000)).unwrap(), 10_000);

    let table = OnceMap::<u32, u32>::new("double");
    assert_eq!(table.get_or_compute(&2, || Ok(4)).unwrap(), &4);
    assert_eq!(table.get_or_compute(&2, || Ok(5)).unwrap(), &4);
}

pub fn groups_limiters_and_blocking_tasks() {
    let device = CpuDevice::new().unwrap();
    let (group, limiter) = (TaskGroup::new(&device), Limiter::new(&device, 1));
    let member = group.spawn(|| unreachable!("its group is cancelled"));
    group.cancel();
    let error = device.wait::<AsyncValueRef<()>>(&member).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
    let values = [
        limiter.spawn(1, || 1),
        limiter.spawn(1, || 2),
        device.spawn_blocking(|| 3),
    ];
    assert_eq!(device.wait(&values).unwrap(), [&1, &2, &3]);
}

pub fn rayon_runs_on_the_global_device() {
    assert_eq!(rayon::current_num_threads(), 1);
    let places = rayon::join(DeviceRef::current, rayon::current_thread_index);
    assert_eq!(places, (Some(DeviceRef::global()), Some(0)));

    let mut numbers: Vec<u32> = (0..10_000).into_par_iter().rev().collect();
    numbers.par_sort();
    assert!(numbers.iter().copied().eq(0..10_000));
    assert_eq!(numbers.iter().par_bridge().count(), 10_000);

    static JOBS: AtomicUsize = AtomicUsize::new(0);
    let job = || _ = JOBS.fetch_add(1, Relaxed);
    rayon::scope(|scope| scope.spawn(|scope| scope.spawn(|_| job())));
    rayon::scope_fifo(|scope| scope.spawn_fifo(|_| job()));
    rayon::broadcast(|_| job());
    rayon::spawn(job);
    assert_eq!(rayon::yield_now(), Some(rayon::Yield::Executed));
    assert_eq!(JOBS.load(Relaxed), 4);

    let builder = rayon::ThreadPoolBuilder::new;
    for pool in [builder(), builder().num_threads(1).use_current_thread()] {
        let pool = pool.build().unwrap();
        assert_eq!(pool.install(|| numbers.par_iter().max()), Some(&9_999));
    }
}

pub fn a_wait_runs_the_tasks_of_other_devices() {
    let (owner, global) = (CpuDevice::new().unwrap(), DeviceRef::global());
    let own = owner.handle();
    let back_and_forth = global.try_spawn(move || own.wait_owned(own.spawn(|| 1).map(|n| n + 1)));
    // It keeps its own device from ever being idle.
    own.spawn_future::<()>(async {
        loop {
            yield_now().await;
        }
    });
    assert_eq!(own.wait_owned(back_and_forth).unwrap(), 2);
    drop(owner);
    assert_eq!(own.wait_owned(global.spawn(|| 3)).unwrap(), 3);
}

pub fn closing_ends_a_future_that_always_yields() {
    let device = CpuDevice::new().unwrap();
    let endless = device.spawn_future::<()>(async {
        loop {
            yield_now().await;
        }
    });
    drop(device);
    assert_eq!(endless.diagnostic().unwrap().kind(), ErrorKind::Cancelled);
}

pub fn the_global_pool_may_be_built_on_the_current_thread() {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(1);
    builder.use_current_thread().build_global().unwrap();
    let device = DeviceRef::global();
    assert_eq!(device.wait_owned(device.spawn(|| 1)).unwrap(), 1);
    assert_eq!(device.install(|| rayon::join(|| 2, || 3)), (2, 3));
}
