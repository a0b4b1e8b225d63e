//! Opening a CPU-wide monitor's events on one more CPU, and closing them on one.

use super::threads::stop;
use crate::count::counters::Counters;
use crate::count::open_group::{OpenGroup, ThreadGroups};
use crate::open::diagnose::explain;
use crate::open::group::open_group;
use crate::open::{prepare, side_band};
use crate::open_events::OpenEvents;
use crate::plan::cpus::Cpus;
use crate::plan::groups::{KernelGroup, Role};
use perfev_core::abi::{PERFEV_EVENT_SOME_CORES, PERFEV_REASON_TARGET, PERFEV_REASON_UNSUPPORTED};
use perfev_core::error::{Error, Result, quote};
use perfev_core::memory;
use perfev_events::Event;
use perfev_events::host::{CpuSet, Host, PmuKind};

const WHAT: &str = "another CPU";

fn has_cpu(plan: &KernelGroup, cpu: i32) -> bool {
    plan.cpus.as_ref().is_some_and(|cpus| cpus.contains(cpu))
}

/// Whether the plan is opened on every CPU that is measured, and that its PMU has.
fn follows_cpus(plan: &KernelGroup) -> bool {
    matches!(plan.role, Role::Events | Role::SideBand) && !plan.has_fixed_cpus
}

fn is_target(counters: &Counters, cpu: i32) -> bool {
    counters.plans.iter().any(|plan| follows_cpus(plan) && has_cpu(plan, cpu))
}

fn refusal(errno: i32, cpu: i32, problem: &str) -> Error {
    Error::new(PERFEV_REASON_TARGET, errno, format!("CPU {cpu} {problem}")).on(cpu, -1)
}

/// For `perfev_add_target`.
pub fn add(open: &OpenEvents, cpu: i32) -> Result<()> {
    let host = &open.context.host;
    let mut alone = CpuSet::default();
    alone.insert(cpu);
    Cpus::new(host, Some(alone))?;
    let mut watch = open.cpu_watch.as_ref().map(|watch| watch.lock());
    open.counters.with(|counters| {
        open.check_can_add()?;
        if is_target(counters, cpu) {
            return Err(refusal(libc::EEXIST, cpu, "is a target already"));
        }
        if !host.online_cpus().contains(cpu) {
            return Err(refusal(libc::ENODEV, cpu, "is offline"));
        }
        let wanted = plans_for(&mut counters.plans, cpu, &open.events.lock().list, host)?;
        if let Some(watch) = &mut watch {
            watch.add(&open.context, cpu)?;
        }
        open_plans(open, counters, cpu, &wanted)?;
        // The events report names and mappings there now.
        close_groups(open, counters, cpu, |plan| plan.role == Role::SideBandElsewhere)
    })
}

/// For `perfev_remove_target`.
pub fn remove(open: &OpenEvents, cpu: i32) -> Result<()> {
    let mut watch = open.cpu_watch.as_ref().map(|watch| watch.lock());
    open.counters.with(|counters| {
        if !is_target(counters, cpu) {
            return Err(refusal(libc::ESRCH, cpu, "is not a target"));
        }
        // The kernel reports a mapping only on the CPU where it is made, and the other CPUs' samples need it.
        let can_open = !open.context.is_adopted && open.context.host.online_cpus().contains(cpu);
        if can_open && let Some(dummy) = dummy_for_removed_cpus(counters)? {
            open_plans(open, counters, cpu, &[dummy])?;
        }
        if let Some(watch) = &mut watch {
            watch.leave_scope(cpu);
        }
        close_groups(open, counters, cpu, follows_cpus)
    })
}

/// For a CPU that has come online: opens all that was planned there. With `is_in_scope`, also what could not be
/// planned, because its PMU did not list the CPU while that was offline.
pub fn reopen(open: &OpenEvents, counters: &mut Counters, cpu: i32, is_in_scope: bool) -> Result<()> {
    let mut wanted = Vec::new();
    if is_in_scope {
        wanted = plans_for(&mut counters.plans, cpu, &open.events.lock().list, &open.context.host)?;
    }
    wanted.extend(
        (0..)
            .zip(&counters.plans)
            .filter(|(_, plan)| has_cpu(plan, cpu) && !plan.is_uncore)
            .map(|(index, _)| index),
    );
    wanted.sort_unstable();
    wanted.dedup();
    open_plans(open, counters, cpu, &wanted)
}

