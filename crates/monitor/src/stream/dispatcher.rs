//! The books: every loss is counted once and shown once, whether or not the kernel wrote a record for it.

use super::{Backlog, Flow, Sink, Stats, record};
use perfev_core::abi::{PERFEV_RECORD_AUX, PERFEV_RECORD_LOST, PERFEV_RECORD_SAMPLE};
use perfev_core::uapi::AUX_FLAG_TRUNCATED;
use perfev_data::record::synthesize::{self, SampleId};
use perfev_data::record::{Decoder, IdIndex, kind};
use perfev_events::Filter;
use perfev_sys::{AuxArea, Fd, prefetch_after};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::IntoBytes;

/// One ring's books.
pub(super) struct RingLost {
    pub sample_id: SampleId,
    /// The event that the ring was mapped from.
    pub owner: Arc<Fd>,
    pub aux: Option<AuxArea>,
    /// The sum of the kernel's LOST records.
    pub announced: u64,
    /// The sum of those that we passed on or made, which runs ahead of it after a final loss.
    pub reported: u64,
}

pub(super) struct LostTracker {
    pub accounts: Vec<RingLost>,
    pub backlog: Backlog,
    pub id_index: IdIndex,
    pub stats: Arc<Stats>,
    /// Whether any evsel has a filter, so that samples need a closer look too.
    pub filters: bool,
}

impl LostTracker {
    pub fn new(id_index: IdIndex, stats: Arc<Stats>) -> Self {
        let filters = id_index.evsels().iter().any(|evsel| evsel.filter != Filter::default());
        let mut backlog = Backlog::default();
        backlog.words.reserve(256);
        Self { accounts: Vec::new(), backlog, id_index, stats, filters }
    }

    /// Whether a record needs no closer look.
    #[inline(always)]
    pub fn is_plain(&self, words: &[u64]) -> bool {
        kind(words[0]) == PERFEV_RECORD_SAMPLE && !self.filters
    }

    /// Passes a record from a ring on, and after it whatever it gives rise to.
    #[inline(always)]
    pub fn pass(&mut self, ring: usize, words: &[u64], sink: &mut impl Sink) -> Flow {
        if self.is_plain(words) { sink.take(words) } else { self.pass_with_care(ring, words, sink) }
    }

    /// Passes on the whole records that `run` starts with, and returns how many words that has consumed.
    #[inline(never)]
    pub fn pass_all(&mut self, ring: usize, run: &[u64], sink: &mut impl Sink) -> (usize, Flow) {
        let (mut rest, mut flow) = (run, Ok(()));
        while flow.is_ok()
            && let Some(words) = record::whole(rest)
        {
            rest = &rest[words.len()..];
            prefetch_after(words.as_ptr(), words.len());
            flow = match self.is_plain(words) {
                true => sink.take(words).and_then(|()| sink.take_like(&mut rest)),
                false => self.pass_with_care(ring, words, sink),
            };
        }
        (run.len() - rest.len(), flow)
    }

    #[inline(never)]
    fn pass_with_care(&mut self, ring: usize, words: &[u64], sink: &mut dyn Sink) -> Flow {
        if self.admit(ring, words) {
            sink.take(words)?;
        }
        self.backlog.deliver(sink)
    }

    /// Whether the record goes on as it is. It may leave others in the backlog.
    pub fn admit(&mut self, ring: usize, words: &[u64]) -> bool {
        match (kind(words[0]), words) {
            (PERFEV_RECORD_SAMPLE, _) => return !self.filters || self.is_wanted(words),
            (PERFEV_RECORD_LOST, &[_, _id, lost, ..]) => {
                let account = &mut self.accounts[ring];
                let is_all_news = account.announced == account.reported;
                account.announced = account.announced.saturating_add(lost);
                let total = account.announced;
                if !is_all_news {
                    let time = self.id_index.time_of(words).unwrap_or(0);
                    self.report_loss(ring, total, time);
                    return false;
                }
                account.reported = total;
            }
            (PERFEV_RECORD_AUX, &[_, offset, len, flags, ..]) => {
                let time = self.id_index.time_of(words).unwrap_or(0);
                self.take_trace(ring, offset, len, time);
                self.stats.trace_stopped.fetch_or(flags & AUX_FLAG_TRUNCATED != 0, Relaxed);
            }
            _ => {}
        }
        self.stats.note(words);
        true
    }

    fn is_wanted(&mut self, sample: &[u64]) -> bool {
        let filter =
            self.id_index.sampler_of(sample).map(|evsel| self.id_index.evsels()[evsel as usize].filter);
        let mut counts = Vec::new();
        let mut decoder = Decoder::new(&mut self.id_index, &mut counts, 0);
        decoder.decode(sample).is_none()
            || filter.is_none_or(|filter| filter.keeps(record::misc(sample[0]), decoder.record().data_src))
    }

    /// Makes a LOST record for as much of a ring's `total` as the consumer has not been told of.
    pub fn report_loss(&mut self, ring: usize, total: u64, time: u64) {
        let account = &mut self.accounts[ring];
        if total > account.reported {
            let news = total - std::mem::replace(&mut account.reported, total);
            SampleId { time, ..account.sample_id }.lost(&mut self.backlog.words, news);
            self.stats.lost_kernel.fetch_add(news, Relaxed);
        }
    }

    fn take_trace(&mut self, ring: usize, offset: u64, len: u64, time: u64) {
        let (account, out) = (&mut self.accounts[ring], &mut self.backlog.words);
        let Some(aux) = account.aux.as_mut().filter(|aux| len != 0 && len <= aux.len() as u64) else {
            self.stats.lost_aux_bytes.fetch_add(len, Relaxed);
            return;
        };
        let words = len.div_ceil(8) as usize;
        if out.try_reserve(record::AUXTRACE_WORDS + words).is_err() {
            self.stats.lost_aux_bytes.fetch_add(len, Relaxed);
            return aux.take(offset.wrapping_add(len), &mut []);
        }
        out.extend_from_slice(&synthesize::auxtrace(8 * words, offset, time, ring, account.sample_id.cpu));
        let start = out.len();
        out.resize(start + words, 0);
        aux.take(offset, &mut out[start..].as_mut_bytes()[..len as usize]);
    }
}
