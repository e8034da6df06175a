//! The pool that a thread belongs to.
//!
//! Inside a job the device answers every question. This is for the times between: a thread's exit
//! handler, and a thread that `use_current_thread` has added to a pool.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use asyncrt::{DeviceRef, WorkerThread};

use crate::handlers::Handlers;

/// Whoever upgrades it keeps the pool's device open.
pub(crate) type KeepOpen = Weak<dyn Any + Send + Sync>;

pub(crate) struct Member {
    /// Its address tells pools apart.
    pub(crate) handlers: Arc<Handlers>,
    pub(crate) index: usize,
    pub(crate) threads: usize,
    pub(crate) device: DeviceRef,
    pub(crate) keep_open: KeepOpen,
    /// The worker of a thread that works only inside its own calls.
    pub(crate) part_time: Option<WorkerThread>,
}

thread_local!(static MEMBER: RefCell<Option<Rc<Member>>> = const { RefCell::new(None) });

impl Member {
    pub(crate) fn new(handlers: Arc<Handlers>, worker: &WorkerThread, keep_open: KeepOpen) -> Self {
        Self {
            handlers,
            index: worker.index(),
            threads: worker.pool_size(),
            device: worker.device(),
            keep_open,
            part_time: None,
        }
    }

    /// The calling thread's. A part-time member stops being one when its pool has gone.
    pub(crate) fn get() -> Option<Rc<Self>> {
        let member = MEMBER.try_with(|member| member.borrow().clone()).ok()??;
        if member.part_time.is_some() && !member.device.is_open() {
            Self::replace(None);
            return None;
        }
        Some(member)
    }

    /// As `get`, if the thread's pool is on `device`.
    pub(crate) fn of(device: DeviceRef) -> Option<Rc<Self>> {
        Self::get().filter(|member| member.device == device)
    }

    pub(crate) fn replace(member: Option<Rc<Self>>) -> Option<Rc<Self>> {
        MEMBER.try_with(|own| own.replace(member)).ok()?
    }
}

/// Calls `f`, on a part-time member as its pool's worker.
pub(crate) fn on_duty<R>(f: impl FnOnce() -> R) -> R {
    let member = DeviceRef::current().is_none().then(Member::get).flatten();
    match member.as_ref().and_then(|member| member.part_time.as_ref()) {
        Some(worker) => worker.enter(f),
        None => f(),
    }
}
