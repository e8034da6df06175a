//! Drops the futures of a closed device that nothing can wake, because they await one another.
//!
//! A value's waiters lead to what depends on it: maps, joins, indirect values, races, and the wakers
//! of futures. So a walk from each suspended future finds the wakers that cannot fire before it ends.
//! A future may go on if it has a waker that no walk found, or one behind a future that may go on.
//! The rest never can. Wakers that could only [stop](super::stopper) a future do not count.
//!
//! A waker anywhere else counts as able to fire, even if the future holds it itself. So does one
//! behind a promise, an open value or an indirect value without a target: users move those about
//! unseen, so one in a suspended future looks just like one on a thread that is about to complete it.
//! The walk is not atomic, so it can misjudge a future whose wakers another thread both adds and
//! drops while it runs.

use hashbrown::{HashMap, HashSet};

use super::suspended;
use super::waker::Node;
use crate::device::DeviceRef;
use crate::pool::{DeviceId, Urgency, closed};
use crate::sync::{Arc, Mutex, global};
use crate::value::handle::AnyAsyncValueRef;
use crate::value::kernel::{Cell, Link, Target, VTable};
use crate::value::nodes::{flat_map, indirect};
use crate::value::waiters::{List, Relay, relay_of};

global! {
    /// Two searches at once could each pause a part of one cycle, and neither see it whole.
    static SEARCH: Mutex<()> = Mutex::new(());
}

/// What waits directly for a pending value.
#[derive(Default)]
struct Dependents {
    /// Values that cannot complete before it does.
    values: Vec<Cell>,
    /// Paused futures, once for each waker.
    futures: Vec<Node>,
    /// The addresses of relays, once for each waker.
    relays: Vec<usize>,
}

/// A relay, of which the walks have found some wakers.
struct Relayed {
    relay: Arc<dyn Relay>,
    found: usize,
    /// Its result, once they have found all that could decide it.
    result: Option<AnyAsyncValueRef>,
}

/// How many wakers a future had when we paused it, and how many the walks have found.
struct Wakers {
    at_pause: usize,
    found: usize,
}

#[derive(Default)]
struct Graph {
    paused: HashMap<Node, Wakers>,
    /// Every value that was reached. All stay pending while the futures are paused.
    dependents: HashMap<Cell, Dependents>,
    relays: HashMap<usize, Relayed>,
    unvisited: Vec<Cell>,
}

impl Graph {
    /// Pauses a future if it is suspended. Returns whether it is paused, now or from before.
    ///
    /// # Safety
    /// The node is allocated during the call.
    unsafe fn pause(&mut self, node: Node) -> bool {
        // SAFETY: the caller keeps the node allocated.
        if let Some(at_pause) = unsafe { node.pause() } {
            self.paused.insert(node, Wakers { at_pause, found: 0 });
            self.unvisited.push(node.0);
        }
        self.paused.contains_key(&node)
    }

    /// Counts one of a relay's wakers as found, and returns the relay's address.
    fn count(&mut self, relay: &Arc<dyn Relay>) -> usize {
        let address = Arc::as_ptr(relay).addr();
        let new = || Relayed {
            relay: relay.clone(),
            found: 0,
            result: None,
        };
        self.relays.entry(address).or_insert_with(new).found += 1;
        address
    }

