//! From an event as it was resolved to the attrs that the kernel gets.

use super::Options;
use perfev_core::abi::{
    PERFEV_CLOCK_DEFAULT, PERFEV_CLOCK_MONOTONIC, PERFEV_CLOCK_PERF, PERFEV_DATA_MAPS,
    PERFEV_EVENT_GROUP_SAMPLE, PERFEV_EVENT_HARDWARE, PERFEV_EVENT_MAX_PRECISION, PERFEV_EVENT_NOT_INHERITED,
    PERFEV_EVENT_RATE_LOWERED, PERFEV_FALLBACK, PERFEV_MAPS, PERFEV_NO_RING, PERFEV_ON_EXEC,
    PERFEV_OVERWRITE, PERFEV_REASON_RATE, PERFEV_SAMPLE_BRANCH_STACK, PERFEV_SAMPLE_CALLCHAIN,
    PERFEV_SAMPLE_CPU, PERFEV_SAMPLE_IDENTIFIER, PERFEV_SAMPLE_IP, PERFEV_SAMPLE_PERIOD,
    PERFEV_SAMPLE_PHYS_ADDR, PERFEV_SAMPLE_READ, PERFEV_SAMPLE_REGS_INTR, PERFEV_SAMPLE_REGS_USER,
    PERFEV_SAMPLE_STACK_USER, PERFEV_SAMPLE_TID, PERFEV_SAMPLE_TIME, PERFEV_SAMPLE_WEIGHT,
    PERFEV_SAMPLE_WEIGHT_STRUCT, PERFEV_SWITCHES, PERFEV_SYNTHESIZE, PERFEV_TASKS, PERFEV_WAKE_EACH,
};
use perfev_core::error::{Error, Result, quote};
use perfev_core::uapi::{
    Attr, BRANCH_ANY, DEFAULT_REGS, FORMAT_GROUP, FORMAT_ID, FORMAT_LOST, FORMAT_TIME_ENABLED,
    FORMAT_TIME_RUNNING, TYPE_BREAKPOINT, TYPE_TRACEPOINT, flag,
};
use perfev_events::host::PmuKind;
use perfev_events::{Class, Event, Part};

const DEFAULT_STACK_BYTES: u32 = 8192;
/// The kernel's timer fires no faster, but its samples would still claim the shorter period.
const SHORTEST_CLOCK_PERIOD_NS: u64 = 10_000;
/// In a large ring, waking at half full would leave the consumer a long burst.
const LARGEST_WATERMARK_BYTES: u32 = 1 << 20;
const SIDE_BAND_OPTIONS: u64 =
    PERFEV_TASKS | PERFEV_MAPS | PERFEV_DATA_MAPS | PERFEV_SWITCHES | PERFEV_SYNTHESIZE;
/// `pa_enable`, which needs the right to see the kernel.
const SPE_PHYSICAL_ADDRESSES: u64 = 1 << 1;

/// Features that the library adds by itself, and that this kernel turned out to lack.
#[derive(Clone, Copy, Debug, Default)]
pub struct Missing {
    pub format_lost: bool,
    pub weight_struct: bool,
}

/// What all the attrs of one monitor have in common.
pub struct Setup<'a> {
    pub options: &'a Options,
    /// Whether the monitor has rings.
    pub records: bool,
    /// `None` is the kernel's own.
    clock: Option<i32>,
    pub missing: Missing,
    /// SPE packets may not name their thread, which context switches then tell.
    needs_switches: bool,
}

fn is_hit_by_hit(part: &Part) -> bool {
    matches!(part.attr.kind, TYPE_TRACEPOINT | TYPE_BREAKPOINT) || part.is_probe()
}

