//! Incremental queries. Most tests tell a story of edits, with a log of what ran after each.
#![cfg(all(not(loom), feature = "query"))]

mod attribute;
mod cancelling;
mod common;
mod cycles;
mod depth;
mod edits;
mod memory;
mod misuse;
mod programs;
mod reports;
mod seeing;
mod threads;
