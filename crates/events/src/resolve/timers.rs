//! `profile-N` and `tick-N`, as in DTrace's profile provider: the CPU clock at a fixed period.

use crate::event::{Class, Event};
use crate::part::Part;
use crate::spec::syntax::Word;
use perfev_core::abi::PERFEV_REASON_RATE;
use perfev_core::error::{Error, Result, quote};
use perfev_core::uapi::SW_CPU_CLOCK;

/// The timers that discovery lists. Any other rate works too.
pub const LISTED: [&str; 13] = [
    "profile-97",
    "profile-199",
    "profile-499",
    "profile-997",
    "profile-1999",
    "profile-4001",
    "profile-4999",
    "tick-1",
    "tick-10",
    "tick-100",
    "tick-500",
    "tick-1000",
    "tick-5000",
];

const SECOND_NS: u64 = 1_000_000_000;
const SHORTEST_PERIOD_NS: u64 = 200_000;
/// The kernel refuses a period with the top bit set.
const LONGEST_PERIOD_NS: u64 = i64::MAX as u64;

/// What is wrong with a timer's rate.
struct BadRate {
    /// It follows "the timer NAME".
    problem: &'static str,
    hint: &'static str,
}

const NO_NUMBER: BadRate = BadRate {
    problem: "has no number",
    hint: "write profile-997 for a rate in Hz, or tick-10ms for a period",
};
const OVERFLOW: BadRate =
    BadRate { problem: "has a number that overflows", hint: "the longest period is 292 years" };
const ZERO: BadRate = BadRate { problem: "has a rate or period of zero", hint: "give a number from 1 up" };
const UNKNOWN_SUFFIX: BadRate = BadRate {
    problem: "has an unknown suffix",
    hint: "give a whole number and hz, ns, nsec, us, usec, ms, msec, s, sec, m, min, h, hour, d or day",
};
const TOO_FAST: BadRate = BadRate {
    problem: "has a period under 200 us",
    hint: "timers go up to 5000 Hz; cpu-clock/freq=N/ goes higher",
};

/// The event for a timer; `None` if the name is not a timer's.
pub fn resolve(name: &Word<'_>) -> Result<Option<Event>> {
    let Some((provider, rate)) = name.text.split_once('-') else { return Ok(None) };
    let mut event = Event::of(Vec::new());
    if provider.eq_ignore_ascii_case("profile") {
        event.description = "Timer on every CPU in scope".into();
    } else if provider.eq_ignore_ascii_case("tick") {
        event.description = "Timer on one CPU".into();
        event.class = Class::Tick;
    } else {
        return Ok(None);
    }
    let period = period_ns(&rate.to_ascii_lowercase()).map_err(|bad| {
        let message = format!("the timer {} {}", quote(name.text), bad.problem);
        let rate_span = name.span.end - rate.len()..name.span.end;
        Error::new(PERFEV_REASON_RATE, libc::EINVAL, message).with_hint(bad.hint).at(&rate_span)
    })?;
    let mut part = Part::software(SW_CPU_CLOCK);
    part.attr.set_period(period);
    event.parts = vec![part];
    Ok(Some(event))
}

/// The period for a rate such as `997`, `997hz` or `10ms`.
fn period_ns(rate: &str) -> std::result::Result<u64, BadRate> {
    let digit_count = rate.bytes().take_while(u8::is_ascii_digit).count();
    let (digits, suffix) = rate.split_at(digit_count);
    if digits.is_empty() {
        return Err(NO_NUMBER);
    }
    let number: u64 = digits.parse().map_err(|_| OVERFLOW)?;
    if number == 0 {
        return Err(ZERO);
    }
    let period = if matches!(suffix, "" | "hz") {
        SECOND_NS / number
    } else {
        number.saturating_mul(unit_ns(suffix).ok_or(UNKNOWN_SUFFIX)?)
    };
    match period {
        ..SHORTEST_PERIOD_NS => Err(TOO_FAST),
        SHORTEST_PERIOD_NS..=LONGEST_PERIOD_NS => Ok(period),
        _ => Err(OVERFLOW),
    }
}

fn unit_ns(suffix: &str) -> Option<u64> {
    match suffix {
        "ns" | "nsec" => Some(1),
        "us" | "usec" => Some(1_000),
        "ms" | "msec" => Some(1_000_000),
        "s" | "sec" => Some(SECOND_NS),
        "m" | "min" => Some(60 * SECOND_NS),
        "h" | "hour" => Some(60 * 60 * SECOND_NS),
        "d" | "day" => Some(24 * 60 * 60 * SECOND_NS),
        _ => None,
    }
}
