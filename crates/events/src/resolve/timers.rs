//! `profile-N` and `tick-N`, as in DTrace's profile provider: the CPU clock at a fixed period.

use super::{Class, Error, Event, PERFEV_REASON_RATE, Part, Result, SW_CPU_CLOCK};
use crate::spec::Word;
use perfev_core::error::quote;

pub const LISTED: &str = "profile-97 profile-199 profile-499 profile-997 profile-1999 profile-4001 profile-4999 \
    tick-1 tick-10 tick-100 tick-500 tick-1000 tick-5000";

const SECOND: u64 = 1_000_000_000;
const SHORTEST_PERIOD_NS: u64 = 200_000;
/// The kernel keeps the top bit for itself.
const LONGEST_PERIOD_NS: u64 = i64::MAX as u64;
const UNITS: [(&str, &str, u64); 7] = [
    ("ns", "nsec", 1),
    ("us", "usec", 1_000),
    ("ms", "msec", 1_000_000),
    ("s", "sec", SECOND),
    ("m", "min", 60 * SECOND),
    ("h", "hour", 3600 * SECOND),
    ("d", "day", 86400 * SECOND),
];

/// `None` if the name is no timer's.
pub fn timer(name: &Word<'_>) -> Result<Option<Event>> {
    let text = name.text.to_ascii_lowercase();
    let (class, description, rate) = match text.split_once('-') {
        Some(("profile", rate)) => (Class::Plain, "Timer on every CPU in scope", rate),
        Some(("tick", rate)) => (Class::Tick, "Timer on one CPU", rate),
        _ => return Ok(None),
    };
    let period = period_ns(rate).map_err(|(problem, hint)| {
        let message = format!("the timer {} {problem}", quote(name.text));
        Error::new(PERFEV_REASON_RATE, libc::EINVAL, message)
            .with_hint(hint)
            .at(&(name.span.end - rate.len()..name.span.end))
    })?;
    let mut part = Part::software(SW_CPU_CLOCK);
    part.attr.set_period(period);
    Ok(Some(Event { class, description, ..Event::of(vec![part]) }))
}

/// The error is a problem and a hint.
fn period_ns(rate: &str) -> std::result::Result<u64, (&'static str, &'static str)> {
    const OVERFLOW: (&str, &str) = ("has a number that overflows", "the longest period is 292 years");
    let (digits, suffix) = rate.split_at(rate.find(|c: char| !c.is_ascii_digit()).unwrap_or(rate.len()));
    if digits.is_empty() {
        return Err(("has no number", "write profile-997 for a rate in Hz, or tick-10ms for a period"));
    }
    let number: u64 = digits.parse().map_err(|_| OVERFLOW)?;
    let period = match UNITS.iter().find(|unit| unit.0 == suffix || unit.1 == suffix) {
        _ if number == 0 => return Err(("has a rate or period of zero", "give a number from 1 up")),
        Some(unit) => {
            number.checked_mul(unit.2).filter(|&period| period <= LONGEST_PERIOD_NS).ok_or(OVERFLOW)?
        }
        None if matches!(suffix, "" | "hz") => SECOND / number,
        None => {
            let hint =
                "give a whole number and hz, ns, nsec, us, usec, ms, msec, s, sec, m, min, h, hour, d or day";
            return Err(("has an unknown suffix", hint));
        }
    };
    if period < SHORTEST_PERIOD_NS {
        return Err(("has a period under 200 us", "timers go up to 5000 Hz; cpu-clock/freq=N/ goes higher"));
    }
    Ok(period)
}
