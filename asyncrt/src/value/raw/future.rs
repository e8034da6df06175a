//! Nodes whose task is a future, pinned in the body.
//!
//! One word holds three flags and the number of wakers. Wakers keep the block, but not the value.
//!
//! | Flag | Meaning |
//! |---|---|
//! | `QUEUED` | a queue has the task; or, with `RUNNING`, it must be polled again |
//! | `RUNNING` | a thread has the future. It stays set once the future has ended |
//! | `VALUE` | the value has not been destroyed |
//!
//! Whoever sets `QUEUED` while neither it nor `RUNNING` was set queues the task. Whoever leaves the
//! word with no waker and no `VALUE` frees the block. A suspended future that loses its last waker
//! can never go on; it is polled once more, and its value is abandoned if that makes no new one.

use std::any::Any;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use super::cell::Cell;
use super::complete::abandoned;
use super::node::{self, NodeVTable, Shape};
use super::{AsyncValueRef, Payload};
use crate::device::DeviceRef;
use crate::diagnostic::{Result, unless_failed};
use crate::pool::{Urgency, context};
use crate::sync::{AcqRel, Acquire, AtomicUsize, Relaxed, Release};
use crate::task::{Runnable, TaskHeader, catch};

const QUEUED: usize = 1;
const RUNNING: usize = 2;
const VALUE: usize = 4;
const WAKER: usize = 8;

#[repr(C)]
struct Prefix {
    task: TaskHeader,
    /// ORDERING: a poll starts with Acquire and suspends with Release, and a wake and the value's
    /// end are AcqRel. That hands the future from one poll to the next, what a waker announces to
    /// the poll that it causes, and every use of the block to the thread that frees it.
    word: AtomicUsize,
}

/// # Safety
/// `cell` is a future's node, whose block the caller keeps alive.
#[inline(always)]
unsafe fn word<'a>(cell: Cell) -> &'a AtomicUsize {
    // SAFETY: the caller's promise.
    unsafe { &(*node::prefix::<Prefix>(cell).as_ptr()).word }
}

fn is_suspended(word: usize) -> bool {
    word & (QUEUED | RUNNING) == 0
}

/// # Safety
/// The caller has the duty to queue the task of `cell`, whose reference keeps the block alive.
#[inline(always)]
unsafe fn task_of(cell: Cell) -> (DeviceRef, Runnable) {
    // SAFETY: the caller's promise.
    unsafe {
        (
            DeviceRef::from_id(cell.header().device),
            Runnable::from_raw(node::prefix(cell)),
        )
    }
}

/// Wakes the future, gives up a waker, or both. Returns whether the block must be freed.
///
/// # Safety
/// The caller has a waker of `cell`, or is polling it.
#[inline(always)]
unsafe fn signal(cell: Cell, wake: bool, give_up: bool) -> bool {
    let next = |before: usize| {
        let after = before - usize::from(give_up) * WAKER;
        let stranded = after < WAKER && is_suspended(after);
        after | (usize::from(wake || stranded) * QUEUED)
    };
    // SAFETY: the waker keeps the block alive up to the update; after it, we go on only with the
    // duty to queue the task.
    unsafe {
        let (Ok(before) | Err(before)) =
            word(cell).fetch_update(AcqRel, Relaxed, |w| Some(next(w)));
        if is_suspended(before) && !is_suspended(next(before)) {
            let (device, task) = task_of(cell);
            device.submit(task, Urgency::Next);
        }
        give_up && next(before) < VALUE
    }
}

struct Spawned<F, R, X>(PhantomData<(F, R, X)>);

