// A forked part can print the key of the computation that it belongs to, on another thread.
use std::marker::PhantomData;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Key(PhantomData<*const ()>);

fn main() {
    let map = asyncrt::OnceMap::new("m");
    _ = map.get_or_compute(&Key(PhantomData), || Ok(()));
}
