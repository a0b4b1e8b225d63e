//! From descriptors' readings to rows: summing, scaling once for each thread, and saying what a value is worth.

use super::counters::{Instance, Slot};
use crate::plan::KernelGroup;
use perfev_core::Reading;
use perfev_core::abi::{
    PERFEV_BY_CPU, PERFEV_BY_PART, PERFEV_BY_THREAD, PERFEV_COUNT_EXACT, PERFEV_COUNT_INCOMPLETE,
    PERFEV_COUNT_NEVER_RAN, PERFEV_COUNT_NOT_OPENED, PERFEV_COUNT_SCALED, PERFEV_EVENT_NOT_OPENED,
    PERFEV_EVENT_SNAPSHOT, PERFEV_EVENT_SOME_CPUS, PERFEV_EVENT_UNCORE, PERFEV_TOTAL, perfev_count,
};
use perfev_core::error::Result;
use perfev_events::Event;
use std::mem::MaybeUninit;

/// One counted descriptor.
#[derive(Clone, Copy)]
struct Cell {
    slot: u32,
    instance: u32,
    event: u32,
    part: i32,
    /// Cells of one unit share a thread's time between them, and so are scaled together.
    unit: (u32, u8, i64),
    needs_counter: bool,
    may_scale: bool,
}

/// The rows for one combination of `PERFEV_BY_*`.
struct Table {
    blank: Vec<perfev_count>,
    row_of_cell: Vec<u32>,
    sums: Vec<Sum>,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    value: u64,
    total: Reading,
    /// The enabled time of units that never got a counter.
    starved_ns: u64,
    is_starved: bool,
    is_scaled: bool,
    is_short: bool,
    is_open: bool,
}

#[derive(Default)]
pub struct Rows {
    /// Each event's `PERFEV_EVENT_*`.
    events: Vec<u64>,
    /// Sorted by unit.
    cells: Vec<Cell>,
    /// Each event is one cell, so that a total needs no summing.
    pub is_direct: bool,
    tables: [Option<Table>; 8],
    pub has_started: bool,
    /// A CPU in scope came online, and nothing is open there.
    pub misses_a_cpu: bool,
}

/// `value * enabled / running`, which overflows 64 bits within seconds.
#[inline]
pub fn scale(value: u64, enabled: u64, running: u64) -> u64 {
    u64::try_from(u128::from(value) * u128::from(enabled) / u128::from(running.max(1))).unwrap_or(u64::MAX)
}

#[inline(always)]
fn blank(event: u32, cpu: i32, tid: i32, part: i32) -> perfev_count {
    perfev_count { event, cpu, tid, part, ..perfev_count::default() }
}

/// The total of an event that has one descriptor. False if it needs scaling, or has no value.
#[inline(always)]
pub fn write_if_exact(
    event: u32,
    now: Reading,
    baseline: Reading,
    row: &mut MaybeUninit<perfev_count>,
) -> bool {
    let Reading { value, enabled, running, lost } = now.zip(baseline, u64::wrapping_sub);
    let status = PERFEV_COUNT_EXACT;
    row.write(perfev_count {
        value,
        raw: value,
        enabled_ns: enabled,
        running_ns: running,
        lost,
        status,
        ..blank(event, -1, -1, -1)
    });
    enabled == running && now.running != 0
}

