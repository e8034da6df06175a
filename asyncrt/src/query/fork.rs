//! `map` and `join`: parts that run in parallel, and whose reads are put together in order.

use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;

use super::db::{Db, Engine, Read, Stop, WARY, Workspace};
use super::inside::Inside;
use super::scope::{Part, Run, Turn};
use super::trace::{Draft, Start};
use crate::diagnostic::{Diagnostic, ErrorKind, discard_panic};
use crate::pool::context;
use crate::probe::probe;
use crate::stack;
use crate::sync::{Arc, Mutex, Release};

/// A loop is halved until there are this many pieces for each thread. A half that another thread
/// takes is split as finely again.
const PIECES_PER_THREAD: usize = 8;

/// The stack that every query and every part can count on, and how much is added when less is left.
const STACK_NEEDED: usize = 128 << 10;
const STACK_SEGMENT: usize = 4 << 20;

impl Db<'_> {
    /// Calls `f` with enough stack for a query, or else ends the run.
    #[inline]
    pub(super) fn try_with_stack<R>(&self, f: impl FnOnce() -> R) -> Result<R, Stop> {
        stack::try_ensure(STACK_NEEDED, STACK_SEGMENT, f).map_err(|_| self.stop_for_stack())
    }

    /// For a part, which has to be called even if the run ends for want of stack. A check then goes
    /// no deeper. A function that goes on forking gets a panic before the stack runs out.
    #[inline]
    fn with_stack<R>(&self, f: impl FnOnce() -> R) -> R {
        stack::try_ensure(STACK_NEEDED, STACK_SEGMENT, f).unwrap_or_else(|f| {
            self.stop_for_stack();
            stack::ensure(STACK_NEEDED / 4, STACK_SEGMENT, f)
        })
    }

    #[cold]
    fn stop_for_stack(&self) -> Stop {
        let place = self
            .run
            .map_or_else(|| "a read".into(), |run| self.engine.label(run.node));
        let why = stack::refusal().unwrap_or("the system refused it");
        let message = format!(
            "no more stack for {place}, {} queries deep: {why}",
            self.depth
        );
        self.stop(Stop::Failed(Diagnostic::of_kind(ErrorKind::Limit, message)))
    }
}

/// What a run has done so far, in the order of one thread. Where nothing is tracked it may be missing.
type Progress = Option<Box<Workspace>>;

fn stop_of(progress: &Progress) -> Option<&Stop> {
    progress.as_ref()?.stop.as_ref()
}

/// What of a [`Db`] may go to another thread.
struct Origin<'a, 'db> {
    engine: &'db Engine,
    read: &'db Read<'db>,
    calm: usize,
    depth: usize,
    run: Option<&'db Run<'db>>,
    outer_part: Option<&'db Arc<Part>>,
    own_part: Option<&'a Arc<Part>>,
}

