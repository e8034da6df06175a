//! Computations that wait for one another, and ending those that do so in a cycle.
//!
//! **No cycle is missed.** An edge is entered at both of its ends, each under that node's lock,
//! before its search starts. Locks order those steps, so the search for whichever edge of a cycle
//! is entered last sees all the others.
//!
//! **No cycle is imagined.** A search locks one node at a time, so the edges of the path that it
//! finds may never have existed together. The path is checked again with all of its nodes locked,
//! and they are ended under those same locks, so none of them can see another's error first.
//!
//! **It is cheap.** A search for each new edge would be quadratic on a dense graph. So an edge
//! gets a few steps in each direction, which settle most, and the rest can be given to one
//! [`Finder`] together, whose cost is linear in what they reach.

use super::error::{Key, describe, survive};
use super::roster::{Roster, Ticket};
use super::search::{Search, Step, Vertex};
use crate::diagnostic::Diagnostic;
use crate::sync::{Arc, Mutex, global};

/// How many steps [`Edge::check_nearby`] takes in each direction.
const NEARBY: usize = 24;

global! {
    /// Held by whoever locks several nodes, which only happens once a cycle has been found.
    static ENDING: Mutex<()> = Mutex::new(());
}

/// What a node stands for. No lock of the graph is held during these calls, unless they say so.
pub(crate) trait Member: Send + Sync + 'static {
    /// `name(key)`. A cycle's error leaves out the members that have none.
    fn label(&self) -> Option<String>;

    /// What [`Diagnostic::cycle_keys`] gives for this member.
    fn key(&self) -> Option<Key> {
        None
    }

    /// Called by the thread that found a cycle, once all of its members have been marked as ended.
    fn end_in_cycle(&self, _error: &Diagnostic) {}

    /// Whether it goes on waiting after a cycle has given it an error, as a stack frame does for
    /// its other parts, and so can be in more cycles. Each cycle needs one member that does not.
    /// It is called under the graph's locks.
    fn outlasts_cycles(&self) -> bool {
        false
    }

    /// Whether it is waited for only because its frame must return, and its result is not wanted.
    /// A cycle through it is a deadlock but no dependency cycle, so only the next member that
    /// [can give way](Self::can_give_way) is ended. It is called under the graph's locks.
    fn is_unwanted(&self) -> bool {
        false
    }

    /// Whether it is a blocked call that can fail alone. It is called under the graph's locks.
    fn can_give_way(&self) -> bool {
        false
    }
}

/// One computation.
pub(crate) struct Node<M: ?Sized = dyn Member> {
    state: Mutex<State>,
    pub(crate) member: M,
}

/// An [`Edge`] owns both of its ends, so these lists never hold the last reference to a node.
#[derive(Default)]
struct State {
    waits_for: Roster<Arc<Node>>,
    waiters: Roster<Arc<Node>>,
    /// Whether the outcome is settled. The node is then in no cycle, whatever edges it has left.
    ended: bool,
    cycle: Option<Diagnostic>,
}

impl<M: Member> Node<M> {
    pub(crate) fn new(member: M) -> Arc<Self> {
        let state = Mutex::default();
        Arc::new(Self { state, member })
    }
}

impl<M: ?Sized> Node<M> {
    /// Keeps the node out of any cycle from here on. Returns the error of one that ended it first.
    pub(crate) fn finish(&self) -> Option<Diagnostic> {
        let mut state = self.state.lock();
        state.ended = true;
        state.cycle.clone()
    }

    /// The error of the cycle that ended the node, if one did.
    pub(crate) fn cycle(&self) -> Option<Diagnostic> {
        self.state.lock().cycle.clone()
    }
}

/// Says that one node waits for another, until it is dropped.
pub(crate) struct Edge {
    from: (Arc<Node>, Ticket),
    to: (Arc<Node>, Ticket),
}

impl Edge {
    /// The caller must see to a search, unless a later edge's is sure to pass through this one.
    pub(crate) fn new(from: &Arc<Node>, to: &Arc<Node>) -> Self {
        let outgoing = from.state.lock().waits_for.insert(to.clone());
        let incoming = to.state.lock().waiters.insert(from.clone());
        Self {
            from: (from.clone(), outgoing),
            to: (to.clone(), incoming),
        }
    }

