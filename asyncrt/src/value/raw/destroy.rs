//! Freeing values, without letting the stack grow with a chain of payloads that own one another.

use std::alloc::Layout;
use std::cell::RefCell;
use std::mem::{self, ManuallyDrop};

use super::cell::{Cell, plain_layout};
use super::count::Kind;
use super::state::Word;
use super::{Handle, indirect, node};
use crate::diagnostic::Diagnostic;
use crate::pool::context;
use crate::probe::probe;
use crate::sync::local;
use crate::task::slab;

/// How deeply destructors nest before the next value is put off.
const DEPTH_LIMIT: u32 = 16;

struct Reaper {
    depth: std::cell::Cell<u32>,
    /// Values that the outermost `destroy` has yet to deal with. Holds no memory while it is empty.
    put_off: RefCell<ManuallyDrop<Vec<Cell>>>,
}

local! {
    static REAPER: Reaper = Reaper {
        depth: std::cell::Cell::new(0),
        put_off: RefCell::new(ManuallyDrop::new(Vec::new())),
    };
}

/// Drops what the value holds and frees it: now, or before the outermost `destroy` returns.
///
/// # Safety
/// The caller has the last reference, and the value is not `BUSY` and has no waiter.
pub(super) unsafe fn destroy(cell: Cell) {
    struct Level(u32);
    impl Drop for Level {
        fn drop(&mut self) {
            if self.0 == 0 && REAPER.with(|reaper| !reaper.put_off.borrow().is_empty()) {
                destroy_put_off();
            }
            REAPER.with(|reaper| reaper.depth.set(self.0));
        }
    }

    let depth = REAPER.with(|reaper| reaper.depth.replace(reaper.depth.get() + 1));
    let _level = Level(depth);
    // A second panic would abort the process, and what is put off has its panics contained.
    if depth < DEPTH_LIMIT && !std::thread::panicking() {
        // SAFETY: the caller's promise.
        unsafe { destroy_now(cell) }
    } else {
        REAPER.with(|reaper| reaper.put_off.borrow_mut().push(cell));
    }
}

#[cold]
fn destroy_put_off() {
    while let Some(cell) = REAPER.with(|reaper| reaper.put_off.borrow_mut().pop()) {
        // SAFETY: `destroy` listed it, and so passed on its caller's promise.
        context::contain(|| unsafe { destroy_now(cell) });
    }
    REAPER.with(|reaper| drop(mem::take(&mut **reaper.put_off.borrow_mut())));
}

/// # Safety
/// As for `destroy`.
#[inline]
unsafe fn destroy_now(cell: Cell) {
    /// Frees the block even if a destructor panics.
    struct Free(Cell, Layout);
    impl Drop for Free {
        fn drop(&mut self) {
            // SAFETY: the body has been dropped, and the layout is the registered one.
            unsafe { free(self.0, self.1) }
        }
    }

    // SAFETY: rule 3 or 4 gives us the body, and the word says what is in it.
    unsafe {
        let header = cell.header();
        let entry = header.type_id.known().map(|id| id.entry());
        let word = header.state.load();
        header.race_check.write();
        let _free = Free(
            cell,
            entry.map_or(Layout::new::<()>(), |entry| entry.layout),
        );
        match (cell.holder(word), entry) {
            (Some(target), _) if target != cell => drop(super::AnyAsyncValueRef::adopt(target)),
            (Some(_), Some(entry)) => (entry.drop)(cell.body_for(entry.layout)),
            _ if word == Word::ERROR => cell.body::<Diagnostic>().drop_in_place(),
            _ => {}
        }
    }
}

/// Frees a value's block.
///
/// # Safety
/// As for `destroy`, and nothing in the body needs dropping. If the value is open or promised, it
/// was allocated for `payload`.
#[inline(always)]
pub(super) unsafe fn free(cell: Cell, payload: Layout) {
    // SAFETY: the caller's promise, and the kind says how the block was allocated.
    unsafe {
        probe!(crate::probe::values::freed(
            cell.header().device,
            cell.address()
        ));
        cell.note_freed();
        match cell.header().count.kind() {
            Kind::Open | Kind::Promised => slab::free(cell.0.cast(), plain_layout(payload)),
            Kind::Indirect => indirect::free(cell),
            Kind::Node => (node::vtable(cell).free)(cell),
        }
    }
}
