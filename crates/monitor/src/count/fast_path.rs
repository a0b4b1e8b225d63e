//! One group on one thread, read and switched without a lock. That is the case of a benchmark harness, whose
//! measuring error is our cost. Whatever is unusual is left to `Counters`.
//!
//! Everything on the way to a system call is `#[inline(always)]`, for the reason in `perfev_sys`'s `direct.rs`.

use super::counters::Counters;
use super::rows::{RowSlot, write_if_exact};
use super::switches::Switches;
use perfev_core::Reading;
use perfev_core::uapi::{FORMAT_GROUP, FORMAT_TIME_ENABLED, FORMAT_TIME_RUNNING};
use perfev_sys::{Fd, Ioctl, UserCounter};
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

/// So that a read fits two cache lines of stack.
const MAX_MEMBERS: usize = 13;
/// A group's read starts with its size and the two times.
const HEAD_WORDS: usize = 3;
/// The bit of `FastPath::version` that sends callers to the slow path.
const UNUSABLE: u32 = 1;

/// A counter's reading at the last reset.
#[derive(Default)]
struct Baseline {
    value: AtomicU64,
    enabled: AtomicU64,
    running: AtomicU64,
}

impl Baseline {
    #[inline(always)]
    fn load(&self) -> Reading {
        let Self { value, enabled, running } = self;
        Reading {
            value: value.load(Relaxed),
            enabled: enabled.load(Relaxed),
            running: running.load(Relaxed),
            lost: 0,
        }
    }

    fn store(&self, reading: Reading) {
        self.value.store(reading.value, Relaxed);
        self.enabled.store(reading.enabled, Relaxed);
        self.running.store(reading.running, Relaxed);
    }
}

/// One of the group's events.
struct Member {
    user: Option<UserCounter>,
    baseline: Baseline,
}

impl Member {
    #[inline(always)]
    fn read_in_user_space(&self, event: usize, slot: &mut impl RowSlot) -> bool {
        let Some(user) = &self.user else { return false };
        let Some(now) = user.read() else { return false };
        write_if_exact(event as u32, now, self.baseline.load(), slot)
    }
}

/// A copy of what a read needs, kept in step with the `Counters`.
pub struct FastPath {
    leader: Arc<Fd>,
    members: Box<[Member]>,
    switches: Arc<Switches>,
    /// A sequence lock over the baselines, which is odd for as long as this path must not be taken. It is
    /// written under the lock of the `Counters`.
    version: AtomicU32,
}

impl FastPath {
    /// For a monitor that only counts. `None` unless all of its events are one small group on one thread.
    pub(crate) fn new(counters: &Counters) -> Option<Self> {
        let ([plan], [thread]) = (&counters.plans[..], &counters.threads[..]) else { return None };
        let [group] = &thread.groups[..] else { return None };
        let size = plan.members.len();
        let format = FORMAT_TIME_ENABLED | FORMAT_TIME_RUNNING | if size > 1 { FORMAT_GROUP } else { 0 };
        let is_one_row_each =
            plan.members.iter().map(|member| member.event).eq(0..counters.rows.event_count())
                && plan.members.iter().all(|member| !member.is_auxiliary && member.attr.rate == 0);
        if thread.tid == -1
            || !is_one_row_each
            || size > MAX_MEMBERS
            || plan.leader().attr.read_format != format
        {
            return None;
        }
        let members = group
            .counters
            .iter()
            .map(|counter| Member { user: counter.user.clone(), baseline: Baseline::default() });
        Some(Self {
            leader: Arc::clone(group.leader()?),
            members: members.collect(),
            switches: Arc::clone(&counters.switches),
            version: AtomicU32::new(UNUSABLE),
        })
    }

    /// Closes this path, runs what may move the baselines or end the usual state, and opens it again if it can.
    #[inline(always)]
    pub(crate) fn around<T>(
        &self,
        counters: &mut Counters,
        has_ended: bool,
        work: impl FnOnce(&mut Counters) -> T,
    ) -> T {
        let closed = self.version.load(Relaxed) | UNUSABLE;
        self.version.store(closed, Relaxed);
        fence(SeqCst);
        let outcome = work(counters);
        if !has_ended && !counters.have_targets_changed && self.follow(counters) {
            self.version.store(closed.wrapping_add(1), Release);
        }
        outcome
    }

