//! What an edit does to the graph: marking what it may have changed, and freeing memory.

use std::sync::OnceLock;

use super::cause;
use super::db::Engine;
use super::node::Node;
use super::readers::Changes;
use super::state::State;
use super::store::Marks;
use super::trace::{FIRST_ID, Id};
use crate::task::catch;

/// Before revisions run out, all are made this much smaller.
const REBASE: u32 = 1 << 31;

impl Engine {
    pub(super) fn begin_revision(&mut self) {
        for workspace in self.workspaces.lock().iter_mut() {
            self.readers.take_in(&mut workspace.changes);
        }
        self.store.trim();
        if self.revision == u32::MAX {
            self.rebase();
        }
        self.revision += 1;
    }

    /// Revisions that become zero can no longer be told apart, so a suspect that old must run.
    #[cold]
    fn rebase(&mut self) {
        self.revision -= REBASE;
        let mut stale = Vec::new();
        for node in self.store.nodes() {
            let history = node.is_query().then(|| node.history());
            let stamps = history
                .into_iter()
                .flat_map(|it| [&it.verified_at, &it.asked_at]);
            for stamp in stamps.chain([&node.head().changed_at]) {
                stamp.set(stamp.get().saturating_sub(REBASE));
            }
            if history.is_some_and(|it| it.verified_at.get() == 0)
                && !node.state().has(State::FRESH)
            {
                stale.push((node.id(), node.state()));
            }
        }
        for (id, state) in stale {
            self.store.slot_mut(id).set_state(state | State::DIRTY);
        }
    }

    pub(super) fn input_changed(&mut self, input: Id) {
        let node = self.store.node(input);
        node.head().changed_at.set(self.revision);
        let mut readers = Vec::new();
        self.readers.list(node, &mut readers);
        self.make_dirty(&readers, input);
    }

    pub(super) fn invalidate(&mut self, id: Id) {
        // The disk may have changed before the value was computed again, and so an equal result
        // would not show that the readers are up to date.
        let is_refilled = self.store.node(id).state().has(State::REFILLED);
        self.make_dirty(&[id], cause::INVALIDATED);
        if is_refilled {
            _ = catch(|| self.store.slot_mut(id).drop_value());
        }
    }

    /// Marks `ids` as dirty, and all that depends on them as suspect. Whatever reads a node that is
    /// not fresh is not fresh either, so the walk stops at those.
    fn make_dirty(&mut self, ids: &[Id], because: u32) {
        let mut pending = Vec::new();
        for &id in ids {
            let node = self.store.node(id);
            if !node.state().has(State::DIRTY) {
                node.history().ran_because.set(because);
            }
            self.unsettle(id, State::DIRTY, &mut pending);
        }
        while let Some(id) = pending.pop() {
            self.unsettle(id, State::NONE, &mut pending);
        }
    }

    fn unsettle(&mut self, id: Id, phase: State, readers: &mut Vec<Id>) {
        let node = self.store.node(id);
        let state = node.state();
        if state.has(State::FRESH) {
            self.readers.list(node, readers);
        }
        self.store
            .slot_mut(id)
            .set_state(state.without(State::FRESH) | phase);
    }

    /// Drops the values that `keep_at_most` has no room for.
    pub(super) fn evict(&mut self) {
        for definition in self.definitions.iter().filter_map(OnceLock::get) {
            let Some(keep) = definition
                .function
                .and_then(|function| function.keep_at_most())
            else {
                continue;
            };
            let mut usage = definition.usage.lock();
            while let Some(id) = usage.recency.pop_beyond(keep) {
                // A member's function, run on its own, would not give the cycle's result again.
                if !self.store.node(id).state().has(State::MEMBER) {
                    _ = catch(|| self.store.slot_mut(id).drop_value());
                }
            }
        }
    }

    /// Frees all but the inputs that are set, the queries that were asked for in the last `edits`
    /// revisions, and what those read.
    pub(super) fn collect(&mut self, edits: u64) {
        let kept = self.needed(edits);
        let (mut freed, mut reads, mut changes) = (Vec::new(), Vec::new(), Changes::default());
        for node in self.store.nodes().filter(|node| node.is_query()) {
            if !kept.contains(node.id()) {
                freed.push(node.id());
            }
            for because in [&node.history().ran_because, &node.history().changed_because] {
                if because.get() >= FIRST_ID && !kept.contains(because.get()) {
                    because.set(cause::FORGOTTEN);
                }
            }
        }
        for id in freed {
            self.list_reads(id, &mut reads);
            for read in reads.drain(..).filter(|&read| kept.contains(read)) {
                self.readers.remove(&mut changes, self.store.node(read), id);
            }
        }
        self.readers.take_in(&mut changes);
        self.readers.retain(&kept);
        for definition in self.definitions.iter().filter_map(OnceLock::get) {
            definition
                .usage
                .lock()
                .recency
                .retain(|id| kept.contains(id));
        }
        self.store.sweep(&kept);
    }

    fn needed(&mut self, edits: u64) -> Marks {
        let is_root = |node: &Node<'_>| match node.is_query() {
            true => u64::from(self.revision - node.history().asked_at.get()) <= edits,
            false => node.state().has(State::VALUE),
        };
        let mut pending: Vec<Id> = self.store.nodes().filter(is_root).map(Node::id).collect();
        let mut kept = self.store.no_marks();
        while let Some(id) = pending.pop() {
            if kept.insert(id) {
                self.list_reads(id, &mut pending);
            }
        }
        kept
    }

    fn list_reads(&mut self, id: Id, out: &mut Vec<Id>) {
        if let Some(trace) = self.store.slot_mut(id).trace() {
            out.extend(trace.span().reads());
        }
    }
}
