//! Replays a recording: in file order or in time order, a batch at a time.

use super::contents::{Contents, FileHeader, directory_error};
use super::index::Index;
use super::input::{Input, Supply};
use super::records::Records;
use super::sorter::Sorter;
use super::{
    Arc, Error, Features, PERFEV_RECORD_FINISHED_ROUND, PERFEV_RECORD_LOST_SAMPLES, PERFEV_RECORD_SAMPLE,
    PERFEV_SAMPLE_CPU, SharedEvents, io_error,
};
use crate::record::{self, Decoder, IdIndex, kind, synthesize};
use crate::{Flow, Sink, Stats, TraceSamples};
use perfev_core::error::Result;
use perfev_events::host::CpuSet;
use perfev_sys::{Deadline, Descriptors, Fd, FileKind};
use std::sync::atomic::Ordering::Relaxed;

/// Records for each pass, between which an interrupt is noticed.
const BATCH: usize = 16384;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// No pass has been made.
    Fresh,
    Reading,
    /// Only what is held is left.
    InputEnded,
    Complete,
}

pub struct Reader {
    pub events: Arc<SharedEvents>,
    records: Records,
    contents: Contents,
    header: Option<FileHeader>,
    id_index: IdIndex,
    /// For the consumer's decoder, after a change.
    pub new_id_index: Option<IdIndex>,
    stats: Arc<Stats>,
    ordered: bool,
    cpus: Option<CpuSet>,
    phase: Phase,
    /// The current record has been read, but not dealt with.
    has_unread: bool,
    pub is_waiting: bool,
    /// Told after the last record.
    pub failure: Option<Error>,
    sorter: Sorter,
    index: Option<Index>,
    trace: Option<TraceSamples>,
    /// The times of the last record that was read, and of the newest that was delivered.
    read_time: u64,
    delivered_time: u64,
    final_losses: u64,
}

impl Reader {
    pub fn open(
        descriptors: &Arc<Descriptors>,
        fd: i32,
        ordered: bool,
        cpus: Option<CpuSet>,
        stats: Arc<Stats>,
    ) -> Result<Self> {
        let fd =
            descriptors.duplicate(fd).map_err(|errno| io_error(errno, "use the recording's descriptor"))?;
        let file_len = match fd.file_kind().map_err(|errno| io_error(errno, "look at the recording"))? {
            FileKind::Folder => return Err(directory_error()),
            FileKind::Regular { len, .. } => Some(len),
            FileKind::Stream => None,
        };
        let (mut input, mut contents) = (Input::new(fd, file_len), Contents::default());
        let header = contents.read_header(&mut input)?;
        let failure = header
            .filter(|_| file_len.is_some())
            .and_then(|header| contents.read_features(&mut input, &header).err());
        input.limit = header.and_then(|header| header.data_end).unwrap_or(u64::MAX);
        let (events, id_index, new_id_index, sorter) = Default::default();
        let (records, phase) = (Records::new(input), Phase::Fresh);
        let mut reader = Self {
            events,
            records,
            contents,
            header,
            id_index,
            new_id_index,
            stats,
            ordered,
            cpus,
            phase,
            failure,
            sorter,
            has_unread: false,
            is_waiting: false,
            index: None,
            trace: None,
            read_time: 0,
            delivered_time: 0,
            final_losses: 0,
        };
        if header.is_none() {
            // A pipe describes its events in the records that it starts with.
            reader.has_unread = reader.read_record(Deadline::NEVER) == Supply::Enough;
        }
        reader.publish_events();
        match reader.id_index.evsels() {
            [] => Err(reader.failure.unwrap_or_else(|| Error::format("the recording describes no events"))),
            evsels
                if reader.cpus.is_some()
                    && evsels.iter().all(|evsel| evsel.layout.leading & PERFEV_SAMPLE_CPU == 0) =>
            {
                Err(Error::argument("the recording's samples do not say which CPU they are from")
                    .with_hint("record with `perf record --sample-cpu`"))
            }
            _ => Ok(reader),
        }
    }

