//! From an event as it was resolved to the attrs that the kernel gets.

use super::rates::set_rate;
use super::raw_attrs::{check_kept, clock_of, is_kept};
use super::rings::whole_pages;
use crate::options::{Clock, Flags, Options};
use perfev_core::abi::{
    PERFEV_EVENT_GROUP_SAMPLE, PERFEV_EVENT_HARDWARE, PERFEV_EVENT_MAX_PRECISION, PERFEV_EVENT_NOT_INHERITED,
    PERFEV_REASON_RATE, PERFEV_SAMPLE_BRANCH_STACK, PERFEV_SAMPLE_CALLCHAIN, PERFEV_SAMPLE_CPU,
    PERFEV_SAMPLE_IDENTIFIER, PERFEV_SAMPLE_IP, PERFEV_SAMPLE_PERIOD, PERFEV_SAMPLE_PHYS_ADDR,
    PERFEV_SAMPLE_READ, PERFEV_SAMPLE_REGS_INTR, PERFEV_SAMPLE_REGS_USER, PERFEV_SAMPLE_STACK_USER,
    PERFEV_SAMPLE_TID, PERFEV_SAMPLE_TIME, PERFEV_SAMPLE_WEIGHT, PERFEV_SAMPLE_WEIGHT_STRUCT,
};
use perfev_core::error::{Error, Result};
use perfev_core::uapi::{
    Attr, BRANCH_ANY, DEFAULT_REGS, FORMAT_GROUP, FORMAT_ID, FORMAT_LOST, FORMAT_TIME_ENABLED,
    FORMAT_TIME_RUNNING, TYPE_TRACEPOINT, flag,
};
use perfev_events::host::PmuKind;
use perfev_events::{Class, Event, Part};

const DEFAULT_STACK_BYTES: u32 = 8192;
/// In a large ring, waking at half full would leave the consumer a long burst.
const LARGEST_WATERMARK_BYTES: u32 = 1 << 20;
/// SPE's `pa_enable`, which needs the right to see the kernel.
pub const SPE_PHYSICAL_ADDRESSES: u64 = 1 << 1;

/// The attr bits that ask for the side-band records which each flag names.
const SIDE_BAND_BITS: [(Flags, u64); 5] = [
    (Flags::TASKS.union(Flags::SYNTHESIZE), flag::COMM | flag::COMM_EXEC | flag::TASK),
    (Flags::MAPS.union(Flags::SYNTHESIZE), flag::MMAP | flag::MMAP2),
    (Flags::DATA_MAPS, flag::MMAP_DATA | flag::MMAP2),
    (Flags::SWITCHES, flag::CONTEXT_SWITCH),
    (Flags::KERNEL_SYMBOLS, flag::KSYMBOL),
];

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
    /// Whether any event follows new threads, by the options or by a kept attr.
    pub inherits: bool,
    /// The attr bits for the side-band records, which one descriptor for each ring and thread gets.
    pub side_band: u64,
    /// `None` is the kernel's own.
    pub clock: Option<i32>,
    pub missing: Missing,
}

/// Where a part stands in its kernel group.
#[derive(Clone, Copy)]
pub struct Position<'a> {
    pub leads: bool,
    /// All of the group's parts.
    pub group: &'a [&'a Part],
}

