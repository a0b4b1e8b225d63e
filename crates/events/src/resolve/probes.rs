//! Events that fire when something is reached: tracepoints, breakpoints, kprobes and uprobes.

use super::resolver::unknown;
use super::{
    Arc, Attr, BREAK_ON_EXECUTE, BREAK_ON_READ, BREAK_ON_WRITE, CString, Class, Error, Event,
    PERFEV_REASON_NO_PMU, PERFEV_REASON_SYNTAX, Part, Resolver, Result, TYPE_BREAKPOINT, TYPE_TRACEPOINT,
    names, reserve,
};
use crate::spec::{Modifiers, Term, Word, did_you_mean, is_glob, matches_glob};
use perfev_core::error::quote;

pub fn breakpoint(address: u64, length: Option<u64>, access: Option<&str>) -> Event {
    // x86 demands the length of a long for an instruction, and the others that of the instruction.
    const INSTRUCTION_BYTES: u64 = if cfg!(target_arch = "x86_64") { 8 } else { 4 };
    let kinds = [('r', BREAK_ON_READ), ('w', BREAK_ON_WRITE), ('x', BREAK_ON_EXECUTE)];
    let bp_type =
        kinds.iter().filter(|kind| access.unwrap_or("rw").contains(kind.0)).fold(0, |all, kind| all | kind.1);
    let length = length.unwrap_or(if bp_type == BREAK_ON_EXECUTE { INSTRUCTION_BYTES } else { 4 });
    let attr = Attr { bp_type, config1: address, config2: length, ..Attr::new(TYPE_BREAKPOINT, 0) };
    Event { description: "Hardware breakpoint", ..Event::of(Part::of_fixed_type(attr).into_iter().collect()) }
}

impl Resolver<'_> {
    pub fn tracepoint(&self, system: &str, name: &str) -> Result<Option<Event>> {
        Ok(self.host.tracepoint_id(system, name)?.map(|id| {
            let class = Class::Tracepoint { system: system.to_owned(), name: name.to_owned(), format: None };
            let parts = Part::of_fixed_type(Attr::new(TYPE_TRACEPOINT, id)).into_iter().collect();
            Event { description: "Tracepoint", class, ..Event::of(parts) }
        }))
    }

    /// The subsystems, or the tracepoints of `within`, that a pattern or a plain name means.
    fn matching(&self, pattern: &str, within: Option<&str>) -> Result<Vec<String>> {
        if !is_glob(pattern) {
            return Ok(vec![pattern.to_owned()]);
        }
        Ok(self.host.trace_names(within)?.into_iter().filter(|name| matches_glob(pattern, name)).collect())
    }

    pub fn tracepoints(&mut self, system: &Word<'_>, name: &Word<'_>) -> Result<Vec<Event>> {
        // After a generic event, this can only have been meant as modifiers. "node" and "branch" are
        // caches, but the kernel might use such words for a subsystem.
        if names::listed(system.text).is_some() {
            Modifiers::parse(name, false)?;
            return Err(Error::new(PERFEV_REASON_SYNTAX, libc::EINVAL, "something follows the modifiers")
                .with_hint("modifiers come last, and all together: cycles/period=1000/uk")
                .at(&name.span));
        }
        let mut events = Vec::new();
        if is_glob(system.text) || is_glob(name.text) {
            for found_system in self.matching(system.text, None)? {
                for found_name in self.matching(name.text, Some(&found_system))? {
                    reserve(&mut events, 1, "the list of events")?;
                    let name = format!("{found_system}:{found_name}//");
                    events.extend(
                        self.tracepoint(&found_system, &found_name)?.map(|event| Event { name, ..event }),
                    );
                }
            }
        } else {
            events = self.tracepoint(system.text, name.text)?.into_iter().collect();
        }
        if events.is_empty() { Err(self.unknown_tracepoint(system, name)?) } else { Ok(events) }
    }

    fn unknown_tracepoint(&self, system: &Word<'_>, name: &Word<'_>) -> Result<Error> {
        let systems = self.host.trace_names(None)?;
        if !systems.iter().any(|known| matches_glob(system.text, known)) {
            let hint = did_you_mean(system.text, &systems, "`perfev list '*:*'` shows the tracepoints");
            return Ok(unknown("tracepoint subsystem", system, hint));
        }
        let otherwise = format!("`perfev list '{}:*'` shows those that there are", system.text);
        let hint = did_you_mean(name.text, &self.host.trace_names(Some(system.text))?, &otherwise);
        Ok(unknown(&format!("tracepoint in {}", quote(system.text)), name, hint))
    }

    pub fn probe(
        &mut self,
        user: bool,
        on_return: bool,
        place: &str,
        offset: u64,
        terms: &[Term<'_>],
    ) -> Result<Event> {
        let (name, option) =
            if user { ("uprobe", "CONFIG_UPROBE_EVENTS") } else { ("kprobe", "CONFIG_KPROBE_EVENTS") };
        let pmu = self.pmu(name)?.ok_or_else(|| {
            Error::new(PERFEV_REASON_NO_PMU, libc::ENOENT, format!("this kernel has no {name} PMU"))
                .with_hint(format!("it takes Linux 4.17 or later, built with {option}"))
        })?;
        let key = Word { text: "retprobe", span: 0..0 };
        let all_terms: Vec<Term<'_>> =
            on_return.then_some(Term { key, value: None }).into_iter().chain(terms.iter().cloned()).collect();
        let mut event = self.event_on(&pmu, None, 0, &all_terms)?;
        let place = CString::new(place).map_err(|_| Error::argument("a probe's place holds a NUL"))?;
        let part = &mut event.parts[0];
        part.probe = (!place.is_empty()).then(|| Arc::new(place));
        part.attr.config1 = part.probe.as_ref().map_or(0, |place| place.as_ptr().expose_provenance() as u64);
        part.attr.config2 = offset;
        Ok(Event { description: if user { "User probe" } else { "Kernel probe" }, ..event })
    }
}
