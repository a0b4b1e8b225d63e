//! EACCES, EPERM and ENOSYS: which right is missing, and how to get it.

use super::diagnose::Diagnosis;
use super::group::OpenError;
use super::trials::Trials;
use perfev_core::abi::{
    PERFEV_REASON_OLD_KERNEL, PERFEV_REASON_PERMISSION, PERFEV_REASON_UNSUPPORTED, PERFEV_SAMPLE_CALLCHAIN,
    PERFEV_SAMPLE_PHYS_ADDR, PERFEV_SAMPLE_RAW,
};
use perfev_core::error::quote;
use perfev_core::uapi::{Attr, TYPE_BREAKPOINT, TYPE_TRACEPOINT, flag};
use perfev_events::host::{Limits, PmuKind};
use perfev_events::{Part, name_of};
use perfev_sys::PidCpu;

/// The kernel's default, for where the level cannot be read.
const USUAL_PARANOID_LEVEL: i32 = 2;
/// Intel's `any` term, which counts both threads of a core.
const INTEL_ANY_THREAD: u64 = 1 << 21;

fn denied(cause: impl Into<String>, hint: impl Into<String>) -> Diagnosis {
    Diagnosis::new(PERFEV_REASON_PERMISSION, cause, hint)
}

fn lower_to(level: i32) -> String {
    format!("have root run `sysctl -w kernel.perf_event_paranoid={level}`, or run with CAP_PERFMON")
}

fn security_module() -> Diagnosis {
    denied(
        "a security module, such as SELinux or lockdown, or a sandbox forbids it",
        "look for a denial in the audit log or in dmesg",
    )
}

/// On Android and OpenHarmony, `security.perf_harden` sets the paranoid level to 3, and SELinux decides the rest.
fn forbidden_on_phone(system: &str, paranoid: Option<i32>) -> Diagnosis {
    let (soften, allowed) = if system == "Android" {
        (
            "run `adb shell setprop security.perf_harden 0`",
            "no app may open perf events: run a program in `adb shell`, under `run-as` for a debuggable app, or as root",
        )
    } else {
        (
            "run `hdc shell param set security.perf_harden 0`",
            "no app may open perf events: use hiperf, run as root, or give your domain the class perf_event",
        )
    };
    match paranoid {
        Some(3..) => denied(
            format!("{system} forbids perf events while security.perf_harden is set"),
            format!("{soften}; even then, {allowed}"),
        ),
        Some(_) => {
            denied(format!("{system}'s SELinux policy gives this process's domain no perf events"), allowed)
        }
        None => denied(
            format!("{system} forbids perf events, by security.perf_harden or by its SELinux policy"),
            format!("{soften}; even then, {allowed}"),
        ),
    }
}

/// Not even a dummy on the calling thread opens.
fn all_events_forbidden(errno: i32, limits: &Limits) -> Diagnosis {
    // Every app on a phone has a seccomp filter, which lets this call through.
    match (errno, limits.mobile_system, limits.paranoid) {
        (libc::EPERM | libc::ENOSYS, ..) if limits.seccomp => denied(
            "a seccomp filter blocks perf_event_open, as a container's default profile does",
            "start the container with `--cap-add PERFMON` (or SYS_ADMIN), or with a seccomp profile that allows the call",
        ),
        (libc::ENOSYS, ..) => Diagnosis::new(
            PERFEV_REASON_OLD_KERNEL,
            "this kernel has no perf events",
            "it must be built with CONFIG_PERF_EVENTS",
        ),
        (_, Some(system), paranoid) => forbidden_on_phone(system, paranoid),
        (_, None, Some(level @ 3..)) if !limits.cap_sys_admin => denied(
            format!(
                "kernel.perf_event_paranoid is {level}, which forbids all perf events, even with CAP_PERFMON"
            ),
            "have root run `sysctl -w kernel.perf_event_paranoid=2`, or run with CAP_SYS_ADMIN",
        ),
        _ => security_module(),
    }
}