impl<'a> Setup<'a> {
    /// Gives each event its rate, and decides what the events share.
    pub fn new(options: &'a Options, events: &mut [Event]) -> Result<Self> {
        for (index, event) in events.iter_mut().enumerate() {
            set_rate(event, index, options).map_err(|error| error.event(index).at(&event.span))?;
        }
        check_something_samples(options, events)?;
        let parts = || events.iter().flat_map(|event| &event.parts);
        let mut asked = options.flags;
        if parts().any(Part::is_spe) && !options.has(Flags::RAW_TRACE) {
            // SPE packets may not name their thread, which context switches then tell.
            asked |= Flags::SWITCHES;
        }
        let wanted = SIDE_BAND_BITS.iter().filter(|(flags, _)| asked.intersects(*flags));
        let side_band = wanted.fold(0, |all, (_, bits)| all | bits);
        let gets_substitute =
            |event: &Event| options.may_substitute() && matches!(event.class, Class::Memory { .. });
        let wants_records =
            side_band != 0 || events.iter().any(gets_substitute) || parts().any(writes_records);
        let records = wants_records && !options.has(Flags::NO_RING);

        let kept = || events.iter().filter(|event| is_kept(event, options)).flat_map(|event| &event.parts);
        let clock = match kept().find(|part| writes_records(part)) {
            Some(first) if options.clock == Clock::Default => clock_of(&first.attr),
            _ => choose_clock(options, events),
        };
        for (index, event) in events.iter().enumerate().filter(|(_, event)| is_kept(event, options)) {
            for part in event.parts.iter().filter(|part| records && writes_records(part)) {
                check_kept(event, &part.attr, options, clock).map_err(|error| error.event(index))?;
            }
        }
        Ok(Self {
            options,
            records,
            inherits: options.inherits() || kept().any(|part| part.attr.has(flag::INHERIT)),
            side_band: if records { side_band } else { 0 },
            clock,
            missing: Missing::default(),
        })
    }

    /// Whether the part's descriptors write to a ring.
    pub fn uses_ring(&self, part: &Part) -> bool {
        self.records && writes_records(part)
    }

    /// The attr that the kernel gets for a part.
    pub fn final_attr(&self, event: &Event, part: &Part, position: Position<'_>) -> Attr {
        let mut attr = part.attr;
        let is_kept = is_kept(event, self.options);
        // Members stay enabled, and only the leader is ever switched: anything else loses counts.
        attr.set(flag::DISABLED, position.leads);
        let on_exec = position.leads && self.options.has(Flags::ON_EXEC);
        attr.set(flag::ENABLE_ON_EXEC, on_exec || is_kept && attr.has(flag::ENABLE_ON_EXEC));
        if !is_kept {
            attr.set(flag::INHERIT, self.options.inherits() && !event.has(PERFEV_EVENT_NOT_INHERITED));
            attr.set(flag::INHERIT_THREAD, attr.has(flag::INHERIT) && attr.has(flag::INHERIT_THREAD));
        }
        if self.records {
            // Even an event that only counts gets these, as perf reads no file whose events differ in them.
            attr.sample_type |= PERFEV_SAMPLE_IDENTIFIER | PERFEV_SAMPLE_TIME;
            attr.set(flag::SAMPLE_ID_ALL, true);
            // The kernel wants one clock for a whole group, counting members included.
            attr.set(flag::USE_CLOCKID, self.clock.is_some());
            attr.clockid = self.clock.unwrap_or(0);
        }
        if self.records && !is_kept {
            self.set_wakeup(&mut attr);
            self.set_sample_fields(&mut attr, event, part);
        }
        // The caller's samples carry counts in the caller's format.
        if event.class != Class::RawAttr || part.attr.sample_type & PERFEV_SAMPLE_READ == 0 {
            attr.read_format = self.read_format(&attr, position);
        }
        attr.fit_size();
        attr
    }

    fn read_format(&self, attr: &Attr, position: Position<'_>) -> u64 {
        let carries_counts = attr.sample_type & PERFEV_SAMPLE_READ != 0;
        // See `KernelGroup::tells_loss`.
        let would_hide_loss = attr.has(flag::INHERIT)
            && !carries_counts
            && position.group.iter().any(|part| self.uses_ring(part));
        let mut format = FORMAT_TIME_ENABLED | FORMAT_TIME_RUNNING;
        if position.leads && position.group.len() > 1 && !would_hide_loss {
            format |= FORMAT_GROUP;
        }
        if carries_counts {
            format |= FORMAT_ID;
        }
        if self.records && !self.missing.format_lost {
            format |= FORMAT_LOST;
        }
        format
    }

