//! Scopes: any number of tasks that borrow from the caller's stack.
//!
//! A scope keeps its tasks in its own queue, and posts the device a *ticket* for each. A ticket
//! runs the oldest task, if one is left. The owner runs the newest, and so helps only with its own.

use std::any::Any;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Instant;
use std::{fmt, mem};

use crate::device::DeviceRef;
use crate::diagnostic::{abort_on_unwind, discard_panic};
use crate::pool::{Mode, Signal, Urgency, Wait, forks};
use crate::probe::probe;
use crate::sync::{Arc, Mutex};
use crate::task::{Job, Runnable};

type Work<'a> = Box<dyn FnOnce() + Send + 'a>;
/// A task, and its place in the order of spawning.
type Numbered = (u64, Work<'static>);
type Queue = VecDeque<Numbered>;

#[derive(Default)]
pub(super) struct Tasks {
    queued: Queue,
    spawned: u64,
    /// Queued or running.
    pub(super) unfinished: usize,
    /// That of the task with the lowest number.
    panic: Option<(u64, Box<dyn Any + Send>)>,
    /// The sleeping owner, to be woken when a task is queued or the last one ends.
    owner: Option<Arc<Signal>>,
}

#[derive(Clone, Default)]
struct Ticket(Arc<Mutex<Tasks>>);

impl Ticket {
    /// Runs the task that `take` picks, and returns whether there was one.
    fn run_one(&self, take: impl FnOnce(&mut Queue) -> Option<Numbered>) -> bool {
        let Some((number, work)) = take(&mut self.0.lock().queued) else {
            return false;
        };
        let mut panic = catch_unwind(AssertUnwindSafe(work))
            .err()
            .map(|panic| (number, panic));

        let mut tasks = self.0.lock();
        if panic.is_some() && tasks.panic.as_ref().is_none_or(|(kept, _)| number < *kept) {
            mem::swap(&mut tasks.panic, &mut panic);
        }
        // The task has been consumed, so once this is counted nothing of it borrows the stack.
        tasks.unfinished -= 1;
        let owner = if tasks.unfinished == 0 {
            tasks.owner.take()
        } else {
            None
        };
        drop(tasks);
        if let Some(owner) = owner {
            owner.set();
        }
        if let Some((_, surplus)) = panic {
            discard_panic(surplus);
        }
        true
    }
}

impl Job for Ticket {
    fn run(self) {
        self.run_one(VecDeque::pop_front);
    }

    fn is_spent(&self) -> bool {
        self.0.lock().unfinished == 0
    }
}

/// Spawns tasks that may borrow anything that outlives `'env`. See [`DeviceRef::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    device: DeviceRef,
    tasks: Ticket,
    #[cfg(any(feature = "profile", feature = "tracing"))]
    family: Option<Box<crate::probe::Family>>,
    /// Invariant in both, so that neither can be shortened to let a task borrow too little.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl DeviceRef {
    /// Runs `f` with a [`Scope`] for spawning tasks that borrow from the caller's stack, and returns
    /// once all of them have ended.
    ///
    /// While it waits, the thread runs only this scope's tasks. From outside the pool the call moves
    /// to a worker, as [`join`](Self::join) does.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let mut words = ["one".to_owned(), "two".to_owned()];
    /// device.scope(|scope| {
    ///     for word in &mut words {
    ///         scope.spawn(|| word.make_ascii_uppercase());
    ///     }
    /// });
    /// assert_eq!(words, ["ONE", "TWO"]);
    /// # Ok::<(), asyncrt::DeviceError>(())
    /// ```
    ///
    /// # Panics
    /// If `f` or a task does, once all have ended. The panic that resumes is `f`'s, or else that of
    /// the task that was spawned first.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn scope<'env, R: Send>(
        self,
        f: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R + Send,
    ) -> R {
        probe!(let _call = crate::probe::enter_fork(self));
        self.inside(|| Scope::run(self, f))
    }
}

impl<'env> Scope<'_, 'env> {
    /// Runs a scope on the calling thread.
    pub(super) fn run<R>(
        device: DeviceRef,
        f: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
    ) -> R {
        let scope = Scope {
            device,
            tasks: Ticket::default(),
            #[cfg(any(feature = "profile", feature = "tracing"))]
            family: crate::probe::Family::of_scope(device),
            lifetimes: PhantomData,
        };
        let result = catch_unwind(AssertUnwindSafe(|| f(&scope)));
        // Unwinding from here would end borrows that running tasks still have.
        abort_on_unwind(|| scope.finish());
        let panic = scope.tasks.0.lock().panic.take();
        match (result, panic) {
            (Ok(result), None) => result,
            (Err(panic), None) => resume_unwind(panic),
            (result, Some((_, panic))) => forks::both::<R, ()>(result, Err(panic)).0,
        }
    }

    fn finish(&self) {
        while self.tasks.0.lock().unfinished > 0 {
            self.run_queued();
            self.rest(None, |tasks| {
                tasks.unfinished == 0 || !tasks.queued.is_empty()
            });
        }
        self.device.drop_spent_tasks();
    }

    pub(super) fn has_queued(&self) -> bool {
        !self.tasks.0.lock().queued.is_empty()
    }

    pub(super) fn run_queued(&self) {
        // A seeded device picks the task. Its lock is taken around ours elsewhere, so we ask first.
        let picked = |draw: Option<usize>| {
            move |queued: &mut Queue| {
                let last = queued.len().checked_sub(1)?;
                queued.swap_remove_back(draw.map_or(last, |draw| draw % (last + 1)))
            }
        };
        while self.tasks.run_one(picked(self.device.pick(1 << 30))) {}
    }

    /// Unless `needless` says so, sleeps until a task is queued, the last one ends, or `deadline`.
    pub(super) fn rest(&self, deadline: Option<Instant>, needless: fn(&Tasks) -> bool) {
        let mut tasks = self.tasks.0.lock();
        if needless(&tasks) {
            return;
        }
        let wait = Wait {
            deadline,
            ..Wait::new(self.device.id(), Signal::new(1), Mode::Fork)
        };
        tasks.owner = Some(wait.signal.clone());
        drop(tasks);
        if !self.device.spin_until(|| wait.signal.is_set()) {
            self.device
                .block(&wait)
                .expect("a wait for forks cannot fail");
        }
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Spawns a task, which ends before the scope does. It may spawn more on the same scope.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn(&'scope self, task: impl FnOnce() + Send + 'scope) {
        let work: Work<'scope> = Box::new(task);
        probe!(let work = crate::probe::Family::adopt(self.family.as_deref(), work));
        // SAFETY: only the lifetime changes. `run` neither returns nor unwinds until `unfinished` is
        // 0, and the work is counted there from now until it has been consumed. No spawn can come
        // after that: only `f` and unfinished tasks, or what they wait for, can have `&'scope self`.
        let work = unsafe { mem::transmute::<Work<'scope>, Work<'static>>(work) };
        let mut tasks = self.tasks.0.lock();
        let number = tasks.spawned;
        tasks.queued.push_back((number, work));
        tasks.spawned += 1;
        tasks.unfinished += 1;
        let owner = tasks.owner.take();
        drop(tasks);
        if let Some(owner) = owner {
            owner.set();
        }
        self.device
            .submit(Runnable::new(self.tasks.clone()), Urgency::Parallel);
    }

    /// The device that the tasks run on.
    #[must_use]
    pub fn device(&self) -> DeviceRef {
        self.device
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope")
            .field("device", &self.device)
            .finish_non_exhaustive()
    }
}
