//! A serial chain of 1 µs tasks, each added by the one before. The times are the process's CPU time,
//! so they count what idle workers burn.

use std::hint::black_box;
use std::time::Duration;

use asyncrt::DeviceRef;

use super::Workload;
use crate::measure::{Contestant, Field};
use crate::signal::{Report, until_reported};
use crate::work::Work;
use crate::{pools, process};

pub const CHAIN_CPU: Workload = Workload {
    name: "chain-cpu",
    unit: "task, CPU time",
    peer: Contestant::Serial,
    enter,
    ..Workload::USUAL
};

fn enter(field: &mut Field) -> Result<(), String> {
    let tasks = field.size(50_000);
    let work = Work::lasting(1e3);
    let shortcut = work.shortcut();
    let expected = (0..tasks).fold(0, |value, _| shortcut.on(value));
    let round = move |start: &dyn Fn(Box<Chain>)| -> Duration {
        let before = process::cpu_time();
        let result = until_reported(|report| {
            start(Box::new(Chain {
                work,
                left: tasks,
                value: 0,
                report,
            }))
        });
        // The clock is behind for threads that are still running.
        process::settle();
        assert_eq!(result, expected, "a contestant gave a wrong result");
        process::cpu_time() - before
    };

    field.enter(Contestant::Asyncrt, pools::asyncrt, move |device| {
        let device = device.handle();
        round(&|chain| device.add_task(move || on_asyncrt(device, chain)))
    });
    field.enter_alone(Contestant::Serial, move || {
        round(&|mut chain| while black_box(&mut chain).step() {})
    });
    field.enter(Contestant::Rayon, pools::rayon, move |pool| {
        round(&|chain| pool.spawn(|| on_rayon(chain)))
    });
    field.enter(Contestant::Tokio, pools::tokio, move |runtime| {
        round(&|chain| drop(runtime.spawn(async { on_tokio(chain) })))
    });
    Ok(())
}

struct Chain {
    work: Work,
    left: usize,
    value: u64,
    report: Report,
}

impl Chain {
    /// Does one task's work, and says whether another follows.
    fn step(&mut self) -> bool {
        self.value = self.work.on(self.value);
        self.left -= 1;
        if self.left == 0 {
            self.report.send(self.value);
        }
        self.left > 0
    }
}

fn on_asyncrt(device: DeviceRef, mut chain: Box<Chain>) {
    if chain.step() {
        device.add_local_task(move || on_asyncrt(device, chain));
    }
}

fn on_rayon(mut chain: Box<Chain>) {
    if chain.step() {
        rayon::spawn(|| on_rayon(chain));
    }
}

fn on_tokio(mut chain: Box<Chain>) {
    if chain.step() {
        tokio::spawn(async { on_tokio(chain) });
    }
}
