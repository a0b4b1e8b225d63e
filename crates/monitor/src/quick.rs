//! One group on one thread, read and switched without a lock: the case of a benchmark harness, whose
//! measuring error is our cost. Whatever is unusual is left to `Counters`.

use super::counters::Counters;
use super::rows::write_if_exact;
use perfev_core::Reading;
use perfev_core::abi::perfev_count;
use perfev_core::uapi::{FORMAT_GROUP, FORMAT_TIME_ENABLED, FORMAT_TIME_RUNNING};
use perfev_sys::{self as sys, Fd, Ioctl, UserCounter};
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::*, fence};

const MAX_MEMBERS: usize = 13;
/// A group's read starts with its size and the two times.
const HEAD_WORDS: usize = 3;
const UNUSABLE: u32 = 1;

struct Member {
    user: Option<UserCounter>,
    /// The value and the two times at the last reset.
    baseline: [AtomicU64; 3],
}

pub struct Quick {
    leader: Arc<Fd>,
    members: Box<[Member]>,
    user_reader: usize,
    /// A sequence lock over the baselines, which is odd for as long as this path must not be taken. It is
    /// written under the lock of the `Counters`.
    version: AtomicU32,
}

impl Member {
    #[inline(always)]
    fn write(&self, event: usize, now: Reading, row: &mut MaybeUninit<perfev_count>) -> bool {
        let [value, enabled, running] = &self.baseline;
        let baseline = Reading {
            value: value.load(Relaxed),
            enabled: enabled.load(Relaxed),
            running: running.load(Relaxed),
            lost: 0,
        };
        write_if_exact(event as u32, now, baseline, row)
    }

    #[inline(always)]
    fn read_in_user_space(&self, event: usize, row: &mut MaybeUninit<perfev_count>) -> bool {
        let Some(user) = &self.user else { return false };
        let Some(now) = user.read() else { return false };
        self.write(event, now, row)
    }
}

impl Quick {
    /// For a monitor that only counts.
    pub(super) fn new(counters: &Counters) -> Option<Self> {
        let ([group], [_]) = (&counters.groups[..], &counters.instances[..]) else { return None };
        let size = group.members.len();
        let format = FORMAT_TIME_ENABLED | FORMAT_TIME_RUNNING | if size > 1 { FORMAT_GROUP } else { 0 };
        let is_plain = counters.rows.is_direct && group.members.iter().map(|member| member.event).eq(0..size);
        if !is_plain || size > MAX_MEMBERS || group.members[0].attr.read_format != format {
            return None;
        }
        let members = counters
            .slots
            .iter()
            .map(|slot| Member { user: slot.user.clone(), baseline: Default::default() });
        Some(Self {
            leader: counters.slots[0].fd.clone()?,
            members: members.collect(),
            user_reader: counters.user_reader,
            version: AtomicU32::new(UNUSABLE),
        })
    }

    /// Runs what may move the baselines or end the usual state, and then follows it.
    #[inline(always)]
    pub(super) fn around<T>(
        &self,
        counters: &mut Counters,
        has_ended: bool,
        work: impl FnOnce(&mut Counters) -> T,
    ) -> T {
        let closed = self.version.load(Relaxed) | UNUSABLE;
        self.version.store(closed, Relaxed);
        fence(SeqCst);
        let outcome = work(counters);
        let mut is_usual = !has_ended && counters.rows.has_started && !counters.instances[0].was_down;
        for (member, slot) in self.members.iter().zip(&counters.slots) {
            let Reading { value, enabled, running, .. } = slot.baseline;
            member
                .baseline
                .iter()
                .zip([value, enabled, running])
                .for_each(|(field, new)| field.store(new, Relaxed));
            // A group that is multiplexed would otherwise be read twice each time.
            is_usual &= slot.now.enabled.wrapping_sub(enabled) == slot.now.running.wrapping_sub(running);
        }
        self.version.store(closed.wrapping_add(is_usual.into()), Release);
        outcome
    }

    /// Whether it has done the job.
    #[inline(always)]
    pub fn switch(&self, on: bool) -> bool {
        self.version.load(Relaxed) & UNUSABLE == 0
            && self.leader.ioctl(if on { Ioctl::Enable } else { Ioctl::Disable }).is_ok()
    }

    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.members.len()
    }

    /// Whether it has written all rows.
    #[inline(always)]
    pub fn read(&self, out: &mut [MaybeUninit<perfev_count>]) -> bool {
        let version = self.version.load(Acquire);
        let (0, Some(rows)) = (version & UNUSABLE, out.get_mut(..self.rows())) else { return false };
        (self.is_user_reader() && read_group_in_user_space(&self.members, rows)
            || self.read_from_kernel(rows))
            && self.is_still(version)
    }

    /// As [`Quick::read`] for a single counter, with neither a loop nor a call.
    #[inline(always)]
    pub fn read_one_in_user_space(&self, row: &mut MaybeUninit<perfev_count>) -> bool {
        let (true, [only]) = (self.is_user_reader(), &*self.members) else { return false };
        let version = self.version.load(Acquire);
        version & UNUSABLE == 0 && only.read_in_user_space(0, row) && self.is_still(version)
    }

    #[inline(always)]
    fn is_user_reader(&self) -> bool {
        self.user_reader == sys::thread_token()
    }

    #[inline(always)]
    fn is_still(&self, version: u32) -> bool {
        fence(Acquire);
        self.version.load(Relaxed) == version
    }

    #[inline(always)]
    fn read_from_kernel(&self, rows: &mut [MaybeUninit<perfev_count>]) -> bool {
        let mut buffer = [MaybeUninit::uninit(); HEAD_WORDS + MAX_MEMBERS];
        let ([first, enabled, running, values @ ..], [leader, ..], [row, ..]) =
            (self.leader.read_words(&mut buffer), &*self.members, &mut *rows)
        else {
            return false;
        };
        // A single event has its value where a group has its size.
        let value = *values.first().unwrap_or(first);
        let is_exact = leader.write(0, Reading { value, enabled: *enabled, running: *running, lost: 0 }, row);
        if values.len().max(1) != rows.len() || self.members.len() != rows.len() {
            return false;
        }
        // The kernel gives a group one pair of times.
        let [_, enabled_before, running_before] = &leader.baseline;
        let times = Reading {
            enabled: enabled.wrapping_sub(enabled_before.load(Relaxed)),
            running: running.wrapping_sub(running_before.load(Relaxed)),
            ..Reading::default()
        };
        for event in 1..values.len().min(rows.len()) {
            let value = values[event].wrapping_sub(self.members[event].baseline[0].load(Relaxed));
            write_if_exact(event as u32, Reading { value, ..times }, Reading::default(), &mut rows[event]);
        }
        is_exact
    }
}

#[inline(never)]
fn read_group_in_user_space(members: &[Member], rows: &mut [MaybeUninit<perfev_count>]) -> bool {
    for (event, row) in rows.iter_mut().enumerate() {
        if !members[event].read_in_user_space(event, row) {
            return false;
        }
    }
    true
}
