//! Errors, values, devices, fork-join and futures. One binary, because linking is slow.
#![cfg(not(loom))]

mod abandonment;
mod builder;
mod closed_devices;
mod closing_futures;
mod common;
mod completion;
mod deep_graphs;
mod deques;
mod diagnostics;
mod erased;
mod fork_join;
mod futures;
#[cfg(target_os = "linux")]
mod idle;
mod indirect;
mod inputs;
mod large_work;
mod many_devices;
mod maps;
mod panics;
#[cfg(target_os = "linux")]
mod races;
mod refused_threads;
mod scheduling;
mod seeded;
mod shutdown;
mod stress;
mod tasks;
mod teardown;
mod tokio_interop;
mod type_ids;
mod uniqueness;
mod values;
mod views;
mod waiters;
mod waiting;
