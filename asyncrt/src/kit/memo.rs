//! A table of computations, one for each key.

use std::borrow::Borrow;
use std::fmt::{self, Debug};
use std::hash::{BuildHasher, Hash};
use std::mem;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::TaskGroup;
use super::handoff::{Giver, handoff};
use super::member::Members;
use crate::device::DeviceRef;
use crate::diagnostic::{Diagnostic, ErrorKind, Result};
use crate::flow::{Computation, Query};
use crate::probe::probe;
use crate::sync::{Arc, CachePadded, Mutex, MutexGuard, capacity};
use crate::task::catch;
use crate::value::{AsyncValueRef, hooked};

/// Computes each key's value once, however many tasks ask for it. Clones share one table.
///
/// Errors and panics are remembered like any other result. [`Cancelled`](ErrorKind::Cancelled) is
/// not, whichever computation it came from: the next caller starts afresh. The table is split by
/// hash, so lookups of different keys seldom meet at a lock.
///
/// ```
/// use asyncrt::{AsyncValueRef, CpuDevice, Memo};
///
/// fn fibonacci(memo: &Memo<u64, u64>, n: u64) -> AsyncValueRef<u64> {
///     memo.get_or_spawn(&n, || {
///         let memo = memo.clone();
///         async move {
///             if n < 2 {
///                 return Ok(n);
///             }
///             let (a, b) = (fibonacci(&memo, n - 1), fibonacci(&memo, n - 2));
///             Ok(*a.await? + *b.await?)
///         }
///     })
/// }
///
/// let device = CpuDevice::new()?;
/// let memo = Memo::new(&device, "fibonacci");
/// assert_eq!(*device.wait(&fibonacci(&memo, 50))?, 12_586_269_025);
/// assert_eq!(memo.len(), 51);
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
///
/// # Rings
///
/// Computations that `.await` one another's values in a ring, in one memo or across several, all
/// end with the same [`Cycle`](ErrorKind::Cycle) error, and their futures are dropped. It lists
/// each as `name(key)`, in the order of the awaits and from the one that sorts first;
/// [`Diagnostic::cycle_keys`] gives the keys. A computation outside the ring that awaits one of them
/// gets the error like any other.
///
/// ```
/// use asyncrt::{AsyncValueRef, CpuDevice, Memo};
///
/// fn size(memo: &Memo<u32, u32>, n: u32) -> AsyncValueRef<u32> {
///     memo.get_or_spawn(&n, || {
///         let memo = memo.clone();
///         async move { Ok(*size(&memo, (n + 1) % 3).await?) }
///     })
/// }
///
/// let device = CpuDevice::new()?;
/// let error = device.wait(&size(&Memo::new(&device, "size"), 2)).unwrap_err();
/// assert_eq!(error.message(), "dependency cycle: size(0) -> size(1) -> size(2) -> size(0)");
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
///
/// If each computation awaits one value at a time, the text does not depend on timing. One that
/// awaits several at once can be in several rings, and then timing decides which is reported.
///
/// Only an `.await` of the memo's own value, begun by the computation's own future, is seen. **A
/// ring that passes through anything else is not found, and hangs**: `map` and its kin,
/// `spawn_after`, an indirect value, a separately spawned future, `wait` or `block_on`. The stall
/// report of the `profile` feature names such a ring.
///
/// # Edits
///
/// A memo is not an incremental engine. Unlike salsa, it does not record which results were computed
/// from which, so [removing](Self::remove) one key leaves all that used it in place. After an edit,
/// remove those too, or put a hash of the inputs in the key.
pub struct Memo<K, V>(Arc<Table<K, V>>);

struct Table<K, V> {
    device: DeviceRef,
    name: &'static str,
    hasher: DefaultHashBuilder,
    /// A power of two of them.
    shards: Box<[Guarded<Shard<K, V>>]>,
}

type Guarded<T> = CachePadded<Mutex<T>>;

