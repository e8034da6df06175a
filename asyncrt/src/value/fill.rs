//! Completing a value through a handle, which only an open or an unresolved indirect value allows.

#![allow(unsafe_code)]

use super::dispatch;
use super::handle::{AnyAsyncValueRef, AsyncValueRef, Handle, Payload};
use super::kernel::{Claim, Kind};
use super::misuse::Refusal;
use super::registry::TypeId;
use crate::diagnostic::Diagnostic;

impl<T: Send + Sync + 'static> AsyncValueRef<T> {
    #[inline]
    pub(super) fn try_fill(self, payload: T) -> Result<(), (Refusal, T)> {
        // SAFETY: an open value has a type from the start, and this handle's is `T`.
        unsafe { AnyAsyncValueRef::from(self).try_fill_unchecked(payload) }
    }
}

impl AnyAsyncValueRef {
    #[inline]
    pub(super) fn try_fill<T: Payload>(self, payload: T) -> Result<(), (Refusal, T)> {
        let (allocated, given) = (self.header().type_id, TypeId::of::<T>());
        if allocated != given && allocated != TypeId::NONE && !self.is_ready() {
            return Err((Refusal::WrongType { allocated, given }, payload));
        }
        // SAFETY: an open value that is pending has a type, and we have checked it.
        unsafe { self.try_fill_unchecked(payload) }
    }

    /// # Safety
    /// If the value is open and pending, it was allocated for `T`.
    #[inline]
    unsafe fn try_fill_unchecked<T: Payload>(self, payload: T) -> Result<(), (Refusal, T)> {
        if self.header().kind() == Kind::Node && self.is_indirect() {
            return self.try_fill_indirect(payload);
        }
        match self.claim_open() {
            Ok(claim) => {
                // SAFETY: the claim shows that the value was open and pending, so it is for a `T`.
                dispatch::publish(unsafe { claim.complete(Ok(payload)) });
                Ok(())
            }
            Err(refusal) => Err((refusal, payload)),
        }
    }

    pub(super) fn try_fail(self, error: Diagnostic) -> Result<(), Refusal> {
        if self.is_indirect() {
            self.into_producer()?.fail(error);
        } else {
            dispatch::publish(self.claim_open()?.fail(error));
        }
        Ok(())
    }

    #[inline]
    fn claim_open(self) -> Result<Claim, Refusal> {
        if self.header().kind() != Kind::Open {
            return Err(Refusal::of(&self));
        }
        // SAFETY: an open value has no producer. We own a reference, which on success is the
        // claim's, so the handle is forgotten.
        let claim = unsafe { Claim::new(self.cell()) }.ok_or(Refusal::Completed)?;
        self.into_cell();
        Ok(claim)
    }
}
