//! The panics for using a value wrongly.

use super::handle::AnyAsyncValueRef;
use super::registry::TypeId;

/// Why a handle could not complete its value.
#[derive(Clone, Copy)]
pub(super) enum Refusal {
    Completed,
    /// A promise, a task or a target will complete it.
    Reserved,
    WrongType {
        allocated: TypeId,
        given: TypeId,
    },
    NotIndirect,
}

impl Refusal {
    /// For a value that has a producer, or had one.
    pub(super) fn of(value: &AnyAsyncValueRef) -> Self {
        if value.is_ready() {
            Self::Completed
        } else {
            Self::Reserved
        }
    }
}

/// For a call of `method` that could not complete its value.
#[cold]
#[track_caller]
pub(super) fn refused(method: &str, refusal: Refusal) -> ! {
    match refusal {
        Refusal::Completed => panic!(
            "`{method}` was called on a value that is already complete; a value is written once, \
             so use `try_emplace` or `try_set_to_error` where completers may race"
        ),
        Refusal::Reserved => panic!(
            "`{method}` was called on a value that a promise, a task or a target will complete; \
             a handle can complete only a value from `allocate`, or an unresolved indirect one"
        ),
        Refusal::WrongType { allocated, given } => panic!(
            "`{method}` was given a payload of the wrong type: a `{}`, and the value was allocated for `{}`; \
             use `create_indirect` if the type is not known in advance",
            given.name(),
            allocated.name()
        ),
        Refusal::NotIndirect => {
            panic!(
                "`{method}` was called on a value that is not indirect; make it with `create_indirect`"
            )
        }
    }
}

/// For a `get` that found no payload of the type `wanted`.
#[cold]
#[track_caller]
pub(super) fn unavailable(value: &AnyAsyncValueRef, wanted: &str) -> ! {
    match (
        value.diagnostic(),
        value.holder().map(|(_, holder)| holder.type_id),
    ) {
        (Some(error), _) => panic!(
            "`get` was called on a value that is an error: {error}; use `result` to handle errors"
        ),
        (None, Some(found)) if found.name() != wanted => panic!(
            "`get` asked for a `{wanted}`, and the value has the type `{}`; check with `is_type` or use `try_get`",
            found.name()
        ),
        _ => panic!(
            "`get` was called on a value that is still pending; attach a waiter, `wait` for it, or use `try_get`"
        ),
    }
}
