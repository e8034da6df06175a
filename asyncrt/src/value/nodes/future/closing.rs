//! When to give up on a future that keeps its device from closing.
//!
//! Closing runs what is queued to its end, and a future that always yields, or that sleeps in a loop
//! and ignores the timers' errors, has none.

use crate::device::DeviceRef;
use crate::diagnostic::{Diagnostic, ErrorKind};
use crate::pool::grace;

type Polls = grace::Grace<256>;

/// What one future has used since its device closed.
#[derive(Default)]
pub(super) struct Grace(Polls);

impl Grace {
    /// Counts a pending poll on a device that is not open. Returns the error that ends the future,
    /// if it has had its time.
    #[cold]
    pub(super) fn spend(&mut self, device: DeviceRef, yielded: bool) -> Option<Diagnostic> {
        // Once the shutdown is over, a future that waits for something holds up nobody.
        if !yielded && device.core().is_none() {
            *self = Self::default();
        } else if self.0.spend() {
            let time = Polls::TIME;
            let why = format!("the future still kept its device busy {time:?} after that closed");
            return Some(Diagnostic::of_kind(ErrorKind::Cancelled, why));
        }
        None
    }
}
