//! Making values, reading them, and the payloads that they can hold.

use crate::common::*;
use asyncrt::{
    AnyAsyncValueRef, AsyncValueRef, AsyncView, Available, CpuDevice, DeviceBuilder, DeviceError,
    DeviceRef, Diagnostic, ErrorKind, Location, Payloads, PayloadsIter, Promise, Scope, TypeId,
    ValueFuture, live_values,
};
use asyncrt_tests::{Drops, alone, panic_message, single_threaded};
use std::fmt::Debug;
use std::ptr;

#[test]
fn a_handle_is_one_pointer_even_in_an_option() {
    assert_eq!(size_of::<AsyncValueRef<[u8; 100]>>(), size_of::<usize>());
    assert_eq!(size_of::<Option<AsyncValueRef<u32>>>(), size_of::<usize>());
    assert_eq!(size_of::<AnyAsyncValueRef>(), size_of::<usize>());
    assert!(size_of::<DeviceRef>() <= size_of::<usize>());
}

// The public types are `Debug`, and can be sent and shared.
const _: () = {
    const fn check<T: Debug + Send + Sync>() {}
    check::<AsyncValueRef<u32>>();
    check::<AnyAsyncValueRef>();
    check::<Promise<u32>>();
    check::<AsyncView<str>>();
    check::<Available<u32>>();
    check::<ValueFuture<u32>>();
    check::<Payloads<'static, u32>>();
    check::<PayloadsIter<'static, u32>>();
    check::<Scope<'static, 'static>>();
    check::<TypeId>();
    check::<CpuDevice>();
    check::<DeviceBuilder>();
    check::<DeviceRef>();
    check::<DeviceError>();
    check::<Diagnostic>();
    check::<ErrorKind>();
    check::<Location>();
};

fn states(value: &AsyncValueRef<u32>) -> [bool; 3] {
    let (any, typed) = (
        value.as_any(),
        [value.is_ready(), value.is_available(), value.is_error()],
    );
    assert_eq!([any.is_ready(), any.is_available(), any.is_error()], typed);
    typed
}

#[test]
fn a_pending_value_has_nothing_to_read() {
    everywhere(|device| {
        let (_producer, promised) = promise(device);
        for value in [
            pending(device),
            AsyncValueRef::create_indirect(device),
            promised,
        ] {
            assert_eq!(states(&value), [false, false, false]);
            assert!(value.result().is_none());
            assert!(value.try_get().is_none());
            assert!(value.diagnostic().is_none());
            assert_eq!(value.device(), device);
        }
    });
}

#[test]
fn an_available_value_gives_its_payload_to_every_reader() {
    everywhere(|device| {
        let (emplaced, completed) = (pending(device), pending(device));
        emplaced.clone().emplace(7);
        completed.clone().complete(Ok(7));
        let [kept, fulfilled] = [promise(device), promise(device)];
        kept.0.emplace(7);
        fulfilled.0.complete(Ok(7));
        for value in [ready(device, 7), emplaced, completed, kept.1, fulfilled.1] {
            assert_eq!(states(&value), [true, true, false]);
            assert_eq!(value.result().map(outcome), Some(Ok(7)));
            assert_eq!((value.try_get(), value.get()), (Some(&7), &7));
            assert!(value.diagnostic().is_none());
            assert_eq!(value.device(), device);
        }
    });
}

#[test]
fn a_failed_value_gives_its_error_to_every_reader() {
    everywhere(|device| {
        let (set, completed) = (pending(device), pending(device));
        set.clone().set_to_error("bad");
        completed.clone().complete(Err("bad".into()));
        let [broken, refused] = [promise(device), promise(device)];
        broken.0.set_to_error("bad");
        refused.0.complete(Err("bad".into()));
        for value in [failed(device, "bad"), set, completed, broken.1, refused.1] {
            assert_eq!(states(&value), [true, false, true]);
            assert_eq!(value.result().map(outcome), Some(Err(ErrorKind::Failed)));
            assert!(value.try_get().is_none());
            assert_eq!(value.diagnostic().unwrap().message(), "bad");
        }
    });
}

#[test]
fn get_panics_with_the_state_that_it_found() {
    let device = single_threaded();
    let message = panic_message(|| *pending(&device).get());
    assert!(message.contains("pending"), "{message}");
    let message = panic_message(|| *failed(&device, "no such file").get());
    assert!(message.contains("error"), "{message}");
}

