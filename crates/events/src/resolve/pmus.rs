//! Which PMUs a name means, and how their events fold into one.

use super::resolver::unknown;
use super::{
    Attr, Error, Event, PERFEV_REASON_ABSENT_EVENT, PERFEV_REASON_NO_PMU, PERFEV_REASON_TERM,
    PERFEV_REASON_UNKNOWN_EVENT, PMU_TYPE_SHIFT, Part, Pmu, PmuKind, Resolver, Result, TYPE_HARDWARE,
    TYPE_HW_CACHE, TYPE_RAW, memory, names,
};
use crate::spec::{Term, Word, did_you_mean, is_glob, matches_glob};
use perfev_core::error::quote;
use std::rc::Rc;

const UNCORE_PREFIX: &str = "uncore_";
const MSR_EVENTS: [&str; 8] =
    ["tsc", "aperf", "mperf", "pperf", "smi", "ptsc", "irperf", "cpu_thermal_margin"];
/// What hiperf's "arm_spe_0" means: timestamps, physical addresses and time, jitter, and all three filters.
const HIPERF_SPE_CONFIG: u64 = 0x7_0001_0007;

/// A box's number: decimal, or an address of three or more hexadecimal digits.
fn is_box_number(text: &str) -> bool {
    let all = |digit: fn(&u8) -> bool| text.as_bytes().iter().all(digit);
    !text.is_empty() && (all(u8::is_ascii_digit) || text.len() >= 3 && all(u8::is_ascii_hexdigit))
}

/// What like PMUs have in common: all core types are one family, and so are the boxes of an uncore unit.
pub fn family(part: &Part) -> &str {
    match part.pmu.rsplit_once('_') {
        _ if part.kind == PmuKind::Core => "cpu",
        Some((unit, number)) if is_box_number(number) => unit,
        _ => &part.pmu,
    }
}

fn pmu_matches(pattern: &str, name: &str) -> bool {
    [Some(name), name.strip_prefix(UNCORE_PREFIX)].into_iter().flatten().any(|name| {
        match name.strip_prefix(pattern) {
            _ if is_glob(pattern) => matches_glob(pattern, name),
            Some(suffix) => suffix.is_empty() || is_box_number(suffix.strip_prefix('_').unwrap_or(suffix)),
            None => false,
        }
    })
}

pub fn absent_msr(name: &Word<'_>) -> Option<Error> {
    MSR_EVENTS.iter().find(|known| known.eq_ignore_ascii_case(name.text)).map(|known| {
        let message =
            format!("this CPU does not have the register behind msr/{known}/, or a hypervisor hides it");
        Error::new(PERFEV_REASON_ABSENT_EVENT, libc::ENOENT, message)
            .with_hint("`perfev list 'msr/*'` shows those that it has")
            .at(&name.span)
    })
}

