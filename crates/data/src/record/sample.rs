//! A sample's fields, in the kernel's order, which is not the order of their bits.
//!
//! Each function returns `None` if the sample ends too early. One that is not inlined takes the words by value,
//! and returns those that are left, so that its caller's cursor can stay in registers.

use super::cursor::Cursor;
use super::id_index::IdIndex;
use super::layout::{BRANCH_ENTRY_WORDS, Layout};
use super::read_format::ReadFormat;
use super::words::halves;
use perfev_core::abi::{
    PERFEV_COUNT_EXACT, PERFEV_COUNT_INCOMPLETE, PERFEV_SAMPLE_ADDR, PERFEV_SAMPLE_AUX,
    PERFEV_SAMPLE_BRANCH_STACK, PERFEV_SAMPLE_CALLCHAIN, PERFEV_SAMPLE_CGROUP, PERFEV_SAMPLE_CODE_PAGE_SIZE,
    PERFEV_SAMPLE_CPU, PERFEV_SAMPLE_DATA_PAGE_SIZE, PERFEV_SAMPLE_DATA_SRC, PERFEV_SAMPLE_ID,
    PERFEV_SAMPLE_IDENTIFIER, PERFEV_SAMPLE_IP, PERFEV_SAMPLE_PERIOD, PERFEV_SAMPLE_PHYS_ADDR,
    PERFEV_SAMPLE_RAW, PERFEV_SAMPLE_READ, PERFEV_SAMPLE_REGS_INTR, PERFEV_SAMPLE_REGS_USER,
    PERFEV_SAMPLE_SERVER_PIDS, PERFEV_SAMPLE_STACK_USER, PERFEV_SAMPLE_STREAM_ID, PERFEV_SAMPLE_TID,
    PERFEV_SAMPLE_TIME, PERFEV_SAMPLE_TRANSACTION, PERFEV_SAMPLE_WEIGHT, PERFEV_SAMPLE_WEIGHT_STRUCT,
    perfev_count, perfev_record,
};
use perfev_core::uapi::{BRANCH_COUNTERS, BRANCH_HW_INDEX, FORMAT_ID};
use std::ptr;

/// The fields up to the user stack, which is as far as most profilers go.
const UP_TO_STACK: u64 = PERFEV_SAMPLE_READ
    | PERFEV_SAMPLE_CALLCHAIN
    | PERFEV_SAMPLE_RAW
    | PERFEV_SAMPLE_BRANCH_STACK
    | PERFEV_SAMPLE_REGS_USER
    | PERFEV_SAMPLE_SERVER_PIDS
    | PERFEV_SAMPLE_STACK_USER;

/// The fields after the branch stack whose length varies.
const VARYING_AFTER_BRANCHES: u64 = PERFEV_SAMPLE_REGS_USER
    | PERFEV_SAMPLE_SERVER_PIDS
    | PERFEV_SAMPLE_STACK_USER
    | PERFEV_SAMPLE_REGS_INTR
    | PERFEV_SAMPLE_AUX;

/// The content of REGS_USER or REGS_INTR.
struct Registers<'a> {
    abi: u32,
    /// Empty if `abi` is 0.
    values: &'a [u64],
}

#[inline]
fn pointer_or_null<T>(words: &[u64]) -> *const T {
    if words.is_empty() { ptr::null() } else { words.as_ptr().cast() }
}

#[inline]
fn take_registers<'a>(from: &mut Cursor<'a>, count: u32) -> Option<Registers<'a>> {
    let abi = from.word()?;
    let values = from.words(if abi == 0 { 0 } else { count.into() })?;
    Some(Registers { abi: abi as u32, values })
}

