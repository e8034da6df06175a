//! Takes turns at two lives. In one, outside threads keep 64 workers busy while other devices open
//! and close. The other is a server's, whose requests are cancelled and time out.
//!
//! `cargo run --release -p asyncrt-tests --example soak -- SECONDS [FIRST_SEED]`
//!
//! It fails if anything hangs, is lost, runs twice or gives a wrong result, if a request fails that was
//! neither cancelled nor out of time, or if memory grows.

#[cfg(not(loom))]
mod bursts;
#[cfg(not(loom))]
mod memory;
#[cfg(not(loom))]
mod project;
#[cfg(not(loom))]
mod rounds;
#[cfg(not(loom))]
mod server;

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
