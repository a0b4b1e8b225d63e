//! Sums of samples by the values of their keys.

use super::keys::Value;
use crate::interner::Interner;
use perfev_core::abi::{PERFEV_SAMPLE_WEIGHT, perfev_record};
use perfev_core::error::{Error, Result};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// What some samples add up to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    /// How many there are.
    pub samples: u64,
    /// The sum of their periods.
    pub period: u64,
    /// What shares go by: the weights if the samples have them, and otherwise the periods.
    pub(crate) amount: u64,
}

impl Sum {
    pub(crate) fn of(sample: &perfev_record) -> Self {
        let period = sample.period.max(1);
        let has_weight = sample.fields & PERFEV_SAMPLE_WEIGHT != 0;
        Self { samples: 1, period, amount: if has_weight { sample.weight.max(1) } else { period } }
    }

    pub(crate) fn add(&mut self, more: Self) {
        self.samples += more.samples;
        self.period = self.period.saturating_add(more.period);
        self.amount = self.amount.saturating_add(more.amount);
    }
}

/// The samples of one event that agree in every key.
#[derive(Clone, Copy, Debug, Default)]
pub struct Row {
    /// The event's index.
    pub event: u32,
    /// The samples themselves.
    pub own: Sum,
    /// The sum of their weights; a weight of 0 counts as 1.
    pub weight: u64,
    /// With the samples of whatever it has called, if those are asked for.
    pub total: Sum,
    /// The share of `own` in the event, from 0 to 1.
    pub share: f64,
    /// That of `total`.
    pub total_share: f64,
    /// The total share of the same row in the baseline.
    pub baseline_share: f64,
}

/// Rows, each with the values of its keys.
pub type RowTable = Interner<Arc<[Value]>, (Arc<[Value]>, Row)>;

/// The index of the row with these values, which is added if it is new.
pub fn row_of(rows: &mut RowTable, values: &[Value], event: u32) -> Result<usize> {
    let index = rows.find(values).map_or_else(
        || {
            let values: Arc<[Value]> = values.into();
            rows.add(Arc::clone(&values), (values, Row { event, ..Row::default() }))
        },
        Ok,
    );
    index.map(|index| index as usize)
}

/// The rows that have samples of their own, and what each event adds up to.
#[derive(Default)]
pub struct Totals {
    pub rows: RowTable,
    /// With the samples that a filter has left out, as in perf.
    amounts: FxHashMap<u32, f64>,
}

impl Totals {
    /// Counts a sample towards its event's whole.
    pub fn count(&mut self, sample: &perfev_record) -> Result<()> {
        self.amounts.try_reserve(1).map_err(|_| Error::no_memory("the report's rows"))?;
        *self.amounts.entry(sample.event).or_default() += Sum::of(sample).amount as f64;
        Ok(())
    }

    pub fn add(&mut self, values: &[Value], sample: &perfev_record) -> Result<()> {
        let index = row_of(&mut self.rows, values, sample.event)?;
        let (_, row) = &mut self.rows[index];
        row.own.add(Sum::of(sample));
        row.weight = row.weight.saturating_add(sample.weight.max(1));
        Ok(())
    }

    /// From 0 to 1.
    pub fn share_of(&self, event: u32, sum: Sum) -> f64 {
        self.amounts.get(&event).map_or(0.0, |whole| sum.amount as f64 / whole)
    }
}
