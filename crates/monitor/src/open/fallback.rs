//! What may be changed to make an open succeed, and what the caller is then told.

use super::group::{Failure, OpenError};
use super::opener::Opener;
use crate::options::Flags;
use crate::plan::attrs::SPE_PHYSICAL_ADDRESSES;
use crate::plan::rates::{IBS_PERIOD_STEP, set_rate};
use crate::plan::raw_attrs::is_kept;
use perfev_core::abi::{
    PERFEV_EVENT_ATTR_CHANGED, PERFEV_EVENT_COMPROMISES, PERFEV_EVENT_MAX_PRECISION, PERFEV_EVENT_NOT_OPENED,
    PERFEV_EVENT_OLD_KERNEL, PERFEV_EVENT_RATE_LOWERED, PERFEV_EVENT_SOME_CORES, PERFEV_EVENT_SOME_CPUS,
    PERFEV_EVENT_SUBSTITUTED, PERFEV_EVENT_UNGROUPED, PERFEV_EVENT_USER_ONLY, PERFEV_EVENT_WEAK_GROUP,
    PERFEV_REASON_ABSENT_EVENT, PERFEV_REASON_FD_LIMIT, PERFEV_REASON_GROUP, PERFEV_REASON_NO_MEMORY,
    PERFEV_REASON_NO_PMU, PERFEV_REASON_PERMISSION, PERFEV_REASON_TARGET, PERFEV_SAMPLE_CALLCHAIN,
    PERFEV_SAMPLE_PHYS_ADDR, PERFEV_SAMPLE_WEIGHT_STRUCT,
};
use perfev_core::error::{Error, Result};
use perfev_core::uapi::{
    Attr, FORMAT_LOST, HW_CPU_CYCLES, SW_CPU_CLOCK, SW_TASK_CLOCK, TYPE_HARDWARE, TYPE_HW_CACHE, TYPE_RAW,
    TYPE_SOFTWARE, flag,
};
use perfev_events::host::{CpuSet, Host, PmuKind};
use perfev_events::{Class, Event, Part, substitute_minor_faults};
use perfev_sys::PidCpu;

const HIGHEST_PRECISION: u8 = 3;
/// SPE's `pct_enable`, which like `pa_enable` needs the right to see the kernel.
const SPE_PHYSICAL_TIME: u64 = 1 << 2;

/// What to do about a group that did not open.
pub enum Fallback {
    /// Its events have been changed, so that another try makes sense.
    Retry,
    /// Open its events one by one.
    Split,
    /// Go on without the event with this index.
    LeaveOut(usize),
}

/// The changes that no refusal would prompt, because the kernel takes the event and then does something else.
pub fn prepare_events(opener: &mut Opener<'_>) {
    let reads_in_user_space = opener.reads_in_user_space();
    let host = opener.trials.host;
    let pmu_of = |part: &Part| host.pmu(&part.pmu).ok().flatten();
    // Whether the kernel can tie a generic event to a core type, once that has been tried.
    let mut can_tie = None;
    for event in &mut opener.events {
        let wants_precision = event.has(PERFEV_EVENT_MAX_PRECISION);
        let mut has_other_period = false;
        for part in &mut event.parts {
            if part.kind == PmuKind::Core && wants_precision {
                part.attr.set_precise(HIGHEST_PRECISION);
            }
            if !part.attr.has(flag::FREQ) {
                let period = part.attr.rate;
                part.attr.rate = real_period(part, host);
                has_other_period |= period != 0 && part.attr.rate != period;
            }
            // Arm grants access only to an event that asks, and not together with every other option.
            if part.kind == PmuKind::Core
                && reads_in_user_space
                && part.attr.config1 == 0
                && part.attr.rate == 0
            {
                let field = pmu_of(part).and_then(|pmu| pmu.field("rdpmc").ok()?);
                part.attr.config1 = field.filter(|field| field.word == 1).map_or(0, |field| field.mask);
            }
        }
        if has_other_period && event.class == Class::RawAttr {
            event
                .compromise(PERFEV_EVENT_ATTR_CHANGED, "its period was rounded to one that its PMU can have");
        }
        if matches!(event.class, Class::Memory { .. })
            && event.parts.iter().any(Part::is_ibs)
            && host.kernel_version() < (6, 1)
        {
            let note = "before Linux 6.1, IBS does not say what an operation was, so there may be no samples: \
                        use ibs_op// for all operations";
            event.compromise(PERFEV_EVENT_OLD_KERNEL, note);
        }
        // Before Linux 5.13, `armpmu_map_cache_event` ignores the PMU's type in `config`, and so would count every
        // part on one cluster.
        let is_tied_cache =
            |part: &&Part| part.attr.kind == TYPE_HW_CACHE && is_tied(&part.attr) && has_cpus(part);
        if let Some(part) = event.parts.iter().find(is_tied_cache)
            && !*can_tie.get_or_insert_with(|| kernel_ties(opener.trials, &part.attr))
        {
            untie(event);
        }
    }
}

