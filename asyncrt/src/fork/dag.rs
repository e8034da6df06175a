//! Running a graph of borrowed work, each node after its inputs.

use std::iter::FusedIterator;
use std::sync::OnceLock;
use std::{fmt, slice};

use smallvec::SmallVec;

use super::cutoff::Cutoff;
use super::graph::Graph;
use crate::sync::{AcqRel, AtomicUsize};
use crate::{DeviceRef, Result, Scope};

/// With more ready nodes than this for each worker, they run as a loop rather than a task each,
/// which would have every worker queueing at the scope's lock.
const WIDE: usize = 64;

/// Nodes whose inputs have all finished.
type Ready = SmallVec<[usize; 4]>;

impl DeviceRef {
    /// Computes `node(i, done)` for every node of a graph, each as soon as the nodes in `inputs[i]`
    /// have finished, and returns the results by index. `done` yields the results of `inputs[i]`,
    /// in that order.
    ///
    /// Unlike async values, nodes and their results may borrow from the caller. Time and memory
    /// are linear in the nodes and edges, and stack use does not grow with the depth. If a node panics, no more
    /// start, the finished results are dropped, and the panic resumes in the caller.
    ///
    /// # Errors
    ///
    /// Before any node runs: [`Failed`](crate::ErrorKind::Failed) for an input that is out of
    /// range, and [`Cycle`](crate::ErrorKind::Cycle) for a ring, whose nodes
    /// [`cycle_keys::<usize>`](crate::Diagnostic::cycle_keys) lists.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let frames = [64, 16, 32, 8];
    /// let callees = [vec![1, 2], vec![3], vec![3], vec![]];
    /// let stack = device.parallel_dag(&callees, |function, callees| {
    ///     frames[function] + callees.copied().max().unwrap_or(0)
    /// })?;
    /// assert_eq!(stack, [104, 24, 40, 8]);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[track_caller]
    pub fn parallel_dag<R: Send + Sync>(
        self,
        inputs: &[impl AsRef<[usize]> + Sync],
        node: impl Fn(usize, Done<'_, R>) -> R + Sync,
    ) -> Result<Vec<R>> {
        let graph = Graph::new(inputs)?;
        let nodes = 0..graph.len();
        let run = Run {
            missing: nodes
                .clone()
                .map(|node| AtomicUsize::new(graph.inputs(node).len()))
                .collect(),
            results: nodes.map(|_| OnceLock::new()).collect(),
            cutoff: Cutoff::new(),
            graph,
            node,
        };
        self.scope(|scope| run.launch(scope, run.graph.roots().collect()));
        let results = run.results.into_iter().map(OnceLock::into_inner);
        Ok(results
            .map(|result| result.expect("a graph with no ring runs every node"))
            .collect())
    }
}

struct Run<R, F> {
    graph: Graph,
    /// For each node, how many of its inputs have yet to finish.
    missing: Vec<AtomicUsize>,
    results: Vec<OnceLock<R>>,
    cutoff: Cutoff,
    node: F,
}

impl<R: Send + Sync, F: Fn(usize, Done<'_, R>) -> R + Sync> Run<R, F> {
    /// Hands `ready` to the scope. Nothing runs on this stack, so it does not grow with the graph.
    fn launch<'s>(&'s self, scope: &'s Scope<'s, '_>, ready: Ready) {
        let device = scope.device();
        if ready.len() > WIDE && ready.len() / WIDE > device.parallelism() {
            scope.spawn(move || {
                device.parallel_for(0..ready.len(), |at| self.carry_on(scope, ready[at]))
            });
        } else {
            for node in ready {
                scope.spawn(move || self.carry_on(scope, node));
            }
        }
    }

    /// Runs `first`, then one of the nodes that it made ready, and so on, launching the others. A
    /// chain is thus one task and one loop.
    fn carry_on<'s>(&'s self, scope: &'s Scope<'s, '_>, first: usize) {
        let mut next = Some(first);
        while let Some(node) = next.take().filter(|&node| self.cutoff.allows(node)) {
            let done = Done {
                inputs: self.graph.inputs(node).iter(),
                results: &self.results,
            };
            self.results[node].get_or_init(|| self.cutoff.guard(|| (self.node)(node, done)));

            let mut ready = Ready::new();
            for &consumer in self.graph.consumers(node) {
                // ORDERING: each input's decrement releases its result, and the last one acquires
                // all the earlier ones, so whoever runs the consumer finds every input set.
                if self.missing[consumer].fetch_sub(1, AcqRel) == 1 {
                    ready.push(consumer);
                }
            }
            crate::pool::context::let_outside_work_start();
            next = ready.pop();
            self.launch(scope, ready);
        }
    }
}

/// The results of a node's inputs, in the order in which it lists them. See
/// [`parallel_dag`](DeviceRef::parallel_dag).
pub struct Done<'a, R> {
    inputs: slice::Iter<'a, usize>,
    results: &'a [OnceLock<R>],
}

impl<'a, R> Done<'a, R> {
    fn result(&self, input: usize) -> &'a R {
        self.results[input]
            .get()
            .expect("a node runs after its inputs")
    }
}

impl<'a, R> Iterator for Done<'a, R> {
    type Item = &'a R;

    fn next(&mut self) -> Option<&'a R> {
        self.inputs.next().map(|&input| self.result(input))
    }

    fn nth(&mut self, n: usize) -> Option<&'a R> {
        self.inputs.nth(n).map(|&input| self.result(input))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.inputs.size_hint()
    }
}

impl<'a, R> DoubleEndedIterator for Done<'a, R> {
    fn next_back(&mut self) -> Option<&'a R> {
        self.inputs.next_back().map(|&input| self.result(input))
    }
}

impl<R> ExactSizeIterator for Done<'_, R> {}

impl<R> FusedIterator for Done<'_, R> {}

impl<R> Clone for Done<'_, R> {
    fn clone(&self) -> Self {
        Self {
            inputs: self.inputs.clone(),
            results: self.results,
        }
    }
}

impl<R> fmt::Debug for Done<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Done")
            .field("inputs", &self.inputs.as_slice())
            .finish_non_exhaustive()
    }
}
