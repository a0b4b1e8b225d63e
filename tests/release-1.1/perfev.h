// libperfev: Linux perf events behind a stable C ABI.
// SPDX-License-Identifier: MIT OR Apache-2.0
// Generated from crates/core/src/abi and src by `make header`.
//
//     perfev_monitor *m;
//     perfev_count c[2];
//     if (perfev_open("{task-clock,page-faults}:u", NULL, &m) < 0) {
//         fprintf(stderr, "%s\n", perfev_last_error()->message);
//         return 1;
//     }
//     perfev_enable(m);
//     work();
//     perfev_disable(m);
//     perfev_read(m, PERFEV_TOTAL, c, 2);
//     perfev_close(m);
//
// These hold for every call, unless it says otherwise.
//
// Results.    0 or more is success. A failure is a negative errno value, with its detail in
//             perfev_last_error. A failed call leaks nothing, and leaves NULL in a handle's out-parameter.
// Handles.    A handle is checked, and is no address. One that is NULL, closed, invented or of another kind
//             gives -EBADF. Closing NULL is fine. After a bug in the library, a handle gives
//             -ENOTRECOVERABLE, and can only be closed. In a 32-bit program, a closed handle's value comes
//             back after 131,072 opens that take its place.
// Pointers.   A pointer that is not NULL must be valid. What a call takes is copied, and a descriptor is
//             duplicated, so the caller keeps its own. What a call returns is the library's.
// Structs.    A struct that starts with size only ever grows, at its end. In one of your own, zero it and
//             set size to its sizeof. Too small a size gives -EINVAL. A flag or a member that the running
//             library does not know gives -E2BIG. In one of the library's, check size before you use a
//             member of a later release. Likewise in one that a call fills in: size comes back as the bytes
//             that were filled, and any others are 0.
// Timeouts.   They are in milliseconds. 0 never blocks, and -1 waits for ever. A signal does not end a wait.
// Threads.    Any call may be made from any thread. What it returns a pointer to is not guarded against
//             another thread's close. Library threads exist only when asked for, and block all signals
//             but those of faults. A process that measures itself measures them too.
// Callbacks.  They may call the library. They must return: no exception, longjmp or thread cancellation
//             may pass through a call.
// Fork.       In a child, the parent's handles give -ECHILD, and closing one only closes its descriptors.
//             New handles work. A child that is forked in a callback must exec or exit without returning.
//             Every descriptor is close-on-exec; if the fork catches another thread opening one, some stay
//             open until then.
// The host.   The library never prints, installs a signal handler, or changes a limit or a sysctl.
//             Out of memory, a call gives -ENOMEM; docs/permissions.md has the one exception.

#ifndef PERFEV_H
#define PERFEV_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct perf_event_attr; // the kernel's: bring your own linux/perf_event.h

// ==== Errors and versions ===========================================================================
//
// A call that fails returns a negative errno value and leaves the detail in the calling thread's
// perfev_error. Branch on its reason, which is stable; show its message and hint, which are not.

// The version of this header, as major * 10000 + minor * 100 + patch.
#define PERFEV_VERSION 10100
// No call has failed on this thread.
#define PERFEV_REASON_NONE 0
// An argument or option is NULL, out of range, unknown, or at odds with another.
#define PERFEV_REASON_ARGUMENT 1
// The handle is closed, of another kind, or was never one (-EBADF).
#define PERFEV_REASON_HANDLE 2
// The handle was made before a fork, in the parent (-ECHILD).
#define PERFEV_REASON_FORKED 3
// The library met a bug of its own; the handle can only be closed (-ENOTRECOVERABLE).
#define PERFEV_REASON_PANIC 4
// Memory ran out.
#define PERFEV_REASON_NO_MEMORY 5
// The call does not fit what the handle is or is doing, as with a second consumer.
#define PERFEV_REASON_STATE 6
// The input is past one of the library's stated limits.
#define PERFEV_REASON_LIMIT 7
// The event string, or a filter, is malformed.
#define PERFEV_REASON_SYNTAX 8
// No event, PMU or tracepoint has this name.
#define PERFEV_REASON_UNKNOWN_EVENT 9
// A term is unknown, missing, or has a value that does not fit.
#define PERFEV_REASON_TERM 10
// The name is right, but this CPU or kernel does not have the event.
#define PERFEV_REASON_ABSENT_EVENT 11
// The machine lacks the PMU that the event needs, as most virtual machines do.
#define PERFEV_REASON_NO_PMU 12
// Tracefs is not mounted.
#define PERFEV_REASON_NO_TRACEFS 13
// Tracefs is mounted, but this user may not read it.
#define PERFEV_REASON_TRACEFS_PERMISSION 14
// A file in sysfs, procfs or tracefs is unreadable or malformed; the message names it.
#define PERFEV_REASON_HOST_FILE 15
// The kernel refused for lack of a right; the hint says which.
#define PERFEV_REASON_PERMISSION 16
// The process may not have enough file descriptors.
#define PERFEV_REASON_FD_LIMIT 17
// The rings need more locked memory than this user may have.
#define PERFEV_REASON_LOCK_LIMIT 18
// A sampling rate is zero, malformed or too high.
#define PERFEV_REASON_RATE 19
// These events cannot form one group.
#define PERFEV_REASON_GROUP 20
// The event's PMU cannot do something that was asked of it, or this build of the library leaves it out.
#define PERFEV_REASON_UNSUPPORTED 21
// This kernel lacks a feature that was asked for.
#define PERFEV_REASON_OLD_KERNEL 22
// The threads, CPUs or cgroup do not exist, or do not suit the event.
#define PERFEV_REASON_TARGET 23
// A record could never fit the ring or the queue.
#define PERFEV_REASON_RING_SIZE 24
// The hardware is taken: no breakpoint slot is free, or another user holds an exclusive PMU.
#define PERFEV_REASON_BUSY 25
// The command could not be started.
#define PERFEV_REASON_EXEC 26
// Reading or writing a recording failed.
#define PERFEV_REASON_IO 27
// The bytes are not a recording or a record that the library can read.
#define PERFEV_REASON_FORMAT 28
// The recording is cut off; every whole record was delivered first.
#define PERFEV_REASON_TRUNCATED 29
// A system call failed for a cause that the library cannot narrow down.
#define PERFEV_REASON_SYSTEM 30
// The callback returned non-zero (-ECANCELED).
#define PERFEV_REASON_STOPPED 31
// A call of perfev_interrupt ended the call (-EINTR).
#define PERFEV_REASON_INTERRUPTED 32
// The targets have ended, or the file has, and everything is delivered (-ENODATA).
#define PERFEV_REASON_ENDED 33

// The detail of a failure.
typedef struct perfev_error {
    uint32_t size;
    // PERFEV_REASON_*.
    uint32_t reason;
    // The negative errno value that the call returned.
    int32_t code;
    // The index of the event at fault, or -1.
    int32_t event;
    // The CPU on which it failed, or -1.
    int32_t cpu;
    // The thread for which it failed, or -1.
    int32_t tid;
    // Where the offending part of the event string starts, in bytes.
    uint32_t offset;
    // The length of that part in bytes; 0 if the fault is not in a string, or is at its end.
    uint32_t length;
    // What failed: one line, free of control characters. Never NULL.
    const char *message;
    // What to do about it, in the same form. Never NULL, but may be empty.
    const char *hint;
} perfev_error;

// The calling thread's last failure. Never NULL. It is valid, and stays as it is, until that thread's
// next failure or its end; a call that succeeds does not clear it. If the C library has no room to keep
// it, the reason is PERFEV_REASON_NO_MEMORY.
const struct perfev_error *perfev_last_error(void);

// The version of the library that is running, in the form of PERFEV_VERSION.
uint32_t perfev_version(void);

// ==== The machine ===================================================================================
//
// What this machine has, and what this process may do on it. These calls only read files.

// perfev_host.flags: also take the spellings of hiperf and simpleperf that perf refuses or reads
// otherwise: "0x11" for a raw event, "iTLB-stores" and its like, and hiperf's defaults for "arm_spe_0".
#define PERFEV_HOST_MOBILE_NAMES (1u << 0)
// Since 1.1. Also take libpfm4's spellings: "perf::NAME", "PERF_COUNT_*", ":u=1", and with a table "EVENT:UMASK".
#define PERFEV_HOST_PFM_NAMES (1u << 1)

// perfev_limits.flags: the process has CAP_PERFMON.
#define PERFEV_LIMITS_CAP_PERFMON (1u << 0)
// The process has CAP_SYS_ADMIN.
#define PERFEV_LIMITS_CAP_SYS_ADMIN (1u << 1)
// A seccomp filter is in force, which may or may not let perf_event_open through.
#define PERFEV_LIMITS_SECCOMP (1u << 2)
// The machine has a hardware PMU for its CPU cores.
#define PERFEV_LIMITS_CORE_PMU (1u << 3)
// Tracefs is mounted, and this user may read it.
#define PERFEV_LIMITS_TRACEFS (1u << 4)

// perfev_limits.paranoid, when the level cannot be read.
#define PERFEV_PARANOID_UNKNOWN 1000

// perfev_pmu.flags: it counts on the CPU cores.
#define PERFEV_PMU_CORE (1u << 0)
// It counts for a whole package or device, so it needs PERFEV_SCOPE_SYSTEM.
#define PERFEV_PMU_UNCORE (1u << 1)
// It writes a trace to an AUX area.
#define PERFEV_PMU_AUX (1u << 2)

// Where the machine describes itself. Wherever one is taken, NULL means this machine.
typedef struct perfev_host {
    uint32_t size;
    // PERFEV_HOST_*.
    uint32_t flags;
    // The folder that holds sys/ and proc/; NULL means "/".
    const char *root;
    // Where tracefs is mounted; NULL looks in sys/kernel/tracing and sys/kernel/debug/tracing.
    const char *tracefs;
    // A folder of PMU folders; NULL means sys/bus/event_source/devices.
    const char *pmus;
    // Since 1.1. A folder of vendors' event tables (docs/vendor-events.md). NULL means the one that the environment's
    // PERFEV_EVENT_TABLES names, or else those that the library was built with, or else /usr/share/perfev/events.
    const char *event_tables;
    // Since 1.1. Chooses the tables in place of the CPUs' own identity. It is in perf's form, such as
    // "GenuineIntel-6-8F-8" or "0x00000000410fd460".
    const char *cpu_id;
    // Since 1.1. perf's build-id cache, such as ~/.debug. A writer keeps the mapped files there, and a report
    // looks there for those that have changed or gone. NULL means none.
    const char *build_id_dir;
} perfev_host;

