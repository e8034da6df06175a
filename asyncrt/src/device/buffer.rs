//! Aligned memory for payloads, from an allocator of the user's choice.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr::{self, NonNull};
// Nothing depends on the order of these counts, so they are hidden from loom.
use std::sync::atomic::AtomicUsize;

use crate::diagnostic::{Contained, Diagnostic, ErrorKind, Result};
use crate::sync::{Arc, Relaxed};

/// Counts of a device's [`Buffer`]s. One that is live when it should not be has leaked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BufferStats {
    /// Buffers that have been allocated since the device opened.
    pub allocated: usize,
    /// Those of them that have not been dropped.
    pub live: usize,
    /// The summed length of the live ones.
    pub bytes: usize,
    /// The most that `bytes` has been.
    pub peak_bytes: usize,
}

/// An allocator and its counts. Each buffer keeps its heap alive.
///
/// ORDERING: Relaxed throughout, as the counts are only statistics.
pub(super) struct Heap {
    allocator: Contained<Box<dyn GlobalAlloc + Send + Sync>>,
    allocated: AtomicUsize,
    live: AtomicUsize,
    bytes: AtomicUsize,
    peak_bytes: AtomicUsize,
}

impl Heap {
    pub(super) fn new(allocator: impl GlobalAlloc + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            allocator: Contained::new(Box::new(allocator)),
            allocated: AtomicUsize::new(0),
            live: AtomicUsize::new(0),
            bytes: AtomicUsize::new(0),
            peak_bytes: AtomicUsize::new(0),
        })
    }

    pub(super) fn system() -> Arc<Self> {
        Self::new(System)
    }

    #[track_caller]
    pub(super) fn allocate(self: Arc<Self>, len: usize, align: usize) -> Result<Buffer> {
        let Ok(layout) = Layout::from_size_align(len, align) else {
            return Err(Diagnostic::new(if align.is_power_of_two() {
                format!("a buffer of {len} bytes aligned to {align} would pass `isize::MAX` bytes")
            } else {
                format!("a buffer's alignment must be a power of two, and {align} is not")
            }));
        };
        let start = match len {
            0 => ptr::without_provenance_mut(align),
            // SAFETY: the layout's size is not zero.
            _ => unsafe { self.allocator.alloc_zeroed(layout) },
        };
        let Some(start) = NonNull::new(start) else {
            let message = format!("the allocator could not give {len} bytes aligned to {align}");
            return Err(Diagnostic::of_kind(ErrorKind::Limit, message));
        };
        self.allocated.fetch_add(1, Relaxed);
        self.live.fetch_add(1, Relaxed);
        let bytes = self.bytes.fetch_add(len, Relaxed) + len;
        self.peak_bytes.fetch_max(bytes, Relaxed);
        Ok(Buffer {
            start,
            layout,
            heap: self,
        })
    }

    pub(super) fn stats(&self) -> BufferStats {
        let bytes = self.bytes.load(Relaxed);
        BufferStats {
            allocated: self.allocated.load(Relaxed),
            live: self.live.load(Relaxed),
            bytes,
            // An allocation on another thread may have raised only the first so far.
            peak_bytes: self.peak_bytes.load(Relaxed).max(bytes),
        }
    }
}

/// Aligned bytes from a device's allocator, made by
/// [`allocate_buffer`](crate::DeviceRef::allocate_buffer). It derefs to `[u8]`.
///
/// It may be dropped on any thread, and may outlive its device: the allocator is dropped after its
/// last buffer.
pub struct Buffer {
    /// Not null, aligned, and the only way to `layout.size()` initialised bytes. Unless that is
    /// zero, `heap` allocated them with `layout`.
    start: NonNull<u8>,
    layout: Layout,
    heap: Arc<Heap>,
}

// SAFETY: it owns its bytes as a `Box<[u8]>` does, and the allocator is `Send + Sync`.
unsafe impl Send for Buffer {}
// SAFETY: `&self` only reads the bytes and the layout, and never calls the allocator.
unsafe impl Sync for Buffer {}

// Its users see only bytes.
impl UnwindSafe for Buffer {}
impl RefUnwindSafe for Buffer {}

impl Buffer {
    /// The alignment that it was allocated with.
    #[must_use]
    pub fn align(&self) -> usize {
        self.layout.align()
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: `start` is not null and leads to this many initialised bytes, at most `isize::MAX`.
        // They are written only through `&mut self`, which this borrow excludes.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.layout.size()) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: `start` is not null and leads to this many initialised bytes, at most `isize::MAX`.
        // It is the only way to them, and we are borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.layout.size()) }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        self
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let Self {
            start,
            layout,
            heap,
        } = self;
        heap.live.fetch_sub(1, Relaxed);
        heap.bytes.fetch_sub(layout.size(), Relaxed);
        if layout.size() > 0 {
            // SAFETY: this allocator gave the bytes with this layout, and has not moved since.
            unsafe { heap.allocator.dealloc(start.as_ptr(), *layout) };
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("len", &self.len())
            .field("align", &self.align())
            .finish_non_exhaustive()
    }
}
