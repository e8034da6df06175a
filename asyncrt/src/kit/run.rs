//! One run of one memo key, as other runs see it: what it awaits, and whether it can be kept.

use std::any::Any;
use std::task::Waker;

use super::by_address::ByAddress;
use super::cycles;
use super::demand::Demand;
use super::reentry::key_code;
use super::slab_arc::{Key, SlabArc};
use super::taint::{Source, Taint, TaintedResult};
use crate::device::DeviceRef;
use crate::diagnostic::{Contained, Diagnostic};
use crate::pool::closed;
use crate::pool::observer::{Observer, with_listeners};
use crate::sync::{Arc, Mutex, global};
use crate::value::AnyAsyncValueRef;
use crate::value::nodes::future::stopper;
use crate::waits::{self, Edge, Member, Node};

pub(super) struct Run {
    device: DeviceRef,
    name: &'static str,
    /// Any thread's search for cycles can be the last to let go of it.
    key: Contained<SlabArc<dyn Key>>,
    /// `None` if it was started outside any group, and so cannot be cancelled.
    pub(super) demand: Option<Arc<Demand>>,
    pub(super) taint: Taint,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The run's own value, from when it is listed until it ends.
    value: Option<AnyAsyncValueRef>,
    /// Set when it ends.
    hides_taint: Option<bool>,
    /// How many other runs it awaits.
    awaits: usize,
    /// Kept only while it is suspended on another run, for a cycle to end it. Otherwise it would
    /// save a future that nothing else can wake from being abandoned.
    waker: Option<Waker>,
}

global! {
    /// The runs that are under way, by their values.
    static LISTED: ByAddress<Arc<Node<Run>>> = ByAddress::new();
}

/// If the calling code is a part of a run, or of a member that one shares: the demand for that,
/// which a run that cannot be cancelled does not have.
#[inline]
pub(super) fn calling_demand() -> Option<Option<Arc<Demand>>> {
    fn of(observer: &Arc<dyn Observer>) -> Option<Option<Arc<Demand>>> {
        let any: &dyn Any = &**observer;
        if let Some(run) = any.downcast_ref::<Node<Run>>() {
            return Some(run.member.demand.clone());
        }
        let shared: Arc<dyn Any + Send + Sync> = any.is::<Demand>().then(|| observer.clone())?;
        Some(shared.downcast().ok())
    }
    with_listeners(|all| of(all.observer?))
}

impl Run {
    pub(super) fn new(
        device: DeviceRef,
        name: &'static str,
        key: SlabArc<dyn Key>,
        demand: Option<Arc<Demand>>,
    ) -> Arc<Node<Self>> {
        Node::new(Self {
            device,
            name,
            key: Contained::new(key),
            demand,
            taint: Taint::default(),
            state: Mutex::default(),
        })
    }

    /// Lets others find `run` by `value`. The run must not end before this.
    pub(super) fn list(run: &Arc<Node<Self>>, value: &AnyAsyncValueRef) {
        LISTED.insert(value.address(), run.clone());
        run.member.state.lock().value = Some(value.clone());
    }

    /// `name(key)`.
    pub(super) fn name(&self) -> String {
        waits::label(self.name, &**self.key)
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.demand.as_ref().is_some_and(|it| it.is_cancelled())
    }

    /// Leaves the waker for a cycle to use. The caller looks for a cycle's error afterwards.
    pub(super) fn suspend(&self, waker: &Waker) {
        let mut state = self.state.lock();
        if state.awaits > 0 {
            state.waker.get_or_insert_with(|| stopper(waker));
        }
    }

    /// For when the run's future has been dropped. With `hides_taint`, it is tainted and its value
    /// will not show that by itself.
    pub(super) fn end(&self, hides_taint: bool) -> Option<TaintedResult> {
        let mut state = self.state.lock();
        state.hides_taint = Some(hides_taint);
        let value = state.value.take()?;
        drop(state);
        LISTED.remove(value.address());
        hides_taint.then(|| TaintedResult::new(value))
    }
}

impl Source for Node<Run> {
    fn hides_taint(&self) -> Option<bool> {
        self.member.state.lock().hides_taint
    }
}

impl Member for Run {
    fn label(&self) -> Option<String> {
        Some(self.name())
    }

    fn key(&self) -> Option<Arc<dyn Any + Send + Sync>> {
        Some(key_code(self.name, || (**self.key).to_any()))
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
        let to: Arc<Node> = LISTED.get(address)?;
        self.member.state.lock().awaits += 1;
        let edge = Edge::new(&(self.clone() as Arc<Node>), &to);
        // On a closed device, a member that is woken runs at once, and must find the rest woken.
        closed::defer(|| cycles::check(self.member.device, &edge));
        Some(Box::new(Awaiting {
            run: self,
            _edge: edge,
        }))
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
