//! `SYSTEM:NAME`, where either may be a glob.

use super::errors::{is_out_of_memory, unknown};
use super::names;
use crate::event::{Class, Event};
use crate::host::machine::Host;
use crate::host::pmu::PmuKind;
use crate::host::tracefs;
use crate::list::EVENT_LIST;
use crate::part::Part;
use crate::spec::glob::{is_glob, matches_glob};
use crate::spec::modifiers::Modifiers;
use crate::spec::suggest::did_you_mean;
use crate::spec::syntax::{Word, syntax_error};
use perfev_core::error::{Error, Result, quote};
use perfev_core::memory;
use perfev_core::uapi::{Attr, TYPE_TRACEPOINT};

/// The tracepoints that match, of which there is at least one.
pub fn resolve(host: &Host, system: &Word<'_>, name: &Word<'_>) -> Result<Vec<Event>> {
    // After a hardware or software event, the second word can only have been meant as modifiers. Caches are
    // not treated so, because the kernel might call a subsystem "node" or "branch".
    if names::listed(system.text).is_some() {
        Modifiers::parse(name, false)?;
        return Err(syntax_error(&name.span, "something follows the modifiers")
            .with_hint("modifiers come last, and all together: cycles/period=1000/uk"));
    }
    find(host, system, name).map_err(|error| {
        // No subsystem of the kernel's is in capitals, and libpfm4 writes EVENT:UMASK so.
        let is_in_capitals = |word: &Word<'_>| {
            word.text.contains(char::is_uppercase) && !word.text.contains(char::is_lowercase)
        };
        if is_in_capitals(system) && is_in_capitals(name) && !is_out_of_memory(&error) {
            return error.with_hint(
                "this looks like a vendor's event name, which needs libpfm4 and perfev_events_add_attr",
            );
        }
        error
    })
}

fn find(host: &Host, system: &Word<'_>, name: &Word<'_>) -> Result<Vec<Event>> {
    if is_glob(system.text) || is_glob(name.text) {
        let events = all_matching(host, system.text, name.text)?;
        if !events.is_empty() {
            return Ok(events);
        }
    } else if let Some(event) = exact(host, system.text, name.text)? {
        return Ok(vec![event]);
    }
    Err(not_found(host, system, name)?)
}

/// The tracepoint with exactly this name.
pub fn exact(host: &Host, system: &str, name: &str) -> Result<Option<Event>> {
    let Some(id) = tracefs::tracepoint_id(host, system, name)? else { return Ok(None) };
    let class = Class::Tracepoint { system: system.to_owned(), name: name.to_owned(), format: None };
    let part = Part::new("tracepoint", PmuKind::Software, Attr::new(TYPE_TRACEPOINT, id));
    Ok(Some(Event { description: "Tracepoint".into(), class, ..Event::of(vec![part]) }))
}

fn all_matching(host: &Host, system_pattern: &str, name_pattern: &str) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for system in expand(system_pattern, || tracefs::systems(host))? {
        for name in expand(name_pattern, || tracefs::tracepoints(host, &system))? {
            if let Some(mut event) = exact(host, &system, &name)? {
                // `finish` parses this. The slashes keep a name such as `u` from reading as modifiers.
                event.name = format!("{system}:{name}//");
                memory::push(&mut events, event, EVENT_LIST)?;
            }
        }
    }
    Ok(events)
}

/// The listed names that a glob matches. A plain name stands for itself, and needs no listing.
fn expand(pattern: &str, list: impl FnOnce() -> Result<Vec<String>>) -> Result<Vec<String>> {
    if !is_glob(pattern) {
        return Ok(vec![pattern.to_owned()]);
    }
    let mut names = list()?;
    names.retain(|name| matches_glob(pattern, name));
    Ok(names)
}

/// The error that says which of the two words is wrong. It fails if tracefs cannot be listed.
fn not_found(host: &Host, system: &Word<'_>, name: &Word<'_>) -> Result<Error> {
    let systems = tracefs::systems(host)?;
    if !systems.iter().any(|known| matches_glob(system.text, known)) {
        let hint = did_you_mean(system.text, &systems, "`perfev list '*:*'` shows the tracepoints");
        return Ok(unknown("tracepoint subsystem", system, hint));
    }
    let otherwise = format!("`perfev list '{}:*'` shows those that there are", system.text);
    let hint = did_you_mean(name.text, &tracefs::tracepoints(host, system.text)?, &otherwise);
    Ok(unknown(&format!("tracepoint in {}", quote(system.text)), name, hint))
}
