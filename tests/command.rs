//! The perfev command and the examples, run as a user runs them, and held against perf.

mod common;

use common::*;

#[test]
fn every_subcommand_has_help_and_refuses_bad_usage() {
    let desk = Desk::new("usage");
    for name in [
        "stat",
        "record",
        "report",
        "diff",
        "script",
        "mem",
        "mem record",
        "mem report",
        "list",
        "resolve",
        "doctor",
    ] {
        assert!(desk.run(&format!("perfev {name} --help")).starts_with("usage: perfev"), "{name}");
        assert_eq!(desk.fail(&format!("perfev {name} --nonsense")).0, 2, "{name}");
    }
    assert!(desk.run("\"$ROOT/tools/man-page\" perfev") == read("docs/perfev.1"), "run `make man`");
    assert!(desk.fail("perfev record --aux-sample true").1.contains("'--aux-sample'"));
    for usage in [
        "",
        "nonsense",
        "stat -I 1.5 true",
        "stat -p x",
        "stat -e",
        "record -c 1 -F 1 true",
        "record -k sundial true",
        "mem -t lod record true",
    ] {
        assert_eq!(desk.fail(&format!("perfev {usage}")).0, 2, "{usage}");
    }
}

#[test]
fn resolve_list_and_doctor_speak_json_and_point_at_errors() {
    let desk = Desk::new("resolve");
    let resolved = desk.json("perfev resolve --json '{cs,faults/period=5/}:u'").remove(0);
    assert_eq!(
        (&resolved["events"][1]["leader"], &resolved["events"][1]["parts"][0]["sample_period"]),
        (&0.into(), &5.into())
    );
    let (status, text) = desk.fail("perfev resolve 'cs,fualts:u'");
    assert!(
        status == 1
            && text.contains("  cs,fualts:u\n     ^~~~~~\n")
            && text.contains("did you mean 'faults'?"),
        "{text}"
    );
    assert_eq!(desk.json("perfev resolve --json 'cs,\"' || true")[0]["error"]["offset"], 3);
    assert_eq!(
        (desk.json("perfev list --json 'profile-*'").len(), desk.fail("perfev list nonesuch").0),
        (7, 1)
    );
    if has_perf_events() {
        assert!(
            ["yes", "user"]
                .contains(&desk.json("perfev list --json Task-Clock")[0]["opens"].as_str().unwrap())
        );
        assert_eq!(desk.json("perfev doctor --json")[0]["can"]["user"]["works"], true);
    }
}

#[test]
fn stat_counts_passes_the_status_on_and_prints_on_ctrl_c() {
    let desk = Desk::new("stat");
    if !has_perf_events() {
        return;
    }
    let total = column(&desk.run("perfev stat -x, -o - -e faults:u ./workload"), "faults:u");
    assert!((2000.0..2200.0).contains(&total));
    for rows in ["-I 5", "-A", "--per-thread"] {
        let sum: f64 = desk
            .json(&format!("perfev stat --json -o - {rows} -e faults:u ./workload 20000000"))
            .iter()
            .map(|row| row["value"].as_f64().unwrap())
            .sum();
        assert!((sum - total).abs() < 20.0, "{rows}: {sum}");
    }
    let (status, text) = desk.fail("perfev stat -- sh -c 'exit 7'");
    assert!(status == 7 && text.contains("CPUs utilized") && text.contains("seconds time elapsed"), "{text}");
    assert_eq!(desk.fail("perfev stat no-such-program").0, 127);
    let (status, text) = desk.fail("perfev stat -e faults:u -- sh -c 'kill -TERM $PPID; exec sleep 100'");
    assert!(status == 128 + 15 && text.contains("faults:u"), "{text}");
    let attached = desk.run("./workload 9000000000 & perfev stat -x, -o - -e task-clock:u -p \" $!\n\" -- sh -c 'sleep 0.2; kill -INT $PPID' || true; kill $!");
    assert!(column(&attached, "task-clock") > 0.0);
}

