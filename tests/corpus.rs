//! Checks event strings, data sources and recordings against known answers.
//!
//! The first tests use `tests/corpus`, whose README has the formats. The others compare with perf's reading of
//! other people's machines and recordings in `../shared`. Those are not ours to distribute, so these tests skip
//! where that folder is missing.

mod common;

use common::{Desk, has_tools, read, root, skip};
use serde_json::Value;
use std::path::Path;

/// The machines in `tests/corpus`.
const MACHINES: [&str; 4] = ["one-core-type", "two-core-types", "arm", "no-pmu"];

/// The members of a part in `perfev resolve --json`, in the order in which the corpus lists them.
const PART_MEMBERS: [&str; 20] = [
    "auxiliary",
    "cpus",
    "type",
    "config",
    "config1",
    "config2",
    "config3",
    "bp_type",
    "sample_period",
    "freq",
    "sample_type",
    "pinned",
    "exclusive",
    "exclude_user",
    "exclude_kernel",
    "exclude_hv",
    "exclude_idle",
    "precise_ip",
    "exclude_host",
    "exclude_guest",
];

/// A file in `tests/corpus`, without its comments and blank lines. It must have other lines.
fn corpus_lines(name: &str) -> Vec<String> {
    let text = read(&format!("tests/corpus/{name}"));
    let lines: Vec<String> =
        text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned).collect();
    assert!(!lines.is_empty(), "{name} is empty");
    lines
}

/// Writes a machine's sysfs below a folder.
fn unpack(machine: &str, folder: &Path) {
    for line in corpus_lines(&format!("{machine}.sysfs")) {
        let (path, content) = line.split_once(' ').unwrap();
        let path = match path.strip_prefix('/') {
            Some(from_root) => folder.join(from_root),
            None => folder.join("sys/bus/event_source/devices").join(path),
        };
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("{content}\n")).unwrap();
    }
}

/// An event string, and the lines that are indented under it.
struct Case {
    spec: String,
    expected: Vec<String>,
}

fn cases(machine: &str) -> Vec<Case> {
    let mut cases: Vec<Case> = Vec::new();
    for line in corpus_lines(&format!("{machine}.events")) {
        if line.starts_with(' ') {
            cases.last_mut().unwrap().expected.push(line.trim().to_owned());
        } else {
            cases.push(Case { spec: line, expected: Vec::new() });
        }
    }
    cases
}

/// The header's name for a reason, without `PERFEV_REASON_`.
fn reason_name(number: &Value) -> String {
    let header = read("include/perfev.h");
    let mut reasons = header.lines().filter_map(|line| line.strip_prefix("#define PERFEV_REASON_"));
    reasons.find_map(|reason| reason.strip_suffix(&format!(" {number}"))).unwrap().to_owned()
}

