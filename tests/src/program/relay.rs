//! Passing an outcome from one value to another.

use super::Relay;
use super::nodes::{Payload, Value};
use asyncrt::{AnyAsyncValueRef, DeviceRef};
use std::time::Duration;

impl Relay {
    /// None of these keeps a pending `input` from being abandoned.
    pub(super) fn pass(self, device: DeviceRef, input: Value) -> Value {
        match self {
            Self::None => input,
            Self::Indirect => {
                let output = Value::create_indirect(device);
                output.clone().resolve_indirect(input);
                output
            }
            Self::Cast => {
                let untyped = AnyAsyncValueRef::create_indirect(device);
                let output = untyped.clone().cast();
                device.add_task(|| untyped.resolve_indirect(input));
                output
            }
            Self::Waiter => {
                let (promise, output) = Value::promise(device);
                input.and_then_sync(|result| promise.complete(result.cloned()));
                output
            }
            Self::OwnedWaiter => {
                let output = Value::create_indirect(device);
                let producer = output.clone();
                input.and_then_async_owned(|ready| producer.resolve_indirect(ready));
                output
            }
            Self::View => {
                let (promise, output) = Value::promise(device);
                let view = input.upcast::<Payload>(|payload| payload);
                view.and_then_async(|result| promise.complete(result.cloned()));
                output
            }
            Self::Future => device.spawn_future(async { Ok(Payload::clone(&*input.await?)) }),
            Self::TimeLimit => device.with_timeout(input, Duration::from_secs(3600)),
        }
    }
}
