//! Reports and memory samples
//!
//! A perfev_report follows the address maps in a stream of records, unwinds stacks, finds symbols, and totals the
//! samples by keys (docs/stacks.md). It needs the records in time order, from a monitor with PERFEV_SYNTHESIZE, even
//! for a command: without that, the kernel's addresses stay numbers. PERFEV_DATA_MAPS names data too. A stack needs
//! PERFEV_SAMPLE_CALLCHAIN, or PERFEV_SAMPLE_REGS_USER and PERFEV_SAMPLE_STACK_USER.

use super::perfev_host;
use std::ffi::c_char;

/// Address maps, symbols, and totals by sort keys.
pub struct perfev_report;

/// perfev_report_opts.flags: keep the stacks, for perfev_report_tree and perfev_report_write.
pub const PERFEV_REPORT_STACKS: u32 = 1u32 << 0;
/// Also give each caller a row, whose total has its callees' samples, and rank the rows by that.
pub const PERFEV_REPORT_CHILDREN: u32 = 1u32 << 1;
/// Also keep each sample's time, in 24 bytes, for PERFEV_FORMAT_FIREFOX.
pub const PERFEV_REPORT_TIMELINE: u32 = 1u32 << 2;
/// An inlined function is a frame of its own. This and the next read debug information, where there is some.
pub const PERFEV_REPORT_INLINE: u32 = 1u32 << 3;
/// A frame has its source file and line.
pub const PERFEV_REPORT_LINES: u32 = 1u32 << 4;

/// For perfev_report_stack, why a stack ends: it is the chain that the sample carries, which does not tell.
pub const PERFEV_STACK_RECORDED: u32 = 0;
/// It was unwound up to its thread's first function.
pub const PERFEV_STACK_ROOT: u32 = 1;
/// The copy of the stack is too short: raise perfev_opts.stack_bytes.
pub const PERFEV_STACK_SHORT: u32 = 2;
/// The last frame's code has no unwind information that leads on, and no frame pointer.
pub const PERFEV_STACK_NO_RULE: u32 = 3;
/// The last frame's file cannot be had; perfev_report_warning says why.
pub const PERFEV_STACK_NO_FILE: u32 = 4;
/// It has reached the limit of 1024 unwound frames.
pub const PERFEV_STACK_DEEP: u32 = 5;

/// perfev_frame.flags and perfev_node.flags: it is the kernel's.
pub const PERFEV_FRAME_KERNEL: u32 = 1u32 << 0;
/// The function was inlined into its caller, whose frame has the same address.
pub const PERFEV_FRAME_INLINED: u32 = 1u32 << 1;

/// For perfev_report_tree: from the row down to what it calls. It needs PERFEV_REPORT_CHILDREN to lead anywhere.
pub const PERFEV_TREE_CALLEES: u32 = 0;
/// From the row up to its callers.
pub const PERFEV_TREE_CALLERS: u32 = 1;
/// From the outermost callers down to the row.
pub const PERFEV_TREE_FROM_ROOTS: u32 = 2;

/// For perfev_report_write: a line for each stack, "COMM;OUTER;INNER PERIOD". Several events each add a root.
pub const PERFEV_FORMAT_FOLDED: u32 = 1;
/// A flame graph, as one SVG file with zoom and search.
pub const PERFEV_FORMAT_FLAME: u32 = 2;
/// pprof's protocol buffer, with gzip.
pub const PERFEV_FORMAT_PPROF: u32 = 3;
/// JSON for the Firefox Profiler.
pub const PERFEV_FORMAT_FIREFOX: u32 = 4;

/// Since 1.1. What a report counts. Zero means the default, everywhere.
#[repr(C)]
pub struct perfev_report_opts {
    pub size: u32,
    /// PERFEV_REPORT_*.
    pub flags: u32,
    /// Only the samples from this time on.
    pub begin_ns: u64,
    /// Only those up to this time.
    pub end_ns: u64,
    /// As for perfev_report_new.
    pub keys: *const c_char,
    /// Only the samples of these thread names. This and the next four are lists with commas, and shares stay
    /// those of all samples.
    pub comms: *const c_char,
    pub pids: *const c_char,
    pub tids: *const c_char,
    /// Only the samples whose own code is in these files, by path or by base name.
    pub files: *const c_char,
    /// Only those in these functions.
    pub symbols: *const c_char,
    /// Its root and its build_id_dir say where files are looked for.
    pub host: *const perfev_host,
    pub reserved: *const std::ffi::c_void,
}

/// Since 1.1. A frame of a stack. Its size is fixed. Its strings are empty where unknown, and last until the close.
#[repr(C)]
pub struct perfev_frame {
    /// For a caller, the return address.
    pub addr: u64,
    /// Its distance from the symbol's start; 0 without a symbol.
    pub offset: u64,
    /// Its offset in the file.
    pub file_offset: u64,
    /// PERFEV_FRAME_*.
    pub flags: u32,
    /// With PERFEV_REPORT_LINES: the line in source, or 0.
    pub line: u32,
    /// The mapping's path.
    pub file: *const c_char,
    /// The function, demangled.
    pub symbol: *const c_char,
    pub source: *const c_char,
    pub reserved: *const std::ffi::c_void,
}

