//! Clients of the kernel that wait for one value, and have no value of their own.

#![allow(unsafe_code)]

mod attach;
mod closure;
mod count_down;
mod receiver;
mod relay;
mod subscribers;

#[cfg(loom)]
pub(crate) use attach::while_locked;
pub(super) use attach::{attach, attach_task};
pub(crate) use closure::{then, then_owned};
pub(crate) use count_down::CountDown;
pub(crate) use receiver::{Receiver, Subscription};
pub(super) use relay::relay_of;
pub(crate) use relay::{Relay, relay_waker};
pub(super) use subscribers::List;
