//! Call trees, exports and long recordings, through the command. The workload's faults have known call paths.

mod common;

use common::{Desk, has_perf_events, has_tools, is_root};

const RECORD: &str = "perfev record -q -e faults:u -c 1";
/// With so little stack, a round fits an ordinary user's ring, and none of it can be lost.
const COPY: &str = "--call-graph dwarf,256";
const UNWIND: &str = "--call-graph dwarf,256 --unwind";
const LEFT: &str = "main;go_left;touch";
const RIGHT: &str = "main;go_right;touch";

/// With ./paths, which is built with these flags. `None` if the test must skip.
fn desk(name: &str, flags: &str) -> Option<Desk> {
    let desk = has_perf_events().then(|| Desk::new(name))?;
    desk.run(&format!("cc -O2 -g {flags} -Wl,--build-id -o paths \"$ROOT/tests/paths.c\""));
    Some(desk)
}

/// The sum of the folded stacks that end with a path.
fn weight(folded: &str, path: &str) -> u64 {
    let stacks = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    stacks.filter(|(stack, _)| stack.ends_with(path)).map(|(_, period)| period.parse::<u64>().unwrap()).sum()
}

fn weights(desk: &Desk, arguments: &str) -> [u64; 2] {
    let folded = desk.run(&format!("perfev report --folded {arguments}"));
    [LEFT, RIGHT].map(|path| weight(&folded, path))
}

#[test]
fn stacks_are_whole_by_each_kind_of_unwind_information_and_names_by_each_kind_of_file() {
    let separate = "objcopy --only-keep-debug paths paths.debug; strip paths; objcopy --add-gnu-debuglink=paths.debug paths";
    for (flags, afterwards, way) in [
        ("-fomit-frame-pointer", ":", COPY),
        ("-fomit-frame-pointer", ":", UNWIND),
        ("-fomit-frame-pointer -fno-asynchronous-unwind-tables -gz", ":", COPY),
        ("-fomit-frame-pointer -fno-asynchronous-unwind-tables", separate, COPY),
        ("-O0 -fno-omit-frame-pointer", ":", "-g -z"),
    ] {
        let Some(desk) = desk("unwinding", flags) else { return };
        desk.run(&format!("{afterwards}; {RECORD} {way} ./paths 1"));
        assert_eq!(weights(&desk, ""), [100, 300], "{flags}; {afterwards}; {way}");
    }
}

#[test]
fn callers_get_their_callees_samples_and_filters_and_diffs_add_up() {
    let Some(desk) = desk("children", "-O0 -fno-omit-frame-pointer") else { return };
    desk.run(&format!("{RECORD} -g -o old ./paths 1; {RECORD} -g ./paths 5"));
    let rows = desk.json("perfev report --children --json --sort sym");
    let row = |name: &str| rows.iter().find(|row| row["sym"] == name).unwrap();
    assert_eq!([&row("go_left")["total_samples"], &row("go_right")["total_samples"]], [500, 1500]);
    assert_eq!([&row("go_left")["samples"], &row("touch")["samples"]], [0, 2000]);
    assert_eq!(weights(&desk, "-S touch -d paths -c paths"), [500, 1500]);
    assert_eq!(weights(&desk, "-S main"), [0, 0]);
    let change = desk.json("perfev diff --json --sort sym old perf.data").remove(0);
    assert!(
        change["sym"] == "touch" && change["share"].as_f64() > change["baseline_share"].as_f64(),
        "{change}"
    );
    let unchanged = desk.json("perfev diff --children --json --sort sym old old");
    assert!(unchanged.len() > 3 && unchanged.iter().all(|row| row["delta"] == 0.0));
    assert!(desk.run("perfev script --inline -F ip,sym,srcline").contains("paths.c:"));
}

#[test]
fn the_firefox_profile_has_every_sample_and_pprof_reads_the_same_totals() {
    let Some(desk) = desk("exports", "") else { return };
    desk.run(&format!("{RECORD} {UNWIND} ./paths 1; perfev report --firefox firefox.json; perfev report --pprof profile.pb.gz"));
    let total = weight(&desk.run("perfev report --folded"), "");
    assert_eq!(
        desk.json("cat firefox.json | tr -d '\\n'")[0]["threads"][0]["samples"]["data"]
            .as_array()
            .unwrap()
            .len() as u64,
        total
    );
    if has_tools(&["go"]) {
        let top = desk.run("HOME=$PWD go tool pprof -symbolize=none -sample_index=0 -top -cum profile.pb.gz");
        let cumulative =
            |name: &str| top.lines().find(|line| line.ends_with(name)).unwrap().split_whitespace().nth(3);
        assert!(top.contains(&format!(" of {total} total")), "{top}");
        assert_eq!([" go_left", " go_right"].map(cumulative), [Some("100"), Some("300")]);
    }
}

