//! The computations of [`OnceMap`](super::OnceMap)s that are on some stack: who has claimed a key,
//! and who waits for whom.
//!
//! A frame knows its parent, which may be on another thread's stack if a fork lies between. That
//! is all that a computation costs until a caller has to block. Only then do it and its ancestors
//! enter the [graph](crate::waits), each once:
//!
//! ```text
//! grandparent -> parent -> the blocked call -> the computation that has the claim
//! ```
//!
//! A cycle gives every computation on it the error, and ends the blocked calls. The computations
//! stay in the graph until they return, because other parts of them may still be blocked.

use std::fmt::Debug;
use std::sync::OnceLock;
use std::{iter, mem, ptr};

use super::reentry::key_code;
use super::taint::Taint;
use crate::diagnostic::{Diagnostic, Result};
use crate::fork::origin;
use crate::pool::context::CallId;
use crate::pool::observer::{Listeners, with_listeners};
use crate::pool::{Signal, block_for_thread};
use crate::sync::{Arc, Mutex, Relaxed};
use crate::waits::{self, Edge, Member, Node};

/// The right to compute one key.
#[derive(Default)]
pub(super) struct Claim(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Free,
    /// By the [thread](CallId::thread) with that number.
    Taken(usize, Option<Box<Contended>>),
    /// The key has its result.
    Settled,
}

struct Contended {
    node: Arc<Node>,
    blocked: Vec<Arc<Signal>>,
}

/// A key, with its claim and its table's name.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub(super) name: &'static str,
    pub(super) key: &'a (dyn Debug + Sync),
    pub(super) claim: &'a Claim,
}

impl Subject<'_> {
    /// `name(key)`.
    pub(super) fn label(self) -> String {
        key_code(self.name, || waits::label(self.name, self.key))
    }

    /// Returns whether the caller now has the claim, which it must give to a [`Frame`].
    pub(super) fn try_claim(self) -> bool {
        let mut state = self.claim.0.lock();
        let is_free = matches!(*state, State::Free);
        if is_free {
            *state = State::Taken(CallId::current().thread(), None);
        }
        is_free
    }

    /// Whether it is being computed beneath the calling code, by another task that waits for that to
    /// return. `caller` is the current computation.
    pub(super) fn is_beneath(self, caller: Option<&Frame<'_>>) -> bool {
        let here = CallId::current().thread();
        let is_here = matches!(*self.claim.0.lock(), State::Taken(thread, _) if thread == here);
        let mut is_another_task = caller.is_some_and(Frame::is_waiting);
        if !is_here && !is_another_task && !caller.is_some_and(|it| it.has_unrelated) {
            return false;
        }
        for frame in iter::successors(caller, |frame| frame.parent) {
            if ptr::eq(frame.subject.claim, self.claim) {
                return is_another_task;
            }
            is_another_task |= frame.is_unrelated;
        }
        // A fork that runs on top has the ancestors of its `join`, which may have begun earlier.
        is_here
    }

    /// The node of the computation that has the claim, if one does. Its end will set `blocked`.
    fn node(self, blocked: Option<&Arc<Signal>>) -> Option<Arc<Node>> {
        if !matches!(*self.claim.0.lock(), State::Taken(..)) {
            return None;
        }
        let label = self.label();
        let State::Taken(_, contended) = &mut *self.claim.0.lock() else {
            return None;
        };
        let contended = contended.get_or_insert_with(|| {
            let (node, blocked) = (Node::new(Computing(label)), Vec::new());
            Box::new(Contended { node, blocked })
        });
        contended.blocked.extend(blocked.cloned());
        Some(contended.node.clone())
    }

    /// Blocks until the claim has been given up. Fails if the calling code's computation has ended.
    pub(super) fn wait(self, caller: Option<&Frame<'_>>) -> Result<()> {
        self.block(caller);
        match caller {
            None => Ok(()),
            // A task on top is no part of it, but a cycle through the two must end this call.
            Some(caller) if caller.is_waiting() => caller.cycle().map_or(Ok(()), Err),
            Some(caller) => caller.check_for_cycle(),
        }
    }

    /// Blocks until the claim has been given up, or a cycle has ended `caller`.
    fn block(self, caller: Option<&Frame<'_>>) {
        let signal = Signal::new(1);
        let Some(holder) = self.node(Some(&signal)) else {
            return;
        };
        let _edges = caller.map(|caller| {
            let call: Arc<Node> = Node::new(Blocked(signal.clone()));
            let edges = [Edge::new(&call, &holder), Edge::new(caller.link(), &call)];
            edges[1].break_cycles();
            edges
        });
        block_for_thread(&signal);
    }
}

struct Computing(String);

impl Member for Computing {
    fn label(&self) -> Option<String> {
        Some(self.0.clone())
    }

    fn outlasts_cycles(&self) -> bool {
        true
    }
}

struct Blocked(Arc<Signal>);

impl Member for Blocked {
    fn label(&self) -> Option<String> {
        None
    }

    fn end_in_cycle(&self, _: &Diagnostic) {
        self.0.set();
    }
}

/// A computation that is under way. It has its key's claim until it is dropped.
pub(super) struct Frame<'a> {
    subject: Subject<'a>,
    parent: Option<&'a Frame<'a>>,
    /// The oldest ancestor.
    root: Option<&'a Frame<'a>>,
    pub(super) depth: usize,
    /// The blocking call that its thread was in when it started.
    call: CallId,
    /// Whether it is no part of its parent, but of a task that a `wait` there runs on the same stack.
    is_unrelated: bool,
    /// Whether it or an ancestor is.
    has_unrelated: bool,
    /// What it ends with, whatever its function returns.
    failure: OnceLock<Diagnostic>,
    /// Its node, and its parent's edge to that. If it is set, then so is the parent's.
    link: OnceLock<(Arc<Node>, Option<Edge>)>,
    pub(super) taint: Taint,
    /// See [`Self::family`]. Only the oldest ancestor's is used.
    family: OnceLock<u64>,
    /// Whether the key has been given its result.
    pub(super) is_settled: bool,
}

