//! Incremental queries. Most tests tell a story of edits, with a log of what ran after each.
#![cfg(all(not(loom), feature = "query"))]

mod programs;
