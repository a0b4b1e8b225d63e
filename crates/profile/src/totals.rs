//! Sums of samples, and their ranking.

use crate::keys::Value;
use perfev_core::abi::{PERFEV_SAMPLE_WEIGHT, perfev_record};
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::sync::Arc;

const WHAT: &str = "the report's rows";

/// The samples of one event that agree in every key.
#[derive(Clone, Copy, Default)]
pub struct Row {
    /// How many there are.
    pub samples: u64,
    /// The sum of their periods.
    pub period: u64,
    /// The sum of their weights; a weight of 0 counts as 1.
    pub weight: u64,
    /// Its share of the event, from 0 to 1.
    pub share: f64,
    /// The event's index.
    pub event: u32,
    /// What the share goes by: the weights if the samples have them, and otherwise the periods.
    amount: u64,
}

impl Row {
    fn add(&mut self, sample: &perfev_record) {
        let period = sample.period.max(1);
        let weight = sample.weight.max(1);
        let amount = if sample.fields & PERFEV_SAMPLE_WEIGHT != 0 { weight } else { period };
        self.samples += 1;
        self.period = self.period.saturating_add(period);
        self.weight = self.weight.saturating_add(weight);
        self.amount = self.amount.saturating_add(amount);
    }
}

/// All rows, by the values of their keys.
#[derive(Default)]
pub struct Totals {
    rows: FxHashMap<Arc<[Value]>, Row>,
    /// Empty after any change.
    ranked: Vec<(Row, Arc<[Value]>)>,
}

impl Totals {
    pub fn add(&mut self, values: &[Value], sample: &perfev_record) -> Result<()> {
        self.ranked.clear();
        if let Some(row) = self.rows.get_mut(values) {
            row.add(sample);
            return Ok(());
        }
        self.rows.try_reserve(1).map_err(|_| Error::no_memory(WHAT))?;
        let mut row = Row { event: sample.event, ..Row::default() };
        row.add(sample);
        self.rows.insert(values.into(), row);
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    /// Each event's rows come together, and have their shares within it.
    pub fn row(&mut self, rank: usize) -> Result<Option<(Row, &[Value])>> {
        if self.ranked.is_empty() {
            self.rank()?;
        }
        Ok(self.ranked.get(rank).map(|(row, values)| (*row, &**values)))
    }

    fn rank(&mut self) -> Result<()> {
        self.ranked =
            memory::collect(self.rows.iter().map(|(values, row)| (*row, Arc::clone(values))), WHAT)?;
        self.ranked.sort_unstable_by(|(a, a_values), (b, b_values)| {
            (a.event, Reverse(a.amount), a_values).cmp(&(b.event, Reverse(b.amount), b_values))
        });
        for rows in self.ranked.chunk_by_mut(|(a, _), (b, _)| a.event == b.event) {
            let total: f64 = rows.iter().map(|(row, _)| row.amount as f64).sum();
            for (row, _) in rows {
                row.share = row.amount as f64 / total;
            }
        }
        Ok(())
    }
}