    pub fn features(&self) -> Arc<Features> {
        Arc::clone(&self.contents.features)
    }

    /// The descriptor to sleep on, if it is a pipe.
    pub fn pipe(&self) -> Option<&Fd> {
        self.records.input.file_len.is_none().then_some(&self.records.input.fd)
    }

    pub fn is_complete(&self) -> bool {
        self.phase == Phase::Complete
    }

    fn publish_events(&mut self) {
        let (events, id_index) = self.contents.events();
        let is_spe = |evsel: &&record::Evsel| {
            Some(events.list[evsel.event as usize].parts[evsel.part as usize].attr.kind)
                == self.contents.spe_type
        };
        self.trace = self.trace.take().or(id_index
            .evsels()
            .iter()
            .find(is_spe)
            .map(|evsel| TraceSamples::new(*evsel, None, false)));
        self.events.update(|old| *old = events);
        (self.new_id_index, self.id_index) = (Some(id_index.clone()), id_index);
    }

    /// Advances to the next record that is not the recording's own description.
    #[inline]
    fn read_record(&mut self, deadline: Deadline) -> Supply {
        let mut read = || loop {
            match self.records.advance(deadline)? {
                Supply::Enough
                    if kind(self.records.words[0]) >= record::FIRST_TOOL_TYPE
                        && self.contents.absorb(&self.records.words)? => {}
                Supply::Exhausted if self.header.is_some() && self.pipe().is_some() => {
                    return self.records.input.buffer_the_rest(deadline);
                }
                supply => return Ok(supply),
            }
        };
        let supply = read().unwrap_or_else(|error| {
            self.failure = Some(error);
            Supply::Exhausted
        });
        if supply == Supply::Exhausted {
            self.end_input();
        }
        supply
    }

    fn end_input(&mut self) {
        if let Some(header) = self.header.filter(|_| self.failure.is_none() && self.pipe().is_some()) {
            self.failure = self.contents.read_features(&mut self.records.input, &header).err();
        }
        self.phase = Phase::InputEnded;
        self.sorter.release(u64::MAX);
    }

    /// A record without a time stays beside the one before it.
    #[inline]
    fn current_time(&mut self) -> u64 {
        self.read_time = self
            .id_index
            .time_of(&self.records.words)
            .filter(|&time| time != 0 && time != u64::MAX)
            .unwrap_or(self.read_time);
        self.read_time
    }

    /// Reads a file through for its index, and gives that up at the first sign that it is not needed.
    fn try_index(&mut self, header: FileHeader) -> Result<()> {
        let (mut index, failure) = (Index::default(), self.failure.clone());
        while self.read_record(Deadline::NEVER) == Supply::Enough {
            if kind(self.records.words[0]) == PERFEV_RECORD_FINISHED_ROUND
                || self.records.is_compressed
                || self.contents.spe_type.is_some()
            {
                break;
            }
            index.push(self.current_time(), self.records.offset)?;
        }
        if self.phase == Phase::InputEnded && !self.records.is_compressed {
            index.sort();
            self.index = Some(index);
        } else {
            self.records.rewind(header.data_start);
            (self.phase, self.failure, self.read_time) = (Phase::Reading, failure, 0);
        }
        Ok(())
    }

