//! Telling which kind of name an item has.

use super::resolver::Resolver;
use super::terms::apply_common;
use super::{generic, memory_events, pmus, probes, timers, tracepoints, uprobes};
use crate::event::Event;
use crate::spec::syntax::{Head, Item, Term, Word};
use perfev_core::error::Result;
use perfev_core::uapi::Attr;

/// The events that an item means, with its terms applied but not yet its modifiers. A glob may mean several.
pub fn resolve(resolver: &mut Resolver<'_>, item: &Item<'_>) -> Result<Vec<Event>> {
    let terms = item.terms.as_deref().unwrap_or_default();
    match &item.head {
        Head::Name(name) => match built_in(resolver, name, terms)? {
            Some(event) => Ok(vec![event]),
            None => pmus::resolve(resolver, name, item.terms.as_deref()),
        },
        Head::Tracepoint { system, name } => {
            match tracepoints::resolve(resolver.host, system, name) {
                // libpfm4's names may be in lower case too.
                Err(error) if resolver.takes_pfm_names() => {
                    let name =
                        Word { text: &format!("{}:{}", system.text, name.text), span: item.span.clone() };
                    pmus::resolve(resolver, &name, item.terms.as_deref()).map_err(|_| error)
                }
                events => with_common_terms(events?, terms),
            }
        }
        Head::Numeric { kind, config } => {
            let parts = generic::parts_for_attr(resolver, Attr::new(*kind, *config))?;
            with_common_terms(vec![Event::of(parts)], terms)
        }
        Head::Breakpoint(breakpoint) => with_common_terms(vec![probes::breakpoint(breakpoint)], terms),
        Head::Probe(probe) => Ok(vec![probes::probe(resolver, probe, terms)?]),
        Head::NamedProbe(probe) => Ok(vec![uprobes::resolve(resolver, probe, terms)?]),
    }
}

fn with_common_terms(mut events: Vec<Event>, terms: &[Term<'_>]) -> Result<Vec<Event>> {
    for event in &mut events {
        apply_common(event, terms)?;
    }
    Ok(events)
}

/// The event for a name that means the same on every machine; `None` if sysfs must be asked.
fn built_in(resolver: &mut Resolver<'_>, name: &Word<'_>, terms: &[Term<'_>]) -> Result<Option<Event>> {
    let mut event = if let Some(event) = generic::resolve(resolver, name)? {
        event
    } else if let Some(event) = timers::resolve(name)? {
        event
    } else {
        return memory_events::resolve(resolver, name.text, terms);
    };
    apply_common(&mut event, terms)?;
    Ok(Some(event))
}
