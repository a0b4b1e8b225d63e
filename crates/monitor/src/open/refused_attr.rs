//! EINVAL, EOPNOTSUPP and E2BIG: finding which part of an attr the kernel refuses, by taking parts away.

use super::diagnose::Diagnosis;
use super::group::OpenError;
use super::trials::Trials;
use perfev_core::abi::{
    PERFEV_REASON_ABSENT_EVENT, PERFEV_REASON_ARGUMENT, PERFEV_REASON_GROUP, PERFEV_REASON_OLD_KERNEL,
    PERFEV_REASON_RATE, PERFEV_REASON_TARGET, PERFEV_REASON_UNKNOWN_EVENT, PERFEV_REASON_UNSUPPORTED,
    PERFEV_SAMPLE_AUX, PERFEV_SAMPLE_BRANCH_STACK, PERFEV_SAMPLE_CGROUP, PERFEV_SAMPLE_CODE_PAGE_SIZE,
    PERFEV_SAMPLE_DATA_PAGE_SIZE, PERFEV_SAMPLE_READ, PERFEV_SAMPLE_REGS_INTR, PERFEV_SAMPLE_REGS_USER,
    PERFEV_SAMPLE_STACK_USER, PERFEV_SAMPLE_TID, PERFEV_SAMPLE_WEIGHT_STRUCT,
};
use perfev_core::error::quote;
use perfev_core::uapi::{Attr, FORMAT_LOST, flag};
use perfev_events::Part;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Something that an attr can ask for, by its bits in `flags`, `sample_type` and `read_format`.
#[derive(Clone, Copy)]
struct Feature {
    name: &'static str,
    flags: u64,
    sample_type: u64,
    read_format: u64,
}

impl Feature {
    const fn flags(flags: u64, name: &'static str) -> Self {
        Self { name, flags, sample_type: 0, read_format: 0 }
    }

    const fn fields(sample_type: u64, name: &'static str) -> Self {
        Self { name, flags: 0, sample_type, read_format: 0 }
    }

    const fn format(read_format: u64, name: &'static str) -> Self {
        Self { name, flags: 0, sample_type: 0, read_format }
    }

    fn is_in(&self, attr: &Attr) -> bool {
        attr.has(self.flags)
            || attr.sample_type & self.sample_type != 0
            || attr.read_format & self.read_format != 0
    }

    /// Copies the feature from one attr to another, with the bits that the kernel demands beside it.
    fn copy(&self, from: &Attr, to: &mut Attr) {
        to.flags |= from.flags & self.flags;
        to.sample_type |= from.sample_type & self.sample_type;
        to.read_format |= from.read_format & self.read_format;
        to.set(flag::INHERIT, to.has(flag::INHERIT_THREAD));
        to.set(flag::REMOVE_ON_EXEC, to.has(flag::REMOVE_ON_EXEC | flag::SIGTRAP));
    }

    fn remove_from(&self, attr: &mut Attr) {
        attr.flags &= !self.flags;
        attr.sample_type &= !self.sample_type;
        // The kernel and Intel's driver look at these masks even if no field uses them.
        if self.sample_type & PERFEV_SAMPLE_REGS_USER != 0 {
            attr.regs_user = 0;
            attr.regs_intr = 0;
        }
        if self.sample_type & PERFEV_SAMPLE_BRANCH_STACK != 0 {
            attr.branch_sample_type = 0;
        }
    }
}

/// All bits above this one.
const fn above(bit: u64) -> u64 {
    !(bit * 2 - 1)
}

/// The features that some kernel since 4.14 lacks.
const RECENT: [Feature; 16] = [
    Feature::fields(PERFEV_SAMPLE_DATA_PAGE_SIZE, "the data page size of samples (Linux 5.11)"),
    Feature::fields(PERFEV_SAMPLE_CODE_PAGE_SIZE, "the code page size of samples (Linux 5.11)"),
    Feature::fields(PERFEV_SAMPLE_WEIGHT_STRUCT, "PERFEV_SAMPLE_WEIGHT_STRUCT (Linux 5.12)"),
    Feature::fields(PERFEV_SAMPLE_CGROUP, "the cgroup of samples (Linux 5.7)"),
    Feature::fields(PERFEV_SAMPLE_AUX, "AUX data in samples (Linux 5.5)"),
    Feature::format(FORMAT_LOST, "PERF_FORMAT_LOST (Linux 6.0)"),
    Feature::flags(flag::BUILD_ID, "build ids in mappings (Linux 5.12)"),
    Feature::flags(flag::TEXT_POKE, "text_poke records (Linux 5.9)"),
    Feature::flags(flag::CGROUP, "cgroup records (Linux 5.7)"),
    Feature::flags(flag::BPF_EVENT | flag::KSYMBOL, "BPF and ksymbol records (Linux 5.1)"),
    Feature::flags(flag::INHERIT_THREAD, "inherit_thread (Linux 5.13)"),
    Feature::flags(flag::REMOVE_ON_EXEC, "remove_on_exec (Linux 5.13)"),
    Feature::flags(flag::SIGTRAP, "sigtrap (Linux 5.13)"),
    Feature::flags(above(flag::SIGTRAP), "one of the attr's flags above sigtrap"),
    Feature::fields(
        above(PERFEV_SAMPLE_WEIGHT_STRUCT),
        "one of the attr's sample_type bits above WEIGHT_STRUCT",
    ),
    Feature::format(above(FORMAT_LOST), "one of the attr's read_format bits above LOST"),
];