/// The fixed period that the PMU would use without telling.
fn real_period(part: &Part, host: &Host) -> u64 {
    /// AMD's `forward_event_to_ibs` takes these numbers, and generic cycles, when they are precise.
    const CYCLES_AND_MICRO_OPS: [u64; 2] = [0x76, 0xc1];
    let attr = &part.attr;
    if part.is_spe() {
        let least = host.pmu(&part.pmu).ok().flatten().and_then(|pmu| pmu.least_period()).unwrap_or(256);
        return (attr.rate.min(u32::MAX.into()) & !0xff).max(least);
    }
    let ibs_can_count_it = match attr.kind {
        TYPE_HARDWARE => attr.config == HW_CPU_CYCLES,
        kind => kind == TYPE_RAW && CYCLES_AND_MICRO_OPS.contains(&attr.config),
    };
    let is_forwarded =
        || attr.precise() != 0 && ibs_can_count_it && matches!(host.pmu("ibs_op"), Ok(Some(_)));
    if attr.rate != 0 && (part.is_ibs() || is_forwarded()) {
        return (attr.rate - attr.rate % IBS_PERIOD_STEP).max(IBS_PERIOD_STEP);
    }
    attr.rate
}

fn has_cpus(part: &Part) -> bool {
    !part.cpus.as_ref().is_some_and(CpuSet::is_empty)
}

/// Whether a generic event names its PMU in `config`.
fn is_tied(attr: &Attr) -> bool {
    attr.config != attr.plain_config()
}

/// Every PMU has `cycles`, and no driver takes that with bits in `config` that the kernel has not understood.
fn kernel_ties(trials: super::trials::Trials<'_>, tied: &Attr) -> bool {
    let cycles = Attr { kind: TYPE_HARDWARE, config: tied.config ^ tied.plain_config(), ..Attr::dummy() };
    !matches!(trials.open(cycles, PidCpu::THIS_THREAD), Err(libc::EINVAL | libc::ENOENT))
}

/// Opened on a CPU, a plain generic event goes to that CPU's PMU.
fn untie(event: &mut Event) {
    for part in &mut event.parts {
        part.attr.config = part.attr.plain_config();
        part.needs_cpu = true;
    }
    let note = "this kernel cannot tie a generic event to a core type, so it opens CPU by CPU";
    event.compromise(PERFEV_EVENT_OLD_KERNEL, note);
}

