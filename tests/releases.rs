//! What every release owes to the earlier ones: their ABI, their programs and their recordings. Nothing in
//! `tests/release-*` ever changes.

mod common;

use common::{Desk, has_perf_events, has_tools, read};

const RELEASE: &str = "\"$ROOT/tests/release-1.0\"";

#[test]
fn the_abi_holds_and_the_check_tells_growth_from_breakage() {
    if !has_tools(&["abidiff", "clang"]) {
        return;
    }
    let (desk, header) = (Desk::new("abi"), read("include/perfev.h"));
    desk.run(&format!("\"$ROOT/tools/check-abi\" {RELEASE}"));
    desk.run("\"$ROOT/tools/check-abi\" \"$ROOT/tests/release-1.1\"");
    let append = ("} perfev_stats;", "    uint64_t newer;\n} perfev_stats;");
    let swap = ("    uint64_t n_fds;\n    uint64_t n_rings;", "    uint64_t n_rings;\n    uint64_t n_fds;");
    let changes: [(&[(&str, &str)], bool); 7] = [
        (&[append], true),
        (&[swap], false),
        (&[append, swap], false),
        (&[("} perfev_count;", "    uint64_t newer;\n} perfev_count;")], false),
        (&[("    uint64_t n_fds;", "    size_t n_fds;")], false),
        (&[("#define PERFEV_BY_PART 4", "#define PERFEV_BY_PART 16")], false),
        (
            &[(
                "int perfev_reset(perfev_monitor *monitor);",
                "int perfev_reset(perfev_monitor *monitor, int more);",
            )],
            false,
        ),
    ];
    for (edits, is_compatible) in changes {
        let edit = |text: String, &(old, new): &(&str, &str)| {
            (assert!(text.contains(old)), text.replace(old, new)).1
        };
        std::fs::write(desk.0.join("changed.h"), edits.iter().fold(header.clone(), edit)).unwrap();
        let (status, errors) = desk.fail(&format!("\"$ROOT/tools/check-abi\" {RELEASE} changed.h"));
        assert_eq!(status == 0, is_compatible, "{edits:?}: {errors}");
    }
}

/// Built with the headers of 1.0, and with today's.
fn programs(desk: &Desk, compiler: &str, source: &str) -> [String; 2] {
    [RELEASE, "\"$ROOT/include\""].map(|headers| {
        let name = format!("./{source}-{}", headers.len());
        desk.run(&format!(
            "{compiler} -Wall -Wextra -Werror -I{headers} -o {name} {RELEASE}/{source} -L\"$ROOT/build/lib\" -lperfev -Wl,-rpath,\"$ROOT/build/lib\""
        ));
        name
    })
}

#[test]
fn its_programs_work() {
    if has_perf_events() {
        let desk = Desk::new("old-programs");
        for program in
            [programs(&desk, "cc -std=gnu99", "profile.c"), programs(&desk, "c++ -std=c++17", "profile.cpp")]
                .concat()
        {
            assert_eq!(desk.run(&program), "1000 faults, 1000 samples\n");
        }
        desk.run(&format!("sh -e {RELEASE}/commands.sh"));
    }
}

#[test]
fn its_recordings_open_whole() {
    let desk = Desk::new("old-recordings");
    for program in programs(&desk, "cc -std=gnu99", "replay.c") {
        for form in ["file", "pipe"] {
            let expected = read(&format!("tests/release-1.0/{form}.txt"));
            assert_eq!(desk.run(&format!("{program} <{RELEASE}/{form}.data")), expected);
            assert_eq!(desk.run(&format!("cat {RELEASE}/{form}.data | {program}")), expected);
        }
    }
}

#[test]
fn the_command_lines_and_the_compressed_recording_of_1_1_work() {
    let desk = Desk::new("release-1.1");
    let samples = desk
        .run("perfev script -F comm,tid,time,period,ip -f -i \"$ROOT/tests/release-1.1/compressed.data\"");
    assert_eq!(samples, read("tests/release-1.1/compressed.txt"));
    if has_perf_events() {
        desk.run("sh -e \"$ROOT/tests/release-1.1/commands.sh\"");
    }
}
