//! Where a consumer's records come from: the rings themselves, or the queue. A recording is the third.

use super::Live;
use super::replay::Replay;
use crate::stream::{Flow, QueueReader, Sink, SpanDelivery};
use perfev_core::error::Result;
use perfev_data::record::IdIndex;
use perfev_sys::Deadline;
use std::sync::Arc;

pub enum Feed {
    Rings(Arc<Live>),
    Queue(Arc<Live>, QueueReader),
    File(Box<Replay>),
}

impl Feed {
    pub fn sleep(&mut self, deadline: Deadline) -> Result<()> {
        match self {
            Self::Rings(live) => return live.sleep_on_rings(deadline),
            Self::Queue(live, _) => live.sleep_on_queue(deadline),
            Self::File(replay) => replay.sleep(deadline),
        }
        Ok(())
    }
    pub fn records(&mut self, sink: &mut impl Sink) -> Flow {
        match self {
            Self::Rings(live) => live.pass(|rings, losses| rings.records(losses, sink)),
            Self::Queue(_, reader) => reader.records(sink),
            Self::File(replay) => replay.pass(false, sink),
        }
    }
    pub fn spans(&mut self, sink: &mut SpanDelivery<'_>) -> Flow {
        match self {
            Self::Rings(live) => live.pass(|rings, losses| rings.spans(losses, sink)),
            Self::Queue(_, reader) => reader.spans(sink),
            Self::File(replay) => replay.pass(true, sink),
        }
    }
    pub fn is_complete(&self) -> bool {
        match self {
            Self::Rings(live) => live.has_ended(),
            Self::Queue(live, _) => live.has_ended() || live.thread_failure().is_err(),
            Self::File(replay) => replay.0.is_complete(),
        }
    }
    pub fn passes_at_once(&self) -> bool {
        matches!(self, Self::Rings(live) if live.options.has(perfev_core::abi::PERFEV_OVERWRITE))
    }
    pub fn has_more(&self) -> bool {
        if let Self::File(replay) = self { !replay.0.is_waiting } else { self.is_complete() }
    }
    pub fn last_word(&self) -> Result<()> {
        match self {
            Self::Rings(_) => Ok(()),
            Self::Queue(live, _) => live.thread_failure(),
            Self::File(replay) => replay.0.failure.clone().map_or(Ok(()), Err),
        }
    }
    pub fn new_id_index(&mut self) -> Option<IdIndex> {
        if let Self::File(replay) = self { replay.0.new_id_index.take() } else { None }
    }
}
