//! Support for the black-box tests.
#![cfg(not(loom))]

mod child;
mod counting;
mod devices;
mod drops;
mod gate;
mod panics;
pub mod program;
#[cfg(target_os = "linux")]
pub mod usage;
mod watchdog;

pub use child::{alone, alone_output, this_binary};
pub use counting::{Allocations, CountingAllocator};
pub use devices::{
    builders, error_kind, hosted_on_rayon, in_task, leak_checked, on_each_device, on_each_pool,
    pool, seeded, single_threaded,
};
pub use drops::{DropToken, Drops, OnDrop};
pub use gate::{Counter, Gate, Log};
pub use panics::panic_message;
pub use watchdog::{DEADLINE, DEEP, SMALL_STACK, eventually, on_small_stack, watchdog};

#[cfg(doctest)]
#[doc = include_str!("../../docs/migrating.md")]
mod migrating {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/guide.md")]
mod guide {}

#[cfg(all(doctest, feature = "profile", feature = "tracing"))]
#[doc = include_str!("../../docs/profiling.md")]
mod profiling {}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/architecture.md")]
mod architecture {}

#[cfg(all(doctest, feature = "query"))]
#[doc = include_str!("../../docs/queries.md")]
mod queries {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/borrowing.md")]
mod borrowing {}
