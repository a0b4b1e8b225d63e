//! Turns one record at a time into a `perfev_record` that points into the record's own words.

use super::body::CBody;
use super::sample::{decode_callchain, decode_raw};
use super::{
    Cursor, Evsel, IdIndex, Layout, PERFEV_NO_EVENT, PERFEV_RECORD_SAMPLE, PERFEV_SAMPLE_CALLCHAIN,
    PERFEV_SAMPLE_CPU, PERFEV_SAMPLE_ID, PERFEV_SAMPLE_IDENTIFIER, PERFEV_SAMPLE_PERIOD, PERFEV_SAMPLE_RAW,
    PERFEV_SAMPLE_STREAM_ID, PERFEV_SAMPLE_TID, PERFEV_SAMPLE_TIME, PERFEV_SAMPLE_WEIGHT,
    PERFEV_SAMPLE_WEIGHT_STRUCT, Record, halves, header, kind, misc, perfev_count, perfev_record, size,
    size_field, synthesize,
};

const NO_ORIGIN: u32 = u32::MAX;
const KIND_AND_ODD_SIZE: u64 = header(u32::MAX, 0, 7);

pub struct Decoder<'a> {
    pub(super) id_index: &'a mut IdIndex,
    /// Backs `record.counts`; the caller keeps it, so that it is allocated once.
    pub(super) counts: &'a mut Vec<perfev_count>,
    pub(super) record: perfev_record,
    pub(super) layout: Layout,
    body: CBody,
    /// The evsel whose samples `record` is set up for: a run of them only rewrites what they carry.
    prepared_for: u32,
}

impl<'a> Decoder<'a> {
    /// `time` stands in for that of records without one, until a record has its own.
    pub fn new(id_index: &'a mut IdIndex, counts: &'a mut Vec<perfev_count>, time: u64) -> Self {
        let record = perfev_record { time, ..perfev_record::default() };
        Self {
            id_index,
            counts,
            record,
            layout: Layout::default(),
            body: CBody::None,
            prepared_for: NO_ORIGIN,
        }
    }

    /// The record decoded last. Its pointers are good while that record's words are.
    #[inline(always)]
    pub fn record(&self) -> &perfev_record {
        &self.record
    }

    /// The record decoded last, whose words these are, for the Rust API.
    #[inline]
    pub fn view<'r>(&'r self, words: &'r [u64]) -> Record<'r> {
        Record { decoded: &self.record, body: &self.body, words, counts: self.counts }
    }

    /// `None` if the record is too short for what its layout promises.
    #[inline(always)]
    pub fn decode(&mut self, words: &[u64]) -> Option<()> {
        let head = *words.first()?;
        if kind(head) != PERFEV_RECORD_SAMPLE {
            return self.decode_other(words);
        }
        let evsel = self.id_index.sampler_of(words).unwrap_or(NO_ORIGIN - 1);
        if evsel != self.prepared_for {
            self.prepare_for_samples(evsel);
        }
        self.point_at(words);
        self.decode_sample(words)
    }

