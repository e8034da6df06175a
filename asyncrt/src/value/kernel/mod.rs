//! The kernel of values: a header, a state word, a list of waiters and a reference count, and the
//! two things that happen to every value once, completion and destruction.
//!
//! It runs no task and knows no scheduler. Completing a value gives back its waiters as a
//! [`Woken`], and [`dispatch`](super::dispatch) decides where they run. Handles, waiters and the
//! kinds of node are its clients, and use only what is exported below.
//!
//! A value is one allocation: a 16-byte [`Header`], then a *body*. The body holds the first waiter
//! while the value is pending, and the payload or error once it is ready. A *node* is a value that a
//! client lays out. Most share their allocation with the task that computes them, and keep its state
//! in the body. The one kind without a task is the *indirect* value, which is later pointed at another
//! value and then forwards to that one's payload.
//!
//! Each file uses only those before it: `state`, `count`, `cell`, `node`, `destroy`, `link`,
//! `list`, `woken`, `complete`.
//!
//! # Access rules
//!
//! 1. A *reference* is one unit of the count, and keeps the value allocated. Only a reference can
//!    make another, so a count of 1 stays 1 until its owner acts. Each handle owns one. So does the
//!    *producer*, which alone may complete the value: its promise, its task, or whoever resolved
//!    it. A value without one is *open*, and any handle may complete it.
//! 2. The state `BUSY` is a spin lock. Its holder keeps the value allocated even after giving up
//!    its reference, because whoever has the last reference waits for `BUSY` to end before it
//!    touches the body or frees anything. Only a thread with a reference can take the lock, and
//!    nothing unwinds while it is held.
//! 3. The body of a pending value belongs to the holder of `BUSY`, or to the owner of the only
//!    reference once `BUSY` has ended. In a node with a task, it is that client's to share
//!    out until the task completes it.
//! 4. The body of a ready value never changes. Any reference may read it, and the last may take it.
//! 5. A link belongs to its maker until it is in a list. There it stays allocated and unchanged
//!    until the value completes. Then it belongs to the completer, which asks it once how many
//!    references it wants, fires it once, and does not touch it after that.
//! 6. A link owns no reference while the value is pending. Before the value can be seen ready,
//!    the completer gives up its own reference and adds those that the links want.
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
