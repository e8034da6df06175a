//! Runs the program from its command line to its output, on modules in a scratch file.

use std::fs;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use clap::Parser;
use tempfile::NamedTempFile;

use crate::{Options, run};

/// Runs serially and on 1, 2 and 8 threads, which must all give the same output or error.
fn run_all(args: &[&str]) -> Result<String, String> {
    let modes = ["--serial", "--threads=1", "--threads=2", "--threads=8"];
    let [serial, parallel @ ..] = modes.map(|mode| {
        let options = Options::try_parse_from(["wasm_passes", mode].iter().chain(args)).unwrap();
        let (done, result) = mpsc::channel();
        thread::spawn(move || done.send(run(&options).map_err(|error| error.to_string())));
        (result.recv_timeout(Duration::from_secs(120))).expect("the passes hung or panicked")
    });
    for (result, mode) in parallel.iter().zip(&modes[1..]) {
        assert_eq!(result, &serial, "with {mode}");
    }
    serial
}

fn analyse(bytes: &[u8]) -> Result<String, String> {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    run_all(&[file.path().to_str().unwrap()])
}

fn assemble(items: &str) -> Vec<u8> {
    wat::parse_str(format!("(module {items})")).unwrap()
}

/// Where the body that starts with `i32.const marker` starts. The marker is below 64.
fn body_offset(bytes: &[u8], marker: u8) -> usize {
    let start = [0, 0x41, marker];
    bytes.windows(3).position(|bytes| bytes == start).unwrap()
}

#[test]
fn summarises_the_sample() {
    let expected = "\
functions defined: 7
functions imported: 1
instructions: 51
longest function: 11
tallest operand stack: 2
direct calls: 12
recursive functions: 3
functions that reach recursion: 5
deepest call chain: 4
  1 -> 2 -> 5 (recursive group of 2) -> 7
";
    assert_eq!(run_all(&[]).unwrap(), expected);
}

#[test]
fn a_module_may_define_no_functions() {
    let output = analyse(&assemble(r#"(import "host" "f" (func))"#)).unwrap();
    assert!(
        output.starts_with("functions defined: 0\nfunctions imported: 1\n"),
        "{output}"
    );
}

#[test]
fn a_long_call_chain_needs_no_stack() {
    let calls: String = (1..30_000)
        .map(|next| format!("(func call {next})"))
        .collect();
    let chain = analyse(&assemble(&format!("{calls} (func)"))).unwrap();
    assert!(chain.contains("deepest call chain: 30000\n"));
    let ring = analyse(&assemble(&format!("{calls} (func return_call 0)"))).unwrap();
    assert!(
        ring.ends_with("deepest call chain: 1\n  0 (recursive group of 30000)\n"),
        "{ring}"
    );
}

#[test]
fn the_first_bad_function_is_blamed_though_a_longer_one_starts_first() {
    let good = "(func nop)".repeat(100);
    let long = "nop ".repeat(1000);
    let bytes = assemble(&format!(
        "{good} (func i32.const 42) {good} (func i32.add {long})"
    ));
    let error = analyse(&bytes).unwrap_err();
    let offset = body_offset(&bytes, 42);
    assert!(
        error.contains(&format!(": function 100 at offset {offset} (")),
        "{error}"
    );
    assert!(error.contains("type mismatch"), "{error}");
}

#[test]
fn a_cut_file_blames_the_first_function_that_is_bad_or_incomplete() {
    for (first, blamed) in [("i32.const 41 drop", 1), ("i32.const 41", 0)] {
        let bytes = assemble(&format!("(func {first}) (func i32.const 42 drop)"));
        let error = analyse(&bytes[..bytes.len() - 2]).unwrap_err();
        assert!(
            error.contains(&format!(": function {blamed} at offset ")),
            "{error}"
        );
    }
}

#[test]
fn sections_after_the_code_are_validated() {
    let error = analyse(&assemble(r#"(func) (data (i32.const 0) "no memory")"#)).unwrap_err();
    assert!(error.contains("unknown memory"), "{error}");
}

#[test]
fn any_damaged_byte_gets_the_verdict_of_the_serial_validator() {
    let sample = wat::parse_str(include_str!("sample.wat")).unwrap();
    for at in 0..sample.len() {
        let mut flipped = sample.clone();
        flipped[at] ^= 0x55;
        for bytes in [&flipped, &sample[..at]] {
            assert_eq!(
                analyse(bytes).is_ok(),
                wasmparser::validate(bytes).is_ok(),
                "byte {at}"
            );
        }
    }
}

#[test]
fn other_files_are_named_and_refused() {
    assert!(
        analyse(b"(module)")
            .unwrap_err()
            .contains("not a WebAssembly binary")
    );
    assert!(
        run_all(&["missing.wasm"])
            .unwrap_err()
            .starts_with("missing.wasm: ")
    );
}
