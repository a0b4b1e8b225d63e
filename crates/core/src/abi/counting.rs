//! Counting
//!
//! A read gives one row for each event, or for each event and CPU, thread or part. Rows are ordered by
//! event, then CPU, thread and part, and are fixed at open: a thread born later counts under its creator.

/// For perfev_read: one row for each event.
pub const PERFEV_TOTAL: u32 = 0;
/// CPUs apart. A thread that only counts has cpu -1, unless perfev_opts.cpus was given.
pub const PERFEV_BY_CPU: u32 = 1;
/// Threads apart.
pub const PERFEV_BY_THREAD: u32 = 2;
/// Core types and uncore boxes apart.
pub const PERFEV_BY_PART: u32 = 4;
/// Start the next interval at this read, with nothing lost in between. The bits combine.
pub const PERFEV_AND_RESET: u32 = 8;

/// perfev_count.status: PERFEV_PARTIAL went on without this event. There is no value.
pub const PERFEV_COUNT_NOT_OPENED: u32 = 0;
/// It counted all the time that it was enabled.
pub const PERFEV_COUNT_EXACT: u32 = 1;
/// It shared its counter with other events, and the value is an estimate.
pub const PERFEV_COUNT_SCALED: u32 = 2;
/// There is no value: it was never enabled, never got a counter, or is pinned and lost its place.
pub const PERFEV_COUNT_NEVER_RAN: u32 = 3;
/// The value is a lower bound: one of the row's CPUs went offline, or a pinned part lost its place.
pub const PERFEV_COUNT_INCOMPLETE: u32 = 4;

/// A row of counts since the last reset. Its size is fixed, so that plain arrays work.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct perfev_count {
    /// The best estimate. Multiply it by the event's scale for its unit.
    pub value: u64,
    /// What was really counted.
    pub raw: u64,
    /// How long it should have counted. For one thread on one CPU, that is the thread's time there.
    pub enabled_ns: u64,
    /// How long it did.
    pub running_ns: u64,
    /// Records of this event that found the ring full, where the kernel tells.
    pub lost: u64,
    pub event: u32,
    /// PERFEV_COUNT_*.
    pub status: u32,
    /// -1 where summed, as are tid and part.
    pub cpu: i32,
    pub tid: i32,
    pub part: i32,
    pub reserved: u32,
}
