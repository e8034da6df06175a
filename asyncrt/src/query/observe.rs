//! Showing runs to the profiler. Each is a task, and its node stands for the value that it completes.

use super::db::Db;
use super::node::Node;
use crate::probe::{self, Site, TaskProbe};

fn address(node: Node<'_>) -> usize {
    node.address().addr().get()
}

impl Db<'_> {
    #[cold]
    #[inline(never)]
    pub(super) fn observe_run<R>(&self, node: Node<'_>, site: Site, run: impl FnOnce() -> R) -> R {
        let device = self.shared().threads.device;
        TaskProbe::new(device, site).run(|| {
            probe::name_task(&self.engine.label(node));
            let result = run();
            probe::values::completed(device, address(node));
            result
        })
    }

    /// Draws an arrow from the node's last run, if that was recorded.
    pub(super) fn observe_read(&self, node: Node<'_>) {
        if self.read.observed {
            probe::values::consumed(self.shared().threads.device, |each| each(address(node)));
        }
    }
}
