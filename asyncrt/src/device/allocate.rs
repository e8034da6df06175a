//! Asking a device for a buffer.

use super::buffer::Heap;
use super::{Buffer, DeviceRef, table};
use crate::diagnostic::Result;

impl DeviceRef {
    /// Takes `len` zeroed bytes, at a multiple of `align`, from the device's
    /// [`allocator`](crate::DeviceBuilder::allocator). They are counted in [`stats`](Self::stats)
    /// until they are dropped. A device that has shut down uses the system's allocator.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let mut code = device.allocate_buffer(4096, 64)?;
    /// code[..4].copy_from_slice(b"\0asm");
    /// assert_eq!(code.as_ptr().addr() % 64, 0);
    /// assert_eq!(device.stats().buffers.bytes, 4096);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    ///
    /// # Errors
    /// [`Failed`](crate::ErrorKind::Failed) if `align` is not a power of two, or if `len` rounded up
    /// to it passes `isize::MAX`. [`Limit`](crate::ErrorKind::Limit) if the allocator refuses.
    #[track_caller]
    pub fn allocate_buffer(self, len: usize, align: usize) -> Result<Buffer> {
        let heap = match table::enter(self.id()) {
            Some(open) => open.heap.clone(),
            None => self.core().map_or_else(Heap::system, |c| c.heap.clone()),
        };
        heap.allocate(len, align)
    }
}