// The limits in force. They explain failures; only an open shows what really works.
typedef struct perfev_limits {
    uint32_t size;
    // PERFEV_LIMITS_*.
    uint32_t flags;
    // kernel.perf_event_paranoid.
    int32_t paranoid;
    // kernel.perf_event_max_stack; 0 if unknown.
    uint32_t max_frames;
    // How many CPUs are online.
    uint32_t n_cpus;
    uint32_t page_bytes;
    // kernel.perf_event_max_sample_rate in Hz, which the kernel lowers by itself; 0 if unknown.
    uint64_t max_freq;
    // The most memory that rings may take, before what this user already holds; UINT64_MAX if unlimited.
    uint64_t lockable_bytes;
    // The soft limit on file descriptors.
    uint64_t max_fds;
    // Where tracefs is mounted, readable or not; empty if it is not.
    char tracefs[256];
} perfev_limits;

// A field that a PMU's events are built from.
typedef struct perfev_pmu_field {
    uint32_t size;
    // 0 for config, 1 for config1, and so on.
    uint32_t word;
    // The bits of that word. A value fills them from the lowest up.
    uint64_t mask;
    const char *name;
    // The same as sysfs gives it: "config:0-7,32-35".
    const char *bits;
} perfev_pmu_field;

// A file in a PMU's caps folder.
typedef struct perfev_pmu_cap {
    uint32_t size;
    uint32_t reserved;
    const char *name;
    const char *value;
} perfev_pmu_cap;

// A source of events.
typedef struct perfev_pmu {
    uint32_t size;
    // The value for perf_event_attr.type.
    uint32_t type;
    // PERFEV_PMU_*.
    uint32_t flags;
    uint32_t n_fields;
    uint32_t n_caps;
    uint32_t reserved;
    const char *name;
    // The CPUs that it opens on, as in "0-3,8"; empty for any.
    const char *cpus;
    const struct perfev_pmu_field *const *fields;
    const struct perfev_pmu_cap *const *caps;
} perfev_pmu;

// Takes a PMU that is valid until it returns. A non-zero result stops the listing.
typedef int (*perfev_pmu_fn)(void *ctx, const struct perfev_pmu *pmu);

// Fills in out, whose size the caller has set. What cannot be read is given as unknown.
int perfev_get_limits(const struct perfev_host *host, struct perfev_limits *out);

// Calls back for each PMU, in the order of their names, and returns how many calls it made.
// Errors: PERFEV_REASON_HOST_FILE for a malformed file.
int perfev_list_pmus(const struct perfev_host *host, perfev_pmu_fn callback, void *ctx);

// ==== Events ========================================================================================
//
// A perfev_events is a list of resolved event strings. It reads sysfs and tracefs, and opens nothing.
// Strings follow perf's syntax (docs/event-strings.md):
//
//     {cycles,instructions}:u    cpu/event=0x3c/k    sched:sched_switch    mem:0x1000:w
//     uprobe:/bin/sh:0x4f20      profile-997         memory-loads/ldlat=30/
//     uprobe:/bin/sh:main        usdt:/bin/python3:python:gc__start      mem_load_retired.l3_miss:u
//
// One name is one index on every machine: core types and uncore boxes become parts of one event. Only a
// tracepoint glob adds more, or a name or glob that unlike PMUs share, whose sum would mean nothing.

// The longest event string, in bytes.
#define PERFEV_MAX_SPEC_BYTES 65536
// The most events in one list or monitor. Discovery is exempt.
#define PERFEV_MAX_EVENTS 16384

// perfev_event.flags: it takes a hardware counter.
#define PERFEV_EVENT_HARDWARE (1ull << 0)
// It is a tracepoint.
#define PERFEV_EVENT_TRACEPOINT (1ull << 1)
// It counts for a whole package or device, so it needs PERFEV_SCOPE_SYSTEM.
#define PERFEV_EVENT_UNCORE (1ull << 2)
// It opens on one CPU of each package.
#define PERFEV_EVENT_PER_PACKAGE (1ull << 3)
// Its value is a level, such as a temperature, and a reset leaves it alone.
#define PERFEV_EVENT_SNAPSHOT (1ull << 4)
// It has a rate, so it samples.
#define PERFEV_EVENT_SAMPLES (1ull << 5)
// It writes a trace to an AUX area.
#define PERFEV_EVENT_AUX (1ull << 6)
// It has the modifier P: the open takes the highest precision that works.
#define PERFEV_EVENT_MAX_PRECISION (1ull << 7)
// Its group has the modifier W.
#define PERFEV_EVENT_WEAK_GROUP (1ull << 8)
// It has the modifier S: samples carry the group's counts, and only the leader samples.
#define PERFEV_EVENT_GROUP_SAMPLE (1ull << 9)
// Once opened: the CPU lets its own thread read it without a system call.
#define PERFEV_EVENT_USER_READ (1ull << 10)
// Once opened: it follows threads on only some of their CPUs. Its count is that of those CPUs: it is
// scaled for multiplexing there, and never for the time spent elsewhere.
#define PERFEV_EVENT_SOME_CPUS (1ull << 11)
// Since 1.1. It comes from a vendor's table.
#define PERFEV_EVENT_VENDOR (1ull << 12)
// The compromises that an open made, each also described in perfev_event.note.
// PERFEV_PARTIAL went on without it, or an earlier event already samples what PERFEV_FALLBACK would substitute.
#define PERFEV_EVENT_NOT_OPENED (1ull << 32)
// PERFEV_FALLBACK left kernel mode out. Events that only occur there, such as context switches, read 0.
#define PERFEV_EVENT_USER_ONLY (1ull << 33)
// PERFEV_FALLBACK took a software event in its place: a clock for cycles, minor faults for memory events.
#define PERFEV_EVENT_SUBSTITUTED (1ull << 34)
// PERFEV_FALLBACK lowered its rate to what the kernel allows.
#define PERFEV_EVENT_RATE_LOWERED (1ull << 35)
// PERFEV_FALLBACK opened it without following new threads, which a probe does only through tracefs.
#define PERFEV_EVENT_NOT_INHERITED (1ull << 36)
// Its weak group did not open whole, so it opened alone.
#define PERFEV_EVENT_UNGROUPED (1ull << 37)
// This kernel lacks a feature that the library had added, and it opened without.
#define PERFEV_EVENT_OLD_KERNEL (1ull << 38)
// Threads were born during every try at attaching, so one of them may be missed.
#define PERFEV_EVENT_UNSURE_THREADS (1ull << 39)
// Since 1.1. The open replaced something that your own attr had set. PERFEV_KEEP_ATTR keeps it, or fails.
#define PERFEV_EVENT_ATTR_CHANGED (1ull << 40)
// Since 1.1. A core type lacks it, or where sysfs is hidden may lack it, so it counts on the others only.
// PERFEV_EVENT_SOME_CPUS is set too.
#define PERFEV_EVENT_SOME_CORES (1ull << 41)
// Every compromise, those of later releases included.
#define PERFEV_EVENT_COMPROMISES (4294967295ull << 32)

// perfev_part.flags: a helper that is not counted, such as the leader that Intel's load sampling needs.
#define PERFEV_PART_AUXILIARY (1u << 0)

// perfev_field.kind: an unsigned integer.
#define PERFEV_FIELD_UNSIGNED 0
// A signed integer.
#define PERFEV_FIELD_SIGNED 1
// A char array. It ends at a NUL, or at its last byte.
#define PERFEV_FIELD_STRING 2
// Another array, or a struct.
#define PERFEV_FIELD_BYTES 3

// perfev_field.flags: the field is a uint32_t with the data's length in its high half, and in its low
// half the data's offset from the start of the payload.
#define PERFEV_FIELD_DYNAMIC (1u << 0)
// With PERFEV_FIELD_DYNAMIC: the offset counts from the end of this field instead.
#define PERFEV_FIELD_RELATIVE (1u << 1)

// A list of resolved events.
typedef struct perfev_events perfev_events;

// One attr on one PMU.
typedef struct perfev_part {
    uint32_t size;
    uint32_t n_ids;
    // PERFEV_PART_*.
    uint32_t flags;
    uint32_t reserved;
    const char *pmu;
    // The CPUs that the PMU opens on, as in "0-3,8"; empty for any.
    const char *cpus;
    // attr->size bytes, which may be more than your kernel headers know.
    const struct perf_event_attr *attr;
    // The kernel's id of each descriptor, as records carry them. Known once opened, before enabling.
    // Those of a CPU that went offline stay.
    const uint64_t *ids;
} perfev_part;

// A field of a tracepoint's payload, which is perfev_record.raw.
typedef struct perfev_field {
    uint32_t size;
    // PERFEV_FIELD_UNSIGNED and its like.
    uint32_t kind;
    uint32_t offset;
    uint32_t n_bytes;
    // PERFEV_FIELD_DYNAMIC and PERFEV_FIELD_RELATIVE.
    uint32_t flags;
    uint32_t reserved;
    const char *name;
    // Its type, as the kernel declares it: "char[16]".
    const char *declaration;
} perfev_field;

// An event. None of its strings is NULL.
typedef struct perfev_event {
    uint32_t size;
    // The index of its group's leader. An ungrouped event leads itself.
    uint32_t leader;
    uint32_t n_parts;
    uint32_t n_fields;
    // PERFEV_EVENT_*.
    uint64_t flags;
    // Multiply a count by this to get it in the event's unit.
    double scale;
    // Its name term if it has one. Otherwise a string that resolves to this event again.
    const char *name;
    const char *unit;
    const char *description;
    // After discovery, the terms that must be given to use it, as in "domain,core".
    const char *params;
    // Once opened: what was given up and why, if any PERFEV_EVENT_COMPROMISES flag is set.
    const char *note;
    // For PERFEV_EVENT_NOT_OPENED: the failure that kept it out. NULL otherwise.
    const perfev_error *error;
    const struct perfev_part *const *parts;
    // For a tracepoint, its fields.
    const struct perfev_field *const *fields;
} perfev_event;

// Makes an empty list for a machine. Close it with perfev_events_close.
int perfev_events_new(const perfev_host *host, struct perfev_events **out);

// Resolves an event string, which is UTF-8, appends its events, and returns the first new index. On
// failure nothing is added, and the error's offset and length point into spec.
// Errors: PERFEV_REASON_SYNTAX, _UNKNOWN_EVENT, _TERM, _RATE, _ABSENT_EVENT, _NO_PMU, _NO_TRACEFS,
// _TRACEFS_PERMISSION, _HOST_FILE and _LIMIT.
int perfev_events_add(struct perfev_events *events, const char *spec);

// Appends an event with the caller's own attr, of attr->size bytes, and returns its index. name may be
// NULL. leader is the index of an event that leads its group, or -1 for a new group.
//
// The attr is kept as it is, unknown bits included. An open adds what perfev_opts asks for, and by itself
// sets only disabled, inherit, enable_on_exec and, without PERF_SAMPLE_READ, read_format; and if anything
// is recorded, the clock, the wake-up, sample_id_all, PERF_SAMPLE_IDENTIFIER and PERF_SAMPLE_TIME. A
// generic or raw event that names no core type gets a part for each. Where that replaces something that the attr
// had set, the event gets PERFEV_EVENT_ATTR_CHANGED; see also PERFEV_KEEP_ATTR. A probe's path is copied.
int perfev_events_add_attr(struct perfev_events *events,
                           const char *name,
                           const struct perf_event_attr *attr,
                           int leader);

