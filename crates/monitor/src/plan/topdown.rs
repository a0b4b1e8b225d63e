//! Intel's top-down metrics, which `intel_pmu_hw_config` takes only in a group that the `slots` event leads.

use perfev_core::error::Result;
use perfev_core::uapi::flag;
use perfev_events::host::Host;
use perfev_events::{Class, Event, Part};

fn is_metric(part: &Part, host: &Host) -> Result<bool> {
    if !part.is_top_down_metric() {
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
        if !group.flat_map(|member| &member.parts).any(|part| part.is_slots() && part.pmu == metric.pmu) {
            let mut slots = Part { auxiliary: true, ..metric.clone() };
            slots.attr.config = Part::SLOTS;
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
        let is_top_down =
            has_metric || event.class != Class::RawAttr && event.parts.iter().any(Part::is_slots);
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
