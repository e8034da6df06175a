//! What the library's hooks call, for the `profile` and `tracing` features.
//!
//! A hook is a statement inside [`probe!`], so without those features it is not compiled. With
//! them it starts by loading one flag, and goes no further unless the device is being observed.
//! Only then is a closure wrapped, so no task, waiter or value grows.
//!
//! A device can have three observers, each independent of the others: a [`Recording`] of what ran,
//! a [`Watch`] over what is pending, and `tracing` spans. They know a value only by its address,
//! which they never read through, and they run no user code under their locks.

// With `tracing` alone, nothing starts a recording or a watch.
#![cfg_attr(not(feature = "profile"), allow(dead_code, unused_imports))]

/// Compiles a statement, or a list of items in brackets, only if a feature needs the hooks.
macro_rules! probe {
    ([$($item:item)*]) => {
        $(#[cfg(any(feature = "profile", feature = "tracing"))] $item)*
    };
    (let $($statement:tt)*) => {
        #[cfg(any(feature = "profile", feature = "tracing"))]
        let $($statement)*;
    };
    ($($statement:tt)*) => {
        #[cfg(any(feature = "profile", feature = "tracing"))]
        { $($statement)*; }
    };
}
pub(crate) use probe;

probe!([
    mod devices;
    mod fork;
    mod label;
    pub(crate) mod log;
    mod record;
    mod span;
    mod task;
    pub(crate) mod values;
    pub(crate) mod watch;

    pub(crate) use devices::{Device, Installed, ObserverSlot, Options, is_on, observers};
    pub(crate) use fork::{Family, Join, enter_fork};
    pub(crate) use label::{Label, Site, called_here};
    pub(crate) use record::Recording;
    pub(crate) use task::{Receipt, TaskProbe, Waiting, name_task, pause, run_cold, waiting};
    pub(crate) use watch::Watch;
]);
