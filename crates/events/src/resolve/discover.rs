//! Listing the events that a machine has, as `perf list` does.

use super::errors::is_out_of_memory;
use super::finish::finish;
use super::resolver::Resolver;
use super::{items, memory_events, names, pmu_events, timers, tracepoints};
use crate::event::Event;
use crate::host::machine::Host;
use crate::host::tracefs;
use crate::list::EVENT_LIST;
use crate::spec::glob::matches_glob;
use crate::spec::modifiers::Modifiers;
use crate::spec::syntax::{Head, Item, NO_SPAN, Word};
use perfev_core::abi::PERFEV_REASON_NO_PMU;
use perfev_core::error::Result;
use perfev_core::memory;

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
            let mut event = match pmu_events::resolve_with_params(resolver, &pmu, pmu.alias(alias)?, 0, &[]) {
                Ok(event) => event,
                Err(error) if is_out_of_memory(&error) => return Err(error),
                // One malformed file should not hide all the others.
                Err(error) => {
                    Event { note: error.message.to_string(), error: Some(error), ..Event::of(Vec::new()) }
                }
            };
            if !event.params.is_empty() {
                event.error = Some(pmu_events::missing_params(&event.params));
            }
            search.add(&name, event)?;
        }
    }
    Ok(())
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
