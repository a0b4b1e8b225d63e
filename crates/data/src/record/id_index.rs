//! Which event wrote a record, found by the id that the record carries.

use super::id_table::IdTable;
use super::layout::Layout;
use super::words::{FIRST_TOOL_TYPE, kind};
use perfev_core::abi::{
    PERFEV_RECORD_SAMPLE, PERFEV_SAMPLE_ID, PERFEV_SAMPLE_IDENTIFIER, PERFEV_SAMPLE_TIME,
};
use perfev_core::error::Result;
use perfev_core::lock::Mutex;
use perfev_core::memory;
use perfev_core::uapi::Attr;
use perfev_events::Filter;
use std::sync::Arc;

const WHAT: &str = "the index of the events";

/// One attr that writes records, as perf's evsel is: one part of one event.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evsel {
    /// The index of the event.
    pub event: u32,
    /// The index of the part, within the event.
    pub part: u32,
    /// Where its records keep their fields.
    pub layout: Layout,
    /// Whether it writes samples, rather than only side-band records.
    pub samples: bool,
    /// The fixed period, or 0.
    pub period: u64,
    /// Which of its samples the library keeps.
    pub filter: Filter,
    /// Whether it competes for a hardware counter, and so may be multiplexed.
    pub needs_counter: bool,
    /// Whether its samples may carry the id of another process's event.
    shares_its_samples: bool,
}

impl Evsel {
    /// An evsel that keeps all its samples.
    pub fn new(event: usize, part: usize, attr: &Attr) -> Self {
        Self {
            event: event as u32,
            part: part as u32,
            layout: Layout::of(attr),
            samples: attr.rate != 0,
            period: attr.fixed_period().unwrap_or(0),
            filter: Filter::default(),
            needs_counter: false,
            shares_its_samples: attr.shares_its_samples(),
        }
    }
}

/// What became known after the clones of an index were made.
#[derive(Default)]
struct Published {
    /// From a pipe whose attrs arrive between its records.
    evsels: Vec<Evsel>,
    /// From such a pipe, or from a CPU or a thread that joined later.
    ids: Vec<PublishedId>,
}

/// An id, and the index of the evsel that has it.
#[derive(Clone, Copy)]
struct PublishedId {
    id: u64,
    evsel: u32,
}

/// The evsels of a stream of records, by their ids. Each user has a clone, so that a look-up takes no lock.
#[derive(Clone, Default)]
pub struct IdIndex {
    evsels: Vec<Evsel>,
    ids: IdTable,
    /// Shared by all clones. A clone looks here when it meets an id that it does not know.
    published: Arc<Mutex<Published>>,
    /// How much of `published` this clone has taken in.
    n_published_evsels: usize,
    n_published_ids: usize,
    /// How many evsels write samples.
    n_samplers: usize,
    /// Set if only one does, which saves looking at the ids of samples.
    only_sampler: Option<u32>,
    /// How many evsels may get samples with an unknown id.
    n_sharers: usize,
    /// The evsel for samples whose id is unknown. Linux 6.12 gives all samplers of one software event the id of
    /// the first, which may be another process's. `None` unless exactly one of ours can be affected.
    pub unknown_id_evsel: Option<u32>,
    common_time_word: Option<usize>,
    /// The index of the id among a sample's words.
    id_word_in_sample: Option<usize>,
    /// The distance of the id from the end of any other record, in words.
    id_word_from_end: Option<usize>,
}

impl IdIndex {
    /// An empty index that takes at least this many evsels and ids without allocating. Both are rounded up to a
    /// power of two.
    pub(crate) fn try_with_capacity(n_evsels: usize, n_ids: usize) -> Result<Self> {
        let mut evsels = Vec::new();
        memory::reserve(&mut evsels, n_evsels.next_power_of_two(), WHAT)?;
        Ok(Self { evsels, ids: IdTable::try_with_capacity(n_ids)?, ..Self::default() })
    }

    /// A clone with the same capacity.
    pub(crate) fn try_clone(&self) -> Result<Self> {
        let mut evsels = Vec::new();
        memory::reserve(&mut evsels, self.evsels.capacity(), WHAT)?;
        evsels.extend_from_slice(&self.evsels);
        Ok(Self { evsels, ids: self.ids.try_clone()?, published: Arc::clone(&self.published), ..*self })
    }

