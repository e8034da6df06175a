//! Loops that give a result for each item.

use super::by_cost;
use crate::DeviceRef;
use crate::probe::probe;

impl DeviceRef {
    /// Applies `f` to each item in parallel, and returns the results in the items' order.
    ///
    /// If `f` panics, the other pieces stop soon, the finished results are dropped, and the panic
    /// resumes in the caller. The same goes for all the maps, and in all a result may borrow its item.
    /// For other combinations of their options, see [`parallel`](Self::parallel).
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let lengths = device.parallel_map(&["fn", "main", "()"], |token| token.len());
    /// assert_eq!(lengths, [2, 4, 2]);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn parallel_map<'a, T: Sync, R: Send>(
        self,
        items: &'a [T],
        f: impl Fn(&'a T) -> R + Sync,
    ) -> Vec<R> {
        self.parallel(items).map(f)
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
    pub fn try_parallel_map<'a, T: Sync, R: Send, E: Send>(
        self,
        items: &'a [T],
        f: impl Fn(&'a T) -> Result<R, E> + Sync,
    ) -> Result<Vec<R>, E> {
        self.parallel(items).try_map(f)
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
        self.parallel(items).try_map(f)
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
    pub fn parallel_map_init<'a, T: Sync, S, R: Send>(
        self,
        items: &'a [T],
        init: impl Fn() -> S + Sync,
        f: impl Fn(&mut S, &'a T) -> R + Sync,
    ) -> Vec<R> {
        self.parallel(items).scratch(init).map(f)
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
    pub fn try_parallel_map_by_cost<'a, T: Sync, R: Send, E: Send>(
        self,
        items: &'a [T],
        cost: impl Fn(&'a T) -> u64,
        f: impl Fn(&'a T) -> Result<R, E> + Sync,
    ) -> Result<Vec<R>, E> {
        probe!(let _call = crate::probe::enter_fork(self));
        by_cost::try_map(
            self,
            items.iter().map(cost),
            1,
            || (),
            |(), index| f(&items[index]),
        )
    }
}
