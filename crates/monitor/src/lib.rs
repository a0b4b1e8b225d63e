//! Runs a plan: opens it, says why when it cannot, reads it, and owns the threads.

mod adapt;
mod consumer;
mod counters;
mod diagnose;
mod feed;
mod hotplug;
mod late_close;
mod lifetime;
mod live;
mod open;
mod permission;
mod plan;
mod quick;
mod replay;
mod ring_set;
mod rows;
mod side_band;
mod stream;
mod subscriber;
mod synthesize;
mod tap;
#[cfg(test)]
mod tests;
mod vet;
mod waiter;

pub use consumer::Drained;
pub use live::Live;
pub use quick::Quick;

pub use crate::plan::{Options, Scope};
use crate::stream::Stats;
use consumer::Consumer;
use perfev_core::abi::{
    PERFEV_DEFER_CLOSE, PERFEV_EVENT_TRACEPOINT, PERFEV_FOLLOW_CPUS, PERFEV_NO_RING, PERFEV_ON_EXEC,
    PERFEV_OVERWRITE, PERFEV_REASON_ARGUMENT, PERFEV_REASON_HANDLE, PERFEV_STATS_FINAL_LOSS_UNKNOWN,
    PERFEV_STATS_RING_SHRUNK, PERFEV_SYNTHESIZE, PERFEV_UNORDERED, PERFEV_WAKE_EACH, perfev_count,
    perfev_stats,
};
use perfev_core::error::{Error, Result};
use perfev_data::file::{Features, Source};
use perfev_data::record::Record;
use perfev_events::{Events, SharedEvents};
use perfev_sys::{self as sys, Deadline, Descriptors, EventFd};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::*};
use subscriber::Subscription;

/// Bits of [`Monitor::halt`].
const CLOSED: u8 = 1;
const UNSUBSCRIBING: u8 = 2;

pub struct Monitor {
    pub descriptors: Arc<Descriptors>,
    events: Arc<SharedEvents>,
    stats: Arc<Stats>,
    /// `None` for a recording.
    live: Option<Arc<Live>>,
    /// Only for a recording.
    features: Option<Arc<Features>>,
    /// `None` if nothing is recorded.
    consumer: Option<Consumer>,
    subscription: Subscription,
    /// Not 0: the consumer stops after the record at hand.
    halt: AtomicU8,
    interrupted: AtomicBool,
    /// Wakes those in [`Monitor::wait`].
    waiters: EventFd,
}

pub fn closed() -> Error {
    Error::new(PERFEV_REASON_HANDLE, libc::EBADF, "the monitor was closed during this call")
}

impl Monitor {
    fn new(
        descriptors: Arc<Descriptors>,
        events: Arc<SharedEvents>,
        stats: Arc<Stats>,
        consumer: Option<Consumer>,
    ) -> Self {
        let (subscription, halt, interrupted, waiters) = Default::default();
        Self {
            descriptors,
            events,
            stats,
            live: None,
            features: None,
            consumer,
            subscription,
            halt,
            interrupted,
            waiters,
        }
    }

    pub fn open(descriptors: Arc<Descriptors>, events: Events, options: Options) -> Result<Self> {
        options.check()?;
        let (live, consumer) = Live::open(&descriptors, events, options)?;
        let monitor = Self::new(descriptors, Arc::clone(&live.events), Arc::clone(&live.stats), consumer);
        Ok(Self { live: Some(live), ..monitor })
    }

    /// The live side, for the calls that a recording has no use for.
    #[inline(always)]
    pub fn live(&self) -> Result<&Live> {
        self.live.as_deref().ok_or_else(|| {
            Error::state(libc::EINVAL, "this monitor replays a recording, and has no open events")
        })
    }

    /// A recording has nothing to switch or to flush, and code that serves both may still ask.
    pub fn if_live(&self, action: impl FnOnce(&Live) -> Result<()>) -> Result<()> {
        match &self.live {
            Some(live) => action(live),
            None => Ok(()),
        }
    }

