//! From a group as it was written to the groups that the kernel can schedule, and their CPUs.

use super::attrs::{Position, Setup};
use super::cpus::Cpus;
use crate::options::{Flags, Scope};
use perfev_core::abi::{
    PERFEV_EVENT_PER_PACKAGE, PERFEV_EVENT_SOME_CORES, PERFEV_REASON_GROUP, PERFEV_REASON_TARGET,
    PERFEV_REASON_UNSUPPORTED,
};
use perfev_core::error::{Error, Result, quote};
use perfev_core::memory;
use perfev_core::uapi::{Attr, FORMAT_GROUP, FORMAT_LOST, flag};
use perfev_events::host::{CpuSet, PmuKind};
use perfev_events::{Class, Event, Part, family};

const WHAT: &str = "the plan of a group";
/// The kernel takes these from a group's leader only.
pub const LEADER_FLAGS: u64 = flag::PINNED | flag::EXCLUSIVE;

/// One part of one event, in a kernel group.
#[derive(Clone, Debug)]
pub struct Member {
    pub event: usize,
    pub part: usize,
    /// As the kernel gets it.
    pub attr: Attr,
    pub uses_ring: bool,
    /// It is only there for the others' sake, and is in no row.
    pub is_auxiliary: bool,
    /// See `Part::scaling_group`.
    pub scaling_group: u8,
}

/// Why a kernel group is opened.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    /// It holds the caller's events.
    #[default]
    Events,
    /// A dummy that records names, mappings and context switches.
    SideBand,
    /// A dummy that records names and mappings on the CPUs that are not measured.
    SideBandElsewhere,
    /// A dummy whose `time_running` is a thread's time on one CPU. It is no part of any event.
    CpuTime,
}

impl Role {
    pub fn is_side_band(self) -> bool {
        matches!(self, Self::SideBand | Self::SideBandElsewhere)
    }
}

/// Events that the kernel schedules together. It opens once for each thread and CPU.
#[derive(Clone, Debug, Default)]
pub struct KernelGroup {
    /// The leader comes first.
    pub members: Vec<Member>,
    pub role: Role,
    /// `None` opens it once for a thread, wherever that runs.
    pub cpus: Option<CpuSet>,
    /// The only CPUs on which its PMU counts it; `None` is any.
    pub pmu_cpus: Option<CpuSet>,
    /// Whether it competes for counters, and so may not run all the time.
    pub needs_counter: bool,
    /// The kernel moves an uncore event to another CPU when its own goes offline.
    pub is_uncore: bool,
    /// One CPU stands for a package or the machine, so adding a CPU does not open it again.
    pub has_fixed_cpus: bool,
}

impl KernelGroup {
    pub fn leader(&self) -> &Member {
        &self.members[0]
    }

    pub fn uses_ring(&self) -> bool {
        self.members.iter().any(|member| member.uses_ring)
    }

    pub fn is_side_band(&self) -> bool {
        self.role.is_side_band()
    }

    /// The CPUs that it opens on, with -1 for any.
    pub fn cpus_to_open(&self) -> &[i32] {
        self.cpus.as_ref().map_or(&[-1], CpuSet::as_slice)
    }

    /// The only CPUs on which it counts; `None` is any.
    pub fn reach(&self) -> Option<&CpuSet> {
        self.cpus.as_ref().or(self.pmu_cpus.as_ref())
    }

    /// Whether a read gives the records that it has lost. In the read of an inherited group, a live child's
    /// number replaces the total.
    pub fn tells_loss(&self) -> bool {
        let leader = &self.leader().attr;
        let is_hidden = leader.has(flag::INHERIT) && leader.read_format & FORMAT_GROUP != 0;
        let is_told = |attr: &Attr| !is_hidden && leader.read_format & attr.read_format & FORMAT_LOST != 0;
        self.members.iter().all(|member| !member.uses_ring || is_told(&member.attr))
    }
}

/// A part, with its place in the list of events.
#[derive(Clone, Copy)]
struct PartRef<'a> {
    event_index: usize,
    part_index: usize,
    event: &'a Event,
    part: &'a Part,
}

impl PartRef<'_> {
    fn is_on(&self, cpu: i32) -> bool {
        self.part.cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu))
    }

    fn refusal(&self, reason: u32, problem: &str, hint: &'static str) -> Error {
        let message = format!("{} {problem}", quote(&self.event.name));
        Error::new(reason, libc::EINVAL, message).with_hint(hint).event(self.event_index).at(&self.event.span)
    }
}

