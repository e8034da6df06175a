//! A unit of work behind one thin pointer.

use std::alloc::Layout;
use std::panic::{self, AssertUnwindSafe};
use std::ptr::NonNull;

use super::slab;
use crate::diagnostic::Diagnostic;
use crate::sync::RaceCheck;

/// The first word of anything that can be queued.
#[repr(C)]
pub(crate) struct TaskHeader {
    /// Static. It may be the first field of a larger table, so it is not a reference.
    pub(crate) vtable: *const TaskVTable,
}

pub(crate) struct TaskVTable {
    /// Consumes the task. It may return a task that it made runnable on the calling worker's
    /// device, to save that one a trip through the queue.
    pub(crate) run: unsafe fn(NonNull<TaskHeader>) -> Option<Runnable>,
    /// Whether the work has been done by other means, so that `run` would only tidy up.
    pub(crate) is_spent: unsafe fn(NonNull<TaskHeader>) -> bool,
}

impl TaskVTable {
    pub(crate) const fn new(run: unsafe fn(NonNull<TaskHeader>) -> Option<Runnable>) -> Self {
        Self {
            run,
            is_spent: |_| false,
        }
    }
}

/// The right, and the duty, to run some work once. Dropping it leaks the work.
#[must_use = "a task that is not run or queued is lost"]
#[derive(Debug)]
pub(crate) struct Runnable(NonNull<TaskHeader>);

// SAFETY: `new` takes only `Send` work, and `from_raw` asks the same.
unsafe impl Send for Runnable {}

/// Work that can be made into a [`Runnable`].
pub(crate) trait Job: Send + 'static {
    fn run(self);

    /// See [`TaskVTable::is_spent`].
    fn is_spent(&self) -> bool {
        false
    }
}

impl<F: FnOnce() + Send + 'static> Job for F {
    #[inline]
    fn run(self) {
        self();
    }
}

#[repr(C)]
struct Boxed<J> {
    header: TaskHeader,
    race_check: RaceCheck,
    job: J,
}

impl<J: Job> Boxed<J> {
    const VTABLE: &'static TaskVTable = &TaskVTable {
        run: |task| {
            // SAFETY: only `Runnable::new` uses this table, for a slot into which it wrote this
            // type. `run` consumes the task, so the contents are read once.
            let boxed = unsafe { task.cast::<Self>().read() };
            boxed.race_check.write();
            // SAFETY: the slot was allocated with this layout, and its contents have moved out.
            // Freeing first means that a panic leaks nothing.
            unsafe { slab::free(task.cast(), Layout::new::<Self>()) };
            boxed.job.run();
            None
        },
        // SAFETY: `Runnable::new` wrote this type here, and it stays until `run`, which the caller
        // has the sole right to and has not called.
        is_spent: |task| unsafe { task.cast::<Self>().as_ref() }.job.is_spent(),
    };
}

impl Runnable {
    #[inline(always)]
    pub(crate) fn new<J: Job>(job: J) -> Self {
        let boxed = slab::allocate(Layout::new::<Boxed<J>>()).cast::<Boxed<J>>();
        let header = TaskHeader {
            vtable: Boxed::<J>::VTABLE,
        };
        // SAFETY: the slot is fresh and has this type's layout.
        unsafe {
            boxed.write(Boxed {
                header,
                race_check: RaceCheck::new(),
                job,
            })
        };
        Self(boxed.cast())
    }

    /// # Safety
    /// It must be sound to call the header's `run` once, on any thread and at any later time, and
    /// `is_spent` until then. No other `Runnable` may stand for that same call.
    #[inline]
    pub(crate) unsafe fn from_raw(header: NonNull<TaskHeader>) -> Self {
        Self(header)
    }

    #[inline]
    pub(crate) fn into_raw(self) -> NonNull<TaskHeader> {
        self.0
    }

    /// Runs the work, letting a panic through. See [`TaskVTable::run`] for the result.
    #[inline]
    pub(crate) fn run(self) -> Option<Runnable> {
        // SAFETY: a `Runnable` is the one right to call its header's `run`, and this consumes it. The
        // header lives until that call, and its table is static.
        unsafe { ((*self.0.as_ref().vtable).run)(self.0) }
    }

    pub(crate) fn is_spent(&self) -> bool {
        // SAFETY: while the `Runnable` exists its task has not run, so the header is alive and
        // `is_spent` may be called.
        unsafe { ((*self.0.as_ref().vtable).is_spent)(self.0) }
    }
}

/// Runs users' code, turning a panic into a `Panicked` error.
#[inline]
pub(crate) fn catch<R>(f: impl FnOnce() -> R) -> Result<R, Diagnostic> {
    panic::catch_unwind(AssertUnwindSafe(f)).map_err(Diagnostic::panicked)
}
