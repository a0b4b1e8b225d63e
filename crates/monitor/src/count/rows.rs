//! From descriptors' readings to the rows that a caller asks for, each with a status that says what it is worth.

use super::open_group::ThreadGroups;
pub use super::scaling::Coverage;
use super::scaling::{Cell, ScalingSet, Sum, scale};
use crate::plan::groups::{KernelGroup, Role};
use perfev_core::abi::{
    PERFEV_BY_CPU, PERFEV_BY_PART, PERFEV_BY_THREAD, PERFEV_COUNT_EXACT, PERFEV_COUNT_INCOMPLETE,
    PERFEV_COUNT_NEVER_RAN, PERFEV_COUNT_NOT_OPENED, PERFEV_COUNT_SCALED, PERFEV_EVENT_NOT_OPENED,
    PERFEV_EVENT_SNAPSHOT, PERFEV_EVENT_UNCORE, PERFEV_TOTAL, perfev_count,
};
use perfev_core::error::Result;
use perfev_core::{Count, Reading, memory};
use std::collections::BTreeMap;
use std::mem::MaybeUninit;

const WHAT: &str = "the table of rows";

/// Where a row is written: in the Rust API's array, or in a C caller's.
pub trait RowSlot {
    /// Stores the row.
    fn set(&mut self, row: perfev_count);
}

impl RowSlot for Count {
    #[inline(always)]
    fn set(&mut self, row: perfev_count) {
        *self = row.into();
    }
}

impl RowSlot for MaybeUninit<perfev_count> {
    #[inline(always)]
    fn set(&mut self, row: perfev_count) {
        self.write(row);
    }
}

/// Which row a count belongs to, in the order of rows. -1 means summed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RowKey {
    event: u32,
    cpu: i32,
    tid: i32,
    part: i32,
}

impl RowKey {
    #[inline(always)]
    fn total(event: u32) -> Self {
        Self { event, cpu: -1, tid: -1, part: -1 }
    }

    fn of(cell: &Cell, thread: &ThreadGroups) -> Self {
        Self {
            event: cell.event,
            cpu: thread.groups[cell.group as usize].cpu,
            tid: thread.tid,
            part: cell.part,
        }
    }

    /// Sums over whatever `by`, a combination of `PERFEV_BY_*`, does not keep apart.
    fn summed(self, by: u32) -> Self {
        let kept = |bit: u32, value: i32| if by & bit != 0 { value } else { -1 };
        Self {
            event: self.event,
            cpu: kept(PERFEV_BY_CPU, self.cpu),
            tid: kept(PERFEV_BY_THREAD, self.tid),
            part: kept(PERFEV_BY_PART, self.part),
        }
    }

    #[inline(always)]
    fn row(self, status: u32, value: u64, reading: Reading) -> perfev_count {
        let Self { event, cpu, tid, part } = self;
        let Reading { value: raw, enabled: enabled_ns, running: running_ns, lost } = reading;
        perfev_count { value, raw, enabled_ns, running_ns, lost, event, status, cpu, tid, part, reserved: 0 }
    }
}

/// Writes the total of an event that has one descriptor. False if it needs scaling, or has no value.
#[inline(always)]
pub fn write_if_exact(event: u32, now: Reading, baseline: Reading, slot: &mut impl RowSlot) -> bool {
    let interval = now.zip(baseline, u64::wrapping_sub);
    slot.set(RowKey::total(event).row(PERFEV_COUNT_EXACT, interval.value, interval));
    interval.enabled == interval.running && now.running != 0
}

/// What the rows need to know about an event.
#[derive(Clone, Copy)]
pub struct EventFacts {
    /// `PERFEV_EVENT_*`.
    pub flags: u64,
    pub coverage: Coverage,
}

/// The rows for one combination of `PERFEV_BY_*`.
struct Table {
    keys: Vec<RowKey>,
    row_of_cell: Vec<u32>,
    /// Kept so that a read allocates nothing.
    sums: Vec<Sum>,
}

/// The descriptors that are counted, as of the last change of targets.
struct Layout {
    /// Each scaling set's are side by side.
    cells: Vec<Cell>,
    /// Each event is one cell, so that a total needs no summing.
    is_direct: bool,
    /// By `PERFEV_BY_*`. Each is made at the first read that needs it.
    tables: [Option<Table>; 8],
}

