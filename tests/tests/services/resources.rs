//! The threads and memory that the services take, and give back.

use crate::{HOUR, SOON};
use asyncrt::live_values;
use asyncrt_tests::usage::{sleeps, thread_count, thread_names};
use asyncrt_tests::{Counter, CountingAllocator, alone, eventually, pool};
use std::thread;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

#[test]
fn service_threads_start_on_demand_retire_when_idle_and_come_back() {
    alone(|| {
        let device = pool(1);
        let before = thread_count();
        let timer_threads = || {
            thread_names()
                .iter()
                .filter(|n| n.contains("timer"))
                .count()
        };
        assert_eq!(timer_threads(), 0);
        for _ in 0..2 {
            let late = device.timer(HOUR);
            device.wait(&device.timer(SOON).value()).unwrap();
            let met = Counter::new();
            let reads = [met.clone(), met].map(|met| device.spawn_blocking(move || met.meet(2)));
            device.wait(&reads).unwrap();
            assert_eq!(timer_threads(), 1);
            late.cancel();
            eventually("they have retired", || thread_count() == before);
            assert_eq!(device.stats().blocking_threads, 0);
        }
    });
}

#[test]
#[cfg_attr(asyncrt_no_cache, ignore = "a sanitizer's own thread wakes")]
fn a_distant_timer_wakes_nobody() {
    alone(|| {
        let device = pool(2);
        let _late = device.timer(HOUR);
        eventually("only this thread goes to sleep", || {
            let before = sleeps();
            thread::sleep(100 * SOON);
            sleeps() - before <= 1
        });
    });
}

#[test]
fn a_million_cancelled_timers_leave_nothing_behind() {
    alone(|| {
        let device = pool(1);
        let bytes = || ALLOCATOR.read().live_bytes;
        let _kept = device.timer(HOUR / 2);
        let before = bytes();
        for _ in 0..100 {
            let timers: Vec<_> = (0..10_000).map(|_| device.timer(HOUR)).collect();
            timers.iter().for_each(|timer| timer.cancel());
        }
        assert_eq!(device.stats().timers, 1);
        assert_eq!(live_values().unwrap_or(1), 1);
        // The block caches may keep a chunk or two.
        assert!(bytes() < before + (6 << 20), "{before} grew to {}", bytes());
    });
}

#[test]
#[cfg(all(target_pointer_width = "64", not(asyncrt_no_cache)))]
fn a_service_whose_thread_cannot_start_fails_visibly_and_recovers() {
    use asyncrt::{AsyncValueRef, CpuDevice, ErrorKind::Limit};
    use asyncrt_tests::{error_kind, usage::limit_address_space_growth};
    const STACK: usize = 1 << 30;

    alone(|| {
        let device = CpuDevice::builder()
            .threads(1)
            .stack_size(STACK)
            .build()
            .unwrap();
        limit_address_space_growth(STACK / 2);
        let never = AsyncValueRef::<()>::allocate(&device);
        let limited = device.with_timeout(never.clone(), HOUR);
        for refused in [
            device.timer(SOON).value(),
            device.spawn_blocking(|| ()),
            limited,
        ] {
            assert_eq!(error_kind(device.wait(&refused)), Limit);
        }
        limit_address_space_growth(4 * STACK);
        let both = [device.timer(SOON).value(), device.spawn_blocking(|| ())];
        device.wait(&both).unwrap();
    });
}
