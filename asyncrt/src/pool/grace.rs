//! How long work may keep a closing device busy.

use std::time::Duration;

use crate::sync::Instant;

/// Work that never ends cannot be told from work that is long. So it gets both `TURNS` turns and,
/// after those, a time.
#[derive(Default)]
pub(crate) struct Grace<const TURNS: u32> {
    turns: u32,
    since: Option<Instant>,
}

impl<const TURNS: u32> Grace<TURNS> {
    pub(crate) const TIME: Duration = Duration::from_secs(2);
    pub(super) const UNUSED: Self = Self {
        turns: 0,
        since: None,
    };

    /// Counts a turn, and returns whether the grace has run out.
    pub(crate) fn spend(&mut self) -> bool {
        if self.turns < TURNS {
            self.turns += 1;
            return false;
        }
        self.since.get_or_insert_with(Instant::now).elapsed() > Self::TIME
    }
}

/// For the timers that tasks set on a device that is not open.
pub(super) type RefusedTimers = Grace<512>;