// Appends every known event whose name matches a shell pattern, in any letter case, and returns how many.
// NULL means all. An alias also matches without its PMU, and a tracepoint without its subsystem. Whether
// an event opens here is not checked. Without tracefs there are no tracepoints, which is an error only
// for a pattern with a colon. "*WORD*" also looks in the descriptions of the vendors' events.
int perfev_events_discover(struct perfev_events *events, const char *glob);

// How many events the list has.
int perfev_events_count(const struct perfev_events *events);

// An event, valid until the list is closed; NULL on failure. A monitor's events can change, when a target
// is added, a CPU comes back or a pipe describes more: ask again to see that.
const struct perfev_event *perfev_events_get(const struct perfev_events *events, size_t index);

// Frees a list. Monitors that were opened from it are not affected.
int perfev_events_close(struct perfev_events *events);

// ==== Monitors ======================================================================================
//
// A perfev_monitor is a list of events open on a target, or a recording being replayed. It owns every
// descriptor and ring. Its calls are safe from any thread and from its own callbacks.
//
// An event samples if it has a rate, from its name, its terms or the options; otherwise it only counts.
// A rate in the options goes to every event. To sample one and count the rest, give it in the string:
// "cpu-clock/freq=999/,page-faults".
// Whatever cannot be opened fails the call, unless PERFEV_FALLBACK or PERFEV_PARTIAL is given. A thread
// that has vanished or a CPU that is offline is no failure, as long as something is left.

// perfev_opts.scope: the threads in pids; none means the calling thread.
#define PERFEV_SCOPE_THREAD 0
// Every thread of the processes in pids, and what they start; none means this process.
#define PERFEV_SCOPE_PROCESS 1
// Everything that runs on the CPUs in cpus. Any pids only say when the monitor ends.
#define PERFEV_SCOPE_SYSTEM 2
// The same, but only within a cgroup and those below it.
#define PERFEV_SCOPE_CGROUP 3

// perfev_opts.flags: the kernel enables the events when the target execs, even after a
// perfev_disable. For threads and processes.
#define PERFEV_ON_EXEC (1ull << 0)
// With PERFEV_SCOPE_THREAD: follow the threads and children that the targets start.
#define PERFEV_INHERIT (1ull << 1)
// With PERFEV_SCOPE_PROCESS: do not.
#define PERFEV_NO_INHERIT (1ull << 2)
// Settle for user mode, a software event or a lower rate rather than fail. The event's flags say so.
#define PERFEV_FALLBACK (1ull << 3)
// Go on without the events that cannot open, if at least one can. Their flags say so.
#define PERFEV_PARTIAL (1ull << 4)
// Read hardware counters without a system call, when the calling thread measures itself alone. Wherever
// that read would be wrong or is not allowed, the system call is made.
#define PERFEV_USER_READ (1ull << 5)
// Deliver ring by ring and at once, not in time order. A recording comes in file order.
#define PERFEV_UNORDERED (1ull << 6)
// A flight recorder: the kernel overwrites the oldest records, and a drain delivers what is left of
// those written since the last drain. It excludes a queue, a subscriber and AUX events.
// What was overwritten is not counted as lost.
#define PERFEV_OVERWRITE (1ull << 7)
// Wake the consumer for every record, which slows the target. Time order still holds a record back for up
// to 10 ms, so add PERFEV_UNORDERED for the least delay.
#define PERFEV_WAKE_EACH (1ull << 8)
// Record COMM, FORK and EXIT.
#define PERFEV_TASKS (1ull << 9)
// Record executable mappings, as MMAP2. The kernel then reports FORK and EXIT too.
#define PERFEV_MAPS (1ull << 10)
// Record the other mappings.
#define PERFEV_DATA_MAPS (1ull << 11)
// Record context switches. An ordinary user may have these at paranoid level 2.
#define PERFEV_SWITCHES (1ull << 12)
// Begin with records, at time 0, for the names and mappings that exist at the first enable, the kernel's
// own mapping included. Implies PERFEV_TASKS and PERFEV_MAPS. Under PERFEV_OVERWRITE, each snapshot does.
#define PERFEV_SYNTHESIZE (1ull << 13)
// Events fire, for a BPF program or a signal, and nothing is recorded.
#define PERFEV_NO_RING (1ull << 14)
// Reopen CPU-wide events when a CPU comes online; descriptors and ids then change. A library thread
// looks every latency_ms.
#define PERFEV_FOLLOW_CPUS (1ull << 15)

// perfev_close stops the events and leaves closing their descriptors to a library thread. The kernel
// takes some 50 ms over the last descriptor of each tracepoint.
#define PERFEV_DEFER_CLOSE (1ull << 16)
// Since 1.1. Open once for each thread, on any CPU, with a ring of its own: 32 KiB by default, more with user
// stacks. It excludes inheritance, cpus, PERFEV_OVERWRITE and AUX events.
#define PERFEV_RING_PER_THREAD (1ull << 17)
// Since 1.1. With PERFEV_FALLBACK: settle for user mode or a lower rate, but never for another event.
#define PERFEV_NO_SUBSTITUTE (1ull << 18)
// Since 1.1. An attr of your own keeps its rate, fields, clock, inherit and wake-up. It gains only what a shared
// ring needs: sample_id_all, PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_TIME and read_format. What cannot be kept fails
// the open.
#define PERFEV_KEEP_ATTR (1ull << 19)
// Since 1.1. Record the kernel code that comes and goes, such as BPF programs, as KSYMBOL; Linux 5.1 has them.
// With PERFEV_SYNTHESIZE and a CPU-wide scope, those that exist already come first.
#define PERFEV_KERNEL_SYMBOLS (1ull << 20)
// Since 1.1. Call chains have only their kernel part. Give it when the user part is unwound from the stack.
#define PERFEV_KERNEL_CHAINS (1ull << 21)
// Since 1.1. Deliver Arm SPE data undecoded, as any other trace: an AUXTRACE record right after its AUX record.
// Context switches are then recorded only if they are asked for.
#define PERFEV_RAW_TRACE (1ull << 22)
// Since 1.1. After the last record that a flush or a disable has released, deliver a PERFEV_RECORD_FINISHED_ROUND,
// so that a subscriber can tell that it has them all. Flushes that come close together may share one.
#define PERFEV_MARK_FLUSH (1ull << 23)
// Since 1.1. A subscriber or a drain that keeps up empties the rings itself, which takes less CPU time. The queue's
// thread does so only while the consumer is busy. It may then find a ring three quarters full, or have to wait for a
// consumer that was preempted while copying. This needs queue_bytes and ring_bytes, and excludes hold_ms. It has no
// effect after perfev_poll_fd, with an AUX area, or with an event that wakes its reader less often than for each
// quarter of the ring, as a precise one with a fixed period does.
#define PERFEV_QUEUE_ON_DEMAND (1ull << 24)
// Since 1.1. Hold records back for time order only while they take under a sixteenth of their ring, rather than
// copy them out of it. At high rates that takes less CPU time, and more records are late. A record still follows
// those that were written before its time, such as its own thread's, and the mapping that it lies in.
#define PERFEV_ORDER_IN_PLACE (1ull << 25)

// perfev_opts.clock: MONOTONIC, but PERF if an event is precise or has an AUX area. These are no
// clockid_t values.
#define PERFEV_CLOCK_DEFAULT 0
// The kernel's own, which no system call reads.
#define PERFEV_CLOCK_PERF 101
#define PERFEV_CLOCK_MONOTONIC 102
#define PERFEV_CLOCK_MONOTONIC_RAW 103
// Hardware PMUs refuse this clock and the next two.
#define PERFEV_CLOCK_REALTIME 104
#define PERFEV_CLOCK_BOOTTIME 105
#define PERFEV_CLOCK_TAI 106

// Events open on a target, or a recording being replayed.
typedef struct perfev_monitor perfev_monitor;

// Since 1.1. Stands in for perf_event_open, trial opens included, maybe on a library thread. It returns a new
// descriptor, which becomes the library's, or a negative errno value. A probe's attr points to its path, in
// this process. It must not call the monitor that it opens for.
typedef int (*perfev_open_fn)(void *ctx,
                              const struct perf_event_attr *attr,
                              int32_t pid,
                              int32_t cpu,
                              int leader_fd,
                              uint64_t flags);

// How to open. Zero means the default, everywhere, and NULL means all defaults.
typedef struct perfev_opts {
    uint32_t size;
    // PERFEV_SCOPE_*.
    uint32_t scope;
    // PERFEV_ON_EXEC and its like.
    uint64_t flags;
    // PERFEV_SAMPLE_* beyond ip, pid, tid, time, cpu and period, which every sample of a named event has.
    uint64_t sample;
    // One sample in this many occurrences, for events with no rate of their own.
    uint64_t period;
    // Or this many samples a second. A tracepoint, probe or breakpoint then samples every hit.
    uint64_t freq;
    // The kernel's PERF_SAMPLE_BRANCH_* mask; implies PERFEV_SAMPLE_BRANCH_STACK. Default: any branch.
    uint64_t branch;
    // The kernel's register mask; implies PERFEV_SAMPLE_REGS_USER. Default: the general registers.
    uint64_t regs_user;
    // The same for PERFEV_SAMPLE_REGS_INTR.
    uint64_t regs_intr;
    // If not 0, a library thread empties the rings into a queue of up to this many bytes of records, so
    // that a slow callback never holds up the kernel. Memory is taken as it is used, and stacks are trimmed
    // to their used part. As it fills, stacks are cut to 1 KiB, then samples dropped, and other records last.
    uint64_t queue_bytes;
    // The size of each CPU's ring, rounded up to a power of two; at most 1 GiB. The default is 512 KiB,
    // more with user stacks, and shrinks to fit the locked-memory limit; a size given here does not.
    uint32_t ring_bytes;
    // The same for each CPU's AUX area. Default: 512 KiB.
    uint32_t aux_bytes;
    // How much user stack to copy, up to 65528; implies PERFEV_SAMPLE_STACK_USER. Default: 8192.
    uint32_t stack_bytes;
    // The deepest call chain. Default: kernel.perf_event_max_stack.
    uint32_t max_frames;
    // The longest that a record waits before it can be drained. Default: 100.
    uint32_t latency_ms;
    // With a queue: a record is deliverable only once it is this old, or flushed. Keep draining, as a full
    // queue drops the newest.
    uint32_t hold_ms;
    // PERFEV_CLOCK_*: the clock of perfev_record.time.
    uint32_t clock;
    uint32_t n_pids;
    // Thread or process ids, by scope; 0 is the caller. The monitor ends when all have exited, zombies
    // included; their descendants are not awaited. The wait or drain that sees this disables the events.
    const int32_t *pids;
    // "0-3,8" or "all". For threads, giving it also makes rows by CPU possible. Names and mappings are
    // recorded on the other CPUs too. A replay delivers only the samples of these.
    const char *cpus;
    // For PERFEV_SCOPE_CGROUP: its folder, or its name below the cgroup mount.
    const char *cgroup;
    // For perfev_open; perfev_open_events uses the list's own.
    const perfev_host *host;
    // Since 1.1. Sent to the measured thread at each overflow, with si_fd. It needs PERFEV_RING_PER_THREAD, and
    // a handler of yours. One may still be pending after a disable or a close.
    int32_t signal;
    uint32_t reserved;
    // Since 1.1. If not NULL, every event is opened through this, until the close.
    perfev_open_fn open_fn;
    void *open_ctx;
} perfev_opts;

