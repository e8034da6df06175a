//! What a thread's unfinished `join`s and scopes offer to other threads, and how that is stolen.
//!
//! | Module | Job |
//! |---|---|
//! | `origin` | what a forked part inherits from the frame that forked it |
//! | `tickets` | the lists of invitations to work on a scope |
//! | `stack` | the fork stack, and the protocol on its slots |
//! | `theft` | the thief's side |
//! | `owner` | the owner's side: `join` |

mod origin;
mod owner;
mod stack;
mod theft;
mod tickets;

pub(crate) use origin::Origin;
pub(crate) use owner::both;
pub(crate) use stack::{Branch, ForkStack, Forker, Ownership, Theft};
pub(crate) use theft::Stolen;
pub(crate) use tickets::{Ticket, Tickets};