    fn set_wakeup(&self, attr: &mut Attr) {
        const NEVER_BY_COUNT: u32 = i32::MAX as u32;
        let options = self.options;
        attr.set(flag::WRITE_BACKWARD, options.has(Flags::OVERWRITE));
        // With a watermark, `intel_pmu_hw_config` has the CPU batch such samples, which then come seconds late and
        // out of order. A count of samples turns that off, and the ring still wakes its reader when half full.
        let would_be_batched = attr.precise() != 0 && attr.fixed_period().is_some();
        attr.set(flag::WATERMARK, !would_be_batched);
        attr.wakeup = if options.has(Flags::WAKE_EACH) {
            1
        } else if would_be_batched {
            NEVER_BY_COUNT
        } else if options.has(Flags::QUEUE_ON_DEMAND) {
            // If the consumer is slow to answer one wake-up, the next reaches the queue's thread in time.
            LARGEST_WATERMARK_BYTES.min(whole_pages(options.ring_bytes as usize) as u32 / 4)
        } else if options.ring_bytes > 2 * LARGEST_WATERMARK_BYTES {
            LARGEST_WATERMARK_BYTES
        } else {
            0 // half of whatever size the ring ends up with
        };
    }

    fn set_sample_fields(&self, attr: &mut Attr, event: &Event, part: &Part) {
        let is_raw = event.class == Class::RawAttr;
        if !is_raw {
            attr.sample_type |= PERFEV_SAMPLE_IP | PERFEV_SAMPLE_TID | PERFEV_SAMPLE_CPU;
        }
        if attr.rate == 0 {
            return;
        }
        add_requested_fields(attr, self.options, is_raw);
        // Newer kernels demand the right to see the kernel for any call chain without this.
        let chain_is_callers = is_raw && part.attr.sample_type & PERFEV_SAMPLE_CALLCHAIN != 0;
        if attr.sample_type & PERFEV_SAMPLE_CALLCHAIN != 0
            && attr.has(flag::EXCLUDE_KERNEL)
            && !chain_is_callers
        {
            attr.set(flag::EXCLUDE_CALLCHAIN_KERNEL, true);
        }
        if attr.sample_type & PERFEV_SAMPLE_CALLCHAIN != 0 && self.options.has(Flags::KERNEL_CHAINS) {
            attr.set(flag::EXCLUDE_CALLCHAIN_USER, true);
        }
        if is_raw {
            // The kernel takes counts in an inherited event's samples only beside the thread's id.
            if attr.has(flag::INHERIT) && attr.sample_type & PERFEV_SAMPLE_READ != 0 {
                attr.sample_type |= PERFEV_SAMPLE_TID;
            }
            return;
        }
        attr.sample_type &= !PERFEV_SAMPLE_PERIOD;
        if self.needs_period_field(attr, part) {
            attr.sample_type |= PERFEV_SAMPLE_PERIOD;
        }
        if event.has(PERFEV_EVENT_GROUP_SAMPLE) {
            attr.sample_type |= PERFEV_SAMPLE_READ;
        }
        if matches!(event.class, Class::Memory { .. }) {
            self.set_memory_fields(attr, part);
        }
    }

