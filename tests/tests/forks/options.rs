//! Loops whose options combine, and maps whose results borrow their items.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use asyncrt_tests::{Drops, Log, on_each_device, panic_message, pool, watchdog};

#[test]
fn every_map_s_results_may_borrow_its_items() {
    fn first_word(text: &str) -> &str {
        text.split(' ').next().unwrap()
    }
    on_each_device(|d| {
        let mut texts = vec!["a b".to_owned(), "cd e".to_owned()];
        let ok = Ok::<_, ()>;
        let results = [
            d.parallel_map(&texts, |text| first_word(text)),
            d.try_parallel_map(&texts, |text| ok(first_word(text)))
                .unwrap(),
            d.parallel_map_init(&texts, || (), |(), text| first_word(text)),
            (d.try_parallel_map_by_cost(&texts, |_| 1, |text| ok(first_word(text)))).unwrap(),
            d.parallel(&texts).map(|text| first_word(text)),
        ];
        assert_eq!(results, [["a", "cd"]; 5]);
        let parts = d.parallel(&mut texts).map(|text| &mut text[..1]);
        parts.into_iter().for_each(str::make_ascii_uppercase);
        assert_eq!(texts, ["A b", "Cd e"]);
    });
}

#[test]
fn owned_items_combine_with_every_option() {
    on_each_device(|device| {
        for options in 0..16 {
            let [costs, grain, scratch, fails] = [1, 2, 4, 8].map(|bit| options & bit != 0);
            let drops = Drops::new();
            let items = Vec::from_iter((0..300_usize).map(|n| (n, drops.token())));
            let mut all = device.parallel(items).grain(if grain { 7 } else { 0 });
            if costs {
                all = all.costs(|item| item.0 as u64 % 11);
            }
            let step = |(n, _)| {
                if fails && n % 100 == 42 {
                    Err(n)
                } else {
                    Ok(n)
                }
            };
            let outcome = match scratch {
                true => all.scratch(|| drops.token()).try_map(|_, item| step(item)),
                false => all.try_map(step),
            };
            let expected = if fails {
                Err(42)
            } else {
                Ok(Vec::from_iter(0..300))
            };
            assert_eq!((outcome, drops.alive()), (expected, 0), "{options}");
        }
    });
}

#[test]
#[cfg_attr(
    asyncrt_no_cache,
    ignore = "a sanitizer's allocator ends the process instead"
)]
fn results_that_no_memory_could_hold_are_a_clear_panic() {
    let device = pool(1);
    // A 32-bit process can be given all of the 2 GiB that one allocation may have.
    let all = || device.parallel(0..usize::MAX / if usize::BITS == 32 { 2 } else { 16 });
    for message in [
        panic_message(|| all().map(|n| [n as u8; 8])),
        panic_message(|| all().costs(|_| 1).for_each(drop)),
    ] {
        assert!(message.contains("not that much memory"), "{message}");
    }
}

#[test]
fn no_piece_is_shorter_than_the_grain() {
    on_each_device(|device| {
        let pieces = AtomicUsize::new(0);
        let all = device.parallel(0..100).grain(40);
        all.scratch(|| pieces.fetch_add(1, Relaxed))
            .for_each(|_, _| ());
        assert_eq!(pieces.into_inner(), 2);
    });
}

#[test]
fn owned_items_start_costliest_first() {
    watchdog(|| {
        let started = Log::new();
        let device = pool(1);
        let all = device.parallel(vec![3, 9, 1, 7]).costs(|&cost| cost);
        assert_eq!(all.map(|cost| (started.push(cost), cost).1), [3, 9, 1, 7]);
        assert_eq!(started.take(), [9, 7, 3, 1]);
    });
}
