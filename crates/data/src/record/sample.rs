//! A sample's fields, in the kernel's order, which is not the order of their bits.

use super::{
    Cursor, Decoder, PERFEV_COUNT_EXACT, PERFEV_SAMPLE_ADDR, PERFEV_SAMPLE_AUX, PERFEV_SAMPLE_BRANCH_STACK,
    PERFEV_SAMPLE_CALLCHAIN, PERFEV_SAMPLE_CGROUP, PERFEV_SAMPLE_CODE_PAGE_SIZE, PERFEV_SAMPLE_CPU,
    PERFEV_SAMPLE_DATA_PAGE_SIZE, PERFEV_SAMPLE_DATA_SRC, PERFEV_SAMPLE_ID, PERFEV_SAMPLE_IDENTIFIER,
    PERFEV_SAMPLE_IP, PERFEV_SAMPLE_PERIOD, PERFEV_SAMPLE_PHYS_ADDR, PERFEV_SAMPLE_RAW, PERFEV_SAMPLE_READ,
    PERFEV_SAMPLE_REGS_INTR, PERFEV_SAMPLE_REGS_USER, PERFEV_SAMPLE_STACK_USER, PERFEV_SAMPLE_STREAM_ID,
    PERFEV_SAMPLE_TID, PERFEV_SAMPLE_TIME, PERFEV_SAMPLE_TRANSACTION, PERFEV_SAMPLE_WEIGHT,
    PERFEV_SAMPLE_WEIGHT_STRUCT, halves, perfev_count, perfev_record,
};
use perfev_core::uapi::{BRANCH_COUNTERS, BRANCH_HW_INDEX, FORMAT_ID};
use std::ptr;

/// The fields up to the user stack, which is as far as most profilers go.
const UP_TO_STACK: u64 = PERFEV_SAMPLE_READ
    | PERFEV_SAMPLE_CALLCHAIN
    | PERFEV_SAMPLE_RAW
    | PERFEV_SAMPLE_BRANCH_STACK
    | PERFEV_SAMPLE_REGS_USER
    | PERFEV_SAMPLE_STACK_USER;

#[inline(always)]
fn start<T>(words: &[u64]) -> *const T {
    if words.is_empty() { ptr::null() } else { words.as_ptr().cast() }
}

/// The ABI word, and the registers, which are absent when it is 0.
#[inline(always)]
fn registers(from: &mut Cursor<'_>, count: u32) -> Option<(u32, *const u64, u32)> {
    let abi = from.word()?;
    let registers = from.words(if abi == 0 { 0 } else { count.into() })?;
    Some((abi as u32, start(registers), registers.len() as u32))
}

#[inline(always)]
pub(super) fn decode_callchain(record: &mut perfev_record, from: &mut Cursor<'_>) -> Option<()> {
    let count = from.word()?;
    (record.callchain, record.n_callchain) = (start(from.words(count)?), count as u32);
    Some(())
}

#[inline(always)]
pub(super) fn decode_raw(record: &mut perfev_record, from: &mut Cursor<'_>) -> Option<()> {
    record.n_raw = *from.0.first()? as u32;
    record.raw = from.words((u64::from(record.n_raw) + 4).div_ceil(8))?.as_ptr().wrapping_byte_add(4).cast();
    Some(())
}

