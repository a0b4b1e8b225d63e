//! The metrics that need no table.

use super::literals;
use crate::host::pmu::Pmu;
use crate::tables::cpu_id::CpuId;
use crate::tables::entries::{Definition, ScaleUnit};
use perfev_core::error::Result;

/// A name, its groups, its unit, its expression and its description. A group also serves as perf's own name.
const GENERIC: [[&str; 5]; 13] = [
    ["ipc", "Basic;insn_per_cycle", "insn per cycle", "instructions / cycles", "Instructions per cycle"],
    [
        "frequency",
        "Basic;cycles_frequency",
        "GHz",
        "cycles / task-clock",
        "Cycles for each nanosecond of running",
    ],
    ["cpus_utilized", "Basic", "CPUs", "task-clock / 1e9 / duration_time", "How many CPUs were kept busy"],
    ["branch_miss_rate", "Basic", "%", "branch-misses / branches", "Branches that were mispredicted"],
    ["cache_miss_rate", "Caches", "%", "cache-misses / cache-references", "Cache accesses that missed"],
    [
        "l1d_miss_rate",
        "Caches",
        "%",
        "L1-dcache-load-misses / L1-dcache-loads",
        "Loads that missed the first cache",
    ],
    [
        "l1i_miss_rate",
        "Caches",
        "%",
        "L1-icache-load-misses / L1-icache-loads",
        "Fetches that missed the first cache",
    ],
    ["llc_miss_rate", "Caches", "%", "LLC-load-misses / LLC-loads", "Loads that missed the last cache"],
    ["dtlb_miss_rate", "Caches", "%", "dTLB-load-misses / dTLB-loads", "Loads that missed the TLB"],
    ["itlb_miss_rate", "Caches", "%", "iTLB-load-misses / iTLB-loads", "Fetches that missed the TLB"],
    [
        "frontend_cycles_idle",
        "Stalls",
        "%",
        "stalled-cycles-frontend / cycles",
        "Cycles with nothing to issue",
    ],
    ["backend_cycles_idle", "Stalls", "%", "stalled-cycles-backend / cycles", "Cycles with no room to issue"],
    [
        "page_faults_per_second",
        "",
        "/s",
        "page-faults / task-clock * 1e9",
        "Page faults for each second of running",
    ],
];

/// The shares of top-down level 1, and their descriptions. Only AMD has the last.
const TOP_DOWN: [[&str; 2]; 5] = [
    ["frontend_bound", "Issue slots for which the front end had nothing"],
    ["backend_bound", "Issue slots that the back end had no room for"],
    ["retiring", "Issue slots whose work was kept"],
    ["bad_speculation", "Issue slots whose work was thrown away"],
    ["smt_contention", "Issue slots that the core's other thread took"],
];

/// The group that `perfev stat --topdown` asks for.
pub const TOP_DOWN_GROUP: &str = "TopdownL1";

fn definition([name, groups, unit, expression, description]: [&str; 5]) -> Definition {
    Definition {
        name: name.to_owned(),
        groups: groups.to_owned(),
        scale_unit: Some(ScaleUnit { scale: if unit == "%" { 100.0 } else { 1.0 }, unit: unit.to_owned() }),
        expression: expression.to_owned(),
        description: description.to_owned(),
        ..Definition::default()
    }
}

/// Those over generic events, which mean the same on every core type.
pub fn generic() -> impl Iterator<Item = Definition> {
    GENERIC.into_iter().map(definition)
}

/// Top-down level 1, if this core type has the events for it.
pub fn top_down(core: &Pmu, id: Option<&CpuId>) -> Result<Vec<Definition>> {
    let expressions = if core.has_alias("topdown-retiring")? {
        on_intel()
    } else if let Some(width) = id.and_then(zen_width) {
        on_zen(width)
    } else if literals::slots(core).is_some() {
        on_arm()
    } else {
        Vec::new()
    };
    let shares = TOP_DOWN.iter().zip(&expressions);
    Ok(shares
        .map(|([name, what], expression)| definition([name, TOP_DOWN_GROUP, "%", expression, what]))
        .collect())
}

fn on_intel() -> Vec<String> {
    let events =
        [r"fe\-bound", r"be\-bound", "retiring", r"bad\-spec"].map(|name| format!(r"topdown\-{name}"));
    events.iter().map(|event| format!("{event} / ({})", events.join(" + "))).collect()
}

/// How many operations a core dispatches in a cycle, from Zen 4 on.
fn zen_width(id: &CpuId) -> Option<u32> {
    let CpuId::Text(text) = id else { return None };
    let mut numbers = text.strip_prefix("AuthenticAMD-")?.split('-');
    match (numbers.next()?, u32::from_str_radix(numbers.next()?, 16).ok()?) {
        ("25", 0x10..=0x1f | 0x60..=0xaf) => Some(6),
        ("26", _) => Some(8),
        _ => None,
    }
}

fn on_zen(width: u32) -> Vec<String> {
    let undispatched = |umask: u32| format!("cpu@event=0x1a0,umask={umask:#x}@");
    let retired = "cpu@event=0xc1@";
    let wasted = format!("(cpu@event=0xaa,umask=7@ - {retired})");
    let shares = [undispatched(0x1), undispatched(0x1e), retired.to_owned(), wasted, undispatched(0x60)];
    shares.iter().map(|slots| format!("{slots} / ({width} * cpu@event=0x76@)")).collect()
}

fn on_arm() -> Vec<String> {
    let share = |stalls: &str| format!("{stalls} / (#slots * cpu_cycles)");
    let issued = format!("(1 - {})", share("stall_slot"));
    vec![
        share("stall_slot_frontend"),
        share("stall_slot_backend"),
        format!("op_retired / op_spec * {issued}"),
        format!("(1 - op_retired / op_spec) * {issued}"),
    ]
}
