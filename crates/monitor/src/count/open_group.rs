//! One kernel group, open for one thread and CPU.

use crate::plan::groups::KernelGroup;
use crate::stream::RingLost;
use perfev_core::Reading;
use perfev_core::error::Error;
use perfev_core::uapi::{FORMAT_GROUP, flag};
use perfev_data::record::{Cursor, ReadFormat};
use perfev_sys::{Fd, SysResult, UserCounter};
use std::sync::Arc;
use std::time::Duration;
use zerocopy::IntoBytes;

/// One member's descriptor, and what it has counted.
#[derive(Default)]
pub struct Counter {
    /// `None` while its CPU has never been online.
    pub fd: Option<Arc<Fd>>,
    /// The kernel's id for it; 0 until it is asked for.
    pub id: u64,
    /// Only under `PERFEV_USER_READ`.
    pub user: Option<UserCounter>,
    /// As of the last read, with `carried`.
    pub now: Reading,
    /// As of the last reset. The kernel's own reset misses the times, and children that have exited.
    pub baseline: Reading,
    /// What its earlier descriptors counted, before their CPU went offline.
    pub carried: Reading,
    /// The loss of the ring that it writes to.
    pub ring: Option<Arc<RingLost>>,
    /// How much of `now.lost` has been added to `ring`.
    pub lost_told: u64,
    /// Whether the ring is mapped from this descriptor.
    pub maps_ring: bool,
}

impl Counter {
    pub fn new(fd: Arc<Fd>) -> Self {
        Self { fd: Some(fd), ..Self::default() }
    }

    /// What it has counted since the last reset.
    #[inline]
    pub fn interval(&self) -> Reading {
        // A level, such as a temperature, may fall. A time that seems to is the kernel's rounding.
        let value = self.now.value.wrapping_sub(self.baseline.value);
        Reading { value, ..self.now.zip(self.baseline, u64::saturating_sub) }
    }
}

/// The descriptors of a [`KernelGroup`] on one thread and CPU.
pub struct OpenGroup {
    /// The index of its [`KernelGroup`].
    pub plan: usize,
    /// -1 for any.
    pub cpu: i32,
    /// One for each member.
    pub counters: Vec<Counter>,
    /// It has stopped counting for now: its CPU went offline, or it is pinned and lost its place.
    pub is_down: bool,
    /// It was down at some time since the last reset.
    pub was_down: bool,
}

/// All that is open on one thread. A CPU-wide monitor has one of these, with the id -1.
pub struct ThreadGroups {
    pub tid: i32,
    /// In the order of opening.
    pub groups: Vec<OpenGroup>,
}

/// Reads `fd` into `counters`, and returns how many it gave. 0 means that a pinned event lost its place.
#[inline(always)]
fn read_into(
    at: usize,
    counters: &mut [Counter],
    format: ReadFormat,
    buffer: &mut [u64],
) -> SysResult<usize> {
    let Some(fd) = &counters[at].fd else { return Ok(counters.len()) };
    let len = match fd.read(buffer.as_mut_bytes(), None) {
        Err(libc::ECHILD) => read_again(fd, buffer)?,
        other => other?,
    };
    // With PERF_FORMAT_GROUP, any member's descriptor gives the whole group.
    let first = if format.has(FORMAT_GROUP) { 0 } else { at };
    let members = format.parse(&mut Cursor(&buffer[..len / 8]), |position, _, reading| {
        if let Some(counter) = counters.get_mut(first + position) {
            counter.now = reading.zip(counter.carried, u64::wrapping_add);
        }
    });
    Ok(members.unwrap_or(0))
}

/// An inherited group cannot be read while a child is half way through gaining or losing its copy.
#[cold]
pub fn read_again(fd: &Fd, buffer: &mut [u64]) -> SysResult<usize> {
    const TRIES: u64 = 100;
    for tries in 0..TRIES {
        std::thread::sleep(Duration::from_micros(10 * tries));
        match fd.read(buffer.as_mut_bytes(), None) {
            Err(libc::ECHILD) => {}
            result => return result,
        }
    }
    Err(libc::EAGAIN)
}

impl OpenGroup {
    pub fn new(plan: usize, cpu: i32, counters: Vec<Counter>) -> Self {
        Self { plan, cpu, counters, is_down: false, was_down: false }
    }

    #[inline]
    pub fn leader(&self) -> Option<&Arc<Fd>> {
        self.counters[0].fd.as_ref()
    }

    /// The error for a failed system call on one of its descriptors; `action` follows "cannot".
    #[cold]
    pub fn failure(&self, plan: &KernelGroup, tid: i32, errno: i32, action: &str) -> Error {
        Error::system(errno, action).event(plan.leader().event).on(self.cpu, tid)
    }

    /// Brings every counter's `now` up to date.
    #[inline(always)]
    pub fn read(&mut self, plan: &KernelGroup, tid: i32, buffer: &mut [u64]) -> SysResult<()> {
        let read = read_into(0, &mut self.counters, ReadFormat(plan.leader().attr.read_format), buffer)?;
        if read == self.counters.len() && !self.is_down {
            Ok(())
        } else {
            self.read_rest(plan, tid, read, buffer)
        }
    }

    /// Members are read one by one if the leader's format has no group, or an offline CPU dissolved it.
    #[cold]
    fn read_rest(&mut self, plan: &KernelGroup, tid: i32, read: usize, buffer: &mut [u64]) -> SysResult<()> {
        // A CPU-wide group that is down may be so for its CPU's sake, which only the hotplug check can undo.
        if plan.leader().attr.has(flag::PINNED) && (tid != -1 || read == 0) {
            self.is_down = read == 0;
            self.was_down |= self.is_down;
        }
        if read == 0 {
            return Ok(());
        }
        let leader_reads_group = plan.leader().attr.read_format & FORMAT_GROUP != 0;
        for (position, member) in plan.members.iter().enumerate().skip(read) {
            let format = ReadFormat(member.attr.read_format);
            if !(leader_reads_group && format.has(FORMAT_GROUP)) {
                read_into(position, &mut self.counters, format, buffer)?;
            }
        }
        Ok(())
    }

    /// Reads every counter without a system call. False if any of them cannot be read so now.
    #[inline(always)]
    pub fn read_in_user_space(&mut self) -> bool {
        for counter in &mut self.counters {
            match counter.user.as_ref().and_then(UserCounter::read) {
                Some(now) => counter.now = now,
                None => return false,
            }
        }
        !self.is_down
    }

    /// Adds what the kernel has lost since the last call to the totals of the rings, as of the last read.
    pub fn tell_rings_of_loss(&mut self) {
        for counter in &mut self.counters {
            if let Some(ring) = counter.ring.as_ref().filter(|_| counter.now.lost > counter.lost_told) {
                ring.add_counted(counter.now.lost - counter.lost_told);
                counter.lost_told = counter.now.lost;
            }
        }
    }
}

impl Drop for OpenGroup {
    /// Closing the leader first would turn its members into events of their own.
    fn drop(&mut self) {
        while self.counters.pop().is_some() {}
    }
}
