//! What new descriptors need before they are enabled: ids, filters and programs, rings, and a signal.

use crate::count::attachments::Attachments;
use crate::count::counters::descriptors_of;
use crate::count::open_group::ThreadGroups;
use crate::open_events::OpenEvents;
use crate::plan::groups::{KernelGroup, Role};
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use perfev_events::Event;
use perfev_sys::Ioctl;

/// Asks the kernel for the ids that are not known yet, and adds them to their events. Those of closed descriptors
/// stay there, since their records may still be on their way, or in a file.
pub fn learn_ids(plans: &[KernelGroup], threads: &mut [ThreadGroups], events: &mut [Event]) -> Result<()> {
    for thread in threads {
        for group in thread.groups.iter_mut().filter(|group| plans[group.plan].role != Role::CpuTime) {
            for (member, counter) in plans[group.plan].members.iter().zip(&mut group.counters) {
                let Some(fd) = counter.fd.as_ref().filter(|_| counter.id == 0) else { continue };
                let failure = |errno| {
                    Error::system(errno, "get an event's id").event(member.event).on(group.cpu, thread.tid)
                };
                let id = fd.ioctl(Ioctl::Id).map_err(failure)?;
                let ids = &mut events[member.event].parts[member.part].ids;
                memory::reserve(ids, 1, "the events' ids")?;
                // Ids rise in the order of opening, so this nearly always appends.
                if let Err(position) = ids.binary_search(&id) {
                    ids.insert(position, id);
                }
                counter.id = id;
            }
        }
    }
    Ok(())
}

/// Has each overflow on a thread send it `signal`, unless that is 0.
pub fn send_signals(plans: &[KernelGroup], thread: &ThreadGroups, signal: i32) -> Result<()> {
    if signal == 0 || thread.tid == -1 {
        return Ok(());
    }
    for descriptor in descriptors_of(plans, thread.tid, &thread.groups) {
        if descriptor.member.attr.rate != 0 && !descriptor.member.is_auxiliary {
            match descriptor.fd.send_signals(thread.tid, signal) {
                // A thread that has exited has no more overflows.
                Ok(()) | Err(libc::ESRCH) => {}
                Err(errno) => {
                    return Err(Error::system(errno, "direct a signal to its thread").on(-1, thread.tid));
                }
            }
        }
    }
    Ok(())
}

/// Gives the descriptors of a thread or a CPU that joins later all that the others have.
pub fn new_descriptors(
    open: &OpenEvents,
    plans: &[KernelGroup],
    attachments: &Attachments,
    new: &mut ThreadGroups,
) -> Result<()> {
    for descriptor in descriptors_of(plans, new.tid, &new.groups) {
        let failure =
            |errno| descriptor.group.failure(descriptor.plan, new.tid, errno, "attach a filter or a program");
        attachments.apply_to(&descriptor).map_err(failure)?;
    }
    let threads = std::slice::from_mut(new);
    open.events.update(|events| learn_ids(plans, threads, &mut events.list))?;
    if let Some(rings) = &open.rings {
        for descriptor in descriptors_of(plans, threads[0].tid, &threads[0].groups) {
            let evsel = rings.evsel_of(descriptor.member.event, descriptor.member.part);
            if let Some(evsel) = evsel.filter(|_| descriptor.plan.role != Role::CpuTime) {
                rings.id_index.publish_ids(&[descriptor.counter.id], evsel as u32)?;
            }
        }
        rings.connect(&open.context, plans, threads, &open.events.lock().list)?;
    }
    send_signals(plans, new, open.context.options.signal)
}
