//! From a recording's attrs and features to its events and their [`IdIndex`].
//!
//! A pipe may send attrs between its records. They are appended in constant time. Everything is built anew only
//! when a change affects older events, or when the index has to double.

use super::bytes::Bytes;
use super::contents::{Changes, Contents, FileAttr};
use super::features::Features;
use super::format::feature;
use super::{simpleperf, tracing};
use crate::evsels::{add_evsels, evsel_of};
use crate::record::id_index::IdIndex;
use perfev_core::abi::PERFEV_MAX_EVENTS;
use perfev_core::error::Result;
use perfev_core::memory;
use perfev_core::uapi::{BRANCH_COUNTERS, TYPE_TRACEPOINT};
use perfev_events::host::PmuKind;
use perfev_events::{Class, Event, Events, Part, SharedEvents, check_count, name_of};
use std::collections::BTreeMap;

/// Each part has a copy of its PMU's name, so a longer one is cut.
const MAX_PMU_NAME_BYTES: usize = 256;
const MAX_PARTS: usize = 256;
const WHAT: &str = "the recording's events";

/// Keeps a recording's events, and their index, up to date with its [`Contents`].
#[derive(Default)]
pub struct EventList {
    /// An evsel has the same index as its attr.
    pub id_index: IdIndex,
    builder: Builder,
}

impl EventList {
    /// Brings `events` up to date. Returns a clone of the index if the older clones have to be replaced.
    pub fn update(&mut self, contents: &mut Contents, events: &SharedEvents) -> Result<Option<IdIndex>> {
        let changes = contents.take_changes();
        if self.can_append(contents, &changes) {
            let appended = events.update(|events| self.append(contents, &changes, &mut events.list));
            self.id_index.catch_up();
            return appended.map(|()| None);
        }
        let mut builder = Builder::new(&contents.features);
        let mut list = Vec::new();
        for attr in &contents.attrs {
            builder.add(attr, &mut list)?;
        }
        let mut id_index = IdIndex::try_with_capacity(contents.attrs.len(), contents.n_ids())?;
        add_evsels(&mut id_index, &list, true);
        let clone = id_index.try_clone()?;
        events.update(|events| *events = Events::of(Default::default(), list, Vec::new()));
        *self = Self { id_index, builder };
        Ok(Some(clone))
    }

    fn can_append(&self, contents: &Contents, changes: &Changes) -> bool {
        // Branch counters change the layout of the other parts of their event, and of the rest of their group.
        let changes_older_layouts = |(index, new): (usize, &FileAttr)| {
            new.attr.branch_sample_type & BRANCH_COUNTERS != 0 && self.builder.may_join_older(index, new)
        };
        let n_older = self.builder.n_attrs;
        !changes.affect_all
            && self.id_index.can_grow_to(contents.attrs.len(), contents.n_ids())
            && !(n_older..).zip(&contents.attrs[n_older..]).any(changes_older_layouts)
    }

    fn append(&mut self, contents: &Contents, changes: &Changes, list: &mut Vec<Event>) -> Result<()> {
        for &index in &changes.attrs_with_new_ids {
            let evsel = &self.id_index.evsels()[index];
            let ids = &mut list[evsel.event as usize].parts[evsel.part as usize].ids;
            let new_ids = &contents.attrs[index].ids[ids.len()..];
            memory::extend(ids, new_ids, WHAT)?;
            self.id_index.publish_ids(new_ids, index as u32)?;
        }
        for index in self.builder.n_attrs..contents.attrs.len() {
            let attr = &contents.attrs[index];
            self.builder.add(attr, list)?;
            let event = list.len() - 1;
            self.id_index.publish_evsel(evsel_of(list, event, list[event].parts.len() - 1, true))?;
            self.id_index.publish_ids(&attr.ids, index as u32)?;
        }
        Ok(())
    }
}

/// Makes events of attrs, one attr at a time, with what the features say about them.
#[derive(Default)]
struct Builder {
    /// From EVENT_DESC, by the index of the attr.
    names: Vec<String>,
    /// From simpleperf's META_INFO, by type and config.
    names_by_config: BTreeMap<(u32, u64), String>,
    /// From PMU_MAPPINGS, by type.
    pmu_names: BTreeMap<u32, String>,
    /// From GROUP_DESC: how many attrs each group has, by the index of its first.
    group_sizes: BTreeMap<usize, usize>,
    /// From TRACING_DATA, by id. Each goes to the first attr that has its id.
    tracepoints: BTreeMap<u64, Class>,
    /// How many attrs have been added.
    n_attrs: usize,
    /// The event that leads the latest group.
    group_leader: usize,
    /// The index of the first attr after that group.
    group_end: usize,
}