/// Makes rows out of the counters' last readings.
#[derive(Default)]
pub struct Rows {
    events: Vec<EventFacts>,
    /// `None` until the first read, and after a change of targets.
    layout: Option<Box<Layout>>,
    /// What removed threads and CPUs had counted. The threads are summed, so that none takes memory for good.
    removed: BTreeMap<RowKey, Sum>,
    pub has_started: bool,
    /// A CPU in scope came online, and nothing is open there.
    pub misses_a_cpu: bool,
    /// See [`ScalingSet::times_are_comparable`].
    pub times_are_comparable: bool,
}

/// The counted descriptors of some threads, with each scaling set's side by side.
fn cells_of(plans: &[KernelGroup], threads: &[ThreadGroups]) -> Result<Vec<Cell>> {
    let mut cells = Vec::new();
    for (thread_index, thread) in (0..).zip(threads) {
        for (group_index, group) in
            (0..).zip(&thread.groups).filter(|(_, group)| plans[group.plan].role == Role::Events)
        {
            for (member_index, member) in
                (0..).zip(&plans[group.plan].members).filter(|(_, member)| !member.is_auxiliary)
            {
                let cell = Cell {
                    thread: thread_index,
                    group: group_index,
                    member: member_index,
                    event: member.event as u32,
                    part: member.part as i32,
                    // A CPU-wide descriptor has all of its CPU's time, and shares it with no other.
                    set: if thread.tid == -1 { group_index } else { member.scaling_group.into() },
                };
                memory::push(&mut cells, cell, WHAT)?;
            }
        }
    }
    cells.sort_unstable_by_key(|cell| (cell.event, cell.thread, cell.set, cell.group, cell.member));
    Ok(cells)
}

impl Rows {
    pub fn new(events: Vec<EventFacts>) -> Self {
        Self { events, times_are_comparable: true, ..Self::default() }
    }

    pub fn event_count(&self) -> usize {
        self.events.len()
    }

    /// Whether the event's value is a level, which a reset leaves alone.
    pub fn is_level(&self, event: usize) -> bool {
        self.events[event].flags & PERFEV_EVENT_SNAPSHOT != 0
    }

    /// To be called whenever a group is opened or closed.
    pub fn forget_layout(&mut self) {
        self.layout = None;
    }

    /// Keeps the counts of groups that are about to be closed.
    pub fn keep_removed(&mut self, plans: &[KernelGroup], thread: &ThreadGroups) -> Result<()> {
        let threads = std::slice::from_ref(thread);
        let cells = cells_of(plans, threads)?;
        let mut removed = std::mem::take(&mut self.removed);
        self.each_share(&cells, plans, threads, |cell, share| {
            removed.entry(RowKey { tid: -1, ..RowKey::of(cell, thread) }).or_default().add(&share);
        });
        self.removed = removed;
        self.forget_layout();
        Ok(())
    }

    /// The rows of what was removed stay, so that a reset never changes how many there are.
    pub fn reset_removed(&mut self) {
        for sum in self.removed.values_mut() {
            *sum = Sum { is_open: true, ..Sum::default() };
        }
    }

    /// Writes as many rows as fit, and returns how many there are.
    #[inline(always)]
    pub fn write(
        &mut self,
        by: u32,
        plans: &[KernelGroup],
        threads: &[ThreadGroups],
        out: &mut [impl RowSlot],
    ) -> Result<usize> {
        if let Some(layout) = self.layout.as_ref().filter(|layout| by == PERFEV_TOTAL && layout.is_direct)
            && write_exact(&layout.cells, threads, out)
        {
            return Ok(layout.cells.len());
        }
        let mut layout = match self.layout.take() {
            Some(layout) => layout,
            None => self.make_layout(plans, threads)?,
        };
        let written = self.write_summed(&mut layout, by, plans, threads, out);
        self.layout = Some(layout);
        written
    }

    #[cold]
    fn make_layout(&self, plans: &[KernelGroup], threads: &[ThreadGroups]) -> Result<Box<Layout>> {
        let cells = cells_of(plans, threads)?;
        let is_direct = cells.iter().map(|cell| cell.event as usize).eq(0..self.events.len())
            && threads.iter().all(|thread| thread.tid != -1)
            && self.removed.is_empty();
        Ok(Box::new(Layout { cells, is_direct, tables: Default::default() }))
    }