/// A JSON value without the quotes of a string.
fn unquoted(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// One part of the event at `index`, in the form of the corpus.
fn part_line(index: usize, event: &Value, part: &Value) -> String {
    let mut line = format!("{index} {}", unquoted(&part["pmu"]));
    let mut add_unless = |name: &str, value: &Value, defaults: &[&str]| {
        let value = unquoted(value);
        if !defaults.contains(&value.as_str()) {
            line += &format!(" {name}={value}");
        }
    };
    add_unless("leader", &event["leader"], &[&index.to_string()]);
    add_unless("scale", &event["scale"], &["1"]);
    add_unless("unit", &event["unit"], &[""]);
    for name in PART_MEMBERS {
        add_unless(name, &part[name], &["", "0", "0x0", "false"]);
    }
    line
}

/// What a string means on an unpacked machine, in the form of the corpus.
fn resolve(desk: &Desk, machine: &str, spec: &str) -> Vec<String> {
    // The status is 1 for a string that does not resolve.
    let answer =
        desk.json(&format!("perfev resolve --json --root {machine} '{spec}' || [ $? = 1 ]")).remove(0);
    let Some(events) = answer["events"].as_array() else {
        return vec![format!("error {}", reason_name(&answer["error"]["reason"]))];
    };
    let mut lines = Vec::new();
    for (index, event) in events.iter().enumerate() {
        for part in event["parts"].as_array().unwrap() {
            lines.push(part_line(index, event, part));
        }
    }
    lines
}

#[test]
fn event_strings_give_the_attrs_of_the_corpus() {
    let desk = Desk::new("corpus-events");
    let mut differences = String::new();
    for machine in MACHINES {
        unpack(machine, &desk.0.join(machine));
        for Case { spec, expected } in cases(machine) {
            let found = resolve(&desk, machine, &spec);
            if found != expected {
                differences += &format!("\n{spec} on {machine}\n   found {found:?}\nexpected {expected:?}");
            }
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

/// A line of `data-sources.txt`.
struct DataSource {
    value: u64,
    /// The operation, level, snoop, TLB, lock and block, with `|` between.
    words: String,
}

fn data_sources() -> Vec<DataSource> {
    let parse = |line: &String| {
        let (value, words) = line.split_once(' ').unwrap();
        DataSource { value: u64::from_str_radix(value, 16).unwrap(), words: words.to_owned() }
    };
    corpus_lines("data-sources.txt").iter().map(parse).collect()
}

/// A line of words from `perfev_mem_decode` for each of these hexadecimal values.
fn data_source_words(desk: &Desk, values: &str) -> String {
    let program = r#"#include <perfev.h>
        #include <stdio.h>
        int main(void) {
            perfev_mem m = {.size = sizeof m};
            for (unsigned long long v; scanf("%llx", &v) == 1 && !perfev_mem_decode(v, &m);)
                printf("%s|%s|%s|%s|%s|%s\n", m.op_text, m.level_text, m.snoop_text, m.tlb_text, m.lock_text, m.block_text);
        }"#;
    std::fs::write(desk.0.join("words.c"), program).unwrap();
    std::fs::write(desk.0.join("values"), values).unwrap();
    desk.run(
        "cc -I\"$ROOT/include\" words.c \"$ROOT/build/lib/libperfev.a\" -lpthread -lm -ldl; ./a.out <values",
    )
}

#[test]
fn data_sources_have_the_words_of_the_corpus() {
    let sources = data_sources();
    let values: String = sources.iter().map(|source| format!("{:x}\n", source.value)).collect();
    let found = data_source_words(&Desk::new("corpus-sources"), &values);
    let expected: Vec<&str> = sources.iter().map(|source| source.words.as_str()).collect();
    assert_eq!(found.lines().collect::<Vec<_>>(), expected);
}

/// Appends a record whose body is these words.
fn push_record(recording: &mut Vec<u8>, kind: u32, body: &[u64]) {
    const PERF_RECORD_MISC_USER: u16 = 2;
    const HEADER_BYTES: usize = 8;
    let size = (HEADER_BYTES + size_of_val(body)) as u16;
    recording.extend(kind.to_le_bytes());
    recording.extend(PERF_RECORD_MISC_USER.to_le_bytes());
    recording.extend(size.to_le_bytes());
    recording.extend(body.iter().flat_map(|word| word.to_le_bytes()));
}

/// A recording in perf's pipe format, made without the library's writer. The nth data source, from 1 up, has
/// n samples of weight n.
fn memory_recording(sources: &[DataSource]) -> Vec<u8> {
    const PIPE_HEADER_BYTES: u64 = 16;
    const PERF_RECORD_SAMPLE: u32 = 9;
    const PERF_RECORD_HEADER_ATTR: u32 = 64;
    const PERF_TYPE_RAW: u64 = 4;
    const PERF_ATTR_SIZE_VER0: u64 = 64;
    /// IP, TID, TIME, ADDR, WEIGHT and DATA_SRC.
    const SAMPLE_TYPE: u64 = 0xc00f;
    const CONFIG: u64 = 0x151;
    const PERIOD: u64 = 1000;
    const ID: u64 = 1;
    const IP: u64 = 0x40_1000;
    const ADDR: u64 = 0x60_2000;
    const PID: u64 = 100;

    let mut recording = b"PERFILE2".to_vec();
    recording.extend(PIPE_HEADER_BYTES.to_le_bytes());
    let type_and_size = PERF_TYPE_RAW | PERF_ATTR_SIZE_VER0 << 32;
    push_record(
        &mut recording,
        PERF_RECORD_HEADER_ATTR,
        &[type_and_size, CONFIG, PERIOD, SAMPLE_TYPE, 0, 0, 0, 0, ID],
    );
    let pid_and_tid = PID | PID << 32;
    let mut time = 0;
    for (weight, source) in (1..).zip(sources) {
        for _ in 0..weight {
            time += 1;
            push_record(
                &mut recording,
                PERF_RECORD_SAMPLE,
                &[IP, pid_and_tid, time, ADDR, weight, source.value],
            );
        }
    }
    recording
}

#[test]
fn a_memory_report_ranks_the_levels_of_a_recording_by_weight() {
    let desk = Desk::new("corpus-recording");
    let sources = data_sources();
    std::fs::write(desk.0.join("memory.data"), memory_recording(&sources)).unwrap();
    let rows = desk.json("perfev mem report --json --sort mem -i memory.data");
    assert_eq!(rows.len(), sources.len());
    let total_weight: u64 = (1..=sources.len() as u64).map(|n| n * n).sum();
    // No two data sources have the same level, so each has a row, and the last comes first.
    for (n, (source, row)) in (1u64..).zip(sources.iter().zip(rows.iter().rev())) {
        assert_eq!(row["mem"], source.words.split('|').nth(1).unwrap());
        assert_eq!(row["samples"], n, "{row}");
        let share = (n * n) as f64 / total_weight as f64;
        assert!((row["share"].as_f64().unwrap() - share).abs() < 1e-4, "{row}");
    }
}

/// Skips unless the outside corpus and its tools are there.
fn desk_for_shared(name: &str) -> Option<Desk> {
    if !root().join("../shared/corpus").exists() {
        skip("corpus", "../shared is not there");
        return None;
    }
    if has_tools(&["python3"]) { Some(Desk::new(name)) } else { None }
}

/// The outside corpus's parent folder, quoted for a script.
const SHARED: &str = "\"$ROOT/../shared\"";

#[test]
fn event_strings_and_recordings_are_read_as_perf_reads_them() {
    let Some(desk) = desk_for_shared("corpus") else { return };
    desk.run(&format!("export PKG_CONFIG_PATH=\"$ROOT/build/lib/pkgconfig\"; {SHARED}/corpus/check events; {SHARED}/corpus/check recordings"));
}

#[test]
fn memory_reports_equal_perfs() {
    let Some(desk) = desk_for_shared("corpus-mem") else { return };
    for name in ["mem-loads-skylake", "faults-addr"] {
        let file = format!("{SHARED}/corpus/perf-data/{name}");
        assert_eq!(
            desk.run(&format!("perfev mem report -f -D -x, -i {file}.data | cut -d: -f1")),
            desk.run(&format!("cut -d: -f1 {file}.mem-report.txt"))
        );
        let expected: Value = serde_json::from_str(&desk.run(&format!("cat {file}.expected.json"))).unwrap();
        let rows = desk.json(&format!("perfev mem report -f --json --sort mem -i {file}.data"));
        assert_eq!(rows.len(), expected["mem_levels"].as_array().unwrap().len());
        for (row, level) in rows.iter().zip(expected["mem_levels"].as_array().unwrap()) {
            assert_eq!((&row["mem"], &row["samples"]), (&level["level"], &level["samples"]));
            assert!(
                (100.0 * row["share"].as_f64().unwrap() - level["percent"].as_f64().unwrap()).abs() < 0.006
            );
        }
    }
}

#[test]
fn data_sources_are_worded_as_perf_words_them() {
    let Some(desk) = desk_for_shared("corpus-words") else { return };
    let file = format!("{SHARED}/corpus/perf-data/data-src.jsonl");
    let ours = data_source_words(&desk, &desk.run(&format!("cut -d'\"' -f4 {file}")));
    let words = |case: &Value| {
        ["op", "lvl", "snp", "tlb", "lck", "blk"].map(|key| case[key].as_str().unwrap().to_owned()).join("|")
    };
    assert_eq!(
        ours.lines().collect::<Vec<_>>(),
        desk.json(&format!("cat {file}")).iter().map(words).collect::<Vec<_>>()
    );
}

/// Each part's type, config, config1 and config2.
fn attrs(desk: &Desk, root: &str, spec: &str) -> Vec<String> {
    let events = desk.json(&format!("perfev resolve --json --root {root} '{spec}'")).remove(0);
    let parts =
        events["events"].as_array().unwrap().iter().flat_map(|event| event["parts"].as_array().unwrap());
    parts
        .map(|part| {
            format!("{} {} {} {}", part["type"], part["config"], part["config1"], part["config2"])
                .replace('"', "")
        })
        .collect()
}

#[test]
fn the_memory_names_give_what_perf_mem_asks_for() {
    let Some(desk) = desk_for_shared("corpus-memory") else { return };
    let spe = "arm_spe_0/ts_enable=1,pa_enable=1,";
    for (tree, name, perfs) in [
        ("intel-spr", "memory-loads", "cpu/mem-loads-aux/,cpu/mem-loads,ldlat=30/"),
        ("intel-spr", "memory-stores", "cpu/mem-stores/"),
        (
            "intel-hybrid",
            "memory-loads/ldlat=64/",
            "cpu_atom/mem-loads,ldlat=64/,cpu_core/mem-loads-aux/,cpu_core/mem-loads,ldlat=64/",
        ),
        ("amd-zen4", "memory-ops", "ibs_op//"),
        ("arm-phone", "memory-loads", &format!("{spe}load_filter=1,store_filter=0,min_latency=30/")),
        ("arm-phone", "memory-stores", &format!("{spe}load_filter=0,store_filter=1/")),
        ("arm-phone", "memory-ops", &format!("{spe}load_filter=1,store_filter=1,min_latency=30/")),
        ("power9-lpar", "memory-ops", "cpu/mem-loads/,cpu/mem-stores/"),
    ] {
        desk.run(&format!(
            "[ -d {tree} ] || {SHARED}/corpus/unpack.sh {tree}/sys {SHARED}/corpus/trees/{tree}.tree"
        ));
        assert_eq!(attrs(&desk, tree, name), attrs(&desk, tree, perfs), "{tree}");
    }
}

#[test]
fn every_hiperf_and_simpleperf_name_resolves() {
    let Some(desk) = desk_for_shared("corpus-names") else { return };
    let program = r#"#include <linux/perf_event.h>
        #include <perfev.h>
        #include <stdio.h>
        int main(void) {
            perfev_events *events;
            perfev_events_new(&(perfev_host){.size = sizeof(perfev_host), .flags = PERFEV_HOST_MOBILE_NAMES, .root = "."}, &events);
            for (char name[99]; scanf("%98s", name) == 1;) {
                const struct perf_event_attr *attr = perfev_events_get(events, perfev_events_add(events, name))->parts[0]->attr;
                printf("%s\t%u\t0x%llx\n", name, attr->type, attr->config);
            }
        }"#;
    std::fs::write(desk.0.join("names.c"), program).unwrap();
    let expected = desk.run(&format!(
        "tail -n +2 {SHARED}/reference/hiperf-names.tsv | grep -v 'WRONG\\|<' | cut -f1-3 | tee expected"
    ));
    assert!(expected.lines().count() > 200);
    assert_eq!(desk.run("cc -I\"$ROOT/include\" names.c \"$ROOT/build/lib/libperfev.a\" -lpthread -lm -ldl; cut -f1 expected | ./a.out"), expected);
}
