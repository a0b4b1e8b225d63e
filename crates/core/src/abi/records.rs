//! Records
//!
//! PERFEV_SAMPLE_*, PERFEV_RECORD_* and PERFEV_MISC_* have the kernel's values. A type or a bit that the
//! library does not know passes through: such a record has its bytes, and such a sample its leading fields.

use super::perfev_count;
use std::ffi::{c_char, c_void};

pub const PERFEV_SAMPLE_IP: u64 = 1u64 << 0;
pub const PERFEV_SAMPLE_TID: u64 = 1u64 << 1;
pub const PERFEV_SAMPLE_TIME: u64 = 1u64 << 2;
pub const PERFEV_SAMPLE_ADDR: u64 = 1u64 << 3;
pub const PERFEV_SAMPLE_READ: u64 = 1u64 << 4;
pub const PERFEV_SAMPLE_CALLCHAIN: u64 = 1u64 << 5;
pub const PERFEV_SAMPLE_ID: u64 = 1u64 << 6;
pub const PERFEV_SAMPLE_CPU: u64 = 1u64 << 7;
pub const PERFEV_SAMPLE_PERIOD: u64 = 1u64 << 8;
pub const PERFEV_SAMPLE_STREAM_ID: u64 = 1u64 << 9;
pub const PERFEV_SAMPLE_RAW: u64 = 1u64 << 10;
pub const PERFEV_SAMPLE_BRANCH_STACK: u64 = 1u64 << 11;
pub const PERFEV_SAMPLE_REGS_USER: u64 = 1u64 << 12;
pub const PERFEV_SAMPLE_STACK_USER: u64 = 1u64 << 13;
pub const PERFEV_SAMPLE_WEIGHT: u64 = 1u64 << 14;
pub const PERFEV_SAMPLE_DATA_SRC: u64 = 1u64 << 15;
pub const PERFEV_SAMPLE_IDENTIFIER: u64 = 1u64 << 16;
pub const PERFEV_SAMPLE_TRANSACTION: u64 = 1u64 << 17;
pub const PERFEV_SAMPLE_REGS_INTR: u64 = 1u64 << 18;
pub const PERFEV_SAMPLE_PHYS_ADDR: u64 = 1u64 << 19;
pub const PERFEV_SAMPLE_AUX: u64 = 1u64 << 20;
pub const PERFEV_SAMPLE_CGROUP: u64 = 1u64 << 21;
pub const PERFEV_SAMPLE_DATA_PAGE_SIZE: u64 = 1u64 << 22;
pub const PERFEV_SAMPLE_CODE_PAGE_SIZE: u64 = 1u64 << 23;
pub const PERFEV_SAMPLE_WEIGHT_STRUCT: u64 = 1u64 << 24;
/// Since 1.1. OpenHarmony's HongMeng kernel only: a count and that many pids, in 64 bits each, between the user
/// registers and the user stack. They are in the record's bytes, and the fields after them are decoded as usual.
pub const PERFEV_SAMPLE_SERVER_PIDS: u64 = 1u64 << 31;

/// The body is a perfev_mmap.
pub const PERFEV_RECORD_MMAP: u32 = 1;
/// Records were lost; the body is a perfev_lost.
pub const PERFEV_RECORD_LOST: u32 = 2;
/// The body is a perfev_comm.
pub const PERFEV_RECORD_COMM: u32 = 3;
/// The body is a perfev_task.
pub const PERFEV_RECORD_EXIT: u32 = 4;
/// The kernel paused an event that sampled too fast; the body is a perfev_throttle.
pub const PERFEV_RECORD_THROTTLE: u32 = 5;
/// The body is a perfev_throttle.
pub const PERFEV_RECORD_UNTHROTTLE: u32 = 6;
/// The body is a perfev_task.
pub const PERFEV_RECORD_FORK: u32 = 7;
/// The values are in counts.
pub const PERFEV_RECORD_READ: u32 = 8;
pub const PERFEV_RECORD_SAMPLE: u32 = 9;
/// The body is a perfev_mmap.
pub const PERFEV_RECORD_MMAP2: u32 = 10;
/// Data arrived in the AUX area; the body is a perfev_aux. An AUXTRACE record follows.
pub const PERFEV_RECORD_AUX: u32 = 11;
/// pid and tid name the traced thread.
pub const PERFEV_RECORD_ITRACE_START: u32 = 12;
/// The hardware dropped samples; the body is a perfev_lost.
pub const PERFEV_RECORD_LOST_SAMPLES: u32 = 13;
/// The body is a perfev_switch.
pub const PERFEV_RECORD_SWITCH: u32 = 14;
/// The body is a perfev_switch.
pub const PERFEV_RECORD_SWITCH_CPU_WIDE: u32 = 15;
/// The body is a perfev_namespaces.
pub const PERFEV_RECORD_NAMESPACES: u32 = 16;
/// The body is a perfev_ksymbol.
pub const PERFEV_RECORD_KSYMBOL: u32 = 17;
/// The body is a perfev_bpf_event.
pub const PERFEV_RECORD_BPF_EVENT: u32 = 18;
/// The body is a perfev_cgroup.
pub const PERFEV_RECORD_CGROUP: u32 = 19;
/// The body is a perfev_text_poke.
pub const PERFEV_RECORD_TEXT_POKE: u32 = 20;
/// The body is a perfev_aux, with only hw_id.
pub const PERFEV_RECORD_AUX_OUTPUT_HW_ID: u32 = 21;
/// The user part of an earlier call chain, in callchain; addr holds the cookie that ended that one.
pub const PERFEV_RECORD_CALLCHAIN_DEFERRED: u32 = 22;
/// In spans, one pass over all rings ends here. Otherwise it only comes with PERFEV_MARK_FLUSH.
pub const PERFEV_RECORD_FINISHED_ROUND: u32 = 68;
/// Trace data, in aux; the body is a perfev_aux. In spans, the data follows the record, uncounted by its
/// header, and its length is the uint64_t after that header.
pub const PERFEV_RECORD_AUXTRACE: u32 = 71;

