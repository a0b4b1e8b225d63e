//! Checks a request against its events, and applies it to one target or to all.

use super::periods::Periods;
use super::table::Table;
use super::target_control::TargetControl;
use crate::count::counters::{Counters, descriptors_of};
use crate::count::open_group::ThreadGroups;
use crate::count::switches::Switches;
use crate::plan::groups::{KernelGroup, Role};
use crate::plan::rates::{IBS_PERIOD_STEP, SHORTEST_CLOCK_PERIOD_NS};
use crate::stream::ThreadRing;
use perfev_core::abi::perfev_record;
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use perfev_core::uapi::flag;
use perfev_data::Stats;
use perfev_data::record::Record;
use perfev_events::Event;
use perfev_events::host::Host;
use perfev_sys::{SysResult, process};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};

/// What [`crate::Monitor::control`] does to an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Control {
    /// Starts the group that the event leads.
    Enable,
    /// Stops that group.
    Disable,
    /// Sets the period, or the frequency of an event that has one. Stop the event first for an exact first period.
    Rate(u64),
    /// Starts the group for this many more overflows, added to any that are left. Then the kernel stops it.
    Shots(u64),
}

/// Which requests an event takes.
#[derive(Clone, Copy, Default)]
struct Rules {
    is_open: bool,
    samples: bool,
    /// Whether it samples in a member of a kernel group, where shots would stop it apart from its leader.
    samples_as_member: bool,
    /// The kernel would change only the descriptor's own thread, and none of its children.
    inherits: bool,
    /// On Linux 6.16 and 6.17, a clock's last shot can hang the machine.
    shots_may_hang: bool,
    /// The kernel takes a rate that breaks these, and then samples at another.
    least_rate: u64,
    rate_step: u64,
}

/// Every target's descriptors, for callers that may be signal handlers.
pub struct Controls {
    /// By thread id; in a CPU-wide monitor, by CPU.
    targets: Table<TargetControl>,
    is_cpu_wide: bool,
    /// By event index.
    rules: Vec<Rules>,
    switches: Arc<Switches>,
    has_given_shots: AtomicBool,
    /// How many targets have been added since the open.
    joins: AtomicU32,
    pub periods: Arc<Periods>,
}

impl Controls {
    /// Without any target yet.
    pub fn new(counters: &Counters, events: &[Event], host: &Host) -> Result<Self> {
        let open = Rules { least_rate: 1, rate_step: 1, ..Rules::default() };
        let mut rules = memory::collect(events.iter().map(|_| open), "the events' rules")?;
        for plan in counters.plans.iter().filter(|plan| plan.role == Role::Events) {
            for (position, member) in
                plan.members.iter().enumerate().filter(|(_, member)| !member.is_auxiliary)
            {
                let attr = &member.attr;
                let rules = &mut rules[member.event];
                rules.is_open = true;
                rules.samples |= attr.rate != 0;
                rules.samples_as_member |= attr.rate != 0 && position != 0;
                rules.inherits |= attr.has(flag::INHERIT);
                rules.shots_may_hang |=
                    attr.rate != 0 && attr.is_clock() && matches!(host.kernel_version(), (6, 16 | 17));
                if attr.fixed_period().is_some() && attr.is_clock() {
                    rules.least_rate = SHORTEST_CLOCK_PERIOD_NS;
                } else if attr.fixed_period().is_some() && events[member.event].parts[member.part].is_ibs() {
                    rules.rate_step = IBS_PERIOD_STEP;
                }
            }
        }
        Ok(Self {
            targets: Table::default(),
            is_cpu_wide: counters.threads.iter().all(|thread| thread.tid == -1),
            rules,
            switches: Arc::clone(&counters.switches),
            has_given_shots: false.into(),
            joins: 0.into(),
            periods: Arc::default(),
        })
    }

    /// Whether the targets are CPUs.
    pub fn is_cpu_wide(&self) -> bool {
        self.is_cpu_wide
    }

    /// Whether a request may have started an event.
    pub fn has_started_any(&self) -> bool {
        self.switches.has_diverged()
    }

