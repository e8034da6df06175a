//! The values of one scope: making, running and completing them, and what is left at the end.
//!
//! A node's inputs are older than it is, and ordinary values hold the scope open until they arrive.
//! So if a scope has run dry with nodes pending, they all wait for promises, and failing those runs
//! or drops every closure that is left. No promise is failed while an ordinary input is awaited, as
//! the closure that it starts may hold that promise: nothing tells who holds one.

use std::alloc::Layout;
use std::mem::{self, ManuallyDrop};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::sync::OnceLock;

use super::arena::{Arena, Destructor};
use super::node::{Compute, Node, Value, inputs_size};
use crate::diagnostic::{Diagnostic, ErrorKind, Result};
use crate::fork::scope::{Job, Tasks};
use crate::pool::{Signal, context};
use crate::probe::probe;
use crate::sync::spin_lock::SpinLock;
use crate::sync::{Arc, AtomicBool, CachePadded, Mutex, Relaxed};
use crate::task::catch;

/// It is used only by the scope's body and tasks, and by whoever holds the scope open.
#[allow(
    missing_debug_implementations,
    reason = "it cannot be named outside the crate"
)]
pub struct Store {
    pub(super) tasks: Arc<Tasks>,
    /// Whether any value has been made. ORDERING: Relaxed, as it is read once the scope has finished.
    used: AtomicBool,
    /// ORDERING: Relaxed, as it carries no data, and blocked tasks poll it.
    pub(super) body_returned: AtomicBool,
    /// One for each of the scope's queues.
    owners: CachePadded<SpinLock<Local>>,
    helpers: OnceLock<Box<[CachePadded<SpinLock<Local>>]>>,
    pub(super) blocking: Mutex<Blocking>,
}

/// What one thread has made.
struct Local {
    arena: Arena,
    /// Since they were last looked at. Most have been completed.
    promises: Vec<Node<'static>>,
}

/// Fails an ordinary input that has not arrived, if it has not.
pub(super) type GiveUp = Box<dyn FnOnce(&Diagnostic) + Send>;

/// What matters only to threads that block.
#[derive(Default)]
pub(super) struct Blocking {
    /// The number of blocking calls so far, and of those that have returned.
    pub(super) calls: u32,
    pub(super) returned: usize,
    /// The threads whose task is blocked in `wait`, outside any fork.
    pub(super) stuck: usize,
    /// The ordinary inputs that were pending when they were given, and how many still are.
    pub(super) arrivals: Vec<GiveUp>,
    pub(super) awaited: usize,
}

/// A node that a closure computes.
#[repr(C)]
struct Computed<T, F> {
    value: Value<T>,
    work: ManuallyDrop<F>,
}

impl<T, F: FnOnce() -> Result<T>> Computed<T, F> {
    /// # Safety
    /// The node is of this type and belongs to the caller, which calls this once.
    unsafe fn compute(node: Node<'_>, call: bool) -> Result<()> {
        // SAFETY: the closure is the caller's by rule 3 of `node`, and has not been taken.
        let work = unsafe { ManuallyDrop::take(&mut (*node.place().cast::<Self>().as_ptr()).work) };
        if !call {
            return catch(|| drop(work));
        }
        let payload = catch(work)??;
        // SAFETY: the node is pending, so nobody reads the payload, which is a `T`.
        unsafe { node.payload::<T>().write(payload) };
        Ok(())
    }
}

impl Local {
    fn new() -> SpinLock<Self> {
        SpinLock::new(Self {
            arena: Arena::new(),
            promises: Vec::new(),
        })
    }
}

impl Store {
    /// # Safety
    /// The store is lent only to the body and tasks of that scope. It is not moved or dropped until
    /// [`finish`](Self::finish) has returned.
    pub(in crate::fork) unsafe fn new(tasks: Arc<Tasks>) -> Self {
        let store = Self {
            tasks,
            used: AtomicBool::new(false),
            body_returned: AtomicBool::new(false),
            owners: Local::new().into(),
            helpers: OnceLock::new(),
            blocking: Mutex::default(),
        };
        // Loom does not see that a `OnceLock` orders what is made in it.
        if cfg!(loom) {
            store.helpers();
        }
        store
    }

    fn helpers(&self) -> &[CachePadded<SpinLock<Local>>] {
        let local = |_| CachePadded::new(Local::new());
        (self.helpers).get_or_init(|| (0..self.tasks.helper_queues()).map(local).collect())
    }

