//! Making a node's value with the library.

use super::devices::Site;
use super::{Apply, BUDGET, Fate, Gather, Member, Producer, digest, mix};
use crate::{DropToken, Drops};
use asyncrt::{AnyAsyncValueRef, AsyncValueRef, DeviceRef, Diagnostic, Memo, Result};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub(super) type Value = AsyncValueRef<Payload>;
pub(super) type Step = Box<dyn FnOnce() + Send>;
/// A node's body. It can be cloned so that callers can race to start it.
pub(super) type Code = Arc<dyn Fn(&Payload) -> Result<Payload> + Send + Sync>;

/// Its drop is counted, and its number is on the heap, where the sanitizers watch it.
pub(super) struct Payload {
    number: Box<u64>,
    drops: Drops,
    _token: DropToken,
}

impl Payload {
    pub(super) fn new(drops: &Drops, number: u64) -> Self {
        Self {
            number: Box::new(number),
            drops: drops.clone(),
            _token: drops.token(),
        }
    }

    pub(super) fn number(&self) -> u64 {
        *self.number
    }

    pub(super) fn with(&self, number: u64) -> Self {
        Self::new(&self.drops, number)
    }

    /// The digest of `inputs`, where `self` is that of none.
    fn digest<'a>(&self, inputs: impl IntoIterator<Item = &'a Self>) -> Self {
        self.with(digest(inputs.into_iter().map(Self::number)))
    }
}

impl Clone for Payload {
    fn clone(&self) -> Self {
        self.with(self.number())
    }
}

/// A pending value, and the step that decides its fate.
pub(super) fn source(
    device: DeviceRef,
    producer: Producer,
    fate: Fate,
    payload: Payload,
) -> (Value, Step) {
    let result = match fate {
        Fate::Emplace => Some(Ok(payload)),
        Fate::Fail => Some(Err(Diagnostic::new(format!("node {}", payload.number())))),
        Fate::Abandon => None,
    };
    let (value, complete): (_, Box<dyn FnOnce(Result<Payload>) + Send>) = match producer {
        Producer::Promise => {
            let (promise, value) = Value::promise(device);
            (value, Box::new(|result| promise.complete(result)))
        }
        Producer::Allocated => {
            let value = Value::allocate(device);
            (value.clone(), Box::new(|result| value.complete(result)))
        }
        Producer::Indirect => {
            let value = Value::create_indirect(device);
            let target = move |result: Result<_>| match result {
                Ok(payload) => Value::create_ready(device, payload),
                Err(error) => Value::create_error(device, error),
            };
            let producer = value.clone();
            let resolve = move |result| producer.resolve_indirect(target(result));
            (value, Box::new(resolve))
        }
        Producer::Erased => {
            let any = AnyAsyncValueRef::create_indirect(device);
            let value = any.clone().cast();
            let complete = |result: Result<Payload>| match result {
                Ok(payload) => any.emplace(payload),
                Err(error) => any.set_to_error(error),
            };
            (value, Box::new(complete))
        }
    };
    (value, Box::new(|| _ = result.map(complete)))
}

/// Every form waits for all of `inputs`, even after an error.
pub(super) fn gather(site: &Site, how: Gather, inputs: Vec<Value>, zero: Payload) -> Value {
    let device = site.device;
    let step = |so_far: &Payload, next: &Payload| so_far.with(mix(so_far.number(), next.number()));
    match how {
        Gather::Wait if site.may_block => {
            device.try_spawn(move || Ok(zero.digest(device.wait(&inputs)?)))
        }
        Gather::BlockOn if site.may_block => {
            device.try_spawn(move || device.block_on(await_all(inputs, zero)))
        }
        Gather::Vec | Gather::Wait => device.spawn_after(inputs, move |all| zero.digest(all)),
        Gather::Await | Gather::BlockOn => device.spawn_future(await_all(inputs, zero)),
        Gather::Pairs => {
            let pair = |a: Value, b: Value| device.spawn_after((a, b), move |(a, b)| step(a, b));
            inputs.into_iter().fold(device.spawn(|| zero), pair)
        }
        Gather::FlatMaps => {
            let pair = |a: Value, b: Value| {
                let chained = a.flat_map({
                    let b = b.clone();
                    move |a| {
                        let a = a.clone();
                        b.map(move |b| step(&a, b))
                    }
                });
                device.spawn_after((chained, b), |(chained, _)| chained.clone())
            };
            let first = Value::create_ready(device, zero);
            inputs.into_iter().fold(first, pair)
        }
        Gather::RawJoin => {
            let (promise, value) = Value::promise(device);
            device.and_then_sync(inputs, move |ready| {
                let results = ready.iter().map(|it| it.result().expect("it is ready"));
                let payloads: Result<Vec<_>> = results.collect();
                promise.complete(payloads.map(|all| zero.digest(all)));
            });
            value
        }
    }
}

