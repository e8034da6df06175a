//! One word that forked parts inherit, by which a part knows whose part it is.
//!
//! A stolen half of a `join` and every task of a scope run with the token that was current where
//! that `join` or scope was entered. So a token is seen only while its [`with`] has not returned.
//! A `join` that nobody steals from pays nothing for this.

pub(super) use crate::pool::context::inherit;
use crate::pool::forks::Origin;
use crate::pool::observer::Listeners;

/// The token of the innermost [`with`] that this code is a part of, or null.
#[inline]
pub(crate) fn current() -> *const () {
    Origin::current().token
}

/// Runs `f`, and all that it forks, with `token` and `listeners`.
#[inline]
pub(crate) fn with<R>(token: *const (), listeners: &Listeners<'_>, f: impl FnOnce() -> R) -> R {
    let origin = Origin {
        token,
        ..Origin::current()
    };
    listeners.hear_in(origin, f)
}