    #[cold]
    fn make_table(&self, by: u32, cells: &[Cell], threads: &[ThreadGroups]) -> Result<Table> {
        let key_of = |cell: &Cell| RowKey::of(cell, &threads[cell.thread as usize]).summed(by);
        let removed = self.removed.keys().map(|key| key.summed(by));
        let unopened =
            (0..).zip(&self.events).filter(|(_, event)| event.flags & PERFEV_EVENT_NOT_OPENED != 0);
        let all =
            cells.iter().map(key_of).chain(removed).chain(unopened.map(|(event, _)| RowKey::total(event)));
        let mut keys = memory::collect(all, WHAT)?;
        keys.sort_unstable();
        keys.dedup();
        let rows = cells.iter().map(|cell| keys.partition_point(|other| *other < key_of(cell)) as u32);
        let row_of_cell = memory::collect(rows, WHAT)?;
        let sums = memory::collect(keys.iter().map(|_| Sum::default()), WHAT)?;
        Ok(Table { keys, row_of_cell, sums })
    }

    fn each_share(
        &self,
        cells: &[Cell],
        plans: &[KernelGroup],
        threads: &[ThreadGroups],
        mut each: impl FnMut(&Cell, Sum),
    ) {
        for cells in cells.chunk_by(|a, b| (a.event, a.thread, a.set) == (b.event, b.thread, b.set)) {
            let event = cells[0].event as usize;
            let set = ScalingSet {
                cells,
                thread: &threads[cells[0].thread as usize],
                plans,
                coverage: self.events[event].coverage,
                is_level: self.is_level(event),
                times_are_comparable: self.times_are_comparable,
            };
            set.shares(&mut each);
        }
    }

    #[inline(never)]
    fn write_summed(
        &mut self,
        layout: &mut Layout,
        by: u32,
        plans: &[KernelGroup],
        threads: &[ThreadGroups],
        out: &mut [impl RowSlot],
    ) -> Result<usize> {
        let Table { keys, row_of_cell, sums } = match &mut layout.tables[by as usize] {
            Some(table) => table,
            empty => empty.insert(self.make_table(by, &layout.cells, threads)?),
        };
        sums.fill(Sum::default());
        let mut next_cell = 0;
        self.each_share(&layout.cells, plans, threads, |_, share| {
            sums[row_of_cell[next_cell] as usize].add(&share);
            next_cell += 1;
        });
        for (key, sum) in &self.removed {
            sums[keys.partition_point(|other| *other < key.summed(by))].add(sum);
        }
        // After an exec or `perfev_control`, only the readings tell that the events have been enabled.
        if !self.has_started {
            let mut counters =
                threads.iter().flat_map(|thread| &thread.groups).flat_map(|group| &group.counters);
            self.has_started = counters.any(|counter| counter.now.enabled != 0 || counter.now.value != 0)
                || self.removed.values().any(|sum| sum.total != Reading::default());
        }
        for ((key, sum), slot) in keys.iter().zip(sums.iter()).zip(out) {
            slot.set(self.finish(*key, sum));
        }
        Ok(keys.len())
    }

    fn finish(&self, key: RowKey, sum: &Sum) -> perfev_count {
        let flags = self.events[key.event as usize].flags;
        let is_short = sum.is_short || self.misses_a_cpu && key.cpu == -1 && flags & PERFEV_EVENT_UNCORE == 0;
        let has_counted = sum.total.running != 0 || sum.total.value != 0;
        let status = if flags & PERFEV_EVENT_NOT_OPENED != 0 {
            PERFEV_COUNT_NOT_OPENED
        } else if !self.has_started || !sum.is_open || !has_counted && (sum.is_starved || is_short) {
            PERFEV_COUNT_NEVER_RAN
        } else if is_short {
            PERFEV_COUNT_INCOMPLETE
        } else if sum.is_scaled || sum.starved_ns != 0 {
            PERFEV_COUNT_SCALED
        } else {
            PERFEV_COUNT_EXACT
        };
        let value = match sum.starved_ns {
            // A lower bound holds no estimate, which might be too high.
            _ if status == PERFEV_COUNT_INCOMPLETE => sum.total.value,
            0 => sum.value,
            // A thread that never got a counter is taken to have counted at the rate of the others.
            starved_ns => scale(sum.value, sum.total.enabled, sum.total.enabled - starved_ns),
        };
        key.row(status, value, sum.total)
    }
}

/// The usual case, in few instructions. False if any row needs scaling, or has no value.
#[inline(always)]
fn write_exact(cells: &[Cell], threads: &[ThreadGroups], out: &mut [impl RowSlot]) -> bool {
    cells.iter().zip(out).all(|(cell, slot)| {
        let group = &threads[cell.thread as usize].groups[cell.group as usize];
        let counter = &group.counters[cell.member as usize];
        write_if_exact(cell.event, counter.now, counter.baseline, slot) && !group.was_down
    })
}
