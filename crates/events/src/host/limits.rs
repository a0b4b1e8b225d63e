//! The limits and rights in force. They only ever explain a failure; the kernel decides.

use super::machine::Host;
use perfev_sys::process;
use std::str::FromStr;

const CAP_IPC_LOCK: u32 = 14;
const CAP_SYS_ADMIN: u32 = 21;
const CAP_PERFMON: u32 = 38;

const THREAD_STATUS: &str = "/proc/thread-self/status";
/// How `uid_map` ends in the initial user namespace, which maps every uid.
const ALL_UIDS: &str = "4294967295";

/// What the calling thread may do with perf events.
pub struct Limits {
    /// `perf_event_paranoid`, if it can be read.
    pub paranoid: Option<i32>,
    /// Whether it has `CAP_PERFMON`.
    pub cap_perfmon: bool,
    /// Whether it has `CAP_SYS_ADMIN`.
    pub cap_sys_admin: bool,
    /// Whether it has `CAP_IPC_LOCK`.
    pub cap_ipc_lock: bool,
    /// Whether seccomp restricts its system calls.
    pub seccomp: bool,
    /// "Android" or "OpenHarmony", which set the paranoid level from the property `security.perf_harden`.
    pub mobile_system: Option<&'static str>,
    /// What each user may lock for rings, on top of RLIMIT_MEMLOCK.
    pub ring_allowance_bytes: u64,
}

impl Limits {
    /// See [`Host::limits`].
    pub(super) fn read(host: &Host) -> Self {
        let capabilities = effective_capabilities(host).unwrap_or(0);
        let has = |capability: u32| capabilities & (1 << capability) != 0;
        let kib_per_cpu: u64 = sysctl(host, "mlock_kb").unwrap_or(0);
        let cpu_count = host.online_cpus().as_slice().len() as u64;
        Self {
            paranoid: sysctl(host, "paranoid"),
            cap_perfmon: has(CAP_PERFMON),
            cap_sys_admin: has(CAP_SYS_ADMIN),
            cap_ipc_lock: has(CAP_IPC_LOCK),
            seccomp: host.keyed_value(THREAD_STATUS, "Seccomp").is_some_and(|mode| mode != "0"),
            mobile_system: mobile_system(host),
            ring_allowance_bytes: kib_per_cpu.saturating_mul(1024 * cpu_count),
        }
    }

    /// How many bytes all rings together may take; `u64::MAX` if there is no limit.
    pub fn lockable_bytes(&self) -> u64 {
        if self.cap_ipc_lock || self.paranoid.is_some_and(|level| level < 0) {
            return u64::MAX;
        }
        self.ring_allowance_bytes.saturating_add(process::locked_memory_limit())
    }
}

/// The value of `kernel.perf_event_NAME`.
pub fn sysctl<T: FromStr>(host: &Host, name: &str) -> Option<T> {
    host.value(&format!("/proc/sys/kernel/perf_event_{name}"))?.parse().ok()
}

/// `CapEff`. It is `None` inside a user namespace, whose capabilities do not count for perf events.
fn effective_capabilities(host: &Host) -> Option<u64> {
    if host.value("/proc/self/uid_map").is_some_and(|map| !map.ends_with(ALL_UIDS)) {
        return None;
    }
    u64::from_str_radix(&host.keyed_value(THREAD_STATUS, "CapEff")?, 16).ok()
}

fn mobile_system(host: &Host) -> Option<&'static str> {
    if host.path("/system/build.prop").exists() {
        Some("Android")
    } else if host.path("/system/etc/param").exists() {
        Some("OpenHarmony")
    } else {
        None
    }
}

/// See [`Host::kernel_version`].
pub fn kernel_version(host: &Host) -> (u32, u32) {
    let described = host.root.as_ref().and_then(|_| host.value("/proc/sys/kernel/osrelease"));
    let release = described.unwrap_or_else(|| process::system_names().release);
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|digits| digits.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}
