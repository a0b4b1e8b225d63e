//! Turns one record at a time into a `perfev_record` that points into the record's own words.

use super::body::{self, CBody};
use super::cursor::Cursor;
use super::id_index::{Evsel, IdIndex};
use super::layout::Layout;
use super::view::Record;
use super::words::{halves, header, kind, misc, size};
use super::{sample, synthesize};
use perfev_core::abi::{
    PERFEV_NO_EVENT, PERFEV_RECORD_READ, PERFEV_RECORD_SAMPLE, PERFEV_SAMPLE_CALLCHAIN, PERFEV_SAMPLE_ID,
    PERFEV_SAMPLE_IDENTIFIER, PERFEV_SAMPLE_PERIOD, PERFEV_SAMPLE_RAW, PERFEV_SAMPLE_WEIGHT,
    PERFEV_SAMPLE_WEIGHT_STRUCT, perfev_count, perfev_record, size_field,
};

/// For `prepared_for`: the last record was not a sample.
const NOT_PREPARED: u32 = u32::MAX;
/// For `prepared_for`: the last record was a sample with an unknown id.
const UNKNOWN_EVSEL: u32 = u32::MAX - 1;
/// Selects a header's type, and the bits of its size that are 0 in a multiple of 8.
const KIND_AND_ODD_SIZE: u64 = header(u32::MAX, 0, 7);

/// Decodes the records of one stream. It holds the record that it decoded last.
pub struct Decoder<'a> {
    id_index: &'a mut IdIndex,
    /// Backs `record.counts`. The caller keeps it, so that it is allocated once.
    counts: &'a mut Vec<perfev_count>,
    record: perfev_record,
    /// That of the record's evsel.
    layout: Layout,
    /// Backs `record.body`.
    body: CBody,
    /// The evsel whose samples `record` is set up for. In a run of them, only the fields that they carry change.
    prepared_for: u32,
}

impl<'a> Decoder<'a> {
    /// A record without a time gets that of the record before it. `time` is for those at the start.
    pub fn new(id_index: &'a mut IdIndex, counts: &'a mut Vec<perfev_count>, time: u64) -> Self {
        Self {
            id_index,
            counts,
            record: perfev_record { time, ..perfev_record::default() },
            layout: Layout::default(),
            body: CBody::None,
            prepared_for: NOT_PREPARED,
        }
    }

    /// The record decoded last. Its pointers are valid for as long as that record's words are.
    #[inline]
    pub fn record(&self) -> &perfev_record {
        &self.record
    }

    /// That of the record decoded last.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The record decoded last, for the Rust API. `words` must be what it was decoded from.
    #[inline]
    pub fn view<'r>(&'r self, words: &'r [u64]) -> Record<'r> {
        Record { decoded: &self.record, body: &self.body, words, counts: self.counts }
    }

