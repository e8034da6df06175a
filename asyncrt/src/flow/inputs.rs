//! The collections of values that can be waited for together.

use super::Payloads;
use super::split::Split;
use crate::diagnostic::{Diagnostic, Result, unless_failed};
use crate::task::catch;
use crate::value::{AnyAsyncValueRef, AsyncValueRef, for_each_tuple};

/// One value or several, as the inputs of a join or a `wait`. The trait is sealed.
///
/// | `Inputs` | `Values<'a>` |
/// |---|---|
/// | `AsyncValueRef<T>` | `&'a T` |
/// | `AnyAsyncValueRef` | `&'a AnyAsyncValueRef` |
/// | a tuple of up to 8 `Inputs`, or an array of them | the tuple or array of their `Values` |
/// | a `Vec` or slice of `AsyncValueRef<T>` | [`Payloads<'a, T>`] |
/// | a `Vec` or slice of `AnyAsyncValueRef` | `&'a [AnyAsyncValueRef]` |
/// | `&'b I` | `I::Values<'b>` |
pub trait Inputs: Split {
    /// The payloads, borrowed.
    type Values<'a>
    where
        Self: 'a;

    /// The payloads, when every input is available.
    #[doc(hidden)]
    fn values(&self) -> Self::Values<'_>;
}

/// The payloads of inputs that are all ready, or else the first error by position.
#[inline]
pub(crate) fn outcome<I: Inputs + ?Sized>(inputs: &I) -> Result<I::Values<'_>> {
    let mut first_error: Option<&Diagnostic> = None;
    inputs.visit(&mut |input, _| first_error = first_error.or_else(|| input.diagnostic()));
    match first_error {
        Some(error) => Err(error.clone()),
        None => Ok(inputs.values()),
    }
}

/// Calls `f` with the payloads of ready `inputs`, and drops those. The two steps catch their panics
/// apart, as one panic during another would abort the process.
#[inline]
pub(crate) fn apply<I: Inputs, R>(
    inputs: I,
    f: impl FnOnce(I::Values<'_>) -> Result<R>,
) -> Result<R> {
    let result = catch(|| unless_failed(outcome(&inputs), f));
    let dropped = catch(|| drop(inputs));
    let result = result??;
    unless_failed(dropped, |()| Ok(result))
}

pub(crate) fn all_ready(inputs: &(impl Inputs + ?Sized)) -> bool {
    let mut ready = true;
    inputs.visit(&mut |input, _| ready = ready && input.is_ready());
    ready
}

impl<T: Send + Sync + 'static> Inputs for AsyncValueRef<T> {
    type Values<'a> = &'a T;

    #[inline]
    fn values(&self) -> &T {
        self.get()
    }
}

impl Inputs for AnyAsyncValueRef {
    type Values<'a> = &'a Self;

    fn values(&self) -> &Self {
        self
    }
}

impl<'b, I: Inputs + ?Sized> Inputs for &'b I {
    type Values<'a>
        = I::Values<'b>
    where
        Self: 'a;

    #[inline]
    fn values(&self) -> I::Values<'b> {
        I::values(*self)
    }
}

impl<I: Inputs, const N: usize> Inputs for [I; N] {
    type Values<'a>
        = [I::Values<'a>; N]
    where
        Self: 'a;

    #[inline]
    fn values(&self) -> Self::Values<'_> {
        std::array::from_fn(|index| self[index].values())
    }
}

macro_rules! sequence {
    ($typed:ty, $untyped:ty) => {
        impl<T: Send + Sync + 'static> Inputs for $typed {
            type Values<'a> = Payloads<'a, T>;

            fn values(&self) -> Payloads<'_, T> {
                Payloads::new(self)
            }
        }

        impl Inputs for $untyped {
            type Values<'a> = &'a [AnyAsyncValueRef];

            fn values(&self) -> &[AnyAsyncValueRef] {
                self
            }
        }
    };
}

sequence!([AsyncValueRef<T>], [AnyAsyncValueRef]);
sequence!(Vec<AsyncValueRef<T>>, Vec<AnyAsyncValueRef>);

macro_rules! tuple {
    ($($part:ident $index:tt)*) => {
        impl<$($part: Inputs),*> Inputs for ($($part,)*) {
            type Values<'a> = ($($part::Values<'a>,)*) where Self: 'a;

            #[inline]
            #[allow(clippy::unused_unit, reason = "for the empty tuple")]
            fn values(&self) -> Self::Values<'_> {
                ($(self.$index.values(),)*)
            }
        }
    };
}

for_each_tuple!(tuple);