    /// Adds a thread, under the lock of the counters.
    pub fn add_thread(
        &self,
        plans: &[KernelGroup],
        thread: &ThreadGroups,
        rings: Vec<Arc<ThreadRing>>,
    ) -> Result<()> {
        let descriptors = descriptors_of(plans, thread.tid, &thread.groups);
        self.targets.insert(thread.tid, TargetControl::new(descriptors, rings, &self.periods)?)
    }

    /// Adds a CPU of a CPU-wide monitor, or replaces its descriptors, under the lock of the counters.
    pub fn set_cpu(&self, counters: &Counters, cpu: i32) -> Result<()> {
        let descriptors = counters.descriptors().filter(|descriptor| descriptor.group.cpu == cpu);
        let target = TargetControl::new(descriptors, Vec::new(), &self.periods)?;
        self.targets.remove(cpu);
        self.targets.insert(cpu, target)
    }

    /// Takes a thread or a CPU away, under the lock of the counters. No call uses its descriptors afterwards.
    pub fn remove(&self, id: i32) {
        self.targets.remove(id);
    }

    /// As [`Controls::remove`], for all.
    pub fn clear(&self) {
        self.targets.clear();
    }

    /// Gives a new thread or CPU the rates and the state that all the others were last given.
    pub fn bring_into_line(&self, id: i32) -> Result<()> {
        self.joins.fetch_add(1, SeqCst);
        loop {
            let generation = self.switches.generation();
            let outcome = self.targets.with(id, |target| self.copy_state_to(target)).unwrap_or(Ok(()));
            outcome.map_err(|errno| Error::system(errno, "start the events on a new target"))?;
            // A request for all targets may have come in between, and been overwritten.
            if self.switches.generation() == generation {
                return Ok(());
            }
        }
    }

    fn copy_state_to(&self, target: &TargetControl) -> SysResult<()> {
        for event in 0..self.rules.len() {
            if let Some(rate) = self.switches.changed_rate(event) {
                target.set_rate(|other| other == event, rate, &self.periods)?;
            }
        }
        let is_any_on = self.switches.is_any_on();
        let leaders = || target.descriptors.iter().filter(|one| one.leads);
        for dummy in leaders().filter(|one| one.role.is_side_band()) {
            dummy.switch(is_any_on)?;
        }
        for leader in leaders().filter(|one| !one.role.is_side_band()) {
            leader.switch(if leader.role == Role::Events {
                self.switches.is_on(leader.event)
            } else {
                is_any_on
            })?;
        }
        Ok(())
    }

    /// To be called before `perfev_enable` starts every group.
    pub fn prepare_plain_enable(&self) {
        if self.has_given_shots.load(Relaxed) {
            self.targets.for_each(|target| {
                for one in &target.descriptors {
                    // The enable that follows meets the same error, and reports it.
                    one.revive().ok();
                }
            });
        }
    }

    /// Whether an event takes a request. `Ok(false)` if the request does not concern its kind.
    fn takes(&self, event: usize, what: Control) -> SysResult<bool> {
        let rules = self.rules[event];
        let leads = rules.is_open && self.switches.leader_of(event) == event;
        let is_refused = match what {
            Control::Enable | Control::Disable => return Ok(leads),
            Control::Rate(_) if !rules.samples => return Ok(false),
            Control::Shots(_) if !rules.samples || !leads => return Ok(false),
            Control::Shots(_) if rules.shots_may_hang => return Err(libc::EOPNOTSUPP),
            Control::Rate(rate) => {
                rate < rules.least_rate || rate > i64::MAX as u64 || rate % rules.rate_step != 0
            }
            Control::Shots(shots) => shots == 0 || shots > i32::MAX as u64 || rules.samples_as_member,
        };
        if is_refused || rules.inherits { Err(libc::EINVAL) } else { Ok(true) }
    }

