//! What a writer says about its events and its machine.

use super::bytes::{Put, built};
use super::{
    PERFEV_EVENT_SUBSTITUTED, PERFEV_EVENT_USER_ONLY, PERFEV_FEATURE_ARCH, PERFEV_FEATURE_CMDLINE,
    PERFEV_FEATURE_CPUDESC, PERFEV_FEATURE_HOSTNAME, PERFEV_FEATURE_OSRELEASE, PERFEV_SAMPLE_BRANCH_STACK,
    PERFEV_SAMPLE_READ, TimeConversion, feature, tool, tracing,
};
use perfev_core::uapi::{Attr, FORMAT_ID, TYPE_TRACEPOINT};
use perfev_events::host::Host;
use perfev_events::{Events, Part, name_of};
use perfev_sys::process;
use std::collections::BTreeMap;
use zerocopy::IntoBytes;

/// One attr, as it is stored.
pub struct Stored {
    /// The event, and which of its parts.
    pub place: (usize, usize),
    pub name: String,
    pub attr: Vec<u8>,
    pub ids: Vec<u64>,
}

/// The parts that were opened. Auxiliary ones come last, so that events keep their indices.
fn opened_parts(events: &Events, live: bool) -> Vec<(usize, &Part)> {
    let all = events
        .list
        .iter()
        .enumerate()
        .flat_map(|(index, event)| event.parts.iter().map(move |part| (index, part)));
    let mut parts: Vec<(usize, &Part)> = all.filter(|(_, part)| !live || !part.ids.is_empty()).collect();
    parts.sort_by_key(|(_, part)| part.auxiliary);
    parts
}

/// An older perf refuses an attr that is longer than its own, or has a bit that it does not know, so nothing
/// is stored that no reader needs.
pub fn stored_attrs(events: &Events, live: bool) -> Vec<Stored> {
    let parts = opened_parts(events, live);
    let carries_counts = parts.iter().any(|(_, part)| part.attr.sample_type & PERFEV_SAMPLE_READ != 0);
    let len = parts.iter().map(|(_, part)| part.attr.shortest_size()).max().unwrap_or(Attr::MIN_BYTES);
    let store = |&(index, part): &(usize, &Part)| {
        let mut attr = Attr { size: len as u32, ..part.attr };
        if live && !carries_counts {
            attr.read_format = FORMAT_ID;
        }
        if part.probe.is_some() {
            attr.config1 = 0; // an address in this process
        }
        // A name that the numbers do not live up to would mislead whoever reads the file.
        let is_as_named = !events.list[index].has(PERFEV_EVENT_SUBSTITUTED | PERFEV_EVENT_USER_ONLY)
            || attr.kind >= TYPE_TRACEPOINT;
        let name =
            if part.auxiliary || !is_as_named { name_of(&attr) } else { events.list[index].name.clone() };
        let number = events.list[index].parts.iter().position(|other| std::ptr::eq(other, part));
        Stored {
            place: (index, number.unwrap_or(0)),
            name,
            attr: attr.as_bytes()[..len].to_vec(),
            ids: part.ids.clone(),
        }
    };
    parts.iter().map(store).collect()
}

/// The features that describe the events.
pub fn of_events(events: &Events, live: bool, features: &mut BTreeMap<u32, Vec<u8>>) {
    let (stored, parts) = (stored_attrs(events, live), opened_parts(events, live));
    let mut described = built(|out| {
        out.u32(stored.len() as u32).u32(stored.first().map_or(0, |first| first.attr.len() as u32))
    });
    for Stored { name, attr, ids, .. } in &stored {
        described.bytes(attr).u32(ids.len() as u32).string(name.as_bytes()).bytes(ids.as_bytes());
    }
    features.insert(feature::EVENT_DESC, described);
    // perf takes a group to be a run of attrs, which one that is split by core type is not.
    let own: Vec<usize> = parts.iter().filter(|(_, part)| !part.auxiliary).map(|&(index, _)| index).collect();
    let (mut groups, mut count, mut first) = (Vec::new(), 0, 0);
    for run in own.chunk_by(|&a, &b| events.list[a].leader == events.list[b].leader) {
        if run.len() > 1
            && run
                .iter()
                .all(|&index| events.list[index].parts.iter().filter(|part| !part.auxiliary).count() == 1)
        {
            groups.string(b"{anon_group}").u32(first).u32(run.len() as u32);
            count += 1;
        }
        first += run.len() as u32;
    }
    features.remove(&feature::GROUP_DESC);
    features.extend((count != 0).then(|| (feature::GROUP_DESC, built(|out| out.u32(count).bytes(&groups)))));
    if parts.iter().any(|(_, part)| part.attr.sample_type & PERFEV_SAMPLE_BRANCH_STACK != 0) {
        features.insert(feature::BRANCH_STACK, Vec::new());
    }
}

