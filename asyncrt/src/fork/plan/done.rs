//! What a node is told of its inputs.

use std::iter::FusedIterator;
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::{fmt, slice};

use crate::Result;

/// The results of a node's inputs, in the order in which it lists them. See
/// [`Plan::run`](crate::Plan::run).
pub struct Done<'a, R> {
    inputs: slice::Iter<'a, u32>,
    results: Results,
    /// Like a slice of these, it reads results that other threads have written.
    payloads: PhantomData<&'a [OnceLock<R>]>,
}

/// The start of a run's array of results.
#[derive(Clone, Copy)]
enum Results {
    /// Each is an `R`.
    Plain(*const ()),
    /// Each is a `Result<R>`.
    Fallible(*const ()),
}

// SAFETY: it is read only through a `Done`, whose marker makes that `Send` only if `R` is `Sync`.
unsafe impl Send for Results {}
// SAFETY: it is read only through a `Done`, whose marker makes that `Sync` only if `R` is.
unsafe impl Sync for Results {}

impl<'a, R> Done<'a, R> {
    /// # Safety
    /// For each of `inputs`, that element of `results` is written, and is not changed during `'a`.
    #[inline]
    pub(super) unsafe fn new(inputs: &'a [u32], results: *const R) -> Self {
        Self {
            inputs: inputs.iter(),
            results: Results::Plain(results.cast()),
            payloads: PhantomData,
        }
    }

    #[inline]
    fn result(&self, input: u32) -> &'a R {
        match self.results {
            // SAFETY: `input` is one of those that `new` was promised to be written and to stay so.
            Results::Plain(results) => unsafe { &*results.cast::<R>().add(input as usize) },
            Results::Fallible(results) => {
                // SAFETY: `succeeded` made this from a `Done<Result<R>>`, whose `new` was promised
                // that this input is written and stays so.
                let result = unsafe { &*results.cast::<Result<R>>().add(input as usize) };
                result.as_ref().expect("the inputs have succeeded")
            }
        }
    }
}

impl<'a, R> Done<'a, Result<R>> {
    /// The payloads, or the first error by position.
    #[inline]
    pub(super) fn succeeded(self) -> Result<Done<'a, R>> {
        if let Some(error) = self.clone().find_map(|input| input.as_ref().err()) {
            return Err(error.clone());
        }
        let Results::Plain(results) = self.results else {
            unreachable!("a run unwraps its results once");
        };
        Ok(Done {
            inputs: self.inputs,
            results: Results::Fallible(results),
            payloads: PhantomData,
        })
    }
}

impl<'a, R> Iterator for Done<'a, R> {
    type Item = &'a R;

    fn next(&mut self) -> Option<&'a R> {
        self.inputs.next().map(|&input| self.result(input))
    }

    fn nth(&mut self, n: usize) -> Option<&'a R> {
        self.inputs.nth(n).map(|&input| self.result(input))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.inputs.size_hint()
    }
}

impl<'a, R> DoubleEndedIterator for Done<'a, R> {
    fn next_back(&mut self) -> Option<&'a R> {
        self.inputs.next_back().map(|&input| self.result(input))
    }
}

impl<R> ExactSizeIterator for Done<'_, R> {}

impl<R> FusedIterator for Done<'_, R> {}

impl<R> Clone for Done<'_, R> {
    fn clone(&self) -> Self {
        Self {
            inputs: self.inputs.clone(),
            ..*self
        }
    }
}

impl<R> fmt::Debug for Done<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Done")
            .field("inputs", &self.inputs.as_slice())
            .finish_non_exhaustive()
    }
}
