//! The terms between slashes: those that any event takes, and a PMU's fields and aliases.

use super::names::{self, Generic};
use super::resolver::unknown;
use super::{
    Attr, Error, Event, PERFEV_EVENT_PER_PACKAGE, PERFEV_EVENT_SNAPSHOT, PERFEV_REASON_RATE,
    PERFEV_REASON_TERM, Part, Pmu, PmuKind, Resolver, Result, TYPE_SOFTWARE, pmus,
};
use crate::host::{Alias, Field};
use crate::spec::{Term, did_you_mean, parse_number, parse_terms};
use perfev_core::error::quote;

const COMMON: [&str; 7] = ["config", "config1", "config2", "config3", "period", "freq", "name"];
/// perf takes these too, but they steer its tool, and say nothing about the event.
const TOOL_TERMS: &str = "call-graph stack-size max-stack time branch_type inherit no-inherit overwrite no-overwrite percore metric-id nr";

fn bad_term(term: &Term<'_>, message: String) -> Error {
    Error::new(PERFEV_REASON_TERM, libc::EINVAL, message).at(&term.span())
}

pub fn number_of(term: &Term<'_>) -> Result<u64> {
    let key = || quote(term.key.text);
    let value =
        term.value.as_ref().ok_or_else(|| bad_term(term, format!("the term {} needs a value", key())))?;
    parse_number(value.text).ok_or_else(|| {
        bad_term(term, format!("the term {} needs a number, not {}", key(), quote(value.text)))
            .with_hint("numbers are decimal, or hexadecimal after 0x, and fit 64 bits")
    })
}

fn unknown_term(term: &Term<'_>, whose: &str, fields: &[String]) -> Error {
    let known: Vec<&str> = fields.iter().map(String::as_str).chain(COMMON).collect();
    let hint = match TOOL_TERMS.split(' ').any(|tool_term| tool_term == term.key.text) {
        true => "that is an option of the perf tool; here it belongs in perfev_opts".to_owned(),
        false => did_you_mean(term.key.text, &known, &format!("its terms are {}", known.join(", "))),
    };
    bad_term(term, format!("{whose} has no term {}", quote(term.key.text))).with_hint(hint)
}

fn set_common(attr: &mut Attr, term: &Term<'_>) -> Result<()> {
    let rate = || match number_of(term)? {
        0 => Err(Error::new(
            PERFEV_REASON_RATE,
            libc::EINVAL,
            format!("a {} of 0 never samples", term.key.text),
        )
        .with_hint("an event only counts if neither it nor perfev_opts has a rate")
        .at(&term.span())),
        rate => Ok(rate),
    };
    match term.key.text {
        "name" if term.value.is_none() => {
            return Err(bad_term(term, "the term 'name' needs a value".to_owned()));
        }
        "name" => {}
        "period" => attr.set_period(rate()?),
        "freq" => attr.set_freq(rate()?),
        config => match COMMON.iter().position(|&known| known == config) {
            // A generic event keeps the PMU that it is tied to.
            Some(0) => attr.config = attr.config ^ attr.plain_config() | number_of(term)?,
            Some(word) => *attr.config_word(word as u8) = number_of(term)?,
            None => return Err(unknown_term(term, "this event", &[])),
        },
    }
    Ok(())
}

