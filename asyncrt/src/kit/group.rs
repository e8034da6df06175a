//! Tasks that are counted and cancelled together.

use std::fmt;

use super::demand::{Demand, Requester};
use super::gather;
use super::member::Members;
use super::place::{Place, Shared};
use super::run::calling_demand;
use crate::device::DeviceRef;
use crate::diagnostic::{Diagnostic, Result, unless_failed};
use crate::flow::{HandleList, Inputs, apply};
use crate::pool::{closed, observer};
use crate::probe::probe;
use crate::sync::Arc;
use crate::task::{boxed_if_large, by_size};
use crate::value::{AsyncValueRef, CountDown};

/// Tasks that can be cancelled together, waited for together, and counted. Clones are one group.
///
/// Only what is started through the group is a member: a task that a member spawns on the device
/// is not. The group forgets a member when it ends and holds no handle to its value. Dropping the
/// group cancels nothing.
///
/// ```
/// use asyncrt::{AsyncValueRef, CpuDevice, ErrorKind, TaskGroup};
///
/// let device = CpuDevice::new()?;
/// let build = TaskGroup::new(&device);
/// let source = AsyncValueRef::<String>::allocate(&device);
/// let length = build.spawn_after(source.clone(), |source| source.len());
///
/// build.cancel(); // The source never arrives.
/// device.wait(&build.drained())?;
/// assert_eq!(length.diagnostic().unwrap().kind(), ErrorKind::Cancelled);
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
#[derive(Clone)]
pub struct TaskGroup(Arc<Owner>);

/// Shared by the group's handles, and not by its members.
struct Owner {
    device: DeviceRef,
    members: Arc<Members>,
    requester: Arc<Requester>,
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.members.disown();
        self.requester.disown();
    }
}

/// How far a [`TaskGroup`] has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The members that have ended, with a result or an error, or by being cancelled.
    pub done: usize,
    /// The members that the group has ever had.
    pub total: usize,
}

impl TaskGroup {
    /// An empty group, whose members run on `device`.
    #[must_use]
    pub fn new(device: impl Into<DeviceRef>) -> Self {
        let members = Members::new();
        Self(Arc::new(Owner {
            device: device.into(),
            requester: Requester::new(members.clone()),
            members,
        }))
    }

    /// The device on which the members run.
    #[must_use]
    pub fn device(&self) -> DeviceRef {
        self.0.device
    }