    /// Applies a request. `None` is every event that it concerns, or every target. It is async-signal-safe.
    pub fn apply(&self, event: Option<usize>, tid: Option<i32>, what: Control) -> SysResult<()> {
        let candidates = match event {
            Some(event) if event >= self.rules.len() => return Err(libc::EINVAL),
            Some(event) => event..event + 1,
            None => 0..self.rules.len(),
        };
        let mut concerns_any = false;
        for event in candidates.clone() {
            concerns_any |= self.takes(event, what)?;
        }
        if !concerns_any {
            return Err(libc::EINVAL);
        }
        let is_wanted = |event: usize| candidates.contains(&event) && self.takes(event, what) == Ok(true);
        self.has_given_shots.fetch_or(matches!(what, Control::Shots(_)), Relaxed);
        if !matches!(what, Control::Rate(_)) {
            self.switches.note_divergence();
        }
        let apply_to = |target: &TargetControl| self.apply_to(target, is_wanted, what);
        if let Some(tid) = tid {
            return self.with_thread(tid, apply_to);
        }

        // A target that joins later copies these. One that joins during the loop sees the generation change.
        let remember = || {
            candidates.clone().filter(|&event| is_wanted(event)).for_each(|event| self.remember(event, what))
        };
        let mut outcome = Ok(());
        let mut apply_to_all = || self.targets.for_each(|target| outcome = outcome.and(apply_to(target)));
        if !matches!(what, Control::Rate(_)) {
            remember();
            apply_to_all();
            return outcome;
        }
        // A rate that the kernel refuses must not be remembered.
        let joined_before = self.joins.load(SeqCst);
        apply_to_all();
        outcome?;
        remember();
        if self.joins.load(SeqCst) != joined_before {
            self.targets.for_each(|target| outcome = outcome.and(apply_to(target)));
        }
        outcome
    }

    fn remember(&self, event: usize, what: Control) {
        match what {
            Control::Enable | Control::Disable => self.switches.set_group(event, what == Control::Enable),
            Control::Rate(rate) => self.switches.set_rate(event, rate),
            Control::Shots(_) => {}
        }
        self.switches.next_generation();
    }

    fn apply_to(
        &self,
        target: &TargetControl,
        is_wanted: impl Fn(usize) -> bool,
        what: Control,
    ) -> SysResult<()> {
        if let Control::Rate(rate) = what {
            return target.set_rate(is_wanted, rate, &self.periods);
        }
        let leaders = || target.descriptors.iter().filter(|one| one.leads);
        // The side band stays on while an event is stopped, so that no later sample lacks its mapping.
        if what != Control::Disable {
            leaders().filter(|one| one.role.is_side_band()).try_for_each(|dummy| dummy.switch(true))?;
        }
        for leader in
            leaders().filter(|one| one.role == Role::Events && is_wanted(self.switches.leader_of(one.event)))
        {
            match what {
                Control::Shots(shots) if leader.samples => leader.add_shots(shots as i32)?,
                Control::Shots(_) => {}
                _ => leader.switch(what == Control::Enable)?,
            }
        }
        Ok(())
    }

    /// A `tid` of 0 is the caller.
    fn with_thread<T>(&self, tid: i32, work: impl FnOnce(&TargetControl) -> SysResult<T>) -> SysResult<T> {
        if tid < 0 {
            return Err(libc::EINVAL);
        }
        let tid = if tid == 0 { process::thread_id() } else { tid };
        let outcome = if self.is_cpu_wide { None } else { self.targets.with(tid, work) };
        outcome.unwrap_or(Err(libc::ESRCH))
    }

    /// As [`ThreadRing::take`], on the calling thread's ring.
    pub fn take(
        &self,
        buffer: &mut [u64],
        stats: &Stats,
        mut each: impl FnMut(Record<'_>, &mut [u64]),
    ) -> SysResult<bool> {
        self.with_thread(0, |target| {
            let period_of =
                |sample: &perfev_record| target.log_of(sample.event as usize)?.period_at(sample.time);
            for ring in &target.rings {
                if ring.take(buffer, stats, period_of, &mut each)? {
                    return Ok(true);
                }
            }
            if target.rings.is_empty() { Err(libc::EINVAL) } else { Ok(false) }
        })
    }
}