/// perfev_record.misc: the bits that say where ip lies.
pub const PERFEV_MISC_MODE_MASK: u32 = 7;
pub const PERFEV_MISC_KERNEL: u32 = 1;
pub const PERFEV_MISC_USER: u32 = 2;
pub const PERFEV_MISC_HYPERVISOR: u32 = 3;
pub const PERFEV_MISC_GUEST_KERNEL: u32 = 4;
pub const PERFEV_MISC_GUEST_USER: u32 = 5;

/// A call-chain entry from this value up is no address, but says whose addresses follow.
pub const PERFEV_CONTEXT_MIN: u64 = 18446744073709547521u64;
pub const PERFEV_CONTEXT_KERNEL: u64 = 18446744073709551488u64;
pub const PERFEV_CONTEXT_USER: u64 = 18446744073709551104u64;

/// perfev_record.event, for a record that belongs to no event.
pub const PERFEV_NO_EVENT: u32 = 4294967295u32;

/// A taken branch. Its size is fixed, and its flags are the kernel's.
#[repr(C)]
pub struct perfev_branch {
    pub from: u64,
    pub to: u64,
    pub flags: u64,
}

/// A decoded record. It and all that it points to are valid until the callback returns.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct perfev_record {
    pub size: u32,
    /// PERFEV_RECORD_*.
    pub r#type: u32,
    /// The kernel's PERF_RECORD_MISC_* bits.
    pub misc: u32,
    /// The index of the event that wrote it, or PERFEV_NO_EVENT.
    pub event: u32,
    /// PERFEV_SAMPLE_*: which members hold a value. The others are 0.
    pub fields: u64,
    /// In nanoseconds. A record without a time of its own has that of the record before it.
    pub time: u64,
    pub id: u64,
    pub stream_id: u64,
    pub ip: u64,
    pub addr: u64,
    /// How many occurrences the sample stands for. A fixed period is filled in.
    pub period: u64,
    /// See perfev_mem_decode.
    pub data_src: u64,
    pub phys_addr: u64,
    pub cgroup: u64,
    pub transaction: u64,
    /// For a memory access, its latency in cycles.
    pub weight: u64,
    pub data_page_size: u64,
    pub code_page_size: u64,
    pub branch_hw_index: u64,
    pub pid: i32,
    pub tid: i32,
    pub cpu: i32,
    /// Which of the event's parts wrote it.
    pub part: u32,
    /// The further latencies of PERFEV_SAMPLE_WEIGHT_STRUCT.
    pub weight2: u32,
    pub weight3: u32,
    /// 1 for a 32-bit thread, 2 for a 64-bit one, and 0 if there are no registers.
    pub regs_abi: u32,
    pub regs_intr_abi: u32,
    /// The length of bytes.
    pub n_bytes: u32,
    /// How much of its end is the trailer that sample_id_all adds to every record but a sample.
    pub n_trailer: u32,
    pub n_callchain: u32,
    pub n_branches: u32,
    pub n_counts: u32,
    pub n_regs: u32,
    pub n_regs_intr: u32,
    /// The bytes of stack that are in use.
    pub n_stack: u32,
    /// The bytes of raw, with the kernel's padding.
    pub n_raw: u32,
    /// The bytes of aux.
    pub n_aux: u32,
    /// Innermost first, with the context markers (PERFEV_CONTEXT_*).
    pub callchain: *const u64,
    /// The user registers, in the order of their mask's bits.
    pub regs: *const u64,
    pub regs_intr: *const u64,
    pub branches: *const perfev_branch,
    /// One word for each branch, or NULL.
    pub branch_counters: *const u64,
    /// The counts that the sample carries: totals since the open, of this thread on this CPU, unscaled.
    /// Those of a hardware group that has not run for all of its enabled time are PERFEV_COUNT_INCOMPLETE.
    pub counts: *const perfev_count,
    /// The user stack, from the stack pointer up.
    pub stack: *const c_void,
    /// A tracepoint's payload. It is aligned to 4 bytes only, so copy wider fields out.
    pub raw: *const c_void,
    pub aux: *const c_void,
    /// The whole record as the kernel lays it out: contiguous, 8-byte aligned, and with its stack trimmed
    /// if there is a queue. NULL for a sample that was decoded from Arm SPE packets.
    pub bytes: *const c_void,
    /// By type, one of the structs below; NULL for the other types.
    pub body: *const c_void,
    pub reserved: *const c_void,
}

