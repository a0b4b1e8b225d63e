//! Monitors
//!
//! A perfev_monitor is a list of events open on a target, or a recording being replayed. It owns every
//! descriptor and ring. Its calls are safe from any thread and from its own callbacks.
//!
//! An event samples if it has a rate, from its name, its terms or the options; otherwise it only counts.
//! A rate in the options goes to every event. To sample one and count the rest, give it in the string:
//! "cpu-clock/freq=999/,page-faults".
//! Whatever cannot be opened fails the call, unless PERFEV_FALLBACK or PERFEV_PARTIAL is given. A thread
//! that has vanished or a CPU that is offline is no failure, as long as something is left.

use super::{perf_event_attr, perfev_host};
use std::ffi::{c_char, c_int, c_void};

/// Events open on a target, or a recording being replayed.
pub struct perfev_monitor;

/// perfev_opts.scope: the threads in pids; none means the calling thread.
pub const PERFEV_SCOPE_THREAD: u32 = 0;
/// Every thread of the processes in pids, and what they start; none means this process.
pub const PERFEV_SCOPE_PROCESS: u32 = 1;
/// Everything that runs on the CPUs in cpus. Any pids only say when the monitor ends.
pub const PERFEV_SCOPE_SYSTEM: u32 = 2;
/// The same, but only within a cgroup and those below it.
pub const PERFEV_SCOPE_CGROUP: u32 = 3;