    /// After a sample, decodes the next ones of the same event for `each`, until that gives false. It skips all
    /// that is the same for them, and leaves whatever is unusual or malformed in `rest`.
    #[inline(always)]
    pub fn decode_like(&mut self, rest: &mut &[u64], each: impl FnMut(Record<'_>) -> bool) {
        match self.layout.following {
            _ if !self.layout.is_usual() || self.prepared_for == NO_ORIGIN => {}
            0 => self.decode_run(rest, each, |_, _| Some(())),
            PERFEV_SAMPLE_CALLCHAIN => {
                self.decode_run(rest, each, |this, mut from| decode_callchain(&mut this.record, &mut from))
            }
            PERFEV_SAMPLE_RAW => {
                self.decode_run(rest, each, |this, mut from| decode_raw(&mut this.record, &mut from))
            }
            _ => self.decode_run(rest, each, Self::decode_following),
        }
    }

    #[inline(always)]
    fn decode_run(
        &mut self,
        rest: &mut &[u64],
        mut each: impl FnMut(Record<'_>) -> bool,
        following: impl Fn(&mut Self, Cursor<'_>) -> Option<()>,
    ) {
        // With one sampler, any id will do: a ring has one for each thread.
        let (first_id, id_mask) =
            (self.record.id, if self.id_index.has_one_sampler() { 0 } else { u64::MAX });
        let (has_period, mut left) = (self.layout.leading & PERFEV_SAMPLE_PERIOD != 0, *rest);
        while let Some(&head) = left.first()
            && head & KIND_AND_ODD_SIZE == u64::from(PERFEV_RECORD_SAMPLE)
            && let Some((words @ &[_, id, ip, ids, time, cpu, ref others @ ..], after)) =
                left.split_at_checked(size(head) / 8)
            && (id ^ first_id) & id_mask == 0
        {
            let (record, mut from) = (&mut self.record, Cursor(others));
            (record.id, record.ip, record.time, record.cpu) = (id, ip, time, cpu as i32);
            (record.pid, record.tid) = halves(ids);
            if has_period {
                let Some(period) = from.word() else { break };
                record.period = period;
            }
            self.point_at(words);
            if following(self, from).is_none() {
                break;
            }
            left = after;
            if !each(self.view(words)) {
                break;
            }
        }
        *rest = left;
    }

    #[inline(always)]
    fn point_at(&mut self, words: &[u64]) {
        self.record.misc = misc(words[0]);
        self.record.n_bytes = size(words[0]) as u32;
        self.record.bytes = words.as_ptr().cast();
    }

    fn clear(&mut self, kind: u32, evsel: Option<Evsel>) {
        self.prepared_for = NO_ORIGIN;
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
        self.clear(PERFEV_RECORD_SAMPLE, evsel);
        self.prepared_for = index;
        self.record.period = evsel.map_or(0, |evsel| evsel.period);
        let fixed_period = if self.record.period != 0 { PERFEV_SAMPLE_PERIOD } else { 0 };
        self.record.fields = with_implied(self.layout.leading | self.layout.following | fixed_period);
    }

    #[inline(never)]
    fn decode_other(&mut self, words: &[u64]) -> Option<()> {
        let head = words[0];
        let evsel = self.id_index.writer_of(words).copied();
        self.clear(kind(head), evsel);
        if kind(head) == synthesize::TRACE_SAMPLE {
            return synthesize::decode_trace_sample(words, &mut self.record);
        }
        self.point_at(words);
        let (content, trailer) =
            words[1..].split_at((words.len() - 1).checked_sub(self.layout.sample_id_words())?);
        self.decode_trailer(trailer)?;
        self.body = self.decode_body(head, content)?;
        self.record.body = self.body.pointer();
        Some(())
    }

    fn decode_trailer(&mut self, trailer: &[u64]) -> Option<()> {
        let (record, present, mut from) = (&mut self.record, self.layout.trailer, Cursor(trailer));
        record.n_trailer = 8 * trailer.len() as u32;
        record.fields = with_implied(present);
        (record.pid, record.tid) = halves(from.field(present & PERFEV_SAMPLE_TID)?);
        // Tools give 0 to the records that they make up.
        record.time =
            Some(from.field(present & PERFEV_SAMPLE_TIME)?).filter(|&time| time != 0).unwrap_or(record.time);
        record.id = from.field(present & PERFEV_SAMPLE_ID)?;
        record.stream_id = from.field(present & PERFEV_SAMPLE_STREAM_ID)?;
        record.cpu = from.field(present & PERFEV_SAMPLE_CPU)? as i32;
        record.id = from.word().unwrap_or(record.id);
        Some(())
    }
}

/// Adds the bits of the members that another bit fills too.
fn with_implied(fields: u64) -> u64 {
    let implied =
        [(PERFEV_SAMPLE_IDENTIFIER, PERFEV_SAMPLE_ID), (PERFEV_SAMPLE_WEIGHT_STRUCT, PERFEV_SAMPLE_WEIGHT)];
    implied.iter().filter(|(by, _)| fields & by != 0).fold(fields, |all, (_, bit)| all | bit)
}