    #[inline]
    fn local(&self) -> &SpinLock<Local> {
        if !self.used.load(Relaxed) {
            self.used.store(true, Relaxed);
        }
        match self.tasks.queue_index() {
            0 => &self.owners,
            index => &self.helpers()[index - 1],
        }
    }

    fn locals(&self) -> impl Iterator<Item = &SpinLock<Local>> {
        let helpers = self.helpers.get().into_iter().flatten();
        std::iter::once(&*self.owners).chain(helpers.map(|local| &**local))
    }

    /// Makes a pending node that starts with a `Value<T>` and has the layout of `N`. Its payload is
    /// dropped at the end, if it has one by then. Returns it and its deepest input.
    ///
    /// # Safety
    /// `N` starts so, `T` outlives the scope, and `inputs` gives the same nodes each time.
    #[inline]
    unsafe fn node<'s, T, N>(
        &'s self,
        compute: Option<Compute>,
        inputs: impl Fn(&mut dyn FnMut(Node<'s>)),
    ) -> (Node<'s>, Option<Node<'s>>) {
        let mut count = 0_usize;
        inputs(&mut |_| count += 1);
        let count = u32::try_from(count).expect("a value has fewer than 2^32 inputs");
        let before = inputs_size(count, align_of::<N>());
        let layout =
            Layout::from_size_align(before.saturating_add(size_of::<N>()), align_of::<N>());
        let layout = layout.expect("the inputs fit in memory");

        let mut local = self.local().lock();
        // SAFETY: the memory has `before` bytes, and then room for an `N`.
        let place = unsafe { local.arena.allocate(layout).add(before) };
        if mem::needs_drop::<T>() {
            local.arena.destructors.push((place, drop_payload::<T>));
        }
        drop(local);
        // SAFETY: the memory is fresh and lasts as long as we do. An `N` starts with a head, which is
        // aligned for inputs too, and we have just counted the inputs and left room for them.
        unsafe { Node::new(place, compute, count, inputs) }
    }

    /// Makes a node that runs `work` once its inputs have succeeded. `inputs` is asked before `work`.
    ///
    /// # Safety
    /// `T` outlives the scope, and `inputs` gives the same nodes each time.
    #[inline]
    pub(super) unsafe fn compute<'s, T: Send + Sync, H, F: FnOnce() -> Result<T> + Send + 's>(
        &'s self,
        held: H,
        inputs: impl Fn(&H, &mut dyn FnMut(Node<'s>)),
        work: impl FnOnce(H, Node<'s>) -> F,
    ) -> Node<'s> {
        let compute = Some(Computed::<T, F>::compute as Compute);
        // SAFETY: a `Computed` starts with its value, and the caller promises the rest.
        let (node, deepest) =
            unsafe { self.node::<T, Computed<T, F>>(compute, |visit| inputs(&held, visit)) };
        let work = ManuallyDrop::new(work(held, node));
        // SAFETY: the node has this layout, and no other thread knows of it before `watch_next`,
        // which we call once and which says whether the node is then ours.
        unsafe {
            (&raw mut (*node.place().cast::<Computed<T, F>>().as_ptr()).work).write(work);
            if node.watch_next(deepest) {
                self.enqueue(node);
            }
        }
        node
    }

    /// Makes an offered node that nothing computes. If `may_be_lost`, it fails once the scope has
    /// nothing else to do.
    ///
    /// # Safety
    /// `T` outlives the scope.
    pub(super) unsafe fn promise<T: Send + Sync>(&self, may_be_lost: bool) -> Node<'_> {
        // SAFETY: there are no inputs, and the caller answers for `T`.
        let (node, _) = unsafe { self.node::<T, Value<T>>(None, |_| ()) };
        // SAFETY: we have just made it.
        unsafe { node.offer() };
        if may_be_lost {
            // SAFETY: the list is our own field, and what is taken from it borrows us again.
            (self.local().lock().promises).push(unsafe { Node::at(node.place()) });
        }
        node
    }

    /// Sets `signal` once all of `inputs` are ready.
    pub(super) fn notify<'s>(&'s self, signal: &Arc<Signal>, inputs: &[Node<'s>]) {
        let inputs = |visit: &mut dyn FnMut(Node<'s>)| inputs.iter().copied().for_each(visit);
        // SAFETY: the payload is never dropped, and a slice gives the same nodes each time.
        let (node, deepest) = unsafe { self.node::<&Signal, Value<&Signal>>(None, inputs) };
        // SAFETY: the node has room for this, and no other thread knows of it before `watch_next`,
        // which we call once. `keep` holds the signal until the scope ends.
        unsafe {
            node.payload::<&Signal>()
                .write(&**self.keep(signal.clone()));
            if node.watch_next(deepest) {
                signal.set();
            }
        }
    }

    /// Moves a list into the arena. So the thread that made a `Vec` frees it, which is far cheaper
    /// than leaving that to the one that runs the node.
    #[inline]
    pub(super) fn keep_all<T: Copy>(&self, mut items: impl ExactSizeIterator<Item = T>) -> &[T] {
        let len = items.len();
        let layout = Layout::array::<T>(len).expect("the inputs fit in memory");
        let place = match layout.size() {
            0 => NonNull::<T>::dangling(),
            _ => self.local().lock().arena.allocate(layout).cast(),
        };
        for at in 0..len {
            let item = items.next().expect("the list knows its length");
            // SAFETY: the memory is fresh and has room for `len` of these, and `at` is below that.
            unsafe { place.add(at).write(item) };
        }
        // SAFETY: all `len` are written and never change, and the memory lasts as long as we do.
        unsafe { std::slice::from_raw_parts(place.as_ptr(), len) }
    }

    /// Keeps `item` until the scope ends. Its size must not be zero.
    #[cold]
    fn keep<T: Send + Sync + 'static>(&self, item: T) -> &T {
        let mut local = self.local().lock();
        let place = local.arena.allocate(Layout::new::<T>());
        // SAFETY: `finish` calls it once, when nothing borrows the item any more.
        let destructor: Destructor = (place, |place| unsafe { place.cast::<T>().drop_in_place() });
        local.arena.destructors.push(destructor);
        // SAFETY: the memory is fresh, has this layout, and lasts as long as we do.
        unsafe {
            place.cast::<T>().write(item);
            place.cast::<T>().as_ref()
        }
    }

    /// Queues a task that runs the node, unless a blocking call has claimed it by then.
    ///
    /// # Safety
    /// The node is one of ours that a closure computes. It belongs to the caller, and has not run.
    #[inline]
    pub(super) unsafe fn enqueue<'s>(&'s self, node: Node<'s>) {
        // SAFETY: the caller promises what `offer` asks. The task runs a node only if it wins the
        // claim. It borrows us and our arena, which stay until the scope has finished: and we were
        // reached from something that keeps the scope busy, as the push then does.
        let job = unsafe {
            node.offer();
            Job::new(move || {
                node.prefetch();
                if node.claim() {
                    self.carry_on(node);
                }
            })
        };
        self.tasks.push(job);
    }

    /// Runs `node`, then the oldest of the nodes that it made ready, and so on, queueing the others.
    ///
    /// # Safety
    /// The node is one of ours that a closure computes. It belongs to the caller, and has not run.
    unsafe fn carry_on<'s>(&'s self, node: Node<'s>) {
        let mut next = Some(node);
        while let Some(node) = next.take() {
            let keep_oldest = |ready| {
                if let Some(newer) = next.replace(ready) {
                    // SAFETY: `run` gave us the node, and we have just stopped keeping it.
                    unsafe { self.enqueue(newer) };
                }
            };
            // SAFETY: the first node is the caller's, and `run` gave us each of the others.
            unsafe { self.run(node, keep_oldest) };
            if let Some(next) = next.take_if(|_| context::let_outside_work_start()) {
                // SAFETY: `run` gave us the node, and we have just stopped keeping it.
                unsafe { self.enqueue(next) };
            }
        }
    }

