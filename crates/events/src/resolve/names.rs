//! The names that need no machine to look up: perf's generic ones, and hiperf's spellings of them.

use super::arm_names;
use crate::spec::parser::parse_hex;
use perfev_core::uapi::{Attr, TYPE_HARDWARE, TYPE_HW_CACHE, TYPE_RAW, TYPE_SOFTWARE, flag};

/// A generic hardware or software event.
struct Listed {
    /// The first is the usual one.
    names: &'static [&'static str],
    description: &'static str,
}

/// By `PERF_COUNT_HW_*`.
const HARDWARE: &[Listed] = &[
    Listed { names: &["cycles", "cpu-cycles", "hw-cpu-cycles"], description: "CPU cycles" },
    Listed { names: &["instructions", "hw-instructions"], description: "Instructions retired" },
    Listed {
        names: &["cache-references", "hw-cache-references"],
        description: "Cache accesses, mostly of the last level",
    },
    Listed {
        names: &["cache-misses", "hw-cache-misses"],
        description: "Cache misses, mostly of the last level",
    },
    Listed {
        names: &["branches", "branch-instructions", "hw-branch-instructions"],
        description: "Branches retired",
    },
    Listed { names: &["branch-misses", "hw-branch-misses"], description: "Mispredicted branches" },
    Listed { names: &["bus-cycles", "hw-bus-cycles"], description: "Bus cycles" },
    Listed {
        names: &["stalled-cycles-frontend", "idle-cycles-frontend", "hw-stalled-cycles-frontend"],
        description: "Cycles with nothing to issue",
    },
    Listed {
        names: &["stalled-cycles-backend", "idle-cycles-backend", "hw-stalled-cycles-backend"],
        description: "Cycles with no room to issue",
    },
    Listed { names: &["ref-cycles", "hw-ref-cpu-cycles"], description: "Cycles at the nominal frequency" },
];

/// By `PERF_COUNT_SW_*`.
const SOFTWARE: &[Listed] = &[
    Listed { names: &["cpu-clock", "sw-cpu-clock"], description: "Time, by the CPU's timer" },
    Listed { names: &["task-clock", "sw-task-clock"], description: "Time that the thread ran" },
    Listed { names: &["page-faults", "faults", "sw-page-faults"], description: "Page faults" },
    Listed { names: &["context-switches", "cs", "sw-context-switches"], description: "Context switches" },
    Listed {
        names: &["cpu-migrations", "migrations", "sw-cpu-migrations"],
        description: "Moves to another CPU",
    },
    Listed { names: &["minor-faults", "sw-page-faults-min"], description: "Page faults that needed no I/O" },
    Listed { names: &["major-faults", "sw-page-faults-maj"], description: "Page faults that needed I/O" },
    Listed {
        names: &["alignment-faults", "sw-alignment-faults"],
        description: "Unaligned accesses that the kernel mended",
    },
    Listed {
        names: &["emulation-faults", "sw-emulation-faults"],
        description: "Instructions that the kernel emulated",
    },
    Listed { names: &["dummy", "sw-dummy"], description: "Nothing; for records other than samples" },
    Listed { names: &["bpf-output", "sw-bpf-output"], description: "Output of BPF programs" },
    Listed { names: &["cgroup-switches"], description: "Context switches to another cgroup" },
];

/// A cache that has generic events.
struct Cache {
    /// The first is the usual one, and the last is hiperf's.
    names: &'static [&'static str],
    operations: &'static [usize],
}

/// By `PERF_COUNT_HW_CACHE_*`.
const CACHES: &[Cache] = &[
    Cache {
        names: &["L1-dcache", "l1-d", "l1d", "L1-data", "hw-cache-l1d"],
        operations: &[READ, WRITE, PREFETCH],
    },
    Cache {
        names: &["L1-icache", "l1-i", "l1i", "L1-instruction", "hw-cache-l1i"],
        operations: &[READ, PREFETCH],
    },
    Cache { names: &["LLC", "L2", "hw-cache-ll"], operations: &[READ, WRITE, PREFETCH] },
    Cache { names: &["dTLB", "d-tlb", "Data-TLB", "hw-cache-dtlb"], operations: &[READ, WRITE, PREFETCH] },
    Cache { names: &["iTLB", "i-tlb", "Instruction-TLB", "hw-cache-itlb"], operations: &[READ] },
    Cache { names: &["branch", "bpu", "btb", "bpc", "hw-cache-bpu"], operations: &[READ] },
    Cache { names: &["node", "hw-cache-node"], operations: &[READ, WRITE, PREFETCH] },
];

// `PERF_COUNT_HW_CACHE_OP_*`.
const READ: usize = 0;
const WRITE: usize = 1;
const PREFETCH: usize = 2;
/// The names of each operation. They start with the singular and the plural.
const OPERATIONS: [&[&str]; 3] = [
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches", "speculative-read", "speculative-load"],
];

// `PERF_COUNT_HW_CACHE_RESULT_*`.
const ACCESS: usize = 0;
const MISS: usize = 1;
/// The names of each result.
const RESULTS: [&[&str]; 2] = [&["refs", "Reference", "ops", "access"], &["misses", "miss"]];

// A cache event's config has a byte each for the cache, the operation and the result.
const OPERATION_SHIFT: u32 = 8;
const RESULT_SHIFT: u32 = 16;

/// What a generic name means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Generic {
    /// An attr's type and config.
    Known { kind: u32, config: u64, description: &'static str },
    /// A raw event of Arm's architecture.
    ArmNumber(u64),
    /// The config for an operation that the cache does not have, such as a store to the instruction cache.
    ImpossibleCache(u64),
}