/// The indices of the plans that belong on a CPU. Fails if an event would be missing there.
fn plans_for(plans: &mut [KernelGroup], cpu: i32, events: &[Event], host: &Host) -> Result<Vec<usize>> {
    let mut wanted = Vec::new();
    let mut is_planned = vec![None; events.len()];
    for (index, plan) in plans.iter_mut().enumerate().filter(|(_, plan)| follows_cpus(plan)) {
        let parts = || plan.members.iter().map(|member| &events[member.event].parts[member.part]);
        // Intel's hybrid PMUs list only their online CPUs.
        if let Some(known) = &mut plan.pmu_cpus
            && !parts().any(|part| part.needs_cpu)
            && let Some(core) = parts().find(|part| part.kind == PmuKind::Core)
            && host.pmu(&core.pmu)?.and_then(|pmu| pmu.cpus).is_some_and(|cpus| cpus.contains(cpu))
        {
            known.insert(cpu);
        }
        let belongs = plan.pmu_cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu));
        for member in plan.members.iter().filter(|member| !member.is_auxiliary) {
            *is_planned[member.event].get_or_insert(false) |= belongs;
        }
        if belongs {
            wanted.push(index);
        }
    }
    for (index, event) in events.iter().enumerate().filter(|(index, _)| is_planned[*index] == Some(false)) {
        for part in event.parts.iter().filter(|part| !part.auxiliary && !part.needs_cpu) {
            if host.pmu(&part.pmu)?.and_then(|pmu| pmu.cpus).is_some_and(|cpus| cpus.contains(cpu))
                && !event.has(PERFEV_EVENT_SOME_CORES)
            {
                let message = format!(
                    "{} was not opened on any CPU of the type that CPU {cpu} has",
                    quote(&event.name)
                );
                return Err(Error::new(PERFEV_REASON_UNSUPPORTED, libc::EINVAL, message)
                    .with_hint("have one CPU of each type online and in scope at the open")
                    .event(index)
                    .on(cpu, -1));
            }
        }
    }
    Ok(wanted)
}

/// The index of the plan for a side-band dummy on a CPU that is not measured, if the monitor needs one.
fn dummy_for_removed_cpus(counters: &mut Counters) -> Result<Option<usize>> {
    if let Some(index) = counters.plans.iter().position(|plan| plan.role == Role::SideBandElsewhere) {
        return Ok(Some(index));
    }
    let Some(plan) = side_band::plan_for_removed_cpus(&counters.plans) else { return Ok(None) };
    memory::push(&mut counters.plans, plan, WHAT)?;
    counters.make_buffer()?;
    Ok(Some(counters.plans.len() - 1))
}

/// Opens these plans on a CPU, all or none. A group that is there already gets the new descriptors.
fn open_plans(open: &OpenEvents, counters: &mut Counters, cpu: i32, wanted: &[usize]) -> Result<()> {
    let context = &open.context;
    let mut new = ThreadGroups { tid: -1, groups: Vec::new() };
    for &index in wanted {
        let group = open_group(&context.descriptors, &counters.plans[index], index, context.target(-1, cpu));
        memory::push(
            &mut new.groups,
            group.map_err(|failure| explain(context.trials(), &open.events.lock().list, failure))?,
            WHAT,
        )?;
    }
    memory::reserve(&mut counters.threads[0].groups, new.groups.len(), WHAT)?;
    prepare::new_descriptors(open, &counters.plans, &counters.attachments, &mut new)?;
    for group in new.groups {
        counters.plans[group.plan].cpus.get_or_insert_default().insert(cpu);
        place(counters, group);
    }
    counters.note_change_of_targets();
    open.controls.set_cpu(counters, cpu)?;
    open.controls.bring_into_line(cpu)
}

/// Adds a group, or lets it carry on from the one that it replaces.
fn place(counters: &mut Counters, mut group: OpenGroup) {
    let groups = &mut counters.threads[0].groups;
    let Some(old) = groups.iter_mut().find(|old| (old.plan, old.cpu) == (group.plan, group.cpu)) else {
        return groups.push(group);
    };
    // If this fails, the last read stands, and the rows say that the CPU was down.
    old.read(&counters.plans[old.plan], -1, &mut counters.buffer).ok();
    old.tell_rings_of_loss();
    for (new, old) in group.counters.iter_mut().zip(&old.counters) {
        new.carried = old.now;
        new.now = old.now;
        new.baseline = old.baseline;
        new.lost_told = old.now.lost;
    }
    group.was_down = old.was_down;
    *old = group;
}

/// Closes the groups of some plans on a CPU, and keeps what they counted.
fn close_groups(
    open: &OpenEvents,
    counters: &mut Counters,
    cpu: i32,
    is_closed: impl Fn(&KernelGroup) -> bool,
) -> Result<()> {
    let is_leaving = |group: &mut OpenGroup| group.cpu == cpu && is_closed(&counters.plans[group.plan]);
    let mut closed =
        ThreadGroups { tid: -1, groups: counters.threads[0].groups.extract_if(.., is_leaving).collect() };
    for cpus in counters.plans.iter_mut().filter(|plan| is_closed(plan)).filter_map(|plan| plan.cpus.as_mut())
    {
        cpus.remove(cpu);
    }
    counters.note_change_of_targets();
    open.controls.remove(cpu);
    stop(open, counters, &closed);
    let kept = counters.keep_counts_of(&mut closed);
    open.controls.set_cpu(counters, cpu).and_then(|()| open.controls.bring_into_line(cpu)).and(kept)
}
