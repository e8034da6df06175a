//! Reading queries and inputs, and making and gathering reports.

use std::borrow::Borrow;
use std::hash::Hash;

use hashbrown::HashSet;

use super::db::{Db, Function, Stop};
use super::define::{Input, Key, Query, Value};
use super::node::{History, Node};
use super::state::State;
use super::store::Found;
use super::trace::Trace;
use crate::diagnostic::{Diagnostic, Result};
use crate::kit::DiagnosticSink;
use crate::probe::probe;

impl<'db> Db<'db> {
    /// The result of `query` for `key`. The query runs here, unless it is up to date or another
    /// thread is running it.
    ///
    /// `key` is a `&K` or its borrowed form, such as a `&str` for a `String`. It is cloned only the
    /// first time.
    ///
    /// # Errors
    /// The query's own error, which may be [`Panicked`](crate::ErrorKind::Panicked) or the
    /// [`Cycle`](crate::ErrorKind::Cycle) that it is a member of. The caller may handle those.
    ///
    /// These errors end the calling query, whatever it goes on to return, and its later calls fail
    /// at once:
    /// - [`Cycle`](crate::ErrorKind::Cycle), if this call makes the caller a member of one.
    /// - [`Cancelled`](crate::ErrorKind::Cancelled), if an edit or the read's group stopped the read.
    /// - [`Limit`](crate::ErrorKind::Limit), if queries nest deeper than
    ///   [`max_depth`](super::DatabaseBuilder::max_depth), or the system refuses more stack.
    /// - `Cancelled`, `Limit` or [`TimedOut`](crate::ErrorKind::TimedOut), if the query returns one
    ///   itself, or an error that has one as a cause or a note.
    /// - A difference that [`verify`](super::DatabaseBuilder::verify) has found.
    #[inline]
    pub fn get<K, V, Q>(&self, query: &'static Query<K, V>, key: &Q) -> Result<&'db V>
    where
        K: Key + Borrow<Q>,
        V: Value,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        self.get_by(
            query,
            key,
            |stored| stored.borrow() == key,
            || key.to_owned().into(),
        )
    }

