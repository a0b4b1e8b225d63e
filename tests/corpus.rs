//! Holds the library against perf's reading of other people's machines and recordings, if they are at hand in
//! `../shared`. They are not ours to distribute.

mod common;

use common::*;

fn desk(name: &str) -> Option<Desk> {
    if !root().join("../shared/corpus").exists() {
        skip("corpus", "../shared is not there");
        return None;
    }
    has_tools(&["python3"]).then(|| Desk::new(name))
}

const SHARED: &str = "\"$ROOT/../shared\"";

#[test]
fn event_strings_and_recordings_are_read_as_perf_reads_them() {
    let Some(desk) = desk("corpus") else { return };
    desk.run(&format!("export PKG_CONFIG_PATH=\"$ROOT/build/lib/pkgconfig\"; {SHARED}/corpus/check events; {SHARED}/corpus/check recordings"));
}

#[test]
fn memory_reports_equal_perfs() {
    let Some(desk) = desk("corpus-mem") else { return };
    for name in ["mem-loads-skylake", "faults-addr"] {
        let file = format!("{SHARED}/corpus/perf-data/{name}");
        assert_eq!(
            desk.run(&format!("perfev mem report -f -D -x, -i {file}.data | cut -d: -f1")),
            desk.run(&format!("cut -d: -f1 {file}.mem-report.txt"))
        );
        let expected: serde_json::Value =
            serde_json::from_str(&desk.run(&format!("cat {file}.expected.json"))).unwrap();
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
    let Some(desk) = desk("corpus-words") else { return };
    let program = r#"#include <perfev.h>
        #include <stdio.h>
        int main(void) {
            perfev_mem m = {.size = sizeof m};
            for (unsigned long long v; scanf("%llx", &v) == 1 && !perfev_mem_decode(v, &m);)
                printf("%s|%s|%s|%s|%s|%s\n", m.op_text, m.level_text, m.snoop_text, m.tlb_text, m.lock_text, m.block_text);
        }"#;
    std::fs::write(desk.0.join("words.c"), program).unwrap();
    let file = format!("{SHARED}/corpus/perf-data/data-src.jsonl");
    let ours = desk.run(&format!("cc -I\"$ROOT/include\" words.c \"$ROOT/build/lib/libperfev.a\" -lpthread -lm -ldl; cut -d'\"' -f4 {file} | ./a.out"));
    let words = |case: &serde_json::Value| {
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
    let Some(desk) = desk("corpus-memory") else { return };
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
    let Some(desk) = desk("corpus-names") else { return };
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
