//! The graph of who waits for whom, and the cycles in it.
