//! Listing the events that a machine has, as `perf list` does.

use super::errors::is_out_of_memory;
use super::finish::finish;
use super::resolver::Resolver;
use super::{items, memory_events, names, pmu_events, timers, tracepoints, vendor};
use crate::event::Event;
use crate::host::machine::Host;
use crate::host::pmu::PmuKind;
use crate::host::tracefs;
use crate::list::EVENT_LIST;
use crate::spec::glob::{matches_glob, searches_descriptions};
use crate::spec::modifiers::Modifiers;
use crate::spec::syntax::{Head, Item, NO_SPAN, Word};
use crate::tables::Files;
use perfev_core::abi::{PERFEV_EVENT_VENDOR, PERFEV_REASON_NO_PMU};
use perfev_core::error::Result;
use perfev_core::memory;
use std::collections::BTreeMap;

/// A pattern, and the events found for it so far.
struct Search {
    /// In lower case. An empty one matches everything.
    glob: String,
    found: Vec<Event>,
}

impl Search {
    fn wants(&self, name: &str) -> bool {
        self.glob.is_empty() || matches_glob(&self.glob, &name.to_ascii_lowercase())
    }

    fn wants_described(&self, name: &str, description: &str) -> bool {
        self.wants(name) || searches_descriptions(&self.glob) && self.wants(description)
    }

    fn add(&mut self, name: &str, mut event: Event) -> Result<()> {
        finish(&mut event, &item_named(name), Modifiers::default())?;
        memory::push(&mut self.found, event, EVENT_LIST)
    }
}

/// Every known event whose name matches the pattern, in any letter case.
pub fn matching(resolver: &mut Resolver<'_>, glob: &str) -> Result<Vec<Event>> {
    let mut search = Search { glob: glob.trim().to_ascii_lowercase(), found: Vec::new() };
    let asks_for_tracepoints = glob.contains(':');
    add_built_in(resolver, &mut search)?;
    if !asks_for_tracepoints {
        add_aliases(resolver, &mut search)?;
        add_vendors(resolver, &mut search)?;
    }
    // Only a pattern that asks for tracepoints fails when tracefs cannot be read.
    if let Err(error) = add_tracepoints(resolver.host, &mut search)
        && (asks_for_tracepoints || error.errno == libc::ENOMEM)
    {
        return Err(error);
    }
    Ok(search.found)
}

fn item_named(text: &str) -> Item<'_> {
    Item {
        head: Head::Name(Word { text, span: NO_SPAN }),
        terms: None,
        modifiers: Modifiers::default(),
        span: NO_SPAN,
    }
}

fn add_built_in(resolver: &mut Resolver<'_>, search: &mut Search) -> Result<()> {
    for name in names::usual_names() {
        add_if_wanted(resolver, search, &name)?;
    }
    // Other spellings would list each event twice, so only a pattern that starts with a letter gets them.
    if search.glob.starts_with(|c: char| c.is_ascii_alphabetic()) {
        for name in names::other_names() {
            add_if_wanted(resolver, search, &name)?;
        }
    }
    for name in timers::LISTED.into_iter().chain(memory_events::names()) {
        add_if_wanted(resolver, search, name)?;
    }
    Ok(())
}

/// Adds a built-in name, unless this machine has no PMU for it.
fn add_if_wanted(resolver: &mut Resolver<'_>, search: &mut Search, name: &str) -> Result<()> {
    if !search.wants(name) {
        return Ok(());
    }
    let events = match items::resolve(resolver, &item_named(name)) {
        Err(error) if error.reason == PERFEV_REASON_NO_PMU => return Ok(()),
        result => result?,
    };
    for event in events {
        search.add(name, event)?;
    }
    Ok(())
}

fn add_aliases(resolver: &mut Resolver<'_>, search: &mut Search) -> Result<()> {
    for pmu in resolver.all_pmus()? {
        for alias in pmu.alias_names()? {
            let name = format!("{}/{alias}/", pmu.name);
            if !search.wants(&name) && !search.wants(alias) {
                continue;
            }
            let mut event =
                or_unusable(pmu_events::resolve_with_params(resolver, &pmu, pmu.alias(alias)?, 0, &[]))?;
            if !event.params.is_empty() {
                event.error = Some(pmu_events::missing_params(&event.params));
            }
            search.add(&name, event)?;
        }
    }
    Ok(())
}

/// One malformed entry should not hide all the others.
fn or_unusable(resolved: Result<Event>) -> Result<Event> {
    match resolved {
        Err(error) if !is_out_of_memory(&error) => {
            Ok(Event { note: error.message.to_string(), error: Some(error), ..Event::of(Vec::new()) })
        }
        resolved => resolved,
    }
}

/// Each name of the tables once, with a part for each core type or box that has it.
fn add_vendors(resolver: &mut Resolver<'_>, search: &mut Search) -> Result<()> {
    let mut by_name: BTreeMap<String, Event> = BTreeMap::new();
    for pmu in resolver.all_pmus()?.iter().filter(|pmu| pmu.kind != PmuKind::Software) {
        for file in resolver.tables_for(Some(pmu), Files::All)? {
            for entry in file.events.iter().filter(|entry| entry.owner.includes(pmu)) {
                let is_wanted = match entry.is_deprecated {
                    true => search.glob == entry.name,
                    false => {
                        search.wants_described(&entry.name, &entry.description)
                            || (search.glob.contains('/')
                                && search.wants(&format!("{}/{}/", pmu.name, entry.name)))
                    }
                };
                if !is_wanted || pmu.alias_in_any_case(&entry.name)?.is_some() {
                    continue;
                }
                memory::check_shortage(EVENT_LIST)?;
                let alias = vendor::alias_of(&file, entry);
                let mut event = or_unusable(
                    alias.and_then(|alias| pmu_events::resolve(resolver, pmu, Some(alias), 0, &[])),
                )?;
                event.flags |= PERFEV_EVENT_VENDOR;
                match by_name.get_mut(&entry.name) {
                    Some(known) if known.error.is_none() => known.parts.append(&mut event.parts),
                    _ => drop(by_name.insert(entry.name.clone(), event)),
                }
            }
        }
    }
    by_name.into_iter().try_for_each(|(name, event)| search.add(&name, event))
}

fn add_tracepoints(host: &Host, search: &mut Search) -> Result<()> {
    for system in tracefs::systems(host)? {
        for name in tracefs::tracepoints(host, &system)? {
            let full_name = format!("{system}:{name}");
            if !search.wants(&full_name) && !search.wants(&name) {
                continue;
            }
            if let Some(event) = tracepoints::exact(host, &system, &name)? {
                search.add(&full_name, event)?;
            }
        }
    }
    Ok(())
}
