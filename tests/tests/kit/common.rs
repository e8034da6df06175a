//! Futures and queries that several modules use.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use asyncrt::{AsyncValueRef, DeviceRef, Memo, Result};
use asyncrt_tests::Drops;

/// Polls `future` once, and says whether it is still pending.
pub async fn poll_once(future: &mut (impl Future + Unpin)) -> bool {
    poll_fn(|cx| Poll::Ready(Pin::new(&mut *future).poll(cx).is_pending())).await
}

/// Awaits all of `values` at once, and sums them or gives the first error by position.
pub async fn sum_at_once(values: Vec<AsyncValueRef<u32>>) -> Result<u32> {
    let mut futures: Vec<_> = values
        .into_iter()
        .map(|it| Some(it.into_future()))
        .collect();
    let mut results = vec![Ok(0); futures.len()];
    poll_fn(|cx| {
        for (slot, result) in futures.iter_mut().zip(&mut results) {
            if let Some(Poll::Ready(ready)) = slot.as_mut().map(|it| Pin::new(it).poll(cx)) {
                (*slot, *result) = (None, ready.map(|n| *n));
            }
        }
        match futures.iter().all(Option::is_none) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    })
    .await;
    results.into_iter().sum()
}

/// On a single-threaded device, runs all that is queued now.
pub fn settle(device: DeviceRef) {
    let mut yields = 0..8;
    device.block_on(poll_fn(|cx| {
        cx.waker().wake_by_ref();
        yields.next().map_or(Poll::Ready(()), |_| Poll::Pending)
    }));
}

/// Queries called `q`, each of which awaits its neighbours at once and adds one to their sum.
#[derive(Clone)]
pub struct Graph {
    pub memo: Memo<u32, u32>,
    /// One token for each computation's future.
    pub futures: Drops,
    edges: Arc<dyn Fn(u32) -> Vec<u32> + Send + Sync>,
}

impl Graph {
    pub fn new(device: DeviceRef, edges: impl Fn(u32) -> Vec<u32> + Send + Sync + 'static) -> Self {
        Self {
            memo: Memo::new(device, "q"),
            futures: Drops::new(),
            edges: Arc::new(edges),
        }
    }

    pub fn get(&self, key: u32) -> AsyncValueRef<u32> {
        self.memo.get_or_spawn(&key, || {
            let (graph, token) = (self.clone(), self.futures.token());
            async move {
                let _token = token;
                let inputs = (graph.edges)(key).into_iter().map(|key| graph.get(key));
                Ok(sum_at_once(inputs.collect()).await? + 1)
            }
        })
    }
}
