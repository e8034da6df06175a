//! Threads for work that blocks outside the library, and so should not take a worker's place.

use std::collections::VecDeque;
use std::time::Instant;

use super::callback::{Callback, RETIRE_AFTER, finish};
use super::threads::Threads;
use super::{DeviceId, Mode, Scheduler, Signal, ThreadConfig, Wait, context};
use crate::diagnostic::{Diagnostic, ErrorKind};
use crate::sync::{Arc, Mutex};

pub(crate) struct Offload {
    id: DeviceId,
    scheduler: Arc<dyn Scheduler>,
    threads: Threads,
    limit: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Callback>,
    /// Threads that will look at the queue again.
    threads: usize,
    /// Most recent last. That one is called first, so that the others can retire.
    idle: Vec<Arc<Signal>>,
    closed: bool,
}

impl Offload {
    pub(crate) fn new(
        id: DeviceId,
        scheduler: Arc<dyn Scheduler>,
        mut config: ThreadConfig,
        limit: usize,
    ) -> Arc<Self> {
        config.name.push_str("-io");
        Arc::new(Self {
            id,
            scheduler,
            threads: Threads::new(config),
            limit,
            state: Mutex::default(),
        })
    }

    /// Calls `callback` on one of the threads. The caller keeps the scheduler from finishing meanwhile.
    pub(crate) fn submit(self: &Arc<Self>, callback: Callback) {
        self.scheduler.hold();
        let mut state = self.state.lock();
        if let Some(call) = state.idle.pop() {
            call.set();
        } else if state.threads < self.limit {
            let this = self.clone();
            let body = move |_| context::running_as(this.id, || this.run_thread());
            match self.threads.start(Some(state.threads), body) {
                Ok(()) => state.threads += 1,
                // As at the limit, a thread that is busy now will come to it.
                Err(_) if state.threads > 0 => {}
                Err(error) => {
                    drop(state);
                    let message =
                        format!("a blocking task needs a thread, and none could start: {error}");
                    let refusal = Diagnostic::of_kind(ErrorKind::Limit, message);
                    return finish(callback, Err(refusal), &*self.scheduler);
                }
            }
        }
        state.queue.push_back(callback);
    }

    fn run_thread(&self) {
        self.threads.started(None, &*self.scheduler);
        while let Some(callback) = self.await_errand() {
            finish(callback, Ok(()), &*self.scheduler);
        }
        self.threads.stopping(None, &*self.scheduler);
        self.threads.join_retired();
    }

    /// Returns nothing when the thread should end.
    fn await_errand(&self) -> Option<Callback> {
        let mut state = self.state.lock();
        loop {
            if let Some(callback) = state.queue.pop_front() {
                return Some(callback);
            }
            state.queue.shrink_to_fit();
            if state.closed {
                break;
            }
            let call = Signal::new(1);
            state.idle.push(call.clone());
            drop(state);
            let wait = Wait {
                deadline: Some(Instant::now() + RETIRE_AFTER),
                ..Wait::new(self.id, call, Mode::Patient)
            };
            wait.park();
            state = self.state.lock();
            // Still on the list means not called.
            if let Some(own) = state.idle.iter().position(|s| Arc::ptr_eq(s, &wait.signal)) {
                state.idle.remove(own);
                break;
            }
        }
        state.threads -= 1;
        None
    }

    pub(crate) fn thread_count(&self) -> usize {
        self.state.lock().threads
    }

    /// From now on a thread ends as soon as it finds the queue empty.
    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.idle.drain(..).for_each(|call| call.set());
    }

    pub(crate) fn join_threads(&self) {
        self.threads.join_all();
    }
}
