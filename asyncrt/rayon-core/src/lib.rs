#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

// Each module uses only those listed before it.
mod error;

mod handlers;

mod member;

mod thread;

mod lease;

mod current;

mod join;

mod spawn;

mod broadcast;

#[allow(unsafe_code)]
mod scope;

mod pool;

mod builder;

mod configuration;

pub use broadcast::{BroadcastContext, broadcast, spawn_broadcast};
pub use builder::ThreadPoolBuilder;
#[allow(deprecated)]
pub use configuration::{Configuration, initialize};
pub use current::{
    Yield, current_num_threads, current_thread_has_pending_tasks, current_thread_index,
    max_num_threads, yield_local, yield_now,
};
pub use error::ThreadPoolBuildError;
pub use join::{FnContext, join, join_context};
pub use pool::ThreadPool;
pub use scope::{Scope, ScopeFifo, in_place_scope, in_place_scope_fifo, scope, scope_fifo};
pub use spawn::{spawn, spawn_fifo};
pub use thread::ThreadBuilder;
