//! Reports and memory samples
//!
//! A perfev_report follows the address maps in a stream of records, finds symbols, and totals the samples
//! by keys. It needs the records in time order, from a monitor with PERFEV_SYNTHESIZE, even for a
//! command: without that, the kernel's addresses stay numbers. PERFEV_DATA_MAPS names data too, and the key
//! "stack" needs PERFEV_SAMPLE_CALLCHAIN.

use std::ffi::c_char;

/// Address maps, symbols, and totals by sort keys.
pub struct perfev_report;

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
