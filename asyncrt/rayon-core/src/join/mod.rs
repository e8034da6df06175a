//! `join`, on which all of rayon's iterators stand.

use std::marker::PhantomData;

use asyncrt::{DeviceRef, ForkContext};

use crate::current::{self, from_outside};
use crate::member::Member;

#[cfg(feature = "profile")]
mod label;

/// Runs `a` and `b`, side by side if a thread is free, and returns both results.
///
/// While it waits for a half that another thread took, the caller runs only what that half forks.
///
/// ```
/// let numbers = [1, 2, 3, 4];
/// let (low, high) = numbers.split_at(2);
/// let sums = rayon_core::join(|| low.iter().sum::<u32>(), || high.iter().sum::<u32>());
/// assert_eq!(sums, (3, 7));
/// ```
///
/// # Panics
/// If either does, once both have ended. If both do, the panic is `a`'s.
#[inline]
#[cfg_attr(feature = "profile", track_caller)]
pub fn join<A, B, RA, RB>(a: A, b: B) -> (RA, RB)
where
    A: FnOnce() -> RA + Send,
    B: FnOnce() -> RB + Send,
    RA: Send,
    RB: Send,
{
    match DeviceRef::current() {
        Some(device) => device.join(a, b),
        None => from_outside(|| current::device().join(a, b)),
    }
}

/// What [`join_context`] tells each half.
#[derive(Debug)]
pub struct FnContext {
    migrated: bool,
    not_send: PhantomData<*mut ()>,
}

impl FnContext {
    /// Whether this half runs on another thread than the one that called `join_context`.
    #[inline]
    #[must_use]
    pub fn migrated(&self) -> bool {
        self.migrated
    }
}

/// As [`join`], but each half learns whether it has [moved](FnContext::migrated) to another thread.
///
/// # Panics
/// If either half does, once both have ended. If both do, the panic is `a`'s.
#[inline]
#[cfg_attr(feature = "profile", track_caller)]
pub fn join_context<A, B, RA, RB>(a: A, b: B) -> (RA, RB)
where
    A: FnOnce(FnContext) -> RA + Send,
    B: FnOnce(FnContext) -> RB + Send,
    RA: Send,
    RB: Send,
{
    match DeviceRef::current() {
        Some(device) => device.join_context(told(a, false), told(b, false)),
        None => {
            let moves = Member::get().is_none_or(|member| member.part_time.is_none());
            from_outside(move || current::device().join_context(told(a, moves), told(b, moves)))
        }
    }
}

/// `moved` says whether the whole call has left its caller's thread.
#[inline]
fn told<F, R>(half: F, moved: bool) -> impl FnOnce(ForkContext) -> R + Send
where
    F: FnOnce(FnContext) -> R + Send,
{
    move |context| {
        let migrated = moved || context.migrated();
        #[cfg(feature = "profile")]
        if migrated {
            asyncrt::name_task(label::Loop(std::any::type_name::<F>()));
        }
        half(FnContext {
            migrated,
            not_send: PhantomData,
        })
    }
}
