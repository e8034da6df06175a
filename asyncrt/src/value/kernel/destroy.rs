//! Giving up references, and freeing values without letting the stack grow with a chain of
//! payloads that own one another.

use std::alloc::Layout;
use std::cell::RefCell;
use std::mem::{self, ManuallyDrop};
use std::sync::atomic::Ordering::Relaxed;

use super::cell::{Cell, LIVE, plain_layout};
use crate::diagnostic::Diagnostic;
use crate::pool::context::contain;
use crate::probe::probe;
use crate::sync::local;
use crate::task::slab;

/// The last reference to a value. Nobody else can reach the value, though a former owner may still
/// hold `BUSY`.
#[must_use = "the value is leaked, and its waiters never run, unless this is disposed of"]
pub(in crate::value) struct Last(pub(super) Cell);

impl Cell {
    /// Gives up a reference, or hands it back if it is the last.
    ///
    /// # Safety
    /// The caller owns a reference, and does not use it again. A producer gives up its reference
    /// only by completing the value.
    #[inline]
    #[must_use = "the last reference must be disposed of"]
    pub(in crate::value) unsafe fn release(self) -> Option<Last> {
        // SAFETY: the caller's reference keeps the value allocated up to the decrement, and after
        // that `Count::release` goes on only if the reference was the last.
        let count = &unsafe { self.header() }.count;
        count.release().then_some(Last(self))
    }

    /// Frees the value without dropping what its body holds.
    ///
    /// # Safety
    /// The caller has the last reference, and has seen the value ready, or else unlocked and
    /// without waiters. Unless it is a node, it was allocated for a payload of this layout.
    #[inline]
    pub(in crate::value) unsafe fn free(self, payload: Layout) {
        if cfg!(debug_assertions) {
            LIVE.fetch_sub(1, Relaxed);
        }
        // SAFETY: no other thread has a reference or holds `BUSY`, and no waiter will be given the
        // value. A node's table knows its allocation, and any other value's came from `plain`.
        unsafe {
            let header = self.header();
            probe!(crate::probe::values::freed(header.device, self.address()));
            header.race_check.write();
            match self.vtable() {
                Some(node) => (node.free)(self),
                None => slab::free(self.0.cast(), plain_layout(payload)),
            }
        }
    }
}

/// How deeply destructors nest before the next value is put off.
const DEPTH_LIMIT: u32 = 16;

/// The calls of `destroy` that are on this thread's stack.
struct Nesting {
    depth: std::cell::Cell<u32>,
    /// Values that the outermost call has yet to destroy. Holds no memory while it is empty.
    put_off: RefCell<ManuallyDrop<Vec<Cell>>>,
}

local! {
    static NESTING: Nesting = Nesting {
        depth: std::cell::Cell::new(0),
        put_off: RefCell::new(ManuallyDrop::new(Vec::new())),
    };
}

/// Drops what the value holds and frees it: now, or before the outermost `destroy` returns.
///
/// # Safety
/// The caller gives up the last reference, and has seen the value ready, or else unlocked and
/// without waiters.
pub(super) unsafe fn destroy(cell: Cell) {
    /// Leaves a level of nesting, on return or unwind.
    struct Level(u32);
    impl Drop for Level {
        fn drop(&mut self) {
            if self.0 == 0 && NESTING.with(|nesting| !nesting.put_off.borrow().is_empty()) {
                destroy_put_off();
            }
            NESTING.with(|nesting| nesting.depth.set(self.0));
        }
    }

    let depth = NESTING.with(|nesting| nesting.depth.replace(nesting.depth.get() + 1));
    let _level = Level(depth);
    // SAFETY: our caller's conditions are those of `destroy_now`, and we call this at most once.
    let now = || unsafe { destroy_now(cell) };
    if depth >= DEPTH_LIMIT {
        NESTING.with(|nesting| nesting.put_off.borrow_mut().push(cell));
    } else if std::thread::panicking() {
        // A second panic that left this destructor would abort the process.
        contain(now);
    } else {
        now();
    }
}

#[cold]
fn destroy_put_off() {
    while let Some(cell) = NESTING.with(|nesting| nesting.put_off.borrow_mut().pop()) {
        // SAFETY: only `destroy` lists a value, with the last reference, so nothing has touched the
        // value since its caller met these conditions.
        contain(|| unsafe { destroy_now(cell) });
    }
    NESTING.with(|nesting| drop(mem::take(&mut **nesting.put_off.borrow_mut())));
}

/// # Safety
/// The caller gives up the last reference, and has seen the value ready, or else unlocked and
/// without waiters.
#[inline]
unsafe fn destroy_now(cell: Cell) {
    /// Frees the value even if a destructor panics.
    struct Free(Cell, Layout);
    impl Drop for Free {
        fn drop(&mut self) {
            // SAFETY: `destroy_now` has the last reference. The layout is that of the value's type,
            // or of `()` if it has none, which is what `Cell::plain` was given.
            unsafe { self.0.free(self.1) }
        }
    }

    // SAFETY: the last reference keeps the value allocated, and may take the body (rule 4). The
    // state says what is there: a payload of the value's type (rule 7), a diagnostic, or nothing.
    // A forwarded value owns a reference to its holder, which was seen ready before it was stored.
    unsafe {
        let header = cell.header();
        let entry = header.type_id.known().map(|id| id.entry());
        header.race_check.write();
        let _free = Free(
            cell,
            entry.map_or(Layout::new::<()>(), |entry| entry.layout),
        );
        match (cell.holder(), entry) {
            (Some(holder), _) if holder != cell => {
                if let Some(Last(holder)) = holder.release() {
                    destroy(holder);
                }
            }
            (Some(_), Some(entry)) => (entry.drop)(cell.body_for(entry.layout)),
            _ if header.is_error() => cell.body::<Diagnostic>().drop_in_place(),
            _ => {}
        }
    }
}
