//! What a memo does not remember.

use std::future::ready;
use std::time::Duration;

use asyncrt::{AsyncValueRef, DeviceRef, Diagnostic, Memo, Result};
use asyncrt_tests::on_each_device;

fn cancelled(device: DeviceRef) -> AsyncValueRef<u32> {
    AsyncValueRef::create_error(device, Diagnostic::cancelled())
}

/// Runs `future` for a key, and returns its outcome and whether that is remembered.
fn run(
    device: DeviceRef,
    future: impl Future<Output = Result<u32>> + Send + 'static,
) -> (Option<u32>, bool) {
    let memo = Memo::<u32, u32>::new(device, "m");
    let outcome = device.wait(&memo.get_or_spawn(&0, || future)).ok().copied();
    let again = memo.get_or_spawn(&0, || ready(Ok(99)));
    (outcome, device.wait(&again).ok() != Some(&99))
}

#[test]
fn one_that_is_awaited_is_forgotten_however_it_is_wrapped_or_swallowed() {
    on_each_device(|device| {
        let replaced = async move { Ok(*cancelled(device).await.map_err(|_| "mine")?) };
        assert_eq!(run(device, replaced), (None, false));
        let swallowed = async move { Ok(cancelled(device).await.map_or(1, |n| *n)) };
        assert_eq!(run(device, swallowed), (Some(1), false));
        let noted = Diagnostic::new("mine").with_note(Diagnostic::cancelled());
        assert_eq!(run(device, ready(Err(noted))), (None, false));

        let (_promise, never) = AsyncValueRef::<u32>::promise(device);
        let late = device.with_timeout(never, Duration::from_millis(1));
        assert_eq!(
            run(device, async { Ok(late.await.map_or(2, |n| *n)) }),
            (Some(2), false)
        );

        let failed = AsyncValueRef::<u32>::create_error(device, "for good");
        assert_eq!(
            run(device, async { Ok(failed.await.map_or(3, |n| *n)) }),
            (Some(3), true)
        );
    });
}

#[test]
fn one_that_a_blocking_call_or_a_read_meets_is_forgotten() {
    on_each_device(|device| {
        let calls: [fn(DeviceRef) -> bool; 6] = [
            |device| cancelled(device).result().unwrap().is_err(),
            |device| device.wait(&cancelled(device)).is_err(),
            |device| device.wait_owned(cancelled(device)).is_err(),
            |device| device.donate_until(&cancelled(device)).is_err(),
            |device| device.block_on(cancelled(device)).is_err(),
            |device| {
                let never = AsyncValueRef::<u32>::allocate(device);
                device
                    .wait_timeout(&never, Duration::from_millis(1))
                    .is_err()
            },
        ];
        for call in calls {
            assert_eq!(
                run(device, async move { Ok(call(device).into()) }),
                (Some(1), false)
            );
        }
    });
}

#[test]
fn one_that_an_unrelated_task_meets_on_the_same_stack_is_not_the_computations() {
    on_each_device(|device| {
        let future = async move {
            let (promise, done) = AsyncValueRef::promise(device);
            device.add_task(move || {
                promise.emplace(device.wait(&cancelled(device)).map_or(1, |n| *n))
            });
            device.wait(&done).copied()
        };
        assert_eq!(run(device, future), (Some(1), true));
    });
}

#[test]
fn what_was_computed_from_a_swallowed_one_is_forgotten_too() {
    on_each_device(|device| {
        for is_ready_first in [false, true] {
            let (inner, outer) = (Memo::new(device, "inner"), Memo::new(device, "outer"));
            let (promise, input) = AsyncValueRef::<u32>::promise(device);
            let mut value = inner.get_or_spawn(&0, || async { Ok(input.await.map_or(1, |n| *n)) });
            let mut cancel = Some(|| promise.set_to_error(Diagnostic::cancelled()));
            if let Some(cancel) = cancel.take_if(|_| is_ready_first) {
                cancel();
                device.wait(&value).unwrap();
            }
            for key in 0..20 {
                value = outer.get_or_spawn(&key, || async move {
                    match key {
                        10 => Ok(*device.wait(&value)? + 1),
                        _ => Ok(*value.await? + 1),
                    }
                });
            }
            if let Some(cancel) = cancel {
                device.add_task(cancel);
            }
            assert_eq!(*device.wait(&value).unwrap(), 21);
            assert!(inner.is_empty() && outer.is_empty());
        }
    });
}
