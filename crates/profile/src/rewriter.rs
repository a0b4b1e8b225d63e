//! Changes samples on their way to a writer: it unwinds their stacks, and times how long their threads were blocked.

use crate::input::{Change, Mode, Sample};
use crate::symbolizer::Symbolizer;
use crate::unwind::Family;
use perfev_core::abi::{
    PERFEV_CONTEXT_USER, PERFEV_RECORD_FINISHED_ROUND, PERFEV_SAMPLE_CALLCHAIN, PERFEV_SAMPLE_PERIOD,
    PERFEV_SAMPLE_REGS_USER, PERFEV_SAMPLE_STACK_USER, PERFEV_SAMPLE_TIME, PERFEV_WRITER_OFF_CPU,
    PERFEV_WRITER_UNWIND,
};
use perfev_core::error::{Error, Result, need_feature};
use perfev_core::memory;
use perfev_core::uapi::{Attr, SW_CONTEXT_SWITCHES, TYPE_SOFTWARE, flag};
use perfev_data::file::{Sorter, Source, Writer, split_records};
use perfev_data::record::synthesize::{push_bytes, with_callchain};
use perfev_data::record::{self, Body, Decoder, IdIndex};
use perfev_data::{Stop, id_index_of};
use perfev_sys::Descriptors;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use zerocopy::IntoBytes;

const WHAT: &str = "the records to write";
const UNWIND_FIELDS: u64 = PERFEV_SAMPLE_CALLCHAIN | PERFEV_SAMPLE_REGS_USER | PERFEV_SAMPLE_STACK_USER;

/// The sample of a thread that has left its CPU.
struct Blocked {
    words: Vec<u64>,
    /// Where the time and the period are among the words.
    time_at: usize,
    period_at: usize,
}

/// A writer that also takes the flags that change samples.
pub struct RewritingWriter {
    /// Where the records go.
    pub writer: Writer,
    rewriter: Option<Rewriter>,
}

/// Puts records in time order, which following their mappings needs, and hands them to a [`Rewrite`].
struct Rewriter {
    sorter: Sorter,
    words: Vec<u64>,
    /// The time of the last record that had one.
    time: u64,
    events_version: u64,
    rewrite: Rewrite,
}

/// Takes records in time order.
struct Rewrite {
    source: Source,
    id_index: IdIndex,
    symbolizer: Symbolizer,
    unwinds: bool,
    /// The events whose samples wait for their threads.
    off_cpu_events: Vec<u32>,
    blocked: FxHashMap<i32, Blocked>,
    chain: Vec<u64>,
    rewritten: Vec<u64>,
}

fn times_switches(attr: &Attr) -> bool {
    (attr.kind, attr.config, attr.fixed_period()) == (TYPE_SOFTWARE, SW_CONTEXT_SWITCHES, Some(1))
        && attr.sample_type & (PERFEV_SAMPLE_PERIOD | PERFEV_SAMPLE_TIME)
            == PERFEV_SAMPLE_PERIOD | PERFEV_SAMPLE_TIME
}

impl RewritingWriter {
    /// As [`Writer::open`].
    pub fn open(descriptors: &Arc<Descriptors>, fd: i32, source: Source, flags: u64) -> Result<Self> {
        Ok(Self {
            rewriter: Rewriter::new(&source, flags)?,
            writer: Writer::open(descriptors, fd, source, flags)?,
        })
    }

    /// As [`Writer::add`].
    pub fn add(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.rewriter {
            Some(rewriter) => rewriter.add(bytes, &mut self.writer),
            None => self.writer.add(bytes),
        }
    }

    /// As [`Writer::end_round`].
    pub fn end_round(&mut self) -> Result<()> {
        self.add(record::FINISHED_ROUND.as_bytes())
    }

    /// As [`Writer::rotate`].
    pub fn rotate(&mut self, fd: i32) -> Result<()> {
        self.rewriter.as_mut().map_or(Ok(()), |rewriter| rewriter.flush(&mut self.writer, false))?;
        self.writer.rotate(fd)
    }

