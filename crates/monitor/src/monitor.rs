//! [`Monitor`]: the Rust API, on which the C ABI is built.

use crate::control::controls::Control;
use crate::count::attachments::Attachment;
use crate::count::fast_path::FastPath;
use crate::count::rows::RowSlot;
use crate::drain::consumer::{Consumer, Drained};
use crate::drain::halt::{Halt, closed};
use crate::drain::replay::Replay;
use crate::drain::source::RecordSource;
use crate::drain::subscriber::Subscription;
use crate::events::Events;
use crate::open_events::OpenEvents;
use crate::options::{Flags, Options, ReadBy};
use crate::stream::DecodeState;
use crate::target::context::Context;
use crate::target::lifetime::Targets;
use perfev_core::Count;
use perfev_core::abi::{PERFEV_REASON_ARGUMENT, PERFEV_REASON_FORKED, perfev_descriptor, perfev_stats};
use perfev_core::error::{Error, Result, unknown_bits};
use perfev_data::file::{Features, Reader, Source};
use perfev_data::record::Record;
use perfev_events::SharedEvents;
use perfev_sys::{
    Deadline, Descriptors, EventFd, SoleReader, SysResult, epoch, keeping_errno, wait_readable,
};
use std::borrow::Borrow;
use std::ffi::CStr;
use std::io;
use std::ops::ControlFlow;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

/// How [`Monitor::wait`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WaitOutcome {
    /// The targets have ended, or the subscriber has stopped.
    Ended,
    /// The time is up.
    TimedOut,
    /// [`Monitor::interrupt`] ended it.
    Interrupted,
}

/// What a monitor's counts and records are of.
enum Origin {
    Live(Arc<OpenEvents>),
    /// Behind a trait, so that a program which replays nothing links no file code to drop it.
    Recording(Box<dyn Borrow<Arc<Features>> + Send + Sync>),
}

/// All that a monitor owns.
struct Parts {
    descriptors: Arc<Descriptors>,
    events: Arc<SharedEvents>,
    stats: Arc<perfev_data::Stats>,
    origin: Origin,
    /// `None` if nothing is recorded.
    consumer: Option<Arc<Consumer>>,
    subscription: Subscription,
    halt: Arc<Halt>,
    /// Wakes those in [`Monitor::wait`].
    waiters: EventFd,
}

/// Events that are open on a target, or a recording that is being replayed. Dropping it closes it.
///
/// Any thread may make any call, also from within a drain's closure. In the child of a fork, every call fails with
/// ECHILD, and the descriptors stay open until the child execs or exits.
pub struct Monitor {
    /// It holds the leader, and so is dropped before the rest.
    fast_path: Option<Arc<FastPath>>,
    /// The [`epoch`] of the process that made it.
    made_in: u32,
    /// In an `Arc` only so that a forked child can leak it.
    parts: Arc<Parts>,
}

impl Monitor {
    /// Resolves an event string and opens its events, disabled.
    pub fn open(events: &str, options: &Options) -> Result<Self> {
        Self::open_text(Descriptors::real(), perfev_events::host::Host::default(), events, options)
    }

    /// Opens a copy of a list, disabled.
    pub fn open_events(events: &Events, options: &Options) -> Result<Self> {
        Self::open_list(Descriptors::real(), events.resolved.try_clone()?, options)
    }

    /// Opens a perf.data file or pipe for replay. Of the options, only [`Flags::UNORDERED`] and `cpus` apply.
    pub fn open_file(file: BorrowedFd<'_>, options: &Options) -> Result<Self> {
        Self::open_raw_file(Descriptors::real(), file.as_raw_fd(), options)
    }

    /// Makes a monitor of duplicates of open descriptors, whose attrs `events` gives exactly. Neither this nor its
    /// close starts or stops an event.
    pub fn adopt(
        events: &Events,
        descriptors: &[perfev_descriptor],
        options: &Options,
        promise: &SoleReader,
    ) -> Result<Self> {
        Self::adopt_list(Descriptors::real(), events.resolved.try_clone()?, descriptors, options, promise)
    }

    /// Starts every group. It does nothing for a recording, or once the targets have ended.
    pub fn enable(&self) -> Result<()> {
        if self.fast_path().is_some_and(|fast_path| fast_path.switch(true)) {
            return Ok(());
        }
        self.if_live(OpenEvents::enable)
    }

