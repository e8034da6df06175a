//! A worker's deque wraps around and grows while thieves take from it. Each task brings heap memory
//! that its owner wrote, and the counts are relaxed, so ThreadSanitizer sees only the deque's ordering.

use asyncrt::DeviceRef;
use asyncrt_tests::{Counter, Gate, eventually, in_task, pool, watchdog};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

const THIEVES: usize = 3;
/// A deque starts with room for 256 tasks.
const FITS: usize = 200;

#[derive(Clone)]
struct Runs(Arc<[AtomicU8]>);

impl Runs {
    fn new(tasks: usize) -> Self {
        Self((0..tasks).map(|_| AtomicU8::new(0)).collect())
    }

    fn push(&self, device: DeviceRef, tasks: std::ops::Range<usize>) {
        for task in tasks.map(Box::new) {
            let runs = self.clone();
            device.add_local_task(move || _ = runs.0[*task].fetch_add(1, Relaxed));
        }
    }

    fn wait_for_first(&self, tasks: usize) {
        let ran = |runs: &AtomicU8| runs.load(Relaxed) > 0;
        eventually("the tasks have run", || self.0[..tasks].iter().all(ran));
    }

    fn assert_once_each(&self) {
        assert!(self.0.iter().all(|runs| runs.load(Relaxed) == 1));
    }
}

#[test]
fn a_deque_wraps_while_it_is_stolen_from() {
    watchdog(|| {
        let (device, runs) = (pool(1 + THIEVES), Runs::new(40 * FITS));
        let (handle, pushed) = (device.handle(), runs.clone());
        in_task(handle, move || {
            for end in (FITS..=40 * FITS).step_by(FITS) {
                pushed.push(handle, end - FITS..end);
                pushed.wait_for_first(end);
            }
        });
        device.shutdown().unwrap();
        runs.assert_once_each();
    });
}

#[test]
fn a_wrapped_deque_grows_while_it_is_stolen_from_and_popped() {
    const TASKS: usize = 40 * FITS;
    watchdog(|| {
        for _ in 0..8 {
            let (device, runs) = (pool(1 + THIEVES), Runs::new(TASKS));
            let (handle, pushed) = (device.handle(), runs.clone());
            in_task(handle, move || {
                pushed.push(handle, 0..FITS);
                pushed.wait_for_first(FITS);
                // With the thieves held, the next entries wrap and then outgrow the first buffer.
                let (held, release) = (Counter::new(), Gate::new());
                for _ in 0..THIEVES {
                    let (held, release) = (held.clone(), release.clone());
                    handle.add_task(move || {
                        held.bump();
                        release.wait();
                    });
                }
                held.wait_for(THIEVES);
                pushed.push(handle, FITS..3 * FITS);
                release.open();
                pushed.push(handle, 3 * FITS..TASKS);
            });
            device.shutdown().unwrap();
            runs.assert_once_each();
        }
    });
}
