//! Who hears what the running code reads.
//!
//! The code is the user's, and may fork, so its listeners are found through its [`Origin`].

use std::any::Any;
use std::ptr;

use super::context::inherit;
use super::forks::Origin;
use crate::diagnostic::Diagnostic;
use crate::sync::Arc;

/// The owner of a task, which can cancel it.
pub(crate) trait Observer: Any + Send + Sync {
    /// Whether the task should go no further than its next await of a value.
    fn is_cancelled(&self) -> bool;

    /// The task suspends on the value at `address`. The result is dropped when that is over.
    fn awaits(self: Arc<Self>, _address: usize) -> Option<Box<dyn Send + Sync>> {
        None
    }
}

/// A computation whose result is remembered, unless it has read a passing failure. Neither method
/// runs users' code.
pub(crate) trait Reader: Any + Sync {
    /// It has read a passing failure, or what was computed from one.
    fn taint(&self);

    /// It goes on with the outcome of the value at `address`.
    fn takes(&self, address: usize);
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Listeners<'a> {
    pub(crate) observer: Option<&'a Arc<dyn Observer>>,
    pub(crate) reader: Option<&'a dyn Reader>,
}

impl Listeners<'_> {
    /// Runs `f`, and all that it forks, with these listeners in place of any others.
    #[inline]
    pub(crate) fn hear<R>(&self, f: impl FnOnce() -> R) -> R {
        self.hear_in(Origin::current(), f)
    }

    /// As [`hear`](Self::hear), with the rest of `origin` too.
    #[inline]
    pub(crate) fn hear_in<R>(&self, origin: Origin, f: impl FnOnce() -> R) -> R {
        let listeners = ptr::from_ref(self).cast();
        inherit(
            Origin {
                listeners,
                ..origin
            },
            f,
        )
    }
}

#[inline]
pub(crate) fn is_observed() -> bool {
    !Origin::current().listeners.is_null()
}

/// Gives `f` the listeners of the calling code.
#[inline]
pub(crate) fn with_listeners<R>(f: impl FnOnce(Listeners<'_>) -> R) -> R {
    fn shared_between_threads<T: Sync>() {}
    shared_between_threads::<Listeners<'_>>();
    // SAFETY: only `hear_in` sets an address that is not null, to listeners that it borrows throughout
    // `inherit`. An origin is seen only by code that its `inherit` is waiting for, so they outlast
    // `f`. They are `Sync`, so any thread may read them. They are covariant, so shortening their
    // lifetime is sound, and `f` can neither name that lifetime nor keep them.
    let listeners = unsafe { Origin::current().listeners.cast::<Listeners<'_>>().as_ref() };
    f(listeners.copied().unwrap_or_default())
}

/// Whether the calling code's task has been cancelled.
#[inline]
pub(crate) fn is_cancelled() -> bool {
    with_listeners(|all| all.observer.is_some_and(|it| it.is_cancelled()))
}

/// Runs code that may run unrelated tasks on this stack, of which the listeners must hear nothing.
#[inline]
pub(crate) fn unobserved<R>(f: impl FnOnce() -> R) -> R {
    #[cold]
    fn hidden<R>(f: impl FnOnce() -> R) -> R {
        let listeners = ptr::null();
        inherit(
            Origin {
                listeners,
                ..Origin::current()
            },
            f,
        )
    }
    if is_observed() { hidden(f) } else { f() }
}

/// Notes that the calling code is given `error`. It runs no code of the user's, and takes no lock.
#[cold]
pub(crate) fn met(error: &Diagnostic) {
    if error.is_passing() {
        with_listeners(|all| all.reader.map(Reader::taint));
    }
}
