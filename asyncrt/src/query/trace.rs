//! What a run read and reported, in the order of one thread.
//!
//! A trace is a list of words. Most are the ids of nodes. The parts of a `map` or a `join` stand
//! between `OPEN` and `CLOSE`, with `NEXT` between them, and `REPORT` stands for the next report. A
//! trace that a cycle cut short may lack its last `CLOSE`s.

use crate::diagnostic::Diagnostic;
use crate::task::catch;

/// A node's number in its database. Numbers below [`FIRST_ID`] are free for markers.
pub(super) type Id = u32;
pub(super) const FIRST_ID: Id = 8;

const OPEN: u32 = 1;
const NEXT: u32 = 2;
const CLOSE: u32 = 3;
const REPORT: u32 = 4;

const INLINE: usize = 5;

/// Stands before each trace in a [`Draft`].
const BEGIN: u32 = 0;

/// The traces that one thread is writing: those of the runs on its stack, one after another.
#[derive(Default)]
pub(super) struct Draft {
    words: Vec<u32>,
    reports: Vec<Diagnostic>,
}

/// Where a run's trace starts in a [`Draft`].
#[derive(Clone, Copy, Default)]
pub(super) struct Start {
    word: usize,
    report: usize,
}

impl Draft {
    #[inline]
    pub(super) fn begin(&mut self) -> Start {
        self.words.push(BEGIN);
        Start {
            word: self.words.len(),
            report: self.reports.len(),
        }
    }

    /// Removes what is left of the trace that `begin` gave `start` for.
    #[inline]
    pub(super) fn end(&mut self, start: Start) {
        self.words.truncate(start.word - 1);
        if self.reports.len() > start.report {
            self.discard_reports(start.report);
        }
    }

    #[cold]
    fn discard_reports(&mut self, from: usize) {
        // A report can wrap an error of the user's.
        let discarded = self.reports.split_off(from);
        _ = catch(|| drop(discarded));
    }

    /// Empties it, and gives back the memory of a very long trace.
    pub(super) fn clear(&mut self) {
        self.discard_reports(0);
        self.words.clear();
        self.words.shrink_to(1 << 14);
    }

    #[inline]
    pub(super) fn read(&mut self, id: Id) {
        if self.words.last() != Some(&id) {
            self.words.push(id);
        }
    }

    pub(super) fn report(&mut self, report: Diagnostic) {
        self.words.push(REPORT);
        self.reports.push(report);
    }

    /// The reports of the run that began at `start`.
    pub(super) fn reports(&self, start: Start) -> &[Diagnostic] {
        &self.reports[start.report..]
    }

    pub(super) fn open(&mut self) {
        self.words.push(OPEN);
    }

    /// Starts a part. One that stayed empty leaves nothing.
    #[inline]
    pub(super) fn next(&mut self) {
        if !matches!(self.words.last(), Some(&(OPEN | NEXT))) {
            self.words.push(NEXT);
        }
    }

    pub(super) fn close(&mut self) {
        match self.words.last() {
            Some(&OPEN) => _ = self.words.pop(),
            _ => self.words.push(CLOSE),
        }
    }

    pub(super) fn append(&mut self, later: &mut Self) {
        self.words.extend_from_slice(&later.words);
        self.reports.append(&mut later.reports);
    }

    /// The trace from `start` on. Its reports are moved out.
    ///
    /// Inlined, since copying a trace that has just been built in memory stalls the processor.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn finish(&mut self, start: Start) -> Trace {
        let words = &self.words[start.word..];
        if self.reports.len() > start.report {
            return Trace::Reported(self.finish_reported(start));
        }
        if words.len() > INLINE {
            return Trace::Long(words.into());
        }
        let word = |at: usize| words.get(at).copied().unwrap_or(0);
        Trace::Short(
            words.len() as u8,
            [word(0), word(1), word(2), word(3), word(4)],
        )
    }

    #[cold]
    fn finish_reported(&mut self, start: Start) -> Box<Reported> {
        let reports = self.reports.split_off(start.report).into();
        Box::new((self.words[start.word..].into(), reports))
    }

    #[inline]
    pub(super) fn span(&self, start: Start) -> Span<'_> {
        Span::whole(&self.words[start.word..])
    }

    /// Appends what a run would have written, had it repeated `trace` and ended
    /// with the read at `position`.
    pub(super) fn repeat(&mut self, trace: &Trace, position: usize) {
        let words = &trace.span().words[..=position];
        let reports = words.iter().filter(|&&word| word == REPORT).count();
        self.words.extend_from_slice(words);
        self.reports.extend_from_slice(&trace.reports()[..reports]);
    }

    /// Empties the trace that starts at `start`, which has no reports.
    pub(super) fn restart(&mut self, start: Start) {
        self.words.truncate(start.word);
    }
}