/// What a PMU may refuse, each with its remedy. They are taken away in this order until the event opens.
const OPTIONAL: [(Feature, &str); 10] = [
    (Feature::flags(flag::EXCLUDE_IDLE, "exclude_idle, the modifier I"), "leave the modifier I out"),
    (
        Feature::flags(flag::PRECISE_IP, "this precision"),
        "use fewer p modifiers, or P for the highest that works",
    ),
    (
        Feature::fields(PERFEV_SAMPLE_BRANCH_STACK, "branch stacks"),
        "they need a hardware event, and a CPU with LBR or BRBE",
    ),
    (
        Feature::fields(PERFEV_SAMPLE_REGS_USER | PERFEV_SAMPLE_REGS_INTR, "this register mask"),
        "leave regs_user and regs_intr 0 for the default",
    ),
    (Feature::fields(PERFEV_SAMPLE_STACK_USER, "this stack size"), "give a multiple of 8, up to 65528"),
    (Feature::flags(flag::USE_CLOCKID, "this clock"), "use PERFEV_CLOCK_MONOTONIC or PERFEV_CLOCK_PERF"),
    (
        Feature::fields(PERFEV_SAMPLE_READ, "counts in samples together with inheritance, before Linux 6.12"),
        "give PERFEV_NO_INHERIT in place of PERFEV_INHERIT, or leave the modifier S out",
    ),
    (Feature::flags(flag::EXCLUDE_GUEST | flag::EXCLUDE_HOST, "the modifiers G and H"), "leave them out"),
    (
        Feature::flags(flag::EXCLUDE_MODES, "the modifiers u, k and h"),
        "it counts in every mode: leave them out, on its group too",
    ),
    (Feature::flags(flag::AUX_OUTPUT, "aux_output"), "it needs a trace event as the group's leader"),
];

/// Tries the causes from the most specific to the least.
pub fn diagnose(trials: Trials<'_>, refusal: &OpenError, part: &Part) -> Diagnosis {
    let attr = &refusal.member.attr;
    if let Some(limit) = trials.rate_limit_passed(attr).filter(|_| refusal.errno == libc::EINVAL) {
        let cause = format!("{} Hz is above kernel.perf_event_max_sample_rate, which is {limit}", attr.rate);
        let hint = "the kernel lowers that limit by itself: ask for less, or give PERFEV_FALLBACK";
        return Diagnosis::new(PERFEV_REASON_RATE, cause, hint);
    }
    if refusal.position > 0 && trials.open(*attr, refusal.target).is_ok() {
        return refused_member(refusal, part);
    }
    too_recent(trials, refusal)
        .or_else(|| contradiction(attr, refusal.target.tid))
        .or_else(|| refused_option(trials, refusal, part))
        .unwrap_or_else(|| refused_event(refusal, part))
}

fn too_recent(trials: Trials<'_>, refusal: &OpenError) -> Option<Diagnosis> {
    let attr = &refusal.member.attr;
    let is_lacking =
        |feature: &&Feature| feature.is_in(attr) && trials.kernel_lacks(|dummy| feature.copy(attr, dummy));
    let name = match RECENT.iter().find(is_lacking) {
        Some(feature) => feature.name,
        None if refusal.errno != libc::E2BIG => return None,
        None if attr.config3 != 0 => "config3 (Linux 6.3)",
        None => "a field near the attr's end",
    };
    let cause = format!("this kernel does not have {name}");
    Some(Diagnosis::new(PERFEV_REASON_OLD_KERNEL, cause, "leave it out, or use a newer kernel"))
}

/// The combinations in a caller's own attr that no kernel takes.
fn contradiction(attr: &Attr, tid: i32) -> Option<Diagnosis> {
    let carries_counts_only =
        attr.sample_type & (PERFEV_SAMPLE_READ | PERFEV_SAMPLE_TID) == PERFEV_SAMPLE_READ;
    let (cause, hint) = if attr.has(flag::SIGTRAP) && !attr.has(flag::REMOVE_ON_EXEC) {
        ("sigtrap needs remove_on_exec", "set both")
    } else if attr.has(flag::SIGTRAP) && tid == -1 {
        ("sigtrap needs a thread to send it to", "measure threads or processes")
    } else if attr.has(flag::REMOVE_ON_EXEC) && attr.has(flag::ENABLE_ON_EXEC) {
        ("remove_on_exec excludes enable_on_exec", "leave it or PERFEV_ON_EXEC out")
    } else if attr.has(flag::INHERIT_THREAD) && !attr.has(flag::INHERIT) {
        ("inherit_thread needs inherit", "set both")
    } else if attr.has(flag::INHERIT) && carries_counts_only {
        ("with inherit, PERF_SAMPLE_READ needs PERF_SAMPLE_TID", "set both")
    } else {
        return None;
    };
    Some(Diagnosis::new(PERFEV_REASON_ARGUMENT, cause, hint))
}

