//! One group on one thread, read and switched without a lock: the case of a benchmark harness, whose
//! measuring error is our cost. Whatever is unusual is left to `Counters`.

use super::counters::Counters;
use super::rows::write_if_exact;
use crate::abi::*;
use crate::record::Reading;
use crate::sys::{self, Control, Fd, UserCounter};
use crate::uapi::{FORMAT_GROUP, FORMAT_TIME_ENABLED, FORMAT_TIME_RUNNING};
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
}

impl Quick {
    /// For a monitor that only counts.
    pub fn new(counters: &Counters) -> Option<Self> {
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
    pub fn around<T>(&self, counters: &mut Counters, work: impl FnOnce(&mut Counters) -> T) -> T {
        let closed = self.version.load(Relaxed) | UNUSABLE;
        self.version.store(closed, Relaxed);
        fence(SeqCst);
        let outcome = work(counters);
        let mut is_usual = counters.rows.has_started && !counters.instances[0].was_down;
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
            && self.leader.control(if on { Control::Enable } else { Control::Disable }).is_ok()
    }

    /// The number of rows, if it has written them all.
    #[inline(always)]
    pub fn read(&self, out: &mut [MaybeUninit<perfev_count>]) -> Option<usize> {
        let version = self.version.load(Acquire);
        let rows = out.get_mut(..self.members.len()).filter(|_| version & UNUSABLE == 0)?;
        let in_user_space = self.user_reader != 0 && self.user_reader == sys::thread_token();
        let is_exact = in_user_space && self.read_in_user_space(rows) || self.read_from_kernel(rows);
        fence(Acquire);
        (is_exact && self.version.load(Relaxed) == version).then_some(rows.len())
    }

    #[inline(always)]
    fn read_in_user_space(&self, rows: &mut [MaybeUninit<perfev_count>]) -> bool {
        for (event, row) in rows.iter_mut().enumerate() {
            let member = &self.members[event];
            let Some(user) = &member.user else { return false };
            let Some(now) = user.read() else { return false };
            if !member.write(event, now, row) {
                return false;
            }
        }
        true
    }

    #[inline(always)]
    fn read_from_kernel(&self, rows: &mut [MaybeUninit<perfev_count>]) -> bool {
        let mut words = [0u64; HEAD_WORDS + MAX_MEMBERS];
        // A single event has its value where a group has its size.
        let (first_value, len) =
            if rows.len() == 1 { (0, HEAD_WORDS) } else { (HEAD_WORDS, HEAD_WORDS + rows.len()) };
        let mut is_exact =
            self.leader.read(zerocopy::IntoBytes::as_mut_bytes(&mut words), None) == Ok(8 * len);
        for (event, row) in rows.iter_mut().enumerate() {
            let now =
                Reading { value: words[first_value + event], enabled: words[1], running: words[2], lost: 0 };
            is_exact &= self.members[event].write(event, now, row);
        }
        is_exact
    }
}
