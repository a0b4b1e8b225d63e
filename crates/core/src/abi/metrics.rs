//! Metrics
//!
//! A metric is a formula over events, in perf's expression language (docs/metrics.md). It belongs to a list of
//! events, and goes with it into a monitor:
//!
//!     perfev_events_add_metrics(events, "ipc,faults_per_ms=page-faults*1e6/task-clock", 0);
//!     perfev_open_events(events, NULL, &m);
//!     ...
//!     n = perfev_read(m, PERFEV_TOTAL, counts, 16);
//!     perfev_events_evaluate(perfev_get_events(m), 0, counts, n, NULL, &value);

use std::ffi::c_char;

/// For perfev_events_add_metrics: also add the events that the metrics' thresholds need.
pub const PERFEV_METRICS_THRESHOLDS: u32 = 1u32 << 0;
/// The events will count on every thread of each core, which lets some formulas do better.
pub const PERFEV_METRICS_CORE_WIDE: u32 = 1u32 << 1;
/// Put no events in groups.
pub const PERFEV_METRICS_NO_GROUPS: u32 = 1u32 << 2;

/// Since 1.1. A metric. None of its strings is NULL.
#[repr(C)]
pub struct perfev_metric {
    pub size: u32,
    pub n_events: u32,
    pub name: *const c_char,
    /// Such as "%" or "GHz"; may be empty.
    pub unit: *const c_char,
    pub description: *const c_char,
    /// The metric groups that it is in, with semicolons between them.
    pub groups: *const c_char,
    pub expression: *const c_char,
    /// On a CPU with several core types, those that it is for, as in "cpu_core". Empty if it is for all.
    pub pmu: *const c_char,
    /// The indices of its events.
    pub events: *const u32,
    /// Why this machine cannot have it, for a member of a metric group or a discovered metric. Otherwise NULL.
    pub error: *const super::perfev_error,
}

/// Since 1.1. What a formula's duration_time, user_time and system_time stand for.
#[repr(C)]
pub struct perfev_times {
    pub size: u32,
    pub reserved: u32,
    /// The wall-clock time that the counts cover. With 0, a metric that needs it has no value.
    pub elapsed_ns: u64,
    /// Likewise if both of these are 0.
    pub user_ns: u64,
    pub system_ns: u64,
}

/// perfev_value.flags: the metric's threshold marks this value as worth a look.
pub const PERFEV_VALUE_PAST_THRESHOLD: u32 = 1u32 << 0;
/// It does not. With neither flag, there is no threshold, or it could not be judged.
pub const PERFEV_VALUE_WITHIN_THRESHOLD: u32 = 1u32 << 1;

/// Since 1.1. A metric's value.
#[repr(C)]
pub struct perfev_value {
    pub size: u32,
    /// PERFEV_COUNT_*: the worst among its events. PERFEV_COUNT_INCOMPLETE may err in either direction here.
    /// It is _NOT_OPENED if another event stands in for one of them, and _NEVER_RAN if a time that it needs is 0.
    pub status: u32,
    /// In the metric's unit. NaN if the status says that there is no value, and after a division by zero.
    pub value: f64,
    /// The PERFEV_EVENT_COMPROMISES of its events, together.
    pub compromises: u64,
    /// PERFEV_VALUE_*.
    pub flags: u32,
    pub reserved: u32,
}
