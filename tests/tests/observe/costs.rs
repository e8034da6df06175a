//! What observing costs in memory, and that not observing costs none.

use std::fmt;

use asyncrt::{AsyncValueRef, CpuDevice, name_task};
use asyncrt_tests::{CountingAllocator, alone, in_task, single_threaded};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

fn run_tasks(device: &CpuDevice, count: usize) {
    for _ in 0..count {
        let value = AsyncValueRef::<u8>::allocate(device);
        let mapped = value.map(|n| *n).named("a name of some length");
        value.emplace(1);
        device.wait(&mapped).unwrap();
    }
}

#[test]
fn a_name_is_not_formatted_unless_it_is_wanted() {
    struct Unwanted;
    impl fmt::Display for Unwanted {
        fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
            panic!("the name was formatted")
        }
    }
    let device = single_threaded();
    drop(device.record());
    drop(device.spawn(|| ()).named(Unwanted));
    in_task(&device, || name_task(Unwanted));
}

#[test]
fn a_recording_keeps_to_its_cap_and_gives_the_memory_back() {
    const CAP: usize = 1 << 20;
    alone(|| {
        let device = single_threaded();
        run_tasks(&device, 100);
        let before = ALLOCATOR.read().live_bytes;
        let recorder = device.record_with_cap(CAP);
        run_tasks(&device, 30_000);
        let used = ALLOCATOR.read().live_bytes - before;
        assert!((CAP / 2..CAP + CAP / 10).contains(&used), "{used}");
        assert!(recorder.finish().is_truncated());
        assert!(ALLOCATOR.read().live_bytes < before + CAP / 10);
    });
}

#[test]
fn the_table_of_pending_values_forgets_finished_ones() {
    alone(|| {
        let builder = CpuDevice::builder().single_threaded();
        let device = builder
            .on_stall(std::time::Duration::MAX, drop)
            .build()
            .unwrap();
        run_tasks(&device, 100);
        let before = ALLOCATOR.read().live_bytes;
        run_tasks(&device, 20_000);
        assert!(ALLOCATOR.read().live_bytes < before + 20_000);
        assert!(device.stall_report().unwrap().entries().is_empty());
    });
}

#[test]
fn a_watched_block_on_does_not_grow_with_its_awaits() {
    alone(|| {
        let hour = std::time::Duration::from_secs(3600);
        let builder = CpuDevice::builder().single_threaded();
        let device = builder.on_stall(hour, |_| ()).build().unwrap();
        device.block_on(async {
            let mut live = [0; 2];
            for (live, awaits) in live.iter_mut().zip([2_000, 30_000]) {
                for _ in 0..awaits {
                    device.spawn(|| ()).await.unwrap();
                }
                *live = ALLOCATOR.read().live_bytes;
            }
            assert!(live[1] < live[0] + (64 << 10), "{live:?}");
        });
    });
}
