//! The open descriptors of a plan: switching them and reading them.

use super::rows::Rows;
use crate::plan::{KernelGroup, Member};
use perfev_core::Reading;
use perfev_core::abi::{
    PERFEV_AND_RESET, PERFEV_EVENT_SNAPSHOT, PERFEV_EVENT_TRACEPOINT, PERFEV_REASON_STATE,
    PERFEV_REASON_SYNTAX, PERFEV_REASON_UNSUPPORTED, perfev_count,
};
use perfev_core::error::{Error, Result, quote};
use perfev_core::uapi::FORMAT_GROUP;
use perfev_data::record::{Cursor, ReadFormat};
use perfev_sys::{self as sys, Fd, Ioctl, SysResult, UserCounter};
use std::ffi::CString;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;
use zerocopy::IntoBytes;

/// A kernel group, open for one thread and CPU.
pub struct Instance {
    pub group: usize,
    pub tid: i32,
    pub cpu: i32,
    /// One for each member.
    pub slots: Range<usize>,
    /// It has stopped counting for now: its CPU went offline, or it is pinned and lost its place.
    pub is_down: bool,
    /// It was down at some time since the last reset.
    pub was_down: bool,
}

#[derive(Default)]
pub struct Slot {
    /// `None` while its CPU has never been online.
    pub fd: Option<Arc<Fd>>,
    pub user: Option<UserCounter>,
    /// As of the last read, with `carried`.
    pub now: Reading,
    /// The kernel's own reset misses the times, and children that have exited.
    pub baseline: Reading,
    /// What its earlier descriptors counted, before their CPU went offline.
    pub carried: Reading,
}

/// What must be done again to a descriptor that is reopened.
pub enum Attachment {
    Filter(CString),
    Program(Fd),
}

impl Attachment {
    pub fn apply(&self, to: &Fd) -> SysResult<u64> {
        to.ioctl(match self {
            Self::Filter(text) => Ioctl::SetFilter(text),
            Self::Program(program) => Ioctl::SetBpf(program.raw()),
        })
    }
}

#[derive(Default)]
pub struct Counters {
    pub groups: Vec<KernelGroup>,
    pub instances: Vec<Instance>,
    pub slots: Vec<Slot>,
    pub attachments: Vec<(usize, Attachment)>,
    /// The descriptors that tracepoints' programs hang on, which must outlast their CPU.
    pub program_hosts: Vec<Arc<Fd>>,
    pub rows: Rows,
    /// As of the last switch that took the lock, which with rings or whole CPUs is every one.
    pub enabled: bool,
    /// The thread that may read without a system call; 0 for none.
    pub user_reader: usize,
    pub buffer: Vec<u64>,
}

/// Reads a descriptor into the slots of its members; 0 of them means that a pinned event lost its place.
#[inline(always)]
fn read_into(slots: &mut [Slot], format: ReadFormat, buffer: &mut [u64]) -> SysResult<usize> {
    let Some(fd) = &slots[0].fd else { return Ok(slots.len()) };
    let len = match fd.read(buffer.as_mut_bytes(), None) {
        Err(libc::ECHILD) => read_again(fd, buffer)?,
        other => other?,
    };
    let members = format.parse(&mut Cursor(&buffer[..len / 8]), |position, _, reading| {
        if let Some(slot) = slots.get_mut(position) {
            slot.now = reading.zip(slot.carried, u64::wrapping_add);
        }
    });
    Ok(members.unwrap_or(0))
}

/// An inherited group cannot be read while a child is half way through gaining or losing its copy.
#[cold]
fn read_again(fd: &Fd, buffer: &mut [u64]) -> SysResult<usize> {
    const TRIES: u64 = 100;
    for pause in 0..TRIES {
        std::thread::sleep(std::time::Duration::from_micros(10 * pause));
        match fd.read(buffer.as_mut_bytes(), None) {
            Err(libc::ECHILD) => {}
            result => return result,
        }
    }
    Err(libc::EAGAIN)
}

