//! All of a monitor's descriptors: switching them, and reading them.

use super::attachments::Attachments;
use super::open_group::{Counter, OpenGroup, ThreadGroups};
use super::rows::{RowSlot, Rows};
use super::switches::Switches;
use crate::plan::groups::{KernelGroup, Member, Role};
use perfev_core::Reading;
use perfev_core::abi::PERFEV_AND_RESET;
use perfev_core::error::Result;
use perfev_core::memory;
use perfev_data::record::ReadFormat;
use perfev_sys::{Fd, Ioctl};
use std::sync::Arc;

/// An open descriptor, and what it is for.
#[derive(Clone, Copy)]
pub struct Descriptor<'a> {
    pub fd: &'a Arc<Fd>,
    pub tid: i32,
    pub plan: &'a KernelGroup,
    pub member: &'a Member,
    pub group: &'a OpenGroup,
    pub counter: &'a Counter,
}

/// The open descriptors of some groups on one thread, leaders before their members.
pub fn descriptors_of<'a>(
    plans: &'a [KernelGroup],
    tid: i32,
    groups: &'a [OpenGroup],
) -> impl Iterator<Item = Descriptor<'a>> {
    groups.iter().flat_map(move |group| {
        let plan = &plans[group.plan];
        plan.members.iter().zip(&group.counters).filter_map(move |(member, counter)| {
            Some(Descriptor { fd: counter.fd.as_ref()?, tid, plan, member, group, counter })
        })
    })
}

/// The plan of a monitor, and what is open of it.
#[derive(Default)]
pub struct Counters {
    /// Kept so that a thread or a CPU can be added.
    pub plans: Vec<KernelGroup>,
    /// Sorted by thread id.
    pub threads: Vec<ThreadGroups>,
    pub attachments: Attachments,
    pub switches: Arc<Switches>,
    pub rows: Rows,
    /// Whether a thread or a CPU has been added or removed since the open.
    pub have_targets_changed: bool,
    /// Room for the largest read.
    pub buffer: Vec<u64>,
}

impl Counters {
    /// The descriptors that belong to an event, which leaves out those that only measure a thread's time.
    pub fn descriptors(&self) -> impl Iterator<Item = Descriptor<'_>> {
        let all =
            self.threads.iter().flat_map(|thread| descriptors_of(&self.plans, thread.tid, &thread.groups));
        all.filter(|descriptor| descriptor.plan.role != Role::CpuTime)
    }

    /// Where a thread is in `threads`, or where it would go.
    pub fn find_thread(&self, tid: i32) -> std::result::Result<usize, usize> {
        self.threads.binary_search_by_key(&tid, |thread| thread.tid)
    }

    /// To be called whenever a group is opened or closed after the open.
    pub fn note_change_of_targets(&mut self) {
        self.have_targets_changed = true;
        self.rows.forget_layout();
    }

    /// Reads groups that have been taken out and stopped, and keeps their counts and their loss.
    pub fn keep_counts_of(&mut self, removed: &mut ThreadGroups) -> Result<()> {
        for group in removed.groups.iter_mut().rev() {
            // If a read fails, the last one stands, as a lower bound.
            group.was_down |= group.read(&self.plans[group.plan], removed.tid, &mut self.buffer).is_err();
            group.tell_rings_of_loss();
        }
        self.rows.times_are_comparable &= !self.switches.has_diverged();
        self.rows.keep_removed(&self.plans, removed)
    }

    /// Sizes the buffer for the plans.
    pub fn make_buffer(&mut self) -> Result<()> {
        let words_of = |plan: &KernelGroup| {
            plan.members
                .iter()
                .map(|member| ReadFormat(member.attr.read_format).words(plan.members.len()))
                .max()
        };
        let words = self.plans.iter().filter_map(words_of).max().unwrap_or(0);
        self.buffer.clear();
        memory::reserve(&mut self.buffer, words, "a group's counts")?;
        self.buffer.resize(words, 0);
        Ok(())
    }

    /// Starts or stops every group, and goes on after a failure.
    ///
    /// The side band is on whenever an event is, so that no sample lacks its mapping.
    #[inline(always)]
    pub fn switch(&mut self, on: bool) -> Result<()> {
        self.switches.set_all(on);
        self.rows.has_started |= on;
        if !self.plans.iter().any(KernelGroup::is_side_band) {
            return self.switch_where(on, |_| true);
        }
        let first = self.switch_where(on, |plan| plan.is_side_band() == on);
        self.switch_where(on, |plan| plan.is_side_band() != on).and(first)
    }

    /// Enabling runs forwards, and disabling and reading backwards. The time of a thread's last group then lies
    /// within that of its others, so that no group seems to have been multiplexed when it was not.
    #[inline(always)]
    fn switch_where(&self, on: bool, is_wanted: impl Fn(&KernelGroup) -> bool) -> Result<()> {
        let in_order = |step: usize, len: usize| if on { step } else { len - 1 - step };
        let mut outcome = Ok(());
        for thread_step in 0..self.threads.len() {
            let thread = &self.threads[in_order(thread_step, self.threads.len())];
            for group_step in 0..thread.groups.len() {
                let group = &thread.groups[in_order(group_step, thread.groups.len())];
                let plan = &self.plans[group.plan];
                if let Some(leader) = group.leader().filter(|_| is_wanted(plan))
                    && let Err(errno) = leader.ioctl(if on { Ioctl::Enable } else { Ioctl::Disable })
                {
                    let action = if on { "enable an event" } else { "disable an event" };
                    outcome = Err(group.failure(plan, thread.tid, errno, action));
                }
            }
        }
        outcome
    }

    /// Brings every counter up to date.
    #[inline(always)]
    pub fn refresh(&mut self) -> Result<()> {
        for thread in self.threads.iter_mut().rev() {
            for group in thread.groups.iter_mut().rev() {
                let plan = &self.plans[group.plan];
                if !group.read_in_user_space()
                    && let Err(errno) = group.read(plan, thread.tid, &mut self.buffer)
                {
                    return Err(group.failure(plan, thread.tid, errno, "read an event"));
                }
            }
        }
        Ok(())
    }

    /// Starts the next interval at the last read.
    pub fn move_baseline(&mut self) {
        for group in self.threads.iter_mut().flat_map(|thread| &mut thread.groups) {
            group.was_down = group.is_down;
            for (member, counter) in self.plans[group.plan].members.iter().zip(&mut group.counters) {
                let value = if self.rows.is_level(member.event) { 0 } else { counter.now.value };
                counter.baseline = Reading { value, ..counter.now };
            }
        }
        self.rows.reset_removed();
    }

    /// Writes as many rows as fit, and returns how many there are.
    #[inline(always)]
    pub fn read(&mut self, by: u32, out: &mut [impl RowSlot]) -> Result<usize> {
        if !out.is_empty() {
            self.refresh()?;
        }
        self.rows.times_are_comparable &= !self.switches.has_diverged();
        let rows = self.rows.write(by & !PERFEV_AND_RESET, &self.plans, &self.threads, out)?;
        if by & PERFEV_AND_RESET != 0 && rows <= out.len() {
            self.move_baseline();
        }
        Ok(rows)
    }

    /// Asks the kernel how many records each ring has lost, which it may not have said in the ring yet.
    pub fn count_losses(&mut self) {
        for thread in &mut self.threads {
            for group in thread.groups.iter_mut().filter(|group| self.plans[group.plan].uses_ring()) {
                // A failed read leaves the last totals, and the next flush tries again.
                group.read(&self.plans[group.plan], thread.tid, &mut self.buffer).ok();
                group.tell_rings_of_loss();
            }
        }
    }
}
