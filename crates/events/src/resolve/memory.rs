//! `memory-loads`, `memory-stores` and `memory-ops`, on whatever samples memory accesses on this machine.

use super::{
    Class, Error, Event, PERFEV_EVENT_MAX_PRECISION, PERFEV_EVENT_SUBSTITUTED, PERFEV_MEM_LOAD,
    PERFEV_MEM_STORE, PERFEV_MISC_KERNEL, PERFEV_MISC_USER, PERFEV_REASON_NO_PMU, PERFEV_SAMPLE_ADDR,
    PERFEV_SAMPLE_DATA_SRC, PERFEV_SAMPLE_WEIGHT, Part, Pmu, PmuKind, Resolver, Result, SW_MINOR_FAULTS,
    flag, terms,
};
use crate::spec::{Head, Item, Modifiers, Term, parse_terms};

pub const NAMES: [&str; 3] = ["memory-loads", "memory-stores", "memory-ops"];

/// In cycles, as in `perf mem`.
const DEFAULT_LATENCY: u64 = 30;
const DEFAULT_FREQ: u64 = 4000;
/// In operations, where SPE does not say what it advises.
const DEFAULT_SPE_PERIOD: u64 = 4096;
const FIELDS: u64 = PERFEV_SAMPLE_ADDR | PERFEV_SAMPLE_DATA_SRC;

/// `PERFEV_MEM_LOAD` and `PERFEV_MEM_STORE`.
fn operations(name: &str) -> Option<u32> {
    let index = NAMES.iter().position(|known| known.eq_ignore_ascii_case(name))?;
    Some([PERFEV_MEM_LOAD, PERFEV_MEM_STORE, PERFEV_MEM_LOAD | PERFEV_MEM_STORE][index])
}

pub fn is_memory_item(item: &Item<'_>) -> bool {
    matches!(&item.head, Head::Name(name) if operations(name.text).is_some())
}

impl Resolver<'_> {
    /// `None` if the name is no memory event's.
    pub fn memory_event(&mut self, name: &str, terms: &[Term<'_>]) -> Result<Option<Event>> {
        let Some(operations) = operations(name) else { return Ok(None) };
        let (latencies, others): (Vec<Term<'_>>, Vec<Term<'_>>) =
            terms.iter().cloned().partition(|term| term.key.text == "ldlat");
        let latency = latencies.last().map(terms::number_of).transpose()?;
        let mut parts = self.spe_parts(operations, latency)?;
        if parts.is_empty() {
            parts = self.ibs_parts(operations, latency)?;
        }
        if parts.is_empty() {
            parts = self.core_parts(operations, latency)?;
        }
        if parts.is_empty() {
            let message = format!(
                "{name} needs Intel PEBS, AMD IBS, Arm SPE or a POWER PMU, and this machine has none of them"
            );
            return Err(Error::new(PERFEV_REASON_NO_PMU, libc::ENOENT, message).with_hint(
                "sample minor-faults for the first touch of each page; PERFEV_FALLBACK does that",
            ));
        }
        let default_rate = !others.iter().any(|term| matches!(term.key.text, "period" | "freq"));
        let mut event = Event {
            class: Class::Memory { default_rate },
            description: "Samples of memory accesses",
            ..Event::of(parts)
        };
        terms::apply_common(&mut event, &others)?;
        Ok(Some(event))
    }

    fn memory_part(&mut self, pmu: &Pmu, terms: &str, weighs: bool) -> Result<Part> {
        let terms = if terms.is_empty() { Vec::new() } else { parse_terms(terms)? };
        // The made-up terms' offsets mean nothing in the user's string.
        let unplaced = |error: Error| {
            Error::new(error.reason, error.errno, error.message.clone()).with_hint(error.hint.clone())
        };
        let mut part = self.event_on(pmu, None, 0, &terms).map_err(unplaced)?.parts.remove(0);
        part.attr.sample_type = FIELDS | if weighs { PERFEV_SAMPLE_WEIGHT } else { 0 };
        part.attr.set_freq(DEFAULT_FREQ);
        Ok(part)
    }

    /// SPE is exclusive, so one event takes loads and stores together.
    fn spe_parts(&mut self, operations: u32, latency: Option<u64>) -> Result<Vec<Part>> {
        let [loads, stores] =
            [PERFEV_MEM_LOAD, PERFEV_MEM_STORE].map(|kind| u8::from(operations & kind != 0));
        let latency = if loads == 1 { latency.unwrap_or(DEFAULT_LATENCY) } else { 0 };
        let terms = format!(
            "ts_enable=1,pa_enable=1,load_filter={loads},store_filter={stores},min_latency={latency}"
        );
        let mut parts = Vec::new();
        for pmu in self.pmus_where(|name| name.starts_with("arm_spe"))? {
            let mut part = self.memory_part(&pmu, &terms, loads == 1)?;
            part.attr.set_period(pmu.least_period().unwrap_or(DEFAULT_SPE_PERIOD));
            parts.push(part);
        }
        Ok(parts)
    }

    /// IBS samples operations of every kind, and the library drops those that were not asked for.
    fn ibs_parts(&mut self, operations: u32, latency: Option<u64>) -> Result<Vec<Part>> {
        let Some(pmu) = self.pmu("ibs_op")? else { return Ok(Vec::new()) };
        let mut part = self.memory_part(
            &pmu,
            &latency.map(|cycles| format!("ldlat={cycles}")).unwrap_or_default(),
            true,
        )?;
        part.filter.operations = operations;
        Ok(vec![part])
    }

    fn core_parts(&mut self, operations: u32, latency: Option<u64>) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        for pmu in self.cores()?.iter() {
            if operations & PERFEV_MEM_LOAD != 0 && pmu.alias("mem-loads")?.is_some() {
                if pmu.alias("mem-loads-aux")?.is_some() {
                    parts.push(Part { auxiliary: true, ..self.memory_part(pmu, "mem-loads-aux", true)? });
                }
                let latency = latency.or(pmu.field("ldlat")?.map(|_| DEFAULT_LATENCY));
                let terms =
                    latency.map_or("mem-loads".to_owned(), |cycles| format!("mem-loads,ldlat={cycles}"));
                parts.push(self.memory_part(pmu, &terms, true)?);
            }
            if operations & PERFEV_MEM_STORE != 0 && pmu.alias("mem-stores")?.is_some() {
                let weighs = operations & PERFEV_MEM_LOAD != 0;
                parts.push(Part {
                    scaling_group: u8::from(weighs),
                    ..self.memory_part(pmu, "mem-stores", weighs)?
                });
            }
        }
        Ok(parts)
    }
}

