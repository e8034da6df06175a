//! Rayon nodes whose consumers are known in advance, so that they need no lock.
//!
//! A graph is built backwards. Each handle to a node stands for one input that has yet to arrive,
//! so the `Arc`'s own count is the countdown. A result is added into its consumers, not kept.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;

use crate::signal::Report;
use crate::work::Work;

pub struct Node {
    sum: AtomicU64,
    then: Then,
}

enum Then {
    Work(Work, SmallVec<[Arc<Node>; 2]>),
    Report(Report),
}

pub fn node(work: Work, consumers: impl IntoIterator<Item = Arc<Node>>) -> Arc<Node> {
    Arc::new(Node {
        sum: AtomicU64::new(0),
        then: Then::Work(work, consumers.into_iter().collect()),
    })
}

/// A node that reports its input.
pub fn last(report: Report) -> Arc<Node> {
    Arc::new(Node {
        sum: AtomicU64::new(0),
        then: Then::Report(report),
    })
}

/// Gives up a handle that brings no value, and starts the node if it was the last. Call it inside the pool.
pub fn release(node: Arc<Node>) {
    let Some(Node { sum, then }) = Arc::into_inner(node) else {
        return;
    };
    rayon::spawn(move || match then {
        Then::Work(work, consumers) => {
            let value = work.on(sum.into_inner());
            for consumer in consumers {
                // ORDERING: Relaxed; `Arc::into_inner` publishes it to whoever holds the last handle.
                consumer.sum.fetch_add(value, Ordering::Relaxed);
                release(consumer);
            }
        }
        Then::Report(report) => report.send(sum.into_inner()),
    });
}
