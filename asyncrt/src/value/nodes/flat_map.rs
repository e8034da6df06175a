//! Waiters that choose the target of an indirect value.
//!
//! All have one table, and keep that value's producer at one offset. So a closing device can see
//! that the value waits for their input.

use std::alloc::Layout;
use std::ptr::{self, NonNull};

use super::indirect::Unresolved;
use crate::task::{TaskHeader, slab};
use crate::value::handle::{AsyncValueRef, Handle, Payload};
use crate::value::kernel::{Cell, Link, VTable};
use crate::value::waiters::attach_task;

#[repr(C)]
struct Resolver<F> {
    link: Link,
    run: unsafe fn(NonNull<TaskHeader>),
    producer: Unresolved,
    /// Last, so that the other fields lie where those of a `Resolver<()>` do.
    closure: F,
}

static RESOLVER: VTable = VTable::of_waiter(|task| {
    // SAFETY: only `resolve_after` uses this table, for a `Resolver` that has the `run` for its type.
    // Its link became a task through `Link::into_task`, and this is its one run.
    unsafe { ((*task.cast::<Resolver<()>>().as_ptr()).run)(task) };
    None
});

/// # Safety
/// `task` is a `Resolver<F>` from the slab. `Link::into_task` gave it a reference to a value that
/// suits a `T`, and this is its one run.
unsafe fn run<T: Payload, F: FnOnce((AsyncValueRef<T>, Unresolved))>(task: NonNull<TaskHeader>) {
    // SAFETY: the waiter, its contents and its reference are ours. Freeing it before the call means
    // that a panic leaks nothing.
    let (input, resolver) = unsafe {
        let input = AsyncValueRef::adopt(Link::value_of(task));
        let resolver = task.cast::<Resolver<F>>().read();
        slab::free(task.cast(), Layout::new::<Resolver<F>>());
        (input, resolver)
    };
    (resolver.closure)((input, resolver.producer));
}

/// Runs `closure` as a task once `input` is ready, with a new handle to that, and with `producer`.
#[inline]
pub(crate) fn resolve_after<T, F>(input: &AsyncValueRef<T>, producer: Unresolved, closure: F)
where
    T: Payload,
    F: FnOnce((AsyncValueRef<T>, Unresolved)) + Send + 'static,
{
    let resolver = slab::allocate(Layout::new::<Resolver<F>>()).cast();
    // SAFETY: the memory is fresh, starts with the link, and only its task frees it. Its contents
    // may be used on any thread at any time, and we have a reference to the input.
    unsafe {
        resolver.write(Resolver {
            link: Link::task(&RESOLVER),
            run: run::<T, F>,
            producer,
            closure,
        });
        attach_task(input.any().cell(), false, resolver.cast());
    }
}

/// The indirect value that cannot complete before `task` runs, if that is a resolver.
///
/// # Safety
/// `task` starts with a `task_header`, and stays allocated and does not start during the call.
pub(super) unsafe fn resolved_by(task: NonNull<TaskHeader>) -> Option<Cell> {
    // SAFETY: only a `Resolver` has this table, and nothing changes its producer before it runs.
    unsafe {
        let resolver = task.cast::<Resolver<()>>().as_ptr();
        ptr::eq(VTable::of(task), &RESOLVER).then(|| (*resolver).producer.value().cell())
    }
}
