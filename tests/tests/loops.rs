//! The parallel loops, maps and reductions.
#![cfg(not(loom))]

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use asyncrt::{Balancer, CpuDevice, DeviceRef, Schedule};
use asyncrt_tests::{Counter, CountingAllocator, DropToken, Drops, Gate, Log, SMALL_STACK};
use asyncrt_tests::{alone, eventually, in_task, on_each_device, on_each_pool, on_small_stack};
use asyncrt_tests::{panic_message, pool, watchdog};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

const LENGTHS: [usize; 9] = [0, 1, 2, 3, 17, 64, 100, 1_000, 10_007];

type Body<'a> = &'a (dyn Fn(usize) + Sync);
type Loop = fn(DeviceRef, Range<usize>, Body<'_>);

/// Every way to run a body over a range.
const LOOPS: [Loop; 8] = [
    |device, range, body| device.parallel_for(range, body),
    |device, range, body| device.parallel_for_with(Schedule::Auto, range, body),
    |device, range, body| device.parallel_for_with(Schedule::Static, range, body),
    |device, range, body| device.parallel_for_with(Schedule::Dynamic { grain: 0 }, range, body),
    |device, range, body| device.parallel_for_with(Schedule::Dynamic { grain: 7 }, range, body),
    |device, range, body| {
        device.parallel_for_with(Schedule::Dynamic { grain: usize::MAX }, range, body)
    },
    |device, range, body| Balancer::new(device).run(range, body),
    |device, range, body| device.parallel_reduce(range, || (), body, |(), ()| ()),
];

type Mapped = Result<(usize, DropToken), (usize, DropToken)>;
type Step<'a> = &'a (dyn Fn(usize) -> Mapped + Sync);
type TryMap =
    fn(DeviceRef, Vec<usize>, Step<'_>) -> Result<Vec<(usize, DropToken)>, (usize, DropToken)>;

/// Every map that can fail.
const TRY_MAPS: [TryMap; 4] = [
    |device, items, f| device.try_parallel_map(&items, |&item| f(item)),
    |device, items, f| device.try_parallel_map_owned(items, f),
    |device, items, f| {
        device.try_parallel_map_by_cost(&items, |&item| item as u64, |&item| f(item))
    },
    |device, items, f| device.try_parallel_map_by_cost(&items, |_| 0, |&item| f(item)),
];

fn numbers(len: usize) -> Vec<usize> {
    (0..len).collect()
}

#[track_caller]
fn assert_covers(range: Range<usize>, run: impl FnOnce(Range<usize>, Body<'_>)) {
    let visits: Vec<_> = range.clone().map(|_| AtomicUsize::new(0)).collect();
    run(range.clone(), &|index| {
        visits[index - range.start].fetch_add(1, Relaxed);
    });
    assert!(
        visits.iter().all(|count| count.load(Relaxed) == 1),
        "some index of {range:?} did not run exactly once"
    );
}

#[test]
fn every_index_runs_once() {
    fn check(device: DeviceRef) {
        for (run, len) in LOOPS.iter().flat_map(|run| LENGTHS.map(|len| (run, len))) {
            for start in [0, 5, usize::MAX - len] {
                assert_covers(start..start + len, |range, body| run(device, range, body));
            }
        }
    }
    on_each_device(check);
    on_each_pool(|device| in_task(device, move || check(device)));
}

#[test]
fn empty_and_reversed_ranges_run_nothing() {
    on_each_device(|device| {
        for (start, end) in [(0, 0), (9, 3), (usize::MAX, 0), (usize::MAX, usize::MAX)] {
            for run in LOOPS {
                run(device, start..end, &|index| panic!("index {index} ran"));
            }
            assert_eq!(
                device.parallel_reduce(start..end, || 7, |i| i, |a, b| a + b),
                7
            );
        }
        let none = device.parallel_map_init(&[0u8; 0], || panic!("a state was made"), |(), &n| n);
        assert!(none.is_empty());
    });
}

#[test]
fn slow_items_on_an_oversubscribed_pool_run_once() {
    watchdog(|| {
        let cores = thread::available_parallelism().unwrap().get();
        for threads in [2 * cores, 64] {
            let device = pool(threads);
            for run in LOOPS {
                assert_covers(0..500, |range, body| {
                    run(device.handle(), range, &|index| {
                        thread::sleep(Duration::from_micros(200 + index as u64 % 50));
                        body(index);
                    });
                });
            }
        }
    });
}

#[test]
fn even_a_single_item_runs_on_the_device() {
    on_each_device(|device| {
        for run in LOOPS {
            run(device, 0..1, &|_| {
                assert_eq!(DeviceRef::current(), Some(device))
            });
        }
    });
}

#[test]
fn loops_nest() {
    on_each_device(|device| {
        for run in LOOPS {
            assert_covers(0..900, |_, body| {
                run(device, 0..30, &|row| {
                    run(device, 0..30, &|column| body(30 * row + column))
                });
            });
        }
    });
}

#[test]
fn loops_work_on_a_closed_device() {
    watchdog(|| {
        let closed = pool(2).handle();
        for run in LOOPS {
            assert_covers(0..1_000, |range, body| run(closed, range, body));
        }
    });
}

#[test]
fn as_many_items_as_workers_run_at_the_same_time() {
    watchdog(|| {
        let device = pool(4);
        let device = device.handle();
        in_task(device, move || {
            for schedule in [
                Schedule::Auto,
                Schedule::Static,
                Schedule::Dynamic { grain: 1 },
            ] {
                let arrived = Counter::new();
                device.parallel_for_with(schedule, 0..4, |_| arrived.meet(4));
                assert_eq!(arrived.get(), 4);
            }
        });
    });
}

#[test]
fn the_last_two_items_of_a_long_loop_are_shared_out() {
    watchdog(|| {
        const LEN: usize = 10_000;
        let device = pool(2);
        let device = device.handle();
        let met = in_task(device, move || {
            let arrived = Counter::new();
            device.parallel_for(0..LEN, |index| {
                if index >= LEN - 2 {
                    arrived.meet(2);
                }
            });
            arrived.get()
        });
        assert_eq!(met, 2);
    });
}

#[test]
fn maps_keep_the_items_order() {
    on_each_device(|device| {
        for len in LENGTHS {
            let items = numbers(len);
            let texts: Vec<_> = items.iter().map(usize::to_string).collect();
            assert_eq!(device.parallel_map(&items, usize::to_string), texts);
            assert_eq!(device.parallel_map(&items, |_| ()).len(), len);

            let mut written = vec![String::new(); len];
            device.parallel_for_each_mut(&mut written, |index, text| *text += &index.to_string());
            assert_eq!(written, texts);

            for map in TRY_MAPS {
                let drops = Drops::new();
                let results = map(device, numbers(len), &|item| Ok((item, drops.token()))).unwrap();
                assert_eq!((drops.alive(), drops.count()), (len, 0));
                assert!(results.into_iter().map(|(item, _)| item).eq(0..len));
                assert_eq!(drops.count(), len);
            }
        }
    });
}

#[test]
fn scratch_state_is_made_once_a_piece() {
    on_each_device(|device| {
        let (items, states) = (numbers(10_000), Drops::new());
        // An `Rc` shows that the state need not be `Send`.
        let init = || std::rc::Rc::new(states.token());
        assert_eq!(
            device.parallel_map_init(&items, init, |_, &item| item),
            items
        );
        assert_eq!(states.alive(), 0);
        assert!((1..=16 * device.parallelism()).contains(&states.count()));
    });
}

#[test]
fn the_lowest_error_is_reported_at_any_thread_count() {
    fn check(device: DeviceRef) {
        for map in TRY_MAPS.repeat(20) {
            let drops = Drops::new();
            let outcome = map(device, numbers(100), &|item| match item {
                3 | 50 | 97 => Err((item, drops.token())),
                _ => Ok((item, drops.token())),
            });
            assert_eq!(drops.alive(), 1, "only the error is left");
            assert_eq!(outcome.unwrap_err().0, 3);
        }
    }
    on_each_device(check);
    watchdog(|| check(pool(8).handle()));
}

#[test]
fn a_lower_error_wins_though_it_comes_later() {
    watchdog(|| {
        let device = pool(2);
        let device = device.handle();
        for map in TRY_MAPS {
            let reported = in_task(device, move || {
                let (high_failed, drops) = (Gate::new(), Drops::new());
                let outcome = map(device, numbers(100), &|item| {
                    match item {
                        3 => high_failed.wait(),
                        97 => high_failed.open(),
                        _ => return Ok((item, drops.token())),
                    }
                    Err((item, drops.token()))
                });
                outcome.unwrap_err().0
            });
            assert_eq!(reported, 3);
        }
    });
}

#[test]
fn an_error_stops_the_items_after_it() {
    on_each_pool(|device| {
        // Too many ever to finish.
        let endless = &[(); usize::MAX];
        let calls = AtomicUsize::new(0);
        let outcome = device.try_parallel_map(endless, |()| match calls.fetch_add(1, Relaxed) {
            0..1_000 => Ok(()),
            _ => Err("enough"),
        });
        assert_eq!(outcome.err(), Some("enough"));
    });
    watchdog(|| {
        let device = pool(1);
        let calls = AtomicUsize::new(0);
        let outcome = in_task(&device, move || {
            let device = DeviceRef::current().unwrap();
            let outcome = device.try_parallel_map(&numbers(10_000), |&item| {
                calls.fetch_add(1, Relaxed);
                if item == 10 { Err(item) } else { Ok(()) }
            });
            (outcome, calls.into_inner())
        });
        assert_eq!(outcome, (Err(10), 11));
    });
}

#[test]
fn a_panic_stops_an_endless_loop() {
    on_each_pool(|device| {
        for run in LOOPS {
            let calls = AtomicUsize::new(0);
            let body = |_| assert!(calls.fetch_add(1, Relaxed) != 5_000, "one item fails");
            assert_eq!(
                panic_message(|| run(device, 0..usize::MAX, &body)),
                "one item fails"
            );
        }
    });
}

#[test]
fn a_panic_drops_each_finished_result_once() {
    on_each_device(|device| {
        for bad in [0, 1, 499, 500, 999] {
            let (items, drops) = (numbers(1_000), Drops::new());
            let make = |item| {
                assert!(item != bad, "bad item");
                (item, drops.token())
            };
            let check = |run: &dyn Fn()| {
                assert_eq!(panic_message(run), "bad item");
                assert_eq!(drops.alive(), 0);
            };
            check(&|| drop(device.parallel_map(&items, |&item| make(item))));
            check(&|| {
                drop(device.parallel_map_init(&items, || drops.token(), |_, &item| make(item)))
            });
            check(&|| drop(device.parallel_reduce(0..1_000, || make(1_000), make, |a, _| a)));
            for map in TRY_MAPS {
                check(&|| drop(map(device, items.clone(), &|item| Ok(make(item)))));
            }
        }
    });
}

#[test]
fn an_items_panic_resumes_though_a_finished_result_panics_when_dropped() {
    struct Unwilling(usize);
    impl Drop for Unwilling {
        fn drop(&mut self) {
            assert!(self.0 != 0, "bad result");
        }
    }
    on_each_device(|device| {
        for items in [vec![0, 1], vec![1, 0], numbers(100)] {
            let make = |&item: &usize| {
                assert!(item != 1, "bad item");
                Unwilling(item)
            };
            let message = panic_message(|| drop(device.parallel_map(&items, make)));
            assert_eq!(message, "bad item");
        }
    });
}

#[test]
fn owned_items_are_dropped_once_whether_or_not_they_ran() {
    on_each_device(|device| {
        let drops = Drops::new();
        let items = || {
            (0..1_000)
                .map(|index| (index, drops.token()))
                .collect::<Vec<_>>()
        };
        let outcome = device.try_parallel_map_owned(items(), |item| match item.0 {
            400 => Err(400),
            _ => Ok(item),
        });
        assert_eq!((outcome.err(), drops.count()), (Some(400), 1_000));
        panic_message(|| {
            device.try_parallel_map_owned(items(), |item| {
                assert!(item.0 != 400);
                Ok::<_, ()>(item)
            })
        });
        assert_eq!(drops.count(), 2_000);
    });
}

#[test]
fn the_costliest_items_start_first() {
    watchdog(|| {
        let started = Log::new();
        let results = pool(1).try_parallel_map_by_cost(
            &[3, 9, 1, 7],
            |&cost| cost,
            |&cost| {
                started.push(cost);
                Ok::<_, ()>(cost)
            },
        );
        assert_eq!(results.unwrap(), [3, 9, 1, 7]);
        assert_eq!(started.take(), [9, 7, 3, 1]);
    });
}

#[test]
fn a_float_sum_has_the_same_bits_at_any_thread_count() {
    fn term(index: usize) -> f64 {
        let hash = (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (hash as i32 as f64) * 10f64.powi((hash >> 59) as i32 - 16)
    }
    let sum = |device: DeviceRef| device.parallel_reduce(0..100_000, || 0.0, term, |a, b| a + b);
    let expected = watchdog(move || sum(pool(8).handle()));
    let serial: f64 = (0..100_000).map(term).sum();
    assert_ne!(
        expected, serial,
        "these terms must be sensitive to their order"
    );
    assert!((expected / serial - 1.0).abs() < 1e-6);
    on_each_device(move |device| {
        for _ in 0..5 {
            assert_eq!(sum(device).to_bits(), expected.to_bits());
        }
    });
}

#[test]
fn a_reductions_tree_depends_on_the_length_alone() {
    fn tree(device: DeviceRef, start: usize, len: usize) -> String {
        let leaf = |index: usize| (index - start).to_string();
        device.parallel_reduce(start..start + len, String::new, leaf, |a, b| {
            format!("({a} {b})")
        })
    }
    let expected = watchdog(|| LENGTHS.map(|len| tree(pool(1).handle(), 0, len)));
    for (text, len) in expected.iter().zip(LENGTHS) {
        let leaves = text
            .split(['(', ' ', ')'])
            .filter_map(|leaf| leaf.parse::<usize>().ok());
        assert!(leaves.eq(0..len), "the operands keep their order");
    }
    on_each_device(move |device| {
        assert!(LENGTHS.map(|len| tree(device, usize::MAX - len, len)) == expected);
    });
}

#[test]
fn queue_space_does_not_grow_with_the_range() {
    alone(|| {
        let device = pool(2);
        let schedules = [
            Schedule::Auto,
            Schedule::Static,
            Schedule::Dynamic { grain: 1 },
        ];
        let extra_bytes = |len| {
            ALLOCATOR.reset_peak();
            let before = ALLOCATOR.read().live_bytes;
            for schedule in schedules {
                device.parallel_for_with(schedule, 0..len, |_| ());
            }
            assert_eq!(
                device.parallel_reduce(0..len, || 0, |_| 1, |a, b| a + b),
                len
            );
            ALLOCATOR.read().peak_bytes.saturating_sub(before)
        };
        // The first loops warm the threads' caches.
        extra_bytes(1 << 12);
        // A word for each index would be 32 MiB.
        let bytes = extra_bytes(1 << 22);
        assert!(bytes <= 256 << 10, "the loops took {bytes} bytes");
    });
}

/// Halves on offer live in the frames of the thread that forked them, so stack is queue space too.
#[test]
fn the_longest_range_fits_a_small_stack() {
    on_small_stack(|| {
        let device = CpuDevice::builder()
            .threads(2)
            .stack_size(SMALL_STACK)
            .build()
            .unwrap();
        for run in LOOPS {
            assert_eq!(
                panic_message(|| run(device.handle(), 0..usize::MAX, &|_| panic!(
                    "reached a leaf"
                ))),
                "reached a leaf"
            );
        }
    });
}

#[test]
fn a_balancer_shortens_the_slow_piece() {
    watchdog(|| {
        let device = pool(2);
        let mut balancer = Balancer::new(&device);
        assert_eq!(balancer.pieces(100..1_100), [100..600, 600..1_100]);
        eventually("the border is among the slow indices", || {
            balancer.run(100..1_100, |index| {
                if index < 120 {
                    thread::sleep(Duration::from_millis(1));
                }
            });
            (101..120).contains(&balancer.pieces(100..1_100)[0].end)
        });
    });
}

#[test]
fn a_balancer_survives_changing_ranges_and_panics() {
    on_each_device(|device| {
        let mut balancer = Balancer::new(device);
        for len in LENGTHS.into_iter().chain(LENGTHS.into_iter().rev()) {
            assert_covers(len..2 * len, |range, body| balancer.run(range, body));
            let before = balancer.pieces(0..usize::MAX);
            assert!(before.windows(2).all(|pair| pair[0].end == pair[1].start));
            assert_eq!(
                (before[0].start, before[before.len() - 1].end),
                (0, usize::MAX)
            );
            panic_message(|| balancer.run(0..10, |index| assert!(index != 5)));
            assert_eq!(balancer.pieces(0..usize::MAX), before);
        }
    });
}
