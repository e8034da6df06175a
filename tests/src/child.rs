//! Running one test in a process of its own.

use crate::watchdog;
use std::process::{Command, Output, exit};
use std::{env, thread};

const IN_CHILD: &str = "ASYNCRT_TEST_ALONE";
const FINISHED: &str = "the lone test finished";

/// Runs `test` under a [`watchdog`] in a child process that runs nothing else. For tests of what a
/// whole process shares (live values, threads, CPU time, the device table, the allocator), and for
/// those whose failure would end the process.
///
/// The child runs the calling `#[test]` again, so make this call its first statement.
#[track_caller]
pub fn alone(test: impl FnOnce() + Send + 'static) {
    let output = alone_output(test);
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && stdout.contains(FINISHED),
        "the child process did not finish its test ({})\n{stdout}\n{stderr}",
        output.status,
    );
}

/// A command that runs this test binary, through the emulator in `ASYNCRT_TEST_RUNNER` if that is set.
pub fn this_binary() -> Command {
    let binary = env::current_exe().expect("the test binary has a path");
    let Some(runner) = env::var_os("ASYNCRT_TEST_RUNNER") else {
        return Command::new(binary);
    };
    let mut command = Command::new(runner);
    command.arg(binary);
    command
}

/// As [`alone`], but returns how the child ended, for a test that expects it to die.
pub fn alone_output(test: impl FnOnce() + Send + 'static) -> Output {
    if env::var_os(IN_CHILD).is_some() {
        watchdog(test);
        println!("{FINISHED}");
        exit(0);
    }
    let current = thread::current();
    let name = current
        .name()
        .expect("the harness names a thread after its test");
    this_binary()
        .args([name, "--exact", "--include-ignored", "--nocapture"])
        .env(IN_CHILD, "1")
        // Printing a backtrace takes time, stack and memory, which these tests measure.
        .env("RUST_BACKTRACE", "0")
        .output()
        .expect("the test binary starts")
}