/// `group` has the indices of its events, leader first. A core type without a CPU in scope is left out, as long as
/// each event keeps a place.
pub fn split_group(
    events: &[Event],
    group: &[usize],
    setup: &Setup<'_>,
    cpus: &Cpus<'_>,
) -> Result<Vec<KernelGroup>> {
    let mut planned = Vec::new();
    for parts in split_by_pmu(events, group, setup.options.scope)? {
        place(&parts, setup, cpus, &mut planned)?;
    }
    planned.retain(|kernel_group| kernel_group.members.iter().any(|member| !member.is_auxiliary));
    for &index in group {
        let placed = planned.iter().filter(|kernel_group| !kernel_group.cpus_to_open().is_empty());
        if !placed.flat_map(|kernel_group| &kernel_group.members).any(|member| member.event == index) {
            return Err(has_no_cpu(&events[index]).event(index));
        }
    }
    // Whichever part leads in the kernel takes over what the written leader asked for the whole group.
    let leader_flags = events[group[0]].parts.first().map_or(0, |part| part.attr.flags & LEADER_FLAGS);
    for kernel_group in &mut planned {
        for member in kernel_group.members.iter_mut().filter(|member| member.event == group[0]) {
            member.attr.set(LEADER_FLAGS, false);
        }
        kernel_group.members[0].attr.flags |= leader_flags;
    }
    Ok(planned)
}

fn has_no_cpu(event: &Event) -> Error {
    let hint = match event.parts.iter().find_map(|part| part.cpus.as_ref().filter(|cpus| !cpus.is_empty())) {
        Some(own) => format!("its PMU opens on CPU {own} only"),
        None => "no CPU that has it is online".to_owned(),
    };
    let message = format!("{} has no CPU among those in scope", quote(&event.name));
    Error::new(PERFEV_REASON_TARGET, libc::EINVAL, message).with_hint(hint).at(&event.span)
}

/// The group's parts, in one list for each core type or uncore box. A software member joins each core type's,
/// since each covers a share of the time, but only the first box's.
fn split_by_pmu<'a>(events: &'a [Event], group: &[usize], scope: Scope) -> Result<Vec<Vec<PartRef<'a>>>> {
    let mut all = Vec::new();
    for &event_index in group {
        let event = &events[event_index];
        for (part_index, part) in event.parts.iter().enumerate() {
            // Intel registers a core type even if none of its CPUs is online, and then answers ENOMEM.
            let may_come_online =
                scope.is_cpu_wide() && part.kind == PmuKind::Core && !event.has(PERFEV_EVENT_SOME_CORES);
            if may_come_online || !part.cpus.as_ref().is_some_and(CpuSet::is_empty) {
                memory::push(&mut all, PartRef { event_index, part_index, event, part }, WHAT)?;
            }
        }
    }
    let is_same_pmu = |a: &Part, b: &Part| a.pmu == b.pmu && a.scaling_group == b.scaling_group;
    let mut pmus: Vec<&Part> = Vec::new();
    for member in all.iter().filter(|member| member.part.kind != PmuKind::Software) {
        if let Some(first) = pmus.first().filter(|first| family(first) != family(member.part)) {
            let problem = format!(
                "is on the PMU {}, and cannot share a group with an event on {}",
                quote(&member.part.pmu),
                quote(&first.pmu)
            );
            let hint =
                "a group takes one hardware PMU, and any software events: list the others outside the braces";
            return Err(member.refusal(PERFEV_REASON_GROUP, &problem, hint));
        }
        if !pmus.iter().any(|known| is_same_pmu(known, member.part)) {
            pmus.push(member.part);
        }
    }
    if pmus.is_empty() {
        return Ok(vec![all]);
    }
    let mut lists = Vec::new();
    for (index, pmu) in pmus.iter().enumerate() {
        let takes_software = pmu.scaling_group == 0 && (pmu.kind != PmuKind::Uncore || index == 0);
        let belongs = |member: &&PartRef<'_>| match member.part.kind {
            PmuKind::Software => takes_software,
            _ => is_same_pmu(member.part, pmu),
        };
        let mut members = memory::collect(all.iter().filter(belongs).copied(), WHAT)?;
        let must_lead = |member: &PartRef<'_>| {
            member.part.auxiliary || member.part.is_slots() && member.event.class != Class::RawAttr
        };
        if let Some(leader) = members.iter().position(must_lead) {
            members[..=leader].rotate_right(1);
        }
        lists.push(members);
    }
    Ok(lists)
}

/// Refuses a part that cannot follow the monitor's target.
fn check_target(member: &PartRef<'_>, setup: &Setup<'_>) -> Result<()> {
    let is_tick = member.event.class == Class::Tick;
    if setup.options.scope != Scope::System && (member.part.kind == PmuKind::Uncore || is_tick) {
        let nature = if is_tick {
            "fires on one CPU, whatever runs there"
        } else {
            "counts for a whole package or device"
        };
        let problem = format!("{nature}, so it cannot follow a thread or a cgroup");
        let hint = "use PERFEV_SCOPE_SYSTEM, which is -a for the perfev command";
        return Err(member.refusal(PERFEV_REASON_TARGET, &problem, hint));
    }
    if setup.options.has(Flags::RING_PER_THREAD) && member.part.needs_cpu && setup.uses_ring(member.part) {
        let problem = "must be opened CPU by CPU here, and the kernel lets no ring span CPUs";
        let hint = "leave PERFEV_RING_PER_THREAD out, give PERFEV_NO_RING, or sample task-clock";
        return Err(member.refusal(PERFEV_REASON_UNSUPPORTED, problem, hint));
    }
    Ok(())
}

