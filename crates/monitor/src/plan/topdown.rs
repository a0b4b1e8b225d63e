//! Intel's top-down metrics, which `intel_pmu_hw_config` takes only in a group that the `slots` event leads.

use perfev_core::error::Result;
use perfev_core::uapi::flag;
use perfev_events::host::{Host, PmuKind};
use perfev_events::{Class, Event, Part};

const SLOTS: u64 = 0x400;
/// The metrics have event 0, and the umasks 0x80 to 0x87.
const FIRST_METRIC: u64 = 0x8000;
const METRIC_MASK: u64 = 0xf8ff;

fn has_own_numbers(part: &Part) -> bool {
    part.kind == PmuKind::Core && part.pmu.starts_with("cpu") && !part.attr.is_generic_hardware()
}

/// Whether the part is the one that must lead its kernel group.
pub fn is_slots(part: &Part) -> bool {
    has_own_numbers(part) && part.attr.config == SLOTS
}

/// On a PMU without `slots`, as on E-cores, these numbers are ordinary events.
fn is_metric(part: &Part, host: &Host) -> Result<bool> {
    if !has_own_numbers(part) || part.attr.config & METRIC_MASK != FIRST_METRIC {
        return Ok(false);
    }
    let Some(pmu) = host.pmu(&part.pmu)? else { return Ok(false) };
    pmu.has_alias("slots")
}

/// Puts ungrouped metrics into one group, as perf does, and gives each group with metrics a `slots` event.
pub fn regroup(events: &mut [Event], host: &Host) -> Result<()> {
    // Each metric's event and part.
    let mut metrics: Vec<(usize, usize)> = Vec::new();
    for (index, event) in events.iter().enumerate().filter(|(_, event)| event.class != Class::RawAttr) {
        for (number, part) in event.parts.iter().enumerate() {
            if is_metric(part, host)? {
                metrics.push((index, number));
            }
        }
    }
    if metrics.is_empty() {
        return Ok(());
    }
    join_ungrouped(events, &metrics);
    for (index, number) in metrics {
        let metric = &events[index].parts[number];
        let group = events.iter().filter(|other| other.leader == events[index].leader);
        if !group.flat_map(|member| &member.parts).any(|part| is_slots(part) && part.pmu == metric.pmu) {
            let mut slots = Part { auxiliary: true, ..metric.clone() };
            slots.attr.config = SLOTS;
            events[index].parts.push(slots);
        }
    }
    Ok(())
}

/// There is one slots counter, so separate groups would take turns on it. Only events in the same modes are joined.
fn join_ungrouped(events: &mut [Event], metrics: &[(usize, usize)]) {
    let mut is_grouped = vec![false; events.len()];
    for (index, event) in events.iter().enumerate().filter(|(index, event)| event.leader != *index) {
        is_grouped[index] = true;
        is_grouped[event.leader] = true;
    }
    // For each set of modes, the event that leads.
    let mut leaders: Vec<(u64, usize)> = Vec::new();
    for (index, event) in events.iter_mut().enumerate() {
        let has_metric = metrics.binary_search_by_key(&index, |&(event, _)| event).is_ok();
        let is_top_down = has_metric || event.class != Class::RawAttr && event.parts.iter().any(is_slots);
        if is_grouped[index] || !is_top_down || event.parts[0].attr.has(flag::PINNED | flag::EXCLUSIVE) {
            continue;
        }
        let modes = event.parts[0].attr.flags & flag::EXCLUDE_ANY;
        match leaders.iter().find(|(other_modes, _)| *other_modes == modes) {
            Some(&(_, leader)) => event.leader = leader,
            None => leaders.push((modes, index)),
        }
    }
}
