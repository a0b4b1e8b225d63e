//! Which event wrote a record, found by the id that the record carries.

use super::{FIRST_TOOL_TYPE, Layout, kind};
use perfev_core::abi::{
    PERFEV_RECORD_SAMPLE, PERFEV_SAMPLE_ID, PERFEV_SAMPLE_IDENTIFIER, PERFEV_SAMPLE_TIME,
};
use perfev_core::lock::Mutex;
use perfev_core::uapi::Attr;
use perfev_events::Filter;
use std::sync::Arc;

/// One part of one event, as a writer of records.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evsel {
    pub event: u32,
    pub part: u32,
    pub layout: Layout,
    pub samples: bool,
    /// The fixed period, or 0.
    pub period: u64,
    pub filter: Filter,
}

impl Evsel {
    pub fn new(event: usize, part: usize, attr: &Attr) -> Self {
        let (samples, period) = (attr.rate != 0, attr.fixed_period().unwrap_or(0));
        let (layout, filter) = (Layout::of(attr), Filter::default());
        Self { event: event as u32, part: part as u32, layout, samples, period, filter }
    }
}

/// Each user has a clone, so that a look-up takes no lock.
#[derive(Clone, Default)]
pub struct IdIndex {
    evsels: Vec<Evsel>,
    ids: IdTable,
    /// Ids that were born after the clones were made, when a CPU came back.
    later_ids: Arc<Mutex<Vec<(u64, u32)>>>,
    n_later_ids_seen: usize,
    /// Set if only one evsel samples, which saves looking at ids.
    only_sampler: Option<u32>,
    /// Takes the samples that carry the id of another program's event.
    pub unknown_id_evsel: Option<u32>,
    /// Set if the time is the same word in every evsel's samples.
    common_time_word: Option<usize>,
    sample_id_word: Option<usize>,
    trailer_id_word: Option<usize>,
}

impl IdIndex {
    /// Returns the evsel's index.
    pub fn add(&mut self, evsel: Evsel, ids: &[u64]) -> u32 {
        let (index, layout) = (self.evsels.len() as u32, evsel.layout);
        let time_word = layout.sample_word(PERFEV_SAMPLE_TIME);
        if index == 0 {
            // A stream can only be parsed if all its events agree on where the id is.
            let id_fields = [PERFEV_SAMPLE_IDENTIFIER, PERFEV_SAMPLE_ID];
            self.sample_id_word = id_fields.iter().find_map(|&field| layout.sample_word(field));
            self.trailer_id_word = id_fields.iter().find_map(|&field| layout.sample_id_word(field));
            self.common_time_word = time_word;
        } else if self.common_time_word != time_word {
            self.common_time_word = None;
        }
        if evsel.samples {
            self.only_sampler = self.evsels.iter().all(|other| !other.samples).then_some(index);
        }
        self.evsels.push(evsel);
        ids.iter().for_each(|&id| self.ids.insert(id, index));
        index
    }

    /// Makes an id known to every clone.
    pub fn publish(&self, id: u64, evsel: u32) {
        self.later_ids.lock().push((id, evsel));
    }

    pub fn evsels(&self) -> &[Evsel] {
        &self.evsels
    }

    #[inline(always)]
    pub fn has_one_sampler(&self) -> bool {
        self.only_sampler.is_some()
    }

    pub fn common_time_word(&self) -> Option<usize> {
        self.common_time_word
    }

    #[inline(always)]
    pub fn find(&mut self, id: u64) -> Option<u32> {
        self.ids.get(id).or_else(|| self.find_later(id))
    }

    #[cold]
    fn find_later(&mut self, id: u64) -> Option<u32> {
        let later = self.later_ids.lock();
        later[self.n_later_ids_seen..].iter().for_each(|&(id, evsel)| self.ids.insert(id, evsel));
        self.n_later_ids_seen = later.len();
        self.ids.get(id)
    }

    /// The index of a sample's evsel, or `None` if its id is unknown.
    #[inline(always)]
    pub fn sampler_of(&mut self, sample: &[u64]) -> Option<u32> {
        match (self.only_sampler, self.sample_id_word) {
            (Some(only), _) => Some(only),
            (None, Some(word)) if self.evsels.len() > 1 => {
                self.find(*sample.get(word)?).or(self.unknown_id_evsel)
            }
            (None, _) => (!self.evsels.is_empty()).then_some(0),
        }
    }

    /// The evsel of any other record of the kernel's. Tools leave the id out of those they make up, and
    /// lay them out as the first event does.
    pub fn writer_of(&mut self, record: &[u64]) -> Option<&Evsel> {
        let id = self.trailer_id_word.and_then(|back| record.get(record.len().checked_sub(back)?));
        let index = id.and_then(|&id| self.find(id)).unwrap_or(0);
        self.evsels.get(index as usize).filter(|_| kind(record[0]) < FIRST_TOOL_TYPE)
    }

    pub fn time_of(&mut self, record: &[u64]) -> Option<u64> {
        let word = if kind(record[0]) == PERFEV_RECORD_SAMPLE {
            self.common_time_word.or_else(|| {
                let evsel = self.sampler_of(record)?;
                self.evsels[evsel as usize].layout.sample_word(PERFEV_SAMPLE_TIME)
            })?
        } else {
            record.len().checked_sub(self.writer_of(record)?.layout.sample_id_word(PERFEV_SAMPLE_TIME)?)?
        };
        record.get(word).copied()
    }
}

/// An open-addressed table: the standard one's hash would cost as much as decoding the sample.
#[derive(Clone, Default)]
struct IdTable {
    /// An id, and its evsel plus one; 0 marks a free slot.
    slots: Vec<(u64, u32)>,
    used: usize,
}

impl IdTable {
    #[inline(always)]
    fn slot_of(&self, id: u64) -> Option<usize> {
        let mask = self.slots.len().checked_sub(1)?;
        let mut at = ((id ^ id >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize & mask;
        while self.slots[at].0 != id && self.slots[at].1 != 0 {
            at = (at + 1) & mask;
        }
        Some(at)
    }

    #[inline(always)]
    fn get(&self, id: u64) -> Option<u32> {
        self.slots[self.slot_of(id)?].1.checked_sub(1)
    }

    fn insert(&mut self, id: u64, evsel: u32) {
        if self.used * 2 >= self.slots.len() {
            let grown = Self { slots: vec![(0, 0); (self.slots.len() * 2).max(64)], used: 0 };
            for (id, evsel) in std::mem::replace(self, grown).slots.into_iter().filter(|slot| slot.1 != 0) {
                self.insert(id, evsel - 1);
            }
        }
        if let Some(at) = self.slot_of(id) {
            self.slots[at] = (id, evsel + 1);
            self.used += 1;
        }
    }
}
