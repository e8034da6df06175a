//! Tasks that start in the order in which a thread gave them.
//!
//! A worker runs its newest task first. So the tasks wait in a queue of the giving thread's, and the
//! device gets a stand-in for each, which runs the oldest.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Weak;

use super::DeviceRef;
use crate::pool::{Urgency, context};
use crate::sync::{Arc, Mutex};
use crate::task::Runnable;

type Queue = Mutex<VecDeque<Runnable>>;

thread_local! {
    /// This thread's queue for each device. The stand-ins own them.
    static QUEUES: RefCell<Vec<(DeviceRef, Weak<Queue>)>> = const { RefCell::new(Vec::new()) };
}

impl DeviceRef {
    /// As [`add_task`](Self::add_task), but the tasks that one thread gives this way start in the
    /// order in which it gave them.
    ///
    /// ```
    /// let owner = asyncrt::CpuDevice::builder().threads(1).build()?;
    /// let device = owner.handle();
    /// let (send, order) = std::sync::mpsc::channel();
    /// device.add_task(move || {
    ///     for (n, send) in (0..3).zip(std::iter::repeat(send)) {
    ///         device.add_fifo_task(move || _ = send.send(n));
    ///     }
    /// });
    /// assert_eq!(Vec::from_iter(order), [0, 1, 2]);
    /// # Ok::<(), asyncrt::DeviceError>(())
    /// ```
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn add_fifo_task(self, task: impl FnOnce() + Send + 'static) {
        self.submit_fifo(self.bare_task(task));
    }

    fn submit_fifo(self, task: Runnable) {
        // A thread that is ending may have no list any more.
        let queue = QUEUES.try_with(|queues| self.queue_in(&mut queues.borrow_mut()));
        let queue = queue.unwrap_or_default();
        queue.lock().push_back(task);
        let stand_in = move || {
            let mut tasks = queue.lock();
            let (oldest, left) = (tasks.pop_front(), tasks.len());
            if tasks.capacity() > 4 * left + 64 {
                tasks.shrink_to(2 * left);
            }
            drop(tasks);
            context::run(oldest.expect("each stand-in was queued after a task"));
        };
        self.submit(Runnable::new(stand_in), Urgency::Parallel);
    }

    fn queue_in(self, queues: &mut Vec<(Self, Weak<Queue>)>) -> Arc<Queue> {
        let mut ours = queues.iter().filter(|(device, _)| *device == self);
        ours.find_map(|(_, queue)| queue.upgrade())
            .unwrap_or_else(|| {
                let queue = Arc::default();
                queues.retain(|(_, queue)| queue.strong_count() > 0);
                queues.push((self, Arc::downgrade(&queue)));
                queue
            })
    }
}
