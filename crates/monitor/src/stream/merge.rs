//! Merging the due records of all rings by time, with a loser tree.
//!
//! Each ring that has due records gets a *slot*, and competes with the *key* of its oldest one. A key is one integer
//! that holds the time above the slot, so the least key is the oldest record and also says where that is.
//!
//! The tree is an array, laid out as a binary heap is: node 1 is the root, and the children of node `i` are `2i` and
//! `2i + 1`. With `n` slots, the leaf of slot `s` is node `n + s`. Two keys meet at each inner node. The greater, the
//! loser, stays there, and the lesser goes up. The key that leaves the root is the winner, and is delivered next.
//! The next key of the winner's ring is then *replayed*: it meets only the losers on the path from its leaf to the
//! root. So a record costs about log2(n) comparisons, and no branch depends on them.
//!
//! Often one CPU is much busier than the rest. When a ring has won several times in a row, it delivers everything
//! that is older than the runner-up without going through the tree.

use super::dispatcher::Dispatcher;
use super::ordered_ring::OrderedRing;
use perfev_data::{Flow, Sink};

/// The key of a ring that has no due record left. It loses to every other key.
const EXHAUSTED: u64 = u64::MAX;
/// The tree's root node. Node 0 is not used.
const ROOT: usize = 1;
/// After this many wins in a row, a ring delivers up to the runner-up without touching the tree.
const STREAK: u32 = 4;
/// The state of this many rings stays in the L1 cache. With more, it has to be prefetched.
const CACHED_RINGS: usize = 64;

/// The memory of a [`Merge`], kept from one to the next so that a pass does not allocate.
#[derive(Default)]
pub struct MergeBuffers {
    ring_of_slot: Vec<usize>,
    tree: Vec<u64>,
}

/// One merge of the rings' due records.
pub struct Merge<'a> {
    rings: &'a mut [OrderedRing],
    /// Each slot's ring index.
    ring_of_slot: &'a [usize],
    /// An inner node has its loser. A leaf has the key of its ring's *second* due record, ready to be replayed.
    tree: &'a mut [u64],
    keys: KeyFormat,
    /// The key of the record delivered last.
    last_key: u64,
}

impl<'a> Merge<'a> {
    /// Prepares to merge the records from `oldest`, the oldest time in any ring, up to `bound`.
    ///
    /// If the clock was set, their times can be too far apart for a key. The newer ones are then left out.
    pub fn new(rings: &'a mut [OrderedRing], buffers: &'a mut MergeBuffers, oldest: u64, bound: u64) -> Self {
        let keys = KeyFormat::new(oldest, rings.len());
        let bound = bound.min(keys.max_time());
        let MergeBuffers { ring_of_slot, tree } = buffers;
        ring_of_slot.clear();
        ring_of_slot.reserve(rings.len());
        for (ring_index, ring) in rings.iter_mut().enumerate() {
            ring.set_bound(bound);
            if ring.first_due_time().is_some() {
                ring_of_slot.push(ring_index);
            }
        }
        tree.resize(2 * rings.len(), 0);
        Self { rings, ring_of_slot, tree, keys, last_key: 0 }
    }

    /// The time of the record delivered last.
    pub fn last_time(&self) -> u64 {
        self.keys.time(self.last_key)
    }

    /// Fills the subtree at `node`, and returns its winner.
    fn build(&mut self, node: usize) -> u64 {
        if let Some(slot) = node.checked_sub(self.ring_of_slot.len()) {
            let ring = &self.rings[self.ring_of_slot[slot]];
            self.tree[node] = self.keys.key(ring.second_due_time(), slot);
            return self.keys.key(ring.first_due_time(), slot);
        }
        let left = self.build(2 * node);
        let right = self.build(2 * node + 1);
        self.tree[node] = left.max(right);
        left.min(right)
    }

