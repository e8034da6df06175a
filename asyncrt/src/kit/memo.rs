//! A table of computations, one for each key.

use std::borrow::Borrow;
use std::fmt::{self, Debug};
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::mem;
use std::panic::Location;

use hashbrown::DefaultHashBuilder;

use super::TaskGroup;
use super::computation::{Computation, run_for};
use super::demand::{Answer, Asker, Demand};
use super::handoff::{Giver, handoff};
use super::reentry::key_code;
use super::run::{Run, calling_demand};
use super::shard::{Candidates, Entry, Look, Shard};
use super::slab_arc::SlabArc;
use super::taint;
use crate::device::DeviceRef;
use crate::diagnostic::Result;
use crate::pool::closed;
use crate::probe::probe;
use crate::stack;
use crate::sync::{Arc, CachePadded, Mutex, capacity};
use crate::value::AsyncValueRef;
use crate::waits::Node;

/// Computes each key's value once, however many tasks ask for it. Clones share one table.
///
/// Errors and panics are remembered like any other result, but [passing
/// failures](#passing-failures) are not. The table is split by hash, so lookups of different keys
/// seldom meet at a lock. No code of a key's runs under that lock, so it may use the memo.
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
/// # Passing failures
///
/// A computation that meets [`Cancelled`](crate::ErrorKind::Cancelled), [`Limit`](crate::ErrorKind::Limit) or
/// [`TimedOut`](crate::ErrorKind::TimedOut) gives its result to those who have asked, and is then
/// forgotten: the next caller starts afresh. It meets one by reading a value that has failed so, in
/// any way, or from a blocking call; in its future or in anything that this forks. That holds even
/// if it swallows the error or returns another.
///
/// A computation, of a memo or a [`OnceMap`](crate::OnceMap), is forgotten too if it waits for such a
/// result, or has asked for it and ends later. The result may then reach it by any way, such as `map`.
///
/// The memo keeps such a payload until a later computation or [`retain`](Self::retain) finds that
/// nobody else does.
///
/// A plain payload does not say where it came from. So the memo cannot see a failure that a
/// separately spawned task or a thread has swallowed. Nor can it follow a payload through `map` or
/// its kin to a computation that was given the handle, and did not ask for the key itself.
///
/// # Cycles
///
/// Computations that `.await` one another's values in a cycle, in one memo or across several, all
/// end with the same [`Cycle`](crate::ErrorKind::Cycle) error, and their futures are dropped. It lists
/// each as `name(key)`, in the order of the awaits and from the one that sorts first;
/// [`cycle_keys`](crate::Diagnostic::cycle_keys) gives the keys. A computation outside the cycle that awaits one of them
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
/// awaits several at once can be in several cycles, and then timing decides which is reported.
///
/// Only an `.await` of the memo's own value, begun by the computation's own future, is seen. **A
/// cycle that passes through anything else is not found, and hangs**: `map` and its kin,
/// `spawn_after`, an indirect value, a separately spawned future, or a blocking call. The stall
/// report of the `profile` feature names such a cycle.
///
/// # Edits
///
/// A memo is not an incremental engine. Unlike the `query` module, it does not record which results were computed
/// from which, so [removing](Self::remove) one key leaves all that used it in place. After an edit,
/// remove those too, or put a hash of the inputs in the key.
pub struct Memo<K, V>(Arc<Table<K, V>>);

type SharedShard<K, V> = Arc<CachePadded<Shard<K, V>>>;

struct Table<K, V> {
    device: DeviceRef,
    name: &'static str,
    hasher: DefaultHashBuilder,
    /// A power of two of them.
    shards: Box<[SharedShard<K, V>]>,
    keys: PhantomData<Mutex<K>>,
}

