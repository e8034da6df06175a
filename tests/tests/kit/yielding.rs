//! Awaits of values that are ready.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use asyncrt::{AsyncValueRef, ErrorKind, Memo, Result, TaskGroup};
use asyncrt_tests::{Counter, Gate, error_kind, on_each_device};
use futures_util::FutureExt;

/// Another executor's `block_on`. Returns the output and the number of polls.
fn spin_on<F: Future>(future: F) -> (F::Output, usize) {
    struct Busy;
    impl Wake for Busy {
        fn wake(self: Arc<Self>) {}
    }
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Busy)));
    let poll = |polls| match future.as_mut().poll(&mut Context::from_waker(&waker)) {
        Poll::Ready(output) => Some((output, polls)),
        Poll::Pending => None,
    };
    (1..).find_map(poll).unwrap()
}

async fn sum(one: AsyncValueRef<u32>, times: u32) -> Result<u32> {
    let mut sum = 0;
    for _ in 0..times {
        sum += *(&one).await?;
    }
    Ok(sum)
}

#[test]
fn cancellation_takes_hold_at_the_very_next_await() {
    on_each_device(|device| {
        for in_a_memo in [false, true] {
            let (group, passed) = (TaskGroup::new(device), Counter::new());
            let (again, count) = (group.clone(), passed.clone());
            let future = async move {
                loop {
                    AsyncValueRef::create_ready(device, ()).await?;
                    count.bump();
                    (count.get() == 3).then(|| again.cancel());
                }
            };
            let member: AsyncValueRef<()> = match in_a_memo {
                true => Memo::new(device, "m").get_or_spawn_in(&group, &0, || future),
                false => group.spawn_future(future),
            };
            assert_eq!(error_kind(device.wait(&member)), ErrorKind::Cancelled);
            assert_eq!(passed.get(), 3);
        }
    });
}

#[test]
fn a_loop_over_ready_values_lets_other_work_run() {
    on_each_device(|device| {
        let stop = Gate::new();
        let spin = |_| {
            let (stop, one) = (stop.clone(), AsyncValueRef::create_ready(device, 1));
            device.spawn_future(async move {
                while !stop.is_open() {
                    (&one).await?;
                }
                Ok(())
            })
        };
        let loops: Vec<_> = (0..5).map(spin).collect();
        device.add_task(move || stop.open());
        device.wait(&loops).unwrap();
    });
}

#[test]
fn other_executors_are_not_disturbed_even_inside_a_cancelled_member() {
    on_each_device(|device| {
        let one = AsyncValueRef::create_ready(device, 1);
        assert_eq!(spin_on(sum(one.clone(), 1000)).1, 1);
        let (mut future, mut polls) = (pin!(sum(one.clone(), 1000)), 0);
        let counted = poll_fn(|cx| {
            polls += 1;
            future.as_mut().poll(cx)
        });
        assert_eq!((device.block_on(counted).unwrap(), polls), (1000, 1));

        let group = TaskGroup::new(device);
        let again = group.clone();
        let member = group.spawn_future(async move {
            again.cancel();
            assert!((0..1000).all(|_| (&one).into_future().now_or_never().is_some()));
            Ok(spin_on(sum(one.clone(), 1000)).0? + device.block_on(sum(one, 1000))?)
        });
        assert_eq!(*device.wait(&member).unwrap(), 2000);
    });
}

#[test]
fn a_payload_with_a_lifetime_can_be_awaited_in_a_spawned_future() {
    struct Ast<'a>(&'a str);
    on_each_device(|device| {
        let ast: AsyncValueRef<Ast<'static>> = device.spawn(|| Ast("four"));
        let (memo, group) = (Memo::new(device, "m"), TaskGroup::new(device));
        let [a, b, c] = [(); 3].map(|()| ast.clone());
        let owned = device.spawn(|| Ast("four"));
        let lengths = [
            device.spawn_future(async move { Ok(a.await?.0.len()) }),
            device.spawn_future(async move { Ok(owned.take().await?.0.len()) }),
            group.spawn_future(async move { Ok((&b).await?.0.len()) }),
            memo.get_or_spawn(&0, || async move {
                let held = (&c).await?;
                Ok(c.await?.0.len().min(held.0.len()))
            }),
        ];
        assert_eq!(device.wait(&lengths).unwrap(), [&4; 4]);
    });
}
