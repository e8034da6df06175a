//! The handle to a database, and how reads and edits begin.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::sync::OnceLock;

use super::db::{Db, Definition, Engine, Read, Shared, Tally, WARY};
use super::define::Query;
use super::edit::Edit;
use super::gate::{Gate, Reading};
use super::inside::{Inside, Surroundings};
use super::threads::Threads;
use super::trace::Start;
use crate::device::DeviceRef;
use crate::diagnostic::Result;
use crate::kit::TaskGroup;
use crate::probe::probe;
use crate::sync::{Arc, AtomicUsize, Mutex};
use crate::task::boxed_if_large;
use crate::value::AsyncValueRef;

/// The inputs of a program, and the results of its queries. Clones are one database.
///
/// Any number of threads may [`read`](Self::read) it at once, and an [`edit`](Self::edit) has it to
/// itself. The [module's documentation](super) has an example.
#[derive(Clone)]
pub struct Database(Arc<Shared>);

/// The options of a [`Database`].
///
/// ```
/// use asyncrt::query::Database;
///
/// let device = asyncrt::CpuDevice::new()?;
/// let database = Database::builder(&device).verify(cfg!(debug_assertions)).max_depth(1_000).build();
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct DatabaseBuilder {
    device: DeviceRef,
    max_depth: usize,
    verify: bool,
}

impl DatabaseBuilder {
    /// How deeply queries may nest before a `get` fails with [`Limit`](crate::ErrorKind::Limit).
    /// The default is 250,000. The stack grows as needed, so this only bounds memory and ends a
    /// recursion that would not.
    pub fn max_depth(mut self, depth: usize) -> Self {
        self.max_depth = depth;
        self
    }

    /// Whether to look for impure queries. Each result that a read reuses is then also computed
    /// again, once in that read, and a difference in it or in its reports is an error that names the
    /// query and the key.
    ///
    /// A read then costs as much as on an empty database. The results of
    /// [`uncompared`](Query::uncompared) queries and of a cycle's members are not compared.
    pub fn verify(mut self, verify: bool) -> Self {
        self.verify = verify;
        self
    }

    /// An empty database.
    #[must_use]
    pub fn build(self) -> Database {
        Database(Arc::new(Shared {
            gate: Gate::new(Engine::new()),
            alarm: AtomicUsize::new(0).into(),
            watched: Mutex::default(),
            threads: Threads::new(self.device),
            max_depth: self.max_depth,
            verify: self.verify,
        }))
    }
}

/// How often one query has run in a database, over all of its keys. From [`Database::stats`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueryStats {
    /// The query's name.
    pub name: &'static str,
    /// The calls of its function, with those that were cancelled and without those of `verify`.
    pub runs: u64,
    /// The results that an edit had put in doubt, and that were found to hold without a run. A hit
    /// on a result that is not in doubt writes nothing, and so is not counted.
    pub reuses: u64,
}

impl QueryStats {
    fn of(definition: &Definition) -> Self {
        let Tally { runs, reuses } = definition.usage.lock().tally;
        let name = definition.keys.name();
        Self { name, runs, reuses }
    }
}

impl Database {
    /// An empty database, whose `map`s and `join`s run on `device`.
    #[must_use]
    pub fn new(device: impl Into<DeviceRef>) -> Self {
        Self::builder(device).build()
    }

    /// The options for a database on `device`.
    pub fn builder(device: impl Into<DeviceRef>) -> DatabaseBuilder {
        DatabaseBuilder {
            device: device.into(),
            max_depth: 250_000,
            verify: false,
        }
    }

    /// The device on which it works in parallel.
    #[must_use]
    pub fn device(&self) -> DeviceRef {
        self.0.threads.device
    }