    /// Computes and completes a node. Each node that it gives `ready` then belongs to that.
    ///
    /// # Safety
    /// The node is one of ours that a closure computes. It belongs to the caller, and has not run.
    #[inline]
    pub(super) unsafe fn run<'s>(&'s self, node: Node<'s>, ready: impl FnMut(Node<'s>)) {
        node.prefetch_watcher();
        let failed = node
            .inputs()
            .iter()
            .find_map(|input| input.outcome()?.err());
        let compute = node.compute().expect("only a node with a closure is run");
        // SAFETY: the node is the caller's and has not run, and `compute` is that of its type.
        let outcome = match unsafe { compute(node, failed.is_none()) } {
            Ok(()) => failed.map_or(Ok(()), Err),
            Err(error) => Err(self.keep(error)),
        };
        // SAFETY: it is still the caller's, and a closure that was called and succeeded has written
        // the payload.
        unsafe { self.complete(node, outcome, ready) };
    }

    /// # Safety
    /// The node is one of ours, and the caller may [complete](Node::complete) it so.
    #[inline]
    unsafe fn complete<'s>(
        &'s self,
        node: Node<'s>,
        outcome: Result<(), &'s Diagnostic>,
        mut ready: impl FnMut(Node<'s>),
    ) {
        probe!(crate::probe::values::completed(
            self.tasks.device(),
            node.address()
        ));
        let wake = |consumer: Node<'s>| match consumer.compute() {
            Some(_) => ready(consumer),
            // SAFETY: only `notify` makes a node with inputs and no closure, and it wrote this.
            None => unsafe { *consumer.payload::<&Signal>() }.set(),
        };
        // SAFETY: the caller promises what this asks.
        unsafe { node.complete(outcome, wake) };
    }

    /// Completes a promise, unless that has been done.
    ///
    /// # Safety
    /// The node came from our `promise`, for a `T` unless `result` is an error.
    pub(super) unsafe fn fulfil<'s, T>(&'s self, node: Node<'s>, result: Result<T>) {
        if !node.claim() {
            return;
        }
        // SAFETY: the claim makes the node ours, so we may write its payload, which is a `T`, and
        // complete it. That gives us each node that we queue.
        unsafe {
            let written = result.map(|payload| node.payload::<T>().write(payload));
            let outcome = written.map_err(|error| self.keep(error));
            self.complete(node, outcome, |ready| self.enqueue(ready));
        }
    }

    /// Fails every promise that is pending, and returns whether there was one.
    pub(super) fn abandon_promises(&self) -> bool {
        let take = |local: &SpinLock<Local>| mem::take(&mut local.lock().promises);
        let promises = self.locals().flat_map(take);
        let pending: Vec<_> = promises.filter(|node| node.is_offered()).collect();
        for &node in &pending {
            // SAFETY: the lists have only nodes from `promise`, and the result is an error.
            unsafe { self.fulfil::<()>(node, Err(nothing_left())) };
        }
        !pending.is_empty()
    }

    pub(in crate::fork) fn note_body_returned(&self) {
        self.body_returned.store(true, Relaxed);
    }

    /// For the owner, after the body: waits by `wait_for_tasks` until every value is ready, and then
    /// drops their payloads. It does not unwind.
    ///
    /// # Safety
    /// `wait_for_tasks` is [`Tasks::finish`]. Nothing borrows the store once the tasks have ended.
    pub(in crate::fork) unsafe fn finish(&self, mut wait_for_tasks: impl FnMut()) {
        wait_for_tasks();
        if !self.used.load(Relaxed) {
            return;
        }
        // The destructors of the closures that this skips may make more promises.
        while self.locals().any(|local| !local.lock().promises.is_empty()) {
            if let Err(panic) = self.tasks.run_body(|| self.abandon_promises()) {
                self.tasks.keep_panic(u64::MAX, panic);
            }
            wait_for_tasks();
        }
        for local in self.locals() {
            let destructors = mem::take(&mut local.lock().arena.destructors);
            for (place, destructor) in destructors.into_iter().rev() {
                // SAFETY: each is listed once, with the function for its type. No task is left to
                // read it, and no payload can borrow another, as they all outlive the scope.
                let dropped = catch_unwind(AssertUnwindSafe(|| unsafe { destructor(place) }));
                dropped.unwrap_or_else(|panic| self.tasks.keep_panic(u64::MAX, panic));
            }
        }
    }
}

pub(super) fn nothing_left() -> Diagnostic {
    Diagnostic::of_kind(
        ErrorKind::Abandoned,
        "the scope's body has returned, and nothing is left that could complete the value: a \
         promise was forgotten, or is held by work that waits for it",
    )
}

/// # Safety
/// `place` is that of a live node for a `T`, which nothing will read again. Its scope's tasks have
/// ended, and its error may have been dropped.
unsafe fn drop_payload<T>(place: NonNull<u8>) {
    // SAFETY: the node is alive, and if it has succeeded then its payload is a written `T`.
    unsafe {
        let node = Node::at(place);
        if node.has_succeeded() {
            node.payload::<T>().drop_in_place();
        }
    }
}
