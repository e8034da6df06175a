//! Bringing a query up to date: by finding that what it read is unchanged, or else by running it.

use super::cause;
use super::compare::same_diagnostics;
use super::db::{Db, Function, Stop, WARY, Workspace};
use super::node::{Claim, Node};
use super::scope::{Part, Run, Turn};
use super::state::State;
use super::trace::{Id, Parts, Span, Step, Trace};
use crate::diagnostic::{Diagnostic, ErrorKind, Result};
use crate::probe::probe;
use crate::task::catch;

/// The read at which a check stopped.
#[derive(Clone, Copy)]
struct Stopped {
    id: Id,
    position: usize,
}

impl Stopped {
    /// For a part that was not checked. It is the first to stop only when the check has failed for
    /// want of stack, and then the place is not used.
    const SKIPPED: Self = Self { id: 0, position: 0 };
}

impl Db<'_> {
    /// Returns the node's state once that has all of `wanted`, which is `FRESH` or `READY`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn refresh(
        &self,
        node: Node<'_>,
        function: &dyn Function,
        wanted: State,
    ) -> Result<State, Stop> {
        loop {
            self.attend()?;
            let state = node.state();
            if state.has(wanted) {
                return Ok(state);
            }
            if state.has(State::CLAIMED) {
                self.wait_for(node, |state| !state.has(wanted))?;
                continue;
            }
            self.check_depth(node)?;
            match self.try_with_stack(move || self.claim_and_settle(node, function, state))? {
                Some(Ok(state)) if state.has(State::MEMBER) => self.stop_if_in_cycle(node)?,
                // A run that has finished is not lost to a cancellation that came meanwhile.
                Some(Ok(state)) if state.has(wanted) => return Ok(state),
                Some(Ok(_)) | None => {}
                Some(Err(stop)) => return Err(self.stop(stop)),
            }
        }
    }

    #[inline]
    fn check_depth(&self, node: Node<'_>) -> Result<(), Stop> {
        #[cold]
        fn too_deep(db: &Db<'_>, node: Node<'_>) -> Stop {
            let message = format!(
                "{} is more than {} queries deep: if the recursion does end, raise `max_depth`",
                db.engine.label(node),
                db.shared().max_depth
            );
            db.stop(Stop::Failed(Diagnostic::of_kind(ErrorKind::Limit, message)))
        }
        if self.depth < self.shared().max_depth {
            Ok(())
        } else {
            Err(too_deep(self, node))
        }
    }

    /// The state in which the claim left the node, or `None` if another thread came first.
    #[inline]
    fn claim_and_settle(
        &self,
        node: Node<'_>,
        function: &dyn Function,
        seen: State,
    ) -> Option<Result<State, Stop>> {
        let claim = node.claim(seen)?;
        let run = Run {
            node,
            depth: self.depth + 1,
            outer: self.scope(),
        };
        Some(self.deeper(Some(&run), None, |db| db.settle(claim, function)))
    }

    /// Does what the claim was made for, and releases it. An unwind would leave it held, so users'
    /// code is called only under a `catch`, and a refused stack segment stops the check or the run.
    #[inline]
    fn settle(&self, claim: Claim<'_>, function: &dyn Function) -> Result<State, Stop> {
        match claim.before() {
            before if before.has(State::DIRTY) => self.run(claim, function),
            before if before.has(State::FRESH) => self.refill(claim, function),
            _ => self.check_or_run(claim, function),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn run(&self, mut claim: Claim<'_>, function: &dyn Function) -> Result<State, Stop> {
        let (node, before) = (claim.node(), claim.before());
        match function.run(self, &mut claim) {
            Ok(changed) => {
                let mut state = State::READY;
                if changed {
                    node.head().changed_at.set(self.engine.revision);
                    node.history()
                        .changed_because
                        .set(node.history().ran_because.get());
                } else {
                    state = state | before.only(State::REFILLED);
                }
                Ok(self.publish(claim, state))
            }
            Err(Stop::Cycle(_)) => Ok(self.publish_member(claim, node.history().ran_because.get())),
            Err(stop) => {
                self.release(claim, before);
                Err(stop)
            }
        }
    }

    /// Notes that the function has been called, and whether its result was stored.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn count_run(&self, node: Node<'_>, is_stored: bool, is_limited: bool) {
        self.with_workspace(|workspace| {
            workspace.tally(node).runs += 1;
            if is_stored && is_limited {
                workspace.note_use(self.engine, node);
            }
        });
        if self.shared().verify && is_stored {
            self.note_computed(node);
        }
    }

    #[cold]
    fn note_computed(&self, node: Node<'_>) {
        self.read.computed.lock().insert(node.id(), None);
    }

    /// Says whether what the function has just returned counts. Only if so is it stored.
    #[inline]
    pub(super) fn conclude(&self, error: Option<&Diagnostic>) -> Result<(), Stop> {
        let is_watched = self
            .run
            .is_some_and(|run| run.node.state().has(State::WATCHED));
        if error.is_none() && !is_watched && self.calm.get() & WARY == 0 {
            return Ok(());
        }
        self.conclude_slowly(error)
    }

    fn conclude_slowly(&self, error: Option<&Diagnostic>) -> Result<(), Stop> {
        if let Some(result) = self.watched_result()
            && let Some(cycle) = result.finish()
        {
            result.member.end_in_cycle(&cycle);
            return Err(Stop::Cycle(cycle));
        }
        if let Some(stop) = self.stopped() {
            return Err(stop);
        }
        // Such an error says nothing about the inputs, wherever it came from.
        match error.filter(|error| error.is_passing()) {
            Some(error) => Err(Stop::Failed(error.clone())),
            None => Ok(()),
        }
    }

    /// Stores the trace that has been drafted, and releases the claim.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn publish(&self, mut claim: Claim<'_>, state: State) -> State {
        let (node, engine) = (claim.node(), self.engine);
        let mut workspace = self.take_workspace();
        let Workspace {
            draft,
            changes,
            below,
            ..
        } = &mut *workspace;
        let state = state | below.only(State::REPORTS);
        let (old, new) = (claim.trace().span(), draft.span(self.start));
        (engine.readers).update(&engine.store, changes, node.id(), old, new);
        let old = claim.replace_trace(draft.finish(self.start));
        self.put_workspace(workspace);
        node.history().verified_at.set(engine.revision);
        self.release(claim, state);
        match old {
            // A report can wrap an error of the user's.
            Trace::Reported(reported) => _ = catch(|| drop(reported)),
            Trace::Long(words) => drop(words),
            Trace::Short(..) => {}
        }
        state
    }

    /// For a node whose value the cycle has settled. Whether the other members have reports is not
    /// known yet, so each is taken to have some.
    #[cold]
    fn publish_member(&self, claim: Claim<'_>, because: u32) -> State {
        let node = claim.node();
        if node.head().changed_at.get() == self.engine.revision {
            node.history().changed_because.set(because);
        }
        let refilled = claim.before().only(State::REFILLED);
        self.publish(
            claim,
            State::READY | State::MEMBER | State::REPORTS | refilled,
        )
    }

    /// Computes an evicted value again. The trace and the stamps still hold.
    #[cold]
    fn refill(&self, mut claim: Claim<'_>, function: &dyn Function) -> Result<State, Stop> {
        let (node, before) = (claim.node(), claim.before());
        let state = function
            .run(self, &mut claim)
            .map(|_| before | State::VALUE | State::REFILLED);
        if state.is_ok() {
            node.history().ran_because.set(cause::EVICTED);
        }
        self.release(claim, *state.as_ref().unwrap_or(&before));
        state.map_err(|stop| match stop {
            Stop::GaveWay => Stop::Failed(self.impure(node)),
            stop => stop,
        })
    }

    #[inline(never)]
    fn check_or_run(&self, claim: Claim<'_>, function: &dyn Function) -> Result<State, Stop> {
        let (node, before) = (claim.node(), claim.before());
        let (history, calm) = (node.history(), self.calm.get());
        let because = match self.check(claim.trace().span(), history.verified_at.get(), 0) {
            // The last thing that it read is no longer waiting for it.
            Ok(()) if before.has(State::MEMBER) => cause::CYCLE,
            Ok(()) => return Ok(self.reuse(claim)),
            Err(at) if matches!(self.stopped(), Some(Stop::Changed)) => at.id,
            Err(at) => return self.end_check(claim, at),
        };
        history.ran_because.set(because);
        self.with_workspace(|workspace| (workspace.stop, workspace.below) = (None, State::NONE));
        self.calm.set(calm);
        self.run(claim, function)
    }

    fn reuse(&self, claim: Claim<'_>) -> State {
        let node = claim.node();
        let reports = match claim.trace().reports() {
            [] => self.with_workspace(|workspace| workspace.below.only(State::REPORTS)),
            _ => State::REPORTS,
        };
        let state = claim.before().without(State::REPORTS) | State::FRESH | reports;
        node.history().verified_at.set(self.engine.revision);
        self.with_workspace(|workspace| workspace.tally(node).reuses += 1);
        self.release(claim, state);
        state
    }

    /// For a check that was stopped. Up to there, a run would have done what the last one did.
    #[cold]
    fn end_check(&self, claim: Claim<'_>, at: Stopped) -> Result<State, Stop> {
        match self.conclude(None).expect_err("the check has stopped") {
            Stop::Cycle(_) => {
                self.with_workspace(|workspace| {
                    workspace.draft.restart(self.start);
                    workspace.draft.repeat(claim.trace(), at.position);
                });
                Ok(self.publish_member(claim, cause::CYCLE))
            }
            stop => {
                let before = claim.before();
                self.release(claim, before);
                Err(stop)
            }
        }
    }

    /// Brings the reads of `span` up to date in their order, until one has changed after `since`.
    /// It lies inside `nesting` forks of its trace.
    fn check(&self, mut span: Span<'_>, since: u32, nesting: u32) -> Result<(), Stopped> {
        // Finding a fork's parts reads all of them, so deeper forks are checked as on one thread.
        const MOST_NESTED: u32 = 32;
        while let Some(step) = span.next_step(nesting < MOST_NESTED) {
            match step {
                Step::Read { id, .. } if self.is_unchanged(id, since) => {}
                Step::Read { id, position } => {
                    self.check_read(id, since)
                        .map_err(|_| Stopped { id, position })?;
                }
                Step::Parallel(parts) => self.check_parts(parts, since, nesting + 1)?,
            }
        }
        Ok(())
    }

    /// Whether that is so without any work.
    #[inline]
    fn is_unchanged(&self, id: Id, since: u32) -> bool {
        let node = self.engine.store.node(id);
        let state = node.state();
        let unchanged = state.has(State::FRESH) && node.head().changed_at.get() <= since;
        if unchanged && state.has(State::REPORTS) {
            self.with_workspace(|workspace| workspace.below = State::REPORTS);
        }
        unchanged
    }

    fn check_read(&self, id: Id, since: u32) -> Result<(), Stop> {
        if !self.scope().is_unwanted() {
            let node = self.engine.store.node(id);
            // An input that has changed makes its readers dirty, but a check need not rely on that.
            if node.is_query() {
                self.refresh(node, self.engine.function(node), State::FRESH)?;
                probe!(self.observe_read(node));
            }
            if self.is_unchanged(id, since) {
                return Ok(());
            }
        }
        Err(self.stop(Stop::Changed))
    }

    #[inline(never)]
    fn check_parts(&self, parts: Parts<'_>, since: u32, nesting: u32) -> Result<(), Stopped> {
        let open = parts.filter(|part| !part.reads().all(|id| self.is_unchanged(id, since)));
        let mut open: Vec<_> = open.map(|part| (part, Ok(()))).collect();
        self.for_each(&mut open, &|db, _, (part, outcome)| {
            *outcome = if db.is_stopped() {
                Err(Stopped::SKIPPED)
            } else {
                db.check(*part, since, nesting)
            };
        });
        open.into_iter().try_for_each(|(_, outcome)| outcome)
    }

    /// Computes a ready node again, unless this read has computed it, and fails if that differs.
    #[cold]
    pub(super) fn verify(&self, node: Node<'_>) -> Result<(), Stop> {
        let computed = &self.read.computed;
        let known = computed.lock().get(&node.id()).cloned();
        let difference = match known {
            Some(difference) => difference,
            // On its own, a member's function would find the cycle gone.
            None if node.state().only(State::MEMBER | State::CLAIMED) != State::NONE => None,
            None => {
                self.check_depth(node)?;
                computed.lock().insert(node.id(), None);
                let difference = self
                    .compute_again(node)
                    .inspect_err(|_| _ = computed.lock().remove(&node.id()));
                let difference = difference.map_err(|stop| self.stop(stop))?;
                computed.lock().insert(node.id(), difference.clone());
                difference
            }
        };
        difference.map_or(Ok(()), |error| Err(self.stop(Stop::Failed(error))))
    }

    fn compute_again(&self, node: Node<'_>) -> Result<Option<Diagnostic>, Stop> {
        // A pure function reads only fresh nodes here, and so cannot close a cycle.
        let part = Part::new(self.scope().part, self.depth + 1, Turn::Unwanted);
        let again = |db: &Db<'_>| {
            let differs = self.engine.function(node).differs(db, node);
            match db.stopped() {
                None => Ok(differs || db.has_other_reports(node)),
                Some(Stop::GaveWay) => Ok(true),
                Some(stop) => Err(stop),
            }
        };
        let differs = self.try_with_stack(|| self.deeper(self.run, Some(part), again))??;
        Ok(differs.then(|| self.impure(node)))
    }

    /// Whether this run's reports differ from those that `node` has kept.
    fn has_other_reports(&self, node: Node<'_>) -> bool {
        let same = |kept: &Trace| {
            self.with_workspace(|workspace| {
                same_diagnostics(kept.reports(), workspace.draft.reports(self.start))
            })
        };
        node.settled_trace().and_then(same) == Some(false)
    }

    fn impure(&self, node: Node<'_>) -> Diagnostic {
        Diagnostic::new(format!(
            "{} is not pure: it gave another result when it was computed again from the same \
             inputs. Make all that it depends on an input, or `invalidate` it when that changes",
            self.engine.label(node)
        ))
    }
}
