//! The examples, built and run as a user would.

mod common;

use common::*;

#[test]
fn the_examples_run() {
    let desk = Desk::new("examples");
    if !has_perf_events() {
        return;
    }
    for (name, arguments, says) in [
        ("count", "", "page faults"),
        ("profile-command", "./workload 50000000", "%     0x"),
        ("self-profiler", "| head -1", "busy_function"),
        ("epoll-agent", "$(./workload 300000000 >/dev/null & echo $!)", " samples"),
        ("off-cpu", "", "blocked for "),
        ("flight-recorder", "", "samples cover"),
    ] {
        make(&format!("build/examples/{name}"));
        let output = desk.run(&format!("\"$ROOT/build/examples/{name}\" {arguments}"));
        assert!(
            output.contains(says) && !output.starts_with("0 ") && !output.contains(" 0 samples"),
            "{name}: {output}"
        );
    }
}

const BUILD_EXAMPLE: &str = "cc -Wall -Wextra -Werror -I\"$ROOT/include\" -L\"$ROOT/build/lib\" -Wl,-rpath,\"$ROOT/build/lib\" -o example";

#[test]
fn libpfm4s_names_count() {
    let desk = Desk::new("pfm");
    if desk.fail("echo '#include <perfmon/pfmlib.h>' | cc -E -").0 != 0 {
        return skip("tool", "libpfm4-dev is not installed");
    }
    let run = format!(
        "{BUILD_EXAMPLE} \"$ROOT/examples-c/vendor-names.c\" -lperfev -lpfm; ./example perf::TASK-CLOCK | tr ' ' ,"
    );
    assert!(!has_perf_events() || column(&desk.run(&run), "TASK-CLOCK") > 1000.0);
}

/// Builds ./example and its BPF program. False if the test must skip.
fn build_with_libbpf(desk: &Desk, name: &str) -> bool {
    if desk.fail("echo '#include <bpf/libbpf.h>' | cc -E -").0 != 0 {
        skip("tool", "libbpf-dev is not installed");
        return false;
    }
    if !is_root() || !has_tools(&["clang"]) {
        return false;
    }
    desk.run(&format!(
        "clang -target bpf -O2 -g -Wall -Wextra -Werror -I/usr/include/$(cc -print-multiarch) -c \"$ROOT/examples-c/{name}.bpf.c\"
         {BUILD_EXAMPLE} \"$ROOT/examples-c/{name}.c\" -lperfev -lbpf"
    ));
    true
}

#[test]
fn a_bpf_program_counts_timer_hits_until_the_close() {
    let desk = Desk::new("bpf");
    if build_with_libbpf(&desk, "bpf-timer") {
        let output = desk.run("./example bpf-timer.bpf.o | tr ' ' ,");
        assert!(column(&output, "hits") >= 20.0 && output.contains("and,0,more"), "{output}");
    }
}

/// The numbers in a text.
fn numbers(text: &str) -> Vec<u64> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}

fn run_example(name: &str) -> Vec<u64> {
    make(&format!("build/examples/{name}"));
    numbers(&Desk::new(name).run(&format!("\"$ROOT/build/examples/{name}\"")))
}

#[test]
fn the_signal_profiler_takes_its_samples_on_the_threads_that_they_are_of() {
    if has_perf_events() {
        let [first, _, second, _, ms] = run_example("signal-profiler")[..] else { panic!() };
        // The clock also runs while a virtual CPU is held up, and its timer then fires only once.
        assert!(first >= 5 && second >= 10 && first + second <= ms + 2, "{first} and {second} in {ms} ms");
    }
}

#[test]
fn one_process_reads_what_another_has_opened() {
    if has_perf_events() {
        let [faults, samples] = run_example("two-processes")[..] else { panic!() };
        assert!((1000..1020).contains(&faults) && samples == faults / 10, "{faults}, {samples}");
    }
}

#[test]
fn a_bpf_programs_output_comes_whole_and_in_order_beside_libbpf() {
    let desk = Desk::new("bpf-output");
    if build_with_libbpf(&desk, "bpf-output") {
        let [faults, received, in_order] = numbers(&desk.run("./example bpf-output.bpf.o"))[..] else {
            panic!()
        };
        assert!(
            (1000..1020).contains(&faults) && received == faults && in_order == faults,
            "{faults}, {received}, {in_order}"
        );
    }
}

#[test]
fn python_counts_through_ctypes_and_gets_errors_as_exceptions() {
    if has_perf_events() && has_tools(&["python3"]) {
        let desk = Desk::new("python");
        let run = "cp \"$ROOT/examples-c/count.py\" .; export LD_LIBRARY_PATH=\"$ROOT/build/lib\";";
        let faults = numbers(&desk.run(&format!("{run} python3 count.py")))[0];
        assert!((1000..1050).contains(&faults), "{faults}");
        let (_, errors) = desk.fail(&format!("{run} sed s/page-faults/page-fualts/ count.py | python3"));
        assert!(errors.contains("FileNotFoundError") && errors.contains("hint: did you mean"), "{errors}");
    }
}