    /// For a sample that does not carry its period, when that may have been changed since the open. `period_of`
    /// gives `None` for the attr's own, and 0 if it is not known.
    pub fn correct_period(&mut self, period_of: impl FnOnce(&perfev_record) -> Option<u64>) {
        if self.record.r#type != PERFEV_RECORD_SAMPLE || self.layout.leading & PERFEV_SAMPLE_PERIOD != 0 {
            return;
        }
        // The next sample must not inherit this one's period.
        self.prepared_for = NOT_PREPARED;
        if let Some(period) = period_of(&self.record) {
            self.record.period = period;
            if period == 0 {
                self.record.fields &= !PERFEV_SAMPLE_PERIOD;
            }
        }
    }

    /// Decodes one record. `None` if it is too short for what its layout promises.
    #[inline(always)]
    pub fn decode(&mut self, words: &[u64]) -> Option<()> {
        let head = *words.first()?;
        if kind(head) != PERFEV_RECORD_SAMPLE {
            return self.decode_other(words);
        }
        let evsel = self.id_index.sampler_of(words).unwrap_or(UNKNOWN_EVSEL);
        if evsel != self.prepared_for {
            self.prepare_for_samples(evsel);
        }
        self.point_at(words);
        let mut from = Cursor(&words[1..]);
        sample::decode_leading(&mut self.record, &self.layout, &mut from)?;
        match self.layout.following {
            0 => Some(()),
            PERFEV_SAMPLE_CALLCHAIN => sample::decode_callchain(&mut self.record, &mut from),
            _ => self.decode_following(from),
        }
    }

    /// After a sample, decodes the next samples of the same evsel and gives them to `each`, until that returns
    /// false. It skips the work that is the same for all of them. It stops at any record that is of another kind
    /// or malformed, and leaves that in `rest` for [`Decoder::decode`].
    #[inline(always)]
    pub fn decode_like(&mut self, rest: &mut &[u64], each: impl FnMut(Record<'_>) -> bool) {
        if !self.layout.is_usual() || self.prepared_for == NOT_PREPARED {
            return;
        }
        // Each common layout gets a loop of its own.
        match self.layout.following {
            0 => self.decode_run(rest, each, |_, _| Some(())),
            PERFEV_SAMPLE_CALLCHAIN => self.decode_run(rest, each, |this, mut from| {
                sample::decode_callchain(&mut this.record, &mut from)
            }),
            PERFEV_SAMPLE_RAW => {
                self.decode_run(rest, each, |this, mut from| sample::decode_raw(&mut this.record, &mut from))
            }
            _ => self.decode_run(rest, each, Self::decode_following),
        }
    }

    #[inline(always)]
    fn decode_run(
        &mut self,
        rest: &mut &[u64],
        mut each: impl FnMut(Record<'_>) -> bool,
        decode_following: impl Fn(&mut Self, Cursor<'_>) -> Option<()>,
    ) {
        let first_id = self.record.id;
        // A ring has an id for each thread. With one sampler they all mean the same evsel, so none is compared.
        let id_mask = if self.id_index.has_one_sampler() { 0 } else { u64::MAX };
        let has_period = self.layout.leading & PERFEV_SAMPLE_PERIOD != 0;
        let mut left = *rest;
        while let Some(&head) = left.first()
            && head & KIND_AND_ODD_SIZE == u64::from(PERFEV_RECORD_SAMPLE)
            && let Some((words @ &[_, id, ip, pid_tid, time, cpu, ref others @ ..], after)) =
                left.split_at_checked(size(head) / 8)
            && (id ^ first_id) & id_mask == 0
        {
            let record = &mut self.record;
            record.id = id;
            record.ip = ip;
            record.time = time;
            record.cpu = cpu as i32;
            (record.pid, record.tid) = halves(pid_tid);
            let mut from = Cursor(others);
            if has_period {
                let Some(period) = from.word() else { break };
                record.period = period;
            }
            self.point_at(words);
            if decode_following(self, from).is_none() {
                break;
            }
            left = after;
            if !each(self.view(words)) {
                break;
            }
        }
        *rest = left;
    }

    /// Out of line, so that the loops stay small and pass it only `self`.
    #[inline(never)]
    fn decode_following(&mut self, from: Cursor<'_>) -> Option<()> {
        sample::decode_following(&mut self.record, &self.layout, self.id_index, self.counts, from)
    }

    #[inline]
    fn point_at(&mut self, words: &[u64]) {
        self.record.misc = misc(words[0]);
        self.record.n_bytes = size(words[0]) as u32;
        self.record.bytes = words.as_ptr().cast();
    }

    /// Starts an empty record. Only the time is kept from the last one.
    fn reset(&mut self, kind: u32, evsel: Option<Evsel>) {
        self.prepared_for = NOT_PREPARED;
        self.layout = evsel.unwrap_or_default().layout;
        self.record = perfev_record {
            size: size_field::<perfev_record>(),
            r#type: kind,
            event: evsel.map_or(PERFEV_NO_EVENT, |evsel| evsel.event),
            part: evsel.map_or(0, |evsel| evsel.part),
            time: self.record.time,
            ..perfev_record::default()
        };
    }

    #[inline(never)]
    fn prepare_for_samples(&mut self, index: u32) {
        let evsel = self.id_index.evsels().get(index as usize).copied();
        self.reset(PERFEV_RECORD_SAMPLE, evsel);
        self.prepared_for = index;
        self.record.period = evsel.map_or(0, |evsel| evsel.period);
        let fixed_period = if self.record.period != 0 { PERFEV_SAMPLE_PERIOD } else { 0 };
        self.record.fields = with_implied(self.layout.leading | self.layout.following | fixed_period);
    }

    #[inline(never)]
    fn decode_other(&mut self, words: &[u64]) -> Option<()> {
        let head = words[0];
        let evsel = self.id_index.writer_of(words).copied();
        self.reset(kind(head), evsel);
        if kind(head) == synthesize::TRACE_SAMPLE {
            return synthesize::decode_trace_sample(words, &mut self.record);
        }
        self.point_at(words);
        let content_len = (words.len() - 1).checked_sub(self.layout.sample_id_words())?;
        let (content, sample_id) = words[1..].split_at(content_len);
        self.record.fields = with_implied(self.layout.sample_id);
        body::decode_sample_id(&mut self.record, self.layout.sample_id, sample_id)?;
        self.body = if kind(head) == PERFEV_RECORD_READ {
            body::decode_read(&mut self.record, self.layout.read_format, self.id_index, self.counts, content)?
        } else {
            body::decode(&mut self.record, head, content)?
        };
        self.record.body = self.body.pointer();
        Some(())
    }
}

/// IDENTIFIER fills the same member of `perfev_record` as ID, and WEIGHT_STRUCT the same as WEIGHT. This adds
/// the plain bit for each, so that a caller need test only that.
fn with_implied(mut fields: u64) -> u64 {
    if fields & PERFEV_SAMPLE_IDENTIFIER != 0 {
        fields |= PERFEV_SAMPLE_ID;
    }
    if fields & PERFEV_SAMPLE_WEIGHT_STRUCT != 0 {
        fields |= PERFEV_SAMPLE_WEIGHT;
    }
    fields
}
