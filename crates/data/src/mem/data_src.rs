//! `union perf_mem_data_src`, by field, and in the words that `perf mem report` uses.

use perfev_core::abi::{
    PERFEV_MEM_ANY_CACHE, PERFEV_MEM_BLOCKED, PERFEV_MEM_FILL_BUFFER, PERFEV_MEM_HIT, PERFEV_MEM_IO,
    PERFEV_MEM_L1, PERFEV_MEM_L2, PERFEV_MEM_L3, PERFEV_MEM_LOCKED, PERFEV_MEM_MISS, PERFEV_MEM_RAM,
    PERFEV_MEM_REMOTE, PERFEV_MEM_SNOOP_HITM, PERFEV_MEM_TLB_HIT, PERFEV_MEM_TLB_MISS, PERFEV_MEM_UNCACHED,
};

/// A bit field of the union.
#[derive(Clone, Copy)]
pub(super) struct Field {
    shift: u32,
    width: u32,
}

impl Field {
    /// `value`, at this field's place in the word.
    pub(super) fn encode(self, value: u32) -> u64 {
        u64::from(value) << self.shift
    }
}

pub(super) const MEM_OP: Field = Field { shift: 0, width: 5 };
/// The older way to give the level, with a bit for each. It also says whether the access hit.
pub(super) const MEM_LVL: Field = Field { shift: 5, width: 14 };
pub(super) const MEM_SNOOP: Field = Field { shift: 19, width: 5 };
const MEM_LOCK: Field = Field { shift: 24, width: 2 };
pub(super) const MEM_DTLB: Field = Field { shift: 26, width: 7 };
/// The newer way to give the level, as a number.
pub(super) const MEM_LVL_NUM: Field = Field { shift: 33, width: 4 };
pub(super) const MEM_REMOTE: Field = Field { shift: 37, width: 1 };
pub(super) const MEM_SNOOPX: Field = Field { shift: 38, width: 2 };
const MEM_BLK: Field = Field { shift: 40, width: 3 };
const MEM_HOPS: Field = Field { shift: 43, width: 3 };

/// The first bit of most fields.
pub(super) const NOT_AVAILABLE: u32 = 1;
/// The second and third bits of `mem_lvl` and `mem_dtlb`.
pub(super) const HIT: u32 = 2;
pub(super) const MISS: u32 = 4;
/// In those two fields, the bits for the levels start here.
const FIRST_LEVEL_BIT: u32 = 3;

const SNOOP_HITM: u32 = 0x10;
const LOCK_LOCKED: u32 = 2;
const BLK_DATA: u32 = 2;
const BLK_ADDR: u32 = 4;
const BLK_DATA_AND_ADDR: u32 = BLK_DATA | BLK_ADDR;
const LVLNUM_NA: u32 = 15;

/// By `mem_lvl_num`.
const LEVEL_NAMES: [&str; 15] = [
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

/// A level that has a bit in `mem_lvl`.
#[derive(Clone, Copy)]
struct OldLevel {
    name: &'static str,
    /// The same level in `mem_lvl_num`.
    number: u32,
    is_remote: bool,
}

/// In the order of their bits.
const OLD_LEVELS: [OldLevel; 11] = [
    OldLevel { name: "L1", number: PERFEV_MEM_L1, is_remote: false },
    OldLevel { name: "LFB/MAB", number: PERFEV_MEM_FILL_BUFFER, is_remote: false },
    OldLevel { name: "L2", number: PERFEV_MEM_L2, is_remote: false },
    OldLevel { name: "L3", number: PERFEV_MEM_L3, is_remote: false },
    OldLevel { name: "Local RAM", number: PERFEV_MEM_RAM, is_remote: false },
    OldLevel { name: "Remote RAM (1 hop)", number: PERFEV_MEM_RAM, is_remote: true },
    OldLevel { name: "Remote RAM (2 hops)", number: PERFEV_MEM_RAM, is_remote: true },
    OldLevel { name: "Remote Cache (1 hop)", number: PERFEV_MEM_ANY_CACHE, is_remote: true },
    OldLevel { name: "Remote Cache (2 hops)", number: PERFEV_MEM_ANY_CACHE, is_remote: true },
    OldLevel { name: "I/O", number: PERFEV_MEM_IO, is_remote: false },
    OldLevel { name: "Uncached", number: PERFEV_MEM_UNCACHED, is_remote: false },
];
/// By `mem_hops`.
const HOP_NAMES: [&str; 5] = ["", "core, same node ", "node, same socket ", "socket, same board ", "board "];
const UNKNOWN: &str = "N/A";

/// The `data_src` of a sample.
#[derive(Clone, Copy)]
pub struct DataSource(pub u64);

/// The entries whose bits are set.
fn selected<T: Copy>(bits: u32, entries: &[T]) -> impl Iterator<Item = T> {
    entries.iter().enumerate().filter(move |(bit, _)| bits >> bit & 1 == 1).map(|(_, entry)| *entry)
}

fn join_with_or(names: impl Iterator<Item = &'static str>) -> String {
    let joined = names.collect::<Vec<_>>().join(" or ");
    if joined.is_empty() { UNKNOWN.to_owned() } else { joined }
}

fn hit_or_miss_text(bits: u32) -> &'static str {
    if bits & HIT != 0 {
        " hit"
    } else if bits & MISS != 0 {
        " miss"
    } else {
        ""
    }
}

