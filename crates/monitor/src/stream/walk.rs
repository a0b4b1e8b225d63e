//! Emptying one ring from its tail to its head, with no regard to time order.
//!
//! The head is the one that the last `Ring::refresh` read. The tail moves in steps, so that a slow callback frees
//! space for the kernel as it goes.

use super::dispatcher::Dispatcher;
use super::fetch::fetch;
use super::span_delivery::SpanDelivery;
use perfev_data::{Flow, Sink, record};
use perfev_sys::{Ring, prefetch_ahead};

/// Records are delivered in steps of at most an eighth of the ring.
pub const STEPS_PER_RING: usize = 8;
/// A span is at most a quarter of the ring.
const SPANS_PER_RING: usize = 4;

/// Delivers a ring's records one by one.
#[inline(never)]
pub fn records(
    ring: &mut Ring,
    ring_index: usize,
    dispatcher: &mut Dispatcher,
    scratch: &mut Vec<u64>,
    sink: &mut impl Sink,
) -> Flow {
    while ring.tail() != ring.head() {
        let tail = ring.tail();
        let run = ring.run(tail);
        let run = &run[..run.len().min(ring.words() / STEPS_PER_RING)];
        let progress = dispatcher.deliver_run(ring_index, run, sink);
        if progress.words == 0 {
            // The record wraps, or is longer than a step.
            deliver_one(ring, ring_index, dispatcher, scratch, sink)?;
        } else {
            ring.release(tail.wrapping_add(progress.words as u32));
            progress.flow?;
        }
    }
    Ok(())
}

/// Delivers adjacent samples as one span, and every other record as a span of its own.
pub fn spans(
    ring: &mut Ring,
    ring_index: usize,
    dispatcher: &mut Dispatcher,
    scratch: &mut Vec<u64>,
    sink: &mut SpanDelivery<'_>,
) -> Flow {
    while ring.tail() != ring.head() {
        let run = ring.run(ring.tail());
        // With a filter, each sample has to go through the dispatcher.
        let max_words = if dispatcher.filters_samples() { 0 } else { ring.words() / SPANS_PER_RING };
        let run = &run[..run.len().min(max_words)];
        let (words, count) = record::leading_samples(run, prefetch_ahead);
        if words == 0 {
            deliver_one(ring, ring_index, dispatcher, scratch, sink)?;
        } else {
            let flow = sink.take_samples(&run[..words], count);
            ring.release(ring.tail().wrapping_add(words as u32));
            flow?;
        }
    }
    Ok(())
}

/// Delivers the record at the tail, even if it wraps, and moves the tail past it.
fn deliver_one(
    ring: &mut Ring,
    ring_index: usize,
    dispatcher: &mut Dispatcher,
    scratch: &mut Vec<u64>,
    sink: &mut impl Sink,
) -> Flow {
    let words = fetch(ring, ring.tail(), scratch)?;
    let end = ring.tail().wrapping_add(words.len() as u32);
    let flow = dispatcher.deliver(ring_index, words, sink);
    ring.release(end);
    flow
}
