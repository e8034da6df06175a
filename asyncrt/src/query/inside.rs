//! Which databases the calling thread is reading or editing, so that doing so again is a panic and
//! not a hang.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;

use crate::sync::local;

local! {
    /// The address of the innermost one, or zero.
    static INNERMOST: Cell<usize> = Cell::new(0);
}

local! {
    /// The others. It holds no memory while it is empty, so it needs no destructor.
    static OUTER: RefCell<ManuallyDrop<Vec<usize>>> = RefCell::new(ManuallyDrop::new(Vec::new()));
}

/// The thread is inside a database until this is dropped.
pub(super) struct Inside {
    previous: usize,
    thread: PhantomData<*const ()>,
}

impl Inside {
    /// For a part of a read that is under way.
    pub(super) fn join(database: usize) -> Self {
        let previous = INNERMOST.with(|innermost| innermost.replace(database));
        if previous != 0 && previous != database {
            OUTER.with(|outer| outer.borrow_mut().push(previous));
        }
        let thread = PhantomData;
        Self { previous, thread }
    }

    /// For a call of `method` by the user.
    #[track_caller]
    pub(super) fn enter(database: usize, method: &str) -> Self {
        let innermost = INNERMOST.with(Cell::get);
        assert!(
            innermost != database && !OUTER.with(|outer| outer.borrow().contains(&database)),
            "`Database::{method}` was called inside a read, a query or an edit of the same \
             database, where it could wait for itself: use the `Db` or the `Edit` at hand"
        );
        Self::join(database)
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        let database = INNERMOST.with(|innermost| innermost.replace(self.previous));
        if self.previous != 0 && self.previous != database {
            OUTER.with(|outer| {
                let mut outer = outer.borrow_mut();
                outer.pop();
                if outer.is_empty() {
                    outer.shrink_to_fit();
                }
            });
        }
    }
}
