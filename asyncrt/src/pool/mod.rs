//! Runs tasks, and blocks threads without stranding any. It knows nothing of values.
//!
//! A [`Scheduler`] is one way to run a device's tasks: the work-stealing [`Pool`], the
//! one-at-a-time [`Seeded`] order, or a [`Host`]'s own pool. [`closed`] runs work whose device
//! has gone. [`context`] records which of them the calling thread is working for.
//!
//! Each group of modules uses only itself and the groups before it, and none imports in a circle.

// Queues, and the event that a thread sleeps on.
#[allow(unsafe_code)]
pub(crate) mod deque;
mod fairness;
#[allow(unsafe_code)]
pub(crate) mod forks;
#[allow(unsafe_code)]
pub(crate) mod injector;
mod per_thread;
mod rng;
pub(crate) mod signal;
mod wait;

// What every scheduler is made of.
mod callback;
pub(crate) mod grace;
mod lane;
mod ledger;
mod reserve;
mod scheduler;
pub(crate) mod stack_size;
mod threads;

// The state of a work-stealing pool, and how it changes.
mod handover;
mod shared;
mod sleep;
mod sleepers;
mod spares;
mod tokens;
mod worker;

// The calling thread, how it blocks, and the timers and blocking jobs that it may have to tend meanwhile.
mod block;
pub(crate) mod closed;
#[allow(unsafe_code)]
pub(crate) mod context;
mod notice;
#[allow(unsafe_code)]
pub(crate) mod observer;
mod offload;
mod stall;
pub(crate) mod threadless;
mod timers;

// The schedulers, and the threads beside them.
mod background;
mod host;
mod run_loop;
mod seeded;
mod unstarted;
mod work_stealing;

pub(crate) use background::{run_for_closed, run_in_background};
pub(crate) use block::{block, block_for_thread, check_stack};
pub(crate) use callback::Callback;
pub(crate) use host::Host;
pub use host::{Task, WorkQueue};
pub use lane::WorkerStats;
pub(crate) use offload::{BlockingTicket, Offload};
pub use per_thread::PerThread;
pub(crate) use scheduler::Scheduler;
pub(crate) use seeded::Seeded;
pub(crate) use shared::Pool;
pub(crate) use signal::Signal;
pub(crate) use threads::{Hook, ThreadConfig};
pub(crate) use timers::{Alarm, OnDue, Timers};
pub(crate) use unstarted::Unstarted;
pub(crate) use wait::{DeviceId, Mode, Site, Wait};
pub(crate) use worker::{Urgency, Worker};
