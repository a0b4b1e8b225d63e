//! Names that only sysfs or a table can resolve: which PMUs they mean, and how the events on those PMUs merge.

use super::errors::{absent_msr, unknown};
use super::generic::is_hidden;
use super::resolver::Resolver;
use super::terms::apply_common;
use super::{memory_events, names, pmu_events, vendor};
use crate::event::Event;
use crate::host::alias::Alias;
use crate::host::pmu::{Pmu, PmuKind};
use crate::list::EVENT_LIST;
use crate::part::{family, is_box_number};
use crate::spec::glob::{is_glob, matches_glob};
use crate::spec::print::{TermList, try_to_string};
use crate::spec::suggest::did_you_mean;
use crate::spec::syntax::{Term, Word};
use perfev_core::abi::{
    PERFEV_REASON_ABSENT_EVENT, PERFEV_REASON_NO_PMU, PERFEV_REASON_TERM, PERFEV_REASON_UNKNOWN_EVENT,
};
use perfev_core::error::{Error, Result, quote};
use perfev_core::memory;
use std::rc::Rc;

/// What hiperf's "arm_spe_0" means: timestamps, physical addresses and time, jitter, and all three filters.
const HIPERF_SPE_CONFIG: u64 = 0x7_0001_0007;

/// The events for `pmu/terms/`, `alias` or `alias/terms/`: one for each family of PMUs that takes the name.
pub fn resolve(
    resolver: &mut Resolver<'_>,
    name: &Word<'_>,
    mut terms: Option<&[Term<'_>]>,
) -> Result<Vec<Event>> {
    // The mobile tools name these two PMUs without slashes.
    let is_hiperf_spe = resolver.takes_mobile_names() && name.text == "arm_spe_0";
    let is_etm = name.text == "cs-etm";
    if is_hiperf_spe || is_etm {
        terms = Some(terms.unwrap_or_default());
    }

    let mut attempts = Vec::new();
    if let Some(terms) = terms {
        let pattern = if is_etm { "cs_etm" } else { name.text };
        let config = if is_hiperf_spe { HIPERF_SPE_CONFIG } else { 0 };
        for pmu in matching_pmus(resolver, pattern)? {
            let attempt = pmu_events::resolve(resolver, &pmu, None, config, terms);
            memory::push(&mut attempts, attempt, EVENT_LIST)?;
        }
    }
    let has_slashes = terms.is_some();
    let terms = terms.unwrap_or_default();
    let mut alias_name = None;
    if attempts.is_empty() {
        alias_name = Some(name.text);
        let aliases = match aliases_named(resolver, name.text) {
            Ok(aliases) if !aliases.is_empty() => aliases,
            Err(error) if !is_hidden(&error) => return Err(error),
            // Arm's numbers need no format, so they also work where sysfs is hidden or has no core PMU.
            none => {
                let Some(mut event) = vendor::on_any_arm_core(resolver, name.text, none.is_err())? else {
                    return Err(none.err().unwrap_or_else(|| not_found(resolver, name, has_slashes)));
                };
                return apply_common(&mut event, terms).map(|()| vec![event]);
            }
        };
        for (pmu, alias) in aliases {
            memory::push(
                &mut attempts,
                pmu_events::resolve(resolver, &pmu, Some(alias), 0, terms),
                EVENT_LIST,
            )?;
        }
    }

    let mut events = merge(attempts)?;
    if events.len() > 1 {
        for event in &mut events {
            name_after_pmu(event, alias_name, terms)?;
        }
    }
    Ok(events)
}

/// Each PMU that has an event of this name. The tables are read only if sysfs has none.
fn aliases_named(resolver: &mut Resolver<'_>, name: &str) -> Result<Vec<(Rc<Pmu>, Alias)>> {
    let mut found = Vec::new();
    for pmu in resolver.all_pmus()? {
        if let Some(alias) = pmu.alias_in_any_case(name)? {
            memory::push(&mut found, (pmu, alias), EVENT_LIST)?;
        }
    }
    if found.is_empty() { vendor::aliases(resolver, name) } else { Ok(found) }
}

/// The PMU with exactly this name, or else all that match it.
fn matching_pmus(resolver: &mut Resolver<'_>, pattern: &str) -> Result<Vec<Rc<Pmu>>> {
    if !is_glob(pattern)
        && let Some(exact) = resolver.pmu(pattern)?
    {
        return Ok(vec![exact]);
    }
    resolver.pmus_where(|name| {
        pmu_matches(pattern, name)
            || name.strip_prefix("uncore_").is_some_and(|name| pmu_matches(pattern, name))
    })
}

/// A pattern without wildcards may leave out the number of a box.
fn pmu_matches(pattern: &str, name: &str) -> bool {
    if is_glob(pattern) {
        return matches_glob(pattern, name);
    }
    let Some(suffix) = name.strip_prefix(pattern) else { return false };
    suffix.is_empty() || is_box_number(suffix.strip_prefix('_').unwrap_or(suffix))
}

/// Merges the events of like PMUs into one. A PMU that refuses the terms is left out, if another takes them.
fn merge(attempts: Vec<Result<Event>>) -> Result<Vec<Event>> {
    let mut events: Vec<Event> = Vec::new();
    let mut first_refusal = None;
    for attempt in attempts {
        match attempt {
            Ok(mut event) => match events.iter_mut().find(|other| can_merge(other, &event)) {
                Some(other) => {
                    memory::reserve(&mut other.parts, event.parts.len(), "an event's parts")?;
                    other.parts.append(&mut event.parts);
                }
                None => memory::push(&mut events, event, EVENT_LIST)?,
            },
            Err(error) if refuses_terms(&error) => {
                first_refusal.get_or_insert(error);
            }
            Err(error) => return Err(error),
        }
    }
    match first_refusal {
        Some(error) if events.is_empty() => Err(error),
        _ => Ok(events),
    }
}

/// Whether the counts of two events can be added.
fn can_merge(a: &Event, b: &Event) -> bool {
    family(&a.parts[0]) == family(&b.parts[0]) && a.scale == b.scale && a.unit == b.unit
}

fn refuses_terms(error: &Error) -> bool {
    matches!(error.reason, PERFEV_REASON_TERM | PERFEV_REASON_UNKNOWN_EVENT | PERFEV_REASON_ABSENT_EVENT)
}

/// Names one of the several events that an item means `pmu/alias,terms/`, for `finish` to complete.
fn name_after_pmu(event: &mut Event, alias: Option<&str>, terms: &[Term<'_>]) -> Result<()> {
    let first = &event.parts[0];
    let pmu = if event.parts.len() == 1 {
        &first.pmu
    } else if first.kind == PmuKind::Core {
        // Core types share no name, so their event keeps the string as it was typed.
        return Ok(());
    } else {
        family(first)
    };
    let comma = if alias.is_some() && !terms.is_empty() { "," } else { "" };
    let alias = alias.unwrap_or_default();
    event.name = try_to_string(format_args!("{pmu}/{alias}{comma}{}/", TermList(terms)))?;
    Ok(())
}

/// The error for a name that is neither a PMU nor an alias, with the best guess at what was meant.
fn not_found(resolver: &mut Resolver<'_>, name: &Word<'_>, has_slashes: bool) -> Error {
    if let Some(absent) = absent_msr(name) {
        return absent;
    }
    let pmus = resolver.all_pmus().unwrap_or_default();
    if pmus.iter().any(|pmu| pmu.name == name.text) {
        return unknown(
            "event",
            name,
            format!("it is a PMU: write {0}/EVENT/ or {0}/FIELD=VALUE/", name.text),
        );
    }
    if let Some(absent) = vendor::absence(resolver, name) {
        return absent;
    }
    let suggestion = match suggest(resolver, name.text, &pmus, has_slashes) {
        Ok(suggestion) => suggestion,
        Err(error) => return error,
    };
    if has_slashes && (suggestion.is_empty() || name.text == "cpu") && !name.text.contains('.') {
        return no_such_pmu(name, &pmus);
    }
    let hint = if !suggestion.is_empty() {
        suggestion
    } else if let Some(digits) = name.text.strip_prefix("0x") {
        format!("write a raw event as r{digits}, or set PERFEV_HOST_MOBILE_NAMES")
    } else if let Some(hint) = vendor::hint_without_table(resolver, name.text) {
        hint
    } else {
        "`perfev list` shows this machine's events".to_owned()
    };
    unknown("event", name, hint)
}

/// A hint with the nearest name of an event, or before slashes also of a PMU; empty if none is near.
fn suggest(resolver: &mut Resolver<'_>, name: &str, pmus: &[Rc<Pmu>], has_slashes: bool) -> Result<String> {
    let built_in =
        names::usual_names().chain(names::other_names()).chain(memory_events::names().map(str::to_owned));
    let aliases = pmus.iter().flat_map(|pmu| pmu.alias_names().unwrap_or_default()).cloned();
    let named_pmus = if has_slashes { pmus } else { &[] };
    let pmu_names = named_pmus.iter().map(|pmu| pmu.name.clone());
    let known = memory::collect(
        built_in.chain(aliases).chain(pmu_names).chain(vendor::names(resolver)?),
        "the names of events",
    )?;
    Ok(did_you_mean(name, &known, ""))
}

fn no_such_pmu(name: &Word<'_>, pmus: &[Rc<Pmu>]) -> Error {
    let cores: Vec<&str> =
        pmus.iter().filter(|pmu| pmu.kind == PmuKind::Core).map(|pmu| pmu.name.as_str()).collect();
    let hint = if cores.is_empty() {
        "it has no hardware PMU at all, like most virtual machines; software events such as cpu-clock work"
            .to_owned()
    } else {
        format!("its core PMUs are {}; `perfev doctor` lists the others", cores.join(" and "))
    };
    let message = format!("this machine has no PMU named {}", quote(name.text));
    Error::new(PERFEV_REASON_NO_PMU, libc::ENOENT, message).with_hint(hint).at(&name.span)
}