impl<'db> Origin<'_, 'db> {
    /// Runs one half, and gives what it did to `end` while its `Db` is still there.
    fn run<R>(
        &self,
        part: Option<Arc<Part>>,
        progress: Progress,
        half: impl FnOnce(&Db<'db>) -> R,
        end: impl FnOnce(&Db<'db>, Progress),
    ) -> thread::Result<R> {
        let _inside = Inside::join(self.read.shared.address(), &self.read.surroundings);
        let db = Db {
            engine: self.engine,
            alarm: &self.read.shared.alarm,
            read: self.read,
            calm: Cell::new(
                self.calm
                    | if stop_of(&progress).is_some() {
                        WARY
                    } else {
                        0
                    },
            ),
            depth: self.depth,
            run: self.run,
            outer_part: self.outer_part,
            own_part: part.or_else(|| self.own_part.cloned()),
            workspace: Cell::new(progress),
            start: Start::default(),
            is_half: true,
            thread: PhantomData,
        };
        let result = catch_unwind(AssertUnwindSafe(|| db.with_stack(|| half(&db))));
        end(&db, db.workspace.take());
        result
    }
}

/// Where the two halves of a fork meet.
#[derive(Default)]
struct Meeting {
    /// Left by the first half, for a second that has not started to go on from.
    progress: Option<Progress>,
    /// Left by a second half that has started early, inside a query.
    early: Option<Arc<Part>>,
}

/// Both results, or else the first panic.
fn both<A, B>(a: thread::Result<A>, b: thread::Result<B>) -> (A, B) {
    match (a, b) {
        (Ok(a), Ok(b)) => (a, b),
        (Err(panic), b) => {
            b.map(drop).unwrap_or_else(discard_panic);
            resume_unwind(panic)
        }
        (Ok(a), Err(panic)) => {
            drop(a);
            resume_unwind(panic)
        }
    }
}

impl<'db> Db<'db> {
    /// Applies `f` to each item, in parallel, and returns the results in the items' order.
    ///
    /// The answer is the one that a plain loop would give. Every item runs, also after one has
    /// failed or panicked.
    ///
    /// ```
    /// use asyncrt::query::{Database, Db};
    ///
    /// #[asyncrt::query]
    /// fn square(_: &Db, n: u64) -> asyncrt::Result<u64> {
    ///     Ok(n * n)
    /// }
    ///
    /// let device = asyncrt::CpuDevice::new()?;
    /// let squares = Database::new(&device).read(|db| db.map(&[1, 2, 3], |db, &n| square(db, n).copied()));
    /// assert_eq!(squares.into_iter().sum::<asyncrt::Result<u64>>()?, 14);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    ///
    /// # Panics
    /// If `f` does, once all items have run. The panic that resumes is that of the first such item.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn map<'a, T: Sync, R: Send>(
        &self,
        items: &'a [T],
        f: impl Fn(&Db<'db>, &'a T) -> R + Sync,
    ) -> Vec<R> {
        probe!(let _site = crate::probe::called_here(self.shared().threads.device));
        let mut results: Vec<Option<thread::Result<R>>> = items.iter().map(|_| None).collect();
        self.mark(Draft::open);
        self.for_each(&mut results, &|db, index, result| {
            db.mark(Draft::next);
            *result = Some(catch_unwind(AssertUnwindSafe(|| f(db, &items[index]))));
        });
        self.mark(Draft::close);

        let mut results = results.into_iter().flatten();
        let mut values = Vec::with_capacity(items.len());
        while let Some(result) = results.next() {
            match result {
                Ok(value) => values.push(value),
                Err(panic) => {
                    results.filter_map(Result::err).for_each(discard_panic);
                    resume_unwind(panic);
                }
            }
        }
        values
    }

    /// Runs `a` and `b` in parallel, and returns both results.
    ///
    /// The answer is the one that running `a` and then `b` would give.
    ///
    /// ```
    /// use asyncrt::query::{Database, Db};
    ///
    /// #[asyncrt::query]
    /// fn fib(db: &Db, n: u32) -> asyncrt::Result<u64> {
    ///     if n < 2 {
    ///         return Ok(n.into());
    ///     }
    ///     let (a, b) = db.join(|db| fib(db, n - 1), |db| fib(db, n - 2));
    ///     Ok(a? + b?)
    /// }
    ///
    /// let device = asyncrt::CpuDevice::new()?;
    /// assert_eq!(Database::new(&device).read(|db| fib(db, 50).copied())?, 12_586_269_025);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    ///
    /// # Panics
    /// If either does, once both have run. If both do, `a`'s panic is the one that resumes.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn join<A: Send, B: Send>(
        &self,
        a: impl FnOnce(&Db<'db>) -> A + Send,
        b: impl FnOnce(&Db<'db>) -> B + Send,
    ) -> (A, B) {
        probe!(let _site = crate::probe::called_here(self.shared().threads.device));
        let b = |db: &Db<'db>, _| {
            db.mark(Draft::next);
            b(db)
        };
        self.mark(Draft::open);
        let (a, b) = if self.may_fork() {
            self.fork(a, b)
        } else {
            let a = catch_unwind(AssertUnwindSafe(|| self.with_stack(|| a(self))));
            (
                a,
                catch_unwind(AssertUnwindSafe(|| self.with_stack(|| b(self, false)))),
            )
        };
        self.mark(Draft::close);
        both(a, b)
    }

    /// Writes to the trace, if one is being kept.
    #[inline]
    pub(super) fn mark(&self, write: impl FnOnce(&mut Draft)) {
        if self.depth > 0 && !self.is_stopped() {
            self.with_workspace(|workspace| write(&mut workspace.draft));
        }
    }

    /// A nested read cannot block, so its parts must not have to wait for one another.
    fn may_fork(&self) -> bool {
        self.shared().threads.forks() && !self.read.surroundings.is_nested && !self.is_stopped()
    }

    /// Calls `step` with each place and its index, in parallel.
    pub(super) fn for_each<S: Send>(
        &self,
        places: &mut [S],
        step: &(impl Fn(&Self, usize, &mut S) + Sync),
    ) {
        let forks = places.len() > 1 && self.may_fork();
        let grain = if forks {
            self.grain(places.len())
        } else {
            usize::MAX
        };
        self.with_stack(|| self.split(places, 0, grain, step));
    }

    fn grain(&self, len: usize) -> usize {
        len.div_ceil(
            self.shared()
                .threads
                .parallelism
                .saturating_mul(PIECES_PER_THREAD),
        )
    }

    fn split<S: Send>(
        &self,
        places: &mut [S],
        first: usize,
        grain: usize,
        step: &(impl Fn(&Self, usize, &mut S) + Sync),
    ) {
        if places.len() <= grain || self.is_stopped() {
            return (first..).zip(places).for_each(|(index, place)| {
                step(self, index, place);
                context::let_outside_work_start();
            });
        }
        let half = places.len() / 2;
        let (front, back) = places.split_at_mut(half);
        let (front, back) = self.fork(
            |db| db.split(front, first, grain, step),
            |db, early| {
                let grain = if early { db.grain(back.len()) } else { grain };
                db.split(back, first + half, grain, step);
            },
        );
        both(front, back);
    }

    /// Runs two halves. The second is told whether it started before the first had ended.
    fn fork<A: Send, B: Send>(
        &self,
        a: impl FnOnce(&Self) -> A + Send,
        b: impl FnOnce(&Self, bool) -> B + Send,
    ) -> (thread::Result<A>, thread::Result<B>) {
        let origin = Origin {
            engine: self.engine,
            read: self.read,
            calm: self.calm.get(),
            depth: self.depth,
            run: self.run,
            outer_part: self.outer_part,
            own_part: self.own_part.as_ref(),
        };
        let (so_far, meeting) = (self.workspace.take(), Mutex::new(Meeting::default()));
        let mut of_second = None;
        let results = self.shared().threads.device.join(
            || {
                origin.run(None, so_far, a, |db, progress| {
                    db.end_first_half(&meeting, progress)
                })
            },
            || {
                let mut meeting = meeting.lock();
                let progress = meeting.progress.take();
                let early = progress.is_none();
                let outer = origin.own_part.or(origin.outer_part);
                let part = (early && origin.depth > 0)
                    .then(|| Part::new(outer, origin.depth, Turn::Early));
                meeting.early.clone_from(&part);
                drop(meeting);
                let end = |_: &Self, progress| of_second = progress;
                origin.run(part, progress.unwrap_or_default(), |db| b(db, early), end)
            },
        );
        let of_first = meeting.lock().progress.take();
        self.put_together(of_first, of_second);
        results
    }

    fn end_first_half(&self, meeting: &Mutex<Meeting>, progress: Progress) {
        let turn = match stop_of(&progress) {
            None => Turn::Leading,
            Some(Stop::Cycle(_) | Stop::Changed) => Turn::Unwanted,
            Some(Stop::Failed(_) | Stop::GaveWay) => Turn::Doomed,
        };
        let mut meeting = meeting.lock();
        meeting.progress = Some(progress);
        let Some(part) = meeting.early.clone() else {
            return;
        };
        drop(meeting);
        self.give_turn(&part, turn);
        if turn == Turn::Doomed {
            self.read.doomed.fetch_add(1, Release);
            self.shared().raise_alarm();
        }
    }

    /// Makes this `Db` go on from the end of a fork. `first` is missing if `second` went on from it.
    fn put_together(&self, first: Option<Progress>, second: Progress) {
        let whole = match (first, second) {
            (Some(Some(mut first)), Some(mut second)) => {
                if first.stop.is_none() {
                    first.draft.append(&mut second.draft);
                    first.below = first.below | second.below;
                    first.stop = second.stop.take();
                }
                self.engine.return_workspace(second);
                Some(first)
            }
            (first, second) => first.flatten().or(second),
        };
        if stop_of(&whole).is_some() {
            self.calm.set(self.calm.get() | WARY);
        }
        self.workspace.set(whole);
    }
}
