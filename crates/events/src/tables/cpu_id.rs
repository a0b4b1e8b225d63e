//! The identity of a type of CPU, in the form that perf's `mapfile.csv` has.

use super::matches_whole;
use crate::host::cpus::CpuSet;
use crate::host::machine::Host;
use crate::spec::parser::parse_number;
use std::collections::BTreeMap;
use std::fmt;

/// The fields of MIDR_EL1 that tell the releases of one core apart.
const VARIANT_AND_REVISION: u64 = 0xf0_000f;
/// The architecture's field, which is all ones from Armv7 on.
const ARCHITECTURE: u64 = 0xf_0000;

/// What chooses a CPU's tables.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CpuId {
    /// Arm's MIDR_EL1.
    Midr(u64),
    /// `Vendor-family-model-stepping` on x86, and `mvendorid-marchid-mimpid` on RISC-V.
    Text(String),
}

impl fmt::Display for CpuId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Midr(midr) => write!(f, "{midr:#018x}"),
            Self::Text(text) => f.write_str(text),
        }
    }
}

/// A number with an implementer in its top byte. POWER's version register has none there.
fn parse_midr(text: &str) -> Option<u64> {
    parse_number(text).filter(|number| text.starts_with('0') && (1..=0xff).contains(&(number >> 24)))
}

impl CpuId {
    fn parse(text: &str) -> Self {
        parse_midr(text).map_or_else(|| Self::Text(text.to_owned()), Self::Midr)
    }

    /// The identity of these CPUs, or with `None` of the first. `None` if it cannot be read.
    pub fn of(host: &Host, cpus: Option<&CpuSet>) -> Option<Self> {
        if let Some(given) = host.cpu_id.as_deref().filter(|given| !given.is_empty()) {
            return Some(Self::parse(given));
        }
        let cpus = cpus.map_or(&[0][..], CpuSet::as_slice);
        if let Some(midr) = cpus.iter().find_map(|&cpu| midr_in_sysfs(host, cpu)) {
            return Some(Self::Midr(midr));
        }
        if let Some(id) = from_fields(|key| host.keyed_value("/proc/cpuinfo", key)).filter(|id| !id.is_arm())
        {
            return Some(id);
        }
        let by_cpu = Self::of_each_cpu(host);
        cpus.iter().find_map(|cpu| by_cpu.get(cpu).cloned())
    }

    /// The identity of each CPU that `/proc/cpuinfo` lists. SELinux leaves that file readable.
    pub fn of_each_cpu(host: &Host) -> BTreeMap<i32, Self> {
        let bytes = host.bytes("/proc/cpuinfo").unwrap_or_default();
        let identify = |paragraph: &str| {
            let field = |key: &str| {
                let mut pairs = paragraph.lines().filter_map(|line| line.split_once(':'));
                Some(pairs.find(|(name, _)| name.trim() == key)?.1.trim().to_owned())
            };
            Some((field("processor")?.parse().ok()?, from_fields(field)?))
        };
        String::from_utf8_lossy(&bytes).split("\n\n").filter_map(identify).collect()
    }

    /// Whether it is an Arm core's.
    pub fn is_arm(&self) -> bool {
        matches!(self, Self::Midr(_))
    }

    /// Whether a row of `mapfile.csv` is for this CPU. `None` if the row is malformed.
    pub fn matches(&self, row: &str) -> Option<bool> {
        match (self, parse_midr(row)) {
            (&Self::Midr(midr), Some(least)) => Some(
                midr & !VARIANT_AND_REVISION == least & !VARIANT_AND_REVISION
                    && midr & VARIANT_AND_REVISION >= least & VARIANT_AND_REVISION,
            ),
            (Self::Midr(_), None) => Some(false),
            (Self::Text(text), _) => {
                // Most rows for x86 leave the stepping out.
                let without_stepping = text.rsplit_once('-').filter(|_| text.matches('-').count() == 3);
                Some(
                    matches_whole(row, text)?
                        || matches_whole(row, without_stepping.map_or(text, |(rest, _)| rest))?,
                )
            }
        }
    }

    /// The implementer and the part, as the `cpuid` of Arm's own files has them.
    pub fn arm_part(&self) -> Option<String> {
        let Self::Midr(midr) = self else { return None };
        Some(format!("{:#x}{:03x}", midr >> 24, midr >> 4 & 0xfff))
    }
}

fn midr_in_sysfs(host: &Host, cpu: i32) -> Option<u64> {
    parse_midr(&host.value(&format!("/sys/devices/system/cpu/cpu{cpu}/regs/identification/midr_el1"))?)
}

/// From one CPU's fields in `/proc/cpuinfo`.
fn from_fields(field: impl Fn(&str) -> Option<String>) -> Option<CpuId> {
    let number = |key: &str| parse_number(&field(key)?);
    if let Some(vendor) = field("vendor_id") {
        let (family, model) = (number("cpu family")?, number("model")?);
        return Some(CpuId::Text(format!(
            "{vendor}-{family}-{model:X}-{:X}",
            number("stepping").unwrap_or(0)
        )));
    }
    if let Some(vendor) = field("mvendorid") {
        return Some(CpuId::Text(format!("{vendor}-{}-{}", field("marchid")?, field("mimpid")?)));
    }
    let design = number("CPU implementer")? << 24 | ARCHITECTURE | number("CPU part")? << 4;
    Some(CpuId::Midr(design | number("CPU variant")? << 20 | number("CPU revision")?))
}
