//! Arm's common events that a core does not implement.
//!
//! `armpmu_map_raw_event` takes any number, and a core without the event then counts 0. Only sysfs tells: each PMU
//! lists the common events that its cores have.

use perfev_core::abi::{PERFEV_EVENT_SOME_CORES, PERFEV_EVENT_SOME_CPUS, PERFEV_REASON_ABSENT_EVENT};
use perfev_core::error::{Error, quote};
use perfev_events::host::{CpuSet, Host, PmuKind};
use perfev_events::{Event, Part};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// The numbers for which a core says whether it has them, in PMCEID0 and PMCEID1.
const COMMON: [RangeInclusive<u64>; 2] = [0x1..=0x3f, 0x4000..=0x403f];
/// Every kernel has names for these. Another may be missing from a list only because the kernel has no name for it.
const ALWAYS_NAMED: RangeInclusive<u64> = 0x1..=0x1d;

/// The architecture demands these of every core: L1D refills and accesses, instructions, cycles, and branches.
const REQUIRED: [u64; 6] = [0x3, 0x4, 0x8, 0x10, 0x11, 0x12];

/// The common event that a part asks for by its number, if it does.
fn common_number(part: &Part) -> Option<u64> {
    let is_pmuv3 = part.pmu.starts_with("armv8") || part.pmu.starts_with("armv9") || part.needs_cpu;
    let number = part.attr.config & 0xffff;
    let is_common = COMMON.iter().any(|range| range.contains(&number)) && !REQUIRED.contains(&number);
    (part.kind == PmuKind::Core && is_pmuv3 && !part.attr.is_generic_hardware() && is_common)
        .then_some(number)
}

/// Takes each event off the core types that lack it. One that all lack gets an error.
pub fn leave_out_unimplemented(events: &mut [Event], host: &Host) {
    // Each PMU's list, by its name. Empty if it cannot be read.
    let mut lists: BTreeMap<String, Vec<u64>> = BTreeMap::new();
    for event in events {
        let Some(number) = event.parts.iter().find_map(common_number) else { continue };
        if event.parts.iter().any(|part| part.needs_cpu) {
            if host.has_arm_cores() {
                let note =
                    "sysfs is hidden, so nothing tells whether each core has it: one that lacks it counts 0";
                event.flags |= PERFEV_EVENT_SOME_CPUS;
                event.compromise(PERFEV_EVENT_SOME_CORES, note);
            }
            continue;
        }
        for part in &event.parts {
            lists
                .entry(part.pmu.clone())
                .or_insert_with(|| listed_numbers(host, &part.pmu).unwrap_or_default());
        }
        let is_named = ALWAYS_NAMED.contains(&number) || lists.values().any(|list| list.contains(&number));
        let lacks_it =
            |part: &Part| is_named && !lists[&part.pmu].is_empty() && !lists[&part.pmu].contains(&number);
        if event.parts.iter().all(lacks_it) {
            let message =
                format!("cannot open {}: its cores do not implement event {number:#x}", quote(&event.name));
            let error = Error::new(PERFEV_REASON_ABSENT_EVENT, libc::ENOENT, message).at(&event.span);
            event.error = Some(error.with_hint("`perfev list` marks the events that open here"));
            continue;
        }
        let mut lacking = Vec::new();
        for part in event.parts.iter_mut().filter(|part| lacks_it(part)) {
            lacking.extend(part.cpus.replace(CpuSet::default()).map(|cpus| cpus.to_string()));
        }
        if !lacking.is_empty() {
            let note = format!("CPU {} does not have it, so it is not counted there", lacking.join(","));
            event.flags |= PERFEV_EVENT_SOME_CPUS;
            event.compromise(PERFEV_EVENT_SOME_CORES, &note);
        }
    }
}

fn listed_numbers(host: &Host, pmu: &str) -> Option<Vec<u64>> {
    host.pmu(pmu).ok()??.event_numbers().ok()
}
