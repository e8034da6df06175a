//! Loom models of the lock-free code, one module to a subject.
//!
//! Besides what it asserts, a model fails on a data race, a deadlock, a leaked block, a `Data` that
//! is not dropped exactly once, or a `Duty` that is not done exactly once.

#![cfg(loom)]

mod countdown;
mod deque;
mod fixtures;
mod forks;
mod future;
mod gate;
mod group;
mod host;
mod indirect;
mod injector;
mod kit;
mod pool;
mod receiver;
mod scope;
mod signal;
mod sleep;
mod spawn;
mod value;