impl<K, V> Drop for Table<K, V> {
    fn drop(&mut self) {
        // A key can own another memo, and so on without end.
        stack::ensure(64 << 10, 1 << 20, || drop(mem::take(&mut self.shards)));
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
        let shards = device.parallelism().clamp(2, 128) * 8;
        let shards = 0..capacity(shards.next_power_of_two(), 1);
        Self(Arc::new(Table {
            device,
            name,
            hasher: DefaultHashBuilder::default(),
            shards: shards.map(|_| Arc::default()).collect(),
            keys: PhantomData,
        }))
    }

    /// The value for `key`. If there is none, this calls `make` and spawns the future that it gives.
    /// From then on no group's cancellation stops the computation.
    ///
    /// Of callers that race, one calls its `make`, and all get the same value. `make` runs on the
    /// caller and under no lock, so it may use the memo. If it or the future panics, the value is a
    /// [`Panicked`](crate::ErrorKind::Panicked) error that names the key, and is located at this
    /// call. The key may be borrowed, such as a `&str` for a `String`, and a hit allocates nothing.
    #[inline]
    #[track_caller]
    pub fn get_or_spawn<Q, F>(&self, key: &Q, make: impl FnOnce() -> F) -> AsyncValueRef<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        F: Future<Output = Result<V>> + Send + 'static,
    {
        self.ask(None, key, make)
    }

