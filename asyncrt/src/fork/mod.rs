//! Fork-join: parallel work that borrows from the caller's stack.

mod join;
#[allow(unsafe_code)]
mod scope;

pub use scope::Scope;
