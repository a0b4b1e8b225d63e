//! Which right is missing, and how to get it.

use super::diagnose::{Finding, finding};
use super::open::{Opener, Refusal};
use perfev_core::abi::{
    PERFEV_REASON_OLD_KERNEL, PERFEV_REASON_PERMISSION, PERFEV_REASON_UNSUPPORTED, PERFEV_SAMPLE_CALLCHAIN,
    PERFEV_SAMPLE_PHYS_ADDR, PERFEV_SAMPLE_RAW,
};
use perfev_core::uapi::{Attr, TYPE_BREAKPOINT, TYPE_TRACEPOINT, flag};
use perfev_events::Part;
use perfev_events::host::Limits;
use perfev_sys::PidCpu;

fn denied(cause: impl Into<String>, hint: impl Into<String>) -> Finding {
    finding(PERFEV_REASON_PERMISSION, cause, hint)
}

fn lower_to(level: i32) -> String {
    format!("have root run `sysctl -w kernel.perf_event_paranoid={level}`, or run with CAP_PERFMON")
}

/// Not even the most harmless event opens.
fn shut_out(errno: i32, limits: &Limits) -> Finding {
    match (errno, limits.mobile_system, limits.paranoid) {
        (libc::EPERM | libc::ENOSYS, ..) if limits.seccomp => denied(
            "a seccomp filter blocks perf_event_open, as a container's default profile does",
            "start the container with `--cap-add PERFMON` (or SYS_ADMIN), or with a seccomp profile that allows the call",
        ),
        (libc::ENOSYS, ..) => finding(
            PERFEV_REASON_OLD_KERNEL,
            "this kernel has no perf events",
            "it must be built with CONFIG_PERF_EVENTS",
        ),
        (_, Some(system), _) => denied(
            format!(
                "{system} forbids perf events while security.perf_harden is set, and to apps that are not profileable"
            ),
            if system == "Android" {
                "run `adb shell setprop security.perf_harden 0`"
            } else {
                "run `hdc shell param set security.perf_harden 0`"
            },
        ),
        (_, None, Some(level @ 3..)) if !limits.cap_sys_admin => denied(
            format!(
                "kernel.perf_event_paranoid is {level}, which forbids all perf events, even with CAP_PERFMON"
            ),
            "have root run `sysctl -w kernel.perf_event_paranoid=2`, or run with CAP_SYS_ADMIN",
        ),
        _ => security_module(),
    }
}

fn security_module() -> Finding {
    denied(
        "a security module, such as SELinux or lockdown, or a sandbox forbids it",
        "look for a denial in the audit log or in dmesg",
    )
}

impl Opener<'_> {
    pub fn missing_right(&self, refusal: &Refusal, part: &Part) -> Option<Finding> {
        let (attr, site, limits) = (refusal.attr(), refusal.site, self.host.limits());
        if let Err(errno @ (libc::EACCES | libc::EPERM | libc::ENOSYS)) =
            self.probe(Attr::dummy(), PidCpu::THIS_THREAD)
        {
            return Some(shut_out(errno, &limits));
        }
        let is_capable = limits.cap_perfmon || limits.cap_sys_admin;
        let level = limits.paranoid.unwrap_or(2);
        let forbids = |above: i32| !is_capable && level > above;
        let because = |what: &str| format!("kernel.perf_event_paranoid is {level}, which forbids {what}");
        Some(if part.is_probe() && !limits.cap_sys_admin {
            denied("a probe needs CAP_SYS_ADMIN, at any paranoid level", "run as root")
        } else if site.tid == -1 && forbids(0) {
            denied(
                because("measuring a whole CPU"),
                format!("measure your own processes, or {}", lower_to(0)),
            )
        } else if site.tid != -1 && self.probe(Attr::dummy(), site) == Err(libc::EACCES) {
            denied(
                "the thread is another user's, or is not dumpable",
                "run as its user, or with CAP_PERFMON or CAP_SYS_PTRACE",
            )
        } else if part.pmu == "msr" && forbids(1) {
            denied(because("counting in kernel mode, which the PMU 'msr' always does"), lower_to(1))
        } else if !attr.has(flag::EXCLUDE_KERNEL) && forbids(1) {
            let advice = match (attr.has(flag::EXCLUDE_USER), perfev_events::name_of(&attr).as_str()) {
                (true, _) => "",
                (_, "context-switches" | "cpu-migrations") => {
                    "this event would read 0 with :u, so record PERFEV_SWITCHES instead, or "
                }
                _ => "add :u to count in user mode only, or ",
            };
            denied(because("measuring the kernel"), format!("{advice}{}", lower_to(1)))
        } else if attr.sample_type & PERFEV_SAMPLE_PHYS_ADDR != 0 && forbids(1) {
            denied(because("physical addresses"), lower_to(1))
        } else if attr.sample_type & PERFEV_SAMPLE_CALLCHAIN != 0
            && !attr.has(flag::EXCLUDE_CALLCHAIN_KERNEL)
            && forbids(1)
        {
            denied(
                because("the kernel's call chains"),
                format!("set exclude_callchain_kernel, or {}", lower_to(1)),
            )
        } else if attr.kind == TYPE_TRACEPOINT && attr.sample_type & PERFEV_SAMPLE_RAW != 0 && forbids(-1) {
            denied(because("a tracepoint's payload"), lower_to(-1))
        } else if attr.kind == TYPE_BREAKPOINT && !limits.cap_sys_admin {
            denied("a breakpoint in the kernel needs CAP_SYS_ADMIN", "run as root")
        } else if attr.has(flag::NAMESPACES) && !is_capable {
            denied("namespace records need CAP_PERFMON", "leave them out, or run with that capability")
        } else if attr.has(flag::EXCLUDE_IDLE) && refusal.errno == libc::EPERM {
            finding(
                PERFEV_REASON_UNSUPPORTED,
                "this PMU does not take exclude_idle, the modifier I",
                "leave the modifier I out",
            )
        } else if forbids(1) {
            denied(because("something that this event needs"), lower_to(1))
        } else {
            security_module()
        })
    }
}