    /// What to try before the monitor itself. It must be dropped first.
    pub fn quick(&self) -> Option<Arc<Quick>> {
        self.live.as_ref()?.quick.clone()
    }

    /// The events as they were opened, with their ids.
    pub fn events(&self) -> Result<&Arc<SharedEvents>> {
        self.if_live(Live::learn_ids)?;
        Ok(&self.events)
    }

    /// What a writer or a report needs to know about these records.
    pub fn source(&self) -> Result<Source> {
        let conversion = self.live.as_ref().and_then(|live| live.time_conversion());
        Ok(Source { events: Arc::clone(self.events()?), features: self.features.clone(), conversion })
    }

    pub fn feature(&self, id: u32) -> Result<&[u8]> {
        let features = self
            .features
            .as_ref()
            .ok_or_else(|| Error::state(libc::EINVAL, "only a recording has header features"))?;
        features.get(id).ok_or_else(|| {
            Error::new(PERFEV_REASON_ARGUMENT, libc::ENOENT, format!("the recording has no feature {id}"))
        })
    }

    pub fn stats(&self) -> Result<perfev_stats> {
        self.live.as_ref().map_or_else(|| Ok(self.stats.totals()), |live| live.stats())
    }

    /// Safe in a signal handler.
    pub fn interrupt(&self) {
        self.interrupted.store(true, SeqCst);
        self.wake_everyone();
    }

    fn wake_everyone(&self) {
        self.waiters.notify();
        if let Some(consumer) = &self.consumer {
            consumer.waiter.bell.notify();
        }
    }

    fn take_interrupt(&self) -> bool {
        self.interrupted.load(SeqCst) && self.interrupted.swap(false, SeqCst)
    }

    fn is_closed(&self) -> bool {
        self.halt.load(SeqCst) & CLOSED != 0
    }

    /// `Some(true)` once the targets have ended or the subscriber has stopped; `None` if interrupted.
    pub fn wait(&self, timeout_ms: i32) -> Result<Option<bool>> {
        let deadline = Deadline::after_ms(timeout_ms);
        if timeout_ms != 0 && self.subscription.is_this_thread() {
            return Err(Error::state(
                libc::EDEADLK,
                "perfev_wait would wait for the callback that called it",
            ));
        }
        let bell = if timeout_ms == 0 { None } else { Some(self.waiters.listen(&self.descriptors)?) };
        loop {
            if self.is_closed() {
                self.waiters.notify(); // for any other waiter, whose bell we may have cleared
                return Err(closed());
            }
            if timeout_ms != 0 && self.take_interrupt() {
                return Ok(None);
            }
            let subscriber = self.subscription.progress();
            let done =
                subscriber.as_ref().map(|progress| progress.bell.listen(&self.descriptors)).transpose()?;
            let (ended, exit, look_again) = match (&subscriber, &self.live) {
                (Some(progress), _) => (progress.stopped.load(SeqCst), None, Deadline::NEVER),
                (None, Some(live)) => live.watch_targets()?,
                (None, None) => (true, None, Deadline::NEVER),
            };
            if ended && !subscriber.as_ref().is_some_and(|progress| progress.was_unsubscribed.load(SeqCst)) {
                return Ok(Some(true));
            }
            if deadline.passed() {
                return Ok(Some(false));
            }
            if sys::wait_readable([bell, done, exit.as_deref()], deadline.min(look_again))[0] {
                self.waiters.clear();
            }
        }
    }

    /// Whether this thread is inside one of the monitor's callbacks.
    pub fn is_in_callback(&self) -> bool {
        self.consumer.as_ref().is_some_and(Consumer::is_this_thread)
    }

    /// After this no callback is running, but for the caller's own, and none will start.
    pub fn shut_down(&self) {
        self.halt.fetch_or(CLOSED, SeqCst);
        self.wake_everyone();
        if !self.is_in_callback() {
            self.subscription.join();
            self.consumer.iter().for_each(Consumer::wait_until_idle);
        }
        self.live.iter().for_each(Live::shut_down);
    }
}
