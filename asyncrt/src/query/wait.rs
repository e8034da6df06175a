//! Waiting for a query that another run has claimed, and what the graph of waits is told.
//!
//! A run that nobody waits for, and that waits for nobody, never enters the graph. A thread that is
//! about to block enters its wait, and then each [`Scope`] that it is inside, outwards, until it
//! comes to one that is there already or to a part that is still early. That part is linked to its
//! own scope when its turn comes. So each node has at most one edge out, the wait that it would have
//! on one thread, and the cycles are the same whichever thread finds them.
//!
//! One thread would never run the parts that come after the end of a run. Here they may have started,
//! and the run's frame cannot return before they do. If one of them is blocked on a query further
//! down the same stack, that is a deadlock but no cycle of queries. Such parts are therefore linked
//! as *unwanted*, and in a cycle through one only the blocked call fails. The runs between the two
//! are cancelled, and run again when they are next asked for.

use std::any::Any;
use std::task::Waker;

use super::db::{Db, Shared, Stop};
use super::node::{Claim, Node};
use super::scope::{Link, Part, Scope, Turn};
use super::state::State;
use super::trace::Id;
use super::watched::{Watched, WatchedClaim};
use crate::diagnostic::{Diagnostic, ErrorKind};
use crate::pool::Signal;
use crate::sync::{Arc, Mutex};
use crate::waits::{self, Edge, Member};

/// The result of a claimed query. Only the threads of its database's reads search this graph, so its
/// methods are called inside a read.
struct ClaimedResult {
    shared: Arc<Shared>,
    id: Id,
    /// Whether an evicted value is being computed again. That closes a cycle only if the function is
    /// not pure, and the node's readers rely on it as it was.
    is_refill: bool,
    /// Whether a cycle's result has been stored. It is held meanwhile.
    ended: Mutex<bool>,
}

impl Member for ClaimedResult {
    fn label(&self) -> Option<String> {
        let engine = self.shared.gate.read_again();
        Some(engine.label(engine.store.node(self.id)))
    }

    fn key(&self) -> Option<Arc<dyn Any + Send + Sync>> {
        let engine = self.shared.gate.read_again();
        let node = engine.store.node(self.id);
        Some(engine.definition(node.number()).keys.key(node).share())
    }

    fn is_unwanted(&self) -> bool {
        self.is_refill
    }

    /// Called by the cycle's finder, since a later part of the run may be waiting for the result,
    /// and by the claim's holder, which may come first.
    fn end_in_cycle(&self, error: &Diagnostic) {
        let mut ended = self.ended.lock();
        if std::mem::replace(&mut *ended, true) {
            return;
        }
        let engine = self.shared.gate.read_again();
        let node = engine.store.node(self.id);
        // SAFETY: the graph has ended this result in a cycle, which it never does to a refill or
        // after the holder's `finish`. A result on a cycle has an edge out, which only its own run
        // or check adds, after setting `WATCHED`. A run that sees that bit calls `finish` before it
        // would touch the value or release. So does a check, since the cycle stops it before it can
        // reuse the node. The holder learns of the cycle there, leaves the value alone, and calls
        // this method. So it waits at the lock above until we are done, and the flag makes this the
        // only write.
        unsafe {
            node.end_in_cycle(|vacancy| {
                if engine.function(node).end_in_cycle(vacancy, error) {
                    node.head().changed_at.set(engine.revision);
                }
            });
        }
        self.shared.watched.lock().wake(|id| id == self.id);
    }
}

/// A call that is blocked.
struct Blocked(Arc<Signal>);

impl Member for Blocked {
    fn label(&self) -> Option<String> {
        None
    }

    fn can_give_way(&self) -> bool {
        true
    }

    fn end_in_cycle(&self, _: &Diagnostic) {
        self.0.set();
    }
}

/// A frame on some stack that has no result of its own: a part, or what a cycle has left of a scope.
struct Frame(std::sync::Weak<Part>);

impl Member for Frame {
    fn label(&self) -> Option<String> {
        None
    }

    fn is_unwanted(&self) -> bool {
        self.0.upgrade().is_some_and(|part| part.is_unwanted())
    }
}

impl Frame {
    fn link(part: Option<&Arc<Part>>) -> Link {
        let node = waits::Node::new(Self(part.map(Arc::downgrade).unwrap_or_default()));
        Link { node, edge: None }
    }
}

impl Watched {
    /// The entry of a node that has just been marked as `WATCHED`, if not before.
    fn claim(&mut self, shared: &Arc<Shared>, node: Node<'_>) -> &mut WatchedClaim {
        self.claims.entry(node.id()).or_insert_with(|| {
            let result: Arc<waits::Node> = waits::Node::new(ClaimedResult {
                shared: shared.clone(),
                id: node.id(),
                is_refill: node.state().has(State::FRESH),
                ended: Mutex::new(false),
            });
            let frame = Link {
                node: result.clone(),
                edge: None,
            };
            WatchedClaim { result, frame }
        })
    }

