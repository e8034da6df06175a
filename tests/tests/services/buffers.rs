use crate::closed_device;
use asyncrt::{CpuDevice, ErrorKind};
use asyncrt_tests::{CountingAllocator, DropToken, Drops, error_kind, pool};
use std::alloc::{GlobalAlloc, Layout};
use std::sync::Arc;
use std::{ptr, thread};

/// Gives dirty memory, and no more than a mebibyte at once.
struct Dirty {
    counts: Arc<CountingAllocator>,
    _token: DropToken,
}

// SAFETY: a request is refused, or goes unchanged to an allocator.
unsafe impl GlobalAlloc for Dirty {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > 1 << 20 {
            return ptr::null_mut();
        }
        // SAFETY: the caller's layout has a size, and a block that is not null has room for it.
        unsafe {
            let block = self.counts.alloc(layout);
            if !block.is_null() {
                block.write_bytes(0xaa, layout.size());
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `alloc` got the block there.
        unsafe { self.counts.dealloc(block, layout) }
    }
}

fn dirty_device() -> (CpuDevice, Arc<CountingAllocator>, Drops) {
    let (counts, drops) = (Arc::<CountingAllocator>::default(), Drops::new());
    let allocator = Dirty {
        counts: counts.clone(),
        _token: drops.token(),
    };
    let device = CpuDevice::builder().threads(2).allocator(allocator).build();
    (device.unwrap(), counts, drops)
}

#[test]
fn buffers_are_aligned_zeroed_and_apart() {
    let (system, (custom, ..)) = (pool(1), dirty_device());
    for device in [system.handle(), custom.handle(), closed_device()] {
        let shapes = [(4, 1), (4, 16), (0, 64), (100, 512), (8192, 4096)];
        let mut buffers = shapes.map(|(len, align)| {
            let buffer = device.allocate_buffer(len, align).unwrap();
            assert_eq!((&*buffer, buffer.align()), (&*vec![0; len], align));
            assert_eq!(buffer.as_ptr().addr() % align, 0);
            buffer
        });
        buffers
            .iter_mut()
            .zip(1..)
            .for_each(|(buffer, n)| buffer.fill(n));
        assert!(
            buffers
                .iter()
                .zip(1..)
                .all(|(buffer, n)| buffer.iter().all(|&b| b == n))
        );
    }
}

#[test]
fn a_buffer_outlives_its_device_and_is_freed_on_another_thread() {
    let (device, counts, allocator) = dirty_device();
    let handle = device.handle();
    let made = device.try_spawn(move || handle.allocate_buffer(4096, 8));
    let mut buffer = device.wait_owned(made).unwrap();
    drop(device);
    buffer[4095] = 1;
    assert_eq!((counts.read().live_bytes, allocator.alive()), (4096, 1));
    thread::spawn(|| drop(buffer)).join().unwrap();
    assert_eq!((counts.read().live_bytes, allocator.alive()), (0, 0));
}

#[test]
fn the_device_counts_its_buffers() {
    let (device, counts, _) = dirty_device();
    let read = || {
        let stats = device.stats().buffers;
        [stats.allocated, stats.live, stats.bytes, stats.peak_bytes]
    };
    let [a, b, empty] = [100, 20, 0].map(|len| device.allocate_buffer(len, 4).unwrap());
    assert_eq!(read(), [3, 3, 120, 120]);
    drop((a, empty));
    std::mem::drop(device.allocate_buffer(50, 1));
    assert_eq!(read(), [4, 1, 20, 120]);
    drop(b);
    assert_eq!(read(), [4, 0, 0, 120]);
    assert_eq!(
        counts.read().allocations,
        3,
        "an empty buffer asks for nothing"
    );
}

#[test]
fn a_bad_layout_or_a_refusal_is_an_error_that_says_why() {
    let (device, ..) = dirty_device();
    for (len, align, why) in [
        (8, 0, "power of two"),
        (8, 24, "24"),
        (usize::MAX, 1, "isize::MAX"),
    ] {
        let error = device.allocate_buffer(len, align).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Failed);
        assert!(error.message().contains(why), "{error}");
    }
    assert_eq!(
        error_kind(device.allocate_buffer(2 << 20, 8)),
        ErrorKind::Limit
    );
    assert_eq!(device.stats().buffers, Default::default());
}
