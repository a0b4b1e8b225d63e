//! The limits and rights in force. They only ever explain a failure; the kernel decides.

use super::Host;
use perfev_sys::process;

const CAP_IPC_LOCK: u32 = 14;
const CAP_SYS_ADMIN: u32 = 21;
const CAP_PERFMON: u32 = 38;

pub struct Limits {
    pub paranoid: Option<i32>,
    pub cap_perfmon: bool,
    pub cap_sys_admin: bool,
    pub cap_ipc_lock: bool,
    pub seccomp: bool,
    /// Android and OpenHarmony set the paranoid level from the property `security.perf_harden`.
    pub mobile_system: Option<&'static str>,
    /// What each user may lock for rings, on top of RLIMIT_MEMLOCK.
    pub ring_allowance_bytes: u64,
}

impl Limits {
    pub fn lockable_bytes(&self) -> u64 {
        let unlimited = self.cap_ipc_lock || self.paranoid.is_some_and(|level| level < 0);
        if unlimited {
            u64::MAX
        } else {
            self.ring_allowance_bytes.saturating_add(process::locked_memory_limit())
        }
    }
}

impl Host {
    fn sysctl<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.value(&format!("/proc/sys/kernel/perf_event_{name}"))?.parse().ok()
    }

    pub fn max_freq(&self) -> Option<u64> {
        self.sysctl("max_sample_rate")
    }

    pub fn max_frames(&self) -> Option<u32> {
        self.sysctl("max_stack")
    }

    pub fn limits(&self) -> Limits {
        let status = |key: &str| self.keyed_value("/proc/thread-self/status", key);
        // Inside a user namespace, capabilities count for nothing here.
        let is_outermost = self.value("/proc/self/uid_map").is_none_or(|map| map.ends_with("4294967295"));
        let held =
            status("CapEff").and_then(|hex| u64::from_str_radix(&hex, 16).ok()).filter(|_| is_outermost);
        let has = |capability: u32| held.is_some_and(|held| held >> capability & 1 == 1);
        let signs = [("Android", "/system/build.prop"), ("OpenHarmony", "/system/etc/param")];
        Limits {
            paranoid: self.sysctl("paranoid"),
            cap_perfmon: has(CAP_PERFMON),
            cap_sys_admin: has(CAP_SYS_ADMIN),
            cap_ipc_lock: has(CAP_IPC_LOCK),
            seccomp: status("Seccomp").is_some_and(|mode| mode != "0"),
            mobile_system: signs.iter().find(|sign| self.path(sign.1).exists()).map(|sign| sign.0),
            ring_allowance_bytes: self
                .sysctl::<u64>("mlock_kb")
                .unwrap_or(0)
                .saturating_mul(1024 * self.online_cpus().as_slice().len() as u64),
        }
    }
}
