//! What a writer says about its events.

use super::bytes::{Put, built};
use super::format::{feature, tool};
use super::machine_features;
use super::source::Source;
use crate::record::words::header;
use perfev_core::abi::{
    PERFEV_EVENT_SUBSTITUTED, PERFEV_EVENT_USER_ONLY, PERFEV_SAMPLE_BRANCH_STACK, PERFEV_SAMPLE_READ,
};
use perfev_core::uapi::{Attr, FORMAT_ID, TYPE_TRACEPOINT};
use perfev_events::{Event, Events, Part, name_of};
use perfev_sys::TimeConversion;
use std::collections::BTreeMap;
use zerocopy::IntoBytes;

/// These describe how a recording was stored, and would be untrue of a copy.
const NOT_COPIED: [u32; 4] = [feature::BUILD_ID, feature::AUXTRACE, feature::DIR_FORMAT, feature::COMPRESSED];

/// Feature sections, by their ids.
pub type FeatureSections = BTreeMap<u32, Vec<u8>>;

/// Names one part of one event, by their indices.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartIndex {
    event: usize,
    part: usize,
}

/// One attr, as it is stored.
pub struct StoredAttr {
    pub index: PartIndex,
    pub name: String,
    pub attr: Vec<u8>,
    pub ids: Vec<u64>,
}

/// A part that gets an attr in the recording.
struct OpenedPart<'a> {
    index: PartIndex,
    event: &'a Event,
    part: &'a Part,
}

/// Auxiliary parts come last, so that the events keep their indices.
fn opened_parts(events: &Events, is_live: bool) -> Vec<OpenedPart<'_>> {
    let mut parts = Vec::new();
    for (event_index, event) in events.list.iter().enumerate() {
        for (part_index, part) in event.parts.iter().enumerate() {
            if !is_live || !part.ids.is_empty() {
                parts.push(OpenedPart {
                    index: PartIndex { event: event_index, part: part_index },
                    event,
                    part,
                });
            }
        }
    }
    parts.sort_unstable_by_key(|opened| (opened.part.auxiliary, opened.index));
    parts
}

fn any_samples(parts: &[OpenedPart<'_>], field: u64) -> bool {
    parts.iter().any(|opened| opened.part.attr.sample_type & field != 0)
}

/// The attrs to write for a source's events, as they are now.
pub fn stored_attrs(source: &Source) -> Vec<StoredAttr> {
    store(&opened_parts(&source.events.lock(), source.is_live()), source.is_live())
}

/// An older perf refuses an attr that is longer than its own, or has a bit that it does not know. So nothing is
/// stored that no reader needs.
fn store(parts: &[OpenedPart<'_>], is_live: bool) -> Vec<StoredAttr> {
    let needs_read_format = !is_live || any_samples(parts, PERFEV_SAMPLE_READ);
    let len = parts.iter().map(|opened| opened.part.attr.shortest_size()).max().unwrap_or(Attr::MIN_BYTES);
    let store_one = |&OpenedPart { index, event, part }: &OpenedPart<'_>| {
        let mut attr = Attr { size: len as u32, ..part.attr };
        if !needs_read_format {
            attr.read_format = FORMAT_ID;
        }
        if part.probe.is_some() {
            // It is an address in this process.
            attr.config1 = 0;
        }
        // After a compromise, the event's own name would mislead whoever reads the file.
        let is_as_named =
            !event.has(PERFEV_EVENT_SUBSTITUTED | PERFEV_EVENT_USER_ONLY) || attr.kind >= TYPE_TRACEPOINT;
        let name = if part.auxiliary || !is_as_named { name_of(&attr) } else { event.name.clone() };
        StoredAttr { index, name, attr: attr.as_bytes()[..len].to_vec(), ids: part.ids.clone() }
    };
    parts.iter().map(store_one).collect()
}

/// The features that describe a source's events and its machine.
pub fn features_of(source: &Source) -> FeatureSections {
    let events = source.events.lock();
    let mut features = match &source.features {
        Some(recorded) => (0..feature::COUNT)
            .filter(|id| !NOT_COPIED.contains(id))
            .filter_map(|id| Some((id, recorded.get(id)?.to_vec())))
            .collect(),
        None => machine_features::of(&events),
    };
    let parts = opened_parts(&events, source.is_live());
    features.insert(feature::EVENT_DESC, event_desc(&store(&parts, source.is_live())));
    features.remove(&feature::GROUP_DESC);
    if let Some(groups) = group_desc(&parts) {
        features.insert(feature::GROUP_DESC, groups);
    }
    if any_samples(&parts, PERFEV_SAMPLE_BRANCH_STACK) {
        features.insert(feature::BRANCH_STACK, Vec::new());
    }
    features
}

fn event_desc(stored: &[StoredAttr]) -> Vec<u8> {
    let mut out = Vec::new();
    out.u32(stored.len() as u32).u32(stored.first().map_or(0, |first| first.attr.len() as u32));
    for StoredAttr { name, attr, ids, .. } in stored {
        out.bytes(attr).u32(ids.len() as u32).string(name.as_bytes()).bytes(ids.as_bytes());
    }
    out
}

/// perf takes a group to be a run of attrs. One that is split by core type is no such run, and is left out.
fn group_desc(parts: &[OpenedPart<'_>]) -> Option<Vec<u8>> {
    let is_unsplit =
        |opened: &OpenedPart<'_>| opened.event.parts.iter().filter(|part| !part.auxiliary).count() == 1;
    let main_parts = &parts[..parts.partition_point(|opened| !opened.part.auxiliary)];
    let mut groups = Vec::new();
    let mut count = 0;
    let mut first = 0;
    for run in main_parts.chunk_by(|a, b| a.event.leader == b.event.leader) {
        if run.len() > 1 && run.iter().all(is_unsplit) {
            groups.string(b"{anon_group}").u32(first).u32(run.len() as u32);
            count += 1;
        }
        first += run.len() as u32;
    }
    (count != 0).then(|| built(|out| out.u32(count).bytes(&groups)))
}

/// The records that perf needs before it can decode a live monitor's SPE trace. Empty if it has none.
pub fn trace_preamble(source: &Source) -> Vec<u64> {
    let events = source.events.lock();
    let Some(spe) = events.list.iter().flat_map(|event| &event.parts).find(|part| part.is_spe()) else {
        return Vec::new();
    };
    // Without a TIME_CONV perf divides by zero, so ticks stand for nanoseconds if nothing better is known.
    let TimeConversion { shift, mult, zero, cycles, mask } =
        source.conversion.unwrap_or(TimeConversion { mult: 1, ..TimeConversion::default() });
    let capabilities = tool::CAP_USER_TIME_ZERO | if mask != 0 { tool::CAP_USER_TIME_SHORT } else { 0 };
    let per_cpu_mmaps = 1;
    let mut words = Vec::new();
    let mut put_record = |kind: u32, body: &[u64]| {
        words.push(header(kind, 0, 8 * (1 + body.len())));
        words.extend_from_slice(body);
    };
    put_record(tool::TIME_CONV, &[shift, mult, zero, cycles, mask, capabilities]);
    put_record(tool::AUXTRACE_INFO, &[tool::TRACE_ARM_SPE.into(), spe.attr.kind.into(), per_cpu_mmaps]);
    words
}
