//! Spawned futures and their wakers. The device is closed, so whoever queues a poll also runs it.

use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use asyncrt::ErrorKind::Abandoned;
use asyncrt::internals::closed_device;
use asyncrt_loom_tests::{Data, Flag, exhaustive, race};

use crate::fixtures::{Shelf, Value, expect, unwrap};

/// Something that one thread announces, with nothing but a wake to order it.
type News = Arc<Flag>;

/// A future that ends once `news` is out, and `N` wakers that its first poll makes. Each poll
/// writes to the future.
fn listener<const N: usize>(
    news: &News,
) -> (
    impl Future<Output = asyncrt::Result<Data>> + use<N>,
    impl FnOnce() -> [Waker; N] + use<N>,
) {
    let wakers = Arc::new(Mutex::new(None));
    let (news, made, polls) = (news.clone(), wakers.clone(), Data::new(0));
    let future = poll_fn(move |cx| {
        if polls.get() == 0 {
            *made.lock().unwrap() = Some([(); N].map(|()| cx.waker().clone()));
        }
        polls.set(polls.get() + 1);
        match news.is_raised() {
            true => Poll::Ready(Ok(Data::new(7))),
            false => Poll::Pending,
        }
    });
    (future, move || wakers.lock().unwrap().take().unwrap())
}

fn suspended<const N: usize>(news: &News) -> (Value, [Waker; N]) {
    let (future, wakers) = listener(news);
    (closed_device().spawn_future(future), wakers())
}

#[test]
fn wake_against_poll() {
    exhaustive(|| {
        let news = News::default();
        let (value, [a, b]) = suspended(&news);
        race(
            || a.wake_by_ref(),
            || {
                news.raise();
                b.wake_by_ref();
            },
        );
        assert_eq!(unwrap(value), 7);
    });
}

#[test]
fn last_wakes_against_each_other() {
    exhaustive(|| {
        let news = News::default();
        let (value, [a, b]) = suspended(&news);
        race(
            || a.wake(),
            || {
                news.raise();
                b.wake();
            },
        );
        assert_eq!(unwrap(value), 7);
    });
}

/// The future is in a queue already, so the wake has only its announcement to hand on.
#[test]
fn wake_against_queued_poll() {
    for last in [false, true] {
        exhaustive(move || {
            let ((device, shelf), news) = (Shelf::device(), News::default());
            let (future, wakers) = listener(&news);
            let value = device.spawn_future(future);
            shelf.run_the_rest();
            let [waker] = wakers();
            waker.wake_by_ref();
            let (poll, _kept) = (shelf.take(), (!last).then(|| waker.clone()));
            race(
                || poll.run(),
                || {
                    news.raise();
                    waker.wake();
                },
            );
            shelf.run_the_rest();
            assert_eq!(unwrap(value), 7);
        });
    }
}

#[test]
fn last_waker_dropped_against_poll() {
    exhaustive(|| {
        let news = News::default();
        let (value, [a, b]) = suspended(&news);
        race(|| a.wake(), || drop(b));
        value.and_then_sync(expect(Err(Abandoned)));
        assert!(value.is_ready());
    });
}

#[test]
fn wake_against_dropping_the_value() {
    exhaustive(|| {
        let news = News::default();
        let (value, [waker]) = suspended(&news);
        news.raise();
        race(|| drop(value), || waker.wake());
    });
}

#[test]
fn stale_waker_against_dropping_the_value() {
    exhaustive(|| {
        let news = News::default();
        let (value, [a, stale]) = suspended(&news);
        news.raise();
        a.wake();
        race(|| assert_eq!(unwrap(value), 7), || stale.wake());
    });
}

/// Closing pauses the future, to see whether anything can wake it, and reads its value's waiters.
#[test]
fn wake_against_the_search_at_closing() {
    exhaustive(|| {
        let news = News::default();
        let (value, [waker]) = suspended(&news);
        // A link, which the search reads and its task frees.
        value.and_then_async(expect(Ok(7)));
        race(
            || asyncrt::internals::after_close(value.device()),
            || {
                news.raise();
                waker.wake();
            },
        );
        assert_eq!(unwrap(value), 7);
    });
}
