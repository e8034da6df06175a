//! Writing a loop's results straight into their `Vec`, from many threads.
//!
//! Rules:
//!
//! 1. Every [`Slots`] with a given `'id` comes from one call of [`collect`], and ends before that
//!    call does. `'id` is invariant, and the closure must accept any, so none can escape or be mixed
//!    with another call's.
//! 2. `start <= filled <= end <= capacity`, and no two live `Slots` share a slot of `start..end`.
//! 3. Slots `start..filled` hold results, which that `Slots` owns. Slots `filled..end` hold none.

use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{mem, ptr, thread};

use crate::diagnostic::discard_panic;

/// A run of a `Vec`'s slots, filled from the front. Dropping it drops the results that it holds.
// With `filled` next to `end`, `merge` copies both by one load, which stalls on the last item's store.
#[repr(C)]
pub(super) struct Slots<'id, R> {
    buffer: *mut R,
    filled: usize,
    start: usize,
    end: usize,
    id: PhantomData<fn(&'id ()) -> &'id ()>,
}

// SAFETY: by rules 2 and 3, a `Slots` is the only way to its slots and owns the `R`s in them, like
// a `Vec<R>`.
unsafe impl<R: Send> Send for Slots<'_, R> {}

/// Room for one `T` for each item of a loop. A range can be longer than any memory, and running out
/// of that would otherwise abort the process.
pub(super) fn vec_for<T>(len: usize) -> Vec<T> {
    let mut room = Vec::new();
    if room.try_reserve_exact(len).is_err() {
        let size = size_of::<T>();
        panic!(
            "a loop over {len} items needs {size} bytes for each, and there is not that much memory"
        );
    }
    room
}

/// Lends `len` empty slots to `fill`, and returns them as a `Vec`.
///
/// Panics unless `fill` fails or gives back every slot, filled.
pub(super) fn collect<R, E>(
    len: usize,
    fill: impl for<'id> FnOnce(Slots<'id, R>) -> Result<Slots<'id, R>, E>,
) -> Result<Vec<R>, E> {
    let mut results = vec_for(len);
    let slots = fill(Slots {
        buffer: results.as_mut_ptr(),
        start: 0,
        filled: 0,
        end: len,
        id: PhantomData,
    })?;
    assert!(
        slots.start == 0 && slots.filled == len,
        "a loop ended with results missing: this is a bug in asyncrt"
    );
    mem::forget(slots);
    // SAFETY: by rule 1 the slots were this buffer's, and by rule 3 all `len` hold results.
    // Forgetting their owner leaves them to the `Vec`.
    unsafe { results.set_len(len) };
    Ok(results)
}

impl<R> Slots<'_, R> {
    /// Fills the next slots with `make(0, first)`, `make(1, second)` and so on, for up to `count`
    /// items and up to the first error.
    #[inline]
    pub(super) fn try_fill<T, E>(
        &mut self,
        count: usize,
        items: impl Iterator<Item = T>,
        mut make: impl FnMut(usize, T) -> Result<R, E>,
    ) -> Result<(), E> {
        assert!(count <= self.end - self.filled);
        for (step, item) in (0..count).zip(items) {
            let result = make(step, item)?;
            // SAFETY: the assertion keeps `filled` below `end`, so by rules 1 and 2 the slot is in
            // the live buffer and ours alone.
            unsafe { self.buffer.add(self.filled).write(result) };
            self.filled += 1;
        }
        Ok(())
    }

    /// Keeps the results and the next `keep` empty slots, and returns the slots after those.
    #[inline]
    pub(super) fn split_off(&mut self, keep: usize) -> Self {
        assert!(keep <= self.end - self.filled);
        let middle = self.filled + keep;
        Self {
            buffer: self.buffer,
            start: middle,
            filled: middle,
            end: mem::replace(&mut self.end, middle),
            id: PhantomData,
        }
    }

    /// Takes over `back` if its results carry straight on from ours. If not, the loop was cut short
    /// and they are dropped.
    #[inline]
    pub(super) fn merge(&mut self, back: Self) {
        if self.filled == self.end && self.end == back.start {
            (self.filled, self.end) = (back.filled, back.end);
            mem::forget(back);
        }
    }
}

impl<R> Drop for Slots<'_, R> {
    fn drop(&mut self) {
        // SAFETY: by rule 1 the buffer is alive, and by rule 3 we own these results. The `Vec`'s
        // length is still 0, so it will not drop them again.
        let drop_results = || unsafe {
            let first = self.buffer.add(self.start);
            ptr::slice_from_raw_parts_mut(first, self.filled - self.start).drop_in_place();
        };
        if mem::needs_drop::<R>() && self.filled > self.start && thread::panicking() {
            // An item's panic is on its way to the caller, and a second would abort the process.
            catch_unwind(AssertUnwindSafe(drop_results)).unwrap_or_else(discard_panic);
        } else {
            drop_results();
        }
    }
}
