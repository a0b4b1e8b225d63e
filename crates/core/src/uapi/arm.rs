//! The numbers that differ between targets, for 32-bit Arm, which perf-event-open-sys lacks.

/// The number of the system call.
pub const SYS_PERF_EVENT_OPEN: libc::c_long = libc::SYS_perf_event_open;

/// The `PERF_EVENT_IOC_*` requests.
#[expect(missing_docs, reason = "these are the kernel's own names")]
pub mod ioctl {
    /// `_IO('$', 0)`.
    const NO_ARGUMENT: u32 = (b'$' as u32) << 8;
    /// `_IOW('$', 0, u32)`. Pointers are four bytes here, as are the integer arguments.
    const WRITES_FOUR_BYTES: u32 = NO_ARGUMENT | 1 << 30 | 4 << 16;
    /// `_IOR('$', 0, u32)`.
    const READS_FOUR_BYTES: u32 = NO_ARGUMENT | 2 << 30 | 4 << 16;

    pub const ENABLE: u32 = NO_ARGUMENT;
    pub const DISABLE: u32 = NO_ARGUMENT | 1;
    pub const REFRESH: u32 = NO_ARGUMENT | 2;
    pub const PERIOD: u32 = NO_ARGUMENT | 1 << 30 | 8 << 16 | 4;
    pub const SET_OUTPUT: u32 = NO_ARGUMENT | 5;
    pub const SET_FILTER: u32 = WRITES_FOUR_BYTES | 6;
    pub const ID: u32 = READS_FOUR_BYTES | 7;
    pub const SET_BPF: u32 = WRITES_FOUR_BYTES | 8;
    pub const PAUSE_OUTPUT: u32 = WRITES_FOUR_BYTES | 9;
}
