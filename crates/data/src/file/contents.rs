//! What a recording says about itself: its header, its events, and their names and formats.

use super::bytes::{Bytes, text};
use super::input::{Input, Supply};
use super::{
    Arc, Error, FILE_HEADER_BYTES, Features, MAGIC, MAX_SECTION_BYTES, PIPE_HEADER_BYTES, SECTION_BYTES,
    TimeConversion, feature, too_large, tool, tracing, truncated,
};
use crate::id_index_of;
use crate::record::{self, IdIndex, kind};
use perfev_core::error::Result;
use perfev_core::uapi::{Attr, TYPE_TRACEPOINT};
use perfev_events::host::PmuKind;
use perfev_events::{Class, Event, Events, Part, name_of};
use perfev_sys::Deadline;
use std::collections::BTreeMap;
use zerocopy::IntoBytes;

const MAX_ATTRS: usize = 65536;
const MAX_DESCRIPTION_BYTES: u64 = 64 << 20;
const MAX_IDS: usize = 1 << 22;

/// Where a file's parts lie. A pipe has none of this.
#[derive(Clone, Copy)]
pub struct FileHeader {
    pub data_start: u64,
    /// `None` if the writer never finished.
    pub data_end: Option<u64>,
    feature_bits: [u64; 4],
}

struct Described {
    attr: Attr,
    ids: Vec<u64>,
    name: Option<String>,
}

#[derive(Default)]
pub struct Contents {
    pub features: Arc<Features>,
    attrs: Vec<Described>,
    /// The index of the attr that has each id.
    owners: BTreeMap<u64, usize>,
    n_ids: usize,
    described_bytes: u64,
    pub conversion: Option<TimeConversion>,
    /// The type of the SPE PMU, if the recording has its trace.
    pub spe_type: Option<u32>,
    /// Something has changed since the last [`Contents::events`].
    pub is_stale: bool,
}

fn not_perf_data(start: &[u8]) -> Error {
    match start.get(..8) {
        Some(b"2ELIFREP") => Error::format("the recording is big-endian, which libperfev does not read")
            .with_hint("use perf on it"),
        Some(b"PERFFILE") => Error::format(
            "the recording is in the format from before Linux 3.4, which libperfev does not read",
        ),
        None if start.is_empty() => Error::format("the recording is empty"),
        _ if MAGIC.starts_with(&start[..start.len().min(8)]) => truncated("within its header"),
        _ => Error::format("this is not a perf.data recording: it does not start with PERFILE2"),
    }
}

pub fn directory_error() -> Error {
    Error::format("the recording is a perf.data directory, as `perf record --threads` writes, which libperfev does not read")
        .with_hint("`perf inject -i DIRECTORY -o - >FILE` makes one file of it")
}

fn attr_from(bytes: &[u8]) -> Option<Attr> {
    Attr::from_bytes(&bytes[..bytes.len().min(size_of::<Attr>())])
}

impl Contents {
    /// Leaves the input at the first record.
    pub fn read_header(&mut self, input: &mut Input) -> Result<Option<FileHeader>> {
        let has_start = input.need(PIPE_HEADER_BYTES, Deadline::NEVER)? == Supply::Enough;
        let start = input.window.get();
        let len = start
            .strip_prefix(MAGIC)
            .filter(|_| has_start)
            .and_then(|rest| Bytes(rest).u64())
            .ok_or_else(|| not_perf_data(start))?;
        if len == PIPE_HEADER_BYTES as u64 {
            input.window.consume(PIPE_HEADER_BYTES);
            return Ok(None);
        }
        let can_seek = input.file_len.is_some();
        let mut read = |offset: u64, len: u64, what: &str| {
            input.section(offset, len, what)?.ok_or_else(|| truncated(&format!("within {what}")))
        };
        let words = Bytes(&read(0, FILE_HEADER_BYTES as u64, "its header")?).words();
        let [_, _, entry_len, attrs_at, attrs_len, data_start, data_len, _, _, a, b, c, d] = words[..] else {
            return Err(not_perf_data(MAGIC));
        };
        if !((Attr::MIN_BYTES + SECTION_BYTES) as u64..=4096).contains(&entry_len) {
            return Err(Error::format(format!(
                "the recording's header gives its attrs a size of {entry_len} bytes"
            )));
        }
        for entry in read(attrs_at, attrs_len, "its attrs")?.chunks_exact(entry_len as usize) {
            let (attr, place) = entry.split_at(entry.len() - SECTION_BYTES);
            let place = Bytes(place).words();
            self.add_attr(attr, Bytes(&read(place[0], place[1], "its ids")?).words())?;
        }
        let feature_bits = if len < FILE_HEADER_BYTES as u64 { [0; 4] } else { [a, b, c, d] };
        let header = FileHeader {
            data_start,
            data_end: (data_len != 0).then(|| data_start.saturating_add(data_len).min(u64::MAX - 1)),
            feature_bits,
        };
        if feature_bits[0] >> feature::DIR_FORMAT & 1 == 1 {
            return Err(directory_error());
        }
        if can_seek {
            input.seek(data_start);
        } else {
            read(0, data_start, "its header")?;
            input.window.consume(data_start as usize);
        }
        Ok(Some(header))
    }

