//! The task that polls a future, pinned in its node's state.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll};

use super::closing::Grace;
use super::waker::{Node, Prefix, Suspend};
use super::{cycles, suspended};
use crate::device::{AFTER_CLOSE, DeviceRef};
use crate::diagnostic::{Diagnostic, ErrorKind, Result, unless_failed};
use crate::pool::Urgency;
use crate::task::{Runnable, TaskHeader, catch};
use crate::value::handle::{AsyncValueRef, Payload};
use crate::value::kernel::{Cell, VTable};
use crate::value::nodes::shape::Shape;

/// Other threads reach `entry` through its list, so nobody borrows the whole.
struct State<F> {
    future: F,
    /// Set from the first pending poll on, and so is `entry`.
    listed: Option<Listed>,
    entry: MaybeUninit<suspended::Entry>,
}

/// It is kept small, since a small state shares its value's memory for as long as that lives.
struct Listed {
    list: suspended::List,
    grace: Option<Box<Grace>>,
}

struct Spawned<F, R>(PhantomData<(F, R)>);

impl<F: Future<Output = Result<R>> + Send + 'static, R: Payload> Spawned<F, R> {
    const VTABLE: &'static VTable = &VTable::of_node(Self::run, |cell| {
        // SAFETY: the kernel calls this as it destroys the value, and the last waker once more if it
        // outlives that. Only one of the two calls is told to free the memory.
        unsafe {
            if Node(cell).release_value() {
                Shape::<State<F>, R>::free(cell);
            }
        }
    });

    /// # Safety
    /// `task` is the prefix of a node of this type, which has just been taken from its queue.
    unsafe fn run(task: NonNull<TaskHeader>) -> Option<Runnable> {
        // SAFETY: we are the task, and `start` gives us `RUNNING`, and with it the state, until we
        // suspend. The future does not move before it is dropped, once, below. The entry leaves its
        // list before the state is freed.
        unsafe {
            let cell = Cell::of_prefix(task);
            let node = Node(cell);
            let go_on = node.start();
            cell.header().race_check.write();
            let state = Shape::<State<F>, R>::state(cell);
            let future = &raw mut (*state).future;
            let listed = &raw mut (*state).listed;
            let entry = NonNull::new_unchecked(&raw mut (*state).entry).cast();
            let waker = node.lend_waker();
            let poll = || Pin::new_unchecked(&mut *future).poll(&mut Context::from_waker(&waker));
            let result = match go_on.then(|| catch(poll)) {
                Some(Ok(Poll::Ready(result))) => result,
                Some(Ok(Poll::Pending)) => Err(suspend(node, listed, entry)?),
                Some(Err(panic)) => Err(panic),
                None => Err(unwakeable()),
            };
            if let Some(listed) = listed.read() {
                suspended::remove(entry, listed.list);
            }
            let dropped = catch(|| future.drop_in_place());
            Shape::<State<F>, R>::free_state(cell);
            Shape::<State<F>, R>::finish(cell, || unless_failed(dropped, |()| result))
        }
    }
}

#[cold]
fn unwakeable() -> Diagnostic {
    let why = "the device closed while the future waited for a cycle of futures, or for nothing";
    Diagnostic::of_kind(ErrorKind::Cancelled, why)
}

/// Suspends a future whose poll was pending, or else returns the error that it must end with.
///
/// # Safety
/// The caller has `RUNNING`, and the pointers are to its state's fields. Without an error, it does
/// not use the node again. With one, it removes the entry.
#[inline]
unsafe fn suspend(
    node: Node,
    listed: *mut Option<Listed>,
    entry: NonNull<suspended::Entry>,
) -> Option<Diagnostic> {
    // SAFETY: the state is ours until `Node::suspend`, and its entry stays where it is until the
    // task removes it. `Woken` leaves us the duty to queue the task.
    unsafe {
        let device = DeviceRef::from_id(node.0.header().device);
        let Listed { grace, .. } = (*listed).get_or_insert_with(|| {
            AFTER_CLOSE.get_or_init(|| cycles::cancel_unwakeable);
            Listed {
                list: suspended::insert(entry, node),
                grace: None,
            }
        });
        if !device.is_open()
            && let Some(overdue) = grace.get_or_insert_default().spend(device, node.is_woken())
        {
            return Some(overdue);
        }
        match node.suspend() {
            Suspend::Waiting => None,
            Suspend::Woken => {
                // It yielded, most likely, so other work goes first.
                device.submit_shared(node.task().1);
                None
            }
            Suspend::Stranded => {
                let why = "the future is suspended, and no waker for it is left";
                Some(Diagnostic::of_kind(ErrorKind::Abandoned, why))
            }
        }
    }
}

/// The value that `future` gives.
#[inline]
pub(crate) fn spawn_future<F, R>(device: DeviceRef, future: F) -> AsyncValueRef<R>
where
    F: Future<Output = Result<R>> + Send + 'static,
    R: Payload,
{
    // SAFETY: the prefix starts with the table's `task_header`. The node is ours until its task is
    // queued, which is our duty, as its word starts `QUEUED`.
    let ((_, task), value) = unsafe {
        let prefix = Prefix::new(Spawned::<F, R>::VTABLE);
        let (cell, value) = Shape::<State<F>, R>::allocate(device, prefix);
        let state = Shape::<State<F>, R>::state(cell);
        (&raw mut (*state).future).write(future);
        (&raw mut (*state).listed).write(None);
        (Node(cell).task(), value)
    };
    device.submit(task, Urgency::Parallel);
    value
}
