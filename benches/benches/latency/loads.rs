//! Each kind of load, on each pool that has it.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Poll;
use std::time::{Duration, Instant};
use std::{hint, mem};

use asyncrt::{AsyncValueRef, DeviceRef};
use rayon::prelude::*;

#[derive(Clone, Copy)]
pub enum Load {
    /// One task adds them all.
    Tasks,
    /// They all wait for one value.
    FanOut,
    Scope,
    Loop,
    /// A few futures, which yield after each item.
    Futures,
}

pub struct Work {
    pub items: usize,
    pub length: Duration,
    pub futures: usize,
    pub done: AtomicUsize,
}

impl Work {
    fn item(&self) {
        let start = Instant::now();
        while start.elapsed() < self.length {
            hint::spin_loop();
        }
        self.done.fetch_add(1, Relaxed);
    }

    fn each(self: &Arc<Self>) -> impl Iterator<Item = impl FnOnce() + Send + use<>> {
        (0..self.items).map(|_| {
            let work = self.clone();
            move || work.item()
        })
    }

    async fn share<F: Future>(self: Arc<Self>, future: usize, yield_now: fn() -> F) {
        for _ in (future..self.items).step_by(self.futures) {
            self.item();
            yield_now().await;
        }
    }
}

async fn yield_now() {
    let mut yielded = false;
    poll_fn(|context| {
        if mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

pub trait Pool {
    fn submit(&self, task: Box<dyn FnOnce() + Send>);
    /// Starts the load from one of the pool's threads, or returns false if it has no such call.
    fn start(&self, load: Load, work: Arc<Work>) -> bool;
}

impl Pool for DeviceRef {
    fn submit(&self, task: Box<dyn FnOnce() + Send>) {
        self.add_task(task);
    }

    fn start(&self, load: Load, work: Arc<Work>) -> bool {
        let device = *self;
        device.add_task(move || match load {
            Load::Tasks => work.each().for_each(|item| device.add_task(item)),
            Load::FanOut => {
                let root = AsyncValueRef::allocate(device);
                (work.each()).for_each(|item| root.and_then_sync(|_| item()));
                root.emplace(());
            }
            Load::Scope => device.scope(|scope| work.each().for_each(|item| scope.spawn(item))),
            Load::Loop => device.parallel_for(0..work.items, |_| work.item()),
            Load::Futures => {
                for future in 0..work.futures {
                    let share = work.clone().share(future, yield_now);
                    let _ = device.spawn_future(async {
                        share.await;
                        Ok(())
                    });
                }
            }
        });
        true
    }
}

impl Pool for rayon::ThreadPool {
    fn submit(&self, task: Box<dyn FnOnce() + Send>) {
        self.spawn(task);
    }

    fn start(&self, load: Load, work: Arc<Work>) -> bool {
        match load {
            Load::Tasks => self.spawn(move || work.each().for_each(rayon::spawn)),
            Load::Scope => self.spawn(move || {
                rayon::scope(|scope| work.each().for_each(|item| scope.spawn(|_| item())));
            }),
            Load::Loop => {
                self.spawn(move || (0..work.items).into_par_iter().for_each(|_| work.item()));
            }
            Load::FanOut | Load::Futures => return false,
        }
        true
    }
}

impl Pool for tokio::runtime::Runtime {
    fn submit(&self, task: Box<dyn FnOnce() + Send>) {
        self.spawn(async { task() });
    }

    fn start(&self, load: Load, work: Arc<Work>) -> bool {
        match load {
            Load::Tasks => self.spawn(async move {
                for item in work.each() {
                    tokio::spawn(async { item() });
                }
            }),
            Load::FanOut => self.spawn(async move {
                let (root, ready) = tokio::sync::watch::channel(());
                for item in work.each() {
                    let mut ready = ready.clone();
                    tokio::spawn(async move { ready.changed().await.map(|()| item()) });
                }
                root.send_replace(());
            }),
            Load::Futures => self.spawn(async move {
                for future in 0..work.futures {
                    tokio::spawn(work.clone().share(future, tokio::task::yield_now));
                }
            }),
            Load::Scope | Load::Loop => return false,
        };
        true
    }
}
