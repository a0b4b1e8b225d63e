//! Adding a thread to a monitor that is open, and removing one.

use crate::count::counters::{Counters, descriptors_of};
use crate::count::open_group::ThreadGroups;
use crate::open::diagnose::explain;
use crate::open::group::{Failure, open_group, target_is_gone};
use crate::open::prepare;
use crate::open_events::OpenEvents;
use crate::options::Scope;
use perfev_core::abi::PERFEV_REASON_TARGET;
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use perfev_core::uapi::flag;
use perfev_sys::Ioctl;

const WHAT: &str = "another thread";

fn check_not_inherited(counters: &Counters) -> Result<()> {
    if counters.plans.iter().any(|plan| plan.leader().attr.has(flag::INHERIT)) {
        return Err(Error::argument(
            "these events follow new threads by themselves, so a thread might count twice",
        )
        .with_hint("leave PERFEV_INHERIT out, and for a process give PERFEV_NO_INHERIT"));
    }
    Ok(())
}

/// Opens the events on a thread, in the state that the others are in. On failure, nothing has changed.
pub fn add(open: &OpenEvents, tid: i32) -> Result<()> {
    let mut synthesis = open.synthesis.as_ref().map(|synthesis| synthesis.lock());
    // With this held, the monitor cannot end between the open and the note that it has one more target.
    let mut lifetime = open.lifetime.lock();
    open.counters.with(|counters| {
        open.check_can_add()?;
        check_not_inherited(counters)?;
        let Err(position) = counters.find_thread(tid) else {
            let message = format!("thread {tid} is a target already");
            return Err(Error::new(PERFEV_REASON_TARGET, libc::EEXIST, message).on(-1, tid));
        };
        memory::reserve(&mut counters.threads, 1, WHAT)?;
        let mut thread = open_on(open, counters, tid)?;
        let mut start = |thread: &mut ThreadGroups| {
            prepare::new_descriptors(open, &counters.plans, &counters.attachments, thread)?;
            let rings = open.rings.as_ref().map(|rings| rings.of_thread(tid)).unwrap_or_default();
            open.controls.add_thread(&counters.plans, thread, rings)?;
            open.controls.bring_into_line(tid)?;
            match (&mut synthesis, &open.rings) {
                (Some(synthesis), Some(rings)) => synthesis.add_thread(&open.context, rings, tid),
                _ => Ok(()),
            }
        };
        if let Err(error) = start(&mut thread) {
            stop(open, counters, &thread);
            release_rings(open, tid).ok();
            return Err(error);
        }
        counters.threads.insert(position, thread);
        counters.note_change_of_targets();
        Ok(())
    })?;
    if open.context.options.scope == Scope::Thread {
        lifetime.add_thread(tid);
    }
    Ok(())
}

fn open_on(open: &OpenEvents, counters: &Counters, tid: i32) -> Result<ThreadGroups> {
    let context = &open.context;
    let mut thread = ThreadGroups { tid, groups: Vec::new() };
    for (index, plan) in counters.plans.iter().enumerate() {
        for &cpu in plan.cpus_to_open() {
            let is_offline = || cpu != -1 && !context.host.online_cpus().contains(cpu);
            match open_group(&context.descriptors, plan, index, context.target(tid, cpu)) {
                Ok(group) => memory::push(&mut thread.groups, group, WHAT)?,
                Err(Failure::Kernel(refusal)) if refusal.errno != libc::ESRCH && is_offline() => {}
                Err(Failure::Kernel(mut refusal))
                    if target_is_gone(&context.descriptors, &refusal, || false) =>
                {
                    refusal.errno = libc::ESRCH;
                    return Err(explain(
                        context.trials(),
                        &open.events.lock().list,
                        Failure::Kernel(refusal),
                    ));
                }
                Err(failure) => return Err(explain(context.trials(), &open.events.lock().list, failure)),
            }
        }
    }
    Ok(thread)
}

/// Closes a thread's descriptors, and keeps what they counted.
pub fn remove(open: &OpenEvents, tid: i32) -> Result<()> {
    let mut lifetime = open.lifetime.lock();
    open.counters.with(|counters| {
        check_not_inherited(counters)?;
        let Ok(position) = counters.find_thread(tid) else {
            let message = format!("thread {tid} is not a target");
            return Err(Error::new(PERFEV_REASON_TARGET, libc::ESRCH, message).on(-1, tid));
        };
        let mut thread = counters.threads.remove(position);
        counters.note_change_of_targets();
        if open.context.options.scope == Scope::Thread {
            lifetime.remove_thread(tid);
        }
        stop(open, counters, &thread);
        let kept = counters.keep_counts_of(&mut thread);
        release_rings(open, tid).and(kept)
    })
}

/// Makes sure that nothing more comes of descriptors that are about to be closed. A mapping, a forked child or a
/// caller's duplicate would keep their events going.
pub fn stop(open: &OpenEvents, counters: &Counters, thread: &ThreadGroups) {
    if thread.tid != -1 {
        open.controls.remove(thread.tid);
    }
    for leader in
        thread.groups.iter().rev().filter_map(|group| group.leader()).filter(|_| !open.context.is_adopted)
    {
        leader.ioctl(Ioctl::Disable).ok();
    }
    for descriptor in descriptors_of(&counters.plans, thread.tid, &thread.groups) {
        if open.context.options.signal != 0 {
            descriptor.fd.stop_signals();
        }
        open.controls.periods.forget_if_empty(descriptor.counter.id);
    }
}

fn release_rings(open: &OpenEvents, tid: i32) -> Result<()> {
    open.rings.as_ref().map_or(Ok(()), |rings| rings.remove_thread(tid))
}
