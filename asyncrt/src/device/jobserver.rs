//! Fetching a jobserver's tokens for a pool.

use std::io;

use jobserver::{Client, HelperThread};

use crate::diagnostic::Diagnostic;
use crate::pool::Pool;
use crate::sync::{Arc, Mutex};

/// The pool keeps this alive, so if nobody calls `stop`, the thread ends with the pool.
#[derive(Default)]
pub(super) struct TokenSource {
    thread: Mutex<Option<HelperThread>>,
    failure: Arc<Mutex<Option<io::Error>>>,
}

impl super::CpuDevice {
    /// Gives back every token, and takes no more. Running tasks go on without.
    pub(crate) fn leave_jobserver(&self) {
        self.core.tokens.stop();
        if let Some(pool) = self.core.scheduler.clone().as_pool() {
            pool.return_tokens();
        }
    }
}

impl TokenSource {
    /// Call it before the pool's workers start.
    pub(super) fn serve(self: &Arc<Self>, pool: &Arc<Pool>, client: Client) -> io::Result<()> {
        let (weak, failure) = (Arc::downgrade(pool), self.failure.clone());
        let thread = client.into_helper_thread(move |token| match (token, weak.upgrade()) {
            (Ok(token), Some(pool)) => pool.grant(Box::new(token)),
            (Ok(_), None) => {}
            // The request stays unanswered, so the pool makes no other.
            (Err(error), _) => *failure.lock() = Some(error),
        })?;
        *self.thread.lock() = Some(thread);
        let this = self.clone();
        pool.require_tokens(move || {
            if let Some(thread) = &*this.thread.lock() {
                thread.request_token();
            }
        });
        Ok(())
    }

    /// Withdraws a request that is still open, and joins the thread.
    pub(super) fn stop(&self) {
        // Not under the lock: the thread may be in `grant`, which can make the next request.
        let thread = self.thread.lock().take();
        drop(thread);
    }

    pub(super) fn take_failure(&self) -> Option<Diagnostic> {
        let error = self.failure.lock().take()?;
        Some(Diagnostic::new(format!(
            "the jobserver failed, so the device went on without more tokens: {error}"
        )))
    }
}
