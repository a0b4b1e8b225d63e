//! From the items of a syntax tree to events: which kind of name each is, and what its modifiers mean.

use super::names::{self, Generic};
use super::{
    Attr, Class, Error, Event, Host, PERFEV_EVENT_GROUP_SAMPLE, PERFEV_EVENT_MAX_PRECISION,
    PERFEV_EVENT_WEAK_GROUP, PERFEV_HOST_MOBILE_NAMES, PERFEV_REASON_ABSENT_EVENT, PERFEV_REASON_NO_PMU,
    PERFEV_REASON_NO_TRACEFS, PERFEV_REASON_TRACEFS_PERMISSION, PERFEV_REASON_UNKNOWN_EVENT, Part, Pmu,
    Result, TYPE_HW_CACHE, TYPE_RAW, TYPE_SOFTWARE, check_count, flag, memory, probes, reserve, spec, terms,
    timers,
};
use crate::spec::{Group, Head, Item, Modifiers, Term, Word};
use perfev_core::error::quote;
use std::collections::BTreeMap;
use std::rc::Rc;

/// Remembers what it has read for the length of one call, as a machine can change between calls.
pub struct Resolver<'h> {
    pub host: &'h Host,
    pub(super) pmus: BTreeMap<String, Option<Rc<Pmu>>>,
    pub(super) pmu_names: Option<Rc<[String]>>,
    pub(super) cores: Option<Rc<[Rc<Pmu>]>>,
}

pub fn unknown(what: &str, word: &Word<'_>, hint: String) -> Error {
    let message = format!("there is no {what} named {}", quote(word.text));
    Error::new(PERFEV_REASON_UNKNOWN_EVENT, libc::ENOENT, message).with_hint(hint).at(&word.span)
}

/// Whether the name may be right, and only this machine or this user is short of something.
fn is_absence(error: &Error) -> bool {
    let reasons = [
        PERFEV_REASON_ABSENT_EVENT,
        PERFEV_REASON_NO_PMU,
        PERFEV_REASON_NO_TRACEFS,
        PERFEV_REASON_TRACEFS_PERMISSION,
    ];
    reasons.contains(&error.reason)
}

impl<'h> Resolver<'h> {
    pub fn new(host: &'h Host) -> Self {
        Self { host, pmus: BTreeMap::new(), pmu_names: None, cores: None }
    }

    pub fn takes_mobile_names(&self) -> bool {
        self.host.flags & PERFEV_HOST_MOBILE_NAMES != 0
    }

    /// Appends to `added`, whose first element will have the index `first`.
    pub fn add_group(
        &mut self,
        group: &Group<'_>,
        keep_absent: bool,
        first: usize,
        added: &mut Vec<Event>,
    ) -> Result<()> {
        let leader = first + added.len();
        for item in &group.members {
            let located = |error: Error| error.at(&item.span).event(first + added.len());
            let events = match self.item(item).map_err(located) {
                Err(error) if keep_absent && is_absence(&error) => {
                    let class = if memory::is_memory_item(item) {
                        Class::Memory { default_rate: true }
                    } else {
                        Class::Plain
                    };
                    vec![Event { error: Some(error), class, ..Event::of(Vec::new()) }]
                }
                other => other?,
            };
            for mut event in events {
                let index = first + added.len();
                check_count(index + 1).map_err(|error| error.at(&item.span))?;
                reserve(added, 1, "the list of events")?;
                event.leader = if group.braced { leader } else { index };
                // The kernel pins, or makes exclusive, only a whole group, and through its leader.
                let shared =
                    if event.leader == index { group.modifiers } else { group.modifiers.without("De") };
                let modifiers =
                    item.modifiers.with(shared).map_err(|error| error.at(&item.span).event(index))?;
                finish(&mut event, item, modifiers);
                added.push(event);
            }
        }
        Ok(())
    }

    pub fn item(&mut self, item: &Item<'_>) -> Result<Vec<Event>> {
        let terms = item.terms.as_deref().unwrap_or_default();
        let mut events = match &item.head {
            Head::Name(name) => match self.machine_free_name(name, terms)? {
                Some(event) => return Ok(vec![event]),
                None => return self.sysfs_name(name, item.terms.as_deref()),
            },
            Head::Tracepoint { system, name } => self.tracepoints(system, name)?,
            &Head::Numeric { kind, config } => vec![Event::of(self.parts_for_attr(Attr::new(kind, config))?)],
            &Head::Breakpoint { address, length, access } => {
                vec![probes::breakpoint(address, length, access)]
            }
            &Head::Probe { user, on_return, place, offset } => {
                return Ok(vec![self.probe(user, on_return, place, offset, terms)?]);
            }
        };
        events.iter_mut().try_for_each(|event| terms::apply_common(event, terms))?;
        Ok(events)
    }

