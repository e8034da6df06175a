//! The `mimalloc` section: the same workloads, with that global allocator.

#[cfg(not(loom))]
#[global_allocator]
static GLOBAL: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    #[cfg(not(loom))]
    asyncrt_benches::run(asyncrt_benches::Allocator::Mimalloc);
}
