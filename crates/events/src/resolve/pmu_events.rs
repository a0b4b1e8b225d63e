//! An event on one PMU, from the aliases, fields and other terms between its slashes.

use super::errors::{absent_msr, is_out_of_memory, unknown};
use super::names::{self, Generic};
use super::resolver::Resolver;
use super::terms::{COMMON, YIELDING, bad_term, set_common, set_field, unknown_term};
use super::{generic, vendor};
use crate::event::Event;
use crate::host::alias::{Alias, Source};
use crate::host::field::Field;
use crate::host::pmu::{Pmu, PmuKind};
use crate::part::Part;
use crate::spec::parser::{parse_hex, parse_terms};
use crate::spec::suggest::did_you_mean;
use crate::spec::syntax::{Term, Word};
use perfev_core::abi::{PERFEV_REASON_ABSENT_EVENT, PERFEV_REASON_TERM};
use perfev_core::error::{Error, Result, quote};
use perfev_core::memory;
use perfev_core::uapi::{Attr, TYPE_SOFTWARE};

/// What a term between a PMU's slashes turns out to be.
enum Meaning {
    /// One of [`COMMON`] or [`YIELDING`].
    Common,
    Field(Field),
    Alias(Alias),
    /// A generic name, as in `cpu_core/cycles/`.
    Generic(Generic),
    /// `rNNN` or `r0xNNN`.
    Raw(u64),
}