    /// Gives `f` the link of `scope`, with a node that no cycle has ended, and whether the scope
    /// that it is inside waits for it.
    fn with_link<R>(
        &mut self,
        shared: &Arc<Shared>,
        scope: Scope<'_>,
        f: impl FnOnce(&mut Link, bool) -> R,
    ) -> R {
        let part = scope.own_part();
        let mut of_part = part.map(|part| part.link.lock());
        let link = match &mut of_part {
            Some(link) => link.get_or_insert_with(|| Frame::link(part)),
            None => {
                let node = scope.run.expect("the root has no link").node;
                node.watch(|_| true);
                &mut self.claim(shared, node).frame
            }
        };
        if link.node.cycle().is_some() {
            *link = Frame::link(part);
        }
        f(link, part.is_none_or(|part| part.turn() != Turn::Early))
    }

    /// Links `scope` and those that wait for it. Returns its node, and the edge to that if it is new.
    fn enter(
        &mut self,
        shared: &Arc<Shared>,
        mut scope: Scope<'_>,
    ) -> (Arc<waits::Node>, Option<Arc<Edge>>) {
        let look = |link: &mut Link, awaited| (link.node.clone(), awaited && link.edge.is_none());
        let (innermost, mut needs_edge) = self.with_link(shared, scope, look);
        let (mut node, mut first_edge) = (innermost.clone(), None);
        while needs_edge && !scope.outer().is_root() {
            let outer = self.with_link(shared, scope.outer(), look);
            let edge = Arc::new(Edge::new(&outer.0, &node));
            first_edge.get_or_insert_with(|| edge.clone());
            self.with_link(shared, scope, |link, _| link.edge = Some(edge));
            (node, needs_edge) = outer;
            scope = scope.outer();
        }
        (innermost, first_edge)
    }
}

impl Db<'_> {
    /// Waits for as long as `node` is claimed and `pending` holds, but may return sooner.
    #[cold]
    pub(super) fn wait_for(
        &self,
        node: Node<'_>,
        pending: impl Fn(State) -> bool,
    ) -> Result<(), Stop> {
        let (shared, scope) = (self.shared(), self.scope());
        let is_over = || {
            let state = node.state();
            !state.has(State::CLAIMED) || !pending(state)
        };
        if shared.threads.device.spin_until(is_over) {
            return Ok(());
        }

        let signal = Signal::new(1);
        let mut watched = shared.watched.lock();
        // An edit says that it is waiting before it takes this lock to wake everyone.
        if shared.gate.is_wanted() || !node.watch(&pending) {
            return Ok(());
        }
        let target = watched.claim(shared, node).result.clone();
        watched.blocked.push((node.id(), signal.clone()));
        let entered = (!scope.is_root()).then(|| {
            let wait: Arc<waits::Node> = waits::Node::new(Blocked(signal.clone()));
            let (own, _) = watched.enter(shared, scope);
            (Edge::new(&own, &wait), Edge::new(&wait, &target), wait)
        });
        drop(watched);
        if let Some((_, edge, _)) = &entered {
            edge.break_cycles();
        }

        // The claim may be beneath a nested read on this stack, or wait for one that is.
        let gives_up = self.read.surroundings.is_nested && !signal.is_set();
        if !gives_up {
            let group = self.read.group;
            let _listening = group.map(|group| group.wake_on_cancel(Waker::from(signal.clone())));
            shared.threads.block(&signal);
        }
        let is_ours = |blocked: &(Id, Arc<Signal>)| Arc::ptr_eq(&blocked.1, &signal);
        (shared.watched.lock().blocked).retain(|blocked| !is_ours(blocked));
        if entered.and_then(|(_, _, wait)| wait.finish()).is_none() {
            return if gives_up {
                Err(self.stop_nested(node))
            } else {
                Ok(())
            };
        }
        self.stop_if_in_cycle(node)?;
        Err(self.stop(Stop::GaveWay))
    }

    fn stop_nested(&self, node: Node<'_>) -> Stop {
        let message = format!(
            "{} is being computed, and this read cannot wait for it, as it runs inside another \
             read's `wait` on the same thread: ask again once that read has returned",
            self.engine.label(node)
        );
        self.stop(Stop::Failed(Diagnostic::of_kind(ErrorKind::Limit, message)))
    }

    /// Called when what comes before `part`, which is inside this `Db`'s scope, has ended.
    pub(super) fn give_turn(&self, part: &Arc<Part>, turn: Turn) {
        if part.set_turn(turn) {
            let scope = Scope {
                part: Some(part),
                run: self.run,
            };
            let (_, edge) = self.shared().watched.lock().enter(self.shared(), scope);
            edge.inspect(|edge| edge.break_cycles());
        }
    }

    /// Ends the claim, leaves `state`, and wakes whoever waits for it.
    #[inline]
    pub(super) fn release(&self, claim: Claim<'_>, state: State) {
        if let Err(claim) = claim.try_release(state) {
            self.release_watched(claim, state);
        }
    }

    #[cold]
    fn release_watched(&self, claim: Claim<'_>, state: State) {
        let id = claim.node().id();
        let mut watched = self.shared().watched.lock();
        claim.release(state);
        let entry = watched.remove(id);
        drop(watched);
        // A cycle's error holds users' keys.
        _ = crate::task::catch(|| drop(entry));
    }
}