    /// As [`get_or_spawn`](Self::get_or_spawn), on behalf of `group`. A computation that this
    /// starts is a member of the group, and still runs on the memo's device.
    ///
    /// A computation is cancelled only once everyone who has asked for it is. It then counts as
    /// absent, and asking again starts afresh. Until then it just leaves a cancelled group, whose
    /// handles to the value get the result too. A cancelled group starts nothing.
    ///
    /// When a computation names the group that it was started in, it acts on behalf of all who want
    /// it. So the keys that it asks for and the members that it starts live as long as it does, and
    /// [`is_cancelled`](TaskGroup::is_cancelled) answers for it. The same goes for its forks and for
    /// those members. A task or continuation that is not a member is not known to be its work: what
    /// that starts in the group is cancelled with the group, as is a member of any other group.
    ///
    /// ```
    /// use asyncrt::{AsyncValueRef, CpuDevice, Memo, TaskGroup};
    ///
    /// let device = CpuDevice::new()?;
    /// let lengths = Memo::<String, usize>::new(&device, "length");
    /// let (reader, text) = AsyncValueRef::<String>::promise(&device);
    /// let length = |request: &TaskGroup| {
    ///     let text = text.clone();
    ///     lengths.get_or_spawn_in(request, "a.txt", || async { Ok(text.await?.len()) })
    /// };
    ///
    /// let (hover, build) = (TaskGroup::new(&device), TaskGroup::new(&device));
    /// length(&hover);
    /// let wanted = length(&build);
    /// hover.cancel();
    /// reader.emplace("four".into());
    /// assert_eq!(*device.wait(&wanted)?, 4);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[inline]
    #[track_caller]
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
        self.ask(Some(group), key, make)
    }

    /// The value for `key`, which may be pending, if it has been asked for.
    ///
    /// Inside a computation, this counts as asking for it. Elsewhere it only looks, and does not
    /// keep the computation from being cancelled.
    #[inline]
    #[must_use]
    pub fn get<Q>(&self, key: &Q) -> Option<AsyncValueRef<V>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let entry = self.find(key).1.filter(Entry::is_live)?;
        if let Some(demand) = demand_of(&entry)
            && let Some(asker) = calling_demand()
            && demand.want(asker.as_ref().map_or(Asker::Ungrouped, Asker::Computation))
                == Answer::ComputationCancelled
        {
            return None;
        }
        Some(hand_out(entry))
    }

    /// Forgets `key`, and returns its value. Those who hold the value keep it, and its computation
    /// goes on.
    pub fn remove<Q>(&self, key: &Q) -> Option<AsyncValueRef<V>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        loop {
            let (hash, entry) = self.find(key);
            let entry = entry?;
            if self.shard(hash).remove(&entry) {
                return entry.is_live().then_some(entry.value);
            }
        }
    }

    /// Forgets the entries for which `keep` is false.
    ///
    /// `keep` sees the keys and handles in no set order and under no lock, so it may use the memo.
    /// An entry that is added meanwhile may not be shown to it, and then stays.
    pub fn retain(&self, mut keep: impl FnMut(&K, &AsyncValueRef<V>) -> bool) {
        for shard in &self.0.shards {
            for entry in shard.copies() {
                if !(entry.is_live() && keep(&entry.key, &entry.value)) {
                    shard.remove(&entry);
                }
            }
            shard.trim();
        }
    }

    /// The number of keys that have a value, pending or ready. It looks at every entry.
    #[must_use]
    pub fn len(&self) -> usize {
        let shards = self.0.shards.iter();
        shards.map(|shard| shard.count_live(usize::MAX)).sum()
    }

    /// Whether no key has a value.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.0.shards.iter().all(|shard| shard.count_live(1) == 0)
    }

    fn shard(&self, hash: u64) -> &SharedShard<K, V> {
        // The shard's own table uses the lowest and the highest bits.
        &self.0.shards[(hash >> 40) as usize & (self.0.shards.len() - 1)]
    }

    fn position<Q>(candidates: &Candidates<K, V>, key: &Q) -> Option<usize>
    where
        K: Borrow<Q>,
        Q: Eq + ?Sized,
    {
        candidates
            .iter()
            .position(|entry| (*entry.key).borrow() == key)
    }

    /// The key's hash, and a copy of its entry.
    #[inline]
    fn find<Q>(&self, key: &Q) -> (u64, Option<Entry<K, V>>)
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let hash = self.hash(key);
        let found = match self.shard(hash).first(hash) {
            Some(entry) if !self.is_key(&entry.key, key) => self.find_among(hash, key),
            found => found,
        };
        (hash, found)
    }

    #[inline]
    fn hash(&self, key: &(impl Hash + ?Sized)) -> u64 {
        key_code(self.0.name, || self.0.hasher.hash_one(key))
    }

    #[inline]
    fn is_key<Q: Eq + ?Sized>(&self, stored: &K, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        key_code(self.0.name, || stored.borrow() == key)
    }

    #[inline(never)]
    fn find_among<Q>(&self, hash: u64, key: &Q) -> Option<Entry<K, V>>
    where
        K: Borrow<Q>,
        Q: Eq + ?Sized,
    {
        let mut candidates = self.shard(hash).candidates(hash);
        key_code(self.0.name, || Self::position(&candidates, key))
            .map(|index| candidates.swap_remove(index))
    }

    #[inline]
    #[track_caller]
    fn ask<Q, F>(
        &self,
        group: Option<&TaskGroup>,
        key: &Q,
        make: impl FnOnce() -> F,
    ) -> AsyncValueRef<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        F: Future<Output = Result<V>> + Send + 'static,
    {
        let hash = self.hash(key);
        let found = match self.shard(hash).look(hash) {
            Look::Absent => None,
            Look::Remembered(stored, value) if self.is_key(&stored, key) => return value,
            _ => self.find_among(hash, key),
        };
        self.join_or_start(group, key, hash, found, make)
    }

    #[inline(never)]
    #[track_caller]
    fn join_or_start<F: Future<Output = Result<V>> + Send + 'static>(
        &self,
        group: Option<&TaskGroup>,
        key: &(impl ToOwned<Owned = K> + ?Sized),
        hash: u64,
        found: Option<Entry<K, V>>,
        make: impl FnOnce() -> F,
    ) -> AsyncValueRef<V> {
        probe!(let _site = crate::probe::called_here(self.0.device));
        let own = group.and_then(TaskGroup::shared_caller);
        let asker = match (group, &own) {
            (None, _) => Asker::Ungrouped,
            (_, Some(own)) => Asker::Computation(own),
            (Some(group), None) => Asker::Group(group.requester()),
        };
        if let Some(entry) = found.filter(|entry| join(entry, asker)) {
            return hand_out(entry);
        }

        let key = SlabArc::new(key_code(self.0.name, || key.to_owned()));
        let demand = match group.map(|group| (group, Demand::new(group.requester(), asker))) {
            Some((group, None)) => return group.refuse(),
            other => other.and_then(|(_, demand)| demand),
        };
        // A large future is boxed, so that it is not copied from call to call.
        if const { size_of::<F>() > 1024 } {
            self.start(hash, key, demand, asker, || Box::pin(make()))
        } else {
            self.start(hash, key, demand, asker, make)
        }
    }

    #[track_caller]
    fn start<F: Future<Output = Result<V>> + Send + 'static>(
        &self,
        hash: u64,
        key: SlabArc<K>,
        demand: Option<Arc<Demand>>,
        asker: Asker<'_>,
        make: impl FnOnce() -> F,
    ) -> AsyncValueRef<V> {
        let run = Run::new(self.0.device, self.0.name, key.clone().erase(), demand);
        let (giver, value) = self.spawn(&run, hash);
        let ours = Entry {
            hash,
            key,
            value,
            run: Some(run.clone()),
        };
        if let Some(theirs) = self.insert_or_join(&ours, asker) {
            return hand_out(theirs);
        }
        if let Some(demand) = &run.member.demand {
            demand.join_sponsor();
        }
        let future = run_for(&run.member, &(run.clone() as _), Location::caller(), make);
        // So that a closed device runs it here, as it does any future that it is given.
        closed::defer(|| giver.give(future));
        hand_out(ours)
    }

    /// Spawning can run the code of a host's queue, so it comes before the lock, and the loser of
    /// a race calls its own task off by dropping the giver.
    #[track_caller]
    fn spawn<F>(&self, run: &Arc<Node<Run>>, hash: u64) -> (Giver<F>, AsyncValueRef<V>)
    where
        F: Future<Output = Result<V>> + Send + 'static,
    {
        let (giver, future) = handoff();
        let future = Computation::new(
            run.clone(),
            self.shard(hash),
            hash,
            Location::caller(),
            future,
        );
        let value = self.0.device.spawn_future(future);
        Run::list(run, value.as_any());
        if let Some(demand) = &run.member.demand {
            value.as_any().count_down_when_ready(demand.clone());
        }
        probe!(crate::probe::values::named(
            self.0.device,
            value.as_any().address(),
            || { key_code(self.0.name, || run.member.name()) }
        ));
        (giver, value)
    }

    /// Adds `ours`, or else returns the entry of a caller who was first.
    fn insert_or_join(&self, ours: &Entry<K, V>, asker: Asker<'_>) -> Option<Entry<K, V>> {
        let (shard, key) = (self.shard(ours.hash), &*ours.key);
        key_code(self.0.name, || {
            let mut compared = Candidates::new();
            while !shard.insert(ours, &compared) {
                compared = shard.candidates(ours.hash);
                if let Some(index) = Self::position::<K>(&compared, key) {
                    let theirs = compared.remove(index);
                    if join(&theirs, asker) {
                        return Some(theirs);
                    }
                    shard.remove(&theirs);
                }
            }
            None
        })
    }
}

/// The entry's value, for a caller whose own result may come to depend on it.
fn hand_out<K, V>(entry: Entry<K, V>) -> AsyncValueRef<V> {
    if let Some(run) = entry.run {
        taint::note_source(run);
    }
    entry.value
}

fn demand_of<K, V>(entry: &Entry<K, V>) -> Option<&Arc<Demand>> {
    entry.run.as_ref()?.member.demand.as_ref()
}

/// Adds `asker` to those who want the entry, and returns whether that is live.
fn join<K, V>(entry: &Entry<K, V>, asker: Asker<'_>) -> bool {
    entry.is_live()
        && demand_of(entry).is_none_or(|it| it.want(asker) != Answer::ComputationCancelled)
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
