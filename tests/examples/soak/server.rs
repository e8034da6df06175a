//! A server's life. Its device and tables last the whole run, so what a request leaves in them adds up.

use crate::project::Project;
use asyncrt::{
    AsyncValueRef, CpuDevice, DeviceRef, ErrorKind, Limiter, Memo, Promise, Result, TaskGroup,
};
use asyncrt_tests::{DEADLINE, pool};
use std::collections::VecDeque;
use std::hint::black_box;
use std::sync::Mutex;
use std::time::Duration;

const WORKERS: usize = 4;
/// Requests whose seeds are close ask for the same keys.
const SEEDS_PER_KEY: u64 = 4;
const KEPT_KEYS: u64 = 64;
const BURST: u64 = 50_000;
const SURVIVORS: usize = 64;
const SOON: Duration = Duration::from_micros(200);
const NEVER: Duration = Duration::from_secs(1_000_000);

pub struct Server {
    device: DeviceRef,
    /// Pending for the whole run, like a signal to shut down. Many wait for it and give up.
    closing: AsyncValueRef<()>,
    _close: Promise<()>,
    sums: Memo<u64, u64>,
    limiter: Limiter,
    project: Project,
    /// A few values from each of the latest bursts, with their payloads.
    survivors: Mutex<VecDeque<(u64, AsyncValueRef<u64>)>>,
    owner: CpuDevice,
}

impl Server {
    pub fn start() -> Self {
        let owner = pool(WORKERS);
        let device = owner.handle();
        let (_close, closing) = AsyncValueRef::promise(device);
        let survivors = (0..SURVIVORS).map(|_| (0, AsyncValueRef::create_ready(device, 0)));
        Self {
            device,
            closing,
            _close,
            sums: Memo::new(device, "sum"),
            limiter: Limiter::new(device, 2),
            project: Project::new(device),
            survivors: Mutex::new(survivors.collect()),
            owner,
        }
    }

    pub fn device(&self) -> DeviceRef {
        self.device
    }

    pub fn stop(self) {
        self.owner
            .shutdown()
            .expect("no task of the server panicked");
    }

    /// One piece of background work, which keeps every worker busy for some milliseconds.
    pub fn background(&self, turn: u64) {
        const ITEMS: usize = 100 * WORKERS;
        let device = self.device;
        let item = |index: usize| (0..20_000).fold(index, |sum, step| black_box(sum ^ step));
        let work = device.spawn(move || match turn % 4 {
            0 => device.parallel_for(0..ITEMS, |index| _ = item(index)),
            1 => device.scope(|scope| (0..ITEMS).for_each(|i| scope.spawn(move || _ = item(i)))),
            kind => {
                let root = device.spawn(|| ());
                let start = |index| match kind {
                    2 => device.spawn(move || item(index)),
                    _ => root.map(move |()| item(index)),
                };
                let items: Vec<_> = (0..ITEMS).map(start).collect();
                device.wait(&items).expect("background work succeeds");
            }
        });
        device.wait(&work).expect("background work succeeds");
    }

    /// Serves a request to its end, or cancels it, or lets it time out.
    pub fn request(&self, seed: u64) {
        let (device, group) = (self.device, TaskGroup::new(self.device));
        let random = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let key = seed / SEEDS_PER_KEY + random % 8;
        let answer = self.answer(&group, key);
        let check = |result: Result<&u64>, excuse: Option<ErrorKind>| match result {
            Ok(&sum) => assert_eq!(sum, (key - key % 8..=key).sum::<u64>(), "the sum for {key}"),
            Err(error) => assert_eq!(Some(error.kind()), excuse, "a request failed: {error}"),
        };
        match random / 8 % 5 {
            0 => {
                group.cancel();
                // The error may be the sum's own, about its cancelled part.
                if let Ok(sum) = device.wait(&answer) {
                    check(Ok(sum), None);
                }
            }
            1 => check(
                device.wait_timeout(&answer, SOON),
                Some(ErrorKind::TimedOut),
            ),
            2 => {
                let in_time = device.with_timeout(answer, SOON);
                check(device.wait(&in_time), Some(ErrorKind::TimedOut));
            }
            3 => check(device.wait_timeout(&answer, DEADLINE), None),
            _ => check(device.wait(&device.with_timeout(answer, NEVER)), None),
        }
        self.give_up(&group, random / 40);
        match random / 240 % 4 {
            0 => self.project.edit(),
            1 => {
                let cancelled = group.clone();
                device.add_task(move || cancelled.cancel());
                self.project.read(&group);
            }
            _ => self.project.read(&TaskGroup::new(device)),
        }
        group.cancel();
        device
            .wait(&group.drained())
            .expect("the request's work ends");

        if seed.is_multiple_of(KEPT_KEYS) {
            self.sums.retain(|&old, _| old + KEPT_KEYS > key);
        }
        if random.is_multiple_of(499) {
            self.burst(seed);
        }
    }

    fn answer(&self, group: &TaskGroup, key: u64) -> AsyncValueRef<u64> {
        let sum = sum(&self.sums, group, key);
        let (device, limiter) = (self.device, self.limiter.clone());
        group.spawn_future(async move {
            let sum = *sum.await?;
            let sum = *limiter.spawn(1, move || sum).await?;
            Ok(*device.spawn_blocking(move || sum).await?)
        })
    }

    /// Starts to wait for what never comes, in each way that can be given up.
    fn give_up(&self, group: &TaskGroup, way: u64) {
        let (device, closing) = (self.device, self.closing.clone());
        let times_out = |result: Result<&()>| {
            assert_eq!(
                result.map_err(|error| error.kind()),
                Err(ErrorKind::TimedOut)
            );
        };
        match way % 6 {
            0 => times_out(device.wait_timeout(&closing, SOON)),
            1 => times_out(device.wait(&device.with_timeout(closing, SOON))),
            2 => drop(group.spawn_future(async { closing.await.map(drop) })),
            3 => drop(group.spawn_after(closing, |()| ())),
            4 => drop(group.spawn_future(async move { device.timer(NEVER).await.map(drop) })),
            _ => device.timer(NEVER).cancel(),
        }
    }

    fn burst(&self, first: u64) {
        let spawn = |payload| (payload, self.device.spawn(move || payload));
        let values: Vec<_> = (first..first + BURST).map(spawn).collect();
        let survivors: Vec<_> = values.into_iter().step_by(BURST as usize / 4).collect();
        let mut kept = self.survivors.lock().unwrap();
        kept.extend(survivors);
        while kept.len() > SURVIVORS {
            let (payload, value) = kept.pop_front().expect("there are too many");
            assert_eq!(self.device.wait(&value).ok(), Some(&payload));
        }
    }
}

/// The sum of the keys from the last multiple of 8 up to `key`. It takes long enough to be shared.
fn sum(sums: &Memo<u64, u64>, group: &TaskGroup, key: u64) -> AsyncValueRef<u64> {
    sums.get_or_spawn_in(group, &key, || {
        let (sums, group) = (sums.clone(), group.clone());
        async move {
            group.device().timer(SOON).await?;
            if key.is_multiple_of(8) {
                return Ok(key);
            }
            // An error of its own, which must not be remembered if a cancellation caused it.
            let before = sum(&sums, &group, key - 1).await;
            Ok(key + *before.map_err(|error| format!("no sum before {key}: {error}"))?)
        }
    })
}
