//! The promises of the schedulers: fairness, stacks, no hangs, and scratch state.
#![cfg(not(loom))]

mod fairness;
mod per_thread;
mod stacks;
mod stalls;

use asyncrt::{CpuDevice, DeviceBuilder, Task, WorkQueue};
use std::sync::mpsc::{Sender, channel};
use std::thread;

/// A host with one thread, which has a small stack.
struct OneThread(Sender<Task>, usize);

impl OneThread {
    fn claiming(parallelism: usize) -> Self {
        let (send, receive) = channel::<Task>();
        let builder = thread::Builder::new().stack_size(asyncrt_tests::SMALL_STACK);
        builder
            .spawn(|| receive.into_iter().for_each(Task::run))
            .unwrap();
        Self(send, parallelism)
    }
}

impl WorkQueue for OneThread {
    fn add_task(&self, task: Task) {
        self.0.send(task).unwrap();
    }

    fn parallelism(&self) -> usize {
        self.1
    }
}

fn hosted() -> DeviceBuilder {
    CpuDevice::builder().work_queue(OneThread::claiming(1))
}

#[test]
fn a_host_may_claim_any_parallelism() {
    for (claimed, counted) in [(0, 1), (u32::MAX as usize, 32_768), (usize::MAX, 32_768)] {
        asyncrt_tests::watchdog(move || {
            let host = OneThread::claiming(claimed);
            let device = CpuDevice::builder().work_queue(host).build().unwrap();
            assert_eq!(device.parallelism(), counted);
            assert_eq!(device.parallel_map(&[1, 2, 3], |n| n * 2), [2, 4, 6]);
        });
    }
}
