//! Allocations whose freeing counts as a write to every atomic in them.
//!
//! So a model fails if a thread uses a count or a state word and nothing orders that before the
//! free, even in a run where the use came first.

use std::alloc::Layout;
use std::cell::RefCell;
use std::ops::Range;
use std::ptr;

use super::RaceCheck;

std::thread_local! {
    /// For the whole model, whose threads share one real thread.
    static LIVE: RefCell<Vec<(Range<usize>, RaceCheck)>> = const { RefCell::new(Vec::new()) };
}

/// # Safety
/// As for [`std::alloc::alloc`].
pub(crate) unsafe fn alloc(layout: Layout) -> *mut u8 {
    // SAFETY: the caller promises a layout whose size is not zero.
    let start = unsafe { loom::alloc::alloc(layout) };
    let range = start.addr()..start.addr() + layout.size();
    LIVE.with_borrow_mut(|live| live.push((range, RaceCheck::new())));
    start
}

/// # Safety
/// As for [`std::alloc::dealloc`].
pub(crate) unsafe fn dealloc(start: *mut u8, layout: Layout) {
    let (_, race_check) = LIVE.with_borrow_mut(|live| {
        let position = live.iter().rposition(|(at, _)| at.start == start.addr());
        live.swap_remove(position.expect("an allocation was freed twice"))
    });
    race_check.write();
    // SAFETY: the caller owns this allocation, which has this layout, and gives it up.
    // The pattern makes a later use of any atomic in it panic.
    unsafe {
        start.write_bytes(0xa5, layout.size());
        loom::alloc::dealloc(start, layout);
    }
}

/// Notes a use of the allocation that holds `part`, if one does.
pub(super) fn note_use<T>(part: &T) {
    let address = ptr::from_ref(part).addr();
    LIVE.with_borrow(|live| {
        if let Some((_, race_check)) = live.iter().find(|(at, _)| at.contains(&address)) {
            race_check.read();
        }
    });
}
