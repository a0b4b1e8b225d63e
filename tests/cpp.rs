//! The C++ header, its example, and hiperf's adapter.

mod common;

use common::{Desk, has_perf_events, has_tools, is_root};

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
    desk.run(&format!(
        "for name in debug_logger perf_event_record register tracked_command utilities virtual_runtime; do
             echo '#include <hiperf_stand_ins.hpp>' >$name.h
         done
         c++ {FLAGS} -fno-exceptions -I. -I\"$ROOT/tests/cpp\" -I\"$ROOT/adapters/hiperf\" -o hiperf-tests \
             \"$ROOT/tests/cpp/hiperf.cpp\" \"$ROOT/adapters/hiperf/perf_events.cpp\" {LIBRARY}
         ./hiperf-tests"
    ));
    if is_root() {
        desk.run_traced("./hiperf-tests traced");
    }
}
