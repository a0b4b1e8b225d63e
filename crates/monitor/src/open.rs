//! Opens every group on every thread and CPU.

use super::adapt::Remedy;
use super::counters::{Counters, Instance, Slot};
use super::rows::Rows;
use crate::plan::{Cpus, KernelGroup, Options, Scope, Setup, split_group};
use perfev_core::abi::{
    PERFEV_EVENT_SOME_CPUS, PERFEV_EVENT_UNSURE_THREADS, PERFEV_EVENT_USER_READ, PERFEV_EVENT_WEAK_GROUP,
    PERFEV_FOLLOW_CPUS, PERFEV_REASON_HOST_FILE, PERFEV_REASON_TARGET, PERFEV_USER_READ,
};
use perfev_core::error::{Errno, Error, Result};
use perfev_core::uapi::Attr;
use perfev_data::record::ReadFormat;
use perfev_events::Event;
use perfev_events::host::{Host, PmuKind};
use perfev_sys::{self as sys, Deadline, Descriptors, Fd, Helper, PidCpu, UserCounter, process};
use std::collections::VecDeque;
use std::os::fd::RawFd;
use std::sync::Arc;

/// A process whose threads keep coming is attached to again, within both of these.
const ATTACH_TRIES: usize = 200;
const ATTACH_MS: i32 = 1000;
/// That of a process's descriptors.
const FIRST_TABLE_SIZE: usize = 64;

/// The kernel's no.
pub struct Refusal {
    pub errno: Errno,
    pub site: PidCpu,
    pub group: KernelGroup,
    pub position: usize,
}

pub enum Failure {
    Planning(Error),
    Kernel(Box<Refusal>),
}

pub struct Opener<'a> {
    pub descriptors: &'a Arc<Descriptors>,
    pub host: &'a Host,
    pub options: &'a Options,
    pub setup: Setup<'a>,
    pub cpus: Cpus<'a>,
    pub cgroup: Option<RawFd>,
    pub events: Vec<Event>,
    /// Only -1, for a CPU-wide scope.
    pub threads: Vec<i32>,
    pub has_side_band: bool,
}

/// Opens a group's members, leader first; on failure, says which would not.
pub fn open_members(
    descriptors: &Arc<Descriptors>,
    group: &KernelGroup,
    site: PidCpu,
    mut keep: impl FnMut(Arc<Fd>),
) -> std::result::Result<(), (usize, Errno)> {
    let mut leader: Option<Arc<Fd>> = None;
    for (position, member) in group.members.iter().enumerate() {
        let fd = Arc::new(
            descriptors.open(&member.attr, site, leader.as_deref()).map_err(|errno| (position, errno))?,
        );
        leader.get_or_insert_with(|| Arc::clone(&fd));
        keep(fd);
    }
    Ok(())
}

