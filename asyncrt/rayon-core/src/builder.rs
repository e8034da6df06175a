//! Choosing a pool's options, and starting its threads.

use std::any::Any;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, Weak};
use std::{env, fmt, io, thread};

use asyncrt::DeviceRef;

use crate::current::max_num_threads;
use crate::error::{Cause, ThreadPoolBuildError};
use crate::handlers::Handlers;
use crate::lease::{Lease, Tenant};
use crate::member::Member;
use crate::pool::ThreadPool;
use crate::thread::{Assignment, ThreadBuilder};

/// How a pool's threads are started. It cannot be named outside this crate, nor can its two types.
pub trait ThreadSpawn {
    /// Starts one thread.
    fn spawn(&mut self, thread: ThreadBuilder) -> io::Result<()>;
}

/// By the standard library.
#[derive(Debug, Default)]
pub struct DefaultSpawn;

/// By the user's closure.
#[derive(Debug)]
pub struct CustomSpawn<F>(F);

fn std_builder(thread: &ThreadBuilder) -> thread::Builder {
    let builder = thread::Builder::new().stack_size(thread.full_stack);
    match thread.name() {
        Some(name) => builder.name(name.to_owned()),
        None => builder,
    }
}

impl ThreadSpawn for DefaultSpawn {
    fn spawn(&mut self, thread: ThreadBuilder) -> io::Result<()> {
        std_builder(&thread).spawn(|| thread.run()).map(drop)
    }
}

impl<F: FnMut(ThreadBuilder) -> io::Result<()>> ThreadSpawn for CustomSpawn<F> {
    fn spawn(&mut self, thread: ThreadBuilder) -> io::Result<()> {
        self.0(thread)
    }
}

/// The options for a [`ThreadPool`], or for the global pool.
///
/// ```
/// let pool = rayon_core::ThreadPoolBuilder::new()
///     .num_threads(2)
///     .thread_name(|index| format!("link-{index}"))
///     .build()?;
/// let names = pool.broadcast(|_| std::thread::current().name().unwrap().to_owned());
/// assert_eq!(names, ["link-0", "link-1"]);
/// # Ok::<(), rayon_core::ThreadPoolBuildError>(())
/// ```
pub struct ThreadPoolBuilder<S = DefaultSpawn> {
    options: Options,
    spawn: S,
}

#[derive(Default)]
struct Options {
    threads: usize,
    use_current_thread: bool,
    name: Option<Box<dyn FnMut(usize) -> String>>,
    handlers: Handlers,
}

impl Default for ThreadPoolBuilder {
    fn default() -> Self {
        Self {
            options: Options::default(),
            spawn: DefaultSpawn,
        }
    }
}

impl ThreadPoolBuilder {
    /// Starts with every option at its default.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Builds a pool whose threads may borrow from the caller, lends it to `with_pool`, and waits for
    /// the threads to end. Each of them calls `wrapper`, which must call [`ThreadBuilder::run`].
    ///
    /// # Errors
    /// As for [`build`](Self::build).
    pub fn build_scoped<W, F, R>(self, wrapper: W, with_pool: F) -> Result<R, ThreadPoolBuildError>
    where
        W: Fn(ThreadBuilder) + Sync,
        F: FnOnce(&ThreadPool) -> R,
    {
        let wrapper = &wrapper;
        thread::scope(|scope| {
            let spawn = |thread| {
                std_builder(&thread)
                    .spawn_scoped(scope, move || wrapper(thread))
                    .map(drop)
            };
            let pool = self.spawn_handler(spawn).build()?;
            Ok(with_pool(&pool))
        })
    }
}

impl<S: ThreadSpawn> ThreadPoolBuilder<S> {
    /// Starts the pool.
    ///
    /// # Errors
    /// If a thread cannot start, or [`use_current_thread`](Self::use_current_thread) was asked of a
    /// thread that has a pool.
    pub fn build(mut self) -> Result<ThreadPool, ThreadPoolBuildError> {
        self.options
            .build(&mut self.spawn)
            .map_err(ThreadPoolBuildError)
    }

