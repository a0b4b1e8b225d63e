//! Builds the C tests against the library as it is installed, and runs them on this machine's kernel.

mod common;

#[test]
fn the_c_tests_pass() {
    // Their output is not captured, so that each skip and its reason show.
    let status = std::process::Command::new(common::make("c-tests").join("tests/c-tests")).status().unwrap();
    assert!(status.success());
}

#[test]
fn the_library_may_be_unloaded_while_it_is_in_use() {
    if common::has_perf_events() {
        common::Desk::new("unload").run(
            "cc -Wall -Wextra -Werror -I\"$ROOT/include\" \"$ROOT/tests/unload.c\" -ldl -pthread; ./a.out \"$ROOT/build/lib/libperfev.so.1\"",
        );
    }
}
