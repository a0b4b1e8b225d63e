//! Tests of metrics, on fake machines and made-up counts.

use super::{Row, Times, Value};
use crate::host::tree::{HYBRID, Tree};
use crate::list::Events;
use perfev_core::abi::*;
use std::time::Duration;

const SERVER: &str = r#"
    /sys/devices/system/cpu/online 0-1
    /sys/devices/system/cpu/smt/active 1
    /sys/devices/system/cpu/cpu0/topology/package_cpus_list 0
    /sys/devices/system/cpu/cpu1/topology/package_cpus_list 1
    cpu/type 4
    cpu/format/event config:0-7,32-35
    cpu/format/umask config:8-15
    uncore_cha_0/type 20
    uncore_cha_0/cpumask 0
    uncore_cha_0/format/event config:0-7
    uncore_cha_1/type 21
    uncore_cha_1/cpumask 0
    uncore_cha_1/format/event config:0-7
    /tables/events.json [{"EventName": "A", "EventCode": "8"}, {"EventName": "B", "EventCode": "2"}, {"EventName": "C", "EventCode": "5"}, {"EventName": "UNC", "EventCode": "12", "Unit": "CHA"}]
    /tables/metrics.json [{"MetricName": "Share", "MetricExpr": "B / A", "ScaleUnit": "100%", "MetricGroup": "G", "MetricThreshold": "share > 0.2 & whole > 9"}, {"MetricName": "whole", "MetricExpr": "A + B + C", "MetricGroup": "G;H"}, {"MetricName": "lacking", "MetricExpr": "NONE / A", "MetricGroup": "G"}, {"MetricName": "apart", "MetricExpr": "A * C", "MetricConstraint": "NO_GROUP_EVENTS_SMT"}, {"MetricName": "ping", "MetricExpr": "1 + pong"}, {"MetricName": "pong", "MetricExpr": "PING"}, {"MetricName": "torn", "MetricExpr": "A + * B"}]"#;

fn list(tree: &Tree, cpu_id: &str, text: &str) -> Events {
    let mut events = Events::new(tree.host_with_tables(Some(cpu_id)));
    events.add_metrics(text, PERFEV_METRICS_THRESHOLDS).unwrap_or_else(|error| panic!("{text}: {error}"));
    events
}

/// Each event has counted the low byte of its config, with the status for that.
fn value(events: &Events, metric: usize, status: impl Fn(u64) -> u32) -> Value {
    let row = |(event, own): (usize, &crate::Event)| {
        let value = own.parts[0].attr.config & 0xff;
        Row { event, value, status: status(value), was_enabled: true }
    };
    let rows: Vec<Row> = events.list.iter().enumerate().map(row).collect();
    events.metrics[metric].evaluate(
        &events.list,
        &rows,
        Times { elapsed: Duration::from_millis(500), ..Times::default() },
    )
}

fn leaders(events: &Events) -> Vec<usize> {
    events.list.iter().map(|event| event.leader).collect()
}

#[test]
fn expressions_have_perfs_meaning() {
    let tree = Tree::new(SERVER);
    for (text, expected) in [
        ("1 + 2 * 3 - -4 / 2", 9.0),
        ("a - b - c", 1.0),
        ("17 % c + 1e1 + 25e-2 + .25", 12.5),
        ("min(a, max(b, c))", 5.0),
        ("d_ratio(a, b - 2) + d_ratio(a, b)", 4.0),
        ("a if b > c else b if b < c else c", 2.0),
        ("1 | 0 ^ 1 & 0", 1.0),
        ("a > 9 | b > 1 & c > 9", 0.0),
        ("c if #SMT_on else none", 5.0),
        ("none if has_event(none) else has_event(a)", 1.0),
        ("unc / source_count(unc) / #num_packages / duration_time", 6.0),
        (r"cpu@event\=3\,umask\=1@k * cpu@a,umask=2@ + a:u", 32.0),
        ("page-faults-b", 0.0),
        ("whole * share", 3.75),
        ("strcmp_cpuid_str(0x410fd490)", 0.0),
    ] {
        assert_eq!(value(&list(&tree, "x", text), 0, |_| PERFEV_COUNT_EXACT).value, expected, "{text}");
    }
    assert!(value(&list(&tree, "x", "a / (b - 2)"), 0, |_| PERFEV_COUNT_EXACT).value.is_nan());
}

#[test]
fn a_metric_is_never_more_exact_than_its_events() {
    let tree = Tree::new(SERVER);
    let events = list(&tree, "x", "SHARE");
    let exact = value(&events, 0, |_| PERFEV_COUNT_EXACT);
    assert_eq!((exact.value, exact.is_past_threshold, events.metrics[0].unit()), (25.0, Some(true), "%"));
    for status in [PERFEV_COUNT_SCALED, PERFEV_COUNT_INCOMPLETE, PERFEV_COUNT_NEVER_RAN] {
        let found = value(&events, 0, |event| if event == 2 { status } else { PERFEV_COUNT_EXACT });
        assert_eq!((found.status, found.value.is_nan()), (status, status == PERFEV_COUNT_NEVER_RAN));
    }
    // Only the threshold needs this one.
    let unjudged =
        value(&events, 0, |event| if event == 5 { PERFEV_COUNT_NEVER_RAN } else { PERFEV_COUNT_EXACT });
    assert_eq!((unjudged.status, unjudged.is_past_threshold), (PERFEV_COUNT_EXACT, None));
}