/// Follows the common modifiers, which IBS refuses and PEBS needs more of.
pub fn apply_modifiers(event: &mut Event, modifiers: Modifiers) {
    let mode = match (modifiers.has('u'), modifiers.has('k')) {
        (true, false) => PERFEV_MISC_USER,
        (false, true) => PERFEV_MISC_KERNEL,
        _ => 0,
    };
    if event.parts.is_empty() {
        // A stand-in keeps the modifiers for `substitute_minor_faults`.
        event.parts.push(Part::software(SW_MINOR_FAULTS));
        event.parts[0].attr.set(flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV, mode == PERFEV_MISC_USER);
        event.parts[0].attr.set(flag::EXCLUDE_USER, mode == PERFEV_MISC_KERNEL);
    }
    for part in &mut event.parts {
        if part.filter.operations != 0 {
            part.attr.set(flag::EXCLUDE_MODES, false);
            part.filter.mode = mode;
        }
    }
    // POWER has no levels of precision. Its memory events are told from Intel's by their width.
    let is_pebs = |part: &Part| part.kind == PmuKind::Core && part.attr.config >> 32 == 0;
    if modifiers.precision == 0 && event.parts.iter().any(is_pebs) {
        event.flags |= PERFEV_EVENT_MAX_PRECISION;
    }
}

/// Turns a memory event into one that needs no hardware. A minor fault is counted after its page exists,
/// so it has a physical address and a page size, which `page-faults` lacks.
pub fn substitute_minor_faults(event: &mut Event) {
    let mut part = Part::software(SW_MINOR_FAULTS);
    part.attr.flags = event.parts.first().map_or(0, |old| old.attr.flags & flag::EXCLUDE_MODES);
    part.attr.sample_type = FIELDS | PERFEV_SAMPLE_WEIGHT;
    part.attr.set_period(1);
    (event.parts, event.class, event.error) = (vec![part], Class::Memory { default_rate: true }, None);
    event.compromise(
        PERFEV_EVENT_SUBSTITUTED,
        "no hardware here samples memory accesses, so minor-faults stands in",
    );
}
