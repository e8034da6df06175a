// `General` is a subtype of `Specific`, and both are `'static`. If a type below had variance, one
// handle could write a `Specific` that another reads as a `General`.
use asyncrt::{AsyncValueRef, AsyncView, Available, Payloads, PayloadsIter, Promise, ValueFuture};

type General = for<'a> fn(&'a u8);
type Specific = fn(&'static u8);

fn covariant_value(x: AsyncValueRef<General>) -> AsyncValueRef<Specific> {
    x
}

fn contravariant_value(x: AsyncValueRef<Specific>) -> AsyncValueRef<General> {
    x
}

fn covariant_promise(x: Promise<General>) -> Promise<Specific> {
    x
}

fn contravariant_promise(x: Promise<Specific>) -> Promise<General> {
    x
}

fn covariant_view(x: AsyncView<General>) -> AsyncView<Specific> {
    x
}

fn contravariant_view(x: AsyncView<Specific>) -> AsyncView<General> {
    x
}

fn covariant_available(x: Available<General>) -> Available<Specific> {
    x
}

fn contravariant_available(x: Available<Specific>) -> Available<General> {
    x
}

fn covariant_future(x: ValueFuture<General>) -> ValueFuture<Specific> {
    x
}

fn contravariant_future(x: ValueFuture<Specific>) -> ValueFuture<General> {
    x
}

fn covariant_payloads(x: Payloads<'static, General>) -> Payloads<'static, Specific> {
    x
}

fn contravariant_payloads(x: Payloads<'static, Specific>) -> Payloads<'static, General> {
    x
}

fn covariant_iter(x: PayloadsIter<'static, General>) -> PayloadsIter<'static, Specific> {
    x
}

fn contravariant_iter(x: PayloadsIter<'static, Specific>) -> PayloadsIter<'static, General> {
    x
}

fn main() {}