impl<'a> Setup<'a> {
    /// Gives each event its rate, after which an event samples if and only if its attrs have one.
    pub fn new(options: &'a Options, events: &mut [Event]) -> Result<Self> {
        for (index, event) in events.iter_mut().enumerate() {
            set_rate(event, index, options).map_err(|error| error.event(index).at(&event.span))?;
        }
        let parts = || events.iter().flat_map(|event| &event.parts);
        let may_sample = parts().any(|part| part.attr.rate != 0 || part.kind == PmuKind::Trace)
            || events.iter().any(|event| event.error.is_some());
        if options.sample != 0 && !may_sample {
            return Err(Error::new(
                PERFEV_REASON_RATE,
                libc::EINVAL,
                "perfev_opts.sample asks for fields, but no event samples",
            )
            .with_hint("give a rate, as perfev_opts.freq or a period term"));
        }
        let gets_stand_in =
            |event: &Event| options.has(PERFEV_FALLBACK) && matches!(event.class, Class::Memory { .. });
        let wants_records =
            options.has(SIDE_BAND_OPTIONS) || events.iter().any(gets_stand_in) || parts().any(writes_records);
        let is_precise = events
            .iter()
            .any(|event| event.has(PERFEV_EVENT_MAX_PRECISION) && event.has(PERFEV_EVENT_HARDWARE));
        let needs_perf_clock =
            is_precise || parts().any(|part| part.attr.precise() != 0 || part.kind == PmuKind::Trace);
        let clocks = [
            libc::CLOCK_MONOTONIC,
            libc::CLOCK_MONOTONIC_RAW,
            libc::CLOCK_REALTIME,
            libc::CLOCK_BOOTTIME,
            libc::CLOCK_TAI,
        ];
        let clock = match options.clock {
            PERFEV_CLOCK_DEFAULT => (!needs_perf_clock).then_some(libc::CLOCK_MONOTONIC),
            PERFEV_CLOCK_PERF => None,
            other => clocks.get((other - PERFEV_CLOCK_MONOTONIC) as usize).copied(),
        };
        let records = wants_records && !options.has(PERFEV_NO_RING);
        Ok(Self {
            options,
            records,
            clock,
            missing: Missing::default(),
            needs_switches: parts().any(Part::is_spe),
        })
    }

    /// The attr bits that ask for the records named in the options.
    pub fn side_band(&self) -> u64 {
        let bits = [
            (PERFEV_TASKS | PERFEV_SYNTHESIZE, flag::COMM | flag::COMM_EXEC | flag::TASK),
            (PERFEV_MAPS | PERFEV_SYNTHESIZE, flag::MMAP | flag::MMAP2),
            (PERFEV_DATA_MAPS, flag::MMAP_DATA | flag::MMAP2),
            (PERFEV_SWITCHES, flag::CONTEXT_SWITCH),
        ];
        let asked = self.options.flags | if self.needs_switches { PERFEV_SWITCHES } else { 0 };
        bits.iter().filter(|bit| self.records && asked & bit.0 != 0).fold(0, |all, bit| all | bit.1)
    }

    pub fn uses_ring(&self, part: &Part) -> bool {
        self.records && writes_records(part)
    }

    /// The attr for a part, which leads its kernel group or not. `group` has all of that group's parts.
    pub fn final_attr(&self, event: &Event, part: &Part, leads: bool, group: &[&Part]) -> Attr {
        let (mut attr, options) = (part.attr, self.options);
        // Members stay enabled, and only the leader is ever switched: anything else loses counts.
        attr.set(flag::DISABLED, leads);
        attr.set(flag::ENABLE_ON_EXEC, leads && options.has(PERFEV_ON_EXEC));
        attr.set(flag::INHERIT, options.inherits() && !event.has(PERFEV_EVENT_NOT_INHERITED));
        let is_raw = event.class == Class::RawAttr;
        let keeps_read_format = is_raw && attr.sample_type & PERFEV_SAMPLE_READ != 0;
        if !is_raw
            && !leads
            && part.kind != PmuKind::Software
            && event.parts.iter().any(|other| other.auxiliary)
        {
            attr.set(flag::PINNED | flag::EXCLUSIVE, false); // the auxiliary leader has them
        }
        if self.records {
            self.set_layout(&mut attr, event, part);
        }
        if !keeps_read_format {
            // See `KernelGroup::tells_loss`.
            let would_hide_loss = attr.has(flag::INHERIT)
                && attr.sample_type & PERFEV_SAMPLE_READ == 0
                && group.iter().any(|part| self.uses_ring(part));
            let bits = [
                (FORMAT_TIME_ENABLED | FORMAT_TIME_RUNNING, true),
                (FORMAT_GROUP, leads && group.len() > 1 && !would_hide_loss),
                (FORMAT_ID, attr.sample_type & PERFEV_SAMPLE_READ != 0),
                (FORMAT_LOST, self.records && !self.missing.format_lost),
            ];
            attr.read_format = bits.iter().filter(|bit| bit.1).fold(0, |all, bit| all | bit.0);
        }
        attr.fit_size();
        attr
    }

