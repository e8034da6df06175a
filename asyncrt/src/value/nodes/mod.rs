//! The kinds of node. Each is a client of the kernel, and can be checked alone against its rules.

#![allow(unsafe_code)]

pub(crate) mod flat_map;
pub(crate) mod future;
pub(super) mod indirect;
mod join;
mod map;
mod shape;
mod spawn;
pub(crate) mod union_find;

pub(crate) use future::spawn_future;
pub(crate) use indirect::Unresolved;
pub(crate) use join::{run_after, spawn_after};
pub(crate) use map::{map, map_owned};
pub(crate) use spawn::spawn;
