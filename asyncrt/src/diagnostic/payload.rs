//! The payload of a caught panic.

use std::any::Any;
use std::cell::RefCell;
use std::panic::resume_unwind;
use std::sync::Arc;

use parking_lot::ReentrantMutex;

use super::panic::{discard_panic, panic_text};
use super::{Diagnostic, ErrorKind, Report, chain};

const PREFIX: &str = "a task panicked: ";

/// A payload is not `Sync`, so one thread looks at it at a time. That thread may look again from
/// inside its closure.
pub(super) struct Payload(ReentrantMutex<RefCell<Option<Box<dyn Any + Send>>>>);

impl Drop for Payload {
    fn drop(&mut self) {
        if let Some(payload) = self.0.get_mut().take() {
            discard_panic(payload);
        }
    }
}

impl Diagnostic {
    /// The error for a caught panic.
    pub(crate) fn panicked(payload: Box<dyn Any + Send>) -> Self {
        let (message, quoted) = chain::quoting(|| format!("{PREFIX}{}", panic_text(&*payload)));
        // A task that unwraps its input's error has quoted it before we see the text.
        let prefixes = u32::try_from(message.matches(PREFIX).count()).unwrap_or(u32::MAX);
        let depth = quoted.saturating_add(1).max(prefixes);
        let mut report = Report::new(ErrorKind::Panicked, chain::abridged(message, depth), None);
        report.depth = depth;
        let payload = Payload(ReentrantMutex::new(RefCell::new(Some(payload))));
        report.links.payload = Some(Arc::new(payload));
        Self(Arc::new(report))
    }

    /// For a [`Panicked`](ErrorKind::Panicked) error: calls `inspect` with the panic's payload, if
    /// that is a `T` and has not been taken. Other threads that want the payload wait meanwhile.
    ///
    /// ```
    /// struct Fatal { code: i32 }
    ///
    /// let device = asyncrt::CpuDevice::new()?;
    /// let pass = device.spawn(|| -> u32 { std::panic::panic_any(Fatal { code: 101 }) });
    /// let error = device.wait(&pass).unwrap_err();
    /// assert_eq!(error.with_panic_payload(|fatal: &Fatal| fatal.code), Some(101));
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    pub fn with_panic_payload<T: Any, R>(&self, inspect: impl FnOnce(&T) -> R) -> Option<R> {
        let locked = self.0.links.payload.as_ref()?.0.lock();
        let payload = locked.borrow();
        payload.as_deref()?.downcast_ref().map(inspect)
    }

    /// For a [`Panicked`](ErrorKind::Panicked) error: takes the panic's payload.
    ///
    /// All clones of the error share one payload, so only the first call gets it, and a call from
    /// inside [`with_panic_payload`](Self::with_panic_payload) does not. One that is never taken is
    /// dropped with the last clone, where a panic in its destructor goes no further.
    #[must_use]
    pub fn take_panic_payload(&self) -> Option<Box<dyn Any + Send>> {
        let locked = self.0.links.payload.as_ref()?.0.lock();
        locked.try_borrow_mut().ok()?.take()
    }

    /// Goes on with the panic that this error stands for, without calling the panic hook again.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let pass = device.spawn(|| -> u32 { std::panic::panic_any(7_u8) });
    /// let error = device.wait(&pass).unwrap_err();
    /// let payload = std::panic::catch_unwind(|| error.resume_panic()).unwrap_err();
    /// assert_eq!(payload.downcast_ref(), Some(&7_u8));
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    ///
    /// # Panics
    /// Always: with the original payload, or with the diagnostic itself if there is none to
    /// [take](Self::take_panic_payload).
    pub fn resume_panic(self) -> ! {
        resume_unwind(self.take_panic_payload().unwrap_or_else(|| Box::new(self)))
    }
}
