//! Drains: one consumer at a time, sleeping between passes.

use super::halt::{Halt, closed};
use super::source::RecordSource;
use super::waiter::Waiter;
use crate::open_events::OpenEvents;
use crate::options::Flags;
use crate::stream::{DecodeState, QueueReader, SpanDelivery, SpanFn};
use perfev_core::error::{Error, Result};
use perfev_core::lock::Mutex;
use perfev_data::mem::is_known_core;
use perfev_data::record::Record;
use perfev_data::{Flow, KnownCores, Stats, Stop, TraceSamples};
use perfev_sys::{Deadline, thread_token};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

// Values of `Consumer::holder` that are no thread's token.
const NOBODY: usize = 0;
const SUBSCRIBER_AT_REST: usize = 1;

/// How a drain ended, short of failing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Drained {
    /// This many records were delivered, which is 0 at the timeout.
    Records(u64),
    /// The closure stopped it. The rest stay for the next drain.
    Stopped,
    /// [`crate::Monitor::interrupt`] ended it.
    Interrupted,
    /// The stream has ended, and every record is delivered.
    Ended,
}

/// What a pass works on.
struct Stream {
    source: RecordSource,
    decoding: DecodeState,
}

/// Who is draining.
#[derive(Clone, Copy, PartialEq)]
enum Drain {
    Decoded,
    Raw,
    Subscriber,
}

/// Makes one pass. Returns how many records it delivered, and how it ended.
type Pass<'a> = &'a mut dyn FnMut(&mut Stream) -> (u64, Flow);

/// The one place from which a monitor's records are delivered.
pub struct Consumer {
    pub waiter: Arc<Waiter>,
    pub halt: Arc<Halt>,
    stats: Arc<Stats>,
    /// The token of the thread that is draining.
    holder: AtomicUsize,
    /// Held through the callbacks, but wanted only by the holder, and by a close that waits for it.
    stream: Mutex<Stream>,
}

/// Gives the consumer's place up when it is dropped, even in a panic.
struct Turn<'a> {
    consumer: &'a Consumer,
    next_holder: usize,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.consumer.holder.store(self.next_holder, SeqCst);
    }
}

/// The error for a call that would wait for the callback that made it.
pub fn own_callback() -> Error {
    Error::state(libc::EDEADLK, "this call cannot be made from the monitor's own callback")
        .with_hint("return non-zero to stop")
}

impl Consumer {
    pub fn new(
        waiter: Arc<Waiter>,
        source: RecordSource,
        decoding: DecodeState,
        stats: Arc<Stats>,
        halt: Arc<Halt>,
    ) -> Self {
        Self { waiter, halt, stats, holder: NOBODY.into(), stream: Mutex::new(Stream { source, decoding }) }
    }

    /// The consumer of a live monitor; `None` if that records nothing.
    pub fn of(open: &Arc<OpenEvents>, halt: &Arc<Halt>) -> Option<Self> {
        let rings = open.rings.as_ref()?;
        let source = match &rings.queue {
            Some(queue) => {
                RecordSource::Queue(Arc::clone(open), QueueReader::new(Arc::clone(&queue.handoff)))
            }
            None => RecordSource::Rings(Arc::clone(open)),
        };
        let events = open.events.lock();
        let mut evsels = rings.id_index.evsels().iter();
        let spe = evsels.find(|evsel| events.list[evsel.event as usize].parts[evsel.part as usize].is_spe());
        let is_ordered = !open.context.options.has(Flags::UNORDERED);
        let trace = spe.filter(|_| !open.context.options.has(Flags::RAW_TRACE)).map(|evsel| {
            let host = &open.context.host;
            let is_known = |cpu: i32| host.cpu_id(cpu).is_some_and(|cpu_id| is_known_core(&cpu_id));
            let mut trace = TraceSamples::new(*evsel, rings.conversion, is_ordered);
            trace.known_cores = KnownCores::Listed(host.present_cpus().filtered(is_known));
            trace
        });
        let decoding = DecodeState::new(rings.id_index.clone(), trace, Arc::clone(&open.controls.periods));
        let waiter = Arc::clone(&rings.schedule.consumer_waiter);
        Some(Self::new(waiter, source, decoding, Arc::clone(&open.stats), Arc::clone(halt)))
    }

    /// Whether the calling thread is draining, and so is inside one of the callbacks.
    pub fn is_this_thread(&self) -> bool {
        self.holder.load(SeqCst) == thread_token()
    }

    /// After a request to halt: waits until no callback is running.
    pub fn wait_until_idle(&self) {
        drop(self.stream.lock());
    }

