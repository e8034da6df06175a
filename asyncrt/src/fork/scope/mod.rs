//! Scopes: any number of tasks that borrow from the caller's stack.
//!
//! | Module | Job |
//! |---|---|
//! | `job` | a task with its type and lifetime erased |
//! | `queue` | one thread's queue of them |
//! | `tasks` | who runs them, and when they have all ended |
//! | `pinned` | a task for one worker |
//! | `spawner` | the safe handle to all that |

mod job;
mod pinned;
mod queue;
mod spawner;
mod tasks;

pub(super) use job::Job;
pub use queue::SpawnOrder;
pub use spawner::Spawner;
pub(super) use tasks::{Owner, Tasks};