    /// The table of sections follows the data, so a pipe can only give it at its end.
    pub fn read_features(&mut self, input: &mut Input, header: &FileHeader) -> Result<()> {
        let Some(table_at) = header.data_end else {
            return Err(truncated("before its end: its header gives no length"));
        };
        let ids: Vec<u32> = (0..feature::COUNT)
            .filter(|&id| header.feature_bits[id as usize / 64] >> (id % 64) & 1 == 1)
            .collect();
        let limit = std::mem::replace(&mut input.limit, u64::MAX);
        let mut read = |offset: u64, len: u64| {
            input
                .section(offset, len, "its features")?
                .ok_or_else(|| truncated("within the features at its end"))
        };
        let outcome = read(table_at, (ids.len() * SECTION_BYTES) as u64).and_then(|table| {
            let places = Bytes(&table).words();
            let total = places.chunks(2).fold(0u64, |total, place| total.saturating_add(place[1]));
            ids.iter().zip(places.chunks(2)).try_for_each(|(&id, place)| {
                let section = read(place[0], place[1])?;
                self.features.set(id, section);
                if total > MAX_SECTION_BYTES { Err(too_large("its features", total)) } else { Ok(()) }
            })
        });
        (input.limit, self.is_stale) = (limit, true);
        outcome
    }

    fn add_attr(&mut self, attr: &[u8], ids: Vec<u64>) -> Result<()> {
        self.n_ids += ids.len();
        if self.attrs.len() == MAX_ATTRS || self.n_ids > MAX_IDS {
            return Err(Error::limit(format!(
                "the recording has more than {MAX_ATTRS} attrs or {MAX_IDS} ids"
            )));
        }
        // In a pipe, an attr whose first id is known brings more ids for that id's attr.
        let attr = attr_from(attr).ok_or_else(|| Error::format("an attr is malformed"))?;
        let continued = ids
            .first()
            .and_then(|id| self.owners.get(id))
            .copied()
            .filter(|&owner| self.attrs[owner].attr == attr);
        let index = continued.unwrap_or(self.attrs.len());
        self.attrs.extend(continued.is_none().then(|| Described { attr, ids: Vec::new(), name: None }));
        for id in ids {
            if let std::collections::btree_map::Entry::Vacant(unknown) = self.owners.entry(id) {
                unknown.insert(index);
                self.attrs[index].ids.push(id);
            }
        }
        self.is_stale = true;
        Ok(())
    }

    /// Learns from a tool's record. True if that is all there is to it, and it is not passed on.
    pub fn absorb(&mut self, words: &[u64]) -> Result<bool> {
        let (head, bytes) = (words[0], words.as_bytes());
        let body = &bytes[8..record::size(head)];
        // Compression lets a small file describe itself at any length.
        if matches!(
            kind(head),
            tool::ATTR | tool::FEATURE | tool::TRACING_DATA | tool::BUILD_ID | tool::EVENT_UPDATE
        ) {
            self.described_bytes += bytes.len() as u64;
            if self.described_bytes > MAX_DESCRIPTION_BYTES {
                return Err(Error::limit(format!(
                    "the recording describes itself in more than {MAX_DESCRIPTION_BYTES} bytes of records"
                )));
            }
        }
        match (kind(head), words) {
            (tool::ATTR, &[_, type_and_size, ..]) => {
                let len = ((type_and_size >> 32) as usize).max(Attr::MIN_BYTES);
                let (attr, ids) = body.split_at_checked(len).ok_or_else(|| record::malformed(head))?;
                self.add_attr(attr, Bytes(ids).words())?;
            }
            // perf ends its features with an empty one, whose id is the first that its version does not know.
            (tool::FEATURE, &[_, 20..64]) => return Ok(true),
            (tool::FEATURE, &[_, id, ..]) => self
                .features
                .set(id.min(feature::COUNT.into()) as u32, body.get(8..).unwrap_or_default().to_vec()),
            (tool::TRACING_DATA, _) => {
                self.features.set(feature::TRACING_DATA, bytes[record::size(head)..].to_vec())
            }
            (tool::BUILD_ID, _) => return Ok((self.features.add_build_ids(bytes), true).1),
            (tool::EVENT_UPDATE, &[_, tool::UPDATE_NAME, id, ref name @ ..]) => {
                self.owners
                    .get(&id)
                    .iter()
                    .for_each(|&&owner| self.attrs[owner].name = Some(text(name.as_bytes())));
            }
            (tool::EVENT_UPDATE | tool::EVENT_TYPE, _) => return Ok(true),
            (tool::TIME_CONV, &[_, shift, mult, zero, ref newer @ ..]) => {
                let (cycles, mask) = match *newer {
                    [cycles, mask, capabilities, ..] if capabilities >> 8 & 0xff != 0 => (cycles, mask),
                    _ => (0, 0),
                };
                self.conversion = Some(TimeConversion { shift, mult, zero, cycles, mask });
                return Ok(false);
            }
            (tool::AUXTRACE_INFO, &[_, trace, ref details @ ..]) if trace as u32 == tool::TRACE_ARM_SPE => {
                // The first version has the type and one more word; the second starts with two others.
                self.spe_type =
                    details.get(if details.len() == 2 { 0 } else { 2 }).map(|&number| number as u32);
                self.is_stale = true;
                return Ok(false);
            }
            _ => return Ok(false),
        }
        self.is_stale = true;
        Ok(true)
    }

