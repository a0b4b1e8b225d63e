//! A recording as the source of a monitor's records.

use super::feed::Feed;
use super::waiter::Waiter;
use super::{Arc, Consumer, Deadline, Descriptors, Monitor, Options, PERFEV_UNORDERED, Result, Stats};
use crate::stream::{DecodeState, Flow, Sink};
use perfev_data::file::Reader;

pub struct Replay(pub Reader, Arc<Waiter>);

impl Replay {
    pub fn sleep(&mut self, deadline: Deadline) {
        if self.0.pipe().is_some() {
            self.1.sleep(deadline, |_, _| {});
        }
    }

    /// The descriptor that the caller may poll stays readable while there is more to deliver.
    pub fn pass(&mut self, raw: bool, sink: &mut dyn Sink) -> Flow {
        let flow = self.0.pass(raw, sink);
        if !self.0.is_waiting && self.0.pipe().is_some() {
            self.1.bell.notify();
        }
        flow
    }
}

impl Monitor {
    pub fn open_file(descriptors: Arc<Descriptors>, fd: i32, options: &Options) -> Result<Self> {
        const INPUT: u64 = 0;
        options.check()?;
        let stats = Arc::<Stats>::default();
        let reader = Reader::open(
            &descriptors,
            fd,
            !options.has(PERFEV_UNORDERED),
            options.listed_cpus()?,
            Arc::clone(&stats),
        )?;
        let waiter = Waiter::new(&descriptors)?;
        reader.pipe().map(|pipe| waiter.poller.add(pipe, INPUT)).transpose()?;
        waiter.bell.notify();
        let (events, features) = (Arc::clone(&reader.events), Some(reader.features()));
        let consumer = Consumer::new(
            Arc::clone(&waiter),
            Feed::File(Box::new(Replay(reader, waiter))),
            DecodeState::default(),
        );
        Ok(Self { features, ..Self::new(descriptors, events, stats, Some(consumer)) })
    }
}