    /// A fixed period is left out of the samples where it can be, and the decoder fills it in.
    fn needs_period_field(&self, attr: &Attr, part: &Part) -> bool {
        // A tracepoint's hit can stand for more than one, which only this field tells.
        let is_asked_for = self.options.sample.bits() & PERFEV_SAMPLE_PERIOD != 0;
        let varies = attr.has(flag::FREQ) || (attr.kind == TYPE_TRACEPOINT || is_asked_for) && attr.rate == 1;
        // With this field, any other software event with a fixed period samples every hit instead.
        let is_harmless = attr.is_clock() || matches!(part.kind, PmuKind::Core | PmuKind::Other);
        // Signal profilers change periods often, and under the kernel's clock no change could be dated.
        let may_change = self.options.has(Flags::RING_PER_THREAD) || self.clock.is_none() && !self.inherits;
        varies || is_harmless && may_change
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

/// Whether a part has samples, side-band records or a trace to write.
pub fn writes_records(part: &Part) -> bool {
    part.attr.rate != 0 || part.attr.has(flag::SIDE_BAND) || part.kind == PmuKind::Trace
}

fn check_something_samples(options: &Options, events: &[Event]) -> Result<()> {
    let samples = |part: &Part| part.attr.rate != 0 || part.kind == PmuKind::Trace;
    // An event that failed to resolve gives a better error, or gets a substitute that samples.
    if events.iter().any(|event| event.error.is_some() || event.parts.iter().any(samples)) {
        return Ok(());
    }
    let message = if !options.sample.is_empty() {
        "perfev_opts.sample asks for fields, but no event samples"
    } else if options.signal != 0 {
        "perfev_opts.signal is sent at each overflow, but no event has a rate"
    } else {
        return Ok(());
    };
    Err(Error::new(PERFEV_REASON_RATE, libc::EINVAL, message)
        .with_hint("give a rate, as perfev_opts.freq or a period term"))
}

/// The `clockid_t` for the options; `None` is the kernel's own clock.
fn choose_clock(options: &Options, events: &[Event]) -> Option<i32> {
    // PEBS and traces bring their own timestamps, which convert only to the kernel's clock.
    let needs_perf_clock = |event: &Event| {
        event.has(PERFEV_EVENT_MAX_PRECISION) && event.has(PERFEV_EVENT_HARDWARE)
            || event.parts.iter().any(|part| part.attr.precise() != 0 || part.kind == PmuKind::Trace)
    };
    match options.clock {
        Clock::Default if events.iter().any(needs_perf_clock) => None,
        Clock::Perf => None,
        Clock::Default | Clock::Monotonic => Some(libc::CLOCK_MONOTONIC),
        Clock::MonotonicRaw => Some(libc::CLOCK_MONOTONIC_RAW),
        Clock::Realtime => Some(libc::CLOCK_REALTIME),
        Clock::Boottime => Some(libc::CLOCK_BOOTTIME),
        Clock::Tai => Some(libc::CLOCK_TAI),
    }
}

/// Adds the options' fields. Four of them have a setting: the attr's own wins, then the options', then a default.
fn add_requested_fields(attr: &mut Attr, options: &Options, is_raw: bool) {
    let mut fields = attr.sample_type | options.sample.bits();
    // In a caller's own attr, a setting of 0 means 0.
    let takes_default = if is_raw { options.sample.bits() } else { fields };
    let mut setting = |field: u64, own: u64, given: u64, default: u64| {
        if given != 0 {
            fields |= field;
        }
        let default = if takes_default & field != 0 { default } else { 0 };
        [own, given, default].into_iter().find(|&value| value != 0).unwrap_or(0)
    };
    attr.branch_sample_type =
        setting(PERFEV_SAMPLE_BRANCH_STACK, attr.branch_sample_type, options.branch, BRANCH_ANY);
    attr.regs_user = setting(PERFEV_SAMPLE_REGS_USER, attr.regs_user, options.regs_user, DEFAULT_REGS);
    attr.regs_intr = setting(PERFEV_SAMPLE_REGS_INTR, attr.regs_intr, options.regs_intr, DEFAULT_REGS);
    let stack_bytes = options.stack_bytes.next_multiple_of(8).into();
    attr.stack_user =
        setting(PERFEV_SAMPLE_STACK_USER, attr.stack_user.into(), stack_bytes, DEFAULT_STACK_BYTES.into())
            as u32;
    attr.sample_type = fields;
    if attr.max_stack == 0 {
        attr.max_stack = options.max_frames as u16;
    }
}
