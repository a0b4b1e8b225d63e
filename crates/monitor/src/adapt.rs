//! What may be changed to make an open succeed, and what the caller is then told.

use super::open::{Failure, Opener, Refusal};
use crate::plan::set_rate;
use perfev_core::abi::{
    PERFEV_EVENT_COMPROMISES, PERFEV_EVENT_MAX_PRECISION, PERFEV_EVENT_NOT_OPENED, PERFEV_EVENT_OLD_KERNEL,
    PERFEV_EVENT_RATE_LOWERED, PERFEV_EVENT_SUBSTITUTED, PERFEV_EVENT_UNGROUPED, PERFEV_EVENT_USER_ONLY,
    PERFEV_EVENT_WEAK_GROUP, PERFEV_FALLBACK, PERFEV_PARTIAL, PERFEV_REASON_ABSENT_EVENT,
    PERFEV_REASON_FD_LIMIT, PERFEV_REASON_GROUP, PERFEV_REASON_NO_MEMORY, PERFEV_REASON_NO_PMU,
    PERFEV_SAMPLE_CALLCHAIN, PERFEV_SAMPLE_WEIGHT_STRUCT,
};
use perfev_core::error::{Errno, Result};
use perfev_core::uapi::{
    Attr, FORMAT_LOST, HW_CPU_CYCLES, SW_CPU_CLOCK, SW_TASK_CLOCK, TYPE_HARDWARE, TYPE_SOFTWARE, flag,
};
use perfev_events::host::PmuKind;
use perfev_events::{Class, Event, Part, substitute_minor_faults};
use perfev_sys::PidCpu;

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
    pub fn probe(&self, mut attr: Attr, site: PidCpu) -> std::result::Result<(), Errno> {
        attr.set(flag::DISABLED, true);
        self.descriptors.open(&attr, site, None).map(drop)
    }

    /// Whether this kernel knows a feature: tried alone, so that nothing else can be what it refuses.
    pub fn kernel_lacks(&self, add: impl FnOnce(&mut Attr)) -> bool {
        let mut attr = Attr::dummy();
        add(&mut attr);
        matches!(self.probe(attr, PidCpu::THIS_THREAD), Err(libc::EINVAL | libc::E2BIG))
    }

    /// The changes that need no refusal to prompt them.
    pub fn prepare_events(&mut self) {
        let user_reads = self.reads_in_user_space();
        for event in &mut self.events {
            // SPE's driver changes a period that it cannot have, and does not tell.
            for part in event.parts.iter_mut().filter(|part| part.is_spe() && !part.attr.has(flag::FREQ)) {
                let least = self.host.pmu(&part.pmu).ok().flatten().and_then(|pmu| pmu.least_period());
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
        let is_covered = event.has(PERFEV_EVENT_SUBSTITUTED) && error.errno == libc::EALREADY;
        if !(self.options.has(PERFEV_PARTIAL) && is_own_fault || is_covered) {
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
        if !matches!(self.probe(tied_cycles, PidCpu::THIS_THREAD), Err(libc::EINVAL | libc::ENOENT)) {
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
            note_user_only(&mut self.events[index]);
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

pub fn exclude_kernel(attr: &mut Attr) {
    attr.set(flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV, true);
    attr.set(flag::EXCLUDE_CALLCHAIN_KERNEL, attr.sample_type & PERFEV_SAMPLE_CALLCHAIN != 0);
}

const COUNTS_USER_ONLY: &str = "it counts in user mode only, for lack of the right to see the kernel";

/// A clock counts all the time, whatever is excluded.
fn note_user_only(event: &mut Event) {
    match event.parts[0].attr {
        attr if !attr.is_clock() => event.compromise(PERFEV_EVENT_USER_ONLY, COUNTS_USER_ONLY),
        attr if attr.rate == 0 => {}
        _ => event.compromise(
            PERFEV_EVENT_USER_ONLY,
            "it counts all the time, but samples in user mode only, for lack of the right to see the kernel",
        ),
    }
}

fn substitute_clock(event: &mut Event, cpu_wide: bool) {
    let (config, name) = if cpu_wide { (SW_CPU_CLOCK, "cpu-clock") } else { (SW_TASK_CLOCK, "task-clock") };
    let mut attr = Attr { kind: TYPE_SOFTWARE, config, config1: 0, ..event.parts[0].attr };
    attr.set_precise(0);
    event.parts = vec![Part::new("software", PmuKind::Software, attr)];
    event.unit = "ns".to_owned();
    if event.has(PERFEV_EVENT_USER_ONLY) {
        event.flags &= !PERFEV_EVENT_USER_ONLY;
        event.note = event.note.replace(COUNTS_USER_ONLY, "").trim_matches([';', ' ']).to_owned();
        note_user_only(event);
    }
    event.compromise(
        PERFEV_EVENT_SUBSTITUTED,
        &format!("there is no cycle counter here, so {name} stands in"),
    );
}