// Resolves an event string and opens its events, disabled. Close the monitor with perfev_close. Here,
// unlike in perfev_events_add, PERFEV_FALLBACK and PERFEV_PARTIAL also cover a name that is right but
// that this machine lacks.
// Errors: those of perfev_events_add and of perfev_open_events.
int perfev_open(const char *spec, const struct perfev_opts *opts, struct perfev_monitor **out);

// Opens a copy of a list, disabled. An error names the event, the CPU and the thread.
// Errors: PERFEV_REASON_PERMISSION, _NO_PMU, _ABSENT_EVENT, _TARGET, _GROUP, _RATE, _UNSUPPORTED,
// _OLD_KERNEL, _BUSY, _FD_LIMIT, _LOCK_LIMIT and _RING_SIZE.
int perfev_open_events(const perfev_events *events,
                       const struct perfev_opts *opts,
                       struct perfev_monitor **out);

// Starts every group. It does nothing for a recording, or once the targets have ended.
int perfev_enable(struct perfev_monitor *monitor);

// Stops every group, and flushes. Counts are kept, and go on at the next enable.
int perfev_disable(struct perfev_monitor *monitor);

// Waits until the targets have ended: 1 if they have, 0 at the timeout. With a subscriber, it waits until
// that has stopped instead, having delivered its last record. Counts stay readable afterwards.
// Errors: -EINTR after perfev_interrupt; -EDEADLK from the subscriber's own callback.
int perfev_wait(struct perfev_monitor *monitor, int timeout_ms);

// Makes one perfev_wait or drain whose timeout is not 0 return -EINTR: one that is under way, or else the
// next. It never stops the subscriber. It is safe in a signal handler, so it
// leaves the thread's perfev_error as it is.
int perfev_interrupt(struct perfev_monitor *monitor);

// The monitor's events as they were opened: with their final attrs, their ids, and the flags of any
// compromise. The list is the monitor's, and goes when that is closed. NULL on failure.
const perfev_events *perfev_get_events(struct perfev_monitor *monitor);

// Makes a tracepoint or a probe count and sample only the hits that pass a filter in the kernel's syntax,
// as in "prev_pid == 42". An event takes one filter, once.
// Errors: PERFEV_REASON_SYNTAX; _STATE for a second filter; _UNSUPPORTED for another kind of event.
int perfev_set_filter(struct perfev_monitor *monitor, uint32_t event, const char *filter);

// Runs a BPF program whenever an event fires, on every thread and CPU, until the monitor is closed. A CPU
// that refuses fails the call. A program that returns 0 drops the sample. On a tracepoint, the kernel runs
// it once for every hit on the machine, and 0 hides that hit from all users of perf events. Each descriptor
// of a probe is a probe of its own, so there it may run once for each.
int perfev_attach_bpf(struct perfev_monitor *monitor, uint32_t event, int prog_fd);

// Closes a monitor. It may race with any other call on it. It wakes a blocked call, which gives -EBADF,
// and waits for a running callback, so the callback's context can be freed when it returns; from that
// callback itself, it returns at once. The descriptors and rings go when the last call has left.
int perfev_close(struct perfev_monitor *monitor);

// ==== Counting ======================================================================================
//
// A read gives one row for each event, or for each event and CPU, thread or part. Rows are ordered by
// event, then CPU, thread and part, and are fixed at open: a thread born later counts under its creator.

// For perfev_read: one row for each event.
#define PERFEV_TOTAL 0
// CPUs apart. A thread that only counts has cpu -1, unless perfev_opts.cpus was given.
#define PERFEV_BY_CPU 1
// Threads apart.
#define PERFEV_BY_THREAD 2
// Core types and uncore boxes apart.
#define PERFEV_BY_PART 4
// Start the next interval at this read, with nothing lost in between. The bits combine.
#define PERFEV_AND_RESET 8

// perfev_count.status: PERFEV_PARTIAL went on without this event. There is no value.
#define PERFEV_COUNT_NOT_OPENED 0
// It counted all the time that it was enabled.
#define PERFEV_COUNT_EXACT 1
// It shared its counter with other events, and the value is an estimate.
#define PERFEV_COUNT_SCALED 2
// There is no value: it was never enabled, never got a counter, or is pinned and lost its place.
#define PERFEV_COUNT_NEVER_RAN 3
// The value is a lower bound: one of the row's CPUs went offline, or a pinned part lost its place.
#define PERFEV_COUNT_INCOMPLETE 4

// A row of counts since the last reset. Its size is fixed, so that plain arrays work.
typedef struct perfev_count {
    // The best estimate. Multiply it by the event's scale for its unit.
    uint64_t value;
    // What was really counted.
    uint64_t raw;
    // How long it should have counted. For one thread on one CPU, that is the thread's time there.
    uint64_t enabled_ns;
    // How long it did.
    uint64_t running_ns;
    // Records of this event that found the ring full, where the kernel tells.
    uint64_t lost;
    uint32_t event;
    // PERFEV_COUNT_*.
    uint32_t status;
    // -1 where summed, as are tid and part.
    int32_t cpu;
    int32_t tid;
    int32_t part;
    uint32_t reserved;
} perfev_count;

// Reads the counts, with one system call for each group, thread and CPU; a group that
// samples and is inherited takes one for each member. It writes up to cap rows, and
// returns how many there are, so a cap of 0 asks for that number. PERFEV_AND_RESET takes effect only if
// all rows fit. Only the first read of each kind allocates, and the first after a change of targets.
int perfev_read(perfev_monitor *monitor, uint32_t by, struct perfev_count *out, size_t cap);

// Starts every count and time from 0 again, whether the monitor is enabled or not. The counts that samples
// carry, and perfev_stats, go on.
int perfev_reset(perfev_monitor *monitor);

// ==== Metrics =======================================================================================
//
// A metric is a formula over events, in perf's expression language (docs/metrics.md). It belongs to a list of
// events, and goes with it into a monitor:
//
//     perfev_events_add_metrics(events, "ipc,faults_per_ms=page-faults*1e6/task-clock", 0);
//     perfev_open_events(events, NULL, &m);
//     ...
//     n = perfev_read(m, PERFEV_TOTAL, counts, 16);
//     perfev_events_evaluate(perfev_get_events(m), 0, counts, n, NULL, &value);

// For perfev_events_add_metrics: also add the events that the metrics' thresholds need.
#define PERFEV_METRICS_THRESHOLDS (1u << 0)
// The events will count on every thread of each core, which lets some formulas do better.
#define PERFEV_METRICS_CORE_WIDE (1u << 1)
// Put no events in groups.
#define PERFEV_METRICS_NO_GROUPS (1u << 2)

// perfev_value.flags: the metric's threshold marks this value as worth a look.
#define PERFEV_VALUE_PAST_THRESHOLD (1u << 0)
// It does not. With neither flag, there is no threshold, or it could not be judged.
#define PERFEV_VALUE_WITHIN_THRESHOLD (1u << 1)

// Since 1.1. A metric. None of its strings is NULL.
typedef struct perfev_metric {
    uint32_t size;
    uint32_t n_events;
    const char *name;
    // Such as "%" or "GHz"; may be empty.
    const char *unit;
    const char *description;
    // The metric groups that it is in, with semicolons between them.
    const char *groups;
    const char *expression;
    // On a CPU with several core types, those that it is for, as in "cpu_core". Empty if it is for all.
    const char *pmu;
    // The indices of its events.
    const uint32_t *events;
    // Why this machine cannot have it, for a member of a metric group or a discovered metric. Otherwise NULL.
    const perfev_error *error;
} perfev_metric;

// Since 1.1. What a formula's duration_time, user_time and system_time stand for.
typedef struct perfev_times {
    uint32_t size;
    uint32_t reserved;
    // The wall-clock time that the counts cover. With 0, a metric that needs it has no value.
    uint64_t elapsed_ns;
    // Likewise if both of these are 0.
    uint64_t user_ns;
    uint64_t system_ns;
} perfev_times;

// Since 1.1. A metric's value.
typedef struct perfev_value {
    uint32_t size;
    // PERFEV_COUNT_*: the worst among its events. PERFEV_COUNT_INCOMPLETE may err in either direction here.
    // It is _NOT_OPENED if another event stands in for one of them, and _NEVER_RAN if a time that it needs is 0.
    uint32_t status;
    // In the metric's unit. NaN if the status says that there is no value, and after a division by zero.
    double value;
    // The PERFEV_EVENT_COMPROMISES of its events, together.
    uint64_t compromises;
    // PERFEV_VALUE_*.
    uint32_t flags;
    uint32_t reserved;
} perfev_value;

// Since 1.1. Appends metrics, and the events that they need, and returns the index of the first new metric. spec is a
// list with commas of metrics' names and metric groups, in any letter case, and of [NAME=]EXPRESSION. flags are
// PERFEV_METRICS_*. A name gives one metric for each core type that defines it. On failure nothing is added.
// Errors: those of perfev_events_add; PERFEV_REASON_HOST_FILE also for a cycle of metrics.
int perfev_events_add_metrics(perfev_events *events,
                              const char *spec,
                              uint32_t flags);

// Since 1.1. As perfev_events_discover, for the metrics whose names or groups match. They get no events and no value.
int perfev_events_discover_metrics(perfev_events *events,
                                   const char *glob);

// Since 1.1. How many metrics the list has.
int perfev_events_count_metrics(const perfev_events *events);

// Since 1.1. A metric, valid until the list is closed; NULL on failure.
const struct perfev_metric *perfev_events_get_metric(const perfev_events *events, size_t index);

// Since 1.1. Fills in out, whose size the caller has set, with a metric's value for n rows of counts. The rows are
// summed by event, so pass one CPU's or one thread's for its own value. Give the list of the monitor that they come
// from, which knows what the open gave up. times may be NULL.
int perfev_events_evaluate(const perfev_events *events,
                           size_t metric,
                           const perfev_count *counts,
                           size_t n,
                           const struct perfev_times *times,
                           struct perfev_value *out);

