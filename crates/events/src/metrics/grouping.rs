//! Appending the events of formulas to a list, in groups that make their ratios meaningful.
//!
//! Events in one group count during the same time, so their ratio holds even when counters are multiplexed. The
//! groups are weak: one that the PMU cannot hold is opened event by event, and the value is then an estimate.

use super::compile::Compiled;
use super::formula::Formula;
use crate::event::Event;
use crate::host::pmu::PmuKind;
use crate::list::{EVENT_LIST, check_count};
use crate::part::{Part, family};
use crate::resolve::resolver::Resolver;
use perfev_core::abi::{PERFEV_EVENT_WEAK_GROUP, PERFEV_REASON_ABSENT_EVENT};
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use std::collections::{BTreeMap, BTreeSet};

/// What tells two events apart, whatever they were called.
type Key = Vec<(String, u32, [u64; 4])>;

fn key_of(event: &Event) -> Key {
    let words = |part: &Part| [part.attr.config, part.attr.config1, part.attr.config2, part.attr.flags];
    event.parts.iter().map(|part| (part.pmu.clone(), part.attr.kind, words(part))).collect()
}

/// Keeps a formula's core events to the core types that have all of them, and returns the names of those types.
/// A ratio of one type's misses to every type's instructions would mean nothing.
pub fn narrow_to_common_cores(events: &mut [Event]) -> Result<BTreeSet<String>> {
    let cores_of = |event: &Event| -> BTreeSet<String> {
        event.parts.iter().filter(|part| part.kind == PmuKind::Core).map(|part| part.pmu.clone()).collect()
    };
    let sets: Vec<BTreeSet<String>> = events.iter().map(cores_of).filter(|cores| !cores.is_empty()).collect();
    let Some(common) = sets.iter().cloned().reduce(|a, b| &a & &b) else { return Ok(BTreeSet::new()) };
    // A formula that names one event of each type adds them up on purpose.
    if common.is_empty() && sets.iter().all(|cores| cores.len() == 1) {
        return Ok(common);
    }
    if common.is_empty() {
        return Err(Error::new(
            PERFEV_REASON_ABSENT_EVENT,
            libc::ENOENT,
            "no core type has all of its events",
        ));
    }
    for event in events {
        event.parts.retain(|part| part.kind != PmuKind::Core || common.contains(&part.pmu));
    }
    Ok(common)
}

/// The events that are being appended to a list.
pub struct Appended {
    /// The index that the first will have.
    first: usize,
    pub events: Vec<Event>,
    /// For each event, the groups that have it. A group maps its members to their indices.
    groups_with: BTreeMap<Key, Vec<usize>>,
    groups: Vec<BTreeMap<Key, usize>>,
}

impl Appended {
    pub fn new(first: usize) -> Self {
        Self { first, events: Vec::new(), groups_with: BTreeMap::new(), groups: Vec::new() }
    }

    /// Adds a formula's events, unless a group that is already here has all that belong together.
    pub fn add(
        &mut self,
        resolver: &mut Resolver<'_>,
        compiled: Compiled,
        may_group: bool,
    ) -> Result<Formula> {
        let Compiled { mut formula, events } = compiled;
        let mut together: BTreeMap<String, Vec<&Event>> = BTreeMap::new();
        let mut sets = Vec::new();
        for event in &events {
            match event.parts.first() {
                Some(part) if may_group && takes_any_counter(resolver, part)? => {
                    together.entry(boxes_of(event, part)).or_default().push(event)
                }
                _ => sets.push(vec![event]),
            }
        }
        let mut indices = BTreeMap::new();
        for set in together.into_values().chain(sets) {
            let group = self.group_with(&set)?;
            indices.extend(
                set.iter().map(|event| key_of(event)).map(|key| (key.clone(), self.groups[group][&key])),
            );
        }
        formula.renumber(|local| indices[&key_of(&events[local])]);
        Ok(formula)
    }

    fn group_with(&mut self, set: &[&Event]) -> Result<usize> {
        let keys: Vec<Key> = set.iter().map(|event| key_of(event)).collect();
        let mut candidates = self.groups_with.get(&keys[0]).into_iter().flatten();
        if let Some(&known) =
            candidates.find(|&&group| keys.iter().all(|key| self.groups[group].contains_key(key)))
        {
            return Ok(known);
        }
        let leader = self.first + self.events.len();
        let mut members = BTreeMap::new();
        for (&event, key) in set.iter().zip(keys) {
            if members.contains_key(&key) {
                continue;
            }
            let index = self.first + self.events.len();
            check_count(index + 1)?;
            let flags = event.flags | if set.len() > 1 { PERFEV_EVENT_WEAK_GROUP } else { 0 };
            memory::push(&mut self.events, Event { leader, flags, span: 0..0, ..event.clone() }, EVENT_LIST)?;
            self.groups_with.entry(key.clone()).or_default().push(self.groups.len());
            members.insert(key, index);
        }
        self.groups.push(members);
        Ok(self.groups.len() - 1)
    }
}

/// Only events on the same PMUs can be one group.
fn boxes_of(event: &Event, first: &Part) -> String {
    format!("{} {} {}", family(first), first.pmu, event.parts.len())
}

/// Software events never wait for a counter. Intel's top-down events share one of their own, and the open groups them.
fn takes_any_counter(resolver: &mut Resolver<'_>, part: &Part) -> Result<bool> {
    Ok(match part.kind {
        PmuKind::Software => false,
        _ if part.is_slots() || part.is_top_down_metric() => match resolver.pmu(&part.pmu)? {
            Some(pmu) => !pmu.has_alias("slots")?,
            None => true,
        },
        _ => true,
    })
}
