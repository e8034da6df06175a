//! What is pending on a device, what waits on what, and noticing when none of it moves.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Device, Label, Site};
use crate::task::catch;
use crate::sync::Instant;

/// Given out in order, and never twice by one watch.
pub(crate) type NodeId = u64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// A value that no known task will complete.
    Value,
    Task,
    /// A blocking call.
    Wait,
}

/// Something unfinished.
#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) role: Role,
    pub(crate) label: Label,
    /// That of its value, if it has one.
    pub(crate) type_name: Option<&'static str>,
    /// Those that have finished since may still be listed.
    pub(crate) waits_on: Vec<NodeId>,
    /// For a fork or a blocking call: the task that cannot go on without it.
    pub(crate) holds_up: Option<NodeId>,
}

pub(crate) type Nodes = BTreeMap<NodeId, Node>;

#[derive(Default)]
pub(super) struct State {
    pub(super) nodes: Nodes,
    /// For values that are alive. An entry may outlast its node.
    pub(super) by_address: HashMap<usize, NodeId>,
    next_id: NodeId,
    /// When each blocking call began.
    waits: BTreeMap<NodeId, Instant>,
    /// The threads that are in a task or a blocking call, and are not asleep there.
    running: usize,
    /// When a task last stopped or ended, or a value was last completed.
    progress: Option<Instant>,
    /// Whether the alarm's thread is asleep with no deadline.
    alarm_rests: bool,
    closed: bool,
}

impl State {
    pub(super) fn add(&mut self, role: Role, site: Site, holds_up: Option<NodeId>) -> NodeId {
        self.next_id += 1;
        let node = Node {
            role,
            label: site.into(),
            type_name: None,
            waits_on: Vec::new(),
            holds_up,
        };
        self.nodes.insert(self.next_id, node);
        self.next_id
    }

    /// Makes `id` the node of the value at `address`.
    pub(super) fn bind(&mut self, id: NodeId, address: usize, type_name: &'static str) {
        if let Some(node) = self.nodes.get_mut(&id) {
            node.type_name = Some(type_name);
            if let Some(placeholder) = self.by_address.insert(address, id) {
                self.nodes.remove(&placeholder);
            }
        }
    }

    pub(super) fn node_at(&mut self, address: usize) -> Option<&mut Node> {
        self.nodes.get_mut(self.by_address.get(&address)?)
    }

    pub(super) fn depend(&mut self, id: NodeId, value: usize) {
        let Some((node, &value)) = self.nodes.get_mut(&id).zip(self.by_address.get(&value)) else {
            return;
        };
        let mut waits_on = std::mem::take(&mut node.waits_on);
        // One `block_on` may await values for weeks.
        if waits_on.len() == waits_on.capacity() && waits_on.len() >= 64 {
            let mut seen = std::collections::HashSet::new();
            waits_on.retain(|input| self.nodes.contains_key(input) && seen.insert(*input));
            waits_on.reserve(waits_on.len());
        }
        if waits_on.last() != Some(&value) {
            waits_on.push(value);
        }
        self.nodes.entry(id).and_modify(|node| node.waits_on = waits_on);
    }

    /// Forgets a value that has been completed or freed.
    pub(super) fn forget(&mut self, address: usize) {
        if let Some(id) = self.by_address.remove(&address) {
            self.nodes.remove(&id);
            self.progress = Some(Instant::now());
        }
    }

    /// Since when a blocking call has seen no progress.
    fn stuck_since(&self) -> Option<Instant> {
        let (_, &oldest) = self.waits.first_key_value()?;
        self.progress.max(Some(oldest))
    }
}

pub(crate) struct Watch {
    device: Device,
    state: Mutex<State>,
    changed: Condvar,
}

impl Watch {
    pub(super) fn new(device: Device) -> Arc<Self> {
        Arc::new(Self { device, state: Mutex::default(), changed: Condvar::new() })
    }

    pub(super) fn change<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let result = change(&mut state);
        if state.closed || (state.alarm_rests && !state.waits.is_empty()) {
            state.alarm_rests = false;
            self.changed.notify_one();
        }
        result
    }

    pub(crate) fn snapshot(&self) -> Nodes {
        self.state.lock().nodes.clone()
    }
}

/// A task or a blocking call under watch.
#[derive(Clone)]
pub(super) struct Watched {
    pub(super) watch: Arc<Watch>,
    pub(super) id: NodeId,
    role: Role,
}

thread_local! {
    static CURRENT: Cell<ManuallyDrop<Option<Watched>>> =
        const { Cell::new(ManuallyDrop::new(None)) };
    /// Whether `CURRENT` holds anything.
    static WATCHING: Cell<bool> = const { Cell::new(false) };
}