impl Opener<'_> {
    /// `pids` has no 0 in it.
    pub fn open(&mut self, pids: &[i32]) -> Result<Counters> {
        let mut counters = match self.options.scope {
            Scope::Process => self.attach(pids)?,
            Scope::Thread => self.open_on(pids.to_vec())?,
            Scope::System | Scope::Cgroup => self.open_on(vec![-1])?,
        };
        self.describe(&counters);
        if self.reads_in_user_space() {
            self.map_for_user_reads(&mut counters);
        }
        counters.rows = Rows::new(&self.events, &counters.groups, &counters.instances);
        Ok(counters)
    }

    fn threads_of(&self, pids: &[i32]) -> Result<Vec<i32>> {
        let mut threads = Vec::new();
        for &pid in pids {
            let found = self.host.threads_of(pid)?;
            if found.is_empty() && process::exists(pid) {
                let message = format!("the threads of process {pid} cannot be listed");
                return Err(Error::new(PERFEV_REASON_HOST_FILE, libc::EACCES, message)
                    .with_hint("procfs is not mounted, or hides it")
                    .on(-1, pid));
            }
            threads.extend(found);
        }
        threads.sort_unstable();
        threads.dedup();
        Ok(threads)
    }

    /// A thread that is born during the open may have inherited the events or not, and nothing tells which.
    /// So the open stands only if no such thread is left at its end.
    fn attach(&mut self, pids: &[i32]) -> Result<Counters> {
        let (resolved, deadline) = (self.events.clone(), Deadline::after_ms(ATTACH_MS));
        let mut threads = self.threads_of(pids)?;
        for tries in 1.. {
            let mut counters = self.open_on(threads)?;
            threads = self.threads_of(pids)?;
            let is_known = |tid: &i32| self.threads.binary_search(tid).is_ok();
            if !self.options.inherits() || threads.iter().all(is_known) && groups_are_whole(&mut counters) {
                return Ok(counters);
            }
            if tries == ATTACH_TRIES || deadline.passed() {
                let note = "threads were born during every try at attaching";
                self.events.iter_mut().for_each(|event| event.compromise(PERFEV_EVENT_UNSURE_THREADS, note));
                return Ok(counters);
            }
            drop(counters);
            self.events.clone_from(&resolved);
            threads = self.threads_of(pids)?;
        }
        unreachable!("the loop ends by returning")
    }

    /// The events' indices, by group.
    pub fn written_groups(&self) -> VecDeque<Vec<usize>> {
        let mut groups = vec![Vec::new(); self.events.len()];
        self.events.iter().enumerate().for_each(|(index, event)| groups[event.leader].push(index));
        groups.into_iter().filter(|group| !group.is_empty()).collect()
    }

    fn open_on(&mut self, threads: Vec<i32>) -> Result<Counters> {
        (self.threads, self.has_side_band) = (threads, false);
        self.prepare_events();
        let (mut counters, mut pending) = (Counters::default(), self.written_groups());
        while let Some(group) = pending.pop_front() {
            let marks = (counters.groups.len(), counters.instances.len(), counters.slots.len());
            let Err(failure) = self.open_group(&group, &mut counters) else { continue };
            counters.groups.truncate(marks.0);
            counters.instances.truncate(marks.1);
            counters.slots.drain(marks.2..).rev().for_each(drop);
            if let Failure::Kernel(refusal) = &failure
                && matches!(refusal.errno, libc::EMFILE | libc::ENFILE)
            {
                drop(counters);
                return Err(self.out_of_descriptors(refusal));
            }
            match self.remedy(&group, failure)? {
                Remedy::Retry => pending.push_front(group),
                Remedy::Split => group.iter().rev().for_each(|&event| pending.push_front(vec![event])),
                Remedy::LeaveOut(event) => {
                    pending.push_front(group.into_iter().filter(|&other| other != event).collect())
                }
            }
        }
        if counters.instances.is_empty() {
            return Err(self
                .events
                .iter()
                .find_map(|event| event.error.clone())
                .unwrap_or_else(|| Error::argument("there are no events to open")));
        }
        self.add_side_band_carriers(&mut counters)?;
        let words = counters.groups.iter().flat_map(|group| {
            group.members.iter().map(|member| ReadFormat(member.attr.read_format).words(group.members.len()))
        });
        counters.buffer = vec![0; words.max().unwrap_or(0)];
        Ok(counters)
    }

    fn open_group(&mut self, group: &[usize], counters: &mut Counters) -> std::result::Result<(), Failure> {
        let Some(&leader) = group.first() else { return Ok(()) };
        group.iter().for_each(|&event| self.events[event].leader = leader);
        self.check_group(group).map_err(Failure::Planning)?;
        let mut groups =
            split_group(&self.events, group, &self.setup, &self.cpus).map_err(Failure::Planning)?;
        let carries = !self.has_side_band && self.give_side_band(&mut groups);
        let opened_before = counters.instances.len();
        for kernel_group in groups {
            if self.events[leader].has(PERFEV_EVENT_WEAK_GROUP) && kernel_group.needs_counter {
                self.check_fit(&kernel_group)?;
            }
            self.open_instances(kernel_group, counters)?;
        }
        if counters.instances.len() == opened_before {
            return Err(Failure::Planning(self.nothing_left().event(leader)));
        }
        self.has_side_band |= carries;
        Ok(())
    }

    pub fn site(&self, tid: i32, cpu: i32) -> PidCpu {
        PidCpu { tid, cpu, cgroup: self.cgroup }
    }

    pub fn open_instances(
        &self,
        group: KernelGroup,
        counters: &mut Counters,
    ) -> std::result::Result<(), Failure> {
        let cpus = group.cpus.as_ref().map_or(&[-1][..], |cpus| cpus.as_slice());
        let wanted = self.threads.len() * cpus.len() * group.members.len();
        let mut table_grown = false;
        for &tid in &self.threads {
            for &cpu in cpus {
                let (first, site) = (counters.slots.len(), self.site(tid, cpu));
                let is_offline = || cpu != -1 && !self.cpus.online().contains(cpu);
                let keep = |fd: Arc<Fd>| counters.slots.push(Slot { fd: Some(fd), ..Slot::default() });
                let opened = if tid == -1 && is_offline() {
                    Err((0, libc::ENODEV))
                } else {
                    open_members(self.descriptors, &group, site, keep)
                };
                if let Err((position, errno)) = opened {
                    counters.slots.drain(first..).rev().for_each(drop);
                    if !self.has_vanished(site, errno, is_offline()) {
                        return Err(Failure::Kernel(Box::new(Refusal { errno, site, group, position })));
                    }
                    if tid != -1 || !self.options.has(PERFEV_FOLLOW_CPUS) || group.is_uncore {
                        continue;
                    }
                    counters.slots.resize_with(first + group.members.len(), Slot::default);
                }
                let slots = first..counters.slots.len();
                counters.instances.push(Instance {
                    group: counters.groups.len(),
                    tid,
                    cpu,
                    slots,
                    is_down: false,
                    was_down: false,
                });
                if !std::mem::replace(&mut table_grown, true) {
                    self.make_room(counters, wanted);
                }
            }
        }
        counters.groups.push(group);
        Ok(())
    }

    /// In a process with threads, each doubling of the descriptor table waits for RCU. This makes it one.
    fn make_room(&self, counters: &mut Counters, wanted: usize) {
        let newest = counters.slots.last().and_then(|slot| slot.fd.as_ref()).map(|fd| fd.raw());
        if let Some(of) =
            newest.filter(|_| wanted > FIRST_TABLE_SIZE && (wanted as u64) < process::fd_limit())
        {
            counters.slots.reserve(wanted);
            let at_least = (of as u64 + wanted as u64).min(process::fd_limit() - 1) as RawFd;
            self.descriptors.create(Helper::Duplicate { of, at_least }).ok();
        }
    }

    /// Whether the failure only means that the thread has exited or the CPU is offline.
    fn has_vanished(&self, site: PidCpu, errno: Errno, is_offline: bool) -> bool {
        let dummy_gives =
            |expected: Errno| self.descriptors.open(&Attr::dummy(), site, None).err() == Some(expected);
        match errno {
            libc::ESRCH => site.tid != -1,
            libc::ENODEV | libc::ENOENT | libc::EINVAL if is_offline => true,
            libc::ENODEV | libc::ENOENT | libc::EINVAL if site.tid != -1 => dummy_gives(libc::ESRCH),
            libc::ENODEV => dummy_gives(libc::ENODEV),
            _ => false,
        }
    }

    fn nothing_left(&self) -> Error {
        if self.options.scope.is_cpu_wide() {
            return Error::new(PERFEV_REASON_TARGET, libc::ENODEV, "every CPU in scope is offline")
                .with_hint(format!(
                    "the online CPUs are {}; PERFEV_FOLLOW_CPUS waits for others",
                    self.cpus.online()
                ));
        }
        let (what, pids) =
            (if self.options.scope == Scope::Thread { "thread" } else { "process" }, &self.options.pids);
        let first = pids.first().copied().unwrap_or(0);
        let others = if pids.len() > 1 { ", nor any of the others" } else { "" };
        Error::new(PERFEV_REASON_TARGET, libc::ESRCH, format!("there is no {what} {first}{others}"))
            .with_hint("it has exited, or is in another PID namespace")
            .on(-1, first)
    }

    /// Brings the events up to date with what was opened.
    fn describe(&mut self, counters: &Counters) {
        let mut reaches: Vec<Vec<Option<&perfev_events::host::CpuSet>>> = vec![Vec::new(); self.events.len()];
        for group in &counters.groups {
            for member in &group.members {
                let part = &mut self.events[member.event].parts[member.part];
                part.attr = member.attr;
                reaches[member.event].extend((!part.auxiliary).then_some(group.reach.as_ref()));
            }
        }
        for (event, reaches) in
            self.events.iter_mut().zip(reaches).filter(|_| !self.options.scope.is_cpu_wide())
        {
            let reached = |cpu: &i32| reaches.iter().flatten().any(|reach| reach.contains(*cpu));
            if !reaches.is_empty()
                && !reaches.contains(&None)
                && !self.cpus.online().as_slice().iter().all(reached)
            {
                event.flags |= PERFEV_EVENT_SOME_CPUS;
            }
        }
    }

    /// A counter's register holds only the running thread's own count.
    pub fn reads_in_user_space(&self) -> bool {
        self.options.has(PERFEV_USER_READ)
            && !self.options.inherits()
            && self.threads == [process::thread_id()]
    }

    fn map_for_user_reads(&mut self, counters: &mut Counters) {
        for instance in &counters.instances {
            let (group, slots) =
                (&counters.groups[instance.group], &mut counters.slots[instance.slots.clone()]);
            let is_plain_counter = |member: &crate::plan::Member| {
                let event = &self.events[member.event];
                // A thread that moves to a CPU without this counter would die of reading it.
                let is_on_every_cpu = event.parts.len() == 1 && !event.has(PERFEV_EVENT_SOME_CPUS);
                !member.uses_ring && is_on_every_cpu && event.parts[member.part].kind == PmuKind::Core
            };
            if group.cpus.is_some() || !group.members.iter().all(is_plain_counter) {
                continue;
            }
            // Failing to map, as under the locked-memory limit, only costs speed.
            let mapped: Option<Vec<UserCounter>> =
                slots.iter().map(|slot| UserCounter::new(slot.fd.as_ref()?).ok()?).collect();
            for ((slot, member), user) in
                slots.iter_mut().zip(&group.members).zip(mapped.into_iter().flatten())
            {
                slot.user = Some(user);
                self.events[member.event].flags |= PERFEV_EVENT_USER_READ;
                counters.user_reader = sys::thread_token();
            }
        }
    }
}

/// A child that was forked between a leader's open and a member's has half a group, which no read survives.
fn groups_are_whole(counters: &mut Counters) -> bool {
    use zerocopy::IntoBytes;
    let mut leaders = counters
        .instances
        .iter()
        .filter(|instance| instance.slots.len() > 1)
        .filter_map(|instance| counters.slots[instance.slots.start].fd.as_ref());
    leaders.all(|leader| leader.read(counters.buffer.as_mut_bytes(), None) != Err(libc::ECHILD))
}
