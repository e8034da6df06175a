//! Carrying `tracing` spans into tasks.

use crate::device::DeviceBuilder;

impl DeviceBuilder {
    /// Runs each task inside the `tracing` span that was current when it was made. It is off by
    /// default. A task that was made in no span runs in none, and one that a `wait` runs on its own
    /// stack is not inside the waiter's spans.
    ///
    /// That covers closures, waiters, each poll of a future, a scope's tasks, and the parts of a
    /// `join` or loop that other threads take. A task keeps its span open until it has ended. The
    /// device's threads report to the global subscriber, like any others.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::builder().propagate_spans(true).build()?;
    /// let parsed = tracing::info_span!("parse", file = "a.proto")
    ///     .in_scope(|| device.spawn(|| tracing::info!("inside `parse`, on a worker")));
    /// device.wait(&parsed)?;
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    pub fn propagate_spans(mut self, yes: bool) -> Self {
        self.probes.spans = yes;
        self
    }
}
