//! The ring of one thread, which that thread's signal handler and a drain may both read.
//!
//! A drain holds records back for time order, and calls the consumer, which no handler could wait for. So a drain
//! never reads this ring in place. It moves the records to a ring of its own, and holds the lock only for that.

use super::lost_tracker::RingLost;
use perfev_core::abi::{PERFEV_RECORD_LOST, PERFEV_RECORD_SAMPLE, perfev_count, perfev_record};
use perfev_core::error::Result;
use perfev_core::lock::Mutex;
use perfev_core::memory;
use perfev_data::Stats;
use perfev_data::record::{self, Decoder, IdIndex, Record, kind};
use perfev_sys::{Ring, SysResult};
use std::sync::Arc;

const WHAT: &str = "a thread's ring";
/// Where a LOST record has its count.
const LOST_COUNT_WORD: usize = 2;

/// Where the unread records are.
enum Unread {
    InRing(Ring),
    /// The thread has been removed, and its ring unmapped.
    Copied(Vec<u64>),
}

/// What the lock guards.
struct Reader {
    unread: Unread,
    /// It has all of the thread's ids, and shares nothing with the drains', so a look-up never waits or allocates.
    id_index: IdIndex,
    /// It has room for the largest group.
    counts: Vec<perfev_count>,
}

/// How far [`ThreadRing::move_to`] got.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Moved {
    #[default]
    AllSoFar,
    /// Some records did not fit, and are left.
    Some,
    /// The thread has been removed, so no more will come.
    AllForGood,
}

/// A thread's ring, behind a lock that a signal handler only tries.
pub struct ThreadRing {
    reader: Mutex<Reader>,
    lost: Arc<RingLost>,
    /// The size of the kernel's ring.
    pub bytes: usize,
}

impl ThreadRing {
    /// `group_size` is the most counts that one of its samples carries.
    pub fn new(ring: Ring, id_index: IdIndex, group_size: usize, lost: Arc<RingLost>) -> Result<Self> {
        let mut counts = Vec::new();
        memory::reserve(&mut counts, group_size, WHAT)?;
        let bytes = 8 * ring.words();
        Ok(Self {
            reader: Mutex::new(Reader { unread: Unread::InRing(ring), id_index, counts }),
            lost,
            bytes,
        })
    }

    /// For a drain: moves as many whole records as fit into its own ring.
    pub fn move_to(&self, copy: &mut Ring) -> Moved {
        let room = copy.words() - copy.filled();
        match &mut self.reader.lock().unread {
            Unread::InRing(ring) => {
                ring.follow_tail();
                ring.refresh();
                if ring.head().wrapping_sub(ring.tail()) as usize > room {
                    return Moved::Some;
                }
                while ring.tail() != ring.head() {
                    let run = ring.run(ring.tail());
                    copy.push(run);
                    ring.release(ring.tail().wrapping_add(run.len() as u32));
                }
                Moved::AllSoFar
            }
            Unread::Copied(words) if words.len() > room => Moved::Some,
            Unread::Copied(words) => {
                copy.push(&std::mem::take(words));
                Moved::AllForGood
            }
        }
    }

    /// Unmaps the ring, which frees its event and its locked memory, and keeps the unread records. Its writers must
    /// have been disabled. Returns whether a drain has anything left to deliver.
    pub fn close(&self) -> Result<bool> {
        let unread = &mut self.reader.lock().unread;
        let mut words = Vec::new();
        if let Unread::InRing(ring) = unread {
            ring.follow_tail();
            ring.refresh();
            let len = ring.head().wrapping_sub(ring.tail()) as usize;
            memory::reserve(&mut words, len, WHAT)?;
            ring.copy(ring.tail(), len, &mut words);
        }
        let has_records = !words.is_empty();
        *unread = Unread::Copied(words);
        Ok(has_records || self.lost.has_unreported())
    }

    /// Moves the oldest record to the start of `buffer`, and gives it to `each`, with the rest of the buffer. That
    /// has room for the record's body and counts. False if there is no record.
    ///
    /// It is async-signal-safe. For `period_of`, see [`Decoder::correct_period`].
    pub fn take(
        &self,
        buffer: &mut [u64],
        stats: &Stats,
        period_of: impl Fn(&perfev_record) -> Option<u64>,
        each: impl FnOnce(Record<'_>, &mut [u64]),
    ) -> SysResult<bool> {
        let mut reader = self.reader.try_lock().ok_or(libc::EBUSY)?;
        let Reader { unread: Unread::InRing(ring), id_index, counts } = &mut *reader else {
            return Ok(false);
        };
        ring.follow_tail();
        ring.refresh();
        while ring.tail() != ring.head() {
            let len = copy_oldest(ring, buffer)?;
            let end = ring.tail().wrapping_add(len as u32);
            let (words, rest) = buffer.split_at_mut(len);
            let is_sample = kind(words[0]) == PERFEV_RECORD_SAMPLE;
            let sampler = if is_sample { id_index.sampler_of(words) } else { None };
            let filter = sampler.map(|index| id_index.evsels()[index as usize].filter);

            let mut decoder = Decoder::new(id_index, counts, 0);
            let is_whole = decoder.decode(words).is_some();
            if is_whole && size_of_val(rest) < bytes_beside(decoder.view(words)) {
                return Err(libc::ENOBUFS);
            }
            ring.release(end);
            if !is_whole {
                return Err(libc::EBADMSG);
            }
            if filter.is_some_and(|filter| !filter.keeps(decoder.record())) {
                continue;
            }
            if kind(words[0]) == PERFEV_RECORD_LOST {
                words[LOST_COUNT_WORD] = self.lost.announce(words[LOST_COUNT_WORD]);
                if words[LOST_COUNT_WORD] == 0 {
                    continue;
                }
                decoder.decode(words);
            }
            decoder.correct_period(&period_of);
            stats.note(words);
            stats.delivered(is_sample.into(), 1);
            each(decoder.view(words), rest);
            return Ok(true);
        }
        Ok(false)
    }
}

/// Copies the record at the tail, and returns its length. The ring is left as it is.
fn copy_oldest(ring: &Ring, buffer: &mut [u64]) -> SysResult<usize> {
    let first = ring.run(ring.tail());
    let len = record::size(first[0]) / 8;
    if len == 0 || len > ring.head().wrapping_sub(ring.tail()) as usize {
        return Err(libc::EBADMSG);
    }
    let into = buffer.get_mut(..len).ok_or(libc::ENOBUFS)?;
    let wrapped = ring.run(ring.tail().wrapping_add(first.len() as u32));
    for (to, from) in into.iter_mut().zip(first.iter().chain(wrapped)) {
        *to = *from;
    }
    Ok(len)
}

/// The room for what a decoded record points to outside its own words.
fn bytes_beside(record: Record<'_>) -> usize {
    record.c_body_bytes().next_multiple_of(8) + record.as_c().n_counts as usize * size_of::<perfev_count>()
}
