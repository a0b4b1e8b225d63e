//! On which CPUs each event follows its threads, and the dummies that let `count::scaling` tell time on other CPUs
//! from multiplexing.

use super::opener::{Opener, close_plans_from};
use crate::count::counters::Counters;
use crate::count::rows::{Coverage, EventFacts, Rows};
use crate::count::switches::Switches;
use crate::options::{Flags, Scope};
use crate::plan::cpus::Cpus;
use crate::plan::groups::{KernelGroup, Member, Role};
use perfev_core::abi::PERFEV_EVENT_SOME_CPUS;
use perfev_core::error::Result;
use perfev_core::memory;
use perfev_core::uapi::{Attr, FORMAT_TIME_ENABLED, FORMAT_TIME_RUNNING, flag};
use perfev_events::Event;
use perfev_events::host::CpuSet;
use std::sync::Arc;

const WHAT: &str = "the events' CPUs";
/// With more dummies than this, a count that may be short is marked as a lower bound instead.
const MAX_DUMMIES: usize = 1024;

/// Each event's coverage. Sets `PERFEV_EVENT_SOME_CPUS` where an online CPU is left out.
pub fn classify(
    events: &mut [Event],
    plans: &[KernelGroup],
    cpus: &Cpus<'_>,
    scope: Scope,
) -> Result<Vec<Coverage>> {
    let mut coverages = memory::collect(events.iter().map(|_| Coverage::All), WHAT)?;
    if scope.is_cpu_wide() {
        return Ok(coverages);
    }
    // Each event's index, with the CPUs of one of its kernel groups.
    let mut reaches: Vec<(usize, &CpuSet)> = Vec::new();
    for plan in plans.iter().filter(|plan| plan.role == Role::Events) {
        let Some(reach) = plan.reach() else { continue };
        for member in plan.members.iter().filter(|member| !member.is_auxiliary) {
            memory::push(&mut reaches, (member.event, reach), WHAT)?;
        }
    }
    reaches.sort_unstable_by_key(|&(event, _)| event);
    for of_event in reaches.chunk_by(|a, b| a.0 == b.0) {
        let index = of_event[0].0;
        let covers = |all: &CpuSet| {
            all.as_slice().iter().all(|&cpu| of_event.iter().any(|(_, reach)| reach.contains(cpu)))
        };
        let lacks_a_core_type =
            events[index].parts.iter().any(|part| part.cpus.as_ref().is_some_and(CpuSet::is_empty));
        if !covers(cpus.online()) {
            coverages[index] = Coverage::Some;
            events[index].flags |= PERFEV_EVENT_SOME_CPUS;
        } else if lacks_a_core_type && !covers(cpus.present()) {
            coverages[index] = Coverage::Online;
        }
    }
    for plan in plans.iter().filter(|plan| {
        plan.members.len() > 1 && plan.members.iter().any(|member| differs_by_cpu(events, member))
    }) {
        for member in &plan.members {
            if coverages[member.event] == Coverage::All {
                coverages[member.event] = Coverage::Uneven;
            }
        }
    }
    Ok(coverages)
}

/// Whether a member's event is on several core types, or may be.
fn differs_by_cpu(events: &[Event], member: &Member) -> bool {
    let parts = &events[member.event].parts;
    parts[member.part].needs_cpu
        || parts.iter().any(|part| part.pmu != parts[member.part].pmu && !part.auxiliary)
}

/// Whether the events' own times cannot tell how much multiplexing took on each core type.
fn needs_cpu_times(events: &[Event], coverages: &[Coverage], plans: &[KernelGroup]) -> bool {
    let hardware = || plans.iter().filter(|plan| plan.needs_counter);
    let members = || hardware().flat_map(|plan| &plan.members);
    // Core types count at different rates, so they need a factor each. One group never multiplexes with itself.
    let leader_of = |plan: &KernelGroup| events[plan.leader().event].leader;
    let first_leader = hardware().next().map(leader_of);
    let has_rival_groups = hardware().any(|plan| Some(leader_of(plan)) != first_leader);
    members().any(|member| coverages[member.event] == Coverage::Some)
        || has_rival_groups && members().any(|member| differs_by_cpu(events, member))
}

/// Opens a dummy for each thread on each CPU, if the events need that. They come last, so that they are enabled
/// last, and their time lies within the events'.
pub fn measure_cpu_times(opener: &Opener<'_>, coverages: &[Coverage], counters: &mut Counters) -> Result<()> {
    if opener.options.scope.is_cpu_wide() || !needs_cpu_times(&opener.events, coverages, &counters.plans) {
        return Ok(());
    }
    let hardware = || counters.plans.iter().filter(|plan| plan.needs_counter);
    let is_reached = |cpu: i32| hardware().any(|plan| plan.reach().is_none_or(|reach| reach.contains(cpu)));
    let cpus = opener.cpus.present().filtered(is_reached);
    let inherits = hardware().any(|plan| plan.leader().attr.has(flag::INHERIT));
    let is_inherited_alike = hardware().all(|plan| plan.leader().attr.has(flag::INHERIT) == inherits);
    if !is_inherited_alike || opener.threads.len() * cpus.as_slice().len() > MAX_DUMMIES {
        return Ok(());
    }
    let mut attr = Attr { read_format: FORMAT_TIME_ENABLED | FORMAT_TIME_RUNNING, ..Attr::dummy() };
    attr.set(flag::INHERIT, inherits);
    attr.set(flag::ENABLE_ON_EXEC, opener.options.has(Flags::ON_EXEC));
    let dummy = Member { attr, uses_ring: false, is_auxiliary: true, ..counters.plans[0].leader().clone() };
    let plan =
        KernelGroup { members: vec![dummy], role: Role::CpuTime, cpus: Some(cpus), ..KernelGroup::default() };
    // They only sharpen a count, so running out of descriptors for them fails nothing.
    let plans_before = counters.plans.len();
    if opener.open_plan(plan, counters).is_err() {
        close_plans_from(plans_before, counters);
    }
    counters.make_buffer()
}

/// Gives the counters what they need to know about the events.
pub fn prepare_rows(events: &[Event], coverages: &[Coverage], counters: &mut Counters) -> Result<()> {
    let facts =
        events.iter().zip(coverages).map(|(event, &coverage)| EventFacts { flags: event.flags, coverage });
    counters.rows = Rows::new(memory::collect(facts, WHAT)?);
    counters.switches = Arc::new(Switches::new(events)?);
    Ok(())
}
