//! What each descriptor's count is worth, given how long it ran and how long it should have.
//!
//! Each of a thread's descriptors is enabled for the thread's whole time, but runs only while the thread is on its
//! CPU or core type, and has a counter. So time off its CPUs and time lost to multiplexing look alike, and only the
//! second may be scaled up. They are told apart in one of two ways:
//!
//! - If an event's descriptors cover every CPU, their running times add up to the enabled time, less what
//!   multiplexing took. One factor then scales them all.
//! - If dummies measure the thread's time on each CPU, each descriptor is scaled by its own factor.
//!
//! Without either, a count that may be short is marked as a lower bound.

use super::open_group::{Counter, OpenGroup, ThreadGroups};
use crate::plan::groups::{KernelGroup, Role};
use perfev_core::Reading;
use perfev_core::uapi::FORMAT_TIME_RUNNING;

/// On which CPUs an event follows a thread.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Coverage {
    /// Wherever it runs.
    #[default]
    All,
    /// Wherever it runs, but in a group that may fit the counters of only some core types.
    Uneven,
    /// On those that were online at the open. A core type without any was left out.
    Online,
    /// On some only, as `PERFEV_EVENT_SOME_CPUS` tells the caller.
    Some,
}

/// One counted descriptor.
#[derive(Clone, Copy)]
pub struct Cell {
    /// Its place: indices into the threads, that thread's groups, and that group's members.
    pub thread: u32,
    pub group: u32,
    pub member: u32,
    pub event: u32,
    pub part: i32,
    /// A thread's cells with the same event and `set` share its time between them, and are scaled together.
    pub set: u32,
}

/// A row, or a share of one.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    /// Scaled where that is right.
    pub value: u64,
    /// Unscaled. Its enabled time is how long it should have run.
    pub total: Reading,
    /// The enabled time of what never got a counter, and must be estimated from the rest.
    pub starved_ns: u64,
    /// Something in it should have counted, and never did.
    pub is_starved: bool,
    pub is_scaled: bool,
    /// It is only a lower bound.
    pub is_short: bool,
    /// Something in it has had a descriptor.
    pub is_open: bool,
}

impl Sum {
    pub fn add(&mut self, other: &Self) {
        self.value = self.value.saturating_add(other.value);
        self.total = self.total.zip(other.total, u64::saturating_add);
        self.starved_ns = self.starved_ns.saturating_add(other.starved_ns);
        self.is_starved |= other.is_starved;
        self.is_scaled |= other.is_scaled;
        self.is_short |= other.is_short;
        self.is_open |= other.is_open;
    }
}

/// `value * enabled / running`, which overflows 64 bits within seconds.
#[inline]
pub fn scale(value: u64, enabled: u64, running: u64) -> u64 {
    u64::try_from(u128::from(value) * u128::from(enabled) / u128::from(running.max(1))).unwrap_or(u64::MAX)
}

/// The times of descriptors that share one thread's time.
#[derive(Clone, Copy)]
struct Times {
    /// The shortest enabled time, and the sum of the running times, since the last reset.
    enabled: u64,
    running: u64,
    /// The same since the open.
    ever_enabled: u64,
    ever_running: u64,
}

impl Times {
    fn of<'a>(counters: impl Iterator<Item = &'a Counter>) -> Self {
        let mut times = Self { enabled: u64::MAX, running: 0, ever_enabled: u64::MAX, ever_running: 0 };
        for counter in counters {
            let interval = counter.interval();
            times.enabled = times.enabled.min(interval.enabled);
            times.running = times.running.saturating_add(interval.running);
            times.ever_enabled = times.ever_enabled.min(counter.now.enabled);
            times.ever_running = times.ever_running.saturating_add(counter.now.running);
        }
        times
    }

    /// Two reads shift each descriptor's interval a little, which the totals since the open are free of.
    fn has_gap(&self) -> bool {
        self.running < self.enabled && self.ever_running < self.ever_enabled
    }
}

/// One thread's cells that are scaled together, and all that scaling needs to know of them.
pub struct ScalingSet<'a> {
    pub cells: &'a [Cell],
    pub thread: &'a ThreadGroups,
    pub plans: &'a [KernelGroup],
    pub coverage: Coverage,
    /// The value is a level, such as a temperature, which no time changes.
    pub is_level: bool,
    /// False once a group may have been enabled for other times than the dummies that measure the thread's.
    pub times_are_comparable: bool,
}