impl Generic {
    /// A raw event of the core PMU.
    pub fn raw(config: u64) -> Self {
        Self::Known { kind: TYPE_RAW, config, description: "" }
    }

    /// What it counts, which may be empty.
    pub fn description(self) -> &'static str {
        match self {
            Self::Known { description, .. } => description,
            Self::ArmNumber(_) => "Event of Arm's PMU architecture",
            Self::ImpossibleCache(_) => "",
        }
    }
}

/// Looks up a hardware, software or cache event, `rNNN`, or one of Arm's `raw-` names.
pub fn generic(name: &str) -> Option<Generic> {
    listed(name)
        .or_else(|| cache_event(name))
        .or_else(|| parse_hex(name.strip_prefix('r')?).map(Generic::raw))
        .or_else(|| arm_names::number(name).map(Generic::ArmNumber))
}

/// Looks up a generic hardware or software event.
pub fn listed(name: &str) -> Option<Generic> {
    let among = |kind: u32, table: &[Listed]| {
        let index = table
            .iter()
            .position(|entry| entry.names.iter().any(|known| known.eq_ignore_ascii_case(name)))?;
        Some(Generic::Known { kind, config: index as u64, description: table[index].description })
    };
    among(TYPE_SOFTWARE, SOFTWARE).or_else(|| among(TYPE_HARDWARE, HARDWARE))
}

/// If `text` starts with a name from one of the lists, and a dash or the end follows, steps over that name and
/// returns the index of its list.
fn take_name(text: &mut &str, lists: impl IntoIterator<Item = &'static [&'static str]>) -> Option<usize> {
    for (index, names) in lists.into_iter().enumerate() {
        for name in names {
            if let Some((start, rest)) = text.split_at_checked(name.len())
                && (rest.is_empty() || rest.starts_with('-'))
                && start.eq_ignore_ascii_case(name)
            {
                *text = rest;
                return Some(index);
            }
        }
    }
    None
}

/// A cache, and then at most one operation and one result, in either order.
fn cache_event(mut text: &str) -> Option<Generic> {
    let cache = take_name(&mut text, CACHES.iter().map(|cache| cache.names))?;
    let mut operation = None;
    let mut result = None;
    while let Some(rest) = text.strip_prefix('-') {
        text = rest;
        if operation.is_none()
            && let Some(found) = take_name(&mut text, OPERATIONS)
        {
            operation = Some(found);
        } else if result.is_none()
            && let Some(found) = take_name(&mut text, RESULTS)
        {
            result = Some(found);
        } else {
            return None;
        }
    }
    let operation = operation.unwrap_or(READ);
    let config = cache_config(cache, operation, result.unwrap_or(ACCESS));
    if !CACHES[cache].operations.contains(&operation) {
        return Some(Generic::ImpossibleCache(config));
    }
    Some(Generic::Known { kind: TYPE_HW_CACHE, config, description: "Hardware cache event" })
}

fn cache_config(cache: usize, operation: usize, result: usize) -> u64 {
    (cache | (operation << OPERATION_SHIFT) | (result << RESULT_SHIFT)) as u64
}

/// The usual name of a cache event, such as `LLC-loads` or `LLC-load-misses`.
fn cache_name(config: u64) -> Option<String> {
    let byte_at = |shift: u32| usize::from((config >> shift) as u8);
    let cache = CACHES.get(byte_at(0))?.names[0];
    let [singular, plural, ..] = OPERATIONS.get(byte_at(OPERATION_SHIFT))? else { return None };
    match usize::try_from(config >> RESULT_SHIFT) {
        Ok(ACCESS) => Some(format!("{cache}-{plural}")),
        Ok(MISS) => Some(format!("{cache}-{singular}-misses")),
        _ => None,
    }
}

/// One name for each generic event.
pub fn usual_names() -> impl Iterator<Item = String> {
    let listed = HARDWARE.iter().chain(SOFTWARE).map(|entry| entry.names[0].to_owned());
    let cache_configs = CACHES.iter().enumerate().flat_map(|(index, cache)| {
        cache
            .operations
            .iter()
            .flat_map(move |&op| [ACCESS, MISS].map(|result| cache_config(index, op, result)))
    });
    listed.chain(cache_configs.filter_map(cache_name))
}

/// The other spellings.
pub fn other_names() -> impl Iterator<Item = String> {
    let listed = HARDWARE.iter().chain(SOFTWARE).flat_map(|entry| &entry.names[1..]);
    let caches = CACHES.iter().filter_map(|cache| cache.names.last());
    listed.chain(caches).map(|&name| name.to_owned()).chain(arm_names::all())
}

/// An event string for an attr that came without a name.
pub fn name_of(attr: &Attr) -> String {
    let config = attr.plain_config();
    let usual_name = |table: &[Listed]| Some(table.get(usize::try_from(config).ok()?)?.names[0].to_owned());
    let name = match attr.kind {
        TYPE_HARDWARE => usual_name(HARDWARE),
        TYPE_SOFTWARE => usual_name(SOFTWARE),
        TYPE_HW_CACHE => cache_name(config),
        TYPE_RAW => Some(format!("r{config:x}")),
        _ => None,
    };
    let mode = match (attr.has(flag::EXCLUDE_USER), attr.has(flag::EXCLUDE_KERNEL)) {
        (false, true) => ":u",
        (true, false) => ":k",
        _ => "",
    };
    name.unwrap_or_else(|| format!("{}:{config:#x}", attr.kind)) + mode
}