#[inline(always)]
pub(super) fn is_watching() -> bool {
    WATCHING.get()
}

fn swap_current(current: Option<Watched>) -> Option<Watched> {
    WATCHING.set(current.is_some());
    ManuallyDrop::into_inner(CURRENT.replace(ManuallyDrop::new(current)))
}

/// Gives `f` what this thread is running.
pub(super) fn with_current<R>(f: impl FnOnce(&Watched) -> R) -> Option<R> {
    let current = swap_current(None);
    let result = current.as_ref().map(f);
    swap_current(current);
    result
}

/// The node of what this thread is running, if that is on `device`.
pub(super) fn current_node(device: Device) -> Option<NodeId> {
    with_current(|current| (current.watch.device == device).then_some(current.id))?
}

impl Watched {
    pub(super) fn new(watch: Arc<Watch>, role: Role, site: Site, holds_up: Option<NodeId>) -> Self {
        let id = watch.change(|state| state.add(role, site, holds_up));
        Self { watch, id, role }
    }

    /// Makes this what the thread is running, in place of nothing.
    pub(super) fn start(self) {
        self.watch.change(|state| {
            state.running += 1;
            // No sooner, or the one report of a stall could come before the call's inputs are known.
            if self.role == Role::Wait {
                state.waits.entry(self.id).or_insert_with(Instant::now);
            }
        });
        swap_current(Some(self));
    }

    /// For a task that is about to run. A future says again at each poll what it waits on.
    pub(super) fn forget_inputs(&self) {
        self.watch.change(|state| state.nodes.get_mut(&self.id).map(|node| node.waits_on.clear()));
    }

    pub(super) fn remove(&self) {
        self.watch.change(|state| {
            state.nodes.remove(&self.id);
            if state.waits.remove(&self.id).is_none() {
                state.progress = Some(Instant::now());
            }
        });
    }
}

fn stop() -> Option<Watched> {
    let current = swap_current(None)?;
    current.watch.change(|state| {
        state.running -= 1;
        // A thread that only polls with `wait_timeout` must not hide a stall.
        if current.role == Role::Task {
            state.progress = Some(Instant::now());
        }
    });
    Some(current)
}

/// What this thread was running. Dropping this stops what has run since, and starts that again.
pub(super) struct Suspended(Option<Watched>);

pub(super) fn suspend() -> Suspended {
    Suspended(stop())
}

impl Drop for Suspended {
    fn drop(&mut self) {
        stop();
        if let Some(current) = self.0.take() {
            current.start();
        }
    }
}

/// What to do about a stall, and after how long.
pub(crate) struct Alarm {
    pub(crate) after: Duration,
    pub(crate) report: Box<dyn FnMut(Nodes) + Send + Sync>,
}

/// Dropping it ends the thread.
pub(super) struct AlarmThread(Arc<Watch>, Option<JoinHandle<()>>);

impl Alarm {
    pub(super) fn start(self, watch: Arc<Watch>) -> io::Result<AlarmThread> {
        let watched = watch.clone();
        let thread = thread::Builder::new().name("asyncrt-stall".into());
        let thread = thread.spawn(move || self.run(&watched))?;
        Ok(AlarmThread(watch, Some(thread)))
    }

    fn run(mut self, watch: &Watch) {
        /// Keeps a very short limit from becoming a busy loop.
        const SHORTEST_NAP: Duration = Duration::from_millis(1);
        let mut reported = None;
        let mut state = watch.state.lock();
        while !state.closed {
            let Some(since) = state.stuck_since().filter(|&since| Some(since) != reported) else {
                state.alarm_rests = true;
                watch.changed.wait(&mut state);
                continue;
            };
            let left = match state.running {
                0 => self.after.saturating_sub(since.elapsed()),
                _ => self.after.max(SHORTEST_NAP),
            };
            if left.is_zero() {
                reported = Some(since);
                let nodes = state.nodes.clone();
                // The panic hook has reported a panic, and there is nobody else to tell.
                MutexGuard::unlocked(&mut state, || _ = catch(|| (self.report)(nodes)));
            } else {
                watch.changed.wait_for(&mut state, left);
            }
        }
    }
}

impl Drop for AlarmThread {
    fn drop(&mut self) {
        self.0.change(|state| state.closed = true);
        let other = |alarm: &JoinHandle<()>| alarm.thread().id() != thread::current().id();
        if let Some(alarm) = self.1.take().filter(other) {
            _ = alarm.join();
        }
    }
}
