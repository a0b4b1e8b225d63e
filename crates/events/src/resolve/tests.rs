//! Tests of resolving and discovery, on fake machines.

use crate::event::Event;
use crate::host::machine::Host;
use crate::host::tree::{HYBRID, Tree};
use crate::list::Events;
use perfev_core::abi::*;
use perfev_core::error::Result;
use perfev_core::uapi::Attr;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const TRACEFS: &str = "
    /sys/kernel/tracing/events/sched/sched_switch/id 361
    /sys/kernel/tracing/events/sched/sched_wakeup/id 362
    /sys/kernel/tracing/events/sched/enable 0
    /sys/kernel/tracing/events/irq/entry/id 7
    uprobe/type 8
    uprobe/format/retprobe config:0";

fn machine() -> Tree {
    Tree::new(&[HYBRID, TRACEFS].concat())
}

fn resolve(host: Host, text: &str) -> Result<Vec<Event>> {
    let mut events = Events::new(host);
    events.add(text, false).inspect_err(|_| assert!(events.list.is_empty()))?;
    Ok(events.list)
}

/// Each part's type, config and config1.
fn parts(host: Host, text: &str) -> Vec<(u32, u64, u64)> {
    let events = resolve(host, text).unwrap();
    events
        .iter()
        .flat_map(|event| &event.parts)
        .map(|part| (part.attr.kind, part.attr.config, part.attr.config1))
        .collect()
}

#[test]
fn strings_resolve_to_their_attrs() {
    let tree = machine();
    type Attr = (u32, u64, u64);
    let cases: [(&str, &[Attr]); 14] = [
        ("Instructions", &[(0, 10 << 32 | 1, 0), (0, 4 << 32 | 1, 0)]),
        ("hw-stalled-cycles-frontend", &[(0, 10 << 32 | 7, 0), (0, 4 << 32 | 7, 0)]),
        ("cpu_core/LLC-store-misses/", &[(3, 4 << 32 | 0x10102, 0)]),
        ("r1a8", &[(10, 0x1a8, 0), (4, 0x1a8, 0)]),
        ("raw-l1-dcache-refill,RAW-L1D-CACHE-REFILL", &[(10, 3, 0), (4, 3, 0), (10, 3, 0), (4, 3, 0)]),
        ("cpu_core/event=0x1c2,edge/:u", &[(4, 1 << 32 | 0x400c2, 0)]),
        ("cpu_core/mem-loads,ldlat=64,umask=2/", &[(4, 0x2cd, 64)]),
        ("cpu_core/INST.ANY/", &[(4, 192, 0)]),
        ("imc/reads/", &[(20, 4, 0), (21, 4, 0)]),
        ("heat/chip=5/", &[(30, 3, 5)]),
        ("sched:*,*:entry", &[(2, 361, 0), (2, 362, 0), (2, 7, 0)]),
        ("mem:0x1000/8:w", &[(5, 0, 0x1000)]),
        ("2:361", &[(2, 361, 0)]),
        ("memory-loads", &[(10, 0x5d0, 30), (4, 0x8203, 0), (4, 0x1cd, 30)]),
    ];
    for (text, expected) in cases {
        assert_eq!(parts(tree.host(), text), expected, "{text}");
    }
}

#[test]
fn one_name_is_one_event_with_its_scale_unit_and_name() {
    let events = resolve(
        machine().host(),
        "{cycles:k,reads}:uD,power/energy-pkg/,sched:*_w*/period=2/u,cs/name='a b'/",
    )
    .unwrap();
    let names: Vec<_> = events.iter().map(|event| (event.name.as_str(), event.leader)).collect();
    assert_eq!(
        names,
        [
            ("cycles:ukD", 0),
            ("reads:u", 0),
            ("power/energy-pkg/", 2),
            ("sched:sched_wakeup/period=2/u", 3),
            ("a b", 4)
        ]
    );
    assert_eq!((events[2].scale * 2f64.powi(32), events[2].unit.as_str()), (1.0, "Joules"));
}

#[test]
fn errors_point_and_say_what_to_do() {
    let tree = machine();
    tree.write("msr/events/smi event=banana\nmsr/format/broken config:9-2");
    for (text, reason, part, says) in [
        ("cs,cylces", PERFEV_REASON_UNKNOWN_EVENT, "cylces", "did you mean 'cycles'?"),
        ("cpu_core/evnt=1/", PERFEV_REASON_TERM, "evnt=1", "did you mean 'event'?"),
        ("cpu_core/event=0x1000/", PERFEV_REASON_TERM, "event=0x1000", "12 bits wide"),
        ("power/heat/", PERFEV_REASON_TERM, "power/heat/", "needs a value for chip"),
        ("msr/aperf/", PERFEV_REASON_ABSENT_EVENT, "aperf", "does not have"),
        ("msr/tcs/", PERFEV_REASON_UNKNOWN_EVENT, "tcs", "did you mean 'tsc'?"),
        ("msr/smi/", PERFEV_REASON_HOST_FILE, "msr/smi/", "msr/events/smi"),
        ("msr/broken=1/", PERFEV_REASON_HOST_FILE, "msr/broken=1/", "msr/format/broken"),
        ("cpu/event=1/", PERFEV_REASON_NO_PMU, "cpu", "cpu_atom and cpu_core"),
        ("kprobe:vfs_read", PERFEV_REASON_NO_PMU, "kprobe:vfs_read", "CONFIG_KPROBE_EVENTS"),
        ("cycles:user", PERFEV_REASON_SYNTAX, "s", "not a modifier"),
        ("iTLB-stores", PERFEV_REASON_UNKNOWN_EVENT, "iTLB-stores", "PERFEV_HOST_MOBILE_NAMES"),
        ("profile-0", PERFEV_REASON_RATE, "0", "zero"),
        ("tick-5weeks", PERFEV_REASON_RATE, "5weeks", "unknown suffix"),
        ("tick-999999999d", PERFEV_REASON_RATE, "999999999d", "overflows"),
        ("profile-5001", PERFEV_REASON_RATE, "5001", "under 200 us"),
        ("profile-199us", PERFEV_REASON_RATE, "199us", "under 200 us"),
    ] {
        let error = resolve(tree.host(), text).unwrap_err();
        assert!(
            error.reason == reason
                && &text[error.span.clone()] == part
                && format!("{} {}", error.message, error.hint).contains(says),
            "{text}: {error:?}"
        );
    }
    assert_eq!(
        resolve(tree.host(), "cs,".repeat(PERFEV_MAX_EVENTS as usize + 1).trim_end_matches(','))
            .unwrap_err()
            .reason,
        PERFEV_REASON_LIMIT
    );
}

