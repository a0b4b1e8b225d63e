//! Opens every group on every thread and CPU, and tries again after each fallback.

use super::fallback::{self, Fallback};
use super::group::{Failure, OpenError, open_group, target_is_gone};
use super::trials::Trials;
use super::{arm_numbers, coverage, diagnose, side_band, vet};
use crate::count::counters::Counters;
use crate::count::open_group::{Counter, OpenGroup, ThreadGroups};
use crate::options::{Flags, Options, Scope};
use crate::plan::attrs::Setup;
use crate::plan::cpus::Cpus;
use crate::plan::groups::{KernelGroup, LEADER_FLAGS, split_group};
use crate::plan::raw_attrs::flag_changes;
use crate::plan::topdown;
use crate::target::context::Context;
use perfev_core::abi::{
    PERFEV_EVENT_SOME_CPUS, PERFEV_EVENT_UNSURE_THREADS, PERFEV_EVENT_USER_READ, PERFEV_REASON_HOST_FILE,
    PERFEV_REASON_TARGET,
};
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use perfev_core::uapi::flag;
use perfev_events::host::PmuKind;
use perfev_events::{Class, Event};
use perfev_sys::{Deadline, Helper, PidCpu, UserCounter, process};
use std::collections::VecDeque;
use std::os::fd::RawFd;
use zerocopy::IntoBytes;

/// A process whose threads keep coming is attached to again, within both of these.
const ATTACH_TRIES: usize = 200;
const ATTACH_MS: i32 = 1000;
/// How many descriptors a process has room for before its table first grows.
const FIRST_TABLE_SIZE: usize = 64;
const WHAT: &str = "the open's tables";

/// The state of one open. Fallbacks change `events` and `setup`, and the group at hand is then planned again.
pub struct Opener<'a> {
    pub trials: Trials<'a>,
    pub options: &'a Options,
    pub setup: Setup<'a>,
    pub cpus: Cpus<'a>,
    context: &'a Context,
    pub events: Vec<Event>,
    /// Sorted. Only -1, for a CPU-wide scope.
    pub threads: Vec<i32>,
    /// Whether one of the caller's events records the side band.
    pub has_side_band: bool,
}

impl<'a> Opener<'a> {
    pub fn new(context: &'a Context, mut events: Vec<Event>) -> Result<Self> {
        let trials = context.trials();
        let options = &context.options;
        topdown::regroup(&mut events, trials.host)?;
        let mut setup = Setup::new(options, &mut events)?;
        if setup.side_band & flag::KSYMBOL != 0 && trials.host.kernel_version() < (5, 1) {
            setup.side_band &= !flag::KSYMBOL;
        }
        arm_numbers::leave_out_unimplemented(&mut events, trials.host);
        let cpus = Cpus::new(trials.host, options.listed_cpus()?)?;
        Ok(Self { trials, options, setup, cpus, context, events, threads: Vec::new(), has_side_band: false })
    }

    /// Opens the events on the listed threads or processes, of which none is 0, and describes what came of it.
    pub fn open(&mut self, pids: &[i32]) -> Result<Counters> {
        let mut counters = match self.options.scope {
            Scope::Process => self.attach(pids)?,
            Scope::Thread => self.open_on(memory::collect(pids.iter().copied(), WHAT)?)?,
            Scope::System | Scope::Cgroup => self.open_on(vec![-1])?,
        };
        self.store_final_attrs(&counters.plans);
        let coverages =
            coverage::classify(&mut self.events, &counters.plans, &self.cpus, self.options.scope)?;
        coverage::measure_cpu_times(self, &coverages, &mut counters)?;
        if self.reads_in_user_space() {
            self.map_for_user_reads(&mut counters);
        }
        counters.threads.retain(|thread| !thread.groups.is_empty());
        coverage::prepare_rows(&self.events, &coverages, &mut counters)?;
        Ok(counters)
    }

    pub fn target(&self, tid: i32, cpu: i32) -> PidCpu {
        self.context.target(tid, cpu)
    }

    /// A counter's register holds only the running thread's own count.
    pub fn reads_in_user_space(&self) -> bool {
        self.options.has(Flags::USER_READ) && !self.setup.inherits && self.threads == [process::thread_id()]
    }

