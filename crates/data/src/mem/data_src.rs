//! `union perf_mem_data_src`, by field, and in the words that perf's users know.

use perfev_core::abi::{
    PERFEV_MEM_ANY_CACHE, PERFEV_MEM_BLOCKED, PERFEV_MEM_FILL_BUFFER, PERFEV_MEM_HIT, PERFEV_MEM_IO,
    PERFEV_MEM_L1, PERFEV_MEM_L2, PERFEV_MEM_L3, PERFEV_MEM_LOCKED, PERFEV_MEM_MISS, PERFEV_MEM_RAM,
    PERFEV_MEM_REMOTE, PERFEV_MEM_SNOOP_HITM, PERFEV_MEM_TLB_HIT, PERFEV_MEM_TLB_MISS, PERFEV_MEM_UNCACHED,
};

/// The lowest bit of each field.
pub(super) mod shift {
    pub const OLD_LEVEL: u32 = 5;
    pub const SNOOP: u32 = 19;
    pub const LOCK: u32 = 24;
    pub const TLB: u32 = 26;
    pub const LEVEL: u32 = 33;
    pub const REMOTE: u32 = 37;
    pub const SNOOP_EXTRA: u32 = 38;
    pub const BLOCK: u32 = 40;
    pub const HOPS: u32 = 43;
}

/// Most fields start with these three bits.
pub(super) const NOT_AVAILABLE: u32 = 1;
pub(super) const HIT: u32 = 2;
pub(super) const MISS: u32 = 4;

const NO_LEVEL: u32 = 15;
const LEVELS: [&str; 15] = [
    "",
    "L1",
    "L2",
    "L3",
    "L4",
    "L2 MHB",
    "Memory-side Cache",
    "L0",
    "Uncached",
    "CXL",
    "I/O",
    "Any cache",
    "LFB/MAB",
    "RAM",
    "PMEM",
];
/// The older field has a bit for each level: its name, the newer number, and whether it is remote.
const OLD_LEVELS: [(&str, u32, bool); 11] = [
    ("L1", PERFEV_MEM_L1, false),
    ("LFB/MAB", PERFEV_MEM_FILL_BUFFER, false),
    ("L2", PERFEV_MEM_L2, false),
    ("L3", PERFEV_MEM_L3, false),
    ("Local RAM", PERFEV_MEM_RAM, false),
    ("Remote RAM (1 hop)", PERFEV_MEM_RAM, true),
    ("Remote RAM (2 hops)", PERFEV_MEM_RAM, true),
    ("Remote Cache (1 hop)", PERFEV_MEM_ANY_CACHE, true),
    ("Remote Cache (2 hops)", PERFEV_MEM_ANY_CACHE, true),
    ("I/O", PERFEV_MEM_IO, false),
    ("Uncached", PERFEV_MEM_UNCACHED, false),
];
const HOPS: [&str; 5] = ["", "core, same node ", "node, same socket ", "socket, same board ", "board "];
const UNKNOWN: &str = "N/A";

#[derive(Clone, Copy)]
pub struct DataSource(pub u64);

/// The entries whose bits are set.
fn set_in<T: Copy>(bits: u32, entries: &[T]) -> impl Iterator<Item = T> {
    entries.iter().enumerate().filter(move |(bit, _)| bits >> bit & 1 == 1).map(|(_, entry)| *entry)
}

fn alternatives(names: impl Iterator<Item = &'static str>) -> String {
    let joined = names.collect::<Vec<_>>().join(" or ");
    if joined.is_empty() { UNKNOWN.to_owned() } else { joined }
}

fn outcome(bits: u32) -> &'static str {
    set_in(bits >> 1, &[" hit", " miss"]).next().unwrap_or("")
}

impl DataSource {
    fn field(self, shift: u32, width: u32) -> u32 {
        (self.0 >> shift) as u32 & ((1 << width) - 1)
    }

    fn new_level(self) -> Option<u32> {
        Some(self.field(shift::LEVEL, 4)).filter(|&level| level != 0 && level != NO_LEVEL)
    }

    fn old_levels(self) -> impl Iterator<Item = (&'static str, u32, bool)> {
        set_in(self.field(shift::OLD_LEVEL + 3, 11), &OLD_LEVELS)
    }

    pub fn operation(self) -> u32 {
        self.field(0, 5) & !NOT_AVAILABLE
    }

    pub fn level(self) -> u32 {
        self.new_level().or(self.old_levels().next().map(|old| old.1)).unwrap_or(0)
    }

    /// `PERFEV_MEM_HIT` and its like.
    pub fn flags(self) -> u32 {
        let (level, tlb) = (self.field(shift::OLD_LEVEL, 3), self.field(shift::TLB, 3));
        let facts = [
            (PERFEV_MEM_HIT, level & HIT != 0),
            (PERFEV_MEM_MISS, level & MISS != 0),
            (PERFEV_MEM_REMOTE, self.field(shift::REMOTE, 1) != 0 || self.old_levels().any(|old| old.2)),
            (PERFEV_MEM_SNOOP_HITM, self.field(shift::SNOOP + 4, 1) != 0),
            (PERFEV_MEM_TLB_HIT, tlb & HIT != 0),
            (PERFEV_MEM_TLB_MISS, tlb & MISS != 0),
            (PERFEV_MEM_LOCKED, self.field(shift::LOCK + 1, 1) != 0),
            (PERFEV_MEM_BLOCKED, self.field(shift::BLOCK + 1, 2) != 0),
        ];
        facts.iter().filter(|fact| fact.1).fold(0, |all, fact| all | fact.0)
    }

    pub fn operation_text(self) -> &'static str {
        set_in(self.field(0, 5), &[UNKNOWN, "LOAD", "STORE", "PFETCH", "EXEC"]).next().unwrap_or("No")
    }

    pub fn level_text(self) -> String {
        let outcome = outcome(self.field(shift::OLD_LEVEL, 3));
        if let Some(level) = self.new_level() {
            let remote = if self.field(shift::REMOTE, 1) != 0 { "Remote " } else { "" };
            let hops = HOPS.get(self.field(shift::HOPS, 3) as usize).unwrap_or(&"");
            return format!("{remote}{hops}{}{outcome}", LEVELS[level as usize]);
        }
        let levels = alternatives(self.old_levels().map(|old| old.0));
        if levels == UNKNOWN { levels } else { levels + outcome }
    }

    pub fn snoop_text(self) -> String {
        let bits = self.field(shift::SNOOP, 5) | self.field(shift::SNOOP_EXTRA, 2) << 5;
        alternatives(set_in(bits, &[UNKNOWN, "None", "Hit", "Miss", "HitM", "Fwd", "Peer"]))
    }

    pub fn tlb_text(self) -> String {
        let bits = self.field(shift::TLB, 7);
        alternatives(set_in(bits >> 3, &["L1", "L2", "Walker", "Fault"])) + outcome(bits)
    }

    pub fn lock_text(self) -> &'static str {
        set_in(self.field(shift::LOCK, 2), &[UNKNOWN, "Yes"]).next().unwrap_or("No")
    }

    pub fn block_text(self) -> &'static str {
        match self.field(shift::BLOCK, 3) {
            2 => "Data",
            4 => "Addr",
            6 => "Data Addr",
            _ => UNKNOWN,
        }
    }
}
