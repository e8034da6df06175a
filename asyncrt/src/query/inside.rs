//! Which databases the calling thread is reading or editing, so that doing so again is a panic and
//! not a hang.
//!
//! A `wait` inside a read can run another task on the same stack. That task may read too, and its
//! read is called *nested*.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;

use crate::pool::context::CallId;
use crate::sync::local;

/// A read or an edit that cannot end before the calling code has returned.
#[derive(Clone, Copy)]
pub(super) struct Access {
    database: usize,
    is_edit: bool,
    /// The blocking call that the thread was in at its start. `None` if it is known to be another task's.
    call: Option<CallId>,
}

impl Access {
    fn new(database: usize, is_edit: bool) -> Self {
        let call = Some(CallId::current());
        Self {
            database,
            is_edit,
            call,
        }
    }

    fn is_of_another_task(self) -> bool {
        (self.call).is_none_or(|call| CallId::current().is_inside(call))
    }
}

local! {
    static INNERMOST: Cell<Option<Access>> = Cell::new(None);
}

local! {
    /// The others. It holds no memory while it is empty, so it needs no destructor.
    static OUTER: RefCell<ManuallyDrop<Vec<Access>>> = RefCell::new(ManuallyDrop::new(Vec::new()));
}

/// The thread's innermost access to each database.
fn accesses() -> Vec<Access> {
    let Some(innermost) = INNERMOST.with(Cell::get) else {
        return Vec::new();
    };
    let mut found = vec![innermost];
    OUTER.with(|outer| {
        for access in outer.borrow().iter().rev() {
            if found.iter().all(|it| it.database != access.database) {
                found.push(*access);
            }
        }
    });
    for access in &mut found {
        access.call = access.call.filter(|_| !access.is_of_another_task());
    }
    found
}

/// What a read or an edit has started inside.
pub(super) struct Surroundings {
    /// Whether another task's read of the same database is beneath it on the stack.
    pub(super) is_nested: bool,
    /// The accesses to other databases.
    others: Vec<Access>,
}

/// The thread is inside a database until this is dropped.
pub(super) struct Inside {
    previous: Option<Access>,
    /// The length of `OUTER` before, if this has added to it.
    outer_len: Option<usize>,
    thread: PhantomData<*const ()>,
}

impl Inside {
    /// For a part of a read that is under way, on any thread.
    pub(super) fn join(database: usize, surroundings: &Surroundings) -> Self {
        Self::push(Access::new(database, false), &surroundings.others)
    }

    /// For a call of `method` by the user, which reads.
    #[track_caller]
    pub(super) fn read(database: usize, method: &str) -> (Self, Surroundings) {
        Self::enter(Access::new(database, false), method)
    }

    #[track_caller]
    pub(super) fn edit(database: usize) -> Self {
        Self::enter(Access::new(database, true), "edit").0
    }

    #[track_caller]
    fn enter(access: Access, method: &str) -> (Self, Surroundings) {
        let mut others = accesses();
        let same = others
            .extract_if(.., |it| it.database == access.database)
            .next();
        assert!(
            same.is_none_or(|same| same.is_of_another_task() && !same.is_edit && !access.is_edit),
            "`Database::{method}` was called inside a read, a query or an edit of the same \
             database, where it could wait for itself: use the `Db` or the `Edit` at hand"
        );
        let is_nested = same.is_some();
        (Self::push(access, &[]), Surroundings { is_nested, others })
    }

    fn push(access: Access, inherited: &[Access]) -> Self {
        let previous = INNERMOST.with(|innermost| innermost.replace(Some(access)));
        let hidden = previous.filter(|previous| previous.database != access.database);
        let outer_len = (hidden.is_some() || !inherited.is_empty()).then(|| {
            let on_this_thread = |it: &Access| Access {
                call: it.call.and(access.call),
                ..*it
            };
            OUTER.with(|outer| {
                let mut outer = outer.borrow_mut();
                let len = outer.len();
                outer.extend(
                    hidden
                        .into_iter()
                        .chain(inherited.iter().map(on_this_thread)),
                );
                len
            })
        });
        let thread = PhantomData;
        Self {
            previous,
            outer_len,
            thread,
        }
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        INNERMOST.with(|innermost| innermost.set(self.previous));
        if let Some(len) = self.outer_len {
            OUTER.with(|outer| {
                let mut outer = outer.borrow_mut();
                outer.truncate(len);
                if outer.is_empty() {
                    outer.shrink_to_fit();
                }
            });
        }
    }
}
