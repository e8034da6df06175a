//! Type-erased handles. A payload is never read as the wrong type.

use crate::common::*;
use asyncrt::{AnyAsyncValueRef as Any, AsyncValueRef, ErrorKind, TypeId};
use asyncrt_tests::{Drops, error_kind, panic_message};

#[test]
fn an_erased_waiter_carries_a_task_s_result_into_a_second_value() {
    everywhere(|device| {
        let (first, second) = (Any::allocate::<i32>(device), Any::allocate::<i32>(device));
        let consumer = second.clone();
        first.and_then_sync(|first| consumer.emplace(first.get::<i32>() + 1));
        device.add_task(|| first.emplace(1_i32));
        assert_eq!(*device.wait(&second).unwrap().get::<i32>(), 2);
    });
}

#[test]
fn all_four_forms_of_waiter_see_the_payload_the_error_or_the_abandonment() {
    fn read(value: &Any) -> Outcome<u32> {
        value
            .try_get()
            .copied()
            .ok_or_else(|| value.diagnostic().unwrap().kind())
    }
    everywhere(|device| {
        for result in [Ok(1), Err(ErrorKind::Failed), Err(ErrorKind::Abandoned)] {
            let value = Any::allocate::<u32>(device);
            let [a, b, c, d] = [(); 4].map(|()| promise(device));
            value.and_then_sync(|value| a.0.emplace(read(value)));
            value.and_then_async(|value| b.0.emplace(read(value)));
            value
                .clone()
                .and_then_sync_owned(|value| c.0.emplace(read(&value)));
            value
                .clone()
                .and_then_async_owned(|value| d.0.emplace(read(&value)));
            match result {
                Ok(n) => value.emplace(n),
                Err(ErrorKind::Failed) => value.set_to_error("bad"),
                Err(_) => drop(value),
            }
            assert_eq!([a.1, b.1, c.1, d.1].map(finish), [result; 4]);
        }
    });
}

#[test]
fn erasing_a_handle_keeps_the_value_and_its_count() {
    everywhere(|device| {
        let typed = pending(device);
        assert_eq!(typed.as_any().ref_count(), 1);
        let any = Any::from(typed.clone());
        assert_eq!((any.ref_count(), any.device()), (2, device));
        assert_eq!(any.payload_type(), Some(TypeId::of::<u32>()));
        assert!(any.is_type::<u32>() && !any.is_type::<i32>());
        assert_eq!(any.try_get::<u32>(), None);
        any.emplace(1_u32);
        assert_eq!(typed.try_unwrap().unwrap(), 1);
    });
}

#[test]
fn reading_as_another_type_fails() {
    everywhere(|device| {
        let value = Any::create_ready(device, 1_u32);
        assert_eq!(
            (value.try_get::<u32>(), value.try_get::<f32>()),
            (Some(&1), None)
        );
        let message = panic_message(|| *value.get::<f32>());
        assert!(
            message.contains("u32") && message.contains("f32"),
            "{message}"
        );

        let error = Any::create_error(device, "bad");
        assert_eq!(error.diagnostic().unwrap().message(), "bad");
        assert_eq!(error.try_get::<u32>(), None);
        panic_message(|| *error.get::<u32>());
    });
}

#[test]
fn emplacing_another_type_panics_and_leaves_the_value_pending() {
    everywhere(|device| {
        let (value, drops) = (Any::allocate::<u32>(device), Drops::new());
        let message = panic_message(|| value.clone().emplace(drops.token()));
        assert!(message.contains("u32"), "{message}");
        assert_eq!(drops.count(), 1);
        assert!(!value.is_ready());
        value.clone().emplace(1_u32);
        assert_eq!(*value.get::<u32>(), 1);
    });
}

#[test]
fn downcast_needs_the_type_to_be_known_and_right() {
    everywhere(|device| {
        let value = Any::allocate::<u32>(device).downcast::<i32>().unwrap_err();
        let typed = value.clone().downcast::<u32>().unwrap();
        typed.emplace(1);
        assert_eq!(value.downcast::<u32>().unwrap().try_unwrap().unwrap(), 1);

        let untyped = Any::create_indirect(device).downcast::<u32>().unwrap_err();
        untyped.clone().resolve_indirect(ready(device, 2_u32));
        device.wait(&untyped).unwrap();
        let resolved = untyped.downcast::<i32>().unwrap_err();
        assert_eq!(*resolved.downcast::<u32>().unwrap().get(), 2);
    });
}