/// Appends the kernel groups for parts that share a PMU. There are several only if the parts differ in their CPUs.
fn place(
    parts: &[PartRef<'_>],
    setup: &Setup<'_>,
    cpus: &Cpus<'_>,
    planned: &mut Vec<KernelGroup>,
) -> Result<()> {
    for member in parts {
        check_target(member, setup)?;
    }
    let options = setup.options;
    // A ring belongs to one CPU, unless it belongs to one thread.
    let shares_rings = !options.has(Flags::RING_PER_THREAD);
    let by_cpu = options.scope.is_cpu_wide()
        || options.cpus.is_some()
        || parts.iter().any(|member| member.part.needs_cpu || shares_rings && setup.uses_ring(member.part));
    let hardware = || parts.iter().filter(|member| member.part.kind != PmuKind::Software);
    if !by_cpu {
        if !parts.is_empty() {
            let pmu_cpus = hardware().find_map(|member| member.part.cpus.clone());
            planned.push(KernelGroup { pmu_cpus, ..kernel_group(parts, |_| true, setup)? });
        }
        return Ok(());
    }

    // The hardware members decide where the group exists at all. The software members follow them.
    let is_covered = |cpu: i32| match hardware().next() {
        Some(_) => hardware().any(|member| member.is_on(cpu)),
        None => parts.iter().any(|member| member.is_on(cpu)),
    };
    let is_same_subset = |a: i32, b: i32| parts.iter().all(|member| member.is_on(a) == member.is_on(b));
    let mut left = narrow_to_representatives(cpus.in_scope().filtered(is_covered), parts, cpus);
    // A core type without a CPU in scope keeps its plan, for when one is added or comes online.
    if let Some(core) = hardware().find(|member| member.part.kind == PmuKind::Core)
        && options.scope.is_cpu_wide()
        && left.is_empty()
    {
        let group = kernel_group(parts, |_| true, setup)?;
        planned.push(KernelGroup {
            cpus: Some(CpuSet::default()),
            pmu_cpus: core.part.cpus.clone(),
            ..group
        });
    }
    while let Some(&first) = left.as_slice().first() {
        let mut group = kernel_group(parts, |member| member.is_on(first), setup)?;
        group.cpus = Some(left.filtered(|cpu| is_same_subset(cpu, first)));
        if parts.iter().any(|member| member.part.cpus.is_some()) {
            group.pmu_cpus = Some(cpus.present().filtered(|cpu| is_same_subset(cpu, first)));
        }
        planned.push(group);
        left = left.filtered(|cpu| !is_same_subset(cpu, first));
    }
    Ok(())
}

/// An event for a package opens on one of its CPUs, and a tick on one CPU of all.
fn narrow_to_representatives(mut chosen: CpuSet, parts: &[PartRef<'_>], cpus: &Cpus<'_>) -> CpuSet {
    if parts.iter().any(|member| member.event.has(PERFEV_EVENT_PER_PACKAGE)) {
        chosen = cpus.host.one_per_package(&chosen.within(Some(cpus.online())));
    }
    if parts.iter().any(|member| member.event.class == Class::Tick)
        && let Some(&first) = chosen.as_slice().iter().find(|&&cpu| cpus.online().contains(cpu))
    {
        chosen = chosen.filtered(|cpu| cpu == first);
    }
    chosen
}

/// A group of those `parts` that are wanted, without its CPUs.
fn kernel_group(
    parts: &[PartRef<'_>],
    is_wanted: impl Fn(&PartRef<'_>) -> bool,
    setup: &Setup<'_>,
) -> Result<KernelGroup> {
    // The attrs are made for the whole group, so that a part's samples have one layout on every CPU.
    let whole = memory::collect(parts.iter().map(|member| member.part), WHAT)?;
    let mut group = KernelGroup::default();
    memory::reserve(&mut group.members, parts.len(), WHAT)?;
    for &PartRef { event_index, part_index, event, part } in parts.iter().filter(|member| is_wanted(member)) {
        let position = Position { leads: group.members.is_empty(), group: &whole };
        group.members.push(Member {
            event: event_index,
            part: part_index,
            attr: setup.final_attr(event, part, position),
            uses_ring: setup.uses_ring(part),
            is_auxiliary: part.auxiliary,
            scaling_group: part.scaling_group,
        });
        group.needs_counter |= part.kind != PmuKind::Software;
        group.is_uncore |= part.kind == PmuKind::Uncore;
        group.has_fixed_cpus |=
            group.is_uncore || event.class == Class::Tick || event.has(PERFEV_EVENT_PER_PACKAGE);
    }
    Ok(group)
}