    /// Starts the global pool, which is asyncrt's global device. Without this call, it starts with
    /// the default options when it is first used. It never ends.
    ///
    /// # Errors
    /// If it has started already, or as for [`build`](Self::build).
    pub fn build_global(mut self) -> Result<(), ThreadPoolBuildError> {
        self.options
            .build_global(&mut self.spawn)
            .map_err(ThreadPoolBuildError)
    }
}

impl<S> ThreadPoolBuilder<S> {
    /// Has `spawn` start each thread. It must see to it that [`ThreadBuilder::run`] is called there.
    pub fn spawn_handler<F>(self, spawn: F) -> ThreadPoolBuilder<CustomSpawn<F>>
    where
        F: FnMut(ThreadBuilder) -> io::Result<()>,
    {
        ThreadPoolBuilder {
            options: self.options,
            spawn: CustomSpawn(spawn),
        }
    }

    /// Names each thread, given its index.
    pub fn thread_name<F>(mut self, name: F) -> Self
    where
        F: FnMut(usize) -> String + 'static,
    {
        self.options.name = Some(Box::new(name));
        self
    }

    /// Sets the number of threads, which is kept to [`max_num_threads`]. With 0, the default, it is
    /// `RAYON_NUM_THREADS`, or else the number of CPUs that the process may use. For the global pool
    /// `ASYNCRT_THREADS` comes before both.
    pub fn num_threads(mut self, threads: usize) -> Self {
        self.options.threads = threads.min(max_num_threads());
        self
    }

    /// Makes the thread that builds the pool its thread 0, in place of a new one. That thread works
    /// only inside its own calls of this crate, and no handler is called for it.
    pub fn use_current_thread(mut self) -> Self {
        self.options.use_current_thread = true;
        self
    }

    /// Gives `handler` the panics that no caller waits for: those of detached jobs, and of the start
    /// and exit handlers. Without one, or if it panics itself, the process aborts.
    pub fn panic_handler<H>(mut self, handler: H) -> Self
    where
        H: Fn(Box<dyn Any + Send>) + Send + Sync + 'static,
    {
        self.options.handlers.on_panic = Some(Box::new(handler));
        self
    }

    /// Sets the stack that each job starts with, in bytes. The default is 8 MiB.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.options.handlers.stack_size = Some(bytes);
        self
    }

    /// Makes `spawn` and `scope` behave as their `_fifo` forms on the pool's threads.
    #[deprecated(note = "call `spawn_fifo` or `scope_fifo` instead")]
    pub fn breadth_first(mut self) -> Self {
        self.options.handlers.breadth_first = true;
        self
    }

    /// Calls `handler` on each thread, with its index, before the thread takes any job.
    pub fn start_handler<H>(mut self, handler: H) -> Self
    where
        H: Fn(usize) + Send + Sync + 'static,
    {
        self.options.handlers.on_start = Some(Box::new(handler));
        self
    }

    /// Calls `handler` on each thread, with its index, after the thread's last job.
    pub fn exit_handler<H>(mut self, handler: H) -> Self
    where
        H: Fn(usize) + Send + Sync + 'static,
    {
        self.options.handlers.on_exit = Some(Box::new(handler));
        self
    }
}

impl Options {
    fn build(self, spawn: &mut dyn ThreadSpawn) -> Result<ThreadPool, Cause> {
        let read = |name| env::var(name).ok()?.parse().ok();
        let from_environment = || read("RAYON_NUM_THREADS").or_else(|| read("RAYON_RS_NUM_CPUS"));
        let threads = self
            .chosen_threads()
            .or_else(from_environment)
            .filter(|&n| n > 0);
        let threads = threads.map(|n| n.min(max_num_threads()));
        let mut starter = Starter::new(self, spawn)?;
        let handlers = starter.handlers.clone();
        let lease = Lease::open(&handlers, threads, &mut |assignment| {
            starter.start(assignment)
        });
        let lease = lease.map_err(Cause::of)?;
        Ok(ThreadPool(Tenant::new(handlers, starter.finish(), lease)))
    }