#[test]
fn an_untyped_indirect_value_takes_the_type_that_it_is_given() {
    everywhere(|device| {
        let [emplaced, resolved] = [(); 2].map(|()| Any::create_indirect(device));
        assert_eq!(emplaced.payload_type(), None);
        assert!(!emplaced.is_type::<String>());
        emplaced.clone().emplace(String::from("text"));
        resolved
            .clone()
            .resolve_indirect(device.spawn(|| String::from("text")));
        for value in [emplaced, resolved] {
            assert_eq!(device.wait(&value).unwrap().get::<String>(), "text");
            assert_eq!(value.payload_type(), Some(TypeId::of::<String>()));
            assert_eq!(value.try_get::<u32>(), None);
        }
    });
}

#[test]
fn a_typed_indirect_value_resolved_to_another_type_is_a_mismatch() {
    everywhere(|device| {
        let (late, untyped) = (Any::allocate::<f32>(device), Any::create_indirect(device));
        let targets = [
            Any::create_ready(device, 1_f32),
            late.clone(),
            untyped.clone(),
        ];
        let typed = targets.clone().map(|target| {
            let typed = AsyncValueRef::<u32>::create_indirect(device);
            Any::from(typed.clone()).resolve_indirect(target);
            typed
        });
        late.emplace(1_f32);
        untyped.emplace(1_f32);
        for (typed, target) in typed.iter().zip(&targets) {
            assert_eq!(waited(typed), Err(ErrorKind::TypeMismatch));
            assert_eq!(*device.wait(target).unwrap().get::<f32>(), 1.0);
        }
    });
}

#[test]
fn a_mismatch_in_the_middle_of_a_chain_of_indirect_values_reaches_its_head() {
    everywhere(|device| {
        let (head, tail) = (Any::create_indirect(device), Any::allocate::<f32>(device));
        let middle = Any::from(AsyncValueRef::<u32>::create_indirect(device));
        middle.clone().resolve_indirect(tail.clone());
        head.clone().resolve_indirect(middle);
        tail.emplace(1_f32);
        assert_eq!(error_kind(device.wait(&head)), ErrorKind::TypeMismatch);
    });
}

#[test]
fn a_cast_is_checked_once_the_type_is_known_and_other_handles_do_not_notice() {
    everywhere(|device| {
        for value in [Any::create_indirect(device), Any::allocate::<u32>(device)] {
            let before = value.payload_type();
            let early = (value.clone().cast::<f32>(), value.clone().cast::<u32>());
            assert_eq!(value.payload_type(), before);
            assert!(!value.is_ready());
            value.clone().emplace(1_u32);
            let late = (value.clone().cast::<f32>(), value.clone().cast::<u32>());
            for (wrong, right) in [early, late] {
                assert_eq!(waited(&wrong), Err(ErrorKind::TypeMismatch));
                assert_eq!(waited(&right), Ok(1));
            }
            assert_eq!(*value.get::<u32>(), 1);
        }
    });
}

#[test]
fn a_cast_passes_errors_on_even_to_another_type() {
    everywhere(|device| {
        let (untyped, typed) = (Any::create_indirect(device), Any::allocate::<u32>(device));
        let early = [untyped.clone().cast::<u32>(), typed.clone().cast::<u32>()];
        for (value, early) in [untyped, typed].into_iter().zip(early) {
            value.clone().set_to_error("bad");
            assert_eq!(error_message(&early), "bad");
            assert_eq!(error_message(&value.cast::<f32>()), "bad");
        }
        assert_eq!(
            error_message(&Any::create_error(device, "bad").cast::<u32>()),
            "bad"
        );
    });
}

#[test]
fn a_cast_does_not_keep_an_untyped_value_alive() {
    everywhere(|device| {
        let cast = Any::create_indirect(device).cast::<u32>();
        assert_eq!(waited(&cast), Err(ErrorKind::Abandoned));
    });
}
