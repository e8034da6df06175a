//! One run of a graph.
//!
//! Rules:
//!
//! 1. `missing[i]` counts the edges into node `i` whose source has not finished. Each source counts
//!    its edges down once, so exactly one thread sees the last go, and that one has the node run.
//! 2. A node's thread writes its result before it counts down any edge. Nothing writes it again.
//! 3. If results need dropping, `missing[i]` is `FINISHED` just when result `i` is written.

use std::mem::{self, MaybeUninit};

use super::done::Done;
use super::graph::Graph;
use super::ranked::Ranked;
use crate::DeviceRef;
use crate::fork::cutoff::Cutoff;
use crate::fork::scope::Spawner;
use crate::pool::context;
use crate::sync::{AcqRel, Acquire, AtomicU32, Relaxed};

/// No node has this many inputs.
const FINISHED: u32 = u32::MAX;

pub(super) fn run<R: Send + Sync>(
    device: DeviceRef,
    graph: &Graph,
    ranks: Option<&[u64]>,
    node: impl Fn(usize, Done<'_, R>) -> R + Sync,
) -> Vec<R> {
    let mut results = Vec::<R>::with_capacity(graph.len());
    let mut run = Run {
        graph,
        missing: graph.input_counts().map(AtomicU32::new).collect(),
        results: results.spare_capacity_mut().as_mut_ptr(),
        ranked: ranks.map(|ranks| Ranked::new(ranks, device.parallelism())),
        cutoff: Cutoff::new(),
        node,
    };
    let shared = &run;
    device.inside(|| {
        device.scope_here(crate::fork::scope::Owner::Works, |spawner| {
            shared.start(spawner)
        })
    });
    // The results are the vector's from here on, even if dropping the closure panics.
    run.missing.clear();
    // SAFETY: the scope has returned, so no node panicked and nothing was cut off. The graph has no
    // cycle, so by rule 1 every node has run, and by rule 2 each result is written.
    unsafe { results.set_len(graph.len()) };
    drop(run);
    results
}

struct Run<'a, R, F> {
    graph: &'a Graph,
    missing: Vec<AtomicU32>,
    /// Has room for a result of each node, and outlives us.
    results: *mut MaybeUninit<R>,
    ranked: Option<Ranked<'a>>,
    cutoff: Cutoff,
    node: F,
}

// SAFETY: threads call `node`, write results that another thread drops, and read one another's.
// Rules 1 and 2 order each result's one write before its reads.
unsafe impl<R: Send + Sync, F: Sync> Sync for Run<'_, R, F> {}

impl<R: Send + Sync, F: Fn(usize, Done<'_, R>) -> R + Sync> Run<'_, R, F> {
    fn start<'env>(&'env self, spawner: &Spawner<'env>) {
        let roots = self.graph.roots();
        match &self.ranked {
            None => (roots.iter().rev()).for_each(|&root| self.launch(spawner, root)),
            Some(ranked) => {
                (roots.iter().enumerate()).for_each(|(thread, &root)| ranked.add(thread, root));
                (roots.iter()).for_each(|_| self.launch_best(spawner, ranked));
            }
        }
    }

    /// Hands over a node that rule 1 has given us.
    #[inline(never)]
    fn launch<'env>(&'env self, spawner: &Spawner<'env>, node: u32) {
        spawner.spawn(move |spawner| self.cutoff.guard(|| self.carry_on(spawner, node)));
    }

    /// Runs `node`, then the first of the nodes that it made ready, and so on, launching the others.
    /// A chain is thus one task and one loop.
    fn carry_on<'env>(&'env self, spawner: &Spawner<'env>, mut node: u32) {
        while self.cutoff.allows(0) {
            let mut next = None;
            // SAFETY: by rule 1 the node is ours to run: it is a root, or was given to `ready`.
            unsafe {
                self.run_node(node, |ready| match next {
                    None => next = Some(ready),
                    Some(_) => self.launch(spawner, ready),
                });
            }
            let Some(next) = next else { return };
            if context::let_outside_work_start() {
                return self.launch(spawner, next);
            }
            node = next;
        }
    }

    /// Spawns the task for a node that has been added to `ranked`. It may run another in its place.
    fn launch_best<'env>(&'env self, spawner: &Spawner<'env>, ranked: &'env Ranked<'_>) {
        spawner.spawn(move |spawner| {
            if !self.cutoff.allows(0) {
                return;
            }
            let (thread, mut added) = (spawner.tasks().queue_index(), 0_usize);
            let add = |ready| {
                ranked.add(thread, ready);
                added += 1;
            };
            // SAFETY: by rule 1 each node is added once, when it is ready, and so is taken once.
            (self.cutoff).guard(|| unsafe { self.run_node(ranked.take(thread), add) });
            (0..added).for_each(|_| self.launch_best(spawner, ranked));
        });
    }

    /// Runs a node, and gives `ready` each node of which it was the last input.
    ///
    /// # Safety
    /// The node is a root or was given to such a `ready`, and this is the one call for it.
    #[inline]
    unsafe fn run_node(&self, node: u32, mut ready: impl FnMut(u32)) {
        // SAFETY: by rule 1 all its inputs have finished, so by rule 2 their results are written for
        // good. The closure must accept any lifetime, so it cannot keep them.
        let done = unsafe { Done::new(self.graph.inputs(node), self.results.cast::<R>()) };
        let result = (self.node)(node as usize, done);
        // SAFETY: `inputs` has checked the index. This is the node's one run, and no reader comes
        // before we count down.
        unsafe {
            self.results
                .add(node as usize)
                .write(MaybeUninit::new(result))
        };
        if mem::needs_drop::<R>() {
            // ORDERING: Relaxed, as only `drop` reads it, after the scope has ended.
            self.missing[node as usize].store(FINISHED, Relaxed);
        }
        for &consumer in self.graph.consumers(node) {
            let missing = &self.missing[consumer as usize];
            // ORDERING: each input's decrement releases its result, and the last input acquires them
            // all, by either step. If the count is 1 it is ours, and nobody needs to see it fall.
            if missing.load(Acquire) == 1 || missing.fetch_sub(1, AcqRel) == 1 {
                ready(consumer);
            }
        }
    }
}

/// After a panic, drops the results that there are.
impl<R, F> Drop for Run<'_, R, F> {
    fn drop(&mut self) {
        for (node, missing) in self.missing.iter().enumerate() {
            // ORDERING: Relaxed, as the scope has ended.
            if missing.load(Relaxed) == FINISHED {
                // SAFETY: by rule 3 the result is written. No task is left to read it, and the
                // vector's length is still 0.
                let result = unsafe { self.results.add(node).read().assume_init() };
                drop(crate::diagnostic::Contained::new(result));
            }
        }
    }
}