/// The fields of [`Layout::leading`].
#[inline(always)]
pub(super) fn decode_leading(
    record: &mut perfev_record,
    layout: &Layout,
    from: &mut Cursor<'_>,
) -> Option<()> {
    let present = layout.leading;
    if layout.is_usual() {
        let &[id, ip, pid_tid, time, cpu] = from.words(5)? else { return None };
        record.id = id;
        record.ip = ip;
        record.time = time;
        record.cpu = cpu as i32;
        (record.pid, record.tid) = halves(pid_tid);
    } else {
        record.id = from.field(present & PERFEV_SAMPLE_IDENTIFIER)?;
        record.ip = from.field(present & PERFEV_SAMPLE_IP)?;
        (record.pid, record.tid) = halves(from.field(present & PERFEV_SAMPLE_TID)?);
        if present & PERFEV_SAMPLE_TIME != 0 {
            record.time = from.word()?;
        }
        record.addr = from.field(present & PERFEV_SAMPLE_ADDR)?;
        if present & PERFEV_SAMPLE_ID != 0 {
            record.id = from.word()?;
        }
        record.stream_id = from.field(present & PERFEV_SAMPLE_STREAM_ID)?;
        record.cpu = from.field(present & PERFEV_SAMPLE_CPU)? as i32;
    }
    if present & PERFEV_SAMPLE_PERIOD != 0 {
        record.period = from.word()?;
    }
    Some(())
}

/// The fields of [`Layout::following`].
#[inline(always)]
pub(super) fn decode_following(
    record: &mut perfev_record,
    layout: &Layout,
    id_index: &mut IdIndex,
    counts: &mut Vec<perfev_count>,
    mut from: Cursor<'_>,
) -> Option<()> {
    let present = layout.following;
    if present & PERFEV_SAMPLE_READ != 0 {
        from = Cursor(decode_counts(record, layout.read_format, id_index, counts, from.rest())?);
    }
    if present & PERFEV_SAMPLE_CALLCHAIN != 0 {
        decode_callchain(record, &mut from)?;
    }
    if present & PERFEV_SAMPLE_RAW != 0 {
        decode_raw(record, &mut from)?;
    }
    if present & PERFEV_SAMPLE_BRANCH_STACK != 0 {
        from = Cursor(decode_branches(record, layout, from.rest())?);
    }
    if present & PERFEV_SAMPLE_REGS_USER != 0 {
        let registers = take_registers(&mut from, layout.n_regs_user)?;
        record.regs_abi = registers.abi;
        record.regs = pointer_or_null(registers.values);
        record.n_regs = registers.values.len() as u32;
    }
    if present & PERFEV_SAMPLE_SERVER_PIDS != 0 {
        let count = from.word()?;
        from.words(count)?;
    }
    if present & PERFEV_SAMPLE_STACK_USER != 0 {
        let size = from.word()?;
        record.stack = pointer_or_null(from.words(size.div_ceil(8))?);
        // `dyn_size` is absent if `size` is 0.
        let dyn_size = from.field(size)?;
        record.n_stack = dyn_size.min(size) as u32;
    }
    if present & !UP_TO_STACK == 0 { Some(()) } else { decode_after_stack(record, layout, from) }
}

#[inline(always)]
pub(super) fn decode_callchain(record: &mut perfev_record, from: &mut Cursor<'_>) -> Option<()> {
    let count = from.word()?;
    record.callchain = pointer_or_null(from.words(count)?);
    record.n_callchain = count as u32;
    Some(())
}

/// A 32-bit size and then the payload, padded together to whole words.
#[inline(always)]
pub(super) fn decode_raw(record: &mut perfev_record, from: &mut Cursor<'_>) -> Option<()> {
    const SIZE_BYTES: usize = size_of::<u32>();
    record.n_raw = *from.rest().first()? as u32;
    let words = from.words((u64::from(record.n_raw) + SIZE_BYTES as u64).div_ceil(8))?;
    record.raw = words.as_ptr().wrapping_byte_add(SIZE_BYTES).cast();
    Some(())
}

