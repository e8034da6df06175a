//! Large and random graphs. At these sizes quadratic time would trip the watchdog.

use crate::common::*;
use asyncrt::{AnyAsyncValueRef, AsyncValueRef, DeviceRef, ErrorKind};
use asyncrt_tests::{in_task, leak_checked, on_each_device, pool};
use std::thread;
use std::time::Duration;

#[test]
fn five_hundred_chains_on_more_threads_than_cores() {
    leak_checked(|| {
        let device = pool(2 * thread::available_parallelism().unwrap().get());
        let root = pending(&device);
        let link = |previous: AsyncValueRef<u32>, pause| {
            let (producer, next) = promise(&device);
            previous.and_then_async(move |n| {
                thread::sleep(Duration::from_micros(pause));
                producer.complete(n.map(|n| n + 1));
            });
            next
        };
        let chain = |i: u64| (0..5).map(|k| (i + 7 * k) % 50).fold(root.clone(), link);
        let ends: Vec<_> = (0..500).map(chain).collect();
        root.emplace(1);
        assert_eq!(device.wait(&ends).unwrap().iter().sum::<u32>(), 3000);
    });
}

#[test]
fn two_hundred_thousand_waiters_on_one_value_feed_one_join() {
    leak_checked(|| {
        let device = pool(4);
        let root = AsyncValueRef::<u64>::allocate(&device);
        let readers: Vec<_> = (0..200_000).map(|i| root.map(move |n| n + i)).collect();
        let sum = device.spawn_after(readers.clone(), |all| all.iter().sum::<u64>());
        root.emplace(1);
        assert_eq!(device.wait(&readers).unwrap().len(), 200_000);
        assert_eq!(finish(sum), 200_000 * 200_001 / 2);
    });
}

#[test]
fn a_task_waits_for_two_hundred_thousand_spawns() {
    leak_checked(|| {
        let device = pool(2);
        let handle = device.handle();
        let sum = in_task(handle, move || {
            let children: Vec<_> = (0..200_000_u64).map(|i| handle.spawn(move || i)).collect();
            handle.wait(&children).unwrap().iter().sum::<u64>()
        });
        assert_eq!(sum, 199_999 * 200_000 / 2);
    });
}

#[test]
fn many_values_point_at_the_head_of_one_long_pending_chain() {
    leak_checked(|| {
        let device = pool(2);
        let point_at = |target| {
            let value = AsyncValueRef::<u32>::create_indirect(&device);
            value.clone().resolve_indirect(target);
            value
        };
        let end = AsyncValueRef::create_indirect(&device);
        let head = (0..100_000).fold(end.clone(), |previous, _| point_at(previous));
        let readers: Vec<_> = vec![head; 100_000].into_iter().map(point_at).collect();
        end.emplace(1);
        assert_eq!(device.wait(&readers).unwrap().iter().sum::<u32>(), 100_000);
    });
}

#[test]
fn a_wavefront_on_sixty_four_workers() {
    const SIDE: usize = 150;
    leak_checked(|| {
        let device = pool(64);
        let edge = AsyncValueRef::<u64>::allocate(&device);
        let (mut row, mut expected) = (vec![edge.clone(); SIDE], [1_u64; SIDE]);
        for _ in 0..SIDE {
            for x in 1..SIDE {
                let inputs = (row[x - 1].clone(), row[x].clone());
                row[x] = device.spawn_after(inputs, |(left, above)| left.wrapping_add(*above));
                expected[x] = expected[x - 1].wrapping_add(expected[x]);
            }
        }
        edge.emplace(1);
        assert!(device.wait(&row).unwrap().iter().eq(&expected));
    });
}

/// Builds a random graph of every kind of node, and checks each against a serial evaluation.
fn check_random_graph(device: DeviceRef, seed: u64) {
    let mut state = seed;
    let mut below = |bound: usize| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (state >> 33) as usize % bound
    };
    let mix = |a: u32, b: u32| a.wrapping_mul(31).wrapping_add(b);

    let (mut sources, mut nodes, mut expected) = (Vec::new(), Vec::new(), Vec::new());
    let errors = [ErrorKind::Failed, ErrorKind::Abandoned].map(Err);
    for result in (0..30).map(Ok).chain(errors) {
        let (producer, value) = promise::<u32>(device);
        sources.push((producer, result));
        nodes.push(value);
        expected.push(result);
    }
    let mut complete_a_source = |pick: usize| match sources.swap_remove(pick % sources.len()) {
        (producer, Ok(n)) => device.add_task(move || producer.emplace(n)),
        (producer, Err(ErrorKind::Failed)) => producer.set_to_error("bad"),
        (producer, Err(_)) => drop(producer),
    };

    for step in 0..32 * 10 {
        let (i, j) = (below(nodes.len()), below(nodes.len()));
        let (a, b) = (nodes[i].clone(), nodes[j].clone());
        let both: Outcome<u32> = expected[i].and_then(|a| Ok(mix(a, expected[j]?)));
        let (node, result) = match below(7) {
            0 => (a.map(move |a| mix(*a, 1)), expected[i].map(|a| mix(a, 1))),
            1 => (a.flat_map(move |&a| b.map(move |b| mix(a, *b))), both),
            2 => (device.spawn_after((a, b), move |(a, b)| mix(*a, *b)), both),
            3 => (
                device.spawn_after(vec![a, b], move |all| mix(all[0], all[1])),
                both,
            ),
            4 => (
                device.spawn_future(async move { Ok(mix(*a.await?, *b.await?)) }),
                both,
            ),
            5 => (a.map(|a| *a).map_owned(|a| a), expected[i]),
            _ => {
                let untyped = AnyAsyncValueRef::create_indirect(device);
                let cast = untyped.clone().cast();
                device.add_task(|| untyped.resolve_indirect(a));
                (cast, expected[i])
            }
        };
        nodes.push(node);
        expected.push(result);
        if step % 10 == 9 {
            complete_a_source(below(32));
        }
    }
    assert_eq!(
        nodes.iter().map(waited).collect::<Vec<_>>(),
        expected,
        "seed {seed}"
    );
}

#[test]
fn random_graphs_give_the_serial_answer_on_every_device() {
    leak_checked(|| {
        let test = |device| (0..20).for_each(|seed| check_random_graph(device, seed));
        on_each_device(test);
        let crowded = pool(64);
        test(crowded.handle());
    });
}
