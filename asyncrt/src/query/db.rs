//! The state of a database, of a read, and of one thread's place in that read.
//!
//! These refer to one another through the queries' functions, which take a [`Db`]. What is done with
//! them is in the modules above this one.

use std::any::Any;
use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::sync::OnceLock;

use hashbrown::HashMap;

use super::gate::Gate;
use super::inside::Surroundings;
use super::node::{Claim, Node, Vacancy};
use super::readers::{Changes, Readers};
use super::recency::Recency;
use super::scope::{Part, Run, Scope};
use super::state::State;
use super::store::{Spares, Store};
use super::threads::Threads;
use super::trace::{Draft, Id, Start};
use super::watched::Watched;
use crate::diagnostic::Diagnostic;
use crate::kit::{Buckets, TaskGroup};
use crate::sync::{Arc, AtomicUsize, CachePadded, Mutex, Release};
use crate::waits;

/// What all handles to a database share.
pub(super) struct Shared {
    pub(super) gate: Gate<Engine>,
    /// Changes whenever some `Db` may have to stop, so that a hit has one word to look at. It is
    /// always even.
    pub(super) alarm: CachePadded<AtomicUsize>,
    pub(super) watched: Mutex<Watched>,
    pub(super) threads: Threads,
    pub(super) max_depth: usize,
    pub(super) verify: bool,
}

impl Shared {
    pub(super) fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    pub(super) fn raise_alarm(&self) {
        // ORDERING: Release hands the reason to the Acquire in `Db::look_for_stop`.
        self.alarm.fetch_add(2, Release);
    }
}

/// What reads share, and an edit has to itself.
pub(super) struct Engine {
    pub(super) store: Store,
    pub(super) readers: Readers,
    /// By number. Each is there before its first node.
    pub(super) definitions: Buckets<OnceLock<Box<Definition>>>,
    /// The workspaces that no thread is using: during an edit, all.
    #[expect(clippy::vec_box, reason = "a workspace moves into and out of each run")]
    pub(super) workspaces: Mutex<Vec<Box<Workspace>>>,
    /// Goes up by one at each edit.
    pub(super) revision: u32,
}

/// A query or an input, and what this database has noted about it.
pub(super) struct Definition {
    pub(super) keys: &'static dyn Keys,
    pub(super) function: Option<&'static dyn Function>,
    pub(super) usage: Mutex<Usage>,
}

#[derive(Default)]
pub(super) struct Usage {
    pub(super) tally: Tally,
    pub(super) recency: Recency,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub(super) runs: u64,
    pub(super) reuses: u64,
}

/// A query or an input, without its types.
pub(super) trait Keys: Sync {
    fn name(&self) -> &'static str;

    fn key<'s>(&self, node: Node<'s>) -> &'s dyn AnyKey;

    /// `name(key)`.
    fn label(&self, node: Node<'_>) -> String {
        waits::label(self.name(), self.key(node))
    }
}

pub(super) trait AnyKey: fmt::Debug {
    /// A copy for a cycle's error.
    fn share(&self) -> Arc<dyn Any + Send + Sync>;
}

impl<K: fmt::Debug + Clone + Send + Sync + 'static> AnyKey for K {
    fn share(&self) -> Arc<dyn Any + Send + Sync> {
        Arc::new(self.clone())
    }
}

/// A query, without its types. None of these unwinds.
pub(super) trait Function: Sync {
    fn keep_at_most(&self) -> Option<usize>;

    /// Runs the function. Unless the run was stopped, it stores the result and returns whether
    /// that differs from the last.
    fn run(&self, db: &Db<'_>, claim: &mut Claim<'_>) -> Result<bool, Stop>;

    /// Stores the result for a member of a cycle, and returns whether that differs from the last.
    fn end_in_cycle(&self, vacancy: Vacancy<'_>, error: &Diagnostic) -> bool;

    /// Runs the function for a node that is ready, and returns whether it gives another result.
    fn differs(&self, db: &Db<'_>, node: Node<'_>) -> bool;
}

/// What one thread notes without touching anything shared. It goes down into each run, and a fork
/// passes it from half to half.
#[derive(Default)]
pub(super) struct Workspace {
    pub(super) draft: Draft,
    /// The states of what the innermost run has read, together. Only `REPORTS` means anything.
    pub(super) below: State,
    /// Why the innermost run has ended, if it has.
    pub(super) stop: Option<Stop>,
    pub(super) spares: Spares,
    pub(super) changes: Changes,
    /// By number.
    tallies: Vec<Tally>,
    /// The values of queries with `keep_at_most` that it has used, with their numbers.
    used: Vec<(u32, Id)>,
}

impl Workspace {
    #[inline]
    pub(super) fn tally(&mut self, node: Node<'_>) -> &mut Tally {
        #[cold]
        fn lengthen(tallies: &mut Vec<Tally>, len: usize) {
            tallies.resize(len, Tally::default());
        }
        let number = node.number() as usize;
        if self.tallies.len() <= number {
            lengthen(&mut self.tallies, number + 1);
        }
        &mut self.tallies[number]
    }

