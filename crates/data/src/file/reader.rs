//! Replays a recording: in file order or in time order, a batch at a time.

use super::contents::Contents;
use super::delivery::Delivery;
use super::event_list::EventList;
use super::features::Features;
use super::format::feature;
use super::header::FileHeader;
use super::input::{Input, NO_LIMIT, Supply};
use super::records::Records;
use super::sorter::Sorter;
use super::time_index::TimeIndex;
use crate::mem::is_known_core;
use crate::record::decoder::Decoder;
use crate::record::id_index::IdIndex;
use crate::record::synthesize::TRACE_SAMPLE_TIME;
use crate::record::words::{FINISHED_ROUND, FIRST_TOOL_TYPE, kind};
use crate::sink::{Flow, Sink};
use crate::stats::Stats;
use crate::trace::{KnownCores, TraceSamples};
use perfev_core::abi::{PERFEV_RECORD_FINISHED_ROUND, PERFEV_SAMPLE_CPU};
use perfev_core::error::{Error, Result};
use perfev_events::SharedEvents;
use perfev_events::host::CpuSet;
use perfev_sys::{Deadline, Descriptors, Fd};
use std::sync::Arc;

/// The most records that one pass delivers. An interrupt is noticed between two passes.
const BATCH: u64 = 16384;

/// How far a replay has come.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// No pass has been made.
    Fresh,
    /// The input may have more records.
    Reading,
    /// Only the records in the sorter or the time index are left.
    InputEnded,
    /// Every record has been delivered.
    Complete,
}

/// Replays a perf.data file or pipe into a [`Sink`].
pub struct Reader {
    /// The recording's events. Those of a pipe may change between two passes.
    pub events: Arc<SharedEvents>,
    /// Set when the consumer's decoder must change to this index before the next pass.
    pub new_id_index: Option<IdIndex>,
    /// Whether the last pass ended because a pipe had no more for now.
    pub is_waiting: bool,
    /// Why the input ended early. It is reported after the last record.
    pub failure: Option<Error>,
    /// `None` for the pipe format.
    header: Option<FileHeader>,
    records: Records,
    contents: Contents,
    event_list: EventList,
    delivery: Delivery,
    /// Whether records are delivered in time order.
    ordered: bool,
    phase: Phase,
    /// The current record of `records` has been neither delivered nor given to the sorter.
    has_pending_record: bool,
    sorter: Sorter,
    /// Replaces the sorter for a file without rounds.
    time_index: Option<TimeIndex>,
    /// Only for a recording with an SPE trace.
    trace: Option<TraceSamples>,
    /// The time of the last record that had one, in the order of the file.
    read_time: u64,
}

impl Reader {
    /// Reads the description of a recording, from a duplicate of `fd`. For a pipe, it waits for that.
    ///
    /// With `ordered`, records come in time order. With `cpus`, only the samples of those CPUs come.
    pub fn open(
        descriptors: &Arc<Descriptors>,
        fd: i32,
        ordered: bool,
        cpus: Option<CpuSet>,
        stats: Arc<Stats>,
    ) -> Result<Self> {
        let mut input = Input::open(descriptors, fd)?;
        let mut contents = Contents::default();
        contents.features = Arc::new(Features::of_file(input.modified));
        let mut failure = None;
        let header = FileHeader::read(&mut input)?;
        if let Some(header) = &header {
            contents.read_attrs(&mut input, header)?;
            if input.can_seek() {
                failure = contents.read_features(&mut input, header).err();
            }
            input.limit = header.data_end().unwrap_or(NO_LIMIT);
        }
        let mut reader = Self {
            events: Arc::default(),
            new_id_index: None,
            is_waiting: false,
            failure,
            header,
            records: Records::new(input),
            contents,
            event_list: EventList::default(),
            delivery: Delivery::new(stats, cpus),
            ordered,
            phase: Phase::Fresh,
            has_pending_record: false,
            sorter: Sorter::default(),
            time_index: None,
            trace: None,
            read_time: 0,
        };
        if header.is_none() {
            // A pipe describes its events in the records that it starts with.
            reader.has_pending_record = reader.read_record(Deadline::NEVER) == Supply::Enough;
        }
        reader.publish_events()?;
        let evsels = reader.event_list.id_index.evsels();
        if evsels.is_empty() {
            return Err(reader.failure.unwrap_or_else(|| Error::format("the recording describes no events")));
        }
        if reader.delivery.cpus.is_some()
            && evsels.iter().all(|evsel| evsel.layout.leading & PERFEV_SAMPLE_CPU == 0)
        {
            return Err(Error::argument("the recording's samples do not say which CPU they are from")
                .with_hint("record with `perf record --sample-cpu`"));
        }
        Ok(reader)
    }

