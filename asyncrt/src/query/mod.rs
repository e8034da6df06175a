//! Incremental queries.