/// perfev_opts.flags: the kernel enables the events when the target execs, even after a
/// perfev_disable. For threads and processes.
pub const PERFEV_ON_EXEC: u64 = 1u64 << 0;
/// With PERFEV_SCOPE_THREAD: follow the threads and children that the targets start.
pub const PERFEV_INHERIT: u64 = 1u64 << 1;
/// With PERFEV_SCOPE_PROCESS: do not.
pub const PERFEV_NO_INHERIT: u64 = 1u64 << 2;
/// Settle for user mode, a software event or a lower rate rather than fail. The event's flags say so.
pub const PERFEV_FALLBACK: u64 = 1u64 << 3;
/// Go on without the events that cannot open, if at least one can. Their flags say so.
pub const PERFEV_PARTIAL: u64 = 1u64 << 4;
/// Read hardware counters without a system call, when the calling thread measures itself alone. Wherever
/// that read would be wrong or is not allowed, the system call is made.
pub const PERFEV_USER_READ: u64 = 1u64 << 5;
/// Deliver ring by ring and at once, not in time order. A recording comes in file order.
pub const PERFEV_UNORDERED: u64 = 1u64 << 6;
/// A flight recorder: the kernel overwrites the oldest records, and a drain delivers what is left of
/// those written since the last drain. It excludes a queue, a subscriber and AUX events.
/// What was overwritten is not counted as lost.
pub const PERFEV_OVERWRITE: u64 = 1u64 << 7;
/// Wake the consumer for every record, which slows the target. Time order still holds a record back for up
/// to 10 ms, so add PERFEV_UNORDERED for the least delay.
pub const PERFEV_WAKE_EACH: u64 = 1u64 << 8;
/// Record COMM, FORK and EXIT.
pub const PERFEV_TASKS: u64 = 1u64 << 9;
/// Record executable mappings, as MMAP2. The kernel then reports FORK and EXIT too.
pub const PERFEV_MAPS: u64 = 1u64 << 10;
/// Record the other mappings.
pub const PERFEV_DATA_MAPS: u64 = 1u64 << 11;
/// Record context switches. An ordinary user may have these at paranoid level 2.
pub const PERFEV_SWITCHES: u64 = 1u64 << 12;
/// Begin with records, at time 0, for the names and mappings that exist at the first enable, the kernel's
/// own mapping included. Implies PERFEV_TASKS and PERFEV_MAPS. Under PERFEV_OVERWRITE, each snapshot does.
pub const PERFEV_SYNTHESIZE: u64 = 1u64 << 13;
/// Events fire, for a BPF program or a signal, and nothing is recorded.
pub const PERFEV_NO_RING: u64 = 1u64 << 14;
/// Reopen CPU-wide events when a CPU comes online; descriptors and ids then change. A library thread
/// looks every latency_ms.
pub const PERFEV_FOLLOW_CPUS: u64 = 1u64 << 15;
/// perfev_close stops the events and leaves closing their descriptors to a library thread. The kernel
/// takes some 50 ms over the last descriptor of each tracepoint.
pub const PERFEV_DEFER_CLOSE: u64 = 1u64 << 16;
/// Since 1.1. Open once for each thread, on any CPU, with a ring of its own: 32 KiB by default, more with user
/// stacks. It excludes inheritance, cpus, PERFEV_OVERWRITE and AUX events.
pub const PERFEV_RING_PER_THREAD: u64 = 1u64 << 17;
/// Since 1.1. With PERFEV_FALLBACK: settle for user mode or a lower rate, but never for another event.
pub const PERFEV_NO_SUBSTITUTE: u64 = 1u64 << 18;
/// Since 1.1. An attr of your own keeps its rate, fields, clock, inherit and wake-up. It gains only what a shared
/// ring needs: sample_id_all, PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_TIME and read_format. What cannot be kept fails
/// the open.
pub const PERFEV_KEEP_ATTR: u64 = 1u64 << 19;
/// Since 1.1. Record the kernel code that comes and goes, such as BPF programs, as KSYMBOL; Linux 5.1 has them.
/// With PERFEV_SYNTHESIZE and a CPU-wide scope, those that exist already come first.
pub const PERFEV_KERNEL_SYMBOLS: u64 = 1u64 << 20;
/// Since 1.1. Call chains have only their kernel part. Give it when the user part is unwound from the stack.
pub const PERFEV_KERNEL_CHAINS: u64 = 1u64 << 21;
/// Since 1.1. Deliver Arm SPE data undecoded, as any other trace: an AUXTRACE record right after its AUX record.
/// Context switches are then recorded only if they are asked for.
pub const PERFEV_RAW_TRACE: u64 = 1u64 << 22;
/// Since 1.1. After the last record that a flush or a disable has released, deliver a PERFEV_RECORD_FINISHED_ROUND,
/// so that a subscriber can tell that it has them all. Flushes that come close together may share one.
pub const PERFEV_MARK_FLUSH: u64 = 1u64 << 23;
/// Since 1.1. A subscriber or a drain that keeps up empties the rings itself, which takes less CPU time. The queue's
/// thread does so only while the consumer is busy. It may then find a ring three quarters full, or have to wait for a
/// consumer that was preempted while copying. This needs queue_bytes and ring_bytes, and excludes hold_ms. It has no
/// effect after perfev_poll_fd, with an AUX area, or with an event that wakes its reader less often than for each
/// quarter of the ring, as a precise one with a fixed period does.
pub const PERFEV_QUEUE_ON_DEMAND: u64 = 1u64 << 24;
/// Since 1.1. Hold records back for time order only while they take under a sixteenth of their ring, rather than
/// copy them out of it. At high rates that takes less CPU time, and more records are late. A record still follows
/// those that were written before its time, such as its own thread's, and the mapping that it lies in.
pub const PERFEV_ORDER_IN_PLACE: u64 = 1u64 << 25;

/// perfev_opts.clock: MONOTONIC, but PERF if an event is precise or has an AUX area. These are no
/// clockid_t values.
pub const PERFEV_CLOCK_DEFAULT: u32 = 0;
/// The kernel's own, which no system call reads.
pub const PERFEV_CLOCK_PERF: u32 = 101;
pub const PERFEV_CLOCK_MONOTONIC: u32 = 102;
pub const PERFEV_CLOCK_MONOTONIC_RAW: u32 = 103;
/// Hardware PMUs refuse this clock and the next two.
pub const PERFEV_CLOCK_REALTIME: u32 = 104;
pub const PERFEV_CLOCK_BOOTTIME: u32 = 105;
pub const PERFEV_CLOCK_TAI: u32 = 106;