impl DataSource {
    fn get(self, field: Field) -> u32 {
        (self.0 >> field.shift) as u32 & ((1 << field.width) - 1)
    }

    fn level_number(self) -> Option<u32> {
        match self.get(MEM_LVL_NUM) {
            0 | LVLNUM_NA => None,
            level => Some(level),
        }
    }

    fn old_levels(self) -> impl Iterator<Item = OldLevel> {
        selected(self.get(MEM_LVL) >> FIRST_LEVEL_BIT, &OLD_LEVELS)
    }

    /// `PERFEV_MEM_LOAD` and its like; 0 if unknown.
    pub fn operation(self) -> u32 {
        self.get(MEM_OP) & !NOT_AVAILABLE
    }

    /// `PERFEV_MEM_L1` and its like, from either of the two level fields; 0 if unknown.
    pub fn level(self) -> u32 {
        self.level_number().or(self.old_levels().next().map(|old| old.number)).unwrap_or(0)
    }

    /// `PERFEV_MEM_HIT` and its like.
    pub fn flags(self) -> u32 {
        let flag = |bit: u32, is_set: bool| if is_set { bit } else { 0 };
        let is_remote = self.get(MEM_REMOTE) != 0 || self.old_levels().any(|old| old.is_remote);
        flag(PERFEV_MEM_HIT, self.get(MEM_LVL) & HIT != 0)
            | flag(PERFEV_MEM_MISS, self.get(MEM_LVL) & MISS != 0)
            | flag(PERFEV_MEM_REMOTE, is_remote)
            | flag(PERFEV_MEM_SNOOP_HITM, self.get(MEM_SNOOP) & SNOOP_HITM != 0)
            | flag(PERFEV_MEM_TLB_HIT, self.get(MEM_DTLB) & HIT != 0)
            | flag(PERFEV_MEM_TLB_MISS, self.get(MEM_DTLB) & MISS != 0)
            | flag(PERFEV_MEM_LOCKED, self.get(MEM_LOCK) & LOCK_LOCKED != 0)
            | flag(PERFEV_MEM_BLOCKED, self.get(MEM_BLK) & BLK_DATA_AND_ADDR != 0)
    }

    /// Such as "LOAD".
    pub fn operation_text(self) -> &'static str {
        selected(self.get(MEM_OP), &[UNKNOWN, "LOAD", "STORE", "PFETCH", "EXEC"]).next().unwrap_or("No")
    }

    /// Such as "L1 hit".
    pub fn level_text(self) -> String {
        let outcome = hit_or_miss_text(self.get(MEM_LVL));
        if let Some(level) = self.level_number() {
            let remote = if self.get(MEM_REMOTE) != 0 { "Remote " } else { "" };
            let hops = HOP_NAMES.get(self.get(MEM_HOPS) as usize).unwrap_or(&"");
            return format!("{remote}{hops}{}{outcome}", LEVEL_NAMES[level as usize]);
        }
        let levels = join_with_or(self.old_levels().map(|old| old.name));
        if levels == UNKNOWN { levels } else { levels + outcome }
    }

    /// Such as "HitM".
    pub fn snoop_text(self) -> String {
        let bits = self.get(MEM_SNOOP) | self.get(MEM_SNOOPX) << MEM_SNOOP.width;
        join_with_or(selected(bits, &[UNKNOWN, "None", "Hit", "Miss", "HitM", "Fwd", "Peer"]))
    }

    /// Such as "L1 or L2 hit".
    pub fn tlb_text(self) -> String {
        let bits = self.get(MEM_DTLB);
        let levels = selected(bits >> FIRST_LEVEL_BIT, &["L1", "L2", "Walker", "Fault"]);
        join_with_or(levels) + hit_or_miss_text(bits)
    }

    /// Whether the access was locked: "Yes", "No" or "N/A".
    pub fn lock_text(self) -> &'static str {
        selected(self.get(MEM_LOCK), &[UNKNOWN, "Yes"]).next().unwrap_or("No")
    }

    /// What blocked a load, such as "Data".
    pub fn block_text(self) -> &'static str {
        match self.get(MEM_BLK) {
            BLK_DATA => "Data",
            BLK_ADDR => "Addr",
            BLK_DATA_AND_ADDR => "Data Addr",
            _ => UNKNOWN,
        }
    }
}
