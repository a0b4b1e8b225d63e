//! The numbers that differ between targets, for 32-bit Arm, which perf-event-open-sys lacks.

pub const SYS_PERF_EVENT_OPEN: libc::c_long = libc::SYS_perf_event_open;

pub mod ioctl {
    const NO_ARGUMENT: u32 = (b'$' as u32) << 8;
    /// Pointers are four bytes here, as are the integer arguments.
    const WRITES_FOUR_BYTES: u32 = NO_ARGUMENT | 1 << 30 | 4 << 16;
    const READS_FOUR_BYTES: u32 = NO_ARGUMENT | 2 << 30 | 4 << 16;

    pub const ENABLE: u32 = NO_ARGUMENT;
    pub const DISABLE: u32 = NO_ARGUMENT | 1;
    pub const SET_OUTPUT: u32 = NO_ARGUMENT | 5;
    pub const SET_FILTER: u32 = WRITES_FOUR_BYTES | 6;
    pub const ID: u32 = READS_FOUR_BYTES | 7;
    pub const SET_BPF: u32 = WRITES_FOUR_BYTES | 8;
    pub const PAUSE_OUTPUT: u32 = WRITES_FOUR_BYTES | 9;
}
