//! Time order across rings: which records can be delivered now, and which are held back.
//!
//! # A pass
//!
//! 1. **Index** (`ordered_ring`). Read each ring's head, and note the time and position of each new record in that
//!    ring's sorted index. The records stay in the ring.
//! 2. **Bound** (this file). Find the time up to which no more records can appear. Records up to that *bound* are
//!    *due*. Newer ones are *held* until a later pass.
//! 3. **Merge** (`merge`). Deliver the due records of all rings, oldest first, through a loser tree.
//! 4. **Spill** (`spill`). Held records keep a ring's tail from moving. If they take much of the ring, copy them out.
//!
//! # Why records are held
//!
//! The kernel takes a record's time before it publishes the record by moving `data_head`. In between, another CPU
//! can publish a newer record. `perf report` allows for that by holding records for a whole round. Here they are
//! held for a fixed *settle time*: the longest that a writer is assumed to stall between those two steps.
//!
//! A record that is not in its ring when the heads are read is published later, so its time is at most the settle
//! time before that moment. The bound is therefore that moment, less the settle time. A writer that stalls for
//! longer makes a *late* record, which is delivered out of order and counted in `perfev_stats.late`.
//!
//! # Which clock
//!
//! The moment is needed on the records' clock, which user space cannot always read. An [`Anchor`] gives a lower
//! limit for it: when the newest record was seen, the clock had reached that record's time, and our own clock tells
//! how much time has passed since.
//!
//! # When records are not held
//!
//! A flush makes everything due. Also, a ring can hold back at most its own size, since that is the size of its
//! spill. Beyond that, the bound is raised until the rest fits.
//!
//! *In place*, a ring holds back so little that nothing is spilled. That raises the bound at most to the moment
//! before the heads were read. Whatever was published before a due record's time has then been seen, so only records
//! that were being written at once can come out of order.

use super::dispatcher::Dispatcher;
use super::merge::{Merge, MergeBuffers};
use super::ordered_ring::OrderedRing;
use perfev_core::error::Result;
use perfev_data::{Flow, Sink};
use perfev_sys::now_ns;
use std::sync::atomic::Ordering::Relaxed;

/// The longest settle time. A stall is usually under 0.2 ms, but a hypervisor can make it any length.
const LONGEST_SETTLE_NS: u64 = 10_000_000;
/// The settle time is at most a quarter of the latency that the caller asked for.
const SETTLES_PER_LATENCY: u64 = 4;
/// In place, a ring holds back this fraction of its size: half of what it tolerates before it spills.
const IN_PLACE_FRACTION: usize = 16;

/// Relates the records' clock to ours.
#[derive(Clone, Copy)]
struct Anchor {
    /// The time of the newest record seen.
    record_time: u64,
    /// `now_ns` just after the head that covers that record was read.
    seen_at: u64,
}

impl Anchor {
    /// A lower limit for the records' clock when ours read `now`.
    fn record_time_at(self, now: u64) -> u64 {
        self.record_time.saturating_add(now).saturating_sub(self.seen_at)
    }
}

/// What time order keeps from one pass to the next.
pub struct Order {
    /// The settle time.
    settle_ns: u64,
    is_in_place: bool,
    /// `None` until the first record.
    anchor: Option<Anchor>,
    /// Records up to this time are due. It never falls, so a flush stays in effect if the callback stops a drain.
    bound: u64,
    /// The time of the newest record delivered.
    pub delivered_time: u64,
    buffers: MergeBuffers,
}

impl Order {
    /// For a monitor that must deliver each record within `latency_ns`.
    pub fn new(latency_ns: u64, is_in_place: bool) -> Self {
        Self {
            settle_ns: LONGEST_SETTLE_NS.min(latency_ns / SETTLES_PER_LATENCY),
            is_in_place,
            anchor: None,
            bound: 0,
            delivered_time: 0,
            buffers: MergeBuffers::default(),
        }
    }

    /// When every record seen so far will be due, on the clock of `now_ns`.
    pub fn settled_at(&self) -> u64 {
        self.anchor.map_or(0, |anchor| anchor.seen_at + self.settle_ns)
    }

