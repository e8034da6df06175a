//! The one module that knows how much stack a thread has left, and gives it more where that can be done.

#[cfg(target_family = "wasm")]
mod fixed;
#[cfg(not(target_family = "wasm"))]
mod growing;

#[cfg(target_family = "wasm")]
pub(crate) use fixed::*;
#[cfg(not(target_family = "wasm"))]
pub(crate) use growing::*;
