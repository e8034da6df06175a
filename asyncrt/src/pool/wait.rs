//! One blocking call, as the schedulers see it.

use std::panic::Location;
use std::time::Duration;

use super::signal::Signal;
use crate::diagnostic::{Diagnostic, ErrorKind, abort_on_unwind};
use crate::sync::{Arc, HAS_THREADS, Instant, has_passed};

/// How long nothing may move before the library takes it for a deadlock.
pub(super) const PATIENCE: Duration = Duration::from_millis(1500);

/// A slot of the device table, and which of that slot's tenants is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct DeviceId(u16);

impl DeviceId {
    /// No device has this id: index 255 is never given out.
    pub(crate) const NONE: Self = Self::new(u8::MAX, 0);

    pub(crate) const fn new(index: u8, epoch: u8) -> Self {
        Self(u16::from_le_bytes([index, epoch]))
    }

    pub(crate) fn index(self) -> u8 {
        self.0.to_le_bytes()[0]
    }

    pub(crate) fn epoch(self) -> u8 {
        self.0.to_le_bytes()[1]
    }
}

/// Why a thread blocks, which decides what may happen meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// For values. A worker gets a spare thread if there is one, and a device that cannot go on may
    /// interrupt the wait.
    Value,
    /// As `Value`, but the thread runs the device's tasks meanwhile.
    Donate,
    /// For something that cannot report an error. A worker gets a spare thread if there is one.
    Patient,
    /// As `Patient`, but it fails if it keeps a frame beneath it from going on, and nothing moves.
    BlockOn,
    /// For a computation that another thread is running. It never fails, and no task runs on top of
    /// it on any kind of device.
    Thread,
    /// For forks that are running elsewhere. On their own device, a worker gets a spare thread
    /// only if other work turns up and no thread is idle.
    Fork,
}

impl Mode {
    /// Whether the call returns a `Result`, so that a device may interrupt it.
    pub(super) fn can_fail(self) -> bool {
        matches!(self, Self::Value | Self::Donate)
    }

    /// Whether the call can say that it has failed, if only by a panic.
    pub(super) fn reports_failure(self) -> bool {
        self.can_fail() || self == Self::BlockOn
    }
}

/// A line of the user's source.
pub(crate) type Site = &'static Location<'static>;

/// One blocking call.
pub(crate) struct Wait {
    pub(crate) device: DeviceId,
    pub(crate) signal: Arc<Signal>,
    pub(crate) deadline: Option<Instant>,
    /// Whether the caller only takes a look at the deadline, and then goes on waiting.
    pub(crate) polls: bool,
    pub(crate) mode: Mode,
    /// In a debug build, where the user made the call. `block` sets it from `blocking_at`.
    pub(crate) site: Option<Site>,
    /// Called before each sleep, with no lock held, and says how long the sleep may last. It is set
    /// by `block` on a wait that might never end by itself.
    pub(crate) watchdog: Option<fn() -> Option<Duration>>,
}

impl Wait {
    pub(crate) fn new(device: DeviceId, signal: Arc<Signal>, mode: Mode) -> Self {
        Self {
            device,
            signal,
            deadline: None,
            polls: false,
            mode,
            site: None,
            watchdog: None,
        }
    }

    pub(crate) fn is_over(&self) -> bool {
        self.signal.is_over() || has_passed(self.deadline)
    }

    /// Sleeps until the wait is over.
    pub(crate) fn park(&self) {
        while !self.is_over() {
            self.park_once(None);
        }
    }

    /// Sleeps until the wait is over, or until `limit`, or for no reason.
    pub(super) fn park_once(&self, limit: Option<Instant>) {
        if !HAS_THREADS && self.deadline.is_none() {
            return self.give_up();
        }
        let next_check = self.watchdog.and_then(|check| check());
        let next_check = next_check.map(|interval| Instant::now() + interval);
        let limits = [limit, self.deadline, next_check];
        self.signal.park(limits.into_iter().flatten().min());
    }

    /// Ends a wait that would sleep for good, since no other thread exists to wake it.
    fn give_up(&self) {
        const WHY: &str = "this wait cannot end: the target has no threads, and no task or timer is \
                           left to run; look for a value that nobody completes, a cycle, or a task \
                           that waits for one beneath it on the stack";
        match self.mode.reports_failure() {
            true => (self.signal).interrupt(Diagnostic::of_kind(ErrorKind::Limit, WHY)),
            // The caller may have lent its stack to tasks, and so must not unwind. A browser shows
            // the message only through the panic hook.
            false => abort_on_unwind(|| panic!("{WHY}")),
        }
    }
}
