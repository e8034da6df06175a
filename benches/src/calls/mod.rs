//! Each public call that has a peer, beside that peer.
//!
//! | Module | Job |
//! |---|---|
//! | `batch` | the work that every call is given |
//! | `call` | the shapes and places, and measuring one of each |
//! | `tasks`, `forks`, `loops`, `tables` | the calls |

mod batch;
mod call;
mod forks;
mod loops;
mod tables;
mod tasks;

pub use batch::FEW;
pub use call::{Call, LEAF_NANOSECONDS, PLACES, Pools, SHAPES};

pub fn all() -> impl Iterator<Item = &'static Call> {
    let groups = [tasks::CALLS, forks::CALLS, loops::CALLS, tables::CALLS];
    groups.into_iter().flatten()
}

/// Every round checks its own result, so running one is the test.
#[test]
fn every_call_is_right_at_a_tiny_size() {
    let pools = Pools::leak(crate::measure::Setting {
        workers: 2,
        scale: 0.001,
        rounds: 1,
    });
    for call in all() {
        for (&shape, &place) in call.shapes.iter().zip(call.places.iter().cycle()) {
            let times = pools.measure(call, shape, place);
            assert_eq!(times.entries.len(), 2, "{}", call.name);
        }
    }
}