impl Rows {
    pub fn new(events: &[Event], groups: &[KernelGroup], instances: &[Instance]) -> Self {
        let mut cells = Vec::new();
        for (index, instance) in instances.iter().enumerate() {
            let group = &groups[instance.group];
            for (member, slot) in group.members.iter().zip(instance.slots.clone()) {
                let (event, part) = (&events[member.event], &events[member.event].parts[member.part]);
                let owner = if instance.tid == -1 { -1 - slot as i64 } else { i64::from(instance.tid) };
                cells.extend((!part.auxiliary).then_some(Cell {
                    slot: slot as u32,
                    instance: index as u32,
                    event: member.event as u32,
                    part: member.part as i32,
                    unit: (member.event as u32, part.scaling_group, owner),
                    needs_counter: group.needs_counter,
                    may_scale: group.needs_counter
                        && !event.has(PERFEV_EVENT_SOME_CPUS | PERFEV_EVENT_SNAPSHOT),
                }));
            }
        }
        cells.sort_unstable_by_key(|cell| (cell.unit, cell.instance, cell.slot));
        let is_direct = cells.iter().map(|cell| cell.event as usize).eq(0..events.len())
            && instances.iter().all(|instance| instance.tid != -1);
        Self { events: events.iter().map(|event| event.flags).collect(), cells, is_direct, ..Self::default() }
    }

    pub fn event_has(&self, event: usize, flag: u64) -> bool {
        self.events[event] & flag != 0
    }

    /// Writes as many rows as fit, and returns how many there are.
    #[inline(always)]
    pub fn write(
        &mut self,
        by: u32,
        instances: &[Instance],
        slots: &[Slot],
        out: &mut [MaybeUninit<perfev_count>],
    ) -> Result<usize> {
        if by == PERFEV_TOTAL && self.is_direct && self.write_exact(instances, slots, out) {
            return Ok(self.cells.len());
        }
        self.write_summed(by, instances, slots, out)
    }

    /// The usual case, in few instructions. False if any row needs more thought.
    #[inline(always)]
    fn write_exact(
        &self,
        instances: &[Instance],
        slots: &[Slot],
        out: &mut [MaybeUninit<perfev_count>],
    ) -> bool {
        self.cells.iter().zip(out).all(|(cell, row)| {
            let slot = &slots[cell.slot as usize];
            write_if_exact(cell.event, slot.now, slot.baseline, row)
                && !instances[cell.instance as usize].was_down
        })
    }

    fn table(&self, by: u32, instances: &[Instance]) -> Result<Table> {
        let key = |cell: &Cell| {
            let (instance, kept) =
                (
                    &instances[cell.instance as usize],
                    |bit: u32, value: i32| if by & bit != 0 { value } else { -1 },
                );
            (
                cell.event,
                kept(PERFEV_BY_CPU, instance.cpu),
                kept(PERFEV_BY_THREAD, instance.tid),
                kept(PERFEV_BY_PART, cell.part),
            )
        };
        let unopened = (0..).zip(&self.events).filter(|(_, flags)| *flags & PERFEV_EVENT_NOT_OPENED != 0);
        let mut keys: Vec<(u32, i32, i32, i32)> =
            self.cells.iter().map(key).chain(unopened.map(|(event, _)| (event, -1, -1, -1))).collect();
        keys.sort_unstable();
        keys.dedup();
        Ok(Table {
            row_of_cell: self
                .cells
                .iter()
                .map(|cell| keys.partition_point(|other| *other < key(cell)) as u32)
                .collect(),
            blank: keys.iter().map(|&(event, cpu, tid, part)| blank(event, cpu, tid, part)).collect(),
            sums: vec![Sum::default(); keys.len()],
        })
    }

    #[inline(never)]
    fn write_summed(
        &mut self,
        by: u32,
        instances: &[Instance],
        slots: &[Slot],
        out: &mut [MaybeUninit<perfev_count>],
    ) -> Result<usize> {
        let mut table = self.tables[by as usize].take().map_or_else(|| self.table(by, instances), Ok)?;
        // Under PERFEV_ON_EXEC, only the times tell that the kernel has enabled the events.
        self.has_started =
            self.has_started || slots.iter().any(|slot| slot.now.enabled != 0 || slot.now.value != 0);
        table.sums.fill(Sum::default());
        let mut rows = table.row_of_cell.iter();
        for unit in self.cells.chunk_by(|a, b| a.unit == b.unit) {
            add_unit(unit, instances, slots, &mut rows, &mut table.sums);
        }
        for ((blank, sum), row) in table.blank.iter().zip(&table.sums).zip(out) {
            row.write(self.finish(blank, sum));
        }
        Ok(self.tables[by as usize].insert(table).blank.len())
    }

