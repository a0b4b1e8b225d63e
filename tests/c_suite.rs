//! Builds the C tests against the library as it is installed, and runs them on this machine's kernel.

mod common;

#[test]
fn the_c_tests_pass() {
    // Their output is not captured, so that each skip and its reason show.
    let status = std::process::Command::new(common::make("c-tests").join("tests/c-tests")).status().unwrap();
    assert!(status.success());
}
