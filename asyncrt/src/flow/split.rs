//! Taking inputs apart into untyped handles, and putting them together again.

use smallvec::SmallVec;

use crate::value::{AnyAsyncValueRef, AsyncValueRef, Handles, for_each_tuple};

pub(crate) type HandleList = SmallVec<[AnyAsyncValueRef; 2]>;

/// Part of the sealed half of [`Inputs`](crate::Inputs).
pub trait Split: Handles + Send + Sync {
    /// What is left without the handles.
    type Shape: Send;

    /// Appends a handle to each value, in order.
    fn split(self, handles: &mut HandleList) -> Self::Shape
    where
        Self: Sized;

    /// Undoes `split`, given handles to the same values in the same order.
    fn rejoin(shape: Self::Shape, handles: &mut impl Iterator<Item = AnyAsyncValueRef>) -> Self
    where
        Self: Sized;
}

impl Split for AnyAsyncValueRef {
    type Shape = ();

    fn split(self, handles: &mut HandleList) {
        handles.push(self);
    }

    fn rejoin((): (), handles: &mut impl Iterator<Item = Self>) -> Self {
        handles.next().expect("a handle for each that was taken")
    }
}

impl<T: Send + Sync + 'static> Split for AsyncValueRef<T> {
    type Shape = ();

    fn split(self, handles: &mut HandleList) {
        handles.push(self.into());
    }

    fn rejoin((): (), handles: &mut impl Iterator<Item = AnyAsyncValueRef>) -> Self {
        AnyAsyncValueRef::rejoin((), handles).cast()
    }
}

/// Borrowed handles stay where they are, and clones stand in for them.
impl<I: Split + ?Sized> Split for &I {
    type Shape = Self;

    fn split(self, handles: &mut HandleList) -> Self {
        self.visit(&mut |handle, _| handles.push(handle.clone()));
        self
    }

    fn rejoin(shape: Self, handles: &mut impl Iterator<Item = AnyAsyncValueRef>) -> Self {
        shape.visit(&mut |_, _| drop(handles.next()));
        shape
    }
}

impl<I: Split> Split for [I] {
    type Shape = ();
}

impl<I: Split, const N: usize> Split for [I; N] {
    type Shape = [I::Shape; N];

    fn split(self, handles: &mut HandleList) -> Self::Shape {
        self.map(|part| part.split(handles))
    }

    fn rejoin(shape: Self::Shape, handles: &mut impl Iterator<Item = AnyAsyncValueRef>) -> Self {
        shape.map(|part| I::rejoin(part, handles))
    }
}

impl<I: Split> Split for Vec<I> {
    type Shape = Vec<I::Shape>;

    fn split(self, handles: &mut HandleList) -> Self::Shape {
        self.into_iter().map(|part| part.split(handles)).collect()
    }

    fn rejoin(shape: Self::Shape, handles: &mut impl Iterator<Item = AnyAsyncValueRef>) -> Self {
        let parts = shape.into_iter();
        parts.map(|part| I::rejoin(part, handles)).collect()
    }
}

macro_rules! tuple {
    ($($part:ident $index:tt)*) => {
        #[allow(clippy::unused_unit, reason = "for the empty tuple")]
        impl<$($part: Split),*> Split for ($($part,)*) {
            type Shape = ($($part::Shape,)*);

            fn split(self, _handles: &mut HandleList) -> Self::Shape {
                ($(self.$index.split(_handles),)*)
            }

            fn rejoin(
                _shape: Self::Shape,
                _handles: &mut impl Iterator<Item = AnyAsyncValueRef>,
            ) -> Self {
                ($($part::rejoin(_shape.$index, _handles),)*)
            }
        }
    };
}

for_each_tuple!(tuple);