/// Since 1.1. A function in a row's tree. Its size is fixed, and its strings are as in perfev_frame.
#[repr(C)]
pub struct perfev_node {
    /// 0 where the tree starts. Its parent is the nearest node before it that is less deep.
    pub depth: u32,
    /// PERFEV_FRAME_*.
    pub flags: u32,
    /// The samples whose stacks lead through it, the sum of their periods, and their share of the event.
    pub samples: u64,
    pub period: u64,
    pub share: f64,
    /// Without a symbol: its offset in the file.
    pub file_offset: u64,
    pub file: *const c_char,
    pub symbol: *const c_char,
}

/// perfev_mem.op bits.
pub const PERFEV_MEM_LOAD: u32 = 1u32 << 1;
pub const PERFEV_MEM_STORE: u32 = 1u32 << 2;
pub const PERFEV_MEM_PREFETCH: u32 = 1u32 << 3;
pub const PERFEV_MEM_EXEC: u32 = 1u32 << 4;

/// perfev_mem.level, with the values of the kernel's PERF_MEM_LVLNUM_*; 0 if unknown. Others may occur.
pub const PERFEV_MEM_L1: u32 = 1;
pub const PERFEV_MEM_L2: u32 = 2;
pub const PERFEV_MEM_L3: u32 = 3;
pub const PERFEV_MEM_L4: u32 = 4;
pub const PERFEV_MEM_UNCACHED: u32 = 8;
pub const PERFEV_MEM_IO: u32 = 10;
pub const PERFEV_MEM_ANY_CACHE: u32 = 11;
pub const PERFEV_MEM_FILL_BUFFER: u32 = 12;
pub const PERFEV_MEM_RAM: u32 = 13;

/// perfev_mem.flags: the access hit at its level. Neither this nor the next means unknown.
pub const PERFEV_MEM_HIT: u32 = 1u32 << 0;
pub const PERFEV_MEM_MISS: u32 = 1u32 << 1;
/// That level belongs to another core, node or socket.
pub const PERFEV_MEM_REMOTE: u32 = 1u32 << 2;
/// The line was modified in another core's cache: the mark of false sharing.
pub const PERFEV_MEM_SNOOP_HITM: u32 = 1u32 << 3;
pub const PERFEV_MEM_TLB_HIT: u32 = 1u32 << 4;
pub const PERFEV_MEM_TLB_MISS: u32 = 1u32 << 5;
pub const PERFEV_MEM_LOCKED: u32 = 1u32 << 6;
/// It waited for an earlier store's data or address.
pub const PERFEV_MEM_BLOCKED: u32 = 1u32 << 7;

/// A sample's data_src, decoded. The strings are in perf's words, and are "N/A" where nothing is known.
#[repr(C)]
pub struct perfev_mem {
    pub size: u32,
    /// PERFEV_MEM_LOAD and its like; 0 if unknown.
    pub op: u32,
    /// PERFEV_MEM_L1 and its like.
    pub level: u32,
    /// PERFEV_MEM_HIT and its like.
    pub flags: u32,
    pub op_text: [c_char; 16],
    /// As in "L2 hit" or "Remote RAM hit".
    pub level_text: [c_char; 192],
    pub snoop_text: [c_char; 64],
    pub tlb_text: [c_char; 48],
    pub lock_text: [c_char; 8],
    pub block_text: [c_char; 16],
}

/// The samples of one event that agree in every key.
#[repr(C)]
pub struct perfev_row {
    pub size: u32,
    pub n_values: u32,
    pub event: u32,
    pub reserved: u32,
    pub samples: u64,
    /// The sum of their periods.
    pub period: u64,
    /// The sum of their weights; a weight of 0 counts as 1.
    pub weight: u64,
    /// Its share of the event, from 0 to 1: by weight if the samples have weights, and otherwise by period.
    pub share: f64,
    /// One string for each key. Names come from measured programs: any bytes but NUL.
    pub values: *const *const c_char,
    pub reserved2: *const std::ffi::c_void,
    /// Since 1.1. With PERFEV_REPORT_CHILDREN, the samples that have it anywhere in their stacks; otherwise its own.
    pub total_samples: u64,
    pub total_period: u64,
    pub total_share: f64,
    /// Since 1.1. After perfev_report_compare, its total_share in the baseline.
    pub baseline_share: f64,
}

/// What an address belongs to.
#[repr(C)]
pub struct perfev_location {
    pub size: u32,
    pub reserved: u32,
    /// The address's distance from the symbol's start; 0 without a symbol.
    pub offset: u64,
    /// Its offset in the file.
    pub file_offset: u64,
    /// The mapping's path, "[kernel.kallsyms]", or empty if nothing is mapped there.
    pub file: *const c_char,
    /// The function or variable, demangled; empty if unknown.
    pub symbol: *const c_char,
}
