//! A value's whole life on one worker: allocate, clone, add a waiter, complete, run the waiter, free.

use std::hint::black_box;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use asyncrt::{AsyncValueRef, DeviceRef};

use super::{Kind, Workload};
use crate::measure::{Contestant, Field, timed};
use crate::signal::{Report, until_reported};
use crate::{floor, pools};

pub const LIFE: Workload = Workload {
    name: "life",
    unit: "life",
    kind: Kind::OneWorker,
    peer: Contestant::MutexCell,
    enter,
    ..Workload::USUAL
};

fn enter(field: &mut Field) -> Result<(), String> {
    field.workers = 1;
    let lives = field.size(1_000_000) as u64;
    let expected = lives * (lives + 1) / 2;

    field.enter(Contestant::Asyncrt, pools::asyncrt, move |device| {
        let device = device.handle();
        timed(expected, || {
            until_reported(|report| {
                device.add_task(move || {
                    live(Box::new(Lives {
                        device,
                        left: lives,
                        sum: 0,
                        report,
                    }))
                });
            })
        })
    });
    // The pool only lends the cell a thread, and so an arena, of its own.
    field.enter(Contestant::MutexCell, pools::rayon, move |pool| {
        timed(expected, || pool.install(|| mutex_cells(lives)))
    });
    field.enter_alone(Contestant::Floor, move || {
        timed(expected, || floor::life(lives))
    });
    Ok(())
}

struct Lives {
    device: DeviceRef,
    left: u64,
    sum: u64,
    report: Report,
}

/// A waiter is a task, and runs when the worker is free. So each one starts the next life.
fn live(mut lives: Box<Lives>) {
    let payload = lives.left;
    if payload == 0 {
        return lives.report.send(lives.sum);
    }
    let value = AsyncValueRef::<u64>::allocate(lives.device);
    let producer = value.clone();
    value.and_then_sync(move |payload| {
        lives.sum += payload.expect("the value failed");
        lives.left -= 1;
        live(lives);
    });
    producer.emplace(payload);
}

type Waiter = Box<dyn FnOnce(u64) + Send>;

/// It runs its waiters inside `emplace`, so it pays for no queue.
#[derive(Clone, Default)]
struct MutexCell(Arc<Mutex<(Option<u64>, Vec<Waiter>)>>);

impl MutexCell {
    fn and_then(&self, waiter: impl FnOnce(u64) + Send + 'static) {
        let mut state = self.0.lock().unwrap();
        let Some(payload) = state.0 else {
            return state.1.push(Box::new(waiter));
        };
        drop(state);
        waiter(payload);
    }

    fn emplace(self, payload: u64) {
        let (_, waiters) = mem::replace(&mut *self.0.lock().unwrap(), (Some(payload), Vec::new()));
        for waiter in waiters {
            waiter(payload);
        }
    }
}

fn mutex_cells(lives: u64) -> u64 {
    // ORDERING: Relaxed throughout; one thread uses the sum, with plain loads and stores.
    static SUM: AtomicU64 = AtomicU64::new(0);
    let sum = &SUM;
    for payload in 1..=lives {
        let value = black_box(MutexCell::default());
        let producer = value.clone();
        value.and_then(move |payload| {
            sum.store(sum.load(Ordering::Relaxed) + payload, Ordering::Relaxed);
        });
        producer.emplace(payload);
    }
    sum.swap(0, Ordering::Relaxed)
}
