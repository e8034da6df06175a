//! Values in a scope: dataflow on borrowed data.
//!
//! | Module | Job |
//! |---|---|
//! | `arena` | memory that lasts until the scope ends |
//! | `node` | a value's state, and how its consumers wait for it |
//! | `store` | making, running and completing values, and what is left at the end |
//! | `handles` | [`ScopedValue`] and [`ScopedPromise`] |
//! | `arrival` | an ordinary value as an input |
//! | `inputs` | the collections of values that can be waited for together |
//! | `wait` | blocking for them |

mod arena;
mod arrival;
mod handles;
mod inputs;
mod node;
mod store;
mod wait;

pub(super) use arrival::block_for_arrivals;
pub use handles::{ScopedPromise, ScopedValue};
pub use inputs::ScopedInputs;
pub(super) use inputs::{Held, Hold};
pub(super) use store::Store;
pub(super) use wait::wait;
