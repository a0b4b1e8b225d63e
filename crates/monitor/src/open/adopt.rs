//! Counters made of descriptors that were opened elsewhere. Nothing here starts, stops or changes an event.

use super::coverage;
use crate::count::counters::Counters;
use crate::count::open_group::{Counter, OpenGroup, ThreadGroups, read_again};
use crate::options::{Flags, Options, Scope};
use crate::plan::attrs::writes_records;
use crate::plan::cpus::Cpus;
use crate::plan::groups::{KernelGroup, Member, Role};
use perfev_core::abi::{
    PERFEV_DESCRIPTOR_RING, PERFEV_EVENT_NOT_OPENED, PERFEV_REASON_ARGUMENT, PERFEV_SAMPLE_ID,
    PERFEV_SAMPLE_IDENTIFIER, perfev_descriptor,
};
use perfev_core::error::{Error, Result, quote, unknown_bits};
use perfev_core::memory;
use perfev_core::uapi::{SW_DUMMY, TYPE_SOFTWARE, flag};
use perfev_data::record::{Layout, ReadFormat};
use perfev_events::Event;
use perfev_events::host::{CpuSet, Host, PmuKind};
use perfev_sys::{Descriptors, Fd, Ioctl, SoleReader};
use std::sync::Arc;
use zerocopy::IntoBytes;

const WHAT: &str = "the adopted descriptors";

/// Our duplicate of a descriptor, with the kernel's id for its event.
struct Duplicate {
    fd: Arc<Fd>,
    id: u64,
    given: perfev_descriptor,
}

fn refusal(given: &perfev_descriptor, errno: i32, problem: &str) -> Error {
    Error::new(PERFEV_REASON_ARGUMENT, errno, format!("descriptor {} {problem}", given.fd))
        .on(given.cpu, given.tid)
}

fn duplicate(
    descriptors: &Arc<Descriptors>,
    events: &[Event],
    given: &perfev_descriptor,
    promise: &SoleReader,
) -> Result<Duplicate> {
    unknown_bits("perfev_descriptor.flags", (given.flags & !PERFEV_DESCRIPTOR_RING).into())?;
    unknown_bits("perfev_descriptor.reserved", given.reserved.into())?;
    if events.get(given.event as usize).is_none_or(|event| given.part as usize >= event.parts.len()) {
        let problem =
            format!("is of part {} of event {}, which the list does not have", given.part, given.event);
        return Err(refusal(given, libc::EINVAL, &problem));
    }
    if given.cpu < -1 || given.tid < -1 || given.cpu == -1 && given.tid == -1 {
        return Err(refusal(given, libc::EINVAL, "needs a CPU, a thread or both"));
    }
    let attr = &events[given.event as usize].parts[given.part as usize].attr;
    let fd = descriptors.adopt(given.fd, attr, promise).map_err(|errno| match errno {
        libc::EBADF => refusal(given, errno, "is not open"),
        _ => Error::system(errno, "copy an event's descriptor"),
    })?;
    let id = fd.ioctl(Ioctl::Id).map_err(|_| refusal(given, libc::EINVAL, "is not a perf event"))?;
    let tid = if given.tid == 0 { perfev_sys::process::thread_id() } else { given.tid };
    let leader_fd = if given.leader_fd == -1 { given.fd } else { given.leader_fd };
    Ok(Duplicate { fd: Arc::new(fd), id, given: perfev_descriptor { tid, leader_fd, ..*given } })
}

