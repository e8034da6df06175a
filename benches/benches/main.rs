//! Every section but `mimalloc`, on the system allocator.

fn main() {
    #[cfg(not(loom))]
    asyncrt_benches::run(asyncrt_benches::Allocator::System);
}
