//! The payloads of a list of available values.

use std::iter::FusedIterator;
use std::ops::Index;
use std::{fmt, slice};

use crate::value::AsyncValueRef;

/// The payloads of a `Vec` or slice of available values, in order. It borrows, and allocates nothing.
///
/// ```
/// let device = asyncrt::CpuDevice::new()?;
/// let squares: Vec<_> = (1..=3).map(|n| device.spawn(move || n * n)).collect();
/// let total = device.spawn_after(squares, |squares| squares.iter().sum::<i32>());
/// assert_eq!(*device.wait(&total)?, 14);
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
pub struct Payloads<'a, T>(&'a [AsyncValueRef<T>]);

/// An iterator over [`Payloads`].
#[must_use = "iterators are lazy"]
pub struct PayloadsIter<'a, T>(slice::Iter<'a, AsyncValueRef<T>>);

impl<'a, T: Send + Sync + 'static> Payloads<'a, T> {
    pub(super) fn new(available: &'a [AsyncValueRef<T>]) -> Self {
        Self(available)
    }

    /// The number of payloads.
    #[must_use]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The payload at `index`, if there is one.
    #[must_use]
    pub fn get(&self, index: usize) -> Option<&'a T> {
        self.0.get(index).map(AsyncValueRef::get)
    }

    /// The payloads, in order.
    pub fn iter(&self) -> PayloadsIter<'a, T> {
        PayloadsIter(self.0.iter())
    }
}

impl<T> Clone for Payloads<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Payloads<'_, T> {}

impl<T: Send + Sync + 'static> Index<usize> for Payloads<'_, T> {
    type Output = T;

    #[track_caller]
    fn index(&self, index: usize) -> &T {
        self.0[index].get()
    }
}

impl<'a, T: Send + Sync + 'static> IntoIterator for Payloads<'a, T> {
    type Item = &'a T;
    type IntoIter = PayloadsIter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T: Send + Sync + 'static> IntoIterator for &Payloads<'a, T> {
    type Item = &'a T;
    type IntoIter = PayloadsIter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T> fmt::Debug for Payloads<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Payloads")
            .field("len", &self.0.len())
            .finish_non_exhaustive()
    }
}

impl<'a, T: Send + Sync + 'static> Iterator for PayloadsIter<'a, T> {
    type Item = &'a T;

    fn next(&mut self) -> Option<&'a T> {
        self.0.next().map(AsyncValueRef::get)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<T: Send + Sync + 'static> DoubleEndedIterator for PayloadsIter<'_, T> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.0.next_back().map(AsyncValueRef::get)
    }
}

impl<T: Send + Sync + 'static> ExactSizeIterator for PayloadsIter<'_, T> {}

impl<T: Send + Sync + 'static> FusedIterator for PayloadsIter<'_, T> {}

impl<T> Clone for PayloadsIter<'_, T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for PayloadsIter<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PayloadsIter")
            .field("len", &self.0.len())
            .finish_non_exhaustive()
    }
}
