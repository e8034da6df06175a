//! The one form of loop in which all the options combine.

use std::convert::Infallible;
use std::fmt;

use super::items::LoopItems;
use super::source::Source;
use super::splitter::{self, Splitter};
use super::{by_cost, pieces};
use crate::DeviceRef;
use crate::probe::probe;
use crate::sync::Mutex;

impl DeviceRef {
    /// A loop over borrowed, mutable or owned items, or over a range, whose options combine.
    ///
    /// [`parallel_map`](Self::parallel_map) and its relatives are short for the common cases.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let lines = vec!["3 1 2".to_owned(), "9 8".to_owned()];
    /// let medians = device
    ///     .parallel(lines)
    ///     .costs(|line| line.len() as u64)
    ///     .scratch(Vec::new)
    ///     .try_map(|numbers, line: String| {
    ///         numbers.clear();
    ///         for word in line.split(' ') {
    ///             numbers.push(word.parse::<u32>()?);
    ///         }
    ///         numbers.sort_unstable();
    ///         Ok::<_, std::num::ParseIntError>(numbers[numbers.len() / 2])
    ///     });
    /// assert_eq!(medians, Ok(vec![2, 9]));
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    pub fn parallel<I: LoopItems>(self, items: I) -> Loop<I> {
        Loop {
            device: self,
            items,
            grain: 1,
            costs: None,
            scratch: (),
        }
    }
}

/// A parallel loop that has not run yet. See [`DeviceRef::parallel`].
///
/// Results come in the items' order, whatever the options. A loop that can fail gives the error of
/// the first item that fails, by index: items after that are soon skipped, and those before it all
/// run. If the body panics, the other pieces stop soon, and the panic resumes in the caller. Owned
/// items that are skipped are dropped. A loop panics before it starts if there is no memory for its
/// results.
#[must_use = "a loop runs only when it is given a body"]
pub struct Loop<I, S = ()> {
    device: DeviceRef,
    items: I,
    grain: usize,
    costs: Option<Vec<u64>>,
    scratch: S,
}

/// Marks a [`Loop`] whose body is given scratch state. See [`Loop::scratch`].
pub struct Scratch<F>(F);

impl<I: LoopItems, S> Loop<I, S> {
    /// Hands out at least `items` items at a time, or all that are left. 0 counts as 1.
    pub fn grain(mut self, items: usize) -> Self {
        self.grain = items.max(1);
        self
    }

    /// Starts the costliest items first, so that no huge one is left to run alone at the end.
    ///
    /// `cost` is called here, once for each item, and only the order of its values matters. Workers
    /// take a [`grain`](Self::grain) at a time from a shared list, which should be a microsecond's
    /// work or more.
    pub fn costs(mut self, cost: impl FnMut(&I::Element) -> u64) -> Self {
        self.costs = Some(self.items.costs(cost));
        self
    }

    /// `splitter` is for a loop without costs.
    #[cfg_attr(feature = "profile", track_caller)]
    fn run<T, R: Send, E: Send>(
        self,
        splitter: splitter::Kind,
        init: impl Fn(&S) -> T + Sync,
        step: impl Fn(&mut T, I::Item) -> Result<R, E> + Sync,
    ) -> Result<Vec<R>, E>
    where
        S: Sync,
    {
        probe!(let _call = crate::probe::enter_fork(self.device));
        let (scratch, mut store) = (&self.scratch, self.items.store());
        let (items, init) = (I::lend(&mut store), || init(scratch));
        let Some(costs) = self.costs else {
            let splitter = splitter(self.device, items.len()).at_least(self.grain);
            return pieces::try_map(splitter, items, init, move |state, _, item| {
                step(state, item)
            });
        };
        let items: Vec<_> = items.items().map(|item| Mutex::new(Some(item))).collect();
        let step = |state: &mut T, index: usize| {
            let item = items[index].lock().take();
            step(state, item.expect("a loop takes each item once"))
        };
        by_cost::try_map(self.device, costs.into_iter(), self.grain, init, step)
    }
}

impl<I: LoopItems> Loop<I> {
    /// Gives the body scratch state, such as a buffer, as its first argument.
    ///
    /// `init` runs once for each piece of the loop, and there are at most 16 pieces a worker. Which
    /// items share a state depends on the number of workers, so results should not depend on what
    /// earlier items left in it.
    pub fn scratch<T, F: Fn() -> T + Sync>(self, init: F) -> Loop<I, Scratch<F>> {
        Loop {
            device: self.device,
            items: self.items,
            grain: self.grain,
            costs: self.costs,
            scratch: Scratch(init),
        }
    }

    /// Runs `f` on each item, and returns the results.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn map<R: Send>(self, f: impl Fn(I::Item) -> R + Sync) -> Vec<R> {
        let Ok(results) = self.try_map(move |item| Ok::<R, Infallible>(f(item)));
        results
    }

    /// Runs `f` on each item, and returns the results.
    ///
    /// # Errors
    /// The error of the first item that fails, by index.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_map<R: Send, E: Send>(
        self,
        f: impl Fn(I::Item) -> Result<R, E> + Sync,
    ) -> Result<Vec<R>, E> {
        self.run(Splitter::adaptive, |()| (), move |(), item| f(item))
    }

    /// Runs `f` on each item.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn for_each(self, f: impl Fn(I::Item) + Sync) {
        self.map(f);
    }

    /// Runs `f` on each item.
    ///
    /// # Errors
    /// The error of the first item that fails, by index.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_for_each<E: Send>(
        self,
        f: impl Fn(I::Item) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        self.try_map(f).map(drop)
    }
}

impl<I: LoopItems, T, F: Fn() -> T + Sync> Loop<I, Scratch<F>> {
    /// Runs `f` on each item, with its piece's state, and returns the results.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn map<R: Send>(self, f: impl Fn(&mut T, I::Item) -> R + Sync) -> Vec<R> {
        let Ok(results) = self.try_map(move |state, item| Ok::<R, Infallible>(f(state, item)));
        results
    }

    /// Runs `f` on each item, with its piece's state, and returns the results.
    ///
    /// # Errors
    /// The error of the first item that fails, by index.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_map<R: Send, E: Send>(
        self,
        f: impl Fn(&mut T, I::Item) -> Result<R, E> + Sync,
    ) -> Result<Vec<R>, E> {
        self.run(Splitter::coarse, |Scratch(init)| init(), f)
    }

    /// Runs `f` on each item, with its piece's state.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn for_each(self, f: impl Fn(&mut T, I::Item) + Sync) {
        self.map(f);
    }

    /// Runs `f` on each item, with its piece's state.
    ///
    /// # Errors
    /// The error of the first item that fails, by index.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_for_each<E: Send>(
        self,
        f: impl Fn(&mut T, I::Item) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        self.try_map(f).map(drop)
    }
}

impl<I, S> fmt::Debug for Loop<I, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loop")
            .field("device", &self.device)
            .field("grain", &self.grain)
            .finish_non_exhaustive()
    }
}

impl<F> fmt::Debug for Scratch<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scratch").finish_non_exhaustive()
    }
}
