//! Lets the loom models reach private parts. Each method only forwards to the one of the same name.

#![allow(missing_debug_implementations, clippy::new_without_default)]

mod device;
mod fork;
mod pool;
mod value;

pub use crate::sync::model::Clock;
pub use {device::*, fork::*, pool::*, value::*};
