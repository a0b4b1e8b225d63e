//! Events as the writers of records.

use crate::record::{Evsel, IdIndex};
use perfev_core::abi::PERFEV_EVENT_NOT_OPENED;
use perfev_core::uapi::{BRANCH_COUNTERS, flag};
use perfev_events::{Event, Part};

/// More events than any PMU has counters for.
const MAX_COUNTED_GROUP: usize = 64;

fn origin_of(events: &[Event], event: usize, part: usize) -> Evsel {
    let Part { mut attr, filter, .. } = events[event].parts[part];
    if attr.branch_sample_type != 0 {
        // If one member of a group asks for counters with its branches, all get them.
        let leader = events[event].leader;
        let group = events[leader..].iter().take(MAX_COUNTED_GROUP).filter(|other| other.leader == leader);
        let asked =
            group.flat_map(|member| &member.parts).fold(0, |all, part| all | part.attr.branch_sample_type);
        attr.branch_sample_type |= asked & BRANCH_COUNTERS;
    }
    Evsel { filter, ..Evsel::new(event, part, &attr) }
}

/// In a file, every part is taken to sample: a tool may have added samples to any.
pub fn id_index_of(events: &[Event], is_file: bool) -> IdIndex {
    let (mut id_index, mut sharers) = (IdIndex::default(), Vec::new());
    for (index, event) in events.iter().enumerate().filter(|(_, event)| !event.has(PERFEV_EVENT_NOT_OPENED)) {
        for (number, part) in
            event.parts.iter().enumerate().filter(|(_, part)| is_file || part.attr.has(flag::SAMPLE_ID_ALL))
        {
            let evsel = origin_of(events, index, number);
            let added = id_index.add(Evsel { samples: evsel.samples || is_file, ..evsel }, &part.ids);
            sharers.extend(part.attr.shares_its_samples().then_some(added));
        }
    }
    id_index.unknown_id_evsel = sharers.pop().filter(|_| sharers.is_empty());
    id_index
}
