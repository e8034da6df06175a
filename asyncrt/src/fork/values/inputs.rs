//! The collections of values that can be waited for together in a scope.

use std::marker::PhantomData;

use super::handles::ScopedValue;
use super::node::Node;
use super::store::Store;
use crate::diagnostic::Result;
use crate::flow::took;
use crate::value::for_each_tuple;
use crate::{AnyAsyncValueRef, AsyncValueRef};

/// One value or several, as the inputs of [`Scope::compute_after`](crate::Scope::compute_after) or
/// [`Scope::wait`](crate::Scope::wait). The trait is sealed.
///
/// | `ScopedInputs<'scope>` | `Values` |
/// |---|---|
/// | `ScopedValue<'scope, T>` | `&'scope T` |
/// | `AsyncValueRef<T>`, whose handle the scope keeps | `&'scope T` |
/// | `AnyAsyncValueRef` | `&'scope AnyAsyncValueRef` |
/// | a tuple of up to 8 `ScopedInputs`, or an array or `Vec` of them | the same of their `Values` |
/// | `&I` or `&[I]`, which are cloned | those of `I` or `Vec<I>` |
pub trait ScopedInputs<'scope>: Hold<'scope, <Self as ScopedInputs<'scope>>::Values> {
    /// The payloads, borrowed.
    type Values;
}

/// Turns each input into a node of the scope.
pub trait Hold<'scope, Values> {
    type Held: Held<'scope, Values = Values>;

    fn hold(self, store: &'scope Store) -> Self::Held;
}

pub trait Held<'scope>: Copy + Send + Sync + 'scope {
    type Values;

    /// Gives the same nodes each time, in order.
    fn visit(&self, visit: &mut (impl FnMut(Node<'scope>) + ?Sized));
    /// Panics unless every node has succeeded.
    fn values(self) -> Self::Values;
}

impl Store {
    /// Makes the value that the closure from `work` computes once the nodes of `held` have succeeded.
    /// `work` is given them, and the address by which observers know the value.
    ///
    /// # Safety
    /// `T` outlives the scope.
    #[inline]
    pub(in crate::fork) unsafe fn compute_after<'s, H: Held<'s>, T: Send + Sync, F>(
        &'s self,
        held: H,
        work: impl FnOnce(H, usize) -> F,
    ) -> ScopedValue<'s, T>
    where
        F: FnOnce() -> Result<T> + Send + 's,
    {
        let work = |held, node: Node<'s>| work(held, node.address());
        // SAFETY: the node is made for a `T`, which the caller says outlives the scope. `Held` is
        // sealed, and each of its types gives the same nodes each time.
        unsafe { ScopedValue::new(self.compute(held, |held, visit| held.visit(visit), work)) }
    }
}

impl<'scope, T: Sync> ScopedInputs<'scope> for ScopedValue<'scope, T> {
    type Values = &'scope T;
}

impl<'scope, T: Sync> Hold<'scope, &'scope T> for ScopedValue<'scope, T> {
    type Held = Self;

    #[inline]
    fn hold(self, _: &'scope Store) -> Self {
        self
    }
}

impl<'scope, T: Sync> Held<'scope> for ScopedValue<'scope, T> {
    type Values = &'scope T;

    #[inline]
    fn visit(&self, visit: &mut (impl FnMut(Node<'scope>) + ?Sized)) {
        visit(self.node);
    }

    #[inline]
    fn values(self) -> &'scope T {
        self.get()
    }
}

impl<'scope> ScopedInputs<'scope> for AnyAsyncValueRef {
    type Values = &'scope Self;
}

impl<'scope> Hold<'scope, &'scope Self> for AnyAsyncValueRef {
    type Held = Ordinary<'scope>;

    fn hold(self, store: &'scope Store) -> Self::Held {
        Ordinary(store.admit(self))
    }
}

/// An ordinary value. A computation that reads it hears of that, as it does from `wait`.
#[derive(Clone, Copy, Debug)]
pub struct Ordinary<'scope>(ScopedValue<'scope, AnyAsyncValueRef>);

impl<'scope> Held<'scope> for Ordinary<'scope> {
    type Values = &'scope AnyAsyncValueRef;

    fn visit(&self, visit: &mut (impl FnMut(Node<'scope>) + ?Sized)) {
        visit(self.0.node);
    }

    fn values(self) -> Self::Values {
        let value = self.0.get();
        took(value);
        value
    }
}

/// An ordinary value whose payload is a `T`.
#[derive(Debug)]
pub struct Typed<'scope, T>(Ordinary<'scope>, PhantomData<T>);

impl<T> Clone for Typed<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Typed<'_, T> {}

