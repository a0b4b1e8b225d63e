//! From rings to a consumer: time order, loss, the queue, and the callbacks.

mod delivery;
mod dispatcher;
mod handoff;
mod order;
mod ordered_ring;
mod queue_reader;
mod queue_writer;
mod rings;
mod spill;

pub use delivery::{DecodeState, SpanDelivery, SpanFn};
pub use handoff::Handoff;
pub use perfev_data::{Flow, Sink, Stats, Stop, TraceSamples};
pub use queue_reader::QueueReader;
pub use queue_writer::QueueWriter;
pub use rings::{MappedRing, NewRing, Rings};

use perfev_core::error::Error;
use perfev_data::record;
use perfev_sys::Ring;

/// What `handoff` is built from; the model checker puts its own in their place.
mod sync {
    pub use perfev_core::lock::Mutex;
    pub use std::sync::atomic::AtomicU64;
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
