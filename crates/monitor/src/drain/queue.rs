//! Who fills the queue: its own thread, a flush, or under `PERFEV_QUEUE_ON_DEMAND` a consumer that keeps up.
//!
//! Such a consumer takes a pass in *batches*: it pauses the pass after a few records, delivers those, and resumes. So
//! each copy is read while it is in the CPU's cache, and the same memory serves the next batch. A callback holds no
//! lock, and no record of its own is in a ring. If it stalls, the queue's thread takes the rest at the next wake-up.

use super::pass;
use crate::open_events::OpenEvents;
use crate::options::Flags;
use crate::rings::buffers::{Queue, RingBuffers};
use crate::stream::{QueueReader, QueueSink, QueueWriter, Rings};
use perfev_core::error::Result;
use perfev_core::lock::MutexGuard;
use perfev_data::{Flow, Stop};
use perfev_sys::Deadline;
use std::sync::atomic::Ordering::Relaxed;

/// Small enough to stay in the cache, and large enough that resuming the pass costs little.
const BATCH_WORDS: usize = (48 << 10) / 8;
/// Resuming a pass visits every ring, so with very many a batch grows to keep that cost small.
const BATCH_WORDS_PER_RING: usize = 128;

/// One step of the queue's thread.
pub fn serve(open: &OpenEvents) -> Result<()> {
    let Some(rings) = on_demand(open) else {
        pass::sleep_on_rings(open, Deadline::NEVER)?;
        return fill(open, false);
    };
    let consumer = &rings.schedule.consumer_waiter;
    if consumer.pass_on() {
        pass::sleep_without_ticks(open)?;
    }
    // The consumer keeps the ticks, and even a pass that releases nothing may have moved the next one.
    fill(open, false).inspect(|()| consumer.notify())
}

/// The rings, if the consumer empties them too.
fn on_demand(open: &OpenEvents) -> Option<&RingBuffers> {
    open.rings.as_ref().filter(|_| open.context.options.has(Flags::QUEUE_ON_DEMAND))
}

/// Empties the rings into the queue, and wakes the consumer if that has released any records.
pub fn fill(open: &OpenEvents, flush: bool) -> Result<()> {
    let Some(rings @ RingBuffers { queue: Some(queue), .. }) = &open.rings else { return Ok(()) };
    let mut writer = queue.writer.lock();
    if flush {
        rings.schedule.request_flush();
    }
    let released_before = writer.released();
    let flow = make_pass(open, rings, &mut writer, flush, None);
    if writer.released() != released_before {
        rings.schedule.consumer_waiter.notify();
    }
    if let Err(Stop::Failed(error)) = flow { Err(error) } else { Ok(()) }
}

/// Makes a pass into the queue. Given the rings' watermark, it pauses after a batch if the rest can wait there.
fn make_pass(
    open: &OpenEvents,
    rings: &RingBuffers,
    writer: &mut QueueWriter,
    flush: bool,
    watermark_bytes: Option<usize>,
) -> Flow {
    let flow = writer.fill(flush, |sink| {
        let flow = pass::run(open, |reader, count_losses| {
            if watermark_bytes.is_some_and(|bytes| reader.may_pause(bytes / 8)) {
                pause_after_batch(sink, reader);
            }
            reader.records(count_losses, sink)
        });
        if rings.schedule.is_mark_due.swap(false, Relaxed) {
            sink.mark_flush();
        }
        flow
    });
    if writer.is_holding() {
        rings.schedule.pass_within_tick();
    }
    flow
}

fn pause_after_batch(sink: &mut QueueSink<'_>, rings: &Rings) {
    sink.pause_after(BATCH_WORDS.max(rings.count() * BATCH_WORDS_PER_RING));
}

/// For the consumer: sleeps until there may be records, or until the deadline.
pub fn sleep(open: &OpenEvents, deadline: Deadline) -> Result<()> {
    let Some(rings) = &open.rings else { return Ok(()) };
    let waiter = &rings.schedule.consumer_waiter;
    let Some(shared) = waiter.shared() else {
        waiter.sleep(deadline, |_, _| {});
        return Ok(());
    };
    if waiter.is_lent() {
        // This only clears what has made the caller's descriptor readable.
        waiter.sleep(Deadline::NOW, |_, _| {});
    }
    let wait = || pass::sleep_on_rings(open, deadline);
    if deadline == Deadline::NOW { wait() } else { shared.sleep(wait).unwrap_or(Ok(())) }
}

/// For the consumer: lets `read` deliver what is released. On demand it makes a pass first, and calls `read` for each
/// batch.
pub fn deliver(
    open: &OpenEvents,
    reader: &mut QueueReader,
    mut read: impl FnMut(&mut QueueReader) -> Flow,
) -> Flow {
    let Some(rings @ RingBuffers { queue: Some(queue), .. }) = on_demand(open) else { return read(reader) };
    // A reader that is behind would come to the batch only when that has left the cache.
    let watermark_bytes = queue.watermark_bytes.filter(|_| reader.has_caught_up());
    let mut filled = make_pass(open, rings, &mut lock_for(queue, reader), false, watermark_bytes);
    loop {
        read(reader)?;
        let Err(Stop::Asked) = filled else { return filled };
        let mut writer = lock_for(queue, reader);
        filled = writer.fill(false, |sink| {
            let reader = &mut *rings.reader.lock();
            pause_after_batch(sink, reader);
            reader.resume(sink)
        });
        if writer.is_holding() {
            rings.schedule.pass_within_tick();
        }
    }
}

/// The queue's writer, set to write to the memory that `reader` is done with.
fn lock_for<'a>(queue: &'a Queue, reader: &mut QueueReader) -> MutexGuard<'a, QueueWriter> {
    let mut writer = queue.writer.lock();
    writer.reuse_memory_of(reader);
    writer
}
