//! Every known name that matches a pattern.

use super::{Event, PERFEV_REASON_NO_PMU, Resolver, Result, memory, names, reserve, resolver, terms, timers};
use crate::spec::{Head, Item, Modifiers, Word, matches_glob};

fn item_named(text: &str) -> Item<'_> {
    Item {
        head: Head::Name(Word { text, span: 0..0 }),
        terms: None,
        modifiers: Modifiers::default(),
        span: 0..0,
    }
}

impl Resolver<'_> {
    pub fn discover(&mut self, glob: &str) -> Result<Vec<Event>> {
        let glob = glob.trim().to_ascii_lowercase();
        let wanted = |name: &str| glob.is_empty() || matches_glob(&glob, &name.to_ascii_lowercase());
        let mut names = names::usual_names();
        // Other spellings would list each event twice, so only a pattern that starts with a letter gets them.
        if glob.starts_with(|c: char| c.is_ascii_alphabetic()) {
            names.append(&mut names::other_names());
        }
        names.extend(timers::LISTED.split_ascii_whitespace().chain(memory::NAMES).map(str::to_owned));
        let mut found = Vec::new();
        for name in names.iter().filter(|name| wanted(name)) {
            match self.item(&item_named(name)) {
                Ok(events) => found.extend(events.into_iter().map(|event| (name.clone(), event))),
                Err(error) if error.reason == PERFEV_REASON_NO_PMU => {}
                Err(error) => return Err(error),
            }
        }
        if !glob.contains(':') {
            self.discover_aliases(&wanted, &mut found)?;
        }
        match self.discover_tracepoints(&wanted, &mut found) {
            // Only a pattern that asks for tracepoints fails for want of them.
            Err(error) if glob.contains(':') || error.errno == libc::ENOMEM => return Err(error),
            _ => {}
        }
        let named = |(name, mut event): (String, Event)| {
            resolver::finish(&mut event, &item_named(&name), Modifiers::default());
            event
        };
        Ok(found.into_iter().map(named).collect())
    }

    fn discover_aliases(
        &mut self,
        wanted: &dyn Fn(&str) -> bool,
        found: &mut Vec<(String, Event)>,
    ) -> Result<()> {
        for pmu in self.pmus_where(|_| true)? {
            for alias in pmu.alias_names()? {
                let name = format!("{}/{alias}/", pmu.name);
                if !wanted(&name) && !wanted(alias) {
                    continue;
                }
                // One malformed file should not hide all the others.
                let mut event = self.template_on(&pmu, pmu.alias(alias)?, 0, &[]).unwrap_or_else(|error| {
                    Event { note: error.message.to_string(), error: Some(error), ..Event::of(Vec::new()) }
                });
                if !event.params.is_empty() {
                    event.error = Some(terms::missing_params(&event.params));
                }
                reserve(found, 1, "the list of events")?;
                found.push((name, event));
            }
        }
        Ok(())
    }

    fn discover_tracepoints(
        &self,
        wanted: &dyn Fn(&str) -> bool,
        found: &mut Vec<(String, Event)>,
    ) -> Result<()> {
        for system in self.host.trace_names(None)? {
            for name in self.host.trace_names(Some(&system))? {
                let full_name = format!("{system}:{name}");
                if wanted(&full_name) || wanted(&name) {
                    reserve(found, 1, "the list of events")?;
                    found.extend(self.tracepoint(&system, &name)?.map(|event| (full_name, event)));
                }
            }
        }
        Ok(())
    }
}
