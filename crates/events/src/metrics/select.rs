//! From what the user named to metrics: names, metric groups, patterns and expressions.

use super::catalog::{Candidate, Catalog};
use super::compile::{Compiled, compile, unplaced};
use super::grouping::{Appended, narrow_to_common_cores};
use super::{Metric, built_in, literals};
use crate::event::Event;
use crate::resolve::errors::is_out_of_memory;
use crate::resolve::generic::is_hidden;
use crate::resolve::resolver::Resolver;
use crate::spec::glob::{matches_glob, searches_descriptions};
use crate::spec::syntax::{Span, syntax_error};
use crate::tables;
use crate::tables::entries::{Definition, Ungrouped};
use perfev_core::abi::{
    PERFEV_MAX_SPEC_BYTES, PERFEV_METRICS_NO_GROUPS, PERFEV_METRICS_THRESHOLDS, PERFEV_REASON_ABSENT_EVENT,
    PERFEV_REASON_HOST_FILE, PERFEV_REASON_LIMIT, PERFEV_REASON_SYNTAX, PERFEV_REASON_UNKNOWN_EVENT,
};
use perfev_core::error::{Error, Result, quote};
use perfev_core::memory;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

const WHAT: &str = "the list of metrics";

/// A metric on its way into the list.
struct Pending {
    metric: Metric,
    formula: Option<Compiled>,
    threshold: Option<Compiled>,
}

/// The items of a list, without their blanks. A comma in brackets, between two `@` or after a backslash splits nothing.
fn items(text: &str) -> Vec<Span> {
    let mut spans = Vec::new();
    let (mut start, mut depth, mut is_between_ats) = (0, 0, false);
    for (at, c) in text.char_indices().chain([(text.len(), ',')]) {
        depth += i32::from(c == '(') - i32::from(c == ')');
        is_between_ats ^= c == '@';
        if at == text.len() || c == ',' && depth <= 0 && !is_between_ats && !text[..at].ends_with('\\') {
            let first = at - text[start..at].trim_start().len();
            spans.push(first..first + text[start..at].trim().len());
            start = at + 1;
        }
    }
    spans
}

fn is_plain_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

/// The metrics of a list such as "ipc,TopdownL1,share=a/b", and the events that they add after the first `n_events`.
pub fn resolve(
    resolver: &mut Resolver<'_>,
    text: &str,
    flags: u32,
    n_events: usize,
) -> Result<(Vec<Metric>, Vec<Event>)> {
    if text.len() > PERFEV_MAX_SPEC_BYTES as usize {
        return Err(Error::limit(format!(
            "the list of metrics is longer than {PERFEV_MAX_SPEC_BYTES} bytes"
        )));
    }
    let catalog = Catalog::read(resolver)?;
    let mut pending: Vec<Pending> = Vec::new();
    let mut seen = BTreeSet::new();
    for span in items(text).into_iter().filter(|span| seen.insert(text[span.clone()].to_ascii_lowercase())) {
        let mut found = of_item(resolver, &catalog, text, &span, flags).map_err(|error| error.at(&span))?;
        let is_same = |a: &Metric, b: &Metric| Arc::ptr_eq(&a.definition, &b.definition) && a.pmu == b.pmu;
        found.retain(|new| {
            new.metric.definition.groups.is_empty()
                || !pending.iter().any(|old| is_same(&old.metric, &new.metric))
        });
        memory::reserve(&mut pending, found.len(), WHAT)?;
        pending.append(&mut found);
    }

    // The largest come first, so that the others can share their groups.
    let mut order: Vec<&mut Pending> = pending.iter_mut().collect();
    order.sort_by_key(|one| Reverse(one.formula.as_ref().map_or(0, |formula| formula.events.len())));
    let mut appended = Appended::new(n_events);
    for one in order {
        let may_group = flags & PERFEV_METRICS_NO_GROUPS == 0 && may_group(resolver, &one.metric.definition);
        let mut add = |compiled: Option<Compiled>| {
            compiled.map(|compiled| appended.add(resolver, compiled, may_group)).transpose()
        };
        one.metric.formula = add(one.formula.take())?;
        one.metric.threshold = add(one.threshold.take())?;
    }
    Ok((pending.into_iter().map(|one| one.metric).collect(), appended.events))
}

fn may_group(resolver: &Resolver<'_>, definition: &Definition) -> bool {
    match definition.ungrouped {
        Ungrouped::Never => true,
        Ungrouped::Always => false,
        Ungrouped::WithNmiWatchdog => {
            resolver.host.value("/proc/sys/kernel/nmi_watchdog").is_none_or(|on| on == "0")
        }
        Ungrouped::WithSmt => !literals::is_smt_on(resolver.host),
    }
}

/// An item fails only if none of its metrics can be had. The others keep their errors.
fn of_item(
    resolver: &mut Resolver<'_>,
    catalog: &Catalog,
    text: &str,
    span: &Span,
    flags: u32,
) -> Result<Vec<Pending>> {
    let item = &text[span.clone()];
    if item.is_empty() {
        return Err(syntax_error(span, "expected a metric, a metric group or an expression"));
    }
    let mut candidates: Vec<&Candidate> = catalog.named(item).collect();
    if candidates.is_empty() {
        candidates = catalog.all.iter().filter(|known| known.is_in(item)).collect();
    }
    if candidates.is_empty() {
        return of_expression(resolver, catalog, item, span, flags).map(|one| vec![one]);
    }
    let found = candidates.into_iter().map(|candidate| prepare(resolver, catalog, candidate, flags));
    let found: Vec<Pending> = found.collect::<Result<_>>()?;
    match found.iter().map(|one| one.metric.error.as_ref()).collect::<Option<Vec<_>>>() {
        Some(errors) => Err(errors[0].clone()),
        None => Ok(found),
    }
}

