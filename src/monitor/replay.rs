//! A recording as the source of a monitor's records.

use super::feed::Feed;
use super::waiter::Waiter;
use super::*;
use crate::file::Reader;
use crate::record::Catalog;
use crate::stream::{Delivery, Flow, Recipient, SpanDelivery};

struct Replay(Reader, Arc<Waiter>);

impl Replay {
    /// The descriptor that the caller may poll stays readable while there is more to deliver.
    fn passed(&self, flow: Flow) -> Flow {
        if !self.0.is_waiting && self.0.pipe().is_some() {
            self.1.bell.ring();
        }
        flow
    }
}

impl Feed for Replay {
    fn sleep(&mut self, deadline: Deadline) -> Result<()> {
        if self.0.pipe().is_some() {
            self.1.sleep(deadline, |_, _| {});
        }
        Ok(())
    }

    fn records(&mut self, sink: &mut Delivery<'_>) -> Flow {
        let flow = self.0.pass(false, sink);
        self.passed(flow)
    }

    fn spans(&mut self, sink: &mut SpanDelivery<'_>) -> Flow {
        let flow = self.0.pass(true, sink);
        self.passed(flow)
    }

    fn is_complete(&self) -> bool {
        self.0.is_complete()
    }

    fn has_more(&self) -> bool {
        !self.0.is_waiting
    }

    fn last_word(&self) -> Result<()> {
        self.0.failure.clone().map_or(Ok(()), Err)
    }

    fn new_catalog(&mut self) -> Option<Catalog> {
        self.0.new_catalog.take()
    }
}

impl Monitor {
    pub fn open_file(descriptors: Arc<Descriptors>, fd: i32, options: &Options) -> Result<Self> {
        const INPUT: u64 = 0;
        options.check()?;
        let tally = Arc::<Tally>::default();
        let reader = Reader::open(
            &descriptors,
            fd,
            !options.has(PERFEV_UNORDERED),
            options.listed_cpus()?,
            Arc::clone(&tally),
        )?;
        let waiter = Waiter::new(&descriptors)?;
        reader.pipe().map(|pipe| waiter.poller.add(pipe, INPUT)).transpose()?;
        waiter.bell.ring();
        let (events, features) = (Arc::clone(&reader.events), Some(reader.features()));
        let consumer =
            Consumer::new(Arc::clone(&waiter), Box::new(Replay(reader, waiter)), Recipient::default());
        Ok(Self { features, ..Self::new(descriptors, events, tally, Some(consumer)) })
    }
}
