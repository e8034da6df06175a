//! What a run read and reported, in the order of one thread.
//!
//! A trace is a list of words. Most are the ids of nodes. The parts of a `map` or a `join` stand
//! between `OPEN` and `CLOSE`, with `NEXT` between them, and `REPORT` stands for the next report. A
//! trace that a cycle cut short may lack its last `CLOSE`s.

use smallvec::SmallVec;

use crate::diagnostic::Diagnostic;

/// A node's number in its database. Numbers below [`FIRST_ID`] are free for markers.
pub(super) type Id = u32;
pub(super) const FIRST_ID: Id = 8;

const OPEN: u32 = 1;
const NEXT: u32 = 2;
const CLOSE: u32 = 3;
const REPORT: u32 = 4;

const INLINE: usize = 5;

/// A trace that is being written.
#[derive(Default)]
pub(super) struct Draft {
    words: SmallVec<[u32; 8]>,
    reports: Vec<Diagnostic>,
}

impl Draft {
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

    /// Moves the reports out, and copies the words.
    #[inline]
    pub(super) fn finish(&mut self) -> Trace {
        if !self.reports.is_empty() {
            let reports = std::mem::take(&mut self.reports).into();
            return Trace::Reported(Box::new((self.words[..].into(), reports)));
        }
        let words = &self.words[..];
        if words.len() > INLINE {
            return Trace::Long(words.into());
        }
        let inline = std::array::from_fn(|at| words.get(at).copied().unwrap_or(0));
        Trace::Short(words.len() as u8, inline)
    }
}

pub(super) enum Trace {
    Short(u8, [u32; INLINE]),
    Long(Box<[u32]>),
    Reported(Box<(Box<[u32]>, Box<[Diagnostic]>)>),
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

    /// What a run would have written if it had ended with the read at `position`.
    pub(super) fn up_to(&self, position: usize) -> Draft {
        let words = &self.span().words[..=position];
        let reports = words.iter().filter(|&&word| word == REPORT).count();
        Draft {
            words: words.into(),
            reports: self.reports()[..reports].to_vec(),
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

    #[inline]
    pub(super) fn next_step(&mut self) -> Option<Step<'a>> {
        loop {
            let (word, position) = (*self.words.first()?, self.start);
            self.skip_words(1);
            match word {
                OPEN => return Some(Step::Parallel(Parts(self.take_until(CLOSE)))),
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
