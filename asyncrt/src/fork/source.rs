//! The items of a loop, as something that can be cut in two.

use std::ops::Range;

/// A run of items, which a loop halves and then takes one by one.
pub trait Source: Send + Sized {
    type Item;

    fn len(&self) -> usize;
    /// The first `count` items, and the rest. There are at least that many.
    fn split_at(self, count: usize) -> (Self, Self);
    fn items(self) -> impl Iterator<Item = Self::Item>;
    /// A run with no items.
    fn empty() -> Self;
}

impl Source for Range<usize> {
    type Item = usize;

    #[inline]
    fn len(&self) -> usize {
        ExactSizeIterator::len(self)
    }

    #[inline]
    fn split_at(self, count: usize) -> (Self, Self) {
        (self.start..self.start + count, self.start + count..self.end)
    }

    #[inline]
    fn items(self) -> impl Iterator<Item = usize> {
        self
    }

    #[inline]
    fn empty() -> Self {
        0..0
    }
}

impl<'a, T: Sync> Source for &'a [T] {
    type Item = &'a T;

    fn len(&self) -> usize {
        <[T]>::len(self)
    }

    fn split_at(self, count: usize) -> (Self, Self) {
        <[T]>::split_at(self, count)
    }

    fn items(self) -> impl Iterator<Item = &'a T> {
        self.iter()
    }

    fn empty() -> Self {
        &[]
    }
}

impl<'a, T: Send> Source for &'a mut [T] {
    type Item = &'a mut T;

    fn len(&self) -> usize {
        <[T]>::len(self)
    }

    fn split_at(self, count: usize) -> (Self, Self) {
        self.split_at_mut(count)
    }

    fn items(self) -> impl Iterator<Item = &'a mut T> {
        self.iter_mut()
    }

    fn empty() -> Self {
        &mut []
    }
}

/// Items that are moved out of their places. Those that are never reached stay there.
#[derive(Debug)]
pub struct Owned<'a, T>(pub(super) &'a mut [Option<T>]);

impl<T: Send> Source for Owned<'_, T> {
    type Item = T;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn split_at(self, count: usize) -> (Self, Self) {
        let (front, back) = self.0.split_at_mut(count);
        (Self(front), Self(back))
    }

    fn items(self) -> impl Iterator<Item = T> {
        (self.0.iter_mut()).map(|item| item.take().expect("a loop takes each item once"))
    }

    fn empty() -> Self {
        Self(&mut [])
    }
}
