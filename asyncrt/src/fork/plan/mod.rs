//! Running a graph of borrowed work, each node after its inputs.
//!
//! | Module | Job |
//! |---|---|
//! | `graph` | the checked edges |
//! | `done` | a node's view of its inputs' results |
//! | `ranked` | the ready nodes of a plan that has costs |
//! | `run` | one run |

#[allow(unsafe_code)]
mod done;
mod graph;
mod ranked;
#[allow(unsafe_code)]
mod run;

use std::fmt;

pub use done::Done;
use graph::Graph;

use crate::probe::probe;
use crate::{DeviceRef, Result};

/// A graph that is checked once and run any number of times, also by several threads at once.
///
/// A run takes time and memory linear in the nodes and edges, and its stack does not grow with the
/// graph's depth. Unlike async values, nodes and their results may borrow from the caller.
///
/// ```
/// let device = asyncrt::CpuDevice::new()?;
/// let callees = asyncrt::Plan::new(&[vec![1, 2], vec![3], vec![3], vec![]])?;
///
/// let frames = [64, 16, 32, 8];
/// let stack = callees.run(&device, |function, callees| {
///     frames[function] + callees.copied().max().unwrap_or(0)
/// });
/// assert_eq!(stack, [104, 24, 40, 8]);
///
/// let pure = callees.run(&device, |function, mut callees| function != 2 && callees.all(|&p| p));
/// assert_eq!(pure, [false, true, false, true]);
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
#[derive(Clone)]
pub struct Plan {
    graph: Graph,
    /// For each node, the cost of the costliest path from it to the end.
    ranks: Option<Vec<u64>>,
}

impl Plan {
    /// The plan in which node `i` runs after the nodes in `inputs[i]`.
    ///
    /// # Errors
    ///
    /// - [`Failed`](crate::ErrorKind::Failed) for an input that is out of range.
    /// - [`Cycle`](crate::ErrorKind::Cycle) for a cycle, whose nodes
    ///   [`cycle_keys::<usize>`](crate::Diagnostic::cycle_keys) lists.
    /// - [`Limit`](crate::ErrorKind::Limit) for `u32::MAX` nodes or edges, or more.
    #[track_caller]
    pub fn new(inputs: &[impl AsRef<[usize]>]) -> Result<Self> {
        Ok(Self {
            graph: Graph::new(inputs)?,
            ranks: None,
        })
    }

    /// Gives each node a cost, in any unit. Of the nodes that are ready, the one with the costliest
    /// path still ahead of it then starts first, and of equals the lowest.
    ///
    /// Choosing takes a lock for each node, so this suits nodes of a microsecond or more. With more
    /// than 8 workers, each chooses among the nodes that it and seven others have made ready.
    #[must_use]
    pub fn with_costs(mut self, cost: impl Fn(usize) -> u64) -> Self {
        let mut ranks: Vec<u64> = (0..self.len()).map(cost).collect();
        for &node in self.graph.order().iter().rev() {
            let ahead = self.graph.consumers(node).iter();
            let ahead = ahead.map(|&next| ranks[next as usize]).max().unwrap_or(0);
            ranks[node as usize] = ranks[node as usize].saturating_add(ahead);
        }
        self.ranks = Some(ranks);
        self
    }

    /// The number of nodes.
    #[must_use]
    pub fn len(&self) -> usize {
        self.graph.len()
    }

    /// Whether there are no nodes.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Computes `node(i, done)` for every node, each as soon as its inputs have finished, and returns
    /// the results by index. `done` yields the results of the node's inputs, in the order listed.
    ///
    /// # Panics
    /// If a node does. No more start, the finished results are dropped, and the panic resumes here.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn run<R: Send + Sync>(
        &self,
        device: impl Into<DeviceRef>,
        node: impl Fn(usize, Done<'_, R>) -> R + Sync,
    ) -> Vec<R> {
        let device = device.into();
        probe!(let _call = crate::probe::enter_fork(device));
        run::run(device, &self.graph, self.ranks.as_deref(), node)
    }

    /// As [`run`](Self::run), for nodes that can fail. Every node whose inputs succeeded runs. Each
    /// other node gets the error of its first failed input, in the order listed.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let imports = asyncrt::Plan::new(&[vec![], vec![0], vec![]])?;
    /// let built = imports.try_run(&device, |file, _| match file {
    ///     0 => Err("syntax error".into()),
    ///     _ => Ok(file),
    /// });
    /// assert_eq!(built[1].as_ref().unwrap_err().message(), "syntax error");
    /// assert!(built[2].is_ok());
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    ///
    /// # Panics
    /// If a node does, as for `run`.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_run<R: Send + Sync>(
        &self,
        device: impl Into<DeviceRef>,
        node: impl Fn(usize, Done<'_, R>) -> Result<R> + Sync,
    ) -> Vec<Result<R>> {
        self.run(device, |index, done| node(index, done.succeeded()?))
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("nodes", &self.len())
            .finish_non_exhaustive()
    }
}

impl DeviceRef {
    /// Computes `node(i, done)` for every node of a graph, each as soon as the nodes in `inputs[i]`
    /// have finished, and returns the results by index. `done` yields the results of `inputs[i]`,
    /// in that order. It is a [`Plan`] that runs once.
    ///
    /// Unlike async values, nodes and their results may borrow from the caller. Time and memory
    /// are linear in the nodes and edges, and stack use does not grow with the depth. If a node panics, no more
    /// start, the finished results are dropped, and the panic resumes in the caller.
    ///
    /// # Errors
    ///
    /// Before any node runs: [`Failed`](crate::ErrorKind::Failed) for an input that is out of
    /// range, and [`Cycle`](crate::ErrorKind::Cycle) for a cycle, whose nodes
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
        Ok(Plan::new(inputs)?.run(self, node))
    }
}