fn refused_option(trials: Trials<'_>, refusal: &OpenError, part: &Part) -> Option<Diagnosis> {
    let mut attr = refusal.member.attr;
    let pmu = quote(&part.pmu);
    if part.pmu == "msr" && attr.has(flag::EXCLUDE_ANY) {
        let hint = "it counts in every mode: leave them out, on its group too";
        return Some(Diagnosis::new(PERFEV_REASON_UNSUPPORTED, "the PMU 'msr' takes no modifiers", hint));
    }
    // Taking a modifier away may need a right that the caller lacks, which still shows that it was the cause.
    let is_past_the_cause =
        |attr: Attr| matches!(trials.open(attr, refusal.target), Ok(()) | Err(libc::EACCES));
    for (feature, hint) in OPTIONAL.iter().filter(|(feature, _)| feature.is_in(&refusal.member.attr)) {
        feature.remove_from(&mut attr);
        if is_past_the_cause(attr) {
            let cause = format!("the PMU {pmu} does not take {}", feature.name);
            return Some(Diagnosis::new(PERFEV_REASON_UNSUPPORTED, cause, *hint));
        }
    }
    attr.set_period(0);
    if refusal.member.attr.rate == 0 || !is_past_the_cause(attr) {
        return None;
    }
    let cause = format!("the PMU {pmu} cannot sample this event, or not at this rate");
    let hint = "count it, or read it in another event's samples, as in {cpu-clock,EVENT}:S";
    Some(Diagnosis::new(PERFEV_REASON_UNSUPPORTED, cause, hint))
}

/// It opens alone, but not in its group.
fn refused_member(refusal: &OpenError, part: &Part) -> Diagnosis {
    let group_fault = |cause: String, hint: &str| Diagnosis::new(PERFEV_REASON_GROUP, cause, hint);
    if refusal.member.attr.has(flag::PINNED | flag::EXCLUSIVE) {
        let cause = "only a group's leader can be pinned or exclusive".to_owned();
        return group_fault(cause, "put the modifier on the group, as in {a,b}:D");
    }
    if refusal.errno == libc::E2BIG {
        let cause = format!("a group of {} events is more than one read can return", refusal.group_size);
        return group_fault(cause, "split the group");
    }
    let cause = format!(
        "the PMU {} has no room for it as member {} of its group",
        quote(&part.pmu),
        refusal.position + 1
    );
    if part.is_ibs() {
        return group_fault(cause, "IBS has one counter: memory-ops samples loads and stores with it");
    }
    group_fault(cause, "split the group, or let the library do that with {...}:W")
}

/// Nothing optional is to blame.
fn refused_event(refusal: &OpenError, part: &Part) -> Diagnosis {
    let unsupported = |cause: &str, hint: &str| Diagnosis::new(PERFEV_REASON_UNSUPPORTED, cause, hint);
    let path = part.probe.as_ref().map(|place| Path::new(OsStr::from_bytes(place.to_bytes())));
    match (part.pmu.as_str(), path) {
        ("breakpoint", _) => unsupported(
            "this CPU cannot watch that address, length or kind of access",
            "align the address to a length of 1, 2, 4 or 8; x86 cannot watch reads alone, nor mix x with r or w",
        ),
        ("msr", _) => Diagnosis::new(
            PERFEV_REASON_ABSENT_EVENT,
            "this CPU does not have that register",
            "`perfev list 'msr/*'` shows those that it has",
        ),
        ("tracepoint", _) => Diagnosis::new(
            PERFEV_REASON_UNKNOWN_EVENT,
            "the kernel has no tracepoint with this id",
            "ids differ from boot to boot: use its name",
        ),
        ("uprobe", None) => {
            unsupported("the attr has no path that can be read", "point config1 at the program's path")
        }
        ("uprobe", Some(path)) if !path.is_file() => unsupported(
            &format!("{} is a folder or a device, not a regular file", quote(&path.to_string_lossy())),
            "give the path of the program or library",
        ),
        ("kprobe" | "uprobe", _) => unsupported(
            "the kernel cannot put a probe there",
            "give the start of an instruction; for a uprobe, as an offset in the file",
        ),
        _ if part.is_ibs() && refusal.member.attr.rate == 0 => {
            Diagnosis::new(PERFEV_REASON_RATE, "IBS only samples", "give it a period or a freq")
        }
        _ if part.is_ibs() && refusal.target.tid != -1 => Diagnosis::new(
            PERFEV_REASON_TARGET,
            "before Linux 6.2, IBS cannot follow a thread",
            "use PERFEV_SCOPE_SYSTEM, which is -a for the perfev command",
        ),
        _ => Diagnosis::new(
            PERFEV_REASON_ABSENT_EVENT,
            "its PMU refuses it",
            "check its terms against the CPU's manual; Intel's top-down events need a group that slots leads",
        ),
    }
}