/// Changes the events so that another try makes sense, or returns the error for the caller.
pub fn choose(opener: &mut Opener<'_>, group: &[usize], failure: Failure) -> Result<Fallback> {
    if let Failure::Kernel(refusal) = &failure
        && (suit_old_kernel(opener, refusal)
            || lower_rate(opener, refusal)
            || suit_pmu(opener, refusal)
            || leave_out_core_types(opener, refusal)
            || settle_for_less(opener, refusal)?)
    {
        return Ok(Fallback::Retry);
    }
    let error = opener.explain(failure);
    let Some(index) = usize::try_from(error.event).ok().filter(|index| group.contains(index)) else {
        return Err(error);
    };
    if substitute_for_memory_event(opener, index, &error)? {
        return Ok(Fallback::Retry);
    }
    let event = &mut opener.events[index];
    if event.has(PERFEV_EVENT_WEAK_GROUP) && group.len() > 1 && error.reason == PERFEV_REASON_GROUP {
        for &member in group {
            opener.events[member].compromise(PERFEV_EVENT_UNGROUPED, "its weak group did not open whole");
        }
        return Ok(Fallback::Split);
    }
    // A shortage is not this event's fault, and would take the later ones with it.
    let is_own_fault = !matches!(error.reason, PERFEV_REASON_NO_MEMORY | PERFEV_REASON_FD_LIMIT)
        && error.errno != libc::ESRCH;
    let is_sampled_already = event.has(PERFEV_EVENT_SUBSTITUTED) && error.errno == libc::EALREADY;
    if !(opener.options.has(Flags::PARTIAL) && is_own_fault || is_sampled_already) {
        return Err(error);
    }
    event.flags &= !PERFEV_EVENT_COMPROMISES;
    event.note.clear();
    event.leader = index;
    event.compromise(PERFEV_EVENT_NOT_OPENED, &error.message);
    event.error = Some(error);
    Ok(Fallback::LeaveOut(index))
}

/// Drops what the library itself added, if this kernel lacks it.
fn suit_old_kernel(opener: &mut Opener<'_>, refusal: &OpenError) -> bool {
    let attr = &refusal.member.attr;
    let trials = opener.trials;
    let missing = &mut opener.setup.missing;
    let event = &mut opener.events[refusal.member.event];
    let added_lost = attr.read_format & FORMAT_LOST != 0 && !missing.format_lost;
    if refusal.errno == libc::EINVAL
        && added_lost
        && trials.kernel_lacks(|dummy| dummy.read_format = FORMAT_LOST)
    {
        missing.format_lost = true; // the stats' flags tell
        return true;
    }
    let added_weights = attr.sample_type & !opener.options.sample.bits() & PERFEV_SAMPLE_WEIGHT_STRUCT != 0
        && event.class != Class::RawAttr
        && !missing.weight_struct;
    if refusal.errno == libc::EINVAL
        && added_weights
        && trials.kernel_lacks(|dummy| dummy.sample_type = PERFEV_SAMPLE_WEIGHT_STRUCT)
    {
        missing.weight_struct = true;
        event.compromise(PERFEV_EVENT_OLD_KERNEL, "this kernel gives one weight, not three");
        return true;
    }
    let must_untie =
        is_tied(attr) && matches!(refusal.errno, libc::EINVAL | libc::ENOENT) && !kernel_ties(trials, attr);
    if must_untie {
        untie(event);
    }
    must_untie
}

/// Changes that give up nothing that was asked for.
fn suit_pmu(opener: &mut Opener<'_>, refusal: &OpenError) -> bool {
    let mut attr = refusal.member.attr;
    let event = &mut opener.events[refusal.member.event];
    // Without any precision, a memory event would have no addresses.
    let lowest_precision = u8::from(matches!(event.class, Class::Memory { .. }));
    let may_lower_precision = event.has(PERFEV_EVENT_MAX_PRECISION) && attr.precise() > lowest_precision;
    let is_raw = event.class == Class::RawAttr;
    let part = &mut event.parts[refusal.member.part];
    if part.kind != PmuKind::Core {
        return false;
    }
    // AMD's `forward_event_to_ibs` answers ENOENT for a precise event that IBS cannot stand in for.
    if may_lower_precision && matches!(refusal.errno, libc::EINVAL | libc::EOPNOTSUPP | libc::ENOENT) {
        part.attr.set_precise(attr.precise() - 1);
        return true;
    }
    // Apple's PMUs cannot count a guest, and refuse any event that does not say so.
    if refusal.errno != libc::EOPNOTSUPP || is_raw || attr.has(flag::EXCLUDE_GUEST | flag::EXCLUDE_HOST) {
        return false;
    }
    attr.set(flag::EXCLUDE_GUEST, true);
    let helps = opener.trials.open(attr, refusal.target).is_ok();
    part.attr.set(flag::EXCLUDE_GUEST, helps);
    helps
}

