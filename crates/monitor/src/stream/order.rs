//! Time order across rings: which records may go, and the merge.
//!
//! A record that is missing from a ring at some moment is written after that moment. So it is older than
//! the moment by at most as long as a writer can stall between taking the time and publishing, and records
//! older than that are safe to deliver. The rings' clock cannot always be read, so the newest record seen
//! stands in for it: at the moment of seeing it, the clock was at least there.

use super::dispatcher::LostTracker;
use super::ordered_ring::OrderedRing;
use super::{Flow, Sink};
use perfev_core::error::Result;
use perfev_sys::now_ns;
use std::sync::atomic::Ordering::Relaxed;

/// The stall that is allowed for. Under 0.2 ms is usual; a hypervisor can make it any length.
const LONGEST_SETTLE_NS: u64 = 10_000_000;
const EXHAUSTED: u64 = u64::MAX;
/// After this many wins in a row, a ring delivers up to the runner-up without touching the tree.
const STREAK: u32 = 4;
/// This many lanes stay in the first cache.
const CACHED_LANES: usize = 64;

pub struct Order {
    settle_ns: u64,
    /// The newest record's time, and our own clock just after we saw it.
    anchor: Option<(u64, u64)>,
    /// Records up to this time may go. It never falls, so a flush holds across a stopped drain.
    bound: u64,
    /// The time of the newest record that has gone.
    pub delivered: u64,
    active: Vec<usize>,
    /// A loser tree of keys, and after it the key of each active lane's second record.
    tree: Vec<u64>,
}

impl Order {
    pub fn new(latency_ns: u64) -> Self {
        let settle_ns = LONGEST_SETTLE_NS.min(latency_ns / 4);
        Self { settle_ns, anchor: None, bound: 0, delivered: 0, active: Vec::new(), tree: Vec::new() }
    }

    /// When, on our own clock, all that has been seen may go.
    pub fn settled_at(&self) -> u64 {
        self.anchor.map_or(0, |(_, seen_at)| seen_at + self.settle_ns)
    }

    fn scan(
        &mut self,
        lanes: &mut [OrderedRing],
        ledger: &mut LostTracker,
        scratch: &mut Vec<u64>,
    ) -> Result<()> {
        let started = now_ns();
        lanes.iter_mut().for_each(|lane| lane.ring.refresh());
        let seen_at = now_ns();
        for lane in lanes.iter_mut() {
            let late = lane.scan(&mut ledger.id_index, scratch, self.delivered)?;
            if late != 0 {
                ledger.stats.late.fetch_add(late, Relaxed);
            }
        }
        let newest = lanes
            .iter()
            .filter_map(OrderedRing::newest)
            .max()
            .filter(|&newest| self.anchor.is_none_or(|(old, _)| newest > old));
        let fresh = newest.map(|newest| (newest, seen_at));
        for (time, at) in self.anchor.into_iter().chain(fresh) {
            // An old anchor says nothing about records newer than any seen, whose clock may have drifted.
            let settled = time.saturating_add(started).saturating_sub(at + self.settle_ns);
            self.bound = self.bound.max(settled.min(newest.unwrap_or(time)));
        }
        self.anchor = fresh.or(self.anchor);
        Ok(())
    }

    /// Indexes what is new, and moves the bound.
    pub fn gather(
        &mut self,
        lanes: &mut [OrderedRing],
        ledger: &mut LostTracker,
        scratch: &mut Vec<u64>,
        flush: bool,
    ) -> Result<()> {
        self.scan(lanes, ledger, scratch)?;
        if flush {
            self.release_all();
            // A second look finds what was written to one ring while a later record went to another.
            self.scan(lanes, ledger, scratch)?;
        }
        self.bound = lanes.iter().map(OrderedRing::overflow_time).fold(self.bound, u64::max);
        Ok(())
    }

    pub fn release_all(&mut self) {
        self.bound = self.bound.max(self.anchor.map_or(0, |(newest, _)| newest));
    }

