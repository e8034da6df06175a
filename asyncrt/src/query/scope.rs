//! The runs and the stolen parts that are in progress, each linked to the one that it is inside.
//!
//! The order of one thread decides every answer. In that order a run waits for one thing at a time:
//! whatever its first unfinished part waits for. So the first half of a fork stands for whatever it is
//! inside, and so does a second half that starts after the first has ended. Only a second half that
//! starts early is a [`Part`], and it stands for nothing until the first half ends.

use super::node::Node;
use crate::sync::{Arc, AtomicU32, AtomicUsize, Mutex, Relaxed};
use crate::waits;

/// The check or the run of one query, on the stack of the thread that has its claim.
pub(super) struct Run<'a> {
    pub(super) node: Node<'a>,
    /// How many runs it is inside, counting itself.
    pub(super) depth: usize,
    pub(super) outer: Scope<'a>,
}

/// What has become of the code that comes before a part, in the order of one thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turn {
    /// It is still running.
    Early,
    /// It has ended, and what the part waits for is what its scope waits for.
    Leading,
    /// It has settled the outcome. The part must still return, and the runs inside it are kept.
    Unwanted,
    /// It has failed the whole run, and the runs inside the part should stop too.
    Doomed,
}

pub(super) struct Part {
    /// The nearest part that it is inside, in this run or an outer one.
    pub(super) outer: Option<Arc<Part>>,
    /// That of the run whose part it is.
    pub(super) depth: usize,
    /// ORDERING: Relaxed. The graph reads it under `link`'s lock. Anyone else follows the alarm, or
    /// only saves work by it.
    turn: AtomicU32,
    /// How many parts of the read had been doomed when this one was last found to be inside none.
    /// ORDERING: Relaxed, as an old count only causes another look.
    pub(super) cleared: AtomicUsize,
    pub(super) link: Mutex<Option<Link>>,
}

impl Part {
    pub(super) fn new(outer: Option<&Arc<Part>>, depth: usize, turn: Turn) -> Arc<Self> {
        Arc::new(Self {
            outer: outer.cloned(),
            depth,
            turn: AtomicU32::new(turn as u32),
            cleared: AtomicUsize::new(0),
            link: Mutex::new(None),
        })
    }

    pub(super) fn turn(&self) -> Turn {
        [Turn::Early, Turn::Leading, Turn::Unwanted, Turn::Doomed][self.turn.load(Relaxed) as usize]
    }

    /// Returns whether the part is in the graph of waits.
    pub(super) fn set_turn(&self, turn: Turn) -> bool {
        let link = self.link.lock();
        self.turn.store(turn as u32, Relaxed);
        link.is_some()
    }

    pub(super) fn is_unwanted(&self) -> bool {
        matches!(self.turn(), Turn::Unwanted | Turn::Doomed)
    }
}

/// A scope's node in the graph of waits, and the edge to it from the scope that it is inside.
pub(super) struct Link {
    pub(super) node: Arc<waits::Node>,
    pub(super) edge: Option<Arc<waits::Edge>>,
}

/// The nearest run and the nearest part. Whichever is further in is the scope itself.
#[derive(Clone, Copy, Default)]
pub(super) struct Scope<'a> {
    pub(super) run: Option<&'a Run<'a>>,
    pub(super) part: Option<&'a Arc<Part>>,
}

impl<'a> Scope<'a> {
    /// Whether it is a read's own closure, which nothing can wait for.
    pub(super) fn is_root(self) -> bool {
        self.run.is_none() && self.part.is_none()
    }

    /// The scope itself, if that is a part.
    pub(super) fn own_part(self) -> Option<&'a Arc<Part>> {
        let depth = self.run.map_or(0, |run| run.depth);
        self.part.filter(|part| part.depth >= depth)
    }

    pub(super) fn outer(self) -> Self {
        match self.own_part() {
            Some(part) => Self {
                part: part.outer.as_ref(),
                ..self
            },
            None => self.run.map_or(self, |run| run.outer),
        }
    }

    /// Whether it is, or is inside, a part of its run that is no longer wanted.
    pub(super) fn is_unwanted(self) -> bool {
        let scopes = std::iter::successors(Some(self), |scope| Some(scope.outer()));
        scopes
            .map_while(Self::own_part)
            .any(|part| part.is_unwanted())
    }
}
