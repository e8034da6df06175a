//! Which of a scope's queues the calling thread has.

use std::cell::Cell;
use std::ptr;

use super::Tasks;
use crate::pool::forks::Forker;
use crate::pool::{DeviceId, context};
use crate::sync::local;

/// The scope whose body or tasks a thread is running.
#[derive(Clone, Copy)]
struct Place {
    tasks: *const Tasks,
    queue: usize,
    /// The depth of the thread's fork stack when it came, or `None` while it is in the body.
    depth: Option<usize>,
    /// Its worker's device when it came. On a visit to another, the depth says nothing.
    worker_device: DeviceId,
}

local! {
    static PLACE: Cell<Place> = Cell::new(Place {
        tasks: ptr::null(),
        queue: 0,
        depth: None,
        worker_device: DeviceId::NONE,
    });
}

impl Tasks {
    /// Runs `f`, which must not unwind, as the thread of queue `index`.
    pub(super) fn at<R>(&self, index: usize, depth: Option<usize>, f: impl FnOnce() -> R) -> R {
        let place = Place {
            tasks: self,
            queue: index,
            depth,
            worker_device: context::worker_device(),
        };
        let outer = PLACE.with(|current| current.replace(place));
        let result = f();
        PLACE.with(|current| current.set(outer));
        result
    }

    pub(super) fn fork_depth(&self) -> usize {
        context::with_forker(self.device.id(), |forker| forker.map_or(0, Forker::depth))
    }

    /// The number of the calling thread's queue. Other threads seldom have the same.
    #[inline]
    pub(in crate::fork) fn queue_index(&self) -> usize {
        let place = PLACE.with(Cell::get);
        match ptr::eq(place.tasks, self) {
            true => place.queue,
            false => self.choose_queue(),
        }
    }

    #[inline(never)]
    pub(super) fn choose_queue(&self) -> usize {
        let number = match self.device.worker_index() {
            index @ Some(_) if index == self.owners_index => return 0,
            Some(index) => index,
            None => {
                let mut state = self.state.lock();
                state.strangers = state.strangers.wrapping_add(1);
                state.strangers
            }
        };
        1 + number % self.helpers_queues().len()
    }

    /// For a thread that is about to block. Returns whether it is in a task of this scope
    /// and outside any fork of that, so that its one unit then stands for no work at all.
    pub(in crate::fork) fn pause_directly(&self) -> bool {
        let place = PLACE.with(Cell::get);
        let directly = ptr::eq(place.tasks, self)
            && place.depth == Some(self.fork_depth())
            && place.worker_device == context::worker_device();
        if directly {
            self.queue(place.queue).leave(&self.busy);
        }
        directly
    }
}
