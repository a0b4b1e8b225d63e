//! From the kernel's errno to a cause and a remedy.

use super::group::{Failure, OpenError};
use super::trials::Trials;
use super::{permission, refused_attr};
use perfev_core::abi::{
    PERFEV_REASON_ABSENT_EVENT, PERFEV_REASON_BUSY, PERFEV_REASON_FD_LIMIT, PERFEV_REASON_GROUP,
    PERFEV_REASON_NO_MEMORY, PERFEV_REASON_NO_PMU, PERFEV_REASON_SYSTEM, PERFEV_REASON_TARGET,
    PERFEV_REASON_UNKNOWN_EVENT, PERFEV_REASON_UNSUPPORTED,
};
use perfev_core::error::{Error, OsError, quote};
use perfev_core::uapi::{Attr, HW_CPU_CYCLES, TYPE_BREAKPOINT, TYPE_HARDWARE};
use perfev_events::host::PmuKind;
use perfev_events::{Event, Part};
use perfev_sys::{PidCpu, process};

/// Why an event did not open.
pub struct Diagnosis {
    /// `PERFEV_REASON_*`.
    reason: u32,
    /// What is wrong. It follows "cannot open EVENT:".
    cause: String,
    /// What to do about it.
    hint: String,
}

impl Diagnosis {
    pub fn new(reason: u32, cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { reason, cause: cause.into(), hint: hint.into() }
    }

    fn into_error(self, event: &Event, refusal: &OpenError) -> Error {
        let PidCpu { tid, cpu, .. } = refusal.target;
        let on_cpu = if cpu == -1 { String::new() } else { format!(" on CPU {cpu}") };
        let is_other_thread = tid > 0 && tid != process::thread_id();
        let for_thread = if is_other_thread { format!(" for thread {tid}") } else { String::new() };
        let message = format!("cannot open {}{for_thread}{on_cpu}: {}", quote(&event.name), self.cause);
        let hides_no_pmu = self.reason == PERFEV_REASON_NO_PMU && refusal.errno == libc::EACCES;
        let errno = if hides_no_pmu { libc::ENOENT } else { refusal.errno };
        Error::new(self.reason, errno, message)
            .with_hint(self.hint)
            .event(refusal.member.event)
            .on(cpu, tid)
            .at(&event.span)
    }
}

/// The error for the caller.
pub fn explain(trials: Trials<'_>, events: &[Event], failure: Failure) -> Error {
    match failure {
        Failure::Library(error) => error,
        Failure::Kernel(refusal) => {
            let event = &events[refusal.member.event];
            by_errno(trials, &refusal, &event.parts[refusal.member.part]).into_error(event, &refusal)
        }
    }
}

/// The events take `needed` descriptors, and the monitor up to `helpers` more.
pub fn out_of_descriptors(
    trials: Trials<'_>,
    event: &Event,
    refusal: &OpenError,
    needed: usize,
    helpers: usize,
) -> Error {
    let allowed = process::fd_limit();
    let in_use = trials.host.open_fds().unwrap_or(allowed as usize);
    let cause = if refusal.errno == libc::ENFILE {
        format!("the events need {needed} file descriptors, and the system's table is full")
    } else {
        format!(
            "the events need {needed} file descriptors, but this process is allowed {allowed}, and has {in_use} open"
        )
    };
    let limit = needed + in_use + helpers;
    let hint = format!("run `ulimit -n {limit}` or call setrlimit, or measure fewer events, threads or CPUs");
    Diagnosis::new(PERFEV_REASON_FD_LIMIT, cause, hint).into_error(event, refusal)
}

