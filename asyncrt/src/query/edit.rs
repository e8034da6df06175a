//! Changing a database's inputs.

use std::any::Any;
use std::fmt;

use hashbrown::HashMap;

use super::db::{Engine, Workspace};
use super::define::{Input, Key, Query, Value};
use super::state::State;
use super::trace::Id;
use crate::task::catch;

/// The changes of one [`Database::edit`](super::Database::edit). No read sees some without the others.
///
/// ```
/// use asyncrt::query::{Database, Input};
///
/// static TEXT: Input<String, String> = Input::new("text");
///
/// let device = asyncrt::CpuDevice::new()?;
/// let database = Database::new(&device);
/// database.edit(|edit| edit.set(&TEXT, "old.txt".into(), "one".into()));
/// database.edit(|edit| {
///     edit.remove(&TEXT, &"old.txt".into());
///     edit.set(&TEXT, "new.txt".into(), "one".into());
///     edit.update(&TEXT, &"new.txt".into(), |text| text.push_str(" two"));
/// });
/// assert_eq!(database.read(|db| db.input(&TEXT, "new.txt").cloned()).unwrap(), "one two");
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
pub struct Edit<'a> {
    engine: &'a mut Engine,
    workspace: Option<Box<Workspace>>,
    /// The inputs that it has written to, in the order of the first writes, and each one's place there.
    written: Vec<Written>,
    places: HashMap<Id, usize>,
    /// The least number of edits that `collect` was called with.
    collect: Option<u64>,
}

struct Written {
    id: Id,
    /// The `Option<V>` from before the edit, unless that was changed in place.
    original: Option<Box<dyn Any + Send + Sync>>,
    differs: bool,
}

impl<'a> Edit<'a> {
    pub(super) fn new(engine: &'a mut Engine) -> Self {
        engine.begin_revision();
        Self {
            engine,
            workspace: None,
            written: Vec::new(),
            places: HashMap::new(),
            collect: None,
        }
    }

    /// Sets an input. If it ends the edit equal to what it was before, nothing has changed.
    pub fn set<K: Key, V: Value>(&mut self, input: &'static Input<K, V>, key: K, value: V) {
        let engine = &*self.engine;
        let hash = engine.store.hash(&key);
        if let Some((node, _)) = engine.store.find(&input.tag, hash, &key) {
            return self.write(input, node.id(), Some(value));
        }
        // Nothing has read it, or it would have a node.
        let workspace = self
            .workspace
            .get_or_insert_with(|| engine.take_workspace());
        let id = input
            .insert(engine, &mut workspace.spares, hash, key)
            .0
            .id();
        self.replace(input, id, Some(value));
    }

    /// Makes an input absent.
    pub fn remove<K: Key, V: Value>(&mut self, input: &'static Input<K, V>, key: &K) {
        if let Some(id) = self.find(input, key) {
            self.write(input, id, None);
        }
    }

    /// Changes an input in place, which saves copying a large one. That always counts as a change.
    /// If the input is absent, `change` is not called and this returns `None`.
    pub fn update<K: Key, V: Value, R>(
        &mut self,
        input: &'static Input<K, V>,
        key: &K,
        change: impl FnOnce(&mut V) -> R,
    ) -> Option<R> {
        self.get(input, key)?;
        let id = self.find(input, key)?;
        self.written(id).differs = true;
        self.engine
            .store
            .value_mut(&input.tag, id)
            .as_mut()
            .map(change)
    }

    /// An input as it is now, with this edit's changes so far.
    #[must_use]
    pub fn get<K: Key, V: Value>(&self, input: &'static Input<K, V>, key: &K) -> Option<&V> {
        let store = &self.engine.store;
        store.find(&input.tag, store.hash(key), key)?.1.current().1
    }

    /// Makes a query run again when it is next needed. It is for a query that reads something
    /// untracked, such as a disk. If it gives an equal result, its readers do not run.
    pub fn invalidate<K: Key, V: Value>(&mut self, query: &'static Query<K, V>, key: &K) {
        let store = &self.engine.store;
        if let Some((node, _)) = store.find(&query.tag, store.hash(key), key) {
            self.engine.invalidate(node.id());
        }
    }

    /// When this edit ends, frees every result that is not needed, directly or not, by something that
    /// was asked for in the last `edits` edits. Their keys go too, and those of absent inputs.
    ///
    /// With 1, what was asked for since the previous edit is kept. With 0, no result is. Unlike the
    /// rest of an edit, this takes time in proportion to the size of the database.
    pub fn collect(&mut self, edits: u64) {
        self.collect = Some(self.collect.map_or(edits, |earlier| earlier.min(edits)));
    }

    fn find<K: Key, V: Value>(&self, input: &'static Input<K, V>, key: &K) -> Option<Id> {
        let store = &self.engine.store;
        Some(store.find(&input.tag, store.hash(key), key)?.0.id())
    }

    fn written(&mut self, id: Id) -> &mut Written {
        let place = *self.places.entry(id).or_insert_with(|| {
            let (original, differs) = (None, true);
            self.written.push(Written {
                id,
                original,
                differs,
            });
            self.written.len() - 1
        });
        &mut self.written[place]
    }

    fn write<K: Key, V: Value>(&mut self, input: &'static Input<K, V>, id: Id, new: Option<V>) {
        let same = |old: &Option<V>| match (old, &new) {
            (Some(old), Some(new)) => (input.equal)(old, new),
            (old, new) => old.is_none() && new.is_none(),
        };
        if let Some(&place) = self.places.get(&id) {
            let written = &mut self.written[place];
            let original = written.original.as_ref().and_then(|it| it.downcast_ref());
            written.differs = !original.is_some_and(same);
            self.replace(input, id, new);
        } else if !same(self.engine.store.value_mut(&input.tag, id)) {
            let original = self.replace(input, id, new);
            self.written(id).original = Some(Box::new(original));
        }
    }

    fn replace<K: Key, V: Value>(
        &mut self,
        input: &'static Input<K, V>,
        id: Id,
        new: Option<V>,
    ) -> Option<V> {
        let state = if new.is_some() {
            State::READY
        } else {
            State::FRESH
        };
        self.engine.store.slot_mut(id).set_state(state);
        std::mem::replace(self.engine.store.value_mut(&input.tag, id), new)
    }
}

/// The graph is put in order here, so that a panic in the edit's closure keeps its changes so far.
impl Drop for Edit<'_> {
    fn drop(&mut self) {
        if let Some(workspace) = self.workspace.take() {
            self.engine.return_workspace(workspace);
        }
        for written in self.written.drain(..) {
            if written.differs {
                self.engine.input_changed(written.id);
            }
            _ = catch(|| drop(written));
        }
        if let Some(edits) = self.collect {
            self.engine.collect(edits);
        }
        self.engine.evict();
    }
}

impl fmt::Debug for Edit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Edit").finish_non_exhaustive()
    }
}
