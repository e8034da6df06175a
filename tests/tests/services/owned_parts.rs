//! The user's things that a device owns. Whichever call lets go of the device last drops them.

use asyncrt::{CpuDevice, DeviceBuilder, Task, WorkQueue};
use asyncrt_tests::{Counter, OnDrop, watchdog};
use std::alloc::{GlobalAlloc, Layout, System};
use std::panic::panic_any;
use std::thread;
use std::time::Duration;

/// Its destructor counts, and then panics with a payload whose own destructor panics.
struct Part(Counter);

impl Part {
    fn keep(&self) {}
}

impl Drop for Part {
    fn drop(&mut self) {
        self.0.bump();
        panic_any(OnDrop::new(|| panic!("in a payload's destructor")));
    }
}

impl WorkQueue for Part {
    fn add_task(&self, task: Task) {
        thread::spawn(|| task.run());
    }

    fn parallelism(&self) -> usize {
        2
    }
}

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Part {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[test]
fn a_panic_in_a_part_s_destructor_does_not_reach_the_caller() {
    let uses: &[fn(DeviceBuilder, Part) -> DeviceBuilder] = &[
        DeviceBuilder::work_queue,
        DeviceBuilder::allocator,
        |builder, part| builder.on_thread_start(move || part.keep()),
        |builder, part| builder.on_thread_stop(move || part.keep()),
        #[cfg(feature = "profile")]
        |builder, part| builder.on_stall(crate::HOUR, move |_| part.keep()),
    ];
    for &give in uses {
        watchdog(move || {
            let drops = Counter::new();
            let builder = give(CpuDevice::builder().threads(1), Part(drops.clone()));
            builder.build().unwrap().shutdown().unwrap();
            drops.wait_for(1);
        });
    }
}

#[test]
fn a_scope_that_drops_the_host_s_queue_still_waits_for_its_tasks() {
    watchdog(|| {
        let (drops, started) = (Counter::new(), Counter::new());
        let builder = CpuDevice::builder().work_queue(Part(drops.clone()));
        let device = builder.build().unwrap();
        let mut borrowed = Vec::new();
        device.handle().scope(|scope| {
            scope.spawn(|| {
                started.bump();
                // Lets the scope's owner block, which makes it the last to hold the queue.
                thread::sleep(Duration::from_millis(50));
                drop(device);
                scope.spawn(|| ());
                drops.wait_for(1);
                borrowed.push(1);
            });
            started.wait_for(1);
        });
        assert_eq!(borrowed, [1]);
    });
}