#[test]
fn debug_shows_the_state_type_count_and_device() {
    struct NotDebug;
    let device = single_threaded();
    let value = AsyncValueRef::<NotDebug>::allocate(&device);
    let _clones = vec![value.clone(); 776];
    let text = format!("{value:?}").to_lowercase();
    for part in ["pending", "notdebug", "777", "device"] {
        assert!(text.contains(part), "no {part} in {text}");
    }
    assert!(
        format!("{:?}", ready(&device, 1))
            .to_lowercase()
            .contains("available")
    );
    assert!(
        format!("{:?}", failed(&device, "bad"))
            .to_lowercase()
            .contains("error")
    );
}

#[test]
fn the_count_follows_the_handles_past_sixteen_bits() {
    let device = single_threaded();
    let value = ready(&device, 1);
    assert_eq!(value.ref_count(), 1);
    let mut clones = vec![value.clone(); 33];
    assert_eq!(value.ref_count(), 34);
    clones.extend(vec![value.clone(); 123_457]);
    assert_eq!(value.ref_count(), 123_491);
    drop(clones);
    assert_eq!(value.ref_count(), 1);
}

#[test]
fn the_last_handle_drops_the_payload() {
    everywhere(|device| {
        let drops = Drops::new();
        let reader = AsyncValueRef::allocate(device);
        let erased = AnyAsyncValueRef::from(reader.clone());
        reader.clone().emplace(drops.token());
        drop(reader);
        assert_eq!(drops.count(), 0);
        drop(erased);
        assert_eq!(drops.count(), 1);

        AsyncValueRef::allocate(device).emplace(drops.token());
        assert_eq!(drops.count(), 2, "nobody is left to read it");
    });
}

#[test]
fn try_unwrap_needs_an_available_and_unique_value() {
    everywhere(|device| {
        assert!(!pending(device).try_unwrap().unwrap_err().is_ready());
        assert!(failed(device, "bad").try_unwrap().unwrap_err().is_error());

        let drops = Drops::new();
        let value = ready(device, drops.token());
        let value = {
            let _other = value.clone();
            value.try_unwrap().unwrap_err()
        };
        let payload = value.try_unwrap().unwrap();
        assert_eq!(drops.count(), 0);
        drop(payload);
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn payloads_of_any_size_and_alignment_survive_every_producer() {
    #[derive(Clone, Debug, PartialEq)]
    #[repr(align(32))]
    struct Vector(u8);
    #[derive(Clone, Debug, PartialEq)]
    #[repr(align(4096))]
    struct Page(u8);
    #[derive(Clone, Debug, PartialEq)]
    #[repr(align(128))]
    struct AlignedNothing;

    fn check<T: Payload + Clone + Debug + PartialEq>(device: DeviceRef, payload: T) {
        let allocated = AsyncValueRef::allocate(device);
        let indirect = AsyncValueRef::create_indirect(device);
        let watchers = Form::ALL.map(|form| form.watch(&allocated));
        let [spawned, joined, polled] = [(); 3].map(|()| payload.clone());
        let values = [
            allocated.map(T::clone),
            ready(device, payload.clone()),
            device.spawn(move || spawned),
            device.spawn_after(allocated.clone(), move |_| joined),
            device.spawn_future(async move { Ok(polled) }),
            allocated.clone(),
            indirect.clone(),
        ];
        allocated.emplace(payload.clone());
        indirect.emplace(payload.clone());
        for value in &values {
            let found = device.wait(value).unwrap();
            assert!(ptr::from_ref(found).is_aligned());
            assert_eq!(*found, payload);
        }
        for seen in watchers {
            assert_eq!(finish(seen), Ok(payload.clone()));
        }
    }

    everywhere(|device| {
        check(device, ());
        check(device, 0xA5_u8);
        check(device, u128::MAX - 1);
        check(device, [7_u8; 33]);
        check(device, [u64::MAX; 1000]);
        check(device, String::from("owned"));
        check(device, Vector(1));
        check(device, Page(2));
        check(device, AlignedNothing);
    });
}

#[test]
fn live_values_counts_values_in_debug_builds() {
    alone(|| {
        let expected = |count| cfg!(debug_assertions).then_some(count);
        let device = single_threaded();
        assert_eq!(live_values(), expected(0));
        let values = [pending(&device), ready(&device, 1), failed(&device, "bad")];
        let clone = values[0].clone();
        assert_eq!(live_values(), expected(3));
        std::thread::spawn(move || drop(values)).join().unwrap();
        assert_eq!(live_values(), expected(1));
        drop(clone);
        assert_eq!(live_values(), expected(0));
    });
}
