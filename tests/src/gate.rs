//! Ordering threads, and recording what they did. Clones of each type share their state.

use crate::DEADLINE;
use std::sync::{Arc, Condvar, Mutex};

/// A count that threads can wait on.
#[derive(Clone, Debug, Default)]
pub struct Counter(Arc<(Mutex<usize>, Condvar)>);

impl Counter {
    /// A count of zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds one, and returns the new count.
    pub fn bump(&self) -> usize {
        let (count, changed) = &*self.0;
        let mut count = count.lock().unwrap();
        *count += 1;
        changed.notify_all();
        *count
    }

    /// The count now.
    pub fn get(&self) -> usize {
        *self.0.0.lock().unwrap()
    }

    /// Blocks until the count is at least `target`, and panics after [`DEADLINE`].
    #[track_caller]
    pub fn wait_for(&self, target: usize) {
        let (count, changed) = &*self.0;
        let reached = *changed
            .wait_timeout_while(count.lock().unwrap(), DEADLINE, |count| *count < target)
            .unwrap()
            .0;
        assert!(
            reached >= target,
            "the count stuck at {reached} of {target}"
        );
    }

    /// A barrier with a deadline: blocks until `parties` threads have called this.
    #[track_caller]
    pub fn meet(&self, parties: usize) {
        self.bump();
        self.wait_for(parties);
    }
}

/// A gate that opens once and stays open. Waiting at it blocks the thread behind a device's back.
#[derive(Clone, Debug, Default)]
pub struct Gate(Counter);

impl Gate {
    /// A closed gate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets everyone through, now and later.
    pub fn open(&self) {
        self.0.bump();
    }

    /// Whether the gate has been opened.
    pub fn is_open(&self) -> bool {
        self.0.get() > 0
    }

    /// Blocks until the gate is open, and panics after [`DEADLINE`].
    #[track_caller]
    pub fn wait(&self) {
        self.0.wait_for(1);
    }
}

/// A list of observations. Tasks and waiters push what they saw, and the test's own thread makes
/// the assertions, since a device would catch their panics.
#[derive(Debug)]
pub struct Log<T> {
    entries: Arc<Mutex<Vec<T>>>,
    pushed: Counter,
}

impl<T> Log<T> {
    /// An empty log.
    pub fn new() -> Self {
        Self {
            entries: Arc::default(),
            pushed: Counter::new(),
        }
    }

    /// Appends `entry`.
    pub fn push(&self, entry: T) {
        self.entries.lock().unwrap().push(entry);
        self.pushed.bump();
    }

    /// Removes and returns the entries so far.
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.entries.lock().unwrap())
    }

    /// As [`take`](Self::take), once `count` entries have been pushed since the log was made.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<T> {
        self.pushed.wait_for(count);
        self.take()
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self {
            entries: self.entries.clone(),
            pushed: self.pushed.clone(),
        }
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self::new()
    }
}