#[test]
fn foreign_text_stays_text() {
    let desk = Desk::new("text");
    if !has_perf_events() {
        return;
    }
    assert!(
        desk.run(r#"perfev stat -x, -o - -e "faults/name='=1,\"2\"'/u" true"#).contains(r#","'=1,""2""","#)
    );
    desk.run(r#"perfev record -q -e cpu-clock:u ./workload 50000000 "$(printf 'a\033[2J"\377;b')""#);
    assert_eq!(desk.json("perfev report --json --sort comm")[0]["comm"], "a\u{1b}[2J\"\u{fffd};b");
    for view in ["report", "report --folded", "script"] {
        let text = desk.run(&format!("perfev {view}"));
        assert!(text.contains(r"a\x1b[2J") && !text.contains('\u{1b}'), "{view}");
    }
}

#[test]
fn a_recording_names_the_hot_function_for_as_long_as_its_binary_can_be_had() {
    let desk = Desk::new("record");
    if !has_perf_events() {
        return;
    }
    assert_eq!(
        desk.fail(
            "echo before >perf.data; perfev record -g -e cpu-clock:u -- sh -c './workload 100000000; exit 3'"
        )
        .0,
        3
    );
    assert_eq!(desk.fail("perfev record no-such-program").0, 127);
    desk.run("perfev record -q -g -e cpu-clock:u ./workload 100000000; test -s perf.data.old");
    assert_eq!(desk.json("perfev report --json")[0]["sym"], "hot_function");
    assert!(desk.run("perfev report --folded").lines().next().unwrap().contains(";main;hot_function "));
    assert!(desk.run("perfev script").contains("hot_function+0x"));
    assert_eq!(
        desk.json("perfev record -q -e cpu-clock:u -o - ./workload 50000000 | perfev report --json")[0]["sym"],
        "hot_function"
    );
    let (status, text) = desk.fail("head -c 9000 perf.data >cut.data; perfev report -i cut.data");
    assert!(status == 1 && text.contains("cut off"));
    desk.run("rm workload; cc -O0 -Wl,--build-id -o workload \"$ROOT/tests/workload.c\"");
    assert_eq!(desk.json("perfev report --json")[0]["sym"], "hot_function");
    let uncached = desk.run("rm -r debug; perfev report 2>&1");
    assert!(
        !uncached.contains("hot_function") && uncached.contains("is not the file that ran"),
        "{uncached}"
    );
}

#[test]
fn a_memory_profile_names_the_array() {
    let desk = Desk::new("mem");
    if !has_perf_events() {
        return;
    }
    desk.run("perfev mem record -q --all-user -e list | grep -q memory-loads; perfev mem -t store record -q -U ./workload");
    let top = desk.json("perfev mem report --json -t store -U").remove(0);
    assert!(
        top["symbol_daddr"] == "big_array" && top["sym"] == "main" && top.get("local_weight").is_none(),
        "{top}"
    );
    assert!(
        desk.run("perfev mem -D -x, report")
            .lines()
            .any(|line| line.ends_with("/workload:main") && line.split(',').count() == 7)
    );
}

#[test]
fn perf_and_another_reader_agree_with_us_in_both_directions() {
    let desk = Desk::new("peers");
    if !has_perf_events() || !has_tools(&["perf"]) {
        return;
    }
    let counted = |tool: &str| {
        column(&desk.run(&format!("{tool} stat -x, -e page-faults:u ./workload 2>&1")), "page-faults")
    };
    assert!((counted("perf") - counted("perfev")).abs() <= 10.0);
    let samples = |script: &str| {
        desk.json(script).iter().map(|row| row["samples"].as_u64().unwrap()).sum::<u64>() as usize
    };
    desk.run("perfev record -q -g -e '{cpu-clock,faults}:u' ./workload 100000000; perfev record -q -e cpu-clock:u -o - ./workload 50000000 >piped");
    assert_eq!(desk.run("perf script -G -F tid").lines().count(), samples("perfev report --json"));
    assert_eq!(
        desk.run("cat piped | perf script -i - -F tid").lines().count(),
        samples("perfev report --json -i piped")
    );
    assert!(desk.run("cat piped | perf report -i - --stdio --header").contains("name = cpu-clock:u"));
    let report = desk.run("perf report --stdio --no-children --no-group -g none -s sym");
    assert!(
        report.contains("'cpu-clock:u'")
            && report.lines().find(|line| line.contains("[.]")).unwrap().contains("hot_function"),
        "{report}"
    );
    assert!(
        desk.run("perf buildid-list").contains("/workload") && desk.run("perf script").contains(" main+0x")
    );

    let mut file =
        linux_perf_data::PerfFileReader::parse_file(std::fs::File::open(desk.0.join("perf.data")).unwrap())
            .unwrap();
    let mut theirs = 0;
    while let Some(record) = file.record_iter.next_record(&mut file.perf_file).unwrap() {
        theirs += usize::from(
            matches!(record, linux_perf_data::PerfFileRecord::EventRecord { record, .. } if record.record_type.0 == 9),
        );
    }
    assert_eq!(theirs, samples("perfev report --json"));

    for flags in ["-g", "-z --call-graph dwarf,4096"] {
        desk.run(&format!("perf record -q -B -N --no-bpf-event -e cpu-clock:u --user-callchains {flags} ./workload 200000000"));
        assert_eq!(
            desk.run("perf script -G -F tid").lines().count(),
            samples("perfev report --json"),
            "{flags}"
        );
        assert_eq!(desk.json("perfev report --json")[0]["sym"], "hot_function");
    }

    desk.run("perf record -q -B -N --no-bpf-event -e cpu-clock:u --threads -o DIRECTORY ./workload 50000000");
    let refusal = desk.fail("perfev report -i DIRECTORY").1;
    desk.run(refusal.split('`').nth(3).unwrap());
    assert_eq!(desk.json("perfev report --json -i FILE")[0]["sym"], "hot_function");
}

#[test]
fn a_tracepoints_fields_reach_perf_and_the_whole_system_can_be_recorded() {
    let desk = Desk::new("tracepoint");
    if !is_root() || !has_tools(&["perf"]) {
        return;
    }
    desk.run_traced("perfev record -q -a -e sched:sched_process_exec ./workload");
    assert!(
        ["perf", "perfev"]
            .iter()
            .all(|tool| desk.run(&format!("{tool} script")).contains("filename=./workload"))
    );
    assert!(column(&desk.run("perfev stat -a -C 0 -x, -o - -e cpu-clock sleep 0.1"), "cpu-clock") >= 100.0);
    make("build/examples/tracepoint-fields");
    assert_eq!(
        desk.run_traced("\"$ROOT/build/examples/tracepoint-fields\""),
        "close(1002)\nclose(1003)\nclose(1004)\n"
    );
}

#[test]
fn verify_holds_on_this_kernel_and_fails_on_one_that_miscounts() {
    let desk = Desk::new("verify");
    if !has_perf_events() {
        return;
    }
    let honest = desk.json("perfev doctor --verify --json").remove(0);
    assert!(honest["failed"] == 0 && honest["held"].as_u64() >= Some(2), "{honest}");
    desk.run("cc -Wall -Wextra -Werror -shared -fPIC -o miscount.so \"$ROOT/tests/miscount.c\" -ldl");
    let miscounted = desk.json("! LD_PRELOAD=./miscount.so perfev doctor --verify --json").remove(0);
    let checks = miscounted["checks"].as_array().unwrap();
    let exact = checks.iter().filter(|check| check["check"] == "counting" || check["check"] == "groups");
    assert!(
        exact.clone().count() >= 3 && exact.clone().all(|check| check["result"] == "failed"),
        "{miscounted}"
    );
}

#[test]
fn bash_and_zsh_complete_subcommands_options_and_events() {
    if !has_perf_events() || !has_tools(&["bash", "zsh"]) {
        return;
    }
    let desk = Desk::new("completion");
    let bash = r#"source "$ROOT/cli/completion/perfev.bash"
        COMP_LINE=$1 COMP_POINT=${#1}; read -ra COMP_WORDS <<<"$1"; _perfev; echo "${COMPREPLY[@]}""#;
    // These stand in for zsh's own, which work only in its line editor.
    let zsh = r#"compset() { IPREFIX=${(M)PREFIX##${~2}}; PREFIX=${PREFIX##${~2}}; }
        compadd() { echo $IPREFIX${^${(M)${(P)2}:#$PREFIX*}}; }
        words=(${=1}); CURRENT=$#words; PREFIX=$words[-1]; () { source $ROOT/cli/completion/perfev.zsh }"#;
    for (shell, script) in [("bash", bash), ("zsh -f", zsh)] {
        std::fs::write(desk.0.join("complete"), script).unwrap();
        for (line, expected) in [
            ("re", "record report resolve"),
            ("report --fl", "--flame"),
            ("mem rep", "report"),
            ("mem record --ld", "--ldlat"),
            ("stat -e cs,task-c", "cs,task-clock"),
        ] {
            assert_eq!(desk.run(&format!("{shell} complete 'perfev {line}'")).trim(), expected, "{shell}");
        }
    }
}
