//! Starting and joining a scheduler's threads.

use std::io;

use super::scheduler::{Accounts, PanicHandler};
use crate::diagnostic::{Diagnostic, ErrorKind};
use crate::stack;
use crate::sync::{self, Arc, JoinHandle, Mutex};
use crate::task::catch;

/// A hook is told the thread's worker index. A spare thread has none.
pub(crate) type Hook = Arc<dyn Fn(Option<usize>) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct ThreadConfig {
    pub(crate) name: String,
    pub(crate) stack_size: usize,
    pub(crate) max_spares: usize,
    pub(crate) on_start: Option<Hook>,
    pub(crate) on_stop: Option<Hook>,
    pub(crate) on_panic: Option<PanicHandler>,
    /// Whether only a wait for values may bring a thread that has no worker index.
    pub(crate) workers_only: bool,
    /// Whether, in spite of that, a call that rayon does not have may bring one for outside work.
    pub(crate) fair_loops: bool,
    /// Whether a worker never takes its own oldest task out of turn.
    pub(crate) newest_first: bool,
    /// Whether nobody will ever join the threads, so that each frees its own stack as it ends.
    pub(crate) detached: bool,
}

impl Default for ThreadConfig {
    fn default() -> Self {
        Self {
            name: "asyncrt".into(),
            stack_size: 8 << 20,
            max_spares: 512,
            on_start: None,
            on_stop: None,
            on_panic: None,
            workers_only: false,
            fair_loops: false,
            newest_first: false,
            detached: false,
        }
    }
}

pub(super) struct Threads {
    pub(super) config: ThreadConfig,
    handles: Mutex<Vec<JoinHandle<()>>>,
}

impl Threads {
    pub(super) fn new(config: ThreadConfig) -> Self {
        Self {
            config,
            handles: Mutex::new(Vec::new()),
        }
    }

    /// Starts a thread.
    pub(super) fn start(
        &self,
        worker: Option<usize>,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let ThreadConfig {
            name, stack_size, ..
        } = &self.config;
        let name = match worker {
            Some(index) => format!("{name}-{index}"),
            None => format!("{name}-spare"),
        };
        let thread = sync::spawn_thread(name, stack::with_headroom(*stack_size), body)?;
        if !self.config.detached {
            self.handles.lock().push(thread);
        }
        Ok(())
    }

    /// Runs the start hook, which can ask for the thread's device.
    pub(super) fn started(&self, worker: Option<usize>, accounts: &dyn Accounts) {
        run_hook(self.config.on_start.as_ref(), worker, accounts);
    }

    /// Runs the stop hook. The thread has left its frame, as it will run no more tasks.
    pub(super) fn stopping(&self, worker: Option<usize>, accounts: &dyn Accounts) {
        run_hook(self.config.on_stop.as_ref(), worker, accounts);
    }

    /// Frees the stacks of threads that have retired. It waits for their thread-local destructors,
    /// which may use the device, so it is for a thread that is itself ending.
    pub(super) fn join_retired(&self) {
        let ended = |thread: &mut JoinHandle<()>| sync::has_ended(thread);
        let retired: Vec<_> = self.handles.lock().extract_if(.., ended).collect();
        retired.into_iter().for_each(sync::join_thread);
    }

    pub(super) fn join_all(&self) {
        let threads = std::mem::take(&mut *self.handles.lock());
        #[cfg(all(windows, not(loom)))]
        join_elsewhere(threads);
        #[cfg(not(all(windows, not(loom))))]
        threads.into_iter().for_each(sync::join_thread);
    }

    /// Fails if `spares` spare threads are all that the device may have.
    pub(super) fn check_spare_limit(&self, spares: usize) -> Result<(), Diagnostic> {
        let limit = self.config.max_spares;
        if spares < limit {
            return Ok(());
        }
        Err(Diagnostic::of_kind(
            ErrorKind::Limit,
            format!(
                "this wait needs a spare thread, and the device's limit of {limit} is reached; \
                 use a continuation or a future in its place, or raise `max_spare_threads`"
            ),
        ))
    }

    pub(super) fn start_spare(
        &self,
        body: impl FnOnce() + Send + 'static,
    ) -> Result<(), Diagnostic> {
        self.start(None, body).map_err(|error| {
            let message = format!("this wait needs a spare thread, and none could start: {error}");
            Diagnostic::of_kind(ErrorKind::Limit, message)
        })
    }
}

/// Windows lets no thread start or end while another runs the destructors of its thread-locals, which
/// may be where a device is dropped. So once the threads have left our code, one more joins them, and
/// we wait for that only so long.
#[cfg(all(windows, not(loom)))]
fn join_elsewhere(mut threads: Vec<JoinHandle<()>>) {
    use std::thread;
    use std::time::Duration;

    threads.retain(|other| other.thread().id() != thread::current().id());
    let backoff = sync::Backoff::new();
    while !threads.iter().all(sync::has_ended) {
        match backoff.is_completed() {
            true => thread::sleep(Duration::from_micros(200)),
            false => backoff.snooze(),
        }
    }
    if !threads.is_empty() {
        let (joining, joined) = std::sync::mpsc::channel::<()>();
        _ = thread::Builder::new().spawn(move || {
            let _joining = joining;
            threads.into_iter().for_each(sync::join_thread);
        });
        _ = joined.recv_timeout(Duration::from_secs(5));
    }
}

fn run_hook(hook: Option<&Hook>, worker: Option<usize>, accounts: &dyn Accounts) {
    if let Some(Err(panic)) = hook.map(|hook| catch(|| hook(worker))) {
        accounts.keep_panic(panic);
    }
}
