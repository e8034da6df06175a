//! A memo table for plain functions.

use std::borrow::Borrow;
use std::fmt::{self, Debug};
use std::hash::{BuildHasher, Hash};
use std::panic::Location;
use std::sync::OnceLock;

use super::frame::{self, Claim, Frame, Subject};
use super::reentry::key_code;
use super::run::comes_from_passing;
use super::table::Table;
use crate::diagnostic::{Diagnostic, ErrorKind, Result};
use crate::stack;
use crate::task::catch;

const DEFAULT_MAX_DEPTH: usize = 1 << 18;
/// The stack that each computation starts with.
const STACK: usize = 128 << 10;

#[cfg(not(loom))]
type Hasher = hashbrown::DefaultHashBuilder;
/// A model must take the same steps each time.
#[cfg(loom)]
type Hasher = std::hash::BuildHasherDefault<std::hash::DefaultHasher>;

/// Computes each key's value once, on the thread that first asks for it, and lends it out for as
/// long as the table lives. Keys, values and functions may all borrow, so it suits an IR in an arena.
///
/// It needs no device. A computation may ask this table or any other for more keys, and may fork.
/// Nothing is ever removed: for results that must follow edits, use a query.
///
/// ```
/// use asyncrt::{CpuDevice, OnceMap, Result};
///
/// fn length<'m>(lengths: &'m OnceMap<u64, u32>, n: u64) -> Result<&'m u32> {
///     lengths.get_or_compute(&n, || match n {
///         1 => Ok(1),
///         _ if n % 2 == 0 => Ok(length(lengths, n / 2)? + 1),
///         _ => Ok(length(lengths, 3 * n + 1)? + 1),
///     })
/// }
///
/// let (device, lengths) = (CpuDevice::new()?, OnceMap::new("collatz"));
/// let (a, b) = device.join(|| length(&lengths, 27), || length(&lengths, 54));
/// assert_eq!((*a?, *b?), (112, 113));
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
///
/// # Errors that are remembered, and those that are not
///
/// An error or a panic is remembered like a value, except for the passing failures
/// [`Cancelled`](ErrorKind::Cancelled), [`Limit`](ErrorKind::Limit) and
/// [`TimedOut`](ErrorKind::TimedOut). Those go to the caller whose function failed, and the next
/// caller runs its own. A computation that gets one from `get_or_compute` ends with it too, even if
/// it swallows it. One from any other call counts only if the function returns it, be it as a note or
/// a cause of its own error.
///
/// # Cycles
///
/// Computations that ask for one another in a cycle, in one table or several, all end with the same
/// [`Cycle`](ErrorKind::Cycle) error, whatever their functions go on to return. It lists each as
/// `name(key)`, from the one that sorts first. Keys may borrow, so it has no
/// [`cycle_keys`](Diagnostic::cycle_keys).
///
/// ```
/// use asyncrt::{OnceMap, Result};
///
/// fn size<'m>(sizes: &'m OnceMap<u32, u32>, n: u32) -> Result<&'m u32> {
///     sizes.get_or_compute(&n, || size(sizes, (n + 1) % 3).copied())
/// }
///
/// let error = size(&OnceMap::new("size"), 2).unwrap_err();
/// assert_eq!(error.message(), "dependency cycle: size(0) -> size(1) -> size(2) -> size(0)");
/// ```
///
/// A cycle is found across threads, and through `join`, `scope` and the loops. Without forks its
/// text does not depend on timing. **One that passes through a wait for a spawned task or for a
/// thread of your own, or through a query, is not seen, and can hang.**
///
/// On a device without threads, a `wait` inside a computation runs other tasks on top of it. One of
/// those that asks for the same key gets a [`Limit`](ErrorKind::Limit) error, which is not remembered.
pub struct OnceMap<K, V> {
    name: &'static str,
    max_depth: usize,
    hasher: Hasher,
    table: Table<Slot<K, V>>,
}

struct Slot<K, V> {
    key: K,
    /// Set only by the holder of the claim.
    result: OnceLock<Result<V>>,
    claim: Claim,
}

impl<K, V> Slot<K, V> {
    #[inline]
    fn result(&self) -> Option<Result<&V>> {
        Some(self.result.get()?.as_ref().map_err(Diagnostic::clone))
    }
}

