//! The byte offsets of the fields of the control page, `struct perf_event_mmap_page`.

#![expect(missing_docs, reason = "these are the kernel's own names")]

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

// Bits of `capabilities`.
pub const CAP_USER_RDPMC: u64 = 1 << 2;
pub const CAP_USER_TIME: u64 = 1 << 3;
pub const CAP_USER_TIME_ZERO: u64 = 1 << 4;
pub const CAP_USER_TIME_SHORT: u64 = 1 << 5;
