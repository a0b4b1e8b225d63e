//! A recording as the source of a monitor's records.

use super::source::Recording;
use super::waiter::Waiter;
use perfev_core::error::Result;
use perfev_data::file::Reader;
use perfev_data::record::IdIndex;
use perfev_data::{Flow, Sink};
use perfev_sys::{Deadline, Descriptors};
use std::sync::Arc;

/// The epoll token of a pipe.
const INPUT: u64 = 0;

/// A reader, and the place where its consumer sleeps.
pub struct Replay {
    reader: Reader,
    pub waiter: Arc<Waiter>,
}

impl Replay {
    pub fn new(descriptors: &Arc<Descriptors>, reader: Reader) -> Result<Self> {
        let waiter = Waiter::new(descriptors)?;
        if let Some(pipe) = reader.pipe() {
            waiter.poller.add(pipe, INPUT)?;
        }
        // The descriptor that the caller may poll is readable for as long as there is more to deliver.
        waiter.notify();
        Ok(Self { reader, waiter })
    }
}

impl Recording for Replay {
    fn sleep(&mut self, deadline: Deadline) {
        if self.reader.pipe().is_some() {
            self.waiter.sleep(deadline, |_, _| {});
        }
    }

    fn pass(&mut self, raw: bool, sink: &mut dyn Sink) -> Flow {
        let flow = self.reader.pass(raw, sink);
        if !self.reader.is_waiting && self.reader.pipe().is_some() {
            self.waiter.notify();
        }
        flow
    }

    fn is_complete(&self) -> bool {
        self.reader.is_complete()
    }

    fn is_waiting(&self) -> bool {
        self.reader.is_waiting
    }

    fn final_error(&self) -> Result<()> {
        self.reader.failure.clone().map_or(Ok(()), Err)
    }

    fn take_new_id_index(&mut self) -> Option<IdIndex> {
        self.reader.new_id_index.take()
    }
}