    /// Copies the baselines, and says whether the group is in its usual state.
    fn follow(&self, counters: &Counters) -> bool {
        let group = &counters.threads[0].groups[0];
        let mut is_usual = counters.rows.has_started && !group.was_down;
        for (member, counter) in self.members.iter().zip(&group.counters) {
            member.baseline.store(counter.baseline);
            // A group that is multiplexed would otherwise be read twice each time.
            let interval = counter.now.zip(counter.baseline, u64::wrapping_sub);
            is_usual &= interval.enabled == interval.running;
        }
        is_usual
    }

    /// Starts or stops the group. False if the slow path must.
    #[inline(always)]
    pub fn switch(&self, on: bool) -> bool {
        let version = self.version.load(Relaxed);
        if version & UNUSABLE != 0 {
            return false;
        }
        self.switches.set_group(0, on);
        // A thread that was added meanwhile may have missed the change.
        self.leader.ioctl(if on { Ioctl::Enable } else { Ioctl::Disable }).is_ok()
            && self.version.load(Relaxed) == version
    }

    /// How many rows a read gives.
    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.members.len()
    }

    /// Writes all rows. False if the slow path must.
    #[inline(always)]
    pub fn read(&self, out: &mut [impl RowSlot]) -> bool {
        let version = self.version.load(Acquire);
        let (0, Some(rows)) = (version & UNUSABLE, out.get_mut(..self.rows())) else { return false };
        let may_read_in_user_space = self.members.first().is_some_and(|leader| leader.user.is_some());
        let is_read = may_read_in_user_space && read_group_in_user_space(&self.members, rows)
            || self.read_from_kernel(rows);
        is_read && self.is_still(version)
    }

    /// As [`FastPath::read`] for a single counter, with neither a loop nor a call.
    #[inline(always)]
    pub fn read_one(&self, slot: &mut impl RowSlot) -> bool {
        let [only] = &*self.members else { return false };
        let version = self.version.load(Acquire);
        if version & UNUSABLE != 0 {
            return false;
        }
        if only.user.is_some() {
            return only.read_in_user_space(0, slot) && self.is_still(version);
        }
        let mut buffer = [MaybeUninit::uninit(); HEAD_WORDS];
        let &[value, enabled, running] = self.leader.read_words(&mut buffer) else { return false };
        let now = Reading { value, enabled, running, lost: 0 };
        write_if_exact(0, now, only.baseline.load(), slot) && self.is_still(version)
    }

    #[inline(always)]
    fn is_still(&self, version: u32) -> bool {
        fence(Acquire);
        self.version.load(Relaxed) == version
    }

    #[inline(always)]
    fn read_from_kernel(&self, rows: &mut [impl RowSlot]) -> bool {
        let mut buffer = [MaybeUninit::uninit(); HEAD_WORDS + MAX_MEMBERS];
        let &[first, enabled, running, ref values @ ..] = self.leader.read_words(&mut buffer) else {
            return false;
        };
        let ([leader, members @ ..], [leader_row, member_rows @ ..]) = (&*self.members, rows) else {
            return false;
        };
        // A single event has its value where a group has its size.
        let (&value, member_values) = values.split_first().unwrap_or((&first, &[]));
        let now = Reading { value, enabled, running, lost: 0 };
        let baseline = leader.baseline.load();
        let is_exact = write_if_exact(0, now, baseline, leader_row);
        // The kernel gives a group one pair of times.
        for (index, ((member, &value), row)) in members.iter().zip(member_values).zip(member_rows).enumerate()
        {
            let member_baseline = Reading { value: member.baseline.value.load(Relaxed), ..baseline };
            write_if_exact(index as u32 + 1, Reading { value, ..now }, member_baseline, row);
        }
        is_exact && member_values.len() == members.len()
    }
}

#[inline(never)]
fn read_group_in_user_space(members: &[Member], rows: &mut [impl RowSlot]) -> bool {
    members.iter().zip(rows).enumerate().all(|(event, (member, row))| member.read_in_user_space(event, row))
}
