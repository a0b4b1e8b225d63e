//! A hash table from an id to the index of its evsel.

use perfev_core::error::Result;
use perfev_core::memory;

const MIN_SLOTS: usize = 64;
/// 2^64 divided by the golden ratio, for Fibonacci hashing.
const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
const WHAT: &str = "the events' ids";

/// One place in the table.
#[derive(Clone, Copy, Default)]
struct Slot {
    id: u64,
    /// 0 if the slot is free.
    evsel_plus_one: u32,
}

/// Open-addressed, and at most half full. The hash of `std`'s table would cost as much as decoding the sample.
#[derive(Clone, Default)]
pub(super) struct IdTable {
    /// None, or a power of two.
    slots: Vec<Slot>,
    used: usize,
}

impl IdTable {
    /// A table that takes this many ids without allocating.
    pub fn try_with_capacity(ids: usize) -> Result<Self> {
        let len = (2 * ids).next_power_of_two().max(MIN_SLOTS);
        Ok(Self { slots: memory::collect(std::iter::repeat_n(Slot::default(), len), WHAT)?, used: 0 })
    }

    pub fn try_clone(&self) -> Result<Self> {
        Ok(Self { slots: memory::collect(self.slots.iter().copied(), WHAT)?, used: self.used })
    }

    pub fn capacity(&self) -> usize {
        self.slots.len() / 2
    }

    /// The slot that has `id`, or the free one where it belongs. `None` if there are no slots yet.
    #[inline]
    fn slot_of(&self, id: u64) -> Option<usize> {
        let mask = self.slots.len().checked_sub(1)?;
        let mut at = ((id ^ id >> 32).wrapping_mul(HASH_MULTIPLIER) >> 32) as usize & mask;
        while self.slots[at].id != id && self.slots[at].evsel_plus_one != 0 {
            at = (at + 1) & mask;
        }
        Some(at)
    }

    #[inline]
    pub fn get(&self, id: u64) -> Option<u32> {
        self.slots[self.slot_of(id)?].evsel_plus_one.checked_sub(1)
    }

    pub fn insert(&mut self, id: u64, evsel: u32) {
        if self.used >= self.capacity() {
            self.grow();
        }
        if let Some(at) = self.slot_of(id) {
            self.slots[at] = Slot { id, evsel_plus_one: evsel + 1 };
            self.used += 1;
        }
    }

    fn grow(&mut self) {
        let len = (2 * self.slots.len()).max(MIN_SLOTS);
        let old = std::mem::replace(&mut self.slots, vec![Slot::default(); len]);
        self.used = 0;
        for slot in old {
            if let Some(evsel) = slot.evsel_plus_one.checked_sub(1) {
                self.insert(slot.id, evsel);
            }
        }
    }
}
