//! Dropping the samples that a PMU cannot filter out itself.
//!
//! AMD's IBS samples every kind of operation. An event that asked only for loads, only for stores, or for one
//! privilege level then has a [`Filter`] in its evsel.

use perfev_data::record::{Decoder, IdIndex};
use perfev_events::Filter;

/// Applies each evsel's [`Filter`] to its samples.
pub struct SampleFilter {
    is_active: bool,
}

impl SampleFilter {
    /// The filter for the evsels of `id_index`.
    pub fn new(id_index: &IdIndex) -> Self {
        Self { is_active: id_index.evsels().iter().any(|evsel| evsel.filter != Filter::default()) }
    }

    /// Whether any evsel has a filter. If none has, every sample is kept.
    #[inline]
    pub fn is_active(&self) -> bool {
        self.is_active
    }

    /// Whether to deliver a sample. One that is malformed, or whose id is unknown, is left for the sink to judge.
    pub fn keeps(&self, sample: &[u64], id_index: &mut IdIndex) -> bool {
        if !self.is_active {
            return true;
        }
        let Some(evsel) = id_index.sampler_of(sample) else { return true };
        let filter = id_index.evsels()[evsel as usize].filter;
        let mut counts = Vec::new();
        let mut decoder = Decoder::new(id_index, &mut counts, 0);
        if decoder.decode(sample).is_none() {
            return true;
        }
        filter.keeps(decoder.record())
    }
}
