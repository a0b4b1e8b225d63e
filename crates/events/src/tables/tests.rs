//! Tests of vendors' names, with small made-up tables in each layout.

use crate::host::Host;
use crate::host::tree::{HYBRID, Sysfs, Tree};
use crate::list::Events;
use perfev_core::abi::*;
use perfev_core::error::Error;
use perfev_sys::fake::WithoutFileRights;

const INTEL: Option<&str> = Some("GenuineIntel-6-9A-3");
const IN_PERFS_LAYOUT: &str = r#"
    cpu_core/format/cmask config:24-31
    /tables/x86/mapfile.csv GenuineIntel-6-(97|9A),v1,lake,core
    /tables/x86/lake/uncore.json [{"EventName": "UNC_M.READS", "EventCode": "5", "Unit": "iMC", "ScaleUnit": "64Bytes"}]
    /tables/x86/lake/core.json [{"EventName": "LOAD.MISS", "EventCode": "0xd1,0xd2", "UMask": "0x20", "Unit": "cpu_core", "SampleAfterValue": "7", "BriefDescription": "Far away"}, {"EventName": "LOAD.HIT", "EventCode": "0xd1", "UMask": "1", "Unit": "cpu_core"}, {"EventName": "LOAD.MISS", "EventCode": 52, "Unit": "cpu_atom"}, {"EventName": "SLOW", "EventCode": "0xcd", "MSRIndex": "0x3F6", "MSRValue": "0x80", "Unit": "cpu_core"}, {"EventName": "REMOTE", "EventCode": "0x2a", "MSRIndex": "0x1a6", "MSRValue": "1", "Unit": "cpu_core"}, {"EventName": "BROKEN", "EventCode": "zz", "Unit": "cpu_core"}, {"EventName": "INST_RETIRED.ANY_P", "UMask": "1", "Unit": "cpu_core"}]"#;

const PHONE: &str = "
    /sys/devices/system/cpu/online 0-1
    /sys/devices/system/cpu/cpu0/regs/identification/midr_el1 0x00000000411fd461
    /sys/devices/system/cpu/cpu1/regs/identification/midr_el1 0x00000000410fd480
    armv9_little/type 8
    armv9_little/cpus 0
    armv9_little/format/event config:0-15
    armv9_big/type 9
    armv9_big/cpus 1
    armv9_big/format/event config:0-15";

/// Each part's type, config and config1.
fn parts(host: Host, text: &str) -> Vec<(u32, u64, u64)> {
    let mut events = Events::new(host);
    events.add(text, false).unwrap();
    let parts = events.list.iter().flat_map(|event| &event.parts);
    parts
        .inspect(|part| assert_eq!(part.attr.rate, 0))
        .map(|part| (part.attr.kind, part.attr.config, part.attr.config1))
        .collect()
}

fn refusal(host: Host, text: &str) -> Error {
    Events::new(host).add(text, false).unwrap_err()
}

#[test]
fn a_name_resolves_in_any_case_and_any_place() {
    let tree = Tree::new(&[HYBRID, IN_PERFS_LAYOUT].concat());
    let parts = |text| parts(tree.host_with_tables(INTEL), text);
    assert_eq!(parts("Load.Miss:u"), [(10, 0x34, 0), (4, 0x20d1, 0)]);
    assert_eq!(parts("{cpu_core/load.miss,cmask=2/k,slow/ldlat=4/}"), [(4, 0x20020d1, 0), (4, 0xcd, 4)]);
    assert_eq!(parts("slow,inst_retired.any_p"), [(4, 0xcd, 0x80), (4, 0xc0, 0)]);
    assert_eq!(parts("unc_m.reads,uncore_imc_1/UNC_M.READS/"), [(20, 5, 0), (21, 5, 0), (21, 5, 0)]);

    let mut events = Events::new(tree.host_with_tables(INTEL));
    assert_eq!((events.discover("unc_*").unwrap(), events.discover("*far AWAY*").unwrap()), (1, 1));
    assert_eq!(
        (events.list[0].scale, &*events.list[0].unit, &*events.list[1].name),
        (64.0, "Bytes", "load.miss")
    );
}

#[test]
fn libpfm4s_spellings_need_their_flag() {
    let tree = Tree::new(&[HYBRID, IN_PERFS_LAYOUT].concat());
    let host = Host { flags: PERFEV_HOST_PFM_NAMES, ..tree.host_with_tables(INTEL) };
    assert_eq!(parts(host.clone(), "INST_RETIRED:ANY_P,adl_glc::inst_retired:any_p:u"), [(4, 0xc0, 0); 2]);
    assert_eq!(parts(host, "LOAD:HIT:MISS:c=1:e=1:k=0,load:hit"), [(4, 0x10421d1, 0), (4, 0x1d1, 0)]);
    assert_eq!(refusal(tree.host_with_tables(INTEL), "INST_RETIRED:ANY_P").reason, PERFEV_REASON_NO_TRACEFS);
}