async fn await_all(inputs: Vec<Value>, zero: Payload) -> Result<Payload> {
    let mut results = Vec::new();
    for input in inputs {
        results.push(input.await);
    }
    let all: Vec<_> = results.into_iter().collect::<Result<_>>()?;
    Ok(zero.digest(all.iter().map(|it| &**it)))
}

pub(super) fn wrong_cast(device: DeviceRef) -> Value {
    AnyAsyncValueRef::from(device.spawn(|| 0_u8)).cast()
}

/// Tasks race to close the ring.
pub(super) fn indirect_ring(device: DeviceRef, len: usize) -> Value {
    let ring: Vec<_> = (0..len).map(|_| Value::create_indirect(device)).collect();
    for (i, value) in ring.iter().cloned().enumerate() {
        let next = ring[(i + 1) % len].clone();
        device.add_task(|| value.resolve_indirect(next));
    }
    ring[0].clone()
}

pub(super) fn memo_ring(device: DeviceRef, len: usize) -> Value {
    fn ask(memo: &Memo<usize, Payload>, key: usize, len: usize) -> Value {
        memo.get_or_spawn(&key, || {
            let memo = memo.clone();
            async move { ask(&memo, (key + 1) % len, len).take().await }
        })
    }
    let memo = Memo::new(device, "ring");
    ask(&memo, len / 2, len);
    ask(&memo, 0, len)
}

/// Runs `code` on the payload of `input`. The memo knows the node as `key`.
pub(super) fn apply(site: &Site, how: Apply, key: usize, input: Value, code: Code) -> Value {
    let Site { device, group, .. } = site;
    let device = *device;
    let future = |input: Value, code: Code| async move { code(&*input.await?) };
    let when_ready = |input: Value, code: Code| code(input.result().expect("it is ready")?);
    let copy = |input: Value| input.map(Payload::clone);
    match how {
        Apply::Map => input.try_map(move |payload| code(payload)),
        Apply::MapOwned => copy(input).try_map_owned(move |payload| code(&payload)),
        Apply::MapOwnedWhileShared => {
            let input = copy(input);
            input.clone().try_map_owned(move |payload| {
                let _second_handle = input;
                code(&payload)
            })
        }
        Apply::Spawn if input.is_ready() => device.try_spawn(move || when_ready(input, code)),
        Apply::Spawn => device.try_spawn_after(input, move |payload| code(payload)),
        Apply::Future => device.spawn_future(future(input, code)),
        Apply::Memo => {
            let memo = site.memo.clone();
            let ask = move || memo.get_or_spawn(&key, || future(input, code));
            let rival = ask.clone();
            device.add_task(|| drop(rival()));
            ask()
        }
        Apply::Blocking => input.flat_map(move |payload| {
            let payload = payload.clone();
            device.try_spawn_blocking(move || code(&payload))
        }),
        Apply::Limited(weight) => {
            let (limiter, in_use) = (site.limiter.clone(), site.weight.clone());
            input.flat_map(move |payload| {
                let payload = payload.clone();
                limiter.try_spawn(weight, move || {
                    let others = in_use.fetch_add(weight, Relaxed);
                    let _release =
                        crate::OnDrop::new(move || _ = in_use.fetch_sub(weight, Relaxed));
                    assert!(others + weight <= BUDGET, "the limiter passed its budget");
                    code(&payload)
                })
            })
        }
        Apply::AfterTimer => {
            let output = Value::create_indirect(device);
            let (producer, timer) = (output.clone(), device.timer(Duration::from_micros(50)));
            // A timer that the device's closing has cancelled serves as well.
            device.and_then_async((timer.value(), input), move |(_, input)| {
                producer.resolve_indirect(device.try_spawn(move || when_ready(input, code)));
            });
            output
        }
        Apply::Member(Member::Spawn) if input.is_ready() => {
            group.try_spawn(move || when_ready(input, code))
        }
        Apply::Member(Member::Spawn) => group.try_spawn_after(input, move |payload| code(payload)),
        Apply::Member(Member::MapOwned) => {
            group.try_map_owned(copy(input), move |payload| code(&payload))
        }
        Apply::Member(Member::Future) => group.spawn_future(future(input, code)),
        Apply::Member(Member::Memo) => site
            .memo
            .get_or_spawn_in(group, &key, || future(input, code)),
    }
}
