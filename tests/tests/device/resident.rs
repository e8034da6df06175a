//! The memory of a burst goes back to the system, survivors or not.
#![cfg(not(asyncrt_no_cache))]

use asyncrt::AsyncValueRef;
use asyncrt_tests::{alone, single_threaded};

fn resident_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"));
    let kib = line.unwrap().trim_end_matches("kB").trim();
    kib.parse::<usize>().unwrap() << 10
}

/// Makes 75 MiB of values twice over, and each time drops all but every `nth`.
fn assert_a_tenth_stays(nth: usize, stride: usize) {
    const VALUES: usize = 200_003;
    let device = single_threaded();
    let (mut survivors, mut values) = (Vec::new(), vec![None; VALUES]);
    let before = resident_bytes();
    for round in 1..=2 {
        for (n, value) in values.iter_mut().enumerate() {
            *value = Some(AsyncValueRef::create_ready(&device, [n as u64; 46]));
        }
        let burst = resident_bytes() - before;
        assert!(burst > 70 << 20);
        // The count is prime, so any stride visits every value.
        for n in (0..VALUES).map(|n| (n as u64 * stride as u64 % VALUES as u64) as usize) {
            survivors.extend(values[n].take().filter(|_| n % nth == 0));
        }
        let kept = resident_bytes().saturating_sub(before);
        assert!(kept < burst / 10, "round {round}: {kept} of {burst} bytes");
    }
    for survivor in &survivors {
        let payload = device.wait(survivor).unwrap();
        assert_eq!((payload[0] % nth as u64, payload[45]), (0, payload[0]));
    }
}

#[test]
fn a_hundred_survivors_keep_little() {
    alone(|| assert_a_tenth_stays(2000, 1));
}

#[test]
fn a_few_survivors_keep_little() {
    alone(|| assert_a_tenth_stays(20_000, 1));
}

#[test]
fn survivors_keep_little_when_the_rest_go_in_any_order() {
    alone(|| assert_a_tenth_stays(4000, 77_777));
}

/// Each of the last slots to be freed lies on a page of its own.
#[test]
fn small_survivors_keep_little_when_the_rest_go_in_any_order() {
    alone(|| {
        const VALUES: usize = 1_000_003;
        let (device, mut survivors) = (single_threaded(), Vec::new());
        let mut values = vec![Some(AsyncValueRef::create_ready(&device, 0)); VALUES];
        let before = resident_bytes();
        values.fill_with(|| Some(AsyncValueRef::create_ready(&device, 1)));
        let burst = resident_bytes() - before;
        for n in (0..VALUES).map(|n| (n as u64 * 7919 % VALUES as u64) as usize) {
            survivors.extend(values[n].take().filter(|_| n % 10_000 == 0));
        }
        let kept = resident_bytes().saturating_sub(before);
        assert!(kept < burst / 10, "{kept} of {burst} bytes");
    });
}
