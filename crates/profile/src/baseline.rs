//! The rows of an earlier report, which those of a later one are compared with.

use crate::interner::Interner;
use crate::names::Names;
use crate::totals::call_tree::NO_NODE;
use crate::totals::keys::{Key, SortKeys, Value};
use crate::totals::ranking::{Ranked, Ranking};
use crate::totals::rows::Row;
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use perfev_events::Events;
use std::collections::BTreeMap;
use std::ffi::CString;

const WHAT: &str = "the baseline's rows";

/// A row by its event's index and its texts. Two reports number their names differently.
type RowKey = (u32, Vec<CString>);

/// The shares of a report's rows.
pub struct Baseline {
    keys: Vec<Key>,
    event_names: Vec<String>,
    shares: Interner<RowKey, (RowKey, f64)>,
}

impl Baseline {
    pub(crate) fn new(keys: &SortKeys, events: &Events) -> Result<Self> {
        let event_names = memory::collect(events.list.iter().map(|event| event.name.clone()), WHAT)?;
        Ok(Self { keys: keys.list.clone(), event_names, shares: Interner::default() })
    }

    pub(crate) fn add(&mut self, row: &Row, texts: Vec<CString>) -> Result<()> {
        let key = (row.event, texts);
        let index = self.shares.find_or_add(key.clone(), || (key, 0.0))?;
        self.shares[index as usize].1 += row.total_share;
        Ok(())
    }

    pub(crate) fn check_keys(&self, keys: &SortKeys) -> Result<()> {
        if self.keys == keys.list {
            Ok(())
        } else {
            Err(Error::argument("the two reports have different keys"))
        }
    }

    /// Sets each row's baseline share, and adds the rows that only the baseline has. Events are paired by name.
    pub(crate) fn apply(
        &self,
        ranking: &mut Ranking,
        keys: &SortKeys,
        names: &mut Names,
        events: &Events,
    ) -> Result<()> {
        let old_events: BTreeMap<&str, u32> = self.event_names.iter().map(String::as_str).zip(0..).collect();
        let new_events: BTreeMap<&str, u32> =
            events.list.iter().map(|event| event.name.as_str()).zip(0..).collect();
        if !old_events.keys().any(|name| new_events.contains_key(name)) {
            return Err(Error::argument("the two reports have no event in common"));
        }
        let mut is_matched = memory::collect(self.shares.iter().map(|_| false), WHAT)?;
        for Ranked { row, values, .. } in &mut ranking.rows {
            let name = events.list.get(row.event as usize).map(|event| event.name.as_str());
            let Some(&old_event) = name.and_then(|name| old_events.get(name)) else { continue };
            if let Some(index) = self.shares.find(&(old_event, keys.texts(values, names, events)?)) {
                row.baseline_share = self.shares[index as usize].1;
                is_matched[index as usize] = true;
            }
        }
        for (((old_event, texts), share), _) in
            self.shares.iter().zip(is_matched).filter(|(_, is_matched)| !is_matched)
        {
            let name = self.event_names.get(*old_event as usize);
            let Some(&event) = name.and_then(|name| new_events.get(name.as_str())) else { continue };
            let values = texts
                .iter()
                .map(|text| names.intern(text.to_bytes()).map(Value::Text))
                .collect::<Result<_>>()?;
            let row = Row { event, baseline_share: *share, ..Row::default() };
            memory::push(&mut ranking.rows, Ranked { row, values, first_node: NO_NODE }, WHAT)?;
        }
        Ok(())
    }
}
