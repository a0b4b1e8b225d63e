//! Copies of the records that wait for time order, and would otherwise fill their ring.

use super::{Sink, fetch};
use perfev_data::record;
use perfev_sys::{Ring, prefetch};
use std::collections::VecDeque;
use zerocopy::FromZeros;

/// A record of this many words gets a buffer of its own, which the queue can take over without a copy.
const LONG_WORDS: usize = 512;

#[derive(Default)]
pub struct Spill {
    /// A second ring with the first one's size and positions. It is made when first needed.
    around: Vec<u64>,
    /// The long records, by position.
    long: VecDeque<(u32, Vec<u64>)>,
    /// Which of them is likely to be asked for next.
    next: usize,
    spare: Vec<Vec<u64>>,
}

impl Spill {
    /// Moves the records from the ring's tail up to `end` in here; fewer if memory runs out.
    pub fn absorb(
        &mut self,
        ring: &mut Ring,
        end: u32,
        mean_words: usize,
        scratch: &mut Vec<u64>,
        sink: &mut dyn Sink,
    ) -> Option<()> {
        let is_worth_a_walk = mean_words >= LONG_WORDS / 8;
        while ring.tail() != end {
            let (tail, rest) = (ring.tail(), end.wrapping_sub(ring.tail()) as usize);
            let len = if is_worth_a_walk { record::size(ring.run(tail)[0]) / 8 } else { rest };
            if is_worth_a_walk && len >= LONG_WORDS {
                let mut own = self.spare.pop().unwrap_or_default();
                own.clear();
                sink.copy_for_later(fetch(ring, tail, scratch).ok()?, &mut own)?;
                self.long.push_back((tail, own));
            } else {
                self.mirror(ring, len)?;
            }
            ring.release(tail.wrapping_add(len as u32));
        }
        Some(())
    }

    fn mirror(&mut self, ring: &Ring, len: usize) -> Option<()> {
        if self.around.is_empty() {
            self.around = u64::new_vec_zeroed(ring.words()).ok()?;
        }
        let (at, first) = (ring.tail() as usize & (ring.words() - 1), ring.run(ring.tail()));
        let first = &first[..first.len().min(len)];
        let second = &ring.run(ring.tail().wrapping_add(first.len() as u32))[..len - first.len()];
        self.around[at..][..first.len()].copy_from_slice(first);
        self.around[..second.len()].copy_from_slice(second);
        Some(())
    }

    /// Takes back the buffers of the records before `floor`.
    pub fn release(&mut self, floor: u32) {
        while self.long.front().is_some_and(|long| is_before(long.0, floor)) {
            self.spare.extend(self.long.pop_front().map(|long| long.1));
        }
    }

    /// The words from `position` up to the end of the second ring; empty if a closer look is needed.
    #[inline(always)]
    pub fn run(&self, position: u32) -> &[u64] {
        if self.long.is_empty() { &self.around[position as usize & (self.around.len() - 1)..] } else { &[] }
    }

    pub fn long_record(&mut self, position: u32) -> Option<&mut Vec<u64>> {
        const AHEAD: usize = 4;
        const FIELD_LINES: [usize; 5] = [0, 8, 16, 24, 32];
        let is_next = self.long.get(self.next).is_some_and(|long| long.0 == position);
        let at =
            if is_next { self.next } else { self.long.partition_point(|long| is_before(long.0, position)) };
        self.next = at + 1;
        // A whole ring has passed through the cache since these were copied.
        if let Some((_, later)) = self.long.get(at + AHEAD) {
            FIELD_LINES
                .iter()
                .chain(&[later.len().saturating_sub(1)])
                .for_each(|&word| prefetch(later.as_ptr().wrapping_add(word)));
        }
        self.long.get_mut(at).filter(|long| long.0 == position).map(|long| &mut long.1)
    }

    /// Any other record, copied to `scratch` if it straddles the end.
    pub fn short_record<'a>(&'a self, position: u32, scratch: &'a mut Vec<u64>) -> &'a [u64] {
        let run = &self.around[position as usize & (self.around.len() - 1)..];
        record::whole(run).unwrap_or_else(|| {
            scratch.clear();
            scratch.extend(run.iter().chain(&self.around).take(record::size(run[0]) / 8));
            scratch
        })
    }
}

fn is_before(position: u32, other: u32) -> bool {
    (position.wrapping_sub(other) as i32) < 0
}