    /// Ends every cycle through this edge, at a cost that is linear in what the edge leads to.
    pub(crate) fn break_cycles(&self) {
        if let Some(rest) = self.check_nearby() {
            Finder::new(vec![rest]).advance(usize::MAX);
        }
    }

    /// Ends the short cycles through this edge, in constant time. Unless that shows that there is
    /// no other, it returns a node that must be given to a [`Finder`].
    #[must_use]
    pub(crate) fn check_nearby(&self) -> Option<Arc<Node>> {
        let (from, to) = (&self.from.0, &self.to.0);
        let leads_nowhere = to.state.lock().waits_for.is_empty();
        if leads_nowhere || from.state.lock().waiters.is_empty() {
            return None;
        }
        if Finder::new(vec![to.clone()]).advance(NEARBY) {
            return None;
        }
        let mut backward = Search::new(vec![Toward::<false>(from.clone())]);
        let mut steps = (0..NEARBY).map(|_| backward.step());
        match steps.find(|step| !matches!(step, Step::Going)) {
            Some(Step::Done) => None,
            _ => Some(to.clone()),
        }
    }
}

impl Drop for Edge {
    fn drop(&mut self) {
        self.to.0.state.lock().waiters.remove(self.to.1);
        self.from.0.state.lock().waits_for.remove(self.from.1);
    }
}

/// A node, with its edges read forwards or backwards.
#[derive(Clone)]
struct Toward<const FORWARD: bool>(Arc<Node>);

impl<const FORWARD: bool> Vertex for Toward<FORWARD> {
    fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    fn next_edge(&self, cursor: &mut Ticket) -> Option<Option<Self>> {
        let state = self.0.state.lock();
        let edges = match FORWARD {
            true => &state.waits_for,
            false => &state.waiters,
        };
        let (ticket, next) = edges.before(*cursor).filter(|_| !state.ended)?;
        *cursor = ticket;
        Some(next.cloned().map(Self))
    }
}

/// Ends the cycles that some nodes lead to, in as many instalments as its owner likes.
pub(crate) struct Finder(Search<Toward<true>>);

impl Finder {
    pub(crate) fn new(roots: Vec<Arc<Node>>) -> Self {
        Self(Search::new(roots.into_iter().map(Toward).collect()))
    }

    /// Takes at most `steps` steps, and returns whether the search is over.
    pub(crate) fn advance(&mut self, steps: usize) -> bool {
        for _ in 0..steps {
            match self.0.step() {
                Step::Going => {}
                Step::Cycle(depth) => {
                    let cycle: Vec<_> = self.0.path_from(depth).map(|node| &node.0).collect();
                    let broken = end(&cycle);
                    self.0.forget_from(depth + broken + 1);
                }
                Step::Done => return true,
            }
        }
        false
    }
}

/// Gives the nodes of `cycle` one error, if it is still whole. Either way, it returns the first
/// node that no longer waits for the next.
#[cold]
fn end(cycle: &[&Arc<Node>]) -> usize {
    let members = || cycle.iter().map(|node| &node.member);
    let key = |member: &dyn Member| survive(|| member.key()).flatten();
    let error =
        describe(members().filter_map(|member| Some((survive(|| member.label())??, key(member)))));

    let ending = ENDING.lock();
    let mut states: Vec<_> = cycle.iter().map(|node| node.state.lock()).collect();
    let nexts = cycle.iter().cycle().skip(1);
    let broken = states.iter().zip(nexts).position(|(state, next)| {
        state.ended || !state.waits_for.iter().any(|node| Arc::ptr_eq(node, next))
    });
    if let Some(broken) = broken {
        return broken;
    }
    let unwanted = members().position(Member::is_unwanted);
    let gives_way = unwanted.and_then(|unwanted| {
        let mut onward = (1..=cycle.len()).map(|ahead| (unwanted + ahead) % cycle.len());
        onward.find(|&at| cycle[at].member.can_give_way())
    });
    let ended = gives_way.map_or(0..cycle.len(), |at| at..at + 1);
    for at in ended.clone() {
        states[at].ended = !cycle[at].member.outlasts_cycles();
        states[at].cycle.get_or_insert_with(|| error.clone());
    }
    let broken = states.iter().position(|state| state.ended);
    drop((states, ending));
    for node in &cycle[ended] {
        survive(|| node.member.end_in_cycle(&error));
    }
    broken.expect("a cycle has a member that does not outlast it")
}
