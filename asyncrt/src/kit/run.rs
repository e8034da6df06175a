//! One run of one memo key, as other runs see it: what it awaits, and whether it can be kept.
//!
//! A run that meets a passing failure is *tainted*, and its result is not remembered. So is one
//! that goes on with a tainted run's result. A run is found from its value's address, in a table
//! that lists it while it is under way, and afterwards while a tainted result can still be read.

use std::any::Any;
use std::error::Error;
use std::fmt::Debug;
use std::iter;
use std::task::Waker;

use hashbrown::HashMap;

use super::cycles;
use super::demand::Demand;
use crate::device::DeviceRef;
use crate::diagnostic::{Contained, Diagnostic, ErrorKind};
use crate::flow::observer::{self, Observer};
use crate::pool::closed;
use crate::sync::{
    Arc, AtomicBool, AtomicUsize, CachePadded, Mutex, MutexGuard, Relaxed, capacity, global,
};
use crate::value::AnyAsyncValueRef;
use crate::waits::{self, Edge, Member, Node};

/// A memo's key, of any type.
pub(super) trait Key: Any + Debug + Send + Sync {}

impl<K: Any + Debug + Send + Sync> Key for K {}

pub(super) struct Run {
    device: DeviceRef,
    name: &'static str,
    /// Any thread's search for cycles can be the last to let go of it.
    key: Contained<Arc<dyn Key>>,
    /// `None` if it was started outside any group, and so cannot be cancelled.
    pub(super) demand: Option<Arc<Demand>>,
    /// ORDERING: Relaxed. The run's own polls set it, and others rely on it only once they have
    /// seen its value ready.
    tainted: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The run's own value, from when it is listed until it ends.
    value: Option<AnyAsyncValueRef>,
    /// How many other runs it awaits.
    awaits: usize,
    /// Kept only while it is suspended on another run, for a cycle to end it. Otherwise it would
    /// save a future that nothing else can wake from being abandoned.
    waker: Option<Waker>,
}

type Listed = HashMap<usize, Arc<Node<Run>>>;

const SHARDS: usize = capacity(256, 1);

global! {
    static LISTED: Box<[CachePadded<Mutex<Listed>>]> =
        (0..SHARDS).map(|_| CachePadded::default()).collect();
}

global! {
    /// How many [`TaintedResult`]s exist. While there is none, a ready value needs no look-up.
    /// ORDERING: Relaxed. Each is counted before its value is ready, which the reader has seen.
    static TAINTED_RESULTS: AtomicUsize = AtomicUsize::new(0);
}

