//! Sleeping until a live monitor's rings need emptying, and what comes before and after each pass over them.

use crate::open_events::OpenEvents;
use crate::options::Flags;
use crate::rings::buffers::RingBuffers;
use crate::stream::{CountLosses, Rings};
use crate::target::lifetime::Targets;
use perfev_core::error::Result;
use perfev_core::lock::Mutex;
use perfev_data::record::FINISHED_ROUND;
use perfev_data::{Flow, Sink};
use perfev_events::host::PmuKind;
use perfev_sys::{Deadline, Fd, Ioctl, Poller};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// The epoll token of a target's pidfd. Those of the rings count up from 0.
const EXIT: u64 = u64::MAX - 2;

/// How whoever sleeps on the rings learns that the targets have ended.
#[derive(Default)]
pub struct ExitPoll {
    /// The pidfd that is in the epoll set.
    polled: Mutex<Option<Arc<Fd>>>,
    /// When to look at the targets anyway, on the clock of `now_ns`.
    next_look: AtomicU64,
}

impl ExitPoll {
    pub fn look_soon(&self) {
        self.next_look.store(0, SeqCst);
    }

    fn look(&self, open: &OpenEvents, poller: &Poller) -> Result<()> {
        // A `look_soon` from here on must stand.
        self.next_look.store(u64::MAX, SeqCst);
        let (exit, next_look) = match open.check_targets()? {
            Targets::Ended => (None, Deadline::NEVER),
            Targets::Running { exit, next_look } => (exit, next_look),
        };
        self.next_look.fetch_min(next_look.0, SeqCst);
        let mut polled = self.polled.lock();
        if exit.as_ref().map(Arc::as_ptr) != polled.as_ref().map(Arc::as_ptr) {
            if let Some(old) = polled.take() {
                poller.remove(&old);
            }
            if let Some(new) = &exit {
                poller.add(new, EXIT)?;
            }
            *polled = exit;
        }
        Ok(())
    }
}

/// Sleeps until a pass is due, or until the deadline.
pub fn sleep_on_rings(open: &OpenEvents, deadline: Deadline) -> Result<()> {
    sleep(open, Some(deadline))
}

/// Sleeps until a ring or another thread wakes it, and leaves the ticks to another sleeper.
pub fn sleep_without_ticks(open: &OpenEvents) -> Result<()> {
    sleep(open, None)
}

fn sleep(open: &OpenEvents, deadline: Option<Deadline>) -> Result<()> {
    let Some(rings) = &open.rings else { return Ok(()) };
    let next_look = || Deadline(open.exit_poll.next_look.load(SeqCst));
    let mut may_have_ended = false;
    let mut outcome = Ok(());
    rings.schedule.sleep(deadline.map(|deadline| deadline.min(next_look())), |token, has_hung_up| {
        may_have_ended |= token == EXIT || has_hung_up;
        if token != EXIT && has_hung_up {
            open.lifetime.lock().look_more_often();
            if let Err(error) = rings.poll_another(token) {
                outcome = Err(error);
            }
        }
    });
    if may_have_ended || next_look().passed() {
        let poller = &rings.schedule.ring_waiter.poller;
        open.exit_poll.look(open, poller).inspect_err(|_| open.exit_poll.look_soon())?;
    }
    outcome
}

/// Prepares a pass over the rings, lets `make` make it, and plans the next.
pub fn run(open: &OpenEvents, make: impl FnOnce(&mut Rings, CountLosses<'_>) -> Flow) -> Flow {
    let Some(rings) = &open.rings else { return Ok(()) };
    let schedule = &rings.schedule;
    let reader = &mut *rings.reader.lock();
    let tick = schedule.plan_tick();
    prepare(open, rings, reader)?;
    let flow = make(reader, &|| open.counters.lock().count_losses());
    if open.stats.trace_stopped.swap(false, Relaxed) {
        restart_traces(open)?;
    }
    let is_urgent = open.context.options.has(Flags::WAKE_EACH) || !schedule.is_active();
    match reader.holds_until() {
        _ if reader.is_flushing() => schedule.replan(tick, Deadline::NOW),
        Some(settled) if is_urgent => schedule.replan(tick, Deadline(settled)),
        None if !schedule.is_active() => schedule.replan(tick, Deadline::NEVER),
        _ => {}
    }
    flow
}

/// A pass from the rings straight to a decoded drain.
pub fn deliver(open: &OpenEvents, sink: &mut impl Sink) -> Flow {
    run(open, |reader, count_losses| {
        reader.records(count_losses, sink)?;
        let is_due = |rings: &RingBuffers| rings.schedule.is_mark_due.swap(false, Relaxed);
        let ends_flush = open.context.options.has(Flags::MARK_FLUSH) && !reader.is_flushing();
        if ends_flush && open.rings.as_ref().is_some_and(is_due) {
            sink.take(&[FINISHED_ROUND])
        } else {
            Ok(())
        }
    })
}

fn prepare(open: &OpenEvents, rings: &RingBuffers, reader: &mut Rings) -> Result<()> {
    // The flush comes first, so that it covers every ring that was added before it.
    if rings.schedule.take_flush() {
        reader.flush();
        rings.schedule.is_mark_due.store(open.context.options.has(Flags::MARK_FLUSH), Relaxed);
    }
    let synthesis = open.synthesis.as_ref().map(|synthesis| synthesis.lock());
    // `perfev_control` may have started an event, and could not make these records in a signal handler.
    if let Some(synthesis) =
        synthesis.as_ref().filter(|synthesis| synthesis.is_due() && open.controls.has_started_any())
    {
        synthesis.run_if_due(&open.context, rings)?;
    }
    rings.empty_inbox(reader)?;
    reader.take_snapshot(|out| {
        synthesis.map_or(Ok(()), |synthesis| synthesis.append_all(&open.context, rings, out))
    })
}

/// The kernel disables a trace event whose AUX area is full.
fn restart_traces(open: &OpenEvents) -> Result<()> {
    let counters = open.counters.lock();
    let events = open.events.lock();
    for descriptor in counters.descriptors() {
        let member = descriptor.member;
        if events.list[member.event].parts[member.part].kind == PmuKind::Trace
            && counters.switches.is_on(member.event)
        {
            let failure =
                |errno| descriptor.group.failure(descriptor.plan, descriptor.tid, errno, "restart a trace");
            descriptor.fd.ioctl(Ioctl::Enable).map_err(failure)?;
        }
    }
    Ok(())
}
