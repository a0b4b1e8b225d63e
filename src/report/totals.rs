//! Sums of samples, and their ranking.

use super::keys::Value;
use super::names::FastMap;
use crate::abi::*;
use crate::error::{Error, Result};
use crate::sort::sort_by;
use std::rc::Rc;

#[derive(Clone, Copy, Default)]
pub struct Row {
    pub samples: u64,
    pub period: u64,
    pub weight: u64,
    pub share: f64,
    /// Its weight or its period, whichever the share goes by.
    amount: u64,
    pub event: u32,
}

#[derive(Default)]
pub struct Totals {
    rows: FastMap<Rc<[Value]>, Row>,
    /// Empty after any change.
    ranked: Vec<(Row, Rc<[Value]>)>,
}

impl Totals {
    pub fn add(&mut self, values: &[Value], sample: &perfev_record) -> Result<()> {
        let (period, weight) = (sample.period.max(1), sample.weight.max(1));
        let add = |row: &mut Row| {
            row.samples += 1;
            row.period = row.period.saturating_add(period);
            row.weight = row.weight.saturating_add(weight);
            row.amount = row.amount.saturating_add(if sample.fields & PERFEV_SAMPLE_WEIGHT != 0 {
                weight
            } else {
                period
            });
        };
        self.ranked.clear();
        if let Some(row) = self.rows.get_mut(values) {
            add(row);
            return Ok(());
        }
        self.rows.try_reserve(1).map_err(|_| Error::no_memory("the report's rows"))?;
        add(self.rows.entry(values.into()).or_insert(Row { event: sample.event, ..Row::default() }));
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    /// Each event's rows come together, and have their shares within it.
    pub fn row(&mut self, rank: usize) -> Result<Option<(Row, &[Value])>> {
        if self.ranked.is_empty() {
            crate::sys::check_room(self.rows.len(), 2 * size_of::<(Row, Rc<[Value]>)>())?;
            self.ranked.extend(self.rows.iter().map(|(values, row)| (*row, Rc::clone(values))));
            sort_by(&mut self.ranked, |a, b| {
                (a.0.event, b.0.amount, &a.1).cmp(&(b.0.event, a.0.amount, &b.1))
            });
            for rows in self.ranked.chunk_by_mut(|a, b| a.0.event == b.0.event) {
                let total: f64 = rows.iter().map(|(row, _)| row.amount as f64).sum();
                rows.iter_mut().for_each(|(row, _)| row.share = row.amount as f64 / total);
            }
        }
        Ok(self.ranked.get(rank).map(|(row, values)| (*row, &**values)))
    }
}
