//! Runs tasks, and blocks threads without stranding any. It knows nothing of values.
//!
//! A [`Scheduler`] is one way to run a device's tasks: the work-stealing [`Pool`], the
//! one-at-a-time [`Seeded`] order, or a [`Host`]'s own pool. [`closed`] runs work whose device
//! has gone. [`context`] records which of them the calling thread is working for.

mod blocking;
mod callback;
pub(crate) mod closed;
#[allow(unsafe_code)]
pub(crate) mod context;
#[allow(unsafe_code)]
pub(crate) mod deque;
#[allow(unsafe_code)]
pub(crate) mod forks;
mod host;
#[allow(unsafe_code)]
pub(crate) mod injector;
mod lane;
mod ledger;
mod offload;
mod rng;
mod scheduler;
mod seeded;
mod shared;
pub(crate) mod signal;
mod sleep;
mod spares;
mod theft;
mod threads;
mod timers;
mod worker;

pub(crate) use blocking::block;
pub(crate) use callback::Callback;
pub(crate) use host::Host;
pub use host::{Task, WorkQueue};
pub use lane::WorkerStats;
pub(crate) use offload::Offload;
pub(crate) use scheduler::{DeviceId, Mode, Scheduler, Wait};
pub(crate) use seeded::Seeded;
pub(crate) use shared::Pool;
pub(crate) use signal::Signal;
pub(crate) use threads::{Hook, ThreadConfig};
pub(crate) use timers::{Alarm, Timers};
pub(crate) use worker::{Urgency, Worker};