    /// The recording's feature sections. Those of a pipe are added as they arrive.
    pub fn features(&self) -> Arc<Features> {
        Arc::clone(&self.contents.features)
    }

    /// The descriptor to sleep on, if it is a pipe.
    pub fn pipe(&self) -> Option<&Fd> {
        let input = &self.records.input;
        if input.can_seek() { None } else { Some(&input.fd) }
    }

    /// Whether every record has been delivered.
    pub fn is_complete(&self) -> bool {
        self.phase == Phase::Complete
    }

    /// Delivers a batch of records. It ends early when the input ends, when a pipe has no more for now, or when
    /// the events change. With `raw`, the records come as they are in the file.
    pub fn pass(&mut self, raw: bool, sink: &mut dyn Sink) -> Flow {
        if self.phase == Phase::Fresh {
            self.start(raw)?;
        }
        if raw {
            self.sorter.release_all();
        }
        self.is_waiting = false;
        let batch_end = self.delivery.delivered + BATCH;
        while self.delivery.delivered < batch_end {
            let id_index = &mut self.event_list.id_index;
            if self.sorter.has_due() {
                self.sorter.deliver_one(|time, words| {
                    self.delivery.deliver(id_index, self.ordered.then_some(time), words, sink)
                })?;
            } else if let Some(time_index) = &mut self.time_index {
                match time_index.next(&mut self.records.input, &mut self.records.words)? {
                    Some(time) => self.delivery.deliver(id_index, Some(time), &self.records.words, sink)?,
                    None => self.time_index = None,
                }
            } else if self.phase != Phase::Reading {
                self.phase = Phase::Complete;
                break;
            } else if std::mem::take(&mut self.has_pending_record) {
                let words = &self.records.words;
                if raw || !self.ordered && self.trace.is_none() && words[0] != FINISHED_ROUND {
                    self.delivery.deliver(id_index, None, words, sink)?;
                } else {
                    self.hold()?;
                }
            } else {
                let supply = self.read_record(Deadline::NOW);
                self.has_pending_record = supply == Supply::Enough;
                self.is_waiting = supply == Supply::Waiting;
                if self.contents.has_changed || self.is_waiting {
                    break;
                }
            }
        }
        // The consumer's decoder learns of new events between two passes.
        if self.contents.has_changed
            && let Err(error) = self.publish_events()
        {
            self.failure = Some(error);
            self.is_waiting = false;
            self.end_input();
        }
        Ok(())
    }

    /// Prepares for the first pass.
    fn start(&mut self, raw: bool) -> Result<()> {
        self.phase = Phase::Reading;
        if let Some(header) = self.header
            && self.ordered
            && !raw
            && self.records.input.can_seek()
            && let Err(error) = self.try_time_index(&header)
        {
            self.phase = Phase::Complete;
            return Err(error);
        }
        Ok(())
    }

    /// Reads a whole file to index it by time. At the first round, compressed record or trace, it rewinds
    /// instead, and leaves the order to the sorter.
    fn try_time_index(&mut self, header: &FileHeader) -> Result<()> {
        let earlier_failure = self.failure.clone();
        let mut time_index = TimeIndex::default();
        while self.read_record(Deadline::NEVER) == Supply::Enough {
            if kind(self.records.words[0]) == PERFEV_RECORD_FINISHED_ROUND
                || self.records.is_compressed
                || self.contents.spe_type.is_some()
            {
                break;
            }
            time_index.push(self.current_time(), self.records.offset)?;
        }
        if self.phase == Phase::InputEnded && !self.records.is_compressed {
            time_index.sort();
            self.time_index = Some(time_index);
        } else {
            self.records.rewind(header.data.offset);
            self.phase = Phase::Reading;
            self.failure = earlier_failure;
            self.read_time = 0;
        }
        Ok(())
    }

