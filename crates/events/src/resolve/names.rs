//! The names that need no machine to look up: perf's generic ones, and hiperf's spellings of them.

use super::arm_names;
use perfev_core::uapi::{Attr, TYPE_HARDWARE, TYPE_HW_CACHE, TYPE_RAW, TYPE_SOFTWARE, flag};

/// By config: the names, the first of which is the usual one, and what it counts.
pub const HARDWARE: [(&[&str], &str); 10] = [
    (&["cycles", "cpu-cycles", "hw-cpu-cycles"], "CPU cycles"),
    (&["instructions", "hw-instructions"], "Instructions retired"),
    (&["cache-references", "hw-cache-references"], "Cache accesses, mostly of the last level"),
    (&["cache-misses", "hw-cache-misses"], "Cache misses, mostly of the last level"),
    (&["branches", "branch-instructions", "hw-branch-instructions"], "Branches retired"),
    (&["branch-misses", "hw-branch-misses"], "Mispredicted branches"),
    (&["bus-cycles", "hw-bus-cycles"], "Bus cycles"),
    (
        &["stalled-cycles-frontend", "idle-cycles-frontend", "hw-stalled-cycles-frontend"],
        "Cycles with nothing to issue",
    ),
    (
        &["stalled-cycles-backend", "idle-cycles-backend", "hw-stalled-cycles-backend"],
        "Cycles with no room to issue",
    ),
    (&["ref-cycles", "hw-ref-cpu-cycles"], "Cycles at the nominal frequency"),
];

pub const SOFTWARE: [(&[&str], &str); 12] = [
    (&["cpu-clock", "sw-cpu-clock"], "Time, by the CPU's timer"),
    (&["task-clock", "sw-task-clock"], "Time that the thread ran"),
    (&["page-faults", "faults", "sw-page-faults"], "Page faults"),
    (&["context-switches", "cs", "sw-context-switches"], "Context switches"),
    (&["cpu-migrations", "migrations", "sw-cpu-migrations"], "Moves to another CPU"),
    (&["minor-faults", "sw-page-faults-min"], "Page faults that needed no I/O"),
    (&["major-faults", "sw-page-faults-maj"], "Page faults that needed I/O"),
    (&["alignment-faults", "sw-alignment-faults"], "Unaligned accesses that the kernel mended"),
    (&["emulation-faults", "sw-emulation-faults"], "Instructions that the kernel emulated"),
    (&["dummy", "sw-dummy"], "Nothing; for records other than samples"),
    (&["bpf-output", "sw-bpf-output"], "Output of BPF programs"),
    (&["cgroup-switches"], "Context switches to another cgroup"),
];

/// By number: a cache's names, and the operations that it has, as bits.
const CACHES: [(&[&str], u8); 7] = [
    (&["L1-dcache", "l1-d", "l1d", "L1-data", "hw-cache-l1d"], 0b111),
    (&["L1-icache", "l1-i", "l1i", "L1-instruction", "hw-cache-l1i"], 0b101),
    (&["LLC", "L2", "hw-cache-ll"], 0b111),
    (&["dTLB", "d-tlb", "Data-TLB", "hw-cache-dtlb"], 0b111),
    (&["iTLB", "i-tlb", "Instruction-TLB", "hw-cache-itlb"], 0b001),
    (&["branch", "bpu", "btb", "bpc", "hw-cache-bpu"], 0b001),
    (&["node", "hw-cache-node"], 0b111),
];
/// The first name goes before "-misses", and the second stands alone.
const OPERATIONS: [&[&str]; 3] = [
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches", "speculative-read", "speculative-load"],
];
const RESULTS: [&[&str]; 2] = [&["refs", "Reference", "ops", "access"], &["misses", "miss"]];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Generic {
    Known {
        kind: u32,
        config: u64,
        description: &'static str,
    },
    ArmNumber(u64),
    /// An operation that the cache does not have, such as a store to the instruction cache.
    ImpossibleCache(u64),
}

