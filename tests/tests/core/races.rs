//! `spawn_after_fail_fast` and `first_ready`.

use asyncrt::{AsyncValueRef, ErrorKind};
use asyncrt_tests::{DEEP, Drops, error_kind, leak_checked, on_small_stack, pool};

use crate::common::{
    RACES, bomb, error_message, everywhere, failed, finish, pending, promise, ready, waited,
};

#[test]
fn a_fail_fast_join_gives_every_payload_in_order() {
    everywhere(|device| {
        let (producer, late) = promise::<u32>(device);
        let inputs = (late, vec![ready(device, 2), device.spawn(|| 3)]);
        let digits = device.spawn_after_fail_fast(inputs, |(first, rest)| {
            rest.iter().fold(*first, |digits, next| digits * 10 + next)
        });
        producer.emplace(1);
        assert_eq!(finish(digits), 123);
        assert_eq!(finish(device.spawn_after_fail_fast((), |()| 7)), 7);
    });
}

#[test]
fn a_fail_fast_join_fails_while_an_earlier_input_is_pending_and_lets_go_of_it() {
    everywhere(|device| {
        let drops = Drops::new();
        let ((slow, first), (broken, second)) = (promise::<u32>(device), promise::<u32>(device));
        let token = drops.token();
        let sum = device.spawn_after_fail_fast((first.clone(), second), move |_| drop(token));
        broken.set_to_error("broken");
        assert_eq!(error_message(&sum), "broken");
        assert_eq!(drops.count(), 1);
        slow.emplace(1);
        assert_eq!(first.try_unwrap().ok(), Some(1));
    });
}

#[test]
fn a_fail_fast_join_does_not_keep_an_input_from_being_abandoned() {
    everywhere(|device| {
        let (_producer, slow) = promise::<u32>(device);
        let sum = device.spawn_after_fail_fast((slow, pending(device)), |(a, b)| a + b);
        assert_eq!(waited(&sum), Err(ErrorKind::Abandoned));
    });
}

#[test]
fn a_panic_in_a_race_s_task_or_in_dropping_an_input_is_its_error() {
    everywhere(|device| {
        let panics = device.spawn_after_fail_fast(ready(device, 1), |_| -> u32 { panic!("no") });
        assert_eq!(waited(&panics), Err(ErrorKind::Panicked));
        let inputs = (failed(device, "broken"), ready(device, bomb()));
        let skipped = device.spawn_after_fail_fast(inputs, |_| 0);
        assert_eq!(waited(&skipped), Err(ErrorKind::Panicked));
    });
}

#[test]
fn the_first_to_be_ready_wins_with_its_payload_or_its_error() {
    everywhere(|device| {
        for outcome in [Ok(2), Err("second".into())] {
            let ((slow, first), (quick, second)) = (promise::<u32>(device), promise(device));
            let winner = device.first_ready([first.clone(), second]);
            assert!(!winner.is_ready());
            quick.complete(outcome.clone());
            let expected = outcome.map_err(|error| error.kind());
            assert_eq!(waited(&winner), expected);
            slow.emplace(1);
            assert!(first.is_unique());
        }
    });
}

#[test]
fn among_ready_values_the_first_by_position_wins_and_can_be_moved_out() {
    everywhere(|device| {
        let (_producer, slow) = promise::<u32>(device);
        let winner = device.first_ready([slow, ready(device, 1), ready(device, 2)]);
        assert_eq!(device.wait_owned(winner).unwrap(), 1);
    });
}

#[test]
fn the_first_of_no_values_is_an_error_that_says_so() {
    everywhere(|device| {
        let winner = device.first_ready(Vec::<AsyncValueRef<u32>>::new());
        assert_eq!(error_kind(device.wait(&winner)), ErrorKind::Failed);
        assert!(error_message(&winner).contains("no values"));
    });
}

#[test]
fn inputs_that_arrive_while_a_race_is_set_up_are_counted_once() {
    leak_checked(|| {
        let device = pool(2);
        for _ in 0..RACES {
            let inputs: Vec<_> = (0..4_u32).map(|n| device.spawn(move || n)).collect();
            let first = device.first_ready(inputs.clone());
            let sum = device.spawn_after_fail_fast(inputs, |all| all.iter().sum::<u32>());
            assert!(waited(&first).unwrap() < 4);
            assert_eq!(waited(&sum), Ok(6));
        }
    });
}

#[test]
fn a_chain_of_races_needs_no_stack() {
    on_small_stack(|| {
        let device = pool(2);
        let (producer, mut last) = promise::<u32>(&device);
        for _ in 0..DEEP / 20 {
            last = device.spawn_after_fail_fast(device.first_ready([last]), |n| n + 1);
        }
        producer.emplace(0);
        assert_eq!(waited(&last), Ok(DEEP / 20));
    });
}