/// For an event that has no fields.
pub fn apply_common(event: &mut Event, terms: &[Term<'_>]) -> Result<()> {
    event.attrs().try_for_each(|attr| terms.iter().try_for_each(|term| set_common(attr, term)))
}

/// Replaces what the field's bits held.
fn set_field(attr: &mut Attr, field: &Field, term: &Term<'_>) -> Result<()> {
    let value = if term.value.is_none() && field.width() == 1 { 1 } else { number_of(term)? };
    let bits = field.spread(value).ok_or_else(|| {
        let (key, width) = (quote(term.key.text), field.width());
        bad_term(term, format!("{value:#x} does not fit the field {key}, which is {width} bits wide"))
            .with_hint(format!("its largest value is {:#x}", u64::MAX >> (64 - width)))
    })?;
    let word = attr.config_word(field.word);
    *word = *word & !field.mask | bits;
    Ok(())
}

/// Applies an alias's terms, and returns the fields that it leaves to the user.
fn apply_alias(event: &mut Event, pmu: &Pmu, alias: &Alias) -> Result<Vec<String>> {
    let (mut params, attr) = (Vec::new(), &mut event.parts[0].attr);
    for term in parse_terms(&alias.terms).map_err(|_| alias.malformed("terms such as event=0x3c"))? {
        let applied = match pmu.field(term.key.text)? {
            Some(_) if term.value.as_ref().is_some_and(|value| value.text == "?") => {
                params.push(term.key.text.to_owned());
                Ok(())
            }
            Some(field) => set_field(attr, &field, &term),
            None => set_common(attr, &term),
        };
        applied.map_err(|error| alias.malformed(&format!("terms that its PMU takes ({})", error.message)))?;
    }
    event.scale = alias.scale()?;
    event.unit = alias.unit()?;
    event.flags |= if alias.is(".per-pkg")? { PERFEV_EVENT_PER_PACKAGE } else { 0 };
    event.flags |= if alias.is(".snapshot")? { PERFEV_EVENT_SNAPSHOT } else { 0 };
    Ok(params)
}

/// What a term between a PMU's slashes turns out to be.
enum Meaning {
    Common,
    Field(Field),
    Alias(Alias),
    Generic(Generic),
    Raw(u64),
}

fn meaning(pmu: &Pmu, term: &Term<'_>) -> Result<Meaning> {
    let (key, is_bare) = (term.key.text, term.value.is_none());
    if COMMON.contains(&key) {
        return Ok(Meaning::Common);
    }
    // Nearly every bare word is an alias, and no PMU gives an alias and a field the same name.
    if let Some(alias) = if is_bare { pmu.alias(key)? } else { None } {
        return Ok(Meaning::Alias(alias));
    }
    if let Some(field) = pmu.field(key)? {
        return Ok(Meaning::Field(field));
    }
    let whose = format!("the PMU {}", quote(&pmu.name));
    if !is_bare {
        return Err(unknown_term(term, &whose, &pmu.field_names()?));
    }
    if let Some(alias) = pmu.alias_in_any_case(key)? {
        return Ok(Meaning::Alias(alias));
    }
    if let Some(config) = key
        .strip_prefix('r')
        .and_then(|digits| names::raw_number(digits.strip_prefix("0x").unwrap_or(digits)))
    {
        return Ok(Meaning::Raw(config));
    }
    let generic =
        names::generic(key).filter(|generic| !matches!(generic, Generic::Known { kind: TYPE_SOFTWARE, .. }));
    generic.filter(|_| pmu.kind == PmuKind::Core).map(Meaning::Generic).ok_or_else(|| {
        let known = [pmu.alias_names().unwrap_or_default(), &pmu.field_names().unwrap_or_default()].concat();
        let hint = did_you_mean(key, &known, &format!("`perfev list '{}/*'` shows its events", pmu.name));
        let absent = pmus::absent_msr(&term.key).filter(|_| pmu.name == "msr");
        absent.unwrap_or_else(|| unknown("event or field", &term.key, hint).within(&whose))
    })
}

impl Resolver<'_> {
    /// An alias's parameters are listed, and not demanded.
    pub fn template_on(
        &mut self,
        pmu: &Pmu,
        mut alias: Option<Alias>,
        config: u64,
        terms: &[Term<'_>],
    ) -> Result<Event> {
        let mut event = Event::of(vec![Part::on(pmu, Attr::new(pmu.type_number, config))]);
        let (mut common, mut fields, mut named) = (Vec::new(), Vec::new(), alias.is_some());
        for term in terms {
            let meaning = meaning(pmu, term)?;
            if !matches!(meaning, Meaning::Common | Meaning::Field(_)) && std::mem::replace(&mut named, true)
            {
                return Err(bad_term(term, format!("{} is a second event within one", quote(term.key.text)))
                    .with_hint("give each its own slashes, as in pmu/a/,pmu/b/"));
            }
            match meaning {
                Meaning::Common => common.push(term),
                Meaning::Field(field) => fields.push((field, term)),
                Meaning::Alias(found) => alias = Some(found),
                Meaning::Raw(config) => event.parts[0].attr.config = config,
                Meaning::Generic(generic) => {
                    let (attr, description) = self.generic_attr(generic, &term.key)?;
                    (event.parts[0], event.description) = (self.on_core(pmu, attr)?, description);
                }
            }
        }
        let mut params = alias.map_or(Ok(Vec::new()), |alias| apply_alias(&mut event, pmu, &alias))?;
        let attr = &mut event.parts[0].attr;
        common.into_iter().try_for_each(|term| set_common(attr, term))?;
        for (field, term) in fields {
            if attr.is_generic_hardware() && field.word == 0 {
                return Err(bad_term(term, format!("a generic event has no field {}", quote(term.key.text)))
                    .with_hint("use the PMU's own name or number for the event"));
            }
            set_field(attr, &field, term)?;
            params.retain(|param| param != term.key.text);
        }
        event.params = params.join(",");
        Ok(event)
    }

    pub fn event_on(
        &mut self,
        pmu: &Pmu,
        alias: Option<Alias>,
        config: u64,
        terms: &[Term<'_>],
    ) -> Result<Event> {
        let event = self.template_on(pmu, alias, config, terms)?;
        if event.params.is_empty() { Ok(event) } else { Err(missing_params(&event.params)) }
    }
}

pub fn missing_params(params: &str) -> Error {
    let message = format!("this event needs a value for {}", params.replace(',', " and "));
    Error::new(PERFEV_REASON_TERM, libc::EINVAL, message)
        .with_hint(format!("add {}=N between its slashes", params.replace(',', "=N,")))
}
