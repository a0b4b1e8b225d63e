//! From a group as it was written to the groups that the kernel can schedule, and their CPUs.

use super::{Scope, Setup};
use once_cell::unsync::OnceCell;
use perfev_core::abi::{PERFEV_EVENT_PER_PACKAGE, PERFEV_REASON_GROUP, PERFEV_REASON_TARGET};
use perfev_core::error::{Error, Result, quote};
use perfev_core::uapi::{Attr, FORMAT_GROUP, FORMAT_LOST, flag};
use perfev_events::host::{CpuSet, Host, PmuKind};
use perfev_events::{Class, Event, Part, family};

#[derive(Clone, Debug)]
pub struct Member {
    pub event: usize,
    pub part: usize,
    pub attr: Attr,
    pub uses_ring: bool,
}

/// Events that the kernel schedules together. It opens once for each thread and CPU.
#[derive(Clone, Debug)]
pub struct KernelGroup {
    /// The leader comes first.
    pub members: Vec<Member>,
    /// `None` opens it once for a thread, wherever that runs.
    pub cpus: Option<CpuSet>,
    /// The only CPUs on which it counts; `None` is any.
    pub reach: Option<CpuSet>,
    /// Whether it competes for counters, and so may not run all the time.
    pub needs_counter: bool,
    /// The kernel moves an uncore event to another CPU when its own goes offline.
    pub is_uncore: bool,
}

impl KernelGroup {
    /// Whether a read gives the records that it has lost. In an inherited group's, a live child's count
    /// replaces the total.
    pub fn tells_loss(&self) -> bool {
        let leader = &self.members[0].attr;
        let is_hidden = leader.has(flag::INHERIT) && leader.read_format & FORMAT_GROUP != 0;
        let told = if is_hidden { 0 } else { leader.read_format & FORMAT_LOST };
        self.members.iter().all(|member| !member.uses_ring || member.attr.read_format & told != 0)
    }
}

/// The machine's CPUs, read only if a plan needs them.
pub struct Cpus<'a> {
    host: &'a Host,
    pub listed: Option<CpuSet>,
    online: OnceCell<CpuSet>,
    present: OnceCell<CpuSet>,
}

impl<'a> Cpus<'a> {
    pub fn new(host: &'a Host, listed: Option<CpuSet>) -> Result<Self> {
        let cpus = Self { host, listed, online: OnceCell::new(), present: OnceCell::new() };
        if let Some(unknown) = cpus
            .listed
            .as_ref()
            .map(|listed| listed.filtered(|cpu| !cpus.present().contains(cpu)))
            .filter(|set| !set.is_empty())
        {
            let message = format!("this machine has no CPU {unknown}");
            let error = Error::new(PERFEV_REASON_TARGET, libc::ENODEV, message)
                .with_hint(format!("its CPUs are {}", cpus.present()));
            return Err(error.on(unknown.as_slice()[0], -1));
        }
        Ok(cpus)
    }

    pub fn online(&self) -> &CpuSet {
        self.online.get_or_init(|| self.host.online_cpus())
    }

    pub fn present(&self) -> &CpuSet {
        self.present.get_or_init(|| self.host.present_cpus())
    }

    /// Offline CPUs are included, since they may come back.
    pub fn in_scope(&self) -> CpuSet {
        self.present().within(self.listed.as_ref())
    }
}

fn target_error(event: &Event, index: usize, problem: &str, hint: String) -> Error {
    let message = format!("{} {problem}", quote(&event.name));
    Error::new(PERFEV_REASON_TARGET, libc::EINVAL, message).with_hint(hint).event(index).at(&event.span)
}