// ==== Records =======================================================================================
//
// PERFEV_SAMPLE_*, PERFEV_RECORD_* and PERFEV_MISC_* have the kernel's values. A type or a bit that the
// library does not know passes through: such a record has its bytes, and such a sample its leading fields.

#define PERFEV_SAMPLE_IP (1ull << 0)
#define PERFEV_SAMPLE_TID (1ull << 1)
#define PERFEV_SAMPLE_TIME (1ull << 2)
#define PERFEV_SAMPLE_ADDR (1ull << 3)
#define PERFEV_SAMPLE_READ (1ull << 4)
#define PERFEV_SAMPLE_CALLCHAIN (1ull << 5)
#define PERFEV_SAMPLE_ID (1ull << 6)
#define PERFEV_SAMPLE_CPU (1ull << 7)
#define PERFEV_SAMPLE_PERIOD (1ull << 8)
#define PERFEV_SAMPLE_STREAM_ID (1ull << 9)
#define PERFEV_SAMPLE_RAW (1ull << 10)
#define PERFEV_SAMPLE_BRANCH_STACK (1ull << 11)
#define PERFEV_SAMPLE_REGS_USER (1ull << 12)
#define PERFEV_SAMPLE_STACK_USER (1ull << 13)
#define PERFEV_SAMPLE_WEIGHT (1ull << 14)
#define PERFEV_SAMPLE_DATA_SRC (1ull << 15)
#define PERFEV_SAMPLE_IDENTIFIER (1ull << 16)
#define PERFEV_SAMPLE_TRANSACTION (1ull << 17)
#define PERFEV_SAMPLE_REGS_INTR (1ull << 18)
#define PERFEV_SAMPLE_PHYS_ADDR (1ull << 19)
#define PERFEV_SAMPLE_AUX (1ull << 20)
#define PERFEV_SAMPLE_CGROUP (1ull << 21)
#define PERFEV_SAMPLE_DATA_PAGE_SIZE (1ull << 22)
#define PERFEV_SAMPLE_CODE_PAGE_SIZE (1ull << 23)
#define PERFEV_SAMPLE_WEIGHT_STRUCT (1ull << 24)
// Since 1.1. OpenHarmony's HongMeng kernel only: a count and that many pids, in 64 bits each, between the user
// registers and the user stack. They are in the record's bytes, and the fields after them are decoded as usual.
#define PERFEV_SAMPLE_SERVER_PIDS (1ull << 31)
// The body is a perfev_mmap.
#define PERFEV_RECORD_MMAP 1
// Records were lost; the body is a perfev_lost.
#define PERFEV_RECORD_LOST 2
// The body is a perfev_comm.
#define PERFEV_RECORD_COMM 3
// The body is a perfev_task.
#define PERFEV_RECORD_EXIT 4
// The kernel paused an event that sampled too fast; the body is a perfev_throttle.
#define PERFEV_RECORD_THROTTLE 5
// The body is a perfev_throttle.
#define PERFEV_RECORD_UNTHROTTLE 6
// The body is a perfev_task.
#define PERFEV_RECORD_FORK 7
// The values are in counts.
#define PERFEV_RECORD_READ 8
#define PERFEV_RECORD_SAMPLE 9
// The body is a perfev_mmap.
#define PERFEV_RECORD_MMAP2 10
// Data arrived in the AUX area; the body is a perfev_aux. An AUXTRACE record follows.
#define PERFEV_RECORD_AUX 11
// pid and tid name the traced thread.
#define PERFEV_RECORD_ITRACE_START 12
// The hardware dropped samples; the body is a perfev_lost.
#define PERFEV_RECORD_LOST_SAMPLES 13
// The body is a perfev_switch.
#define PERFEV_RECORD_SWITCH 14
// The body is a perfev_switch.
#define PERFEV_RECORD_SWITCH_CPU_WIDE 15
// The body is a perfev_namespaces.
#define PERFEV_RECORD_NAMESPACES 16
// The body is a perfev_ksymbol.
#define PERFEV_RECORD_KSYMBOL 17
// The body is a perfev_bpf_event.
#define PERFEV_RECORD_BPF_EVENT 18
// The body is a perfev_cgroup.
#define PERFEV_RECORD_CGROUP 19
// The body is a perfev_text_poke.
#define PERFEV_RECORD_TEXT_POKE 20
// The body is a perfev_aux, with only hw_id.
#define PERFEV_RECORD_AUX_OUTPUT_HW_ID 21
// The user part of an earlier call chain, in callchain; addr holds the cookie that ended that one.
#define PERFEV_RECORD_CALLCHAIN_DEFERRED 22
// In spans, one pass over all rings ends here. Otherwise it only comes with PERFEV_MARK_FLUSH.
#define PERFEV_RECORD_FINISHED_ROUND 68
// Trace data, in aux; the body is a perfev_aux. In spans, the data follows the record, uncounted by its
// header, and its length is the uint64_t after that header.
#define PERFEV_RECORD_AUXTRACE 71

// perfev_record.misc: the bits that say where ip lies.
#define PERFEV_MISC_MODE_MASK 7
#define PERFEV_MISC_KERNEL 1
#define PERFEV_MISC_USER 2
#define PERFEV_MISC_HYPERVISOR 3
#define PERFEV_MISC_GUEST_KERNEL 4
#define PERFEV_MISC_GUEST_USER 5
// A call-chain entry from this value up is no address, but says whose addresses follow.
#define PERFEV_CONTEXT_MIN 18446744073709547521ull
#define PERFEV_CONTEXT_KERNEL 18446744073709551488ull
#define PERFEV_CONTEXT_USER 18446744073709551104ull

// perfev_record.event, for a record that belongs to no event.
#define PERFEV_NO_EVENT 4294967295u

// A taken branch. Its size is fixed, and its flags are the kernel's.
typedef struct perfev_branch {
    uint64_t from;
    uint64_t to;
    uint64_t flags;
} perfev_branch;

// A decoded record. It and all that it points to are valid until the callback returns.
typedef struct perfev_record {
    uint32_t size;
    // PERFEV_RECORD_*.
    uint32_t type;
    // The kernel's PERF_RECORD_MISC_* bits.
    uint32_t misc;
    // The index of the event that wrote it, or PERFEV_NO_EVENT.
    uint32_t event;
    // PERFEV_SAMPLE_*: which members hold a value. The others are 0.
    uint64_t fields;
    // In nanoseconds. A record without a time of its own has that of the record before it.
    uint64_t time;
    uint64_t id;
    uint64_t stream_id;
    uint64_t ip;
    uint64_t addr;
    // How many occurrences the sample stands for. A fixed period is filled in.
    uint64_t period;
    // See perfev_mem_decode.
    uint64_t data_src;
    uint64_t phys_addr;
    uint64_t cgroup;
    uint64_t transaction;
    // For a memory access, its latency in cycles.
    uint64_t weight;
    uint64_t data_page_size;
    uint64_t code_page_size;
    uint64_t branch_hw_index;
    int32_t pid;
    int32_t tid;
    int32_t cpu;
    // Which of the event's parts wrote it.
    uint32_t part;
    // The further latencies of PERFEV_SAMPLE_WEIGHT_STRUCT.
    uint32_t weight2;
    uint32_t weight3;
    // 1 for a 32-bit thread, 2 for a 64-bit one, and 0 if there are no registers.
    uint32_t regs_abi;
    uint32_t regs_intr_abi;
    // The length of bytes.
    uint32_t n_bytes;
    // How much of its end is the trailer that sample_id_all adds to every record but a sample.
    uint32_t n_trailer;
    uint32_t n_callchain;
    uint32_t n_branches;
    uint32_t n_counts;
    uint32_t n_regs;
    uint32_t n_regs_intr;
    // The bytes of stack that are in use.
    uint32_t n_stack;
    // The bytes of raw, with the kernel's padding.
    uint32_t n_raw;
    // The bytes of aux.
    uint32_t n_aux;
    // Innermost first, with the context markers (PERFEV_CONTEXT_*).
    const uint64_t *callchain;
    // The user registers, in the order of their mask's bits.
    const uint64_t *regs;
    const uint64_t *regs_intr;
    const struct perfev_branch *branches;
    // One word for each branch, or NULL.
    const uint64_t *branch_counters;
    // The counts that the sample carries: totals since the open, of this thread on this CPU, unscaled.
    // Those of a hardware group that has not run for all of its enabled time are PERFEV_COUNT_INCOMPLETE.
    const perfev_count *counts;
    // The user stack, from the stack pointer up.
    const void *stack;
    // A tracepoint's payload. It is aligned to 4 bytes only, so copy wider fields out.
    const void *raw;
    const void *aux;
    // The whole record as the kernel lays it out: contiguous, 8-byte aligned, and with its stack trimmed
    // if there is a queue. NULL for a sample that was decoded from Arm SPE packets.
    const void *bytes;
    // By type, one of the structs below; NULL for the other types.
    const void *body;
    const void *reserved;
} perfev_record;

// A mapping. For a plain MMAP record, the members after pgoff are 0, but for prot and the path.
typedef struct perfev_mmap {
    uint32_t size;
    // PROT_READ and its like.
    uint32_t prot;
    // -1 for the kernel and its modules.
    int32_t pid;
    int32_t tid;
    uint64_t addr;
    uint64_t len;
    // The offset in the file, in bytes.
    uint64_t pgoff;
    uint64_t inode;
    uint64_t inode_generation;
    uint32_t major;
    uint32_t minor;
    // MAP_SHARED and its like.
    uint32_t flags;
    // If not 0, the record has a build id instead of a device and an inode.
    uint32_t n_build_id;
    const uint8_t *build_id;
    // Chosen by the measured program: any bytes but NUL.
    const char *path;
} perfev_mmap;

// A thread's new name.
typedef struct perfev_comm {
    uint32_t size;
    // 1 if an exec caused it.
    uint32_t exec;
    int32_t pid;
    int32_t tid;
    // Chosen by the measured program: any bytes but NUL.
    const char *name;
} perfev_comm;

// A thread's birth or end.
typedef struct perfev_task {
    uint32_t size;
    uint32_t reserved;
    int32_t pid;
    int32_t tid;
    // The parent process and thread.
    int32_t ppid;
    int32_t ptid;
} perfev_task;

// A loss. perfev_stats has the totals by cause.
typedef struct perfev_lost {
    uint32_t size;
    uint32_t reserved;
    // How many records, of any type and any event that shares the ring.
    uint64_t lost;
} perfev_lost;

// The event that was paused or resumed.
typedef struct perfev_throttle {
    uint32_t size;
    uint32_t reserved;
    uint64_t id;
    uint64_t stream_id;
} perfev_throttle;

// A context switch of the record's pid and tid.
typedef struct perfev_switch {
    uint32_t size;
    // 1 if the thread leaves the CPU, 0 if it arrives.
    uint32_t out;
    // 1 if it leaves although it could run on.
    uint32_t preempted;
    uint32_t reserved;
    // The thread that comes next or came before; -1 unless the scope is CPU-wide.
    int32_t other_pid;
    int32_t other_tid;
} perfev_switch;

