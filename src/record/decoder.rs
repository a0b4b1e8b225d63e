//! Turns one record at a time into a `perfev_record` that points into the record's own words.

use super::body::Body;
use super::sample::{decode_callchain, decode_raw};
use super::*;

const NO_ORIGIN: u32 = u32::MAX;
const KIND_AND_ODD_SIZE: u64 = header(u32::MAX, 0, 7);

pub struct Decoder<'a> {
    pub(super) catalog: &'a mut Catalog,
    /// Backs `record.counts`; the caller keeps it, so that it is allocated once.
    pub(super) counts: &'a mut Vec<perfev_count>,
    pub(super) record: perfev_record,
    pub(super) layout: Layout,
    body: Body,
    /// The origin whose samples `record` is set up for: a run of them only rewrites what they carry.
    prepared_for: u32,
}

impl<'a> Decoder<'a> {
    /// `time` stands in for that of records without one, until a record has its own.
    pub fn new(catalog: &'a mut Catalog, counts: &'a mut Vec<perfev_count>, time: u64) -> Self {
        let record = perfev_record { time, ..perfev_record::default() };
        Self { catalog, counts, record, layout: Layout::default(), body: Body::None, prepared_for: NO_ORIGIN }
    }

    /// The record decoded last. Its pointers are good while that record's words are.
    #[inline(always)]
    pub fn record(&self) -> &perfev_record {
        &self.record
    }

    /// `None` if the record is too short for what its layout promises.
    #[inline(always)]
    pub fn decode(&mut self, words: &[u64]) -> Option<()> {
        let head = *words.first()?;
        if kind(head) != PERFEV_RECORD_SAMPLE {
            return self.decode_other(words);
        }
        let origin = self.catalog.sampler_of(words).unwrap_or(NO_ORIGIN - 1);
        if origin != self.prepared_for {
            self.prepare_for_samples(origin);
        }
        self.point_at(words);
        self.decode_sample(words)
    }

    /// After a sample, decodes the next ones of the same event for `each`, until that gives false. It skips all
    /// that is the same for them, and leaves whatever is unusual or malformed in `rest`.
    #[inline(always)]
    pub fn decode_like(&mut self, rest: &mut &[u64], each: impl FnMut(&perfev_record) -> bool) {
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
        mut each: impl FnMut(&perfev_record) -> bool,
        following: impl Fn(&mut Self, Cursor<'_>) -> Option<()>,
    ) {
        // With one sampler, any id will do: a ring has one for each thread.
        let (first_id, id_mask) = (self.record.id, if self.catalog.has_one_sampler() { 0 } else { u64::MAX });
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
            if !each(&self.record) {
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

    fn clear(&mut self, kind: u32, origin: Option<Origin>) {
        self.prepared_for = NO_ORIGIN;
        self.layout = origin.unwrap_or_default().layout;
        self.record = perfev_record {
            size: size_field::<perfev_record>(),
            r#type: kind,
            event: origin.map_or(PERFEV_NO_EVENT, |origin| origin.event),
            part: origin.map_or(0, |origin| origin.part),
            time: self.record.time,
            ..perfev_record::default()
        };
    }

    #[inline(never)]
    fn prepare_for_samples(&mut self, index: u32) {
        let origin = self.catalog.origins().get(index as usize).copied();
        self.clear(PERFEV_RECORD_SAMPLE, origin);
        self.prepared_for = index;
        self.record.period = origin.map_or(0, |origin| origin.period);
        let fixed_period = if self.record.period != 0 { PERFEV_SAMPLE_PERIOD } else { 0 };
        self.record.fields = with_implied(self.layout.leading | self.layout.following | fixed_period);
    }

    #[inline(never)]
    fn decode_other(&mut self, words: &[u64]) -> Option<()> {
        let head = words[0];
        let origin = self.catalog.writer_of(words).copied();
        self.clear(kind(head), origin);
        if kind(head) == made::TRACE_SAMPLE {
            return made::decode_trace_sample(words, &mut self.record);
        }
        self.point_at(words);
        let (content, trailer) =
            words[1..].split_at((words.len() - 1).checked_sub(self.layout.trailer_words())?);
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