/// Core types differ in their events. One that some lack is counted on the others, and never scaled up for the rest.
fn leave_out_core_types(opener: &mut Opener<'_>, refusal: &OpenError) -> bool {
    let event = &opener.events[refusal.member.event];
    let refused = &event.parts[refusal.member.part];
    if refused.kind != PmuKind::Core || !matches!(refusal.errno, libc::ENOENT | libc::EINVAL) {
        return false;
    }
    // Only the event itself is tried, so that no sampling option can be what a core type lacks.
    let opens = |part: &Part, cpu: i32| {
        let modes = refusal.member.attr.flags & flag::EXCLUDE_MODES;
        let attr =
            Attr { flags: modes, config1: part.attr.config1, ..Attr::new(part.attr.kind, part.attr.config) };
        opener.trials.open(attr, PidCpu { cpu, ..refusal.target }).is_ok()
    };
    if opens(refused, refusal.target.cpu) {
        return false;
    }
    let online_cpus = |part: &Part| opener.cpus.online().within(part.cpus.as_ref());
    let left = if refused.needs_cpu {
        online_cpus(refused).filtered(|cpu| opens(refused, cpu))
    } else {
        CpuSet::default()
    };
    let mut others = event.parts.iter().filter(|part| !std::ptr::eq(*part, refused) && !part.auxiliary);
    let opens_somewhere =
        |part: &Part| online_cpus(part).as_slice().first().is_some_and(|&cpu| opens(part, cpu));
    let lacking = online_cpus(refused).filtered(|cpu| !left.contains(cpu));
    if lacking.is_empty() || left.is_empty() && !others.any(opens_somewhere) {
        return false;
    }
    let event = &mut opener.events[refusal.member.event];
    event.parts[refusal.member.part].cpus = Some(left);
    event.flags |= PERFEV_EVENT_SOME_CPUS;
    event.compromise(
        PERFEV_EVENT_SOME_CORES,
        &format!("CPU {lacking} does not have it, so it is not counted there"),
    );
    true
}

/// Under `PERFEV_FALLBACK`, takes the kernel's highest frequency.
fn lower_rate(opener: &mut Opener<'_>, refusal: &OpenError) -> bool {
    if refusal.errno != libc::EINVAL || !opener.options.has(Flags::FALLBACK) {
        return false;
    }
    let Some(limit @ 1..) = opener.trials.rate_limit_passed(&refusal.member.attr) else { return false };
    let event = &mut opener.events[refusal.member.event];
    if is_kept(event, opener.options) {
        return false;
    }
    for attr in event.attrs() {
        attr.set_freq(limit);
    }
    event.compromise(
        PERFEV_EVENT_RATE_LOWERED,
        &format!("its rate was lowered to the kernel's limit of {limit} Hz"),
    );
    true
}