    #[inline(never)]
    pub(super) fn note_use(&mut self, engine: &Engine, node: Node<'_>) {
        const BATCH: usize = 256;
        self.used.push((node.number(), node.id()));
        if self.used.len() >= BATCH {
            self.hand_in_uses(engine);
        }
    }

    fn hand_in_uses(&mut self, engine: &Engine) {
        for group in self.used.chunk_by(|a, b| a.0 == b.0) {
            let mut usage = engine.definition(group[0].0).usage.lock();
            group.iter().for_each(|&(_, id)| usage.recency.touch(id));
        }
        self.used.clear();
    }
}

impl Engine {
    pub(super) fn new() -> Self {
        Self {
            store: Store::new(),
            readers: Readers::new(),
            definitions: Buckets::default(),
            workspaces: Mutex::default(),
            // A debug build runs out of revisions at once, so the tests see it.
            revision: if cfg!(debug_assertions) {
                u32::MAX - 6
            } else {
                0
            },
        }
    }

    #[inline]
    pub(super) fn define(
        &self,
        number: u32,
        keys: &'static dyn Keys,
        function: Option<&'static dyn Function>,
    ) {
        self.definitions.get_or_grow(number).get_or_init(|| {
            let usage = Mutex::default();
            Box::new(Definition {
                keys,
                function,
                usage,
            })
        });
    }

    #[inline]
    pub(super) fn definition(&self, number: u32) -> &Definition {
        let definition = self.definitions.get(number).and_then(OnceLock::get);
        definition.expect("a definition comes before its nodes")
    }

    #[inline]
    pub(super) fn function(&self, node: Node<'_>) -> &'static dyn Function {
        let function = self.definition(node.number()).function;
        function.expect("only a query's node is ever claimed")
    }

    pub(super) fn label(&self, node: Node<'_>) -> String {
        self.definition(node.number()).keys.label(node)
    }

    #[cold]
    pub(super) fn take_workspace(&self) -> Box<Workspace> {
        let idle = self.workspaces.lock().pop();
        idle.unwrap_or_default()
    }

    #[cold]
    pub(super) fn return_workspace(&self, mut workspace: Box<Workspace>) {
        workspace.draft.clear();
        (workspace.below, workspace.stop) = (State::NONE, None);
        workspace.hand_in_uses(self);
        for (number, tally) in (0..).zip(&mut workspace.tallies) {
            if *tally != Tally::default() {
                let Tally { runs, reuses } = std::mem::take(tally);
                let total = &mut self.definition(number).usage.lock().tally;
                total.runs += runs;
                total.reuses += reuses;
            }
        }
        self.workspaces.lock().push(workspace);
    }
}

/// One call of `Database::read`.
pub(super) struct Read<'a> {
    pub(super) shared: &'a Arc<Shared>,
    pub(super) group: Option<&'a TaskGroup>,
    pub(super) surroundings: Surroundings,
    /// How many of its parts have been doomed.
    ///
    /// ORDERING: Release, to the Acquire in `Db::is_doomed`, for the part's turn.
    pub(super) doomed: AtomicUsize,
    /// With `verify`: the nodes that it has computed, and the difference that it found, if any.
    pub(super) computed: Mutex<HashMap<Id, Option<Diagnostic>>>,
    /// Whether the device is being profiled or traced.
    #[cfg(any(feature = "profile", feature = "tracing"))]
    pub(super) observed: bool,
}

/// Why a run, or the rest of it from some part on, has ended before its function has returned.
#[derive(Clone)]
pub(super) enum Stop {
    /// It is a member of this cycle.
    Cycle(Diagnostic),
    /// It ends with this error, which is not remembered.
    Failed(Diagnostic),
    /// It was blocked in a deadlock that is no cycle of queries. It is not remembered.
    GaveWay,
    /// It was a check, and has found that the query must run.
    Changed,
}

/// The way into a database for a query, or for the closure of a [`read`](super::Database::read).
///
/// Everything that a query reads through it is tracked. It is neither `Send` nor `Sync`, so no read
/// can escape that: to work in parallel, use [`map`](Self::map) or [`join`](Self::join).
pub struct Db<'db> {
    pub(super) engine: &'db Engine,
    pub(super) alarm: &'db AtomicUsize,
    pub(super) read: &'db Read<'db>,
    /// The alarm as last attended to, plus [`WARY`] if no hit may take the short way.
    pub(super) calm: Cell<usize>,
    /// How many runs it is inside. At zero nothing is tracked, and nothing stops for good.
    pub(super) depth: usize,
    pub(super) run: Option<&'db Run<'db>>,
    /// The nearest part outside the run, and the nearest inside it.
    pub(super) outer_part: Option<&'db Arc<Part>>,
    pub(super) own_part: Option<Arc<Part>>,
    /// Taken from the engine when it is first needed.
    pub(super) workspace: Cell<Option<Box<Workspace>>>,
    /// Where the run's trace starts. A half of a fork has none, as it never finishes the trace.
    pub(super) start: Start,
    pub(super) is_half: bool,
    pub(super) thread: PhantomData<*const ()>,
}

