//! From the kernel's errno to a cause and a remedy. Where an errno has many causes, trials tell them apart.

use super::open::{Failure, Opener, Refusal};
use crate::plan::split_group;
use perfev_core::abi::{
    PERFEV_REASON_ABSENT_EVENT, PERFEV_REASON_BUSY, PERFEV_REASON_FD_LIMIT, PERFEV_REASON_GROUP,
    PERFEV_REASON_NO_MEMORY, PERFEV_REASON_NO_PMU, PERFEV_REASON_OLD_KERNEL, PERFEV_REASON_RATE,
    PERFEV_REASON_SYSTEM, PERFEV_REASON_TARGET, PERFEV_REASON_UNKNOWN_EVENT, PERFEV_REASON_UNSUPPORTED,
    PERFEV_SAMPLE_AUX, PERFEV_SAMPLE_BRANCH_STACK, PERFEV_SAMPLE_CGROUP, PERFEV_SAMPLE_CODE_PAGE_SIZE,
    PERFEV_SAMPLE_DATA_PAGE_SIZE, PERFEV_SAMPLE_READ, PERFEV_SAMPLE_REGS_INTR, PERFEV_SAMPLE_REGS_USER,
    PERFEV_SAMPLE_STACK_USER, PERFEV_SAMPLE_WEIGHT_STRUCT,
};
use perfev_core::error::{Error, OsError, quote};
use perfev_core::uapi::{Attr, FORMAT_LOST, HW_CPU_CYCLES, TYPE_BREAKPOINT, TYPE_HARDWARE, flag};
use perfev_events::Part;
use perfev_events::host::PmuKind;
use perfev_sys::{PidCpu, process};

/// A reason, what is wrong, and what to do.
pub type Finding = (u32, String, String);

pub fn finding(reason: u32, cause: impl Into<String>, hint: impl Into<String>) -> Finding {
    (reason, cause.into(), hint.into())
}

