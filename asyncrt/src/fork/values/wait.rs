//! Blocking until scoped values are ready.
//!
//! The caller first runs the nodes that the values need, and no others: any other might wait for
//! something that the caller does later. For the rest it blocks as `DeviceRef::wait` does.

use std::time::Duration;

use super::inputs::Held;
use super::node::Node;
use super::store::{Store, nothing_left};
use crate::diagnostic::Result;
use crate::pool::{Mode, Signal, Wait, check_stack, context, observer};
use crate::probe::probe;
use crate::sync::{Arc, HAS_THREADS, Instant};

/// When a blocked task looks whether all the others are blocked too. It takes two such looks to
/// abandon the promises, since a thread that the scope knows nothing of may be about to keep one.
const SOON: Duration = Duration::from_millis(500);
/// The same, after a look that said no. It leaves the device the time to end a wait that is stuck.
const LATER: Duration = Duration::from_secs(2);

#[cfg_attr(feature = "profile", track_caller)]
pub(in crate::fork) fn wait<'s, H: Held<'s>>(store: &'s Store, held: H) -> Result<H::Values> {
    probe!(let addresses = |note: &mut dyn FnMut(usize)| held.visit(&mut |node| note(node.address())));
    let mut ready = true;
    held.visit(&mut |node| ready &= node.outcome().is_some());
    if !ready {
        probe!(let _waiting = crate::probe::waiting(store.tasks.device(), addresses));
        let signal = Signal::new(1);
        // SAFETY: `Held` is sealed, and each of its types gives the same nodes each time.
        let all = unsafe { store.notify(&signal, |visit| held.visit(visit)) };
        (store.wait_for(all, signal)).inspect_err(observer::met)?;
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

impl Store {
    /// Waits for `signal`, which is set when the inputs of `all` are ready.
    fn wait_for<'s>(&'s self, all: Node<'s>, signal: Arc<Signal>) -> Result<()> {
        check_stack()?;
        let device = self.tasks.device();
        self.run_inputs(all, &signal);
        if device.spin_until(|| signal.is_set()) {
            return Ok(());
        }
        let wait = Wait::new(device.id(), signal, Mode::Value);
        if !self.tasks.pause_directly() {
            return observer::unobserved(|| device.block(&wait));
        }
        self.blocking.lock().stuck += 1;
        let result = self.block_unless_stalled(all, wait);
        let mut blocking = self.blocking.lock();
        blocking.stuck -= 1;
        blocking.returned += 1;
        result
    }

    /// Runs the nodes that `all` needs, for as long as any can start.
    fn run_inputs<'s>(&'s self, all: Node<'s>, signal: &Signal) {
        if !self.tasks.may_run_here() {
            return;
        }
        let call = {
            let calls = &mut self.blocking.lock().calls;
            *calls = calls.saturating_add(1);
            *calls
        };
        let startable = startable(all, call, signal);
        if !startable.is_empty() {
            (self.tasks.device()).with_task_stack(|| self.run_needed(startable, call));
        }
    }

    /// Runs those of `nodes` that it can claim, and what they make ready that `call` needs.
    fn run_needed<'s>(&'s self, mut nodes: Vec<Node<'s>>, call: u32) {
        self.tasks.device().shuffle(&mut nodes);
        while let Some(node) = nodes.pop() {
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
                        nodes.extend(wanted.then_some(other));
                        // SAFETY: `run` gave us the node, and it is not the one that we keep.
                        unsafe { self.enqueue(other) };
                    }
                };
                // SAFETY: the node has a closure, and we have claimed it or were given it by `run`.
                unsafe { self.run(node, ready) };
                context::let_outside_work_start();
            }
        }
    }

    /// Blocks a thread that counts as `stuck`.
    fn block_unless_stalled<'s>(&'s self, all: Node<'s>, mut wait: Wait) -> Result<()> {
        let (mut last_look, mut interval) = (None, SOON);
        while !wait.signal.is_set() {
            // Without threads, a wait that has no deadline fails as soon as it is stuck.
            wait.deadline = (HAS_THREADS || interval == SOON).then(|| Instant::now() + interval);
            observer::unobserved(|| self.tasks.device().block(&wait))?;
            let mut blocking = self.blocking.lock();
            let stalled = blocking.body_returned && self.tasks.units() == blocking.stuck;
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
            self.run_inputs(all, &wait.signal);
            self.tasks.pause_directly();
            self.blocking.lock().stuck += 1;
            if !abandoned {
                return Err(nothing_left());
            }
        }
        Ok(())
    }
}

/// Marks the pending nodes that `all` needs for blocking call number `call`, and returns those that
/// are queued. It stops early once `signal` is set.
fn startable<'s>(all: Node<'s>, call: u32, signal: &Signal) -> Vec<Node<'s>> {
    let (mut startable, mut unseen) = (Vec::new(), vec![all]);
    while let Some(node) = unseen.pop().filter(|_| !signal.is_set()) {
        if node.compute().is_some() && node.is_offered() {
            startable.push(node);
        } else {
            let is_new = |input: &Node<'_>| input.outcome().is_none() && input.want(call);
            unseen.extend(node.inputs().filter(is_new));
        }
    }
    startable
}