    /// As [`DeviceRef::spawn`], as a member.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn<R: Send + Sync + 'static>(
        &self,
        f: impl FnOnce() -> R + Send + 'static,
    ) -> AsyncValueRef<R> {
        probe!(let _site = crate::probe::called_here(self.device()));
        boxed_if_large!(f => self.start(|| Ok(f())))
    }

    /// As [`DeviceRef::try_spawn`], as a member.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_spawn<R: Send + Sync + 'static>(
        &self,
        f: impl FnOnce() -> Result<R> + Send + 'static,
    ) -> AsyncValueRef<R> {
        probe!(let _site = crate::probe::called_here(self.device()));
        boxed_if_large!(f => self.start(f))
    }

    /// As [`DeviceRef::spawn_after`], as a member.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn_after<I, R>(
        &self,
        inputs: I,
        f: impl FnOnce(I::Values<'_>) -> R + Send + 'static,
    ) -> AsyncValueRef<R>
    where
        I: Inputs + 'static,
        R: Send + Sync + 'static,
    {
        probe!(let _site = crate::probe::called_here(self.device()));
        boxed_if_large!(f, inputs => self.after(inputs, |all| apply(all, |values| Ok(f(values)))))
    }

    /// As [`DeviceRef::try_spawn_after`], as a member.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_spawn_after<I, R>(
        &self,
        inputs: I,
        f: impl FnOnce(I::Values<'_>) -> Result<R> + Send + 'static,
    ) -> AsyncValueRef<R>
    where
        I: Inputs + 'static,
        R: Send + Sync + 'static,
    {
        probe!(let _site = crate::probe::called_here(self.device()));
        boxed_if_large!(f, inputs => self.after(inputs, |inputs| apply(inputs, f)))
    }

    /// As [`DeviceRef::spawn_after_fail_fast`], as a member. Closing the device does not see a cycle
    /// that passes through it: cancel the group.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn_after_fail_fast<I, R>(
        &self,
        inputs: I,
        f: impl FnOnce(I::Values<'_>) -> R + Send + 'static,
    ) -> AsyncValueRef<R>
    where
        I: Inputs + 'static,
        R: Send + Sync + 'static,
    {
        probe!(let _site = crate::probe::called_here(self.device()));
        boxed_if_large!(f, inputs => {
            self.join(inputs, gather::until_error, |all| apply(all, |values| Ok(f(values))))
        })
    }

    /// As [`DeviceRef::try_spawn_after_fail_fast`], as a member.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_spawn_after_fail_fast<I, R>(
        &self,
        inputs: I,
        f: impl FnOnce(I::Values<'_>) -> Result<R> + Send + 'static,
    ) -> AsyncValueRef<R>
    where
        I: Inputs + 'static,
        R: Send + Sync + 'static,
    {
        probe!(let _site = crate::probe::called_here(self.device()));
        boxed_if_large!(f, inputs => self.join(inputs, gather::until_error, |all| apply(all, f)))
    }

    /// As [`AsyncValueRef::map_owned`], as a member, and so on the group's device.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn map_owned<T: Send + Sync + 'static, U: Send + Sync + 'static>(
        &self,
        value: AsyncValueRef<T>,
        f: impl FnOnce(T) -> U + Send + 'static,
    ) -> AsyncValueRef<U> {
        probe!(let _site = crate::probe::called_here(self.device()));
        boxed_if_large!(f, value => self.after_owned(value, |payload| Ok(f(payload))))
    }

    /// As [`map_owned`](Self::map_owned), for a step that can fail.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_map_owned<T: Send + Sync + 'static, U: Send + Sync + 'static>(
        &self,
        value: AsyncValueRef<T>,
        f: impl FnOnce(T) -> Result<U> + Send + 'static,
    ) -> AsyncValueRef<U> {
        probe!(let _site = crate::probe::called_here(self.device()));
        boxed_if_large!(f, value => self.after_owned(value, f))
    }

    /// As [`DeviceRef::spawn_future`], as a member.
    ///
    /// The group can wake the future, to cancel it. So one that nothing else can wake stays
    /// suspended until the group is cancelled, its last handle is dropped, or the device closes.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn_future<R: Send + Sync + 'static>(
        &self,
        future: impl Future<Output = Result<R>> + Send + 'static,
    ) -> AsyncValueRef<R> {
        probe!(let _site = crate::probe::called_here(self.device()));
        by_size(
            future,
            (),
            |future, ()| self.start_future(future),
            |future, ()| self.start_future(Box::into_pin(future)),
        )
    }

    /// Calls off the group's work, for good.
    ///
    /// Members that have not started never do, even if their inputs never arrive, and suspended
    /// futures are dropped. Their values become [`Cancelled`](crate::ErrorKind::Cancelled) errors,
    /// as do those of members added later. A closure that is running goes on, and can stop early by
    /// asking [`is_cancelled`](Self::is_cancelled). A future goes on up to its next `.await` of a
    /// value, ready or not. Either keeps a result that it reaches. A [`Memo`](crate::Memo)
    /// computation that someone else still wants leaves the group and lives on, with the members
    /// that it has started.
    ///
    /// This does not block. The members are dropped by tasks, which [`drained`](Self::drained)
    /// waits for.
    pub fn cancel(&self) {
        closed::defer(|| {
            self.members().cancel();
            self.requester().cancel();
        });
    }

    /// Whether [`cancel`](Self::cancel) has been called. But inside a [`Memo`](crate::Memo)
    /// computation that was started in this group, it is false while someone else wants the result.
    #[must_use]
    pub fn is_cancelled(&self) -> bool {
        self.members().is_cancelled() && self.shared_caller().is_none_or(|it| it.is_cancelled())
    }

    /// A value that is ready once no member is running, suspended or yet to run. By then the
    /// members' closures and futures are dropped, and their values are ready.
    ///
    /// It also waits for members that join before then. A group that has drained and is not
    /// cancelled can be used again; call this again for the new members.
    #[must_use]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn drained(&self) -> AsyncValueRef<()> {
        self.members().drained(self.device())
    }

    /// How many members are done, and of how many. A member whose value is ready is done.
    #[must_use]
    pub fn progress(&self) -> Progress {
        let (done, total) = self.members().counts();
        Progress { done, total }
    }

    /// Wakes `waker` once `is_cancelled` holds for the caller, unless the result has been dropped by then.
    #[cfg(feature = "query")]
    pub(crate) fn wake_on_cancel(&self, waker: std::task::Waker) -> impl Drop + use<> {
        enum Listening {
            Own(Arc<Members>, Option<crate::waits::Ticket>),
            Shared(Arc<Demand>),
        }
        impl Drop for Listening {
            fn drop(&mut self) {
                match self {
                    Self::Own(members, ticket) => members.forget(*ticket),
                    Self::Shared(demand) => {
                        demand.end();
                        demand.count_down();
                    }
                }
            }
        }
        if let Some(demand) = self.shared_caller().and_then(|caller| caller.share()) {
            demand.suspend(&waker).unwrap_or_else(|_| waker.wake());
            return Listening::Shared(demand);
        }
        let ticket = self.members().listen(&waker);
        let ticket = ticket.map_err(|_| waker.wake()).ok().flatten();
        Listening::Own(self.members().clone(), ticket)
    }

    pub(super) fn members(&self) -> &Arc<Members> {
        &self.0.members
    }

    pub(super) fn requester(&self) -> &Arc<Requester> {
        &self.0.requester
    }

    /// The value of a member that came after `cancel`.
    pub(super) fn refuse<R: Send + Sync + 'static>(&self) -> AsyncValueRef<R> {
        drop(self.members().admit());
        AsyncValueRef::create_error(self.device(), Diagnostic::cancelled())
    }

    /// The demand for the calling code, if that belongs to a computation that this group started.
    #[inline]
    pub(super) fn shared_caller(&self) -> Option<Arc<Demand>> {
        calling_demand()?.filter(|it| it.was_started_in(self.requester()))
    }

    /// Adds a member. The second result must be counted down once its value is ready.
    #[inline]
    pub(super) fn admit(&self) -> (Place, Arc<dyn CountDown>) {
        // A caller that is cancelled has lost every group, this one included.
        if let Some(demand) = self.shared_caller().and_then(|caller| caller.share()) {
            demand.join_sponsor();
            return (Place::Shared(Shared(demand.clone())), demand);
        }
        self.members().count_up();
        (Place::Own(self.members().admit()), self.members().clone())
    }

    /// Adds a member, whose value `start` makes.
    fn add<R: Send + Sync + 'static>(
        &self,
        start: impl FnOnce(Place) -> AsyncValueRef<R>,
    ) -> AsyncValueRef<R> {
        if self.is_cancelled() {
            return self.refuse();
        }
        let (place, unready) = self.admit();
        let value = start(place);
        value.as_any().count_down_when_ready(unready);
        value
    }

    fn start<R: Send + Sync + 'static>(
        &self,
        f: impl FnOnce() -> Result<R> + Send + 'static,
    ) -> AsyncValueRef<R> {
        self.add(|place| self.device().try_spawn(move || place.run(f)))
    }

    fn start_future<R: Send + Sync + 'static>(
        &self,
        future: impl Future<Output = Result<R>> + Send + 'static,
    ) -> AsyncValueRef<R> {
        self.add(|place| self.device().spawn_future(place.guard(future)))
    }

    fn after_owned<T: Send + Sync + 'static, U: Send + Sync + 'static>(
        &self,
        value: AsyncValueRef<T>,
        f: impl FnOnce(T) -> Result<U> + Send + 'static,
    ) -> AsyncValueRef<U> {
        self.after(value, |value| unless_failed(value.into_payload(), f))
    }

    fn after<I: Inputs + 'static, R: Send + Sync + 'static>(
        &self,
        inputs: I,
        compute: impl FnOnce(I) -> Result<R> + Send + 'static,
    ) -> AsyncValueRef<R> {
        self.join(inputs, gather::all, compute)
    }

    /// A join cannot be withdrawn from its inputs, so this is a future that waits for them by `gather`.
    fn join<I: Inputs + 'static, R: Send + Sync + 'static, G>(
        &self,
        inputs: I,
        gather: impl FnOnce(HandleList) -> G,
        compute: impl FnOnce(I) -> Result<R> + Send + 'static,
    ) -> AsyncValueRef<R>
    where
        G: Future<Output = Result<HandleList>> + Send + 'static,
    {
        let mut handles = HandleList::new();
        let shape = inputs.split(&mut handles);
        let gathered = gather(handles);
        self.start_future(async move {
            let handles = gathered.await;
            probe!(
                handles
                    .iter()
                    .flatten()
                    .for_each(|input| input.note_consumed())
            );
            // An input may have arrived after a `cancel` that came during this poll.
            let handles = match observer::is_cancelled() {
                true => Err(Diagnostic::cancelled()),
                false => handles,
            };
            unless_failed(handles, |handles| {
                compute(I::rejoin(shape, &mut handles.into_iter()))
            })
        })
    }
}

impl fmt::Debug for TaskGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskGroup")
            .field("cancelled", &self.is_cancelled())
            .field("progress", &self.progress())
            .finish_non_exhaustive()
    }
}