// A stretch of the AUX area.
typedef struct perfev_aux {
    uint32_t size;
    uint32_t reserved;
    // Its place in the stream of trace data.
    uint64_t offset;
    uint64_t len;
    // The kernel's PERF_AUX_FLAG_* bits.
    uint64_t flags;
    uint64_t hw_id;
} perfev_aux;

// A thread's namespaces.
typedef struct perfev_namespaces {
    uint32_t size;
    uint32_t n_links;
    int32_t pid;
    int32_t tid;
    // A device and an inode for each namespace, so 2 * n_links words.
    const uint64_t *links;
} perfev_namespaces;

// A kernel symbol that came or went, such as a BPF program.
typedef struct perfev_ksymbol {
    uint32_t size;
    uint32_t len;
    uint64_t addr;
    // The kernel's PERF_RECORD_KSYMBOL_TYPE_* and PERF_RECORD_KSYMBOL_FLAGS_*.
    uint32_t kind;
    uint32_t flags;
    const char *name;
    const void *reserved;
} perfev_ksymbol;

// A BPF program that was loaded (kind 1) or unloaded (kind 2).
typedef struct perfev_bpf_event {
    uint32_t size;
    uint32_t kind;
    uint32_t flags;
    uint32_t id;
    uint8_t tag[8];
} perfev_bpf_event;

// A new cgroup, with the id that samples carry.
typedef struct perfev_cgroup {
    uint32_t size;
    uint32_t n_path;
    uint64_t id;
    const char *path;
    const void *reserved;
} perfev_cgroup;

// A change to the kernel's code.
typedef struct perfev_text_poke {
    uint32_t size;
    uint32_t reserved;
    uint64_t addr;
    uint32_t n_old;
    uint32_t n_new;
    const uint8_t *old_bytes;
    const uint8_t *new_bytes;
} perfev_text_poke;

// ==== Sampling ======================================================================================
//
// Records come in time order unless PERFEV_UNORDERED is given, and each is deliverable within
// latency_ms. One that reaches its ring after newer ones were delivered is still delivered, and is
// counted as late. A monitor has one consumer at a time: a drain, or the subscriber.
//
// Loss adds up: delivered + lost = produced, over all of the kernel's record types together. Each lost
// record is in a LOST record of the stream, and in a total of perfev_stats. The last loss, for which the kernel
// writes no record, is reported by the drain that follows a disable, a flush or the targets' end.

// perfev_stats.flags: the kernel cannot tell a loss that no later record follows, so lost_kernel may be
// too low. It lacks PERF_FORMAT_LOST, a raw attr's read_format does, or an inherited group has the modifier S.
#define PERFEV_STATS_FINAL_LOSS_UNKNOWN (1u << 0)
// The default ring size was halved, once or more, to fit the locked-memory limit.
#define PERFEV_STATS_RING_SHRUNK (1u << 1)

// Takes one record. A non-zero result stops the delivery after this record.
typedef int (*perfev_record_fn)(void *ctx, const perfev_record *record);

// Takes whole records, undecoded and 8-byte aligned, that are valid until it returns. A non-zero result
// stops the delivery after this span.
typedef int (*perfev_span_fn)(void *ctx, const void *bytes, size_t len);

// Totals since the open. A drain that is under way may not have added its share yet.
typedef struct perfev_stats {
    uint32_t size;
    // PERFEV_STATS_*.
    uint32_t flags;
    // Samples delivered.
    uint64_t samples;
    // Records delivered, of every type but FINISHED_ROUND.
    uint64_t records;
    // Records that found a ring full.
    uint64_t lost_kernel;
    // Samples that found the queue full.
    uint64_t lost_queue;
    // Other records that did.
    uint64_t lost_queue_other;
    // Samples that the hardware dropped.
    uint64_t lost_hardware;
    // Trace data that was dropped, where its length is known.
    uint64_t lost_aux_bytes;
    // Samples whose stack was cut to make room in the queue.
    uint64_t stacks_cut;
    // Times that the kernel paused an event for sampling too fast. That is not loss: nothing was produced.
    uint64_t throttles;
    // Records delivered out of time order.
    uint64_t late;
    // Times that a CPU in scope went unwatched: it went offline, or came online after the open.
    uint64_t cpu_gaps;
    // The descriptors of the events. The monitor has a few more of its own.
    uint64_t n_fds;
    uint64_t n_rings;
    // The size of each ring.
    uint64_t ring_bytes;
    // Times that a full AUX area stopped the trace, with a loss of unknown length.
    uint64_t aux_gaps;
    // Since 1.1. The control page's conversion between the CPU's timestamp counter and PERFEV_CLOCK_PERF, as
    // of the open: time = time_zero + (cycles * time_mult >> time_shift). time_mult is 0 if there is none.
    uint64_t time_zero;
    // If time_mask is not 0, the counter is short: first, cycles = time_cycles + ((cycles - time_cycles) & time_mask).
    uint64_t time_cycles;
    uint64_t time_mask;
    uint32_t time_mult;
    uint32_t time_shift;
} perfev_stats;

// Waits for records, and calls back for each on this thread. It takes only what was there on waking, so a
// busy target cannot keep it from returning. Returns how many it delivered, or 0 at the timeout; a disabled
// monitor waits too. After a disable or a flush, drain with a timeout of 0 until that gives 0, and everything
// earlier is delivered. Once running, it allocates only for a new target, or under PERFEV_OVERWRITE.
// Errors: -ENODATA at the end of the stream; -ECANCELED if the callback stopped it, and the rest stays (this
// replaces the thread's perfev_error, so a callback that fails shows or keeps its own first);
// -EINTR after perfev_interrupt; -EBUSY if there is another consumer; -EDEADLK from its own callback;
// PERFEV_REASON_FORMAT for a malformed record, which is skipped unless its very size is wrong; PERFEV_REASON_TRUNCATED, in place of
// -ENODATA, for a recording that is cut off.
int perfev_drain(perfev_monitor *monitor,
                 int timeout_ms,
                 perfev_record_fn callback,
                 void *ctx);

// As perfev_drain, but in spans of whole records that are neither decoded nor sorted. Joined, the spans
// are the data section of a perf.data file, with its AUXTRACE and FINISHED_ROUND records. Returns the
// number of records.
int perfev_drain_raw(perfev_monitor *monitor, int timeout_ms, perfev_span_fn callback, void *ctx);

// Makes all that is recorded so far deliverable now, the last loss included. It does not deliver.
int perfev_flush(perfev_monitor *monitor);

// Starts a library thread that drains into the callback. It stops at a non-zero result, at the end of the
// stream or at an error, and remains the monitor's consumer until perfev_unsubscribe.
// Errors: -EBUSY if there is another consumer; -EDEADLK from the monitor's own callback.
int perfev_subscribe(perfev_monitor *monitor, perfev_record_fn callback, void *ctx);

// Stops the subscriber, if there is one, and waits for its running callback. Undelivered records stay for
// the next consumer, so to get them all: disable, unsubscribe, and drain with a timeout of 0 until that
// gives 0. Returns the error that had stopped the subscriber, if one had; a non-zero result is none.
// Errors: -EDEADLK from the monitor's own callback.
int perfev_unsubscribe(perfev_monitor *monitor);

// A descriptor for the caller's own poll or epoll, which stays the monitor's. It is readable when a drain
// is due, at least every latency_ms while enabled, and for good once the stream has ended. Answer it with
// a drain whose timeout is 0, which may find nothing.
int perfev_poll_fd(perfev_monitor *monitor);

// Fills in out, whose size the caller has set. It serves counting monitors and recordings too.
int perfev_get_stats(perfev_monitor *monitor, struct perfev_stats *out);

// ==== Descriptors, targets and signal handlers (since 1.1) ==========================================
//
// These serve tools that keep part of their event layer: docs/replacing-an-event-layer.md has a table for
// each kind.

// perfev_descriptor.flags: a ring is mapped from it.
#define PERFEV_DESCRIPTOR_RING (1u << 0)

// For perfev_control: start or stop the group that the event leads. perfev_enable and perfev_disable
// override it.
#define PERFEV_CONTROL_ENABLE 1
#define PERFEV_CONTROL_DISABLE 2
// Set the period, or the frequency of an event that has one. Stop the event first for an exact first period.
#define PERFEV_CONTROL_RATE 3
// Start the group for value more overflows of each of its leader's descriptors, added to any that are left;
// then the kernel stops it.
#define PERFEV_CONTROL_SHOTS 4

// A descriptor of an event. Its size is fixed, so that plain arrays work.
typedef struct perfev_descriptor {
    // The kernel's id for the event, which its records carry.
    uint64_t id;
    int32_t fd;
    // The leader of its group in the kernel; a leader has its own fd here.
    int32_t leader_fd;
    // -1 for any.
    int32_t cpu;
    // -1 for any.
    int32_t tid;
    // The index of its event, and of the part within that.
    uint32_t event;
    uint32_t part;
    // PERFEV_DESCRIPTOR_*.
    uint32_t flags;
    uint32_t reserved;
} perfev_descriptor;

// Writes up to cap descriptors, in the order of rows, and returns how many there are. They stay the monitor's:
// read, link, duplicate or pass them on, but do not close or reset them. Ask again once targets or CPUs change.
// Those of an auxiliary part, such as a dummy that records names and mappings, are among them.
int perfev_get_descriptors(perfev_monitor *monitor, struct perfev_descriptor *out, size_t cap);

// Makes a monitor of duplicates of open descriptors, whose attrs the list gives exactly; id is not read. It maps
// those with PERFEV_DESCRIPTOR_RING, at ring_bytes. Neither this nor its close starts or stops an event. Of all
// who map a ring, only one may drain it at a time. Without pids, it ends when the descriptors' threads have
// exited, unless the events are inherited.
// Errors: PERFEV_REASON_ARGUMENT, also for a read_format that a read contradicts; _LOCK_LIMIT; _LIMIT.
int perfev_adopt(const perfev_events *events,
                 const struct perfev_descriptor *descriptors,
                 size_t n,
                 const perfev_opts *opts,
                 perfev_monitor **out);

// Opens the events on one more thread, with the filters, programs, rates and state that all the others were
// given; 0 is the caller. Not with inheritance, which might count it twice. In a CPU-wide monitor, tid is the
// number of a CPU instead. Each descriptor's id stays in the events' list for good.
// Errors: -EEXIST, -ESRCH, and those of perfev_open_events; PERFEV_REASON_STATE if the monitor has ended, or
// has adopted its descriptors.
int perfev_add_target(perfev_monitor *monitor, int32_t tid);

// Closes the descriptors of a thread, even one that has exited, or in a CPU-wide monitor those of a CPU. Its
// records are still delivered, and its counts stay in the totals; by thread, all that were removed share the row
// of tid -1. A monitor whose last target is removed does not end.
// Errors: -ESRCH if it is no target.
int perfev_remove_target(perfev_monitor *monitor,
                         int32_t tid);

