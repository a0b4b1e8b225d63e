//! Copies of the records that are held back for time order, and would otherwise fill their ring.
//!
//! A spilled record keeps its position, so the index does not change. Most records are copied to the same offset in
//! a *mirror* of the ring. A long one, such as a sample with a user stack, gets a buffer of its own instead. The
//! queue can trim its stack during that copy, and later take over the buffer without copying it again.

use super::fetch::fetch;
use perfev_data::{Sink, record};
use perfev_sys::{Ring, prefetch};
use std::collections::VecDeque;
use zerocopy::FromZeros;

/// A record of at least this many words is long.
const LONG_WORDS: usize = 512;
/// If the mean record is shorter than this, all are copied in one piece, without looking for long ones.
const MIN_MEAN_WORDS: usize = LONG_WORDS / 8;

/// A record in a buffer of its own.
struct LongRecord {
    /// Where it was in the ring.
    position: u32,
    words: Vec<u64>,
}

/// The records that have been copied out of one ring.
#[derive(Default)]
pub struct Spill {
    /// As large as the ring, and addressed by the same positions. It is allocated when first needed.
    mirror: Vec<u64>,
    /// Sorted by position.
    long: VecDeque<LongRecord>,
    /// The index in `long` that is likely to be asked for next.
    next_long: usize,
    /// Buffers to reuse for long records.
    spare: Vec<Vec<u64>>,
}

impl Spill {
    /// Copies the records from the ring's tail up to `end`, and moves the tail past them. If memory runs out, it
    /// returns `None`, and the rest stay in the ring. `mean_words` is their mean length.
    pub fn absorb(
        &mut self,
        ring: &mut Ring,
        end: u32,
        mean_words: usize,
        scratch: &mut Vec<u64>,
        sink: &mut dyn Sink,
    ) -> Option<()> {
        let one_by_one = mean_words >= MIN_MEAN_WORDS;
        while ring.tail() != end {
            let tail = ring.tail();
            let len = if one_by_one {
                record::size(ring.run(tail)[0]) / 8
            } else {
                end.wrapping_sub(tail) as usize
            };
            if one_by_one && len >= LONG_WORDS {
                let mut words = self.spare.pop().unwrap_or_default();
                words.clear();
                sink.copy_for_later(fetch(ring, tail, scratch).ok()?, &mut words)?;
                self.long.push_back(LongRecord { position: tail, words });
            } else {
                self.copy_to_mirror(ring, len)?;
            }
            ring.release(tail.wrapping_add(len as u32));
        }
        Some(())
    }

    /// Copies the `len` words at the ring's tail. `None` if there is no memory for the mirror.
    fn copy_to_mirror(&mut self, ring: &Ring, len: usize) -> Option<()> {
        if self.mirror.is_empty() {
            self.mirror = u64::new_vec_zeroed(ring.words()).ok()?;
        }
        let first = ring.run(ring.tail());
        let first = &first[..first.len().min(len)];
        let wrapped = &ring.run(ring.tail().wrapping_add(first.len() as u32))[..len - first.len()];
        let offset = self.offset_of(ring.tail());
        self.mirror[offset..][..first.len()].copy_from_slice(first);
        self.mirror[..wrapped.len()].copy_from_slice(wrapped);
        Some(())
    }

    /// Where a position is in the mirror, whose length is a power of two.
    #[inline]
    fn offset_of(&self, position: u32) -> usize {
        position as usize & (self.mirror.len() - 1)
    }

    /// Keeps the buffers of the long records before the position `floor` for reuse.
    pub fn release(&mut self, floor: u32) {
        while self.long.front().is_some_and(|long| is_before(long.position, floor)) {
            if let Some(delivered) = self.long.pop_front() {
                self.spare.push(delivered.words);
            }
        }
    }

    /// The mirror from `position` to its end. Empty while there are long records, since they leave holes in it.
    #[inline]
    pub fn run(&self, position: u32) -> &[u64] {
        if self.long.is_empty() { &self.mirror[self.offset_of(position)..] } else { &[] }
    }

    /// The buffer of the record at `position`, if that is a long one.
    pub fn long_record(&mut self, position: u32) -> Option<&mut Vec<u64>> {
        const AHEAD_RECORDS: usize = 4;
        let is_next = self.long.get(self.next_long).is_some_and(|long| long.position == position);
        let index = if is_next {
            self.next_long
        } else {
            self.long.partition_point(|long| is_before(long.position, position))
        };
        self.next_long = index + 1;
        // A whole ring has passed through the cache since these were copied.
        if let Some(later) = self.long.get(index + AHEAD_RECORDS) {
            prefetch_fields(&later.words);
        }
        self.long.get_mut(index).filter(|long| long.position == position).map(|long| &mut long.words)
    }

    /// The record at `position` in the mirror, copied to `scratch` if it wraps.
    pub fn short_record<'a>(&'a self, position: u32, scratch: &'a mut Vec<u64>) -> &'a [u64] {
        let run = &self.mirror[self.offset_of(position)..];
        if let Some(words) = record::whole(run) {
            return words;
        }
        scratch.clear();
        scratch.extend(run.iter().chain(&self.mirror).take(record::size(run[0]) / 8));
        scratch
    }
}

/// Prefetches what decoding reads of a long sample: the fields before its stack, and its last word.
#[inline]
fn prefetch_fields(words: &[u64]) {
    const LEADING_LINES: usize = 5;
    const LINE_WORDS: usize = 8;
    for line in 0..LEADING_LINES {
        prefetch(words.as_ptr().wrapping_add(line * LINE_WORDS));
    }
    prefetch(words.as_ptr().wrapping_add(words.len().saturating_sub(1)));
}

/// Compares two positions, which wrap.
fn is_before(position: u32, other: u32) -> bool {
    (position.wrapping_sub(other) as i32) < 0
}