impl ScalingSet<'_> {
    fn group(&self, cell: &Cell) -> &OpenGroup {
        &self.thread.groups[cell.group as usize]
    }

    fn counter(&self, cell: &Cell) -> &Counter {
        &self.group(cell).counters[cell.member as usize]
    }

    /// The dummies that measure the thread's time on each CPU. They are its last groups.
    fn cpu_times(&self) -> impl Iterator<Item = &OpenGroup> {
        self.thread.groups.iter().rev().take_while(|group| self.plans[group.plan].role == Role::CpuTime)
    }

    /// A cell's share as it was counted, as if it had run for all the time that it should have.
    fn unscaled(&self, cell: &Cell) -> Sum {
        let interval = self.counter(cell).interval();
        Sum {
            value: interval.value,
            total: Reading { enabled: interval.running, ..interval },
            is_short: self.group(cell).was_down,
            is_open: self.counter(cell).fd.is_some(),
            ..Sum::default()
        }
    }

    /// Gives `each` the share of every cell, in their order.
    pub fn shares(&self, mut each: impl FnMut(&Cell, Sum)) {
        let times = Times::of(self.cells.iter().map(|cell| self.counter(cell)));
        let plan = &self.plans[self.group(&self.cells[0]).plan];
        // Only an adopted descriptor, or one whose samples carry counts in the caller's format, lacks the times.
        let hides_gaps = plan.needs_counter && plan.leader().attr.read_format & FORMAT_TIME_RUNNING == 0;
        let has_gap = plan.needs_counter && times.has_gap();
        if has_gap && !self.is_level && self.times_are_comparable && self.cpu_times().next().is_some() {
            return self.scale_each(each);
        }
        // Where a group never ran, the thread may still have, and at another rate.
        let has_one_rate = match self.coverage {
            Coverage::All => true,
            Coverage::Uneven => self.cells.iter().all(|cell| self.counter(cell).now.running != 0),
            Coverage::Online | Coverage::Some => false,
        };
        if has_gap && !self.is_level && has_one_rate {
            return self.scale_together(times, each);
        }
        for (index, cell) in self.cells.iter().enumerate() {
            let mut share = self.unscaled(cell);
            share.is_short |= !self.is_level && (has_gap || hides_gaps && share.value != 0);
            share.is_starved = has_gap && times.ever_running == 0;
            if share.is_starved && index == 0 || self.cells.len() == 1 && times.running > times.enabled {
                share.total.enabled = times.enabled;
            }
            each(cell, share);
        }
    }

    /// One factor for all: the enabled time over the sum of the running times.
    fn scale_together(&self, times: Times, mut each: impl FnMut(&Cell, Sum)) {
        let scaled = |amount: u64| scale(amount, times.enabled, times.running);
        let mut before = Reading::default();
        for (index, cell) in self.cells.iter().enumerate() {
            let mut share = self.unscaled(cell);
            if times.running == 0 {
                share.is_starved = true;
                share.starved_ns = if index == 0 { times.enabled } else { 0 };
                share.total.enabled = share.starved_ns;
            } else {
                // Scaling the running sums makes the shares add up to the scaled total, without rounding.
                let after = before.zip(share.total, u64::saturating_add);
                share.value = scaled(after.value) - scaled(before.value);
                share.total.enabled = scaled(after.running) - scaled(before.running);
                share.is_scaled = true;
                before = after;
            }
            each(cell, share);
        }
    }

    /// A factor for each: the thread's time on the cell's CPUs over the cell's running time.
    fn scale_each(&self, mut each: impl FnMut(&Cell, Sum)) {
        let all_cpus = Times::of(self.cpu_times().map(|dummy| &dummy.counters[0]));
        // The dummies are on the CPUs that were online at the open.
        let ran_elsewhere = self.coverage != Coverage::Some && all_cpus.has_gap();
        let never_ran = self.cells.iter().all(|cell| self.counter(cell).now.running == 0);
        for cell in self.cells {
            let group = self.group(cell);
            let is_on = |cpu: i32| match group.cpu {
                -1 => self.plans[group.plan].reach().is_none_or(|reach| reach.contains(cpu)),
                own => cpu == own,
            };
            let due =
                Times::of(self.cpu_times().filter(|dummy| is_on(dummy.cpu)).map(|dummy| &dummy.counters[0]));
            let mut share = self.unscaled(cell);
            share.is_short |= ran_elsewhere;
            share.is_starved = never_ran;
            let running = share.total.running;
            if running < due.running && self.counter(cell).now.running < due.ever_running {
                share.total.enabled = due.running;
                if running == 0 {
                    // Core types differ in their rates, so the others say nothing about this one.
                    share.is_starved = true;
                    share.is_short = true;
                } else {
                    share.value = scale(share.value, due.running, running);
                    share.is_scaled = true;
                }
            }
            each(cell, share);
        }
    }
}
