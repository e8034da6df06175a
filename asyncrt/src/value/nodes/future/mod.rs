//! Nodes whose task is a future.

mod closing;
mod cycles;
mod suspended;
mod task;
mod waker;

pub(crate) use task::spawn_future;
pub(crate) use waker::stopper;
