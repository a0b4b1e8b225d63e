//! Events
//!
//! A perfev_events is a list of resolved event strings. It reads sysfs and tracefs, and opens nothing.
//! Strings follow perf's syntax (docs/event-strings.md):
//!
//!     {cycles,instructions}:u    cpu/event=0x3c/k    sched:sched_switch    mem:0x1000:w
//!     uprobe:/bin/sh:0x4f20      profile-997         memory-loads/ldlat=30/
//!     uprobe:/bin/sh:main        usdt:/bin/python3:python:gc__start      mem_load_retired.l3_miss:u
//!
//! One name is one index on every machine: core types and uncore boxes become parts of one event. Only a
//! tracepoint glob adds more, or a name or glob that unlike PMUs share, whose sum would mean nothing.

use std::ffi::c_char;

/// A list of resolved events.
pub struct perfev_events;

/// The kernel's struct, which this header never defines.
pub struct perf_event_attr;

/// The longest event string, in bytes.
pub const PERFEV_MAX_SPEC_BYTES: u32 = 65536;
/// The most events in one list or monitor. Discovery is exempt.
pub const PERFEV_MAX_EVENTS: u32 = 16384;

/// perfev_event.flags: it takes a hardware counter.
pub const PERFEV_EVENT_HARDWARE: u64 = 1u64 << 0;
/// It is a tracepoint.
pub const PERFEV_EVENT_TRACEPOINT: u64 = 1u64 << 1;
/// It counts for a whole package or device, so it needs PERFEV_SCOPE_SYSTEM.
pub const PERFEV_EVENT_UNCORE: u64 = 1u64 << 2;
/// It opens on one CPU of each package.
pub const PERFEV_EVENT_PER_PACKAGE: u64 = 1u64 << 3;
/// Its value is a level, such as a temperature, and a reset leaves it alone.
pub const PERFEV_EVENT_SNAPSHOT: u64 = 1u64 << 4;
/// It has a rate, so it samples.
pub const PERFEV_EVENT_SAMPLES: u64 = 1u64 << 5;
/// It writes a trace to an AUX area.
pub const PERFEV_EVENT_AUX: u64 = 1u64 << 6;
/// It has the modifier P: the open takes the highest precision that works.
pub const PERFEV_EVENT_MAX_PRECISION: u64 = 1u64 << 7;
/// Its group has the modifier W.
pub const PERFEV_EVENT_WEAK_GROUP: u64 = 1u64 << 8;
/// It has the modifier S: samples carry the group's counts, and only the leader samples.
pub const PERFEV_EVENT_GROUP_SAMPLE: u64 = 1u64 << 9;
/// Once opened: the CPU lets its own thread read it without a system call.
pub const PERFEV_EVENT_USER_READ: u64 = 1u64 << 10;
/// Once opened: it follows threads on only some of their CPUs. Its count is that of those CPUs: it is
/// scaled for multiplexing there, and never for the time spent elsewhere.
pub const PERFEV_EVENT_SOME_CPUS: u64 = 1u64 << 11;
/// Since 1.1. It comes from a vendor's table.
pub const PERFEV_EVENT_VENDOR: u64 = 1u64 << 12;

/// The compromises that an open made, each also described in perfev_event.note.
/// PERFEV_PARTIAL went on without it, or an earlier event already samples what PERFEV_FALLBACK would substitute.
pub const PERFEV_EVENT_NOT_OPENED: u64 = 1u64 << 32;
/// PERFEV_FALLBACK left kernel mode out. Events that only occur there, such as context switches, read 0.
pub const PERFEV_EVENT_USER_ONLY: u64 = 1u64 << 33;
/// PERFEV_FALLBACK took a software event in its place: a clock for cycles, minor faults for memory events.
pub const PERFEV_EVENT_SUBSTITUTED: u64 = 1u64 << 34;
/// PERFEV_FALLBACK lowered its rate to what the kernel allows.
pub const PERFEV_EVENT_RATE_LOWERED: u64 = 1u64 << 35;
/// PERFEV_FALLBACK opened it without following new threads, which a probe does only through tracefs.
pub const PERFEV_EVENT_NOT_INHERITED: u64 = 1u64 << 36;
/// Its weak group did not open whole, so it opened alone.
pub const PERFEV_EVENT_UNGROUPED: u64 = 1u64 << 37;
/// This kernel lacks a feature that the library had added, and it opened without.
pub const PERFEV_EVENT_OLD_KERNEL: u64 = 1u64 << 38;
/// Threads were born during every try at attaching, so one of them may be missed.
pub const PERFEV_EVENT_UNSURE_THREADS: u64 = 1u64 << 39;
/// Since 1.1. The open replaced something that your own attr had set. PERFEV_KEEP_ATTR keeps it, or fails.
pub const PERFEV_EVENT_ATTR_CHANGED: u64 = 1u64 << 40;
/// Since 1.1. A core type lacks it, or where sysfs is hidden may lack it, so it counts on the others only.
/// PERFEV_EVENT_SOME_CPUS is set too.
pub const PERFEV_EVENT_SOME_CORES: u64 = 1u64 << 41;
/// Every compromise, those of later releases included.
pub const PERFEV_EVENT_COMPROMISES: u64 = 4294967295u64 << 32;

