//! Events as the writers of records.

use super::*;
use crate::record::{Catalog, Origin};

/// More events than any PMU has counters for.
const MAX_COUNTED_GROUP: usize = 64;

fn origin_of(events: &[Event], event: usize, part: usize) -> Origin {
    let Part { mut attr, filter, .. } = events[event].parts[part];
    if attr.branch_sample_type != 0 {
        // If one member of a group asks for counters with its branches, all get them.
        let leader = events[event].leader;
        let group = events[leader..].iter().take(MAX_COUNTED_GROUP).filter(|other| other.leader == leader);
        let asked =
            group.flat_map(|member| &member.parts).fold(0, |all, part| all | part.attr.branch_sample_type);
        attr.branch_sample_type |= asked & BRANCH_COUNTERS;
    }
    Origin { filter, ..Origin::new(event, part, &attr) }
}

/// In a file, every part is taken to sample: a tool may have added samples to any.
pub fn catalog_of(events: &[Event], is_file: bool) -> Catalog {
    let (mut catalog, mut sharers) = (Catalog::default(), Vec::new());
    for (index, event) in events.iter().enumerate().filter(|(_, event)| !event.has(PERFEV_EVENT_NOT_OPENED)) {
        for (number, part) in
            event.parts.iter().enumerate().filter(|(_, part)| is_file || part.attr.has(flag::SAMPLE_ID_ALL))
        {
            let origin = origin_of(events, index, number);
            let added = catalog.add(Origin { samples: origin.samples || is_file, ..origin }, &part.ids);
            sharers.extend(part.attr.shares_its_samples().then_some(added));
        }
    }
    catalog.heir = sharers.pop().filter(|_| sharers.is_empty());
    catalog
}