// Does PERFEV_CONTROL_* to an event, or for PERFEV_NO_EVENT to all that it concerns, on a thread: 0 is the
// caller, and -1 all, those added later included. A CPU-wide monitor takes only -1. It is safe in a signal
// handler, so it leaves errno and the thread's perfev_error as they are.
// Errors: -ESRCH if the thread is no target. -EINVAL for a member of a group, unless it is RATE; for RATE or
// SHOTS on an event that is inherited or does not sample; and for a value that the event cannot have.
// -EOPNOTSUPP for a period that the samples do not carry, if there is a writer, or the clock is the kernel's
// own. Such a sample has the period 0 if 64 later changes were made on its thread before it was delivered.
// -EOPNOTSUPP also for SHOTS on cpu-clock or task-clock under Linux 6.16 and 6.17, which that can hang: use ENABLE.
int perfev_control(perfev_monitor *monitor,
                   uint32_t event,
                   int32_t tid,
                   uint32_t what,
                   uint64_t value);

// Moves the oldest record of the caller's own ring into buffer, which is 8-byte aligned, and decodes it into out,
// whose size the caller has set: 1, or 0 for none. All that out points to is in buffer, so beside the record that
// needs room for its body and its counts. It is safe in a signal handler, so it leaves errno and the thread's
// perfev_error as they are. What a drain has taken in is the drain's.
// Errors: -ENOBUFS if it does not fit, or -EBUSY if the ring is being read; then it stays. -ESRCH if the caller is
// no target; -EINVAL if it has no ring of its own.
int perfev_take(perfev_monitor *monitor,
                perfev_record *out,
                void *buffer,
                size_t len);

// ==== Commands ======================================================================================
//
// A perfev_command is a child process that is held before exec, so that it can be measured from its
// first instruction: spawn it, open a monitor on its pid with PERFEV_SCOPE_PROCESS and PERFEV_ON_EXEC, and
// start it. Drain or wait on the monitor, which perfev_interrupt can end, and then wait for the command.
// Until it starts, the child keeps open whatever descriptors the caller had, those of monitors among them.

// A child process.
typedef struct perfev_command perfev_command;

// How to spawn. NULL means all defaults.
typedef struct perfev_command_opts {
    uint32_t size;
    // A signal for the child when the thread that spawned it exits. Default: none.
    int32_t death_signal;
    // "NAME=value" strings, ending with NULL. Default: the caller's environment.
    const char *const *env;
    // The working folder. Default: the caller's.
    const char *dir;
    // Three descriptors for its standard input, output and error; -1 leaves one as the caller's.
    const int32_t *stdio;
} perfev_command_opts;

// Forks a child that waits to run argv, which ends with NULL. argv[0] is looked up in the child's PATH.
// The child starts with no signal blocked or handled. Close it with perfev_command_close.
int perfev_command_spawn(const char *const *argv,
                         const struct perfev_command_opts *opts,
                         struct perfev_command **out);

// The child's process id.
int perfev_command_pid(const struct perfev_command *command);

// Lets the child exec, and returns once it has.
// Errors: PERFEV_REASON_EXEC with exec's own errno, after which the child exits with 127; -EALREADY.
int perfev_command_start(struct perfev_command *command);

// Sends the child a signal. Once it has been waited for, this gives -ESRCH, and hits no other process.
int perfev_command_signal(struct perfev_command *command, int signal);

// Waits until the child has ended: 1 if it has, 0 at the timeout. If status is not NULL, it then gets
// waitpid's status, at this and every later call. No other child is ever reaped. A child that is still held
// does not end, and nothing interrupts this wait.
int perfev_command_wait(struct perfev_command *command, int timeout_ms, int *status);

// Frees the handle. A child that is still held ends without running, one that is running is killed, and
// either is reaped.
int perfev_command_close(struct perfev_command *command);

// ==== Recordings ====================================================================================
//
// perf.data files and pipes, in the format that perf, hiperf and simpleperf share. A recording is read
// through a perfev_monitor, so live and offline consumers are the same code. To record, pass the spans
// of perfev_drain_raw to perfev_writer_add.

// For perfev_writer_open: write perf's pipe format even to a file. What cannot seek always gets it.
#define PERFEV_WRITER_PIPE (1ull << 0)
// Do not read the mapped files for their build ids.
#define PERFEV_WRITER_NO_BUILD_IDS (1ull << 1)
// Since 1.1. Compress the records with zstd, as `perf record -z` does. Not with trace data.
#define PERFEV_WRITER_COMPRESS (1ull << 2)
// Since 1.1. Keep the records of names and mappings, so that perfev_writer_rotate can be called.
#define PERFEV_WRITER_ROTATE (1ull << 3)
// Since 1.1. Unwind each sample's registers and stack, and store the call chain in their place. The samples
// need PERFEV_SAMPLE_CALLCHAIN. With this or the next flag, records are written in time order, two rounds late.
#define PERFEV_WRITER_UNWIND (1ull << 4)
// Since 1.1. Give each sample of "context-switches/period=1/" the nanoseconds until its thread runs again, as its
// period. The monitor needs PERFEV_SWITCHES and PERFEV_SAMPLE_PERIOD.
#define PERFEV_WRITER_OFF_CPU (1ull << 5)
// Header features, by perf's numbers. These four are a uint32_t length and a padded string.
#define PERFEV_FEATURE_HOSTNAME 3
#define PERFEV_FEATURE_OSRELEASE 4
#define PERFEV_FEATURE_ARCH 6
#define PERFEV_FEATURE_CPUDESC 8
// A uint32_t count, and that many such strings.
#define PERFEV_FEATURE_CMDLINE 11

// A recording being written.
typedef struct perfev_writer perfev_writer;

// Opens a recording for replay: a file, from its start, or a pipe, for whose first records this call waits.
// Of the options, only PERFEV_UNORDERED and cpus apply. There is nothing to enable; drain until -ENODATA.
// A file has no place for an event's compromises or for the cause of a loss, so all loss counts as the kernel's.
// Memory does not grow with the recording, unless it has no FINISHED_ROUND records or has an SPE trace.
// Errors: PERFEV_REASON_FORMAT, also for a big-endian file or a perf.data directory; _TRUNCATED; _LIMIT; _IO;
// _UNSUPPORTED in a build without files.
int perfev_open_file(int fd,
                     const perfev_opts *opts,
                     perfev_monitor **out);

// The bytes of one of a recording's header features, valid until the monitor is closed. A pipe's may only
// arrive with its later records.
// Errors: -ENOENT if the recording has no such feature.
int perfev_get_feature(perfev_monitor *monitor, uint32_t id, const void **data, size_t *len);

// Starts a recording of a monitor's events, live or replayed; the monitor may be closed before the writer.
// A file gets the file format, and what cannot seek the pipe format. flags are PERFEV_WRITER_*. Close it
// with perfev_writer_close.
// Errors: PERFEV_REASON_ARGUMENT for a file that is not empty, unless PERFEV_WRITER_PIPE is given;
// _STATE after PERFEV_CONTROL_RATE has changed a period that the samples do not carry.
int perfev_writer_open(int fd, perfev_monitor *source, uint64_t flags, struct perfev_writer **out);

// Appends whole records: a span, or a perfev_record's bytes and n_bytes. They are buffered until a round
// ends, or 256 KiB. After a failed write, such as to a full disk, every call gives that error again, and
// the records that were written before stay readable.
// Errors: PERFEV_REASON_FORMAT if the bytes are not whole records, and nothing is added; _IO.
int perfev_writer_add(struct perfev_writer *writer, const void *bytes, size_t len);

// Adds a FINISHED_ROUND record, and writes what is buffered. Spans bring their own. A caller that adds the
// bytes of decoded records calls this after each drain, or a reader must sort the whole file at once.
int perfev_writer_end_round(struct perfev_writer *writer);

// Adds a header feature, with an id from 1 to 255. In a file it replaces any that the writer would make. In
// a pipe it takes at most 65512 bytes, and an empty one with an id from 20 to 63 reads as perf's end mark.
int perfev_writer_feature(struct perfev_writer *writer, uint32_t id, const void *data, size_t len);

// Since 1.1. Finishes the file, and goes on in another, which starts with the names and mappings that are still
// needed, so that it reads alone. Every record is in exactly one file. Call it between two drains. If the new file
// cannot be started, the old one goes on.
// Errors: PERFEV_REASON_STATE without PERFEV_WRITER_ROTATE, and those of perfev_writer_open and _finish.
int perfev_writer_rotate(struct perfev_writer *writer,
                         int fd);

// Writes what is buffered, and completes the file: event names, build ids, tracepoint formats and the
// machine's description, and the vDSO and the names of JIT code. Nothing can be added afterwards.
int perfev_writer_finish(struct perfev_writer *writer);

// Finishes the recording if that has not been done, and frees the handle, even if it returns an error.
int perfev_writer_close(struct perfev_writer *writer);

// ==== Reports and memory samples ====================================================================
//
// A perfev_report follows the address maps in a stream of records, unwinds stacks, finds symbols, and totals the
// samples by keys (docs/stacks.md). It needs the records in time order, from a monitor with PERFEV_SYNTHESIZE, even
// for a command: without that, the kernel's addresses stay numbers. PERFEV_DATA_MAPS names data too. A stack needs
// PERFEV_SAMPLE_CALLCHAIN, or PERFEV_SAMPLE_REGS_USER and PERFEV_SAMPLE_STACK_USER.

// perfev_report_opts.flags: keep the stacks, for perfev_report_tree and perfev_report_write.
#define PERFEV_REPORT_STACKS (1u << 0)
// Also give each caller a row, whose total has its callees' samples, and rank the rows by that.
#define PERFEV_REPORT_CHILDREN (1u << 1)
// Also keep each sample's time, in 24 bytes, for PERFEV_FORMAT_FIREFOX.
#define PERFEV_REPORT_TIMELINE (1u << 2)
// An inlined function is a frame of its own. This and the next read debug information, where there is some.
#define PERFEV_REPORT_INLINE (1u << 3)
// A frame has its source file and line.
#define PERFEV_REPORT_LINES (1u << 4)

// For perfev_report_stack, why a stack ends: it is the chain that the sample carries, which does not tell.
#define PERFEV_STACK_RECORDED 0
// It was unwound up to its thread's first function.
#define PERFEV_STACK_ROOT 1
// The copy of the stack is too short: raise perfev_opts.stack_bytes.
#define PERFEV_STACK_SHORT 2
// The last frame's code has no unwind information that leads on, and no frame pointer.
#define PERFEV_STACK_NO_RULE 3
// The last frame's file cannot be had; perfev_report_warning says why.
#define PERFEV_STACK_NO_FILE 4
// It has reached the limit of 1024 unwound frames.
#define PERFEV_STACK_DEEP 5

