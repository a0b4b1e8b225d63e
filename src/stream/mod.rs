//! From rings to a consumer: time order, loss, the queue, and the callbacks.

mod delivery;
mod handoff;
mod lane;
mod ledger;
mod order;
mod queue;
mod rings;
mod spill;
mod taker;
mod trace;

pub use delivery::{Callback, Delivery, Recipient, RecordCallback, SpanCallback, SpanDelivery};
pub use handoff::Handoff;
pub use ledger::Tally;
pub use queue::Filler;
pub use rings::{NewRing, Rings};
pub use taker::Taker;
pub use trace::TraceSamples;

use crate::error::Error;
use crate::record;
use crate::sys::Ring;

/// What `handoff` is built from; the model checker puts its own in their place.
mod sync {
    pub use crate::lock::Mutex;
    pub use std::sync::atomic::AtomicU64;
}

/// Why a pass ended early. The record at hand counts as consumed.
#[derive(Debug)]
pub enum Stop {
    /// The callback returned non-zero.
    Asked,
    /// The monitor is closing, or the subscriber is being stopped.
    Halted,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub type Flow = Result<(), Stop>;

/// Takes records one at a time.
pub trait Sink {
    fn take(&mut self, record: &[u64]) -> Flow;

    /// After a sample, it may take more of its kind from the front of `rest`, in less time each.
    #[inline(always)]
    fn take_like(&mut self, _rest: &mut &[u64]) -> Flow {
        Ok(())
    }

    /// Copies as much of a record as it will want when that is due. `None` if memory runs out.
    fn copy_for_later(&mut self, record: &[u64], into: &mut Vec<u64>) -> Option<()> {
        into.try_reserve_exact(record.len()).ok().map(|()| into.extend_from_slice(record))
    }

    /// As [`Sink::take`], but it may keep the buffer, and leave another in its place.
    fn take_owned(&mut self, record: &mut Vec<u64>) -> Flow {
        self.take(record)
    }
}

/// The record at `position`, copied to `scratch` if it straddles the ring's end.
#[inline(never)]
fn fetch<'a>(ring: &'a Ring, position: u32, scratch: &'a mut Vec<u64>) -> Result<&'a [u64], Error> {
    let run = ring.run(position);
    if let Some(words) = record::whole(run) {
        return Ok(words);
    }
    let head = run.first().copied().unwrap_or(0);
    scratch.clear();
    ring.copy(position, record::size(head) / 8, scratch);
    record::whole(scratch).ok_or_else(|| record::malformed(head).within("a ring is corrupt"))
}

/// Records that the library made, and that are next in line.
#[derive(Default)]
pub struct Backlog {
    pub words: Vec<u64>,
    delivered: usize,
}

impl Backlog {
    pub fn deliver(&mut self, sink: &mut (impl Sink + ?Sized)) -> Flow {
        // Room for the odd LOST record stays, but not that for a whole machine's mappings.
        const KEPT_WORDS: usize = 1 << 16;
        while self.delivered < self.words.len() {
            let next = record::first(&self.words[self.delivered..]);
            self.delivered += next.len();
            sink.take(next)?;
        }
        self.delivered = 0;
        self.words.clear();
        self.words.shrink_to(KEPT_WORDS);
        Ok(())
    }
}
