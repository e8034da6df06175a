//! [`Scope`], whose tasks and values may borrow the scope itself.

use std::fmt;
use std::marker::PhantomData;

use super::scope::{Owner, SpawnOrder, Spawner};
use super::values::{self, Held, Hold, ScopedInputs, ScopedPromise, ScopedValue, Store};
use crate::device::DeviceRef;
use crate::diagnostic::Result;
use crate::probe::probe;

/// A closure of more bytes than this is boxed at once, so that no call copies it on the stack.
const LARGE: usize = 1024;

/// Spawns tasks and computes values that may borrow anything that outlives `'env`. See
/// [`DeviceRef::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    spawner: &'scope Spawner<'env>,
    store: &'scope Store,
    /// Invariant, so that it cannot be shortened to let a task borrow too little.
    scope: PhantomData<&'scope mut &'scope ()>,
}

impl<'env> Scope<'_, 'env> {
    /// Runs a scope on the calling thread, which is running as `device`.
    pub(super) fn run<R>(
        device: DeviceRef,
        f: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
    ) -> R {
        struct Body<'a>(&'a Store);
        impl Drop for Body<'_> {
            fn drop(&mut self) {
                self.0.note_body_returned();
            }
        }
        // SAFETY: only `f` is given the spawner, and the store's `finish` then calls that of the
        // tasks. Nothing in between unwinds.
        let spawner = unsafe { Spawner::open(device, SpawnOrder::Lifo, Owner::Works) };
        let tasks = spawner.tasks();
        // SAFETY: only `f` is given the store, and we call `finish` next. Nothing in between unwinds.
        let store = unsafe { Store::new(tasks.arc()) };
        let scope = Scope {
            spawner: &spawner,
            store: &store,
            scope: PhantomData,
        };
        let result = tasks.run_body(|| {
            let _body = Body(&store);
            f(&scope)
        });
        let block = &mut |wait| values::block_for_arrivals(&store, wait);
        // SAFETY: `f` had to accept any `'scope`, so its result does not borrow the store, and nor
        // does anything but the scope's own tasks and closures.
        unsafe { store.finish(|| tasks.finish(block)) };
        spawner.close(result)
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Spawns a task, which ends before the scope does. It may spawn more on the same scope.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn(&'scope self, task: impl FnOnce() + Send + 'scope) {
        // SAFETY: the task borrows for `'scope`, which lasts until `run` has seen the scope finish.
        // It cannot finish before the task has run: only the body and unfinished tasks, or what they
        // wait for, can have `&'scope self`, so the scope is busy, and the push keeps it so.
        let job = unsafe {
            match is_large(&task) {
                true => self.spawner.job(Box::new(task)),
                false => self.spawner.job(task),
            }
        };
        self.spawner.tasks().push(job);
    }

    /// The device that the tasks run on.
    #[must_use]
    pub fn device(&self) -> DeviceRef {
        self.spawner.device()
    }
}