#[test]
fn a_browser_zooms_and_searches_the_flame_graph_and_runs_no_name() {
    const NAME: &str = "]]></title><script>parent.hacked=1</script>&amp\"'<!--";
    let Some(desk) = desk("flame", "") else { return };
    if !has_tools(&["chromium"]) {
        return;
    }
    std::fs::write(desk.0.join("name"), NAME).unwrap();
    desk.run(&format!("objcopy --redefine-sym \"go_left=$(cat name)\" paths; {RECORD} {UNWIND} ./paths 1; perfev report --flame flame.svg"));
    let page = desk.run(
        "cp \"$ROOT/tests/flame.html\" .
         HOME=$PWD chromium --headless --no-sandbox --disable-gpu --disable-background-networking --allow-file-access-from-files \
             --user-data-dir=browser --virtual-time-budget=5000 --dump-dom flame.html",
    );
    let found = page.split("<pre>").nth(1).unwrap().split("</pre>").next().unwrap();
    let found = found.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    let expected =
        serde_json::json!({"ran": false, "scripts": 1, "name": NAME, "ratio": 3, "zooms": true, "marked": 2});
    assert_eq!(serde_json::from_str::<serde_json::Value>(&found).unwrap(), expected);
}

#[test]
fn no_sample_is_lost_or_doubled_across_rotations_and_perf_reads_each_compressed_file() {
    let Some(desk) = desk("rotation", "-O0 -fno-omit-frame-pointer") else { return };
    desk.run(&format!("{RECORD} -g -z --switch-output ./paths 6 signals"));
    let files = desk.run("ls perf.data.*");
    let parts: Vec<_> = files.lines().map(|file| weights(&desk, &format!("-i {file}"))).collect();
    assert!(parts.len() >= 3, "{files}");
    assert_eq!([0, 1].map(|side| parts.iter().map(|part| part[side]).sum::<u64>()), [600, 1800]);
    if has_tools(&["perf"]) {
        let theirs = desk.run("for file in perf.data.*; do perf script -i $file -G -F ip,sym; done");
        assert_eq!(theirs.lines().filter(|line| line.ends_with(" touch")).count(), 2400);
    }
}

#[test]
fn stat_repeats_and_gives_metrics() {
    let Some(desk) = desk("repeats", "") else { return };
    let lines = desk.run(
        "perfev stat -x, -o - -r 3 -e faults:u -M 'twice=faults:u*2' -- sh -c 'echo >>runs; exec ./paths 10'",
    );
    let fields =
        |name: &str| lines.lines().find(|line| line.contains(name)).unwrap().split(',').collect::<Vec<_>>();
    let faults: f64 = fields("faults:u")[0].parse().unwrap();
    let twice: f64 = fields("twice").iter().rev().nth(1).unwrap().parse().unwrap();
    assert!((4000.0..4300.0).contains(&faults) && (twice - 2.0 * faults).abs() < 3.0, "{lines}");
    assert!(fields("faults:u")[3].ends_with('%') && desk.run("cat runs") == "\n\n\n", "{lines}");
}

#[test]
fn uprobes_find_functions_and_usdt_probes_by_name() {
    let Some(desk) = desk("uprobes", "") else { return };
    if !is_root() {
        return;
    }
    let count = |event: &str| {
        common::column(&desk.run_traced(&format!("perfev stat -x, -o - -e {event} ./paths 7")), "paths")
    };
    assert_eq!(count("uprobe:./paths:go_left"), 7.0);
    if desk.fail("echo '#include <sys/sdt.h>' | cc -E -").0 != 0 {
        return common::skip("tool", "systemtap-sdt-dev is not installed");
    }
    assert_eq!(count("usdt:./paths:paths:round"), 7.0);
}

#[test]
fn variables_are_named_when_the_bss_is_a_segment_of_its_own() {
    if !has_perf_events() || !has_tools(&["ld.lld"]) {
        return;
    }
    let desk = Desk::new("bss");
    // Without the C library there is no .data. The segment then follows the file directly, or after a gap.
    desk.run(
        "echo 'volatile char first[1 << 18], second[1 << 18]; void _exit(int);
         void _start(void) {
             for (int i = 0; i < 1 << 18; i += 1 << 16) first[i + 65535] = second[i + 65535] = 1;
             _exit(0);
         }' >bss.c",
    );
    for page in [4096, 65536] {
        desk.run(&format!(
            "cc -O1 -nostartfiles -fuse-ld=lld -Wl,-z,now,-z,max-page-size={page} -o bss bss.c"
        ));
        desk.run(&format!("{RECORD} -d ./bss"));
        let report = desk.run("perfev report --sort symbol_daddr");
        for name in ["first", "second"] {
            let row = report.lines().find(|row| row.trim_end().ends_with(name));
            assert_eq!(row.and_then(|row| row.split_whitespace().nth(1)), Some("4"), "{page}: {report}");
        }
    }
}
