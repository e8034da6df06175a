//! The statics that define a program's inputs and queries.

use std::fmt::{self, Debug};
use std::hash::Hash;
use std::slice;

use super::compare::same_diagnostics;
use super::db::{AnyKey, Db, Engine, Function, Keys, Stop};
use super::node::{Claim, History, Node, Tag, Vacancy};
use super::store::{Found, Spares};
use crate::diagnostic::{Diagnostic, Result};
use crate::task::catch;

/// What the key of a query or an input must be. Every type that meets the bounds is one.
pub trait Key: Hash + Eq + Clone + Debug + Send + Sync + 'static {}

impl<K: Hash + Eq + Clone + Debug + Send + Sync + 'static> Key for K {}

/// What the value of a query or an input must be. Every type that meets the bounds is one.
pub trait Value: Send + Sync + 'static {}

impl<V: Send + Sync + 'static> Value for V {}

/// A table of values that [edits](super::Edit) set and queries [read](Db::input).
///
/// It is only a name, kept in a `static`. The values are in each [`Database`](super::Database).
///
/// ```
/// use asyncrt::query::{Database, Input};
///
/// static TEXT: Input<String, String> = Input::new("text");
///
/// let device = asyncrt::CpuDevice::new()?;
/// let database = Database::new(&device);
/// database.edit(|edit| edit.set(&TEXT, "a.txt".into(), "one two".into()));
/// assert_eq!(database.read(|db| db.input(&TEXT, "a.txt").map(String::len)), Some(7));
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
pub struct Input<K, V> {
    pub(super) tag: Tag<(), K, V>,
    name: &'static str,
    pub(super) equal: fn(&V, &V) -> bool,
}

impl<K, V> Input<K, V> {
    /// An input for which setting an equal value changes nothing. `name` is used in messages.
    #[must_use]
    pub const fn new(name: &'static str) -> Self
    where
        V: PartialEq,
    {
        Self {
            tag: Tag::new(),
            name,
            equal: V::eq,
        }
    }

    /// An input whose values cannot be compared, so that setting one always counts as a change.
    #[must_use]
    pub const fn uncompared(name: &'static str) -> Self {
        Self {
            tag: Tag::new(),
            name,
            equal: |_, _| false,
        }
    }

    /// The name that it was given.
    #[must_use]
    pub const fn name(&self) -> &'static str {
        self.name
    }
}

impl<K: Key, V: Value> Input<K, V> {
    pub(super) fn insert<'e>(
        &'static self,
        engine: &'e Engine,
        spares: &mut Spares,
        hash: u32,
        key: K,
    ) -> Found<'e, (), K, V> {
        let define = || engine.define(self.tag.number(), self, None);
        engine.store.insert(&self.tag, spares, (hash, key), define)
    }
}

impl<K: Key, V: Value> Keys for Input<K, V> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn key<'s>(&self, node: Node<'s>) -> &'s dyn AnyKey {
        node.slot(&self.tag).key()
    }
}

impl<K, V> Debug for Input<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Input").field(&self.name).finish()
    }
}

/// A function whose results a [`Database`](super::Database) remembers, and keeps up to date.
///
/// It is kept in a `static`, which serves any number of databases. The
/// [`query`](macro@crate::query) attribute writes that static, and a function that calls it.
///
/// The function must be pure: its result and its reports may depend only on its key and on what it
/// reads through its [`Db`].
///
/// ```
/// use asyncrt::query::{Database, Query};
///
/// static STEPS: Query<u64, u32> = Query::new("steps", |db, &n| match n {
///     1 => Ok(0),
///     _ => Ok(db.get(&STEPS, &if n % 2 == 0 { n / 2 } else { 3 * n + 1 })? + 1),
/// });
///
/// let device = asyncrt::CpuDevice::new()?;
/// assert_eq!(Database::new(&device).read(|db| db.get(&STEPS, &27).copied())?, 111);
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
pub struct Query<K, V> {
    pub(super) tag: Tag<History, K, Result<V>>,
    name: &'static str,
    run: fn(&Db<'_>, &K) -> Result<V>,
    equal: Option<fn(&V, &V) -> bool>,
    fallback: Option<fn(&K, &Diagnostic) -> V>,
    pub(super) keep: Option<usize>,
    site: &'static std::panic::Location<'static>,
}

impl<K, V> Query<K, V> {
    /// A query whose readers do not run again when it runs again and gives an equal result. `name`
    /// is used in messages and profiles.
    #[must_use]
    #[track_caller]
    pub const fn new(name: &'static str, run: fn(&Db<'_>, &K) -> Result<V>) -> Self
    where
        V: PartialEq,
    {
        let mut query = Self::uncompared(name, run);
        query.equal = Some(V::eq);
        query
    }

