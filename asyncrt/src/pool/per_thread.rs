//! Scratch state for each thread.

use std::fmt;

use parking_lot::Mutex;
use thread_local::ThreadLocal;

use crate::sync::CachePadded;

/// A value for each thread that uses it, made on demand and collected at the end: a buffer to reuse,
/// a table of counts, a list of findings.
///
/// Unlike a table indexed by [`worker_index`](crate::DeviceRef::worker_index), it serves every thread
/// that can run a task: workers, spare and blocking threads, callers and a host's. A thread that has
/// ended leaves its value to the next new one, so their number stays at the most threads that were
/// ever alive at once. Threads share no lock or counter.
///
/// Which items meet in one value depends on the schedule. For the same output on every run, combine
/// the values in a way that ignores their order and grouping.
///
/// ```
/// use asyncrt::{CpuDevice, PerThread};
///
/// let device = CpuDevice::new()?;
/// let squares = PerThread::new(Vec::new);
/// device.scope(|scope| {
///     for n in 0..100_u32 {
///         let squares = &squares;
///         scope.spawn(move || squares.with(|found| found.push(n * n)));
///     }
/// });
/// let mut all: Vec<u32> = squares.take_all().concat();
/// all.sort();
/// assert_eq!(all[..4], [0, 1, 4, 9]);
/// # Ok::<(), asyncrt::DeviceError>(())
/// ```
pub struct PerThread<'a, T: Send> {
    /// Each thread's values that are not in use. Only `take_all` ever contends for a lock.
    idle: ThreadLocal<CachePadded<Mutex<Vec<Box<T>>>>>,
    init: Box<dyn Fn() -> T + Send + Sync + 'a>,
}

impl<'a, T: Send> PerThread<'a, T> {
    /// `init` makes a value, on the thread that first needs one. It may borrow for `'a`.
    pub fn new(init: impl Fn() -> T + Send + Sync + 'a) -> Self {
        Self {
            idle: ThreadLocal::new(),
            init: Box::new(init),
        }
    }

    /// Calls `f` with the calling thread's value.
    ///
    /// `f` may fork, wait and call `with` again. A call that finds the thread's value in use gets
    /// another, which is also kept and collected. If `f` panics, the value is kept as `f` left it.
    ///
    /// # Panics
    /// It may if it is called from the destructor of a thread-local, which aborts the process. To
    /// tidy up as a thread ends, use [`on_thread_stop`](crate::DeviceBuilder::on_thread_stop).
    pub fn with<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        struct Loan<'a, T>(&'a Mutex<Vec<Box<T>>>, Option<Box<T>>);
        impl<T> Drop for Loan<'_, T> {
            fn drop(&mut self) {
                self.0.lock().extend(self.1.take());
            }
        }
        let idle = self.idle.get_or_default();
        let value = idle.lock().pop();
        let mut loan = Loan(idle, value);
        f(loan.1.get_or_insert_with(|| Box::new((self.init)())))
    }

    /// Removes and returns the values, in no particular order. Later calls of `with` make new ones.
    ///
    /// A value that is inside `with` at the moment stays for the next call.
    pub fn take_all(&self) -> Vec<T> {
        let lists = self
            .idle
            .iter()
            .map(|idle| std::mem::take(&mut *idle.lock()));
        lists.flatten().map(|value| *value).collect()
    }
}

impl<'a, T: Default + Send + 'a> Default for PerThread<'a, T> {
    fn default() -> Self {
        Self::new(T::default)
    }
}

impl<T: Send> IntoIterator for PerThread<'_, T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.take_all().into_iter()
    }
}

impl<T: Send> fmt::Debug for PerThread<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PerThread").finish_non_exhaustive()
    }
}