    fn finish(&self, blank: &perfev_count, sum: &Sum) -> perfev_count {
        let Reading { value: raw, enabled, running, lost } = sum.total;
        let flags = self.events[blank.event as usize];
        let is_short =
            sum.is_short || self.misses_a_cpu && blank.cpu == -1 && flags & PERFEV_EVENT_UNCORE == 0;
        let status = if flags & PERFEV_EVENT_NOT_OPENED != 0 {
            PERFEV_COUNT_NOT_OPENED
        } else if !self.has_started || !sum.is_open || running == 0 && (sum.is_starved || is_short) {
            PERFEV_COUNT_NEVER_RAN
        } else if is_short {
            PERFEV_COUNT_INCOMPLETE
        } else if sum.is_scaled || sum.starved_ns != 0 {
            PERFEV_COUNT_SCALED
        } else {
            PERFEV_COUNT_EXACT
        };
        // A thread that never got a counter is taken to have counted at the rate of the others.
        let value =
            if sum.starved_ns == 0 { sum.value } else { scale(sum.value, enabled, enabled - sum.starved_ns) };
        perfev_count { value, raw, enabled_ns: enabled, running_ns: running, lost, status, ..*blank }
    }
}

/// Each descriptor of a thread is enabled for the thread's whole time, and runs for its own share of it. So
/// the running times are added, the enabled time is taken once, and that one factor scales every share.
fn add_unit(
    unit: &[Cell],
    instances: &[Instance],
    slots: &[Slot],
    rows: &mut std::slice::Iter<'_, u32>,
    sums: &mut [Sum],
) {
    let readings = || unit.iter().map(|cell| &slots[cell.slot as usize]);
    let interval = |slot: &Slot| Reading {
        value: slot.now.value.wrapping_sub(slot.baseline.value),
        ..slot.now.zip(slot.baseline, u64::saturating_sub)
    };
    let times = |of: &dyn Fn(&Slot) -> Reading| {
        readings().map(of).fold((u64::MAX, 0u64), |(enabled, running), one| {
            (enabled.min(one.enabled), running.saturating_add(one.running))
        })
    };
    let ((enabled, running), (ever_enabled, ever_running)) = (times(&interval), times(&|slot| slot.now));
    // Two reads shift each descriptor's interval a little, which the totals since the open are free of.
    let was_off = running < enabled && ever_running < ever_enabled;
    let scales = unit[0].may_scale && was_off && running != 0;
    let starved =
        unit[0].needs_counter && was_off && if unit[0].may_scale { running == 0 } else { ever_running == 0 };
    let (mut before, mut first) = (Reading::default(), true);
    for (cell, &row) in unit.iter().zip(rows) {
        let (slot, sum) = (&slots[cell.slot as usize], &mut sums[row as usize]);
        let mut share = interval(slot);
        let mut value = share.value;
        share.enabled = share.running;
        if scales {
            // Scaling the running sums makes the shares add up to the scaled total, without rounding.
            let after = before.zip(share, u64::saturating_add);
            let scaled = after.zip(before, |after, before| {
                scale(after, enabled, running) - scale(before, enabled, running)
            });
            (value, share.enabled, before) = (scaled.value, scaled.running, after);
        } else if starved && std::mem::take(&mut first) {
            share.enabled = enabled;
            sum.starved_ns = sum.starved_ns.saturating_add(if cell.may_scale { enabled } else { 0 });
        } else if unit.len() == 1 && running > enabled {
            share.enabled = enabled;
        }
        sum.value = sum.value.saturating_add(value);
        sum.total = sum.total.zip(share, u64::saturating_add);
        sum.is_scaled |= scales;
        sum.is_starved |= starved;
        sum.is_short |= instances[cell.instance as usize].was_down;
        sum.is_open |= slot.fd.is_some();
    }
}