    /// The error for the caller.
    pub fn explain(&self, failure: Failure) -> Error {
        diagnose::explain(self.trials, &self.events, failure)
    }

    fn threads_of(&self, pids: &[i32]) -> Result<Vec<i32>> {
        let mut threads = Vec::new();
        for &pid in pids {
            let found = self.trials.host.threads_of(pid)?;
            if found.is_empty() && process::exists(pid) {
                let message = format!("the threads of process {pid} cannot be listed");
                return Err(Error::new(PERFEV_REASON_HOST_FILE, libc::EACCES, message)
                    .with_hint("procfs is not mounted, or hides it")
                    .on(-1, pid));
            }
            memory::reserve(&mut threads, found.len(), WHAT)?;
            threads.extend(found);
        }
        threads.sort_unstable();
        threads.dedup();
        Ok(threads)
    }

    /// A thread that is born during the open may have inherited the events or not, and nothing tells which.
    /// So the open stands only if no such thread is left at its end.
    fn attach(&mut self, pids: &[i32]) -> Result<Counters> {
        let resolved = memory::collect(self.events.iter().cloned(), WHAT)?;
        let deadline = Deadline::after_ms(ATTACH_MS);
        let mut tries = 0;
        loop {
            let mut counters = self.open_on(self.threads_of(pids)?)?;
            if !self.setup.inherits {
                return Ok(counters);
            }
            let is_known = |tid: &i32| self.threads.binary_search(tid).is_ok();
            let are_groups_whole = groups_are_whole(&mut counters);
            if are_groups_whole && self.threads_of(pids)?.iter().all(is_known) {
                return Ok(counters);
            }
            tries += 1;
            // Half a group fails every read for as long as its thread lives, so that is tried for longer.
            if tries == ATTACH_TRIES || deadline.passed() && are_groups_whole {
                for event in &mut self.events {
                    event.compromise(
                        PERFEV_EVENT_UNSURE_THREADS,
                        "threads were born during every try at attaching",
                    );
                }
                return Ok(counters);
            }
            drop(counters);
            self.events = memory::collect(resolved.iter().cloned(), WHAT)?;
        }
    }

    /// The events' indices, by group.
    fn written_groups(&self) -> Result<VecDeque<Vec<usize>>> {
        let mut groups = memory::collect(self.events.iter().map(|_| Vec::new()), WHAT)?;
        for (index, event) in self.events.iter().enumerate() {
            memory::push(&mut groups[event.leader], index, WHAT)?;
        }
        groups.retain(|group| !group.is_empty());
        Ok(groups.into())
    }

    fn open_on(&mut self, threads: Vec<i32>) -> Result<Counters> {
        self.threads = threads;
        self.has_side_band = false;
        fallback::prepare_events(self);
        let unopened = self.threads.iter().map(|&tid| ThreadGroups { tid, groups: Vec::new() });
        let mut counters = Counters { threads: memory::collect(unopened, WHAT)?, ..Counters::default() };
        let mut pending = self.written_groups()?;
        let leader_may_carry = side_band::leader_may_carry(self);
        while let Some(group) = pending.pop_front() {
            let plans_before = counters.plans.len();
            let Err(failure) = self.open_written_group(&group, leader_may_carry, &mut counters) else {
                continue;
            };
            close_plans_from(plans_before, &mut counters);
            if let Failure::Kernel(refusal) = &failure
                && matches!(refusal.errno, libc::EMFILE | libc::ENFILE)
            {
                drop(counters);
                return Err(self.out_of_descriptors(refusal)?);
            }
            match fallback::choose(self, &group, failure)? {
                Fallback::Retry => pending.push_front(group),
                Fallback::Split => {
                    for &event in group.iter().rev() {
                        pending.push_front(vec![event]);
                    }
                }
                Fallback::LeaveOut(event) => pending.push_front(self.without(group, event)),
            }
        }
        if counters.plans.is_empty() {
            let first_error = self.events.iter().find_map(|event| event.error.clone());
            return Err(first_error.unwrap_or_else(|| Error::argument("there are no events to open")));
        }
        side_band::add_dummies(self, &mut counters)?;
        counters.make_buffer()?;
        Ok(counters)
    }

