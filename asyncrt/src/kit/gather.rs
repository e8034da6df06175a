//! How a group's join waits for its inputs. Dropping either future takes it off them.
//!
//! The handles are given up by the call, as a join's are, and not by the first poll.

use std::future::poll_fn;
use std::mem;
use std::task::{Poll, Wake, Waker};

use smallvec::SmallVec;

use crate::diagnostic::Result;
use crate::flow::HandleList;
use crate::probe::probe;
use crate::sync::{Arc, Mutex};
use crate::value::Receiver;

/// Gives the inputs back once all are ready. It never fails.
pub(super) fn all(inputs: HandleList) -> impl Future<Output = Result<HandleList>> {
    let receive = |handle| Receiver::new(handle, Waker::noop());
    let mut missing: SmallVec<[_; 2]> = inputs.into_iter().map(receive).collect();
    async move {
        let mut handles = HandleList::with_capacity(missing.len());
        // The last input tends to be ready last, so this order saves waking for each.
        while let Some(input) = missing.pop() {
            handles.push(match input {
                Ok(mut receiver) => poll_fn(|cx| receiver.poll(cx.waker())).await,
                Err(ready) => ready,
            });
        }
        handles.reverse();
        Ok(handles)
    }
}

/// The positions of the inputs that have arrived since the last poll, and that poll's waker.
#[derive(Default)]
struct Arrivals(Mutex<(Vec<usize>, Option<Waker>)>);

struct Arrival(Arc<Arrivals>, usize);

impl Wake for Arrival {
    fn wake(self: Arc<Self>) {
        let mut arrivals = self.0.0.lock();
        arrivals.0.push(self.1);
        let waker = arrivals.1.take();
        drop(arrivals);
        waker.into_iter().for_each(Waker::wake);
    }
}

/// As [`all`], but fails with the first error that arrives.
pub(super) fn until_error(inputs: HandleList) -> impl Future<Output = Result<HandleList>> {
    let arrivals = Arc::new(Arrivals::default());
    let receive = |(position, handle)| {
        let waker = Waker::from(Arc::new(Arrival(arrivals.clone(), position)));
        Receiver::new(handle, &waker).inspect_err(|_| waker.wake_by_ref())
    };
    let mut inputs: Vec<_> = inputs.into_iter().enumerate().map(receive).collect();
    let mut missing = inputs.len();
    poll_fn(move |cx| {
        let next = (Vec::new(), Some(cx.waker().clone()));
        let (arrived, _) = mem::replace(&mut *arrivals.0.lock(), next);
        missing -= arrived.len();
        for position in arrived {
            let input = &mut inputs[position];
            if let Ok(receiver) = input {
                *input = Err(receiver.try_take().expect("it is woken on delivery"));
            }
            if let Some(error) = input.as_ref().err().and_then(|ready| ready.diagnostic()) {
                return Poll::Ready(Err(error.clone()));
            }
        }
        if missing > 0 {
            probe!(
                inputs
                    .iter()
                    .flatten()
                    .take(1)
                    .for_each(Receiver::note_awaited)
            );
            return Poll::Pending;
        }
        Poll::Ready(Ok(inputs.drain(..).filter_map(Result::err).collect()))
    })
}
