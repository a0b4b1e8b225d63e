//! Who fills the queue: its own thread, a flush, or under `PERFEV_QUEUE_ON_DEMAND` a consumer that keeps up.
//!
//! Such a consumer takes a pass in *batches*: it pauses the pass after a few records, delivers those, and resumes. So
//! each copy is read while it is in the CPU's cache, and the same memory serves the next batch. A callback gets a
//! copy, and holds no lock on the rings. If it stalls, the queue's thread takes the rest at the next wake-up.

use super::pass;
use crate::open_events::OpenEvents;
use crate::rings::buffers::{Queue, RingBuffers};
use crate::stream::{QueueReader, QueueSink, QueueWriter, Rings};
use perfev_core::error::Result;
use perfev_data::{Flow, Stop};
use perfev_sys::Deadline;
use std::sync::atomic::Ordering::Relaxed;

/// Small enough to stay in the cache, and large enough that resuming the pass costs little.
const BATCH_WORDS: usize = (48 << 10) / 8;
/// Resuming a pass visits every ring, so with very many a batch grows to keep that cost small.
const BATCH_WORDS_PER_RING: usize = 128;
/// Records may wait for a callback while no ring is fuller than this fraction. The next wake-up finds a quarter free.
const WAITING_FRACTION: usize = 2;
/// While the queue's thread finds no ring fuller than this fraction, it can look half as often.
const QUIET_FRACTION: usize = 8;

/// The rings and their queue, if the consumer empties them too. One who polls our descriptor sleeps elsewhere.
fn on_demand(open: &OpenEvents) -> Option<(&RingBuffers, &Queue)> {
    let rings = open.rings.as_ref().filter(|rings| !rings.schedule.consumer_waiter.is_lent())?;
    rings.queue.as_ref().filter(|queue| queue.is_on_demand).map(|queue| (rings, queue))
}

/// One step of the queue's thread.
pub fn serve(open: &OpenEvents) -> Result<()> {
    let Some(rings) = &open.rings else { return Ok(()) };
    let consumer = &rings.schedule.consumer_waiter;
    let mut quiet_passes = 0;
    while !consumer.pass_on(quiet_passes) {
        quiet_passes =
            if rings.reader.lock().are_within(QUIET_FRACTION) { quiet_passes.saturating_add(1) } else { 0 };
        fill(open, false)?;
    }
    if on_demand(open).is_none() {
        pass::sleep_on_rings(open, Deadline::NEVER)?;
        return fill(open, false);
    }
    pass::sleep_without_ticks(open)?;
    // The consumer keeps the ticks, and even a pass that releases nothing may have moved the next one.
    fill(open, false).inspect(|()| consumer.notify())
}

/// Empties the rings into the queue, and wakes the consumer if that has released any records.
pub fn fill(open: &OpenEvents, flush: bool) -> Result<()> {
    let Some(rings @ RingBuffers { queue: Some(queue), .. }) = &open.rings else { return Ok(()) };
    let mut writer = queue.writer.lock();
    if flush {
        rings.schedule.request_flush();
    }
    let released_before = writer.released();
    let flow = write(rings, &mut writer, flush, |sink| {
        let flow = pass::run(open, |reader, count_losses| reader.records(count_losses, sink));
        if rings.schedule.is_mark_due.swap(false, Relaxed) {
            sink.mark_flush();
        }
        flow
    });
    if writer.released() != released_before {
        rings.schedule.consumer_waiter.notify();
    }
    if let Err(Stop::Failed(error)) = flow { Err(error) } else { Ok(()) }
}

/// Lets `pass` write to the queue, and plans another if that leaves something to release or to report.
fn write(
    rings: &RingBuffers,
    writer: &mut QueueWriter,
    flush: bool,
    pass: impl FnOnce(&mut QueueSink<'_>) -> Flow,
) -> Flow {
    let flow = writer.fill(flush, pass);
    if writer.is_holding() {
        rings.schedule.pass_within_tick();
    }
    flow
}

/// For the consumer: sleeps until there may be records, or until the deadline.
pub fn sleep(open: &OpenEvents, deadline: Deadline) -> Result<()> {
    let Some(RingBuffers { schedule, .. }) = &open.rings else { return Ok(()) };
    let waiter = &schedule.consumer_waiter;
    let Some(shared) = on_demand(open).and(waiter.shared()) else {
        waiter.sleep(deadline, |_, _| {});
        return Ok(());
    };
    let wait = || pass::sleep_on_rings(open, deadline);
    let outcome = if deadline == Deadline::NOW { wait() } else { shared.sleep(wait).unwrap_or(Ok(())) };
    if waiter.is_lent() {
        // We may have taken the wake-up that gives the ticks back to the queue's thread.
        schedule.pass_soon();
    }
    outcome
}

/// For a consumer that has slept and makes no pass: gives any wake-up that it took to the queue's thread.
pub fn leave_pass(open: &OpenEvents) {
    if let Some((rings, _)) = on_demand(open) {
        rings.schedule.pass_soon();
    }
}

/// For the consumer: lets `read` deliver what is released. On demand it makes a pass first, and calls `read` for each
/// batch.
pub fn deliver(
    open: &OpenEvents,
    consumer: &mut QueueReader,
    mut read: impl FnMut(&mut QueueReader) -> Flow,
) -> Flow {
    let Some((rings, queue)) = on_demand(open) else { return read(consumer) };
    // Reading first makes room in the queue. But the wake-up that we took may have been a full ring's last.
    if !consumer.has_caught_up() && rings.reader.lock().are_within(WAITING_FRACTION) {
        return read(consumer);
    }
    let mut is_resumed = false;
    loop {
        let mut writer = queue.writer.lock();
        writer.reuse_memory_of(consumer);
        let filled = write(rings, &mut writer, false, |sink| {
            if is_resumed { resume_pass(&mut rings.reader.lock(), sink) } else { begin_pass(open, sink) }
        });
        drop(writer);
        read(consumer)?;
        let Err(Stop::Asked) = filled else { return filled };
        is_resumed = true;
    }
}

fn begin_pass(open: &OpenEvents, sink: &mut QueueSink<'_>) -> Flow {
    pass::run(open, |reader, count_losses| {
        if reader.can_resume() && reader.are_within(WAITING_FRACTION) {
            sink.pause_after(batch_words(reader));
        }
        reader.records(count_losses, sink)
    })
}

fn resume_pass(reader: &mut Rings, sink: &mut QueueSink<'_>) -> Flow {
    sink.pause_after(batch_words(reader));
    reader.resume(sink)
}

fn batch_words(reader: &Rings) -> usize {
    BATCH_WORDS.max(reader.count() * BATCH_WORDS_PER_RING)
}
