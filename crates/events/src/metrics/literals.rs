//! The facts about a machine that an expression asks for with `#`.

use crate::host::machine::Host;
use crate::host::pmu::Pmu;
use crate::spec::parser::parse_number;
use crate::spec::suggest::did_you_mean;
use perfev_core::abi::{PERFEV_METRICS_CORE_WIDE, PERFEV_REASON_ABSENT_EVENT, PERFEV_REASON_SYNTAX};
use perfev_core::error::{Error, Result, quote};
use std::collections::BTreeSet;

const NAMES: [&str; 10] = [
    "smt_on",
    "core_wide",
    "num_cpus",
    "num_cpus_online",
    "num_cores",
    "num_dies",
    "num_packages",
    "slots",
    "has_pmem",
    "system_tsc_freq",
];

/// The value of `#name`. `core` is the metric's core PMU, and `flags` are `PERFEV_METRICS_*`.
pub fn value(name: &str, host: &Host, core: Option<&Pmu>, flags: u32) -> Result<f64> {
    let packages = || distinct(host, &["package_cpus_list", "core_siblings_list", "physical_package_id"]);
    let known = match name {
        "smt_on" => Some(is_smt_on(host).into()),
        "core_wide" => Some((flags & PERFEV_METRICS_CORE_WIDE != 0).into()),
        "num_cpus" => host.present_cpus().as_slice().last().map(|last| (last + 1).into()),
        "num_cpus_online" => Some(host.online_cpus().as_slice().len() as f64),
        "num_cores" => distinct(host, &["core_cpus_list", "thread_siblings_list"]),
        "num_dies" => distinct(host, &["die_cpus_list"]).or_else(packages),
        "num_packages" => packages(),
        "slots" => core.and_then(slots).map(|slots| slots as f64),
        "has_pmem" => Some(host.path("/sys/firmware/acpi/tables/NFIT").exists().into()),
        "system_tsc_freq" => tsc_hz(host),
        _ => {
            let hint = did_you_mean(name, &NAMES, &format!("the literals are {}", NAMES.join(", ")));
            let message = format!("there is no literal named {}", quote(name));
            return Err(Error::new(PERFEV_REASON_SYNTAX, libc::EINVAL, message).with_hint(hint));
        }
    };
    known.ok_or_else(|| {
        Error::new(PERFEV_REASON_ABSENT_EVENT, libc::ENOENT, format!("this machine does not tell #{name}"))
    })
}

/// How many operations an Arm core can issue in a cycle.
pub fn slots(core: &Pmu) -> Option<u64> {
    parse_number(&core.cap("slots")?).filter(|&slots| slots != 0)
}

/// Whether cores run more than one thread.
pub fn is_smt_on(host: &Host) -> bool {
    let siblings = || host.value("/sys/devices/system/cpu/cpu0/topology/thread_siblings_list");
    match host.value("/sys/devices/system/cpu/smt/active") {
        Some(active) => active == "1",
        None => siblings().is_some_and(|list| list.contains([',', '-'])),
    }
}

/// How many values the online CPUs have in the first of these topology files that the kernel has.
fn distinct(host: &Host, files: &[&str]) -> Option<f64> {
    let cpus = host.online_cpus();
    files.iter().find_map(|file| {
        let read = |cpu: &i32| host.value(&format!("/sys/devices/system/cpu/cpu{cpu}/topology/{file}"));
        Some(cpus.as_slice().iter().map(read).collect::<Option<BTreeSet<String>>>()?.len() as f64)
    })
}

/// Older Intel CPUs tell it only in their name, which ends in "@ 2.00GHz".
fn tsc_hz(host: &Host) -> Option<f64> {
    let in_name = || {
        let name = host.keyed_value("/proc/cpuinfo", "model name")?;
        Some(name.rsplit_once('@')?.1.trim().strip_suffix("GHz")?.parse::<f64>().ok()? * 1e9)
    };
    perfev_sys::tsc_hz().filter(|_| host.root.is_none()).map(|hz| hz as f64).or_else(in_name)
}