/// Goes through the kernel's checks, and names the first that this process fails.
pub fn missing_right(trials: Trials<'_>, refusal: &OpenError, part: &Part) -> Diagnosis {
    let attr = &refusal.member.attr;
    let limits = trials.host.limits();
    if let Err(errno @ (libc::EACCES | libc::EPERM | libc::ENOSYS)) =
        trials.open(Attr::dummy(), PidCpu::THIS_THREAD)
    {
        return all_events_forbidden(errno, &limits);
    }
    let is_capable = limits.cap_perfmon || limits.cap_sys_admin;
    let level = limits.paranoid.unwrap_or(USUAL_PARANOID_LEVEL);
    let is_above = |allowed: i32| !is_capable && level > allowed;
    let forbids = |what: &str| format!("kernel.perf_event_paranoid is {level}, which forbids {what}");
    let has_field = |field: u64| attr.sample_type & field != 0;
    let is_cpu_wide = refusal.target.tid == -1;
    let is_any_thread =
        part.kind == PmuKind::Core && !attr.is_generic_hardware() && attr.config & INTEL_ANY_THREAD != 0;

    if part.is_probe() && !limits.cap_sys_admin {
        denied("a probe needs CAP_SYS_ADMIN, at any paranoid level", "run as root")
    } else if is_cpu_wide && is_above(0) {
        denied(forbids("measuring a whole CPU"), format!("measure your own processes, or {}", lower_to(0)))
    } else if is_cpu_wide && limits.mobile_system.is_some() {
        denied(
            "the SELinux policy lets this domain measure no whole CPU",
            "measure processes, or run as root",
        )
    } else if !is_cpu_wide && trials.open(Attr::dummy(), refusal.target) == Err(libc::EACCES) {
        denied(
            "the thread is another user's, or is not dumpable",
            "run as its user, or with CAP_PERFMON or CAP_SYS_PTRACE",
        )
    } else if is_any_thread && is_above(0) {
        denied(
            forbids("counting both threads of a core"),
            format!("leave the term any out, or {}", lower_to(0)),
        )
    } else if (part.pmu == "msr" || part.is_ibs()) && is_above(1) {
        denied(
            forbids(&format!("counting in kernel mode, which the PMU {} always does", quote(&part.pmu))),
            lower_to(1),
        )
    } else if !attr.has(flag::EXCLUDE_KERNEL) && is_above(1) {
        let advice = match name_of(attr).as_str() {
            _ if attr.has(flag::EXCLUDE_USER) => "",
            "context-switches" | "cpu-migrations" => {
                "this event would read 0 with :u, so record PERFEV_SWITCHES instead, or "
            }
            _ => "add :u, or open with PERFEV_FALLBACK, to count in user mode only; or ",
        };
        denied(forbids("measuring the kernel"), format!("{advice}{}", lower_to(1)))
    } else if (has_field(PERFEV_SAMPLE_PHYS_ADDR) || part.is_spe()) && is_above(1) {
        denied(forbids("physical addresses"), lower_to(1))
    } else if has_field(PERFEV_SAMPLE_CALLCHAIN) && !attr.has(flag::EXCLUDE_CALLCHAIN_KERNEL) && is_above(1) {
        denied(
            forbids("the kernel's call chains"),
            format!("set exclude_callchain_kernel, or {}", lower_to(1)),
        )
    } else if attr.kind == TYPE_TRACEPOINT && has_field(PERFEV_SAMPLE_RAW) && is_above(-1) {
        denied(forbids("a tracepoint's payload"), lower_to(-1))
    } else if attr.kind == TYPE_BREAKPOINT && !limits.cap_sys_admin {
        denied("a breakpoint in the kernel needs CAP_SYS_ADMIN", "run as root")
    } else if attr.has(flag::NAMESPACES) && !is_capable {
        denied("namespace records need CAP_PERFMON", "leave them out, or run with that capability")
    } else if attr.has(flag::EXCLUDE_IDLE) && refusal.errno == libc::EPERM {
        let cause = "this PMU does not take exclude_idle, the modifier I";
        Diagnosis::new(PERFEV_REASON_UNSUPPORTED, cause, "leave the modifier I out")
    } else if is_above(1) {
        denied(forbids("something that this event needs"), lower_to(1))
    } else {
        security_module()
    }
}
