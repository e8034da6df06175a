//! Collections of handles, as a join sees them.

use super::any::AnyAsyncValueRef;
use super::typed::AsyncValueRef;
use crate::value::kernel::Link;

/// The sealed half of [`Inputs`](crate::Inputs).
///
/// # Safety
/// `visit` gives the same handles each time, and calls each one that the collection would drop
/// *owned*, once. `Links` is made of `Link`s alone, and of at least one if there can be a handle.
pub unsafe trait Handles {
    /// Room for as many links as a join should keep in its own allocation.
    type Links;

    /// Calls `f` with each handle in order, and with whether it is owned.
    fn visit<'a>(&'a self, f: &mut impl FnMut(&'a AnyAsyncValueRef, bool));
}

// SAFETY: it owns one handle, itself, and visits that once.
unsafe impl Handles for AnyAsyncValueRef {
    type Links = Link;

    #[inline]
    fn visit<'a>(&'a self, f: &mut impl FnMut(&'a AnyAsyncValueRef, bool)) {
        f(self, true);
    }
}

// SAFETY: it owns one handle, itself, and visits that once.
unsafe impl<T> Handles for AsyncValueRef<T> {
    type Links = Link;

    #[inline]
    fn visit<'a>(&'a self, f: &mut impl FnMut(&'a AnyAsyncValueRef, bool)) {
        f(self.as_any(), true);
    }
}

// SAFETY: a reference owns none of the handles, and keeps them from changing.
unsafe impl<I: Handles + ?Sized> Handles for &I {
    type Links = I::Links;

    #[inline]
    fn visit<'a>(&'a self, f: &mut impl FnMut(&'a AnyAsyncValueRef, bool)) {
        I::visit(self, &mut |handle, _| f(handle, false));
    }
}

macro_rules! sequence {
    ($([$($generics:tt)*] $sequence:ty, $links:expr;)*) => {$(
        // SAFETY: it owns its elements and nothing else, and visits each once, in order.
        unsafe impl<H: Handles, $($generics)*> Handles for $sequence {
            type Links = [H::Links; $links];

            #[inline]
            fn visit<'a>(&'a self, f: &mut impl FnMut(&'a AnyAsyncValueRef, bool)) {
                self.iter().for_each(|element| element.visit(f));
            }
        }
    )*};
}

sequence! {
    [] [H], 2;
    [] Vec<H>, 2;
    [const N: usize] [H; N], N;
}

macro_rules! tuple {
    ($($part:ident $index:tt)*) => {
        // SAFETY: it owns its parts and nothing else, and visits each once, in order.
        unsafe impl<$($part: Handles),*> Handles for ($($part,)*) {
            type Links = ($($part::Links,)*);

            #[inline]
            fn visit<'a>(&'a self, _f: &mut impl FnMut(&'a AnyAsyncValueRef, bool)) {
                $(self.$index.visit(_f);)*
            }
        }
    };
}

/// Calls a macro for tuples of 0 to 8 parts, with each part's type name and index.
macro_rules! for_each_tuple {
    ($macro:ident) => {
        $macro!();
        $macro!(A 0);
        $macro!(A 0 B 1);
        $macro!(A 0 B 1 C 2);
        $macro!(A 0 B 1 C 2 D 3);
        $macro!(A 0 B 1 C 2 D 3 E 4);
        $macro!(A 0 B 1 C 2 D 3 E 4 F 5);
        $macro!(A 0 B 1 C 2 D 3 E 4 F 5 G 6);
        $macro!(A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7);
    };
}
pub(crate) use for_each_tuple;

for_each_tuple!(tuple);
