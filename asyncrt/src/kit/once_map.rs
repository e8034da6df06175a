//! A memo table for plain functions.

use std::borrow::Borrow;
use std::fmt::{self, Debug};
use std::hash::{BuildHasher, Hash};
use std::panic::Location;
use std::ptr;
use std::sync::OnceLock;

use super::frame::{self, Claim, Frame, Subject};
use super::reentry::key_code;
use super::table::Table;
use crate::diagnostic::{Diagnostic, ErrorKind, Result};
use crate::pool::observer::{Reader, met, with_listeners};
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
/// # What is remembered
///
/// An error or a panic is remembered like a value. But nothing is remembered of a computation that
/// meets a passing failure: [`Cancelled`](ErrorKind::Cancelled), [`Limit`](ErrorKind::Limit) or
/// [`TimedOut`](ErrorKind::TimedOut). Its result goes to its caller, and the next caller runs its own
/// function. That holds even if it swallows the failure or returns another, within the
/// [limits](crate::Memo#passing-failures) that a `Memo` has.
///
/// If that result is an error, a calling computation ends with it too, even if it swallows it. If it
/// is a value, the calling computations are not remembered either, and share it until the outermost
/// returns. Since it has been lent out, **its memory stays until the table is dropped**.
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
/// A cycle is found across threads, and through the `join`s, scopes and loops that a computation
/// starts. Without forks its text does not depend on timing. **One that passes through a wait for a
/// spawned task, for a value of an enclosing scope or for a thread of your own, or through a query,
/// is not seen, and can hang.**
///
/// On a device without threads, a `wait` inside a computation runs other tasks on top of it. One of
/// those that asks for the same key gets a [`Limit`](ErrorKind::Limit) error, which is not remembered.
pub struct OnceMap<K, V> {
    name: &'static str,
    max_depth: usize,
    hasher: Hasher,
    table: Table<Slot<K, V>>,
    lent: OnceLock<Box<Table<Lent<V>>>>,
}

/// A value that is not remembered. It is kept because it has been lent out.
struct Lent<V> {
    /// The address of its slot, and the [family](Frame::family) that computed it. Sharing it within
    /// that keeps a recursion from taking exponential time.
    owner: (usize, u64),
    value: V,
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
            lent: OnceLock::new(),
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
    /// - [`Limit`](ErrorKind::Limit), past [`max_depth`](Self::max_depth), or if a task that waits
    ///   further down this thread's stack is computing the key.
    /// - The error that has already ended the calling computation. A spawned task that its `wait` runs
    ///   in place counts as a part of it.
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
        &'a self,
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
            if subject.is_beneath(caller) {
                let error = on_top(subject, site);
                let own = caller.filter(|caller| !caller.is_waiting());
                own.iter().for_each(|caller| caller.fail(&error));
                met(&error);
                return Err(error);
            }
            subject.wait(caller)?;
            if let Some(result) = slot.result() {
                return result;
            }
        }
        let unremembered = stack::for_tasks(STACK, || {
            let mut frame = Frame::new(subject, caller);
            let address = ptr::from_ref(slot).addr();
            if let Some(value) = frame
                .family()
                .and_then(|family| self.find_lent((address, family)))
            {
                return Some(Ok(value));
            }
            let result = self.compute(&frame, subject, site, f);
            match (result, frame.taint.settle()) {
                (Ok(value), true) => Some(Ok(self.lend((address, frame.found_family()), value))),
                (Err(mut error), is_tainted) if is_tainted || error.is_passing() => {
                    error.mark_passing();
                    Some(Err(error))
                }
                (result, _) => {
                    frame.is_settled = slot.result.set(result).is_ok();
                    None
                }
            }
        });
        if unremembered.is_some() {
            with_listeners(|all| all.reader.map(Reader::taint));
        }
        if let Some(caller) = caller.filter(|caller| !caller.is_waiting()) {
            if let Some(Err(error)) = &unremembered {
                caller.fail(error);
            }
            caller.check_for_cycle()?;
        }
        unremembered.unwrap_or_else(|| slot.result().expect("it has just been set"))
    }

    #[cold]
    fn find_lent(&self, owner: (usize, u64)) -> Option<&V> {
        let found = self
            .lent
            .get()?
            .find(self.hasher.hash_one(owner), |lent| lent.owner == owner);
        Some(&found?.value)
    }

    /// The caller has the slot's claim, and `find_lent` has found nothing.
    #[cold]
    fn lend(&self, owner: (usize, u64), value: V) -> &V {
        let table = self.lent.get_or_init(|| Box::new(Table::new()));
        let (hash, make) = (self.hasher.hash_one(owner), || Lent { owner, value });
        &table
            .find_or_insert(hash, |lent| lent.owner == owner, make)
            .value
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
        crate::pool::check_stack().inspect_err(|error| frame.fail_all(error))?;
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