/// Entries are dropped only after the shard's lock, as that runs the user's destructors.
type Shard<K, V> = HashTable<Entry<K, V>>;

struct Entry<K, V> {
    hash: u64,
    key: K,
    value: AsyncValueRef<V>,
    group: Option<Arc<Members>>,
}

impl<K, V> Entry<K, V> {
    /// Whether the computation is not cancelled, nor about to be. Other entries count as absent.
    #[inline]
    fn is_live(&self) -> bool {
        if !self.value.is_ready() {
            return !self.group.as_ref().is_some_and(|it| it.is_cancelled());
        }
        let error = self.value.diagnostic();
        error.is_none_or(|error| error.kind() != ErrorKind::Cancelled)
    }

    #[inline]
    fn live_value(&self) -> Option<AsyncValueRef<V>> {
        self.is_live().then(|| self.value.clone())
    }
}

impl<K, V> Memo<K, V>
where
    K: Hash + Eq + Clone + Debug + Send + Sync + 'static,
    V: Send + Sync + 'static,
{
    /// An empty memo, whose computations run on `device`. Errors call them `name(key)`.
    #[must_use]
    pub fn new(device: impl Into<DeviceRef>, name: &'static str) -> Self {
        let device = device.into();
        let shards = (device.parallelism() * 8).clamp(16, 1024);
        let shards = 0..capacity(shards.next_power_of_two(), 1);
        Self(Arc::new(Table {
            device,
            name,
            hasher: DefaultHashBuilder::default(),
            shards: shards.map(|_| CachePadded::default()).collect(),
        }))
    }

    /// The value for `key`. If there is none, this calls `make` and spawns the future that it gives.
    ///
    /// Of callers that race, one calls its `make`, and all get the same value. `make` runs on the
    /// caller and under no lock, so it may use the memo. If it panics, the value is a
    /// [`Panicked`](ErrorKind::Panicked) error. The key may be borrowed, such as a `&str` for a
    /// `String`, and a hit allocates nothing.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn get_or_spawn<Q, F>(&self, key: &Q, make: impl FnOnce() -> F) -> AsyncValueRef<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        F: Future<Output = Result<V>> + Send + 'static,
    {
        probe!(let _site = crate::probe::called_here(self.0.device));
        self.get(key).unwrap_or_else(|| {
            let (value, giver) = self.claim(key.to_owned(), None);
            if let Some(giver) = giver {
                giver.give(catch(make));
            }
            value
        })
    }

    /// As [`get_or_spawn`](Self::get_or_spawn), and a computation that this starts is a member of
    /// `group`. It still runs on the memo's device.
    ///
    /// From the moment that the group is cancelled, its unfinished computations count as absent, and
    /// it starts no more. Callers that hold such a value get its `Cancelled` error, whatever their
    /// own group, and so may one that finds a computation to which that error is still on its way.
    /// Asking again starts afresh.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn get_or_spawn_in<Q, F>(
        &self,
        group: &TaskGroup,
        key: &Q,
        make: impl FnOnce() -> F,
    ) -> AsyncValueRef<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        F: Future<Output = Result<V>> + Send + 'static,
    {
        probe!(let _site = crate::probe::called_here(self.0.device));
        self.get(key).unwrap_or_else(|| {
            if group.is_cancelled() {
                return group.refuse();
            }
            match self.claim(key.to_owned(), Some(group.members().clone())) {
                (value, None) => value,
                (value, Some(giver)) => group.members().add(|membership| {
                    giver.give(catch(make).map(|future| membership.guard(future)));
                    value
                }),
            }
        })
    }

    /// The value for `key`, which may be pending, if it has been asked for.
    #[inline]
    #[must_use]
    pub fn get<Q>(&self, key: &Q) -> Option<AsyncValueRef<V>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let hash = self.0.hasher.hash_one(key);
        self.shard(hash)
            .find(hash, |entry| entry.key.borrow() == key)?
            .live_value()
    }

    /// Forgets `key`, and returns its value. Those who hold the value keep it, and its computation
    /// goes on.
    pub fn remove<Q>(&self, key: &Q) -> Option<AsyncValueRef<V>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let hash = self.0.hasher.hash_one(key);
        self.take(hash, |entry| entry.key.borrow() == key)?
            .live_value()
    }

    /// Forgets the entries for which `keep` is false.
    ///
    /// `keep` sees copies of the keys and handles, in no set order and under no lock, so it may use
    /// the memo. An entry that is added meanwhile may not be shown to it, and then stays.
    pub fn retain(&self, mut keep: impl FnMut(&K, &AsyncValueRef<V>) -> bool) {
        let identity = |value: &AsyncValueRef<V>| Query::of(value.as_any()).map(Arc::as_ptr);
        for shard in &self.0.shards {
            let copy = |it: &Entry<K, V>| (it.hash, it.is_live(), it.key.clone(), it.value.clone());
            let copies: Vec<_> = shard.lock().iter().map(copy).collect();
            for (hash, is_live, key, value) in copies {
                if !(is_live && keep(&key, &value)) {
                    self.take(hash, |entry| identity(&entry.value) == identity(&value));
                }
            }
            shard.lock().shrink_to_fit(|entry| entry.hash);
        }
    }

    /// The number of keys that have a value, pending or ready. It looks at every entry.
    #[must_use]
    pub fn len(&self) -> usize {
        let live = |shard: &Shard<K, V>| shard.iter().filter(|entry| entry.is_live()).count();
        self.0.shards.iter().map(|shard| live(&shard.lock())).sum()
    }

    /// Whether no key has a value.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        let mut shards = self.0.shards.iter();
        !shards.any(|shard| shard.lock().iter().any(Entry::is_live))
    }

    #[inline]
    fn shard(&self, hash: u64) -> MutexGuard<'_, Shard<K, V>> {
        // The shard's own table uses the lowest and the highest bits.
        self.0.shards[(hash >> 40) as usize & (self.0.shards.len() - 1)].lock()
    }

    fn take(&self, hash: u64, is: impl FnMut(&Entry<K, V>) -> bool) -> Option<Entry<K, V>> {
        Some(self.shard(hash).find_entry(hash, is).ok()?.remove().0)
    }

    /// The value for `key`, and the duty to give it a future unless another caller was first.
    ///
    /// Spawning can run the code of a host's queue, so it comes before the lock, and the loser of
    /// a race calls its own task off.
    #[inline(never)]
    #[cfg_attr(feature = "profile", track_caller)]
    fn claim<F>(&self, key: K, group: Option<Arc<Members>>) -> (AsyncValueRef<V>, Option<Giver<F>>)
    where
        F: Future<Output = Result<V>> + Send + 'static,
    {
        let hash = self.0.hasher.hash_one(&key);
        let query = Query::new(self.0.name, key.clone());
        let (giver, future) = handoff();
        let future = Computation::new(query.clone(), future);
        let value = hooked::spawn_future(self.0.device, query, future);
        probe!(Query::name(value.as_any()));
        let ours = Entry {
            hash,
            key,
            value: value.clone(),
            group,
        };
        let mut shard = self.shard(hash);
        match shard.find_mut(hash, |entry| entry.key == ours.key) {
            Some(entry) if entry.is_live() => {
                let theirs = entry.value.clone();
                drop(shard);
                giver.give(Err(Diagnostic::cancelled()));
                return (theirs, None);
            }
            Some(entry) => {
                let stale = mem::replace(entry, ours);
                drop(shard);
                // Others may hold our value by now, so nothing may keep us from giving its future.
                _ = catch(|| drop(stale));
            }
            None => _ = shard.insert_unique(hash, ours, |entry| entry.hash),
        }
        (value, Some(giver))
    }
}

impl<K, V> Clone for Memo<K, V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K, V> Debug for Memo<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memo")
            .field("name", &self.0.name)
            .field("device", &self.0.device)
            .finish_non_exhaustive()
    }
}