#[test]
fn timers_have_a_fixed_period() {
    for (text, period) in [
        ("profile-997", 1_003_009),
        ("PROFILE-200USEC", 200_000),
        ("tick-5000hz", 200_000),
        ("tick-2m", 120_000_000_000),
        ("tick-1Day", 86_400_000_000_000),
    ] {
        assert_eq!(
            resolve(Host::default(), text).unwrap()[0].parts[0].attr.fixed_period(),
            Some(period),
            "{text}"
        );
    }
}

#[test]
fn the_mobile_tools_spellings_are_there_on_request_and_pmus_come_from_any_folder() {
    let tree = Tree::new("/mine/arm_spe_0/type 12\n/mine/arm_spe_0/format/jitter config:16");
    let host =
        Host { pmus: Some(tree.host().path("/mine")), flags: PERFEV_HOST_MOBILE_NAMES, ..Host::default() };
    assert_eq!(
        parts(host, "0x11,iTLB-stores,arm_spe_0/jitter=0/"),
        [(4, 0x11, 0), (3, 0x104, 0), (12, 0x7_0000_0007, 0)]
    );
}

#[test]
fn discovery_lists_names_that_resolve_and_their_parameters() {
    let tree = machine();
    let mut found = Events::new(tree.host());
    assert_eq!(
        ["tick-*", "power/*", "HEAT", "sched:*"].map(|glob| found.discover(glob).unwrap()),
        [6, 2, 1, 2]
    );
    assert_eq!((found.list[8].name.as_str(), found.list[8].params.as_str()), ("power/heat/", "chip"));
    found.discover("").unwrap();
    for event in found.list.iter().filter(|event| event.params.is_empty()) {
        let again = resolve(tree.host(), &event.name).unwrap();
        assert!(again.len() == 1 && again[0].parts[0].attr == event.parts[0].attr, "{}", event.name);
    }
}

#[test]
fn a_tracepoints_fields_are_parsed() {
    let format = "\tfield:char comm[16];\toffset:8;\tsize:16;\tsigned:0;\n\tfield:__data_loc char[] name;\toffset:24;\tsize:4;\tsigned:0;\n\
                  \tfield:const char * p;\toffset:32;\tsize:8;\tsigned:0;\n\tfield:long args[6];\toffset:40;\tsize:48;\tsigned:1;\nprint fmt: x";
    let fields = crate::host::parse_trace_fields(format);
    let found: Vec<_> =
        fields.iter().map(|field| (field.name.as_str(), field.offset, field.kind, field.flags)).collect();
    assert_eq!(
        found,
        [
            ("comm", 8, PERFEV_FIELD_STRING, 0),
            ("name", 24, PERFEV_FIELD_STRING, PERFEV_FIELD_DYNAMIC),
            ("p", 32, PERFEV_FIELD_UNSIGNED, 0),
            ("args", 40, PERFEV_FIELD_BYTES, 0)
        ]
    );
}

#[test]
fn any_string_resolves_or_fails_and_a_name_resolves_to_its_event_again() {
    const PIECES: &[&str] = &[
        "cycles",
        "cs",
        "cpu_core/",
        "cpu_*/",
        "reads",
        "imc/",
        "event=3",
        "mem-loads",
        "period=9",
        "/",
        "/",
        ",",
        ":",
        "u",
        "pp",
        "{",
        "}",
        "sched:",
        "*",
        "mem:8",
        "tick-1",
        "memory-ops",
        "r1",
        "..",
        "uprobe:/a:1",
        "L2-",
    ];
    let tree = machine();
    let config = ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() };
    proptest!(config, |(pieces in prop::collection::vec(prop::sample::select(PIECES), 1..6))| {
        let attrs = |event: &Event| event.parts.iter().map(|part| Attr { config1: if part.probe.is_some() { 0 } else { part.attr.config1 }, ..part.attr }).collect::<Vec<_>>();
        for event in resolve(tree.host(), &pieces.concat()).unwrap_or_default() {
            prop_assert!(resolve(tree.host(), &event.name).unwrap().iter().any(|again| attrs(again) == attrs(&event)), "{}", event.name);
        }
    });
}
