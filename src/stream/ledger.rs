//! The books: every loss is counted once and shown once, whether or not the kernel wrote a record for it.

use super::*;
use crate::abi::*;
use crate::record::made::{self, Stamp};
use crate::record::{Catalog, Decoder, Filter, kind};
use crate::sys::{AuxArea, Control, Fd, prefetch_after};
use crate::uapi::{AUX_FLAG_TRUNCATED, MISC_FILTERED_OUT};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use zerocopy::IntoBytes;

/// The running totals of `perfev_stats`.
#[derive(Default)]
pub struct Tally {
    samples: AtomicU64,
    records: AtomicU64,
    pub lost_kernel: AtomicU64,
    pub lost_queue: AtomicU64,
    pub lost_queue_other: AtomicU64,
    lost_hardware: AtomicU64,
    pub lost_aux_bytes: AtomicU64,
    pub stacks_cut: AtomicU64,
    throttles: AtomicU64,
    pub late: AtomicU64,
    pub cpu_gaps: AtomicU64,
    aux_gaps: AtomicU64,
    /// Set when a full AUX area has made the kernel disable its event.
    pub trace_stopped: AtomicBool,
}

impl Tally {
    pub(super) fn delivered(&self, samples: u64, records: u64) {
        self.samples.fetch_add(samples, Relaxed);
        self.records.fetch_add(records, Relaxed);
    }

    /// Counts what a record of the kernel's reports.
    pub fn note(&self, words: &[u64]) {
        let (total, amount) = match (kind(words[0]), words) {
            (PERFEV_RECORD_LOST, &[_, _id, lost, ..]) => (&self.lost_kernel, lost),
            (PERFEV_RECORD_LOST_SAMPLES, &[head, lost, ..])
                if record::misc(head) & MISC_FILTERED_OUT == 0 =>
            {
                (&self.lost_hardware, lost)
            }
            (PERFEV_RECORD_THROTTLE, _) => (&self.throttles, 1),
            (PERFEV_RECORD_AUX, &[_, _offset, _len, flags, ..]) => {
                (&self.aux_gaps, flags & AUX_FLAG_TRUNCATED)
            }
            _ => return,
        };
        total.fetch_add(amount, Relaxed);
    }

    pub fn stats(&self) -> perfev_stats {
        perfev_stats {
            size: size_field::<perfev_stats>(),
            samples: self.samples.load(Relaxed),
            records: self.records.load(Relaxed),
            lost_kernel: self.lost_kernel.load(Relaxed),
            lost_queue: self.lost_queue.load(Relaxed),
            lost_queue_other: self.lost_queue_other.load(Relaxed),
            lost_hardware: self.lost_hardware.load(Relaxed),
            lost_aux_bytes: self.lost_aux_bytes.load(Relaxed),
            stacks_cut: self.stacks_cut.load(Relaxed),
            throttles: self.throttles.load(Relaxed),
            late: self.late.load(Relaxed),
            cpu_gaps: self.cpu_gaps.load(Relaxed),
            aux_gaps: self.aux_gaps.load(Relaxed),
            ..perfev_stats::default()
        }
    }
}

/// One ring's books.
pub(super) struct Account {
    pub stamp: Stamp,
    /// The event that the ring was mapped from.
    pub owner: Arc<Fd>,
    pub aux: Option<AuxArea>,
    /// The sum of the kernel's LOST records.
    pub announced: u64,
    /// The sum of those that we passed on or made, which runs ahead of it after a final loss.
    pub reported: u64,
}

pub(super) struct Ledger {
    pub accounts: Vec<Account>,
    pub backlog: Backlog,
    pub catalog: Catalog,
    pub tally: Arc<Tally>,
    /// Whether any origin has a filter, so that samples need a closer look too.
    pub filters: bool,
}

impl Ledger {
    pub fn new(catalog: Catalog, tally: Arc<Tally>) -> Self {
        let filters = catalog.origins().iter().any(|origin| origin.filter != Filter::default());
        let mut backlog = Backlog::default();
        backlog.words.reserve(256);
        Self { accounts: Vec::new(), backlog, catalog, tally, filters }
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
                    let time = self.catalog.time_of(words).unwrap_or(0);
                    self.report_loss(ring, total, time);
                    return false;
                }
                account.reported = total;
            }
            (PERFEV_RECORD_AUX, &[_, offset, len, flags, ..]) => {
                let time = self.catalog.time_of(words).unwrap_or(0);
                self.take_trace(ring, offset, len, time);
                self.tally.trace_stopped.fetch_or(flags & AUX_FLAG_TRUNCATED != 0, Relaxed);
            }
            _ => {}
        }
        self.tally.note(words);
        true
    }

    fn is_wanted(&mut self, sample: &[u64]) -> bool {
        let filter =
            self.catalog.sampler_of(sample).map(|origin| self.catalog.origins()[origin as usize].filter);
        let mut counts = Vec::new();
        let mut decoder = Decoder::new(&mut self.catalog, &mut counts, 0);
        decoder.decode(sample).is_none()
            || filter.is_none_or(|filter| filter.keeps(sample[0], decoder.record().data_src))
    }

    /// Makes a LOST record for as much of a ring's `total` as the consumer has not been told of.
    pub fn report_loss(&mut self, ring: usize, total: u64, time: u64) {
        let account = &mut self.accounts[ring];
        if total > account.reported {
            let news = total - std::mem::replace(&mut account.reported, total);
            Stamp { time, ..account.stamp }.lost(&mut self.backlog.words, news);
            self.tally.lost_kernel.fetch_add(news, Relaxed);
        }
    }

    fn take_trace(&mut self, ring: usize, offset: u64, len: u64, time: u64) {
        let (account, out) = (&mut self.accounts[ring], &mut self.backlog.words);
        let Some(aux) = account.aux.as_mut().filter(|aux| len != 0 && len <= aux.len() as u64) else {
            self.tally.lost_aux_bytes.fetch_add(len, Relaxed);
            return;
        };
        let words = len.div_ceil(8) as usize;
        if out.try_reserve(record::AUXTRACE_WORDS + words).is_err() {
            self.tally.lost_aux_bytes.fetch_add(len, Relaxed);
            return aux.take(offset.wrapping_add(len), &mut []);
        }
        out.extend_from_slice(&made::auxtrace(8 * words, offset, time, ring, account.stamp.cpu));
        let start = out.len();
        out.resize(start + words, 0);
        aux.take(offset, &mut out[start..].as_mut_bytes()[..len as usize]);
    }

    pub fn pause(&self, ring: usize, paused: bool) -> crate::sys::SysResult<u64> {
        self.accounts[ring].owner.control(Control::Pause(paused))
    }
}