impl Instance {
    #[cold]
    pub fn failure(&self, groups: &[KernelGroup], errno: i32, action: &str) -> Error {
        Error::system(errno, action).event(groups[self.group].members[0].event).on(self.cpu, self.tid)
    }

    #[inline(always)]
    pub fn read(&mut self, group: &KernelGroup, slots: &mut [Slot], buffer: &mut [u64]) -> SysResult<()> {
        let slots = &mut slots[self.slots.clone()];
        let read = read_into(slots, ReadFormat(group.members[0].attr.read_format), buffer)?;
        if read == slots.len() && !self.is_down { Ok(()) } else { self.read_rest(group, slots, read, buffer) }
    }

    /// Members are read one by one if the leader's format has no group, or an offline CPU dissolved it.
    #[cold]
    fn read_rest(
        &mut self,
        group: &KernelGroup,
        slots: &mut [Slot],
        read: usize,
        buffer: &mut [u64],
    ) -> SysResult<()> {
        if group.members[0].attr.has(perfev_core::uapi::flag::PINNED) && (self.tid != -1 || read == 0) {
            self.is_down = read == 0;
            self.was_down |= self.is_down;
        }
        for position in (read..slots.len()).filter(|_| read != 0) {
            let format = group.members[position].attr.read_format;
            if format & FORMAT_GROUP == 0 {
                read_into(&mut slots[position..=position], ReadFormat(format), buffer)?;
            }
        }
        Ok(())
    }
}

impl Counters {
    /// Each open descriptor, with its instance and its member.
    pub fn descriptors(&self) -> impl Iterator<Item = (&Instance, &Member, &Arc<Fd>)> {
        self.instances.iter().flat_map(|instance| {
            let members = self.groups[instance.group].members.iter().zip(&self.slots[instance.slots.clone()]);
            members.filter_map(move |(member, slot)| Some((instance, member, slot.fd.as_ref()?)))
        })
    }

    /// Enabling runs forwards, and disabling and reading backwards. The last instance's time then lies within
    /// that of every other, so a thread's running times add up to no less than its shortest enabled time
    /// unless it really was multiplexed.
    #[inline(always)]
    pub fn switch(&mut self, on: bool) -> Result<()> {
        let request = if on { Ioctl::Enable } else { Ioctl::Disable };
        let mut outcome = Ok(());
        for step in 0..self.instances.len() {
            let instance = &self.instances[if on { step } else { self.instances.len() - 1 - step }];
            if let Some(Err(errno)) =
                self.slots[instance.slots.start].fd.as_ref().map(|leader| leader.ioctl(request))
            {
                outcome = Err(instance.failure(
                    &self.groups,
                    errno,
                    if on { "enable an event" } else { "disable an event" },
                ));
            }
        }
        self.enabled = on;
        self.rows.has_started |= on;
        outcome
    }

    #[inline(always)]
    pub fn refresh(&mut self) -> Result<()> {
        let may_read_in_user_space = self.user_reader != 0 && self.user_reader == sys::thread_token();
        for instance in self.instances.iter_mut().rev() {
            let read_in_user_space = |slot: &mut Slot| {
                slot.user.as_ref().and_then(UserCounter::read).map(|now| slot.now = now).is_some()
            };
            if may_read_in_user_space
                && !instance.is_down
                && self.slots[instance.slots.clone()].iter_mut().all(read_in_user_space)
            {
                continue;
            }
            if let Err(errno) = instance.read(&self.groups[instance.group], &mut self.slots, &mut self.buffer)
            {
                return Err(instance.failure(&self.groups, errno, "read an event"));
            }
        }
        Ok(())
    }

    /// Starts the next interval at the last read.
    pub fn move_baseline(&mut self) {
        for instance in &mut self.instances {
            instance.was_down = instance.is_down;
            for (member, slot) in
                self.groups[instance.group].members.iter().zip(&mut self.slots[instance.slots.clone()])
            {
                let value =
                    if self.rows.event_has(member.event, PERFEV_EVENT_SNAPSHOT) { 0 } else { slot.now.value };
                slot.baseline = Reading { value, ..slot.now };
            }
        }
    }

