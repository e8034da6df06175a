//! Async values on rayon: a count of missing inputs, a locked list of consumers, and `rayon::spawn`.
//!
//! A node, its closure and up to two inputs share one allocation. The payload is always a `u64`,
//! and there are no errors to pass on.

use std::mem;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use super::Flow;
use crate::work::Work;

pub type Handle = Arc<Node<dyn Fn(u64) -> u64 + Send + Sync>>;

pub struct Node<F: ?Sized> {
    missing: AtomicUsize,
    value: AtomicU64,
    /// Let go when the node runs. Otherwise the last node would own the graph, and free it by recursion.
    inputs: Mutex<SmallVec<[Handle; 2]>>,
    /// `None` once the value is ready.
    consumers: Mutex<Option<Vec<Handle>>>,
    body: F,
}

/// A node that waits for `complete`.
pub fn pending() -> Handle {
    new(|value| value, SmallVec::new())
}

/// A node that runs `body` on the sum of its inputs. Call it inside the pool.
pub fn after(
    inputs: impl IntoIterator<Item = Handle>,
    body: impl Fn(u64) -> u64 + Send + Sync + 'static,
) -> Handle {
    let node = new(body, inputs.into_iter().collect());
    // The lock keeps the node from running while its inputs are still being read here.
    let inputs = node.inputs.lock().unwrap();
    let mut ready = 0;
    for input in inputs.iter() {
        match &mut *input.consumers.lock().unwrap() {
            Some(consumers) => consumers.push(Arc::clone(&node)),
            None => ready += 1,
        }
    }
    let all_ready = ready == inputs.len();
    drop(inputs);
    if all_ready || (ready > 0 && arrive(&node, ready)) {
        spawn(Arc::clone(&node));
    }
    node
}

pub fn complete(node: &Handle, value: u64) {
    // ORDERING: Relaxed; the lock and then `arrive` publish the value.
    node.value.store(value, Ordering::Relaxed);
    let consumers = node.consumers.lock().unwrap().take();
    for consumer in consumers.expect("a node ran twice") {
        if arrive(&consumer, 1) {
            spawn(consumer);
        }
    }
}

fn new(body: impl Fn(u64) -> u64 + Send + Sync + 'static, inputs: SmallVec<[Handle; 2]>) -> Handle {
    Arc::new(Node {
        missing: AtomicUsize::new(inputs.len()),
        value: AtomicU64::new(0),
        inputs: Mutex::new(inputs),
        consumers: Mutex::new(Some(Vec::new())),
        body,
    })
}

/// Counts `inputs` as ready, and says whether they were the last.
fn arrive(node: &Handle, inputs: usize) -> bool {
    // ORDERING: AcqRel pairs with itself, and passes every input's value to the last arrival.
    node.missing.fetch_sub(inputs, Ordering::AcqRel) == inputs
}

fn spawn(node: Handle) {
    rayon::spawn(move || {
        let inputs = mem::take(&mut *node.inputs.lock().unwrap());
        // ORDERING: Relaxed; see `complete`.
        let values = inputs
            .into_iter()
            .map(|input| input.value.load(Ordering::Relaxed));
        complete(&node, (node.body)(values.fold(0, u64::wrapping_add)));
    });
}

pub struct RayonNodes(pub Work);

impl RayonNodes {
    fn node(&self, inputs: impl IntoIterator<Item = Handle>) -> Handle {
        let work = self.0;
        after(inputs, move |sum| work.on(sum))
    }
}

impl Flow for RayonNodes {
    type Node = Handle;
    type Gate = Handle;

    fn gated(&self) -> (Handle, Handle) {
        let node = pending();
        (Arc::clone(&node), node)
    }

    fn open(&self, gate: Handle) {
        complete(&gate, 0);
    }

    fn leaf(&self) -> Handle {
        self.node([])
    }

    fn after_one(&self, input: Handle) -> Handle {
        self.node([input])
    }

    fn after_two(&self, first: Handle, second: Handle) -> Handle {
        self.node([first, second])
    }

    fn after_all(&self, inputs: impl Iterator<Item = Handle>) -> Handle {
        self.node(inputs)
    }
}