    /// Delivers the records, oldest first, until none is left or the sink stops.
    #[inline(never)]
    pub fn run(&mut self, dispatcher: &mut Dispatcher, scratch: &mut Vec<u64>, sink: &mut impl Sink) -> Flow {
        let mut winner = self.build(ROOT);
        let mut streak = 0;
        let keys = self.keys;
        let slots = self.ring_of_slot.len();
        let (losers, second_keys) = self.tree.split_at_mut(slots);
        while winner != EXHAUSTED {
            let slot = keys.slot(winner);
            let ring_index = self.ring_of_slot[slot];
            let parent = (slots + slot) / 2;
            self.last_key = winner;
            if streak < STREAK {
                // The next winner is found first, so that its ring is loaded while this record is delivered.
                let second = second_keys[slot];
                winner = replay(losers, parent, second);
                // One more if the same ring wins again, and otherwise 0, without a branch.
                streak = (streak + 1) * u32::from(winner == second);
                if slots > CACHED_RINGS
                    && let Some(&next) = self.ring_of_slot.get(keys.slot(winner))
                {
                    self.rings[next].prefetch();
                }
                let ring = &mut self.rings[ring_index];
                let position = ring.step();
                second_keys[slot] = keys.key(ring.second_due_time(), slot);
                ring.deliver_at(position, ring_index, dispatcher, scratch, sink)?;
                ring.release_periodically();
            } else {
                let runner_up = runner_up(losers, parent);
                let ring = &mut self.rings[ring_index];
                while winner < runner_up {
                    let end = ring.deliver_run(keys.time(runner_up), ring_index, dispatcher, scratch, sink);
                    self.last_key = keys.key(Some(end.last_time), slot);
                    end.flow?;
                    winner = keys.key(ring.first_due_time(), slot);
                }
                winner = replay(losers, parent, winner);
                streak = 0;
                second_keys[slot] = keys.key(ring.second_due_time(), slot);
            }
        }
        Ok(())
    }
}

/// Plays a leaf's new key against the losers from `node`, the leaf's parent, up to the root. Returns the winner.
#[inline(always)]
fn replay(losers: &mut [u64], mut node: usize, key: u64) -> u64 {
    let mut winner = key;
    while node != 0 {
        // No predictor can guess which ring comes next, so this has no branch: the XOR yields the greater key.
        let other = losers[node];
        let least = other.min(winner);
        losers[node] = other ^ winner ^ least;
        winner = least;
        node /= 2;
    }
    winner
}

/// The least key of the other rings. It lost to the winner, so it is on the path up from `node`, the winner's parent.
#[inline]
fn runner_up(losers: &[u64], mut node: usize) -> u64 {
    let mut least = EXHAUSTED;
    while node != 0 {
        least = least.min(losers[node]);
        node /= 2;
    }
    least
}

/// How one merge packs a time and a slot into a key: `(time - oldest) << slot_bits | slot`.
#[derive(Clone, Copy)]
struct KeyFormat {
    oldest: u64,
    slot_bits: u32,
}

impl KeyFormat {
    /// For times from `oldest` on, and up to `slots` slots.
    fn new(oldest: u64, slots: usize) -> Self {
        Self { oldest, slot_bits: slots.next_power_of_two().trailing_zeros().max(1) }
    }

    /// The newest time whose keys are all below [`EXHAUSTED`].
    fn max_time(self) -> u64 {
        self.oldest.saturating_add((EXHAUSTED >> self.slot_bits) - 1)
    }

    /// The key of a slot's record, or [`EXHAUSTED`] if there is none.
    #[inline]
    fn key(self, time: Option<u64>, slot: usize) -> u64 {
        time.map_or(EXHAUSTED, |time| (time - self.oldest) << self.slot_bits | slot as u64)
    }

    /// The slot in a key.
    #[inline]
    fn slot(self, key: u64) -> usize {
        (key & ((1 << self.slot_bits) - 1)) as usize
    }

    /// The time in a key.
    #[inline]
    fn time(self, key: u64) -> u64 {
        self.oldest.saturating_add(key >> self.slot_bits)
    }
}
