//! The packets of Arm's Statistical Profiling Extension (Arm ARM, "Statistical Profiling Extension Sample
//! Record Specification"). A record is a run of packets that an End or a Timestamp packet closes.

use super::data_src::{HIT, MEM_DTLB, MEM_LVL, MEM_LVL_NUM, MEM_OP, MEM_REMOTE, MISS, NOT_AVAILABLE};
use super::spe_source::{self, LVL_L1, LVL_L3};
use perfev_core::abi::{PERFEV_MEM_L1, PERFEV_MEM_L3, PERFEV_MEM_LOAD, PERFEV_MEM_STORE};

/// The header byte of each packet. Where there are several, they differ in the payload's size or in the index.
mod header {
    pub const PADDING: u8 = 0x00;
    pub const END: u8 = 0x01;
    /// These come before another header, and give the two high bits of its index.
    pub const EXTENDED_FIRST: u8 = 0x20;
    pub const EXTENDED_LAST: u8 = 0x23;
    /// Every header from here up has a payload.
    pub const FIRST_WITH_PAYLOAD: u8 = 0x40;
    pub const EVENTS_8: u8 = 0x42;
    pub const EVENTS_16: u8 = 0x52;
    pub const EVENTS_32: u8 = 0x62;
    pub const EVENTS_64: u8 = 0x72;
    pub const DATA_SOURCE_8: u8 = 0x43;
    pub const DATA_SOURCE_16: u8 = 0x53;
    pub const LOAD_OR_STORE: u8 = 0x49;
    pub const CONTEXT_EL1: u8 = 0x64;
    pub const CONTEXT_EL2: u8 = 0x65;
    pub const TIMESTAMP: u8 = 0x71;
    pub const COUNTER_FIRST: u8 = 0x98;
    pub const COUNTER_LAST: u8 = 0x9f;
    pub const ADDRESS_FIRST: u8 = 0xb0;
    pub const ADDRESS_LAST: u8 = 0xb7;
}

/// What a Counter or an Address packet holds, by its index.
mod index {
    pub const TOTAL_LATENCY: u8 = 0;
    pub const ISSUE_LATENCY: u8 = 1;
    pub const PC: u8 = 0;
    pub const DATA_VIRTUAL: u8 = 2;
    pub const DATA_PHYSICAL: u8 = 3;
}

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
/// In the payload that gives the PC. They are 0 in user mode.
const EXCEPTION_LEVEL_BITS: u64 = 3 << 61;

/// One sampled operation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Operation {
    /// The address of the instruction.
    pub pc: u64,
    /// Whether it ran above EL0.
    pub in_kernel: bool,
    /// The virtual address of its data.
    pub address: u64,
    /// The physical address of its data.
    pub physical_address: u64,
    /// Cycles from dispatch to completion.
    pub latency: u64,
    /// Cycles from dispatch to issue.
    pub issue_latency: u64,
    /// `PERFEV_MEM_LOAD`, `PERFEV_MEM_STORE`, or 0 for any other operation.
    pub kind: u32,
    /// The payload of the Events packet.
    pub events: u64,
    /// The payload of the Data Source packet.
    pub source: Option<u64>,
    /// CONTEXTIDR, where the kernel keeps the thread's id if it is built to.
    pub context: Option<u32>,
    /// In ticks of the system counter.
    pub timestamp: Option<u64>,
}

impl Operation {
    /// The kernel's `data_src`. Unless the core is known, only the architecture's events say where a load was served.
    pub fn data_src(&self, is_known_core: bool) -> u64 {
        const TLB_WALKER: u32 = 1 << 5;
        let source = self.source.filter(|_| is_known_core && self.kind == PERFEV_MEM_LOAD);
        let level = if let Some(level) = source.and_then(spe_source::decode) {
            level
        } else if let Some(outcome) = self.hit_or_miss(event::LAST_LEVEL_ACCESS, event::LAST_LEVEL_MISS) {
            MEM_LVL.encode(outcome | LVL_L3) | MEM_LVL_NUM.encode(PERFEV_MEM_L3)
        } else if let Some(outcome) = self.hit_or_miss(event::L1_ACCESS, event::L1_REFILL) {
            MEM_LVL.encode(outcome | LVL_L1) | MEM_LVL_NUM.encode(PERFEV_MEM_L1)
        } else {
            MEM_LVL.encode(NOT_AVAILABLE)
        };
        let tlb = match self.hit_or_miss(event::TLB_ACCESS, event::TLB_WALK) {
            Some(outcome) => outcome | TLB_WALKER,
            None => NOT_AVAILABLE,
        };
        let operation = if self.kind == 0 { NOT_AVAILABLE } else { self.kind };
        let is_remote = self.events & event::REMOTE_ACCESS != 0;
        MEM_OP.encode(operation) | level | MEM_REMOTE.encode(is_remote.into()) | MEM_DTLB.encode(tlb)
    }

