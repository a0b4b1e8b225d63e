//! The kernel's structs and constants.

mod attr;

#[cfg(target_arch = "arm")]
#[path = "arm.rs"]
mod target;
#[cfg(not(target_arch = "arm"))]
#[path = "bindings.rs"]
mod target;

pub use attr::{Attr, flag};
pub use target::{SYS_PERF_EVENT_OPEN, ioctl};

pub const TYPE_HARDWARE: u32 = 0;
pub const TYPE_SOFTWARE: u32 = 1;
pub const TYPE_TRACEPOINT: u32 = 2;
pub const TYPE_HW_CACHE: u32 = 3;
pub const TYPE_RAW: u32 = 4;
pub const TYPE_BREAKPOINT: u32 = 5;

pub const HW_CPU_CYCLES: u64 = 0;
pub const SW_CPU_CLOCK: u64 = 0;
pub const SW_TASK_CLOCK: u64 = 1;
pub const SW_MINOR_FAULTS: u64 = 5;
pub const SW_BPF_OUTPUT: u64 = 10;
pub const SW_DUMMY: u64 = 9;

/// A generic event names its PMU in the bits of `config` from here up.
pub const PMU_TYPE_SHIFT: u32 = 32;

pub const BREAK_ON_READ: u32 = 1;
pub const BREAK_ON_WRITE: u32 = 2;
pub const BREAK_ON_EXECUTE: u32 = 4;

pub const FORMAT_TIME_ENABLED: u64 = 1 << 0;
pub const FORMAT_TIME_RUNNING: u64 = 1 << 1;
pub const FORMAT_ID: u64 = 1 << 2;
pub const FORMAT_GROUP: u64 = 1 << 3;
pub const FORMAT_LOST: u64 = 1 << 4;

pub const BRANCH_ANY: u64 = 1 << 3;
pub const BRANCH_HW_INDEX: u64 = 1 << 17;
pub const BRANCH_COUNTERS: u64 = 1 << 19;

pub const OPEN_PID_CGROUP: u32 = 1 << 2;
pub const OPEN_FD_CLOEXEC: u32 = 1 << 3;

/// One bit with several meanings, by record type.
pub const MISC_FORK_MADE_UP: u32 = 1 << 13;
pub const MISC_MMAP_DATA: u32 = 1 << 13;
pub const MISC_COMM_EXEC: u32 = 1 << 13;
/// In a LOST_SAMPLES record of perf's: its BPF filter dropped them on purpose.
pub const MISC_FILTERED_OUT: u32 = 1 << 15;
pub const MISC_SWITCH_OUT: u32 = 1 << 13;
pub const MISC_SWITCH_PREEMPT: u32 = 1 << 14;
pub const MISC_MMAP_BUILD_ID: u32 = 1 << 14;

pub const AUX_FLAG_TRUNCATED: u64 = 1;

/// The most user stack that a sample can carry.
pub const MAX_STACK_BYTES: u32 = 65528;

/// Byte offsets in the control page, `struct perf_event_mmap_page`.
pub mod page {
    pub const LOCK: usize = 8;
    pub const INDEX: usize = 12;
    pub const OFFSET: usize = 16;
    pub const TIME_ENABLED: usize = 24;
    pub const TIME_RUNNING: usize = 32;
    pub const CAPABILITIES: usize = 40;
    pub const PMC_WIDTH: usize = 48;
    pub const TIME_SHIFT: usize = 50;
    pub const TIME_MULT: usize = 52;
    pub const TIME_OFFSET: usize = 56;
    pub const TIME_ZERO: usize = 64;
    pub const TIME_CYCLES: usize = 80;
    pub const TIME_MASK: usize = 88;
    pub const DATA_HEAD: usize = 1024;
    pub const DATA_TAIL: usize = 1032;
    pub const AUX_HEAD: usize = 1056;
    pub const AUX_TAIL: usize = 1064;
    pub const AUX_OFFSET: usize = 1072;
    pub const AUX_SIZE: usize = 1080;

    pub const CAP_USER_RDPMC: u64 = 1 << 2;
    pub const CAP_USER_TIME: u64 = 1 << 3;
    pub const CAP_USER_TIME_ZERO: u64 = 1 << 4;
    pub const CAP_USER_TIME_SHORT: u64 = 1 << 5;
}

/// The registers that an unwinder needs, as this architecture's kernel numbers them.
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
