//! Which CPUs and NUMA nodes a machine has, from `/sys/devices/system`.

use super::cpus::CpuSet;
use super::files;
use super::machine::Host;
use perfev_sys::process;

/// Identifies a die by the text of a CPU's topology files.
#[derive(PartialEq)]
struct Die {
    package_id: Option<String>,
    die_id: Option<String>,
}

fn cpu_list(host: &Host, name: &str) -> Option<CpuSet> {
    CpuSet::read(&host.path(&format!("/sys/devices/system/cpu/{name}"))).ok().flatten()
}

/// See [`Host::online_cpus`].
pub fn online_cpus(host: &Host) -> CpuSet {
    cpu_list(host, "online").unwrap_or_else(|| CpuSet::first(process::configured_cpus() as i32))
}

/// See [`Host::present_cpus`].
pub fn present_cpus(host: &Host) -> CpuSet {
    cpu_list(host, "present").unwrap_or_else(|| online_cpus(host))
}

/// The first of `cpus` on each package and die. A CPU whose package is unknown is kept.
pub fn one_per_package(host: &Host, cpus: &CpuSet) -> CpuSet {
    let mut seen = Vec::new();
    cpus.filtered(|cpu| {
        let read = |file: &str| host.value(&format!("/sys/devices/system/cpu/cpu{cpu}/topology/{file}"));
        let die = Die { package_id: read("physical_package_id"), die_id: read("die_id") };
        if die.package_id.is_none() {
            return true;
        }
        let is_first = !seen.contains(&die);
        if is_first {
            seen.push(die);
        }
        is_first
    })
}

/// One NUMA node.
pub struct Node {
    /// The N of its folder `nodeN`.
    pub number: u32,
    /// Its CPUs, as in "0-3,8".
    pub cpus: String,
    /// Its memory.
    pub total_kib: u64,
    /// What is free of that.
    pub free_kib: u64,
    /// The numbers of its memory blocks, in rising order. Empty in a kernel without memory hotplug.
    pub memory_blocks: Vec<u32>,
}

/// The numbers that follow `prefix` in the names in a folder.
fn numbered(host: &Host, folder: &str, prefix: &str) -> Vec<u32> {
    let names = files::list(&host.path(folder)).unwrap_or_default();
    names.iter().filter_map(|name| name.strip_prefix(prefix)?.parse().ok()).collect()
}

/// See [`Host::numa_nodes`].
pub fn numa_nodes(host: &Host) -> Vec<Node> {
    let read_node = |number: u32| {
        let folder = format!("/sys/devices/system/node/node{number}");
        let meminfo = host.value(&format!("{folder}/meminfo"))?;
        // A line reads "Node 0 MemTotal: 1048576 kB".
        let kib =
            |key: &str| meminfo.split_ascii_whitespace().skip_while(|word| *word != key).nth(1)?.parse().ok();
        Some(Node {
            number,
            cpus: host.value(&format!("{folder}/cpulist"))?,
            total_kib: kib("MemTotal:")?,
            free_kib: kib("MemFree:")?,
            memory_blocks: numbered(host, &folder, "memory"),
        })
    };
    numbered(host, "/sys/devices/system/node", "node").into_iter().filter_map(read_node).collect()
}

/// See [`Host::cpu_id`].
pub fn cpu_id(host: &Host, cpu: i32) -> Option<String> {
    if let Some(midr) = host.value(&format!("/sys/devices/system/cpu/cpu{cpu}/regs/identification/midr_el1"))
    {
        return Some(midr);
    }
    let fields =
        ["vendor_id", "cpu family", "model", "stepping"].map(|key| host.keyed_value("/proc/cpuinfo", key));
    Some(fields.into_iter().collect::<Option<Vec<_>>>()?.join(","))
}
