//! Gives each event its period or frequency. Afterwards, an event samples if and only if its attrs have one.

use super::raw_attrs::is_kept;
use crate::options::{Flags, Options};
use perfev_core::abi::{
    PERFEV_EVENT_GROUP_SAMPLE, PERFEV_EVENT_RATE_LOWERED, PERFEV_REASON_RATE, PERFEV_SAMPLE_CPU,
    PERFEV_SAMPLE_IP, PERFEV_SAMPLE_PERIOD, PERFEV_SAMPLE_TID,
};
use perfev_core::error::{Error, Result, quote};
use perfev_core::uapi::{TYPE_BREAKPOINT, TYPE_TRACEPOINT, flag};
use perfev_events::host::PmuKind;
use perfev_events::{Class, Event, Part};

/// The kernel's timer fires no faster, but its samples would still claim the shorter period.
pub const SHORTEST_CLOCK_PERIOD_NS: u64 = 10_000;
/// `perf_ibs_init` rounds a period down to a multiple of this, and does not tell.
pub const IBS_PERIOD_STEP: u64 = 16;

/// Whether a frequency in the options means a sample for every hit, as it does in perf.
fn samples_every_hit(part: &Part) -> bool {
    matches!(part.attr.kind, TYPE_TRACEPOINT | TYPE_BREAKPOINT) || part.is_probe()
}

fn take_rate_from(options: &Options, part: &mut Part) {
    if options.period != 0 {
        part.attr.set_period(options.period);
    } else if options.freq != 0 && samples_every_hit(part) {
        part.attr.set_period(1);
    } else if options.freq != 0 && part.kind != PmuKind::Trace {
        part.attr.set_freq(options.freq);
    }
}

/// `index` is the event's place in its list.
pub fn set_rate(event: &mut Event, index: usize, options: &Options) -> Result<()> {
    // In a group with the modifier S, only the leader samples.
    let is_read_by_leader = event.has(PERFEV_EVENT_GROUP_SAMPLE) && event.leader != index;
    let is_raw = event.class == Class::RawAttr;
    let keeps_rate = is_kept(event, options);
    let has_default_rate = event.class == Class::Memory { default_rate: true };
    let mut was_lengthened = false;
    for part in &mut event.parts {
        if is_read_by_leader {
            part.attr.set_period(0);
        } else if !keeps_rate && (part.attr.rate == 0 || has_default_rate) {
            take_rate_from(options, part);
            if is_raw && part.attr.rate != 0 {
                part.attr.sample_type |= PERFEV_SAMPLE_IP | PERFEV_SAMPLE_TID | PERFEV_SAMPLE_CPU;
                part.attr.sample_type |= if part.attr.has(flag::FREQ) { PERFEV_SAMPLE_PERIOD } else { 0 };
            }
        }
        let refusal = |problem: &str| {
            Error::new(PERFEV_REASON_RATE, libc::EINVAL, format!("{} {problem}", quote(&event.name)))
        };
        let Some(period) = part.attr.fixed_period() else { continue };
        if period > i64::MAX as u64 {
            return Err(refusal("has a period above 2^63 - 1"));
        }
        if period < SHORTEST_CLOCK_PERIOD_NS && part.attr.is_clock() && !is_raw {
            if !options.has(Flags::FALLBACK) {
                let problem = format!(
                    "has a period of {period} ns, but the kernel's timer fires at most every 10000 ns"
                );
                return Err(refusal(&problem)
                    .with_hint("a clock's period is in nanoseconds: give 10000 or more, or a freq"));
            }
            part.attr.set_period(SHORTEST_CLOCK_PERIOD_NS);
            was_lengthened = true;
        }
    }
    if was_lengthened {
        let note = "its period was raised to 10000 ns, the shortest that the kernel's timer has";
        event.compromise(PERFEV_EVENT_RATE_LOWERED, note);
    }
    event.derive_flags();
    Ok(())
}
