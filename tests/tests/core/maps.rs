//! `map` and its kin.

use crate::common::*;
use asyncrt::{Diagnostic, ErrorKind};
use asyncrt_tests::{Counter, Drops, error_kind};
use std::ptr;

#[test]
fn each_form_applies_its_function_to_a_later_payload() {
    everywhere(|device| {
        let input = pending(device);
        let result = input
            .map(|n| n * 2)
            .try_map(|n| Ok(n + 1))
            .flat_map(move |&n| device.spawn(move || vec![n]))
            .map_owned(|list| [list, vec![0]].concat())
            .try_map_owned(|list| Ok(format!("{list:?}")));
        assert_eq!(result.device(), device);
        input.emplace(21);
        assert_eq!(finish(result), "[43, 0]");
    });
}

#[test]
fn an_error_skips_the_function_and_passes_on_unchanged() {
    everywhere(|device| {
        let (input, calls) = (pending(device), Counter::new());
        let [a, b, c, d, e] = [(); 5].map(|()| calls.clone());
        let results = [
            input.map(move |_| a.bump()),
            input.try_map(move |_| Ok(b.bump())),
            input.flat_map(move |_| ready(device, c.bump())),
            input.clone().map_owned(move |_| d.bump()),
            input.clone().try_map_owned(move |_| Ok(e.bump())),
        ];
        let error = Diagnostic::cancelled().with_note("note");
        input.set_to_error(error.clone());
        for result in &results {
            let passed = device.wait(result).unwrap_err();
            assert_eq!(passed.kind(), ErrorKind::Cancelled);
            assert!(
                ptr::eq(passed.notes(), error.notes()),
                "it is the same diagnostic"
            );
        }
        assert_eq!(calls.get(), 0);
    });
}

#[test]
fn a_function_s_own_error_becomes_the_result() {
    everywhere(|device| {
        let results = [
            ready(device, 1).try_map(|_| Err("bad".into())),
            ready(device, 1).try_map_owned(|_| Err("bad".into())),
            ready(device, 1).flat_map(move |_| failed(device, "bad")),
        ];
        assert_eq!(results.each_ref().map(error_message), ["bad"; 3]);
    });
}

#[test]
fn flat_map_is_pending_until_the_inner_value_is_ready() {
    everywhere(|device| {
        let ((producer, inner), (report, called)) = (promise(device), promise(device));
        let result = ready(device, ()).flat_map(|()| {
            report.emplace(());
            inner
        });
        finish(called);
        assert!(!result.is_ready());
        producer.emplace(1);
        assert_eq!(finish(result), 1);
    });
}

#[test]
fn the_moving_forms_hand_over_the_payload_itself() {
    everywhere(|device| {
        let drops = Drops::new();
        let payload = Box::new(drops.token());
        let address = ptr::from_ref(&*payload);
        let moved = finish(ready(device, payload).map_owned(|b| b).try_map_owned(Ok));
        assert_eq!((ptr::from_ref(&*moved), drops.count()), (address, 0));
        drop(moved);
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn the_moving_forms_fail_while_another_handle_is_alive() {
    everywhere(|device| {
        let input = ready(device, String::from("kept"));
        assert_eq!(
            waited(&input.clone().map_owned(|s| s)),
            Err(ErrorKind::Shared)
        );
        assert_eq!(
            waited(&input.clone().try_map_owned(Ok)),
            Err(ErrorKind::Shared)
        );
        assert_eq!(
            error_kind(device.wait_owned(input.clone())),
            ErrorKind::Shared
        );
        assert_eq!(finish(input), "kept");
    });
}

#[test]
fn only_the_handles_alive_when_the_function_starts_matter() {
    everywhere(|device| {
        let (producer, input) = promise(device);
        let result = input.clone().map_owned(|n: u32| n + 1);
        drop(input);
        producer.emplace(1);
        assert_eq!(finish(result), 2);
    });
}

#[test]
fn a_moving_pass_that_is_ordered_after_a_reader_always_gets_the_payload() {
    everywhere(|device| {
        for _ in 0..100 {
            let module = device.spawn(|| vec![1, 2]);
            let length = module.map(Vec::len);
            let rewritten = length.flat_map(move |&length| {
                module.map_owned(move |list| [list, vec![length + 1]].concat())
            });
            assert_eq!(finish(rewritten), [1, 2, 3]);
        }
    });
}
