//! Time on a target without threads, where reading a clock may be slow, forbidden or impossible.
//!
//! The library's own patience, such as a nap or a grace period, needs no real time there: nothing else
//! runs meanwhile. So time is simulated until a user asks for a timer. It moves a little at each
//! reading, and jumps to the end of a sleep.

use std::ops::{Add, Sub};
use std::time::Duration;

use parking_lot::Mutex;

/// How far simulated time moves at each reading.
const TICK: Duration = Duration::from_micros(1);

struct Clock {
    simulated: Duration,
    /// When real time took over from `simulated`.
    real_since: Option<std::time::Instant>,
}

static CLOCK: Mutex<Clock> = Mutex::new(Clock {
    simulated: Duration::ZERO,
    real_since: None,
});

/// Makes time real from here on, and returns whether the target has a clock for that.
pub(crate) fn start_clock() -> bool {
    let has_clock = !cfg!(target_os = "unknown");
    if has_clock {
        (CLOCK.lock().real_since).get_or_insert_with(std::time::Instant::now);
    }
    has_clock
}

pub(super) fn sleep_until(deadline: Instant) {
    let left = deadline.saturating_duration_since(Instant::now());
    let mut clock = CLOCK.lock();
    match clock.real_since {
        // The system takes nanoseconds in 64 bits, and a sleep may end early.
        Some(_) => std::thread::sleep(left.min(Duration::from_secs(3600))),
        // Far short of where a `Duration` ends, however many sleeps follow.
        None => clock.simulated += left.min(Duration::from_secs(u32::MAX.into())),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Instant(Duration);

impl Instant {
    pub(crate) fn now() -> Self {
        let mut clock = CLOCK.lock();
        let real = clock.real_since.map(|since| since.elapsed());
        if real.is_none() {
            clock.simulated += TICK;
        }
        Self(clock.simulated + real.unwrap_or_default())
    }

    pub(crate) fn elapsed(&self) -> Duration {
        Self::now() - *self
    }

    /// Like the standard library's, it fails for a time that is centuries away.
    pub(crate) fn checked_add(&self, time: Duration) -> Option<Self> {
        (time.as_secs() <= u32::MAX.into()).then(|| *self + time)
    }

    pub(crate) fn saturating_duration_since(&self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, time: Duration) -> Self {
        Self(self.0 + time)
    }
}

impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.saturating_duration_since(earlier)
    }
}