    /// Calls `f` on this thread, with one state of the inputs. It first waits for any edit that has begun.
    ///
    /// A later edit cancels the read: its `get`s fail with [`Cancelled`](crate::ErrorKind::Cancelled),
    /// and the edit waits for `f` to return. The queries that had finished are kept.
    ///
    /// # Panics
    /// Inside a read, a query or an edit of this database.
    #[track_caller]
    pub fn read<R>(&self, f: impl FnOnce(&Db<'_>) -> R) -> R {
        self.read_with(None, f)
    }

    /// As [`read`](Self::read), but cancelling `group` cancels this read too. No other read fails
    /// for that: one that needs a query which this one was running runs it itself.
    ///
    /// # Panics
    /// Inside a read, a query or an edit of this database.
    #[track_caller]
    pub fn read_in<R>(&self, group: &TaskGroup, f: impl FnOnce(&Db<'_>) -> R) -> R {
        self.read_with(Some(group), f)
    }

    /// A [`read`](Self::read) in a task of the device, whose result can be awaited.
    ///
    /// ```
    /// use asyncrt::query::{Database, Db};
    ///
    /// #[asyncrt::query]
    /// fn answer(_: &Db) -> asyncrt::Result<u32> {
    ///     Ok(42)
    /// }
    ///
    /// let device = asyncrt::CpuDevice::new()?;
    /// let value = Database::new(&device).spawn_read(|db| answer(db).copied());
    /// assert_eq!(*device.wait(&value)?, 42);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn_read<R: Send + Sync + 'static>(
        &self,
        f: impl FnOnce(&Db<'_>) -> Result<R> + Send + 'static,
    ) -> AsyncValueRef<R> {
        let database = self.clone();
        boxed_if_large!(f, database => self.device().try_spawn(move || database.read(f)))
    }

    /// A [`read_in`](Self::read_in) that is a member of `group`, and whose result can be awaited.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn_read_in<R: Send + Sync + 'static>(
        &self,
        group: &TaskGroup,
        f: impl FnOnce(&Db<'_>) -> Result<R> + Send + 'static,
    ) -> AsyncValueRef<R> {
        let (database, own) = (self.clone(), group.clone());
        boxed_if_large!(f, database, own => group.try_spawn(move || database.read_in(&own, f)))
    }

    #[track_caller]
    fn read_with<R>(&self, group: Option<&TaskGroup>, f: impl FnOnce(&Db<'_>) -> R) -> R {
        let shared = &self.0;
        let (_inside, surroundings) = Inside::read(shared.address(), "read");
        let engine = self.engine(&surroundings);
        let is_wary = group.is_some() || shared.verify;
        probe!(let observed = crate::probe::is_on(self.device()));
        probe!(let is_wary = is_wary || observed);
        let read = Read {
            shared,
            group,
            surroundings,
            doomed: AtomicUsize::new(0),
            computed: Mutex::default(),
            #[cfg(any(feature = "profile", feature = "tracing"))]
            observed,
        };
        f(&Db {
            engine: &engine,
            alarm: &shared.alarm,
            read: &read,
            // Zero is the alarm before it was ever raised, so the first `get` looks at any since.
            calm: Cell::new(if is_wary { WARY } else { 0 }),
            depth: 0,
            run: None,
            outer_part: None,
            own_part: None,
            workspace: Cell::new(None),
            start: Start::default(),
            is_half: false,
            thread: PhantomData,
        })
    }

    /// Cancels the running reads, waits for them to return, and calls `f` to change the inputs.
    ///
    /// It takes time in proportion to what depends on the changes. No query runs until a read asks.
    ///
    /// # Panics
    /// Inside a read, a query or an edit of this database. If `f` panics, its changes so far are kept.
    #[track_caller]
    pub fn edit<R>(&self, f: impl FnOnce(&mut Edit<'_>) -> R) -> R {
        let shared = &self.0;
        let _inside = Inside::edit(shared.address());
        let mut engine = shared.gate.write(shared.threads, || {
            shared.raise_alarm();
            shared.watched.lock().wake(|_| true);
        });
        f(&mut Edit::new(&mut engine))
    }

    /// The counts of each query that has been asked for, by name. Reads that are still running may
    /// not have added theirs.
    ///
    /// ```
    /// use asyncrt::query::{Database, Db};
    ///
    /// #[asyncrt::query]
    /// fn fib(db: &Db, n: u32) -> asyncrt::Result<u64> {
    ///     Ok(if n < 2 { 1 } else { fib(db, n - 1)? + fib(db, n - 2)? })
    /// }
    ///
    /// let device = asyncrt::CpuDevice::new()?;
    /// let database = Database::new(&device);
    /// database.read(|db| fib(db, 9).copied())?;
    /// assert_eq!((database.stats()[0].name, database.stats()[0].runs), ("fib", 10));
    /// assert_eq!(database.stats_of(&FIB).runs, 10);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    ///
    /// # Panics
    /// Inside a read, a query or an edit of this database.
    #[must_use]
    #[track_caller]
    pub fn stats(&self) -> Vec<QueryStats> {
        let mut stats: Vec<_> = self.with_engine("stats", |engine| {
            let definitions = engine.definitions.iter().filter_map(OnceLock::get);
            let queries = definitions.filter(|definition| definition.function.is_some());
            queries
                .map(|definition| QueryStats::of(definition))
                .collect()
        });
        stats.sort_by_key(|stats| (stats.name, stats.runs, stats.reuses));
        stats
    }

    /// The entry of [`stats`](Self::stats) for one query.
    ///
    /// # Panics
    /// Inside a read, a query or an edit of this database.
    #[must_use]
    #[track_caller]
    pub fn stats_of<K, V>(&self, query: &'static Query<K, V>) -> QueryStats {
        self.with_engine("stats_of", |engine| {
            match engine
                .definitions
                .get(query.tag.peek())
                .and_then(OnceLock::get)
            {
                Some(definition) => QueryStats::of(definition),
                None => QueryStats {
                    name: query.name(),
                    runs: 0,
                    reuses: 0,
                },
            }
        })
    }

    #[track_caller]
    fn with_engine<R>(&self, method: &str, f: impl FnOnce(&Engine) -> R) -> R {
        let (_inside, surroundings) = Inside::read(self.0.address(), method);
        f(&self.engine(&surroundings))
    }

    /// A nested read does not wait for an edit, since that waits for the read beneath it.
    fn engine(&self, surroundings: &Surroundings) -> Reading<'_, Engine> {
        if surroundings.is_nested {
            self.0.gate.read_again()
        } else {
            self.0.gate.read(self.0.threads)
        }
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database")
            .field("device", &self.device())
            .finish_non_exhaustive()
    }
}