/// One arm for each errno.
fn by_errno(trials: Trials<'_>, refusal: &OpenError, part: &Part) -> Diagnosis {
    let attr = &refusal.member.attr;
    match refusal.errno {
        libc::EACCES | libc::EPERM | libc::ENOSYS => missing_pmu(trials, refusal, part)
            .unwrap_or_else(|| permission::missing_right(trials, refusal, part)),
        libc::ENOENT | libc::ENODEV | libc::ENXIO => {
            missing_pmu(trials, refusal, part).unwrap_or_else(|| missing_event(trials, refusal, part))
        }
        libc::EINVAL | libc::EOPNOTSUPP | libc::E2BIG => refused_attr::diagnose(trials, refusal, part),
        libc::EOVERFLOW => {
            let limit = trials.host.max_frames().unwrap_or(0);
            let cause =
                format!("{} frames are more than kernel.perf_event_max_stack, {limit}", attr.max_stack);
            Diagnosis::new(
                PERFEV_REASON_UNSUPPORTED,
                cause,
                "lower max_frames, or have root raise that sysctl",
            )
        }
        libc::ENOSPC if attr.kind == TYPE_BREAKPOINT => Diagnosis::new(
            PERFEV_REASON_BUSY,
            "every breakpoint slot is taken",
            "a CPU has about four, and a debugger may hold some",
        ),
        libc::EBUSY => Diagnosis::new(
            PERFEV_REASON_BUSY,
            format!("the PMU {} is in exclusive use", quote(&part.pmu)),
            "stop the other profiler or tracer",
        ),
        libc::EBADF if refusal.target.cgroup.is_some() => Diagnosis::new(
            PERFEV_REASON_TARGET,
            "the folder is not a cgroup",
            "give a folder under /sys/fs/cgroup",
        ),
        libc::ESRCH => Diagnosis::new(
            PERFEV_REASON_TARGET,
            "there is no such thread",
            "it has exited, or is in another PID namespace",
        ),
        libc::ENODATA => Diagnosis::new(
            PERFEV_REASON_GROUP,
            "this CPU samples loads only behind an auxiliary leader",
            "use memory-loads, which adds it",
        ),
        libc::ENOMEM => Diagnosis::new(PERFEV_REASON_NO_MEMORY, "the kernel is out of memory", ""),
        libc::EMFILE | libc::ENFILE => Diagnosis::new(
            PERFEV_REASON_FD_LIMIT,
            "there are no file descriptors left",
            "raise the limit with `ulimit -n`",
        ),
        errno => Diagnosis::new(PERFEV_REASON_SYSTEM, OsError(errno).to_string(), ""),
    }
}

/// The kernel checks rights first, but no right would help on a machine without counters.
fn missing_pmu(trials: Trials<'_>, refusal: &OpenError, part: &Part) -> Option<Diagnosis> {
    let cycles = Attr { kind: TYPE_HARDWARE, config: HW_CPU_CYCLES, ..Attr::dummy() };
    let is_missing = part.kind == PmuKind::Core
        && refusal.errno != libc::ENOSYS
        && trials.host.core_pmu_names().is_ok_and(|names| names.is_empty())
        && matches!(trials.open(cycles, PidCpu::THIS_THREAD), Err(libc::ENOENT | libc::ENODEV | libc::ENXIO));
    let hint = "software events such as cpu-clock, task-clock and page-faults work; for counters, have the hypervisor \
                pass its PMU through";
    is_missing.then(|| {
        Diagnosis::new(
            PERFEV_REASON_NO_PMU,
            "this machine has no hardware PMU, like most virtual machines",
            hint,
        )
    })
}

fn missing_event(trials: Trials<'_>, refusal: &OpenError, part: &Part) -> Diagnosis {
    if refusal.target.cgroup.is_some() && trials.open(Attr::dummy(), refusal.target).is_err() {
        let hint = "on cgroup2, enable any controller in the root's cgroup.subtree_control; on the older hierarchy, \
                    mount perf_event";
        return Diagnosis::new(PERFEV_REASON_TARGET, "the cgroup has no perf_event controller", hint);
    }
    // AMD's `forward_event_to_ibs` gives precision to cycles and micro-ops only.
    let mut imprecise = refusal.member.attr;
    imprecise.set_precise(0);
    if refusal.member.attr.precise() != 0 && trials.open(imprecise, refusal.target).is_ok() {
        let cause = format!("the PMU {} does not take this precision for it", quote(&part.pmu));
        return Diagnosis::new(
            PERFEV_REASON_UNSUPPORTED,
            cause,
            "leave the p modifiers out, or use P for the highest that works",
        );
    }
    let place = quote(&part.probe.as_ref().map(|place| place.to_string_lossy()).unwrap_or_default());
    match part.pmu.as_str() {
        "kprobe" => Diagnosis::new(
            PERFEV_REASON_UNKNOWN_EVENT,
            format!("the kernel has no symbol {place} to probe"),
            "/proc/kallsyms lists its symbols",
        ),
        "uprobe" => Diagnosis::new(
            PERFEV_REASON_UNKNOWN_EVENT,
            format!("there is no file {place}"),
            "give the path of the program or library",
        ),
        pmu if pmu.starts_with("type ") => Diagnosis::new(
            PERFEV_REASON_NO_PMU,
            format!("this machine has no PMU of {pmu}"),
            "types differ from boot to boot: name the PMU instead",
        ),
        pmu => Diagnosis::new(
            PERFEV_REASON_ABSENT_EVENT,
            format!("the PMU {} does not have this event", quote(pmu)),
            "`perfev list` marks the events that open here",
        ),
    }
}