/// Under `PERFEV_FALLBACK`, takes user mode, or a clock for cycles.
fn settle_for_less(opener: &mut Opener<'_>, refusal: &OpenError) -> Result<bool> {
    if !opener.options.has(Flags::FALLBACK) {
        return Ok(false);
    }
    let attr = refusal.member.attr;
    let index = refusal.member.event;
    if refusal.errno == libc::EACCES && user_mode_helps(opener, refusal) {
        for part in &mut opener.events[index].parts {
            restrict_to_user_mode(&mut part.attr, part.pmu.starts_with("arm_spe"));
        }
        note_user_only(&mut opener.events[index]);
        return Ok(true);
    }
    let is_cycles = attr.kind == TYPE_HARDWARE && attr.plain_config() == HW_CPU_CYCLES;
    if !is_cycles
        || !opener.options.may_substitute()
        || !matches!(refusal.errno, libc::ENOENT | libc::ENXIO | libc::ENODEV)
    {
        return Ok(false);
    }
    substitute_clock(&mut opener.events[index], refusal.target.tid == -1);
    set_rate(&mut opener.events[index], index, opener.options)?;
    Ok(true)
}

fn user_mode_helps(opener: &Opener<'_>, refusal: &OpenError) -> bool {
    let part = &opener.events[refusal.member.event].parts[refusal.member.part];
    // These PMUs have `PERF_PMU_CAP_NO_EXCLUDE`.
    let takes_modifiers = part.pmu != "msr" && !part.is_ibs();
    let mut restricted = refusal.member.attr;
    restrict_to_user_mode(&mut restricted, part.is_spe());
    takes_modifiers
        && !restricted.has(flag::EXCLUDE_USER)
        && restricted != refusal.member.attr
        && opener.trials.open(restricted, refusal.target) != Err(libc::EACCES)
}

fn restrict_to_user_mode(attr: &mut Attr, is_spe: bool) {
    attr.set(flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV, true);
    attr.set(flag::EXCLUDE_CALLCHAIN_KERNEL, attr.sample_type & PERFEV_SAMPLE_CALLCHAIN != 0);
    if is_spe && attr.sample_type & PERFEV_SAMPLE_PHYS_ADDR == 0 {
        attr.config &= !(SPE_PHYSICAL_ADDRESSES | SPE_PHYSICAL_TIME);
    }
}

const COUNTS_USER_ONLY: &str = "it counts in user mode only, for lack of the right to see the kernel";

/// A clock counts all the time, whatever is excluded, so only its samples change.
fn note_user_only(event: &mut Event) {
    let attr = event.parts[0].attr;
    if !attr.is_clock() {
        event.compromise(PERFEV_EVENT_USER_ONLY, COUNTS_USER_ONLY);
    } else if attr.rate != 0 {
        let note =
            "it counts all the time, but samples in user mode only, for lack of the right to see the kernel";
        event.compromise(PERFEV_EVENT_USER_ONLY, note);
    }
}

fn substitute_clock(event: &mut Event, is_cpu_wide: bool) {
    let (config, name) =
        if is_cpu_wide { (SW_CPU_CLOCK, "cpu-clock") } else { (SW_TASK_CLOCK, "task-clock") };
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

/// Takes minor faults for a memory event whose hardware is absent, or is IBS, which an ordinary user cannot have,
/// nor a thread on an old kernel.
fn substitute_for_memory_event(opener: &mut Opener<'_>, index: usize, error: &Error) -> Result<bool> {
    let event = &mut opener.events[index];
    let is_out_of_reach = matches!(error.reason, PERFEV_REASON_NO_PMU | PERFEV_REASON_ABSENT_EVENT)
        || matches!(error.reason, PERFEV_REASON_PERMISSION | PERFEV_REASON_TARGET)
            && error.errno != libc::ESRCH
            && event.parts.iter().any(Part::is_ibs);
    let may_substitute = opener.options.may_substitute() && !event.has(PERFEV_EVENT_SUBSTITUTED);
    if !is_out_of_reach || !may_substitute || !matches!(event.class, Class::Memory { .. }) {
        return Ok(false);
    }
    substitute_minor_faults(event);
    if opener.options.period != 0 {
        set_rate(event, index, opener.options)?;
    }
    event.derive_flags();
    Ok(true)
}
