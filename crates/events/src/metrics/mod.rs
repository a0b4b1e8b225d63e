//! Metrics: formulas over events, in perf's expression language.
//!
//! `select` finds the definitions that the user named in the `catalog`, which has the tables' and the `built_in` ones. `syntax` parses
//! each, `compile` turns it into a `formula` over resolved events, and `grouping` appends those events to the list.

mod built_in;
mod catalog;
mod compile;
mod formula;
mod grouping;
mod literals;
pub(crate) mod select;
mod syntax;
#[cfg(all(test, feature = "tables"))]
mod tests;

use crate::event::Event;
use crate::tables::entries::Definition;
use formula::{Formula, Reading};
use perfev_core::abi::{
    PERFEV_COUNT_EXACT, PERFEV_COUNT_INCOMPLETE, PERFEV_COUNT_NEVER_RAN, PERFEV_COUNT_NOT_OPENED,
    PERFEV_EVENT_COMPROMISES, PERFEV_EVENT_NOT_OPENED, PERFEV_EVENT_SOME_CORES, PERFEV_EVENT_SUBSTITUTED,
};
use perfev_core::error::Error;
use std::sync::Arc;

pub use formula::Times;

/// A formula over the events of one list.
#[derive(Clone, Debug)]
pub struct Metric {
    definition: Arc<Definition>,
    /// The core PMUs that it is kept to, with commas between them; empty if it is for all.
    pub pmu: String,
    /// Why it has no formula on this machine.
    pub error: Option<Error>,
    /// `None` also for one that was only discovered.
    formula: Option<Formula>,
    threshold: Option<Formula>,
}

/// One row of counts, as far as a metric needs it.
#[derive(Clone, Copy)]
pub struct Row {
    /// The event's index.
    pub event: usize,
    /// The best estimate.
    pub value: u64,
    /// `PERFEV_COUNT_*`.
    pub status: u32,
    /// Whether the event should have counted at all in this row.
    pub was_enabled: bool,
}

/// What a metric comes to.
#[derive(Clone, Copy, Debug)]
pub struct Value {
    /// In the metric's unit; NaN if there is none.
    pub value: f64,
    /// `PERFEV_COUNT_*`.
    pub status: u32,
    /// Those of its events, together.
    pub compromises: u64,
    /// `None` without a threshold, or if that cannot be judged.
    pub is_past_threshold: Option<bool>,
}

impl Metric {
    /// As its table spells it, or as the user did.
    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// The unit of its value, which may be empty.
    pub fn unit(&self) -> &str {
        self.definition.scale_unit.as_ref().map_or("", |given| &given.unit)
    }

    /// What it tells, which may be empty.
    pub fn description(&self) -> &str {
        &self.definition.description
    }

    /// Its metric groups, with semicolons between them.
    pub fn groups(&self) -> &str {
        &self.definition.groups
    }

    /// Its formula as it was written.
    pub fn expression(&self) -> &str {
        &self.definition.expression
    }

    /// The indices of its events, in rising order.
    pub fn events(&self) -> Vec<usize> {
        let mut events: Vec<usize> = self.formula.iter().flat_map(Formula::events).collect();
        events.sort_unstable();
        events.dedup();
        events
    }

    /// Its value for some rows, which are summed by event. `events` is its list, best as it was opened.
    pub fn evaluate(&self, events: &[Event], rows: &[Row], times: Times) -> Value {
        let read = |index: usize| reading(&events[index], rows.iter().filter(|row| row.event == index));
        let run = |formula: &Formula| formula.evaluate(read, times);
        let found = self.formula.as_ref().map_or(Reading::none(PERFEV_COUNT_NOT_OPENED), run);
        let verdict =
            self.threshold.as_ref().filter(|_| !found.value.is_nan()).map(|threshold| run(threshold).value);
        let flags = self.events().into_iter().fold(0, |all, index| all | events[index].flags);
        Value {
            value: found.value * self.definition.scale_unit.as_ref().map_or(1.0, |given| given.scale),
            status: found.status,
            compromises: flags & PERFEV_EVENT_COMPROMISES,
            is_past_threshold: verdict.filter(|verdict| !verdict.is_nan()).map(|verdict| verdict != 0.0),
        }
    }
}

/// The sum of one event's rows. As in perf, it is not multiplied by the event's scale.
fn reading<'a>(event: &Event, rows: impl Iterator<Item = &'a Row>) -> Reading {
    // A clock that stands in for cycles would give a number that means nothing.
    if event.has(PERFEV_EVENT_NOT_OPENED | PERFEV_EVENT_SUBSTITUTED) {
        return Reading::none(PERFEV_COUNT_NOT_OPENED);
    }
    let mut sum: Option<Reading> = None;
    // The other events of the formula have counted on the cores that lack this one.
    let mut has_gap = event.has(PERFEV_EVENT_SOME_CORES);
    for row in rows {
        if matches!(row.status, PERFEV_COUNT_NOT_OPENED | PERFEV_COUNT_NEVER_RAN) {
            has_gap |= row.was_enabled;
            continue;
        }
        let so_far = sum.unwrap_or(Reading { value: 0.0, status: PERFEV_COUNT_EXACT });
        sum = Some(Reading {
            value: so_far.value + row.value as f64,
            status: formula::worse(so_far.status, row.status),
        });
    }
    match sum {
        Some(sum) if has_gap => Reading { status: PERFEV_COUNT_INCOMPLETE, ..sum },
        sum => sum.unwrap_or(Reading::none(PERFEV_COUNT_NEVER_RAN)),
    }
}