    fn build_global(self, spawn: &mut dyn ThreadSpawn) -> Result<(), Cause> {
        // Without threads the default device already runs everything on the current one.
        let is_default = cfg!(no_threads) && self.threads == 1 && self.use_current_thread;
        let threads = self.chosen_threads().filter(|_| !is_default);
        let mut starter = Starter::new(self, spawn)?;
        // A device that `ASYNCRT_SEED` made has threads of its own, and each of them is thread 0.
        // ORDERING: Relaxed. It is set before any of our threads is started, or never.
        let has_our_threads = Arc::new(AtomicBool::new(false));
        let (handlers, ours) = (starter.handlers.clone(), has_our_threads.clone());
        let builder = starter.handlers.device(threads).on_thread_start(move || {
            if !ours.load(Relaxed) {
                handlers.started(0);
            }
        });
        let built = builder.build_global_with(|worker| {
            has_our_threads.store(true, Relaxed);
            starter.start((worker, Weak::<()>::new()))
        });
        built.map_err(Cause::of)?;
        starter.finish();
        Ok(())
    }

    fn chosen_threads(&self) -> Option<usize> {
        (self.threads > 0).then_some(self.threads)
    }
}

/// Finds a thread for each worker of a pool's first device.
struct Starter<'a> {
    spawn: &'a mut dyn ThreadSpawn,
    name: Option<Box<dyn FnMut(usize) -> String>>,
    handlers: Arc<Handlers>,
    use_current_thread: bool,
    part_time: Option<Member>,
    threads: Vec<Sender<Assignment>>,
}

impl<'a> Starter<'a> {
    fn new(options: Options, spawn: &'a mut dyn ThreadSpawn) -> Result<Self, Cause> {
        let Options {
            use_current_thread,
            name,
            handlers,
            ..
        } = options;
        if use_current_thread && (Member::get().is_some() || DeviceRef::current().is_some()) {
            return Err(Cause::ThreadHasPool);
        }
        let handlers = Arc::new(handlers);
        Ok(Self {
            spawn,
            name,
            handlers,
            use_current_thread,
            part_time: None,
            threads: Vec::new(),
        })
    }

    fn start(&mut self, (worker, keep_open): Assignment) -> io::Result<()> {
        let (index, handlers) = (worker.index(), self.handlers.clone());
        if index == 0 && self.use_current_thread {
            let member = Member::new(handlers, &worker, keep_open);
            self.part_time = Some(Member {
                part_time: Some(worker),
                ..member
            });
            return Ok(());
        }
        let (name, full_stack) = (
            self.name.as_mut().map(|name| name(index)),
            worker.stack_size(),
        );
        let (assign, assignments) = channel();
        assign
            .send((worker, keep_open))
            .expect("the receiver is alive");
        self.threads.push(assign);
        let assignments = Mutex::new(assignments);
        self.spawn.spawn(ThreadBuilder {
            name,
            handlers,
            index,
            full_stack,
            assignments,
        })
    }

    /// To be called once the pool has been built. Returns the ways to the threads that it started.
    fn finish(self) -> Vec<Sender<Assignment>> {
        if let Some(member) = self.part_time {
            Member::replace(Some(Rc::new(member)));
        }
        self.threads
    }
}

impl<S> fmt::Debug for ThreadPoolBuilder<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadPoolBuilder")
            .field("num_threads", &self.options.threads)
            .field("use_current_thread", &self.options.use_current_thread)
            .field("stack_size", &self.options.handlers.stack_size)
            .finish_non_exhaustive()
    }
}
