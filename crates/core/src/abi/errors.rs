//! Errors and versions
//!
//! A call that fails returns a negative errno value and leaves the detail in the calling thread's
//! perfev_error. Branch on its reason, which is stable; show its message and hint, which are not.

use std::ffi::c_char;

/// The version of this header, as major * 10000 + minor * 100 + patch.
pub const PERFEV_VERSION: u32 = 10100;

/// No call has failed on this thread.
pub const PERFEV_REASON_NONE: u32 = 0;
/// An argument or option is NULL, out of range, unknown, or at odds with another.
pub const PERFEV_REASON_ARGUMENT: u32 = 1;
/// The handle is closed, of another kind, or was never one (-EBADF).
pub const PERFEV_REASON_HANDLE: u32 = 2;
/// The handle was made before a fork, in the parent (-ECHILD).
pub const PERFEV_REASON_FORKED: u32 = 3;
/// The library met a bug of its own; the handle can only be closed (-ENOTRECOVERABLE).
pub const PERFEV_REASON_PANIC: u32 = 4;
/// Memory ran out.
pub const PERFEV_REASON_NO_MEMORY: u32 = 5;
/// The call does not fit what the handle is or is doing, as with a second consumer.
pub const PERFEV_REASON_STATE: u32 = 6;
/// The input is past one of the library's stated limits.
pub const PERFEV_REASON_LIMIT: u32 = 7;
/// The event string, or a filter, is malformed.
pub const PERFEV_REASON_SYNTAX: u32 = 8;
/// No event, PMU or tracepoint has this name.
pub const PERFEV_REASON_UNKNOWN_EVENT: u32 = 9;
/// A term is unknown, missing, or has a value that does not fit.
pub const PERFEV_REASON_TERM: u32 = 10;
/// The name is right, but this CPU or kernel does not have the event.
pub const PERFEV_REASON_ABSENT_EVENT: u32 = 11;
/// The machine lacks the PMU that the event needs, as most virtual machines do.
pub const PERFEV_REASON_NO_PMU: u32 = 12;
/// Tracefs is not mounted.
pub const PERFEV_REASON_NO_TRACEFS: u32 = 13;
/// Tracefs is mounted, but this user may not read it.
pub const PERFEV_REASON_TRACEFS_PERMISSION: u32 = 14;
/// A file in sysfs, procfs or tracefs is unreadable or malformed; the message names it.
pub const PERFEV_REASON_HOST_FILE: u32 = 15;
/// The kernel refused for lack of a right; the hint says which.
pub const PERFEV_REASON_PERMISSION: u32 = 16;
/// The process may not have enough file descriptors.
pub const PERFEV_REASON_FD_LIMIT: u32 = 17;
/// The rings need more locked memory than this user may have.
pub const PERFEV_REASON_LOCK_LIMIT: u32 = 18;
/// A sampling rate is zero, malformed or too high.
pub const PERFEV_REASON_RATE: u32 = 19;
/// These events cannot form one group.
pub const PERFEV_REASON_GROUP: u32 = 20;
/// The event's PMU cannot do something that was asked of it, or this build of the library leaves it out.
pub const PERFEV_REASON_UNSUPPORTED: u32 = 21;
/// This kernel lacks a feature that was asked for.
pub const PERFEV_REASON_OLD_KERNEL: u32 = 22;
/// The threads, CPUs or cgroup do not exist, or do not suit the event.
pub const PERFEV_REASON_TARGET: u32 = 23;
/// A record could never fit the ring or the queue.
pub const PERFEV_REASON_RING_SIZE: u32 = 24;
/// The hardware is taken: no breakpoint slot is free, or another user holds an exclusive PMU.
pub const PERFEV_REASON_BUSY: u32 = 25;
/// The command could not be started.
pub const PERFEV_REASON_EXEC: u32 = 26;
/// Reading or writing a recording failed.
pub const PERFEV_REASON_IO: u32 = 27;
/// The bytes are not a recording or a record that the library can read.
pub const PERFEV_REASON_FORMAT: u32 = 28;
/// The recording is cut off; every whole record was delivered first.
pub const PERFEV_REASON_TRUNCATED: u32 = 29;
/// A system call failed for a cause that the library cannot narrow down.
pub const PERFEV_REASON_SYSTEM: u32 = 30;
/// The callback returned non-zero (-ECANCELED).
pub const PERFEV_REASON_STOPPED: u32 = 31;
/// A call of perfev_interrupt ended the call (-EINTR).
pub const PERFEV_REASON_INTERRUPTED: u32 = 32;
/// The targets have ended, or the file has, and everything is delivered (-ENODATA).
pub const PERFEV_REASON_ENDED: u32 = 33;

/// The detail of a failure.
#[repr(C)]
pub struct perfev_error {
    pub size: u32,
    /// PERFEV_REASON_*.
    pub reason: u32,
    /// The negative errno value that the call returned.
    pub code: i32,
    /// The index of the event at fault, or -1.
    pub event: i32,
    /// The CPU on which it failed, or -1.
    pub cpu: i32,
    /// The thread for which it failed, or -1.
    pub tid: i32,
    /// Where the offending part of the event string starts, in bytes.
    pub offset: u32,
    /// The length of that part in bytes; 0 if the fault is not in a string, or is at its end.
    pub length: u32,
    /// What failed: one line, free of control characters. Never NULL.
    pub message: *const c_char,
    /// What to do about it, in the same form. Never NULL, but may be empty.
    pub hint: *const c_char,
}