/// The first of `lists` with a name that `text` starts with as a whole word, and the text after that word.
fn leading_word<'a, 'l>(text: &'a str, lists: impl Iterator<Item = &'l [&'l str]>) -> Option<(u64, &'a str)> {
    lists.zip(0..).find_map(|(names, number)| {
        names.iter().find_map(|name| {
            let (start, rest) = text.split_at_checked(name.len())?;
            let whole = rest.is_empty() || rest.starts_with('-');
            (whole && start.eq_ignore_ascii_case(name)).then_some((number, rest))
        })
    })
}

fn cache(text: &str) -> Option<Generic> {
    let (cache, mut rest) = leading_word(text, CACHES.iter().map(|cache| cache.0))?;
    let (mut operation, mut result) = (None, None);
    while let Some(next) = rest.strip_prefix('-') {
        let as_operation = leading_word(next, OPERATIONS.into_iter()).map(|found| (&mut operation, found));
        let as_result = leading_word(next, RESULTS.into_iter()).map(|found| (&mut result, found));
        let (slot, (number, after)) = as_operation.or(as_result).filter(|(slot, _)| slot.is_none())?;
        (*slot, rest) = (Some(number), after);
    }
    let operation = operation.unwrap_or(0);
    let config = cache | operation << 8 | result.unwrap_or(0) << 16;
    Some(match CACHES[cache as usize].1 >> operation & 1 {
        0 => Generic::ImpossibleCache(config),
        _ => Generic::Known { kind: TYPE_HW_CACHE, config, description: "Hardware cache event" },
    })
}

/// The digits of `rNNN`.
pub fn raw_number(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
}

/// A generic hardware or software event.
pub fn listed(name: &str) -> Option<Generic> {
    let among = |kind: u32, table: &[(&[&str], &'static str)]| {
        let config = table.iter().position(|entry| {
            entry.0.iter().any(|known| known.len() == name.len() && known.eq_ignore_ascii_case(name))
        })?;
        Some(Generic::Known { kind, config: config as u64, description: table[config].1 })
    };
    among(TYPE_SOFTWARE, &SOFTWARE).or_else(|| among(TYPE_HARDWARE, &HARDWARE))
}

pub fn generic(name: &str) -> Option<Generic> {
    let raw = || {
        Some(Generic::Known { kind: TYPE_RAW, config: raw_number(name.strip_prefix('r')?)?, description: "" })
    };
    listed(name)
        .or_else(|| cache(name))
        .or_else(raw)
        .or_else(|| arm_names::number(name).map(Generic::ArmNumber))
}

fn cache_name(config: u64) -> Option<String> {
    let cache = CACHES.get(config as usize & 0xff)?.0[0];
    let operation = OPERATIONS.get(config as usize >> 8 & 0xff)?;
    match config >> 16 {
        0 => Some(format!("{cache}-{}", operation[1])),
        1 => Some(format!("{cache}-{}-misses", operation[0])),
        _ => None,
    }
}

/// One name for each generic event.
pub fn usual_names() -> Vec<String> {
    let mut names: Vec<String> =
        HARDWARE.iter().chain(&SOFTWARE).map(|entry| entry.0[0].to_owned()).collect();
    for (cache, &(_, operations)) in (0..).zip(&CACHES) {
        for operation in (0..3).filter(|operation| operations >> operation & 1 == 1) {
            names
                .extend([0, 1].iter().filter_map(|result| cache_name(cache | operation << 8 | result << 16)));
        }
    }
    names
}

/// The other spellings.
pub fn other_names() -> Vec<String> {
    let lists = HARDWARE.iter().chain(&SOFTWARE).flat_map(|entry| entry.0[1..].iter().copied());
    let caches = CACHES.iter().filter_map(|cache| cache.0.last().copied());
    lists.chain(caches).map(str::to_owned).chain(arm_names::all()).collect()
}

/// A string for an attr that came without a name.
pub fn name_of(attr: &Attr) -> String {
    let config = attr.plain_config();
    let listed = |table: &[(&[&str], &str)]| Some(table.get(usize::try_from(config).ok()?)?.0[0].to_owned());
    let name = match attr.kind {
        TYPE_HARDWARE => listed(&HARDWARE),
        TYPE_SOFTWARE => listed(&SOFTWARE),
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