    /// Steps 1 and 2 of a pass: indexes the new records, and raises the bound.
    pub fn gather(
        &mut self,
        rings: &mut [OrderedRing],
        dispatcher: &mut Dispatcher,
        scratch: &mut Vec<u64>,
        flush: bool,
    ) -> Result<()> {
        self.scan(rings, dispatcher, scratch)?;
        if flush {
            self.make_all_due();
            // The heads are not read at the same instant, so a ring read early may have missed a record that is
            // older than the new bound. A second scan finds it.
            self.scan(rings, dispatcher, scratch)?;
        }
        for ring in rings {
            self.bound = self.bound.max(ring.overflow_time(1));
        }
        Ok(())
    }

    /// Reads the heads, indexes up to them, and raises the bound as far as the settle time allows.
    fn scan(
        &mut self,
        rings: &mut [OrderedRing],
        dispatcher: &mut Dispatcher,
        scratch: &mut Vec<u64>,
    ) -> Result<()> {
        let before_heads = now_ns();
        for ordered in rings.iter_mut() {
            ordered.refresh();
        }
        let after_heads = now_ns();
        for ring in rings.iter_mut() {
            let late = ring.scan(&mut dispatcher.id_index, scratch, self.delivered_time)?;
            if late != 0 {
                dispatcher.stats.late.fetch_add(late, Relaxed);
            }
        }

        let old_anchor = self.anchor;
        if let Some(newest) = rings.iter().filter_map(OrderedRing::newest_time).max()
            && old_anchor.is_none_or(|old| newest > old.record_time)
        {
            self.anchor = Some(Anchor { record_time: newest, seen_at: after_heads });
        }
        let Some(anchor) = self.anchor else { return Ok(()) };

        // Both anchors give a lower limit, and either may give the higher one.
        let mut settled = self.settled_time(anchor, before_heads);
        if let Some(old) = old_anchor {
            settled = settled.max(self.settled_time(old, before_heads));
        }
        if self.is_in_place {
            let overflow = rings.iter().map(|ring| ring.overflow_time(IN_PLACE_FRACTION)).max().unwrap_or(0);
            settled = settled.max(overflow.min(anchor.record_time_at(before_heads)));
        }
        // The two clocks may drift apart, so the bound never passes the newest record seen.
        self.bound = self.bound.max(settled.min(anchor.record_time));
        Ok(())
    }

    /// The settle time before our clock read `now`, on the records' clock as `anchor` estimates it.
    fn settled_time(&self, anchor: Anchor, now: u64) -> u64 {
        anchor.record_time_at(now).saturating_sub(self.settle_ns)
    }

    /// Raises the bound to the newest record seen.
    pub fn make_all_due(&mut self) {
        if let Some(anchor) = self.anchor {
            self.bound = self.bound.max(anchor.record_time);
        }
    }

    /// Steps 3 and 4 of a pass: delivers the due records, and frees space in the rings even if the sink stops.
    /// A pause spills nothing, since its purpose is to copy each record just before it is needed.
    pub fn deliver(
        &mut self,
        rings: &mut [OrderedRing],
        dispatcher: &mut Dispatcher,
        scratch: &mut Vec<u64>,
        sink: &mut impl Sink,
    ) -> Flow {
        let flow = self.merge(rings, dispatcher, scratch, sink);
        let is_paused = flow.is_err() && sink.pauses();
        for ring in rings {
            if is_paused { ring.release() } else { ring.free_space(scratch, sink) }
        }
        flow
    }

    /// Delivers the records up to the bound. That takes one [`Merge`], unless their times are too far apart for it.
    fn merge(
        &mut self,
        rings: &mut [OrderedRing],
        dispatcher: &mut Dispatcher,
        scratch: &mut Vec<u64>,
        sink: &mut impl Sink,
    ) -> Flow {
        while let Some(oldest) = rings.iter().filter_map(OrderedRing::oldest_time).min()
            && oldest <= self.bound
        {
            let mut merge = Merge::new(rings, &mut self.buffers, oldest, self.bound);
            let flow = merge.run(dispatcher, scratch, sink);
            self.delivered_time = self.delivered_time.max(merge.last_time());
            flow?;
        }
        Ok(())
    }
}