    /// Delivers the records up to the bound.
    pub fn merge(
        &mut self,
        lanes: &mut [OrderedRing],
        ledger: &mut LostTracker,
        scratch: &mut Vec<u64>,
        sink: &mut impl Sink,
    ) -> Flow {
        let slot_bits = lanes.len().next_power_of_two().trailing_zeros().max(1);
        while let Some(oldest) =
            lanes.iter().filter_map(OrderedRing::front_time).min().filter(|&oldest| oldest <= self.bound)
        {
            // A clock that was set could leave a span of time that does not fit a key.
            let bound = self.bound.min(oldest.saturating_add((EXHAUSTED >> slot_bits) - 1));
            lanes.iter_mut().for_each(|lane| lane.set_bound(bound));
            self.active.clear();
            self.active.reserve(lanes.len());
            self.active.extend((0..lanes.len()).filter(|&ring| lanes[ring].due_time(0).is_some()));
            self.tree.resize(2 * lanes.len(), 0);
            let keys = Keys { oldest, slot_bits };
            let mut merge = Merge { lanes, active: &self.active, tree: &mut self.tree, keys, last: 0 };
            let flow = merge.run(ledger, scratch, sink);
            self.delivered = self.delivered.max(keys.time(merge.last));
            flow?;
        }
        Ok(())
    }
}

struct Merge<'a> {
    lanes: &'a mut [OrderedRing],
    active: &'a [usize],
    tree: &'a mut [u64],
    keys: Keys,
    /// The key of the record delivered last.
    last: u64,
}

impl Merge<'_> {
    /// Fills the tree below `node`, and returns the winner there.
    fn build(&mut self, node: usize) -> u64 {
        if let Some(slot) = node.checked_sub(self.active.len()) {
            let lane = &self.lanes[self.active[slot]];
            self.tree[node] = self.keys.of(lane.due_time(1), slot);
            return self.keys.of(lane.due_time(0), slot);
        }
        let (left, right) = (self.build(2 * node), self.build(2 * node + 1));
        self.tree[node] = left.max(right);
        left.min(right)
    }

    #[inline(never)]
    fn run(&mut self, ledger: &mut LostTracker, scratch: &mut Vec<u64>, sink: &mut impl Sink) -> Flow {
        let (mut winner, mut streak) = (self.build(1), 0);
        let (keys, slots) = (self.keys, self.active.len());
        let (tree, seconds) = self.tree.split_at_mut(slots);
        while winner != EXHAUSTED {
            let slot = keys.slot(winner);
            let (ring, leaf) = (self.active[slot], (slots + slot) / 2);
            self.last = winner;
            if streak < STREAK {
                // The next winner is found first, so that its lane loads while this record is delivered.
                let own = seconds[slot];
                winner = replay(tree, leaf, own);
                streak = (streak + 1) * u32::from(winner == own);
                if slots > CACHED_LANES
                    && let Some(&next) = self.active.get(keys.slot(winner))
                {
                    self.lanes[next].prefetch();
                }
                let lane = &mut self.lanes[ring];
                let position = lane.step();
                seconds[slot] = keys.of(lane.due_time(1), slot);
                lane.pass_at(position, ring, ledger, scratch, sink)?;
                lane.release_now_and_then();
            } else {
                let runner_up = std::iter::successors(Some(leaf), |node| Some(node / 2))
                    .take_while(|&node| node != 0)
                    .fold(EXHAUSTED, |least, node| least.min(tree[node]));
                let lane = &mut self.lanes[ring];
                while winner < runner_up {
                    let (last, flow) = lane.pass_run(keys.time(runner_up), ring, ledger, scratch, sink);
                    self.last = keys.of(Some(last), slot);
                    flow?;
                    winner = keys.of(lane.due_time(0), slot);
                }
                (winner, streak) = (replay(tree, leaf, winner), 0);
                seconds[slot] = keys.of(lane.due_time(1), slot);
            }
        }
        Ok(())
    }
}

/// Plays a leaf's new key up the tree, and returns the winner.
#[inline(always)]
fn replay(tree: &mut [u64], mut node: usize, mut winner: u64) -> u64 {
    while node != 0 {
        // Free of branches, as no predictor can guess which ring comes next.
        let other = tree[node];
        let least = other.min(winner);
        (tree[node], winner, node) = (other ^ winner ^ least, least, node / 2);
    }
    winner
}

/// A key is a time since the merge's oldest, above an index into the active lanes.
#[derive(Clone, Copy)]
struct Keys {
    oldest: u64,
    slot_bits: u32,
}

impl Keys {
    #[inline(always)]
    fn of(self, time: Option<u64>, slot: usize) -> u64 {
        time.map_or(EXHAUSTED, |time| (time - self.oldest) << self.slot_bits | slot as u64)
    }

    #[inline(always)]
    fn slot(self, key: u64) -> usize {
        (key & ((1 << self.slot_bits) - 1)) as usize
    }

    #[inline(always)]
    fn time(self, key: u64) -> u64 {
        self.oldest.saturating_add(key >> self.slot_bits)
    }
}
