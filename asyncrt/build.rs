//! Sets two `cfg`s.

use std::env;

fn main() {
    // Cargo gives `RUSTFLAGS` to rustc but not to rustdoc, which would then run the doc examples
    // against a library that only works inside a loom model. A build script's flags reach both.
    println!("cargo::rerun-if-env-changed=CARGO_CFG_LOOM");
    if env::var_os("CARGO_CFG_LOOM").is_some() {
        println!("cargo::rustc-cfg=loom");
    }

    // A stable compiler does not report `atomics`, so a target's name has to tell too.
    let has = |name, separator, item| {
        env::var(name).is_ok_and(|list| list.split(separator).any(|each| each == item))
    };
    let has_threads = !has("CARGO_CFG_TARGET_FAMILY", ',', "wasm")
        || has("CARGO_CFG_TARGET_FEATURE", ',', "atomics")
        || has("TARGET", '-', "threads");
    if !has_threads {
        println!("cargo::rustc-cfg=no_threads");
    }
}