    /// Even an event that only counts gets the common fields, as perf reads no file whose events differ.
    fn set_layout(&self, attr: &mut Attr, event: &Event, part: &Part) {
        let options = self.options;
        attr.sample_type |= PERFEV_SAMPLE_IDENTIFIER | PERFEV_SAMPLE_TIME;
        attr.set(flag::SAMPLE_ID_ALL, true);
        attr.set(flag::USE_CLOCKID, self.clock.is_some());
        attr.clockid = self.clock.unwrap_or(0);
        attr.set(flag::WATERMARK, true);
        attr.set(flag::WRITE_BACKWARD, options.has(PERFEV_OVERWRITE));
        // The kernel takes 0 for half of whatever size the ring ends up with.
        attr.wakeup =
            if options.ring_bytes > 2 * LARGEST_WATERMARK_BYTES { LARGEST_WATERMARK_BYTES } else { 0 };
        if options.has(PERFEV_WAKE_EACH) {
            attr.wakeup = 1;
        }
        let is_raw = event.class == Class::RawAttr;
        if !is_raw {
            attr.sample_type |= PERFEV_SAMPLE_IP | PERFEV_SAMPLE_TID | PERFEV_SAMPLE_CPU;
        }
        if attr.rate == 0 {
            return;
        }
        add_requested_fields(attr, options);
        if is_raw {
            return;
        }
        // With this field, a software event with a fixed period samples every hit instead. A tracepoint's
        // hit can stand for more than one, which only this field tells.
        let varies = attr.has(flag::FREQ) || attr.kind == TYPE_TRACEPOINT && attr.rate == 1;
        attr.sample_type =
            attr.sample_type & !PERFEV_SAMPLE_PERIOD | if varies { PERFEV_SAMPLE_PERIOD } else { 0 };
        if event.has(PERFEV_EVENT_GROUP_SAMPLE) {
            attr.sample_type |= PERFEV_SAMPLE_READ;
        }
        // Newer kernels demand the right to see the kernel for any call chain without this.
        if attr.sample_type & PERFEV_SAMPLE_CALLCHAIN != 0 && attr.has(flag::EXCLUDE_KERNEL) {
            attr.set(flag::EXCLUDE_CALLCHAIN_KERNEL, true);
        }
        if matches!(event.class, Class::Memory { .. }) {
            self.set_memory_fields(attr, part);
        }
    }

    fn set_memory_fields(&self, attr: &mut Attr, part: &Part) {
        let has_more_weights = part.kind == PmuKind::Core
            && !self.missing.weight_struct
            && attr.sample_type & PERFEV_SAMPLE_WEIGHT != 0;
        if has_more_weights || attr.sample_type & PERFEV_SAMPLE_WEIGHT_STRUCT != 0 {
            attr.sample_type = attr.sample_type & !PERFEV_SAMPLE_WEIGHT | PERFEV_SAMPLE_WEIGHT_STRUCT;
        }
        if part.kind == PmuKind::Trace && attr.sample_type & PERFEV_SAMPLE_PHYS_ADDR == 0 {
            attr.config &= !SPE_PHYSICAL_ADDRESSES;
        }
    }
}

