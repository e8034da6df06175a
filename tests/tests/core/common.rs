//! Shorthand shared by this binary's modules.

use asyncrt::{AsyncValueRef, DeviceRef, ErrorKind, Promise, Result};
use asyncrt_tests::{Counter, Gate, OnDrop, leak_checked, on_each_device, on_each_pool};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, ThreadId};

pub trait Payload: Send + Sync + 'static {}
impl<T: Send + Sync + 'static> Payload for T {}

/// A result that can be compared.
pub type Outcome<T> = Result<T, ErrorKind>;

/// Runs `test` on every kind of device, and checks for leaks.
#[track_caller]
pub fn everywhere(test: fn(DeviceRef)) {
    leak_checked(move || on_each_device(test));
}

/// Runs `test` on pools of several sizes, and checks for leaks.
#[track_caller]
pub fn on_pools(test: fn(DeviceRef)) {
    leak_checked(move || on_each_pool(test));
}

pub fn ready<T: Payload>(device: impl Into<DeviceRef>, value: T) -> AsyncValueRef<T> {
    AsyncValueRef::create_ready(device, value)
}

pub fn failed(device: impl Into<DeviceRef>, message: &str) -> AsyncValueRef<u32> {
    AsyncValueRef::create_error(device, message)
}

pub fn pending(device: impl Into<DeviceRef>) -> AsyncValueRef<u32> {
    AsyncValueRef::allocate(device)
}

pub fn promise<T: Payload>(device: impl Into<DeviceRef>) -> (Promise<T>, AsyncValueRef<T>) {
    AsyncValueRef::promise(device)
}

pub fn outcome<T: Clone>(result: Result<&T>) -> Outcome<T> {
    result.cloned().map_err(|error| error.kind())
}

/// Waits for `value` on its own device.
pub fn waited<T: Payload + Clone>(value: &AsyncValueRef<T>) -> Outcome<T> {
    outcome(value.device().wait(value))
}

/// Waits for `value`, which must succeed, and takes its payload.
#[track_caller]
pub fn finish<T: Payload>(value: AsyncValueRef<T>) -> T {
    value.device().wait_owned(value).unwrap()
}

/// Waits for `value`, which must fail, and returns the error's message.
#[track_caller]
pub fn error_message<T: Payload>(value: &AsyncValueRef<T>) -> String {
    let error = value
        .device()
        .wait(value)
        .err()
        .expect("the value is an error");
    error.message().to_owned()
}

pub fn this_thread() -> ThreadId {
    thread::current().id()
}

/// Something whose destructor panics.
pub fn bomb() -> OnDrop {
    OnDrop::new(|| panic!("a destructor panicked"))
}

/// Keeps `workers` of the device's workers busy until the returned gate opens.
pub fn occupy(device: impl Into<DeviceRef>, workers: usize) -> Gate {
    let (device, started, release) = (device.into(), Counter::new(), Gate::new());
    for _ in 0..workers {
        let (started, release) = (started.clone(), release.clone());
        device.add_task(move || {
            started.bump();
            release.wait();
        });
    }
    started.wait_for(workers);
    release
}

/// The ways to add a waiter to one value.
#[derive(Clone, Copy, Debug)]
pub enum Form {
    Sync,
    Async,
    SyncOwned,
    AsyncOwned,
}

impl Form {
    pub const ALL: [Self; 4] = [Self::Sync, Self::Async, Self::SyncOwned, Self::AsyncOwned];

    pub fn add<T: Payload + Clone>(
        self,
        value: &AsyncValueRef<T>,
        waiter: impl FnOnce(Outcome<T>) + Send + 'static,
    ) {
        let read = |value: AsyncValueRef<T>| outcome(value.result().expect("the value is ready"));
        match self {
            Self::Sync => value.and_then_sync(|result| waiter(outcome(result))),
            Self::Async => value.and_then_async(|result| waiter(outcome(result))),
            Self::SyncOwned => value.clone().and_then_sync_owned(move |v| waiter(read(v))),
            Self::AsyncOwned => value.clone().and_then_async_owned(move |v| waiter(read(v))),
        }
    }

    /// Adds a waiter, and returns a value that will hold what it saw.
    pub fn watch<T: Payload + Clone>(self, value: &AsyncValueRef<T>) -> AsyncValueRef<Outcome<T>> {
        let (report, seen) = promise(value.device());
        self.add(value, |outcome| report.emplace(outcome));
        seen
    }
}

/// How many items a [`race`] should have.
pub const RACES: usize = 3000;

/// Feeds two lists to two threads, which try to reach each position at the same moment. Neither
/// waits long for the other, so a busy machine makes the race milder, not slower.
pub fn race<A: Send, B: Send, X: Send, Y: Send>(
    (left, on_left): (Vec<A>, impl FnMut(A) -> X + Send),
    (right, on_right): (Vec<B>, impl FnMut(B) -> Y + Send),
) -> (Vec<X>, Vec<Y>) {
    fn run<T, R>(
        items: Vec<T>,
        mut f: impl FnMut(T) -> R,
        [mine, theirs]: [&AtomicUsize; 2],
    ) -> Vec<R> {
        let step = |(item, position)| {
            mine.store(position, Relaxed);
            let _met = (0..1000).any(|_| theirs.load(Relaxed) >= position);
            f(item)
        };
        items.into_iter().zip(1..).map(step).collect()
    }
    let (a, b, start) = (AtomicUsize::new(0), AtomicUsize::new(0), Counter::new());
    thread::scope(|s| {
        let left = s.spawn(|| {
            start.meet(2);
            run(left, on_left, [&a, &b])
        });
        start.meet(2);
        let right = run(right, on_right, [&b, &a]);
        (left.join().unwrap(), right)
    })
}

/// [`RACES`] pending values.
pub fn many_pending(device: DeviceRef) -> Vec<AsyncValueRef<u32>> {
    (0..RACES).map(|_| pending(device)).collect()
}

/// A waker that counts its wakes.
pub fn counting_waker() -> (Waker, Counter) {
    struct Bump(Counter);
    impl Wake for Bump {
        fn wake(self: Arc<Self>) {
            self.0.bump();
        }
    }
    let wakes = Counter::new();
    (Arc::new(Bump(wakes.clone())).into(), wakes)
}

pub fn poll_once<F: Future + Unpin>(future: &mut F, waker: &Waker) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(waker))
}

/// An executor that knows nothing of devices, and polls again only after a wake.
pub fn foreign_block_on<F: IntoFuture>(future: F) -> F::Output {
    let (waker, wakes) = counting_waker();
    let mut future = Box::pin(future.into_future());
    loop {
        let before = wakes.get();
        match poll_once(&mut future, &waker) {
            Poll::Ready(output) => return output,
            Poll::Pending => wakes.wait_for(before + 1),
        }
    }
}

/// Suspends once, waking itself during the poll.
pub async fn yield_once() {
    let mut yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Runs `future`, and opens `suspended` once a poll has found it pending.
pub async fn signal_when_suspended<F: Future>(future: F, suspended: Gate) -> F::Output {
    let mut future = std::pin::pin!(future);
    poll_fn(|cx| {
        let poll = future.as_mut().poll(cx);
        if poll.is_pending() {
            suspended.open();
        }
        poll
    })
    .await
}
