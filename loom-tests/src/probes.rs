//! Things for a model to hand from thread to thread, which fail it if that goes wrong.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicBool;

thread_local! {
    /// Whether each `Data` of this run is alive. The model's threads share one real thread.
    static ALIVE: RefCell<Vec<bool>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn check_all_dropped() {
    let leaked = ALIVE.take().iter().position(|&alive| alive);
    assert_eq!(leaked, None, "this `Data` or `Duty` was never dropped");
}

/// A number in plain memory. Loom checks that its making, its uses and its drop are ordered, and
/// it must be dropped exactly once.
#[derive(Debug)]
pub struct Data {
    number: UnsafeCell<u8>,
    id: usize,
}

// SAFETY: a model's threads share one real thread, and loom panics on a race.
unsafe impl Sync for Data {}

impl Data {
    /// Counts as a write.
    #[track_caller]
    pub fn new(number: u8) -> Self {
        let id = ALIVE.with_borrow_mut(|alive| {
            alive.push(true);
            alive.len() - 1
        });
        let number = UnsafeCell::new(number);
        let data = Self { number, id };
        // Making a cell is not a step to loom, so an earlier release would seem to cover it.
        data.number.with_mut(|_| ());
        data
    }

    /// A plain read.
    #[track_caller]
    pub fn get(&self) -> u8 {
        // SAFETY: loom has checked that nobody is writing.
        self.number.with(|number| unsafe { *number })
    }

    /// A plain write.
    #[track_caller]
    pub fn set(&self, new: u8) {
        // SAFETY: loom has checked that nobody else is using it.
        self.number.with_mut(|number| unsafe { *number = new });
    }
}

impl Drop for Data {
    fn drop(&mut self) {
        self.set(u8::MAX);
        let was_alive = ALIVE.with_borrow_mut(|alive| std::mem::take(&mut alive[self.id]));
        assert!(was_alive, "dropped twice");
    }
}

/// For a closure to own, if it must run exactly once.
#[derive(Debug)]
pub struct Duty(Data);

impl Duty {
    /// One that is still to be done.
    #[track_caller]
    #[expect(clippy::new_without_default, reason = "making one is an obligation")]
    pub fn new() -> Self {
        Self(Data::new(0))
    }

    /// Says that the closure has run.
    #[track_caller]
    pub fn done(self) {
        self.0.set(1);
    }
}

impl Drop for Duty {
    fn drop(&mut self) {
        assert_eq!(self.0.get(), 1, "a closure was dropped without being run");
    }
}

/// An atomic flag that orders nothing, so that any order must come from the code under test.
#[derive(Debug, Default)]
pub struct Flag(AtomicBool);

impl Flag {
    /// Raises it for good.
    pub fn raise(&self) {
        self.0.store(true, Relaxed);
    }

    /// It may miss a `raise` that is not ordered before it.
    pub fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }
}
