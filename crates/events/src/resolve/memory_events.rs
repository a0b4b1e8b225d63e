//! `memory-loads`, `memory-stores` and `memory-ops`, on whatever samples memory accesses on this machine.

use super::pmu_events;
use super::resolver::Resolver;
use super::terms::{number_of, set_common};
use crate::event::{Class, Event};
use crate::host::pmu::{Pmu, PmuKind};
use crate::part::Part;
use crate::spec::modifiers::Modifiers;
use crate::spec::parser::parse_terms;
use crate::spec::syntax::{Head, Item, Term};
use perfev_core::abi::{
    PERFEV_EVENT_MAX_PRECISION, PERFEV_EVENT_SUBSTITUTED, PERFEV_MEM_LOAD, PERFEV_MEM_STORE,
    PERFEV_MISC_KERNEL, PERFEV_MISC_USER, PERFEV_REASON_NO_PMU, PERFEV_SAMPLE_ADDR, PERFEV_SAMPLE_DATA_SRC,
    PERFEV_SAMPLE_WEIGHT,
};
use perfev_core::error::{Error, Result};
use perfev_core::uapi::{SW_MINOR_FAULTS, flag};

/// Each name, and the operations that it samples.
const EVENTS: [(&str, u32); 3] = [
    ("memory-loads", PERFEV_MEM_LOAD),
    ("memory-stores", PERFEV_MEM_STORE),
    ("memory-ops", PERFEV_MEM_LOAD | PERFEV_MEM_STORE),
];

/// In cycles, as in `perf mem`.
const DEFAULT_LATENCY: u64 = 30;
const DEFAULT_FREQ: u64 = 4000;
/// In operations, for an SPE PMU that advises no period.
const DEFAULT_SPE_PERIOD: u64 = 4096;
/// The `sample_type` of a part that samples stores only.
const WITHOUT_WEIGHT: u64 = PERFEV_SAMPLE_ADDR | PERFEV_SAMPLE_DATA_SRC;
/// The `sample_type` of the others. The weight is the latency.
const WITH_WEIGHT: u64 = WITHOUT_WEIGHT | PERFEV_SAMPLE_WEIGHT;

/// What the user asked to sample.
#[derive(Clone, Copy)]
struct Request {
    /// `PERFEV_MEM_LOAD` and `PERFEV_MEM_STORE`.
    operations: u32,
    /// The `ldlat` term: loads that take fewer cycles are not sampled.
    min_latency: Option<u64>,
}

impl Request {
    fn has_loads(self) -> bool {
        self.operations & PERFEV_MEM_LOAD != 0
    }

    fn has_stores(self) -> bool {
        self.operations & PERFEV_MEM_STORE != 0
    }

    fn sample_type(self) -> u64 {
        if self.has_loads() { WITH_WEIGHT } else { WITHOUT_WEIGHT }
    }
}

/// The names of the memory events.
pub fn names() -> impl Iterator<Item = &'static str> {
    EVENTS.into_iter().map(|(name, _)| name)
}

fn operations_of(name: &str) -> Option<u32> {
    EVENTS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, operations)| operations)
}

/// Whether the item names a memory event.
pub fn is_memory_item(item: &Item<'_>) -> bool {
    matches!(&item.head, Head::Name(name) if operations_of(name.text).is_some())
}

/// The memory event, with its terms applied; `None` if the name is not a memory event's.
pub fn resolve(resolver: &mut Resolver<'_>, name: &str, terms: &[Term<'_>]) -> Result<Option<Event>> {
    let Some(operations) = operations_of(name) else { return Ok(None) };
    let is_latency = |term: &Term<'_>| term.key.text == "ldlat";
    let min_latency = terms.iter().rfind(|term| is_latency(term)).map(number_of).transpose()?;
    let request = Request { operations, min_latency };
    let mut parts = spe_parts(resolver, request)?;
    if parts.is_empty() {
        parts = ibs_parts(resolver, request)?;
    }
    if parts.is_empty() {
        parts = core_parts(resolver, request)?;
    }
    if parts.is_empty() {
        let message = format!(
            "{name} needs Intel PEBS, AMD IBS, Arm SPE or a POWER PMU, and this machine has none of them"
        );
        return Err(Error::new(PERFEV_REASON_NO_PMU, libc::ENOENT, message)
            .with_hint("sample minor-faults for the first touch of each page; PERFEV_FALLBACK does that"));
    }
    for part in &mut parts {
        for term in terms.iter().filter(|term| !is_latency(term)) {
            set_common(part, term)?;
        }
    }
    let default_rate = !terms.iter().any(|term| matches!(term.key.text, "period" | "freq"));
    let class = Class::Memory { default_rate };
    Ok(Some(Event { class, description: "Samples of memory accesses".into(), ..Event::of(parts) }))
}

/// The part for `pmu/terms/`, at the default frequency.
fn part_on(resolver: &mut Resolver<'_>, pmu: &Pmu, terms: &str, sample_type: u64) -> Result<Part> {
    let terms = if terms.is_empty() { Vec::new() } else { parse_terms(terms)? };
    // These terms are not in the user's string, so an error must not point at them.
    let without_span = |error: Error| {
        Error::new(error.reason, error.errno, error.message.clone()).with_hint(error.hint.clone())
    };
    let mut event = pmu_events::resolve(resolver, pmu, None, 0, &terms).map_err(without_span)?;
    let mut part = event.parts.remove(0);
    part.attr.sample_type = sample_type;
    part.attr.set_freq(DEFAULT_FREQ);
    Ok(part)
}