    fn claim(&self, token: usize) -> Result<()> {
        match self.holder.compare_exchange(NOBODY, token, SeqCst, SeqCst) {
            Ok(_) => Ok(()),
            Err(_) if self.is_this_thread() => Err(own_callback()),
            Err(_) => Err(Error::state(libc::EBUSY, "the monitor already has a consumer")
                .with_hint("let the other drain return, or call perfev_unsubscribe")),
        }
    }

    /// Keeps the place for a subscriber, until [`Consumer::end_subscription`].
    pub fn reserve_for_subscriber(&self) -> Result<()> {
        self.claim(SUBSCRIBER_AT_REST)
    }

    pub fn end_subscription(&self) {
        self.holder.store(NOBODY, SeqCst);
    }

    /// Drains decoded records on the calling thread.
    pub fn drain(
        &self,
        deadline: Deadline,
        mut each: impl FnMut(Record<'_>) -> ControlFlow<()>,
    ) -> Result<Drained> {
        self.drain_as_caller(Drain::Decoded, deadline, &mut |stream| self.decoded_pass(&mut each, stream))
    }

    /// Drains spans on the calling thread.
    pub fn drain_raw(&self, deadline: Deadline, each: SpanFn<'_>) -> Result<Drained> {
        self.drain_as_caller(Drain::Raw, deadline, &mut |stream| {
            SpanDelivery::receive(each, &self.halt.reasons, &self.stats, |sink| stream.source.spans(sink))
        })
    }

    /// The subscriber's whole life, on its own thread.
    pub fn drain_until_stopped(&self, mut each: impl FnMut(Record<'_>) -> ControlFlow<()>) -> Result<()> {
        self.holder.store(thread_token(), SeqCst);
        let _turn = Turn { consumer: self, next_holder: SUBSCRIBER_AT_REST };
        let pass: Pass<'_> = &mut |stream| self.decoded_pass(&mut each, stream);
        while let Some(Drained::Records(_)) = self.run(Drain::Subscriber, Deadline::NEVER, pass)? {}
        Ok(())
    }

    fn decoded_pass(
        &self,
        each: impl FnMut(Record<'_>) -> ControlFlow<()>,
        stream: &mut Stream,
    ) -> (u64, Flow) {
        let Stream { source, decoding } = stream;
        if let Some(id_index) = source.take_new_id_index() {
            decoding.id_index = id_index;
        }
        decoding.receive(each, &self.halt.reasons, &self.stats, |sink| source.records(sink))
    }

    fn drain_as_caller(&self, drain: Drain, deadline: Deadline, pass: Pass<'_>) -> Result<Drained> {
        self.claim(thread_token())?;
        let _turn = Turn { consumer: self, next_holder: NOBODY };
        self.run(drain, deadline, pass)?.ok_or_else(closed)
    }

    /// Sleeps and passes until there is something to return. `None` if it was halted.
    fn run(&self, drain: Drain, deadline: Deadline, pass: Pass<'_>) -> Result<Option<Drained>> {
        let is_interruptible = drain != Drain::Subscriber && deadline != Deadline::NOW;
        let stream = &mut *self.stream.lock();
        let must_leave = || self.halt.is_requested() || is_interruptible && self.halt.take_interrupt();
        let leave = || Ok((!self.halt.is_requested()).then_some(Drained::Interrupted));
        // Whoever polls our descriptor has already slept, and may have taken the rings' readiness away.
        let mut until =
            if self.waiter.is_lent() || stream.source.passes_at_once() { Deadline::NOW } else { deadline };
        let mut may_skip = deadline == Deadline::NOW
            && !self.waiter.is_lent()
            && stream.source.may_skip_poll(drain == Drain::Raw);
        loop {
            if must_leave() {
                return leave();
            }
            let polls = !std::mem::take(&mut may_skip);
            let slept =
                if polls { stream.source.sleep(std::mem::replace(&mut until, deadline)) } else { Ok(()) };
            if slept.is_err() || must_leave() {
                // The sleep may have cleared a notification that was for something else.
                self.waiter.notify();
                stream.source.leave_pass();
                return slept.and_then(|()| leave());
            }
            let was_complete = stream.source.is_complete();
            let (delivered, flow) = pass(stream);
            if flow.is_err() || stream.source.is_complete() {
                // The next drain has something to do, or to say.
                self.waiter.notify();
            }
            match flow {
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::Asked) => return Ok(Some(Drained::Stopped)),
                Err(Stop::Halted) => return Ok(None),
                Ok(()) if delivered != 0 => return Ok(Some(Drained::Records(delivered))),
                Ok(()) if was_complete => return stream.source.final_error().map(|()| Some(Drained::Ended)),
                Ok(()) if polls && deadline.passed() && !stream.source.has_more() => {
                    return Ok(Some(Drained::Records(0)));
                }
                Ok(()) => {}
            }
        }
    }
}