#[test]
fn each_failure_names_its_cause() {
    let tree = Tree::new(&[HYBRID, IN_PERFS_LAYOUT].concat());
    let says = |host: Host, text, reason, part: &str| {
        let error = refusal(host, text);
        assert!(error.reason == reason && error.to_string().contains(part), "{error}");
    };
    let host = || tree.host_with_tables(INTEL);
    says(host(), "load.mis", PERFEV_REASON_UNKNOWN_EVENT, "did you mean 'load.miss'?");
    says(host(), "remote", PERFEV_REASON_ABSENT_EVENT, "needs the field 'offcore_rsp'");
    says(
        host(),
        "broken",
        PERFEV_REASON_HOST_FILE,
        "core.json' is malformed at the event 'broken': EventCode is 'zz'",
    );
    says(
        tree.host_with_tables(Some("GenuineIntel-6-9AB")),
        "load.miss",
        PERFEV_REASON_UNKNOWN_EVENT,
        "no table for the CPU",
    );
    tree.write("/tables/x86/lake/core.json [{\"EventName\": [1]}]");
    says(host(), "load.miss", PERFEV_REASON_HOST_FILE, "core.json' is malformed at line 1, column");
    tree.write("/tables/x86/mapfile.csv Genuine(,v1,lake,core");
    says(host(), "load.miss", PERFEV_REASON_HOST_FILE, "mapfile.csv' is malformed at line 1");
    // No table is read for the names that 1.0 had.
    assert_eq!(parts(host(), "cycles,inst.any,cpu_core/event=1,edge/").len(), 4);
}

#[test]
fn intels_own_layout_gives_the_same_attrs_as_saved_on_windows() {
    let tree = Tree::new(HYBRID);
    tree.write(
        r#"/tables/A/events/big.json {"Header": {}, "Events": [{"EventName": "LOAD.MISS", "EventCode": "0xD1", "UMask": "0x20,0x21", "MSRIndex": "0x00", "Errata": null}]}
           /tables/A/events/small.json {"Events": [{"EventName": "LOAD.MISS", "EventCode": "0x34", "UMask": "0x00"}]}
           /tables/A/events/uncore.json {"Events": [{"EventName": "UNC.TICKS", "EventCode": "0", "Unit": "iMC", "Counter": "FIXED", "Filter": "na"}]}"#,
    );
    let mapfile = "\u{feff}Family-model,Version,Filename,EventType\r\n\r\n\
                   GenuineIntel-6-9A,V1,/A/events/small.json,hybridcore,0x20,0x1,Atom\r\n\
                   genuineintel-6-9a, V1, /A/events/big.json, hybridcore,0x40,0x1,Core\r\n\
                   GenuineIntel-6-9A,V1,/A/events/uncore.json,uncore,,,\r\n";
    std::fs::write(tree.host().path("/tables/mapfile.csv"), mapfile).unwrap();
    let expected = [(10, 0x34, 0), (4, 0x20d1, 0), (20, 0xff, 0), (21, 0xff, 0)];
    assert_eq!(parts(tree.host_with_tables(INTEL), "load.miss,unc.ticks"), expected);
}

#[test]
fn each_cluster_takes_its_own_table_even_where_sysfs_is_hidden() {
    let tree = Tree::new(PHONE);
    assert_eq!(
        parts(tree.host(), "L2D_CACHE_REFILL_RD,armv9_big/stall_slot/"),
        [(9, 0x52, 0), (8, 0x52, 0), (9, 0x3f, 0)]
    );
    tree.write(
        r#"/tables/pmu/little.json {"cpuid": "0x41d46", "events": [{"name": "OWN", "code": 225}, {"name": "BOTH", "code": 192}, {"name": "SIGNAL"}]}
           /tables/pmu/big.json {"cpuid": "0x41d48", "events": [{"name": "BOTH", "code": 193}]}"#,
    );
    assert_eq!(parts(tree.host_with_tables(None), "own,both"), [(8, 225, 0), (9, 193, 0), (8, 192, 0)]);

    let core = |cpu, part| {
        format!(
            "processor\t: {cpu}\nCPU implementer\t: 0x41\nCPU variant\t: 0x1\nCPU part\t: {part}\nCPU revision\t: 1\n\n"
        )
    };
    tree.write("/proc/cpuinfo x");
    std::fs::write(tree.host().path("/proc/cpuinfo"), core(0, "0xd46") + &core(1, "0xd48")).unwrap();
    tree.restrict(Sysfs::Hidden);
    let _as_a_user = WithoutFileRights::begin();
    let mut events = Events::new(tree.host_with_tables(None));
    events.add("l1d_cache_rd,own", false).unwrap();
    let [everywhere, own] = [0, 1].map(|index| &events.list[index].parts[0]);
    assert!(everywhere.needs_cpu && everywhere.attr.config == 0x40 && everywhere.cpus.is_none());
    assert!(
        own.attr.config == 225
            && own.cpus.as_ref().unwrap().as_slice() == [0]
            && events.list[1].has(PERFEV_EVENT_SOME_CORES)
    );
}

#[test]
fn a_risc_v_core_is_known_by_three_numbers() {
    let tree = Tree::new(
        r#"cpu/type 4
           cpu/format/event config:0-47
           /tables/riscv/mapfile.csv 0x489-0x8000000000000007-0x[[:xdigit:]]+,v1,maker/core,core
           /tables/riscv/firmware.json [{"EventName": "FW_TIMER", "ConfigCode": "0x8000000000000005"}]
           /tables/riscv/maker/core/all.json [{"ArchStdEvent": "FW_TIMER"}, {"EventName": "LOADS", "EventCode": "0x200"}]
           /proc/cpuinfo x"#,
    );
    std::fs::write(
        tree.host().path("/proc/cpuinfo"),
        "mvendorid\t: 0x489\nmarchid\t\t: 0x8000000000000007\nmimpid\t\t: 0x42\n",
    )
    .unwrap();
    assert_eq!(parts(tree.host_with_tables(None), "fw_timer,loads"), [(4, 1 << 63 | 5, 0), (4, 0x200, 0)]);
}