fn writes_records(part: &Part) -> bool {
    part.attr.rate != 0 || part.attr.has(flag::SIDE_BAND) || part.kind == PmuKind::Trace
}

fn add_requested_fields(attr: &mut Attr, options: &Options) {
    let mut field = |bit: u64, given: u64, present: u64, default: u64| {
        attr.sample_type |= options.sample | if given != 0 { bit } else { 0 };
        let wanted = given != 0 || options.sample & bit != 0;
        [present, given, if wanted { default } else { 0 }].into_iter().find(|&value| value != 0).unwrap_or(0)
    };
    attr.branch_sample_type =
        field(PERFEV_SAMPLE_BRANCH_STACK, options.branch, attr.branch_sample_type, BRANCH_ANY);
    attr.regs_user = field(PERFEV_SAMPLE_REGS_USER, options.regs_user, attr.regs_user, DEFAULT_REGS);
    attr.regs_intr = field(PERFEV_SAMPLE_REGS_INTR, options.regs_intr, attr.regs_intr, DEFAULT_REGS);
    let stack_bytes = options.stack_bytes.next_multiple_of(8).into();
    attr.stack_user =
        field(PERFEV_SAMPLE_STACK_USER, stack_bytes, attr.stack_user.into(), DEFAULT_STACK_BYTES.into())
            as u32;
    if attr.max_stack == 0 {
        attr.max_stack = options.max_frames as u16;
    }
}

pub fn set_rate(event: &mut Event, index: usize, options: &Options) -> Result<()> {
    let only_rides_along = event.has(PERFEV_EVENT_GROUP_SAMPLE) && event.leader != index;
    let (is_raw, overridable) =
        (event.class == Class::RawAttr, event.class == Class::Memory { default_rate: true });
    let mut lengthened = false;
    for part in &mut event.parts {
        let takes_options = part.attr.rate == 0 || overridable;
        if only_rides_along {
            part.attr.set_period(0);
        } else if takes_options && options.period != 0 {
            part.attr.set_period(options.period);
        } else if takes_options && options.freq != 0 && is_hit_by_hit(part) {
            part.attr.set_period(1);
        } else if takes_options && options.freq != 0 && part.kind != PmuKind::Trace {
            part.attr.set_freq(options.freq);
        }
        if is_raw && takes_options && part.attr.rate != 0 {
            part.attr.sample_type |= PERFEV_SAMPLE_IP | PERFEV_SAMPLE_TID | PERFEV_SAMPLE_CPU;
            part.attr.sample_type |= if part.attr.has(flag::FREQ) { PERFEV_SAMPLE_PERIOD } else { 0 };
        }
        let rate_error = |problem: String| {
            Error::new(PERFEV_REASON_RATE, libc::EINVAL, format!("{} {problem}", quote(&event.name)))
        };
        match part.attr.fixed_period() {
            Some(period) if period > i64::MAX as u64 => {
                return Err(rate_error("has a period above 2^63 - 1".to_owned()));
            }
            Some(period) if period < SHORTEST_CLOCK_PERIOD_NS && part.attr.is_clock() && !is_raw => {
                if !options.has(PERFEV_FALLBACK) {
                    return Err(rate_error(format!(
                        "has a period of {period} ns, but the kernel's timer fires at most every 10000 ns"
                    ))
                    .with_hint("a clock's period is in nanoseconds: give 10000 or more, or a freq"));
                }
                part.attr.set_period(SHORTEST_CLOCK_PERIOD_NS);
                lengthened = true;
            }
            _ => {}
        }
    }
    if lengthened {
        event.compromise(
            PERFEV_EVENT_RATE_LOWERED,
            "its period was raised to 10000 ns, the shortest that the kernel's timer has",
        );
    }
    event.derive_flags();
    Ok(())
}
