#[asyncrt::main(seeds = 2)]
fn main() {}

#[asyncrt::test(threads = 0)]
fn no_threads() {}

#[asyncrt::test(seeds = 1, seeds = 2)]
fn twice() {}

#[asyncrt::test(seeds = "many")]
fn not_a_number() {}

#[asyncrt::test(seeds)]
fn no_value() {}

#[asyncrt::test(100)]
fn no_name() {}