    /// `HIT` or `MISS`, given a cache's two event bits. `None` if the cache was not accessed.
    fn hit_or_miss(&self, access: u64, miss: u64) -> Option<u32> {
        if self.events & miss != 0 {
            Some(MISS)
        } else if self.events & access != 0 {
            Some(HIT)
        } else {
            None
        }
    }

    fn apply(&mut self, packet: &Packet) {
        let payload = packet.payload;
        match packet.header {
            header::TIMESTAMP => self.timestamp = Some(payload),
            header::EVENTS_8 | header::EVENTS_16 | header::EVENTS_32 | header::EVENTS_64 => {
                self.events = payload
            }
            header::DATA_SOURCE_8 | header::DATA_SOURCE_16 => self.source = Some(payload),
            header::CONTEXT_EL1 | header::CONTEXT_EL2 => self.context = Some(payload as u32),
            header::LOAD_OR_STORE => {
                self.kind = if payload & 1 == 0 { PERFEV_MEM_LOAD } else { PERFEV_MEM_STORE }
            }
            header::COUNTER_FIRST..=header::COUNTER_LAST => match packet.index {
                index::TOTAL_LATENCY => self.latency = payload,
                index::ISSUE_LATENCY => self.issue_latency = payload,
                _ => {}
            },
            header::ADDRESS_FIRST..=header::ADDRESS_LAST => self.set_address(packet.index, payload),
            _ => {}
        }
    }

    fn set_address(&mut self, index: u8, payload: u64) {
        const TAG_BITS: u32 = u64::BITS - ADDRESS_BITS;
        match index {
            index::PC => {
                self.in_kernel = payload & EXCEPTION_LEVEL_BITS != 0;
                self.pc = if self.in_kernel { payload | !ADDRESS_MASK } else { payload & ADDRESS_MASK };
            }
            // The top byte is a tag. Bit 55 says which half of the address space this is, so it is extended.
            index::DATA_VIRTUAL => self.address = ((payload << TAG_BITS) as i64 >> TAG_BITS) as u64,
            index::DATA_PHYSICAL => self.physical_address = payload & ADDRESS_MASK,
            _ => {}
        }
    }
}

/// One packet of a record.
struct Packet {
    header: u8,
    index: u8,
    payload: u64,
    /// In bytes, with the header.
    len: usize,
}

impl Packet {
    /// The packet that `bytes` starts with, if it is valid and whole.
    fn parse(bytes: &[u8]) -> Option<Self> {
        use header::{END, EXTENDED_FIRST, EXTENDED_LAST, FIRST_WITH_PAYLOAD, PADDING};
        match *bytes {
            [header @ (PADDING | END), ..] => Some(Self { header, index: 0, payload: 0, len: 1 }),
            [EXTENDED_FIRST..=EXTENDED_LAST, PADDING, ..] => {
                Some(Self { header: PADDING, index: 0, payload: 0, len: 2 })
            }
            [extension @ EXTENDED_FIRST..=EXTENDED_LAST, FIRST_WITH_PAYLOAD..=u8::MAX, ..] => {
                let mut packet = Self::parse_with_payload(&bytes[1..])?;
                packet.index |= (extension - EXTENDED_FIRST) << 3;
                packet.len += 1;
                Some(packet)
            }
            [FIRST_WITH_PAYLOAD..=u8::MAX, ..] => Self::parse_with_payload(bytes),
            _ => None,
        }
    }

    /// Bits 0 to 2 of a header are the index, and bits 4 and 5 the logarithm of the payload's size. So packets
    /// of later versions of SPE can be skipped.
    fn parse_with_payload(bytes: &[u8]) -> Option<Self> {
        let (&header, rest) = bytes.split_first()?;
        let payload_len = 1 << (header >> 4 & 0b11);
        let payload =
            rest.get(..payload_len)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        Some(Self { header, index: header & 0b111, payload, len: 1 + payload_len })
    }
}

/// Gives each whole record to `each`, and returns how many bytes could not be decoded.
pub fn decode(mut bytes: &[u8], mut each: impl FnMut(&Operation)) -> usize {
    let mut operation = Operation::default();
    let mut record_bytes = 0;
    let mut skipped = 0;
    while let Some(&first) = bytes.first() {
        let Some(packet) = Packet::parse(bytes) else {
            // No packet starts here. Drop this record, and try again from the next byte.
            skipped += record_bytes + 1;
            bytes = &bytes[1..];
            operation = Operation::default();
            record_bytes = 0;
            continue;
        };
        bytes = &bytes[packet.len..];
        if first != header::PADDING {
            record_bytes += packet.len;
        }
        operation.apply(&packet);
        if matches!(packet.header, header::END | header::TIMESTAMP) {
            each(&operation);
            operation = Operation::default();
            record_bytes = 0;
        }
    }
    skipped + record_bytes
}