    /// # Safety
    /// `cell` is a paused future's value, or cannot complete before such a value does.
    unsafe fn visit(&mut self, cell: Cell) {
        let mut found = Dependents::default();
        // SAFETY: a paused future cannot end, so the value stays pending, and its producer keeps it
        // allocated. So do its links, the tasks that they belong to, and its lists of subscribers.
        // Every task link and countdown starts with a `task_header`, and one whose table is a
        // node's is that node's prefix. A waker under a list's lock keeps its node allocated.
        unsafe {
            for link in cell.waiters().1 {
                let task = match Link::target(link) {
                    Target::Task => link.cast(),
                    Target::Edge(join) => join.cast(),
                    Target::Callback(_) => {
                        found.values.extend(indirect::waiting_through(link));
                        if let Some(list) = List::at(link) {
                            list.visit_wakers(|waker| {
                                let node = Node::of(waker).filter(|&node| self.pause(node));
                                found.futures.extend(node);
                                found
                                    .relays
                                    .extend(relay_of(waker).map(|it| self.count(it)));
                            });
                        }
                        continue;
                    }
                };
                if VTable::of(task).is_node {
                    found.values.push(Cell::of_prefix(task));
                }
                found.values.extend(flat_map::resolved_by(task));
            }
        }
        for node in &found.futures {
            self.paused
                .get_mut(node)
                .expect("it was paused above")
                .found += 1;
        }
        for address in &found.relays {
            let relayed = self.relays.get_mut(address).expect("it was counted above");
            if relayed.result.is_none() {
                relayed.result = relayed.relay.result_behind(relayed.found);
                self.unvisited
                    .extend(relayed.result.as_ref().map(|it| it.cell()));
            }
        }
        self.unvisited.extend(&found.values);
        self.dependents.insert(cell, found);
    }

    /// The values that may yet complete, as far as the paused futures decide that.
    fn live(&self) -> HashSet<Cell> {
        let mut blockers = HashMap::<Cell, usize>::new();
        for &value in self.dependents.values().flat_map(|found| &found.values) {
            *blockers.entry(value).or_default() += 1;
        }
        let (mut next, mut wakerless) = (Vec::new(), Vec::new());
        for (node, wakers) in &self.paused {
            // SAFETY: we have paused the future.
            if wakers.found != wakers.at_pause || wakers.found != unsafe { node.wakers() } {
                next.push(node.0);
            } else if wakers.found == 0 {
                wakerless.push(node.0);
            }
        }
        // These are cancelled. But they are in no cycle, so what awaits them goes on with that error.
        next.extend(&wakerless);
        let mut live = HashSet::new();
        while let Some(cell) = next.pop() {
            if live.insert(cell) {
                // A future or a relay needs any one of its wakers, and another value all of its inputs.
                let Dependents {
                    values,
                    futures,
                    relays,
                } = &self.dependents[&cell];
                let results = relays
                    .iter()
                    .filter_map(|it| self.relays[it].result.as_ref());
                next.extend(results.map(|it| it.cell()));
                next.extend(futures.iter().map(|node| node.0));
                for value in values {
                    let left = blockers.get_mut(value).expect("it was counted above");
                    *left -= 1;
                    next.extend((*left == 0).then_some(*value));
                }
            }
        }
        wakerless.iter().for_each(|cell| _ = live.remove(cell));
        live
    }
}

/// Cancels the futures that nothing can wake, from those of `device`, which has closed.
pub(super) fn cancel_unwakeable(device: DeviceId) {
    let search = SEARCH.lock();
    let mut graph = Graph::default();
    // SAFETY: `visit` gives only nodes that are allocated during the call.
    suspended::visit(|node| unsafe {
        if node.0.header().device == device {
            graph.pause(node);
        }
    });
    while let Some(cell) = graph.unvisited.pop() {
        if !graph.dependents.contains_key(&cell) {
            // SAFETY: only paused futures and the dependents of visited values are ever listed. A
            // relay's result is one, by the trait's condition: each waker that we counted waits for
            // a visited value, each value is visited once, and we keep the handle.
            unsafe { graph.visit(cell) };
        }
    }
    let live = graph.live();
    // While the results are pending, so that our handles make none of them look shared.
    drop(graph.relays);
    // SAFETY: we paused each of these, which keeps it allocated, and resume it once.
    let resume = |node: Node| unsafe {
        let is_open = DeviceRef::from_id(node.0.header().device).is_open();
        node.resume(!is_open && !live.contains(&node.0))
    };
    let tasks: Vec<_> = graph.paused.into_keys().filter_map(resume).collect();
    drop(search);
    closed::defer(|| {
        for (device, task) in tasks {
            device.submit(task, Urgency::Parallel);
        }
    });
}