    /// If the leader goes, the next member leads, and takes over being pinned or exclusive.
    fn without(&mut self, mut group: Vec<usize>, event: usize) -> Vec<usize> {
        if let [leader, next, ..] = group[..]
            && leader == event
        {
            let flags = self.events[leader].parts.first().map_or(0, |part| part.attr.flags & LEADER_FLAGS);
            for attr in self.events[next].attrs() {
                attr.flags |= flags;
            }
        }
        group.retain(|&other| other != event);
        group
    }

    fn open_written_group(
        &mut self,
        group: &[usize],
        leader_may_carry: bool,
        counters: &mut Counters,
    ) -> std::result::Result<(), Failure> {
        let Some(&leader) = group.first() else { return Ok(()) };
        for &event in group {
            self.events[event].leader = leader;
        }
        vet::check_group(self, group)?;
        let mut plans = split_group(&self.events, group, &self.setup, &self.cpus)?;
        let carries = leader_may_carry && !self.has_side_band && side_band::give_to_leader(self, &mut plans);
        let mut opened = 0;
        for plan in plans {
            vet::check_fit(self, leader, &plan)?;
            opened += self.open_plan(plan, counters)?;
        }
        if opened == 0 {
            return Err(self.nothing_left().event(leader).into());
        }
        self.has_side_band |= carries;
        Ok(())
    }

    /// Opens a kernel group on every thread and on each of its CPUs, and returns how many times that is.
    pub fn open_plan(
        &self,
        plan: KernelGroup,
        counters: &mut Counters,
    ) -> std::result::Result<usize, Failure> {
        let index = counters.plans.len();
        let cpus = plan.cpus_to_open();
        let descriptors = self.threads.len() * cpus.len() * plan.members.len();
        let mut opened = 0;
        for thread in &mut counters.threads {
            for &cpu in cpus {
                let Some(group) = self.open_or_skip(&plan, index, self.target(thread.tid, cpu))? else {
                    continue;
                };
                if opened == 0 {
                    self.grow_descriptor_table(&group, descriptors);
                }
                memory::push(&mut thread.groups, group, WHAT)?;
                opened += 1;
            }
        }
        memory::push(&mut counters.plans, plan, WHAT)?;
        Ok(opened)
    }

    /// `None` if the thread has exited or the CPU is offline. A CPU that will be followed gets an empty group.
    fn open_or_skip(
        &self,
        plan: &KernelGroup,
        index: usize,
        target: PidCpu,
    ) -> std::result::Result<Option<OpenGroup>, Failure> {
        let is_offline = || target.cpu != -1 && !self.cpus.online().contains(target.cpu);
        if target.tid != -1 || !is_offline() {
            match open_group(self.trials.descriptors, plan, index, target) {
                Err(Failure::Kernel(refusal))
                    if target_is_gone(self.trials.descriptors, &refusal, is_offline) => {}
                outcome => return outcome.map(Some),
            }
        }
        if target.tid != -1 || !self.options.has(Flags::FOLLOW_CPUS) || plan.is_uncore {
            return Ok(None);
        }
        let counters = memory::collect(plan.members.iter().map(|_| Counter::default()), WHAT)?;
        Ok(Some(OpenGroup::new(index, target.cpu, counters)))
    }

    /// In a process with threads, each doubling of the descriptor table waits for RCU. This makes it one wait.
    fn grow_descriptor_table(&self, first: &OpenGroup, wanted: usize) {
        if wanted > FIRST_TABLE_SIZE
            && (wanted as u64) < process::fd_limit()
            && let Some(of) = first.leader().map(|fd| fd.raw())
        {
            let at_least = (of as u64 + wanted as u64).min(process::fd_limit() - 1) as RawFd;
            self.trials.descriptors.create(Helper::Duplicate { of, at_least }).ok();
        }
    }

