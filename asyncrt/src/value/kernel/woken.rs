//! Firing the waiters of a value that has become ready, one at a time.

use std::mem;
use std::ptr::{self, NonNull};

use super::destroy::Last;
use super::link::{Countdown, Link, Target, Woken};
use crate::pool::DeviceId;
use crate::task::Runnable;

/// What firing one waiter leaves to be done.
#[must_use = "a task that is not queued, or a waiter that is not fired, is lost"]
pub(in crate::value) enum Fired {
    /// This task can run, on this device.
    Task(DeviceId, Runnable),
    /// A callback has completed another value, whose waiters these are.
    Completed(Woken),
    Nothing,
}

impl Woken {
    /// Whether a waiter has yet to fire.
    #[inline]
    pub(in crate::value) fn has_waiters(&self) -> bool {
        !self.links.is_null()
    }

    /// Whether the next waiter is a task or a join of `device`. Firing it runs no code of the user's.
    #[inline]
    pub(in crate::value) fn is_next_on(&self, device: DeviceId) -> bool {
        // SAFETY: the link has not fired, so it is ours (rule 5). A join cannot run, and so be
        // freed, before each of its edges has fired.
        NonNull::new(self.links).is_some_and(|link| unsafe {
            match Link::target(link) {
                Target::Task => self.device == device,
                Target::Edge(join) => (*join.as_ptr()).device == device,
                Target::Callback(_) => false,
            }
        })
    }

    /// Fires the next waiter, if there is one.
    #[inline]
    pub(in crate::value) fn fire(&mut self) -> Option<Fired> {
        let link = NonNull::new(self.links)?;
        // SAFETY: the link is ours until it fires (rule 5), and we take it off the list first, so
        // it fires once and is not read afterwards. `publish` set aside the references that it
        // wanted (rule 6). A join is allocated until its last edge has been counted.
        Some(unsafe {
            self.links = (*link.as_ptr()).next;
            match Link::target(link) {
                Target::Task => Fired::Task(self.device, Link::into_task(link, self.value)),
                Target::Edge(join) => {
                    let device = (*join.as_ptr()).device;
                    let task = Countdown::arrive(join, 1);
                    task.map_or(Fired::Nothing, |task| Fired::Task(device, task))
                }
                Target::Callback(vtable) => {
                    (vtable.fire)(link, self.value).map_or(Fired::Nothing, Fired::Completed)
                }
            }
        })
    }

    /// Turns the waiters round, so that the oldest link fires first, and the inline waiter last.
    pub(in crate::value) fn reverse(&mut self) {
        let mut rest = mem::replace(&mut self.links, ptr::null_mut());
        while !rest.is_null() {
            // SAFETY: links that have not fired are ours (rule 5).
            let older = unsafe { mem::replace(&mut (*rest).next, self.links) };
            self.links = mem::replace(&mut rest, older);
        }
    }

    /// The completer's reference, if it was the last: no handle is left, and no waiter wanted one.
    #[inline]
    #[must_use = "the last reference must be disposed of"]
    pub(in crate::value) fn take_last(&mut self) -> Option<Last> {
        mem::take(&mut self.is_last).then_some(Last(self.value))
    }
}