/// Since 1.1. Stands in for perf_event_open, trial opens included, maybe on a library thread. It returns a new
/// descriptor, which becomes the library's, or a negative errno value. A probe's attr points to its path, in
/// this process. It must not call the monitor that it opens for.
pub type perfev_open_fn = Option<
    unsafe extern "C-unwind" fn(
        ctx: *mut c_void,
        attr: *const perf_event_attr,
        pid: i32,
        cpu: i32,
        leader_fd: c_int,
        flags: u64,
    ) -> c_int,
>;

/// How to open. Zero means the default, everywhere, and NULL means all defaults.
#[repr(C)]
pub struct perfev_opts {
    pub size: u32,
    /// PERFEV_SCOPE_*.
    pub scope: u32,
    /// PERFEV_ON_EXEC and its like.
    pub flags: u64,
    /// PERFEV_SAMPLE_* beyond ip, pid, tid, time, cpu and period, which every sample of a named event has.
    pub sample: u64,
    /// One sample in this many occurrences, for events with no rate of their own.
    pub period: u64,
    /// Or this many samples a second. A tracepoint, probe or breakpoint then samples every hit.
    pub freq: u64,
    /// The kernel's PERF_SAMPLE_BRANCH_* mask; implies PERFEV_SAMPLE_BRANCH_STACK. Default: any branch.
    pub branch: u64,
    /// The kernel's register mask; implies PERFEV_SAMPLE_REGS_USER. Default: the general registers.
    pub regs_user: u64,
    /// The same for PERFEV_SAMPLE_REGS_INTR.
    pub regs_intr: u64,
    /// If not 0, a library thread empties the rings into a queue of up to this many bytes of records, so
    /// that a slow callback never holds up the kernel. Memory is taken as it is used, and stacks are trimmed
    /// to their used part. As it fills, stacks are cut to 1 KiB, then samples dropped, and other records last.
    pub queue_bytes: u64,
    /// The size of each CPU's ring, rounded up to a power of two; at most 1 GiB. The default is 512 KiB,
    /// more with user stacks, and shrinks to fit the locked-memory limit; a size given here does not.
    pub ring_bytes: u32,
    /// The same for each CPU's AUX area. Default: 512 KiB.
    pub aux_bytes: u32,
    /// How much user stack to copy, up to 65528; implies PERFEV_SAMPLE_STACK_USER. Default: 8192.
    pub stack_bytes: u32,
    /// The deepest call chain. Default: kernel.perf_event_max_stack.
    pub max_frames: u32,
    /// The longest that a record waits before it can be drained. Default: 100.
    pub latency_ms: u32,
    /// With a queue: a record is deliverable only once it is this old, or flushed. Keep draining, as a full
    /// queue drops the newest.
    pub hold_ms: u32,
    /// PERFEV_CLOCK_*: the clock of perfev_record.time.
    pub clock: u32,
    pub n_pids: u32,
    /// Thread or process ids, by scope; 0 is the caller. The monitor ends when all have exited, zombies
    /// included; their descendants are not awaited. The wait or drain that sees this disables the events.
    pub pids: *const i32,
    /// "0-3,8" or "all". For threads, giving it also makes rows by CPU possible. Names and mappings are
    /// recorded on the other CPUs too. A replay delivers only the samples of these.
    pub cpus: *const c_char,
    /// For PERFEV_SCOPE_CGROUP: its folder, or its name below the cgroup mount.
    pub cgroup: *const c_char,
    /// For perfev_open; perfev_open_events uses the list's own.
    pub host: *const perfev_host,
    /// Since 1.1. Sent to the measured thread at each overflow, with si_fd. It needs PERFEV_RING_PER_THREAD, and
    /// a handler of yours. One may still be pending after a disable or a close.
    pub signal: i32,
    pub reserved: u32,
    /// Since 1.1. If not NULL, every event is opened through this, until the close.
    pub open_fn: perfev_open_fn,
    pub open_ctx: *mut c_void,
}