impl Builder {
    /// A feature that is malformed is ignored.
    fn new(features: &Features) -> Self {
        Self {
            names: features.get(feature::EVENT_DESC).and_then(parse_names).unwrap_or_default(),
            names_by_config: simpleperf::event_names(features.get(simpleperf::META_INFO).unwrap_or_default())
                .take(PERFEV_MAX_EVENTS as usize)
                .filter(|event| event.name.len() <= MAX_PMU_NAME_BYTES)
                .map(|event| ((event.kind, event.config), event.name))
                .collect(),
            pmu_names: features.get(feature::PMU_MAPPINGS).and_then(parse_pmu_names).unwrap_or_default(),
            group_sizes: features.get(feature::GROUP_DESC).and_then(parse_group_sizes).unwrap_or_default(),
            tracepoints: features.get(feature::TRACING_DATA).and_then(tracing::parse).unwrap_or_default(),
            ..Self::default()
        }
    }

    /// The name that the recording gives to the attr with this index.
    fn given_name<'a>(&'a self, index: usize, attr: &'a FileAttr) -> Option<&'a String> {
        attr.name.as_ref().or(self.names.get(index)).filter(|name| !name.is_empty())
    }

    /// False if the attr is sure to become an event of its own, outside any group.
    fn may_join_older(&self, index: usize, attr: &FileAttr) -> bool {
        !self.group_sizes.is_empty() || self.given_name(index, attr).is_some()
    }

    /// Makes the next attr the last part of the last event in `list`, which is most often a new event.
    fn add(&mut self, file_attr: &FileAttr, list: &mut Vec<Event>) -> Result<()> {
        let index = self.n_attrs;
        let attr = &file_attr.attr;
        let part = self.part_of(file_attr)?;
        let given_name = self.given_name(index, file_attr).cloned();
        if let Some(event) = list.last_mut()
            && given_name.as_ref() == Some(&event.name)
            && is_another_part(event, &part)
        {
            event.parts.push(part);
            event.derive_flags();
        } else {
            check_count(list.len() + 1)?;
            if let Some(&size) = self.group_sizes.get(&index) {
                self.group_leader = list.len();
                self.group_end = index.saturating_add(size);
            }
            let class =
                if attr.kind == TYPE_TRACEPOINT { self.tracepoints.remove(&attr.config) } else { None };
            let by_config = || self.names_by_config.get(&(attr.kind, attr.config)).cloned();
            let name = given_name.or_else(by_config).unwrap_or_else(|| match &class {
                Some(Class::Tracepoint { system, name, .. }) => format!("{system}:{name}"),
                _ => name_of(attr),
            });
            let mut event = Event {
                name,
                unit: if attr.is_clock() { "ns" } else { "" }.to_owned(),
                leader: if index < self.group_end { self.group_leader } else { list.len() },
                class: class.unwrap_or_default(),
                ..Event::of(vec![part])
            };
            event.derive_flags();
            memory::push(list, event, WHAT)?;
        }
        self.n_attrs += 1;
        Ok(())
    }

    fn part_of(&self, FileAttr { attr, ids, .. }: &FileAttr) -> Result<Part> {
        let mut part = Part::of_fixed_type(*attr).unwrap_or_else(|| match self.pmu_names.get(&attr.kind) {
            Some(pmu) => Part::new(pmu.get(..MAX_PMU_NAME_BYTES).unwrap_or(pmu), PmuKind::Other, *attr),
            None => Part::new(&format!("type {}", attr.kind), PmuKind::Other, *attr),
        });
        part.ids = memory::collect(ids.iter().copied(), WHAT)?;
        Ok(part)
    }
}

/// Neighbouring hardware attrs that share a name, but differ in type or config, are the parts of one event.
fn is_another_part(event: &Event, part: &Part) -> bool {
    let differs = |other: &Part| {
        other.kind != PmuKind::Software
            && (other.attr.kind != part.attr.kind || other.attr.config != part.attr.config)
    };
    part.kind != PmuKind::Software && event.parts.len() < MAX_PARTS && event.parts.iter().all(differs)
}

fn parse_names(section: &[u8]) -> Option<Vec<String>> {
    let mut from = Bytes::new(section);
    let count = from.u32()?;
    let attr_len = from.u32()?;
    let mut names = Vec::new();
    for _ in 0..count {
        let _attr = from.take(attr_len.into())?;
        let n_ids = from.u32()?;
        names.push(from.string()?);
        let _ids = from.take(8 * u64::from(n_ids))?;
    }
    Some(names)
}

fn parse_pmu_names(section: &[u8]) -> Option<BTreeMap<u32, String>> {
    let mut from = Bytes::new(section);
    let mut names = BTreeMap::new();
    for _ in 0..from.u32()? {
        let pmu_type = from.u32()?;
        names.insert(pmu_type, from.string()?);
    }
    Some(names)
}

fn parse_group_sizes(section: &[u8]) -> Option<BTreeMap<usize, usize>> {
    let mut from = Bytes::new(section);
    let mut sizes = BTreeMap::new();
    for _ in 0..from.u32()? {
        let _name = from.string()?;
        let first = from.u32()? as usize;
        sizes.insert(first, from.u32()? as usize);
    }
    Some(sizes)
}
