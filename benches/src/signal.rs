//! How tasks that nobody joins tell the measuring thread that a round is over.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use crossbeam_utils::CachePadded;

/// Takes a round's result to the measuring thread.
pub struct Report(mpsc::Sender<u64>);

impl Report {
    pub fn send(&self, result: u64) {
        self.0.send(result).expect("the round was already over");
    }
}

/// Calls `start`, then sleeps until a result is reported.
pub fn until_reported(start: impl FnOnce(Report)) -> u64 {
    let (sender, receiver) = mpsc::channel();
    start(Report(sender));
    receiver
        .recv_timeout(Duration::from_secs(600))
        .expect("a task was lost: the round has no result")
}

/// Counts numbered tasks down. Only neighbours share a counter, because one counter for all would
/// cost more than the tasks themselves.
pub struct Tally {
    tasks: usize,
    batches: Box<[CachePadded<AtomicU64>]>,
    batches_left: AtomicU64,
    report: Mutex<Option<Report>>,
}

const BATCH: usize = 1024;

impl Tally {
    /// Leaked, so that tasks share it with no reference count.
    pub fn new(tasks: usize) -> &'static Self {
        Box::leak(Box::new(Self {
            tasks,
            batches: (0..tasks.div_ceil(BATCH))
                .map(|_| CachePadded::default())
                .collect(),
            batches_left: AtomicU64::new(0),
            report: Mutex::new(None),
        }))
    }

    /// Calls `start`, then sleeps until every task has counted 1. Returns the total counted.
    pub fn until_counted(&self, start: impl FnOnce()) -> u64 {
        // ORDERING: Relaxed; handing work to a pool publishes these stores.
        for (index, batch) in self.batches.iter().enumerate() {
            batch.store(
                BATCH.min(self.tasks - index * BATCH) as u64,
                Ordering::Relaxed,
            );
        }
        self.batches_left
            .store(self.batches.len() as u64, Ordering::Relaxed);
        until_reported(|report| {
            *self.report.lock().unwrap() = Some(report);
            start();
        });
        // ORDERING: Relaxed; the report follows every batch's last count, by `finish_batch`.
        self.batches.iter().fold(self.tasks as u64, |total, batch| {
            total.wrapping_sub(batch.load(Ordering::Relaxed))
        })
    }

    #[inline]
    pub fn count(&self, task: usize, amount: u64) {
        // ORDERING: Relaxed; the counter carries no other data.
        if self.batches[task / BATCH].fetch_sub(amount, Ordering::Relaxed) == amount {
            self.finish_batch();
        }
    }

    #[cold]
    fn finish_batch(&self) {
        // ORDERING: AcqRel pairs with itself, and passes each batch's last count to the reporter.
        if self.batches_left.fetch_sub(1, Ordering::AcqRel) == 1 {
            let report = self.report.lock().unwrap().take();
            report.expect("a task ran outside its round").send(0);
        }
    }
}
