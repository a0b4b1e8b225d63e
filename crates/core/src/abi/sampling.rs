//! Sampling
//!
//! Records come in time order unless PERFEV_UNORDERED is given, and each is deliverable within
//! latency_ms. One that reaches its ring after newer ones were delivered is still delivered, and is
//! counted as late. A monitor has one consumer at a time: a drain, or the subscriber.
//!
//! Loss adds up: delivered + lost = produced, over all of the kernel's record types together. Each lost
//! record is in a LOST record of the stream, and in a total of perfev_stats. The last loss, for which the kernel
//! writes no record, is reported by the drain that follows a disable, a flush or the targets' end.

use super::perfev_record;
use std::ffi::{c_int, c_void};

/// perfev_stats.flags: the kernel cannot tell a loss that no later record follows, so lost_kernel may be
/// too low. It lacks PERF_FORMAT_LOST, a raw attr's read_format does, or an inherited group has the modifier S.
pub const PERFEV_STATS_FINAL_LOSS_UNKNOWN: u32 = 1u32 << 0;
/// The default ring size was halved, once or more, to fit the locked-memory limit.
pub const PERFEV_STATS_RING_SHRUNK: u32 = 1u32 << 1;

/// Totals since the open. A drain that is under way may not have added its share yet.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct perfev_stats {
    pub size: u32,
    /// PERFEV_STATS_*.
    pub flags: u32,
    /// Samples delivered.
    pub samples: u64,
    /// Records delivered, of every type but FINISHED_ROUND.
    pub records: u64,
    /// Records that found a ring full.
    pub lost_kernel: u64,
    /// Samples that found the queue full.
    pub lost_queue: u64,
    /// Other records that did.
    pub lost_queue_other: u64,
    /// Samples that the hardware dropped.
    pub lost_hardware: u64,
    /// Trace data that was dropped, where its length is known.
    pub lost_aux_bytes: u64,
    /// Samples whose stack was cut to make room in the queue.
    pub stacks_cut: u64,
    /// Times that the kernel paused an event for sampling too fast. That is not loss: nothing was produced.
    pub throttles: u64,
    /// Records delivered out of time order.
    pub late: u64,
    /// Times that a CPU in scope went unwatched: it went offline, or came online after the open.
    pub cpu_gaps: u64,
    /// The descriptors of the events. The monitor has a few more of its own.
    pub n_fds: u64,
    pub n_rings: u64,
    /// The size of each ring.
    pub ring_bytes: u64,
    /// Times that a full AUX area stopped the trace, with a loss of unknown length.
    pub aux_gaps: u64,
    /// Since 1.1. The control page's conversion between the CPU's timestamp counter and PERFEV_CLOCK_PERF, as
    /// of the open: time = time_zero + (cycles * time_mult >> time_shift). time_mult is 0 if there is none.
    pub time_zero: u64,
    /// If time_mask is not 0, the counter is short: first, cycles = time_cycles + ((cycles - time_cycles) & time_mask).
    pub time_cycles: u64,
    pub time_mask: u64,
    pub time_mult: u32,
    pub time_shift: u32,
}

/// Takes one record. A non-zero result stops the delivery after this record.
pub type perfev_record_fn =
    Option<unsafe extern "C-unwind" fn(ctx: *mut c_void, record: *const perfev_record) -> c_int>;

/// Takes whole records, undecoded and 8-byte aligned, that are valid until it returns. A non-zero result
/// stops the delivery after this span.
pub type perfev_span_fn =
    Option<unsafe extern "C-unwind" fn(ctx: *mut c_void, bytes: *const c_void, len: usize) -> c_int>;