impl Decoder<'_> {
    #[inline(always)]
    pub(super) fn decode_sample(&mut self, words: &[u64]) -> Option<()> {
        let (record, leading) = (&mut self.record, self.layout.leading);
        let mut from = Cursor(&words[1..]);
        if self.layout.is_usual() {
            let &[id, ip, ids, time, cpu] = from.words(5)? else { return None };
            (record.id, record.ip, record.time, record.cpu) = (id, ip, time, cpu as i32);
            (record.pid, record.tid) = halves(ids);
        } else {
            record.id = from.field(leading & PERFEV_SAMPLE_IDENTIFIER)?;
            record.ip = from.field(leading & PERFEV_SAMPLE_IP)?;
            (record.pid, record.tid) = halves(from.field(leading & PERFEV_SAMPLE_TID)?);
            if leading & PERFEV_SAMPLE_TIME != 0 {
                record.time = from.word()?;
            }
            record.addr = from.field(leading & PERFEV_SAMPLE_ADDR)?;
            if leading & PERFEV_SAMPLE_ID != 0 {
                record.id = from.word()?;
            }
            record.stream_id = from.field(leading & PERFEV_SAMPLE_STREAM_ID)?;
            record.cpu = from.field(leading & PERFEV_SAMPLE_CPU)? as i32;
        }
        if leading & PERFEV_SAMPLE_PERIOD != 0 {
            record.period = from.word()?;
        }
        if self.layout.following == 0 { Some(()) } else { self.decode_following(from) }
    }

    #[inline(never)]
    pub(super) fn decode_following(&mut self, mut from: Cursor<'_>) -> Option<()> {
        let present = self.layout.following;
        if present & PERFEV_SAMPLE_READ != 0 {
            from.0 = self.decode_counts(from.0)?;
        }
        let record = &mut self.record;
        if present & PERFEV_SAMPLE_CALLCHAIN != 0 {
            decode_callchain(record, &mut from)?;
        }
        if present & PERFEV_SAMPLE_RAW != 0 {
            decode_raw(record, &mut from)?;
        }
        if present & PERFEV_SAMPLE_BRANCH_STACK != 0 {
            from.0 = self.decode_branches(from.0)?;
        }
        let record = &mut self.record;
        if present & PERFEV_SAMPLE_REGS_USER != 0 {
            (record.regs_abi, record.regs, record.n_regs) = registers(&mut from, self.layout.n_regs_user)?;
        }
        if present & PERFEV_SAMPLE_STACK_USER != 0 {
            let room = from.word()?;
            record.stack = start(from.words(room.div_ceil(8))?);
            record.n_stack = from.field(room)?.min(room) as u32;
        }
        if present & !UP_TO_STACK == 0 { Some(()) } else { self.decode_last(from) }
    }

    #[inline(never)]
    fn decode_last(&mut self, mut from: Cursor<'_>) -> Option<()> {
        let (record, present) = (&mut self.record, self.layout.following);
        let weight = from.field(present & (PERFEV_SAMPLE_WEIGHT | PERFEV_SAMPLE_WEIGHT_STRUCT))?;
        record.weight = weight;
        if present & PERFEV_SAMPLE_WEIGHT_STRUCT != 0 {
            record.weight = weight & 0xffff_ffff;
            (record.weight2, record.weight3) = ((weight >> 32) as u32 & 0xffff, (weight >> 48) as u32);
        }
        record.data_src = from.field(present & PERFEV_SAMPLE_DATA_SRC)?;
        record.transaction = from.field(present & PERFEV_SAMPLE_TRANSACTION)?;
        if present & PERFEV_SAMPLE_REGS_INTR != 0 {
            (record.regs_intr_abi, record.regs_intr, record.n_regs_intr) =
                registers(&mut from, self.layout.n_regs_intr)?;
        }
        record.phys_addr = from.field(present & PERFEV_SAMPLE_PHYS_ADDR)?;
        record.cgroup = from.field(present & PERFEV_SAMPLE_CGROUP)?;
        record.data_page_size = from.field(present & PERFEV_SAMPLE_DATA_PAGE_SIZE)?;
        record.code_page_size = from.field(present & PERFEV_SAMPLE_CODE_PAGE_SIZE)?;
        let aux_bytes = from.field(present & PERFEV_SAMPLE_AUX)?;
        (record.aux, record.n_aux) = (start(from.words(aux_bytes.div_ceil(8))?), aux_bytes as u32);
        Some(())
    }

    /// Returns the words that are left.
    #[inline(never)]
    fn decode_branches<'w>(&mut self, words: &'w [u64]) -> Option<&'w [u64]> {
        let (record, options, mut from) = (&mut self.record, self.layout.branch_type, Cursor(words));
        let count = from.word()?;
        // A PMU that gave no stack at all writes no index either. Only the length of the rest tells that
        // from an empty stack, and only if nothing of varying length follows.
        let later = self.layout.following & !UP_TO_STACK;
        let varying =
            PERFEV_SAMPLE_REGS_USER | PERFEV_SAMPLE_STACK_USER | PERFEV_SAMPLE_REGS_INTR | PERFEV_SAMPLE_AUX;
        let indexed =
            count != 0 || self.layout.following & varying != 0 || from.0.len() > later.count_ones() as usize;
        record.branch_hw_index = if indexed { from.field(options & BRANCH_HW_INDEX)? } else { 0 };
        (record.branches, record.n_branches) = (start(from.words(count.checked_mul(3)?)?), count as u32);
        record.branch_counters = start(from.words(if options & BRANCH_COUNTERS != 0 { count } else { 0 })?);
        Some(from.0)
    }

    /// Returns the words that are left.
    #[inline(never)]
    pub(super) fn decode_counts<'w>(&mut self, words: &'w [u64]) -> Option<&'w [u64]> {
        let Self { id_index, counts, record, .. } = self;
        let (format, mut from) = (self.layout.read_format, Cursor(words));
        counts.clear();
        format.parse(&mut from, |position, id, reading| {
            let evsel = format.has(FORMAT_ID).then(|| id_index.find(id)).flatten();
            let evsel = evsel.map(|index| &id_index.evsels()[index as usize]);
            counts.push(perfev_count {
                value: reading.value,
                raw: reading.value,
                enabled_ns: reading.enabled,
                running_ns: reading.running,
                lost: reading.lost,
                event: evsel.map_or(record.event.saturating_add(position as u32), |evsel| evsel.event),
                status: PERFEV_COUNT_EXACT,
                cpu: record.cpu,
                tid: record.tid,
                part: evsel.map_or(-1, |evsel| evsel.part as i32),
                reserved: 0,
            });
        })?;
        (record.counts, record.n_counts) = (counts.as_ptr(), counts.len() as u32);
        Some(from.0)
    }
}
