//! An ordinary value as an input in a scope.
//!
//! It gets a node of its own, whose payload is its handle. Until it arrives it holds the scope open.

use std::mem;
use std::task::{Wake, Waker};

use super::handles::ScopedValue;
use super::node::Node;
use super::store::Store;
use crate::AnyAsyncValueRef;
use crate::diagnostic::{Diagnostic, Result};
use crate::fork::idle::block_for_forks;
use crate::pool::{Mode, Wait, context, observer};
use crate::probe::probe;
use crate::sync::{Arc, Mutex};
use crate::value::Receiver;

/// The duty to complete such a node. It has a unit of the scope, which keeps both borrows alive.
struct Duty(*const Store, Node<'static>);

// SAFETY: a store and a node may be used from any thread.
unsafe impl Send for Duty {}

/// The value's completer wakes it, so no device need run a task for the scope to hear of that.
struct Arrival(Mutex<(Option<Duty>, Option<Receiver<AnyAsyncValueRef>>)>);

impl Arrival {
    /// Does the duty, unless it has been done, and leaves the value.
    fn complete(&self, result: Result<AnyAsyncValueRef>) {
        let (duty, receiver) = mem::take(&mut *self.0.lock());
        // A value that arrives just now is dropped here, and its payload's drop may panic.
        context::contain(|| drop(receiver));
        let Some(Duty(store, node)) = duty else {
            return;
        };
        // SAFETY: our unit keeps the scope from finishing, and the store stays until it has.
        let store = unsafe { &*store };
        let tasks = store.tasks.clone();
        store.blocking.lock().awaited -= 1;
        // SAFETY: `admit` had this store make the node, for this type.
        unsafe { store.fulfil(node, result) };
        tasks.release();
    }

    fn complete_if_delivered(&self) {
        let delivered = self.0.lock().1.as_mut().and_then(Receiver::try_take);
        if let Some(value) = delivered {
            self.deliver(value);
        }
    }

    fn deliver(&self, value: AnyAsyncValueRef) {
        // The caller is only passing the value on, and has not read its error.
        observer::unobserved(|| self.complete(outcome(value)));
    }
}

impl Wake for Arrival {
    fn wake(self: Arc<Self>) {
        self.complete_if_delivered();
    }
}

fn outcome(value: AnyAsyncValueRef) -> Result<AnyAsyncValueRef> {
    value.diagnostic().cloned().map_or(Ok(value), Err)
}

impl Store {
    /// A scoped value that becomes ready when `value` does, and then has its handle or its error.
    pub(super) fn admit(&self, value: AnyAsyncValueRef) -> ScopedValue<'_, AnyAsyncValueRef> {
        // SAFETY: the type is `'static`.
        let node = unsafe { self.promise::<AnyAsyncValueRef>(false) };
        if value.is_ready() {
            probe!(crate::probe::values::consumed(value.device(), |note| note(
                value.address()
            )));
            // SAFETY: we have just made the node, for this type.
            unsafe { self.fulfil(node, outcome(value)) };
        } else {
            self.tasks.hold();
            // SAFETY: the node is used only while the unit that we have just taken is held.
            let duty = Duty(self, unsafe { Node::at(node.place()) });
            let arrival = Arc::new(Arrival(Mutex::new((Some(duty), None))));
            let kept = arrival.clone();
            let give_up = move |error: &Diagnostic| kept.complete(Err(error.clone()));
            let mut blocking = self.blocking.lock();
            blocking.arrivals.push(Box::new(give_up));
            blocking.awaited += 1;
            let is_first = blocking.awaited == 1;
            drop(blocking);
            if is_first {
                // It must block in another way from now on.
                self.tasks.wake_owner();
            }
            match Receiver::new(value, &Waker::from(arrival.clone())) {
                Err(ready) => arrival.deliver(ready),
                Ok(receiver) => {
                    arrival.0.lock().1 = Some(receiver);
                    // A wake that came before this found no receiver.
                    arrival.complete_if_delivered();
                }
            }
        }
        // SAFETY: the node was made for this type.
        unsafe { ScopedValue::new(node) }
    }
}

/// How a scope's owner blocks. While ordinary values are awaited, it does so as `wait` does, which
/// lets the device run their producers. If that fails, they all get its error.
pub(in crate::fork) fn block_for_arrivals(store: &Store, wait: Wait) {
    if store.blocking.lock().awaited == 0 {
        return block_for_forks(wait);
    }
    let mode = Mode::Value;
    let block = || store.tasks.device().block(&Wait { mode, ..wait });
    if let Err(error) = observer::unobserved(block) {
        let arrivals = mem::take(&mut store.blocking.lock().arrivals);
        arrivals.into_iter().for_each(|give_up| give_up(&error));
    }
}
