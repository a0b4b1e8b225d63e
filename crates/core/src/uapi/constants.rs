//! The constants of `linux/perf_event.h`, without their `PERF_` prefixes.

#![expect(missing_docs, reason = "these are the kernel's own names")]

// `PERF_TYPE_*`, for the attr's `type`.
pub const TYPE_HARDWARE: u32 = 0;
pub const TYPE_SOFTWARE: u32 = 1;
pub const TYPE_TRACEPOINT: u32 = 2;
pub const TYPE_HW_CACHE: u32 = 3;
pub const TYPE_RAW: u32 = 4;
pub const TYPE_BREAKPOINT: u32 = 5;

// `PERF_COUNT_*`, for `config`.
pub const HW_CPU_CYCLES: u64 = 0;
pub const SW_CPU_CLOCK: u64 = 0;
pub const SW_TASK_CLOCK: u64 = 1;
pub const SW_CONTEXT_SWITCHES: u64 = 3;
pub const SW_MINOR_FAULTS: u64 = 5;
pub const SW_DUMMY: u64 = 9;
pub const SW_BPF_OUTPUT: u64 = 10;

/// A generic event names its PMU in the bits of `config` from here up.
pub const PMU_TYPE_SHIFT: u32 = 32;

// `HW_BREAKPOINT_R`, `_W` and `_X`, for `bp_type`.
pub const BREAK_ON_READ: u32 = 1;
pub const BREAK_ON_WRITE: u32 = 2;
pub const BREAK_ON_EXECUTE: u32 = 4;

// `PERF_FORMAT_*`, for `read_format`.
pub const FORMAT_TIME_ENABLED: u64 = 1 << 0;
pub const FORMAT_TIME_RUNNING: u64 = 1 << 1;
pub const FORMAT_ID: u64 = 1 << 2;
pub const FORMAT_GROUP: u64 = 1 << 3;
pub const FORMAT_LOST: u64 = 1 << 4;

// `PERF_SAMPLE_BRANCH_*`, for `branch_sample_type`.
pub const BRANCH_ANY: u64 = 1 << 3;
pub const BRANCH_CALL_STACK: u64 = 1 << 11;
pub const BRANCH_HW_INDEX: u64 = 1 << 17;
pub const BRANCH_COUNTERS: u64 = 1 << 19;

// `PERF_FLAG_*`, for the last argument of `perf_event_open`.
pub const OPEN_PID_CGROUP: u32 = 1 << 2;
pub const OPEN_FD_CLOEXEC: u32 = 1 << 3;

// `PERF_RECORD_MISC_*`, for a record's `misc`. What a bit means depends on the record's type.
/// `PERF_RECORD_MISC_FORK_EXEC`: a tool synthesized this FORK, for a task that was already running.
pub const MISC_FORK_EXEC: u32 = 1 << 13;
pub const MISC_MMAP_DATA: u32 = 1 << 13;
pub const MISC_COMM_EXEC: u32 = 1 << 13;
/// `PERF_RECORD_MISC_LOST_SAMPLES_BPF`: the perf tool's BPF filter dropped these samples on purpose.
pub const MISC_FILTERED_OUT: u32 = 1 << 15;
pub const MISC_SWITCH_OUT: u32 = 1 << 13;
pub const MISC_SWITCH_PREEMPT: u32 = 1 << 14;
pub const MISC_MMAP_BUILD_ID: u32 = 1 << 14;

/// In a KSYMBOL record: the symbol has gone.
pub const KSYMBOL_UNREGISTER: u32 = 1;

/// In an AUX record: the trace was cut short, because the AUX area was full.
pub const AUX_FLAG_TRUNCATED: u64 = 1;

/// The most user stack that a sample can carry.
pub const MAX_STACK_BYTES: u32 = 65528;

/// The mask for `sample_regs_user` with the registers that an unwinder needs, as this architecture's kernel numbers them.
pub const DEFAULT_REGS: u64 = if cfg!(target_arch = "x86_64") {
    0xff_0fff // the kernel refuses DS, ES, FS and GS
} else if cfg!(target_arch = "x86") {
    0x0fff
} else if cfg!(target_arch = "aarch64") {
    (1 << 33) - 1
} else if cfg!(target_arch = "arm") {
    0xffff
} else {
    0xffff_ffff
};

/// Every bit of `sample_type` whose field is known.
pub const KNOWN_SAMPLE_FIELDS: u64 =
    ((crate::abi::PERFEV_SAMPLE_WEIGHT_STRUCT << 1) - 1) | crate::abi::PERFEV_SAMPLE_SERVER_PIDS;