    /// As [`Writer::finish`].
    pub fn finish(&mut self) -> Result<()> {
        let flushed =
            self.rewriter.take().map_or(Ok(()), |mut rewriter| rewriter.flush(&mut self.writer, true));
        flushed.and(self.writer.finish())
    }
}

impl Rewriter {
    /// `flags` are `PERFEV_WRITER_*`. `None` if they ask for no change.
    fn new(source: &Source, flags: u64) -> Result<Option<Self>> {
        if flags & (PERFEV_WRITER_UNWIND | PERFEV_WRITER_OFF_CPU) == 0 {
            return Ok(None);
        }
        let unwinds = flags & PERFEV_WRITER_UNWIND != 0;
        need_feature(cfg!(feature = "unwind") || !unwinds, "unwind")?;
        let events_version = source.events.version();
        let events = source.events.lock().try_clone()?;
        let attrs = || {
            (0..)
                .zip(&events.list)
                .flat_map(|(index, event)| event.parts.iter().map(move |part| (index, &part.attr)))
        };
        if unwinds
            && (Family::of(source).is_none()
                || attrs().all(|(_, attr)| attr.sample_type & UNWIND_FIELDS != UNWIND_FIELDS))
        {
            return Err(Error::argument("there is nothing that can be unwound")
                .with_hint("on x86 or Arm, sample PERFEV_SAMPLE_CALLCHAIN, _REGS_USER and _STACK_USER"));
        }
        let mut off_cpu_events = Vec::new();
        if flags & PERFEV_WRITER_OFF_CPU != 0 {
            off_cpu_events = memory::collect(
                attrs().filter(|(_, attr)| times_switches(attr)).map(|(index, _)| index),
                WHAT,
            )?;
            if off_cpu_events.is_empty() || !attrs().any(|(_, attr)| attr.has(flag::CONTEXT_SWITCH)) {
                return Err(Error::argument("no event tells when threads leave their CPUs and come back")
                    .with_hint(
                        "sample context-switches/period=1/ with PERFEV_SAMPLE_PERIOD and PERFEV_SWITCHES",
                    ));
            }
        }
        let rewrite = Rewrite {
            source: source.clone(),
            id_index: id_index_of(&events.list, !source.is_live()),
            symbolizer: Symbolizer::new(source.clone(), events.host, 0),
            unwinds,
            off_cpu_events,
            blocked: FxHashMap::default(),
            chain: Vec::new(),
            rewritten: Vec::new(),
        };
        Ok(Some(Self { sorter: Sorter::default(), words: Vec::new(), time: 0, events_version, rewrite }))
    }

    /// Takes whole records, and writes those that are due.
    fn add(&mut self, bytes: &[u8], writer: &mut Writer) -> Result<()> {
        writer.check_open()?;
        split_records(bytes).try_for_each(|record| record.map(drop))?;
        let Rewrite { source, id_index, .. } = &mut self.rewrite;
        if std::mem::replace(&mut self.events_version, source.events.version()) != self.events_version {
            *id_index = id_index_of(&source.events.lock().list, !source.is_live());
        }
        for record in split_records(bytes).flatten() {
            self.words.clear();
            memory::reserve(&mut self.words, record.len().div_ceil(8), WHAT)?;
            push_bytes(&mut self.words, record, false);
            if record::kind(self.words[0]) == PERFEV_RECORD_FINISHED_ROUND {
                self.sorter.end_round();
                self.write_due(writer)?;
                writer.end_round()?;
            } else {
                self.time = self.rewrite.id_index.time_of(&self.words).unwrap_or(self.time);
                self.sorter.push(self.time, &self.words)?;
                self.write_due(writer)?;
            }
        }
        Ok(())
    }

