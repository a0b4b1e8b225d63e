//! One pass over a monitor's rings: in time order, ring by ring, as spans, or as a snapshot.

use super::dispatcher::Dispatcher;
use super::lost_tracker::RingLost;
use super::order::Order;
use super::ordered_ring::{Index, OrderedRing};
use super::snapshot::{Snapshot, SnapshotRing};
use super::span_delivery::SpanDelivery;
use super::thread_ring::{Moved, ThreadRing};
use super::walk;
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use perfev_data::record::synthesize::SampleId;
use perfev_data::record::{IdIndex, MAX_RECORD_BYTES};
use perfev_data::{Flow, Sink, Stats};
use perfev_sys::{AuxArea, Ring};
use std::mem::take;
use std::sync::Arc;

/// How a ring is read.
pub enum MappedRing {
    /// The kernel writes forwards, and loses records when the ring is full.
    Forward(Ring, Option<AuxArea>),
    /// The same, but shared with a thread's signal handler.
    OfThread(Arc<ThreadRing>),
    /// The kernel writes backwards, over the oldest records. Either all of a monitor's rings are so, or none.
    Overwrite(SnapshotRing),
}

/// A ring that has been mapped, for [`Rings::add`].
pub struct NewRing {
    /// The mapping.
    pub map: MappedRing,
    /// What it has lost.
    pub lost: Arc<RingLost>,
    /// For the records that are synthesized for this ring. It has the ring's CPU.
    pub sample_id: SampleId,
}

/// Brings each ring's [`RingLost`] up to date, by reading the descriptors that write to it.
pub type CountLosses<'a> = &'a dyn Fn();

/// The reading side of all of a monitor's rings.
///
/// A pass takes only what is in the rings when it starts, so that a busy producer cannot keep it going.
pub struct Rings {
    /// By ring index. Empty under `PERFEV_OVERWRITE`.
    forward: Vec<OrderedRing>,
    /// By ring index. `Some` only under `PERFEV_OVERWRITE`.
    overwrite: Option<Vec<SnapshotRing>>,
    dispatcher: Dispatcher,
    /// `None` under `PERFEV_UNORDERED`.
    order: Option<Order>,
    /// Holds a record that wraps around the end of its ring.
    scratch: Vec<u64>,
    /// A flush was asked for, and no pass has run to its end since.
    flushing: bool,
}

impl Rings {
    /// An empty set. `order` is `None` if records need not be in time order.
    pub fn new(id_index: IdIndex, stats: Arc<Stats>, order: Option<Order>, overwrite: bool) -> Self {
        Self {
            forward: Vec::new(),
            overwrite: overwrite.then(Vec::new),
            dispatcher: Dispatcher::new(id_index, stats),
            order,
            scratch: Vec::with_capacity(MAX_RECORD_BYTES / 8),
            flushing: false,
        }
    }

    /// Adds a ring, which gets the next index. If memory runs out, the ring is left in `new`.
    pub fn add(&mut self, new: &mut Option<NewRing>) -> Result<()> {
        let is_ordered = self.order.is_some();
        let ring_index = self.forward.len();
        memory::reserve(&mut self.forward, 1, "the list of rings")?;
        let mut index = Index::default();
        match new.as_ref().map(|new| &new.map) {
            Some(MappedRing::Forward(ring, _)) if is_ordered => index = Index::new(ring, ring_index)?,
            Some(MappedRing::OfThread(original)) => {
                // A flush moves a whole ring's records while some are still held back.
                let copy = Ring::anonymous(2 * original.bytes)
                    .map_err(|errno| Error::system(errno, "copy a ring"))?;
                if is_ordered {
                    index = Index::new(&copy, ring_index)?;
                }
                self.forward.push(OrderedRing::new(copy, Some(Arc::clone(original)), take(&mut index)));
            }
            _ => {}
        }
        let Some(NewRing { map, lost, sample_id }) = new.take() else { return Ok(()) };
        let mut aux_area = None;
        match map {
            MappedRing::Forward(ring, aux) => {
                self.forward.push(OrderedRing::new(ring, None, index));
                aux_area = aux;
            }
            MappedRing::OfThread(_) => {}
            MappedRing::Overwrite(ring) => self.overwrite.get_or_insert_default().push(ring),
        }
        self.dispatcher.add_ring(lost, sample_id, aux_area);
        Ok(())
    }

    /// Records appended here are delivered before any that are still in the rings.
    pub fn backlog(&mut self) -> &mut Vec<u64> {
        &mut self.dispatcher.backlog.words
    }

    /// If records are held back for time order: when they can all be delivered, on the clock of `now_ns`.
    pub fn holds_until(&self) -> Option<u64> {
        let order = self.order.as_ref()?;
        if holds_records(&self.forward) { Some(order.settled_at()) } else { None }
    }

    /// Makes the next pass hold nothing back, and report all loss.
    pub fn flush(&mut self) {
        self.flushing = true;
    }

