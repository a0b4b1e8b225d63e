//! Which descriptors record thread names, mappings and context switches: exactly one for each thread and ring.

use super::opener::Opener;
use crate::count::counters::Counters;
use crate::options::Flags;
use crate::plan::groups::{KernelGroup, Member, Role, split_group};
use perfev_core::abi::PERFEV_EVENT_AUX;
use perfev_core::error::Result;
use perfev_core::uapi::{Attr, FORMAT_GROUP, flag};
use perfev_events::host::{CpuSet, PmuKind};
use perfev_events::{Event, Part};

/// Whether one of the caller's events may record the side band, which saves a descriptor for each thread and CPU.
///
/// `perfev_control` can stop that event's group, and another group's samples would then lack their mappings. A
/// signal profiler's event stops at every sample.
pub fn leader_may_carry(opener: &Opener<'_>) -> bool {
    let uses_ring = |event: &&Event| event.parts.iter().any(|part| opener.setup.uses_ring(part));
    let mut leaders = opener.events.iter().filter(uses_ring).map(|event| event.leader);
    let first = leaders.next();
    opener.setup.side_band != 0
        && !opener.options.has(Flags::RING_PER_THREAD)
        && leaders.all(|other| Some(other) == first)
}

/// Makes a group's leader record the side band, if it already writes to a ring on every CPU in scope. Returns whether
/// it did. A member would record even while its leader is disabled.
pub fn give_to_leader(opener: &Opener<'_>, plans: &mut [KernelGroup]) -> bool {
    let [KernelGroup { members, cpus, .. }] = plans else { return false };
    let leader = &mut members[0];
    // A pinned event that loses its place stops writing these too, and so does a trace whose area is full.
    let may_stop = leader.attr.has(flag::PINNED) || opener.events[leader.event].has(PERFEV_EVENT_AUX);
    let sees_children = leader.attr.has(flag::INHERIT) == opener.setup.inherits;
    let can_carry = leader.uses_ring && sees_children && !may_stop && *cpus == Some(opener.cpus.in_scope());
    if can_carry {
        leader.attr.flags |= opener.setup.side_band;
    }
    can_carry
}

/// Adds a dummy if no event records the side band, and one for the CPUs that are not listed: the kernel reports a
/// mapping only on the CPU where it is made.
pub fn add_dummies(opener: &mut Opener<'_>, counters: &mut Counters) -> Result<()> {
    let bits = opener.setup.side_band;
    if bits != 0 && !opener.has_side_band {
        add_dummy(opener, bits, None, counters)?;
    }
    let bits = bits & !flag::CONTEXT_SWITCH;
    let Some(listed) = opener.cpus.listed.as_ref().filter(|_| bits != 0) else { return Ok(()) };
    let unlisted = opener.cpus.present().filtered(|cpu| !listed.contains(cpu));
    if unlisted.is_empty() { Ok(()) } else { add_dummy(opener, bits, Some(unlisted), counters) }
}

/// The dummy becomes an auxiliary part of the first event that opened.
fn add_dummy(
    opener: &mut Opener<'_>,
    bits: u64,
    unlisted: Option<CpuSet>,
    counters: &mut Counters,
) -> Result<()> {
    let mut part = Part { auxiliary: true, ..Part::new("software", PmuKind::Software, Attr::dummy()) };
    part.attr.flags |= bits;
    // Not auxiliary while it is planned, since a group of nothing else would be dropped.
    let alone = Event::of(vec![Part { auxiliary: false, ..part.clone() }]);
    let mut plan = split_group(&[alone], &[0], &opener.setup, &opener.cpus)?.remove(0);
    plan.role = if unlisted.is_some() { Role::SideBandElsewhere } else { Role::SideBand };
    plan.cpus = unlisted.or(plan.cpus);

    let event = counters.plans[0].leader().event;
    let member = &mut plan.members[0];
    member.event = event;
    member.part = opener.events[event].parts.len();
    member.is_auxiliary = true;
    member.attr.set(flag::INHERIT, opener.setup.inherits);
    opener.events[event].parts.push(part);
    opener.open_plan(plan, counters).map(drop).map_err(|failure| opener.explain(failure))
}

/// The plan of a dummy that goes on recording names and mappings on CPUs that are removed after the open. `None`
/// if the monitor records neither. Its records count as those of the event that wrote them before.
pub fn plan_for_removed_cpus(plans: &[KernelGroup]) -> Option<KernelGroup> {
    const NAMES_AND_MAPPINGS: u64 = flag::SIDE_BAND & !flag::CONTEXT_SWITCH;
    const SHARED_WITH_RING: u64 =
        flag::COMM_EXEC | flag::SAMPLE_ID_ALL | flag::USE_CLOCKID | flag::WATERMARK | flag::WRITE_BACKWARD;
    let carrier = plans
        .iter()
        .map(KernelGroup::leader)
        .find(|leader| leader.uses_ring && leader.attr.has(NAMES_AND_MAPPINGS))?;
    let dummy = Attr::dummy();
    let attr = Attr {
        flags: dummy.flags | carrier.attr.flags & (NAMES_AND_MAPPINGS | SHARED_WITH_RING),
        sample_type: perfev_data::record::Layout::of(&carrier.attr).leading,
        read_format: carrier.attr.read_format & !FORMAT_GROUP,
        clockid: carrier.attr.clockid,
        wakeup: carrier.attr.wakeup,
        ..dummy
    };
    Some(KernelGroup {
        members: vec![Member { attr, is_auxiliary: true, ..carrier.clone() }],
        role: Role::SideBandElsewhere,
        cpus: Some(CpuSet::default()),
        ..KernelGroup::default()
    })
}
