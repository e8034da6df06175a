//! The macros of `asyncrt`.
