//! The machine
//!
//! What this machine has, and what this process may do on it. These calls only read files.

use std::ffi::{c_char, c_int, c_void};

/// perfev_host.flags: also take the spellings of hiperf and simpleperf that perf refuses or reads
/// otherwise: "0x11" for a raw event, "iTLB-stores" and its like, and hiperf's defaults for "arm_spe_0".
pub const PERFEV_HOST_MOBILE_NAMES: u32 = 1u32 << 0;
/// Since 1.1. Also take libpfm4's spellings: "perf::NAME", "PERF_COUNT_*", ":u=1", and with a table "EVENT:UMASK".
pub const PERFEV_HOST_PFM_NAMES: u32 = 1u32 << 1;

/// Where the machine describes itself. Wherever one is taken, NULL means this machine.
#[repr(C)]
pub struct perfev_host {
    pub size: u32,
    /// PERFEV_HOST_*.
    pub flags: u32,
    /// The folder that holds sys/ and proc/; NULL means "/".
    pub root: *const c_char,
    /// Where tracefs is mounted; NULL looks in sys/kernel/tracing and sys/kernel/debug/tracing.
    pub tracefs: *const c_char,
    /// A folder of PMU folders; NULL means sys/bus/event_source/devices.
    pub pmus: *const c_char,
    /// Since 1.1. A folder of vendors' event tables (docs/vendor-events.md). NULL means the one that the environment's
    /// PERFEV_EVENT_TABLES names, or else those that the library was built with, or else /usr/share/perfev/events.
    pub event_tables: *const c_char,
    /// Since 1.1. Chooses the tables in place of the CPUs' own identity. It is in perf's form, such as
    /// "GenuineIntel-6-8F-8" or "0x00000000410fd460".
    pub cpu_id: *const c_char,
    /// Since 1.1. perf's build-id cache, such as ~/.debug. A writer keeps the mapped files there, and a report
    /// looks there for those that have changed or gone. NULL means none.
    pub build_id_dir: *const c_char,
}

/// perfev_limits.flags: the process has CAP_PERFMON.
pub const PERFEV_LIMITS_CAP_PERFMON: u32 = 1u32 << 0;
/// The process has CAP_SYS_ADMIN.
pub const PERFEV_LIMITS_CAP_SYS_ADMIN: u32 = 1u32 << 1;
/// A seccomp filter is in force, which may or may not let perf_event_open through.
pub const PERFEV_LIMITS_SECCOMP: u32 = 1u32 << 2;
/// The machine has a hardware PMU for its CPU cores.
pub const PERFEV_LIMITS_CORE_PMU: u32 = 1u32 << 3;
/// Tracefs is mounted, and this user may read it.
pub const PERFEV_LIMITS_TRACEFS: u32 = 1u32 << 4;
/// perfev_limits.paranoid, when the level cannot be read.
pub const PERFEV_PARANOID_UNKNOWN: i32 = 1000;

/// The limits in force. They explain failures; only an open shows what really works.
#[repr(C)]
pub struct perfev_limits {
    pub size: u32,
    /// PERFEV_LIMITS_*.
    pub flags: u32,
    /// kernel.perf_event_paranoid.
    pub paranoid: i32,
    /// kernel.perf_event_max_stack; 0 if unknown.
    pub max_frames: u32,
    /// How many CPUs are online.
    pub n_cpus: u32,
    pub page_bytes: u32,
    /// kernel.perf_event_max_sample_rate in Hz, which the kernel lowers by itself; 0 if unknown.
    pub max_freq: u64,
    /// The most memory that rings may take, before what this user already holds; UINT64_MAX if unlimited.
    pub lockable_bytes: u64,
    /// The soft limit on file descriptors.
    pub max_fds: u64,
    /// Where tracefs is mounted, readable or not; empty if it is not.
    pub tracefs: [c_char; 256],
}

/// perfev_pmu.flags: it counts on the CPU cores.
pub const PERFEV_PMU_CORE: u32 = 1u32 << 0;
/// It counts for a whole package or device, so it needs PERFEV_SCOPE_SYSTEM.
pub const PERFEV_PMU_UNCORE: u32 = 1u32 << 1;
/// It writes a trace to an AUX area.
pub const PERFEV_PMU_AUX: u32 = 1u32 << 2;

/// A field that a PMU's events are built from.
#[repr(C)]
pub struct perfev_pmu_field {
    pub size: u32,
    /// 0 for config, 1 for config1, and so on.
    pub word: u32,
    /// The bits of that word. A value fills them from the lowest up.
    pub mask: u64,
    pub name: *const c_char,
    /// The same as sysfs gives it: "config:0-7,32-35".
    pub bits: *const c_char,
}

/// A file in a PMU's caps folder.
#[repr(C)]
pub struct perfev_pmu_cap {
    pub size: u32,
    pub reserved: u32,
    pub name: *const c_char,
    pub value: *const c_char,
}

/// A source of events.
#[repr(C)]
pub struct perfev_pmu {
    pub size: u32,
    /// The value for perf_event_attr.type.
    pub r#type: u32,
    /// PERFEV_PMU_*.
    pub flags: u32,
    pub n_fields: u32,
    pub n_caps: u32,
    pub reserved: u32,
    pub name: *const c_char,
    /// The CPUs that it opens on, as in "0-3,8"; empty for any.
    pub cpus: *const c_char,
    pub fields: *const *const perfev_pmu_field,
    pub caps: *const *const perfev_pmu_cap,
}

/// Takes a PMU that is valid until it returns. A non-zero result stops the listing.
pub type perfev_pmu_fn =
    Option<unsafe extern "C-unwind" fn(ctx: *mut c_void, pmu: *const perfev_pmu) -> c_int>;
