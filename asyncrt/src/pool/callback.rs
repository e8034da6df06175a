//! What timers and blocking threads share: work that waits outside a scheduler's queues.

use super::ledger::Hold;
use super::scheduler::Accounts;
use crate::diagnostic::Result;
use crate::task::catch;

/// Called once: with `Ok` when its turn has come, or with the reason why it never will.
pub(crate) type Callback = Box<dyn FnOnce(Result<()>) + Send>;

/// Makes the call of a callback, and releases the hold that was taken for it. By then whatever the
/// callback made runnable is queued, so the scheduler never looks quiet in between.
pub(super) fn finish(accounts: &dyn Accounts, hold: Hold, call: impl FnOnce()) {
    if let Err(panic) = catch(call) {
        accounts.keep_panic(panic);
    }
    accounts.release(hold);
}