    /// Delivers some records: at least one, unless the input has ended or a pipe has none for now. With
    /// `raw`, they come as they are in the file.
    pub fn pass(&mut self, raw: bool, sink: &mut dyn Sink) -> Flow {
        if self.phase == Phase::Fresh {
            self.phase = Phase::Reading;
            if let Some(header) = self.header.filter(|_| self.ordered && !raw && self.pipe().is_none()) {
                self.try_index(header).inspect_err(|_| self.phase = Phase::Complete)?;
            }
        }
        if raw {
            self.sorter.release(u64::MAX);
        }
        self.is_waiting = false;
        let mut delivered = 0;
        while delivered < BATCH {
            let Self { id_index, cpus, stats, delivered_time, final_losses, .. } = self;
            let mut deliver = |time: Option<u64>, words: &[u64]| {
                match (kind(words[0]), words) {
                    (PERFEV_RECORD_SAMPLE, _) => {}
                    // At its end, perf repeats the rings' losses in these, without a time.
                    (PERFEV_RECORD_LOST_SAMPLES, &[head, lost, ..])
                        if record::misc(head) == 0 && id_index.time_of(words) == Some(0) =>
                    {
                        *final_losses = final_losses.saturating_add(lost);
                        stats.lost_kernel.fetch_max(*final_losses, Relaxed);
                    }
                    _ => stats.note(words),
                }
                if cpus
                    .as_ref()
                    .is_some_and(|cpus| cpu_of(id_index, words).is_some_and(|cpu| !cpus.contains(cpu)))
                {
                    return Ok(());
                }
                match time {
                    Some(time) if time < *delivered_time => drop(stats.late.fetch_add(1, Relaxed)),
                    Some(time) => *delivered_time = time,
                    None => {}
                }
                delivered += 1;
                sink.take(words)
            };
            if self.sorter.has_due() {
                self.sorter.deliver_one(|time, words| deliver(self.ordered.then_some(time), words))?;
            } else if let Some(index) = &mut self.index {
                match index.next(&mut self.records.input, &mut self.records.words)? {
                    Some(time) => deliver(Some(time), &self.records.words)?,
                    None => self.index = None,
                }
            } else if self.phase != Phase::Reading {
                self.phase = Phase::Complete;
                break;
            } else if std::mem::take(&mut self.has_unread) {
                if raw
                    || !self.ordered
                        && self.trace.is_none()
                        && self.records.words[0] != record::FINISHED_ROUND
                {
                    deliver(None, &self.records.words)?;
                } else {
                    self.hold()?;
                }
            } else {
                let supply = self.read_record(Deadline::NOW);
                (self.has_unread, self.is_waiting) = (supply == Supply::Enough, supply == Supply::Waiting);
                if self.contents.is_stale || self.is_waiting {
                    break;
                }
            }
        }
        // The consumer's decoder learns of new events between two passes.
        if self.contents.is_stale {
            self.publish_events();
        }
        Ok(())
    }

    /// Gives the current record to the sorter.
    #[inline]
    fn hold(&mut self) -> Result<()> {
        if kind(self.records.words[0]) == PERFEV_RECORD_FINISHED_ROUND {
            // Trace data is written many rounds after the records of its time.
            if self.trace.is_none() {
                self.sorter.end_round();
            }
            return Ok(());
        }
        let time = self.current_time();
        let mut samples = Vec::new();
        if self.trace.is_none() || !self.absorb_trace(&mut samples) {
            self.sorter.push(time, &self.records.words)?;
        }
        for sample in samples.chunks(synthesize::TRACE_SAMPLE_WORDS) {
            self.sorter
                .push(if self.ordered { sample[synthesize::TRACE_SAMPLE_TIME] } else { time }, sample)?;
        }
        if !self.ordered {
            self.sorter.release(u64::MAX);
        }
        Ok(())
    }

    fn absorb_trace(&mut self, samples: &mut Vec<u64>) -> bool {
        let mut counts = Vec::new();
        let mut decoder = Decoder::new(&mut self.id_index, &mut counts, self.read_time);
        let Some(trace) = self.trace.as_mut().filter(|_| decoder.decode(&self.records.words).is_some())
        else {
            return false;
        };
        trace.conversion = self.contents.conversion;
        trace.absorb(decoder.record(), &self.records.words, samples, &self.stats)
    }
}

/// The CPU of a sample; `None` for any other record, as every CPU's mappings matter.
fn cpu_of(id_index: &mut IdIndex, words: &[u64]) -> Option<i32> {
    let word = match kind(words[0]) {
        PERFEV_RECORD_SAMPLE => id_index
            .sampler_of(words)
            .and_then(|evsel| id_index.evsels()[evsel as usize].layout.sample_word(PERFEV_SAMPLE_CPU))?,
        synthesize::TRACE_SAMPLE => synthesize::TRACE_SAMPLE_CPU,
        _ => return None,
    };
    words.get(word).map(|&cpu| cpu as i32)
}