    /// How many forward rings there are.
    pub fn count(&self) -> usize {
        self.forward.len()
    }

    /// Whether no ring is fuller than this fraction of its size.
    pub fn are_within(&self, fraction: usize) -> bool {
        self.forward.iter().all(|ordered| ordered.ring.filled() <= ordered.ring.words() / fraction)
    }

    /// Whether the next pass could be resumed after a pause: it starts by indexing its records, and is no flush.
    pub fn can_resume(&self) -> bool {
        self.order.is_some() && self.dispatcher.backlog.words.is_empty() && !self.flushing
    }

    /// Goes on with a paused pass. It finds nothing if another pass has come between.
    pub fn resume(&mut self, sink: &mut impl Sink) -> Flow {
        let Self { forward, dispatcher, scratch, .. } = self;
        dispatcher.backlog.deliver(sink)?;
        if let Some(order) = &mut self.order {
            order.deliver(forward, dispatcher, scratch, sink)?;
        }
        self.retire_finished(sink)
    }

    /// A pass that delivers record by record, in time order if that was asked for.
    pub fn records(&mut self, count_losses: CountLosses<'_>, sink: &mut impl Sink) -> Flow {
        let Self { forward, dispatcher, scratch, .. } = self;
        dispatcher.backlog.deliver(sink)?;
        if let Some(order) = &mut self.order {
            order.gather(forward, dispatcher, scratch, self.flushing)?;
            order.deliver(forward, dispatcher, scratch, sink)?;
        } else {
            read_heads(forward);
            for (ring_index, ordered) in forward.iter_mut().enumerate() {
                walk::records(&mut ordered.ring, ring_index, dispatcher, scratch, sink)?;
            }
        }
        self.finish_pass(count_losses, sink)
    }

    /// A pass that delivers spans, ring by ring, and ends with FINISHED_ROUND.
    pub fn spans(&mut self, count_losses: CountLosses<'_>, sink: &mut SpanDelivery<'_>) -> Flow {
        let Self { forward, dispatcher, scratch, .. } = self;
        dispatcher.backlog.deliver(sink)?;
        if let Some(order) = &mut self.order
            && holds_records(forward)
        {
            // An earlier, decoded drain held these back.
            order.make_all_due();
            order.deliver(forward, dispatcher, scratch, sink)?;
        }
        read_heads(forward);
        for (ring_index, ordered) in forward.iter_mut().enumerate() {
            walk::spans(&mut ordered.ring, ring_index, dispatcher, scratch, sink)?;
        }
        self.finish_pass(count_losses, sink)?;
        sink.finish_round()
    }

    /// After a flush, reports the loss for which the kernel has not written a LOST record yet. Then retires rings.
    fn finish_pass(&mut self, count_losses: CountLosses<'_>, sink: &mut dyn Sink) -> Flow {
        if self.flushing && self.forward.iter().all(|ring| ring.moved != Moved::Some) {
            self.flushing = false;
            count_losses();
            self.dispatcher.report_lost(self.delivered_time());
        }
        self.retire_finished(sink)
    }

    /// The time of the newest record delivered; 0 without time order.
    fn delivered_time(&self) -> u64 {
        self.order.as_ref().map_or(0, |order| order.delivered_time)
    }

    /// Lets go of the rings of removed threads, and delivers the loss that is still to be reported.
    fn retire_finished(&mut self, sink: &mut dyn Sink) -> Flow {
        for ring_index in (0..self.forward.len()).rev() {
            if self.forward[ring_index].is_finished() {
                self.forward.swap_remove(ring_index);
                self.dispatcher.retire_ring(ring_index, self.delivered_time());
            }
        }
        self.dispatcher.backlog.deliver(sink)
    }

    /// Whether a flush is still under way, since not all that it covers could be taken in one pass.
    pub fn is_flushing(&self) -> bool {
        self.flushing
    }

    /// Under `PERFEV_OVERWRITE`, moves what is new in the rings to the backlog, oldest first. If there is any,
    /// `synthesize` first appends the records that must come before it.
    pub fn take_snapshot(&mut self, synthesize: impl FnOnce(&mut Vec<u64>) -> Result<()>) -> Result<()> {
        let Some(rings) = &mut self.overwrite else { return Ok(()) };
        let mut snapshot = Snapshot::take(rings, &mut self.dispatcher.id_index)?;
        if let Some(order) = &mut self.order {
            snapshot.sort_by_time();
            if let Some(time) = snapshot.last_time() {
                order.delivered_time = time;
            }
        }
        if !snapshot.is_empty() {
            synthesize(self.backlog())?;
        }
        snapshot.move_to_backlog(&mut self.dispatcher)
    }
}

/// Whether any ring has records that are indexed but not delivered.
fn holds_records(rings: &[OrderedRing]) -> bool {
    !rings.iter().all(OrderedRing::is_empty)
}

/// Reads every ring's head, which fixes where the pass ends.
fn read_heads(rings: &mut [OrderedRing]) {
    for ordered in rings {
        ordered.refresh();
    }
}
