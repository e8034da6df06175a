//! Which groups want a shared computation, so that it is cancelled only with the last of them.
//!
//! A computation also wants what it asks for. Counting such wants would keep two that ask for each
//! other alive for ever. So each computation has a *sponsor*, one of the groups that want it, and
//! what it asks for is wanted by that group. When the sponsor is cancelled, the computation picks
//! another and passes that on to all that it has asked for. What is then left with no group is
//! cancelled.
//!
//! In between, a computation with no group may yet get one. So cancellations take turns under
//! [`CANCELLING`], and an asker that meets one half done waits for it there. Locks are taken in
//! the order: `CANCELLING`, one demand's, one requester's. No user code runs under any of them.

use std::collections::BTreeMap;
use std::mem;
use std::task::Waker;

use hashbrown::HashSet;
use smallvec::SmallVec;

use super::member::{Hold, Members, Membership};
use crate::diagnostic::{Diagnostic, Result};
use crate::pool::observer::Observer;
use crate::sync::{Acquire, Arc, AtomicBool, Mutex, Relaxed, Release, global};
use crate::value::CountDown;
use crate::value::nodes::future::stopper;
use crate::waits::{Roster, Ticket};

global! {
    static CANCELLING: Mutex<()> = Mutex::new(());
}

/// Orders groups by age, so that a seed repeats the choice of a sponsor.
type Serial = u64;

/// `None` stands for someone who cannot be cancelled.
type Sponsor = Option<Arc<Requester>>;

/// A group, as the computations that it wants know it.
pub(super) struct Requester {
    serial: Serial,
    members: Arc<Members>,
    wants: Mutex<Wants>,
}

enum Wants {
    Open(Roster<Arc<Demand>>),
    Cancelled,
    /// The group's last handle is gone, so it will never be cancelled.
    Disowned,
}

impl Requester {
    pub(super) fn new(members: Arc<Members>) -> Arc<Self> {
        // It guards nothing, so the models need not explore it.
        static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        Arc::new(Self {
            serial: NEXT.fetch_add(1, Relaxed),
            members,
            wants: Mutex::new(Wants::Open(Roster::default())),
        })
    }

    /// Takes no more wants, and returns those so far.
    fn close(&self, end: Wants) -> Vec<Arc<Demand>> {
        let mut wants = self.wants.lock();
        let Wants::Open(roster) = &mut *wants else {
            return Vec::new();
        };
        let demands = roster.take_all().collect();
        *wants = end;
        demands
    }

    pub(super) fn cancel(&self) {
        let mut wants = self.wants.lock();
        if matches!(&*wants, Wants::Open(roster) if roster.is_empty()) {
            return *wants = Wants::Cancelled;
        }
        drop(wants);

        // Dropped after the lock, since that can run tasks.
        let (mut to_wake, mut to_drop, mut left) = (Vec::new(), Vec::new(), Vec::new());
        let cancelling = CANCELLING.lock();
        let demands = self.close(Wants::Cancelled);
        for demand in &demands {
            demand.state.lock().groups.remove(&self.serial);
        }
        let mut unsponsored = demands.clone();
        while let Some(demand) = unsponsored.pop() {
            let Some((sponsor, asked)) = demand.replace_sponsor(self.serial) else {
                continue;
            };
            for other in asked {
                // The sponsor's list is closed only if `demand` has ended, and wants nothing.
                let mut state = other.state.lock();
                if !state.ended && other.enlist(&mut state, sponsor.as_ref()) {
                    to_drop.extend(state.take_idle_waker());
                    drop(state);
                    unsponsored.push(other);
                }
            }
        }
        for demand in &demands {
            let mut state = demand.state.lock();
            if state.ended {
                continue;
            }
            if state.is_wanted() {
                left.extend(state.starter.take_if(|it| it.serial == self.serial));
            } else {
                // ORDERING: Release hands what the canceller did first to `is_cancelled`.
                demand.cancelled.store(true, Release);
                state.holds.push(self.members.hold());
                to_wake.extend(state.waker.take());
            }
        }
        drop(cancelling);
        to_wake.into_iter().for_each(Waker::wake);
    }

    /// What the group wants is now wanted for good.
    pub(super) fn disown(&self) {
        let demands = self.close(Wants::Disowned);
        let mut wakers = Vec::new();
        for demand in demands {
            let mut state = demand.state.lock();
            state.groups.remove(&self.serial);
            state.sponsor.take_if(|sponsor| *sponsor == self.serial);
            state.for_good = true;
            wakers.extend(state.take_idle_waker());
        }
        crate::pool::closed::defer(|| drop(wakers));
    }
}

