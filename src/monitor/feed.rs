//! Where a consumer's records come from: the rings themselves, or the queue. A recording is the third.

use super::Live;
use crate::error::Result;
use crate::record::Catalog;
use crate::stream::{Delivery, Flow, SpanDelivery, Taker};
use crate::sys::Deadline;
use std::sync::Arc;

pub trait Feed: Send {
    /// Returns when a pass is due, and at the deadline at the latest.
    fn sleep(&mut self, deadline: Deadline) -> Result<()>;
    fn records(&mut self, sink: &mut Delivery<'_>) -> Flow;
    fn spans(&mut self, sink: &mut SpanDelivery<'_>) -> Flow;
    /// Whether a pass that starts now will find all that is left.
    fn is_complete(&self) -> bool;

    /// Whether a drain starts with a pass, and not with a sleep.
    fn passes_at_once(&self) -> bool {
        false
    }

    /// Whether a pass that delivered nothing should be followed by another at once.
    fn has_more(&self) -> bool {
        self.is_complete()
    }

    /// The error that ended the stream, if one did.
    fn last_word(&self) -> Result<()> {
        Ok(())
    }

    /// Once after each change to the events.
    fn new_catalog(&mut self) -> Option<Catalog> {
        None
    }
}

pub struct RingFeed(pub Arc<Live>);

impl Feed for RingFeed {
    fn sleep(&mut self, deadline: Deadline) -> Result<()> {
        self.0.sleep_on_rings(deadline)
    }

    fn passes_at_once(&self) -> bool {
        self.0.options.has(crate::abi::PERFEV_OVERWRITE)
    }

    fn records(&mut self, sink: &mut Delivery<'_>) -> Flow {
        self.0.pass(|rings, losses| rings.records(losses, sink))
    }

    fn spans(&mut self, sink: &mut SpanDelivery<'_>) -> Flow {
        self.0.pass(|rings, losses| rings.spans(losses, sink))
    }

    fn is_complete(&self) -> bool {
        self.0.has_ended()
    }
}

pub struct QueueFeed(pub Arc<Live>, pub Taker);

impl Feed for QueueFeed {
    fn sleep(&mut self, deadline: Deadline) -> Result<()> {
        self.0.sleep_on_queue(deadline);
        Ok(())
    }

    fn records(&mut self, sink: &mut Delivery<'_>) -> Flow {
        self.1.records(sink)
    }

    fn spans(&mut self, sink: &mut SpanDelivery<'_>) -> Flow {
        self.1.spans(sink)
    }

    fn is_complete(&self) -> bool {
        self.0.has_ended() || self.last_word().is_err()
    }

    fn last_word(&self) -> Result<()> {
        self.0.thread_failure()
    }
}
