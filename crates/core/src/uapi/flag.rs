//! The bit-fields of `struct perf_event_attr`, as masks for [`Attr::flags`](super::Attr::flags).

#![expect(missing_docs, reason = "these are the kernel's own names")]

pub const DISABLED: u64 = 1 << 0;
pub const INHERIT: u64 = 1 << 1;
pub const PINNED: u64 = 1 << 2;
pub const EXCLUSIVE: u64 = 1 << 3;
pub const EXCLUDE_USER: u64 = 1 << 4;
pub const EXCLUDE_KERNEL: u64 = 1 << 5;
pub const EXCLUDE_HV: u64 = 1 << 6;
pub const EXCLUDE_IDLE: u64 = 1 << 7;
pub const MMAP: u64 = 1 << 8;
pub const COMM: u64 = 1 << 9;
pub const FREQ: u64 = 1 << 10;
pub const ENABLE_ON_EXEC: u64 = 1 << 12;
pub const TASK: u64 = 1 << 13;
pub const WATERMARK: u64 = 1 << 14;
pub const PRECISE_IP: u64 = 3 << 15;
pub const MMAP_DATA: u64 = 1 << 17;
pub const SAMPLE_ID_ALL: u64 = 1 << 18;
pub const EXCLUDE_HOST: u64 = 1 << 19;
pub const EXCLUDE_GUEST: u64 = 1 << 20;
pub const EXCLUDE_CALLCHAIN_KERNEL: u64 = 1 << 21;
pub const EXCLUDE_CALLCHAIN_USER: u64 = 1 << 22;
pub const MMAP2: u64 = 1 << 23;
pub const COMM_EXEC: u64 = 1 << 24;
pub const USE_CLOCKID: u64 = 1 << 25;
pub const CONTEXT_SWITCH: u64 = 1 << 26;
pub const WRITE_BACKWARD: u64 = 1 << 27;
pub const NAMESPACES: u64 = 1 << 28;
pub const KSYMBOL: u64 = 1 << 29;
pub const BPF_EVENT: u64 = 1 << 30;
pub const AUX_OUTPUT: u64 = 1 << 31;
pub const CGROUP: u64 = 1 << 32;
pub const TEXT_POKE: u64 = 1 << 33;
pub const BUILD_ID: u64 = 1 << 34;
pub const INHERIT_THREAD: u64 = 1 << 35;
pub const REMOVE_ON_EXEC: u64 = 1 << 36;
pub const SIGTRAP: u64 = 1 << 37;

/// The bits that exclude a privilege level.
pub const EXCLUDE_MODES: u64 = EXCLUDE_USER | EXCLUDE_KERNEL | EXCLUDE_HV;
/// All bits that exclude something from the count.
pub const EXCLUDE_ANY: u64 = EXCLUDE_MODES | EXCLUDE_IDLE | EXCLUDE_HOST | EXCLUDE_GUEST;
/// Everything that makes an event write records other than samples.
pub const SIDE_BAND: u64 = MMAP
    | MMAP2
    | MMAP_DATA
    | COMM
    | TASK
    | CONTEXT_SWITCH
    | NAMESPACES
    | KSYMBOL
    | BPF_EVENT
    | CGROUP
    | TEXT_POKE;
