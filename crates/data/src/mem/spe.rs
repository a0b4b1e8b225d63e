//! The packets of Arm's Statistical Profiling Extension (Arm ARM, "Statistical Profiling Extension Sample
//! Record Specification"). A record is a run of packets that an End or a Timestamp packet closes.

use super::data_src::{HIT, MISS, NOT_AVAILABLE, shift};
use perfev_core::abi::{PERFEV_MEM_L1, PERFEV_MEM_L3, PERFEV_MEM_LOAD, PERFEV_MEM_STORE};

/// Bits of the Events packet.
mod event {
    pub const L1_ACCESS: u64 = 1 << 2;
    pub const L1_REFILL: u64 = 1 << 3;
    pub const TLB_ACCESS: u64 = 1 << 4;
    pub const TLB_WALK: u64 = 1 << 5;
    pub const LAST_LEVEL_ACCESS: u64 = 1 << 8;
    pub const LAST_LEVEL_MISS: u64 = 1 << 9;
    pub const REMOTE_ACCESS: u64 = 1 << 10;
}

const ADDRESS_BITS: u32 = 56;
const ADDRESS_MASK: u64 = (1 << ADDRESS_BITS) - 1;

/// One sampled operation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Operation {
    pub pc: u64,
    pub in_kernel: bool,
    pub address: u64,
    pub physical_address: u64,
    /// In cycles: from dispatch to completion, and to issue.
    pub latency: u64,
    pub issue_latency: u64,
    /// `PERFEV_MEM_LOAD`, `PERFEV_MEM_STORE`, or 0 for any other operation.
    pub kind: u32,
    pub events: u64,
    /// CONTEXTIDR, where the kernel keeps the thread's id if it is built to.
    pub context: Option<u32>,
    /// In ticks of the system counter.
    pub timestamp: Option<u64>,
}

impl Operation {
    /// The kernel's `data_src` for what the architecture defines. The Data Source packet is left aside:
    /// its meaning depends on the CPU model.
    pub fn data_src(&self) -> u64 {
        // The bit of the older level field, and the newer number.
        const L1: (u32, u32) = (1 << 3, PERFEV_MEM_L1);
        const L3: (u32, u32) = (1 << 6, PERFEV_MEM_L3);
        const TLB_WALKER: u32 = 1 << 5;
        let outcome = |access: u64, miss: u64| match self.events & (access | miss) {
            0 => None,
            seen => Some(if seen & miss != 0 { MISS } else { HIT }),
        };
        let last_level =
            outcome(event::LAST_LEVEL_ACCESS, event::LAST_LEVEL_MISS).map(|outcome| (outcome, L3));
        let first_level = outcome(event::L1_ACCESS, event::L1_REFILL).map(|outcome| (outcome, L1));
        let (outcome_bit, (old_level, level)) = last_level.or(first_level).unwrap_or((NOT_AVAILABLE, (0, 0)));
        let tlb =
            outcome(event::TLB_ACCESS, event::TLB_WALK).map_or(NOT_AVAILABLE, |outcome| outcome | TLB_WALKER);
        let fields = [
            (self.kind.max(NOT_AVAILABLE), 0),
            (outcome_bit | old_level, shift::OLD_LEVEL),
            (level, shift::LEVEL),
            (u32::from(self.events & event::REMOTE_ACCESS != 0), shift::REMOTE),
            (tlb, shift::TLB),
        ];
        fields.iter().fold(0, |all, &(value, shift)| all | u64::from(value) << shift)
    }

    fn set_address(&mut self, index: u8, payload: u64) {
        match index {
            0 => {
                self.in_kernel = payload >> 61 & 3 != 0;
                self.pc = payload & ADDRESS_MASK | if self.in_kernel { !ADDRESS_MASK } else { 0 };
            }
            // The top byte is a tag; bit 55 says which half of the address space this is.
            2 => self.address = ((payload << (64 - ADDRESS_BITS)) as i64 >> (64 - ADDRESS_BITS)) as u64,
            3 => self.physical_address = payload & ADDRESS_MASK,
            _ => {}
        }
    }
}

/// Gives each whole record to `each`, and returns how many bytes could not be decoded.
pub fn decode(mut bytes: &[u8], mut each: impl FnMut(&Operation)) -> usize {
    let (mut operation, mut record_bytes, mut skipped) = (Operation::default(), 0, 0);
    while let Some(&first) = bytes.first() {
        let Some((header, index, payload, len)) = packet(bytes) else {
            // Out of step: drop this record, and try again from the next byte.
            skipped += record_bytes + 1;
            (bytes, operation, record_bytes) = (&bytes[1..], Operation::default(), 0);
            continue;
        };
        bytes = &bytes[len..];
        record_bytes += if first == 0 { 0 } else { len };
        match header {
            0x71 => operation.timestamp = Some(payload),
            0x42 | 0x52 | 0x62 | 0x72 => operation.events = payload,
            0x64 | 0x65 => operation.context = Some(payload as u32),
            0x49 => operation.kind = if payload & 1 == 0 { PERFEV_MEM_LOAD } else { PERFEV_MEM_STORE },
            0x98..=0x9f if index == 0 => operation.latency = payload,
            0x98..=0x9f if index == 1 => operation.issue_latency = payload,
            0xb0..=0xb7 => operation.set_address(index, payload),
            _ => {}
        }
        if matches!(header, 0x01 | 0x71) {
            each(&operation);
            (operation, record_bytes) = (Operation::default(), 0);
        }
    }
    skipped + record_bytes
}

/// The header, index, payload and length of the packet that `bytes` starts with.
fn packet(bytes: &[u8]) -> Option<(u8, u8, u64, usize)> {
    let (header, high_index, header_len) = match *bytes {
        [padding_or_end @ (0x00 | 0x01), ..] => return Some((padding_or_end, 0, 0, 1)),
        [0x20..=0x23, 0x00, ..] => return Some((0, 0, 0, 2)),
        [extension @ 0x20..=0x23, header @ 0x40..=0xff, ..] => (header, extension & 3, 2),
        [header @ 0x40..=0xff, ..] => (header, 0, 1),
        _ => return None,
    };
    // Every header gives its payload's size, so packets of later versions can be passed over.
    let len = header_len + (1 << (header >> 4 & 3));
    let payload =
        bytes.get(header_len..len)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
    Some((header, high_index << 3 | header & 7, payload, len))
}