/// Who asks for a computation.
#[derive(Clone, Copy)]
pub(super) enum Asker<'a> {
    /// Someone who cannot be cancelled.
    Ungrouped,
    Group(&'a Arc<Requester>),
    /// Another computation, for as long as that is wanted.
    Computation(&'a Arc<Demand>),
}

#[derive(PartialEq, Eq)]
pub(super) enum Answer {
    /// The computation lives for as long as the asker does.
    Granted,
    AskerCancelled,
    ComputationCancelled,
}

/// The wants for one computation that was started in a group, or for a member that it shares.
pub(super) struct Demand {
    cancelled: AtomicBool,
    /// The group that was named when it was started.
    origin: Serial,
    /// For a shared member, its computation. What the member starts may outlast it, and is asked for
    /// in that one's name for as long as that runs.
    computation: Option<Arc<Demand>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    groups: BTreeMap<Serial, (Arc<Requester>, Ticket)>,
    /// Whether someone wants it who cannot be cancelled.
    for_good: bool,
    /// One of `groups`, except during a cancellation. `None` stands for `for_good`.
    sponsor: Option<Serial>,
    asked: Vec<Arc<Demand>>,
    /// Left by the computation when it suspends.
    waker: Option<Waker>,
    starter: Option<Starter>,
    /// The groups that are not drained until the value is ready.
    holds: SmallVec<[Hold; 1]>,
    ended: bool,
}

/// A computation's place in the group that started it.
struct Starter {
    serial: Serial,
    _membership: Membership,
    hold: Hold,
}

impl State {
    fn is_wanted(&self) -> bool {
        self.for_good || !self.groups.is_empty()
    }

    /// A waker that no cancellation can need would only keep a stuck future from being abandoned.
    fn take_idle_waker(&mut self) -> Option<Waker> {
        self.waker.take_if(|_| self.for_good)
    }

    fn remember(&mut self, asked: &Arc<Demand>) {
        if self.asked.len() == self.asked.capacity() && self.asked.len() >= 16 {
            let mut seen = HashSet::new();
            // Only this list's own reference is left of one that has ended.
            let matters =
                |it: &Arc<Demand>| Arc::strong_count(it) > 1 && seen.insert(Arc::as_ptr(it));
            self.asked.retain(matters);
            self.asked.reserve(self.asked.len());
        }
        self.asked.push(asked.clone());
    }
}

impl Demand {
    /// The demand for a new computation, unless `asker` is cancelled.
    pub(super) fn new(origin: &Requester, asker: Asker<'_>) -> Option<Arc<Self>> {
        Self::start(origin.serial, None, asker)
    }

    /// The demand for a member that this one's work starts, unless that is cancelled.
    pub(super) fn share(self: &Arc<Self>) -> Option<Arc<Self>> {
        let computation = self.computation.as_ref().unwrap_or(self).clone();
        Self::start(self.origin, Some(computation), Asker::Computation(self))
    }

    fn start(
        origin: Serial,
        computation: Option<Arc<Self>>,
        asker: Asker<'_>,
    ) -> Option<Arc<Self>> {
        let demand = Arc::new(Self {
            cancelled: AtomicBool::new(false),
            origin,
            computation,
            state: Mutex::default(),
        });
        if demand.request(asker, true) == Answer::Granted {
            return Some(demand);
        }
        demand.end();
        demand.count_down();
        None
    }

    pub(super) fn is_cancelled(&self) -> bool {
        // ORDERING: Acquire meets the Release in `Requester::cancel`.
        self.cancelled.load(Acquire)
    }

    pub(super) fn was_started_in(&self, group: &Requester) -> bool {
        self.origin == group.serial
    }

    pub(super) fn want(self: &Arc<Self>, asker: Asker<'_>) -> Answer {
        self.request(asker, false)
    }

    fn request(self: &Arc<Self>, asker: Asker<'_>, is_new: bool) -> Answer {
        loop {
            if let Some(answer) = self.try_request(asker, is_new) {
                return answer;
            }
            drop(CANCELLING.lock());
        }
    }

    /// Returns `None` if the answer depends on a cancellation that is under way.
    fn try_request(self: &Arc<Self>, asker: Asker<'_>, is_new: bool) -> Option<Answer> {
        let group = match asker {
            Asker::Ungrouped => None,
            Asker::Group(group) => Some(group.clone()),
            Asker::Computation(asker) => {
                let computation = asker.computation.as_ref().map(|it| (it, it.state.lock()));
                let running = computation.filter(|(_, state)| !state.ended);
                let (asker, mut state) = running.unwrap_or_else(|| (asker, asker.state.lock()));
                if asker.is_cancelled() || state.ended {
                    return Some(Answer::AskerCancelled);
                }
                match state.sponsor {
                    None => None,
                    Some(sponsor) => {
                        state.remember(self);
                        Some(state.groups.get(&sponsor)?.0.clone())
                    }
                }
            }
        };
        let mut state = self.state.lock();
        if self.is_cancelled() {
            return Some(Answer::ComputationCancelled);
        }
        if state.ended {
            return Some(Answer::Granted);
        }
        if !(is_new || state.is_wanted()) {
            return None;
        }
        if !self.enlist(&mut state, group.as_ref()) {
            return matches!(asker, Asker::Group(_)).then_some(Answer::AskerCancelled);
        }
        let waker = state.take_idle_waker();
        drop(state);
        drop(waker);
        Some(Answer::Granted)
    }

    /// Adds a group's want, or one for good. Fails if the group is cancelled.
    fn enlist(self: &Arc<Self>, state: &mut State, group: Option<&Arc<Requester>>) -> bool {
        let Some(group) = group else {
            state.for_good = true;
            return true;
        };
        match &mut *group.wants.lock() {
            Wants::Cancelled => return false,
            Wants::Disowned => state.for_good = true,
            // Nothing can cancel it, so there is no need to hear of this group again.
            Wants::Open(_) if state.for_good => {}
            Wants::Open(roster) => {
                let entry = state.groups.entry(group.serial);
                entry.or_insert_with(|| (group.clone(), roster.insert(self.clone())));
                state.sponsor.get_or_insert(group.serial);
            }
        }
        true
    }

    /// If `old` is the sponsor and there is another, returns that and those who must be given it.
    fn replace_sponsor(&self, old: Serial) -> Option<(Sponsor, Vec<Arc<Self>>)> {
        let mut state = self.state.lock();
        if state.sponsor != Some(old) || !state.is_wanted() {
            return None;
        }
        // The newest is likely to be cancelled last.
        let newest = state.groups.last_key_value().filter(|_| !state.for_good);
        let sponsor = newest.map(|(_, (group, _))| group.clone());
        state.sponsor = sponsor.as_ref().map(|group| group.serial);
        Some((sponsor, state.asked.clone()))
    }

    /// Makes the computation a member of its sponsor.
    pub(super) fn join_sponsor(&self) {
        let mut state = self.state.lock();
        let sponsor = state.sponsor.and_then(|serial| state.groups.get(&serial));
        if let Some((group, _)) = sponsor {
            state.starter = Some(Starter {
                serial: group.serial,
                _membership: group.members.admit(),
                hold: group.members.hold(),
            });
        }
    }

    /// Leaves the computation's waker. Fails if it is cancelled, and must not suspend.
    pub(super) fn suspend(&self, waker: &Waker) -> Result<()> {
        let mut state = self.state.lock();
        if self.is_cancelled() {
            return Err(Diagnostic::cancelled());
        }
        if !state.for_good {
            state.waker.get_or_insert_with(|| stopper(waker));
        }
        Ok(())
    }

    /// For when the computation's future has been dropped, and its value is not yet ready.
    pub(super) fn end(&self) {
        let mut state = self.state.lock();
        state.ended = true;
        for (group, ticket) in mem::take(&mut state.groups).into_values() {
            if let Wants::Open(roster) = &mut *group.wants.lock() {
                roster.remove(ticket);
            }
        }
        let starter = state.starter.take();
        state.holds.extend(starter.map(|starter| starter.hold));
        let rest = (mem::take(&mut state.asked), state.waker.take());
        drop(state);
        drop(rest);
    }
}

impl Observer for Demand {
    fn is_cancelled(&self) -> bool {
        Self::is_cancelled(self)
    }
}

/// The computation's value is ready.
impl CountDown for Demand {
    fn count_down(&self) {
        let holds = mem::take(&mut self.state.lock().holds);
        drop(holds);
    }
}