type Reported = (Box<[u32]>, Box<[Diagnostic]>);

pub(super) enum Trace {
    Short(u8, [u32; INLINE]),
    Long(Box<[u32]>),
    Reported(Box<Reported>),
}

const _: () = assert!(size_of::<Trace>() <= 24);

impl Default for Trace {
    fn default() -> Self {
        Self::Short(0, [0; INLINE])
    }
}

impl Trace {
    #[inline]
    pub(super) fn span(&self) -> Span<'_> {
        Span::whole(match self {
            Self::Short(len, words) => &words[..usize::from(*len)],
            Self::Long(words) => words,
            Self::Reported(both) => &both.0,
        })
    }

    pub(super) fn reports(&self) -> &[Diagnostic] {
        match self {
            Self::Reported(both) => &both.1,
            _ => &[],
        }
    }
}

/// A stretch of a trace.
#[derive(Clone, Copy)]
pub(super) struct Span<'a> {
    words: &'a [u32],
    /// The position of `words[0]` in the trace.
    start: usize,
}

pub(super) enum Step<'a> {
    Read { id: Id, position: usize },
    Parallel(Parts<'a>),
}

/// The parts of a `map` or a `join`.
pub(super) struct Parts<'a>(Span<'a>);

impl<'a> Span<'a> {
    #[inline]
    fn whole(words: &'a [u32]) -> Self {
        Self { words, start: 0 }
    }

    #[inline]
    pub(super) fn is_empty(self) -> bool {
        self.words.is_empty()
    }

    /// Every read, at any depth.
    #[inline]
    pub(super) fn reads(self) -> impl Iterator<Item = Id> {
        self.words.iter().copied().filter(|&word| word >= FIRST_ID)
    }

    /// Both spans, less the words with which both start and both end.
    #[inline]
    pub(super) fn without_common_ends(mut self, mut other: Self) -> (Self, Self) {
        let pairs = self.words.iter().zip(other.words);
        let front = pairs.take_while(|(a, b)| a == b).count();
        self.skip_words(front);
        other.skip_words(front);
        let pairs = self.words.iter().rev().zip(other.words.iter().rev());
        let back = pairs.take_while(|(a, b)| a == b).count();
        self.words = &self.words[..self.words.len() - back];
        other.words = &other.words[..other.words.len() - back];
        (self, other)
    }

    /// Takes what comes before the first `marker` that is not nested, and drops the marker.
    #[inline]
    fn take_until(&mut self, marker: u32) -> Self {
        let mut depth = 0usize;
        let found = self.words.iter().position(|&word| {
            let found = depth == 0 && word == marker;
            depth = (depth + usize::from(word == OPEN)).saturating_sub(usize::from(word == CLOSE));
            found
        });
        let words = &self.words[..found.unwrap_or(self.words.len())];
        let before = Self { words, ..*self };
        self.skip_words(found.map_or(words.len(), |found| found + 1));
        before
    }

    #[inline]
    fn skip_words(&mut self, count: usize) {
        self.words = &self.words[count..];
        self.start += count;
    }

    /// Without `forks` it gives only reads, those of a fork's parts too.
    #[inline]
    pub(super) fn next_step(&mut self, forks: bool) -> Option<Step<'a>> {
        loop {
            let (word, position) = (*self.words.first()?, self.start);
            self.skip_words(1);
            match word {
                OPEN if forks => return Some(Step::Parallel(Parts(self.take_until(CLOSE)))),
                id @ FIRST_ID.. => return Some(Step::Read { id, position }),
                _ => {}
            }
        }
    }
}

impl<'a> Iterator for Parts<'a> {
    type Item = Span<'a>;

    #[inline]
    fn next(&mut self) -> Option<Span<'a>> {
        (!self.0.words.is_empty()).then(|| self.0.take_until(NEXT))
    }
}