    /// A name that means the same on every machine.
    fn machine_free_name(&mut self, name: &Word<'_>, terms: &[Term<'_>]) -> Result<Option<Event>> {
        let mobile_raw =
            || names::raw_number(name.text.strip_prefix("0x").filter(|_| self.takes_mobile_names())?);
        let generic = names::generic(name.text)
            .or_else(|| Some(Generic::Known { kind: TYPE_RAW, config: mobile_raw()?, description: "" }));
        let mut event = match generic {
            Some(generic) => self.generic(generic, name)?,
            None => match timers::timer(name)? {
                Some(timer) => timer,
                None => return self.memory_event(name.text, terms),
            },
        };
        terms::apply_common(&mut event, terms)?;
        Ok(Some(event))
    }

    /// The attr for a generic name, and what it counts.
    pub fn generic_attr(&self, generic: Generic, name: &Word<'_>) -> Result<(Attr, &'static str)> {
        match generic {
            Generic::Known { kind, config, description } => Ok((Attr::new(kind, config), description)),
            Generic::ArmNumber(config) => {
                Ok((Attr::new(TYPE_RAW, config), "Event of Arm's PMU architecture"))
            }
            Generic::ImpossibleCache(config) if self.takes_mobile_names() => {
                Ok((Attr::new(TYPE_HW_CACHE, config), ""))
            }
            Generic::ImpossibleCache(_) => {
                let hint = "this cache has no such operation; PERFEV_HOST_MOBILE_NAMES takes the name anyway, as simpleperf does";
                Err(unknown("event", name, hint.to_owned()))
            }
        }
    }

    fn generic(&mut self, generic: Generic, name: &Word<'_>) -> Result<Event> {
        let (attr, description) = self.generic_attr(generic, name)?;
        let class = if matches!(generic, Generic::ArmNumber(_)) { Class::ArmNumber } else { Class::Plain };
        let parts = if attr.kind == TYPE_SOFTWARE {
            vec![Part::software(attr.config)]
        } else {
            self.on_each_core(attr)?
        };
        Ok(Event { description, class, ..Event::of(parts) })
    }
}

/// Gives an event its modifiers, its name and its flags.
pub fn finish(event: &mut Event, item: &Item<'_>, modifiers: Modifiers) {
    let given = |letters: &str| letters.chars().any(|letter| modifiers.has(letter));
    let left_out = |letter: char, among: &str| given(among) && !modifiers.has(letter);
    let bits = [
        (flag::EXCLUDE_USER, left_out('u', "ukh")),
        (flag::EXCLUDE_KERNEL, left_out('k', "ukh")),
        (flag::EXCLUDE_HV, left_out('h', "ukh")),
        (flag::EXCLUDE_GUEST, left_out('G', "GH")),
        (flag::EXCLUDE_HOST, left_out('H', "GH")),
        (flag::EXCLUDE_IDLE, given("I")),
        (flag::PINNED, given("D")),
        (flag::EXCLUSIVE, given("e")),
    ];
    for attr in event.attrs() {
        attr.flags = bits.iter().filter(|bit| bit.1).fold(attr.flags, |all, bit| all | bit.0);
        attr.set_precise(modifiers.precision);
    }
    let flags =
        [('P', PERFEV_EVENT_MAX_PRECISION), ('W', PERFEV_EVENT_WEAK_GROUP), ('S', PERFEV_EVENT_GROUP_SAMPLE)];
    event.flags =
        flags.iter().filter(|flag| modifiers.has(flag.0)).fold(event.flags, |all, flag| all | flag.1);
    if matches!(event.class, Class::Memory { .. }) {
        memory::apply_modifiers(event, modifiers);
    }
    if event.parts.first().is_some_and(|part| part.attr.is_clock()) {
        event.unit = "ns".to_owned();
    }
    let given_name = item
        .terms
        .iter()
        .flatten()
        .rfind(|term| term.key.text == "name")
        .and_then(|term| term.value.as_ref());
    // A glob has left the name of what it matched.
    let mut shown = Item { modifiers: modifiers.without("W"), ..item.clone() };
    let matched = Some(&event.name).filter(|name| !name.is_empty()).and_then(|name| spec::parse(name).ok());
    if let Some(matched) = matched.and_then(|mut groups| groups.pop()?.members.pop()) {
        (shown.head, shown.terms) =
            (matched.head, matched.terms.filter(|terms| !terms.is_empty()).or(shown.terms));
    }
    event.name = given_name.map_or_else(|| shown.to_string(), |name| name.text.to_owned());
    event.span = item.span.clone();
    event.derive_flags();
}
