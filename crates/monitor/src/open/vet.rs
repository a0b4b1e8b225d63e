//! What the kernel would take and then get wrong, refused before the open.

use super::group::{Failure, OpenError, open_group};
use super::opener::Opener;
use crate::options::{Clock, Flags};
use crate::plan::groups::{KernelGroup, split_group};
use crate::plan::raw_attrs::is_kept;
use perfev_core::abi::{
    PERFEV_EVENT_AUX, PERFEV_EVENT_NOT_INHERITED, PERFEV_EVENT_SUBSTITUTED, PERFEV_EVENT_WEAK_GROUP,
    PERFEV_REASON_NO_PMU, PERFEV_REASON_UNSUPPORTED,
};
use perfev_core::error::{Errno, Error, Result, quote};
use perfev_core::uapi::flag;
use perfev_events::{Class, Event, Part};
use perfev_sys::PidCpu;

fn refusal(event: &Event, reason: u32, errno: Errno, problem: &str, hint: &'static str) -> Error {
    Error::new(reason, errno, format!("{} {problem}", quote(&event.name))).with_hint(hint).at(&event.span)
}

/// `group` has the indices of its events.
pub fn check_group(opener: &mut Opener<'_>, group: &[usize]) -> std::result::Result<(), Failure> {
    for &index in group {
        check_event(opener, index).map_err(|error| error.event(index))?;
        check_probe(opener, index, group)?;
    }
    Ok(())
}

fn check_event(opener: &Opener<'_>, index: usize) -> Result<()> {
    let event = &opener.events[index];
    let unsupported =
        |errno, problem, hint| Err(refusal(event, PERFEV_REASON_UNSUPPORTED, errno, problem, hint));
    if let Some(error) = &event.error {
        return Err(error.clone());
    }
    if event.class == Class::ArmNumber && !opener.trials.host.has_arm_cores() {
        let problem = "is an Arm event, and this machine has no Arm PMU";
        let hint = "use a generic name, or rNNN for this CPU's own number";
        return Err(refusal(event, PERFEV_REASON_NO_PMU, libc::ENOENT, problem, hint));
    }
    let shares_samples =
        opener.setup.records && event.parts.iter().any(|part| part.attr.shares_its_samples());
    if shares_samples && opener.events[..index].iter().any(|earlier| sample_the_same_hits(earlier, event)) {
        if event.has(PERFEV_EVENT_SUBSTITUTED) {
            let problem = "has no hardware here, and an earlier event already samples what stands in for it";
            return unsupported(libc::EALREADY, problem, "");
        }
        return unsupported(
            libc::EINVAL,
            "samples the same software event as an earlier one, and some kernels then give both the same id",
            "sample it once, or in two modes that do not overlap, as in faults:u,faults:k",
        );
    }
    if event.parts.iter().any(Part::is_spe) && !matches!(opener.options.clock, Clock::Default | Clock::Perf) {
        let problem = "has times that convert only to the kernel's own clock";
        return unsupported(libc::EINVAL, problem, "leave perfev_opts.clock 0");
    }
    if event.has(PERFEV_EVENT_AUX) && opener.options.has(Flags::OVERWRITE) {
        let problem = "has an AUX area, which PERFEV_OVERWRITE does not cover";
        return unsupported(libc::EOPNOTSUPP, problem, "use a queue with hold_ms");
    }
    if event.has(PERFEV_EVENT_AUX) && opener.options.has(Flags::RING_PER_THREAD) {
        let problem = "has an AUX area, which PERFEV_RING_PER_THREAD does not cover";
        return unsupported(libc::EOPNOTSUPP, problem, "leave that flag out, for a ring on each CPU");
    }
    Ok(())
}

/// The kernel reads a probe's path again at each fork, in the forking process, whose fork then fails. So a probe
/// that `probes::define_inherited` could not turn into a tracepoint cannot be inherited.
fn check_probe(opener: &mut Opener<'_>, index: usize, group: &[usize]) -> std::result::Result<(), Failure> {
    let event = &opener.events[index];
    if !super::probes::is_inherited_probe(event, opener.options) || event.has(PERFEV_EVENT_NOT_INHERITED) {
        return Ok(());
    }
    if opener.options.has(Flags::FALLBACK) && !is_kept(event, opener.options) {
        let note =
            "a probe follows new threads and children only through tracefs, so its group does not here";
        for &member in group {
            opener.events[member].compromise(PERFEV_EVENT_NOT_INHERITED, note);
        }
        return Ok(());
    }
    // A missing file or right is the better explanation, and may be why tracefs refused too.
    let mut trial = split_group(&opener.events, &[index], &opener.setup, &opener.cpus)?.remove(0);
    trial.members[0].attr.set(flag::INHERIT | flag::INHERIT_THREAD, false);
    open_group(opener.trials.descriptors, &trial, 0, PidCpu::THIS_THREAD)?;
    let problem =
        "cannot follow new threads: an inherited probe needs tracefs, which this process cannot write to";
    let hint = "measure system-wide; or leave out PERFEV_INHERIT, and for a process give PERFEV_NO_INHERIT";
    Err(refusal(event, PERFEV_REASON_UNSUPPORTED, libc::EINVAL, problem, hint).event(index).into())
}

/// A weak group that is too large must fail, in order to be split. But Arm's driver leaves a disabled leader out
/// when it checks that a group fits, unless that waits for an exec. So a copy that does is tried first.
pub fn check_fit(opener: &Opener<'_>, leader: usize, plan: &KernelGroup) -> std::result::Result<(), Failure> {
    if !opener.events[leader].has(PERFEV_EVENT_WEAK_GROUP) || !plan.needs_counter {
        return Ok(());
    }
    let Some(&cpu) = plan.cpus_to_open().first() else { return Ok(()) };
    let mut trial = plan.clone();
    trial.members[0].attr.set(flag::ENABLE_ON_EXEC, true);
    let target = opener.target(opener.threads.first().copied().unwrap_or(0), cpu);
    match open_group(opener.trials.descriptors, &trial, 0, target) {
        Err(Failure::Kernel(refusal))
            if matches!(*refusal, OpenError { position: 1.., errno: libc::EINVAL, .. }) =>
        {
            Err(Failure::Kernel(refusal))
        }
        _ => Ok(()),
    }
}

fn sample_the_same_hits(one: &Event, other: &Event) -> bool {
    const BOTH_MODES: u64 = flag::EXCLUDE_USER | flag::EXCLUDE_KERNEL;
    let ([first], [second]) = (&one.parts[..], &other.parts[..]) else { return false };
    first.attr.shares_its_samples()
        && second.attr.shares_its_samples()
        && first.attr.config == second.attr.config
        && (first.attr.flags | second.attr.flags) & BOTH_MODES != BOTH_MODES
        && one.error.is_none()
}
