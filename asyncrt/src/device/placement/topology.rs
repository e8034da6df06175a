//! NUMA nodes and their CPUs.

use std::{fs, io};

use crate::device::DeviceError;
use crate::pool::context;
use crate::sync::affinity;

/// A group of CPUs that share their nearest memory, from [`numa_nodes`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NumaNode {
    id: usize,
    cpus: Vec<usize>,
}

impl NumaNode {
    /// The system's number for the node, as [`numa_node`](crate::DeviceBuilder::numa_node) takes it.
    #[must_use]
    pub fn id(&self) -> usize {
        self.id
    }

    /// Those of its CPUs that the caller may use, in ascending order. There is at least one.
    #[must_use]
    pub fn cpus(&self) -> &[usize] {
        &self.cpus
    }
}

/// The NUMA nodes that have a CPU in the calling thread's affinity mask, in ascending order. Both
/// node and CPU numbers may have gaps. Inside a task, the CPUs of the whole process count.
///
/// ```no_run
/// use asyncrt::CpuDevice;
///
/// let mut devices = Vec::new();
/// for node in asyncrt::numa_nodes()? {
///     devices.push(CpuDevice::builder().numa_node(node.id()).build()?);
/// }
/// # Ok::<(), asyncrt::DeviceError>(())
/// ```
///
/// # Errors
/// On systems other than Linux, and if the kernel does not describe its nodes in `/sys`.
pub fn numa_nodes() -> Result<Vec<NumaNode>, DeviceError> {
    let allowed = allowed_cpus()?;
    let nodes = cpu_lists().and_then(|lists| usable_nodes(&lists, &allowed));
    nodes.map_err(|source| DeviceError::Topology { source })
}

/// The CPUs to place a device on. Narrowing a thread's mask is how a program chooses them, but the
/// mask of a thread that runs tasks was chosen for another device.
pub(super) fn allowed_cpus() -> Result<Vec<usize>, DeviceError> {
    if !cfg!(target_os = "linux") {
        return Err(DeviceError::PlacementUnsupported);
    }
    let cpus = match context::running() {
        Some(_) => affinity::process_cpus(),
        None => affinity::thread_cpus(),
    };
    cpus.map_err(|source| DeviceError::Topology { source })
}

/// Each node's number and CPU list.
fn cpu_lists() -> io::Result<Vec<(usize, String)>> {
    let mut lists = Vec::new();
    for entry in fs::read_dir("/sys/devices/system/node")? {
        let entry = entry?;
        let number = |name: &str| name.strip_prefix("node")?.parse().ok();
        if let Some(id) = entry.file_name().to_str().and_then(number) {
            lists.push((id, fs::read_to_string(entry.path().join("cpulist"))?));
        }
    }
    Ok(lists)
}

/// `lists` has each node's number and its CPUs, in the kernel's notation: `0-3,8,10-11`.
pub(super) fn usable_nodes(
    lists: &[(usize, String)],
    allowed: &[usize],
) -> io::Result<Vec<NumaNode>> {
    let mut nodes = Vec::new();
    for (id, list) in lists {
        let mut cpus = Vec::new();
        for range in list.trim().split_terminator(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (Ok(first), Ok(last)) = (first.parse::<usize>(), last.parse()) else {
                let message = format!("node {id} has the CPU list {list:?}");
                return Err(io::Error::new(io::ErrorKind::InvalidData, message));
            };
            cpus.extend(allowed.iter().filter(|cpu| (first..=last).contains(cpu)));
        }
        if !cpus.is_empty() {
            nodes.push(NumaNode { id: *id, cpus });
        }
    }
    nodes.sort_by_key(NumaNode::id);
    Ok(nodes)
}

pub(super) fn cpus_of(node: usize, nodes: Vec<NumaNode>) -> Result<Vec<usize>, DeviceError> {
    let usable = nodes.iter().map(NumaNode::id).collect();
    let found = nodes.into_iter().find(|found| found.id == node);
    Ok(found
        .ok_or(DeviceError::UnknownNumaNode { node, usable })?
        .cpus)
}
