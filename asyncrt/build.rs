//! Tells rustdoc about `--cfg loom`.
//!
//! Cargo gives `RUSTFLAGS` to rustc but not to rustdoc, which would then run the doc examples
//! against a library that only works inside a loom model. A build script's flags reach both.

fn main() {
    println!("cargo::rerun-if-env-changed=CARGO_CFG_LOOM");
    if std::env::var_os("CARGO_CFG_LOOM").is_some() {
        println!("cargo::rustc-cfg=loom");
    }
}
