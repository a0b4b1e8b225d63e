//! The last step for every event: its modifiers, its name and its flags.

use super::errors::is_out_of_memory;
use super::memory_events;
use crate::event::{Class, Event};
use crate::spec::modifiers::Modifiers;
use crate::spec::parser;
use crate::spec::print::{Spelling, try_to_string};
use crate::spec::syntax::Item;
use perfev_core::abi::{PERFEV_EVENT_GROUP_SAMPLE, PERFEV_EVENT_MAX_PRECISION, PERFEV_EVENT_WEAK_GROUP};
use perfev_core::error::Result;
use perfev_core::uapi::flag;

/// Completes an event that `item` resolved to. `modifiers` are the item's and its group's together.
///
/// If the item meant several events, `event.name` comes in as an event string for this one alone.
pub fn finish(event: &mut Event, item: &Item<'_>, modifiers: Modifiers) -> Result<()> {
    let attr_flags = attr_flags(modifiers);
    for attr in event.attrs() {
        attr.flags |= attr_flags;
        attr.set_precise(modifiers.precision);
    }
    event.flags |= event_flags(modifiers);
    if matches!(event.class, Class::Memory { .. }) {
        memory_events::apply_modifiers(event, modifiers);
    }
    if event.parts.first().is_some_and(|part| part.attr.is_clock()) {
        event.unit = "ns".to_owned();
    }
    event.name = name(item, &event.name, modifiers)?;
    event.span = item.span.clone();
    event.derive_flags();
    Ok(())
}

fn flag_if(condition: bool, flag: u64) -> u64 {
    if condition { flag } else { 0 }
}

/// The attr's flags that the modifiers set.
fn attr_flags(modifiers: Modifiers) -> u64 {
    let has = |letter: char| modifiers.has(letter);
    let mut flags = flag_if(has('I'), flag::EXCLUDE_IDLE)
        | flag_if(has('D'), flag::PINNED)
        | flag_if(has('e'), flag::EXCLUSIVE);
    // Naming some modes excludes the others, and so does naming the guest or the host.
    if has('u') || has('k') || has('h') {
        flags |= flag_if(!has('u'), flag::EXCLUDE_USER)
            | flag_if(!has('k'), flag::EXCLUDE_KERNEL)
            | flag_if(!has('h'), flag::EXCLUDE_HV);
    }
    if has('G') || has('H') {
        flags |= flag_if(!has('G'), flag::EXCLUDE_GUEST) | flag_if(!has('H'), flag::EXCLUDE_HOST);
    }
    flags
}

/// The `PERFEV_EVENT_*` for the modifiers that the open acts on.
fn event_flags(modifiers: Modifiers) -> u64 {
    flag_if(modifiers.has('P'), PERFEV_EVENT_MAX_PRECISION)
        | flag_if(modifiers.has('W'), PERFEV_EVENT_WEAK_GROUP)
        | flag_if(modifiers.has('S'), PERFEV_EVENT_GROUP_SAMPLE)
}

/// The last `name=` term, or else an event string: the item, narrowed to `matched` if that is not empty.
fn name(item: &Item<'_>, matched: &str, modifiers: Modifiers) -> Result<String> {
    let terms = item.terms.as_deref();
    let name_term = terms.unwrap_or_default().iter().rfind(|term| term.key.text == "name");
    if let Some(given) = name_term.and_then(|term| term.value.as_ref()) {
        return Ok(given.text.to_owned());
    }
    let matched = parse_matched(matched)?;
    // `W` does not parse on an event alone.
    let mut spelling = Spelling { head: &item.head, terms, modifiers: modifiers.without('W') };
    if let Some(matched) = &matched {
        spelling.head = &matched.head;
        if let Some(terms) = &matched.terms
            && !terms.is_empty()
        {
            spelling.terms = Some(terms);
        }
    }
    try_to_string(spelling)
}

/// `None` if the text is empty, or if the machine's name for the event is not valid in an event string.
fn parse_matched(text: &str) -> Result<Option<Item<'_>>> {
    if text.is_empty() {
        return Ok(None);
    }
    match parser::parse(text) {
        Ok(mut groups) => Ok(groups.pop().and_then(|mut group| group.members.pop())),
        Err(error) if is_out_of_memory(&error) => Err(error),
        Err(_) => Ok(None),
    }
}
