//! Waiters that choose the target of an indirect value.
