//! The C++ header, its example, and hiperf's adapter.

mod common;

use common::{Desk, has_perf_events, has_tools, is_root, make};

const FLAGS: &str = "-std=c++17 -Wall -Wextra -Werror -pthread -I\"$ROOT/include\"";
const LIBRARY: &str = "-L\"$ROOT/build/lib\" -lperfev -Wl,-rpath,\"$ROOT/build/lib\"";

fn the_wrapper_works_with(compiler: &str) {
    if !has_tools(&[compiler]) || !has_perf_events() {
        return;
    }
    let desk = Desk::new(compiler);
    for dialect in ["", "-fno-exceptions -fno-rtti"] {
        desk.run(&format!(
            "{compiler} {FLAGS} -pedantic {dialect} \"$ROOT/tests/cpp/wrapper.cpp\" {LIBRARY}; ./a.out"
        ));
    }
}

#[test]
fn the_wrapper_works_with_gcc() {
    the_wrapper_works_with("g++");
}

#[test]
fn the_wrapper_works_with_clang() {
    the_wrapper_works_with("clang++");
}

#[test]
fn the_benchmark_example_reports_counters() {
    if has_perf_events() {
        let output = Desk::new("harness")
            .run(&format!("c++ {FLAGS} \"$ROOT/examples-c/benchmark.cpp\" {LIBRARY}; ./a.out"));
        assert!(output.contains("page-faults"), "{output}");
    }
}

#[test]
fn the_hiperf_adapter_works() {
    if !has_perf_events() {
        return;
    }
    let desk = Desk::new("hiperf");
    make("hiperf-versions");
    let [first, master] =
        ["hiperf-tests", "hiperf-master-tests"].map(|name| make("hiperf-tests").join("tests").join(name));
    desk.run(&format!("\"{}\"; \"{}\"", first.display(), master.display()));
    if is_root() {
        desk.run_traced(&format!("\"{}\" traced; \"{}\" root", first.display(), master.display()));
    }
}
