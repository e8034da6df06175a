//! The type registry.

use asyncrt::{TypeId, register_type};
use asyncrt_tests::{Counter, watchdog};
use std::any::type_name;
use std::collections::HashSet;
use std::thread;

#[test]
fn an_id_is_sixteen_bits_and_gives_back_the_name() {
    assert_eq!(size_of::<TypeId>(), 2);
    assert_eq!(TypeId::of::<Vec<u8>>().name(), type_name::<Vec<u8>>());
}

#[test]
fn registering_a_type_again_gives_the_same_id() {
    struct Fresh;
    let id = register_type::<Fresh>();
    assert_eq!([register_type::<Fresh>(), TypeId::of::<Fresh>()], [id; 2]);
}

#[test]
fn types_with_the_same_name_and_layout_have_different_ids() {
    let first = {
        struct Twin;
        TypeId::of::<Twin>()
    };
    let second = {
        struct Twin;
        TypeId::of::<Twin>()
    };
    assert_eq!(first.name(), second.name());
    assert_ne!(first, second);
}

#[test]
fn threads_that_meet_new_types_together_agree_on_their_ids() {
    struct Fresh<const A: u8, const B: u8>;
    macro_rules! ids {
        ($($n:literal)*) => { [$(ids!(@row $n: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)),*].concat() };
        (@row $a:literal: $($b:literal)*) => { [$(TypeId::of::<Fresh<$a, $b>>()),*] };
    }
    watchdog(|| {
        let start = Counter::new();
        let ask = || {
            start.meet(10);
            ids!(0 1 2 3 4 5 6 7 8 9)
        };
        let answers = thread::scope(|s| {
            [(); 10]
                .map(|()| s.spawn(ask))
                .map(|asker| asker.join().unwrap())
        });
        assert!(answers.iter().all(|ids| *ids == answers[0]));
        assert_eq!(answers[0].iter().collect::<HashSet<_>>().len(), 160);
        assert_eq!(answers[0][18].name(), type_name::<Fresh<1, 2>>());
    });
}
