//! One word that forked parts inherit, by which a part knows whose part it is.
//!
//! A stolen half of a `join` and every task of a scope run with the token that was current where
//! that `join` or scope was entered. So a token is seen only while its [`with`] has not returned.
//! A `join` that nobody steals from pays nothing for this.

pub(super) use crate::pool::context::inherit;
use crate::pool::forks::Origin;

/// The token of the innermost [`with`] that this code is a part of, or null.
#[inline]
pub(crate) fn current() -> *const () {
    Origin::current().token
}

/// Runs `f`, and all that it forks, with `token`.
#[inline]
pub(crate) fn with<R>(token: *const (), f: impl FnOnce() -> R) -> R {
    let origin = Origin {
        token,
        ..Origin::current()
    };
    inherit(origin, f)
}