/// A mapping. For a plain MMAP record, the members after pgoff are 0, but for prot and the path.
#[repr(C)]
#[derive(Default)]
pub struct perfev_mmap {
    pub size: u32,
    /// PROT_READ and its like.
    pub prot: u32,
    /// -1 for the kernel and its modules.
    pub pid: i32,
    pub tid: i32,
    pub addr: u64,
    pub len: u64,
    /// The offset in the file, in bytes.
    pub pgoff: u64,
    pub inode: u64,
    pub inode_generation: u64,
    pub major: u32,
    pub minor: u32,
    /// MAP_SHARED and its like.
    pub flags: u32,
    /// If not 0, the record has a build id instead of a device and an inode.
    pub n_build_id: u32,
    pub build_id: *const u8,
    /// Chosen by the measured program: any bytes but NUL.
    pub path: *const c_char,
}

/// A thread's new name.
#[repr(C)]
pub struct perfev_comm {
    pub size: u32,
    /// 1 if an exec caused it.
    pub exec: u32,
    pub pid: i32,
    pub tid: i32,
    /// Chosen by the measured program: any bytes but NUL.
    pub name: *const c_char,
}

/// A thread's birth or end.
#[repr(C)]
pub struct perfev_task {
    pub size: u32,
    pub reserved: u32,
    pub pid: i32,
    pub tid: i32,
    /// The parent process and thread.
    pub ppid: i32,
    pub ptid: i32,
}

/// A loss. perfev_stats has the totals by cause.
#[repr(C)]
pub struct perfev_lost {
    pub size: u32,
    pub reserved: u32,
    /// How many records, of any type and any event that shares the ring.
    pub lost: u64,
}

/// The event that was paused or resumed.
#[repr(C)]
pub struct perfev_throttle {
    pub size: u32,
    pub reserved: u32,
    pub id: u64,
    pub stream_id: u64,
}

/// A context switch of the record's pid and tid.
#[repr(C)]
pub struct perfev_switch {
    pub size: u32,
    /// 1 if the thread leaves the CPU, 0 if it arrives.
    pub out: u32,
    /// 1 if it leaves although it could run on.
    pub preempted: u32,
    pub reserved: u32,
    /// The thread that comes next or came before; -1 unless the scope is CPU-wide.
    pub other_pid: i32,
    pub other_tid: i32,
}

/// A stretch of the AUX area.
#[repr(C)]
#[derive(Default)]
pub struct perfev_aux {
    pub size: u32,
    pub reserved: u32,
    /// Its place in the stream of trace data.
    pub offset: u64,
    pub len: u64,
    /// The kernel's PERF_AUX_FLAG_* bits.
    pub flags: u64,
    pub hw_id: u64,
}

/// A thread's namespaces.
#[repr(C)]
pub struct perfev_namespaces {
    pub size: u32,
    pub n_links: u32,
    pub pid: i32,
    pub tid: i32,
    /// A device and an inode for each namespace, so 2 * n_links words.
    pub links: *const u64,
}

/// A kernel symbol that came or went, such as a BPF program.
#[repr(C)]
pub struct perfev_ksymbol {
    pub size: u32,
    pub len: u32,
    pub addr: u64,
    /// The kernel's PERF_RECORD_KSYMBOL_TYPE_* and PERF_RECORD_KSYMBOL_FLAGS_*.
    pub kind: u32,
    pub flags: u32,
    pub name: *const c_char,
    pub reserved: *const c_void,
}

/// A BPF program that was loaded (kind 1) or unloaded (kind 2).
#[repr(C)]
pub struct perfev_bpf_event {
    pub size: u32,
    pub kind: u32,
    pub flags: u32,
    pub id: u32,
    pub tag: [u8; 8],
}

/// A new cgroup, with the id that samples carry.
#[repr(C)]
pub struct perfev_cgroup {
    pub size: u32,
    pub n_path: u32,
    pub id: u64,
    pub path: *const c_char,
    pub reserved: *const c_void,
}

/// A change to the kernel's code.
#[repr(C)]
pub struct perfev_text_poke {
    pub size: u32,
    pub reserved: u32,
    pub addr: u64,
    pub n_old: u32,
    pub n_new: u32,
    pub old_bytes: *const u8,
    pub new_bytes: *const u8,
}
