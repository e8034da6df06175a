//! A waiter that counts a value as ready. It holds no reference, and stays until then.

use std::alloc::Layout;
use std::ptr::NonNull;

use crate::sync::Arc;
use crate::task::slab;
use crate::value::handle::AnyAsyncValueRef;
use crate::value::kernel::{CallbackVTable, Link, Waiter};

/// Something that counts values as they become ready.
pub(crate) trait CountDown: Send + Sync + 'static {
    /// Called by the completer, so it must not unwind.
    fn count_down(&self);
}

type Notifier = Waiter<Arc<dyn CountDown>>;

/// # Safety
/// `link` is a `Notifier` from the slab, which the caller gives up.
unsafe fn notify(link: NonNull<Link>) {
    // SAFETY: the notifier is ours, and we move its contents out before we free it.
    let notifier = unsafe {
        let notifier = link.cast::<Notifier>().read();
        slab::free(link.cast(), Layout::new::<Notifier>());
        notifier
    };
    notifier.data.count_down();
}

static NOTIFY: CallbackVTable = CallbackVTable {
    wanted: |_| 0,
    fire: |link, _| {
        // SAFETY: only a `Notifier` has this table, and a link that fires is ours (rule 5).
        unsafe { notify(link) };
        None
    },
};

impl AnyAsyncValueRef {
    /// Counts `counter` down once the value is ready. A consumer that may give up before then
    /// should [`subscribe`](Self::subscribe) instead.
    pub(crate) fn count_down_when_ready(&self, counter: Arc<dyn CountDown>) {
        let notifier = slab::allocate(Layout::new::<Notifier>()).cast();
        // SAFETY: the memory is fresh, and only `notify` frees it. We have a reference, and the
        // notifier is still ours if it was not added.
        unsafe {
            notifier.write(Notifier {
                link: Link::callback(&NOTIFY),
                data: counter,
            });
            if !self.cell().push(notifier.cast()) {
                notify(notifier.cast());
            }
        }
    }
}
