//! Which results must not be remembered.
//!
//! A computation that reads a passing failure is *tainted*, and so is one that reads a tainted
//! result. An error can say that it is passing, but a payload cannot, and so *hides* its taint. That
//! is found in two ways: by the address of its value, and by the computations that asked for it,
//! which may get it through any number of other values.

use std::any::Any;
use std::mem;

use hashbrown::HashSet;

use super::by_address::ByAddress;
use crate::pool::observer::{Reader, with_listeners};
use crate::sync::{Arc, AtomicBool, AtomicUsize, Mutex, Relaxed, global};
use crate::value::AnyAsyncValueRef;

/// A computation that another has asked for.
pub(super) trait Source: Send + Sync {
    /// `None` until it ends, which is before its value is ready.
    fn hides_taint(&self) -> Option<bool>;
}

type Sources = Vec<Arc<dyn Source>>;

/// Whether one computation is tainted.
///
/// ORDERING: Relaxed. Only its own parts set the flags, and they have been joined before it settles.
#[derive(Default)]
pub(super) struct Taint {
    is_set: AtomicBool,
    has_sources: AtomicBool,
    /// What it has asked for that had not ended.
    sources: Mutex<Sources>,
}

impl Taint {
    /// For a computation that has ended. Lets go of its sources, and says whether it is tainted.
    #[inline]
    pub(super) fn settle(&self) -> bool {
        if self.has_sources.load(Relaxed) {
            self.take_unended();
        }
        self.is_set.load(Relaxed)
    }

    /// Takes out the sources, learns from those that have ended, and returns each of the rest once.
    fn take_unended(&self) -> Sources {
        let mut sources = mem::take(&mut *self.sources.lock());
        let mut seen = HashSet::new();
        sources.retain(|source| {
            let hides_taint = source.hides_taint();
            if hides_taint == Some(true) {
                self.taint();
            }
            hides_taint.is_none() && seen.insert(Arc::as_ptr(source).addr())
        });
        sources
    }

    fn add(&self, source: Arc<dyn Source>) {
        self.has_sources.store(true, Relaxed);
        let mut sources = self.sources.lock();
        sources.push(source);
        if sources.len() == sources.capacity() && sources.len() >= 16 {
            // A source may own a key, whose drop is the user's code.
            drop(sources);
            let unended = self.take_unended();
            let mut sources = self.sources.lock();
            sources.reserve(2 * unended.len() + 1);
            sources.extend(unended);
        }
    }
}

impl Reader for Taint {
    fn taint(&self) {
        self.is_set.store(true, Relaxed);
    }

    fn takes(&self, address: usize) {
        if HIDDEN_COUNT.load(Relaxed) > 0 && HIDDEN.get(address).is_some() {
            self.taint();
        }
    }
}

/// Notes that the calling computation, if there is one, has asked for `source`.
pub(super) fn note_source(source: Arc<dyn Source>) {
    with_listeners(|all| {
        if let Some(taint) = all
            .reader
            .and_then(|it| (it as &dyn Any).downcast_ref::<Taint>())
        {
            taint.add(source);
        }
    });
}

global! {
    /// The values of the [`TaintedResult`]s.
    static HIDDEN: ByAddress<()> = ByAddress::new();
}

global! {
    /// While it is 0, a ready value needs no look-up.
    /// ORDERING: Relaxed. Each is counted before its value is ready, which the reader has seen.
    static HIDDEN_COUNT: AtomicUsize = AtomicUsize::new(0);
}

/// Lists a value that hides its taint, and keeps its address from being used again.
pub(super) struct TaintedResult(AnyAsyncValueRef);

impl TaintedResult {
    pub(super) fn new(value: AnyAsyncValueRef) -> Self {
        HIDDEN_COUNT.fetch_add(1, Relaxed);
        HIDDEN.insert(value.address(), ());
        Self(value)
    }

    pub(super) fn can_be_read(&self) -> bool {
        !(self.0.is_ready() && self.0.is_unique())
    }
}

impl Drop for TaintedResult {
    fn drop(&mut self) {
        HIDDEN.remove(self.0.address());
        HIDDEN_COUNT.fetch_sub(1, Relaxed);
    }
}