    /// Brings the events, the id index and the trace decoder up to date with the recording's description.
    fn publish_events(&mut self) -> Result<()> {
        if let Some(id_index) = self.event_list.update(&mut self.contents, &self.events)? {
            self.new_id_index = Some(id_index);
        }
        if self.trace.is_none()
            && let Some(spe_type) = self.contents.spe_type
            && let Some(index) = self.contents.attrs.iter().position(|one| one.attr.kind == spe_type)
        {
            let mut trace = TraceSamples::new(self.event_list.id_index.evsels()[index], None, false);
            if self.features().text(feature::CPUID).is_some_and(|cpu_id| is_known_core(&cpu_id)) {
                trace.known_cores = KnownCores::All;
            }
            self.trace = Some(trace);
        }
        Ok(())
    }

    /// Advances to the next record to deliver. An error ends the input, and is kept in `failure`.
    #[inline]
    fn read_record(&mut self, deadline: Deadline) -> Supply {
        let supply = self.advance_past_description(deadline).unwrap_or_else(|error| {
            self.failure = Some(error);
            Supply::Exhausted
        });
        if supply == Supply::Exhausted {
            self.end_input();
        }
        supply
    }

    #[inline]
    fn advance_past_description(&mut self, deadline: Deadline) -> Result<Supply> {
        loop {
            let supply = self.records.advance(deadline)?;
            if supply == Supply::Exhausted && self.header_of_piped_file().is_some() {
                return self.records.input.buffer_the_rest(deadline);
            }
            let words = &self.records.words;
            let is_description = supply == Supply::Enough
                && kind(words[0]) >= FIRST_TOOL_TYPE
                && self.contents.absorb(words)?;
            if !is_description {
                return Ok(supply);
            }
        }
    }

    /// Set if the file format comes through a pipe. Its features can then only be read after its records.
    fn header_of_piped_file(&self) -> Option<FileHeader> {
        if self.records.input.can_seek() { None } else { self.header }
    }

    fn end_input(&mut self) {
        if self.failure.is_none()
            && let Some(header) = self.header_of_piped_file()
        {
            self.failure = self.contents.read_features(&mut self.records.input, &header).err();
        }
        self.phase = Phase::InputEnded;
        self.sorter.release_all();
    }

    /// The time to sort the current record by. A record without a time stays beside the one before it.
    #[inline]
    fn current_time(&mut self) -> u64 {
        if let Some(time) = self.event_list.id_index.time_of(&self.records.words)
            && time != 0
            && time != u64::MAX
        {
            self.read_time = time;
        }
        self.read_time
    }

    /// Gives the current record to the sorter.
    #[inline]
    fn hold(&mut self) -> Result<()> {
        if kind(self.records.words[0]) == PERFEV_RECORD_FINISHED_ROUND {
            // Trace data is written many rounds after the records of its time, so rounds say nothing then.
            if self.trace.is_none() {
                self.sorter.end_round();
            }
            return Ok(());
        }
        let time = self.current_time();
        if self.records.is_compressed {
            // Samples shrink to a fiftieth or so. The limit keeps a small file from filling memory.
            const MAX_GROWTH: u64 = 200;
            const ALWAYS_ALLOWED_BYTES: u64 = 16 << 20;
            let allowed = ALWAYS_ALLOWED_BYTES.saturating_add(self.records.offset.saturating_mul(MAX_GROWTH));
            self.sorter.held_limit = usize::try_from(allowed / 8).ok();
        }
        if self.trace.is_none() || !self.hold_trace_samples(time)? {
            self.sorter.push(time, &self.records.words)?;
        }
        if !self.ordered {
            self.sorter.release_all();
        }
        Ok(())
    }

    /// Shows the current record, whose time this is, to the trace decoder. If it is trace data, this gives its
    /// samples to the sorter and returns true.
    fn hold_trace_samples(&mut self, time: u64) -> Result<bool> {
        let Some(trace) = &mut self.trace else { return Ok(false) };
        let words = &self.records.words;
        let mut counts = Vec::new();
        let mut decoder = Decoder::new(&mut self.event_list.id_index, &mut counts, time);
        if decoder.decode(words).is_none() {
            return Ok(false);
        }
        trace.conversion = self.contents.conversion;
        trace.absorb(decoder.record(), words, &self.delivery.stats, |sample| {
            self.sorter.push(if self.ordered { sample[TRACE_SAMPLE_TIME] } else { time }, sample)
        })
    }
}