    fn described_names(&self) -> Option<Vec<String>> {
        let mut from = Bytes(self.features.get(feature::EVENT_DESC)?);
        let (count, attr_len) = (from.u32()?, from.u32()?);
        let name = |_| {
            let (_attr, n_ids, name) = (from.take(attr_len.into())?, from.u32()?, from.string()?);
            from.take(8 * u64::from(n_ids)).map(|_| name)
        };
        (0..count).map(name).collect()
    }

    fn pmu_names(&self) -> Option<BTreeMap<u32, String>> {
        let mut from = Bytes(self.features.get(feature::PMU_MAPPINGS)?);
        (0..from.u32()?)
            .map(|_| Some((from.u32()?, from.string()?)))
            .collect::<Option<Vec<_>>>()
            .map(BTreeMap::from_iter)
    }

    /// The first attr and the size of each group.
    fn groups(&self) -> Option<BTreeMap<usize, usize>> {
        let mut from = Bytes(self.features.get(feature::GROUP_DESC)?);
        (0..from.u32()?)
            .map(|_| from.string().and_then(|_| Some((from.u32()? as usize, from.u32()? as usize))))
            .collect::<Option<Vec<_>>>()
            .map(BTreeMap::from_iter)
    }

    /// Neighbouring hardware attrs that differ but share a name are the parts of one event.
    pub fn events(&mut self) -> (Events, IdIndex) {
        self.is_stale = false;
        let (names, pmus, groups) = (
            self.described_names().unwrap_or_default(),
            self.pmu_names().unwrap_or_default(),
            self.groups().unwrap_or_default(),
        );
        let mut tracepoints =
            self.features.get(feature::TRACING_DATA).and_then(tracing::parse).unwrap_or_default();
        let (mut list, mut group): (Vec<Event>, _) = (Vec::new(), (0, 0));
        for (index, Described { attr, ids, name }) in self.attrs.iter().enumerate() {
            let pmu = pmus.get(&attr.kind).cloned().unwrap_or_else(|| format!("type {}", attr.kind));
            let mut part = Part::of_fixed_type(*attr)
                .unwrap_or_else(|| Part::new(pmu.get(..256).unwrap_or(&pmu), PmuKind::Other, *attr));
            part.ids.clone_from(ids);
            let class = if attr.kind == TYPE_TRACEPOINT { tracepoints.remove(&attr.config) } else { None };
            let given = name.as_ref().or(names.get(index)).filter(|name| !name.is_empty()).cloned();
            let is_sibling = |event: &&mut Event| {
                let differs = |other: &Part| {
                    other.kind != PmuKind::Software
                        && (other.attr.kind, other.attr.config) != (attr.kind, attr.config)
                };
                Some(&event.name) == given.as_ref()
                    && part.kind != PmuKind::Software
                    && event.parts.len() < 256
                    && event.parts.iter().all(differs)
            };
            if let Some(event) = list.last_mut().filter(is_sibling) {
                event.parts.push(part);
            } else {
                group =
                    groups.get(&index).map_or(group, |members| (list.len(), index.saturating_add(*members)));
                let name = given.unwrap_or_else(|| match &class {
                    Some(Class::Tracepoint { system, name, .. }) => format!("{system}:{name}"),
                    _ => name_of(attr),
                });
                let leader = if index < group.1 { group.0 } else { list.len() };
                let unit = if attr.is_clock() { "ns" } else { "" }.to_owned();
                list.push(Event {
                    name,
                    unit,
                    leader,
                    class: class.unwrap_or_default(),
                    ..Event::of(vec![part])
                });
            }
        }
        let id_index = id_index_of(&list, true);
        list.iter_mut().for_each(Event::derive_flags);
        (Events { list, ..Events::default() }, id_index)
    }
}
