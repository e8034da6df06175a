//! tokio: one task a node, which awaits its inputs.

use std::marker::PhantomData;
use std::sync::Arc;

use tokio::sync::{SetOnce, oneshot};
use tokio::task::JoinHandle;

use super::Flow;
use crate::work::Work;

/// How one task's result reaches others.
pub trait Link: Send + Sized + 'static {
    /// Takes a closure, because an `async` block that captures a future stores it twice.
    fn spawn<F: Future<Output = u64> + Send + 'static>(
        task: impl FnOnce() -> F + Send + 'static,
    ) -> Self;
    fn value(self) -> impl Future<Output = u64> + Send;
}

/// For graphs where a node has one consumer. It needs no allocation beside the task.
pub type Single = JoinHandle<u64>;

impl Link for Single {
    fn spawn<F: Future<Output = u64> + Send + 'static>(
        task: impl FnOnce() -> F + Send + 'static,
    ) -> Self {
        tokio::spawn(task())
    }

    async fn value(self) -> u64 {
        self.await.expect("a task panicked")
    }
}

/// For graphs where a node has several.
pub type Shared = Arc<SetOnce<u64>>;

impl Link for Shared {
    fn spawn<F: Future<Output = u64> + Send + 'static>(
        task: impl FnOnce() -> F + Send + 'static,
    ) -> Self {
        let cell = Self::default();
        let producer = Arc::clone(&cell);
        tokio::spawn(async move { producer.set(task().await).expect("a task ran twice") });
        cell
    }

    async fn value(self) -> u64 {
        *self.wait().await
    }
}

pub struct Tasks<L>(Work, PhantomData<L>);

impl<L> Tasks<L> {
    pub fn new(work: Work) -> Self {
        Self(work, PhantomData)
    }
}

impl<L: Link> Flow for Tasks<L> {
    type Node = L;
    type Gate = oneshot::Sender<u64>;

    fn gated(&self) -> (Self::Gate, L) {
        let (gate, opened) = oneshot::channel();
        (
            gate,
            L::spawn(|| async { opened.await.expect("the gate was dropped") }),
        )
    }

    fn open(&self, gate: Self::Gate) {
        gate.send(0).expect("the gate's task was dropped");
    }

    fn leaf(&self) -> L {
        let work = self.0;
        L::spawn(move || async move { work.on(0) })
    }

    fn after_one(&self, input: L) -> L {
        let work = self.0;
        L::spawn(move || async move { work.on(input.value().await) })
    }

    fn after_two(&self, first: L, second: L) -> L {
        let work = self.0;
        L::spawn(
            move || async move { work.on(first.value().await.wrapping_add(second.value().await)) },
        )
    }

    fn after_all(&self, inputs: impl Iterator<Item = L>) -> L {
        let (work, inputs) = (self.0, inputs.collect::<Vec<_>>());
        L::spawn(move || async move {
            let mut sum = 0_u64;
            for input in inputs {
                sum = sum.wrapping_add(input.value().await);
            }
            work.on(sum)
        })
    }
}