impl Resolver<'_> {
    pub fn pmu(&mut self, name: &str) -> Result<Option<Rc<Pmu>>> {
        if !self.pmus.contains_key(name) {
            self.pmus.insert(name.to_owned(), self.host.pmu(name)?.map(Rc::new));
        }
        Ok(self.pmus[name].clone())
    }

    pub fn pmu_names(&mut self) -> Result<Rc<[String]>> {
        let names = self.pmu_names.take().map_or_else(|| self.host.pmu_names().map(Rc::from), Ok)?;
        Ok(Rc::clone(self.pmu_names.insert(names)))
    }

    pub fn pmus_where(&mut self, wanted: impl Fn(&str) -> bool) -> Result<Vec<Rc<Pmu>>> {
        self.pmu_names()?
            .iter()
            .filter(|name| wanted(name))
            .filter_map(|name| self.pmu(name).transpose())
            .collect()
    }

    pub fn cores(&mut self) -> Result<Rc<[Rc<Pmu>]>> {
        let cores = match self.cores.take() {
            Some(known) => known,
            None => self
                .host
                .core_pmu_names()?
                .iter()
                .filter_map(|name| self.pmu(name).transpose())
                .collect::<Result<_>>()?,
        };
        Ok(Rc::clone(self.cores.insert(cores)))
    }

    /// A generic or raw event, tied to one core PMU if there are several.
    pub fn on_core(&mut self, core: &Pmu, mut attr: Attr) -> Result<Part> {
        if self.cores()?.len() < 2 {
            return Ok(Part::new(&core.name, core.kind, attr));
        }
        if attr.kind == TYPE_RAW {
            attr.kind = core.type_number;
        } else {
            attr.config |= u64::from(core.type_number) << PMU_TYPE_SHIFT;
        }
        Ok(Part::on(core, attr))
    }

    /// Left alone, the kernel would give the event to one core type, and count nothing on the others.
    pub fn on_each_core(&mut self, attr: Attr) -> Result<Vec<Part>> {
        let parts: Vec<Part> =
            self.cores()?.iter().map(|core| self.on_core(core, attr)).collect::<Result<_>>()?;
        Ok(if parts.is_empty() { Part::of_fixed_type(attr).into_iter().collect() } else { parts })
    }

    /// The parts for an attr that names its PMU by number only.
    pub fn parts_for_attr(&mut self, attr: Attr) -> Result<Vec<Part>> {
        let named_type =
            if attr.is_generic_hardware() { (attr.config >> PMU_TYPE_SHIFT) as u32 } else { attr.kind };
        // Type 4 is "raw" on most machines, but one core type's own on a hybrid Intel.
        let is_unbound = match attr.kind {
            TYPE_HARDWARE | TYPE_HW_CACHE => named_type == 0,
            TYPE_RAW => self.cores()?.iter().all(|core| core.type_number != TYPE_RAW),
            _ => false,
        };
        if is_unbound {
            return self.on_each_core(attr);
        }
        let fixed = Part::of_fixed_type(attr);
        let pmus = if fixed.as_ref().is_some_and(|part| part.kind == PmuKind::Software) {
            Vec::new()
        } else {
            self.pmus_where(|_| true)?
        };
        let listed = pmus.iter().find(|pmu| pmu.type_number == named_type).map(|pmu| Part::on(pmu, attr));
        Ok(vec![
            listed
                .or(fixed)
                .unwrap_or_else(|| Part::new(&format!("type {}", attr.kind), PmuKind::Other, attr)),
        ])
    }

    /// `pmu/terms/`, `alias` or `alias/terms/`.
    pub fn sysfs_name(&mut self, name: &Word<'_>, terms: Option<&[Term<'_>]>) -> Result<Vec<Event>> {
        let is_hiperf_spe = self.takes_mobile_names() && name.text == "arm_spe_0";
        let (pmu_name, terms) = match name.text {
            "cs-etm" => ("cs_etm", terms.or(Some(&[]))),
            other => (other, terms.or(is_hiperf_spe.then_some(&[]))),
        };
        let mut tries = Vec::new();
        if let Some(terms) = terms {
            let pmus = match if is_glob(pmu_name) { None } else { self.pmu(pmu_name)? } {
                Some(exact) => vec![exact],
                None => self.pmus_where(|known| pmu_matches(pmu_name, known))?,
            };
            let config = if is_hiperf_spe { HIPERF_SPE_CONFIG } else { 0 };
            tries.extend(pmus.iter().map(|pmu| self.event_on(pmu, None, config, terms)));
        }
        let mut alias_term = None;
        if tries.is_empty() {
            for pmu in self.pmus_where(|_| true)? {
                if let Some(alias) = pmu.alias_in_any_case(name.text)? {
                    tries.push(self.event_on(&pmu, Some(alias), 0, terms.unwrap_or_default()));
                    alias_term = Some(name.text.to_owned());
                }
            }
        }
        if tries.is_empty() {
            return Err(self.not_found(name, terms.is_some()));
        }
        let mut events = fold(tries)?;
        if events.len() > 1 {
            let terms: Vec<String> =
                alias_term.into_iter().chain(terms.into_iter().flatten().map(Term::to_string)).collect();
            for event in &mut events {
                let first = &event.parts[0];
                let pmu = if event.parts.len() == 1 { &first.pmu } else { family(first) };
                // Core types share no name, so theirs keeps the string as it was typed.
                if event.parts.len() == 1 || first.kind != PmuKind::Core {
                    event.name = format!("{pmu}/{}/", terms.join(","));
                }
            }
        }
        Ok(events)
    }

    fn not_found(&mut self, name: &Word<'_>, has_slashes: bool) -> Error {
        let pmus = self.pmus_where(|_| true).unwrap_or_default();
        if let Some(absent) = absent_msr(name) {
            return absent;
        }
        if pmus.iter().any(|pmu| pmu.name == name.text) {
            return unknown(
                "event",
                name,
                format!("it is a PMU: write {}/EVENT/ or {0}/FIELD=VALUE/", name.text),
            );
        }
        let mut known =
            [names::usual_names(), names::other_names(), memory::NAMES.map(str::to_owned).to_vec()].concat();
        known.extend(pmus.iter().flat_map(|pmu| pmu.alias_names().unwrap_or_default()).cloned());
        known.extend(pmus.iter().filter(|_| has_slashes).map(|pmu| pmu.name.clone()));
        let near = did_you_mean(name.text, &known, "");
        if has_slashes && (near.is_empty() || name.text == "cpu") {
            let cores: Vec<&str> =
                pmus.iter().filter(|pmu| pmu.kind == PmuKind::Core).map(|pmu| pmu.name.as_str()).collect();
            let hint = match cores[..] {
                [] => "it has no hardware PMU at all, like most virtual machines; software events such as cpu-clock work".to_owned(),
                _ => format!("its core PMUs are {}; `perfev doctor` lists the others", cores.join(" and ")),
            };
            let message = format!("this machine has no PMU named {}", quote(name.text));
            return Error::new(PERFEV_REASON_NO_PMU, libc::ENOENT, message).with_hint(hint).at(&name.span);
        }
        let otherwise = match name.text.strip_prefix("0x") {
            Some(digits) => format!("write a raw event as r{digits}, or set PERFEV_HOST_MOBILE_NAMES"),
            None if name.text.contains('.') => {
                "vendors' own event names need libpfm4 and perfev_events_add_attr".to_owned()
            }
            None => "`perfev list` shows this machine's events".to_owned(),
        };
        unknown("event", name, if near.is_empty() { otherwise } else { near })
    }
}

/// One event for each family. A PMU that refuses the terms drops out, as long as another takes them.
fn fold(tries: Vec<Result<Event>>) -> Result<Vec<Event>> {
    let (mut events, mut refusal): (Vec<Event>, _) = (Vec::new(), None);
    for tried in tries {
        match tried {
            Ok(mut event) => {
                let alike = |other: &&mut Event| {
                    family(&other.parts[0]) == family(&event.parts[0])
                        && other.scale == event.scale
                        && other.unit == event.unit
                };
                match events.iter_mut().find(alike) {
                    Some(other) => other.parts.append(&mut event.parts),
                    None => events.push(event),
                }
            }
            Err(error)
                if matches!(
                    error.reason,
                    PERFEV_REASON_TERM | PERFEV_REASON_UNKNOWN_EVENT | PERFEV_REASON_ABSENT_EVENT
                ) =>
            {
                refusal = refusal.or(Some(error));
            }
            Err(error) => return Err(error),
        }
    }
    refusal.filter(|_| events.is_empty()).map_or(Ok(events), Err)
}
