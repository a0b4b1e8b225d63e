//! Which CPUs a machine has, from `/sys/devices/system/cpu`.

use super::cpus::CpuSet;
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
