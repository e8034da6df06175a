//! The examples, built for release and run on real inputs, against their own `--serial`.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use super::{Kind, Workload};
use crate::measure::{Contestant, Field};
use crate::process;

pub const PROTOLINK: Workload = Workload {
    name: "protolink",
    unit: "run",
    kind: Kind::Program,
    peer: Contestant::Serial,
    enter: |field| {
        let root = input(SCHEMAS)?;
        let cloud = root.join("google/cloud");
        enter(
            field,
            "protolink",
            &["-I".into(), root.into(), cloud.into()],
        )
    },
    ..Workload::USUAL
};

pub const WASM_PASSES: Workload = Workload {
    name: "wasm_passes",
    unit: "run",
    kind: Kind::Program,
    peer: Contestant::Serial,
    enter: |field| {
        enter(
            field,
            "wasm_passes",
            &[input("esbuild-wasm/esbuild.wasm")?.into()],
        )
    },
    ..Workload::USUAL
};

pub const SCHEMAS: &str = "google-proto-files";

/// The path of a downloaded input, or how to get it.
pub fn input(name: &str) -> Result<PathBuf, String> {
    let path = process::workspace().join("target/inputs").join(name);
    if path.exists() {
        Ok(path)
    } else {
        Err(format!(
            "`target/inputs/{name}` is missing: fetch it with `.ci/fetch-inputs`"
        ))
    }
}

fn enter(field: &mut Field, example: &str, arguments: &[OsString]) -> Result<(), String> {
    let program = build(example)?;
    let command = |mode: &[&str]| {
        let mut command = Command::new(&program);
        command.args(mode).args(arguments);
        command
    };
    // This run also brings the input into the page cache.
    let expected = output(&mut command(&["--serial"]));

    let threads = ["--threads", &field.workers.to_string()];
    let parallel: &[&str] = if field.workers == process::cores() {
        &[]
    } else {
        &threads
    };
    for (who, mode) in [
        (Contestant::Asyncrt, parallel),
        (Contestant::Serial, &["--serial"]),
    ] {
        let (mut command, expected) = (command(mode), expected.clone());
        field.enter_alone(who, move || {
            let start = Instant::now();
            let printed = output(&mut command);
            let elapsed = start.elapsed();
            assert!(
                printed == expected,
                "{command:?} printed something other than `--serial` did"
            );
            elapsed
        });
    }
    Ok(())
}

fn build(example: &str) -> Result<PathBuf, String> {
    let status = Command::new(env!("CARGO"))
        .args(["build", "--quiet", "--release", "--example", example])
        // Without this, the features that the `tests` package asks for would be on.
        .args(["--package", "asyncrt"])
        .current_dir(process::workspace())
        .status()
        .map_err(|error| format!("cannot run cargo: {error}"))?;
    if !status.success() {
        return Err(format!(
            "`cargo build --release --example {example}` failed"
        ));
    }
    // This binary is in `release/deps`, wherever the target directory is.
    let this = env::current_exe().map_err(|error| error.to_string())?;
    Ok(this
        .ancestors()
        .nth(2)
        .expect("cargo built this binary")
        .join("examples")
        .join(example))
}

fn output(command: &mut Command) -> Vec<u8> {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}
