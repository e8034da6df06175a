//! Why a query last ran.

use std::fmt;

use hashbrown::HashSet;

use super::cause;
use super::db::Db;
use super::define::{Key, Query, Value};
use crate::diagnostic::Result;

/// The chain from an edit to a query's last run. From [`Db::explain`].
///
/// It prints as one line, such as `text("a") was edited -> words("a") -> total(())`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Explanation {
    cause: Cause,
    chain: Vec<String>,
}

/// What happened to the first link of an [`Explanation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// It is a query that had no result before.
    FirstRun,
    /// It is an input that an edit set or removed.
    Edited,
    /// It is a query that an edit [invalidated](super::Edit::invalidate).
    Invalidated,
    /// It is a query whose value had been dropped, by [`keep_at_most`](Query::keep_at_most).
    Evicted,
    /// It is a query that joined a cycle or left one.
    Cycle,
    /// It is a query that read something which changed, and which has since been
    /// [collected](super::Edit::collect).
    Forgotten,
}

impl Explanation {
    /// What happened to the first link.
    #[must_use]
    pub fn cause(&self) -> Cause {
        self.cause
    }

    /// Each link as `name(key)`. Each ran because the one before had changed, and the last is the
    /// query that was asked about.
    #[must_use]
    pub fn chain(&self) -> &[String] {
        &self.chain
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.cause {
            Cause::FirstRun => "ran for the first time",
            Cause::Edited => "was edited",
            Cause::Invalidated => "was invalidated",
            Cause::Evicted => "had been evicted",
            Cause::Cycle => "joined or left a cycle",
            Cause::Forgotten => "read something that changed and has been collected",
        };
        write!(f, "{} {what}", self.chain[0])?;
        self.chain[1..]
            .iter()
            .try_for_each(|link| write!(f, " -> {link}"))
    }
}

impl Db<'_> {
    /// Brings `query` up to date, and says why it last ran. Where several things that it read had
    /// changed, this follows one of them.
    ///
    /// ```
    /// use asyncrt::query::{Database, Db, Input};
    ///
    /// static WIDTH: Input<char, u32> = Input::new("width");
    ///
    /// #[asyncrt::query]
    /// fn area(db: &Db, shape: char) -> asyncrt::Result<u32> {
    ///     Ok(db.input(&WIDTH, &shape).map_or(0, |width| width * width))
    /// }
    ///
    /// let device = asyncrt::CpuDevice::new()?;
    /// let database = Database::new(&device);
    /// database.read(|db| area(db, 'a').copied())?;
    /// database.edit(|edit| edit.set(&WIDTH, 'a', 3));
    /// let why = database.read(|db| db.explain(&AREA, &'a'))?;
    /// assert_eq!(why.to_string(), "width('a') was edited -> area('a')");
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    ///
    /// # Errors
    /// If the read was cancelled or went too deep, and inside a query.
    pub fn explain<K: Key, V: Value>(
        &self,
        query: &'static Query<K, V>,
        key: &K,
    ) -> Result<Explanation> {
        let mut node = self.inspect("explain", query, key)?;
        self.await_trace(node).map_err(|stop| stop.error())?;
        let (mut chain, mut seen) = (Vec::new(), HashSet::new());
        let mut because = node.history().ran_because.get();
        let cause = loop {
            chain.push(self.engine.label(node));
            seen.insert(node.id());
            node = match because {
                _ if !node.is_query() => break Cause::Edited,
                cause::FIRST_RUN => break Cause::FirstRun,
                cause::INVALIDATED => break Cause::Invalidated,
                cause::EVICTED => break Cause::Evicted,
                cause::FORGOTTEN => break Cause::Forgotten,
                id if id == cause::CYCLE || seen.contains(&id) => break Cause::Cycle,
                id => self.engine.store.node(id),
            };
            if node.is_query() {
                because = node.history().changed_because.get();
            }
        };
        chain.reverse();
        Ok(Explanation { cause, chain })
    }
}