/// perfev_part.flags: a helper that is not counted, such as the leader that Intel's load sampling needs.
pub const PERFEV_PART_AUXILIARY: u32 = 1u32 << 0;

/// One attr on one PMU.
#[repr(C)]
pub struct perfev_part {
    pub size: u32,
    pub n_ids: u32,
    /// PERFEV_PART_*.
    pub flags: u32,
    pub reserved: u32,
    pub pmu: *const c_char,
    /// The CPUs that the PMU opens on, as in "0-3,8"; empty for any.
    pub cpus: *const c_char,
    /// attr->size bytes, which may be more than your kernel headers know.
    pub attr: *const perf_event_attr,
    /// The kernel's id of each descriptor, as records carry them. Known once opened, before enabling.
    /// Those of a CPU that went offline stay.
    pub ids: *const u64,
}

/// perfev_field.kind: an unsigned integer.
pub const PERFEV_FIELD_UNSIGNED: u32 = 0;
/// A signed integer.
pub const PERFEV_FIELD_SIGNED: u32 = 1;
/// A char array. It ends at a NUL, or at its last byte.
pub const PERFEV_FIELD_STRING: u32 = 2;
/// Another array, or a struct.
pub const PERFEV_FIELD_BYTES: u32 = 3;
/// perfev_field.flags: the field is a uint32_t with the data's length in its high half, and in its low
/// half the data's offset from the start of the payload.
pub const PERFEV_FIELD_DYNAMIC: u32 = 1u32 << 0;
/// With PERFEV_FIELD_DYNAMIC: the offset counts from the end of this field instead.
pub const PERFEV_FIELD_RELATIVE: u32 = 1u32 << 1;

/// A field of a tracepoint's payload, which is perfev_record.raw.
#[repr(C)]
pub struct perfev_field {
    pub size: u32,
    /// PERFEV_FIELD_UNSIGNED and its like.
    pub kind: u32,
    pub offset: u32,
    pub n_bytes: u32,
    /// PERFEV_FIELD_DYNAMIC and PERFEV_FIELD_RELATIVE.
    pub flags: u32,
    pub reserved: u32,
    pub name: *const c_char,
    /// Its type, as the kernel declares it: "char[16]".
    pub declaration: *const c_char,
}

/// An event. None of its strings is NULL.
#[repr(C)]
pub struct perfev_event {
    pub size: u32,
    /// The index of its group's leader. An ungrouped event leads itself.
    pub leader: u32,
    pub n_parts: u32,
    pub n_fields: u32,
    /// PERFEV_EVENT_*.
    pub flags: u64,
    /// Multiply a count by this to get it in the event's unit.
    pub scale: f64,
    /// Its name term if it has one. Otherwise a string that resolves to this event again.
    pub name: *const c_char,
    pub unit: *const c_char,
    pub description: *const c_char,
    /// After discovery, the terms that must be given to use it, as in "domain,core".
    pub params: *const c_char,
    /// Once opened: what was given up and why, if any PERFEV_EVENT_COMPROMISES flag is set.
    pub note: *const c_char,
    /// For PERFEV_EVENT_NOT_OPENED: the failure that kept it out. NULL otherwise.
    pub error: *const super::perfev_error,
    pub parts: *const *const perfev_part,
    /// For a tracepoint, its fields.
    pub fields: *const *const perfev_field,
}