/// Makes a word differ from the alarm.
pub(super) const WARY: usize = 1;

impl<'db> Db<'db> {
    #[inline]
    pub(super) fn shared(&self) -> &'db Arc<Shared> {
        self.read.shared
    }

    #[inline]
    pub(super) fn scope(&self) -> Scope<'_> {
        Scope {
            run: self.run,
            part: self.own_part.as_ref().or(self.outer_part),
        }
    }

    /// Calls `f` with a `Db` that is one run deeper, and lends it the workspace.
    #[inline]
    pub(super) fn deeper<R>(
        &self,
        run: Option<&Run<'_>>,
        own_part: Option<Arc<Part>>,
        f: impl FnOnce(&Db<'_>) -> R,
    ) -> R {
        let mut workspace = self.take_workspace();
        let (start, below) = (
            workspace.draft.begin(),
            std::mem::take(&mut workspace.below),
        );
        let mut inner = Db {
            calm: self.calm.clone(),
            depth: self.depth + 1,
            run,
            outer_part: self.scope().part,
            own_part,
            workspace: Cell::new(Some(workspace)),
            start,
            is_half: false,
            ..*self
        };
        let result = f(&inner);
        let mut workspace = inner.take_workspace();
        // Nothing else in it has a destructor, which this saves calling.
        drop(inner.own_part.take());
        std::mem::forget(inner);
        workspace.draft.end(start);
        workspace.below = below;
        if workspace.stop.is_some() {
            workspace.stop = None;
        }
        self.put_workspace(workspace);
        result
    }

    #[inline]
    pub(super) fn take_workspace(&self) -> Box<Workspace> {
        (self.workspace.take()).unwrap_or_else(|| self.engine.take_workspace())
    }

    #[inline]
    pub(super) fn put_workspace(&self, workspace: Box<Workspace>) {
        // The cell is empty, and this says so without a check.
        std::mem::forget(self.workspace.replace(Some(workspace)));
    }

    /// `f` must not use this `Db`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn with_workspace<R>(&self, f: impl FnOnce(&mut Workspace) -> R) -> R {
        /// Puts it back also if a key's code panics.
        struct Lent<'a, 'db>(&'a Db<'db>, Option<Box<Workspace>>);
        impl Drop for Lent<'_, '_> {
            #[inline]
            fn drop(&mut self) {
                if let Some(workspace) = self.1.take() {
                    self.0.put_workspace(workspace);
                }
            }
        }
        let mut lent = Lent(self, None);
        f(lent.1.insert(self.take_workspace()))
    }

    /// Notes a read, unless nothing is tracked. The run must not have stopped.
    #[inline]
    pub(super) fn track(&self, id: Id, state: State) {
        if self.depth > 0 {
            self.with_workspace(|workspace| {
                workspace.draft.read(id);
                workspace.below = workspace.below | state;
            });
        }
    }

    /// Why the run has ended, if it has.
    #[inline]
    pub(super) fn stopped(&self) -> Option<Stop> {
        if self.calm.get() & WARY == 0 || self.depth == 0 {
            return None;
        }
        self.with_workspace(|workspace| workspace.stop.clone())
    }

    #[inline]
    pub(super) fn is_stopped(&self) -> bool {
        self.stopped().is_some()
    }
}

impl Drop for Db<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(workspace) = self.workspace.get_mut().take() {
            self.engine.return_workspace(workspace);
        }
    }
}

impl fmt::Debug for Db<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = self.run.map(|run| self.engine.label(run.node));
        f.debug_struct("Db")
            .field("query", &query)
            .finish_non_exhaustive()
    }
}