#[inline(never)]
fn decode_after_stack(record: &mut perfev_record, layout: &Layout, mut from: Cursor<'_>) -> Option<()> {
    let present = layout.following;
    let weight = from.field(present & (PERFEV_SAMPLE_WEIGHT | PERFEV_SAMPLE_WEIGHT_STRUCT))?;
    record.weight = weight;
    if present & PERFEV_SAMPLE_WEIGHT_STRUCT != 0 {
        record.weight = u64::from(weight as u32);
        record.weight2 = u32::from((weight >> 32) as u16);
        record.weight3 = u32::from((weight >> 48) as u16);
    }
    record.data_src = from.field(present & PERFEV_SAMPLE_DATA_SRC)?;
    record.transaction = from.field(present & PERFEV_SAMPLE_TRANSACTION)?;
    if present & PERFEV_SAMPLE_REGS_INTR != 0 {
        let registers = take_registers(&mut from, layout.n_regs_intr)?;
        record.regs_intr_abi = registers.abi;
        record.regs_intr = pointer_or_null(registers.values);
        record.n_regs_intr = registers.values.len() as u32;
    }
    record.phys_addr = from.field(present & PERFEV_SAMPLE_PHYS_ADDR)?;
    record.cgroup = from.field(present & PERFEV_SAMPLE_CGROUP)?;
    record.data_page_size = from.field(present & PERFEV_SAMPLE_DATA_PAGE_SIZE)?;
    record.code_page_size = from.field(present & PERFEV_SAMPLE_CODE_PAGE_SIZE)?;
    let aux_bytes = from.field(present & PERFEV_SAMPLE_AUX)?;
    record.aux = pointer_or_null(from.words(aux_bytes.div_ceil(8))?);
    record.n_aux = aux_bytes as u32;
    Some(())
}

#[inline(never)]
fn decode_branches<'w>(record: &mut perfev_record, layout: &Layout, words: &'w [u64]) -> Option<&'w [u64]> {
    let mut from = Cursor(words);
    let count = from.word()?;
    // If the PMU gave no branch stack, the kernel writes a count of 0 and no `hw_idx`. An empty stack has a count
    // of 0 and a `hw_idx`. The length of the rest tells the two apart, unless a field of varying length follows.
    let later_words = (layout.following & !UP_TO_STACK).count_ones() as usize;
    let has_stack =
        count != 0 || layout.following & VARYING_AFTER_BRANCHES != 0 || from.rest().len() > later_words;
    record.branch_hw_index = if has_stack { from.field(layout.branch_type & BRANCH_HW_INDEX)? } else { 0 };
    record.branches = pointer_or_null(from.words(count.checked_mul(BRANCH_ENTRY_WORDS as u64)?)?);
    record.n_branches = count as u32;
    let n_counters = if layout.branch_type & BRANCH_COUNTERS != 0 { count } else { 0 };
    record.branch_counters = pointer_or_null(from.words(n_counters)?);
    Some(from.rest())
}

/// The `read_format` of a sample or of a READ record. The rows go in `counts`, and `record` points to them.
#[inline(never)]
pub(super) fn decode_counts<'w>(
    record: &mut perfev_record,
    format: ReadFormat,
    id_index: &mut IdIndex,
    counts: &mut Vec<perfev_count>,
    words: &'w [u64],
) -> Option<&'w [u64]> {
    let mut from = Cursor(words);
    counts.clear();
    let mut needs_counter = false;
    format.parse(&mut from, |position, id, reading| {
        let index = if format.has(FORMAT_ID) { id_index.find(id) } else { None };
        let evsel = index.map(|index| &id_index.evsels()[index as usize]);
        needs_counter |= evsel.is_some_and(|evsel| evsel.needs_counter);
        counts.push(perfev_count {
            value: reading.value,
            raw: reading.value,
            enabled_ns: reading.enabled,
            running_ns: reading.running,
            lost: reading.lost,
            // Without an id, the members are taken to follow their leader in the list of events.
            event: evsel.map_or(record.event.saturating_add(position as u32), |evsel| evsel.event),
            status: PERFEV_COUNT_EXACT,
            cpu: record.cpu,
            tid: record.tid,
            part: evsel.map_or(-1, |evsel| evsel.part as i32),
            reserved: 0,
        });
    })?;
    // Time on other CPUs and multiplexing look alike here, so the counts are not scaled, only marked.
    for count in counts.iter_mut().filter(|count| needs_counter && count.running_ns < count.enabled_ns) {
        count.status = PERFEV_COUNT_INCOMPLETE;
    }
    record.counts = counts.as_ptr();
    record.n_counts = counts.len() as u32;
    Some(from.rest())
}
