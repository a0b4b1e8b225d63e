//! The feature sections in which a writer describes the machine that it records on.

use super::bytes::{Put, built};
use super::format::feature;
use super::sections::FeatureSections;
use super::tracing;
use perfev_core::abi::{
    PERFEV_FEATURE_ARCH, PERFEV_FEATURE_CMDLINE, PERFEV_FEATURE_CPUDESC, PERFEV_FEATURE_HOSTNAME,
    PERFEV_FEATURE_OSRELEASE,
};
use perfev_events::Events;
use perfev_events::host::{Host, Node};
use perfev_sys::process::{self, SystemNames};
use zerocopy::IntoBytes;

/// With the smallest blocks, of 128 MiB, this many are 128 TiB.
const MAX_MEMORY_BLOCKS: u32 = 1 << 20;

/// The features that describe the machine of a live monitor.
pub fn of(events: &Events) -> FeatureSections {
    let host = &events.host;
    let SystemNames { host_name, release, architecture } = process::system_names();
    let model = host.keyed_value("/proc/cpuinfo", "model name").unwrap_or_else(|| architecture.clone());
    let possible_cpus = host.present_cpus().as_slice().last().map_or(1, |last| last + 1);
    let online_cpus = host.online_cpus().as_slice().len();
    let memory_kib =
        host.keyed_value("/proc/meminfo", "MemTotal").and_then(|text| text.split(' ').next()?.parse().ok());
    let text = |text: &str| built(|out| out.string(text.as_bytes()));
    let mut features = FeatureSections::from([
        (PERFEV_FEATURE_HOSTNAME, text(&host_name)),
        (PERFEV_FEATURE_OSRELEASE, text(&release)),
        (feature::VERSION, text(concat!("libperfev ", env!("CARGO_PKG_VERSION")))),
        (PERFEV_FEATURE_ARCH, text(&architecture)),
        (PERFEV_FEATURE_CPUDESC, text(&model)),
        (feature::NRCPUS, built(|out| out.u32(possible_cpus as u32).u32(online_cpus as u32))),
        (feature::TOTAL_MEM, built(|out| out.u64(memory_kib.unwrap_or(0)))),
        (PERFEV_FEATURE_CMDLINE, command_line()),
    ]);
    let nodes = host.numa_nodes();
    let optional = [
        (feature::CPUID, host.cpu_id(identifying_cpu(events)).map(|id| text(&id))),
        (feature::NUMA_TOPOLOGY, Some(numa_topology(host, &nodes, memory_kib.unwrap_or(0)))),
        (feature::MEM_TOPOLOGY, mem_topology(host, &nodes)),
        (feature::PMU_MAPPINGS, pmu_mappings(host)),
        (feature::TRACING_DATA, tracing::build(events)),
    ];
    features.extend(optional.into_iter().filter_map(|(id, section)| Some((id, section?))));
    features
}

/// That of this process.
fn command_line() -> Vec<u8> {
    let bytes = Host::default().bytes("/proc/self/cmdline").unwrap_or_default();
    let arguments = bytes.strip_suffix(b"\0").unwrap_or(&bytes).split(|&byte| byte == 0);
    let mut out = Vec::new();
    out.u32(arguments.clone().count() as u32);
    for argument in arguments {
        out.string(argument);
    }
    out
}

fn pmu_mappings(host: &Host) -> Option<Vec<u8>> {
    let pmus: Vec<_> =
        host.pmu_names().unwrap_or_default().iter().filter_map(|name| host.pmu(name).ok()?).collect();
    if pmus.is_empty() {
        return None;
    }
    let mut out = Vec::new();
    out.u32(pmus.len() as u32);
    for pmu in &pmus {
        out.u32(pmu.type_number).string(pmu.name.as_bytes());
    }
    Some(out)
}

/// A file has one CPUID, by which readers decode SPE's data sources. So it is that of a CPU that has SPE, if any.
fn identifying_cpu(events: &Events) -> i32 {
    let spe = events.list.iter().flat_map(|event| &event.parts).find(|part| part.is_spe());
    let cpus = events.host.online_cpus().within(spe.and_then(|part| part.cpus.as_ref()));
    cpus.as_slice().first().copied().unwrap_or(0)
}

/// `perf c2c` refuses a file without this, so a kernel without NUMA gets one node with everything in it.
fn numa_topology(host: &Host, nodes: &[Node], total_kib: u64) -> Vec<u8> {
    let whole_machine = [Node {
        number: 0,
        cpus: host.present_cpus().to_string(),
        total_kib,
        free_kib: 0,
        memory_blocks: Vec::new(),
    }];
    let nodes = if nodes.is_empty() { &whole_machine } else { nodes };
    let mut out = Vec::new();
    out.u32(nodes.len() as u32);
    for node in nodes {
        out.u32(node.number).u64(node.total_kib).u64(node.free_kib).string(node.cpus.as_bytes());
    }
    out
}

/// Which node each block of physical memory belongs to.
fn mem_topology(host: &Host, nodes: &[Node]) -> Option<Vec<u8>> {
    const VERSION: u64 = 1;
    let block_bytes =
        u64::from_str_radix(&host.value("/sys/devices/system/memory/block_size_bytes")?, 16).ok()?;
    let mut out = Vec::new();
    out.u64(VERSION).u64(block_bytes).u64(nodes.len() as u64);
    for node in nodes {
        let last_block = node.memory_blocks.last().copied().unwrap_or(0);
        if last_block >= MAX_MEMORY_BLOCKS {
            return None;
        }
        let mut bitmap = vec![0u64; last_block as usize / 64 + 1];
        for &block in &node.memory_blocks {
            bitmap[block as usize / 64] |= 1 << (block % 64);
        }
        // The node's size and its bitmap's are both stored, and are the same.
        let bits = u64::from(last_block) + 1;
        out.u64(node.number.into()).u64(bits).u64(bits).bytes(bitmap.as_bytes());
    }
    (!nodes.is_empty()).then_some(out)
}
