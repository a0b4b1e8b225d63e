//! One pass over a monitor's rings: in time order, ring by ring, as spans, or as a snapshot.

use super::dispatcher::{LostTracker, RingLost};
use super::order::Order;
use super::ordered_ring::OrderedRing;
use super::{Error, Flow, Sink, SpanDelivery, Stats, fetch, record};
use perfev_core::error::Result;
use perfev_core::memory;
use perfev_data::record::IdIndex;
use perfev_data::record::synthesize::SampleId;
use perfev_sys::{self as sys, AuxArea, Fd, OverwriteRing, Ring};
use std::sync::Arc;

pub enum MappedRing {
    Forward(Ring),
    Overwrite(OverwriteRing),
}

pub struct NewRing {
    pub map: MappedRing,
    pub owner: Arc<Fd>,
    pub aux: Option<AuxArea>,
    pub sample_id: SampleId,
}

/// Gives a function the total that the kernel has lost on each CPU's ring.
pub type Losses<'a> = &'a dyn Fn(&mut dyn FnMut(i32, u64));

pub struct Rings {
    lanes: Vec<OrderedRing>,
    /// Under overwriting, instead of the lanes: each ring, and where its head was at the last snapshot.
    snapshots: Option<Vec<OverwriteRing>>,
    ledger: LostTracker,
    order: Option<Order>,
    scratch: Vec<u64>,
    /// A flush was asked for, and no pass has run to its end since.
    flushing: bool,
}

impl Rings {
    /// `latency_ns` is `None` for no ordering.
    pub fn new(id_index: IdIndex, stats: Arc<Stats>, latency_ns: Option<u64>, overwrite: bool) -> Self {
        let (snapshots, scratch) =
            (overwrite.then(Vec::new), Vec::with_capacity(record::MAX_RECORD_BYTES / 8));
        Self {
            lanes: Vec::new(),
            snapshots,
            ledger: LostTracker::new(id_index, stats),
            order: latency_ns.map(Order::new),
            scratch,
            flushing: false,
        }
    }

    pub fn add(&mut self, NewRing { map, owner, aux, sample_id }: NewRing) -> Result<()> {
        match map {
            MappedRing::Overwrite(ring) => self.snapshots.get_or_insert_default().push(ring),
            MappedRing::Forward(ring) => {
                self.lanes.push(OrderedRing::new(ring, self.lanes.len(), self.order.is_some())?)
            }
        }
        self.ledger.accounts.push(RingLost { sample_id, owner, aux, announced: 0, reported: 0 });
        Ok(())
    }

    /// Records put here come before any that are still in the rings.
    pub fn backlog(&mut self) -> &mut Vec<u64> {
        &mut self.ledger.backlog.words
    }

    /// If records are held back: when, on the clock of `now_ns`, they may go.
    pub fn holds_until(&self) -> Option<u64> {
        self.order.as_ref().filter(|_| !self.lanes.iter().all(OrderedRing::is_empty)).map(Order::settled_at)
    }

    pub fn flush(&mut self) {
        self.flushing = true;
    }

    /// Takes only what is there now, so that a busy producer cannot keep it going.
    pub fn records(&mut self, losses: Losses<'_>, sink: &mut impl Sink) -> Flow {
        let Self { lanes, ledger, scratch, .. } = self;
        ledger.backlog.deliver(sink)?;
        if let Some(order) = &mut self.order {
            order.gather(lanes, ledger, scratch, self.flushing)?;
            let flow = order.merge(lanes, ledger, scratch, sink);
            lanes.iter_mut().for_each(|lane| lane.make_room(scratch, sink));
            flow?;
        } else {
            lanes.iter_mut().for_each(|lane| lane.ring.refresh());
            for (index, lane) in lanes.iter_mut().enumerate() {
                walk(&mut lane.ring, index, ledger, scratch, sink)?;
            }
        }
        self.settle(losses, sink)
    }

    pub fn spans(&mut self, losses: Losses<'_>, sink: &mut SpanDelivery<'_>) -> Flow {
        let Self { lanes, ledger, scratch, .. } = self;
        ledger.backlog.deliver(sink)?;
        if let Some(order) = self.order.as_mut().filter(|_| !lanes.iter().all(OrderedRing::is_empty)) {
            order.release_all(); // what a decoded drain held back
            let flow = order.merge(lanes, ledger, scratch, sink);
            lanes.iter_mut().for_each(|lane| lane.make_room(scratch, sink));
            flow?;
        }
        lanes.iter_mut().for_each(|lane| lane.ring.refresh());
        for (index, lane) in lanes.iter_mut().enumerate() {
            walk_spans(&mut lane.ring, index, ledger, scratch, sink)?;
        }
        self.settle(losses, sink)?;
        sink.finish_round()
    }