impl<'scope, T: Send + Sync + 'static> ScopedInputs<'scope> for AsyncValueRef<T> {
    type Values = &'scope T;
}

impl<'scope, T: Send + Sync + 'static> Hold<'scope, &'scope T> for AsyncValueRef<T> {
    type Held = Typed<'scope, T>;

    fn hold(self, store: &'scope Store) -> Self::Held {
        Typed(Ordinary(store.admit(self.into())), PhantomData)
    }
}

impl<'scope, T: Send + Sync + 'static> Held<'scope> for Typed<'scope, T> {
    type Values = &'scope T;

    fn visit(&self, visit: &mut (impl FnMut(Node<'scope>) + ?Sized)) {
        self.0.visit(visit);
    }

    fn values(self) -> &'scope T {
        self.0.values().get()
    }
}

impl<'scope, I: ScopedInputs<'scope> + Clone> ScopedInputs<'scope> for &I {
    type Values = I::Values;
}

impl<'scope, V, I: Hold<'scope, V> + Clone> Hold<'scope, V> for &I {
    type Held = I::Held;

    fn hold(self, store: &'scope Store) -> I::Held {
        I::hold(I::clone(self), store)
    }
}

impl<'scope, I: ScopedInputs<'scope> + Clone> ScopedInputs<'scope> for &[I] {
    type Values = Vec<I::Values>;
}

impl<'scope, V, I: Hold<'scope, V> + Clone> Hold<'scope, Vec<V>> for &[I] {
    type Held = &'scope [I::Held];

    #[inline]
    fn hold(self, store: &'scope Store) -> Self::Held {
        store.keep_all(self.iter().map(|input| input.clone().hold(store)))
    }
}

impl<'scope, I: ScopedInputs<'scope>> ScopedInputs<'scope> for Vec<I> {
    type Values = Vec<I::Values>;
}

impl<'scope, V, I: Hold<'scope, V>> Hold<'scope, Vec<V>> for Vec<I> {
    type Held = &'scope [I::Held];

    #[inline]
    fn hold(self, store: &'scope Store) -> Self::Held {
        store.keep_all(self.into_iter().map(|input| input.hold(store)))
    }
}

impl<'scope, H: Held<'scope>> Held<'scope> for &'scope [H] {
    type Values = Vec<H::Values>;

    #[inline]
    fn visit(&self, visit: &mut (impl FnMut(Node<'scope>) + ?Sized)) {
        self.iter().for_each(|held| held.visit(visit));
    }

    #[inline]
    fn values(self) -> Self::Values {
        self.iter().copied().map(H::values).collect()
    }
}

impl<'scope, I: ScopedInputs<'scope>, const N: usize> ScopedInputs<'scope> for [I; N] {
    type Values = [I::Values; N];
}

impl<'scope, V, I: Hold<'scope, V>, const N: usize> Hold<'scope, [V; N]> for [I; N] {
    type Held = [I::Held; N];

    #[inline]
    fn hold(self, store: &'scope Store) -> Self::Held {
        self.map(|input| input.hold(store))
    }
}

impl<'scope, H: Held<'scope>, const N: usize> Held<'scope> for [H; N] {
    type Values = [H::Values; N];

    #[inline]
    fn visit(&self, visit: &mut (impl FnMut(Node<'scope>) + ?Sized)) {
        self.iter().for_each(|held| held.visit(visit));
    }

    #[inline]
    fn values(self) -> Self::Values {
        self.map(H::values)
    }
}

macro_rules! tuple {
    ($($part:ident $index:tt)*) => {
        impl<'scope, $($part: ScopedInputs<'scope>),*> ScopedInputs<'scope> for ($($part,)*) {
            type Values = ($($part::Values,)*);
        }

        #[allow(clippy::unused_unit, unused_variables, reason = "for the empty tuple")]
        impl<'scope, $($part: ScopedInputs<'scope>),*> Hold<'scope, ($($part::Values,)*)>
            for ($($part,)*)
        {
            type Held = ($($part::Held,)*);

            #[inline]
            fn hold(self, store: &'scope Store) -> Self::Held {
                ($(self.$index.hold(store),)*)
            }
        }

        #[allow(clippy::unused_unit, unused_variables, reason = "for the empty tuple")]
        impl<'scope, $($part: Held<'scope>),*> Held<'scope> for ($($part,)*) {
            type Values = ($($part::Values,)*);

            #[inline]
            fn visit(&self, visit: &mut (impl FnMut(Node<'scope>) + ?Sized)) {
                $(self.$index.visit(visit);)*
            }

            #[inline]
            fn values(self) -> Self::Values {
                ($(self.$index.values(),)*)
            }
        }
    };
}

for_each_tuple!(tuple);
