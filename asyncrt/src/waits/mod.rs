//! The graph of who waits for whom, and the cycles in it.
//!
//! | Module | Job |
//! |---|---|
//! | `roster` | the list that holds a node's edges |
//! | `search` | the one depth-first search, for the live graph and for snapshots |
//! | `error` | the text of a cycle |
//! | `graph` | nodes and edges, and ending the members of a cycle |

mod error;
mod graph;
mod roster;
mod search;

pub(crate) use error::label;
pub(crate) use graph::{Edge, Finder, Member, Node};
pub(crate) use roster::{Roster, Ticket};
#[cfg(feature = "profile")]
pub(crate) use search::disjoint_cycles;