    /// Stops every group, and flushes. Counts are kept, and go on at the next enable.
    pub fn disable(&self) -> Result<()> {
        if self.fast_path().is_some_and(|fast_path| fast_path.switch(false)) {
            return Ok(());
        }
        self.if_live(OpenEvents::disable)
    }

    /// Starts every count and time from 0 again.
    pub fn reset(&self) -> Result<()> {
        self.live()?.reset()
    }

    /// Makes all that is recorded so far deliverable now, the last loss included. It does not deliver.
    pub fn flush(&self) -> Result<()> {
        self.if_live(OpenEvents::flush)
    }

    /// Reads the counts. It writes as many rows as fit, and returns how many there are.
    #[inline]
    pub fn read(&self, by: ReadBy, rows: &mut [Count]) -> Result<usize> {
        match self.fast_path() {
            Some(fast_path) if by == ReadBy::TOTAL && fast_path.read(rows) => Ok(fast_path.rows()),
            _ => self.read_rows(by, rows),
        }
    }

    /// Waits for records, and gives each to `each`, on this thread. It takes only what was there on waking. A
    /// timeout of `None` waits for ever.
    pub fn drain(
        &self,
        timeout: Option<Duration>,
        each: impl FnMut(Record<'_>) -> ControlFlow<()>,
    ) -> Result<Drained> {
        self.consumer()?.drain(Deadline::after(timeout), each)
    }

    /// As [`Monitor::drain`], but in spans of whole records that are neither decoded nor sorted. Joined, they are
    /// the data section of a perf.data file.
    pub fn drain_raw(
        &self,
        timeout: Option<Duration>,
        mut each: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<Drained> {
        self.consumer()?.drain_raw(Deadline::after(timeout), &mut each)
    }

    /// Starts a library thread that drains into `each`, until that breaks, the stream ends, or a drain fails.
    pub fn subscribe(&self, each: impl FnMut(Record<'_>) -> ControlFlow<()> + Send + 'static) -> Result<()> {
        let consumer = self.consumer()?;
        if self.live().is_ok_and(|open| open.context.options.has(Flags::OVERWRITE)) {
            return Err(Error::state(libc::EINVAL, "under PERFEV_OVERWRITE, records come by snapshot")
                .with_hint("call perfev_drain"));
        }
        self.parts.subscription.start(consumer, each)?;
        // They now wait for the subscriber.
        self.parts.waiters.notify();
        Ok(())
    }

    /// Stops the subscriber, if there is one, and waits for it. Returns the error that had stopped it, if one had.
    pub fn unsubscribe(&self) -> Result<()> {
        let parts = self.parts()?;
        parts.consumer.as_ref().map_or(Ok(()), |consumer| parts.subscription.stop(consumer))
    }

    /// A descriptor for the caller's own poll. When it is readable, drain with a timeout of zero.
    pub fn poll_fd(&self) -> Result<BorrowedFd<'_>> {
        let fd = self.consumer()?.waiter.lend(&self.parts.descriptors)?;
        if let Origin::Live(open) = &self.parts.origin
            && let Some(rings) = &open.rings
        {
            rings.schedule.set_poll_timer();
            // On demand, the queue's thread must now take the ticks over from the consumer.
            if rings.schedule.is_flush_due() || open.context.options.has(Flags::QUEUE_ON_DEMAND) {
                rings.schedule.pass_soon();
            }
        }
        Ok(fd)
    }

    /// Waits until the targets have ended; with a subscriber, until that has stopped.
    pub fn wait(&self, timeout: Option<Duration>) -> Result<WaitOutcome> {
        let parts = self.parts()?;
        let deadline = Deadline::after(timeout);
        let may_block = deadline != Deadline::NOW;
        if may_block && self.is_in_callback() && parts.subscription.progress().is_some() {
            return Err(Error::state(
                libc::EDEADLK,
                "perfev_wait would wait for the callback that called it",
            ));
        }
        let woken = may_block.then(|| parts.waiters.listen(&parts.descriptors)).transpose()?;
        loop {
            if parts.halt.is_closed() {
                // We may have cleared the notification of another waiter.
                parts.waiters.notify();
                return Err(closed());
            }
            if may_block && parts.halt.take_interrupt() {
                return Ok(WaitOutcome::Interrupted);
            }
            let subscriber = parts.subscription.progress();
            let changed = subscriber
                .as_ref()
                .map(|progress| progress.changed.listen(&parts.descriptors))
                .transpose()?;
            let targets = match (&subscriber, &parts.origin) {
                (Some(progress), _) if !progress.has_finished() => {
                    Targets::Running { exit: None, next_look: Deadline::NEVER }
                }
                (None, Origin::Live(open)) => open.check_targets()?,
                _ => Targets::Ended,
            };
            let Targets::Running { exit, next_look } = targets else { return Ok(WaitOutcome::Ended) };
            if deadline.passed() {
                return Ok(WaitOutcome::TimedOut);
            }
            let [was_woken, ..] = wait_readable([woken, changed, exit.as_deref()], deadline.min(next_look));
            if was_woken {
                parts.waiters.clear();
            }
        }
    }

    /// Ends one wait or drain whose timeout is not zero: one that is under way, or else the next. It is safe in a
    /// signal handler.
    pub fn interrupt(&self) {
        if self.is_own() {
            self.parts.halt.interrupt();
            self.wake_everyone();
        }
    }

    /// The events as they were opened, with any compromise.
    pub fn events(&self) -> Result<Events> {
        Ok(Events { resolved: self.shared_events()?.lock().try_clone()? })
    }

    /// The totals of what was delivered and lost since the open.
    pub fn stats(&self) -> Result<perfev_stats> {
        match &self.parts()?.origin {
            Origin::Live(open) => open.stats(),
            Origin::Recording(_) => Ok(self.parts.stats.totals()),
        }
    }

    /// Makes a tracepoint or a probe count and sample only the hits that pass a filter in the kernel's syntax.
    pub fn set_filter(&self, event: usize, filter: &CStr) -> Result<()> {
        self.live()?.attach(event, Attachment::Filter(filter.to_owned()))
    }

    /// Runs a BPF program whenever an event fires, until the monitor is closed.
    pub fn attach_bpf(&self, event: usize, program: BorrowedFd<'_>) -> Result<()> {
        self.attach_raw_bpf(event, program.as_raw_fd())
    }

    /// The events' descriptors, in the order of rows. They stay the monitor's, until their target is removed.
    pub fn descriptors(&self) -> Result<Vec<perfev_descriptor>> {
        self.live()?.descriptors()
    }

    /// Opens the events on one more thread, in the state that the others are in; 0 is the caller. In a CPU-wide
    /// monitor, `id` is a CPU.
    pub fn add_target(&self, id: i32) -> Result<()> {
        self.change_target(id, true)
    }

    /// Closes the descriptors of a thread or a CPU. Its counts stay in the totals, and its records are delivered.
    pub fn remove_target(&self, id: i32) -> Result<()> {
        self.change_target(id, false)
    }

    /// Does something to one event, or with `None` to all that it concerns, on one thread, where 0 is the caller,
    /// or with `None` on all. It is safe in a signal handler, and so its error is only an errno.
    pub fn control(&self, event: Option<usize>, tid: Option<i32>, what: Control) -> io::Result<()> {
        self.in_signal_handler(|open| open.control(event, tid, what)).map_err(io::Error::from_raw_os_error)
    }

    /// Moves the oldest record of the calling thread's own ring into `buffer`, and gives it to `each`. False if there
    /// is none. It is safe in a signal handler. After ENOBUFS, or EBUSY while the ring is being read, the record stays.
    ///
    /// `each` must not remove this thread or close the monitor, which would wait for it.
    pub fn take(&self, buffer: &mut [u64], mut each: impl FnMut(Record<'_>)) -> io::Result<bool> {
        self.take_with_room(buffer, |record, _| each(record)).map_err(io::Error::from_raw_os_error)
    }

    #[inline]
    fn is_own(&self) -> bool {
        self.made_in == epoch()
    }

    #[inline]
    fn parts(&self) -> Result<&Parts> {
        if self.is_own() { Ok(&self.parts) } else { Err(forked("monitor")) }
    }

    #[inline]
    fn fast_path(&self) -> Option<&FastPath> {
        self.fast_path.as_deref().filter(|_| self.is_own())
    }

    /// The live side, for the calls that a recording has no use for.
    #[inline]
    pub(crate) fn live(&self) -> Result<&OpenEvents> {
        match &self.parts()?.origin {
            Origin::Live(open) => Ok(open),
            Origin::Recording(_) => {
                Err(Error::state(libc::EINVAL, "this monitor replays a recording, and has no open events"))
            }
        }
    }

    /// A recording has nothing to switch or to flush, and code that serves both may still ask.
    fn if_live(&self, action: impl FnOnce(&OpenEvents) -> Result<()>) -> Result<()> {
        match &self.parts()?.origin {
            Origin::Live(open) => action(open),
            Origin::Recording(_) => Ok(()),
        }
    }

    fn in_signal_handler<T>(&self, action: impl FnOnce(&OpenEvents) -> SysResult<T>) -> SysResult<T> {
        keeping_errno(|| match &self.parts.origin {
            _ if !self.is_own() => Err(libc::ECHILD),
            Origin::Live(open) => {
                action(open).map_err(|errno| if self.parts.halt.is_closed() { libc::EBADF } else { errno })
            }
            Origin::Recording(_) => Err(libc::EINVAL),
        })
    }

    fn consumer(&self) -> Result<&Arc<Consumer>> {
        self.parts()?.consumer.as_ref().ok_or_else(|| {
            Error::state(libc::EINVAL, "this monitor records nothing")
                .with_hint("give a rate, as perfev_opts.freq or a period term, and leave PERFEV_NO_RING out")
        })
    }

    fn change_target(&self, id: i32, is_added: bool) -> Result<()> {
        let outcome = self.live()?.change_target(id, is_added);
        // They may be watching a thread that no longer matters.
        self.parts.waiters.notify();
        outcome
    }

    fn is_in_callback(&self) -> bool {
        self.parts.consumer.as_ref().is_some_and(|consumer| consumer.is_this_thread())
    }

    fn wake_everyone(&self) {
        self.parts.waiters.notify();
        if let Some(consumer) = &self.parts.consumer {
            consumer.waiter.notify();
        }
    }

    fn of_live(open: Arc<OpenEvents>) -> Self {
        let halt = Arc::default();
        Self {
            fast_path: open.counters.fast_path.clone(),
            made_in: epoch(),
            parts: Arc::new(Parts {
                descriptors: Arc::clone(&open.context.descriptors),
                events: Arc::clone(&open.events),
                stats: Arc::clone(&open.stats),
                consumer: Consumer::of(&open, &halt).map(Arc::new),
                origin: Origin::Live(open),
                subscription: Subscription::default(),
                halt,
                waiters: EventFd::default(),
            }),
        }
    }
}

/// For libperfev's C ABI and its tests only. These may change in any release.
#[doc(hidden)]
impl Monitor {
    /// As [`Monitor::open`], with the kernel and the machine given.
    pub fn open_text(
        descriptors: Arc<Descriptors>,
        host: perfev_events::host::Host,
        text: &str,
        options: &Options,
    ) -> Result<Self> {
        let mut events = perfev_events::Events::new(host);
        events.add(text, options.has(Flags::FALLBACK | Flags::PARTIAL))?;
        Self::open_list(descriptors, events, options)
    }

    /// As [`Monitor::open_events`].
    pub fn open_list(
        descriptors: Arc<Descriptors>,
        events: perfev_events::Events,
        options: &Options,
    ) -> Result<Self> {
        OpenEvents::open(Context::new(&descriptors, events.host, events.metrics, options)?, events.list)
            .map(Self::of_live)
    }

    /// As [`Monitor::adopt`].
    pub fn adopt_list(
        descriptors: Arc<Descriptors>,
        events: perfev_events::Events,
        given: &[perfev_descriptor],
        options: &Options,
        promise: &SoleReader,
    ) -> Result<Self> {
        OpenEvents::adopt(
            Context::new(&descriptors, events.host, events.metrics, options)?,
            events.list,
            given,
            promise,
        )
        .map(Self::of_live)
    }

    /// As [`Monitor::open_file`], for a number that may not be a descriptor.
    pub fn open_raw_file(descriptors: Arc<Descriptors>, fd: RawFd, options: &Options) -> Result<Self> {
        options.check()?;
        let stats = Arc::<perfev_data::Stats>::default();
        let reader = Reader::open(
            &descriptors,
            fd,
            !options.has(Flags::UNORDERED),
            options.listed_cpus()?,
            Arc::clone(&stats),
        )?;
        let events = Arc::clone(&reader.events);
        let origin = Origin::Recording(Box::new(reader.features()));
        let replay = Replay::new(&descriptors, reader)?;
        let waiter = Arc::clone(&replay.waiter);
        let source = RecordSource::File(Box::new(replay));
        let halt = Arc::default();
        let consumer =
            Consumer::new(waiter, source, DecodeState::default(), Arc::clone(&stats), Arc::clone(&halt));
        let parts = Parts {
            descriptors,
            events,
            stats,
            origin,
            consumer: Some(Arc::new(consumer)),
            subscription: Subscription::default(),
            halt,
            waiters: EventFd::default(),
        };
        Ok(Self { fast_path: None, made_in: epoch(), parts: Arc::new(parts) })
    }

    /// The caller must check for a fork itself.
    #[inline(always)]
    pub fn unchecked_fast_path(&self) -> Option<&FastPath> {
        self.fast_path.as_deref()
    }

    /// [`Monitor::read`] without its fast path.
    #[inline(always)]
    pub fn read_rows(&self, by: ReadBy, rows: &mut [impl RowSlot]) -> Result<usize> {
        unknown_bits("by", (by.bits() & !ReadBy::all().bits()).into())?;
        self.live()?.read(by.bits(), rows)
    }

    /// As [`Monitor::take`]. `each` also gets the rest of the buffer, which has room for the record's body and counts.
    pub fn take_with_room(
        &self,
        buffer: &mut [u64],
        each: impl FnMut(Record<'_>, &mut [u64]),
    ) -> SysResult<bool> {
        self.in_signal_handler(|open| open.controls.take(buffer, &open.stats, each))
    }

    /// As [`Monitor::attach_bpf`], for a number that may not be a descriptor.
    pub fn attach_raw_bpf(&self, event: usize, program: RawFd) -> Result<()> {
        let open = self.live()?;
        let program = self.parts.descriptors.duplicate(program).map_err(|errno| match errno {
            libc::EBADF => {
                Error::new(PERFEV_REASON_ARGUMENT, errno, format!("descriptor {program} is not open"))
            }
            _ => Error::system(errno, "copy the program's descriptor"),
        })?;
        open.attach(event, Attachment::Program(program))
    }

    /// Every descriptor that the monitor has.
    pub fn all_descriptors(&self) -> &Descriptors {
        &self.parts.descriptors
    }

    /// The monitor's own list, with its ids.
    pub fn shared_events(&self) -> Result<&Arc<SharedEvents>> {
        self.if_live(OpenEvents::learn_ids)?;
        Ok(&self.parts.events)
    }

    /// What a report needs to know about these records.
    pub fn source(&self) -> Result<Source> {
        let events = Arc::clone(self.shared_events()?);
        Ok(match &self.parts.origin {
            Origin::Live(open) => Source {
                events,
                features: None,
                conversion: open.rings.as_ref().and_then(|rings| rings.conversion),
            },
            Origin::Recording(features) => {
                Source { events, features: Some(Arc::clone((**features).borrow())), conversion: None }
            }
        })
    }

    /// As [`Monitor::source`], for a writer. A file has one fixed period for each event, so none may change.
    pub fn source_to_record(&self) -> Result<Source> {
        self.if_live(|open| open.controls.periods.fix_for_recording())?;
        self.source()
    }

    /// One of a recording's header features.
    pub fn feature(&self, id: u32) -> Result<&[u8]> {
        let Origin::Recording(features) = &self.parts()?.origin else {
            return Err(Error::state(libc::EINVAL, "only a recording has header features"));
        };
        let missing =
            || Error::new(PERFEV_REASON_ARGUMENT, libc::ENOENT, format!("the recording has no feature {id}"));
        (**features).borrow().get(id).ok_or_else(missing)
    }

    /// The first step of a close, while other calls may be under way. After this no callback is running, but for
    /// the caller's own, and none will start.
    pub fn shut_down(&self) {
        if !self.parts.halt.close() {
            return;
        }
        self.wake_everyone();
        if let Some(consumer) = self.parts.consumer.as_ref().filter(|consumer| !consumer.is_this_thread()) {
            self.parts.subscription.join();
            consumer.wait_until_idle();
        }
        if let Origin::Live(open) = &self.parts.origin {
            open.shut_down();
        }
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        if self.is_own() {
            self.shut_down();
        } else {
            // Dropping them would take the locks of threads that this process lacks.
            std::mem::forget(Arc::clone(&self.parts));
        }
    }
}

impl std::fmt::Debug for Monitor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Monitor")
            .field("is_live", &matches!(self.parts.origin, Origin::Live(_)))
            .finish_non_exhaustive()
    }
}

/// The error for an object that was made before a fork.
#[doc(hidden)]
#[cold]
pub fn forked(name: &str) -> Error {
    Error::new(
        PERFEV_REASON_FORKED,
        libc::ECHILD,
        format!("this {name} belongs to the process that forked this one"),
    )
    .with_hint("close it, and make a new one")
}
