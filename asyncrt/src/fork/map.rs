//! Loops that give a result for each item.

use std::cmp::Reverse;
use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::cutoff::Cutoff;
use super::splitter::Splitter;
use super::sweep::{map_indices, sweep};
use crate::DeviceRef;
use crate::probe::probe;

impl DeviceRef {
    /// Applies `f` to each item in parallel, and returns the results in the items' order.
    ///
    /// If `f` panics, the other pieces stop soon, the finished results are dropped, and the panic
    /// resumes in the caller. The same goes for all the maps.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let lengths = device.parallel_map(&["fn", "main", "()"], |token| token.len());
    /// assert_eq!(lengths, [2, 4, 2]);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn parallel_map<T: Sync, R: Send>(self, items: &[T], f: impl Fn(&T) -> R + Sync) -> Vec<R> {
        probe!(let _call = crate::probe::enter_fork(self));
        map_indices(self, items.len(), |index| f(&items[index]))
    }

    /// [`parallel_map`](Self::parallel_map) for an `f` that can fail.
    ///
    /// # Errors
    ///
    /// The error of the first item that fails, by index, whichever failed first in time. Items
    /// after a failure are soon skipped; those before it all run. A panic in any item that did run
    /// takes precedence.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let numbers = device.try_parallel_map(&["1", "two", "3", "four"], |&text| {
    ///     text.parse::<u32>().map_err(|_| text)
    /// });
    /// assert_eq!(numbers, Err("two"));
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_parallel_map<T: Sync, R: Send, E: Send>(
        self,
        items: &[T],
        f: impl Fn(&T) -> Result<R, E> + Sync,
    ) -> Result<Vec<R>, E> {
        probe!(let _call = crate::probe::enter_fork(self));
        let splitter = Splitter::adaptive(self, items.len());
        sweep(
            splitter,
            &mut vec![(); items.len()],
            || (),
            |(), index, ()| f(&items[index]),
        )
    }

    /// [`try_parallel_map`](Self::try_parallel_map), moving each item into `f`. Items that are
    /// skipped are dropped.
    ///
    /// # Errors
    ///
    /// The error of the first item that fails, by index.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_parallel_map_owned<T: Send, R: Send, E: Send>(
        self,
        items: Vec<T>,
        f: impl Fn(T) -> Result<R, E> + Sync,
    ) -> Result<Vec<R>, E> {
        probe!(let _call = crate::probe::enter_fork(self));
        let mut items: Vec<Option<T>> = items.into_iter().map(Some).collect();
        let splitter = Splitter::adaptive(self, items.len());
        sweep(
            splitter,
            &mut items,
            || (),
            |(), _, item| f(item.take().expect("a sweep visits each item once")),
        )
    }

    /// [`parallel_map`](Self::parallel_map) with scratch state, such as an arena or a buffer.
    ///
    /// `init` runs once for each piece of the loop, and there are at most 16 pieces a worker. Which
    /// items share a state depends on the number of workers, so results should not depend on what
    /// earlier items left in it.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let distinct = device.parallel_map_init(&["hello", "aaa"], Vec::new, |letters, word| {
    ///     letters.clear();
    ///     letters.extend(word.chars());
    ///     letters.sort_unstable();
    ///     letters.dedup();
    ///     letters.len()
    /// });
    /// assert_eq!(distinct, [4, 1]);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn parallel_map_init<T: Sync, S, R: Send>(
        self,
        items: &[T],
        init: impl Fn() -> S + Sync,
        f: impl Fn(&mut S, &T) -> R + Sync,
    ) -> Vec<R> {
        probe!(let _call = crate::probe::enter_fork(self));
        let splitter = Splitter::coarse(self, items.len());
        let step =
            |state: &mut S, index: usize, (): &mut ()| Ok::<R, Infallible>(f(state, &items[index]));
        let Ok(results) = sweep(splitter, &mut vec![(); items.len()], init, step);
        results
    }

    /// [`try_parallel_map`](Self::try_parallel_map), starting the costliest items first so that
    /// no huge one is left to run alone at the end. The result is the same.
    ///
    /// `cost` is called once for each item, on the calling thread, and only the order of its
    /// values matters. Workers take items one at a time from a shared list, so this suits items of
    /// a microsecond or more.
    ///
    /// # Errors
    ///
    /// The error of the first item that fails, by index.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let bodies: [&[u8]; 3] = [b"nop", b"a much longer body", b"ret"];
    /// let texts = device.try_parallel_map_by_cost(
    ///     &bodies,
    ///     |body| body.len() as u64,
    ///     |&body| std::str::from_utf8(body),
    /// );
    /// assert_eq!(texts, Ok(vec!["nop", "a much longer body", "ret"]));
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_parallel_map_by_cost<T: Sync, R: Send, E: Send>(
        self,
        items: &[T],
        cost: impl Fn(&T) -> u64,
        f: impl Fn(&T) -> Result<R, E> + Sync,
    ) -> Result<Vec<R>, E> {
        probe!(let _call = crate::probe::enter_fork(self));
        let mut order: Vec<_> = items
            .iter()
            .map(|item| Reverse(cost(item)))
            .zip(0..items.len())
            .collect();
        order.sort_unstable();

        let (next, cutoff) = (AtomicUsize::new(0), Cutoff::new());
        let lanes = map_indices(self, self.lanes(items.len()), |_| {
            let mut outcomes = Vec::new();
            // ORDERING: Relaxed, since the counter only deals out distinct places in `order`.
            while let Some(&(_, index)) = order.get(next.fetch_add(1, Relaxed)) {
                if cutoff.allows(index) {
                    let outcome = cutoff.guard(|| f(&items[index]));
                    outcomes.push((index, outcome.inspect_err(|_| cutoff.fail_at(index))));
                }
            }
            outcomes
        });

        // Only indices above an error are missing, and collecting stops at the first error.
        let mut outcomes: Vec<_> = items.iter().map(|_| None).collect();
        for (index, outcome) in lanes.into_iter().flatten() {
            outcomes[index] = Some(outcome);
        }
        outcomes.into_iter().flatten().collect()
    }
}
