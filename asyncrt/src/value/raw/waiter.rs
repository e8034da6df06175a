//! Waiters that are closures, and waiters that signal a blocked thread.

use std::alloc::Layout;
use std::ptr::NonNull;

use super::cell::{Cell, InlineSpace, InlineWaiter};
use super::link::{DirectVTable, Link, Waiter};
use super::state::Word;
use super::{AnyAsyncValueRef, Handle};
use crate::device::DeviceRef;
use crate::pool::{Signal, Urgency};
use crate::sync::Arc;
use crate::task::{Runnable, TaskHeader, TaskVTable, slab};

/// Runs a closure from a `Waiter<Space>`.
///
/// # Safety
/// `task` is such a waiter, holds an `F`, and was given a reference that suits an `H`.
unsafe fn run<H: Handle, F: FnOnce(H), Space>(task: NonNull<TaskHeader>) -> Option<Runnable> {
    // SAFETY: the caller's promise. Freeing first means that a panic leaks nothing.
    let (closure, value) = unsafe {
        let value = H::adopt(Link::value_of(task));
        let closure = (&raw const (*task.cast::<Waiter<Space>>().as_ptr()).closure)
            .cast::<F>()
            .read();
        slab::free(task.cast(), Layout::new::<Waiter<Space>>());
        (closure, value)
    };
    closure(value);
    None
}

/// Runs `waiter` as a task once the value is ready, with a new handle to it.
#[inline(always)]
pub(crate) fn then<H: Handle, F: FnOnce(H) + Send + 'static>(value: &H, waiter: F) {
    // SAFETY: we have a reference, to a value that suits an `H`.
    unsafe { add::<H, F>(value.any().cell(), false, waiter) }
}

/// As `then`, but gives up the handle meanwhile.
#[inline(always)]
pub(crate) fn then_owned<H: Handle, F: FnOnce(H) + Send + 'static>(value: H, waiter: F) {
    // SAFETY: as in `then`, and the reference is ours to give up.
    unsafe { add::<H, F>(value.into_cell(), true, waiter) }
}

/// # Safety
/// The caller has a reference to `cell`, which suits an `H`, and owns it if `give_up`.
#[inline(always)]
unsafe fn add<H: Handle, F: FnOnce(H) + Send + 'static>(cell: Cell, give_up: bool, closure: F) {
    let fits =
        size_of::<F>() <= size_of::<InlineSpace>() && align_of::<F>() <= align_of::<InlineSpace>();
    // SAFETY: rule 1.
    let header = unsafe { cell.header() };
    if fits && header.state.load() == Word::EMPTY && header.state.try_lock(Word::EMPTY) {
        header.race_check.write();
        let slot = cell.body::<InlineWaiter>();
        // SAFETY: rule 3. A value that starts `EMPTY` has room for the inline waiter, and it fits.
        unsafe {
            (&raw mut (*slot).vtable).write(const { &TaskVTable::new(run::<H, F, InlineSpace>) });
            (&raw mut (*slot).closure).cast::<F>().write(closure);
            match give_up {
                true => cell.unlock_giving_up(Word::INLINE),
                false => header.state.store(Word::INLINE),
            }
        }
        return;
    }
    let waiter = slab::allocate(Layout::new::<Waiter<F>>()).cast();
    let link = Link::task(const { &TaskVTable::new(run::<H, F, F>) });
    // SAFETY: the block is fresh, and stays until its task runs. The rest is the caller's promise.
    unsafe {
        waiter.write(Waiter { link, closure });
        attach_task(cell, give_up, waiter.cast());
    }
}

/// Puts a task link on a value's list, or queues it if the value is ready.
///
/// # Safety
/// The caller has a reference to `cell`, owns it if `give_up`, and owns `link`, a task link.
#[inline(always)]
pub(super) unsafe fn attach_task(cell: Cell, give_up: bool, link: NonNull<Link>) {
    #[inline(never)]
    unsafe fn queue_now(cell: Cell, give_up: bool, link: NonNull<Link>) {
        // SAFETY: the task gets the caller's reference, or a new one.
        unsafe {
            let header = cell.header();
            if !give_up {
                header.count.add(1);
            }
            DeviceRef::from_id(header.device)
                .submit(Link::into_task(link, cell), Urgency::Parallel);
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        if !(if give_up {
            cell.attach_giving_up(link)
        } else {
            cell.attach(link)
        }) {
            queue_now(cell, give_up, link);
        }
    }
}

/// Something that counts values as they become ready.
pub(crate) trait CountDown: Send + Sync + 'static {
    /// Called by the completer, so it must not unwind.
    fn count_down(&self);
}

impl CountDown for Signal {
    fn count_down(&self) {
        Signal::count_down(self);
    }
}

type Notifier = Waiter<Arc<dyn CountDown>>;

/// # Safety
/// `link` is a `Notifier`, which the caller owns.
unsafe fn notify(link: NonNull<Link>) {
    // SAFETY: the caller's promise.
    let notifier = unsafe { link.cast::<Notifier>().read() };
    // SAFETY: its contents have moved out.
    unsafe { slab::free(link.cast(), Layout::new::<Notifier>()) };
    notifier.closure.count_down();
}

static NOTIFY: DirectVTable = DirectVTable {
    claim: |_| false,
    fire: |link, _| {
        // SAFETY: only a `Notifier` has this vtable, and rule 5 gives it to us.
        unsafe { notify(link) };
        None
    },
};

impl AnyAsyncValueRef {
    /// Counts `signal` down once the value is ready. This waiter never holds a reference.
    pub(crate) fn count_down_when_ready(&self, signal: &Arc<impl CountDown>) {
        let notifier = slab::allocate(Layout::new::<Notifier>()).cast();
        // SAFETY: the block is fresh, and is ours unless it is attached.
        unsafe {
            notifier.write(Notifier {
                link: Link::direct(&NOTIFY),
                closure: signal.clone() as _,
            });
            if !self.cell().attach(notifier.cast()) {
                notify(notifier.cast());
            }
        }
    }
}
