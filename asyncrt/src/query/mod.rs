//! Incremental queries: plain functions that run in parallel, and after an edit run again only if
//! something that they read has changed.
//!
//! An [`Input`] holds what comes from outside, such as the text of each file. A [`Query`] is a pure
//! function of a key, of inputs and of other queries, all of which it reads through a [`Db`]. A
//! [`Database`] remembers each result and what it was computed from.
//!
//! ```
//! use asyncrt::query::{Database, Db, Input};
//! use asyncrt::{CpuDevice, Result};
//!
//! static TEXT: Input<String, String> = Input::new("text");
//!
//! #[asyncrt::query]
//! fn words(db: &Db, file: &str) -> Result<usize> {
//!     Ok(db.input(&TEXT, file).ok_or("no such file")?.split_whitespace().count())
//! }
//!
//! #[asyncrt::query]
//! fn total(db: &Db) -> Result<usize> {
//!     db.map(&["a", "b"], |db, file| words(db, file).copied()).into_iter().sum()
//! }
//!
//! let device = CpuDevice::new()?;
//! let database = Database::new(&device);
//! database.edit(|edit| {
//!     edit.set(&TEXT, "a".into(), "one two".into());
//!     edit.set(&TEXT, "b".into(), "three".into());
//! });
//! assert_eq!(database.read(|db| total(db).copied())?, 3);
//!
//! // `words("a")` runs again and finds as many words, so nothing else does.
//! database.edit(|edit| edit.set(&TEXT, "a".into(), "uno dos".into()));
//! assert_eq!(database.read(|db| total(db).copied())?, 3);
//! assert_eq!((database.stats_of(&WORDS).runs, database.stats_of(&TOTAL).runs), (3, 1));
//! # Ok::<(), asyncrt::Diagnostic>(())
//! ```
//!
//! Every value, error and list of reports is the one that an empty database would give on one
//! thread, whatever the number of threads and whatever came before. `docs/queries.md` is the guide.

// Each module uses only those listed before it.
//
// The steps of a run are inlined into one another, which spares a cold build many stalls on results
// that are passed through memory. Without optimisation that would only make each query's frames larger.

// What is stored.
mod state;

mod trace;

mod cause;

mod compare;

#[allow(unsafe_code)]
mod node;

mod hash;

#[allow(unsafe_code)]
mod directory;

#[allow(unsafe_code)]
mod store;

mod readers;

mod recency;

// Who is using it.
mod threads;

#[allow(unsafe_code)]
mod gate;

mod inside;

mod scope;

mod watched;

mod db;

// Reads.
mod stop;

#[allow(unsafe_code)]
mod wait;

mod fork;

mod refresh;

#[cfg(any(feature = "profile", feature = "tracing"))]
mod observe;

mod define;

mod get;

mod explain;

// Edits.
mod upkeep;

mod edit;

mod database;

#[cfg(loom)]
pub mod internals;

pub use database::{Database, DatabaseBuilder, QueryStats};
pub use db::Db;
pub use define::{Input, Key, Query, Value};
pub use edit::Edit;
pub use explain::{Cause, Explanation};
