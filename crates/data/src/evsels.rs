//! From a list of events to its evsels: one for each part that writes records.

use crate::record::id_index::{Evsel, IdIndex};
use perfev_core::abi::PERFEV_EVENT_NOT_OPENED;
use perfev_core::uapi::{BRANCH_COUNTERS, flag};
use perfev_events::host::PmuKind;
use perfev_events::{Event, Part};

/// How far a group is searched for branch counters. No PMU has counters for this many events.
const MAX_COUNTED_GROUP: usize = 64;

/// The evsel of one part of one event. In a file every evsel samples, as a tool may have added samples to any.
pub(crate) fn evsel_of(events: &[Event], event: usize, part: usize, is_file: bool) -> Evsel {
    let Part { mut attr, filter, kind, .. } = events[event].parts[part];
    if attr.branch_sample_type != 0 && group_has_branch_counters(events, events[event].leader) {
        attr.branch_sample_type |= BRANCH_COUNTERS;
    }
    let mut evsel = Evsel::new(event, part, &attr);
    evsel.filter = filter;
    evsel.needs_counter = kind == PmuKind::Core;
    evsel.samples |= is_file;
    evsel
}

/// If one member of a group asks for counters with its branches, the kernel gives them to all.
fn group_has_branch_counters(events: &[Event], leader: usize) -> bool {
    let members = events[leader..].iter().take(MAX_COUNTED_GROUP).filter(|event| event.leader == leader);
    members.flat_map(|member| &member.parts).any(|part| part.attr.branch_sample_type & BRANCH_COUNTERS != 0)
}

/// Indexes the evsels of the events that were opened. `is_file` says that they are a recording's.
pub fn id_index_of(events: &[Event], is_file: bool) -> IdIndex {
    let mut id_index = IdIndex::default();
    add_evsels(&mut id_index, events, is_file);
    id_index
}

/// As [`id_index_of`], into an index whose memory the caller may have reserved.
pub(crate) fn add_evsels(id_index: &mut IdIndex, events: &[Event], is_file: bool) {
    for (event_index, event) in events.iter().enumerate() {
        if event.has(PERFEV_EVENT_NOT_OPENED) {
            continue;
        }
        for (part_index, part) in event.parts.iter().enumerate() {
            // An adopted attr may write records without `sample_id_all`.
            if is_file || part.attr.rate != 0 || part.attr.has(flag::SAMPLE_ID_ALL | flag::SIDE_BAND) {
                id_index.add(evsel_of(events, event_index, part_index, is_file), &part.ids);
            }
        }
    }
}
