//! Resolving a group: its members' events, their leader, and the modifiers that they share.

use super::finish::finish;
use super::resolver::Resolver;
use super::{items, memory_events};
use crate::event::{Class, Event};
use crate::list::{EVENT_LIST, check_count};
use crate::spec::syntax::{Group, Item};
use perfev_core::abi::{
    PERFEV_REASON_ABSENT_EVENT, PERFEV_REASON_NO_PMU, PERFEV_REASON_NO_TRACEFS,
    PERFEV_REASON_TRACEFS_PERMISSION,
};
use perfev_core::error::{Error, Result};
use perfev_core::memory;

/// Appends a group's events to `added`, whose first element will have the index `first` in the list.
///
/// For `keep_absent`, see [`crate::Events::add`].
pub fn append(
    resolver: &mut Resolver<'_>,
    group: &Group<'_>,
    keep_absent: bool,
    first: usize,
    added: &mut Vec<Event>,
) -> Result<()> {
    let leader = first + added.len();
    for item in &group.members {
        let locate = |error: Error, index: usize| error.at(&item.span).event(index);
        let events = match items::resolve(resolver, item).map_err(|error| locate(error, first + added.len()))
        {
            Ok(events) => events,
            Err(error) if keep_absent && is_absence(&error) => vec![absent_event(item, error)],
            Err(error) => return Err(error),
        };
        for mut event in events {
            let index = first + added.len();
            check_count(index + 1).map_err(|error| error.at(&item.span))?;
            event.leader = if group.braced { leader } else { index };
            let mut shared = group.modifiers;
            if event.leader != index {
                // The kernel pins, or makes exclusive, only a whole group, and through its leader.
                shared = shared.without('D').without('e');
            }
            let modifiers = item.modifiers.with(shared).map_err(|error| locate(error, index))?;
            finish(&mut event, item, modifiers)?;
            memory::push(added, event, EVENT_LIST)?;
        }
    }
    Ok(())
}

/// Whether the name may be right, and only this machine or this user lacks something.
fn is_absence(error: &Error) -> bool {
    matches!(
        error.reason,
        PERFEV_REASON_ABSENT_EVENT
            | PERFEV_REASON_NO_PMU
            | PERFEV_REASON_NO_TRACEFS
            | PERFEV_REASON_TRACEFS_PERMISSION
    )
}

/// An event without parts, which holds the error.
fn absent_event(item: &Item<'_>, error: Error) -> Event {
    let is_memory = memory_events::is_memory_item(item);
    let class = if is_memory { Class::Memory { default_rate: true } } else { Class::Plain };
    Event { error: Some(error), class, ..Event::of(Vec::new()) }
}