/// The features that describe the machine of a live monitor.
pub fn of_machine(events: &Events) -> BTreeMap<u32, Vec<u8>> {
    let host: &Host = &events.host;
    let [host_name, release, architecture] = process::system_names();
    let model = host.keyed_value("/proc/cpuinfo", "model name").unwrap_or_else(|| architecture.clone());
    let version = concat!("libperfev ", env!("CARGO_PKG_VERSION")).to_owned();
    let texts = [
        (PERFEV_FEATURE_HOSTNAME, host_name),
        (PERFEV_FEATURE_OSRELEASE, release),
        (feature::VERSION, version),
        (PERFEV_FEATURE_ARCH, architecture),
        (PERFEV_FEATURE_CPUDESC, model),
    ];
    let mut features =
        BTreeMap::from_iter(texts.iter().map(|(id, text)| (*id, built(|out| out.string(text.as_bytes())))));
    let possible = host.present_cpus().as_slice().last().map_or(1, |last| last + 1);
    features.insert(
        feature::NRCPUS,
        built(|out| out.u32(possible as u32).u32(host.online_cpus().as_slice().len() as u32)),
    );
    let memory_kib =
        host.keyed_value("/proc/meminfo", "MemTotal").and_then(|text| text.split(' ').next()?.parse().ok());
    features.insert(feature::TOTAL_MEM, built(|out| out.u64(memory_kib.unwrap_or(0))));
    let command_line = Host::default().bytes("/proc/self/cmdline").unwrap_or_default();
    let words: Vec<&[u8]> =
        command_line.strip_suffix(&[0]).unwrap_or(&command_line).split(|&byte| byte == 0).collect();
    features.insert(
        PERFEV_FEATURE_CMDLINE,
        built(|out| words.iter().fold(out.u32(words.len() as u32), |out, word| out.string(word))),
    );
    let pmus: Vec<_> =
        host.pmu_names().unwrap_or_default().iter().filter_map(|name| host.pmu(name).ok()?).collect();
    if !pmus.is_empty() {
        let mappings = built(|out| {
            pmus.iter().fold(out.u32(pmus.len() as u32), |out, pmu| {
                out.u32(pmu.type_number).string(pmu.name.as_bytes())
            })
        });
        features.insert(feature::PMU_MAPPINGS, mappings);
    }
    features.extend(tracing::build(events).map(|section| (feature::TRACING_DATA, section)));
    features
}

/// The records that perf needs before it can decode a live monitor's SPE trace.
pub fn trace_preamble(events: &Events, conversion: Option<TimeConversion>) -> Vec<u64> {
    let Some(spe) = events.list.iter().flat_map(|event| &event.parts).find(|part| part.is_spe()) else {
        return Vec::new();
    };
    // Without this record perf divides by zero, so ticks stand for nanoseconds if nothing better is known.
    let TimeConversion { shift, mult, zero, cycles, mask } =
        conversion.unwrap_or(TimeConversion { mult: 1, ..TimeConversion::default() });
    let mut words = vec![
        crate::record::header(tool::TIME_CONV, 0, 56),
        shift,
        mult,
        zero,
        cycles,
        mask,
        1 | u64::from(mask != 0) << 8,
    ];
    let has_a_ring_for_each_cpu = 1;
    words.extend([
        crate::record::header(tool::AUXTRACE_INFO, 0, 32),
        tool::TRACE_ARM_SPE.into(),
        spe.attr.kind.into(),
        has_a_ring_for_each_cpu,
    ]);
    words
}
