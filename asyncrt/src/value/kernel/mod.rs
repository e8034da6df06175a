//! The kernel of values: a header, a state word, a list of waiters and a reference count, and the
//! two things that happen to every value once, completion and destruction.
//!
//! It runs no task and knows no scheduler. Completing a value gives back its waiters as a
//! [`Woken`], and [`dispatch`](super::dispatch) decides where they run. Handles, waiters and the
//! kinds of node are its clients, and use only what is exported below.
//!
//! A value is one allocation: a 16-byte [`Header`], then a *body*. The body holds the first waiter
//! while the value is pending, and the payload or error once it is ready. A *node* is a value that
//! shares its allocation with the task that computes it, and keeps that task's state in the body.
//!
//! Each file uses only those before it: `state`, `count`, `cell`, `node`, `destroy`, `link`,
//! `list`, `woken`, `complete`.
//!
//! # Access rules
//!
//! 1. A *reference* is one unit of the count, and keeps the value allocated. Each handle owns one.
//!    So does the *producer*, if there is one: the promise, task or target that alone may complete
//!    the value.
//! 2. The state `BUSY` is a spin lock. Its holder keeps the value allocated even after giving up
//!    its reference, because whoever has the last reference waits for `BUSY` to end before it
//!    touches the body or frees anything. Only a thread with a reference can take the lock.
//! 3. The body of a pending value belongs to the holder of `BUSY`, or to the owner of the only
//!    reference once `BUSY` has ended. In a node, it belongs to the task until that completes it.
//! 4. The body of a ready value never changes. Any reference may read it, and the last may take it.
//! 5. A link belongs to its maker until it is in a list. There it stays allocated and unchanged
//!    until the value completes. Then it belongs to the completer, which claims it once, fires it
//!    once, and does not touch it after that.
//! 6. A waiter holds no reference while the value is pending. Before the value can be seen ready,
//!    the completer gives up its own reference and adds those that the waiters claim.
//! 7. A value that has a type only ever holds a payload of that type, which is
//!    `Send + Sync + 'static`.

#![allow(unsafe_code)]

mod cell;
mod complete;
mod count;
mod destroy;
mod link;
mod list;
mod node;
mod state;
mod woken;

pub use cell::live_values;
pub(super) use cell::{Cell, Header, cell_layout};
pub(super) use complete::{Claim, Filled};
pub(super) use count::Kind;
pub(super) use destroy::Last;
pub(super) use link::{CallbackVTable, Countdown, Link, Target, Waiter, Woken};
pub(super) use list::{InlineSpace, InlineWaiter};
pub(super) use node::{PREFIX, VTable};
pub(super) use woken::Fired;
