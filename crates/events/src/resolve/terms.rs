//! Applying one term to an attr: a term that any event takes, or a field of a PMU's format.

use crate::event::Event;
use crate::host::cpus::CpuSet;
use crate::host::field::Field;
use crate::part::Part;
use crate::spec::parser::{NUMBER_HINT, parse_number};
use crate::spec::suggest::did_you_mean;
use crate::spec::syntax::Term;
use perfev_core::abi::{PERFEV_REASON_RATE, PERFEV_REASON_TERM};
use perfev_core::error::{Error, Result, quote};
use perfev_core::uapi::{Attr, KNOWN_SAMPLE_FIELDS};

/// The terms that any event takes.
pub const COMMON: [&str; 7] = ["config", "config1", "config2", "config3", "period", "freq", "name"];
/// Any event takes these too, unless its PMU has a field of that name.
pub const YIELDING: [&str; 2] = ["sample", "cpu"];
/// perf takes these too, but they steer its tool, and say nothing about the event.
const TOOL_TERMS: [&str; 12] = [
    "call-graph",
    "stack-size",
    "max-stack",
    "time",
    "branch_type",
    "inherit",
    "no-inherit",
    "overwrite",
    "no-overwrite",
    "percore",
    "metric-id",
    "nr",
];

/// A `PERFEV_REASON_TERM` error that points at the term.
pub fn bad_term(term: &Term<'_>, message: String) -> Error {
    Error::new(PERFEV_REASON_TERM, libc::EINVAL, message).at(&term.span())
}

/// The error for a term that is neither common nor among `fields`. `owner` is the subject of the message.
pub fn unknown_term(term: &Term<'_>, owner: &str, fields: &[String]) -> Error {
    let hint = if TOOL_TERMS.contains(&term.key.text) {
        "that is an option of the perf tool; here it belongs in perfev_opts".to_owned()
    } else {
        let known: Vec<&str> = fields.iter().map(String::as_str).chain(COMMON).chain(YIELDING).collect();
        did_you_mean(term.key.text, &known, &format!("its terms are {}", known.join(", ")))
    };
    bad_term(term, format!("{owner} has no term {}", quote(term.key.text))).with_hint(hint)
}

/// The term's value, which must be a number.
pub fn number_of(term: &Term<'_>) -> Result<u64> {
    let key = || quote(term.key.text);
    let Some(value) = &term.value else {
        return Err(bad_term(term, format!("the term {} needs a value", key())));
    };
    parse_number(value.text).ok_or_else(|| {
        bad_term(term, format!("the term {} needs a number, not {}", key(), quote(value.text)))
            .with_hint(NUMBER_HINT)
    })
}

/// The value of `period` or `freq`, which must not be 0.
fn rate_of(term: &Term<'_>) -> Result<u64> {
    let rate = number_of(term)?;
    if rate == 0 {
        let message = format!("a {} of 0 never samples", term.key.text);
        return Err(Error::new(PERFEV_REASON_RATE, libc::EINVAL, message)
            .with_hint("an event only counts if neither it nor perfev_opts has a rate")
            .at(&term.span()));
    }
    Ok(rate)
}

/// The value of `sample`: `PERFEV_SAMPLE_*` bits.
fn fields_of(term: &Term<'_>) -> Result<u64> {
    let fields = number_of(term)?;
    if fields & !KNOWN_SAMPLE_FIELDS != 0 {
        return Err(bad_term(term, format!("{fields:#x} has bits that are no PERFEV_SAMPLE_* fields")));
    }
    Ok(fields)
}

/// The value of `cpu`.
fn cpus_of(term: &Term<'_>) -> Result<CpuSet> {
    let cpus =
        term.value.as_ref().and_then(|value| CpuSet::parse(value.text)).filter(|cpus| !cpus.is_empty());
    cpus.ok_or_else(|| {
        bad_term(term, "the term 'cpu' needs a CPU or a range of them".to_owned())
            .with_hint("write cpu=2, cpu=0-3 or cpu='0-3,8'")
    })
}

/// Applies one of [`COMMON`] or [`YIELDING`], and fails for any other term.
pub fn set_common(part: &mut Part, term: &Term<'_>) -> Result<()> {
    let attr = &mut part.attr;
    match term.key.text {
        "config" => {
            // A generic event keeps its PMU's type, which is in the upper half.
            let pmu_bits = attr.config ^ attr.plain_config();
            attr.config = pmu_bits | number_of(term)?;
        }
        "config1" => attr.config1 = number_of(term)?,
        "config2" => attr.config2 = number_of(term)?,
        "config3" => attr.config3 = number_of(term)?,
        "period" => attr.set_period(rate_of(term)?),
        "freq" => attr.set_freq(rate_of(term)?),
        "sample" => attr.sample_type |= fields_of(term)?,
        "cpu" => {
            part.cpus = Some(cpus_of(term)?.within(part.cpus.as_ref()));
            part.needs_cpu = true;
        }
        "name" if term.value.is_none() => {
            return Err(bad_term(term, "the term 'name' needs a value".to_owned()));
        }
        // `finish` uses it.
        "name" => {}
        _ => return Err(unknown_term(term, "this event", &[])),
    }
    Ok(())
}

/// Applies the terms to each part of an event that has no fields.
pub fn apply_common(event: &mut Event, terms: &[Term<'_>]) -> Result<()> {
    for part in &mut event.parts {
        for term in terms {
            set_common(part, term)?;
        }
    }
    Ok(())
}

/// Replaces the field's bits with the term's value. A field of one bit needs no value.
pub fn set_field(attr: &mut Attr, field: &Field, term: &Term<'_>) -> Result<()> {
    let width = field.width();
    let value = if term.value.is_none() && width == 1 { 1 } else { number_of(term)? };
    let Some(bits) = field.spread(value) else {
        let key = quote(term.key.text);
        let largest = u64::MAX >> (u64::BITS - width);
        return Err(bad_term(
            term,
            format!("{value:#x} does not fit the field {key}, which is {width} bits wide"),
        )
        .with_hint(format!("its largest value is {largest:#x}")));
    };
    let word = attr.config_word(field.word);
    *word = (*word & !field.mask) | bits;
    Ok(())
}