/// `[NAME=]EXPRESSION`.
fn of_expression(
    resolver: &mut Resolver<'_>,
    catalog: &Catalog,
    item: &str,
    span: &Span,
    flags: u32,
) -> Result<Pending> {
    let named = item.split_once('=').filter(|(name, _)| is_plain_name(name.trim()));
    let (name, expression) =
        named.map_or((item, item), |(name, expression)| (name.trim(), expression.trim()));
    if let Err(error) = super::syntax::parse(expression) {
        let start = span.end - expression.len();
        return Err(unplaced(&error).at(&(start + error.span.start..start + error.span.end)));
    }
    let definition =
        Definition { name: name.to_owned(), expression: expression.to_owned(), ..Definition::default() };
    let one = prepare(
        resolver,
        catalog,
        &Candidate { definition: Arc::new(definition), core: None, is_users: true },
        flags,
    )?;
    match &one.metric.error {
        Some(error) if error.reason == PERFEV_REASON_UNKNOWN_EVENT && is_plain_name(item) => {
            Err(unknown(resolver, catalog, item))
        }
        Some(error) => Err(error.clone()),
        None => Ok(one),
    }
}

fn unknown(resolver: &mut Resolver<'_>, catalog: &Catalog, name: &str) -> Error {
    if name.eq_ignore_ascii_case(built_in::TOP_DOWN_GROUP) {
        return Error::new(
            PERFEV_REASON_ABSENT_EVENT,
            libc::ENOENT,
            "this machine has no PMU with top-down events",
        )
        .with_hint(
            "they take Intel's Ice Lake, AMD's Zen 4 or Armv8.4, or for older CPUs the vendor's table",
        );
    }
    let hint = catalog.suggest(name).unwrap_or_else(|| match catalog.has_tables {
        true => "`perfev list metrics` shows this machine's".to_owned(),
        false => tables::hint_without_table(resolver.host, resolver.cpu_id(None).as_ref()),
    });
    let message = format!("there is no metric or metric group named {}", quote(name));
    Error::new(PERFEV_REASON_UNKNOWN_EVENT, libc::ENOENT, message).with_hint(hint)
}

/// Compiles a metric. What this machine lacks becomes its error, and any other fault fails the call.
fn prepare(
    resolver: &mut Resolver<'_>,
    catalog: &Catalog,
    candidate: &Candidate,
    flags: u32,
) -> Result<Pending> {
    let definition = Arc::clone(&candidate.definition);
    let mut pmu = candidate.core_name().filter(|_| catalog.is_hybrid).unwrap_or_default().to_owned();
    let n_cores = resolver.cores().map_or(0, |cores| cores.len());
    let compiled =
        compile(resolver, catalog, candidate, &definition.expression, flags).and_then(|mut compiled| {
            let cores = narrow_to_common_cores(&mut compiled.events)?;
            if (1..n_cores).contains(&cores.len()) {
                pmu = Vec::from_iter(cores).join(",");
            }
            Ok(compiled)
        });
    let (formula, error) = match compiled {
        Ok(compiled) => (Some(compiled), None),
        Err(error) if is_fatal(&error) => return Err(error),
        Err(error) => (None, Some(error.within(&format!("the metric {}", quote(&definition.name))))),
    };
    let has_threshold =
        flags & PERFEV_METRICS_THRESHOLDS != 0 && formula.is_some() && !definition.threshold.is_empty();
    let threshold =
        match has_threshold.then(|| compile(resolver, catalog, candidate, &definition.threshold, flags)) {
            Some(Err(error)) if is_out_of_memory(&error) => return Err(error),
            threshold => threshold.and_then(Result::ok),
        };
    Ok(Pending {
        metric: Metric { definition, pmu, error, formula: None, threshold: None },
        formula,
        threshold,
    })
}

fn is_fatal(error: &Error) -> bool {
    is_out_of_memory(error)
        || matches!(error.reason, PERFEV_REASON_LIMIT | PERFEV_REASON_SYNTAX)
        || error.reason == PERFEV_REASON_HOST_FILE && !is_hidden(error)
}

/// Every metric whose name or group matches the pattern. Each has its error, if it would have one, and no formula.
pub fn discover(resolver: &mut Resolver<'_>, glob: &str) -> Result<Vec<Metric>> {
    let catalog = Catalog::read(resolver)?;
    let glob = glob.trim().to_ascii_lowercase();
    let matches = |text: &str| matches_glob(&glob, &text.to_ascii_lowercase());
    let mut found = Vec::new();
    for candidate in &catalog.all {
        let Definition { name, groups, description, .. } = &*candidate.definition;
        if glob.is_empty()
            || matches(name)
            || groups.split(';').any(matches)
            || searches_descriptions(&glob) && matches(description)
        {
            let metric = match prepare(resolver, &catalog, candidate, 0) {
                Ok(one) => one.metric,
                Err(error) if is_out_of_memory(&error) => return Err(error),
                // One malformed entry should not hide all the others.
                Err(error) => {
                    let definition = Arc::clone(&candidate.definition);
                    Metric {
                        definition,
                        pmu: String::new(),
                        error: Some(error),
                        formula: None,
                        threshold: None,
                    }
                }
            };
            memory::push(&mut found, metric, WHAT)?;
        }
    }
    Ok(found)
}