#[test]
fn events_are_grouped_and_shared() {
    let tree = Tree::new(SERVER);
    let group = list(&tree, "x", " g , whole");
    assert_eq!(leaders(&group), [0, 0, 0]);
    assert!(group.list[0].has(PERFEV_EVENT_WEAK_GROUP));
    assert_eq!(
        group.metrics.iter().map(|metric| metric.error.is_some()).collect::<Vec<_>>(),
        [false, false, true]
    );
    assert_eq!(leaders(&list(&tree, "x", "apart")), [0, 1]);
    assert_eq!(leaders(&list(&tree, "x", "a / b + unc / task-clock")), [0, 0, 2, 3]);
}

#[test]
fn faults_are_refused_with_their_place() {
    let tree = Tree::new(SERVER);
    let deep = format!("{}1{}", "(".repeat(30_000), ")".repeat(30_000));
    for (text, reason, part, span) in [
        ("a,ping", PERFEV_REASON_HOST_FILE, "metrics.json' is malformed at the metric", 2..6),
        ("torn", PERFEV_REASON_HOST_FILE, "byte 4 of the metric 'torn'", 0..4),
        ("lacking", PERFEV_REASON_UNKNOWN_EVENT, "no event named 'NONE'", 0..7),
        ("shaer", PERFEV_REASON_UNKNOWN_EVENT, "did you mean 'Share'?", 0..5),
        ("a, x = b +* c", PERFEV_REASON_SYNTAX, "found '*'", 10..11),
        (&deep, PERFEV_REASON_LIMIT, "nests more than 32", 0..deep.len()),
    ] {
        let mut events = Events::new(tree.host_with_tables(Some("x")));
        let error = events.add_metrics(text, 0).unwrap_err();
        assert!(
            error.reason == reason && error.to_string().contains(part) && error.span == span,
            "{error:?}"
        );
        assert!(events.list.is_empty() && events.metrics.is_empty());
    }
}

#[test]
fn metrics_that_name_each_other_twice_cost_no_more_than_once() {
    let tree = Tree::new(SERVER);
    let chain = |len: usize| {
        let link = |n: usize| format!(r#"{{"MetricName": "m{n}", "MetricExpr": "m{0} + m{0}"}},"#, n + 1);
        let links: String = (0..len).map(link).collect();
        tree.write(&format!(
            r#"/tables/metrics.json [{links} {{"MetricName": "m{len}", "MetricExpr": "B"}}]"#
        ));
        let mut events = Events::new(tree.host_with_tables(Some("x")));
        events.add_metrics("m0", 0).map(|_| value(&events, 0, |_| PERFEV_COUNT_EXACT).value)
    };
    assert_eq!(chain(50).unwrap(), 2f64.powi(51));
    assert_eq!(chain(5000).unwrap_err().reason, PERFEV_REASON_LIMIT);
}

#[test]
fn a_ratio_is_kept_to_the_core_types_that_have_all_of_its_events() {
    let tree = Tree::new(&[HYBRID, "/tables/none.json []"].concat());
    let events = list(&tree, "x", "inst.any / cycles, ipc");
    let pmus = |metric: usize| {
        events.metrics[metric]
            .events()
            .iter()
            .map(|&event| events.list[event].parts.len())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (&*events.metrics[0].pmu, pmus(0), &*events.metrics[1].pmu, pmus(1)),
        ("cpu_core", vec![1, 1], "", vec![2, 2])
    );
}

#[test]
fn top_down_level_one_is_built_in_for_three_vendors() {
    let shares = |files: &str, cpu_id: &str, count: fn(u64) -> u64| {
        let tree = Tree::new(&format!("/tables/none.json []\n{files}"));
        let events = list(&tree, cpu_id, "topdownl1");
        let row = |(event, own): (usize, &crate::Event)| Row {
            event,
            value: count(own.parts[0].attr.config),
            status: PERFEV_COUNT_EXACT,
            was_enabled: true,
        };
        let rows: Vec<Row> = events.list.iter().enumerate().map(row).collect();
        events
            .metrics
            .iter()
            .map(|metric| metric.evaluate(&events.list, &rows, Times::default()).value.round())
            .collect::<Vec<_>>()
    };
    let x86 = "cpu/type 4\ncpu/format/event config:0-7,32-35\ncpu/format/umask config:8-15\n";
    let aliases = ["retiring", "bad-spec", "fe-bound", "be-bound"].iter().zip(0x80..);
    let intel: String =
        aliases.map(|(name, umask)| format!("cpu/events/topdown-{name} event=0,umask={umask}\n")).collect();
    assert_eq!(shares(&[x86, &intel].concat(), "x", |config| (config >> 8) - 0x7f), [30.0, 40.0, 10.0, 20.0]);
    let zen = |config| match config {
        0x76 => 100,
        0x1_0000_01a0 => 60,
        0x1_0000_1ea0 => 120,
        0xc1 => 300,
        0x7aa => 390,
        _ => 30,
    };
    assert_eq!(shares(x86, "AuthenticAMD-25-11-1", zen), [10.0, 20.0, 50.0, 15.0, 5.0]);
    let arm = |config| match config {
        0x11 => 200,
        0x3e => 100,
        0x3d => 400,
        0x3f => 500,
        0x3a => 80,
        _ => 100,
    };
    let core = "armv9/type 8\narmv9/cpus 0\narmv9/caps/slots 0x00000005";
    assert_eq!(shares(core, "0x410fd490", arm), [10.0, 40.0, 40.0, 10.0]);
}