/// Gives `f` the computation that the calling code is a part of, or [runs on top of](Frame::is_waiting).
#[inline]
pub(super) fn with_current<R>(f: impl FnOnce(Option<&Frame<'_>>) -> R) -> R {
    fn shared_between_threads<T: Sync>() {}
    shared_between_threads::<Frame<'_>>();
    // SAFETY: only `Frame::enter` sets a token, which is a frame that it borrows throughout
    // `origin::with`. A token is seen only by code that this `with` is waiting for, so the frame
    // outlasts `f`. It is `Sync`, so any thread may read it. It is covariant, so shortening its
    // lifetime is sound, and `f` can neither name that lifetime nor keep the reference.
    f(unsafe { origin::current().cast::<Frame<'_>>().as_ref() })
}

impl<'a> Frame<'a> {
    #[inline]
    pub(super) fn new(subject: Subject<'a>, parent: Option<&'a Frame<'a>>) -> Self {
        let related = parent.filter(|parent| !parent.is_waiting());
        Self {
            subject,
            parent,
            call: CallId::current(),
            is_unrelated: parent.is_some() && related.is_none(),
            has_unrelated: parent.is_some() && related.is_none_or(|parent| parent.has_unrelated),
            root: related.map(|parent| parent.root.unwrap_or(parent)),
            depth: parent.map_or(1, |parent| parent.depth + 1),
            failure: OnceLock::new(),
            link: OnceLock::new(),
            taint: Taint::default(),
            family: OnceLock::new(),
            is_settled: false,
        }
    }

    /// Whether this thread has blocked inside the computation. Code that it runs meanwhile, as on a
    /// device without threads, belongs to another task.
    pub(super) fn is_waiting(&self) -> bool {
        CallId::current().is_inside(self.call)
    }

    /// Runs `f`, and all that it forks, as this computation.
    pub(super) fn enter<R>(&self, f: impl FnOnce() -> R) -> R {
        with_listeners(|outer| {
            let listeners = Listeners {
                reader: Some(&self.taint),
                ..outer
            };
            origin::with(ptr::from_ref(self).cast(), &listeners, f)
        })
    }

    /// A number that only the computations with the same oldest ancestor have, once one of them
    /// has [asked for it](Self::found_family).
    pub(super) fn family(&self) -> Option<u64> {
        self.root.unwrap_or(self).family.get().copied()
    }

    pub(super) fn found_family(&self) -> u64 {
        // ORDERING: Relaxed. It guards nothing, so the models need not explore it.
        static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        *self
            .root
            .unwrap_or(self)
            .family
            .get_or_init(|| NEXT.fetch_add(1, Relaxed))
    }

    /// Ends the computation with `error`, unless it has one.
    pub(super) fn fail(&self, error: &Diagnostic) {
        _ = self.failure.set(error.clone());
    }

    /// Ends the oldest ancestor with a passing failure, which would reach it in the end anyway. All
    /// its other parts then stop too. In a recursion that forks, they would otherwise go on
    /// starting descents of their own.
    pub(super) fn fail_all(&self, error: &Diagnostic) {
        self.root.unwrap_or(self).fail(error);
    }

    /// Fails if the calling code is a part of the computation, and that may ask for no more keys. It
    /// takes no lock.
    #[inline]
    pub(super) fn check(&self) -> Result<()> {
        let of_root = self.root.and_then(|root| root.failure.get());
        if let Some(error) = of_root.filter(|error| error.is_passing()) {
            self.fail(error);
        }
        match self.outcome() {
            Err(error) if !self.is_waiting() => Err(error),
            _ => Ok(()),
        }
    }

    #[inline]
    fn outcome(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    fn cycle(&self) -> Option<Diagnostic> {
        self.link.get()?.0.cycle()
    }

    /// Fails if the computation has ended, after asking the graph whether a cycle has ended it.
    pub(super) fn check_for_cycle(&self) -> Result<()> {
        if let Some(cycle) = self.cycle() {
            self.fail(&cycle);
        }
        self.outcome()
    }

    /// Puts the frame and its ancestors in the graph. They go oldest first, so that another part
    /// that finds one there can count on the rest. No such edge closes a cycle, since it leads to
    /// a node that does not wait yet, or doubles one that another part has made.
    fn link(&self) -> &Arc<Node> {
        let ancestry = iter::successors(Some(self), |frame| frame.parent);
        let unlinked: Vec<_> = ancestry.take_while(|it| it.link.get().is_none()).collect();
        for frame in unlinked.into_iter().rev() {
            let node = frame.subject.node(None).expect("a frame has its claim");
            let edge = frame.parent.map(|parent| Edge::new(parent.link(), &node));
            _ = frame.link.set((node, edge));
        }
        &self.link.get().expect("it has just been set").0
    }
}

impl Drop for Frame<'_> {
    fn drop(&mut self) {
        let next = match self.is_settled {
            true => State::Settled,
            false => State::Free,
        };
        let state = mem::replace(&mut *self.subject.claim.0.lock(), next);
        if let State::Taken(_, Some(contended)) = state {
            contended.blocked.iter().for_each(|signal| signal.set());
        }
    }
}