    /// Adds an evsel to this clone only, and returns its index.
    pub fn add(&mut self, evsel: Evsel, ids: &[u64]) -> u32 {
        let index = self.evsels.len() as u32;
        let layout = evsel.layout;
        let time_word = layout.sample_word(PERFEV_SAMPLE_TIME);
        if index == 0 {
            // A stream can only be parsed if all its events agree on where the id is.
            let id_fields = [PERFEV_SAMPLE_IDENTIFIER, PERFEV_SAMPLE_ID];
            self.id_word_in_sample = id_fields.iter().find_map(|&field| layout.sample_word(field));
            self.id_word_from_end = id_fields.iter().find_map(|&field| layout.sample_id_word(field));
            self.common_time_word = time_word;
        } else if self.common_time_word != time_word {
            self.common_time_word = None;
        }
        if evsel.samples {
            self.n_samplers += 1;
            self.only_sampler = (self.n_samplers == 1).then_some(index);
        }
        if evsel.shares_its_samples {
            self.n_sharers += 1;
            self.unknown_id_evsel = (self.n_sharers == 1).then_some(index);
        }
        self.evsels.push(evsel);
        for &id in ids {
            self.ids.insert(id, index);
        }
        index
    }

    /// Makes ids known to every clone.
    pub fn publish_ids(&self, ids: &[u64], evsel: u32) -> Result<()> {
        let mut published = self.published.lock();
        memory::reserve(&mut published.ids, ids.len(), WHAT)?;
        published.ids.extend(ids.iter().map(|&id| PublishedId { id, evsel }));
        Ok(())
    }

    /// Appends an evsel to every clone. Ask [`IdIndex::can_grow_to`] first.
    pub(crate) fn publish_evsel(&self, evsel: Evsel) -> Result<()> {
        memory::push(&mut self.published.lock().evsels, evsel, WHAT)
    }

    /// Whether publishing can bring the clones to this many evsels and ids in all. They must have the capacity,
    /// as a look-up cannot report a lack of memory. And a clone with a single sampler ignores the ids of samples,
    /// so it would never notice a second.
    pub(crate) fn can_grow_to(&self, n_evsels: usize, n_ids: usize) -> bool {
        let would_notice = n_evsels == self.evsels.len() || self.n_samplers > 1;
        would_notice && n_evsels <= self.evsels.capacity() && n_ids <= self.ids.capacity()
    }

    /// Takes in what was published since the last time.
    pub(crate) fn catch_up(&mut self) {
        let shared = Arc::clone(&self.published);
        let published = shared.lock();
        for &evsel in &published.evsels[self.n_published_evsels..] {
            self.add(evsel, &[]);
        }
        for &PublishedId { id, evsel } in &published.ids[self.n_published_ids..] {
            self.ids.insert(id, evsel);
        }
        self.n_published_evsels = published.evsels.len();
        self.n_published_ids = published.ids.len();
    }

    /// The evsels, in the order in which they were added.
    #[inline]
    pub fn evsels(&self) -> &[Evsel] {
        &self.evsels
    }

    /// Whether exactly one evsel writes samples.
    #[inline]
    pub fn has_one_sampler(&self) -> bool {
        self.only_sampler.is_some()
    }

    /// The index of the time among a sample's words, if it is the same for every evsel.
    #[inline]
    pub fn common_time_word(&self) -> Option<usize> {
        self.common_time_word
    }

    /// The index of the evsel that has this id.
    #[inline]
    pub fn find(&mut self, id: u64) -> Option<u32> {
        self.ids.get(id).or_else(|| self.find_published(id))
    }

    #[cold]
    fn find_published(&mut self, id: u64) -> Option<u32> {
        self.catch_up();
        self.ids.get(id)
    }

    /// The index of a sample's evsel, or `None` if its id is unknown.
    #[inline(always)]
    pub fn sampler_of(&mut self, sample: &[u64]) -> Option<u32> {
        match (self.only_sampler, self.id_word_in_sample) {
            (Some(only), _) => Some(only),
            (None, Some(word)) if self.evsels.len() > 1 => {
                self.find(*sample.get(word)?).or(self.unknown_id_evsel)
            }
            (None, _) => (!self.evsels.is_empty()).then_some(0),
        }
    }

    /// The evsel of a kernel record other than a sample. When a tool synthesizes such a record, it leaves the id
    /// out and uses the first evsel's layout.
    pub fn writer_of(&mut self, record: &[u64]) -> Option<&Evsel> {
        if kind(record[0]) >= FIRST_TOOL_TYPE {
            return None;
        }
        let id = self.id_word_from_end.and_then(|from_end| record.get(record.len().checked_sub(from_end)?));
        let index = id.and_then(|&id| self.find(id)).unwrap_or(0);
        self.evsels.get(index as usize)
    }

    /// The time of a record of any type, if it has one.
    pub fn time_of(&mut self, record: &[u64]) -> Option<u64> {
        let word = if kind(record[0]) != PERFEV_RECORD_SAMPLE {
            let from_end = self.writer_of(record)?.layout.sample_id_word(PERFEV_SAMPLE_TIME)?;
            record.len().checked_sub(from_end)?
        } else if let Some(word) = self.common_time_word {
            word
        } else {
            let evsel = self.sampler_of(record)?;
            self.evsels[evsel as usize].layout.sample_word(PERFEV_SAMPLE_TIME)?
        };
        record.get(word).copied()
    }
}