impl<F, R, X> Spawned<F, R, X>
where
    F: Future<Output = Result<R>> + Send + 'static,
    R: Payload,
    X: Payload,
{
    const VTABLE: &'static NodeVTable = &NodeVTable {
        tag: |cell| Shape::<F, R, X>::tag(cell).cast_const() as *const dyn Any,
        drops_tag: std::mem::needs_drop::<X>(),
        ..NodeVTable::new(Self::run, Self::free)
    };

    const WAKER: &'static RawWakerVTable = &RawWakerVTable::new(
        Self::clone_waker,
        Self::use_waker::<true, true>,
        Self::use_waker::<true, false>,
        Self::use_waker::<false, true>,
    );

    unsafe fn clone_waker(data: *const ()) -> RawWaker {
        // SAFETY: a waker's data is its node, which it keeps alive.
        let word = unsafe { word(Cell(NonNull::new_unchecked(data.cast_mut().cast()))) };
        // ORDERING: Relaxed, as for a value's count.
        if word.fetch_add(WAKER, Relaxed) > isize::MAX as usize {
            std::process::abort();
        }
        RawWaker::new(data, Self::WAKER)
    }

    unsafe fn use_waker<const WAKE: bool, const GIVE_UP: bool>(data: *const ()) {
        // SAFETY: as in `clone_waker`.
        unsafe {
            let cell = Cell(NonNull::new_unchecked(data.cast_mut().cast()));
            if signal(cell, WAKE, GIVE_UP) {
                Shape::<F, R, X>::free(cell);
            }
        }
    }

    unsafe fn run(task: NonNull<TaskHeader>) -> Option<Runnable> {
        // SAFETY: we are the task, so `RUNNING` is ours to set, and with it the future (rule 3). That
        // does not move before it is dropped. The waker is only lent, so it is not counted.
        unsafe {
            let cell = node::cell_of(task);
            let word = word(cell);
            if word.load(Acquire) == QUEUED | VALUE {
                // ORDERING: Relaxed. With no waker, nobody else can reach the word.
                word.store(RUNNING | VALUE, Relaxed);
            } else {
                word.fetch_xor(QUEUED | RUNNING, Acquire);
            }
            cell.header().race_check.write();
            let future = cell.body::<F>();
            let waker = ManuallyDrop::new(Waker::new(cell.0.as_ptr().cast(), Self::WAKER));
            let poll =
                catch(|| Pin::new_unchecked(&mut *future).poll(&mut Context::from_waker(&waker)));
            let result = match poll {
                Ok(Poll::Ready(result)) => result,
                Err(panic) => Err(panic),
                Ok(Poll::Pending) => {
                    let suspend = |word| (word != RUNNING | VALUE).then_some(word & !RUNNING);
                    match word.fetch_update(Release, Relaxed, suspend) {
                        Ok(before) if before & QUEUED == 0 => return None,
                        Ok(_) => {
                            // It yielded, most likely, so other work goes first.
                            let (device, task) = task_of(cell);
                            device.submit_shared(task);
                            return None;
                        }
                        Err(_) => Err(abandoned(
                            "the future is suspended, and no waker for it is left",
                        )),
                    }
                }
            };
            let dropped = catch(|| future.drop_in_place());
            node::finish(cell, || unless_failed(dropped, |()| result))
        }
    }

    unsafe fn free(cell: Cell) {
        // SAFETY: the value is being destroyed, so the tag is ours, and the block too if no waker
        // is left. With the future gone, only a waker can make another.
        unsafe {
            let tag = Shape::<F, R, X>::tag(cell).read();
            if word(cell).load(Acquire) < WAKER || word(cell).fetch_and(!VALUE, AcqRel) < WAKER {
                Shape::<F, R, X>::free(cell);
            }
            context::contain(|| drop(tag));
        }
    }
}

/// The value that `future` gives. `tag` lives as long as the value, and any handle can read it.
#[inline(always)]
pub(crate) fn spawn_future<F, R, X>(device: DeviceRef, tag: X, future: F) -> AsyncValueRef<R>
where
    F: Future<Output = Result<R>> + Send + 'static,
    R: Payload,
    X: Payload,
{
    let task = TaskHeader {
        vtable: Spawned::<F, R, X>::VTABLE.as_task(),
    };
    let prefix = Prefix {
        task,
        word: AtomicUsize::new(QUEUED | VALUE),
    };
    let (cell, value) = Shape::<F, R, X>::allocate(device, prefix);
    // SAFETY: the node is ours until its task is queued.
    let (_, task) = unsafe {
        Shape::<F, R, X>::tag(cell).write(tag);
        cell.body::<F>().write(future);
        task_of(cell)
    };
    device.submit(task, Urgency::Parallel);
    value
}
