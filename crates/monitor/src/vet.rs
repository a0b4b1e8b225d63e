//! What the kernel would take and then get wrong, refused before the open.

use super::open::{Failure, Opener, Refusal, open_members};
use crate::plan::KernelGroup;
use perfev_core::abi::{
    PERFEV_CLOCK_DEFAULT, PERFEV_CLOCK_PERF, PERFEV_EVENT_AUX, PERFEV_EVENT_NOT_INHERITED,
    PERFEV_EVENT_SUBSTITUTED, PERFEV_FALLBACK, PERFEV_OVERWRITE, PERFEV_REASON_NO_PMU,
    PERFEV_REASON_UNSUPPORTED,
};
use perfev_core::error::{Errno, Error, Result, quote};
use perfev_core::uapi::flag;
use perfev_events::{Class, Event, Part};

impl Opener<'_> {
    pub fn check_group(&mut self, group: &[usize]) -> Result<()> {
        for &index in group {
            let event = &self.events[index];
            let refuse = |reason: u32, errno: Errno, problem: &str, hint: &'static str| {
                Err(Error::new(reason, errno, format!("{} {problem}", quote(&event.name)))
                    .with_hint(hint)
                    .event(index)
                    .at(&event.span))
            };
            if let Some(error) = &event.error {
                return Err(error.clone().event(index));
            }
            if event.class == Class::ArmNumber
                && event.parts.iter().any(|part| part.pmu.starts_with("cpu"))
                && !cfg!(any(target_arch = "arm", target_arch = "aarch64"))
            {
                return refuse(
                    PERFEV_REASON_NO_PMU,
                    libc::ENOENT,
                    "is an Arm event, and this machine has no Arm PMU",
                    "use a generic name, or rNNN for this CPU's own number",
                );
            }
            if self.setup.records
                && self.events[..index].iter().any(|earlier| sample_the_same_hits(earlier, event))
            {
                if event.has(PERFEV_EVENT_SUBSTITUTED) {
                    return refuse(
                        PERFEV_REASON_UNSUPPORTED,
                        libc::EALREADY,
                        "has no hardware here, and an earlier event already samples what stands in for it",
                        "",
                    );
                }
                return refuse(
                    PERFEV_REASON_UNSUPPORTED,
                    libc::EINVAL,
                    "samples the same software event as an earlier one, and some kernels then give both the same id",
                    "sample it once, or in two modes that do not overlap, as in faults:u,faults:k",
                );
            }
            if event.parts.iter().any(Part::is_spe)
                && ![PERFEV_CLOCK_DEFAULT, PERFEV_CLOCK_PERF].contains(&self.options.clock)
            {
                return refuse(
                    PERFEV_REASON_UNSUPPORTED,
                    libc::EINVAL,
                    "has times that convert only to the kernel's own clock",
                    "leave perfev_opts.clock 0",
                );
            }
            if event.has(PERFEV_EVENT_AUX) && self.options.has(PERFEV_OVERWRITE) {
                return refuse(
                    PERFEV_REASON_UNSUPPORTED,
                    libc::EOPNOTSUPP,
                    "has an AUX area, which PERFEV_OVERWRITE does not cover",
                    "use a queue with hold_ms",
                );
            }
            // The kernel reads the probe's path again at each fork, in the forking process, whose fork then fails.
            if event.parts.iter().any(Part::is_probe)
                && self.options.inherits()
                && !event.has(PERFEV_EVENT_NOT_INHERITED)
            {
                if !self.options.has(PERFEV_FALLBACK) {
                    let problem =
                        "cannot follow new threads: an inherited probe makes the target's fork fail";
                    return refuse(
                        PERFEV_REASON_UNSUPPORTED,
                        libc::EINVAL,
                        problem,
                        "give PERFEV_NO_INHERIT, or measure system-wide",
                    );
                }
                let note = "a probe cannot follow new threads and children, so its group does not";
                group
                    .iter()
                    .for_each(|&member| self.events[member].compromise(PERFEV_EVENT_NOT_INHERITED, note));
            }
        }
        Ok(())
    }

    /// Arm's driver leaves a disabled leader out when it checks that a group fits, but not one that waits
    /// for an exec. A weak group that is too large must fail, in order to be split.
    pub fn check_fit(&self, group: &KernelGroup) -> std::result::Result<(), Failure> {
        let mut trial = group.clone();
        trial.members[0].attr.set(flag::ENABLE_ON_EXEC, true);
        let site = self.site(
            self.threads.first().copied().unwrap_or(0),
            group.cpus.as_ref().map_or(-1, |cpus| cpus.as_slice()[0]),
        );
        let mut members = Vec::new();
        match open_members(self.descriptors, &trial, site, |fd| members.push(fd)) {
            Err((position @ 1.., errno @ libc::EINVAL)) => {
                Err(Failure::Kernel(Box::new(Refusal { errno, site, group: trial, position })))
            }
            _ => Ok(()),
        }
    }
}

fn sample_the_same_hits(one: &Event, other: &Event) -> bool {
    let ([first], [second]) = (&one.parts[..], &other.parts[..]) else { return false };
    let excluded = (first.attr.flags | second.attr.flags) & (flag::EXCLUDE_USER | flag::EXCLUDE_KERNEL);
    first.attr.shares_its_samples()
        && second.attr.shares_its_samples()
        && first.attr.config == second.attr.config
        && excluded != flag::EXCLUDE_USER | flag::EXCLUDE_KERNEL
        && one.error.is_none()
}
