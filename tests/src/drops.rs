//! Observing drops.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Hands out tokens and counts their drops. Clones share the counts.
#[derive(Clone, Debug, Default)]
pub struct Drops(Arc<Counts>);

#[derive(Debug, Default)]
struct Counts {
    made: AtomicUsize,
    dropped: AtomicUsize,
}

/// Counts one drop in the [`Drops`] that made it.
#[derive(Debug)]
pub struct DropToken(Arc<Counts>);

impl Drops {
    /// A counter that has made no token.
    pub fn new() -> Self {
        Self::default()
    }

    /// A new token.
    pub fn token(&self) -> DropToken {
        self.0.made.fetch_add(1, SeqCst);
        DropToken(self.0.clone())
    }

    /// How many tokens have been dropped.
    pub fn count(&self) -> usize {
        self.0.dropped.load(SeqCst)
    }

    /// How many tokens have been made and not dropped.
    #[track_caller]
    pub fn alive(&self) -> usize {
        let dropped = self.count();
        let made = self.0.made.load(SeqCst);
        made.checked_sub(dropped)
            .expect("a token was dropped twice")
    }
}

impl Drop for DropToken {
    fn drop(&mut self) {
        self.0.dropped.fetch_add(1, SeqCst);
    }
}

/// Runs a closure when dropped. It is `Send + Sync`, so it can be a payload.
pub struct OnDrop(Option<Box<dyn FnOnce() + Send + Sync>>);

impl OnDrop {
    /// Keeps `action` for the drop.
    pub fn new(action: impl FnOnce() + Send + Sync + 'static) -> Self {
        Self(Some(Box::new(action)))
    }
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        if let Some(action) = self.0.take() {
            action();
        }
    }
}

impl fmt::Debug for OnDrop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OnDrop")
    }
}