/// `events` gets the descriptors' ids, and says which of its events have none.
pub fn adopt(
    descriptors: &Arc<Descriptors>,
    host: &Host,
    events: &mut [Event],
    given: &[perfev_descriptor],
    options: &Options,
    promise: &SoleReader,
) -> Result<Counters> {
    if given.is_empty() {
        return Err(Error::argument("there are no descriptors to adopt"));
    }
    let mut duplicates = Vec::new();
    for one in given {
        memory::push(&mut duplicates, duplicate(descriptors, events, one, promise)?, WHAT)?;
    }
    duplicates.sort_unstable_by_key(|duplicate| duplicate.id);
    if let Some([_, second]) = duplicates.windows(2).find(|pair| pair[0].id == pair[1].id) {
        return Err(refusal(&second.given, libc::EINVAL, "is the same event as another"));
    }
    // Ids rise in the order of opening, which is the order of a group's members in a read.
    duplicates
        .sort_unstable_by_key(|duplicate| (duplicate.given.tid, duplicate.given.leader_fd, duplicate.id));

    let records =
        !options.has(Flags::NO_RING) && given.iter().any(|one| one.flags & PERFEV_DESCRIPTOR_RING != 0);
    let mut counters = Counters::default();
    for members in
        duplicates.chunk_by(|a, b| (a.given.tid, a.given.leader_fd) == (b.given.tid, b.given.leader_fd))
    {
        add_group(&mut counters, events, members, records)?;
    }
    counters.make_buffer()?;
    check_read_formats(&mut counters, events)?;
    if records {
        check_layouts(&counters.plans, events, options)?;
    }
    describe(events, &counters)?;

    let is_cpu_wide = counters.threads.iter().all(|thread| thread.tid == -1);
    let scope = if is_cpu_wide { Scope::System } else { Scope::Thread };
    let coverages = coverage::classify(events, &counters.plans, &Cpus::new(host, None)?, scope)?;
    coverage::prepare_rows(events, &coverages, &mut counters)?;
    // Whoever opened them may have started them.
    counters.switches.set_all(true);
    Ok(counters)
}

/// Groups that differ only in their thread or CPU share a plan.
fn add_group(counters: &mut Counters, events: &[Event], members: &[Duplicate], records: bool) -> Result<()> {
    let leader = &members[0].given;
    if leader.fd != leader.leader_fd || members.iter().any(|member| member.given.cpu != leader.cpu) {
        let problem =
            format!("has the leader {}, which is not among those of its thread and CPU", leader.leader_fd);
        return Err(refusal(leader, libc::EINVAL, &problem));
    }
    let is_same_plan = |plan: &KernelGroup| {
        let parts = members.iter().map(|member| (member.given.event as usize, member.given.part as usize));
        plan.cpus.is_some() == (leader.cpu != -1)
            && plan.members.iter().map(|member| (member.event, member.part)).eq(parts)
    };
    let index = match counters.plans.iter().rposition(is_same_plan) {
        Some(index) => index,
        None => {
            memory::push(&mut counters.plans, plan_of(events, members, records)?, WHAT)?;
            counters.plans.len() - 1
        }
    };
    if let Some(cpus) = &mut counters.plans[index].cpus {
        cpus.insert(leader.cpu);
    }
    let counter_of = |member: &Duplicate| Counter {
        id: member.id,
        maps_ring: records && member.given.flags & PERFEV_DESCRIPTOR_RING != 0,
        ..Counter::new(Arc::clone(&member.fd))
    };
    let group = OpenGroup::new(index, leader.cpu, memory::collect(members.iter().map(counter_of), WHAT)?);
    match counters.threads.last_mut().filter(|thread| thread.tid == leader.tid) {
        Some(thread) => memory::push(&mut thread.groups, group, WHAT),
        None => {
            memory::push(&mut counters.threads, ThreadGroups { tid: leader.tid, groups: vec![group] }, WHAT)
        }
    }
}

fn plan_of(events: &[Event], members: &[Duplicate], records: bool) -> Result<KernelGroup> {
    let mut plan =
        KernelGroup { cpus: (members[0].given.cpu != -1).then(CpuSet::default), ..KernelGroup::default() };
    for Duplicate { given, .. } in members {
        let part = &events[given.event as usize].parts[given.part as usize];
        let member = Member {
            event: given.event as usize,
            part: given.part as usize,
            attr: part.attr,
            uses_ring: records && (writes_records(part) || given.flags & PERFEV_DESCRIPTOR_RING != 0),
            is_auxiliary: part.auxiliary,
            scaling_group: part.scaling_group,
        };
        memory::push(&mut plan.members, member, WHAT)?;
        plan.needs_counter |= part.kind != PmuKind::Software;
        plan.is_uncore |= part.kind == PmuKind::Uncore;
        plan.pmu_cpus = plan.pmu_cpus.or_else(|| part.cpus.clone());
    }
    let leader = plan.leader();
    if leader.is_auxiliary && (leader.attr.kind, leader.attr.config) == (TYPE_SOFTWARE, SW_DUMMY) {
        plan.role = Role::SideBand;
    }
    Ok(plan)
}