// perfev_frame.flags and perfev_node.flags: it is the kernel's.
#define PERFEV_FRAME_KERNEL (1u << 0)
// The function was inlined into its caller, whose frame has the same address.
#define PERFEV_FRAME_INLINED (1u << 1)

// For perfev_report_tree: from the row down to what it calls. It needs PERFEV_REPORT_CHILDREN to lead anywhere.
#define PERFEV_TREE_CALLEES 0
// From the row up to its callers.
#define PERFEV_TREE_CALLERS 1
// From the outermost callers down to the row.
#define PERFEV_TREE_FROM_ROOTS 2

// For perfev_report_write: a line for each stack, "COMM;OUTER;INNER PERIOD". Several events each add a root.
#define PERFEV_FORMAT_FOLDED 1
// A flame graph, as one SVG file with zoom and search.
#define PERFEV_FORMAT_FLAME 2
// pprof's protocol buffer, with gzip.
#define PERFEV_FORMAT_PPROF 3
// JSON for the Firefox Profiler.
#define PERFEV_FORMAT_FIREFOX 4

// perfev_mem.op bits.
#define PERFEV_MEM_LOAD (1u << 1)
#define PERFEV_MEM_STORE (1u << 2)
#define PERFEV_MEM_PREFETCH (1u << 3)
#define PERFEV_MEM_EXEC (1u << 4)

// perfev_mem.level, with the values of the kernel's PERF_MEM_LVLNUM_*; 0 if unknown. Others may occur.
#define PERFEV_MEM_L1 1
#define PERFEV_MEM_L2 2
#define PERFEV_MEM_L3 3
#define PERFEV_MEM_L4 4
#define PERFEV_MEM_UNCACHED 8
#define PERFEV_MEM_IO 10
#define PERFEV_MEM_ANY_CACHE 11
#define PERFEV_MEM_FILL_BUFFER 12
#define PERFEV_MEM_RAM 13

// perfev_mem.flags: the access hit at its level. Neither this nor the next means unknown.
#define PERFEV_MEM_HIT (1u << 0)
#define PERFEV_MEM_MISS (1u << 1)
// That level belongs to another core, node or socket.
#define PERFEV_MEM_REMOTE (1u << 2)
// The line was modified in another core's cache: the mark of false sharing.
#define PERFEV_MEM_SNOOP_HITM (1u << 3)
#define PERFEV_MEM_TLB_HIT (1u << 4)
#define PERFEV_MEM_TLB_MISS (1u << 5)
#define PERFEV_MEM_LOCKED (1u << 6)
// It waited for an earlier store's data or address.
#define PERFEV_MEM_BLOCKED (1u << 7)

// Address maps, symbols, and totals by sort keys.
typedef struct perfev_report perfev_report;

// A sample's data_src, decoded. The strings are in perf's words, and are "N/A" where nothing is known.
typedef struct perfev_mem {
    uint32_t size;
    // PERFEV_MEM_LOAD and its like; 0 if unknown.
    uint32_t op;
    // PERFEV_MEM_L1 and its like.
    uint32_t level;
    // PERFEV_MEM_HIT and its like.
    uint32_t flags;
    char op_text[16];
    // As in "L2 hit" or "Remote RAM hit".
    char level_text[192];
    char snoop_text[64];
    char tlb_text[48];
    char lock_text[8];
    char block_text[16];
} perfev_mem;

// Since 1.1. What a report counts. Zero means the default, everywhere.
typedef struct perfev_report_opts {
    uint32_t size;
    // PERFEV_REPORT_*.
    uint32_t flags;
    // Only the samples from this time on.
    uint64_t begin_ns;
    // Only those up to this time.
    uint64_t end_ns;
    // As for perfev_report_new.
    const char *keys;
    // Only the samples of these thread names. This and the next four are lists with commas, and shares stay
    // those of all samples.
    const char *comms;
    const char *pids;
    const char *tids;
    // Only the samples whose own code is in these files, by path or by base name.
    const char *files;
    // Only those in these functions.
    const char *symbols;
    // Its root and its build_id_dir say where files are looked for.
    const perfev_host *host;
    const void *reserved;
} perfev_report_opts;

// Since 1.1. A frame of a stack. Its size is fixed. Its strings are empty where unknown, and last until the close.
typedef struct perfev_frame {
    // For a caller, the return address.
    uint64_t addr;
    // Its distance from the symbol's start; 0 without a symbol.
    uint64_t offset;
    // Its offset in the file.
    uint64_t file_offset;
    // PERFEV_FRAME_*.
    uint32_t flags;
    // With PERFEV_REPORT_LINES: the line in source, or 0.
    uint32_t line;
    // The mapping's path.
    const char *file;
    // The function, demangled.
    const char *symbol;
    const char *source;
    const void *reserved;
} perfev_frame;

// The samples of one event that agree in every key.
typedef struct perfev_row {
    uint32_t size;
    uint32_t n_values;
    uint32_t event;
    uint32_t reserved;
    uint64_t samples;
    // The sum of their periods.
    uint64_t period;
    // The sum of their weights; a weight of 0 counts as 1.
    uint64_t weight;
    // Its share of the event, from 0 to 1: by weight if the samples have weights, and otherwise by period.
    double share;
    // One string for each key. Names come from measured programs: any bytes but NUL.
    const char *const *values;
    const void *reserved2;
    // Since 1.1. With PERFEV_REPORT_CHILDREN, the samples that have it anywhere in their stacks; otherwise its own.
    uint64_t total_samples;
    uint64_t total_period;
    double total_share;
    // Since 1.1. After perfev_report_compare, its total_share in the baseline.
    double baseline_share;
} perfev_row;

// Since 1.1. A function in a row's tree. Its size is fixed, and its strings are as in perfev_frame.
typedef struct perfev_node {
    // 0 where the tree starts. Its parent is the nearest node before it that is less deep.
    uint32_t depth;
    // PERFEV_FRAME_*.
    uint32_t flags;
    // The samples whose stacks lead through it, the sum of their periods, and their share of the event.
    uint64_t samples;
    uint64_t period;
    double share;
    // Without a symbol: its offset in the file.
    uint64_t file_offset;
    const char *file;
    const char *symbol;
} perfev_node;

// What an address belongs to.
typedef struct perfev_location {
    uint32_t size;
    uint32_t reserved;
    // The address's distance from the symbol's start; 0 without a symbol.
    uint64_t offset;
    // Its offset in the file.
    uint64_t file_offset;
    // The mapping's path, "[kernel.kallsyms]", or empty if nothing is mapped there.
    const char *file;
    // The function or variable, demangled; empty if unknown.
    const char *symbol;
} perfev_location;

// Decodes a sample's data_src into out, whose size the caller has set.
int perfev_mem_decode(uint64_t data_src, struct perfev_mem *out);

// Makes an empty report for a monitor's records; the monitor may be closed before it. Binaries are looked
// for under the host's root, and one that is not the file that ran is not used. keys is a list such as
// "comm,dso,sym", from: comm, pid, tid, cpu, event, sym or symbol, dso, srcline, stack (the call chain,
// outermost first, with semicolons), local_weight, mem, symbol_daddr, dso_daddr, snoop, tlb, locked,
// blocked, phys_daddr and data_page_size. With NULL or "", it has no rows.
int perfev_report_new(perfev_monitor *source,
                      const char *keys,
                      const perfev_host *host,
                      struct perfev_report **out);

// Since 1.1. As perfev_report_new, with options.
// Errors: PERFEV_REASON_UNSUPPORTED for what this build of the library leaves out.
int perfev_report_open(perfev_monitor *source,
                       const struct perfev_report_opts *opts,
                       struct perfev_report **out);

// Takes a record from a callback. Give it every record that is not a sample, and the samples to be counted.
// Returns 1 for a sample that the report's options leave out, and otherwise 0.
int perfev_report_add(struct perfev_report *report, const perfev_record *record);

// Since 1.1. Unwinds a sample's stack if need be, and names its frames, as of the records added so far. It points
// frames at them, innermost first and valid until its next call, and returns how many there are: at least 1. If
// end is not NULL, it gets PERFEV_STACK_*. Once it has seen a stack's addresses, it allocates nothing.
int perfev_report_stack(struct perfev_report *report,
                        const perfev_record *sample,
                        const struct perfev_frame **frames,
                        uint32_t *end);

// Since 1.1. A tracepoint's payload as its own format prints it, or as "name=value" pairs where that format needs
// the kernel. Empty for any other sample. It is valid until the next call of this function, and may hold any bytes
// but NUL. NULL on failure.
const char *perfev_report_trace_text(struct perfev_report *report,
                                     const perfev_record *sample);

// Since 1.1. One line on why names are missing, such as a file that has been rebuilt; valid until the close. They
// are numbered from 0 as they arise. NULL past the last, which is no failure, and on failure.
const char *perfev_report_warning(struct perfev_report *report,
                                  size_t index);

// How many rows the report has.
int perfev_report_count(struct perfev_report *report);

// The row at a rank: event by event, each from its largest share down. It is valid until the next
// perfev_report_add or the close. NULL from perfev_report_count up, which is no failure, and on failure.
const struct perfev_row *perfev_report_row(struct perfev_report *report, size_t rank);

// Since 1.1. A row's callers or callees, merged by function; direction is PERFEV_TREE_*. It points nodes at them,
// depth first, larger siblings first, and valid until its next call, and returns how many there are. A node whose
// share is below least_share is left out, with all below it.
// Errors: PERFEV_REASON_STATE without PERFEV_REPORT_STACKS or _CHILDREN.
int perfev_report_tree(struct perfev_report *report,
                       size_t rank,
                       uint32_t direction,
                       double least_share,
                       const struct perfev_node **nodes);

// Since 1.1. Gives each row its share in another report with the same keys, as that is now, and adds the rows
// that only the other has. Events are paired by name. Rows are then ranked by how much their shares have changed,
// and earlier ones are no longer valid.
int perfev_report_compare(struct perfev_report *report,
                          struct perfev_report *baseline);

// Since 1.1. Writes the stacks to a descriptor, at its position; format is PERFEV_FORMAT_*.
// Errors: PERFEV_REASON_STATE without the flag that the format needs; _IO; _UNSUPPORTED in a build without exports.
int perfev_report_write(struct perfev_report *report,
                        uint32_t format,
                        int fd);

// What a code or data address of a process belongs to, as of the records added so far. The struct is valid
// until the next call of this function, and its strings until the close. NULL on failure.
const struct perfev_location *perfev_report_resolve(struct perfev_report *report, int32_t pid, uint64_t addr);

// A thread's name as of the records added so far, valid until the close; empty if it is unknown. It was
// chosen by the measured program: any bytes but NUL. NULL on failure.
const char *perfev_report_thread_name(struct perfev_report *report, int32_t tid);

// Frees a report, with its rows and strings.
int perfev_report_close(struct perfev_report *report);

#ifdef __cplusplus
}
#endif

#endif
