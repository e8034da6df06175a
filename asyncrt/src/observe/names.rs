//! Giving tasks and values better labels than their call sites.

use std::fmt::Display;

use crate::probe;
use crate::value::AsyncValueRef;

/// Names the task that is running on this thread, in profiles and stall reports.
///
/// It is for tasks that have no value to be [`named`](AsyncValueRef::named), such as waiters and a
/// scope's tasks. A half of a `join` or a piece of a loop is a task of its own only if another
/// thread took it. Unless the task is being observed, this does nothing and `name` is not formatted.
///
/// ```
/// let device = asyncrt::CpuDevice::new()?;
/// device.scope(|scope| {
///     for file in ["a.proto", "b.proto"] {
///         scope.spawn(move || asyncrt::name_task(format_args!("check {file}")));
///     }
/// });
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
#[inline]
pub fn name_task(name: impl Display) {
    probe::name_task(&name);
}

impl<T> AsyncValueRef<T> {
    /// Names the task that computes this value in profiles, and the value in stall reports. Unless
    /// the device is being observed, this does nothing and `name` is not formatted.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let recorder = device.record();
    /// device.wait(&device.spawn(|| 6 * 7).named("multiply"))?;
    /// assert_eq!(recorder.finish().report().critical_path()[0].label, "multiply");
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[inline]
    pub fn named(self, name: impl Display) -> Self {
        probe::values::named(self.device(), self.as_any().address(), || name.to_string());
        self
    }
}
