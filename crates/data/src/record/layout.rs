//! Where an event's records keep their fields.

use super::read_format::ReadFormat;
use perfev_core::abi::{
    PERFEV_SAMPLE_ADDR, PERFEV_SAMPLE_AUX, PERFEV_SAMPLE_BRANCH_STACK, PERFEV_SAMPLE_CALLCHAIN,
    PERFEV_SAMPLE_CPU, PERFEV_SAMPLE_ID, PERFEV_SAMPLE_IDENTIFIER, PERFEV_SAMPLE_IP, PERFEV_SAMPLE_PERIOD,
    PERFEV_SAMPLE_RAW, PERFEV_SAMPLE_READ, PERFEV_SAMPLE_REGS_INTR, PERFEV_SAMPLE_REGS_USER,
    PERFEV_SAMPLE_STACK_USER, PERFEV_SAMPLE_STREAM_ID, PERFEV_SAMPLE_TID, PERFEV_SAMPLE_TIME,
};
use perfev_core::uapi::{Attr, KNOWN_SAMPLE_FIELDS, flag};

/// The length of a `perf_branch_entry`: from, to and flags.
pub(super) const BRANCH_ENTRY_WORDS: usize = 3;

/// The leading fields that the library asks for by default. The decoder has a fast path for them.
const USUAL: u64 =
    PERFEV_SAMPLE_IDENTIFIER | PERFEV_SAMPLE_IP | PERFEV_SAMPLE_TID | PERFEV_SAMPLE_TIME | PERFEV_SAMPLE_CPU;

/// The one-word fields that a sample starts with, in their order.
const LEADING: [u64; 9] = [
    PERFEV_SAMPLE_IDENTIFIER,
    PERFEV_SAMPLE_IP,
    PERFEV_SAMPLE_TID,
    PERFEV_SAMPLE_TIME,
    PERFEV_SAMPLE_ADDR,
    PERFEV_SAMPLE_ID,
    PERFEV_SAMPLE_STREAM_ID,
    PERFEV_SAMPLE_CPU,
    PERFEV_SAMPLE_PERIOD,
];

/// The fields of a sample_id, in their order. Under `sample_id_all`, one ends every record but a sample.
pub(super) const SAMPLE_ID_FIELDS: [u64; 6] = [
    PERFEV_SAMPLE_TID,
    PERFEV_SAMPLE_TIME,
    PERFEV_SAMPLE_ID,
    PERFEV_SAMPLE_STREAM_ID,
    PERFEV_SAMPLE_CPU,
    PERFEV_SAMPLE_IDENTIFIER,
];

/// What an attr says about the layout of its records. Sets of fields are `PERFEV_SAMPLE_*` bits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Layout {
    /// The leading one-word fields of a sample.
    pub leading: u64,
    /// The fields after them. Empty if `sample_type` has an unknown bit, whose field could lie anywhere among them.
    pub following: u64,
    /// The fields of the sample_id that ends the other records.
    pub sample_id: u64,
    /// That of the counts in samples and READ records.
    pub read_format: ReadFormat,
    /// The attr's `branch_sample_type`.
    pub branch_type: u64,
    /// How many registers REGS_USER has.
    pub n_regs_user: u32,
    /// How many registers REGS_INTR has.
    pub n_regs_intr: u32,
}

fn union(fields: &[u64]) -> u64 {
    fields.iter().fold(0, |all, field| all | field)
}

/// How many of the `present` fields come before `field` in `order`.
fn rank<'a>(order: impl Iterator<Item = &'a u64>, present: u64, field: u64) -> Option<usize> {
    order.filter(|&other| present & other != 0).position(|&other| other == field)
}

impl Layout {
    /// The layout of the records that `attr` asks for.
    pub fn of(attr: &Attr) -> Self {
        let all = attr.sample_type;
        Self {
            leading: all & union(&LEADING),
            following: if all & !KNOWN_SAMPLE_FIELDS == 0 { all & !union(&LEADING) } else { 0 },
            sample_id: if attr.has(flag::SAMPLE_ID_ALL) { all & union(&SAMPLE_ID_FIELDS) } else { 0 },
            read_format: ReadFormat(attr.read_format),
            branch_type: attr.branch_sample_type,
            n_regs_user: attr.regs_user.count_ones(),
            n_regs_intr: attr.regs_intr.count_ones(),
        }
    }

    /// Whether the leading fields are id, ip, tid, time and cpu, with or without a period.
    #[inline]
    pub fn is_usual(&self) -> bool {
        self.leading & !PERFEV_SAMPLE_PERIOD == USUAL
    }

    /// The index of a leading field among a sample's words.
    pub fn sample_word(&self, field: u64) -> Option<usize> {
        rank(LEADING.iter(), self.leading, field).map(|rank| rank + 1)
    }

    /// The distance of a sample_id's field from the record's end, in words.
    pub fn sample_id_word(&self, field: u64) -> Option<usize> {
        rank(SAMPLE_ID_FIELDS.iter().rev(), self.sample_id, field).map(|rank| rank + 1)
    }

    /// The length of the sample_id, in words.
    pub fn sample_id_words(&self) -> usize {
        self.sample_id.count_ones() as usize
    }

    /// The size of a sample with a call chain of `frames` and a group of `members`. A tracepoint's payload
    /// and a branch stack vary, and are taken at a usual size.
    pub fn sample_bytes(attr: &Attr, frames: usize, members: usize) -> usize {
        const USUAL_PAYLOAD_BYTES: usize = 256;
        const USUAL_BRANCHES: usize = 32;
        let layout = Self::of(attr);
        let sizes = [
            (PERFEV_SAMPLE_READ, 8 * layout.read_format.words(members)),
            (PERFEV_SAMPLE_CALLCHAIN, 8 * frames),
            (PERFEV_SAMPLE_RAW, USUAL_PAYLOAD_BYTES),
            (PERFEV_SAMPLE_BRANCH_STACK, 8 * BRANCH_ENTRY_WORDS * USUAL_BRANCHES),
            (PERFEV_SAMPLE_REGS_USER, 8 * layout.n_regs_user as usize),
            (PERFEV_SAMPLE_STACK_USER, 8 + attr.stack_user as usize),
            (PERFEV_SAMPLE_REGS_INTR, 8 * layout.n_regs_intr as usize),
            (PERFEV_SAMPLE_AUX, attr.aux_sample_size as usize),
        ];
        let present = sizes.iter().filter(|(field, _)| attr.sample_type & field != 0);
        // The header, and one word for each field: its value, or its length.
        let fixed = 8 + 8 * attr.sample_type.count_ones() as usize;
        present.fold(fixed, |sum, (_, bytes)| sum.saturating_add(*bytes))
    }
}