/// Each (event, part) of `group`, in kernel groups: one for each core type or uncore box. A software
/// member joins each core type's, since each covers a share of the time, but only the first box's.
fn partition(events: &[Event], group: &[usize]) -> Result<Vec<Vec<(usize, usize)>>> {
    let all: Vec<(usize, usize)> = group
        .iter()
        .flat_map(|&event| (0..events[event].parts.len()).map(move |part| (event, part)))
        .collect();
    let part = |&(event, part): &(usize, usize)| -> &Part { &events[event].parts[part] };
    let mut units: Vec<&Part> = Vec::new();
    for member in all.iter().filter(|member| part(member).kind != PmuKind::Software) {
        let new = part(member);
        if let Some(other) = units.first().filter(|other| family(other) != family(new)) {
            let event = &events[member.0];
            let message = format!(
                "{} is on the PMU {}, and cannot share a group with an event on {}",
                quote(&event.name),
                quote(&new.pmu),
                quote(&other.pmu)
            );
            let hint =
                "a group takes one hardware PMU, and any software events: list the others outside the braces";
            return Err(Error::new(PERFEV_REASON_GROUP, libc::EINVAL, message)
                .with_hint(hint)
                .event(member.0)
                .at(&event.span));
        }
        if !units.iter().any(|unit| (&unit.pmu, unit.scaling_group) == (&new.pmu, new.scaling_group)) {
            units.push(new);
        }
    }
    if units.is_empty() {
        return Ok(vec![all]);
    }
    let members_of = |(index, unit): (usize, &&Part)| {
        let belongs = |member: &&(usize, usize)| match part(member) {
            software if software.kind == PmuKind::Software => {
                unit.scaling_group == 0 && (unit.kind != PmuKind::Uncore || index == 0)
            }
            hardware => (&hardware.pmu, hardware.scaling_group) == (&unit.pmu, unit.scaling_group),
        };
        let mut members: Vec<(usize, usize)> = all.iter().filter(belongs).copied().collect();
        members.sort_by_key(|member| !part(member).auxiliary);
        members
    };
    Ok(units.iter().enumerate().map(members_of).collect())
}

/// Leaves out a core type that has none of the CPUs in scope, as long as each event keeps a place.
pub fn split_group(
    events: &[Event],
    group: &[usize],
    setup: &Setup<'_>,
    cpus: &Cpus<'_>,
) -> Result<Vec<KernelGroup>> {
    let mut groups = Vec::new();
    for members in partition(events, group)? {
        groups.push(place(events, &members, setup, cpus)?);
    }
    groups.retain(|group| group.cpus.as_ref().is_none_or(|cpus| !cpus.is_empty()));
    for &index in group {
        if !groups.iter().flat_map(|group| &group.members).any(|member| member.event == index) {
            let own: Vec<String> =
                events[index].parts.iter().filter_map(|part| Some(part.cpus.as_ref()?.to_string())).collect();
            let hint = format!("its PMU opens on CPU {} only", own.first().map_or("?", String::as_str));
            return Err(target_error(&events[index], index, "has no CPU among those in scope", hint));
        }
    }
    Ok(groups)
}

fn place(
    events: &[Event],
    parts: &[(usize, usize)],
    setup: &Setup<'_>,
    cpus: &Cpus<'_>,
) -> Result<KernelGroup> {
    let options = setup.options;
    let all: Vec<&Part> = parts.iter().map(|&(event, part)| &events[event].parts[part]).collect();
    let mut group =
        KernelGroup { members: Vec::new(), cpus: None, reach: None, needs_counter: false, is_uncore: false };
    let (mut by_cpu, mut on_one_cpu, mut per_package) =
        (options.scope.is_cpu_wide() || options.cpus.is_some(), false, false);
    for (position, &(index, part_index)) in parts.iter().enumerate() {
        let (event, part) = (&events[index], &events[index].parts[part_index]);
        if options.scope != Scope::System
            && (part.kind == PmuKind::Uncore || matches!(event.class, Class::Tick))
        {
            let problem = if matches!(event.class, Class::Tick) {
                "fires on one CPU, whatever runs there"
            } else {
                "counts for a whole package or device"
            };
            let hint = "use PERFEV_SCOPE_SYSTEM, which is -a for the perfev command".to_owned();
            return Err(target_error(
                event,
                index,
                &format!("{problem}, so it cannot follow a thread or a cgroup"),
                hint,
            ));
        }
        let (attr, uses_ring) = (setup.final_attr(event, part, position == 0, &all), setup.uses_ring(part));
        group.members.push(Member { event: index, part: part_index, attr, uses_ring });
        group.reach = part.cpus.as_ref().map(|own| own.within(group.reach.as_ref())).or(group.reach);
        group.needs_counter |= part.kind != PmuKind::Software;
        group.is_uncore |= part.kind == PmuKind::Uncore;
        // The kernel maps no ring for an inherited event that is not tied to a CPU.
        by_cpu |= uses_ring || part.needs_cpu;
        on_one_cpu |= matches!(event.class, Class::Tick);
        per_package |= event.has(PERFEV_EVENT_PER_PACKAGE);
    }
    if by_cpu {
        let mut chosen = cpus.in_scope().within(group.reach.as_ref());
        if per_package {
            chosen = cpus.host.one_per_package(&chosen.within(Some(cpus.online())));
        }
        if on_one_cpu {
            let first = chosen.as_slice().iter().copied().find(|&cpu| cpus.online().contains(cpu));
            chosen = chosen.filtered(|cpu| first.is_none_or(|first| first == cpu));
        }
        group.reach = Some(chosen.clone());
        group.cpus = Some(chosen);
    }
    Ok(group)
}
