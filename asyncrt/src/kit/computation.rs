//! The future that a memo spawns for a key, around the user's own.

use std::mem::MaybeUninit;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Weak;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::handoff::Handoff;
use super::run::Run;
use super::shard::Shard;
use crate::diagnostic::{Diagnostic, Result};
use crate::pool::context::contain;
use crate::pool::observer::{Listeners, Observer};
use crate::sync::{Arc, CachePadded};
use crate::task::catch;
use crate::waits::Node;

pin_project! {
    /// It ends early if it is cancelled, or found in a cycle.
    pub(super) struct Computation<F, K, V> {
        #[pin]
        future: Handoff<F>,
        observer: Arc<dyn Observer>,
        // It makes the task's state too large to share the value's memory, which a memo keeps long.
        _ballast: MaybeUninit<[u8; 80]>,
        // Last, so that it is dropped last.
        ending: Ending<K, V>,
    }
}

/// Settles the run's entry when it is dropped: after the user's future, and before the value is
/// ready.
struct Ending<K, V> {
    run: Arc<Node<Run>>,
    shard: Weak<CachePadded<Shard<K, V>>>,
    hash: u64,
    site: &'static Location<'static>,
    /// Whether the result is itself a passing error.
    is_passing: bool,
}

impl<F, K, V> Computation<F, K, V> {
    pub(super) fn new(
        run: Arc<Node<Run>>,
        shard: &Arc<CachePadded<Shard<K, V>>>,
        hash: u64,
        site: &'static Location<'static>,
        future: Handoff<F>,
    ) -> Self {
        Self {
            future,
            observer: run.clone(),
            _ballast: MaybeUninit::uninit(),
            ending: Ending {
                run,
                shard: Arc::downgrade(shard),
                hash,
                site,
                is_passing: false,
            },
        }
    }
}

/// Runs users' code for `run`. A panic's error names the key, and the call that asked for it.
pub(super) fn run_for<R>(
    run: &Run,
    observer: &Arc<dyn Observer>,
    site: &'static Location<'static>,
    f: impl FnOnce() -> R,
) -> Result<R> {
    let listeners = Listeners {
        observer: Some(observer),
        reader: Some(&run.taint),
    };
    listeners
        .hear(|| catch(f))
        .map_err(|panic| panic.while_computing(&run.name(), site))
}

impl<K, V, F: Future<Output = Result<V>>> Computation<F, K, V> {
    fn advance(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<V>> {
        let this = self.project();
        let (node, run) = (&this.ending.run, &this.ending.run.member);
        let future = ready!(this.future.poll_given(cx.waker()))?;
        if let Some(cycle) = node.cycle() {
            return Poll::Ready(Err(cycle));
        }
        if run.is_cancelled() {
            return Poll::Ready(Err(Diagnostic::cancelled()));
        }
        if let Poll::Ready(result) =
            run_for(run, this.observer, this.ending.site, || future.poll(cx))?
        {
            return Poll::Ready(result);
        }
        if let Some(demand) = &run.demand {
            demand.suspend(cx.waker())?;
        }
        run.suspend(cx.waker());
        node.cycle()
            .map_or(Poll::Pending, |cycle| Poll::Ready(Err(cycle)))
    }
}

impl<K, V, F: Future<Output = Result<V>>> Future for Computation<F, K, V> {
    type Output = Result<V>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<V>> {
        let mut result = ready!(self.as_mut().advance(cx));
        let ending = self.project().ending;
        // A cycle that closed meanwhile overrules even a result, so that all its members agree.
        if let Some(cycle) = ending.run.finish() {
            _ = catch(|| drop(result));
            result = Err(cycle);
        }
        if let Err(error) = &mut result {
            let taint = &ending.run.member.taint;
            if taint.settle() {
                error.mark_passing();
            }
            ending.is_passing = error.is_passing();
        }
        Poll::Ready(result)
    }
}

impl<K, V> Drop for Ending<K, V> {
    fn drop(&mut self) {
        let run = &self.run.member;
        self.run.finish();
        let is_tainted = run.taint.settle();
        let tainted = run.end(is_tainted && !self.is_passing);
        let keep = !(is_tainted || self.is_passing || run.is_cancelled());
        // What is dropped here may be a key or a payload, whose panic is not this result's.
        contain(|| {
            if let Some(shard) = self.shard.upgrade() {
                shard.settle(self.hash, &self.run, keep, tainted);
            }
        });
        if let Some(demand) = &run.demand {
            demand.end();
        }
    }
}