/// Arm SPE runs one event at a time, so one part takes loads and stores together.
fn spe_parts(resolver: &mut Resolver<'_>, request: Request) -> Result<Vec<Part>> {
    let loads = u8::from(request.has_loads());
    let stores = u8::from(request.has_stores());
    let latency = if request.has_loads() { request.min_latency.unwrap_or(DEFAULT_LATENCY) } else { 0 };
    let terms =
        format!("ts_enable=1,pa_enable=1,load_filter={loads},store_filter={stores},min_latency={latency}");
    let mut parts = Vec::new();
    for pmu in resolver.pmus_where(|name| name.starts_with("arm_spe"))? {
        let mut part = part_on(resolver, &pmu, &terms, request.sample_type())?;
        part.attr.set_period(pmu.least_period().unwrap_or(DEFAULT_SPE_PERIOD));
        parts.push(part);
    }
    Ok(parts)
}

/// AMD IBS samples operations of every kind, and the library drops those that were not asked for.
fn ibs_parts(resolver: &mut Resolver<'_>, request: Request) -> Result<Vec<Part>> {
    let Some(pmu) = resolver.pmu("ibs_op")? else { return Ok(Vec::new()) };
    let mut part = part_on(resolver, &pmu, "", WITH_WEIGHT)?;
    part.filter.operations = request.operations;
    // IBS gives a latency only for loads that miss L1, so a default would drop every hit.
    part.filter.min_load_latency = request.min_latency.unwrap_or(0);
    Ok(vec![part])
}

/// Intel PEBS and POWER have the aliases `mem-loads` and `mem-stores` on their core PMUs.
fn core_parts(resolver: &mut Resolver<'_>, request: Request) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for pmu in resolver.cores()?.iter() {
        if request.has_loads() && pmu.alias("mem-loads")?.is_some() {
            // Where this alias exists, it must lead the group of the loads.
            if pmu.alias("mem-loads-aux")?.is_some() {
                let mut leader = part_on(resolver, pmu, "mem-loads-aux", WITH_WEIGHT)?;
                leader.auxiliary = true;
                parts.push(leader);
            }
            let default_latency = pmu.field("ldlat")?.map(|_| DEFAULT_LATENCY);
            let terms = match request.min_latency.or(default_latency) {
                Some(cycles) => format!("mem-loads,ldlat={cycles}"),
                None => "mem-loads".to_owned(),
            };
            parts.push(part_on(resolver, pmu, &terms, WITH_WEIGHT)?);
        }
        if request.has_stores() && pmu.alias("mem-stores")?.is_some() {
            let mut stores = part_on(resolver, pmu, "mem-stores", request.sample_type())?;
            // Stores run at the same time as loads, and not in turns with them.
            stores.scaling_group = u8::from(request.has_loads());
            parts.push(stores);
        }
    }
    Ok(parts)
}

/// Corrects the attrs once the modifiers are in them: IBS refuses to exclude a mode, and PEBS needs a precision.
pub fn apply_modifiers(event: &mut Event, modifiers: Modifiers) {
    let mode = match (modifiers.has('u'), modifiers.has('k')) {
        (true, false) => PERFEV_MISC_USER,
        (false, true) => PERFEV_MISC_KERNEL,
        _ => 0,
    };
    if event.parts.is_empty() {
        // This machine lacks the event. A placeholder keeps the mode for `substitute_minor_faults`.
        let mut placeholder = Part::software(SW_MINOR_FAULTS);
        placeholder.attr.set(flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV, mode == PERFEV_MISC_USER);
        placeholder.attr.set(flag::EXCLUDE_USER, mode == PERFEV_MISC_KERNEL);
        event.parts.push(placeholder);
    }
    for part in &mut event.parts {
        let is_ibs = part.filter.operations != 0;
        if is_ibs {
            part.attr.set(flag::EXCLUDE_MODES, false);
            part.filter.mode = mode;
        }
    }
    if modifiers.precision == 0 && event.parts.iter().any(is_pebs) {
        event.flags |= PERFEV_EVENT_MAX_PRECISION;
    }
}

/// Tells Intel's memory events from POWER's, which take no precision. Only POWER's configs exceed 32 bits.
fn is_pebs(part: &Part) -> bool {
    part.kind == PmuKind::Core && u32::try_from(part.attr.config).is_ok()
}

/// Turns a memory event into `minor-faults`, which needs no hardware.
///
/// A minor fault is counted after its page exists, so it has a physical address and a page size, which
/// `page-faults` lacks.
pub fn substitute_minor_faults(event: &mut Event) {
    let mut part = Part::software(SW_MINOR_FAULTS);
    part.attr.flags = event.parts.first().map_or(0, |old| old.attr.flags & flag::EXCLUDE_MODES);
    part.attr.sample_type = WITH_WEIGHT;
    part.attr.set_period(1);
    event.parts = vec![part];
    event.class = Class::Memory { default_rate: true };
    event.error = None;
    event.compromise(
        PERFEV_EVENT_SUBSTITUTED,
        "no hardware here samples memory accesses, so minor-faults stands in",
    );
}
