//! When the system refuses a thread, work still runs or fails visibly. The tests limit the address
//! space, so that only so many very large stacks fit.
#![cfg(all(
    target_os = "linux",
    target_pointer_width = "64",
    not(asyncrt_no_cache)
))]

use crate::common::*;
use asyncrt::{CpuDevice, DeviceBuilder, ErrorKind};
use asyncrt_tests::usage::{limit_address_space_growth, thread_count};
use asyncrt_tests::{Gate, alone, eventually, in_task, single_threaded};

/// Far more than everything else that a test maps. It is never touched.
const STACK: usize = 1 << 30;

fn large_stacks(threads: usize) -> DeviceBuilder {
    CpuDevice::builder().threads(threads).stack_size(STACK)
}

#[test]
fn a_pool_whose_third_worker_cannot_start_is_an_error_and_leaves_nothing_behind() {
    alone(|| {
        let before = thread_count();
        limit_address_space_growth(2 * STACK + STACK * 3 / 4);
        let message = large_stacks(4).build().unwrap_err().to_string();
        assert!(message.contains("thread"), "{message}");
        eventually("the first two workers have ended", || {
            thread_count() == before
        });

        assert_eq!(in_task(&large_stacks(2).build().unwrap(), || 1), 1);
        let every_index: Vec<_> = (0..255).map(|_| single_threaded()).collect();
        assert!(every_index.iter().all(|device| device.is_open()));
    });
}

#[test]
fn a_wait_whose_spare_thread_cannot_start_fails_and_queued_work_still_runs() {
    alone(|| {
        let device = large_stacks(1).build().unwrap();
        let handle = device.handle();
        let wait_for_queued_work = move || {
            let queued = ready(handle, 1).map(|n| n + 1);
            (waited(&queued), queued)
        };

        limit_address_space_growth(STACK / 2);
        let (refused, queued) = in_task(handle, wait_for_queued_work);
        assert_eq!(refused, Err(ErrorKind::Limit));
        assert_eq!(finish(queued), 2);
        assert_eq!(in_task(handle, move || handle.join(|| 1, || 2)), (1, 2));

        limit_address_space_growth(4 * STACK);
        assert_eq!(in_task(handle, wait_for_queued_work).0, Ok(2));
        device.shutdown().unwrap();
    });
}

#[test]
fn block_on_blocks_alone_when_its_spare_thread_cannot_start() {
    alone(|| {
        let (device, polled) = (large_stacks(1).build().unwrap(), Gate::new());
        let (handle, (producer, value)) = (device.handle(), promise::<u32>(&device));
        limit_address_space_growth(STACK / 2);
        let future = signal_when_suspended(value.take(), polled.clone());
        let task = device.try_spawn(move || handle.block_on(future));
        polled.wait();
        producer.emplace(1);
        assert_eq!(finish(task), 1);
    });
}
