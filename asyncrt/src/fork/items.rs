//! The collections that a [`Loop`](crate::Loop) can run over.

use std::mem;
use std::ops::Range;

use super::slots::vec_for;
use super::source::{Owned, Source};

/// What a [`Loop`](crate::Loop) can run over. The trait is sealed.
///
/// | `LoopItems` | `Item` | `Element` |
/// |---|---|---|
/// | `Range<usize>` | `usize` | `usize` |
/// | `&'a [T]`, `&'a Vec<T>`, `&'a [T; N]` | `&'a T` | `T` |
/// | `&'a mut [T]`, `&'a mut Vec<T>`, `&'a mut [T; N]` | `&'a mut T` | `T` |
/// | `Vec<T>` | `T` | `T` |
pub trait LoopItems: Lend<<Self as LoopItems>::Item> {
    /// What the loop's body is given.
    type Item: Send;
    /// What a cost is computed from.
    type Element;

    #[doc(hidden)]
    fn costs(&self, cost: impl FnMut(&Self::Element) -> u64) -> Vec<u64>;
}

/// Turns a collection into a [`Source`], by way of something that outlives the loop.
pub trait Lend<Item>: Sized {
    type Store;

    fn store(self) -> Self::Store;
    fn lend(store: &mut Self::Store) -> impl Source<Item = Item>;
}

impl LoopItems for Range<usize> {
    type Item = usize;
    type Element = usize;

    fn costs(&self, mut cost: impl FnMut(&usize) -> u64) -> Vec<u64> {
        let mut costs = vec_for(Source::len(self));
        costs.extend(self.clone().map(|index| cost(&index)));
        costs
    }
}

impl Lend<usize> for Range<usize> {
    type Store = Self;

    fn store(self) -> Self {
        self
    }

    fn lend(store: &mut Self) -> impl Source<Item = usize> {
        store.clone()
    }
}

impl<T: Send> LoopItems for Vec<T> {
    type Item = T;
    type Element = T;

    fn costs(&self, cost: impl FnMut(&T) -> u64) -> Vec<u64> {
        self.iter().map(cost).collect()
    }
}

impl<T: Send> Lend<T> for Vec<T> {
    type Store = Vec<Option<T>>;

    fn store(self) -> Self::Store {
        self.into_iter().map(Some).collect()
    }

    fn lend(store: &mut Self::Store) -> impl Source<Item = T> {
        Owned(store)
    }
}

macro_rules! borrowed {
    ($collection:ty $(, $length:ident)?) => {
        borrowed!(@ &'a $collection, &'a [T], &'a T, Sync $(, $length)?);
        borrowed!(@ &'a mut $collection, &'a mut [T], &'a mut T, Send $(, $length)?);
    };
    (@ $reference:ty, $slice:ty, $item:ty, $bound:ident $(, $length:ident)?) => {
        impl<'a, T: $bound $(, const $length: usize)?> LoopItems for $reference {
            type Item = $item;
            type Element = T;

            fn costs(&self, cost: impl FnMut(&T) -> u64) -> Vec<u64> {
                self.iter().map(cost).collect()
            }
        }

        impl<'a, T: $bound $(, const $length: usize)?> Lend<$item> for $reference {
            type Store = $slice;

            fn store(self) -> $slice {
                self
            }

            fn lend(store: &mut $slice) -> impl Source<Item = $item> {
                mem::take(store)
            }
        }
    };
}

borrowed!([T]);
borrowed!(Vec<T>);
borrowed!([T; N], N);
