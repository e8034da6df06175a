//! How long a task from outside waits to start, while each kind of load keeps every worker busy.
//!
//! `cargo bench --bench latency -- --help` lists the options.
//!
//! Tasks are submitted at their own pace, whether or not the last has started, so a long delay is
//! counted as often as a user would meet it. No delay can be longer than the load.

#[cfg(not(loom))]
mod loads;
#[cfg(not(loom))]
mod table;

fn main() {
    #[cfg(not(loom))]
    table::print();
}
