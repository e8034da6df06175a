//! Blocking until scoped values are ready.
//!
//! The caller first runs the nodes that the values need, and no others: any other might wait for
//! something that the caller does later. For the rest it blocks as `DeviceRef::wait` does.

use std::time::Duration;

use smallvec::SmallVec;

use super::inputs::Held;
use super::node::Node;
use super::store::{Store, nothing_left};
use crate::diagnostic::Result;
use crate::pool::{Mode, Signal, Site, Wait, check_stack, context, observer};
use crate::probe::probe;
use crate::sync::{HAS_THREADS, Instant, Relaxed};

/// When a blocked task looks whether all the others are blocked too. It takes two such looks to
/// abandon the promises, since a thread that the scope knows nothing of may be about to keep one.
const SOON: Duration = Duration::from_millis(500);
/// The same, after a look that said no. It leaves the device the time to end a wait that is stuck.
const LATER: Duration = Duration::from_secs(2);
/// A blocking call looks for more nodes to run while its searches have taken at most this many
/// steps for each node and input that it has run. So they cost no more than the job.
const STEPS_PER_RUN: usize = 4;

#[cfg_attr(any(feature = "profile", debug_assertions), track_caller)]
pub(in crate::fork) fn wait<'s, H: Held<'s>>(store: &'s Store, held: H) -> Result<H::Values> {
    probe!(let addresses = |note: &mut dyn FnMut(usize)| held.visit(&mut |node| note(node.address())));
    let mut needed = Nodes::new();
    held.visit(&mut |node| {
        if node.outcome().is_none() {
            needed.push(node);
        }
    });
    if !needed.is_empty() {
        probe!(let _waiting = crate::probe::waiting(store.tasks.device(), addresses));
        (store.wait_for(needed, crate::flow::site())).inspect_err(observer::met)?;
    }
    probe!(crate::probe::values::consumed(
        store.tasks.device(),
        addresses
    ));
    let mut failed = None;
    held.visit(&mut |node| failed = failed.or_else(|| node.outcome()?.err()));
    let failed = failed.cloned().inspect(observer::met);
    failed.map_or_else(|| Ok(held.values()), Err)
}

type Nodes<'s> = SmallVec<[Node<'s>; 8]>;

impl Store {
    /// Waits until all of `needed` are ready.
    fn wait_for<'s>(&'s self, mut needed: Nodes<'s>, site: Option<Site>) -> Result<()> {
        check_stack()?;
        self.run_inputs(&mut needed);
        if needed.is_empty() {
            return Ok(());
        }
        let device = self.tasks.device();
        let signal = Signal::new(1);
        self.notify(&signal, &needed);
        if device.spin_until(|| signal.is_set()) {
            return Ok(());
        }
        let wait = Wait {
            site,
            ..Wait::new(device.id(), signal, Mode::Value)
        };
        if !self.tasks.pause_directly() {
            return observer::unobserved(|| device.block(&wait));
        }
        self.blocking.lock().stuck += 1;
        let result = self.block_unless_stalled(needed, wait);
        let mut blocking = self.blocking.lock();
        blocking.stuck -= 1;
        blocking.returned += 1;
        result
    }

    /// Runs `needed` and the nodes that those need, for as long as any can start. It leaves in
    /// `needed` those that are still pending.
    fn run_inputs<'s>(&'s self, needed: &mut Nodes<'s>) {
        let (mut searched, mut run) = (0, 0);
        while !needed.is_empty() && searched <= STEPS_PER_RUN * run && self.tasks.may_run_here() {
            let call = {
                let calls = &mut self.blocking.lock().calls;
                *calls = calls.saturating_add(1);
                *calls
            };
            // A later search finds what other threads have made ready meanwhile.
            let startable = startable(needed, call, &mut searched);
            if startable.is_empty() {
                break;
            }
            run += (self.tasks.device()).with_task_stack(|| self.run_needed(startable, call));
            needed.retain(|node| node.outcome().is_none());
        }
    }

    /// Runs those of `nodes` that it can claim, and what they make ready that `call` needs. Returns
    /// how many it ran, plus their inputs.
    fn run_needed<'s>(&'s self, mut nodes: Nodes<'s>, call: u32) -> usize {
        let mut run = 0;
        if self.tasks.device().parallelism() > 1 {
            // Thieves take the oldest tasks, so we keep out of their way by starting with the newest.
            nodes.reverse();
        }
        self.tasks.device().shuffle(&mut nodes);
        while let Some(node) = nodes.pop() {
            if let Some(following) = nodes.last() {
                following.prefetch();
            }
            let mut next = node.claim().then_some(node);
            while let Some(node) = next.take() {
                let ready = |ready: Node<'s>| {
                    let wanted = ready.is_wanted_by(call);
                    let other = if wanted {
                        next.replace(ready)
                    } else {
                        Some(ready)
                    };
                    if let Some(other) = other {
                        if wanted {
                            nodes.push(other);
                        }
                        // SAFETY: `run` gave us the node, and it is not the one that we keep.
                        unsafe { self.enqueue(other) };
                    }
                };
                // SAFETY: the node has a closure, and we have claimed it or were given it by `run`.
                unsafe { self.run(node, ready) };
                run += 1 + node.inputs().len();
                context::let_outside_work_start();
            }
        }
        run
    }

    /// Blocks a thread that counts as `stuck`.
    fn block_unless_stalled<'s>(&'s self, mut needed: Nodes<'s>, mut wait: Wait) -> Result<()> {
        let (mut last_look, mut interval) = (None, SOON);
        wait.polls = true;
        while !wait.signal.is_set() {
            // Without threads, a wait that has no deadline fails as soon as it is stuck.
            wait.deadline = (HAS_THREADS || interval == SOON).then(|| Instant::now() + interval);
            observer::unobserved(|| self.tasks.device().block(&wait))?;
            let mut blocking = self.blocking.lock();
            let stalled = self.body_returned.load(Relaxed) && self.tasks.units() == blocking.stuck;
            let look = (stalled && !wait.signal.is_set()).then_some(blocking.returned);
            interval = if stalled { SOON } else { LATER };
            if std::mem::replace(&mut last_look, look) != look || look.is_none() {
                continue;
            }
            // The others start looking afresh, and we are not stuck while we work.
            blocking.returned += 1;
            blocking.stuck -= 1;
            drop(blocking);
            let abandoned = self.abandon_promises();
            self.run_inputs(&mut needed);
            self.tasks.pause_directly();
            self.blocking.lock().stuck += 1;
            if !abandoned {
                return Err(nothing_left());
            }
        }
        Ok(())
    }
}

/// Marks `needed`, and the pending nodes that those need, for blocking call number `call`. Returns
/// those that are queued, the later inputs' first. It counts the nodes and inputs that it looks at.
fn startable<'s>(needed: &[Node<'s>], call: u32, steps: &mut usize) -> Nodes<'s> {
    let (mut startable, mut unseen) = (Nodes::new(), Nodes::new());
    let mut inputs = needed;
    loop {
        *steps += 1 + inputs.len();
        for &input in inputs {
            if input.outcome().is_none() && input.want(call) {
                unseen.push(input);
            }
        }
        inputs = match unseen.pop() {
            Some(node) if node.compute().is_some() && node.is_offered() => {
                startable.push(node);
                &[]
            }
            Some(node) => node.inputs(),
            None => return startable,
        };
    }
}