    /// [`get`](Self::get) for the macro, whose key may be a tuple of borrowed parts. `borrowed`
    /// hashes as the key does.
    #[doc(hidden)]
    #[inline]
    pub fn get_by<K: Key, V: Value>(
        &self,
        query: &'static Query<K, V>,
        borrowed: &(impl Hash + ?Sized),
        is_key: impl Fn(&K) -> bool,
        to_key: impl FnOnce() -> K,
    ) -> Result<&'db V> {
        let store = &self.engine.store;
        let hash = store.hash(borrowed);
        let found = store.find_by(&query.tag, hash, is_key);
        if let Some((node, slot)) = found
            && let (state, Some(result)) = slot.current()
            && self.is_calm()
            && query.keep.is_none()
        {
            self.note_asked(&slot.extra);
            self.track(node.id(), state);
            return result.as_ref().map_err(Diagnostic::clone);
        }
        self.get_slowly(query, to_key, hash, found.map(|(node, _)| node))
    }

    #[inline(never)]
    fn get_slowly<K: Key, V: Value>(
        &self,
        query: &'static Query<K, V>,
        to_key: impl FnOnce() -> K,
        hash: u32,
        node: Option<Node<'db>>,
    ) -> Result<&'db V> {
        let node = match node {
            Some(node) => node,
            None => self.insert(query, hash, to_key())?.0,
        };
        self.fetch(node, query, query.keep.is_some())
            .map_err(|stop| stop.error())?;
        let (_, result) = node.slot(&query.tag).current();
        let result = result.expect("a node stays ready until the next edit");
        result.as_ref().map_err(Diagnostic::clone)
    }

    /// Adds a key, unless the run has stopped.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn insert<K: Key, V: Value>(
        &self,
        query: &'static Query<K, V>,
        hash: u32,
        key: K,
    ) -> Result<Found<'db, History, K, Result<V>>> {
        self.check_cancelled()?;
        Ok(self.with_workspace(|workspace| {
            query.insert(self.engine, &mut workspace.spares, hash, key)
        }))
    }

    /// Writes to the node only once in a revision.
    #[inline]
    fn note_asked(&self, history: &History) {
        if history.asked_at.get() != self.engine.revision {
            history.asked_at.set(self.engine.revision);
        }
    }

    /// Makes the node ready, and notes the read.
    fn fetch(&self, node: Node<'_>, function: &dyn Function, is_limited: bool) -> Result<(), Stop> {
        self.note_asked(node.history());
        let state = self.refresh(node, function, State::READY)?;
        if self.shared().verify {
            self.verify(node)?;
        }
        if is_limited {
            self.with_workspace(|workspace| workspace.note_use(self.engine, node));
        }
        self.track(node.id(), state);
        probe!(self.observe_read(node));
        Ok(())
    }

    /// The value of `input` for `key`, if an edit has set one. Its absence is tracked too.
    ///
    /// `key` is a `&K` or its borrowed form, such as a `&str` for a `String`.
    #[inline]
    pub fn input<K, V, Q>(&self, input: &'static Input<K, V>, key: &Q) -> Option<&'db V>
    where
        K: Key + Borrow<Q>,
        V: Value,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        let store = &self.engine.store;
        let hash = store.hash(key);
        let Some((node, slot)) = store.find(&input.tag, hash, key) else {
            self.track_absence(input, hash, key);
            return None;
        };
        self.mark(|draft| draft.read(node.id()));
        slot.current().1
    }

    #[cold]
    fn track_absence<K: Key, V: Value, Q>(&self, input: &'static Input<K, V>, hash: u32, key: &Q)
    where
        Q: ToOwned<Owned: Into<K>> + ?Sized,
    {
        if self.depth > 0 && !self.is_stopped() {
            let key = key.to_owned().into();
            let (node, _) = self.with_workspace(|workspace| {
                input.insert(self.engine, &mut workspace.spares, hash, key)
            });
            self.track(node.id(), State::NONE);
        }
    }

    /// Attaches a diagnostic, such as a warning, to this run of the query. It lasts for as long as
    /// the run is reused, and [`reports`](Self::reports) gathers it.
    ///
    /// # Panics
    /// Outside a query, where there is no run to attach it to.
    #[track_caller]
    pub fn report(&self, diagnostic: impl Into<Diagnostic>) {
        assert!(
            self.depth > 0,
            "`Db::report` was called outside a query, where the report would be lost"
        );
        let diagnostic = diagnostic.into();
        self.mark(|draft| draft.report(diagnostic));
        self.with_workspace(|workspace| workspace.below = State::REPORTS);
    }

    /// Brings `query` up to date, and gives its reports and those of all that it read, at any depth.
    /// That includes queries that failed. The order is that of a [`DiagnosticSink`], without duplicates.
    ///
    /// ```
    /// use asyncrt::query::{Database, Db};
    ///
    /// #[asyncrt::query]
    /// fn countdown(db: &Db, n: u32) -> asyncrt::Result<()> {
    ///     db.report(format!("{n} to go"));
    ///     if n > 1 { countdown(db, n - 1).copied() } else { Err("no lift-off".into()) }
    /// }
    ///
    /// let device = asyncrt::CpuDevice::new()?;
    /// let reports = Database::new(&device).read(|db| db.reports(&COUNTDOWN, &2))?;
    /// let lines: Vec<_> = reports.iter().map(|report| report.message()).collect();
    /// assert_eq!(lines, ["1 to go", "2 to go"]);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    ///
    /// # Errors
    /// If the query could not be brought up to date, because the read was cancelled or went too
    /// deep. And inside a query, since a change of reports alone does not make a reader run again.
    pub fn reports<K: Key, V: Value>(
        &self,
        query: &'static Query<K, V>,
        key: &K,
    ) -> Result<Vec<Diagnostic>> {
        let root = self.inspect("reports", query, key)?;
        self.gather(root).map_err(|stop| stop.error())
    }

    /// The query's node, made fresh, for a `method` that only a read's own closure may call.
    pub(super) fn inspect<K: Key, V: Value>(
        &self,
        method: &str,
        query: &'static Query<K, V>,
        key: &K,
    ) -> Result<Node<'db>> {
        if self.depth > 0 {
            return Err(Diagnostic::new(format!(
                "`Db::{method}` was called inside a query, which could not be kept up to date with \
                 it: call it from the closure of `Database::read`"
            )));
        }
        let hash = self.engine.store.hash(key);
        let (node, slot) = match self.engine.store.find(&query.tag, hash, key) {
            Some(found) => found,
            None => self.insert(query, hash, key.clone())?,
        };
        self.note_asked(&slot.extra);
        let refreshed = match self.shared().verify {
            true => self.fetch(node, query, query.keep.is_some()),
            false => self.refresh(node, query, State::FRESH).map(drop),
        };
        refreshed.map_err(|stop| stop.error())?;
        Ok(node)
    }

    /// The trace of a node that a fresh one has read. A member of a cycle is ready before its run
    /// has returned and written that.
    pub(super) fn await_trace(&self, node: Node<'db>) -> Result<&'db Trace, Stop> {
        loop {
            self.attend()?;
            if let Some(trace) = node.settled_trace() {
                return Ok(trace);
            }
            self.wait_for(node, |_| true)?;
        }
    }

    fn gather(&self, root: Node<'db>) -> Result<Vec<Diagnostic>, Stop> {
        // A node that is not fresh here is a member that its cycle has yet to make ready.
        let may_report =
            |node: &Node<'_>| node.state().only(State::FRESH | State::REPORTS) != State::FRESH;
        let (sink, mut seen) = (DiagnosticSink::new(), HashSet::new());
        let mut pending = Vec::from_iter(Some(root).filter(may_report));
        while let Some(node) = pending.pop() {
            let trace = self.await_trace(node)?;
            trace.reports().iter().for_each(|report| sink.push(report));
            let reads = trace.span().reads().map(|id| self.engine.store.node(id));
            pending.extend(reads.filter(|read| may_report(read) && seen.insert(read.id())));
        }
        Ok(sink.take())
    }
}
