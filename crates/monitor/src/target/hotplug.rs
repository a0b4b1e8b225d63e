//! CPUs that go and come. The kernel ends a CPU's events for good when it goes offline, and says nothing.

use super::context::Context;
use super::cpus::reopen;
use crate::count::counters::Counters;
use crate::open_events::OpenEvents;
use crate::options::Flags;
use perfev_core::error::{Error, Result};
use perfev_core::uapi::{Attr, FORMAT_GROUP};
use perfev_events::host::CpuSet;
use perfev_sys::{Fd, PidCpu, SysResult};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::IntoBytes;

/// A disabled group of two dummies. Going offline dissolves it, which shows even if the CPU is back before
/// anyone looks, and even while the monitor is disabled.
struct HotplugDetector {
    _member: Fd,
    leader: Fd,
}

impl HotplugDetector {
    /// `None` while the CPU is offline.
    fn new(context: &Context, cpu: i32) -> Result<Option<Self>> {
        let open = |read_format: u64, leader: Option<&Fd>| {
            context.descriptors.open(&Attr { read_format, ..Attr::dummy() }, PidCpu::cpu_wide(cpu), leader)
        };
        let open_both = || -> SysResult<Self> {
            let leader = open(FORMAT_GROUP, None)?;
            Ok(Self { _member: open(0, Some(&leader))?, leader })
        };
        match open_both() {
            Ok(detector) => Ok(Some(detector)),
            Err(libc::ENODEV | libc::EINVAL) => Ok(None),
            Err(errno) => Err(failure(errno, cpu)),
        }
    }

    fn is_intact(&self, cpu: i32) -> Result<bool> {
        let mut count_and_values = [0u64; 3];
        self.leader.read(count_and_values.as_mut_bytes(), None).map_err(|errno| failure(errno, cpu))?;
        Ok(count_and_values[0] == 2)
    }
}

fn failure(errno: i32, cpu: i32) -> Error {
    Error::system(errno, &format!("watch CPU {cpu} for going offline")).on(cpu, -1)
}

/// What is known of a CPU.
enum State {
    Online(HotplugDetector),
    /// It has been offline since the open, which is no gap yet.
    NeverOnline,
    /// It has gone unwatched, and the gap has been counted.
    Lost,
}

/// One CPU that has events, or should have.
struct WatchedCpu {
    state: State,
    /// False if it has only a side-band dummy.
    is_in_scope: bool,
}

/// The CPUs of a CPU-wide monitor.
pub struct CpuWatch {
    cpus: BTreeMap<i32, WatchedCpu>,
}

impl CpuWatch {
    pub fn new(context: &Context, counters: &Counters) -> Result<Self> {
        let listed = context.options.listed_cpus()?;
        let on_cores = || counters.plans.iter().filter(|plan| !plan.is_uncore);
        let mut wanted = CpuSet::default();
        for &cpu in on_cores().flat_map(|plan| plan.cpus_to_open()) {
            wanted.insert(cpu);
        }
        // Intel's hybrid PMUs list only their online CPUs, so no plan has the others.
        if on_cores().any(|plan| plan.needs_counter && plan.pmu_cpus.is_some() && !plan.has_fixed_cpus) {
            let online = context.host.online_cpus();
            for &cpu in context
                .host
                .present_cpus()
                .within(listed.as_ref())
                .filtered(|cpu| !online.contains(cpu))
                .as_slice()
            {
                wanted.insert(cpu);
            }
        }
        let mut open = CpuSet::default();
        for descriptor in counters.descriptors() {
            open.insert(descriptor.group.cpu);
        }
        let mut cpus = BTreeMap::new();
        for &cpu in wanted.as_slice() {
            let detector = if open.contains(cpu) { HotplugDetector::new(context, cpu)? } else { None };
            let is_in_scope = listed.as_ref().is_none_or(|listed| listed.contains(cpu));
            cpus.insert(
                cpu,
                WatchedCpu { state: detector.map_or(State::NeverOnline, State::Online), is_in_scope },
            );
        }
        Ok(Self { cpus })
    }

    /// For a CPU that is about to be added.
    pub fn add(&mut self, context: &Context, cpu: i32) -> Result<()> {
        let state = HotplugDetector::new(context, cpu)?.map_or(State::NeverOnline, State::Online);
        self.cpus.insert(cpu, WatchedCpu { state, is_in_scope: true });
        Ok(())
    }

    /// For a CPU that is removed. It may keep a side-band dummy, and so is still watched.
    pub fn leave_scope(&mut self, cpu: i32) {
        if let Some(watched) = self.cpus.get_mut(&cpu) {
            watched.is_in_scope = false;
        }
    }

    /// Counts each CPU that has gone unwatched, and under `PERFEV_FOLLOW_CPUS` reopens those that are back.
    pub fn check(&mut self, open: &OpenEvents) -> Result<()> {
        let follows = open.context.options.has(Flags::FOLLOW_CPUS);
        for (&cpu, WatchedCpu { state, is_in_scope }) in &mut self.cpus {
            let note_gap = |counters: &mut Counters| {
                open.stats.cpu_gaps.fetch_add((*is_in_scope).into(), Relaxed);
                mark_down(counters, cpu);
            };
            if let State::Online(detector) = state {
                if detector.is_intact(cpu)? {
                    continue;
                }
                *state = State::Lost;
                open.counters.with(note_gap);
            }
            if !follows && matches!(state, State::Lost) {
                continue;
            }
            let Some(detector) = HotplugDetector::new(&open.context, cpu)? else { continue };
            let is_first_time = matches!(std::mem::replace(state, State::Lost), State::NeverOnline);
            open.counters.with(|counters| {
                if is_first_time {
                    note_gap(counters);
                }
                let has_groups = counters.threads[0].groups.iter().any(|group| group.cpu == cpu);
                // A CPU that cannot be reopened yet stays a gap, and is tried again.
                if follows && reopen(open, counters, cpu, *is_in_scope).is_ok() {
                    *state = State::Online(detector);
                }
                // Without a group of its own, nothing else would show that its first moments were missed.
                counters.rows.misses_a_cpu |= is_first_time && *is_in_scope && !(follows && has_groups);
            });
        }
        Ok(())
    }
}

fn mark_down(counters: &mut Counters, cpu: i32) {
    for group in &mut counters.threads[0].groups {
        if group.cpu == cpu && !counters.plans[group.plan].is_uncore {
            group.is_down = true;
            group.was_down = true;
        }
    }
}