    /// A query whose values cannot be compared, so that running again always counts as a change.
    #[must_use]
    #[track_caller]
    pub const fn uncompared(name: &'static str, run: fn(&Db<'_>, &K) -> Result<V>) -> Self {
        Self {
            tag: Tag::new(),
            name,
            run,
            equal: None,
            fallback: None,
            keep: None,
            site: std::panic::Location::caller(),
        }
    }

    /// Gives the query a value for when it is a member of a cycle, in place of the
    /// [`Cycle`](crate::ErrorKind::Cycle) error that `fallback` is shown.
    ///
    /// ```
    /// use asyncrt::query::{Database, Query};
    ///
    /// static DEPTH: Query<u8, u32> =
    ///     Query::new("depth", |db, n| Ok(db.get(&DEPTH, &(n ^ 1))? + 1)).on_cycle(|_, _| 0);
    ///
    /// let device = asyncrt::CpuDevice::new()?;
    /// assert_eq!(Database::new(&device).read(|db| db.get(&DEPTH, &4).copied())?, 0);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[must_use]
    pub const fn on_cycle(mut self, fallback: fn(&K, &Diagnostic) -> V) -> Self {
        self.fallback = Some(fallback);
        self
    }

    /// At each edit, drops all but the `values` most recently used results.
    ///
    /// What they read is kept, so their readers stay valid, and a dropped value is computed again
    /// only when it is asked for. If something that it read has changed by then, there is no old
    /// value to compare, and its readers run again. The results of a cycle's members are not dropped.
    #[must_use]
    pub const fn keep_at_most(mut self, values: usize) -> Self {
        self.keep = Some(values);
        self
    }

    /// The name that it was given.
    #[must_use]
    pub const fn name(&self) -> &'static str {
        self.name
    }
}

impl<K: Key, V: Value> Query<K, V> {
    pub(super) fn insert<'e>(
        &'static self,
        engine: &'e Engine,
        spares: &mut Spares,
        hash: u32,
        key: K,
    ) -> Found<'e, History, K, Result<V>> {
        let define = || engine.define(self.tag.number(), self, Some(self));
        engine.store.insert(&self.tag, spares, (hash, key), define)
    }

    /// Runs users' code for `node`, and makes its panic an error.
    #[inline]
    fn guard(&self, node: Node<'_>, f: impl FnOnce(&K) -> Result<V>) -> Result<V> {
        let key = node.slot(&self.tag).key();
        catch(|| f(key))
            .unwrap_or_else(|panic| Err(panic.while_computing(&self.label(node), self.site)))
    }

    /// `None` if the query is uncompared, if the comparison panicked, or if the errors allow none.
    fn same(&self, a: &Result<V>, b: &Result<V>) -> Option<bool> {
        match (a, b, self.equal?) {
            (Ok(a), Ok(b), equal) => catch(|| equal(a, b)).ok(),
            (Err(a), Err(b), _) => same_diagnostics(slice::from_ref(a), slice::from_ref(b)),
            _ => Some(false),
        }
    }

    /// Returns whether `new` differs from what was there.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn store(&self, mut vacancy: Vacancy<'_>, new: Result<V>) -> bool {
        let place = vacancy.value(&self.tag);
        let Some(old) = place else {
            *place = Some(new);
            return true;
        };
        self.replace(old, new)
    }

    #[inline(never)]
    fn replace(&self, old: &mut Result<V>, new: Result<V>) -> bool {
        // A cycle's text names all of its members, so comparing it for each would be quadratic.
        let is_opaque =
            matches!((&*old, &new), (Err(a), Err(b)) if !a.is_same(b) && b.has_attachment());
        let is_same = !is_opaque && self.same(old, &new) == Some(true);
        discard(std::mem::replace(old, new));
        !is_same
    }
}

/// Drops something of the user's. A panic there goes no further than the panic hook.
fn discard<T>(value: T) {
    _ = catch(|| drop(value));
}

impl<K: Key, V: Value> Keys for Query<K, V> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn key<'s>(&self, node: Node<'s>) -> &'s dyn AnyKey {
        node.slot(&self.tag).key()
    }
}

impl<K: Key, V: Value> Function for Query<K, V> {
    fn keep_at_most(&self) -> Option<usize> {
        self.keep
    }

    fn run(&self, db: &Db<'_>, claim: &mut Claim<'_>) -> Result<bool, Stop> {
        let node = claim.node();
        let result = self.guard(node, |key| {
            #[cfg(any(feature = "profile", feature = "tracing"))]
            if db.read.observed {
                return db.observe_run(node, self.site, || (self.run)(db, key));
            }
            (self.run)(db, key)
        });
        let conclusion = db.conclude(result.as_ref().err());
        db.count_run(node, conclusion.is_ok(), self.keep.is_some());
        match conclusion {
            Ok(()) => Ok(self.store(claim.vacancy(), result)),
            Err(stop) => {
                discard(result);
                Err(stop)
            }
        }
    }

    fn end_in_cycle(&self, vacancy: Vacancy<'_>, error: &Diagnostic) -> bool {
        let result = self.guard(vacancy.node(), |key| match self.fallback {
            Some(fallback) => Ok(fallback(key, error)),
            None => Err(error.clone()),
        });
        self.store(vacancy, result)
    }

    fn differs(&self, db: &Db<'_>, node: Node<'_>) -> bool {
        let again = self.guard(node, |key| (self.run)(db, key));
        let (_, kept) = node.slot(&self.tag).current();
        let same = kept.and_then(|kept| self.same(kept, &again));
        discard(again);
        same == Some(false)
    }
}

impl<K, V> Debug for Query<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Query").field(&self.name).finish()
    }
}
