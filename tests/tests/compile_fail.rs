//! Programs that would be unsound, and must not compile.
#![cfg(not(loom))]

#[test]
fn unsound_programs_do_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/ui/soundness/*.rs");
}