/// A wrong `read_format` would give wrong counts in silence, and the length of one read shows most such cases.
fn check_read_formats(counters: &mut Counters, events: &[Event]) -> Result<()> {
    for thread in &mut counters.threads {
        for group in &mut thread.groups {
            let plan = &counters.plans[group.plan];
            let expected = 8 * ReadFormat(plan.leader().attr.read_format).words(plan.members.len());
            let Some(leader) = group.leader() else { continue };
            let read = match leader.read(counters.buffer.as_mut_bytes(), None) {
                Err(libc::ECHILD) => read_again(leader, &mut counters.buffer),
                other => other,
            };
            // A pinned event that has lost its place reads as empty.
            if read == Err(libc::ENOSPC) || read.is_ok_and(|len| len != expected && len != 0) {
                let name = quote(&events[plan.leader().event].name);
                return Err(Error::argument(format!(
                    "a read of {name} does not match its attr's read_format and its group"
                ))
                .with_hint("give each attr as it was opened, and every member of each group")
                .event(plan.leader().event));
            }
            group
                .read(plan, thread.tid, &mut counters.buffer)
                .map_err(|errno| group.failure(plan, thread.tid, errno, "read an event"))?;
            // What was lost before has been reported to whoever drained then, or will be by the kernel.
            for counter in &mut group.counters {
                counter.lost_told = counter.now.lost;
            }
        }
    }
    Ok(())
}

/// Records of several events can only be told apart by an id that all have in the same place.
fn check_layouts(plans: &[KernelGroup], events: &[Event], options: &Options) -> Result<()> {
    let writers = || plans.iter().flat_map(|plan| &plan.members).filter(|member| member.uses_ring);
    let id_word = |member: &Member| {
        let layout = Layout::of(&member.attr);
        layout.sample_word(PERFEV_SAMPLE_IDENTIFIER).or(layout.sample_word(PERFEV_SAMPLE_ID))
    };
    let Some(first) = writers().next() else { return Ok(()) };
    for member in writers() {
        let is_told_apart = id_word(member).is_some()
            && id_word(member) == id_word(first)
            && member.attr.has(flag::SAMPLE_ID_ALL) == first.attr.has(flag::SAMPLE_ID_ALL);
        let (problem, hint) = if (member.event, member.part) != (first.event, first.part) && !is_told_apart {
            (
                "cannot be told from another event's",
                "open all with PERF_SAMPLE_IDENTIFIER, or adopt each in its own monitor",
            )
        } else if member.attr.has(flag::WRITE_BACKWARD) != options.has(Flags::OVERWRITE) {
            ("need write_backward and PERFEV_OVERWRITE to go together", "give both, or neither")
        } else {
            continue;
        };
        let message = format!("the records of {} {problem}", quote(&events[member.event].name));
        return Err(Error::argument(message).with_hint(hint).event(member.event));
    }
    Ok(())
}

/// Replaces the ids that the list may have from another monitor, and flags the events without a descriptor.
fn describe(events: &mut [Event], counters: &Counters) -> Result<()> {
    for part in events.iter_mut().flat_map(|event| &mut event.parts) {
        part.ids.clear();
    }
    for descriptor in counters.descriptors() {
        let ids = &mut events[descriptor.member.event].parts[descriptor.member.part].ids;
        memory::push(ids, descriptor.counter.id, WHAT)?;
    }
    for event in events.iter_mut().filter(|event| event.parts.iter().all(|part| part.ids.is_empty())) {
        const CAUSE: &str = "no descriptor was given for it";
        event.compromise(PERFEV_EVENT_NOT_OPENED, CAUSE);
        event.error = Some(Error::argument(CAUSE));
    }
    Ok(())
}
