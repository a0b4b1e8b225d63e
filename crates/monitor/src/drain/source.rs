//! Where a consumer's records come from: the rings themselves, the queue, or a recording.

use super::{pass, queue};
use crate::open_events::OpenEvents;
use crate::options::Flags;
use crate::stream::{QueueReader, SpanDelivery};
use perfev_core::error::Result;
use perfev_data::record::IdIndex;
use perfev_data::{Flow, Sink};
use perfev_sys::Deadline;
use std::sync::Arc;

/// A recording that is being replayed. It is a trait so that a program which replays none links no file code.
pub trait Recording: Send {
    /// Sleeps until a pipe has more.
    fn sleep(&mut self, deadline: Deadline);
    /// Delivers a batch. With `raw`, the records come as they are in the file.
    fn pass(&mut self, raw: bool, sink: &mut dyn Sink) -> Flow;
    /// Whether every record has been delivered.
    fn is_complete(&self) -> bool;
    /// Whether the last pass ended because a pipe had no more for now.
    fn is_waiting(&self) -> bool;
    /// Why the input ended early, if it did.
    fn final_error(&self) -> Result<()>;
    /// The index that the decoder must change to, after a pipe has described more events.
    fn take_new_id_index(&mut self) -> Option<IdIndex>;
}

/// The source of one monitor's records.
pub enum RecordSource {
    Rings(Arc<OpenEvents>),
    Queue(Arc<OpenEvents>, QueueReader),
    File(Box<dyn Recording>),
}

impl RecordSource {
    /// Sleeps until a pass is due, or until the deadline.
    pub fn sleep(&mut self, deadline: Deadline) -> Result<()> {
        match self {
            Self::Rings(open) => return pass::sleep_on_rings(open, deadline),
            Self::Queue(open, _) => return queue::sleep(open, deadline),
            Self::File(recording) => recording.sleep(deadline),
        }
        Ok(())
    }

    /// See [`queue::leave_pass`].
    pub fn leave_pass(&self) {
        if let Self::Queue(open, _) = self {
            queue::leave_pass(open);
        }
    }

    /// A pass that delivers record by record.
    pub fn records(&mut self, sink: &mut impl Sink) -> Flow {
        match self {
            Self::Rings(open) => pass::deliver(open, sink),
            Self::Queue(open, reader) => queue::deliver(open, reader, |reader| reader.records(sink)),
            Self::File(recording) => recording.pass(false, sink),
        }
    }

    /// A pass that delivers spans.
    pub fn spans(&mut self, sink: &mut SpanDelivery<'_>) -> Flow {
        match self {
            Self::Rings(open) => pass::run(open, |rings, count_losses| rings.spans(count_losses, sink)),
            Self::Queue(open, reader) => {
                queue::deliver(open, reader, |reader| reader.spans(sink)).and_then(|()| sink.finish_round())
            }
            Self::File(recording) => recording.pass(true, sink),
        }
    }

    /// Whether no more records will be produced. Some may still have to be delivered.
    pub fn is_complete(&self) -> bool {
        match self {
            Self::Rings(open) => open.counters.has_ended(),
            Self::Queue(open, _) => open.counters.has_ended() || open.background.failure().is_err(),
            Self::File(recording) => recording.is_complete(),
        }
    }

    /// Whether a drain makes its first pass without sleeping, as a snapshot does.
    pub fn passes_at_once(&self) -> bool {
        matches!(self, Self::Rings(open) if open.context.options.has(Flags::OVERWRITE))
    }

    /// Whether a drain that does not wait may try a pass first, and save its system call if that finds records.
    /// Not if the pass would hold records back, since the targets may have ended, which releases them.
    pub fn may_skip_poll(&self, is_raw: bool) -> bool {
        let Self::Rings(open) = self else { return false };
        let Some(schedule) = open.rings.as_ref().map(|rings| &rings.schedule) else { return false };
        let takes_all = is_raw || open.context.options.has(Flags::UNORDERED) || schedule.is_flush_due();
        takes_all && schedule.was_just_polled()
    }

    /// Whether another pass is sure to get further, even without time to wait.
    pub fn has_more(&self) -> bool {
        match self {
            Self::File(recording) => !recording.is_waiting(),
            Self::Rings(_) | Self::Queue(..) => self.is_complete(),
        }
    }

    /// The error that takes the place of the stream's end, if there is one.
    pub fn final_error(&self) -> Result<()> {
        match self {
            Self::Rings(_) => Ok(()),
            Self::Queue(open, _) => open.background.failure(),
            Self::File(recording) => recording.final_error(),
        }
    }

    /// See [`Recording::take_new_id_index`].
    pub fn take_new_id_index(&mut self) -> Option<IdIndex> {
        if let Self::File(recording) = self { recording.take_new_id_index() } else { None }
    }
}
