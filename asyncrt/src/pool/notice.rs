//! In a debug build, says once on stderr that a device seems to hang, and where its waits are.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write as _;
use std::time::Duration;

use super::scheduler::Scheduler;
use super::wait::DeviceId;
use crate::sync::{Arc, Instant};

pub(super) const ENABLED: bool = cfg!(all(debug_assertions, not(any(loom, no_threads))));

const INTERVAL: Duration = Duration::from_millis(1500);
/// How long the device must be seen to stand still. The first look is one interval into the wait.
const STANDSTILL: Duration = Duration::from_secs(3);

/// One wait's view of its device.
#[derive(Default)]
pub(super) struct Notice {
    next_look: Cell<Option<Instant>>,
    done: Cell<bool>,
    /// Since when the device has had these counts of started and resumed tasks.
    still: Cell<Option<(Instant, (usize, usize))>>,
}

impl Notice {
    /// Returns when to call it again, if ever.
    pub(super) fn check(
        &self,
        device: DeviceId,
        scheduler: &dyn Fn() -> Option<Arc<dyn Scheduler>>,
    ) -> Option<Duration> {
        if self.done.get() {
            return None;
        }
        let now = Instant::now();
        match self.next_look.get() {
            Some(next) if now < next => return Some(next - now),
            Some(_) => _ = scheduler().inspect(|scheduler| self.look(device, &**scheduler, now)),
            None => {}
        }
        self.next_look.set(Some(now + INTERVAL));
        Some(INTERVAL)
    }

    fn look(&self, device: DeviceId, scheduler: &dyn Scheduler, now: Instant) {
        let activity = scheduler.activity();
        let counts = (activity.started, activity.resumed);
        let earlier = self.still.take().filter(|&(_, seen)| seen == counts);
        if activity.running || activity.distant || activity.imminent > 0 {
            return;
        }
        let (since, _) = earlier.unwrap_or((now, counts));
        self.still.set(Some((since, counts)));
        if now - since < STANDSTILL {
            return;
        }
        self.done.set(true);
        let mut sites = BTreeMap::new();
        scheduler.update(&mut |ledger| {
            if !std::mem::replace(&mut ledger.hang_reported, true) {
                ledger
                    .sites()
                    .for_each(|site| *sites.entry(site).or_insert(0) += 1);
            }
        });
        if sites.is_empty() {
            return;
        }
        let mut text = format!(
            "asyncrt: every thread of device {} has been blocked or idle for some seconds. Unless \
             another thread completes their values, these waits will never end:\n",
            device.index()
        );
        for (site, count) in sites {
            _ = writeln!(text, "  {count} at {site}");
        }
        text.push_str(
            "Look for a value that nobody completes, or a cycle. Only debug builds say this.\n",
        );
        // Unlike `eprint!`, this cannot panic.
        _ = std::io::stderr().write_all(text.as_bytes());
    }
}