impl<K, V> OnceMap<K, V> {
    /// An empty table. Errors call its computations `name(key)`.
    #[must_use]
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            max_depth: DEFAULT_MAX_DEPTH,
            hasher: Hasher::default(),
            table: Table::new(),
        }
    }

    /// Sets how deeply a computation of this table may be nested, counting those of any table.
    /// The default is 262,144. Each starts with about 128 KiB of stack or more, which is grown
    /// on the heap as needed.
    #[must_use]
    pub fn max_depth(mut self, depth: usize) -> Self {
        self.max_depth = depth;
        self
    }

    /// The result for `key`. If there is none, the first caller runs `f` on its own thread.
    ///
    /// Other callers block until that returns. They run no other work meanwhile, and a worker
    /// lends its place to a spare thread. A hit takes no lock and allocates nothing. The key may be
    /// borrowed, such as a `&str` for a `String`.
    ///
    /// # Errors
    /// - The error of the key's computation, or [`Panicked`](ErrorKind::Panicked) for its panic.
    /// - [`Cycle`](ErrorKind::Cycle), if it depends on itself.
    /// - [`Limit`](ErrorKind::Limit), past [`max_depth`](Self::max_depth).
    /// - The error that has already ended the calling computation.
    #[inline]
    #[track_caller]
    pub fn get_or_compute<Q>(&self, key: &Q, f: impl FnOnce() -> Result<V>) -> Result<&V>
    where
        K: Borrow<Q> + Debug + Sync,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        let site = Location::caller();
        frame::with_current(|caller| {
            caller.map_or(Ok(()), Frame::check)?;
            let slot = key_code(self.name, || {
                let make = || Slot {
                    key: key.to_owned(),
                    result: OnceLock::new(),
                    claim: Claim::default(),
                };
                let hash = self.hasher.hash_one(key);
                (self.table).find_or_insert(hash, |slot| slot.key.borrow() == key, make)
            });
            slot.result()
                .unwrap_or_else(|| self.miss(slot, caller, site, f))
        })
    }

    /// The result for `key`, if its computation has ended. It never blocks.
    #[inline]
    #[must_use]
    pub fn get<Q>(&self, key: &Q) -> Option<Result<&V>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let find = || (self.table).find(self.hasher.hash_one(key), |slot| slot.key.borrow() == key);
        key_code(self.name, find)?.result()
    }

    /// The keys that have a result, with their results, in no set order.
    pub fn iter(&self) -> impl Iterator<Item = (&K, Result<&V>)> {
        let slots = self.table.iter();
        slots.filter_map(|slot| Some((&slot.key, slot.result()?)))
    }

    /// The number of keys that have a result. It looks at every entry.
    #[must_use]
    pub fn len(&self) -> usize {
        self.iter().count()
    }

    /// Whether no key has a result.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    #[inline(never)]
    fn miss<'a>(
        &self,
        slot: &'a Slot<K, V>,
        caller: Option<&Frame<'_>>,
        site: &'static Location<'static>,
        f: impl FnOnce() -> Result<V>,
    ) -> Result<&'a V>
    where
        K: Debug + Sync,
    {
        let subject = Subject {
            name: self.name,
            key: &slot.key,
            claim: &slot.claim,
        };
        while !subject.try_claim() {
            if caller.is_some_and(|caller| caller.is_on_top_of(subject)) {
                let error = on_top(subject, site);
                let own = caller.filter(|caller| !caller.is_waiting());
                own.iter().for_each(|caller| caller.fail(&error));
                return Err(error);
            }
            subject.wait(caller);
            caller.map_or(Ok(()), Frame::check_for_cycle)?;
            if let Some(result) = slot.result() {
                return result;
            }
        }
        let passing = stack::for_tasks(STACK, || {
            let mut frame = Frame::new(subject, caller);
            let result = self.compute(&frame, subject, site, f);
            if let Err(error) = &result
                && comes_from_passing(error)
            {
                return Some(error.clone());
            }
            frame.is_settled = slot.result.set(result).is_ok();
            None
        });
        if let Some(caller) = caller.filter(|caller| !caller.is_waiting()) {
            passing.iter().for_each(|error| caller.fail(error));
            caller.check_for_cycle()?;
        }
        match passing {
            Some(error) => {
                crate::flow::observer::met(&error);
                Err(error)
            }
            None => slot.result().expect("it has just been set"),
        }
    }

    fn compute(
        &self,
        frame: &Frame<'_>,
        subject: Subject<'_>,
        site: &'static Location<'static>,
        f: impl FnOnce() -> Result<V>,
    ) -> Result<V> {
        if frame.depth > self.max_depth {
            let error = too_deep(subject, self.max_depth, site);
            frame.fail_all(&error);
            return Err(error);
        }
        let result = frame.enter(|| catch(f));
        if let Err(failure) = frame.check_for_cycle() {
            _ = catch(|| drop(result));
            return Err(failure);
        }
        result.unwrap_or_else(|panic| Err(panic.while_computing(&subject.label(), site)))
    }
}

#[cold]
fn on_top(subject: Subject<'_>, site: &'static Location<'static>) -> Diagnostic {
    let message = format!(
        "`{}` is being computed by a task that waits further down this thread's stack, and cannot go \
         on until this one returns; use a device with threads",
        subject.label()
    );
    Diagnostic::of_kind_at(ErrorKind::Limit, message, site)
}

#[cold]
fn too_deep(subject: Subject<'_>, limit: usize, site: &'static Location<'static>) -> Diagnostic {
    let message = format!(
        "{} is nested in {limit} other computations; if the recursion does end, raise \
         `OnceMap::max_depth`",
        subject.label()
    );
    Diagnostic::of_kind_at(ErrorKind::Limit, message, site)
}

impl<K, V> Debug for OnceMap<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OnceMap")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
