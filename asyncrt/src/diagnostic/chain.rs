//! Keeping long chains of errors cheap.
//!
//! Each value of a graph can wrap its input's error in its own, so errors nest as deeply as graphs
//! do. The links may pass through users' types, which hide them from us. So a thread notes when one
//! diagnostic is dropped or printed in the course of dropping or printing another.

use std::cell::{Cell, RefCell};
use std::mem::{self, ManuallyDrop};

use super::Links;
use super::panic::drop_quietly;

/// Drops nest this deeply. Deeper ones are left to a loop in the outermost.
const MAX_NESTED_DROPS: usize = 16;

struct Nesting {
    drops: Cell<usize>,
    /// It holds no memory outside a drop, so it needs no destructor.
    postponed: RefCell<ManuallyDrop<Vec<Links>>>,
    /// The greatest depth of the messages that [`quoting`] has seen read.
    deepest_quote: Cell<u32>,
    /// Whether a user's `Display` is running on behalf of a diagnostic.
    formatting: Cell<bool>,
    /// Inside [`looking_for_passing`], its answer so far.
    passing: Cell<Option<bool>>,
}

// Not from `sync`, as diagnostics are also made and dropped outside any loom model.
thread_local! {
    static NESTING: Nesting = const {
        Nesting {
            drops: Cell::new(0),
            postponed: RefCell::new(ManuallyDrop::new(Vec::new())),
            deepest_quote: Cell::new(0),
            formatting: Cell::new(false),
            passing: Cell::new(None),
        }
    };
}

/// Drops `links` in bounded stack, and without unwinding.
pub(super) fn release(links: Links) {
    NESTING.with(|nesting| {
        let depth = nesting.drops.get();
        if depth == MAX_NESTED_DROPS {
            return nesting.postponed.borrow_mut().push(links);
        }
        nesting.drops.set(depth + 1);
        drop_each(links);
        if depth == 0 {
            let take = || mem::take(&mut **nesting.postponed.borrow_mut());
            let batches = std::iter::repeat_with(take).take_while(|batch| !batch.is_empty());
            batches.flatten().for_each(drop_each);
        }
        nesting.drops.set(depth);
    });
}

/// One by one, since a second panic within one drop would abort.
fn drop_each(links: Links) {
    drop(links.notes);
    drop_quietly(links.wrapped);
    links.cycle_keys.into_iter().for_each(drop_quietly);
    drop(links.payload);
}

/// Notes that the message of a diagnostic of this depth is being read.
pub(super) fn note_quote(depth: u32) {
    NESTING.with(|nesting| nesting.deepest_quote.update(|deepest| deepest.max(depth)));
}

/// Runs `format`, which calls users' `Display`s. Also returns how deeply the messages that they
/// quoted nest.
pub(super) fn quoting<R>(format: impl FnOnce() -> R) -> (R, u32) {
    struct Outer(bool, u32);
    impl Drop for Outer {
        fn drop(&mut self) {
            NESTING.with(|nesting| nesting.formatting.set(self.0));
            note_quote(self.1);
        }
    }
    NESTING.with(|nesting| {
        let _outer = Outer(
            nesting.formatting.replace(true),
            nesting.deepest_quote.replace(0),
        );
        (format(), nesting.deepest_quote.get())
    })
}

/// Whether this thread is inside [`quoting`].
pub(super) fn is_quoting() -> bool {
    NESTING.with(|nesting| nesting.formatting.get())
}

/// Runs `walk`, which follows an error's causes, and returns whether it came to a passing diagnostic.
/// A transparent wrapper never shows the one that it holds, but does ask it for its source.
pub(super) fn looking_for_passing(walk: impl FnOnce()) -> bool {
    struct Outer(Option<bool>);
    impl Drop for Outer {
        fn drop(&mut self) {
            NESTING.with(|nesting| nesting.passing.set(self.0));
        }
    }
    NESTING.with(|nesting| {
        let _outer = Outer(nesting.passing.replace(Some(false)));
        walk();
        nesting.passing.get() == Some(true)
    })
}

/// For a diagnostic that is asked for its source. Returns whether [`looking_for_passing`] is asking,
/// and so has its answer.
pub(super) fn ends_search(is_passing: bool) -> bool {
    NESTING.with(|nesting| {
        nesting
            .passing
            .update(|found| found.map(|found| found || is_passing));
        nesting.passing.get().is_some()
    })
}

/// Cuts the middle out of a long message that quotes others `depth` deep. Otherwise each link of a
/// chain would hold the text of all before it. The ends, which stay, name the failure and its cause.
pub(super) fn abridged(message: String, depth: u32) -> String {
    let limit = match depth {
        0..=8 => return message,
        // A message that quotes two others doubles at each level.
        9..=256 => 64 << 10,
        _ => 512,
    };
    if message.len() <= limit {
        return message;
    }
    let boundary = |from: usize| {
        let found = (from..message.len()).find(|&at| message.is_char_boundary(at));
        found.unwrap_or(message.len())
    };
    let (head, tail) = (boundary(limit / 2), boundary(message.len() - limit / 4));
    format!("{} [...] {}", &message[..head], &message[tail..])
}