fn listed<'a>(address: usize) -> MutexGuard<'a, Listed> {
    let mixed = (address as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    LISTED[(mixed >> 40) as usize % SHARDS].lock()
}

fn unlist(value: &AnyAsyncValueRef) {
    let mut listed = listed(value.address());
    let run = listed.remove(&value.address());
    if listed.capacity() > 4 * listed.len() + 4 {
        listed.shrink_to_fit();
    }
    drop(listed);
    drop(run);
}

/// Whether the same work could succeed if it were simply tried again.
pub(super) fn is_passing(error: &Diagnostic) -> bool {
    use ErrorKind::{Cancelled, Limit, TimedOut};
    matches!(error.kind(), Cancelled | Limit | TimedOut)
}

/// Whether `error` is passing, or has such an error among its first notes and causes. They are
/// not all read, because each link of a chain can add one.
pub(super) fn comes_from_passing(error: &Diagnostic) -> bool {
    const READ: usize = 32;
    let mut found = vec![error];
    for next in 0..READ {
        let Some(&error) = found.get(next) else { break };
        let causes = iter::successors(error.source(), |&cause| cause.source());
        found.extend(
            causes
                .take(READ)
                .find_map(|cause| cause.downcast_ref::<Diagnostic>()),
        );
        found.extend(error.notes().iter().take(READ));
    }
    found.into_iter().any(is_passing)
}

impl Run {
    pub(super) fn new(
        device: DeviceRef,
        name: &'static str,
        key: Arc<dyn Key>,
        demand: Option<Arc<Demand>>,
    ) -> Arc<Node<Self>> {
        Node::new(Self {
            device,
            name,
            key: Contained::new(key),
            demand,
            tainted: AtomicBool::new(false),
            state: Mutex::default(),
        })
    }

    /// The run whose future this thread is polling.
    pub(super) fn current() -> Option<Arc<Node<Self>>> {
        let observer: Arc<dyn Any + Send + Sync> = observer::current()?;
        observer.downcast().ok()
    }

    /// Lets others find `run` by `value`. The run must not end before this.
    pub(super) fn list(run: &Arc<Node<Self>>, value: &AnyAsyncValueRef) {
        listed(value.address()).insert(value.address(), run.clone());
        run.member.state.lock().value = Some(value.clone());
    }

    /// `name(key)`.
    pub(super) fn name(&self) -> String {
        waits::label(self.name, &*self.key)
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.demand.as_ref().is_some_and(|it| it.is_cancelled())
    }

    pub(super) fn is_tainted(&self) -> bool {
        self.tainted.load(Relaxed)
    }

    pub(super) fn taint(&self) {
        self.tainted.store(true, Relaxed);
    }

    /// Leaves the waker for a cycle to use. The caller looks for a cycle's error afterwards.
    pub(super) fn suspend(&self, waker: &Waker) {
        let mut state = self.state.lock();
        if state.awaits > 0 {
            state.waker.get_or_insert_with(|| waker.clone());
        }
    }

    /// For when the run's future has been dropped. If `hides_taint`, its value will not show by
    /// itself that it is tainted, so the run stays listed until the result is dropped.
    pub(super) fn end(&self, hides_taint: bool) -> Option<TaintedResult> {
        let value = self.state.lock().value.take()?;
        if hides_taint {
            TAINTED_RESULTS.fetch_add(1, Relaxed);
            return Some(TaintedResult(value));
        }
        unlist(&value);
        None
    }
}

/// Keeps a tainted run listed, and its value's address from being used again.
pub(super) struct TaintedResult(AnyAsyncValueRef);

impl TaintedResult {
    pub(super) fn can_be_read(&self) -> bool {
        !(self.0.is_ready() && self.0.is_unique())
    }
}

impl Drop for TaintedResult {
    fn drop(&mut self) {
        unlist(&self.0);
        TAINTED_RESULTS.fetch_sub(1, Relaxed);
    }
}

impl Member for Run {
    fn label(&self) -> Option<String> {
        Some(self.name())
    }

    fn key(&self) -> Option<Arc<dyn Any + Send + Sync>> {
        Some(Arc::<dyn Key>::clone(&self.key))
    }

    fn end_in_cycle(&self, _: &Diagnostic) {
        // A run that has left no waker is being polled, and looks for the error after that.
        let waker = self.state.lock().waker.take();
        closed::defer(|| waker.map(Waker::wake));
    }
}

impl Observer for Node<Run> {
    fn is_cancelled(&self) -> bool {
        self.member.is_cancelled()
    }

    fn awaits(self: Arc<Self>, address: usize) -> Option<Box<dyn Send + Sync>> {
        let to: Arc<Node> = listed(address).get(&address)?.clone();
        self.member.state.lock().awaits += 1;
        let edge = Edge::new(&(self.clone() as Arc<Node>), &to);
        // On a closed device, a member that is woken runs at once, and must find the rest woken.
        closed::defer(|| cycles::check(self.member.device, &edge));
        Some(Box::new(Awaiting {
            run: self,
            _edge: edge,
        }))
    }

    fn takes(&self, address: usize) {
        let is_tainted = |run: &Arc<Self>| run.member.is_tainted();
        if TAINTED_RESULTS.load(Relaxed) > 0
            && listed(address).get(&address).is_some_and(is_tainted)
        {
            self.member.taint();
        }
    }

    fn meets(&self, error: &Diagnostic, address: Option<usize>) {
        if comes_from_passing(error) {
            self.member.taint();
        } else if let Some(address) = address {
            self.takes(address);
        }
    }
}

/// One run's await of another.
struct Awaiting {
    run: Arc<Node<Run>>,
    _edge: Edge,
}

impl Drop for Awaiting {
    fn drop(&mut self) {
        let mut state = self.run.member.state.lock();
        state.awaits -= 1;
        let is_idle = state.awaits == 0;
        let waker = state.waker.take_if(|_| is_idle);
        drop(state);
        drop(waker);
    }
}