    /// After a flush, reports the losses for which the kernel has not written a record yet.
    fn settle(&mut self, losses: Losses<'_>, sink: &mut dyn Sink) -> Flow {
        if std::mem::take(&mut self.flushing) {
            let (ledger, time) = (&mut self.ledger, self.order.as_ref().map_or(0, |order| order.delivered));
            losses(&mut |cpu, total| {
                if let Some(ring) = ledger.accounts.iter().position(|account| account.sample_id.cpu == cpu) {
                    ledger.report_loss(ring, total, time);
                }
            });
        }
        self.ledger.backlog.deliver(sink)
    }

    /// Under overwriting: moves what is new in the rings to the backlog, oldest first. If there is any,
    /// `lead_in` gets to put records ahead of it.
    pub fn take_snapshot(&mut self, lead_in: impl FnOnce(&mut Vec<u64>) -> Result<()>) -> Result<()> {
        let Self { snapshots: Some(snapshots), ledger, .. } = self else { return Ok(()) };
        let (mut copy, mut index): (Vec<u64>, Vec<(u64, usize, usize)>) = (Vec::new(), Vec::new());
        for (ring, map) in snapshots.iter_mut().enumerate() {
            let (mut at, first) = (copy.len(), index.len());
            memory::reserve(&mut copy, map.words(), "a snapshot")?;
            map.snapshot(&ledger.accounts[ring].owner, &mut copy)
                .map_err(|errno| Error::system(errno, "pause a ring"))?;
            while let Some(words) = record::whole(&copy[at..]) {
                memory::reserve(&mut index, 1, "a snapshot")?;
                index.push((ledger.id_index.time_of(words).unwrap_or(0), ring, at));
                at += words.len();
            }
            index[first..].reverse();
        }
        if let Some(order) = &mut self.order {
            // A ring's records lie newest first in the copy, and those with one time keep their order.
            index.sort_unstable_by_key(|&(time, ring, at)| (time, ring, std::cmp::Reverse(at)));
            order.delivered = index.last().map_or(order.delivered, |entry| entry.0);
        }
        if !index.is_empty() {
            lead_in(&mut ledger.backlog.words)?;
        }
        memory::reserve(&mut ledger.backlog.words, copy.len(), "a snapshot")?;
        for (_, ring, at) in index {
            let words = record::whole(&copy[at..]).unwrap_or_default();
            if ledger.admit(ring, words) {
                ledger.backlog.words.extend_from_slice(words);
            }
        }
        Ok(())
    }
}

/// Passes on the record at the tail, wherever it lies.
fn pass_one(
    ring: &mut Ring,
    index: usize,
    ledger: &mut LostTracker,
    scratch: &mut Vec<u64>,
    sink: &mut impl Sink,
) -> Flow {
    let words = fetch(ring, ring.tail(), scratch)?;
    let (after, flow) = (ring.tail().wrapping_add(words.len() as u32), ledger.pass(index, words, sink));
    ring.release(after);
    flow
}

/// The tail moves every eighth of the ring, so that a slow callback frees room as it goes.
#[inline(never)]
fn walk(
    ring: &mut Ring,
    index: usize,
    ledger: &mut LostTracker,
    scratch: &mut Vec<u64>,
    sink: &mut impl Sink,
) -> Flow {
    while ring.tail() != ring.head() {
        let (tail, run) = (ring.tail(), ring.run(ring.tail()));
        let run = &run[..run.len().min(ring.words() / 8)];
        let (walked, mut flow) = ledger.pass_all(index, run, sink);
        match walked {
            0 => flow = pass_one(ring, index, ledger, scratch, sink),
            walked => ring.release(tail.wrapping_add(walked as u32)),
        }
        flow?;
    }
    Ok(())
}

fn walk_spans(
    ring: &mut Ring,
    index: usize,
    ledger: &mut LostTracker,
    scratch: &mut Vec<u64>,
    sink: &mut SpanDelivery<'_>,
) -> Flow {
    while ring.tail() != ring.head() {
        let run = ring.run(ring.tail());
        let run = &run[..if ledger.filters { 0 } else { run.len().min(ring.words() / 4) }];
        match record::leading_samples(run, sys::prefetch_after) {
            (0, _) => pass_one(ring, index, ledger, scratch, sink)?,
            (words, count) => {
                let flow = sink.take_samples(&run[..words], count);
                ring.release(ring.tail().wrapping_add(words as u32));
                flow?;
            }
        }
    }
    Ok(())
}

impl MappedRing {
    pub fn time_conversion(&self) -> Option<sys::TimeConversion> {
        match self {
            Self::Forward(ring) => ring.time_conversion(),
            Self::Overwrite(ring) => ring.time_conversion(),
        }
    }
}
