//! Drains: one consumer at a time, sleeping between passes.

use super::feed::Feed;
use super::waiter::Waiter;
use super::{Arc, ControlFlow, Deadline, Error, Monitor, Record, Result, SeqCst, closed, sys};
use crate::stream::{DecodeState, Flow, SpanDelivery, SpanFn, Stop};
use perfev_core::lock::Mutex;
use std::sync::atomic::AtomicUsize;

/// Values of [`Consumer::holder`] that are no thread's token.
const NOBODY: usize = 0;
const SUBSCRIBER_AT_REST: usize = 1;

/// How a drain ended, short of failing. None of these may allocate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Drained {
    Records(u64),
    Stopped,
    Interrupted,
    Ended,
}

pub struct Consumer {
    pub waiter: Arc<Waiter>,
    /// The token of the thread that is draining.
    holder: AtomicUsize,
    /// Held through the callbacks, but wanted only by the holder, and by a close that waits for it.
    state: Mutex<(Feed, DecodeState)>,
}

/// Gives the consumer's place up, even in a panic.
struct Turn<'a>(&'a Consumer, usize);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.holder.store(self.1, SeqCst);
    }
}

impl Consumer {
    pub fn new(waiter: Arc<Waiter>, feed: Feed, recipient: DecodeState) -> Self {
        Self { waiter, holder: AtomicUsize::new(NOBODY), state: Mutex::new((feed, recipient)) }
    }

    pub fn is_this_thread(&self) -> bool {
        self.holder.load(SeqCst) == sys::thread_token()
    }

    pub fn wait_until_idle(&self) {
        drop(self.state.lock());
    }

    fn claim(&self, token: usize) -> Result<()> {
        match self.holder.compare_exchange(NOBODY, token, SeqCst, SeqCst) {
            Ok(_) => Ok(()),
            Err(_) if self.is_this_thread() => Err(own_callback()),
            Err(_) => Err(Error::state(libc::EBUSY, "the monitor already has a consumer")
                .with_hint("let the other drain return, or call perfev_unsubscribe")),
        }
    }

    pub fn reserve_for_subscriber(&self) -> Result<()> {
        self.claim(SUBSCRIBER_AT_REST)
    }

    pub fn end_subscription(&self) {
        self.holder.store(NOBODY, SeqCst);
    }
}

pub fn own_callback() -> Error {
    Error::state(libc::EDEADLK, "this call cannot be made from the monitor's own callback")
        .with_hint("return non-zero to stop")
}

impl Monitor {
    pub(super) fn consumer(&self) -> Result<&Consumer> {
        self.consumer.as_ref().ok_or_else(|| {
            Error::state(libc::EINVAL, "this monitor records nothing")
                .with_hint("give a rate, as perfev_opts.freq or a period term, and leave PERFEV_NO_RING out")
        })
    }

    pub fn poll_fd(&self) -> Result<i32> {
        let fd = self.consumer()?.waiter.lend(&self.descriptors)?;
        self.live.iter().for_each(|live| live.set_poll_timer());
        Ok(fd)
    }

    pub fn drain(
        &self,
        timeout_ms: i32,
        mut callback: impl FnMut(Record<'_>) -> ControlFlow<()>,
    ) -> Result<Drained> {
        self.drain_as_caller(timeout_ms, &mut |feed, recipient| {
            self.decoded_pass(&mut callback, feed, recipient)
        })
    }

    pub fn drain_raw(&self, timeout_ms: i32, callback: SpanFn<'_>) -> Result<Drained> {
        self.drain_as_caller(timeout_ms, &mut |feed, _| {
            SpanDelivery::receive(callback, &self.halt, &self.stats, |sink| feed.spans(sink))
        })
    }

    fn decoded_pass(
        &self,
        callback: impl FnMut(Record<'_>) -> ControlFlow<()>,
        feed: &mut Feed,
        recipient: &mut DecodeState,
    ) -> (u64, Flow) {
        if let Some(id_index) = feed.new_id_index() {
            recipient.id_index = id_index;
        }
        recipient.receive(callback, &self.halt, &self.stats, |sink| feed.records(sink))
    }

    fn drain_as_caller(&self, timeout_ms: i32, pass: Pass<'_>) -> Result<Drained> {
        let consumer = self.consumer()?;
        consumer.claim(sys::thread_token())?;
        let _turn = Turn(consumer, NOBODY);
        self.run(consumer, Deadline::after_ms(timeout_ms), timeout_ms != 0, pass)?.ok_or_else(closed)
    }

    /// The subscriber's whole life, on its own thread.
    pub(super) fn drain_until_stopped(
        &self,
        mut callback: impl FnMut(Record<'_>) -> ControlFlow<()>,
    ) -> Result<()> {
        let consumer = self.consumer()?;
        consumer.holder.store(sys::thread_token(), SeqCst);
        let _turn = Turn(consumer, SUBSCRIBER_AT_REST);
        let pass: Pass<'_> = &mut |feed, recipient| self.decoded_pass(&mut callback, feed, recipient);
        while let Some(Drained::Records(_)) = self.run(consumer, Deadline::NEVER, false, pass)? {}
        Ok(())
    }

    /// Sleeps and passes until there is something to return. `None` if halted.
    fn run(
        &self,
        consumer: &Consumer,
        deadline: Deadline,
        interruptible: bool,
        pass: Pass<'_>,
    ) -> Result<Option<Drained>> {
        let (feed, recipient) = &mut *consumer.state.lock();
        let must_leave = || match self.halt.load(SeqCst) {
            0 => (interruptible && self.take_interrupt()).then_some(Some(Drained::Interrupted)),
            _ => Some(None),
        };
        // Whoever polls our descriptor has already slept, and may have eaten the rings' readiness.
        let mut until =
            if consumer.waiter.is_lent() || feed.passes_at_once() { Deadline::NOW } else { deadline };
        loop {
            if let Some(outcome) = must_leave() {
                return Ok(outcome);
            }
            feed.sleep(std::mem::replace(&mut until, deadline))?;
            if let Some(outcome) = must_leave() {
                consumer.waiter.bell.notify(); // the sleep may have cleared it for something else
                return Ok(outcome);
            }
            let was_complete = feed.is_complete();
            let (delivered, flow) = pass(feed, recipient);
            if flow.is_err() || feed.is_complete() {
                consumer.waiter.bell.notify(); // the next drain has something to do, or to say
            }
            match flow {
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::Asked) => return Ok(Some(Drained::Stopped)),
                Err(Stop::Halted) => return Ok(None),
                Ok(()) if delivered != 0 => return Ok(Some(Drained::Records(delivered))),
                Ok(()) if was_complete => return feed.last_word().map(|()| Some(Drained::Ended)),
                Ok(()) if deadline.passed() && !feed.has_more() => return Ok(Some(Drained::Records(0))),
                Ok(()) => {}
            }
        }
    }
}

type Pass<'a> = &'a mut dyn FnMut(&mut Feed, &mut DecodeState) -> (u64, Flow);
