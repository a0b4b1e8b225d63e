//! SPE's Data Source packet, which says where a load was served from. Its values depend on the core, and Arm's own
//! cores share one set.

use super::data_src::{HIT, MEM_LVL, MEM_LVL_NUM, MEM_REMOTE, MEM_SNOOP, MEM_SNOOPX};
use perfev_core::abi::{PERFEV_MEM_ANY_CACHE, PERFEV_MEM_L1, PERFEV_MEM_L2, PERFEV_MEM_L3, PERFEV_MEM_RAM};

const IMPLEMENTER_ARM: u64 = 0x41;
/// The part numbers in MIDR_EL1 of the cores that use the values below.
const KNOWN_PARTS: [u64; 15] = [
    0xd0c, // Neoverse N1
    0xd40, // Neoverse V1
    0xd44, // Cortex-X1
    0xd49, // Neoverse N2
    0xd4b, // Cortex-A78C
    0xd4c, // Cortex-X1C
    0xd4d, // Cortex-A715
    0xd4e, // Cortex-X3
    0xd4f, // Neoverse V2
    0xd81, // Cortex-A720
    0xd82, // Cortex-X4
    0xd84, // Neoverse V3
    0xd85, // Cortex-X925
    0xd87, // Cortex-A725
    0xd89, // Cortex-A720AE
];

// The packet's values.
const L1D: u64 = 0x0;
const L2: u64 = 0x8;
const PEER_CORE: u64 = 0x9;
const LOCAL_CLUSTER: u64 = 0xa;
const SYSTEM_CACHE: u64 = 0xb;
const PEER_CLUSTER: u64 = 0xc;
const REMOTE: u64 = 0xd;
const DRAM: u64 = 0xe;

// Bits of `mem_lvl`.
pub(super) const LVL_L1: u32 = 1 << 3;
const LVL_L2: u32 = 1 << 5;
pub(super) const LVL_L3: u32 = 1 << 6;
const LVL_LOCAL_RAM: u32 = 1 << 7;
const LVL_REMOTE_CACHE: u32 = 1 << 10;

/// Whether a core's Data Source packets can be decoded. `cpu_id` is its MIDR_EL1, in hexadecimal.
pub fn is_known_core(cpu_id: &str) -> bool {
    let midr = u64::from_str_radix(cpu_id.trim_start_matches("0x"), 16).unwrap_or(0);
    midr >> 24 & 0xff == IMPLEMENTER_ARM && KNOWN_PARTS.contains(&(midr >> 4 & 0xfff))
}

/// The level and snoop fields of `data_src` for a known core's packet. `None` for a reserved value.
pub(super) fn decode(source: u64) -> Option<u64> {
    const SNOOP_NONE: u32 = 2;
    const SNOOP_HIT: u32 = 4;
    const SNOOPX_PEER: u32 = 2;
    let hit_in = |bit: u32, number: u32| MEM_LVL.encode(HIT | bit) | MEM_LVL_NUM.encode(number);
    let not_snooped = MEM_SNOOP.encode(SNOOP_NONE);
    let from_peer = MEM_SNOOPX.encode(SNOOPX_PEER);
    Some(match source {
        L1D => hit_in(LVL_L1, PERFEV_MEM_L1) | not_snooped,
        L2 => hit_in(LVL_L2, PERFEV_MEM_L2) | not_snooped,
        PEER_CORE => hit_in(LVL_L2, PERFEV_MEM_L2) | from_peer,
        LOCAL_CLUSTER | PEER_CLUSTER => hit_in(LVL_L3, PERFEV_MEM_L3) | from_peer,
        SYSTEM_CACHE => hit_in(LVL_L3, PERFEV_MEM_L3) | MEM_SNOOP.encode(SNOOP_HIT),
        REMOTE => hit_in(LVL_REMOTE_CACHE, PERFEV_MEM_ANY_CACHE) | MEM_REMOTE.encode(1) | from_peer,
        DRAM => hit_in(LVL_LOCAL_RAM, PERFEV_MEM_RAM) | not_snooped,
        _ => return None,
    })
}