/// Something that an attr can ask for: its name, and its bits in `flags`, `sample_type` and `read_format`.
type Feature = (&'static str, u64, u64, u64);

/// Those that some kernel since 4.14 lacks.
const YOUNG: [Feature; 13] = [
    ("the data page size of samples (Linux 5.11)", 0, PERFEV_SAMPLE_DATA_PAGE_SIZE, 0),
    ("the code page size of samples (Linux 5.11)", 0, PERFEV_SAMPLE_CODE_PAGE_SIZE, 0),
    ("PERFEV_SAMPLE_WEIGHT_STRUCT (Linux 5.12)", 0, PERFEV_SAMPLE_WEIGHT_STRUCT, 0),
    ("the cgroup of samples (Linux 5.7)", 0, PERFEV_SAMPLE_CGROUP, 0),
    ("AUX data in samples (Linux 5.5)", 0, PERFEV_SAMPLE_AUX, 0),
    ("PERF_FORMAT_LOST (Linux 6.0)", 0, 0, FORMAT_LOST),
    ("build ids in mappings (Linux 5.12)", flag::BUILD_ID, 0, 0),
    ("text_poke records (Linux 5.9)", flag::TEXT_POKE, 0, 0),
    ("cgroup records (Linux 5.7)", flag::CGROUP, 0, 0),
    ("BPF and ksymbol records (Linux 5.1)", flag::BPF_EVENT | flag::KSYMBOL, 0, 0),
    ("one of the attr's flags above build_id", !(flag::BUILD_ID * 2 - 1), 0, 0),
    ("one of the attr's sample_type bits above WEIGHT_STRUCT", 0, !(PERFEV_SAMPLE_WEIGHT_STRUCT * 2 - 1), 0),
    ("one of the attr's read_format bits above LOST", 0, 0, !(FORMAT_LOST * 2 - 1)),
];

/// What a PMU may refuse, and the remedy. They are taken away in this order until the event opens.
const OPTIONAL: [(Feature, &str); 10] = [
    (("exclude_idle, the modifier I", flag::EXCLUDE_IDLE, 0, 0), "leave the modifier I out"),
    (("this precision", flag::PRECISE_IP, 0, 0), "use fewer p modifiers, or P for the highest that works"),
    (
        ("branch stacks", 0, PERFEV_SAMPLE_BRANCH_STACK, 0),
        "they need a hardware event, and a CPU with LBR or BRBE",
    ),
    (
        ("this register mask", 0, PERFEV_SAMPLE_REGS_USER | PERFEV_SAMPLE_REGS_INTR, 0),
        "leave regs_user and regs_intr 0 for the default",
    ),
    (("this stack size", 0, PERFEV_SAMPLE_STACK_USER, 0), "give a multiple of 8, up to 65528"),
    (("this clock", flag::USE_CLOCKID, 0, 0), "use PERFEV_CLOCK_MONOTONIC or PERFEV_CLOCK_PERF"),
    (
        ("counts in samples together with inheritance, before Linux 6.12", 0, PERFEV_SAMPLE_READ, 0),
        "give PERFEV_NO_INHERIT, or leave the modifier S out",
    ),
    (("the modifiers G and H", flag::EXCLUDE_GUEST | flag::EXCLUDE_HOST, 0, 0), "leave them out"),
    (
        ("the modifiers u, k and h", flag::EXCLUDE_MODES, 0, 0),
        "it counts in every mode: leave them out, on its group too",
    ),
    (("aux_output", flag::AUX_OUTPUT, 0, 0), "it needs a trace event as the group's leader"),
];

fn bits_of(attr: &Attr, feature: &Feature) -> (u64, u64, u64) {
    (attr.flags & feature.1, attr.sample_type & feature.2, attr.read_format & feature.3)
}

impl Opener<'_> {
    pub fn explain(&self, failure: Failure) -> Error {
        match failure {
            Failure::Planning(error) => error,
            Failure::Kernel(refusal) => self.report(&refusal, self.find_cause(&refusal)),
        }
    }

    fn report(&self, refusal: &Refusal, (reason, cause, hint): Finding) -> Error {
        let (event, PidCpu { tid, cpu, .. }) = (&self.events[refusal.event()], refusal.site);
        let on_cpu = if cpu == -1 { String::new() } else { format!(" on CPU {cpu}") };
        let for_thread = if tid == -1 || tid == process::thread_id() {
            String::new()
        } else {
            format!(" for thread {tid}")
        };
        let message = format!("cannot open {}{for_thread}{on_cpu}: {cause}", quote(&event.name));
        let errno = if reason == PERFEV_REASON_NO_PMU && refusal.errno == libc::EACCES {
            libc::ENOENT
        } else {
            refusal.errno
        };
        Error::new(reason, errno, message).with_hint(hint).event(refusal.event()).on(cpu, tid).at(&event.span)
    }

    /// For after the monitor's own descriptors are closed again.
    pub fn out_of_descriptors(&self, refusal: &Refusal) -> Error {
        /// The epoll sets, bells and the like.
        const HELPERS: usize = 8;
        let groups = self
            .written_groups()
            .into_iter()
            .filter_map(|group| split_group(&self.events, &group, &self.setup, &self.cpus).ok());
        let each_thread: usize = groups
            .flatten()
            .map(|group| group.members.len() * group.cpus.map_or(1, |cpus| cpus.as_slice().len()))
            .sum();
        let (needed, in_use, allowed) =
            (each_thread * self.threads.len(), self.host.open_fds(), process::fd_limit());
        let in_use = in_use.unwrap_or(allowed as usize);
        let per_cpu = if self.setup.records || self.options.scope.is_cpu_wide() {
            3 * self.cpus.in_scope().as_slice().len()
        } else {
            0
        };
        let cause = match refusal.errno {
            libc::ENFILE => {
                format!("the events need {needed} file descriptors, and the system's table is full")
            }
            _ => format!(
                "the events need {needed} file descriptors, but this process is allowed {allowed}, and has {in_use} open"
            ),
        };
        let hint = format!(
            "run `ulimit -n {}` or call setrlimit, or measure fewer events, threads or CPUs",
            needed + in_use + per_cpu + HELPERS
        );
        self.report(refusal, (PERFEV_REASON_FD_LIMIT, cause, hint))
    }

    fn find_cause(&self, refusal: &Refusal) -> Finding {
        let (attr, part) = (refusal.attr(), &self.events[refusal.event()].parts[refusal.part()]);
        let found = match refusal.errno {
            libc::EACCES | libc::EPERM | libc::ENOSYS => {
                self.missing_pmu(refusal, part).or_else(|| self.missing_right(refusal, part))
            }
            libc::ENOENT | libc::ENODEV | libc::ENXIO => {
                self.missing_pmu(refusal, part).or_else(|| Some(self.missing_event(refusal, part)))
            }
            libc::EINVAL | libc::EOPNOTSUPP | libc::E2BIG => Some(self.refused_request(refusal, part)),
            libc::EOVERFLOW => {
                let cause = format!(
                    "{} frames are more than kernel.perf_event_max_stack, {}",
                    attr.max_stack,
                    self.host.max_frames().unwrap_or(0)
                );
                Some(finding(
                    PERFEV_REASON_UNSUPPORTED,
                    cause,
                    "lower max_frames, or have root raise that sysctl",
                ))
            }
            libc::ENOSPC if attr.kind == TYPE_BREAKPOINT => Some(finding(
                PERFEV_REASON_BUSY,
                "every breakpoint slot is taken",
                "a CPU has about four, and a debugger may hold some",
            )),
            libc::EBUSY => Some(finding(
                PERFEV_REASON_BUSY,
                format!("the PMU {} is in exclusive use", quote(&part.pmu)),
                "stop the other profiler or tracer",
            )),
            libc::EBADF if refusal.site.cgroup.is_some() => Some(finding(
                PERFEV_REASON_TARGET,
                "the folder is not a cgroup",
                "give a folder under /sys/fs/cgroup",
            )),
            libc::ENODATA => Some(finding(
                PERFEV_REASON_GROUP,
                "this CPU samples loads only behind an auxiliary leader",
                "use memory-loads, which adds it",
            )),
            libc::ENOMEM => Some(finding(PERFEV_REASON_NO_MEMORY, "the kernel is out of memory", "")),
            libc::EMFILE | libc::ENFILE => Some(finding(
                PERFEV_REASON_FD_LIMIT,
                "there are no file descriptors left",
                "raise the limit with `ulimit -n`",
            )),
            _ => None,
        };
        found.unwrap_or_else(|| finding(PERFEV_REASON_SYSTEM, OsError(refusal.errno).to_string(), ""))
    }

    /// The kernel checks rights first, but no right would help on a machine without counters.
    fn missing_pmu(&self, refusal: &Refusal, part: &Part) -> Option<Finding> {
        let cycles = Attr { kind: TYPE_HARDWARE, config: HW_CPU_CYCLES, ..Attr::dummy() };
        let is_missing = part.kind == PmuKind::Core
            && refusal.errno != libc::ENOSYS
            && self.host.core_pmu_names().is_ok_and(|names| names.is_empty())
            && matches!(
                self.probe(cycles, PidCpu::THIS_THREAD),
                Err(libc::ENOENT | libc::ENODEV | libc::ENXIO)
            );
        is_missing.then(|| {
            let hint = "software events such as cpu-clock, task-clock and page-faults work; for counters, have the hypervisor pass its PMU through";
            finding(PERFEV_REASON_NO_PMU, "this machine has no hardware PMU, like most virtual machines", hint)
        })
    }

    fn missing_event(&self, refusal: &Refusal, part: &Part) -> Finding {
        let place = quote(&part.probe.as_ref().map(|place| place.to_string_lossy()).unwrap_or_default());
        if refusal.site.cgroup.is_some() && self.probe(Attr::dummy(), refusal.site).is_err() {
            let hint = "on cgroup2, enable any controller in the root's cgroup.subtree_control; on the older hierarchy, mount perf_event";
            return finding(PERFEV_REASON_TARGET, "the cgroup has no perf_event controller", hint);
        }
        match part.pmu.as_str() {
            "kprobe" => finding(
                PERFEV_REASON_UNKNOWN_EVENT,
                format!("the kernel has no symbol {place} to probe"),
                "/proc/kallsyms lists its symbols",
            ),
            "uprobe" => finding(
                PERFEV_REASON_UNKNOWN_EVENT,
                format!("there is no file {place}"),
                "give the path of the program or library",
            ),
            _ if part.pmu.starts_with("type ") => finding(
                PERFEV_REASON_NO_PMU,
                format!("this machine has no PMU of {}", part.pmu),
                "types differ from boot to boot: name the PMU instead",
            ),
            pmu => finding(
                PERFEV_REASON_ABSENT_EVENT,
                format!("the PMU {} does not have this event", quote(pmu)),
                "`perfev list` marks the events that open here",
            ),
        }
    }

    fn refused_request(&self, refusal: &Refusal, part: &Part) -> Finding {
        let (mut attr, pmu) = (refusal.attr(), quote(&part.pmu));
        if let Some(limit) = self.rate_limit_passed(refusal) {
            let cause =
                format!("{} Hz is above kernel.perf_event_max_sample_rate, which is {limit}", attr.rate);
            return finding(
                PERFEV_REASON_RATE,
                cause,
                "the kernel lowers that limit by itself: ask for less, or give PERFEV_FALLBACK",
            );
        }
        if refusal.position > 0 && self.probe(attr, refusal.site).is_ok() {
            return self.refused_member(refusal, part);
        }
        if let Some(feature) = YOUNG.iter().find(|feature| self.kernel_lacks_feature(&attr, feature)) {
            return finding(
                PERFEV_REASON_OLD_KERNEL,
                format!("this kernel does not have {}", feature.0),
                "leave it out, or use a newer kernel",
            );
        }
        if refusal.errno == libc::E2BIG {
            let field = if attr.config3 != 0 { "config3 (Linux 6.3)" } else { "a field near the attr's end" };
            return finding(
                PERFEV_REASON_OLD_KERNEL,
                format!("this kernel does not have {field}"),
                "leave it out, or use a newer kernel",
            );
        }
        if part.pmu == "msr" && attr.has(flag::EXCLUDE_ANY) {
            return finding(
                PERFEV_REASON_UNSUPPORTED,
                "the PMU 'msr' takes no modifiers",
                "it counts in every mode: leave them out, on its group too",
            );
        }
        let is_past_the_cause =
            |attr: Attr| matches!(self.probe(attr, refusal.site), Ok(()) | Err(libc::EACCES));
        for (feature, hint) in
            OPTIONAL.iter().filter(|(feature, _)| bits_of(&refusal.attr(), feature) != (0, 0, 0))
        {
            (attr.flags, attr.sample_type) = (attr.flags & !feature.1, attr.sample_type & !feature.2);
            if feature.2 & PERFEV_SAMPLE_REGS_USER != 0 {
                (attr.regs_user, attr.regs_intr) = (0, 0); // the kernel checks the masks even if they are unused
            }
            if is_past_the_cause(attr) {
                return finding(
                    PERFEV_REASON_UNSUPPORTED,
                    format!("the PMU {pmu} does not take {}", feature.0),
                    *hint,
                );
            }
        }
        attr.set_period(0);
        if refusal.attr().rate != 0 && is_past_the_cause(attr) {
            return finding(
                PERFEV_REASON_UNSUPPORTED,
                format!("the PMU {pmu} cannot sample this event, or not at this rate"),
                "count it, or read it in another event's samples, as in {cpu-clock,EVENT}:S",
            );
        }
        self.refused_event(part)
    }

    fn kernel_lacks_feature(&self, attr: &Attr, feature: &Feature) -> bool {
        let (flags, sample_type, read_format) = bits_of(attr, feature);
        (flags, sample_type, read_format) != (0, 0, 0)
            && self.kernel_lacks(|dummy| {
                (dummy.flags, dummy.sample_type, dummy.read_format) =
                    (dummy.flags | flags, sample_type, read_format)
            })
    }

    /// It opens alone, but not in its group.
    fn refused_member(&self, refusal: &Refusal, part: &Part) -> Finding {
        let (cause, hint) = if refusal.attr().has(flag::PINNED | flag::EXCLUSIVE) {
            (
                "only a group's leader can be pinned or exclusive".to_owned(),
                "put the modifier on the group, as in {a,b}:D",
            )
        } else if refusal.errno == libc::E2BIG {
            (
                format!("a group of {} events is more than one read can return", refusal.group.members.len()),
                "split the group",
            )
        } else {
            let cause = format!(
                "the PMU {} has no room for it as member {} of its group",
                quote(&part.pmu),
                refusal.position + 1
            );
            (cause, "split the group, or let the library do that with {...}:W")
        };
        finding(PERFEV_REASON_GROUP, cause, hint)
    }

    /// Nothing optional is to blame.
    fn refused_event(&self, part: &Part) -> Finding {
        let (reason, cause, hint) = match part.pmu.as_str() {
            "breakpoint" => (
                PERFEV_REASON_UNSUPPORTED,
                "this CPU cannot watch that address, length or kind of access",
                "align the address to a length of 1, 2, 4 or 8; x86 cannot watch reads alone, nor mix x with r or w",
            ),
            "msr" => (
                PERFEV_REASON_ABSENT_EVENT,
                "this CPU does not have that register",
                "`perfev list 'msr/*'` shows those that it has",
            ),
            "tracepoint" => (
                PERFEV_REASON_UNKNOWN_EVENT,
                "the kernel has no tracepoint with this id",
                "ids differ from boot to boot: use its name",
            ),
            "kprobe" | "uprobe" => (
                PERFEV_REASON_UNSUPPORTED,
                "the kernel cannot put a probe there",
                "give the start of an instruction; for a uprobe, as an offset in the file",
            ),
            _ => (
                PERFEV_REASON_ABSENT_EVENT,
                "its PMU refuses it",
                "check its terms against the CPU's manual; Intel's top-down events need a group that slots leads",
            ),
        };
        finding(reason, cause, hint)
    }
}
