//! Why a device could not be opened.

use std::io;

use crate::diagnostic::Diagnostic;

/// Why a [`CpuDevice`](crate::CpuDevice) could not be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceError {
    /// The builder asked for no workers.
    #[error("a device needs at least one thread; use `single_threaded` for one that has none")]
    ZeroThreads,
    /// The builder asked for more workers than a device can have.
    #[error("{requested} threads were asked for, and a device can have at most {limit}")]
    #[non_exhaustive]
    TooManyThreads {
        /// The number asked for.
        requested: usize,
        /// The most that a device can have.
        limit: usize,
    },
    /// Every device index is in use.
    #[error("255 devices are open already; drop one, or share a device through its `DeviceRef`")]
    TooManyDevices,
    /// The global device has been opened already, by `build_global` or by its first use.
    #[error("the global device exists already; call `build_global` once, before anything uses it")]
    GlobalExists,
    /// The thread name has a NUL character, which no operating system accepts.
    #[error("a thread name cannot contain a NUL character")]
    InvalidThreadName,
    /// The operating system refused to start a worker. Those already started have been stopped.
    #[error("worker thread {worker} could not start: {source}")]
    #[non_exhaustive]
    ThreadStart {
        /// The worker's index.
        worker: usize,
        /// What the operating system said.
        source: io::Error,
    },
    /// Pinning or NUMA nodes were asked for on a system other than Linux.
    #[error("threads can be pinned or kept to a NUMA node only on Linux")]
    PlacementUnsupported,
    /// The operating system did not say which CPUs or NUMA nodes there are.
    #[error("the CPUs and NUMA nodes could not be listed: {source}")]
    #[non_exhaustive]
    Topology {
        /// What went wrong.
        source: io::Error,
    },
    /// The NUMA node does not exist, or has no CPU that this process may use.
    #[error("NUMA node {node} has no CPUs that this process may use; choose from {usable:?}")]
    #[non_exhaustive]
    UnknownNumaNode {
        /// The node asked for.
        node: usize,
        /// The nodes that would do.
        usable: Vec<usize>,
    },
    /// The operating system refused to move a worker to its CPUs. All workers have been stopped.
    #[error("worker thread {worker} could not be kept to CPUs {cpus:?}: {source}")]
    #[non_exhaustive]
    Affinity {
        /// The worker's index.
        worker: usize,
        /// Where it was to run.
        cpus: Vec<usize>,
        /// What the operating system said.
        source: io::Error,
    },
    /// The thread that fetches a jobserver's tokens could not start.
    #[error("the jobserver's thread could not start: {source}")]
    #[non_exhaustive]
    Jobserver {
        /// What the operating system said.
        source: io::Error,
    },
    /// The operating system refused to start the thread that `on_stall` needs.
    #[error("the thread that looks for stalls could not start: {source}")]
    #[non_exhaustive]
    StallThread {
        /// What the operating system said.
        source: io::Error,
    },
}

impl From<DeviceError> for Diagnostic {
    #[track_caller]
    fn from(error: DeviceError) -> Self {
        Self::from_error(error)
    }
}