/// # Values
///
/// A scope's values are like [`AsyncValueRef`](crate::AsyncValueRef)s whose closures and payloads may
/// borrow. The scope owns the payloads, and drops them when it ends. A payload must outlive the
/// scope, so none can point at another. A closure's panic makes its value a
/// [`Panicked`](crate::ErrorKind::Panicked) error, and does not resume.
///
/// Once the body has returned and nothing more can run or arrive, what is still pending, such as a
/// forgotten promise or a cycle, becomes [`Abandoned`](crate::ErrorKind::Abandoned).
impl<'scope, 'env> Scope<'scope, 'env> {
    /// Runs `f` as a task, and returns the value that it will give.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let source = String::from("let x = y");
    /// let names = device.scope(|s| {
    ///     let words = s.compute(|| source.split(' ').collect::<Vec<_>>());
    ///     let names = s.compute_after(words, |words| [words[1], words[3]]);
    ///     s.wait(names).copied()
    /// })?;
    /// assert_eq!(names, ["x", "y"]);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn compute<R: Send + Sync + 'env>(
        &'scope self,
        f: impl FnOnce() -> R + Send + 'scope,
    ) -> ScopedValue<'scope, R> {
        self.try_compute_after((), |()| Ok(f()))
    }

    /// As [`compute`](Self::compute), for a task that can fail.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_compute<R: Send + Sync + 'env>(
        &'scope self,
        f: impl FnOnce() -> Result<R> + Send + 'scope,
    ) -> ScopedValue<'scope, R> {
        self.try_compute_after((), |()| f())
    }

    /// Runs `f` as a task once all of `inputs` are ready, and returns the value that it will give.
    /// If any input failed, `f` is skipped and the result is the first error by position.
    ///
    /// The scope does not end, and abandons no promise, before an ordinary value among the inputs is
    /// ready. If that value may itself need a forgotten promise of the scope, give it a
    /// [time limit](DeviceRef::with_timeout): the scope cannot tell it from one that is only slow.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn compute_after<I: ScopedInputs<'scope>, R: Send + Sync + 'env>(
        &'scope self,
        inputs: I,
        f: impl FnOnce(I::Values) -> R + Send + 'scope,
    ) -> ScopedValue<'scope, R> {
        self.try_compute_after(inputs, |inputs| Ok(f(inputs)))
    }

    /// As [`compute_after`](Self::compute_after), for a task that can fail.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_compute_after<I: ScopedInputs<'scope>, R: Send + Sync + 'env>(
        &'scope self,
        inputs: I,
        f: impl FnOnce(I::Values) -> Result<R> + Send + 'scope,
    ) -> ScopedValue<'scope, R> {
        match is_large(&f) {
            true => self.add_node(Hold::hold(inputs, self.store), Box::new(f)),
            false => self.add_node(Hold::hold(inputs, self.store), f),
        }
    }

    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    fn add_node<H: Held<'scope>, R: Send + Sync + 'env>(
        &'scope self,
        held: H,
        f: impl FnOnce(H::Values) -> Result<R> + Send + 'scope,
    ) -> ScopedValue<'scope, R> {
        probe!(if let Some(family) = self.spawner.family() {
            let mut task = family.member();
            held.visit(&mut |input| task.needs(input.address()));
            let work = |held: H, address| {
                task.gives(address, std::any::type_name::<R>());
                move || task.run(|| f(held.values()))
            };
            // SAFETY: `R` outlives `'env`, which outlives the scope.
            return unsafe { self.store.compute_after(held, work) };
        });
        // SAFETY: `R` outlives `'env`, which outlives the scope.
        unsafe { (self.store).compute_after(held, |held, _| move || f(held.values())) }
    }

    /// A pending value, and the right to complete it.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let length = device.scope(|s| {
    ///     let (promise, name) = s.promise::<&str>();
    ///     let length = s.compute_after(name, |name| name.len());
    ///     s.spawn(|| promise.emplace("main"));
    ///     s.wait(length).copied()
    /// })?;
    /// assert_eq!(length, 4);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[track_caller]
    pub fn promise<T: Send + Sync + 'env>(
        &'scope self,
    ) -> (ScopedPromise<'scope, T>, ScopedValue<'scope, T>) {
        // SAFETY: `T` outlives `'env`, which outlives the scope.
        let (promise, value) = unsafe { self.store.new_promise() };
        probe!(if let Some(family) = self.spawner.family() {
            family.promises(value.address(), std::any::type_name::<T>());
        });
        (promise, value)
    }

    /// Blocks until all of `inputs` are ready, and returns their payloads.
    ///
    /// The thread runs those of the scope's closures that the inputs need, and nothing else. For the
    /// rest it blocks as [`DeviceRef::wait`] does, so a spare thread may take its place.
    ///
    /// # Errors
    /// - The first error among the inputs, by position.
    /// - [`Abandoned`](crate::ErrorKind::Abandoned), once the body has returned and every task that
    ///   is left has been blocked here for a second or two. A call in the body itself, or inside a `join`
    ///   or a loop, is not ended so: it waits for a forgotten promise for ever.
    /// - Those of [`DeviceRef::wait`] that leave the inputs pending.
    #[cfg_attr(any(feature = "profile", debug_assertions), track_caller)]
    pub fn wait<I: ScopedInputs<'scope>>(&'scope self, inputs: I) -> Result<I::Values> {
        values::wait(self.store, Hold::hold(inputs, self.store))
    }
}

#[inline]
fn is_large<F>(_: &F) -> bool {
    size_of::<F>() > LARGE
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope")
            .field("device", &self.device())
            .finish_non_exhaustive()
    }
}
