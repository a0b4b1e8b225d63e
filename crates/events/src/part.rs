//! One attr of an event, on one PMU.

use crate::filter::Filter;
use crate::host::cpus::CpuSet;
use crate::host::pmu::{Pmu, PmuKind};
use perfev_core::uapi::{
    Attr, TYPE_BREAKPOINT, TYPE_HARDWARE, TYPE_HW_CACHE, TYPE_RAW, TYPE_SOFTWARE, TYPE_TRACEPOINT,
};
use std::ffi::CString;
use std::sync::Arc;

/// An attr and the PMU that it opens on, like perf's evsel. On a hybrid CPU, `cycles` has one for each core type.
#[derive(Clone, Debug)]
pub struct Part {
    /// The PMU's name.
    pub pmu: String,
    /// The PMU's kind.
    pub kind: PmuKind,
    /// The CPUs that it may open on; `None` is all.
    pub cpus: Option<CpuSet>,
    /// What `perf_event_open` is given.
    pub attr: Attr,
    /// The symbol or path that `attr.config1` points to.
    pub probe: Option<Arc<CString>>,
    /// Whether it only serves other parts, as Intel's `mem-loads-aux` does. Its count is not the event's.
    pub auxiliary: bool,
    /// Parts with the same number share a thread's time between them, as core types do. Parts with different
    /// numbers each run for all of it, as the loads and the stores of `memory-ops` do.
    pub scaling_group: u8,
    /// Which of its samples are kept.
    pub filter: Filter,
    /// Whether it must open CPU by CPU, because its attr does not name its PMU.
    pub needs_cpu: bool,
    /// The kernel's id for each of its descriptors, once it is open.
    pub ids: Vec<u64>,
}

impl Part {
    /// The config of Intel's `slots` event.
    pub const SLOTS: u64 = 0x400;

    /// A part that may open on any CPU.
    pub fn new(pmu: &str, kind: PmuKind, attr: Attr) -> Self {
        Self {
            pmu: pmu.to_owned(),
            kind,
            cpus: None,
            attr,
            probe: None,
            auxiliary: false,
            scaling_group: 0,
            filter: Filter::default(),
            needs_cpu: false,
            ids: Vec::new(),
        }
    }

    /// A part on a PMU from sysfs, and on that PMU's CPUs.
    pub fn on(pmu: &Pmu, attr: Attr) -> Self {
        Self { cpus: pmu.cpus.clone(), ..Self::new(&pmu.name, pmu.kind, attr) }
    }

    /// A part for one of the `PERF_TYPE_*`, whose number alone tells the PMU; `None` for any other type.
    pub fn of_fixed_type(attr: Attr) -> Option<Self> {
        match attr.kind {
            TYPE_HARDWARE | TYPE_HW_CACHE | TYPE_RAW => Some(Self::new("cpu", PmuKind::Core, attr)),
            TYPE_SOFTWARE => Some(Self::new("software", PmuKind::Software, attr)),
            TYPE_TRACEPOINT => Some(Self::new("tracepoint", PmuKind::Software, attr)),
            TYPE_BREAKPOINT => Some(Self::new("breakpoint", PmuKind::Software, attr)),
            _ => None,
        }
    }

    /// A part for one of the `PERF_COUNT_SW_*`.
    pub fn software(config: u64) -> Self {
        Self::new("software", PmuKind::Software, Attr::new(TYPE_SOFTWARE, config))
    }

    /// Whether it is on Arm's Statistical Profiling Extension.
    pub fn is_spe(&self) -> bool {
        self.pmu.starts_with("arm_spe")
    }

    /// Whether it is on AMD's Instruction-Based Sampling.
    pub fn is_ibs(&self) -> bool {
        self.pmu.starts_with("ibs_")
    }

    /// Whether it is Intel's `slots`, which must lead its kernel group.
    pub fn is_slots(&self) -> bool {
        self.has_intels_numbers() && self.attr.config == Self::SLOTS
    }

    /// Whether it has the number of one of Intel's top-down metrics: event 0, with a umask from 0x80 to 0x87. On a
    /// PMU without `slots`, as on E-cores, those are ordinary events.
    pub fn is_top_down_metric(&self) -> bool {
        self.has_intels_numbers() && self.attr.config & 0xf8ff == 0x8000
    }

    fn has_intels_numbers(&self) -> bool {
        self.kind == PmuKind::Core && self.pmu.starts_with("cpu") && !self.attr.is_generic_hardware()
    }

    /// Makes a probe's attr point to a symbol or a path that lives as long as the part.
    pub fn set_probe(&mut self, place: CString) {
        let place = self.probe.insert(Arc::new(place));
        self.attr.config1 = place.as_ptr().expose_provenance() as u64;
    }

    /// Whether it is a kprobe or a uprobe.
    pub fn is_probe(&self) -> bool {
        matches!(self.pmu.as_str(), "kprobe" | "uprobe")
    }
}

/// The name that a part's PMU shares with its like: `cpu` for every core type, and `uncore_imc` for
/// `uncore_imc_0` and `uncore_imc_1`.
pub fn family(part: &Part) -> &str {
    if part.kind == PmuKind::Core {
        return "cpu";
    }
    match part.pmu.rsplit_once('_') {
        Some((unit, number)) if is_box_number(number) => unit,
        _ => &part.pmu,
    }
}

/// Whether the text can number one box of an uncore unit: it is decimal, or an address in hexadecimal.
pub fn is_box_number(text: &str) -> bool {
    const MIN_ADDRESS_DIGITS: usize = 3;
    let is_decimal = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_address = text.len() >= MIN_ADDRESS_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_decimal || is_address
}