/// An event with one part, on `pmu`. It starts from `config`, then takes the alias, and then the terms.
pub fn resolve(
    resolver: &mut Resolver<'_>,
    pmu: &Pmu,
    alias: Option<Alias>,
    config: u64,
    terms: &[Term<'_>],
) -> Result<Event> {
    let event = resolve_with_params(resolver, pmu, alias, config, terms)?;
    if event.params.is_empty() { Ok(event) } else { Err(missing_params(&event.params)) }
}

/// As [`resolve`], but fields that the alias leaves open (`chip=?`) are listed in `params`, and are no error.
pub fn resolve_with_params(
    resolver: &mut Resolver<'_>,
    pmu: &Pmu,
    mut alias: Option<Alias>,
    config: u64,
    terms: &[Term<'_>],
) -> Result<Event> {
    const TERMS: &str = "an event's terms";
    let mut event = Event::of(vec![Part::on(pmu, Attr::new(pmu.type_number, config))]);
    // Whatever their order, fields override common terms, and both override the alias. So they are applied last.
    let mut common = Vec::new();
    let mut fields = Vec::new();
    let mut is_named = alias.is_some();
    for term in terms {
        let meaning = meaning(resolver, pmu, term)?;
        if matches!(meaning, Meaning::Alias(_) | Meaning::Generic(_) | Meaning::Raw(_)) {
            if is_named {
                return Err(bad_term(term, format!("{} is a second event within one", quote(term.key.text)))
                    .with_hint("give each its own slashes, as in pmu/a/,pmu/b/"));
            }
            is_named = true;
        }
        match meaning {
            Meaning::Common => memory::push(&mut common, term, TERMS)?,
            Meaning::Field(field) => memory::push(&mut fields, (field, term), TERMS)?,
            Meaning::Alias(found) => alias = Some(found),
            Meaning::Raw(config) => event.parts[0].attr.config = config,
            Meaning::Generic(generic) => {
                let attr = generic::attr_for(resolver, generic, &term.key)?;
                event.parts[0] = generic::on_core(resolver, pmu, attr)?;
                event.description = generic.description().into();
            }
        }
    }

    let mut params = match alias {
        Some(alias) => apply_alias(&mut event, pmu, &alias)?,
        None => Vec::new(),
    };
    for term in common {
        set_common(&mut event.parts[0], term)?;
    }
    let attr = &mut event.parts[0].attr;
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

/// The error for an event whose `params` are not empty.
pub fn missing_params(params: &str) -> Error {
    let message = format!("this event needs a value for {}", params.replace(',', " and "));
    Error::new(PERFEV_REASON_TERM, libc::EINVAL, message)
        .with_hint(format!("add {}=N between its slashes", params.replace(',', "=N,")))
}

/// Applies an alias's terms, scale, unit and flags, and returns the fields that it leaves to the user.
fn apply_alias(event: &mut Event, pmu: &Pmu, alias: &Alias) -> Result<Vec<String>> {
    let terms = parse_terms(&alias.terms).map_err(|error| {
        if is_out_of_memory(&error) { error } else { alias.malformed("terms such as event=0x3c") }
    })?;
    let refused = |error: Error| alias.malformed(&format!("terms that its PMU takes ({})", error.message));
    let part = &mut event.parts[0];
    let mut params = Vec::new();
    for term in terms {
        let is_param = term.value.as_ref().is_some_and(|value| value.text == "?");
        match pmu.field(term.key.text)? {
            Some(_) if is_param => {
                memory::push(&mut params, term.key.text.to_owned(), "an event's parameters")?
            }
            Some(field) => set_field(&mut part.attr, &field, &term).map_err(refused)?,
            None => set_common(part, &term).map_err(|error| match &alias.source {
                Source::Table { name, .. } if !COMMON.contains(&term.key.text) => {
                    lacks_field(pmu, name, &term)
                }
                _ => refused(error),
            })?,
        }
    }
    let info = alias.info()?;
    event.scale = info.scale;
    event.unit = info.unit;
    event.flags |= info.flags;
    event.description = info.description.into();
    Ok(params)
}

/// A table is for a CPU, and its PMU may still lack a field: under a hypervisor, or with an older kernel.
fn lacks_field(pmu: &Pmu, event: &str, term: &Term<'_>) -> Error {
    let message =
        format!("{} needs the field {}, which {} lacks", quote(event), quote(term.key.text), describe(pmu));
    Error::new(PERFEV_REASON_ABSENT_EVENT, libc::ENOENT, message)
        .with_hint("a hypervisor may hide it, or the kernel may be older than the table")
}

fn meaning(resolver: &mut Resolver<'_>, pmu: &Pmu, term: &Term<'_>) -> Result<Meaning> {
    let key = term.key.text;
    if COMMON.contains(&key) {
        return Ok(Meaning::Common);
    }
    // Nearly every bare word is an alias, and no PMU gives an alias and a field the same name.
    let is_bare = term.value.is_none();
    if is_bare && let Some(alias) = pmu.alias(key)? {
        return Ok(Meaning::Alias(alias));
    }
    if let Some(field) = pmu.field(key)? {
        return Ok(Meaning::Field(field));
    }
    if !is_bare && YIELDING.contains(&key) {
        return Ok(Meaning::Common);
    }
    if !is_bare {
        return Err(unknown_term(term, &describe(pmu), &pmu.field_names()?));
    }
    if let Some(alias) = pmu.alias_in_any_case(key)? {
        return Ok(Meaning::Alias(alias));
    }
    if let Some(digits) = key.strip_prefix('r')
        && let Some(config) = parse_hex(digits.strip_prefix("0x").unwrap_or(digits))
    {
        return Ok(Meaning::Raw(config));
    }
    if pmu.kind == PmuKind::Core
        && let Some(generic) = names::generic(key)
        && !matches!(generic, Generic::Known { kind: TYPE_SOFTWARE, .. })
    {
        return Ok(Meaning::Generic(generic));
    }
    match vendor::alias(resolver, pmu, key)?.or_else(|| vendor::architectural(resolver.host, pmu, key)) {
        Some(alias) => Ok(Meaning::Alias(alias)),
        None => Err(unknown_word(resolver, pmu, &term.key)),
    }
}

/// The error for a bare word that means nothing to the PMU.
fn unknown_word(resolver: &mut Resolver<'_>, pmu: &Pmu, word: &Word<'_>) -> Error {
    if pmu.name == "msr"
        && let Some(absent) = absent_msr(word)
    {
        return absent;
    }
    let mut known = pmu.alias_names().unwrap_or_default().to_vec();
    known.extend(pmu.field_names().unwrap_or_default());
    known.extend(vendor::names_on(resolver, pmu).unwrap_or_default());
    let otherwise = vendor::hint_without_table(resolver, word.text)
        .unwrap_or_else(|| format!("`perfev list '{}/*'` shows its events", pmu.name));
    let hint = did_you_mean(word.text, &known, &otherwise);
    unknown("event or field", word, hint).within(&describe(pmu))
}

/// How a message refers to the PMU.
fn describe(pmu: &Pmu) -> String {
    format!("the PMU {}", quote(&pmu.name))
}