    fn nothing_left(&self) -> Error {
        if self.options.scope.is_cpu_wide() {
            let hint =
                format!("the online CPUs are {}; PERFEV_FOLLOW_CPUS waits for others", self.cpus.online());
            return Error::new(PERFEV_REASON_TARGET, libc::ENODEV, "every CPU in scope is offline")
                .with_hint(hint);
        }
        let what = if self.options.scope == Scope::Thread { "thread" } else { "process" };
        let first = self.options.pids.first().copied().unwrap_or(0);
        let others = if self.options.pids.len() > 1 { ", nor any of the others" } else { "" };
        Error::new(PERFEV_REASON_TARGET, libc::ESRCH, format!("there is no {what} {first}{others}"))
            .with_hint("it has exited, or is in another PID namespace")
            .on(-1, first)
    }

    /// For after the monitor's own descriptors are closed again: says how many the whole open would take.
    fn out_of_descriptors(&self, refusal: &OpenError) -> Result<Error> {
        /// The epoll sets, eventfds and the like.
        const HELPERS: usize = 8;
        /// A side-band dummy, and the two events that notice a CPU going offline.
        const HELPERS_FOR_EACH_CPU: usize = 3;
        let mut for_each_thread = 0;
        for group in self.written_groups()? {
            for plan in split_group(&self.events, &group, &self.setup, &self.cpus).unwrap_or_default() {
                for_each_thread += plan.members.len() * plan.cpus_to_open().len();
            }
        }
        let mut helpers = HELPERS;
        if self.setup.records || self.options.scope.is_cpu_wide() {
            helpers += HELPERS_FOR_EACH_CPU * self.cpus.in_scope().as_slice().len() * self.threads.len();
        }
        let event = &self.events[refusal.member.event];
        Ok(diagnose::out_of_descriptors(
            self.trials,
            event,
            refusal,
            for_each_thread * self.threads.len(),
            helpers,
        ))
    }

    /// Brings the events up to date with what was opened.
    fn store_final_attrs(&mut self, plans: &[KernelGroup]) {
        for member in plans.iter().flat_map(|plan| &plan.members) {
            let event = &mut self.events[member.event];
            let given = std::mem::replace(&mut event.parts[member.part].attr, member.attr);
            if event.class == Class::RawAttr && !member.is_auxiliary {
                flag_changes(event, &given, &member.attr);
            }
        }
    }

    fn map_for_user_reads(&mut self, counters: &mut Counters) {
        for group in counters.threads.iter_mut().flat_map(|thread| &mut thread.groups) {
            let plan = &counters.plans[group.plan];
            let are_plain_counters = plan.members.iter().all(|member| {
                let event = &self.events[member.event];
                // A thread that moves to a CPU without this counter would die of reading it.
                let is_on_every_cpu = event.parts.len() == 1 && !event.has(PERFEV_EVENT_SOME_CPUS);
                !member.uses_ring && is_on_every_cpu && event.parts[member.part].kind == PmuKind::Core
            });
            if plan.cpus.is_some() || !plan.needs_counter || !are_plain_counters {
                continue;
            }
            // Failing to map, as under the locked-memory limit, only costs speed.
            let map = |counter: &Counter| UserCounter::new(counter.fd.as_ref()?).ok()?;
            let Some(mapped) = group.counters.iter().map(map).collect::<Option<Vec<_>>>() else { continue };
            for ((counter, member), user) in group.counters.iter_mut().zip(&plan.members).zip(mapped) {
                counter.user = Some(user);
                self.events[member.event].flags |= PERFEV_EVENT_USER_READ;
            }
        }
    }
}

/// Undoes the opening of the plans from `first` on.
pub fn close_plans_from(first: usize, counters: &mut Counters) {
    for thread in &mut counters.threads {
        while thread.groups.pop_if(|group| group.plan >= first).is_some() {}
    }
    counters.plans.truncate(first);
}

/// A child that was forked between a leader's open and a member's has half a group, which no read survives.
fn groups_are_whole(counters: &mut Counters) -> bool {
    let groups =
        counters.threads.iter().flat_map(|thread| &thread.groups).filter(|group| group.counters.len() > 1);
    groups
        .filter_map(OpenGroup::leader)
        .all(|leader| leader.read(counters.buffer.as_mut_bytes(), None) != Err(libc::ECHILD))
}