    /// Writes all that it holds. With `is_last`, threads that are still blocked count as blocked until now.
    fn flush(&mut self, writer: &mut Writer, is_last: bool) -> Result<()> {
        self.sorter.release_all();
        self.write_due(writer)?;
        let Rewrite { source, blocked, .. } = &mut self.rewrite;
        if is_last {
            let now = source.clock().filter(|_| source.is_live()).map_or(self.time, perfev_sys::read_ns);
            blocked.drain().try_for_each(|(_, sample)| sample.write(now, writer))?;
        }
        Ok(())
    }

    fn write_due(&mut self, writer: &mut Writer) -> Result<()> {
        while self.sorter.has_due() {
            if let Err(Stop::Failed(error)) =
                self.sorter.deliver_one(|_, words| Ok(self.rewrite.write(words, writer)?))
            {
                return Err(error);
            }
        }
        Ok(())
    }
}

impl Blocked {
    /// It gets the time at which its wait ends, so that the records stay in order.
    fn write(mut self, now: u64, writer: &mut Writer) -> Result<()> {
        self.words[self.period_at] = now.saturating_sub(self.words[self.time_at]);
        self.words[self.time_at] = now;
        writer.add(self.words.as_bytes())
    }
}

impl Rewrite {
    fn write(&mut self, words: &[u64], writer: &mut Writer) -> Result<()> {
        let as_it_is = &words.as_bytes()[..record::bytes_of_first(words)];
        let mut counts = Vec::new();
        let mut decoder = Decoder::new(&mut self.id_index, &mut counts, 0);
        let Some(record) = decoder.decode(words).map(|()| decoder.view(words)) else {
            return writer.add(as_it_is);
        };
        let Some(sample) = Sample::of(record) else {
            if let Some(change) = Change::of(record) {
                self.symbolizer.apply(&change)?;
            }
            match record.body() {
                Body::Switch(switch) if !switch.out => {
                    self.blocked
                        .remove(&switch.tid)
                        .map_or(Ok(()), |sample| sample.write(record.time(), writer))?;
                }
                // If a thread's return was lost, the length of its wait is unknown.
                Body::Exit(task) => drop(self.blocked.remove(&task.tid)),
                _ => {}
            }
            return writer.add(as_it_is);
        };

        let layout = decoder.layout();
        let mut words = words;
        if self.unwinds
            && layout.following & UNWIND_FIELDS == UNWIND_FIELDS
            && !sample.stack.is_empty()
            && !sample.regs.is_empty()
        {
            let Symbolizer { places, stacks } = &mut self.symbolizer;
            stacks.walk(&sample, places)?;
            self.chain.clear();
            memory::reserve(&mut self.chain, sample.callchain.len() + 2 * stacks.links.len(), WHAT)?;
            self.chain.extend(sample.callchain.iter().take_while(|&&entry| entry != PERFEV_CONTEXT_USER));
            for link in stacks.links.iter().filter(|link| link.mode == Mode::User) {
                // After a marker, a reader takes the address as it is, and not for a return address.
                self.chain.extend((!link.is_return_address).then_some(PERFEV_CONTEXT_USER));
                self.chain.push(link.address);
            }
            self.rewritten.clear();
            memory::reserve(&mut self.rewritten, words.len() + self.chain.len(), WHAT)?;
            with_callchain(&mut self.rewritten, words, sample.record, layout, &self.chain);
            words = &self.rewritten;
        }
        let fields = layout.sample_word(PERFEV_SAMPLE_TIME).zip(layout.sample_word(PERFEV_SAMPLE_PERIOD));
        let Some((time_at, period_at)) =
            fields.filter(|_| self.off_cpu_events.binary_search(&sample.record.event).is_ok())
        else {
            return writer.add(&words.as_bytes()[..record::bytes_of_first(words)]);
        };
        // The idle task waits for nothing, and a thread that has exited never comes back.
        let tid = sample.record.tid;
        if tid > 0 && !self.symbolizer.places.machine.processes.has_exited(tid) {
            self.blocked.try_reserve(1).map_err(|_| Error::no_memory(WHAT))?;
            let words = memory::collect(words.iter().copied(), WHAT)?;
            self.blocked.insert(tid, Blocked { words, time_at, period_at });
        }
        Ok(())
    }
}