    /// Writes as many rows as fit, and returns how many there are.
    #[inline(always)]
    pub fn read(&mut self, by: u32, out: &mut [MaybeUninit<perfev_count>]) -> Result<usize> {
        if !out.is_empty() {
            self.refresh()?;
        }
        let rows = self.rows.write(by & !PERFEV_AND_RESET, &self.instances, &self.slots, out)?;
        if by & PERFEV_AND_RESET != 0 && rows <= out.len() {
            self.move_baseline();
        }
        Ok(rows)
    }

    /// Fills in the total that the kernel has lost on each of these CPUs, which are in rising order.
    pub fn losses(&mut self, totals: &mut [(i32, u64)]) {
        totals.iter_mut().for_each(|total| total.1 = 0);
        for instance in &mut self.instances {
            let group = &self.groups[instance.group];
            let total =
                totals.binary_search_by_key(&instance.cpu, |total| total.0).ok().map(|at| &mut totals[at]);
            if let Some(total) = total.filter(|_| group.members.iter().any(|member| member.uses_ring)) {
                // A failed read leaves the last totals, and the next flush tries again.
                instance.read(group, &mut self.slots, &mut self.buffer).ok();
                total.1 += self.slots[instance.slots.clone()].iter().map(|slot| slot.now.lost).sum::<u64>();
            }
        }
    }

    /// Applies a filter or a program to each of an event's descriptors.
    pub fn attach(
        &mut self,
        event: usize,
        name: &str,
        has_fields: bool,
        attachment: Attachment,
        is_own: impl Fn(&Member) -> bool,
    ) -> Result<()> {
        let mut host = None;
        for (done, (instance, _, fd)) in
            self.descriptors().filter(|(_, member, _)| member.event == event && is_own(member)).enumerate()
        {
            if let Err(errno) = attachment.apply(fd) {
                return Err(refusal(&attachment, errno, name, has_fields, done)
                    .event(event)
                    .on(instance.cpu, instance.tid));
            }
            // A tracepoint's program hangs on the tracepoint itself, where one copy sees every hit.
            if matches!(attachment, Attachment::Program(_))
                && self.rows.event_has(event, PERFEV_EVENT_TRACEPOINT)
            {
                host = Some(Arc::clone(fd));
                break;
            }
        }
        match host {
            Some(host) => self.program_hosts.push(host),
            None => self.attachments.push((event, attachment)),
        }
        Ok(())
    }
}

fn refusal(attachment: &Attachment, errno: i32, name: &str, has_fields: bool, done: usize) -> Error {
    let (what, hint) = match (attachment, errno) {
        (Attachment::Filter(_), libc::EEXIST) => ("a filter", "a descriptor takes one filter, once"),
        (Attachment::Filter(_), _) => {
            ("a filter", "it must be on a tracepoint or a probe, and name its fields, as in prev_pid == 42")
        }
        (_, libc::EEXIST) => ("a BPF program", "an event takes one program, once"),
        _ => (
            "a BPF program",
            "a timer or counter takes a perf_event program, a tracepoint a tracepoint program, and a probe a kprobe program",
        ),
    };
    let partly = if done == 0 { String::new() } else { format!(", after {done} descriptors took it") };
    let message = format!(
        "the kernel refused {what} for {}{partly}: {}",
        quote(name),
        perfev_core::error::OsError(errno)
    );
    let reason = match (attachment, errno) {
        (_, libc::EEXIST) => PERFEV_REASON_STATE,
        (Attachment::Filter(_), libc::EINVAL) if has_fields => PERFEV_REASON_SYNTAX,
        _ => PERFEV_REASON_UNSUPPORTED,
    };
    Error::new(reason, errno, message).with_hint(if done == 0 {
        hint
    } else {
        "close the monitor to undo that"
    })
}

impl Drop for Counters {
    /// Closing a leader first would turn its members into events of their own.
    fn drop(&mut self) {
        while self.slots.pop().is_some() {}
    }
}
