//! The bare atomics, memory traffic and calls of three workloads, on one thread.
//!
//! None of this is a runtime: nothing is looked up, nothing can fail, and no other thread ever
//! comes. The orderings have no partners. They are the ones a real protocol needs, so that the
//! instructions cost the same, and `black_box` keeps the compiler from removing them.

use std::cell::Cell;
use std::hint::black_box;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize, fence};

const EMPTY: usize = 0;
const WRITING: usize = 1;
const WAITING: usize = 2;
const READY: usize = 3;

type Waiter = fn(u64) -> u64;

struct Value {
    state: AtomicUsize,
    references: AtomicU32,
    waiter: Cell<Waiter>,
    payload: Cell<u64>,
}

impl Value {
    fn new() -> Self {
        Self {
            state: AtomicUsize::new(EMPTY),
            references: AtomicU32::new(1),
            waiter: Cell::new(|payload| payload),
            payload: Cell::new(0),
        }
    }

    /// Two read-modify-writes: one for the producer's handle, one to claim the waiter's place.
    fn share_and_wait(&self, waiter: Waiter) {
        self.references.fetch_add(1, Relaxed);
        assert!(
            self.state
                .compare_exchange(EMPTY, WRITING, Acquire, Acquire)
                .is_ok()
        );
        self.waiter.set(waiter);
        self.state.store(WAITING, Release);
    }

    /// One read-modify-write.
    fn complete(&self, payload: u64) -> Waiter {
        assert_eq!(self.state.swap(WRITING, AcqRel), WAITING);
        let waiter = self.waiter.get();
        self.payload.set(payload);
        self.state.store(READY, Release);
        waiter
    }

    /// One read-modify-write.
    fn release(&self) {
        self.references.fetch_sub(1, Release);
    }
}

/// Sums `1..=lives`. A life is a free-list pop and push, four read-modify-writes and an indirect call.
pub fn life(lives: u64) -> u64 {
    let mut free = vec![Box::new(Value::new())];
    let mut sum = 0;
    for payload in 1..=lives {
        let mut value = black_box(&mut free).pop().expect("the block was put back");
        *value = Value::new();
        let shared = black_box(&*value);
        shared.share_and_wait(|payload| payload);
        let waiter = shared.complete(payload);
        shared.release();
        sum += black_box(waiter)(shared.payload.get());
        assert_eq!(shared.references.load(Acquire), 1);
        free.push(value);
    }
    sum
}

/// Counts to `links`. A link is five read-modify-writes, a fence, an indirect call and 64 bytes of
/// fresh memory, in ordinary pages.
pub fn chain(links: usize) -> u64 {
    #[repr(align(64))]
    struct Link(Value);

    let mut chain = Vec::with_capacity(links);
    for index in 0..links {
        chain.push(Link(Value::new()));
        let Link(value) = black_box(&chain[index]);
        value.share_and_wait(|payload| payload + 1);
        value.release();
    }
    black_box(&chain).iter().fold(0, |payload, Link(value)| {
        let waiter = value.complete(payload);
        fence(SeqCst);
        let next = waiter(value.payload.get());
        value.release();
        next
    })
}

/// What an unstolen fork leaves for a thief.
struct Frame {
    _run: fn(&Forks, u32) -> u64,
    argument: u32,
}

struct Forks {
    frames: [AtomicPtr<Frame>; 64],
    top: AtomicUsize,
    stolen: AtomicUsize,
}

/// The `n`th Fibonacci number. A fork is a push, a fence and a pop.
pub fn join(n: u32) -> u64 {
    fn fib(forks: &Forks, n: u32) -> u64 {
        if n < 2 {
            return n.into();
        }
        let frame = Frame {
            _run: fib,
            argument: n - 2,
        };
        let top = forks.top.load(Relaxed);
        forks.frames[top].store(ptr::from_ref(&frame).cast_mut(), Relaxed);
        forks.top.store(top + 1, Release);
        let first = fib(forks, n - 1);
        forks.top.store(top, Relaxed);
        fence(SeqCst);
        assert!(forks.stolen.load(Relaxed) <= top);
        first + fib(forks, frame.argument)
    }

    let forks = Forks {
        frames: [const { AtomicPtr::new(ptr::null_mut()) }; 64],
        top: AtomicUsize::new(0),
        stolen: AtomicUsize::new(0),
    };
    fib(black_box(&forks), n)
}
