//! Keeps 64 workers busy from several outside threads, while other devices open and close.
//!
//! `cargo run --release -p asyncrt-tests --example soak -- SECONDS [FIRST_SEED]`
//!
//! It fails if anything hangs, is lost, runs twice or gives a wrong result, or if memory grows.

#[cfg(not(loom))]
mod bursts;
#[cfg(not(loom))]
mod memory;
#[cfg(not(loom))]
mod rounds;

fn main() {
    #[cfg(not(loom))]
    {
        let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|it| it.parse()).collect();
        match numbers.as_deref() {
            Ok(&[seconds @ 1..=u64::MAX]) => rounds::soak(seconds, 0),
            Ok(&[seconds @ 1..=u64::MAX, first_seed]) => rounds::soak(seconds, first_seed),
            _ => {
                eprintln!("usage: soak SECONDS [FIRST_SEED]");
                std::process::exit(2);
            }
        }
    }
}
