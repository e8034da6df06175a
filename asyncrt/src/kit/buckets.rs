//! An array that grows under a shared reference, and whose elements never move.

use std::sync::OnceLock;

/// The first bucket has `1 << FIRST_BITS` elements, and each of the others twice the one before.
const FIRST_BITS: u32 = 5;
const BUCKETS: usize = (u32::BITS + 1 - FIRST_BITS) as usize;

pub(crate) struct Buckets<T>([OnceLock<Box<[T]>>; BUCKETS]);

/// The bucket of `index`, and the place in it.
#[inline]
fn locate(index: u32) -> (usize, usize) {
    let shifted = u64::from(index) + (1 << FIRST_BITS);
    let top = shifted.ilog2();
    ((top - FIRST_BITS) as usize, (shifted ^ (1 << top)) as usize)
}

impl<T> Default for Buckets<T> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| OnceLock::new()))
    }
}

impl<T: Default> Buckets<T> {
    /// The element, if the array has grown that far.
    #[inline]
    pub(crate) fn get(&self, index: u32) -> Option<&T> {
        let (bucket, place) = locate(index);
        self.0[bucket].get()?.get(place)
    }

    pub(crate) fn get_or_grow(&self, index: u32) -> &T {
        let (bucket, place) = locate(index);
        let defaults = std::iter::repeat_with(T::default);
        let len = 1 << (bucket as u32 + FIRST_BITS);
        &self.0[bucket].get_or_init(|| defaults.take(len).collect())[place]
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().filter_map(OnceLock::get).flatten()
    }
}
