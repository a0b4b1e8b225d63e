//! What may be changed to make an open succeed, and what the caller is then told.

use super::open::{Failure, Opener, Refusal, open_members};
use crate::abi::*;
use crate::error::{Errno, Error, Result, quote};
use crate::events::{Class, Event, Part, substitute_minor_faults};
use crate::host::PmuKind;
use crate::plan::{KernelGroup, set_rate};
use crate::sys::Site;
use crate::uapi::*;

const HIGHEST_PRECISION: u8 = 3;

pub enum Remedy {
    Retry,
    /// Open the group's events one by one.
    Split,
    LeaveOut(usize),
}

impl Refusal {
    pub fn attr(&self) -> Attr {
        self.group.members[self.position].attr
    }

    pub fn event(&self) -> usize {
        self.group.members[self.position].event
    }

    pub fn part(&self) -> usize {
        self.group.members[self.position].part
    }
}

impl Opener<'_> {
    /// Opens an attr alone and disabled, and closes it again.
    pub fn probe(&self, mut attr: Attr, site: Site) -> std::result::Result<(), Errno> {
        attr.set(flag::DISABLED, true);
        self.descriptors.open(&attr, site, None).map(drop)
    }

    /// Whether this kernel knows a feature: tried alone, so that nothing else can be what it refuses.
    pub fn kernel_lacks(&self, add: impl FnOnce(&mut Attr)) -> bool {
        let mut attr = Attr::dummy();
        add(&mut attr);
        matches!(self.probe(attr, Site::THIS_THREAD), Err(libc::EINVAL | libc::E2BIG))
    }

    /// The changes that need no refusal to prompt them.
    pub fn prepare_events(&mut self) {
        let user_reads = self.reads_in_user_space();
        for event in &mut self.events {
            // SPE's driver changes a period that it cannot have, and does not tell.
            for part in event.parts.iter_mut().filter(|part| part.is_spe() && !part.attr.has(flag::FREQ)) {
                let least = self
                    .host
                    .pmu(&part.pmu)
                    .ok()
                    .flatten()
                    .and_then(|pmu| pmu.cap("min_interval")?.parse().ok());
                part.attr.rate = (part.attr.rate.min(u32::MAX.into()) & !0xff).max(least.unwrap_or(256));
            }
            let wants_precision = event.has(PERFEV_EVENT_MAX_PRECISION);
            for part in event.parts.iter_mut().filter(|part| part.kind == PmuKind::Core) {
                if wants_precision {
                    part.attr.set_precise(HIGHEST_PRECISION);
                }
                // Arm grants access only to an event that asks, and not together with every other option.
                if user_reads && part.attr.config1 == 0 && part.attr.rate == 0 {
                    let field =
                        self.host.pmu(&part.pmu).ok().flatten().and_then(|pmu| pmu.field("rdpmc").ok()?);
                    part.attr.config1 = field.filter(|field| field.word == 1).map_or(0, |field| field.mask);
                }
            }
        }
    }

    /// Refuses what the kernel would take, and then get wrong.
    pub fn check_group(&mut self, group: &[usize]) -> Result<()> {
        for &index in group {
            let event = &self.events[index];
            let refuse = |reason: u32, errno: Errno, problem: &str, hint: &'static str| {
                Err(Error::new(reason, errno, format!("{} {problem}", quote(&event.name)))
                    .hint(hint)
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

    /// Changes the events so that another try makes sense, or returns the error for the caller.
    pub fn remedy(&mut self, group: &[usize], failure: Failure) -> Result<Remedy> {
        if let Failure::Kernel(refusal) = &failure
            && (self.suit_old_kernel(refusal) || self.fall_back(refusal)? || self.suit_pmu(refusal))
        {
            return Ok(Remedy::Retry);
        }
        let error = self.explain(failure);
        let Some(index) = usize::try_from(error.event).ok().filter(|index| group.contains(index)) else {
            return Err(error);
        };
        let event = &mut self.events[index];
        let lacks_hardware = matches!(error.reason, PERFEV_REASON_NO_PMU | PERFEV_REASON_ABSENT_EVENT);
        if self.options.has(PERFEV_FALLBACK)
            && lacks_hardware
            && matches!(event.class, Class::Memory { .. })
            && !event.has(PERFEV_EVENT_SUBSTITUTED)
        {
            substitute_minor_faults(event);
            if self.options.period != 0 {
                set_rate(event, index, self.options)?;
            }
            event.derive_flags();
            return Ok(Remedy::Retry);
        }
        if event.has(PERFEV_EVENT_WEAK_GROUP) && group.len() > 1 && error.reason == PERFEV_REASON_GROUP {
            group.iter().for_each(|&member| {
                self.events[member].compromise(PERFEV_EVENT_UNGROUPED, "its weak group did not open whole")
            });
            return Ok(Remedy::Split);
        }
        // A shortage is not this event's fault, and would take the later ones with it.
        let is_own_fault = ![PERFEV_REASON_NO_MEMORY, PERFEV_REASON_FD_LIMIT].contains(&error.reason)
            && error.errno != libc::ESRCH;
        if !self.options.has(PERFEV_PARTIAL) || !is_own_fault {
            return Err(error);
        }
        (event.flags, event.note, event.leader) =
            (event.flags & !PERFEV_EVENT_COMPROMISES, String::new(), index);
        event.compromise(PERFEV_EVENT_NOT_OPENED, &error.message);
        event.error = Some(error);
        Ok(Remedy::LeaveOut(index))
    }

    /// Drops what the library itself added, if this kernel lacks it.
    fn suit_old_kernel(&mut self, refusal: &Refusal) -> bool {
        let (attr, missing) = (refusal.attr(), self.setup.missing);
        let is_raw = self.events[refusal.event()].class == Class::RawAttr;
        let added_lost = attr.read_format & FORMAT_LOST != 0 && !missing.format_lost;
        let added_weights = attr.sample_type & !self.options.sample & PERFEV_SAMPLE_WEIGHT_STRUCT != 0
            && !is_raw
            && !missing.weight_struct;
        if refusal.errno == libc::EINVAL
            && added_lost
            && self.kernel_lacks(|dummy| dummy.read_format = FORMAT_LOST)
        {
            self.setup.missing.format_lost = true; // the stats' flags tell
            return true;
        }
        if refusal.errno == libc::EINVAL
            && added_weights
            && self.kernel_lacks(|dummy| dummy.sample_type = PERFEV_SAMPLE_WEIGHT_STRUCT)
        {
            self.setup.missing.weight_struct = true;
            self.events[refusal.event()]
                .compromise(PERFEV_EVENT_OLD_KERNEL, "this kernel gives one weight, not three");
            return true;
        }
        if attr.config == attr.plain_config() || !matches!(refusal.errno, libc::EINVAL | libc::ENOENT) {
            return false;
        }
        let tied_cycles =
            Attr { kind: TYPE_HARDWARE, config: attr.config ^ attr.plain_config(), ..Attr::dummy() };
        if !matches!(self.probe(tied_cycles, Site::THIS_THREAD), Err(libc::EINVAL | libc::ENOENT)) {
            return false;
        }
        // Opened on a CPU, a plain generic event goes to that CPU's PMU.
        let event = &mut self.events[refusal.event()];
        event
            .parts
            .iter_mut()
            .for_each(|part| (part.attr.config, part.needs_cpu) = (part.attr.plain_config(), true));
        event.compromise(
            PERFEV_EVENT_OLD_KERNEL,
            "this kernel cannot tie a generic event to a core type, so it opens CPU by CPU",
        );
        true
    }

    /// Changes that give up nothing that was asked for.
    fn suit_pmu(&mut self, refusal: &Refusal) -> bool {
        let (mut attr, event) = (refusal.attr(), &self.events[refusal.event()]);
        if !matches!(refusal.errno, libc::EINVAL | libc::EOPNOTSUPP)
            || event.parts[refusal.part()].kind != PmuKind::Core
        {
            return false;
        }
        // Without any precision, a memory event would have no addresses.
        let lowest = u8::from(matches!(event.class, Class::Memory { .. }));
        if event.has(PERFEV_EVENT_MAX_PRECISION) && attr.precise() > lowest {
            self.events[refusal.event()].parts[refusal.part()].attr.set_precise(attr.precise() - 1);
            return true;
        }
        // Apple's PMUs cannot count a guest, and refuse any event that does not say so.
        let says_nothing =
            !attr.has(flag::EXCLUDE_GUEST | flag::EXCLUDE_HOST) && event.class != Class::RawAttr;
        attr.set(flag::EXCLUDE_GUEST, true);
        let helps =
            says_nothing && refusal.errno == libc::EOPNOTSUPP && self.probe(attr, refusal.site).is_ok();
        self.events[refusal.event()].parts[refusal.part()].attr.flags |=
            if helps { flag::EXCLUDE_GUEST } else { 0 };
        helps
    }

    /// What `PERFEV_FALLBACK` allows.
    fn fall_back(&mut self, refusal: &Refusal) -> Result<bool> {
        if !self.options.has(PERFEV_FALLBACK) {
            return Ok(false);
        }
        let (attr, index) = (refusal.attr(), refusal.event());
        let is_cycles = attr.kind == TYPE_HARDWARE && attr.plain_config() == HW_CPU_CYCLES;
        if let Some(limit) = self.rate_limit_passed(refusal).filter(|&limit| limit != 0) {
            self.events[index].attrs().for_each(|attr| attr.set_freq(limit));
            self.events[index].compromise(
                PERFEV_EVENT_RATE_LOWERED,
                &format!("its rate was lowered to the kernel's limit of {limit} Hz"),
            );
        } else if refusal.errno == libc::EACCES && self.user_mode_helps(refusal) {
            self.events[index].attrs().for_each(exclude_kernel);
            let note = if attr.is_clock() {
                "it counts all the time, but samples in user mode only, for lack of the right to see the kernel"
            } else {
                "it counts in user mode only, for lack of the right to see the kernel"
            };
            if !attr.is_clock() || attr.rate != 0 {
                self.events[index].compromise(PERFEV_EVENT_USER_ONLY, note);
            }
        } else if is_cycles && matches!(refusal.errno, libc::ENOENT | libc::ENXIO | libc::ENODEV) {
            substitute_clock(&mut self.events[index], refusal.site.tid == -1);
            set_rate(&mut self.events[index], index, self.options)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// The kernel's limit, if the refused rate is above it. The kernel lowers it by itself.
    pub fn rate_limit_passed(&self, refusal: &Refusal) -> Option<u64> {
        let asks_a_freq = refusal.errno == libc::EINVAL && refusal.attr().has(flag::FREQ);
        asks_a_freq.then(|| self.host.max_freq())?.filter(|&limit| refusal.attr().rate > limit)
    }

    fn user_mode_helps(&self, refusal: &Refusal) -> bool {
        let mut attr = refusal.attr();
        let takes_modifiers = self.events[refusal.event()].parts[refusal.part()].pmu != "msr";
        let counts_both = !attr.has(flag::EXCLUDE_KERNEL | flag::EXCLUDE_USER);
        exclude_kernel(&mut attr);
        takes_modifiers && counts_both && self.probe(attr, refusal.site) != Err(libc::EACCES)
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

pub fn exclude_kernel(attr: &mut Attr) {
    attr.set(flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV, true);
    attr.set(flag::EXCLUDE_CALLCHAIN_KERNEL, attr.sample_type & PERFEV_SAMPLE_CALLCHAIN != 0);
}

fn substitute_clock(event: &mut Event, cpu_wide: bool) {
    let (config, name) = if cpu_wide { (SW_CPU_CLOCK, "cpu-clock") } else { (SW_TASK_CLOCK, "task-clock") };
    let mut attr = Attr { kind: TYPE_SOFTWARE, config, config1: 0, ..event.parts[0].attr };
    attr.set_precise(0);
    event.parts = vec![Part::new("software", PmuKind::Software, attr)];
    event.unit = "ns".to_owned();
    event.compromise(
        PERFEV_EVENT_SUBSTITUTED,
        &format!("there is no cycle counter here, so {name} stands in"),
    );
}
